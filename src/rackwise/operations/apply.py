"""`apply`: carry out a plan, resume the last one, or roll either back."""

import dataclasses
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import Any

from msgspec.structs import replace

from rackwise.control.apply import Moves, plans, preflight, routes
from rackwise.control.apply.direction import Back, Forward
from rackwise.control.apply.estimate import Estimate, estimate
from rackwise.control.apply.plans import APPLYING, LAST_PLAN, PLANS, Applying
from rackwise.control.apply.preflight import Work
from rackwise.control.apply.routes import Routes
from rackwise.control.cordon import Cordon, with_cordons
from rackwise.control.sequence import Position, Sequence, Stage
from rackwise.model import words
from rackwise.model.admin import Scope
from rackwise.model.errors import BadInput, Refused, Unfinished
from rackwise.model.moves import LEDGER, PACE, Ledger, Limits, Pace
from rackwise.model.plan import NO_PLAN, Plan
from rackwise.model.policy import Policy
from rackwise.model.record import RECORD_TOPIC
from rackwise.model.snapshot import LogDirId, Snapshot
from rackwise.operations import draining
from rackwise.operations.draining import Cordons, Drained
from rackwise.operations.findings import Findings, findings
from rackwise.operations.loop import NO_LOWERING
from rackwise.operations.moves import Moved, Traffic, left_set, read_ledger, require_min_isr, settled_ledger, traffic_of
from rackwise.operations.run_log import recorded_runs
from rackwise.operations.runnable import Ran, Runnable, Tell
from rackwise.operations.session import Session
from rackwise.policy.checking import added_by

KEPT_PLANS = 20  # of other tools, in the record; the local journal keeps them all
POSITION = "apply-position"  # its name in the journal, for a plan that has cordons to see to first


@dataclass(frozen=True)
class Order:
    """What is to be applied, and how."""

    plan: Plan
    name: str  # `plans.name_of` it
    rollback: bool
    limits: Limits
    paced: bool = False  # the throttle is one that `rackwise throttle` gave an earlier run of it
    unfinished: bool = False  # the journal has it as begun and not ended
    earlier: Limits | None = None  # those that it had then, if the throttle is now the default for want of a flag
    from_journal: bool = False  # no file was given
    cancelled: bool = False  # it is unfinished, and the last run of moves was a `cancel`
    begun: bool = False  # it is the journal's last plan


@dataclass(frozen=True)
class Checked:
    """An order held against one look."""

    snapshot: Snapshot
    ledger: Ledger
    started: Plan | None  # the plan as the journal has it, if its file does not say where everything started
    wanted: Plan  # the plan, or its reverse
    work: Work
    cordons: Cordons
    detours: Routes | None = None  # if they are asked for

    def routed(self, policy: Policy | None, limits: Limits, traffic: Traffic) -> "Checked":
        work = preflight.with_inflow(self.work, traffic.written)
        found = routes.find(work, self.snapshot, policy, limits, traffic.clients) if limits.copy_in_rack else None
        return dataclasses.replace(self, work=found.taken(work) if found else work, detours=found)


@dataclass(frozen=True)
class Retirement:
    broker: int
    replicas: int  # that it still holds
    unknown: str | None = None  # why it cannot be told to be empty


@dataclass(frozen=True)
class Applied(Moved):
    restored_earlier: bool = False  # what an earlier run had left set is put back
    peaks: Mapping[int, int] = field(default_factory=dict)  # in a rehearsal, the most bytes on each broker's disks
    dir_peaks: Mapping[LogDirId, float] = field(default_factory=dict)  # and the most that each log dir is filled
    retirements: tuple[Retirement, ...] = ()
    drained: tuple[Drained, ...] = ()
    cordoned: tuple[Drained, ...] = ()  # where a drain has ended early


