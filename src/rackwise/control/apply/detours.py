"""Detours in a run of moves: taking a flight from one leg to the next, and keeping its source the leader.

A leg follows only when a look shows the one before it to have arrived, so a stale read never sends a partition back.
Where a hop cannot be made, the rest of the move is made the ordinary way. But its last leg is a new request, which
waits, as any does, for a broker of the planned list that is down or cordoned.
"""

from msgspec.structs import replace

from rackwise.control.apply import legs
from rackwise.control.apply.direction import Forward
from rackwise.control.apply.flight import LAG_SECONDS, Flight, Phase, Position, needs_election
from rackwise.control.apply.legs import Leg
from rackwise.control.apply.state import SETTLE_SECONDS, Turn
from rackwise.model.action import Reassign
from rackwise.model.move_obstacle import NoDetour
from rackwise.model.moves import BURST_SECONDS, LINK_RATE, Flying, Move
from rackwise.model.plan import Change, listed_dirs
from rackwise.model.snapshot import Partition, PartitionId, Replicas, Snapshot
from rackwise.safety.moving import bad_target


def located(turn: Turn, flight: Flight, partition: Partition, snapshot: Snapshot) -> tuple[Flight, Position]:
    """The flight, on its leg if it takes a detour, and where the look shows that leg to be."""
    move, direction, ends = flight.move, turn.state.direction, turn.state.detours.get(flight.move.id)
    if ends and _on_a_later_leg(flight, ends, partition):
        flight = replace(flight, leg=None)
    if flight.leg is None and ends and legs.on_the_way(ends, partition):
        move = direction.aimed_between(move, ends, partition)
        if direction.turns_back(partition, move.target):
            if partition.moving and partition.target != move.target:
                return replace(flight, move=move), Position.TO_CANCEL
            where = direction.position(replace(move, origin=partition.origin), partition, turn.down)
            return replace(flight, move=move), where
        flight = (_joined if partition.moving else _onward)(turn, flight, partition, snapshot)
    elif flight.leg is None and move.hops and not flight.sent and set(partition.replicas) == set(move.origin):
        flight = flight if partition.moving else _onward(turn, flight, partition, snapshot)
    if (leg := flight.leg) is None:
        return flight, direction.position(move, partition, turn.down)
    if not flight.sent and flight.move.hops and (why := legs.obstacle(flight.move, partition, snapshot)):
        flight = flight if partition.moving else given_up(turn, flight, why)
    elif flight.pinned_at is not None and partition.target == leg.pinned:  # ZooKeeper has stopped removing the source
        flight = replace(flight, leg=leg._replace(target=leg.pinned))
    return flight, _position(turn, flight, partition)


def _on_a_later_leg(flight: Flight, ends: Change, partition: Partition) -> bool:
    """The last request of a run that was killed may show only after our first look."""
    if (leg := flight.leg) is None or partition.target in (leg.target, leg.pinned):
        return False
    return bool(set(partition.adding).difference(leg.origin)) and legs.on_the_way(ends, partition)


def arrive(turn: Turn, flight: Flight, partition: Partition, snapshot: Snapshot) -> Flight:
    """At the end of a leg that is not the last."""
    flight = replace(flight.entering(Phase.ARRIVED, turn.now), doubted_at=None)
    if flight.leg and not flight.leg.copies and (source := flight.leg.source) not in (None, partition.leader):
        if turn.now - flight.since < SETTLE_SECONDS and needs_election(flight.move, partition, turn.down):
            return flight
        flight = given_up(turn, flight, NoDetour("not_elected", source))
    turn.state.progress_at = turn.now
    return _onward(turn, flight, partition, snapshot)


def given_up(turn: Turn, flight: Flight, why: NoDetour) -> Flight:
    """For a flight whose leg has not begun."""
    move = flight.move
    turn.say(f"Copying {move.id} the ordinary way: {why}.", key=str(why))
    turn.state.ordinary = {**turn.state.ordinary, move.id: why}
    return replace(flight, move=replace(move, hops=()), leg=flight.leg and Leg(flight.leg.origin, move.target))


def forget_if_left(turn: Turn, partition: Partition) -> None:
    """Something else has moved the partition. If that only cancelled a leg, its order is still ours to put back."""
    state = turn.state
    if partition.id in state.detours and not legs.on_the_way(state.detours[partition.id], partition):
        state.detours = {pid: ends for pid, ends in state.detours.items() if pid != partition.id}


def awaits_its_source(flight: Flight, partition: Partition, down: frozenset[int]) -> bool:
    """Whether an election would give the lead to the replica that it copies from."""
    first = flight.leg is not None and flight.leg.source == partition.replicas[0]
    return first and flight.phase is not Phase.WAITING and needs_election(flight.move, partition, down)


