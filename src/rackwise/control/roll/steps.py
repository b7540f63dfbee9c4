"""A rolling restart, as an operation.

Each step looks at the whole cluster and classifies every node. While no batch is under way, it waits until all are
well, and chooses a batch afresh by the rules of `safety.stopping`. The batch is marked and its hooks are run; it is
restarted only if a later look chooses it again. It is done when there is proof of each restart and, in looks taken
after that, its replicas are in sync. A look that fails counts for nothing.

With --relocate and --drain-leaders, a batch is first cleared of the partitions that would not survive it and of its
leaders, and they are put back before the next is chosen. See `errands`.

The journal is written before a restart is asked for, so a roll that is run again restarts no node twice.
"""

from collections.abc import Collection
from dataclasses import dataclass

from msgspec.structs import replace

from rackwise.control.apply.flight import LAG_SECONDS
from rackwise.control.operation import INTERRUPTED, Ended, Next, lasting_failure, refusal
from rackwise.control.roll import errands, proof
from rackwise.control.roll.choosing import next_batch
from rackwise.control.roll.health import as_it_is, classify, logger_of
from rackwise.control.roll.homes import HOMES, Homes
from rackwise.control.roll.returning import await_batch, gather_proof
from rackwise.control.roll.state import ROLL, UNDER_WAY, Phase, RollOptions, RollRecord, State
from rackwise.control.roll.turn import Turn
from rackwise.model import words
from rackwise.model.action import Action, AlterConfigs, Look, Record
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
        cls,
        record: RollRecord,
        stored: RollRecord | None,
        homes: Homes,
        options: RollOptions,
        snapshot: Snapshot,
        now: float,
    ) -> "Roll":
        """`stored` and `homes` are the journal's.

        What was not yet asked for is prepared again, --after runs again, and a warm-up starts again.
        """
        kept = [attempt for attempt in record.attempts if attempt.phase in UNDER_WAY]
        attempts = tuple(a.entering(Phase.PROVED) if a.phase is Phase.CLOSING else a for a in kept)
        state = State(
            options=options,
            record=replace(record, attempts=attempts),
            recorded=stored,
            look=Look(),
            inherited=frozenset(attempt.node for attempt in attempts),
            began=now,
            progress_at=now,
            homes=homes,
            recorded_homes=homes,
            inherits_moves=bool(homes.relocated),
            warm_at=now + max(options.warm_up, LAG_SECONDS),
        )
        return cls(replace(state, look=_look(state, {*snapshot.broker, *snapshot.controller}, thorough=False)))

    @property
    def look(self) -> Look:
        return self.state.errand.operation.look if self.state.errand else self.state.look

    @property
    def changed(self) -> bool:
        return bool(self.state.batches or self.state.record.under_way or self.state.rearranged)

    @property
    def tally(self) -> Tally:
        state = self.state
        throttle = state.options.limits.throttle if state.moves_replicas else None
        return Tally(done=len(state.record.done), total=len(state.record.nodes), unit="node", throttle=throttle)

    def step(self, seen: Observation) -> "Next[Roll] | Ended[Roll]":
        turn = Turn(self.state, seen)
        state = turn.state
        if seen.pace:
            state.options = replace(state.options, limits=replace(state.options.limits, throttle=seen.pace.throttle))
        if state.errand:
            return _end(turn, errands.carry_on(turn, state.errand))
        _heed(turn)
        if seen.snapshot is not None and not state.halt and len(seen.signals) < 2:
            snapshot = as_it_is(seen.snapshot, seen)
            health = classify(snapshot, frozenset(state.record.nodes) - turn.done, seen.nodes)
            if restarting := turn.at(*UNDER_WAY):
                await_batch(turn, snapshot, health)
            tidying = not (state.halt or turn.at(*UNDER_WAY)) and errands.put_back(turn, snapshot)
            if turn.pending and not (restarting or tidying or seen.signals) and seen.now >= state.resume_at:
                next_batch(turn, snapshot, health)
        if not any(isinstance(action, Restart) for action in turn.actions):
            gather_proof(turn)
        return _end(turn)


def _look(state: State, nodes: Collection[int], thorough: bool) -> Look:
    """To wait for a batch takes only leaders and ISRs. Nothing stops or moves but on a thorough look (`State.fresh`).

    That reads every topic's configs, and sizes too, because log dirs betray the topics that we may not describe.
    """
    options = state.options
    resources = [*map(logger_of, sorted(nodes)), *(Resource("broker", str(node)) for node in options.expected)]
    keys = (*proof.LOGGERS, *proof.ANCESTORS, *sorted({key for wanted in options.expected.values() for key in wanted}))
    scope = Scope(sizes=thorough, topic_configs=thorough, versions=bool(state.record.release))
    return Look(scope, tuple(resources), keys, nodes=True, ledger=thorough and state.moves_replicas)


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


def _end(turn: Turn, seconds: float | None = None) -> Next[Roll] | Ended[Roll]:
    """`seconds` is the wait that an errand asks for, if this step was its."""
    state, seen = turn.state, turn.seen
    busy, unfinished = turn.at(*UNDER_WAY) or state.errand, turn.pending or state.homes
    if not busy and unfinished and turn.now - state.progress_at >= 2 * turn.options.patience:
        turn.halt(f"No batch could be started for {words.duration(2 * turn.options.patience)}.")
    interrupted = bool(seen.signals) and not (busy or errands.owes_leaders(turn))
    if over := bool(state.halt) or len(seen.signals) > 1 or not (unfinished or busy) or interrupted:
        _unmark(turn)
    actions = _recorded(turn)
    if over:
        return Ended(Roll(state), actions, (state.halt or INTERRUPTED) if unfinished or busy else None)
    nodes = {int(resource.name) for resource in state.look.configs}
    if seen.snapshot:
        nodes.update(seen.snapshot.broker, seen.snapshot.controller)
    state.fresh, state.look = turn.thorough, _look(state, nodes, turn.thorough)
    if seconds is None:
        seconds = HURRY_SECONDS if state.errand or 0 <= seen.now - state.progress_at < POLL_SECONDS else POLL_SECONDS
    return Next(Roll(state), actions, seconds)


def _recorded(turn: Turn) -> list[Action]:
    """This step's actions, with the writes to the journal in their places.

    The roll is written before all else, and removed after all else, so that one which still has something to put back
    is resumed and not begun again. But a marker that is taken off while the journal still has its node as asked would
    look like a restart.
    """
    state, actions = turn.state, turn.actions
    if state.homes is not state.recorded_homes:
        actions, state.recorded_homes = [*actions, Record(HOMES, state.homes or None)], state.homes
    attempts = tuple(turn.attempts[node] for node in sorted(turn.attempts))
    state.record = replace(state.record, done=tuple(sorted(turn.done)), attempts=attempts)
    wanted = state.record if state.homes or state.errand or (turn.pending and (turn.done or attempts)) else None
    if wanted != state.recorded:
        first = wanted or (state.recorded and set(state.recorded.under_way).intersection(state.abandoned))
        actions = [Record(ROLL, wanted), *actions] if first else [*actions, Record(ROLL, None)]
    state.recorded = wanted
    return actions


def _unmark(turn: Turn) -> None:
    """Of the nodes that were prepared and will not now be restarted."""
    idle = [turn.attempts.pop(node) for node in turn.at(Phase.PREPARING, Phase.PREPARED)]
    if changes := {logger_of(a.node): {a.marker.logger: a.marker.original} for a in idle if a.marker}:
        turn.actions.append(AlterConfigs(changes))
    turn.state.abandoned = tuple(attempt.node for attempt in idle)