@dataclass(frozen=True)
class PreparedApply:
    session: Session
    order: Order
    checked: Checked
    findings: Findings
    traffic: Traffic

    @property
    def changes(self) -> bool:
        """Whether a run would change the cluster. If not, it needs no consent."""
        return bool(self.checked.work.moves or self.checked.ledger != Ledger() or self.checked.cordons.changing)

    @cached_property
    def estimate(self) -> Estimate:
        work, snapshot, limits = self.checked.work, self.checked.snapshot, self.order.limits
        found = self.checked.detours or routes.find(work, snapshot, self.session.policy(), limits, self.traffic.clients)
        return estimate(work, snapshot, limits, found)

    @property
    def retirements(self) -> tuple[Retirement, ...]:
        return _retirements(self.order, self.checked.snapshot)

    @property
    def drained(self) -> tuple[Drained, ...]:
        return draining.drained(_draining(self.order), self.checked.snapshot)

    def require_possible(self) -> None:
        work = self.checked.work
        if work.moves and len(work.held) == len(work.moves):
            raise Refused("Every move is held, so nothing was changed. Mend what holds them, and try again.")

    def run(self, tell: Tell) -> Applied | None:
        """None if there is nothing to do, not even to close an earlier run's entry."""
        self.require_possible()
        if not (self.changes or self.order.unfinished):
            return None
        session, order, checked = self.session, self.order, self.checked
        stale_pace = None if order.paced else session.journal.glance(PACE, Pace)

        def begin() -> Moves | Sequence:
            nonlocal checked
            checked = _check(session, order).routed(session.policy(), order.limits, self.traffic)
            now = session.cluster.clock.now()
            moves = partial(Moves.begin, checked.work, order.limits, checked.ledger, checked.snapshot)
            if not checked.cordons.changing:
                return moves(now)
            cordon = partial(Cordon, checked.cordons.changing, not order.rollback)
            return Sequence.of(POSITION, order.name, [Stage("cordon", cordon), Stage("move", moves)], None, now)

        size = words.count(len(order.plan.partitions), "partition")
        runnable: Runnable[Any] = Runnable(
            command="apply",
            summary=f"{'the rollback of a' if order.rollback else 'a'} plan of {size}",
            begin=begin,
            documents={LEDGER: Ledger, order.name: Plan, LAST_PLAN: Plan, APPLYING: Applying, POSITION: Position},
            subject=order.name,
            plan=self.checked.wanted,
            emptying=_retiring(order),
            draining=_draining(order),
            on_start=lambda: _remember(session, order, checked, stale_pace),
            on_end=lambda ran: _conclude(session, order, ran),
        )
        ran = session.run(runnable, tell)
        cordoning = ran.operation.stage(Cordon) if isinstance(ran.operation, Sequence) else None
        if isinstance(ran.operation, Sequence):
            ran = dataclasses.replace(ran, operation=ran.operation.stage(Moves))
        before = session.rehearsed_from or checked.snapshot
        complete = ran.operation and ran.operation.complete
        retirements, drained = _emptied(session, order) if complete else ((), ())
        left = left_set(session, ran.outcome)
        return Applied(
            checked.work,
            ran,
            left,
            restored_earlier=bool(
                checked.ledger.overrides and ran.operation and ran.operation.state.ledger == Ledger()
            ),
            peaks=_peaks(session, before) if session.rehearsal else {},
            dir_peaks=_dir_peaks(session, before) if session.rehearsal else {},
            retirements=retirements,
            drained=drained,
            cordoned=() if complete else draining.cordoned(_draining(order), checked.snapshot, cordoning),
        )


def prepare(session: Session, plan: Plan | None, limits: Mapping[str, Any], rollback: bool = False) -> PreparedApply:
    """With no plan, it is the last that was applied: rolled back, or else resumed with the limits that it had.

    `limits` holds only the fields of `Limits` that were given. Raises Refused if the plan does not fit the cluster.
    """
    session.read_journal()
    order = _order(session, plan, limits, rollback)
    checked = _check(session, order)
    require_min_isr(session, checked.snapshot, {change.topic for change in checked.wanted.partitions})
    _obey(session.policy(), checked)
    rights = session.cluster.rights({move.id.topic for move in checked.work.moves})
    preflight.require_rights(checked.work, order.limits, rights)
    traffic = traffic_of(session, checked.snapshot, checked.work, order.limits)
    checked = checked.routed(session.policy(), order.limits, traffic)
    found = findings(session, checked.snapshot, checked.ledger)
    if order.limits.throttle:
        draining.require_no_stale_cordon(found.stale_cordons, checked.work.moves, checked.cordons)
    return PreparedApply(session, order, checked, found, traffic)


