"""A rolling restart, as an operation.

Each step looks at the whole cluster and classifies every node. While no batch is under way, it waits until all are
well, and chooses a batch afresh by the rules of `safety.stopping`. The batch is marked and its hooks are run; it is
restarted only if a later look chooses it again. It is done when there is proof of each restart and, in looks taken
after that, its replicas are in sync. A look that fails counts for nothing.

The journal is written before a restart is asked for, so a roll that is run again restarts no node twice.
"""

from collections.abc import Collection
from dataclasses import dataclass

from msgspec.structs import replace

from rackwise.control.operation import INTERRUPTED, Ended, Next, lasting_failure, refusal
from rackwise.control.roll import proof
from rackwise.control.roll.choosing import next_batch
from rackwise.control.roll.health import as_it_is, classify, logger_of
from rackwise.control.roll.returning import await_batch, gather_proof
from rackwise.control.roll.state import ROLL, UNDER_WAY, Phase, RollOptions, RollRecord, State
from rackwise.control.roll.turn import Turn
from rackwise.model import words
from rackwise.model.action import AlterConfigs, Look, Record
from rackwise.model.admin import Cause, Rejection, Resource, Scope
from rackwise.model.errors import NotSent, Unreachable
from rackwise.model.nodes import Follow, Restart
from rackwise.model.observation import Observation
from rackwise.model.run import Tally
from rackwise.model.snapshot import Snapshot

POLL_SECONDS, HURRY_SECONDS = 1.0, 0.25


@dataclass(frozen=True)
class Roll:
    state: State

    @classmethod
    def begin(
        cls, record: RollRecord, stored: RollRecord | None, options: RollOptions, snapshot: Snapshot, now: float
    ) -> "Roll":
        """`stored` is what the journal has. What was not yet asked for is prepared again, and --after runs again."""
        kept = [attempt for attempt in record.attempts if attempt.phase in UNDER_WAY]
        attempts = tuple(a.entering(Phase.PROVED) if a.phase is Phase.CLOSING else a for a in kept)
        state = State(
            options=options,
            record=replace(record, attempts=attempts),
            recorded=stored,
            look=_look(options, snapshot.broker, thorough=False),
            inherited=frozenset(attempt.node for attempt in attempts),
            began=now,
            progress_at=now,
        )
        return cls(state)

    @property
    def look(self) -> Look:
        return self.state.look

    @property
    def changed(self) -> bool:
        return bool(self.state.batches or self.state.record.under_way)

    @property
    def tally(self) -> Tally:
        return Tally(done=len(self.state.record.done), total=len(self.state.record.nodes), unit="node")

    def step(self, seen: Observation) -> "Next[Roll] | Ended[Roll]":
        turn = Turn(self.state, seen)
        state = turn.state
        _heed(turn)
        if seen.snapshot is not None and not state.halt and len(seen.signals) < 2:
            snapshot = as_it_is(seen.snapshot, seen)
            health = classify(snapshot, frozenset(state.record.nodes) - turn.done, seen.nodes)
            if turn.at(*UNDER_WAY):
                await_batch(turn, snapshot, health)
            elif turn.pending and not seen.signals and seen.now >= state.resume_at:
                next_batch(turn, snapshot, health)
        if not any(isinstance(action, Restart) for action in turn.actions):
            gather_proof(turn)
        return _end(turn)


def _look(options: RollOptions, brokers: Collection[int], thorough: bool) -> Look:
    """Sizes are read before a restart only because log dirs betray the topics that we may not describe."""
    resources = [*map(logger_of, sorted(brokers)), *(Resource("broker", str(node)) for node in options.expected)]
    keys = (*proof.LOGGERS, *proof.ANCESTORS, *sorted({key for wanted in options.expected.values() for key in wanted}))
    return Look(Scope(sizes=thorough), tuple(resources), keys, nodes=True)


