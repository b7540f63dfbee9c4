"""What `watch` makes of each look, and whether it is time for a repair.

A repair is due only when its cause has lasted a grace period, the cluster is healthy, nobody else is moving replicas
and the hour's budget has room. Every decision not to act has its reason. State does not grow with time.
"""

from collections.abc import Mapping

from msgspec import Struct
from msgspec.structs import replace

from rackwise.control import throttles
from rackwise.control.apply import preflight
from rackwise.control.apply.direction import Forward
from rackwise.control.apply.preflight import Work
from rackwise.control.outlook import Outlook, outlook
from rackwise.control.overrides import still_set
from rackwise.control.sequence import digest
from rackwise.control.watch import imbalance
from rackwise.control.watch.activity import Activity
from rackwise.control.watch.imbalance import Imbalance
from rackwise.control.watch.memory import HOUR, Budget, Recalled
from rackwise.control.watch.repair import NO_LOWERING, Deed, Repair
from rackwise.model import words
from rackwise.model.action import Event
from rackwise.model.admin import Configs
from rackwise.model.errors import RackwiseError, Refused
from rackwise.model.moves import Ledger, Limits, Move
from rackwise.model.observation import Observation
from rackwise.model.plan import NO_PLAN, Plan
from rackwise.model.policy import Policy
from rackwise.model.proposal import Proposal
from rackwise.model.request import Balance, Request
from rackwise.model.snapshot import PartitionId, Replicas, Snapshot
from rackwise.planner.proposal import propose

LONGEST_BACKOFF = 86_400.0


class WatchOptions(Struct, frozen=True, kw_only=True):
    interval: float = 30
    average: float = 900  # the memory of the moving average of traffic, in seconds; 0 measures nothing
    remediate: bool = False
    dry_run: bool = False  # with `remediate`: decide, and tell what would be done
    rebalance: bool = False
    balance: Balance = "count"
    tolerance: float = 5
    grace: float = 300
    budget: int = 100  # moves an hour
    limits: Limits = Limits()

    @property
    def evens_imbalances(self) -> bool:
        """Under `count`, only brokers that join are a reason to rebalance."""
        return self.rebalance and self.balance != "count"


class Looked(Event, frozen=True):
    at: float
    outlook: Outlook | None
    error: str | None = None
    activity: Activity | None = None


class Repaired(Event, frozen=True):
    outcome: str  # "done" or "unfinished"
    moves: int


class LeftSet(Event, frozen=True):
    """A repair has ended with throttles that it could not yet put back."""

    ledger: Ledger


class Watch(Struct, kw_only=True):
    """Each function here works on a copy, and replaces a field rather than changing what it holds."""

    options: WatchOptions
    due_since: float | None = None
    members: frozenset[int] | None = None  # the brokers that there were when the cluster was last even, or first seen
    uneven_since: Mapping[Imbalance, float] = {}
    repaired: Mapping[PartitionId, tuple[float, Replicas]] = {}  # lately: when, and where we put each
    backoff: float = 0.0
    resume_at: float = 0.0


def looked(seen: Observation, policy: Policy | None, tolerance: float) -> Looked:
    if seen.snapshot is None:
        return Looked(seen.now, None, str(seen.error))
    try:
        return Looked(seen.now, outlook(seen.snapshot, policy, tolerance))
    except RackwiseError as unfit:
        return Looked(seen.now, None, str(unfit))


def decide(
    before: Watch, seen: Observation, found: Outlook | None, recalled: Recalled, recent: Snapshot | None = None
) -> tuple[Watch, Repair | str | None]:
    """The repair that is due, or why one that is wanted must wait, or None if none is wanted.

    `recent` is the same look with a short average of traffic.
    """
    state = replace(before)
    if found is None:
        return replace(state, due_since=None, uneven_since={}), None
    try:
        unmeasured = _track_imbalances(state, found, recent, seen.now)
        return state, _consider(state, seen, found, recalled) or unmeasured
    except RackwiseError as error:
        return state, str(error)


def after_repair(before: Watch, done: list[Move], failed: bool, now: float) -> Watch:
    state = replace(before, repaired={**before.repaired, **{move.id: (now, move.target) for move in done}})
    state.uneven_since = {}
    if failed:
        _back_off(state, now)
    return state