def _order(session: Session, plan: Plan | None, given: Mapping[str, Any], rollback: bool) -> Order:
    last, limits = session.journal.read(APPLYING, Applying), Limits()
    from_journal = plan is None
    if plan is None:
        plan = _last_plan(session, last, rollback)
        if last and not rollback:
            rollback, limits = last.rollback, last.limits
    name, pace = plans.name_of(plan), session.journal.read(PACE, Pace)
    begun = last is not None and last.plan == name
    unfinished = begun and last is not None and not last.finished
    paced = unfinished and pace is not None and pace.subject == name and "throttle" not in given
    limits = replace(limits, throttle=pace.throttle) if paced and pace else limits
    limits = replace(limits, **given)
    lost_throttle = (
        last and unfinished and not paced and "throttle" not in given and last.limits.throttle != limits.throttle
    )
    last_run = next((run for run in recorded_runs(session.journal) if LEDGER in run.claim.documents), None)
    cancelled = unfinished and last_run is not None and last_run.command == "cancel"
    earlier = last.limits if last and lost_throttle else None
    return Order(plan, name, rollback, limits, paced, unfinished, earlier, from_journal, cancelled, begun)


def _last_plan(session: Session, last: Applying | None, rollback: bool) -> Plan:
    """To resume when all is done is to apply an empty plan."""
    journal = session.journal
    if journal.failure and (rollback or last is None or last.finished):
        raise Unfinished(f"The last plan is unknown. {journal.failure} Try again, or give the plan's file.")
    if last and last.finished and not rollback:
        return NO_PLAN
    plan = journal.read(LAST_PLAN, Plan) if last else None
    if plan and last and plans.name_of(plan) == last.plan:
        return plan
    if journal.cluster_record and not (rollback or last or read_ledger(session) != Ledger()):
        return NO_PLAN
    if session.rehearsal:
        raise BadInput(f"A snapshot holds no plan to {'roll back' if rollback else 'resume'}. Give the plan's file.")
    where = "The record" if journal.cluster_record else "This machine's journal"
    raise BadInput(f"{where} holds no plan to {'roll back' if rollback else 'resume'}. Give the plan's file.")


def _check(session: Session, order: Order) -> Checked:
    ledger, snapshot = settled_ledger(session), session.snapshot(Scope(quorum=False))
    started = session.journal.read(order.name, Plan)
    if order.rollback:
        cordons = draining.cordons_to_lift(order.plan, snapshot, ledger)
        snapshot = with_cordons(snapshot, cordons.to_lift, False)
        wanted = plans.reversed_plan(order.plan, started, snapshot)
        if session.journal.failure and (unknown := plans.staying_in_new_dirs(order.plan, wanted)):
            raise Unfinished(f"Where {words.some(unknown)} started is unknown. {session.journal.failure} Try again.")
    else:
        cordons, wanted = draining.cordons_to_set(session.cluster, order.plan, snapshot), order.plan
    no_lowering = NO_LOWERING if session.journal.trouble and not ledger.min_isr else None
    topics = {change.topic for change in wanted.partitions} if order.begun else set()
    if deleted := topics - snapshot.topic.keys() - {RECORD_TOPIC}:  # that one may only be hidden
        wanted = replace(wanted, partitions=tuple(each for each in wanted.partitions if each.topic not in deleted))
    direction, finished = Back() if order.rollback else Forward(), order.begun and not order.unfinished
    work = preflight.prepare(wanted, direction, snapshot, order.limits, ledger, no_lowering, finished)
    if deleted:
        work = replace(work, warnings=(*work.warnings, f"Deleted, and so left out: {words.some(sorted(deleted))}."))
    return Checked(snapshot, ledger, started, wanted, work, cordons)