def _heed(turn: Turn) -> None:
    state, seen = turn.state, turn.seen
    if seen.signals:
        turn.say("signal", "Finishing the batch under way, if any. Interrupt again to leave at once.", repeat=False)
    if state.inherited and not state.following:
        state.following = True
        turn.actions.append(Follow(tuple(sorted(state.inherited))))
    if not turn.at(*UNDER_WAY):
        state.halt = state.halt or refusal(seen)
    state.halt = state.halt or lasting_failure(seen)
    if seen.error:
        state.settled = 0
        if turn.overdue:
            turn.halt(str(seen.error))
        elif isinstance(seen.error, Unreachable):
            turn.say("unreachable", f"Waiting: {seen.error}")
    for result in seen.results:
        if isinstance(result.action, Restart):
            for node, rejection in result.rejected.items():
                _turned_down(turn, node, rejection)
            if isinstance(result.error, NotSent):
                turn.advance(list(result.action.nodes), Phase.PREPARED)
            elif result.error:
                state.inherited |= set(result.action.nodes)


def _turned_down(turn: Turn, node: int, rejection: Rejection) -> None:
    if rejection.cause is Cause.RETRY:
        turn.state.inherited |= {node}
        turn.say(f"lost {node}", f"Node {node} may or may not be restarting: {rejection.message}.")
        return
    turn.advance([node], Phase.PREPARED)
    turn.state.resume_at = turn.now + 5 * POLL_SECONDS
    if rejection.cause is Cause.UNAVAILABLE and not turn.overdue:
        turn.say(f"no {node}", f"Waiting: node {node} was not restarted, as {rejection.message}.")
    else:
        turn.halt(f"Cannot restart node {node}: {rejection.message}.", refused=rejection.cause is not Cause.DENIED)


def _end(turn: Turn) -> Next[Roll] | Ended[Roll]:
    state, seen = turn.state, turn.seen
    under_way = turn.at(*UNDER_WAY)
    if not under_way and turn.pending and turn.now - state.progress_at >= 2 * turn.options.patience:
        turn.halt(f"No batch could be started for {words.duration(2 * turn.options.patience)}.")
    over = bool(state.halt) or len(seen.signals) > 1 or not turn.pending or (bool(seen.signals) and not under_way)
    if over:
        _unmark(turn)
    attempts = tuple(turn.attempts[node] for node in sorted(turn.attempts))
    state.record = replace(state.record, done=tuple(sorted(turn.done)), attempts=attempts)
    wanted = state.record if turn.pending and (turn.done or attempts) else None
    actions = turn.actions
    # It is written before all else, and removed after all else. But a marker that is taken off while the journal still
    # has its node as asked would look like a restart.
    if wanted != state.recorded:
        first = wanted or (state.recorded and set(state.recorded.under_way).intersection(state.abandoned))
        actions = [Record(ROLL, wanted), *actions] if first else [*actions, Record(ROLL, None)]
    state.recorded = wanted
    if over:
        return Ended(Roll(state), actions, (state.halt or INTERRUPTED) if turn.pending else None)
    brokers = {int(resource.name) for resource in state.look.configs}.union(
        seen.snapshot.broker if seen.snapshot else ()
    )
    state.fresh, state.look = turn.thorough, _look(turn.options, brokers, turn.thorough)
    hurry = 0 <= seen.now - state.progress_at < POLL_SECONDS
    return Next(Roll(state), actions, HURRY_SECONDS if hurry else POLL_SECONDS)


def _unmark(turn: Turn) -> None:
    """Of the nodes that were prepared and will not now be restarted."""
    idle = [turn.attempts.pop(node) for node in turn.at(Phase.PREPARING, Phase.PREPARED)]
    if changes := {logger_of(a.node): {a.marker.logger: a.marker.original} for a in idle if a.marker}:
        turn.actions.append(AlterConfigs(changes))
    turn.state.abandoned = tuple(attempt.node for attempt in idle)