def _consider(state: Watch, seen: Observation, found: Outlook, recalled: Recalled) -> Repair | str | None:
    options, now, snapshot = state.options, seen.now, found.snapshot
    _notice_undoing(state, snapshot, now)
    joined = _brokers_joined(state, found)
    ledger, leftovers = _with_marks(recalled.ledger, seen.configs)
    key = digest(found.policy.sha256 if found.policy else None)
    if found.repairable or joined or leftovers:
        state.due_since = now if state.due_since is None else state.due_since
    else:
        state.due_since = None
        if not state.uneven_since:
            return None
    if why := _unhealthy(found):
        return f"the cluster is not healthy, with {why}."
    if (work := _cut_short(state, found, replace(recalled, ledger=ledger), key, now)) is not None:
        what = f"a repair that was cut short, with {words.count(len(work.moves), 'partition')} left"
        budget, position = recalled.budget, recalled.position
        return Repair(deed=Deed.RESUME, what=what, key=key, work=work, ledger=ledger, charged=budget, position=position)
    if snapshot.in_flight:
        return "somebody else is moving replicas."
    spent = recalled.budget.in_the_hour(now)
    left = options.budget - sum(moves for _, moves in spent)
    if (too_soon := _too_soon(state, now, left)) and not leftovers:
        return f"{too_soon}."
    plan, cause = (NO_PLAN, "") if too_soon else _plan(state, found, joined, left, now)
    if plan is NO_PLAN and not leftovers:
        return cause
    work = _safe_work(plan, snapshot, options.limits, ledger)
    if not work.moves and not leftovers:
        return "no safe move within the budget would help. `rackwise plan` says more."
    moves = sum(len(move.adding) for move in work.moves)
    deed, what = Deed.CLEAR, "the throttles that another run left behind"
    if work.moves:
        deed = Deed.REPAIR
        what = f"{words.count(len(work.moves), 'partition')} with {words.count(moves, 'move')}: {cause}"
    chosen = {move.id for move in work.moves}
    paid_for = replace(plan, partitions=tuple(change for change in plan.partitions if change.id in chosen))
    charged = Budget((*spent, (now, moves)) if work.moves else spent, paid_for)
    return Repair(deed=deed, what=what, key=key, work=work, ledger=ledger, charged=charged)


def _plan(state: Watch, found: Outlook, joined: bool, left: int, now: float) -> tuple[Plan, str]:
    """With its cause; or else NO_PLAN, and why there is none."""
    options = state.options

    def planned(balance: Balance, max_moves: int | None) -> Proposal:
        request = Request(
            balance=balance, tolerance=options.tolerance, max_moves=max_moves, max_disk=options.limits.max_disk
        )
        return _without_elections(propose(found.snapshot, request, found.policy))

    why_not = ""
    if lasted := imbalance.lasted(state.uneven_since, now, options.grace):
        whole = planned(options.balance, None)
        if imbalance.helps(whole, options.tolerance):
            return (whole if whole.moves <= left else planned(options.balance, left)).plan, str(lasted)
        state.uneven_since = dict.fromkeys(state.uneven_since, now)  # so that it is not planned again at every look
        why_not = f"{lasted}, and no plan would help much. `rackwise plan --balance {options.balance}` says more."
    if joined and _overdue(state, now):
        return planned("count", left).plan, "brokers have joined"
    if found.repairable and _overdue(state, now):
        return planned("none", left).plan, f"{words.count(found.repairable, 'violation')} can be mended"
    return NO_PLAN, why_not


def _without_elections(proposal: Proposal) -> Proposal:
    """Handing partitions back to their preferred leaders is Kafka's own job, and no reason for a repair."""
    changes = tuple(c for c in proposal.plan.partitions if c.replicas != c.origin or c.log_dirs)
    return replace(proposal, plan=replace(proposal.plan, partitions=changes), elections=0)


