"""Log dirs in a run of moves: telling brokers the ones that a move names, and finding out the ones that it does not."""

from collections.abc import Collection

from msgspec.structs import replace

from rackwise.control.apply.flight import LAG_SECONDS, Flight, Phase
from rackwise.control.apply.state import RETRY_SECONDS, Turn
from rackwise.model.action import MoveLogDirs
from rackwise.model.moves import Move
from rackwise.model.snapshot import ANY_DIR, Partition, PartitionId, Snapshot
from rackwise.safety.room import Room


def awaited(flight: Flight) -> bool:
    """Until a broker has taken the dir for a new replica, Kafka would put that wherever it likes."""
    return not flight.dirs_taken and not flight.move.named_dirs.keys().isdisjoint(flight.move.adding)


def ask(turn: Turn, ready: Collection[int], snapshot: Snapshot) -> None:
    """For the moves that are ready, and again for any replica that does not show where it should."""
    dirs: dict[tuple[PartitionId, int], str] = {}
    for n, flight in turn.flights.items():
        move, named = flight.move, flight.move.named_dirs
        due = flight.dirs_asked_at is None or turn.now - flight.dirs_asked_at >= LAG_SECONDS
        if n in ready and flight.phase is Phase.SENT:
            asked = named
        elif not due or flight.refusal or not turn.may_start:
            continue
        elif n in ready:
            asked = {b: path for b, path in named.items() if b in move.adding}
        else:
            asked = _astray(flight, snapshot.partition[move.id])
        if asked:
            dirs |= {(move.id, b): path for b, path in asked.items()}
            turn.flights[n] = replace(flight, dirs_asked_at=turn.now)
    if dirs:
        turn.actions.append(MoveLogDirs(dirs))
        turn.hurry = True


def needs_a_count(turn: Turn, room: Room, move: Move) -> bool:
    """Whether the move must wait for a look at the whole cluster, to learn which dir Kafka would choose.

    Such a look is costly. So a dir that was lately found to be at risk is taken to be so still, which holds the move.
    """
    state, crowded = turn.state, room.crowded(move)
    if turn.whole:
        at_risk = room.at_risk(move)
        state.at_risk = {**state.at_risk, **dict.fromkeys(at_risk, turn.now)} if at_risk else state.at_risk
        state.counting_logs |= bool(crowded and not at_risk)  # it is checked again on each look until it starts
        return False
    if not crowded or any(turn.now - state.at_risk[p] < RETRY_SECONDS for p in crowded if p in state.at_risk):
        return False
    state.counting_logs = turn.hurry = True
    return True


def _astray(flight: Flight, partition: Partition) -> dict[int, str]:
    """A request may be lost, and a broker that restarts forgets the dir for a replica that it does not have yet."""
    if flight.phase not in (Phase.SENT, Phase.MOVING):
        return {}
    unplaced = {b for b in partition.adding if partition.log_dir(b) == ANY_DIR}
    named = flight.move.named_dirs.items() if partition.log_dirs else ()
    return {b: path for b, path in named if b not in unplaced and partition.log_dir(b) != path}
