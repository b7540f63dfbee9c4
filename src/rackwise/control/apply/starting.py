"""The second half of a step: checks, the journal, and the requests that follow from them."""

from collections import defaultdict

from msgspec.structs import replace

from rackwise.control import throttles
from rackwise.control.apply import configs, detours, log_dirs, window
from rackwise.control.apply.flight import Flight, Phase, needs_election
from rackwise.control.apply.state import ELECTIONS_A_SECOND, RETRY_SECONDS, Turn
from rackwise.control.operation import Halt
from rackwise.model import words
from rackwise.model.action import Elect, Reassign, Record
from rackwise.model.admin import MIN_ISR, Resource
from rackwise.model.move_obstacle import MoveObstacle
from rackwise.model.moves import LEDGER, Flying, Ledger, Status
from rackwise.model.snapshot import Partition, PartitionId, Replicas, Snapshot
from rackwise.safety import moving
from rackwise.safety.min_isr import MinIsrRule
from rackwise.safety.room import Room


def act(turn: Turn, snapshot: Snapshot, rule: MinIsrRule) -> None:
    state = turn.state
    if turn.now - state.progress_at >= turn.limits.patience and not state.leaving:
        down = f", with {words.named('broker', turn.down)} down" if turn.down else ""
        turn.stop(Halt(f"Nothing has progressed for {words.duration(turn.limits.patience)}{down}."), leave=True)
    if not state.begun:  # the journal is still an earlier run's, as it left it
        turn.hurry = not state.stopping
        return
    room = Room(snapshot, turn.limits.max_disk, turn.whole)
    room.promise_other_copies({flight.move.id for flight in turn.flights.values()})
    vet(turn, snapshot, rule, room)
    log_dirs.oversee(turn, snapshot, room)
    write, at_controller = configs.reconcile(turn, snapshot, rule)
    ready = [
        n
        for n, flight in turn.flights.items()
        if not flight.sent and flight.cleared and configs.in_force(turn, flight.move, snapshot)
    ]
    starting = [n for n in ready if not log_dirs.awaited(turn.flights[n], snapshot)]
    for n in starting:
        turn.flights[n] = turn.flights[n].entering(Phase.SENT, turn.now)
    record(turn)
    if write.changes:
        turn.actions.append(write)
    log_dirs.ask(turn, ready, snapshot, room)
    send(turn, starting, snapshot)
    detours.pin(turn, snapshot)
    elect(turn, snapshot)
    take_up(turn)
    turn.actions += at_controller  # last, so that a slow controller holds up nothing
    state.changed |= bool(write.changes or starting or at_controller)
    turn.hurry |= bool(write.changes or starting)


def vet(turn: Turn, snapshot: Snapshot, rule: MinIsrRule, room: Room) -> None:
    """Clear, hold or put back each move that has not started. Those that go on are promised their room."""
    state, load = turn.state, window.Load(turn.limits)
    waiting = [(n, flight) for n, flight in turn.flights.items() if not flight.sent]
    topics = {flight.move.id.topic for _, flight in waiting}
    listed: dict[str, int] = defaultdict(int)
    reserved: set[int] = set()  # brokers whose counts of logs must stand still, until Kafka has placed a replica

    def count(flight: Flight) -> None:
        if waiting:
            load.add(flight.move)
            if crowded := room.crowded(flight.move):
                reserved.update(place.broker for place in crowded)
            if flight.move.id.topic in topics:
                listed[flight.move.id.topic] += throttles.needs(flight.move).length
        room.promise(flight.move)

    for flight in turn.flights.values():
        if flight.copying:
            count(flight)
    state.counting_logs = False
    for n, flight in waiting:
        move = flight.move
        half_way = flight.leg is not None and move.id in state.detours and turn.may_start
        if state.stopping and not (half_way or state.direction.sees_through(flight)):
            turn.land(n, Status.QUEUED)
        elif flight.doubted_at is not None or not turn.may_start or turn.now < state.quiet_until:
            turn.flights[n] = replace(flight, cleared=False)
        elif not reserved.isdisjoint(move.origin + move.target):
            continue
        elif log_dirs.needs_a_count(turn, room, move):
            reserved.update(place.broker for place in room.crowded(move))
        elif obstacle := _obstacle(turn, n, snapshot, rule) or room.obstacle(move):
            turn.hold(n, obstacle)
        elif listed[move.id.topic] < throttles.LONGEST_LIST and load.brokers_admit(move):
            turn.flights[n] = replace(flight, cleared=True)
            count(flight)


