"""The second half of a step: checks, configs, the journal, and the requests that follow from them."""

from collections import Counter
from collections.abc import Mapping

from msgspec.structs import replace

from rackwise.control import loans, throttles
from rackwise.control.apply import window
from rackwise.control.apply.flight import Flight
from rackwise.control.apply.preflight import needs_election
from rackwise.control.apply.state import (
    ELECTIONS_A_SECOND,
    RETRY_SECONDS,
    SETTLE_SECONDS,
    Turn,
)
from rackwise.model import words
from rackwise.model.action import (
    AlterConfigs,
    Elect,
    MoveLogDirs,
    Reassign,
    Record,
)
from rackwise.model.admin import Resource
from rackwise.model.moves import LEDGER, Ledger, Move, Status
from rackwise.model.plan import Change
from rackwise.model.snapshot import PartitionId, Replicas, Snapshot
from rackwise.safety import moving


def act(turn: Turn, snapshot: Snapshot) -> None:
    state = turn.state
    if turn.now - state.progress_at >= turn.limits.patience and not state.leaving:
        turn.stop(f"Nothing has progressed for {words.duration(turn.limits.patience)}.", leave=True)
    if not state.begun:  # the journal is still an earlier run's, as it left it
        turn.hurry = not state.stopping
        return
    vet(turn, snapshot)
    wishes = wanted_configs(turn, snapshot)
    kept = {slot: account for slot, account in state.accounts.items() if keeps(turn, slot, wishes)}
    open_ones = {slot: account for slot, account in state.accounts.items() if slot not in kept}
    settled = loans.settle(open_ones, wishes if turn.may_start else {}, turn.seen, state.look.configs)
    state.accounts = settled.accounts | kept
    if settled.vanished:
        state.quiet_until = turn.now + SETTLE_SECONDS
        resource, key = settled.vanished[0]
        what = "min ISR" if key == throttles.MIN_ISR else "throttle"
        turn.say(
            f"Something undid our {what} on {resource.kind} {resource.name}. "
            "It is put back, and nothing new "
            "starts while that goes on. Strimzi's topic operator does this: pause it for these topics.",
            key="vanished",
        )
    starting = [n for n, flight in turn.flights.items() if ready(turn, flight, snapshot)]
    for n in starting:
        turn.flights[n] = turn.flights[n].entering("sent", turn.now)
    record(turn)
    if settled.changes:
        turn.actions.append(AlterConfigs(settled.changes))
    send(turn, starting, snapshot)
    elect(turn, snapshot)
    take_up(turn)
    turn.hurry |= bool(settled.changes or starting)


