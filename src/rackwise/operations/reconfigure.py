"""`reconfigure`: bring brokers to some properties, as a sequence of four stages.

    remember the way back -> change what can be changed live -> restart the rest -> conclude

The brokers themselves show which changes are still to be made. So a later run works those out afresh, and takes up the
recorded position only if that skips none of them.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial

from msgspec.structs import replace

from rackwise.batching.batches import rollable
from rackwise.control import settings
from rackwise.control.operation import Operation
from rackwise.control.overrides import own_value
from rackwise.control.reconfigure import BASELINE, Baseline, LiveChanges, ailments
from rackwise.control.roll import ROLL, Roll, RollOptions, RollRecord
from rackwise.control.roll.homes import Homes
from rackwise.control.sequence import Bookkeeping, Position, Sequence, Stage, digest
from rackwise.control.settings import RECONFIGURE, Earlier, Edit, NewMinIsr
from rackwise.drivers.interface import Driver
from rackwise.model import words
from rackwise.model.action import Record
from rackwise.model.admin import MIN_ISR, ConfigChanges, Resource
from rackwise.model.errors import BadInput, RackwiseError, Refused, Unfinished
from rackwise.model.record import RECORD_TOPIC
from rackwise.model.run import Outcome
from rackwise.model.snapshot import Snapshot
from rackwise.operations import batches
from rackwise.operations.batches import Schedule, counting_hooks, handover, restart_error, schedule
from rackwise.operations.findings import Findings, findings
from rackwise.operations.loop import NO_LOWERING
from rackwise.operations.moves import forget_pace, read_ledger
from rackwise.operations.restarts import Files, Restarts
from rackwise.operations.runnable import AGAIN, Ran, Runnable, Tell
from rackwise.operations.session import Session
from rackwise.safety.min_isr import MinIsrRule

POSITION = "reconfigure-position"  # its name in the journal


@dataclass(frozen=True)
class Comparison:
    """The wanted values held against the brokers' own. `wanted` is None for a rollback."""

    session: Session
    restarts: Restarts
    wanted: Mapping[str, str] | None
    snapshot: Snapshot
    earlier: Earlier | None
    edits: list[Edit]

    @property
    def key(self) -> str:
        return digest([self.wanted is None, [(edit.node, edit.key, edit.wanted) for edit in self.edits]])

    def prepare(self, shown: RollOptions | None = None) -> "PreparedReconfigure":
        """Raises Refused if the edits must not be made now. Writes that were measured for `shown` are kept."""
        session, snapshot, journal = self.session, self.snapshot, self.session.journal
        settings.require_unhidden(self.edits)
        min_isr, waves, expected = _new_min_isr(self), settings.waves(self.edits), _expected(self.edits)
        baseline, position = journal.read(BASELINE, Baseline), journal.read(POSITION, Position)
        stored, homes = journal.read(ROLL, RollRecord), batches.read_homes(session)
        roll = _roll(stored, expected, homes, session.cluster.clock.now())
        options = self.restarts.options(snapshot, True, expected, session.policy)
        if shown:
            options = replace(options, writes=shown.writes)
        elif roll:
            options = batches.with_writes(session, snapshot, options)
        then = min_isr.applied(snapshot) if min_isr else snapshot
        undone = bool(waves) or (roll is not None and position is not None and position.stage == "conclude")
        resumable = position is not None and position.key == self.key and not undone
        return PreparedReconfigure(
            comparison=self,
            waves=waves,
            min_isr=min_isr,
            baseline=baseline,
            still_worse=None if self.wanted is None else _still_worse(baseline, waves, snapshot),
            position=position if resumable else None,
            stored=stored,
            roll=roll,
            options=options,
            schedule=schedule(then, roll.nodes, options, homes, session.rehearsal) if roll else None,
        )

    def findings(self) -> Findings:
        return findings(self.session, self.snapshot, read_ledger(self.session))


@dataclass(frozen=True)
class Reconfigured:
    ran: Ran[Sequence]
    live: LiveChanges | None  # each as it ended, if it began
    roll: Roll | None
    error: RackwiseError | None