def _obey(policy: Policy | None, checked: Checked) -> None:
    if policy is not None and (added := added_by(checked.wanted, checked.snapshot, policy)):
        names = [f"{violation.partition or violation.topic} ({violation.rule})" for violation in added]
        raise Refused(f"The plan would break the policy: {words.some(names)}. See `rackwise check --plan`.")


def _remember(session: Session, order: Order, checked: Checked, stale_pace: Pace | None) -> None:
    """Before the first move, the journal gets all that `--resume` and `--rollback` need."""
    journal, plan = session.journal, order.plan
    if not plan.partitions:
        return
    completed = plans.with_origins(plan, checked.snapshot, checked.started, checked.work.detours)
    if not order.rollback and completed != plan:
        journal.write(order.name, completed)
        journal.trim(PLANS, KEPT_PLANS, also_local=False)
    elif checked.started:
        journal.write(order.name, checked.started)  # it may be in the local journal alone
    journal.write(LAST_PLAN, plan)
    journal.write(APPLYING, Applying(plan=order.name, rollback=order.rollback, limits=order.limits))
    if stale_pace and journal.read(PACE, Pace) == stale_pace:
        journal.write(PACE, None)


def _conclude(session: Session, order: Order, ran: Ran[Any]) -> Ran[Any]:
    if ran.halt is None and order.plan.partitions:
        done = Applying(plan=order.name, rollback=order.rollback, limits=order.limits, finished=True)
        session.journal.write(APPLYING, done)
    return ran


def _retiring(order: Order) -> tuple[int, ...]:
    return tuple(order.plan.claims.remove) if order.plan.claims and not order.rollback else ()


def _draining(order: Order) -> tuple[LogDirId, ...]:
    return () if order.rollback else draining.drained_by(order.plan)


def _retirements(order: Order, snapshot: Snapshot) -> tuple[Retirement, ...]:
    table, unknown = snapshot.table, snapshot.missing and f"this is part of a cluster. {snapshot.missing[0]}"
    held = {
        b: int((table.replicas == table.broker_index[b]).sum()) for b in _retiring(order) if b in table.broker_index
    }
    return tuple(Retirement(b, held.get(b, 0), unknown or None) for b in _retiring(order))


def _emptied(session: Session, order: Order) -> tuple[tuple[Retirement, ...], tuple[Drained, ...]]:
    """What the brokers and log dirs that the plan was to empty hold now."""
    brokers, dirs = _retiring(order), _draining(order)
    if not (brokers or dirs):
        return (), ()
    try:
        snapshot = session.cluster.snapshot(Scope(quorum=False))
    except Unfinished as error:
        why = f"the last look failed. {error}"
        return tuple(Retirement(b, 0, why) for b in brokers), tuple(Drained(each, None) for each in dirs)
    return _retirements(order, snapshot), draining.drained(dirs, snapshot)


def _peaks(session: Session, before: Snapshot) -> dict[int, int]:
    from rackwise.cluster.simulated import SimulatedCluster

    assert isinstance(session.cluster, SimulatedCluster)
    growth = session.cluster.peak_growth()
    return {
        b.id: b.total_bytes - b.free_bytes + growth[b.id]
        for b in before.brokers
        if b.total_bytes and b.free_bytes is not None
    }


def _dir_peaks(session: Session, before: Snapshot) -> dict[LogDirId, float]:
    from rackwise.cluster.simulated import SimulatedCluster

    assert isinstance(session.cluster, SimulatedCluster)
    growth = session.cluster.peak_growth_by_dir()
    dirs = {LogDirId(b.id, each.path): each for b in before.brokers if len(b.log_dirs) > 1 for each in b.log_dirs}
    return {
        name: 1 - (each.free_bytes - growth[name]) / each.total_bytes
        for name, each in dirs.items()
        if name in growth and each.total_bytes and each.free_bytes is not None
    }
