"""Which partitions change their leader or the order of their replicas, for an election, a demotion or its end."""

from collections import Counter
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, field

import numpy as np

from rackwise.model.marks import Orders
from rackwise.model.moves import Move
from rackwise.model.plan import Change
from rackwise.model.policy import Policy
from rackwise.model.snapshot import Partition, PartitionId, Replicas, Snapshot
from rackwise.model.table import any_in_row
from rackwise.policy.globs import matches
from rackwise.policy.placement import Placement
from rackwise.policy.sets import among
from rackwise.safety.moving import bad_target

MOVING = "it is being reassigned"


@dataclass(frozen=True)
class Reorders:
    moves: tuple[Move, ...] = ()  # none copies anything, and one whose target is its origin is only an election
    held: Mapping[PartitionId, str] = field(default_factory=dict)  # these could be changed, but not now
    spared: Mapping[PartitionId, str] = field(default_factory=dict)  # and these have no other leader to go to


def partitions_on(snapshot: Snapshot, brokers: Collection[int]) -> list[Partition]:
    table = snapshot.table
    rows = np.flatnonzero(any_in_row(among(brokers, table.brokers)[table.replicas]))
    return [table.row(row) for row in rows.tolist()]


def obstacle_to_reorder(partition: Partition, target: Replicas, snapshot: Snapshot) -> str | None:
    if partition.moving:
        return MOVING
    obstacle = bad_target(snapshot, partition.replicas, target)
    return str(obstacle) if obstacle else None


def obstacle_to_lead(partition: Partition, broker: int, snapshot: Snapshot, if_demoted: bool = False) -> str | None:
    if broker in snapshot.down:
        return f"broker {broker} is down"
    if broker not in snapshot.live_isr(partition):
        return f"broker {broker} is out of sync"
    return f"broker {broker} is demoted" if broker in snapshot.demoted and not if_demoted else None


def elections(snapshot: Snapshot, brokers: Collection[int], topics: Collection[str]) -> Reorders:
    """For the partitions whose preferred leader is not leading. With no brokers or no topics, it is all of them."""
    table, moves, spared = snapshot.table, [], {}
    for row in np.flatnonzero(table.leader != table.replicas[:, 0]).tolist():
        partition = table.row(row)
        preferred = partition.replicas[0]
        if (brokers and preferred not in brokers) or (topics and not matches(partition.topic, topics)):
            continue
        if why := MOVING if partition.moving else obstacle_to_lead(partition, preferred, snapshot):
            spared[partition.id] = why
        else:
            moves.append(Move(partition.id, partition.replicas, partition.replicas))
    return Reorders(tuple(moves), spared=spared)


def demotions(snapshot: Snapshot, brokers: Collection[int], policy: Policy | None) -> Reorders:
    """For what these brokers lead, or are preferred to. The snapshot shows them as demoted already.

    Demoted brokers go last in the list, so that Kafka turns to them last when a leader fails. The acting leader keeps
    a partition where it may, and the rest go to whichever in-sync replica is preferred for the fewest.
    """
    placement, table = Placement(snapshot, policy), snapshot.table
    preferred = Counter(table.ids(table.target[:, 0]))
    moves, held, spared = [], {}, {}
    for partition in partitions_on(snapshot, brokers):
        replicas = partition.target
        if replicas[0] not in brokers and partition.leader not in brokers:
            continue
        in_sync = [b for b in replicas if not obstacle_to_lead(partition, b, snapshot)]
        rules = placement.leader_rules(partition.topic).values()
        allowed = [b for b in in_sync if all(b in leaders for leaders in rules)]
        if not allowed:
            if snapshot.demoted.issuperset(replicas):
                spared[partition.id] = "it has no replica on a broker that is not demoted"
            elif in_sync:
                spared[partition.id] = "the policy lets none of its other in-sync replicas lead"
            else:
                held[partition.id] = "no other replica that may lead is in sync"
            continue
        leader = min(
            allowed, key=lambda b: (b != replicas[0], b in snapshot.retired, b != partition.leader, preferred[b], b)
        )
        target = replicas
        if leader != replicas[0]:
            target = tuple(sorted(replicas, key=lambda b: (b != leader, b in snapshot.demoted)))
        if why := obstacle_to_reorder(partition, target, snapshot):
            held[partition.id] = why
        else:
            preferred.update({leader: 1})
            preferred.subtract({replicas[0]: 1})
            moves.append(Move(partition.id, replicas, target))
    return Reorders(tuple(moves), held, spared)


def remembered(
    orders: Orders, moves: Collection[Move], snapshot: Snapshot, homes: Mapping[PartitionId, Replicas]
) -> Orders:
    """With the orders that these moves replace. Of two demotions, the first knows the order to go back to.

    `homes` are the lists that an unfinished roll has changed for a while. It gives none back to a demoted broker.
    """
    new = {move.id: Change(*move.id, homes.get(move.id, move.origin)) for move in moves if move.target != move.origin}
    new |= {pid: Change(*pid, home) for pid, home in homes.items() if home[0] in snapshot.demoted}
    return Orders(tuple((new | {change.id: change for change, _ in _standing(orders, snapshot)}).values()))


def restorations(orders: Orders, brokers: Collection[int], snapshot: Snapshot) -> tuple[Reorders, Orders]:
    """The way back for brokers that the snapshot no longer shows as demoted, and the orders to keep afterwards."""
    moves, held, kept = [], {}, []
    for change, partition in _standing(orders, snapshot):
        if change.replicas[0] in snapshot.demoted or set(brokers).isdisjoint(change.replicas):
            kept.append(change)
        elif why := obstacle_to_reorder(partition, change.replicas, snapshot):
            kept.append(change)
            held[change.id] = why
        else:
            moves.append(Move(change.id, partition.replicas, change.replicas))
    return Reorders(tuple(moves), held), Orders(tuple(kept))


def _standing(orders: Orders, snapshot: Snapshot) -> Iterator[tuple[Change, Partition]]:
    """An order lapses once its partition has other replicas."""
    for change in orders.partitions:
        if (row := snapshot.table.find(change.id)) is not None:
            partition = snapshot.table.row(row)
            if set(partition.origin) == set(change.replicas):
                yield change, partition