def vet(turn: Turn, snapshot: Snapshot) -> None:
    """Clear, hold or put back each move that has not started."""
    copying = [flight for flight in turn.flights.values() if flight.copying]
    busy = Counter(b for flight in copying for b in flight.move.brokers)
    promised: Counter[int] = Counter()
    listed: Counter[str] = Counter()

    def count(flight: Flight) -> None:
        move = flight.move
        promised.update(dict.fromkeys(move.adding, move.size - flight.copied // max(len(move.adding), 1)))
        listed[move.id.topic] += throttles.list_length(move)

    for flight in copying:
        count(flight)
    for n, flight in [(n, f) for n, f in turn.flights.items() if f.phase == "waiting"]:
        move = flight.move
        if turn.state.stopping:
            turn.land(n, Status.QUEUED)
        elif flight.doubted_at is not None or not turn.may_start or turn.now < turn.state.quiet_until:
            turn.flights[n] = replace(flight, cleared=False)
        elif why := objection(turn, n, snapshot, promised):
            turn.say(f"Holding {move.id}: {why}.", key=why)
            turn.land(n, Status.HELD, why)
        elif listed[move.id.topic] < throttles.LONGEST_LIST and all(
            busy[b] < turn.limits.per_broker for b in move.brokers
        ):
            turn.flights[n] = replace(flight, cleared=True)
            busy.update(move.brokers)
            count(flight)


def objection(turn: Turn, n: int, snapshot: Snapshot, promised: Mapping[int, int]) -> str | None:
    move = turn.flights[n].move
    partition, min_isr = snapshot.partition[move.id], true_min_isr(turn, move, snapshot)
    if n in turn.cancels:
        return moving.unsafe_cancel(partition, min_isr, turn.absent)
    if turn.limits.unattended and must_lower(turn, move, snapshot):
        return "its topic's min ISR would have to be lowered for the move, which is left to `rackwise apply`"
    return (
        moving.bad_target(snapshot, partition.replicas, move.target, turn.absent)
        or moving.unsafe_start(partition, move.target, min_isr, turn.absent)
        or moving.no_room(snapshot, move.adding, move.size, promised, turn.limits.max_disk)
    )


def true_min_isr(turn: Turn, move: Move, snapshot: Snapshot) -> int | None:
    topic = snapshot.topic.get(move.id.topic)
    return turn.min_isr.get(move.id.topic) or (topic.min_isr if topic else None)


def must_lower(turn: Turn, move: Move, snapshot: Snapshot) -> bool:
    """A partition with fewer replicas than its min ISR takes writes, until a move gives it more to count."""
    return bool(move.adding) and (true_min_isr(turn, move, snapshot) or 0) > len(move.origin)


def wanted_configs(turn: Turn, snapshot: Snapshot) -> dict[loans.Slot, loans.Wish]:
    moves, rate = [flight.move for flight in turn.flights.values() if flight.copying], turn.rate()
    wanted = {} if rate is None else throttles.wishes(moves, rate, turn.limits.unattended)
    lowering = [f.move for f in turn.flights.values() if f.cleared and must_lower(turn, f.move, snapshot)]
    for move in sorted(lowering, key=lambda move: -len(move.origin)):
        turn.min_isr[move.id.topic] = true_min_isr(turn, move, snapshot) or 1
        wanted[Resource("topic", move.id.topic), throttles.MIN_ISR] = loans.exactly(str(len(move.origin)))
    return wanted


def keeps(turn: Turn, slot: loans.Slot, wishes: Mapping[loans.Slot, loans.Wish]) -> bool:
    """A config that stays as it is: it serves a move that is not ours to touch, or we may not touch anything."""
    (resource, key), snapshot = slot, turn.seen.snapshot
    topics = {change.topic for change in turn.state.bystanders}
    if not turn.state.begun or (resource.name in topics if resource.kind == "topic" else topics):
        return True
    if key == throttles.MIN_ISR and slot not in wishes and snapshot:
        few = (p for p in snapshot.partitions if p.moving and len(p.isr or ()) < turn.min_isr.get(resource.name, 0))
        if any(partition.topic == resource.name for partition in few):
            return True
    cancelling = any(not flight.move.adding and flight.phase in ("waiting", "sent") for flight in turn.flights.values())
    return (turn.limits.undo and cancelling and slot not in wishes) or (not turn.may_start and bool(turn.flights))


def ready(turn: Turn, flight: Flight, snapshot: Snapshot) -> bool:
    if flight.phase != "waiting" or not flight.cleared:
        return False
    needs = throttles.slots(flight.move) if turn.limits.throttle else []
    needs += [(Resource("topic", flight.move.id.topic), throttles.MIN_ISR)] * must_lower(turn, flight.move, snapshot)
    up = [slot for slot in needs if slot[0].kind == "topic" or int(slot[0].name) not in turn.absent]
    return all(slot in turn.state.accounts and turn.state.accounts[slot].confirmed for slot in up)


def record(turn: Turn) -> None:
    state = turn.state
    lent = tuple(account.loan for account in state.accounts.values() if account.owed)
    lowered = {loan.resource.name for loan in lent if loan.key == throttles.MIN_ISR}
    moves = [flight.move for flight in turn.flights.values() if flight.phase != "waiting" or turn.limits.undo]
    flying = (*state.bystanders, *(Change(*move.id, move.target, move.origin) for move in moves))
    state.min_isr = {
        t: n for t, n in turn.min_isr.items() if (Resource("topic", t), throttles.MIN_ISR) in state.accounts
    }
    ledger = Ledger(lent, {topic: n for topic, n in turn.min_isr.items() if topic in lowered}, flying)
    if ledger != state.ledger:
        turn.actions.append(Record(LEDGER, None if ledger == Ledger() else ledger))
        state.ledger = ledger


def send(turn: Turn, starting: list[int], snapshot: Snapshot) -> None:
    """A broker is told the log dir first, and remembers it for when the replica arrives."""
    moves = {n: turn.flights[n].move for n in starting}
    dirs = {
        (move.id, b): path
        for move in moves.values()
        for b, path in zip(move.target, move.log_dirs or (), strict=False)
        if path != "any"
    }
    targets: dict[PartitionId, Replicas | None] = {
        move.id: None if n in turn.cancels else move.target
        for n, move in moves.items()
        if n in turn.cancels or snapshot.partition[move.id].replicas != move.target
    }
    if dirs:
        turn.actions.append(MoveLogDirs(dirs))
    if targets:
        turn.actions.append(Reassign(targets))
    turn.state.changed |= bool(starting)


def elect(turn: Turn, snapshot: Snapshot) -> None:
    landed = (snapshot.partition[f.move.id] for f in turn.flights.values() if f.phase == "arrived")
    due = tuple(p.id for p in landed if not p.moving and needs_election(p, turn.absent))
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
    busy = Counter(b for flight in turn.flights.values() if flight.phase != "arrived" for b in flight.move.brokers)
    places = turn.limits.at_once - len(turn.flights)
    state.queue, taken = window.take(state.lanes, state.queue, turn.status, busy, places, turn.limits)
    turn.flights |= {n: Flight(state.lanes.moves[n], turn.now) for n in taken}
    turn.hurry |= bool(taken)
