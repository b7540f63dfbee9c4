"""What a plan costs, for the page: bytes, time, and traffic across racks.

The plan is held against the snapshot as `apply` would hold it, so the figures are of what is still to do.
"""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from rackwise.control.apply import preflight
from rackwise.control.apply.direction import Forward
from rackwise.control.apply.forecast import Forecast, forecast
from rackwise.model import words
from rackwise.model.crossing import Copied, Crossing, crossing
from rackwise.model.errors import BadInput, Refused
from rackwise.model.move_obstacle import MoveObstacle, ReplicaObstacle
from rackwise.model.moves import Ledger, Limits, Throttle, throttle_flag_for
from rackwise.model.plan import Claims, Plan
from rackwise.model.policy import Policy
from rackwise.model.request import Request
from rackwise.model.snapshot import ANY_DIR, PartitionId, Snapshot
from rackwise.planner.copy_sources import copy_sources
from rackwise.planner.problem import Problem
from rackwise.policy.checking import added_by
from rackwise.policy.planned import arrivals, current_dir
from rackwise.report.crossing import crossing_parts
from rackwise.report.plan import bytes_bound
from rackwise.report.time_taken import time_taken

UNKNOWN = "Unknown"


class Figure(NamedTuple):
    label: str
    value: str
    caption: str
    bad: bool = False


class Cost(NamedTuple):
    summary: str
    figures: Sequence[Figure]
    refusal: str | None  # why `apply` would not begin
    held: Mapping[PartitionId, MoveObstacle]
    idle: bool = False  # nothing is left to change
    bound: str = ""  # what no plan can beat


def cost(plan: Plan, snapshot: Snapshot, policy: Policy | None, limits: Limits) -> Cost:
    held: dict[PartitionId, MoveObstacle] = {}
    try:
        work = preflight.prepare(plan, Forward(), snapshot, limits, Ledger())
    except Refused as refused:
        refusal: str | None = str(refused)
        changed, expected = len(plan.partitions), None
    else:
        refusal = _against_policy(plan, snapshot, policy)
        changed, expected = len(work.moves), forecast(work.moves, limits)
        # What a file lacks, the live cluster will tell `apply`.
        held = {pid: why for pid, why in work.held.items() if why != ReplicaObstacle("unknown_isr")}
    if not changed:
        return Cost("", (), refusal, held, idle=True)
    across = _crossing(plan, snapshot, policy)
    moves, between_dirs = across.total, _between_dirs(plan, snapshot)
    partitions = words.count(changed, "partition")
    if not moves.copies and not between_dirs.copies:
        figures = [
            Figure("To copy", "Nothing", f"It changes {partitions}, and makes no new replica."),
            Figure("Time", "Seconds", "There is no copy to wait for."),
            Figure("Across racks", "None", "No byte is copied."),
        ]
        return Cost("It copies nothing.", figures, refusal, held)
    size = None if moves.bytes is None or between_dirs.bytes is None else moves.bytes + between_dirs.bytes
    copies = _copies(moves, between_dirs)
    copied = Figure("To copy", UNKNOWN if size is None else words.size(size), f"{copies}, in {partitions}.")
    time, racks = _time(expected, limits.throttle, size), _across_racks(across)
    summary = f"It makes {copies}, of unknown size." if size is None else _summary(copied, time, racks)
    return Cost(summary, (copied, time, racks), refusal, held, bound=_bound(plan.claims, moves.copies, size))


def _against_policy(plan: Plan, snapshot: Snapshot, policy: Policy | None) -> str | None:
    if not (added := added_by(plan, snapshot, policy) if policy else ()):
        return None
    return f"It would break {words.some(sorted({f'rule {violation.rule}' for violation in added}))} of the policy."


