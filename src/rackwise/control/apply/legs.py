"""The legs of a detour: the requests by which a partition reaches its target while it copies within racks.

A new replica fetches from the leader, and Kafka's own rebalancing elects whichever replica is first in the list, if it
is in sync. So for each hop of a move, one leg puts the source first and has it elected, and the next makes the copy
under a list that rebalancing cannot disturb:

- A source that stays is first.
- If it leaves, the new replica is first. That cannot be elected until it has caught up, when the source goes anyway.
- While another hop is to come, or where the new replica may not lead, nothing is dropped and the source is first.

A last leg gives the planned list. No replica is dropped before every new one is in sync, so on the way a partition has
all of its old replicas or all of its planned ones, just as in an ordinary move. That is also how a later run knows it.
"""

from typing import NamedTuple

from rackwise.model.move_obstacle import NoDetour
from rackwise.model.moves import Ledger, Move
from rackwise.model.plan import Change
from rackwise.model.snapshot import Partition, PartitionId, Replicas, Snapshot


class Leg(NamedTuple):
    origin: Replicas
    target: Replicas
    source: int | None = None  # the replica that is to lead meanwhile

    @property
    def copies(self) -> bool:
        return not set(self.origin).issuperset(self.target)

    @property
    def pinned(self) -> Replicas:
        """Its list in flight, with the source first so that it can be elected."""
        listed = (*self.target, *(b for b in self.origin if b not in self.target))
        return listed if self.source is None else _first(self.source, listed)


def next_leg(move: Move, partition: Partition) -> Leg:
    """For what is left of a move, which starts from the partition's replicas."""
    now = partition.replicas
    if not move.hops:
        return Leg(now, move.target)
    source = move.hops[0].source
    if source is not None and not now[0] == partition.leader == source:
        return Leg(now, _first(source, now), source)
    return Leg(now, _while_copying(move, now), source)


def obstacle(move: Move, partition: Partition, snapshot: Snapshot) -> NoDetour | None:
    """Why the move's next hop cannot be made, though an ordinary move may be."""
    source, brokers = move.hops[0].source, snapshot.broker
    if cordoned := [b for b in partition.replicas if b in brokers and brokers[b].cordoned]:
        return NoDetour("cordoned", cordoned[0])
    if source is not None and source not in snapshot.live_isr(partition):
        return NoDetour("out_of_sync", source)
    kept = set(_while_copying(move, partition.origin)).difference(move.target)
    if lost := kept.intersection([*snapshot.down, *partition.offline]):
        return NoDetour("replica_down", min(lost))
    return None


def on_the_way(ends: Change, partition: Partition) -> bool:
    """Whether the partition is as a detour between these two lists may leave it, in either direction."""
    one, other = set(ends.origin or ()), set(ends.replicas)
    whole = all(one.issubset(side) or other.issubset(side) for side in (partition.origin, partition.target))
    return whole and (one | other).issuperset(partition.replicas)


def unfinished(ledger: Ledger, snapshot: Snapshot) -> dict[PartitionId, Change]:
    """The detours that earlier runs began, and that have come to rest at neither end."""
    found = {}
    for entry in ledger.flying:
        ends, partition = entry.detour, snapshot.partition.get(entry.id)
        between = ends and partition and (partition.moving or partition.replicas not in (ends.origin, ends.replicas))
        if ends and partition and between and on_the_way(ends, partition):
            found[entry.id] = ends
    return found


def ends_in_reach(ends: Change, partition: Partition) -> list[Replicas]:
    """Those that need no copy, the start first."""
    return [end for end in (ends.origin, ends.replicas) if end and set(end).issubset(partition.origin)]


def _while_copying(move: Move, replicas: Replicas) -> Replicas:
    hop = move.hops[0]
    if len(move.hops) == 1:
        if hop.source is None:
            return move.target
        if (first := hop.source if hop.source in move.target else hop.heir) is not None:
            return _first(first, move.target)
    return (*replicas, *hop.adding)


def _first(broker: int, replicas: Replicas) -> Replicas:
    return (broker, *(b for b in replicas if b != broker))
