"""`watch`: look at one cluster again and again, and run a repair whenever one is due.

Looking needs no lease. Each repair is a run of its own: it is decided again once the lease and the record are ours.
A dry run makes the same decision, and stops before it would take either.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial

from msgspec.structs import replace

from rackwise.cluster.clock import WallClock
from rackwise.cluster.interface import Cluster
from rackwise.control.apply import Moves
from rackwise.control.lease import LeaseNeed
from rackwise.control.sequence import Position, Sequence
from rackwise.control.watch import deciding
from rackwise.control.watch.activity import Activity
from rackwise.control.watch.deciding import LeftSet, Looked, Repaired, Watch, WatchOptions
from rackwise.control.watch.imbalance import RECENT_PARTS
from rackwise.control.watch.memory import BUDGET, REPAIR, Budget, Recalled
from rackwise.control.watch.preview import preview, waiting
from rackwise.control.watch.repair import Repair
from rackwise.metering import Meter
from rackwise.model import words
from rackwise.model.action import Event, Look, Notice
from rackwise.model.admin import Configs, Scope
from rackwise.model.errors import RackwiseError, Refused, Unfinished
from rackwise.model.moves import LEDGER, Ledger, Progress, Status
from rackwise.model.observation import Observation
from rackwise.model.policy import Policy
from rackwise.model.request import Goal, goals_in
from rackwise.model.run import Outcome
from rackwise.model.snapshot import Snapshot
from rackwise.operations import measuring
from rackwise.operations.activity import ActivityReader
from rackwise.operations.marks import marks_warning, never_seen
from rackwise.operations.moves import forget_pace, read_ledger, settled_ledger
from rackwise.operations.runnable import Ran, Runnable, Tell
from rackwise.operations.session import Session
from rackwise.operations.source import Source

AFTER_REPAIR_SECONDS = 1.0
WHOLE_CLUSTER = Look(Scope(versions=True))


def watch(
    source: Source,
    cluster: Cluster,
    options: WatchOptions,
    policy: Callable[[], Policy | None],
    tell: Tell,
    signals: list[int],
) -> None:
    """Until a signal comes. `policy` is asked at each look, and gives the last good one.

    It needs no disk: what a repair overrides is in the record, and is marked for where there is none.
    """
    while not signals:
        try:
            session = source.session_on(cluster, folder=False)
        except Unfinished as error:
            policy()
            tell(Looked(cluster.clock.now(), None, str(error)))
            cluster.clock.sleep(options.interval, lambda: bool(signals))
        else:
            session.policy, session.signals = policy, signals
            _Watcher(session, Watch(options=options), tell).run()


@dataclass
class _Watcher:
    session: Session
    state: Watch
    tell: Tell
    _activity: ActivityReader = field(init=False)
    _looked_at: float = field(default=0.0, init=False)
    _decision: str | None = field(default=None, init=False)
    _marks_warning: str | None = field(default=None, init=False)
    _meter: Meter | None = field(default=None, init=False)
    _recent: Meter | None = field(default=None, init=False)  # tells an imbalance that lasts from a burst that is over

    def __post_init__(self) -> None:
        options, self._activity = self.state.options, ActivityReader(self.session)
        if options.average:
            self._meter = Meter(memory=options.average)
        if options.evens_imbalances and Goal.TRAFFIC in goals_in(options.balance):
            self._recent = Meter(memory=max(options.grace / RECENT_PARTS, options.interval))

    def run(self) -> None:
        while not self.session.signals:
            try:
                moved = self._cycle()
            except RackwiseError as error:
                moved = False
                self._hold(str(error))
            seconds = AFTER_REPAIR_SECONDS if moved else self.state.options.interval
            if self.session.rehearsal:  # its clock would otherwise race
                WallClock().sleep(seconds, lambda: bool(self.session.signals))
            self.session.sleep(seconds)

    def _cycle(self) -> bool:
        """Whether any partition was changed."""
        options = self.state.options
        if not options.remediate:
            self.session.journal.read_on()
            self._publish()
            return False
        due, seen, looked = self._decide()
        if options.dry_run:
            if seen.snapshot and looked.outlook:
                self.tell(preview(_unless_taken(due, looked, options), seen.snapshot))
        elif isinstance(due, Repair):
            return self._repair(due)
        else:
            self._hold(due)
        return False

    def _publish(self, about_to_act: bool = False) -> tuple[Observation, Looked]:
        """Before a repair, no time is spent on measuring, and no throttle is taken from an earlier look."""
        policy, activity = self.session.policy(), None
        seen = self.session.observe(WHOLE_CLUSTER)
        if snapshot := seen.snapshot:
            activity, configs = self._read_activity(snapshot, every_topic=about_to_act)
            if about_to_act:  # the configs may have taken long, waiting for a broker that has just died
                seen = self.session.observe(WHOLE_CLUSTER)
        if snapshot := seen.snapshot:
            if self._meter:
                if not about_to_act:
                    self._measure(self._meter, snapshot)
                snapshot = self._meter.rated(snapshot, seen.now)
            seen = replace(seen, snapshot=snapshot, configs=configs)
        self._looked_at = self.session.cluster.clock.now()
        looked = replace(deciding.looked(seen, policy, self.state.options.tolerance), activity=activity)
        self.tell(looked)
        return seen, looked

    def _read_activity(self, snapshot: Snapshot, every_topic: bool) -> tuple[Activity, Configs]:
        before = self._activity.failure
        found = self._activity.read(snapshot, every_topic)
        if self._activity.failure and self._activity.failure != before:
            self.tell(Notice(f"Cannot tell what is throttled. {self._activity.failure}"))
        return found

    def _measure(self, meter: Meter, snapshot: Snapshot) -> None:
        before = meter.failure
        reading = measuring.feed(self.session.cluster, meter, snapshot)
        if self._recent:
            self._recent.add(snapshot, reading)
        if meter.failure and meter.failure != before:
            self.tell(Notice(f"Not measuring all traffic. {meter.failure}"))

    def _decide(self, about_to_act: bool = False) -> tuple[Repair | str | None, Observation, Looked]:
        journal = self.session.journal
        if self.state.options.dry_run:  # it writes nothing, so the right to read the record is enough
            journal.read_afresh()
        else:
            self.session.read_journal()
        seen, looked = self._publish(about_to_act)
        if (warning := marks_warning(journal)) and journal.denied and warning != self._marks_warning:
            self.tell(Notice(warning))
        self._marks_warning = warning
        budget = journal.read(BUDGET, Budget) or Budget()
        recalled = Recalled(budget, read_ledger(self.session), journal.read(REPAIR, Position))
        recent = self._recent.rated(seen.snapshot, seen.now) if self._recent and seen.snapshot else None
        self.state, due = deciding.decide(self.state, seen, looked.outlook, recalled, recent)
        if isinstance(due, Repair):  # nobody is there to read a warning
            due = never_seen(journal) or self._activity.failure or due
        return due, seen, looked

    def _hold(self, why: str | None) -> None:
        """Each reason is told once, for as long as it holds."""
        if why and self.state.options.dry_run:
            self.tell(waiting(why))
        elif why and why != self._decision:
            self.tell(Notice(f"Not repairing: {why}"))
        self._decision = why

    def _repair(self, foreseen: Repair) -> bool:
        """Whether any partition was changed."""
        runnable = Runnable(
            command="watch",
            summary=f"a repair of {words.count(len(foreseen.work.moves), 'partition')}",
            begin=self._begin,
            documents={LEDGER: Ledger, BUDGET: Budget, REPAIR: Position},
            lease=LeaseNeed.REQUIRED,
            handover=0,
            subject=REPAIR,
            plan=foreseen.charged.plan,
            on_start=partial(forget_pace, self.session, REPAIR),
            on_end=self._conclude,
        )
        ran = self.session.run(runnable, self._during_repair)
        moves = ran.operation.stage(Moves) if ran.operation else None
        if moves is None:
            self._hold(ran.halt.why if ran.halt and not self.session.signals else None)
            return False
        state, self._decision = moves.state, None
        done = [move for move, status in zip(state.lanes.moves, state.status, strict=True) if status == Status.DONE]
        self.state = deciding.after_repair(self.state, done, _failed(ran), self.session.cluster.clock.now())
        if state.status:
            total = words.count(len(state.status), "partition")
            self.tell(Notice(f"Repaired {len(done):,} of {total}. {ran.halt.why if ran.halt else ''}".strip()))
            self.tell(Repaired("done" if moves.complete else "unfinished", sum(len(move.adding) for move in done)))
        if state.ledger.overrides and ran.outcome is not Outcome.TAKEN_OVER:
            self.tell(LeftSet(state.ledger))
        return bool(done)

    def _begin(self) -> Sequence:
        settled_ledger(self.session)
        due, seen, _ = self._decide(about_to_act=True)
        if not isinstance(due, Repair) or seen.snapshot is None:
            raise Refused(due if isinstance(due, str) else str(seen.error or "there is no need any more."))
        self.tell(Notice(due.announcement))
        return due.sequence(self.state.options.limits, seen.snapshot, seen.now)

    def _conclude(self, ran: Ran[Sequence]) -> Ran[Sequence]:
        if _failed(ran):  # so no copy should resume it
            self.session.journal.write(REPAIR, None)
        return ran

    def _during_repair(self, event: Event) -> None:
        """A repair looks only at its own topics, so the whole cluster is looked at beside it, for the metrics."""
        if not isinstance(event, Progress):
            self.tell(event)
        elif self.session.cluster.clock.now() - self._looked_at >= self.state.options.interval:
            self._publish()


def _unless_taken(due: Repair | str | None, looked: Looked, options: WatchOptions) -> Repair | str | None:
    """A dry run does not ask for the lease, but the record shows who would have it. Its throttles need no repair."""
    holder = next((run for run in looked.activity.running if run.claim.exclusive), None) if looked.activity else None
    if not (holder and due):
        return due
    wanted = options.rebalance or (looked.outlook and looked.outlook.repairable)
    return f"`rackwise {holder.command}` by {holder.who} is running." if wanted else None


def _failed(ran: Ran[Sequence]) -> bool:
    """To be interrupted, or to lose the lease or the record, is no fault of the repair's."""
    moves = ran.operation.stage(Moves) if ran.operation else None
    return bool(ran.halt and ran.halt.outcome is Outcome.UNFINISHED and moves and not moves.complete)
