"""What a roll does between restarts: clear the next batch of fragile partitions and of leaders, and put those back.

Each errand is an operation of its own, which has the roll's steps until it ends. None is remembered. What is still to
be done is worked out again from a fresh look and from `Homes`, so a roll carries on wherever it was killed.
"""

from collections.abc import Collection, Iterable, Mapping

from msgspec.structs import replace

from rackwise.batching.batches import Batch
from rackwise.control.apply import Moves, preflight
from rackwise.control.apply.direction import Forward
from rackwise.control.apply.flight import LAG_SECONDS
from rackwise.control.broker.handover import Handover
from rackwise.control.operation import Ended
from rackwise.control.roll.homes import Away, homecoming
from rackwise.control.roll.relocation import Clearance
from rackwise.control.roll.state import Errand
from rackwise.control.roll.successors import successions
from rackwise.control.roll.turn import Turn
from rackwise.model import words
from rackwise.model.action import Notice
from rackwise.model.errors import BadInput, Refused
from rackwise.model.moves import Move, Progress, Status
from rackwise.model.plan import Change, Plan
from rackwise.model.run import Outcome
from rackwise.model.snapshot import PartitionId, Snapshot

MOST_ERRANDS = 10  # between two restarts; more means that something keeps undoing them


def carry_on(turn: Turn, errand: Errand) -> float:
    """One step of the errand. Returns the time to wait."""
    state, seen = turn.state, turn.seen
    finishes = errand.homeward and isinstance(errand.operation, Handover)  # as a restart does, after one signal
    stepped = errand.operation.step(replace(seen, signals=seen.signals[1:]) if finishes else seen)
    operation = stepped.operation
    quiet = isinstance(operation, Handover)  # its end is moments away
    turn.actions += [action for action in stepped.actions if not (quiet and isinstance(action, Progress))]
    state.rearranged |= operation.changed
    if not isinstance(stepped, Ended):
        state.errand = replace(errand, operation=operation)
        return stepped.seconds
    state.errand, turn.thorough = None, True
    turn.progressed()
    # A look may still show a list as it was. That must pass neither for one that is back, nor for a home.
    if not errand.homeward:
        state.warm_at = turn.now + LAG_SECONDS
    else:
        state.resume_at = turn.now + max(turn.options.pause if state.batches else 0, LAG_SECONDS)
        state.progress_at = state.resume_at
        if stepped.halt is None:
            state.homes = state.homes.without(_arrived(operation))
    if stepped.halt and stepped.halt.outcome is not Outcome.INTERRUPTED:
        state.halt = state.halt or stepped.halt
    elif isinstance(operation, Handover) and operation.failed:
        state.setback = "{}: {}".format(*min(operation.failed.items()))
    return 0


def _arrived(operation: Moves | Handover) -> set[PartitionId]:
    if isinstance(operation, Handover):
        return {move.id for move in operation.moves}.difference(operation.failed)
    state = operation.state
    return {move.id for move, status in zip(state.lanes.moves, state.status, strict=True) if status >= Status.DONE}


def owes_leaders(turn: Turn) -> bool:
    """Whether it still has that to do before it leaves, after a signal."""
    return bool(turn.state.homes.reordered) and not turn.state.wound_down


def put_back(turn: Turn, snapshot: Snapshot) -> bool:
    """While no node is restarting. True if there is something to do or to wait for, before the next batch.

    After a signal the leaders go back, as that is quick, and the copies stay where they are.
    """
    state, pending = turn.state, set(turn.pending)
    if turn.seen.signals:
        due = state.homes.reordered if owes_leaders(turn) else []
    else:
        due = [away for away in state.homes.partitions if pending.isdisjoint(away.nodes)]
    inherited = state.inherits_moves and not turn.seen.signals
    if not (due or inherited):
        return False
    turn.thorough = True
    if state.warm_at > turn.now + LAG_SECONDS and not inherited:
        turn.say(f"warm {state.warm_at}", f"Warming up for {words.duration(state.warm_at - turn.now)}.", repeat=False)
        state.progress_at = max(state.progress_at, state.warm_at)
    if not (turn.may_start and state.fresh):
        return True
    if inherited:
        state.inherits_moves = False
        _finish_moves(turn, snapshot)
        return True
    return turn.now < state.warm_at or _send_home(turn, due, snapshot)


