"""A snapshot as numpy columns, for work over every partition at once.

Rows are sorted by topic name and partition, and brokers by id, so nothing computed from a table depends on the order
of the input. Brokers appear as indexes into `brokers`. A column is built when it is first used, which takes a pass over
every partition. A cluster that is looked at again and again spares that, by handing over its partitions `tabulated`.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property, reduce
from itertools import chain, islice
from operator import attrgetter
from typing import Any, NamedTuple

import numpy as np
from msgspec.structs import replace
from numpy.typing import NDArray

from rackwise.model.snapshot import Partition, PartitionId, Replicas, Snapshot

Ints = NDArray[np.signedinteger[Any]]
Bools = NDArray[np.bool_]
Floats = NDArray[np.float64]

NONE = -1  # an empty slot, or an unknown number
_FEW = 1000  # partitions, for which no column is built just to learn who holds them


def padded(lists: Sequence[Sequence[int]]) -> Ints:
    """Lists of any length as the rows of one matrix, filled up with NONE."""
    lengths = np.fromiter(map(len, lists), np.int32, len(lists))
    flat = np.fromiter(chain.from_iterable(lists), np.int32, int(lengths.sum()))
    width = int(lengths.max(initial=1))
    if len(flat) == width * len(lists):
        return flat.reshape(len(lists), width)
    matrix = np.full((len(lists), width), NONE, np.int32)
    matrix[np.arange(width) < lengths[:, None]] = flat
    return matrix


def any_in_row(matrix: Bools) -> Bools:
    """`matrix.any(axis=1)`, which numpy is slow at when rows are short."""
    return np.asarray(reduce(np.logical_or, matrix.T))


def among(slots: Ints, members: Ints) -> Bools:
    """For each slot that is not empty: whether its value is in the same row of `members`."""
    return np.asarray(reduce(np.logical_or, (slots == column[:, None] for column in members.T)) & (slots != NONE))


class Columns(NamedTuple):
    """Those of a table that follow from its partitions alone, under the same names."""

    topics: list[str]
    topic: Ints
    number: Ints
    replica_ids: Ints
    leader_id: Ints
    leaderless: Bools
    isr_known: Bools
    in_isr: Bools
    adding: Bools
    removing: Bools
    offline: Bools
    copying: Bools
    size: Ints


class _Tabulated(tuple[Partition, ...]):
    """The columns go with the tuple, so they outlast a change to the rest of a snapshot, and none to a partition."""

    columns: Columns | None = None

    def __reduce__(self) -> tuple[type[tuple[Partition, ...]], tuple[list[Partition]]]:
        """A copy or a pickle is a plain tuple."""
        return tuple, (list(self),)


def tabulated(partitions: Iterable[Partition], columns: Columns | None) -> tuple[Partition, ...]:
    """Partitions in the order of a table's rows, which bring these columns to every table that is made of them."""
    if columns is None:
        return tuple(partitions)
    found = _Tabulated(partitions)
    found.columns = columns
    return found


def given_columns(partitions: tuple[Partition, ...]) -> Columns | None:
    return partitions.columns if isinstance(partitions, _Tabulated) else None


