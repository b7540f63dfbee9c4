"""What stops when some nodes are lost, and what the survivors then carry.

Leaders are elected as Kafka's controller does it (PartitionChangeBuilder.electAnyLeader):

1. A leader that survives stays.
2. Otherwise the first surviving in-sync replica in the list leads. In mid-move the list is the target, then the
   replicas that are leaving, and a new replica counts once it is in sync.
3. With none in sync, the first surviving eligible leader replica leads, and is the whole ISR.
4. Otherwise the partition is offline. An unclean election is not counted on, since it loses acknowledged writes.

Without a quorum nobody is elected and no ISR shrinks. A partition then goes offline with its leader, and a write at
acks=all waits in vain for any in-sync follower that is lost.

The record's topic counts towards the brokers' loads, and never as something that stops.

Cost: a few passes over all partitions, and then for each outage one over the partitions on its brokers.
"""

from functools import cached_property
from itertools import pairwise

import numpy as np
from msgspec import Struct

from rackwise.model.record import record_rows
from rackwise.model.snapshot import Snapshot
from rackwise.model.table import NONE, Bools, Ints, any_in_row
from rackwise.planner.replica_sets import per_broker, replicas_in
from rackwise.policy.sets import among
from rackwise.scenarios.outages import Outage, surely_down
from rackwise.scenarios.quorum import QuorumFate, QuorumState, quorum_fate

ByTopic = dict[str, list[int]]  # partition numbers


class Survivor(Struct, frozen=True, gc=False):
    """A broker's loads, each before the loss and after it. Rates are in bytes a second, and None if none is known."""

    id: int
    leaders: tuple[int, int]
    bytes_in: tuple[int, int] | None
    bytes_out: tuple[int, int] | None


class Loss(Struct, frozen=True, kw_only=True):
    outage: Outage
    offline: ByTopic  # they have a leader now, and would have none
    read_only: ByTopic  # they take writes at acks=all now, and would keep a leader but refuse them
    unclean: int  # how many of `offline` keep a live replica that is out of sync
    quorum: QuorumFate
    survivors: list[Survivor]
    leaders_changed: int
    new_leaders: dict[str, dict[int, int]] | None  # by topic and partition, if they were asked for

    @property
    def stops(self) -> bool:
        return bool(self.offline or self.read_only) or self.quorum.state is QuorumState.LOST


class Losses(Struct, frozen=True, kw_only=True):
    """Each outage on its own, beside what is broken before any of them."""

    offline: ByTopic
    short: ByTopic  # but with a leader
    each: list[Loss]


def losses(snapshot: Snapshot, outages: list[Outage], name_leaders: bool = False) -> Losses:
    now = _Now(snapshot)
    table = snapshot.table
    short = table.isr_known & ~table.leaderless & (replicas_in(now.in_sync) < table.need)
    return Losses(
        offline=now.by_topic(np.flatnonzero(table.leaderless)),
        short=now.by_topic(np.flatnonzero(short)),
        each=[now.lose(outage, name_leaders) for outage in outages],
    )


def first_in_row(sets: Ints) -> Ints:
    """For each row, its first broker, or NONE if it has none."""
    first = sets[:, -1].copy()
    for column in sets.T[-2::-1]:
        np.copyto(first, column, where=column != NONE)
    return first