def pin(turn: Turn, snapshot: Snapshot) -> None:
    """Put first a source that has lost the lead, and could have it again.

    The request names a replica that is leaving, so it must not come after the end of the move. It is therefore not
    sent for a copy that could end within Kafka's next burst, which has little left to save.
    """
    targets: dict[PartitionId, Replicas | None] = {}
    for n, flight in turn.flights.items() if turn.may_start else ():
        leg, move = flight.leg, flight.move
        if leg is None or leg.source is None or flight.phase is not Phase.MOVING or flight.doubted_at is not None:
            continue
        partition = snapshot.partition[move.id]
        if leg.source in (partition.leader, partition.replicas[0]) or leg.source not in snapshot.live_isr(partition):
            continue
        held = dict(zip(partition.replicas, partition.sizes or (), strict=False))
        left = min((move.size - (held.get(b, move.size) or 0) for b in partition.adding), default=0)
        due = flight.pinned_at is None or turn.now - flight.pinned_at >= LAG_SECONDS
        lasts = left > (turn.rate() or LINK_RATE) * BURST_SECONDS
        if due and lasts and not bad_target(snapshot, partition.replicas, leg.pinned):
            targets[move.id] = leg.pinned
            turn.flights[n] = replace(flight, pinned_at=turn.now)
    if targets:
        turn.actions.append(Reassign(targets))
        turn.state.changed = turn.hurry = True


def journalled(turn: Turn, flying: dict[PartitionId, Flying]) -> dict[PartitionId, Flying]:
    """The journal's moves in flight, with the leg and the ends of each detour that has begun and not ended."""
    state, flying = turn.state, dict(flying)
    for flight in turn.flights.values():
        if (leg := flight.leg) and flight.sent:
            move = flight.move
            flying[move.id] = Flying(*move.id, leg.target, leg.origin, listed_dirs(leg.target, move.named_dirs))
            if move.id not in state.detours and (flight.has_legs_to_go or move.hops):
                state.detours = {**state.detours, move.id: Change(*move.id, move.target, leg.origin)}
    earlier = {entry.id: entry for entry in state.ledger.flying} if state.detours else {}
    for pid, ends in state.detours.items():
        entry = flying.get(pid) or earlier.get(pid) or Flying(*pid, ends.replicas, ends.origin)
        flying[pid] = replace(entry, detour=ends)
    return flying


def _joined(turn: Turn, flight: Flight, partition: Partition, snapshot: Snapshot) -> Flight:
    """On the leg that an earlier run has sent."""
    source = next((hop.source for hop in flight.move.hops if hop.adding[0] in partition.adding), None)
    return replace(flight, leg=Leg(partition.origin, partition.target, source))


def _onward(turn: Turn, flight: Flight, partition: Partition, snapshot: Snapshot) -> Flight:
    """Waiting for its next leg, with the copies that are made taken out of its move."""
    move = before = flight.move
    if set(partition.replicas) != set(move.origin):
        hops = tuple(hop for hop in move.hops if not set(hop.adding).issubset(partition.replicas))
        move = replace(move, origin=partition.replicas, hops=hops, head_start=0)
        if sorted(b for hop in hops for b in hop.adding) != sorted(move.adding):
            move = replace(move, hops=())
    banked = flight.banked + max(before.bytes - move.bytes, 0)
    flight = Flight(move, turn.now, started=flight.started, dirs_taken=flight.dirs_taken, banked=banked)
    if move.hops and partition.moving:
        flight = given_up(turn, flight, NoDetour("moving"))
    elif move.hops and (why := legs.obstacle(move, partition, snapshot)):
        flight = given_up(turn, flight, why)
    turn.hurry = True
    return replace(flight, leg=legs.next_leg(flight.move, partition))


def _position(turn: Turn, flight: Flight, partition: Partition) -> Position:
    """Some versions end a move only once its whole target is in sync. No leg waits so for a replica that is to go."""
    leg, move = flight.leg, flight.move
    assert leg is not None
    awaited = set(partition.target).difference(partition.isr or ())
    if partition.moving and awaited and awaited.isdisjoint(move.target):
        if partition.target == leg.origin != leg.target:
            return Position.AT_START
        if partition.target == leg.target:
            return Position.ARRIVED
    if flight.has_legs_to_go:
        return Forward().position(Move(move.id, leg.origin, leg.target), partition, turn.down)
    return turn.state.direction.position(replace(move, origin=leg.origin), partition, turn.down)