@dataclass(frozen=True, kw_only=True)
class PreparedReconfigure:
    comparison: Comparison
    waves: list[ConfigChanges]
    min_isr: NewMinIsr | None
    baseline: Baseline | None
    still_worse: str | None  # how the cluster is, if an earlier change left it so
    position: Position | None  # at which to resume
    stored: RollRecord | None
    roll: RollRecord | None
    options: RollOptions
    schedule: Schedule | None

    @property
    def changes(self) -> bool:
        return bool(self.waves or self.roll)

    @property
    def warnings(self) -> list[str]:
        erasing = MinIsrRule(self.comparison.snapshot).warning(None) if self.min_isr else None
        return [warning for warning in (self.still_worse, erasing) if warning]

    def driver(self, tell: Tell) -> Driver | None:
        """Raises if the restarts could not be made. It changes nothing, so it comes before the question."""
        if self.roll is None or self.schedule is None:
            return None
        session, restarts, files = self.comparison.session, self.comparison.restarts, self.options.expected
        driver = restarts.driver(
            session, self.comparison.snapshot, self.roll.nodes, restarts.pods(session), files, tell
        )
        self.schedule.require_possible()
        batches.require_rights(session, self.schedule)
        return driver

    def run(self, driver: Driver | None, tell: Tell) -> Reconfigured | None:
        """None if there is nothing to do, not even to conclude an earlier run."""
        if not (self.changes or self.baseline or self.position):
            return None
        shown, fresh = self.comparison, self
        session, restarts = shown.session, shown.restarts

        def begin() -> Sequence:
            nonlocal fresh
            fresh = compare(session, shown.wanted, restarts).prepare(self.options)
            if not fresh._touched <= self._touched:
                raise Refused("The brokers' settings have changed since they were shown. Run the command again.")
            if self.schedule:
                batches.homes_to_begin_with(session, self.schedule)
            return fresh._sequence()

        def end(ran: Ran[Sequence]) -> Ran[Sequence]:
            """A run that changed nothing must not replace the way back from the last one that did."""
            roll = ran.operation.stage(Roll) if ran.operation else None
            if ran.halt and not (ran.changed or fresh.position or (roll and roll.state.asked)):
                session.journal.write(RECONFIGURE, fresh.comparison.earlier)
                session.journal.write(POSITION, None)
            return counting_hooks(ran, roll, restarts)

        keys = sorted({edit.key for edit in shown.edits if edit.writes or edit.restart})
        of_the_roll = self.schedule.documents if self.schedule else {ROLL: RollRecord}
        runnable = Runnable(
            command="reconfigure",
            summary=("the rollback of " if shown.wanted is None else "") + (words.some(keys) or "an earlier change"),
            begin=begin,
            documents={RECONFIGURE: Earlier, BASELINE: Baseline, **of_the_roll, POSITION: Position},
            subject=self.schedule.subject if self.schedule else None,
            on_start=partial(forget_pace, session, batches.ROLL_SUBJECT),
            handover=handover(self.roll),
            driver=driver,
            on_end=end,
        )
        ran = session.run(runnable, tell)
        live, roll = (ran.operation.stage(LiveChanges), ran.operation.stage(Roll)) if ran.operation else (None, None)
        live_error = ran.error(AGAIN if ran.outcome is Outcome.INTERRUPTED else "")
        return Reconfigured(ran, live, roll, restart_error(ran, roll, restarts) if roll else live_error)

    @property
    def _touched(self) -> set[object]:
        written = {(resource, key) for wave in self.waves for resource in wave for key in wave[resource]}
        return {*written, *((ROLL, *self.roll.nodes) if self.roll else ())}

    def _sequence(self) -> Sequence:
        stages = [
            Stage("remember", self._remember),
            Stage("change", self._change),
            Stage("restart", self._restart),
            Stage("conclude", self._conclude),
        ]
        now = self.comparison.session.cluster.clock.now()
        return Sequence.of(POSITION, self.comparison.key, stages, self.position, now)

    def _remember(self, _: float) -> Operation:
        """A second run keeps what the first one found, if it has the same file or the cluster has not recovered."""
        edits, earlier = self.comparison.edits, self.comparison.earlier
        if self.comparison.wanted is None or not self.changes:
            return Bookkeeping(())
        wanted = {edit.key: edit.wanted or "" for edit in edits if edit.effect != "secret"}
        kept = {(edit.node, edit.key): edit for edit in edits if edit.writes or edit.restart}
        if earlier and (self.still_worse or earlier.wanted == wanted):
            kept |= {(edit.node, edit.key): edit for edit in earlier.edits}
        return Bookkeeping((Record(RECONFIGURE, Earlier(wanted, tuple(kept.values()))),))

    def _change(self, now: float) -> Operation:
        if not self.waves:
            return Bookkeeping(())
        baseline = self.baseline if self.baseline and self.still_worse else Baseline(ailments(self.comparison.snapshot))
        forward = self.comparison.wanted is not None
        return LiveChanges(
            waves=tuple(self.waves), since=now, baseline=baseline, keeps_baseline=forward, min_isr=self.min_isr
        )

    def _restart(self, now: float) -> Operation:
        if self.roll is None or self.schedule is None:
            return Bookkeeping(())
        return Roll.begin(self.roll, self.stored, self.schedule.homes, self.options, self.comparison.snapshot, now)

    def _conclude(self, _: float) -> Operation:
        nodes, rollback = self.comparison.restarts.nodes, self.comparison.wanted is None
        records = []
        if self.baseline:
            records.append(Record(BASELINE, self.baseline.after_rollback(nodes) if rollback else None))
        if rollback and not nodes:
            records.append(Record(RECONFIGURE, None))
        return Bookkeeping(tuple(records))