def _finish_moves(turn: Turn, snapshot: Snapshot) -> None:
    """An earlier run may have left moves in flight, with their throttles and a lowered min ISR."""
    ours = turn.state.homes.standing(snapshot)
    changes = {pid: Change(*pid, p.target) for pid, p in snapshot.in_flight.items() if pid in ours and p.moving}
    changes |= {c.id: c for c in preflight.still_flying(turn.seen.ledger, snapshot) if c.id in ours}
    if changes:
        turn.actions.append(Notice(f"Finishing the {words.count(len(changes), 'move')} that an earlier run began."))
    if changes or turn.seen.ledger.unless_empty():
        _move(turn, changes.values(), snapshot, homeward=False)


def _send_home(turn: Turn, due: Collection[Away], snapshot: Snapshot) -> bool:
    state, found = turn.state, homecoming(due, snapshot)
    state.homes = state.homes.without({*found.over, *found.lapsed})
    state.wound_down = bool(turn.seen.signals)
    for names, why in _by_reason(found.lapsed):
        turn.actions.append(Notice(f"Not putting back {names}: {why}."))
    if found.reorders:
        turn.actions.append(Notice(f"Handing back {words.count(len(found.reorders), 'leader')}."))
        _hand_over(turn, found.reorders, homeward=True)
    elif found.moves:
        _move(turn, found.moves, snapshot, homeward=True)
    else:
        for names, why in _by_reason(found.held):
            turn.say(f"held {why}", f"Cannot put back {names} yet: {why}.")
            if turn.overdue and not turn.pending:
                turn.halt(f"Cannot put back {names}: {why}.")
        return False
    return True


def relocate(turn: Turn, clearance: Clearance, snapshot: Snapshot) -> None:
    moves, state = clearance.moves, turn.state
    turn.actions.append(Notice(f"Moving {_amount(moves)} off {words.named('broker', clearance.batch)}."))
    _move(turn, [Change(*move.id, move.target, move.origin, move.log_dirs) for move in moves], snapshot, homeward=False)
    if state.errand:
        state.homes = state.homes.leaving(((move.id, move.target) for move in moves), clearance.batch, snapshot)


def drain(turn: Turn, batch: Batch, snapshot: Snapshot) -> bool:
    """True if the batch has leaders to hand over first."""
    state, found = turn.state, successions(snapshot, batch, turn.options.policy, turn.options.writes)
    for names, why in _by_reason({**found.held, **found.spared}):
        turn.say(f"undrained {batch} {why}", f"Not handing over {names}: {why}.", repeat=False)
    if not found.moves:
        return False
    leaders, brokers = words.count(len(found.moves), "leader"), words.named("broker", batch)
    turn.actions.append(Notice(f"Handing over {leaders} of {brokers}."))
    _hand_over(turn, found.moves, homeward=False)
    if state.errand:
        state.homes = state.homes.leaving(((move.id, move.target) for move in found.moves), batch, snapshot)
    return True


def _hand_over(turn: Turn, moves: Iterable[Move], homeward: bool) -> None:
    """What does not change is found again by the next look."""
    rate = turn.options.per_second
    handover = Handover(tuple(moves), turn.now, rate, restoring=homeward, required=False, to_demoted=not homeward)
    _begin(turn, Errand(handover, homeward))


def _move(turn: Turn, changes: Iterable[Change], snapshot: Snapshot, homeward: bool) -> None:
    state, ledger, limits = turn.state, turn.seen.ledger, turn.options.limits
    no_lowering = None if ledger.min_isr else turn.seen.permit.record_trouble
    try:
        work = preflight.prepare(
            Plan(version=1, partitions=tuple(changes)), Forward(), snapshot, limits, ledger, no_lowering
        )
    except (Refused, BadInput) as error:
        turn.halt(str(error), refused=True)
        return
    if homeward:
        state.homes = state.homes.without(set(work.done))
        if not work.moves:
            return
        turn.actions.append(Notice(f"Moving {_amount(work.moves)} back."))
    work = preflight.with_inflow(work, turn.options.writes)
    _begin(turn, Errand(Moves.begin(work, limits, ledger, snapshot, turn.now), homeward))


def _begin(turn: Turn, errand: Errand) -> None:
    state = turn.state
    if state.errands >= MOST_ERRANDS:
        cause = f" ({state.setback})" if state.setback else ". Look for another tool that changes them"
        turn.halt(f"After {MOST_ERRANDS} attempts, leaders and replicas are still not as this roll needs them{cause}.")
    else:
        state.errand, state.errands = errand, state.errands + 1


def _amount(moves: Collection[Move]) -> str:
    size = sum(move.bytes for move in moves)
    return words.count(len(moves), "partition") + (f" ({words.size(size)})" if size else "")


def _by_reason(reasons: Mapping[PartitionId, str]) -> list[tuple[str, str]]:
    return [(words.some(pids), why) for why, pids in sorted(words.by_reason(reasons).items())]
