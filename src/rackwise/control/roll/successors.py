"""Who takes over a batch's leaders before it stops.

Kafka would give each partition to the next in-sync replica on its list, however busy that broker is. Here the busiest
partitions choose first, each the replica whose broker leads the least for its weight: by traffic where the partition
has any, and otherwise by count. Every choice is then made again in the light of the others, until none changes.

A replica that the policy or a demotion keeps from leading is the last resort, since the stop would make it leader too.
"""

from collections.abc import Mapping

import numpy as np

from rackwise.control.broker.leaders import Reorders, obstacle_to_reorder
from rackwise.model.moves import Move
from rackwise.model.policy import Policy
from rackwise.model.record import RECORD_TOPIC
from rackwise.model.snapshot import Partition, PartitionId, Replicas, Snapshot
from rackwise.model.table import NONE, Ints, Table
from rackwise.policy.placement import Placement
from rackwise.policy.sets import among

MOST_PASSES = 5


def successions(
    snapshot: Snapshot, batch: Replicas, policy: Policy | None, writes: Mapping[PartitionId, int]
) -> Reorders:
    """For what the batch leads or is preferred to. `writes` stands in for traffic that the snapshot lacks.

    The batch goes last in each list, so that Kafka's own rebalancing hands nothing back before we do.
    """
    table, placement = snapshot.table, Placement(snapshot, policy)
    stopping = among(batch, table.brokers)
    options: dict[int, Replicas] = {}  # by row
    held, spared = {}, {}
    for row in np.flatnonzero(stopping[table.leader] | stopping[table.replicas[:, 0]]).tolist():
        partition = table.row(row)
        if not (able := _able_to_lead(partition, batch, snapshot, placement)):
            spared[partition.id] = "no other broker has an in-sync replica"
        elif why := obstacle_to_reorder(partition, _led_by(able[0], partition, batch), snapshot):
            held[partition.id] = why
        else:
            options[row] = able
    leaders = _evenly(options, table, _sent_by_leaders(table, writes), placement.rulebook.labels.weight)
    chosen = ((table.row(row), leaders[row]) for row in options)
    moves = (Move(p.id, p.replicas, _led_by(b, p, batch), source=_leader(p)) for p, b in chosen)
    return Reorders(tuple(moves), _worth_telling(held), _worth_telling(spared))


def _able_to_lead(partition: Partition, batch: Replicas, snapshot: Snapshot, placement: Placement) -> Replicas:
    """The best of its in-sync replicas outside the batch. One that needs no election, or no reorder, has no rival."""
    rules = placement.leader_rules(partition.topic).values()

    def rank(b: int) -> tuple[bool, ...]:
        barred = any(b not in leaders for leaders in rules)
        return barred, b in snapshot.demoted, b != partition.replicas[0], b != partition.leader, b in snapshot.retired

    ranks = {b: rank(b) for b in snapshot.live_isr(partition) if b not in batch}
    best = min(ranks.values(), default=None)
    return tuple(b for b in partition.replicas if b in ranks and ranks[b] == best)


def _led_by(leader: int, partition: Partition, batch: Replicas) -> Replicas:
    if leader == partition.replicas[0]:
        return partition.replicas
    return tuple(sorted(partition.replicas, key=lambda b: (b != leader, b in batch)))


def _leader(partition: Partition) -> int | None:
    return partition.leader if isinstance(partition.leader, int) else None


def _evenly(
    options: Mapping[int, Replicas], table: Table, traffic: Ints, weight: Mapping[int, float]
) -> dict[int, int]:
    staying = table.leader != NONE
    staying[list(options)] = False
    sums = (np.bincount(table.leader[staying], each, len(table.brokers)) for each in (traffic[staying], None))
    sent, led = (dict(zip(table.broker_index, each.tolist(), strict=True)) for each in sums)
    rate = dict(zip(options, traffic[list(options)].tolist(), strict=True))

    def count(row: int, broker: int, sign: int) -> None:
        sent[broker] += sign * rate[row]
        led[broker] += sign

    chosen: dict[int, int] = {}
    order = sorted(options, key=lambda row: (len(options[row]) > 1, -rate[row]))
    for _ in range(MOST_PASSES):
        before = dict(chosen)
        for row in order:
            if row in chosen:
                count(row, chosen[row], -1)
            load, more = (sent, rate[row]) if rate[row] else (led, 1)
            chosen[row] = min(((load[b] + more) / weight[b], led[b], b) for b in options[row])[-1]
            count(row, chosen[row], 1)
        if chosen == before:
            break
    return chosen


def _sent_by_leaders(table: Table, writes: Mapping[PartitionId, int]) -> Ints:
    """For each row, bytes a second to consumers and followers."""
    written = table.bytes_in.copy()
    for pid, rate in writes.items():
        if (row := table.find(pid)) is not None and written[row] == NONE:
            written[row] = rate
    return np.asarray(np.maximum(table.bytes_out, 0) + np.maximum(written, 0) * (table.present.sum(axis=1) - 1))


def _worth_telling(reasons: Mapping[PartitionId, str]) -> dict[PartitionId, str]:
    """The record is never an obstacle."""
    return {pid: why for pid, why in reasons.items() if pid.topic != RECORD_TOPIC}
