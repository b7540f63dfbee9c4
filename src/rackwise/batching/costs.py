"""What a roll costs: the leaders that each batch hands to other brokers, and the batches that stray partitions add."""

from collections.abc import Sequence
from itertools import combinations

import numpy as np
from msgspec import Struct

from rackwise.batching.batches import Batch, Condition, canaries_among, voters_apart
from rackwise.batching.colouring import NO_GROUPS, colour
from rackwise.model.snapshot import PartitionId, Snapshot
from rackwise.model.table import NONE
from rackwise.safety.stopping import StopRules


class Strain(Struct, frozen=True):
    """The busiest of the brokers that take over a batch's leaders."""

    broker: int
    gained: int  # leaders that it takes over
    leaders: int  # in all, while the batch is down


class Strays(Struct, frozen=True):
    """Partitions with two replicas in one rack. Without them, a roll could go rack by rack."""

    partitions: tuple[PartitionId, ...]
    batches: int  # how many there would be without them


def strains(snapshot: Snapshot, batches: Sequence[Batch]) -> list[Strain | None]:
    """The strain of each batch, or None for one that leads nothing.

    Kafka gives a partition to the first of its in-sync replicas that is still up.
    """
    table, count = snapshot.table, len(snapshot.table.brokers)
    batch_of = np.full(count + 1, NONE, np.int32)
    for n, batch in enumerate(batches):
        batch_of[:-1][np.isin(table.brokers, batch)] = n
    rows = np.arange(len(table))
    first = np.where(table.in_sync.any(axis=1), table.replicas[rows, table.in_sync.argmax(axis=1)], NONE)
    leader = np.where(table.leader == NONE, first, table.leader)
    still_up = table.in_sync & (batch_of[table.replicas] != batch_of[leader][:, None])
    handed_over = (batch_of[leader] != NONE) & still_up.any(axis=1)
    successor = table.replicas[rows, still_up.argmax(axis=1)]
    gains = np.bincount(batch_of[leader][handed_over] * count + successor[handed_over], minlength=len(batches) * count)
    leading = np.bincount(leader[leader != NONE], minlength=count)

    found: list[Strain | None] = []
    for gained in gains.reshape(len(batches), count):
        total = np.where(gained > 0, leading + gained, 0)
        busiest = int(total.argmax())
        found.append(
            Strain(int(table.brokers[busiest]), int(gained[busiest]), int(total[busiest])) if gained.any() else None
        )
    return found


def strays(rules: StopRules, batches: Sequence[Batch], cap: int, condition: Condition, canary: bool) -> Strays | None:
    """The partitions that make this roll longer than the racks would allow, if there are any."""
    table, nodes = rules.table, sorted(node for batch in batches for node in batch)
    racks = {broker.id: broker.rack for broker in rules.snapshot.brokers if isinstance(broker.rack, str)}
    if not rules.brokers.intersection(nodes) <= racks.keys():
        return None
    number = {rack: n for n, rack in enumerate(set(racks.values()))}
    rack_of = {node: number[racks[node]] for node in nodes if node in racks}
    replica_racks = np.array([*(rack_of.get(b, NONE) for b in table.brokers.tolist()), NONE], np.int32)[table.replicas]
    two_in_a_rack = np.zeros(len(table), np.bool_)
    for left, right in combinations(replica_racks.T, 2):
        two_in_a_rack |= (left == right) & (left != NONE)
    rows = np.flatnonzero(two_in_a_rack & rules.counted)
    if not len(rows) or (table.present[rows].sum(axis=1) - table.removing[rows].sum(axis=1) > len(number)).any():
        return None  # with more replicas than racks, no plan can put each in its own

    rack = np.array([rack_of.get(node, NONE) for node in nodes])
    apart = (rack[:, None] != rack) | voters_apart(rules, nodes, condition)
    canaries = [nodes.index(node) for node in canaries_among(rules, nodes)] if canary else []
    allowed = len(colour(apart, NO_GROUPS, cap, canaries=canaries).batches)
    if allowed >= len(batches):
        return None
    return Strays(tuple(table.row(row).id for row in rows.tolist()), allowed)