def compare(session: Session, wanted: Mapping[str, str] | None, restarts: Restarts) -> Comparison:
    """With no `wanted`, it is a rollback to the values from before the last change."""
    session.read_journal()
    snapshot, earlier = session.snapshot(), session.journal.read(RECONFIGURE, Earlier)
    nodes = restarts.nodes or sorted(rollable(snapshot).intersection(snapshot.broker))
    if strangers := set(nodes).difference(snapshot.broker):
        raise BadInput(
            f"--nodes: the cluster has no {words.named('broker', strangers)}. Only brokers show their settings."
        )
    if wanted and MIN_ISR in wanted:
        _require_every_broker(snapshot, restarts, snapshot.down.intersection(nodes))
    configs = session.cluster.configs([Resource("broker", str(node)) for node in nodes])
    if wanted is not None:
        edits = settings.compare(dict.fromkeys(nodes, wanted), configs)
    elif earlier is None and session.journal.failure:
        raise Unfinished(f"The last change is unknown. {session.journal.failure} Try again.")
    elif earlier is None:
        raise BadInput("There is no record of a change to this cluster, so there is nothing to return to.")
    else:
        edits = settings.undoing([edit for edit in earlier.edits if edit.node in nodes], configs)
    return Comparison(session, restarts, wanted, snapshot, earlier, edits)


def _require_every_broker(snapshot: Snapshot, restarts: Restarts, down: frozenset[int]) -> None:
    if restarts.nodes:
        raise BadInput(f"{MIN_ISR} is set for all brokers at once. Leave out --nodes.")
    if down:
        why = MinIsrRule(snapshot).objection(None) or f"{words.named('broker', down)} cannot be asked for it"
        raise Refused(f"{MIN_ISR} is set for all brokers at once, and {why}. Bring back every broker first.")


def _new_min_isr(comparison: Comparison) -> NewMinIsr | None:
    session, snapshot = comparison.session, comparison.snapshot
    edits = [edit for edit in comparison.edits if edit.key == MIN_ISR and edit.wanted and edit.writes]
    if not edits:
        return None
    value = max(int(edit.wanted or 1) for edit in edits)
    configs = session.cluster.configs([Resource("topic", t) for t in snapshot.topic if t != RECORD_TOPIC], [MIN_ISR])
    inheriting = frozenset(resource.name for resource, found in configs.items() if own_value(found, MIN_ISR) is None)
    new = NewMinIsr(value, inheriting, lower=any(value < int(edit.now or 1) for edit in edits))
    if why := new.objection(snapshot, NO_LOWERING if session.journal.trouble else None):
        raise Refused(why)
    return new


def _still_worse(baseline: Baseline | None, waves: list[ConfigChanges], snapshot: Snapshot) -> str | None:
    """While the cluster is worse for an earlier change, no other broker may be the next to try one."""
    if baseline is None or not (why := baseline.objection(snapshot)):
        return None
    if not waves or baseline.objection_to(waves[0], snapshot):
        raise Refused(f"{why} Nothing more is changed until it has recovered.")
    return why


def _expected(edits: list[Edit]) -> Files:
    expected: dict[int, dict[str, str | None]] = {}
    for edit in (edit for edit in edits if edit.restart):
        expected.setdefault(edit.node, {})[edit.key] = edit.wanted
    return expected


def _roll(stored: RollRecord | None, expected: Files, homes: Homes, now: float) -> RollRecord | None:
    """The brokers themselves show who is done, so only what is under way or still to be put back carries over."""
    if stored and not stored.reconfiguring and expected:
        interrupted = f"A roll of {words.named('node', stored.nodes)} was interrupted. Finish it first."
        raise Refused(interrupted if stored.nodes else batches.ABANDONED)
    earlier = stored if stored and stored.reconfiguring else RollRecord((), now)
    nodes = tuple(sorted({*expected, *(attempt.node for attempt in earlier.attempts)}))
    if nodes or (homes and earlier is stored):
        return RollRecord(nodes, earlier.began, (), earlier.attempts, reconfiguring=True)
    return None