def _track_imbalances(state: Watch, found: Outlook, recent: Snapshot | None, now: float) -> str | None:
    """Returns why there is no telling, if so. A hurt cluster is uneven for the time being, which does not count."""
    options, before, state.uneven_since = state.options, state.uneven_since, {}
    if not options.evens_imbalances or _unhealthy(found):
        return None
    if why := imbalance.why_unmeasured(found.snapshot, options.balance):
        return why
    uneven = imbalance.imbalances(found.snapshot, recent, found.policy, options.balance, options.tolerance)
    state.uneven_since = {each: before.get(each, now) for each in uneven}
    return None


def _brokers_joined(state: Watch, found: Outlook) -> bool:
    live = frozenset(found.snapshot.broker) - found.snapshot.down - found.snapshot.retired
    uneven = any(broker.outside_band for broker in found.survey.brokers)
    if state.members is None or not uneven:
        state.members = live.union(state.members or ())
    if not (state.options.rebalance and uneven) or state.options.evens_imbalances:
        return False
    # Brokers may have joined while we were not running.
    state.members -= {broker.id for broker in found.survey.brokers if not broker.replicas}
    return not live <= state.members


def _with_marks(ledger: Ledger, configs: Configs) -> tuple[Ledger, bool]:
    """The ledger, with the marked throttles that it lacks; and whether any of it is seen to be set."""
    known = {override.slot for override in ledger.overrides}
    overrides = (*ledger.overrides, *(each for each in throttles.marked(configs) if each.slot not in known))
    in_force = any(each.resource in configs and still_set(each, configs) for each in overrides)
    return replace(ledger, overrides=overrides), in_force


def _cut_short(state: Watch, found: Outlook, recalled: Recalled, key: str, now: float) -> Work | None:
    """What is left of a repair that some copy began within the hour, under this policy, if it still fits."""
    position, plan = recalled.position, recalled.budget.plan
    if not (position and position.key == key and plan and recalled.budget.in_the_hour(now)) or now < state.resume_at:
        return None
    try:
        work = _safe_work(plan, found.snapshot, state.options.limits, recalled.ledger)
    except Refused:
        return None
    return work if work.moves and len(work.flying) == found.survey.moving else None


def _safe_work(plan: Plan, snapshot: Snapshot, limits: Limits, ledger: Ledger) -> Work:
    work = preflight.prepare(plan, Forward(), snapshot, limits, ledger, NO_LOWERING)
    return preflight.without(work, {*work.held, *(move.id for move in work.moves if move.id.topic in work.lowered)})


def _unhealthy(found: Outlook) -> str | None:
    survey = found.survey
    if down := [b.id for b in survey.brokers if b.replicas and b.id in found.snapshot.down]:
        return f"{words.named('broker', down)} down"
    return "replicas out of sync" if survey.under_replicated.count or survey.offline.count else None


def _too_soon(state: Watch, now: float, left: int) -> str | None:
    if now < state.resume_at:
        return f"another tool undid a repair, or one failed, so this waits {words.duration(state.backoff)}"
    if not (_overdue(state, now) or imbalance.lasted(state.uneven_since, now, state.options.grace)):
        return f"the grace period of {words.duration(state.options.grace)} has not passed"
    if left <= 0:
        return f"the budget of {words.count(state.options.budget, 'move')} an hour is spent"
    return None


def _overdue(state: Watch, now: float) -> bool:
    return state.due_since is not None and now - state.due_since >= state.options.grace


def _notice_undoing(state: Watch, snapshot: Snapshot, now: float) -> None:
    state.repaired = {pid: done for pid, done in state.repaired.items() if now - done[0] < LONGEST_BACKOFF}
    rows = {pid: snapshot.table.find(pid) for pid in state.repaired}
    undone = {
        pid
        for pid, row in rows.items()
        if row is not None
        and now > state.repaired[pid][0] + 5
        and snapshot.table.row(row).target != state.repaired[pid][1]
    }
    if undone:
        state.repaired = {pid: done for pid, done in state.repaired.items() if pid not in undone}
        _back_off(state, now)
    elif now > state.resume_at + LONGEST_BACKOFF:
        state.backoff = 0.0


def _back_off(state: Watch, now: float) -> None:
    state.backoff = min(max(2 * state.backoff, HOUR / 4), LONGEST_BACKOFF)
    state.resume_at = now + state.backoff