def _obstacle(turn: Turn, n: int, snapshot: Snapshot, rule: MinIsrRule) -> MoveObstacle | None:
    move = turn.flights[n].move
    min_isr = configs.true_min_isr(turn, move, snapshot)
    if n in turn.cancels:
        return moving.unsafe_cancel(snapshot.partition[move.id], min_isr, turn.down)
    no_lowering = None if configs.lowered(turn, move.id.topic) else turn.no_lowering
    return moving.obstacle_to_start(move, snapshot, min_isr, rule, no_lowering)


def record(turn: Turn) -> None:
    state = turn.state
    outstanding = tuple([each.override for each in state.overrides.values() if each.outstanding])
    lowered = {override.resource.name for override in outstanding if override.key == MIN_ISR}
    moves = {f.move.id: f.move for f in turn.flights.values() if state.direction.in_journal(f)}
    entries = {pid: Flying(*pid, m.target, m.origin, m.log_dirs) for pid, m in {**moves, **state.bystanders}.items()}
    flying = tuple(detours.journalled(turn, entries).values())
    state.min_isr = {t: n for t, n in turn.min_isr.items() if (Resource("topic", t), MIN_ISR) in state.overrides}
    ledger = Ledger(outstanding, {topic: n for topic, n in turn.min_isr.items() if topic in lowered}, flying)
    if ledger != state.ledger:
        turn.actions.append(Record(LEDGER, ledger.unless_empty()))
        state.ledger = ledger


def send(turn: Turn, starting: list[int], snapshot: Snapshot) -> None:
    flights = {n: turn.flights[n] for n in starting}
    targets: dict[PartitionId, Replicas | None] = {
        flight.move.id: None if n in turn.cancels else flight.request
        for n, flight in flights.items()
        if n in turn.cancels or snapshot.partition[flight.move.id].replicas != flight.request
    }
    if targets:
        turn.actions.append(Reassign(targets))


def elect(turn: Turn, snapshot: Snapshot) -> None:
    def awaits(flight: Flight, partition: Partition) -> bool:
        if flight.arrived:
            return not partition.moving and needs_election(flight.move, partition, turn.down)
        return detours.awaits_its_source(flight, partition, turn.down)

    candidates = [flight for flight in turn.flights.values() if flight.leg or flight.phase is Phase.ARRIVED]
    due = tuple(flight.move.id for flight in candidates if awaits(flight, snapshot.partition[flight.move.id]))
    if due and turn.may_start and turn.now - turn.state.elected_at >= 1:
        turn.actions.append(Elect(due[:ELECTIONS_A_SECOND]))
        turn.state.elected_at, turn.state.changed, turn.hurry = turn.now, True, True


def take_up(turn: Turn) -> None:
    state = turn.state
    if state.stopping or not turn.may_start:
        turn.hurry |= not state.stopping
        return
    if Status.HELD in turn.status and turn.now - state.retried_at >= RETRY_SECONDS:
        turn.status = turn.status.replace(bytes([Status.HELD]), bytes([Status.QUEUED]))
        state.queue, state.retried_at = replace(state.queue, cursors={}), turn.now
    load = window.Load(turn.limits)
    for flight in turn.flights.values():
        if flight.arrived:
            load.add_arrived()
        else:
            load.add(flight.move)
    state.queue, taken = window.take(state.lanes, state.queue, turn.status, load, turn.limits)
    turn.flights |= {n: Flight(state.lanes.moves[n], turn.now) for n in taken}
    turn.hurry |= bool(taken)
