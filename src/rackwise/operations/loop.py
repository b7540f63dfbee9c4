"""The one loop: observe, step, act.

Every decision is an operation's. This carries them out, the same way against Kafka and against the simulated cluster. A
failed look or request is no exception here: it goes into the next observation, and the operation decides whether to
wait, retry or stop.

Where there is a record, the order is: take the lease, claim, read, and only then begin. Before each change the record
is read again, so a run that has been taken over sends at most the one request that had passed that check.
"""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING, Any, Generic

from msgspec.structs import replace

from rackwise.control.lease import LeaseNeed, standing
from rackwise.control.operation import INTERRUPTED, Ended, Halt
from rackwise.model.action import (
    Action,
    AddPartitions,
    AlterConfigs,
    AlterStoppedBroker,
    Elect,
    Event,
    MoveLogDirs,
    NodeAction,
    Notice,
    Reassign,
    Record,
    Unregister,
    UpdateFeatures,
)
from rackwise.model.admin import Rejection
from rackwise.model.errors import BadInput, JournalUnwritable, NotSent, Refused, TakenOver, Unfinished
from rackwise.model.moves import PACE, Pace
from rackwise.model.nodes import Follow, RunHook
from rackwise.model.observation import Observation, Permit, Result
from rackwise.model.run import Outcome
from rackwise.model.snapshot import Snapshot
from rackwise.operations.recording import Recording
from rackwise.operations.runnable import Op, Ran, Runnable, Tell

if TYPE_CHECKING:
    from rackwise.operations.session import Session

ASKING_SECONDS, UNANSWERED_SECONDS = 0.2, 60.0
TOLERATED_SECONDS = 1.0  # spent on the journal, between a look and a change that rests on it
BEHIND = "The record in the cluster lacks the end of this run. This machine's journal has it: run from here next time."
NO_LOWERING = "the record in the cluster cannot be relied on just now (--journal local does without it)"