class _Now:
    """The cluster before any loss. Each matrix is the table's `replicas`, with NONE for those that do not count."""

    def __init__(self, snapshot: Snapshot) -> None:
        self.snapshot, self.table = snapshot, snapshot.table
        table = self.table
        self.counted: Bools = ~record_rows(table)
        self.live: Ints = np.where(table.live, table.replicas, NONE)
        self.in_sync: Ints = np.where(table.in_sync, table.replicas, NONE)
        gone = among(surely_down(snapshot), table.brokers)[table.replicas]
        self.serving: Ints = np.where(table.in_led_isr & ~table.offline & ~gone, table.replicas, NONE)
        leads = any_in_row(self.serving == table.leader[:, None]) & (table.leader != NONE)
        self.leader: Ints = np.where(leads, table.leader, first_in_row(self.in_sync))
        self.measured = bool((table.bytes_in != NONE).any())
        self.loads = self._loads(slice(None), self.leader, self.live)

    def lose(self, outage: Outage, name_leaders: bool) -> Loss:
        table, fate = self.table, quorum_fate(self.snapshot, outage)
        lost, rows = among(outage.nodes, table.brokers), self._rows_on(outage)
        live, in_sync = (np.where(lost[sets], NONE, sets) for sets in (self.live[rows], self.in_sync[rows]))
        before, left = self.leader[rows], replicas_in(in_sync)
        losing, need = lost[self.serving[rows]].sum(axis=1), table.need[rows]
        took_writes = (losing > 0) & (left + losing >= need)
        if fate.stops_elections:
            leader, refuses = np.where(lost[before], NONE, before), took_writes
        else:
            leader = self._elected(rows, before, lost, in_sync, live)
            refuses = took_writes & (np.maximum(left, 1) < need)
        offline = (leader == NONE) & (losing > 0)
        changed = (leader != before) & (leader != NONE)
        after = self.loads - self._loads(rows, before, self.live[rows]) + self._loads(rows, leader, live)
        could_be_unclean = offline & self.counted[rows] & any_in_row(live != NONE)
        return Loss(
            outage=outage,
            offline=self.by_topic(rows[offline]),
            read_only=self.by_topic(rows[refuses & ~offline]),
            unclean=0 if fate.stops_elections else int(could_be_unclean.sum()),
            quorum=fate,
            survivors=self._survivors(table.alive & ~lost[:-1], after),
            leaders_changed=int(changed.sum()),
            new_leaders=self._named(rows[changed], leader[changed]) if name_leaders else None,
        )

    def by_topic(self, rows: Ints) -> ByTopic:
        rows = rows[self.counted[rows]]
        numbers = self.table.number[rows].tolist()
        return {topic: numbers[part] for topic, part in self._topic_parts(rows)}

    def _elected(self, rows: Ints, before: Ints, lost: Bools, in_sync: Ints, live: Ints) -> Ints:
        leader = np.where(lost[before], first_in_row(in_sync), before)
        orphans = np.flatnonzero((leader == NONE) & lost[before] & any_in_row(live != NONE))
        for n, partition in zip(orphans.tolist(), self.table.rows(rows[orphans]), strict=True):
            if eligible := [b for b in self.table.ids(live[n]) if b in partition.elr]:
                leader[n] = self.table.broker_index[eligible[0]]
        return leader

    def _loads(self, rows: Ints | slice, leader: Ints, live: Ints) -> Ints:
        """What these partitions put on each broker: a row of leaders, one of bytes in, and one of bytes out."""
        count, leaders = len(self.table.brokers), leader[:, None]
        loads = np.zeros((3, count), np.int64)
        loads[0] = per_broker(leaders, count)
        if self.measured:
            written = np.where(leader == NONE, 0, np.maximum(self.table.bytes_in[rows], 0))
            followers = replicas_in(np.where(live == leaders, NONE, live))
            loads[1] = per_broker(live, count, written)
            loads[2] = per_broker(leaders, count, np.maximum(self.table.bytes_out[rows], 0) + written * followers)
        return loads

    def _survivors(self, surviving: Bools, after: Ints) -> list[Survivor]:
        pairs = np.stack([self.loads.T[surviving], after.T[surviving]], axis=2).tolist()
        return [
            Survivor(b, tuple(led), tuple(written) if self.measured else None, tuple(sent) if self.measured else None)
            for b, (led, written, sent) in zip(self.table.brokers[surviving].tolist(), pairs, strict=True)
        ]

    def _named(self, rows: Ints, leaders: Ints) -> dict[str, dict[int, int]]:
        pairs = list(zip(self.table.number[rows].tolist(), self.table.brokers[leaders].tolist(), strict=True))
        return {topic: dict(pairs[part]) for topic, part in self._topic_parts(rows)}

    def _topic_parts(self, rows: Ints) -> list[tuple[str, slice]]:
        """Each topic among these rows, which are in order, with its part of them."""
        topics, starts = np.unique(self.table.topic[rows], return_index=True)
        parts = (slice(*ends) for ends in pairwise([*starts.tolist(), len(rows)]))
        return [(self.table.topics[n], part) for n, part in zip(topics.tolist(), parts, strict=True)]

    def _rows_on(self, outage: Outage) -> Ints:
        found = np.zeros(len(self.table), np.bool_)
        for b in outage.nodes.intersection(self.table.broker_index):
            found[self._rows_by_broker[self.table.broker_index[b]]] = True
        return np.flatnonzero(found)

    @cached_property
    def _rows_by_broker(self) -> list[Ints]:
        replicas = self.table.replicas
        slots = np.argsort(replicas.ravel(), kind="stable")
        starts = np.searchsorted(replicas.ravel()[slots], np.arange(len(self.table.brokers)))
        return np.split(slots // replicas.shape[1], starts)[1:]