class Table:
    def __init__(self, snapshot: Snapshot) -> None:
        # The snapshot keeps its table. If this kept that very snapshot, both would outlive their use until the
        # garbage collector came by, which it does far more seldom than a roll looks at the cluster.
        self._snapshot = replace(snapshot)
        if columns := given_columns(snapshot.partitions):
            vars(self).update(columns._asdict(), _order=np.arange(len(self)))
        listed = {broker.id for broker in snapshot.brokers}
        if len(self) < _FEW:
            ids = sorted(listed.union(*self._field("replicas")))
        else:
            ids = sorted(listed.union(self.replica_ids[~np.isin(self.replica_ids, [*listed, NONE])].tolist()))
        self.brokers: Ints = np.array(ids, np.int32)
        self.broker_index: dict[int, int] = {b: n for n, b in enumerate(ids)}

    @cached_property
    def topics(self) -> list[str]:
        return sorted(set(self._field("topic")))

    @cached_property
    def topic_index(self) -> dict[str, int]:
        return {name: n for n, name in enumerate(self.topics)}

    @cached_property
    def topic(self) -> Ints:
        return self._keys[self._order] >> 32

    @cached_property
    def number(self) -> Ints:
        return self._keys[self._order] & 0xFFFFFFFF

    @cached_property
    def replica_ids(self) -> Ints:
        return padded(self._field("replicas"))[self._order]

    @cached_property
    def replicas(self) -> Ints:
        return self.indexes(self.replica_ids)

    @cached_property
    def present(self) -> Bools:
        return np.asarray(self.replicas != NONE)

    def __len__(self) -> int:
        return len(self._snapshot.partitions)

    def row(self, n: int) -> Partition:
        return self._snapshot.partitions[int(self._order[n])]

    def rows(self, rows: Ints) -> Iterator[Partition]:
        return map(self._snapshot.partitions.__getitem__, self._order[rows].tolist())

    def partition_ids(self, rows: Ints) -> Iterator[PartitionId]:
        names = map(self.topics.__getitem__, self.topic[rows].tolist())
        return map(PartitionId._make, zip(names, self.number[rows].tolist(), strict=True))

    def get(self, partition: PartitionId) -> Partition | None:
        return None if (n := self.find(partition)) is None else self.row(n)

    def find(self, partition: PartitionId) -> int | None:
        """The row of a partition."""
        topic = self.topic_index.get(partition.topic, NONE)
        first, end = np.searchsorted(self.topic, [topic, topic + 1])
        n = int(first + np.searchsorted(self.number[first:end], partition.partition))
        return n if n < end and self.number[n] == partition.partition else None

    def indexes(self, ids: Ints) -> Ints:
        """Broker ids as indexes into `brokers`; NONE stays NONE."""
        highest = int(max(self.brokers.max(initial=0), ids.max(initial=0)))
        if highest > ids.size:
            return np.where(ids == NONE, NONE, np.searchsorted(self.brokers, ids)).astype(np.int32)
        lookup = np.full(highest + 2, NONE, np.int32)
        lookup[self.brokers] = np.arange(len(self.brokers))
        return lookup[ids]

    def ids(self, indexes: Ints) -> Replicas:
        """One row of broker indexes as broker ids."""
        return tuple(self.brokers[indexes[indexes != NONE]].tolist())

    @cached_property
    def alive(self) -> Bools:
        """For each broker: not known to be down."""
        snapshot = replace(self._snapshot)
        vars(snapshot)["table"] = self  # who is down may take columns to tell, and they need not be built twice
        return ~np.isin(self.brokers, list(snapshot.down))

    @cached_property
    def size(self) -> Ints:
        return self._numbers("size")

    @cached_property
    def has_replica_sizes(self) -> bool:
        return any(self._field("sizes"))

    @cached_property
    def bytes_in(self) -> Ints:
        return self._numbers("bytes_in")

    @cached_property
    def bytes_out(self) -> Ints:
        return self._numbers("bytes_out")

    @cached_property
    def leader(self) -> Ints:
        """The index of the broker that leads now; NONE if there is none, or if that is unknown."""
        return self.indexes(self.leader_id)

    @cached_property
    def leader_id(self) -> Ints:
        leaders = self.replica_ids[:, 0].astype(np.int64)
        leaders[self._unusual_rows] = [p.leader if type(p.leader) is int else NONE for p in self.unusual.values()]
        return leaders

    @cached_property
    def leaderless(self) -> Bools:
        """Known to have no leader. Such a partition is offline and short, whatever its ISR says."""
        found = np.zeros(len(self), np.bool_)
        found[self._unusual_rows] = [partition.leader is None for partition in self.unusual.values()]
        return found

    @cached_property
    def out_of_every_isr(self) -> frozenset[int]:
        """The ids of the brokers that hold replicas, and are not in sync on any partition that has a leader."""
        expected = self.present & self.isr_known[:, None] & ~self.adding
        found = np.zeros(len(self.brokers) + 1, np.bool_)  # the extra one is for NONE
        found[self.replicas[expected]] = True
        found[self.replicas[self.in_led_isr]] = found[self.leader] = False
        return frozenset(self.brokers[found[:-1]].tolist())

    def gaps(self, named: int) -> Iterator[tuple[str, int, list[int]]]:
        """Each topic that lacks partitions, with how many it lacks and the numbers of the first few."""
        starts = np.searchsorted(self.topic, np.arange(len(self.topics) + 1))
        ends = self.number[starts[1:] - 1] + 1
        counts = {self.topics[n]: int(ends[n]) for n in np.flatnonzero(ends > np.diff(starts)).tolist()}
        for topic in self._snapshot.topics:
            if topic.partition_count:
                counts[topic.name] = max(topic.partition_count, counts.get(topic.name, 0))
        for name, count in sorted(counts.items()):
            n = self.topic_index.get(name)
            shown = set() if n is None else set(self.number[starts[n] : starts[n + 1]].tolist())
            if count > len(shown):
                yield name, count - len(shown), list(islice((p for p in range(count) if p not in shown), named))

    @cached_property
    def min_isr(self) -> Ints:
        known = {topic.name: topic.min_isr for topic in self._snapshot.topics}
        return np.array([known.get(name) or NONE for name in self.topics], np.int32)[self.topic]

    @cached_property
    def need(self) -> Ints:
        return np.asarray(np.minimum(self.min_isr, self.present.sum(axis=1)))

    @cached_property
    def isr_known(self) -> Bools:
        known = np.ones(len(self), np.bool_)
        known[self._unusual_rows] = [partition.isr is not None for partition in self.unusual.values()]
        return known | self.leaderless

    @cached_property
    def live(self) -> Bools:
        """For each slot of `replicas`: on a broker that is up, and not on a failed log dir."""
        return self.present & self.alive[self.replicas] & ~self.offline

    @cached_property
    def in_sync(self) -> Bools:
        """For each slot of `replicas`: live, and known to be in sync with a leader."""
        return self.in_led_isr & self.live

    @cached_property
    def in_led_isr(self) -> Bools:
        """For each slot of `replicas`: in the ISR of a partition that has a leader, live or not."""
        return self.in_isr & ~self.leaderless[:, None]

    @cached_property
    def in_isr(self) -> Bools:
        return self._slots("isr", usually=True)

    @cached_property
    def adding(self) -> Bools:
        return self._slots("adding")

    @cached_property
    def removing(self) -> Bools:
        return self._slots("removing")

    @cached_property
    def offline(self) -> Bools:
        return self._slots("offline")

    @cached_property
    def moving(self) -> Bools:
        return any_in_row(self.adding | self.removing)

    @cached_property
    def copying(self) -> Bools:
        """One of its replicas is being copied to another log dir."""
        found = np.zeros(len(self), np.bool_)
        found[self._unusual_rows] = [bool(p.future and p.copying) for p in self.unusual.values()]
        return found

    @cached_property
    def target(self) -> Ints:
        """`replicas` once the moves in flight are done."""
        if not self.removing.any():
            return self.replicas
        order = np.argsort(self.removing, axis=1, kind="stable")
        return np.take_along_axis(np.where(self.removing, NONE, self.replicas), order, axis=1)

    def tuples(self, rows: Ints) -> list[Replicas]:
        """Many rows of broker indexes as broker ids."""
        lists = list(zip(*self.brokers[rows].T.tolist(), strict=True))
        for n in np.flatnonzero(rows[:, -1] == NONE).tolist():
            lists[n] = lists[n][: int((rows[n] != NONE).sum())]
        return lists

    @cached_property
    def _keys(self) -> Ints:
        """Topic and partition as one number, in the snapshot's order."""
        topic = np.fromiter(map(self.topic_index.__getitem__, self._field("topic")), np.int64, len(self))
        return np.asarray(topic << 32 | np.array(self._field("partition"), np.int64))

    @cached_property
    def _order(self) -> Ints:
        return np.argsort(self._keys, kind="stable")

    def _field(self, name: str) -> list[Any]:
        return list(map(attrgetter(name), self._snapshot.partitions))

    def _numbers(self, name: str) -> Ints:
        """One field of every partition, in whole numbers."""
        values = self._field(name)
        try:
            return np.fromiter(values, np.int64, len(values))[self._order]
        except TypeError:
            return np.array([NONE if n is None else n for n in values], np.int64)[self._order]

    @cached_property
    def unusual(self) -> dict[int, Partition]:
        """The partitions that need a closer look, by their index in the snapshot.

        The others are the usual case: all replicas in sync, the first one leading, and no move. If they name log
        dirs, there is one for each replica.
        """
        return {
            n: p
            for n, p in enumerate(self._snapshot.partitions)
            if p.isr != p.replicas
            or p.leader != p.isr[0]
            or p.adding
            or p.removing
            or p.offline
            or (p.log_dirs and len(p.log_dirs) != len(p.replicas))
            or p.sizes
            or p.future
        }

    def _slots(self, name: str, usually: bool = False) -> Bools:
        """Which slots of `replicas` hold a broker that this field lists. `usually` is the answer in the usual case."""
        found = np.full(self.replica_ids.shape, usually)
        lists = list(map(attrgetter(name), self.unusual.values()))
        if usually or any(lists):
            rows, members = self._unusual_rows, padded([each or () for each in lists])
            found[rows] = among(self.replica_ids[rows], members)
        return np.asarray(found & self.present)

    @cached_property
    def _unusual_rows(self) -> Ints:
        rows = np.empty_like(self._order)
        rows[self._order] = np.arange(len(rows))
        return rows[list(self.unusual)]
