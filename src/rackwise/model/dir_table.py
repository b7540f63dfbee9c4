"""The log dir of every replica, as a column beside those of a snapshot's table.

A partition names its log dirs only where one of its brokers has several, and a failed log dir lists nothing. So a
replica is also taken to be in its broker's only dir, or, if it is offline, in its broker's only failed one.
"""

import posixpath
from collections import defaultdict
from itertools import chain, count

import numpy as np

from rackwise.model.snapshot import LogDirId, Partition, Snapshot
from rackwise.model.table import NONE, Bools, Ints, any_in_row


class DirTable:
    def __init__(self, snapshot: Snapshot) -> None:
        self._snapshot, self._table = snapshot, snapshot.table
        self.dirs = sorted({LogDirId(b.id, each.path) for b in snapshot.brokers for each in b.log_dirs})
        self._index = {(each.broker, posixpath.normpath(each.path)): n for n, each in enumerate(self.dirs)}
        self.replicas: Ints = self._placed()  # for each slot of the table's `replicas`: an index into `dirs`, or NONE

    def find(self, broker: int, path: str) -> int:
        """An index into `dirs`, or NONE."""
        return self._index.get((broker, posixpath.normpath(path)), NONE)

    @property
    def unplaced(self) -> Bools:
        """For each slot: a replica whose log dir is unknown."""
        return np.asarray(self._table.present & (self.replicas == NONE))

    def with_futures(self) -> list[Partition]:
        """The partitions that have a future replica, in order."""
        return sorted((p for p in self._snapshot.partitions if p.future), key=lambda p: p.id)

    def _placed(self) -> Ints:
        table = self._table
        only, only_failed = np.full((2, len(table.brokers) + 1), NONE, np.int32)  # the extra one is for NONE
        several = np.zeros(len(only), np.bool_)
        for broker in self._snapshot.brokers:
            n, failed = table.broker_index[broker.id], [each for each in broker.log_dirs if each.failed]
            several[n] = len(broker.log_dirs) > 1
            if len(broker.log_dirs) == 1:
                only[n] = self.find(broker.id, broker.log_dirs[0].path)
            if len(failed) == 1:
                only_failed[n] = self.find(broker.id, failed[0].path)
        placed = only[table.replicas]
        if several.any():
            placed = np.where(several[table.replicas], self._named(any_in_row(several[table.replicas])), placed)
            placed = np.where((placed == NONE) & table.offline, only_failed[table.replicas], placed)
        return placed

    def _named(self, wanted: Bools) -> Ints:
        """What these rows say themselves. Each distinct pair of a broker and a path is looked up once."""
        table, rows = self._table, np.flatnonzero(wanted)
        lists = [partition.log_dirs or () for partition in table.rows(rows)]
        lengths = np.zeros(len(table), np.int32)
        lengths[rows] = np.fromiter(map(len, lists), np.int32, len(lists))
        slots = np.arange(table.replicas.shape[1]) < lengths[:, None]
        numbers: dict[str, int] = defaultdict(count().__next__)
        path = np.fromiter(map(numbers.__getitem__, chain.from_iterable(lists)), np.int64, int(lengths.sum()))
        brokers, paths = table.brokers.tolist(), list(numbers)
        pair = path * len(brokers) + table.replicas[slots]
        distinct = np.unique(pair)
        found = [self.find(brokers[n % len(brokers)], paths[n // len(brokers)]) for n in distinct.tolist()]
        named = np.full(table.replicas.shape, NONE, np.int32)
        named[slots] = np.array(found, np.int32)[np.searchsorted(distinct, pair)]
        return named


def holds_metadata_log(snapshot: Snapshot, log_dir: LogDirId) -> bool | None:
    """Whether the broker keeps KRaft's metadata log in this dir or under it. None if that is unknown."""
    if (path := snapshot.broker[log_dir.broker].metadata_log_dir) is None:
        return None if snapshot.zookeeper_controller is None else False
    return (posixpath.normpath(path) + "/").startswith(posixpath.normpath(log_dir.path).rstrip("/") + "/")
