"""Log dirs in a run of moves: telling brokers the ones that a move names, and finding out the ones that it does not.

A broker is told the dir for a new replica before the move is sent, and again as it is sent, because it keeps that wish
in memory only. If the replica shows elsewhere all the same, it is redirected at once, while it is still small.
"""

from collections.abc import Collection

from msgspec.structs import replace

from rackwise.control.apply import configs
from rackwise.control.apply.flight import LAG_SECONDS, Flight, Phase, misplaced
from rackwise.control.apply.state import RETRY_SECONDS, Turn
from rackwise.model import words
from rackwise.model.action import MoveLogDirs
from rackwise.model.move_obstacle import MoveObstacle, RoomObstacle
from rackwise.model.moves import BURST_SECONDS, Move
from rackwise.model.snapshot import ANY_DIR, Partition, PartitionId, Snapshot
from rackwise.safety import moving
from rackwise.safety.room import Place, Room


def awaited(flight: Flight, snapshot: Snapshot) -> bool:
    """Until a broker has taken the dir for a new replica, Kafka would put that wherever it likes."""
    unplaced = (b for b in flight.move.adding if snapshot.partition[flight.move.id].log_dir(b) == ANY_DIR)
    return not flight.dirs_taken and not flight.move.named_dirs.keys().isdisjoint(unplaced)


def with_astray(turn: Turn, move: Move, partition: Partition) -> Move:
    """A replica in the wrong dir is redirected under the throttle, unless it is too small for Kafka to slow it."""
    if not move.log_dirs:
        return move
    sizes = dict(zip(partition.replicas, partition.sizes or (), strict=False))

    def astray(b: int, path: str) -> bool:
        if b in turn.down:
            return b in move.astray
        if b in partition.copying and b not in partition.adding:
            return True
        large = (sizes.get(b, move.size) or 0) > (turn.rate() or 0) * BURST_SECONDS
        return large and partition.log_dir(b) not in (ANY_DIR, path)

    named = move.named_dirs.items()
    return replace(move, astray=tuple(b for b, path in named if b not in move.between_dirs and astray(b, path)))


def unattended(turn: Turn, flight: Flight, partition: Partition) -> Move | None:
    """The move whose copy between log dirs goes on, or may, though this flight is not seeing to its throttle."""
    move = turn.state.bystanders.get(partition.id) or (flight.move if flight.started else None)
    if move is None or not move.between_dirs:
        return None
    going_on = set(move.between_dirs).intersection(partition.replicas, [*partition.copying, *turn.down])
    attended = flight.move.between_dirs + flight.move.astray if flight.sent else ()
    return move if going_on.difference(attended) else None


def waits_its_turn(turn: Turn, flight: Flight) -> bool:
    """A broker copies to few future replicas at a time, so one that stands still is no trouble while another gains."""
    brokers = set(flight.move.between_dirs)
    return any(f.started and not f.stalled and brokers.intersection(f.move.between_dirs) for f in turn.flights.values())


def oversee(turn: Turn, snapshot: Snapshot, room: Room) -> None:
    """Hold a move whose copy between log dirs has ended short and cannot begin again. Warn of one in trouble."""
    for n, flight in list(turn.flights.items()):
        move = flight.move
        if not move.log_dirs or flight.phase not in (Phase.SENT, Phase.MOVING):
            continue
        partition = snapshot.partition[move.id]
        if unseen := turn.down.intersection(move.between_dirs + move.astray):
            turn.say(f"Copies between log dirs wait for {words.named('broker', unseen)} to come back.")
        elif partition.moving or partition.copying:
            filling = (
                Place(b, path) for b, path in move.named_dirs.items() if b in (*partition.adding, *partition.copying)
            )
            for place in filter(room.overdrawn, filling if move.copies else ()):
                turn.say(
                    f"What is being copied would now take {place} past --max-disk {turn.limits.max_disk:g}%. Free some "
                    "space, or stop it with `rackwise cancel`."
                )
        elif partition.replicas == move.target:
            for b in misplaced(move, partition, turn.down):
                if obstacle := _obstacle_to_copy(turn, move, b, snapshot, room):
                    turn.hold(n, obstacle)
                    if flight.started and moving.cannot_copy_between_dirs(snapshot, (b,)):
                        turn.say(
                            f"If broker {b} restarts with its log dir mended, Kafka takes up the copies that were cut "
                            "short, with no throttle.",
                            repeat=False,
                        )
                    break


def ask(turn: Turn, ready: Collection[int], snapshot: Snapshot, room: Room) -> None:
    """For the moves that are ready, and again for any replica that does not show where it should."""
    dirs: dict[tuple[PartitionId, int], str] = {}
    for n, flight in turn.flights.items():
        move = flight.move
        if not move.log_dirs:
            continue
        partition = snapshot.partition[move.id]
        wishes = {
            b: path for b, path in move.named_dirs.items() if b in move.adding and partition.log_dir(b) == ANY_DIR
        }
        turn.watchful |= bool(wishes and partition.moving)
        due = flight.dirs_asked_at is None or turn.now - flight.dirs_asked_at >= LAG_SECONDS
        if n in ready and flight.phase is Phase.SENT:
            asked = wishes | misplaced(move, partition, turn.down)
        elif flight.refusal or not turn.may_start:
            continue
        elif n in ready:
            asked = wishes if due else {}
        else:
            asked = _to_ask_again(turn, flight, due, snapshot, room)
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


def _to_ask_again(turn: Turn, flight: Flight, due: bool, snapshot: Snapshot, room: Room) -> dict[int, str]:
    """A request may be lost, and a broker that restarts forgets the dir for a replica that it does not have yet."""
    move, partition = flight.move, snapshot.partition[flight.move.id]
    if flight.phase not in (Phase.SENT, Phase.MOVING) or flight.doubted_at is not None:
        return {}
    idle = {b: path for b, path in misplaced(move, partition, turn.down).items() if b not in partition.copying}
    small = {b for b in idle if b in partition.adding and b not in move.astray}
    may_copy = due and configs.in_force(turn, move, snapshot)
    return {
        b: path
        for b, path in idle.items()
        if (b in small or may_copy) and not _obstacle_to_copy(turn, move, b, snapshot, room)
    }


def _obstacle_to_copy(turn: Turn, move: Move, b: int, snapshot: Snapshot, room: Room) -> MoveObstacle | None:
    """To a copy between log dirs that is part of a move under way, and so has been promised its room."""
    path = move.named_dirs[b]
    found = moving.cannot_copy_between_dirs(snapshot, (b,)) or moving.unusable_log_dir(snapshot, b, path)
    if found or not room.overdrawn(Place(b, path)):
        return found
    return RoomObstacle("no_room", b, path, move.size, turn.limits.max_disk)