def _crossing(plan: Plan, snapshot: Snapshot, policy: Policy | None) -> Crossing:
    """Who may lead for a copy is as `plan` has it. Where `plan` would refuse, nothing is promised of such copies."""
    try:
        problem = Problem(snapshot, Request(allow_fewer_racks=True), policy)
    except (BadInput, Refused):
        return replace(crossing(snapshot, plan.partitions), in_rack=None)
    table = problem.table
    rows, slots = np.nonzero(table.in_sync & ~copy_sources(problem, np.arange(len(table))))
    ids = table.brokers[table.replicas[rows, slots]].tolist()
    barred = {(table.row(row).id, b) for row, b in zip(rows.tolist(), ids, strict=True)}
    return crossing(snapshot, plan.partitions, (lambda pid, b: (pid, b) not in barred) if barred else None)


def _between_dirs(plan: Plan, snapshot: Snapshot) -> Copied:
    """A replica whose log dir is unknown may be in the one that the plan names already, so it is not counted."""
    named = any(change.log_dirs for change in plan.partitions)
    kept = [each for each in arrivals(plan, snapshot) if not each.new] if named else []
    copied = ((snapshot.partition[each.partition], each.broker) for each in kept)
    sizes = [p.size for p, broker in copied if current_dir(p, broker, snapshot) != ANY_DIR]
    return Copied(len(sizes), None if None in sizes else sum(filter(None, sizes)))


def _copies(moves: Copied, between_dirs: Copied) -> str:
    kinds = {
        words.count(moves.copies, "move"): moves,
        f"{words.count(between_dirs.copies, 'copy', 'copies')} between log dirs": between_dirs,
    }
    both = moves.copies and between_dirs.copies
    return " and ".join(
        f"{name} ({words.size(each.bytes)})" if both and each.bytes is not None else name
        for name, each in kinds.items()
        if each.copies
    )


def _bound(claims: Claims | None, moves: int, size: int | None) -> str:
    """In what the plan was made to save. Nothing is said of a plan that has been edited, or partly carried out."""
    if not claims or claims.moves != moves:
        return ""
    if (least := claims.bytes_lower_bound) is None:
        fewest = f"No plan that does as well has fewer than {words.count(claims.lower_bound, 'move')}"
        return f"{fewest}; this one has {moves:,}." if claims.lower_bound else ""
    return bytes_bound(claims.bytes or 0, least if claims.bytes else 0, outdated=size != claims.bytes)


def _time(expected: Forecast | None, throttle: Throttle | None, size: int | None) -> Figure:
    if expected is None:
        return Figure("Time", UNKNOWN, "There is no forecast for a plan that cannot begin.")
    if size is None:
        return Figure("Time", UNKNOWN, "It depends on the sizes of the partitions, which the snapshot lacks.")
    if throttle is None:
        return Figure("Time", UNKNOWN, "With no throttle, it depends on the network and the disks.")
    writes = f"with {words.rate(expected.written)} of writes" if expected.written else "not counting writes"
    caption = f"At a throttle of {throttle} for each broker, {writes}."
    if starved := expected.needed > throttle.most:
        needed = throttle_flag_for(expected.needed)
        caption += f" Producers spend the throttle too, so some moves need about `--throttle {needed}`."
    if expected.seconds is None:
        return Figure("Time", "May never finish", caption, bad=True)
    return Figure("Time", time_taken(expected.seconds, throttle).capitalize(), caption, bad=starved)


def _across_racks(across: Crossing) -> Figure:
    label = "Across racks"
    if not across.total.copies:
        return Figure(label, "None", "Every copy stays on its broker.")
    if parts := crossing_parts(across, flag="`apply --copy-in-rack`"):
        amount, out_of = parts
        return Figure(label, amount[0].upper() + amount[1:], f"Out of {out_of}")
    return Figure(label, UNKNOWN, "It takes each partition's leader and each broker's rack to tell.")


def _summary(copied: Figure, time: Figure, racks: Figure) -> str:
    taking = "" if time.value == UNKNOWN else f" in {time.value.lower()}"
    part = {copied.value: "all", "None": "none"}.get(racks.value, racks.value)
    crossing = "" if part == UNKNOWN else f", {part} of it across racks"
    if time.bad:
        return f"It copies {copied.value}{crossing}, and its throttle is too low."
    return f"It copies {copied.value}{taking}{crossing}."
