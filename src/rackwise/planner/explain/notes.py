"""What an operator should know about a plan, beyond its figures."""

from collections.abc import Iterator, Sequence
from fractions import Fraction

import numpy as np
from msgspec import UNSET

from rackwise.model import words
from rackwise.model.proposal import BrokerOutcome, Unmended
from rackwise.model.request import Goal
from rackwise.model.snapshot import presumption
from rackwise.model.table import NONE, any_in_row
from rackwise.planner.explain.gap import gap_notes
from rackwise.planner.explain.leaders import leader_notes
from rackwise.planner.explain.leaving import leaving_notes
from rackwise.planner.explain.log_dirs import log_dir_notes
from rackwise.planner.explain.missed_bands import missed_bands
from rackwise.planner.explain.unusable_brokers import why_unusable
from rackwise.planner.measures import DISK, band
from rackwise.planner.names import some_partitions
from rackwise.planner.problem import Problem
from rackwise.planner.replica_sets import not_in, per_broker
from rackwise.planner.solution import Solution
from rackwise.policy.globs import select

_MOST_FINDINGS = 10  # that get a sentence each


def notes(solution: Solution, brokers: Sequence[BrokerOutcome], unmended: Sequence[Unmended]) -> Iterator[str]:
    problem = solution.problem
    yield from _partial_snapshot(problem)
    yield from _unmatched_exclusions(problem)
    yield from _unequal_shares(solution)
    yield from missed_bands(solution, brokers)
    yield from gap_notes(solution)
    yield from _unknown_rates(problem)
    yield from leader_notes(solution, brokers)
    yield from leaving_notes(problem, brokers)
    yield from log_dir_notes(solution)
    yield from _failures(problem)
    yield from _lowered_min_isr(solution)
    yield from _assumptions(solution)
    yield from map(_still_violated, unmended[:_MOST_FINDINGS])
    if rest := unmended[_MOST_FINDINGS:]:
        yield f"`rackwise check --plan` lists {words.count(len(rest), 'more finding')} that this plan does not mend."


def _unknown_rates(problem: Problem) -> Iterator[str]:
    table = problem.table
    if len(rows := np.flatnonzero(problem.unmeasured)):
        names = some_partitions(table, rows)
        yield (
            f"The traffic of {words.count(len(rows), 'partition')} is unknown ({names}). What is unknown is in no "
            "broker's figures, and such a partition changes only where the rules demand it. Measure again."
        )
    if Goal.TRAFFIC in problem.goals and len(table) and (table.bytes_out == NONE).all():
        yield (
            "Reads by consumers are unknown, so traffic out is only what leaders send to their followers. "
            "Measure with --sample DURATION to count consumers too."
        )


def _assumptions(solution: Solution) -> Iterator[str]:
    """What the plan had to suppose about racks, brokers and disks."""
    problem = solution.problem
    added = [broker.id for broker in problem.request.add_brokers]
    if not problem.request.ignore_racks and all(b.rack is UNSET or b.id in added for b in problem.snapshot.brokers):
        yield "The racks are unknown, so this plan takes no account of them. Supply them with --racks 1-3=a,4-6=b."
    if added:
        yield f"This is a what-if: the plan can be applied only once the cluster has {words.named('broker', added)}."
    unknown = problem.available & (solution.disks.total == NONE)
    if DISK in solution.bands and unknown.any():
        yield "The sizes of the disks are unknown, so they are taken to be equal, and --max-disk was not checked."
    elif (solution.sets != problem.origin).any() and (unknown.any() or (problem.table.size == NONE).any()):
        yield "Some partition or disk sizes are unknown, so --max-disk was checked only where they are known."


def _unmatched_exclusions(problem: Problem) -> Iterator[str]:
    """A misspelt --exclude lets the plan move what it was meant to spare."""
    if problem.request.exclude and (globs := select(problem.table.topics, (), problem.request.exclude).unmatched):
        yield f"No topic matches --exclude {words.some([repr(glob) for glob in globs])}. Check the spelling."


def _partial_snapshot(problem: Problem) -> Iterator[str]:
    if not problem.snapshot.missing:
        return
    table = problem.table
    shown = f"{words.count(len(table), 'partition')} of {words.some(table.topics) or 'no topic'}"
    yield " ".join([f"This plan covers only part of the cluster: {shown}.", *problem.snapshot.missing])


def _failures(problem: Problem) -> Iterator[str]:
    """The brokers that are down and the log dirs that have failed, unless a held partition already names them."""
    table = problem.table
    held = problem.origin[problem.holds["down"] | problem.holds["no_source"]]
    already_named = per_broker(held, len(problem.index)) > 0
    unusable = problem.wanted_but_down & ~already_named | problem.wanted_but_diskless
    yield from why_unusable(problem.snapshot, problem.ids(unusable))
    if problem.wanted_but_down.any():
        yield from presumption(problem.snapshot)
    if len(rows := np.flatnonzero(any_in_row(table.offline) & (~problem.selected | problem.bystanders))):
        names = some_partitions(table, rows)
        flags = "--replace" if problem.bystanders[rows].any() else "--topics or --exclude"
        yield f"A replica on a failed log dir is left in {names}. Plan without {flags} to replace it."


def _still_violated(unmended: Unmended) -> str:
    verdict = "fail" if unmended.severity == "error" else "warn"
    faulty = words.count(unmended.count, "topic" if unmended.topics else "partition")
    names = words.some(unmended.topics or unmended.partitions, total=unmended.count)
    return (
        f"`rackwise check` will still {verdict}. Rule {unmended.rule}, {faulty} ({names}): {unmended.reason}. "
        f"{unmended.remedy}"
    )


def _lowered_min_isr(solution: Solution) -> Iterator[str]:
    problem, rows = solution.problem, np.flatnonzero(solution.problem.fragile)
    if len(rows := rows[any_in_row(not_in(solution.sets[rows], problem.origin[rows]))]):
        topics = [problem.table.topics[n] for n in np.unique(problem.table.topic[rows]).tolist()]
        yield (
            f"`apply` must lower the min ISR of {words.some(topics)} while it moves "
            f"{words.count(len(rows), 'partition')} whose factor is below it, or writes would fail. It puts the value "
            "back afterwards."
        )


def _unequal_shares(solution: Solution) -> Iterator[str]:
    problem, shares = solution.problem, solution.replica_shares
    if not shares:
        return
    total, weight = sum(shares.values(), Fraction()), problem.by_id(problem.weight, problem.available)
    per_weight = total / sum(weight.values())
    bands = {b: band(per_weight * weight[b], problem.request.tolerance) for b in shares}
    if all(low <= shares[b] <= high for b, (low, high) in bands.items()):
        return
    aim = f"The mean of {float(total / len(shares)):,.0f} replicas"
    if len(set(weight.values())) > 1:
        aim = "A split of the replicas by weight"
    limits = []
    if len({problem.placement.rulebook.racks[b] for b in shares}) > 1:
        limits.append("the racks")
    if any(problem.placement.kinds.duties):
        limits.append("the policy")
    if problem.fixed_replicas.any():
        limits.append("the partitions that may not move")
    ends = []
    for share in (min(shares.values()), max(shares.values())):
        ends.append(f"{float(share):,.0f} for {words.named('broker', [b for b in shares if shares[b] == share])}")
    yield (
        f"{aim} is out of reach, given {words.some(limits) or 'the factor'}: "
        f"fair shares run from {ends[0]} to {ends[1]}."
    )