class Loop(Generic[Op]):
    """One run."""

    def __init__(self, session: "Session", runnable: Runnable[Op], tell: Tell) -> None:
        self._session, self._runnable, self._tell = session, runnable, tell
        self._cluster, self._journal, self._clock = session.cluster, session.journal, session.cluster.clock
        self._recording = Recording(self._cluster, self._journal, session.policy, runnable, tell)
        self._began = self._clock.now()
        self._operation: Op | None = None
        self._changed = False  # by an operation that has since been begun anew
        self._started = False  # `on_start` has been called for this operation
        self._held = False  # the lease has been ours
        self._tolerated_delay = TOLERATED_SECONDS
        self._warned: set[str] = set()
        self._snapshot: Snapshot | None = None  # the last, for the driver

    def run(self) -> Ran[Op]:
        outcome = Outcome.UNFINISHED
        try:
            ran = self._ran(self._until_it_ends())
            ran = self._runnable.on_end(ran) if self._started else ran
            outcome = ran.outcome
            return ran
        except TakenOver as error:
            outcome = Outcome.TAKEN_OVER
            return self._ran(Halt(str(error), outcome))
        except (Refused, BadInput) as error:
            if self._ran(None).changed:
                raise Unfinished(str(error)) from error
            outcome = Outcome.REFUSED
            raise
        finally:
            self._close(outcome)

    def _until_it_ends(self) -> Halt | None:
        runnable = self._runnable
        if runnable.lease is not LeaseNeed.NONE:
            self._cluster.take_lease(create=runnable.lease is LeaseNeed.REQUIRED)
        # The folder's lock guards a local journal. A shared one may be a living run's until the lease is ours.
        if (self._journal.cluster_record or runnable.lease is LeaseNeed.REQUIRED) and (halt := self._await_lease()):
            return halt
        results: tuple[Result, ...] = ()
        while True:
            operation = self._current()
            seen = self._observe(operation, results if operation is self._operation else ())
            stepped = operation.step(seen)
            self._operation = operation  # should this step's actions be cut short, it is as far as the run has come
            results = self._act(stepped.actions, None if isinstance(stepped, Ended) else seen)
            self._operation = stepped.operation
            if isinstance(stepped, Ended):
                return stepped.halt
            self._recording.log.beat(stepped.operation, self._clock.now())
            self._session.sleep(stepped.seconds, len(seen.signals))

    def _await_lease(self) -> Halt | None:
        while not self._session.signals:
            permit = self._permit()
            if permit.may_start:
                return None
            if permit.refusal:
                return Halt(permit.refusal, Outcome.REFUSED)
            if self._clock.now() - self._began >= self._runnable.handover + UNANSWERED_SECONDS:
                return Halt("There is no answer about the lease, so nothing was changed.")
            self._session.sleep(ASKING_SECONDS)
        return INTERRUPTED

    def _current(self) -> Op:
        """The operation to step, begun anew if the record has news for it."""
        operation = self._operation
        self._journal.read_on()
        if self._journal.failure:  # once more, since a pause of ours looks like a failure too
            self._journal.read_on()
        # The first claim follows `_await_lease` at once, so that nothing is ever begun from an unclaimed record.
        allowed = self._permit().may_start or bool(self._journal.cluster_record and not self._recording.started)
        if allowed and self._recording.keep_up() and operation:
            self._tell(Notice("The record in the cluster is back, and knows more than this machine. Going on from it."))
            self._changed |= operation.changed
            operation, self._started = None, False
        self._warn_of_the_record()
        operation = operation or self._runnable.begin()
        if allowed and not self._started:
            self._runnable.on_start()
            self._started = True
        return operation

    def _observe(self, operation: Op, results: tuple[Result, ...]) -> Observation:
        look, driver = operation.look, self._runnable.driver
        seen = self._session.observe(look, partial(driver.observe, self._snapshot) if look.nodes and driver else dict)
        self._snapshot = (seen.snapshot or self._snapshot) if look.nodes else None
        permit = self._permit()
        permit = replace(
            permit,
            may_start=permit.may_start and self._started,
            record_trouble=NO_LOWERING if self._recording.trouble else None,
        )
        return replace(seen, permit=permit, results=results, pace=self._pace())

    def _permit(self) -> Permit:
        lease, waited = self._cluster.lease(), self._clock.now() - self._began
        permit, warning = standing(lease, self._runnable.lease, self._held, waited >= self._runnable.handover)
        self._held |= lease.state == "held"
        if warning and warning not in self._warned:
            self._warned.add(warning)
            self._tell(Notice(warning))
        return permit

    def _pace(self) -> Pace | None:
        with suppress(BadInput):  # a damaged file is no reason to abandon moves
            pace = self._journal.glance(PACE, Pace) if self._runnable.subject and self._started else None
            return pace if pace and pace.subject == self._runnable.subject else None
        return None

    def _warn_of_the_record(self) -> None:
        """A run that writes no document has only its line in the history to lose."""
        if self._runnable.documents and (warning := self._session.record_warning(self._recording.trouble)):
            self._tell(Notice(warning))

    def _act(self, actions: Sequence[Action], seen: Observation | None) -> tuple[Result, ...]:
        """Carry out actions in order. Later changes may rely on earlier ones, so none follows a failed request.

        `seen` is the look on which they were decided, if there will be another.
        """
        results: list[Result] = []
        failure: Unfinished | None = None
        answered, delay = self._journal.failure is None, 0.0
        for action in actions:
            if isinstance(action, Event):
                self._tell(action)
                continue
            if self._session.before_action:
                self._session.before_action(action)
            if failure is None:
                delay += self._consult_the_journal(action)
            if isinstance(action, Record):
                continue
            if failure is None and seen and not isinstance(action, Follow | RunHook):
                failure = self._doubt(action, seen, answered, delay)
            if failure is None:
                try:
                    results.append(Result(action, self._change(action)))
                    continue
                except Unfinished as error:
                    failure = error
            results.append(Result(action, error=failure))
        return tuple(results)

    def _consult_the_journal(self, action: Action) -> float:
        """Write, or see whether we have been taken over, and return the time that it took."""
        began = self._clock.now()
        if isinstance(action, Record):
            self._journal.write(action.name, action.document)
        elif self._journal.failure is None:
            self._journal.read_on()
        return self._clock.now() - began

    def _doubt(self, action: Action, seen: Observation, record_answered: bool, delay: float) -> NotSent | None:
        """Why a change should be decided anew. A record that falters may mean that a broker has just died."""
        if seen.permit.may_start and not self._permit().may_start:
            return NotSent("The lease has lapsed since the last look.")
        if record_answered and self._journal.failure:
            return NotSent("The record has stopped answering since the last look.")
        if delay > self._tolerated_delay:
            self._tolerated_delay *= 2  # so that a journal which is always slow does not hold the run for ever
            return NotSent("The journal was slow, so the last look is stale.")
        if isinstance(action, AlterConfigs) and action.needs_record and self._recording.trouble:
            return NotSent("The record does not hold the way back.")
        self._tolerated_delay = max(TOLERATED_SECONDS, min(self._tolerated_delay, 2 * delay))
        return None

    def _change(self, action: Action) -> Mapping[Any, Rejection]:
        match action:
            case Reassign(targets):
                return self._cluster.reassign(targets)
            case Elect(partitions):
                return self._cluster.elect(partitions)
            case MoveLogDirs(dirs):
                return self._cluster.move_log_dirs(dirs)
            case AlterConfigs(changes, validate_only):
                return self._cluster.alter_configs(changes, validate_only)
            case AlterStoppedBroker(broker, values):
                return {broker: no} if (no := self._cluster.alter_stopped_broker(broker, values)) else {}
            case UpdateFeatures(levels):
                return self._cluster.update_features(levels)
            case Unregister(broker):
                return {broker: no} if (no := self._cluster.unregister(broker)) else {}
            case AddPartitions(topic, existing, assignment, configs):
                rejection = (
                    self._cluster.add_partitions(topic, existing, assignment)
                    if existing
                    else self._cluster.create_topic(topic, assignment, configs)
                )
                return {topic: rejection} if rejection else {}
            case NodeAction() if self._runnable.driver:
                return self._runnable.driver.perform(action)
        raise TypeError(f"the session cannot carry out {action!r}")

    def _ran(self, halt: Halt | None) -> Ran[Op]:
        changed = self._changed or bool(self._operation and self._operation.changed)
        signals = self._session.signals
        return Ran(self._operation, halt, changed, self._clock.now() - self._began, signals[0] if signals else None)

    def _close(self, outcome: Outcome) -> None:
        try:
            if outcome is not Outcome.TAKEN_OVER and self._recording.started:
                with suppress(TakenOver, JournalUnwritable):
                    if not (self._journal.claimed or self._ran(None).changed):
                        self._journal.retract_removals()
                    self._recording.close(self._operation, outcome)
                    if self._recording.behind and self._runnable.documents:
                        self._tell(Notice(BEHIND))
        finally:
            self._journal.release()
            self._cluster.drop_lease()
