"""`watch`: look at one cluster again and again, and run a repair whenever one is due.

Looking needs no lease. Each repair is a run of its own: it is decided again once the lease and the record are ours.
"""

from collections.abc import Callable
from dataclasses import dataclass, field

from msgspec.structs import replace

from rackwise.cluster.clock import WallClock
from rackwise.cluster.interface import Cluster
from rackwise.control.apply import Moves
from rackwise.control.lease import LeaseNeed
from rackwise.control.sequence import Position, Sequence
from rackwise.control.watch import deciding
from rackwise.control.watch.deciding import LeftSet, Looked, Repaired, Watch, WatchOptions
from rackwise.control.watch.imbalance import RECENT_PARTS
from rackwise.control.watch.memory import BUDGET, REPAIR, Budget, Recalled
from rackwise.control.watch.repair import Repair
from rackwise.metering import Meter
from rackwise.model import words
from rackwise.model.action import Event, Look, Notice
from rackwise.model.admin import Scope
from rackwise.model.errors import RackwiseError, Refused, Unfinished
from rackwise.model.moves import LEDGER, PACE, Ledger, Pace, Progress, Status
from rackwise.model.observation import Observation
from rackwise.model.policy import Policy
from rackwise.model.request import Goal, goals_in
from rackwise.model.run import Outcome
from rackwise.model.snapshot import Snapshot
from rackwise.operations import measuring
from rackwise.operations.marks import marks_warning, never_seen
from rackwise.operations.moves import read_ledger
from rackwise.operations.runnable import Ran, Runnable, Tell
from rackwise.operations.session import Session
from rackwise.operations.source import Source

AFTER_REPAIR_SECONDS = 1.0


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
    _looked_at: float = field(default=0.0, init=False)
    _decision: str | None = field(default=None, init=False)
    _marks_warning: str | None = field(default=None, init=False)
    _meter: Meter | None = field(default=None, init=False)
    _recent: Meter | None = field(default=None, init=False)  # tells an imbalance that lasts from a burst that is over

    def __post_init__(self) -> None:
        options = self.state.options
        if options.average:
            self._meter = Meter(memory=options.average)
        if options.evens_imbalances and Goal.TRAFFIC in goals_in(options.balance):
            self._recent = Meter(memory=max(options.grace / RECENT_PARTS, options.interval))

    def run(self) -> None:
        while not self.session.signals:
            try:
                due, _ = self._decide()
                moved = isinstance(due, Repair) and self._repair(due)
                if not isinstance(due, Repair):
                    self._hold(due)
            except RackwiseError as error:
                moved = False
                self._hold(str(error))
            seconds = AFTER_REPAIR_SECONDS if moved else self.state.options.interval
            if self.session.rehearsal:  # its clock would otherwise race
                WallClock().sleep(seconds, lambda: bool(self.session.signals))
            self.session.sleep(seconds)

    def _publish(self, look: Look, measure: bool = True) -> tuple[Observation, Looked]:
        policy = self.session.policy()
        if not self.session.journal.claimed:  # a repair's own loop reads on
            self.session.journal.read_on()
        seen = self.session.observe(look)
        if self._meter and seen.snapshot:
            if measure:
                self._measure(self._meter, seen.snapshot)
            seen = replace(seen, snapshot=self._meter.rated(seen.snapshot, seen.now))
        self._looked_at = self.session.cluster.clock.now()
        self.tell(looked := deciding.looked(seen, policy, self.state.options.tolerance))
        return seen, looked

    def _measure(self, meter: Meter, snapshot: Snapshot) -> None:
        before = meter.failure
        reading = measuring.feed(self.session.cluster, meter, snapshot)
        if self._recent:
            self._recent.add(snapshot, reading)
        if meter.failure and meter.failure != before:
            self.tell(Notice(f"Not measuring all traffic. {meter.failure}"))

    def _decide(self, measure: bool = True) -> tuple[Repair | str | None, Observation]:
        seen, looked = self._publish(self.state.look, measure)
        if not self.state.options.remediate:
            return None, seen
        journal = self.session.journal
        self.session.read_journal()
        if (warning := marks_warning(journal)) and journal.denied and warning != self._marks_warning:
            self.tell(Notice(warning))
        self._marks_warning = warning
        budget = journal.read(BUDGET, Budget) or Budget()
        recalled = Recalled(budget, read_ledger(self.session), journal.read(REPAIR, Position))
        recent = self._recent.rated(seen.snapshot, seen.now) if self._recent and seen.snapshot else None
        self.state, due = deciding.decide(self.state, seen, looked.outlook, recalled, recent)
        unseen = never_seen(journal) if isinstance(due, Repair) else None  # nobody is there to read a warning
        return unseen or due, seen

    def _hold(self, why: str | None) -> None:
        """Each reason is told once, for as long as it holds."""
        if why and why != self._decision:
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
            on_start=self._forget_pace,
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
        due, seen = self._decide(measure=False)  # what is about to be acted on must be fresh
        if not isinstance(due, Repair) or seen.snapshot is None:
            raise Refused(due if isinstance(due, str) else str(seen.error or "there is no need any more."))
        self.tell(Notice(due.announcement))
        return due.sequence(self.state.options.limits, seen.snapshot, seen.now)

    def _forget_pace(self) -> None:
        if (pace := self.session.journal.read(PACE, Pace)) and pace.subject == REPAIR:
            self.session.journal.write(PACE, None)

    def _conclude(self, ran: Ran[Sequence]) -> Ran[Sequence]:
        if _failed(ran):  # so no copy should resume it
            self.session.journal.write(REPAIR, None)
        return ran

    def _during_repair(self, event: Event) -> None:
        """A repair looks only at its own topics, so the whole cluster is looked at beside it, for the metrics."""
        if not isinstance(event, Progress):
            self.tell(event)
        elif self.session.cluster.clock.now() - self._looked_at >= self.state.options.interval:
            self._publish(Look(Scope(versions=True)))


def _failed(ran: Ran[Sequence]) -> bool:
    """To be interrupted, or to lose the lease or the record, is no fault of the repair's."""
    moves = ran.operation.stage(Moves) if ran.operation else None
    return bool(ran.halt and ran.halt.outcome is Outcome.UNFINISHED and moves and not moves.complete)
