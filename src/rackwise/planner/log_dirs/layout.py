"""The log dirs of a cluster, the disks under them, and the replicas in them before a plan."""

from collections.abc import Collection
from fractions import Fraction
from math import floor

import numpy as np

from rackwise.model.capacity import file_systems
from rackwise.model.dir_table import DirTable
from rackwise.model.snapshot import LARGEST_SIZE, LogDir, LogDirId, Snapshot
from rackwise.model.table import NONE, Bools, Ints
from rackwise.planner.replica_sets import per_broker

UNLIMITED = 2**61


def lookup(values: Ints, indexes: Ints) -> Ints:
    """`values[indexes]`, in which NONE stays NONE."""
    return np.append(values, NONE).astype(np.int32)[indexes]


def flagged(flags: Bools, indexes: Ints) -> Bools:
    """`flags[indexes]`, which is false for NONE."""
    return np.append(flags, False)[indexes]


class Layout:
    """Only brokers that are up and have several log dirs have disks here. Any other is a single disk to the planner."""

    # For each broker: one of its log dirs has failed, so Kafka lets it copy nothing between the others.
    cannot_copy: Bools

    # For each log dir:
    dirs: list[LogDirId]
    described: list[LogDir]
    dir_broker: Ints
    removed: Bools
    usable: Bools  # it is neither failed, cordoned nor removed
    disk: Ints  # NONE if it has failed, or its broker has no disks here

    # For each slot of the table's `target`: its log dir, or NONE. A copy between dirs is taken at its destination.
    origin: Ints

    # For each disk:
    members: list[list[int]]  # its log dirs
    broker: Ints
    receives: Bools  # one of its log dirs is usable
    stays: Bools  # one of its log dirs is not removed
    total: Ints  # NONE where it is unknown
    weight: Ints  # its total; or 1, if that of any disk of its broker is unknown
    logs_before: Ints
    other_files: Ints  # with the replicas whose log dir is unknown
    ceiling: Ints  # the most logs that --max-disk allows

    def __init__(self, snapshot: Snapshot, removed: Collection[LogDirId], max_disk: float) -> None:
        table, where = snapshot.table, DirTable(snapshot)
        described = {LogDirId(b.id, each.path): each for b in snapshot.brokers for each in b.log_dirs}
        self.dirs, self.described = where.dirs, [described[each] for each in where.dirs]
        self.dir_broker = np.array([table.broker_index[each.broker] for each in self.dirs], np.int32)
        self.removed = np.array([each in removed for each in self.dirs], np.bool_)
        self.usable = np.array([each.usable for each in self.described], np.bool_) & ~self.removed
        self.cannot_copy = np.zeros(len(table.brokers), np.bool_)
        self.cannot_copy[self.dir_broker[[n for n, each in enumerate(self.described) if each.failed]]] = True

        size, self.origin = np.maximum(table.size, 0), where.replicas.copy()
        written = per_broker(np.where(table.adding | table.offline, NONE, where.replicas), len(self.dirs), size)
        for row in np.flatnonzero(table.copying).tolist():
            partition = table.row(row)
            for b, future in partition.copying.items():
                if b in partition.replicas and (destination := where.find(b, future.log_dir)) != NONE:
                    self.origin[row, partition.replicas.index(b)] = destination
                    written[destination] += future.size
        if table.removing.any():
            order = np.argsort(table.removing, axis=1, kind="stable")
            self.origin = np.take_along_axis(np.where(table.removing, NONE, self.origin), order, axis=1)

        self.members = self._find_disks(snapshot, where, written)
        self.disk = np.full(len(self.dirs), NONE, np.int32)
        for disk, members in enumerate(self.members):
            self.disk[members] = disk
        self.broker = self.dir_broker[[members[0] for members in self.members]]
        self.receives = self.per_disk(self.usable.astype(np.int64)) > 0
        self.stays = self.per_disk((~self.removed).astype(np.int64)) > 0
        self.logs_before = self.per_disk(per_broker(self.origin, len(self.dirs), size))
        self._measure(self.per_disk(written), max_disk)

    def per_disk(self, of_dirs: Ints) -> Ints:
        """The sums of an amount that each log dir has."""
        return per_broker(self.disk[:, None], len(self.members), of_dirs)

    def disks_by_broker(self) -> dict[int, slice]:
        """A broker's disks are numbered in a row."""
        brokers, starts, counts = np.unique(self.broker, return_index=True, return_counts=True)
        return {int(b): slice(int(at), int(at + n)) for b, at, n in zip(brokers, starts, counts, strict=True)}

    def _find_disks(self, snapshot: Snapshot, where: DirTable, written: Ints) -> list[list[int]]:
        by_broker: dict[int, list[LogDir]] = {}
        for name, each in zip(self.dirs, self.described, strict=True):
            by_broker.setdefault(name.broker, []).append(each)
        several = {b: own for b, own in by_broker.items() if len(own) > 1 and b not in snapshot.down}
        found = file_systems(several, dict(zip(self.dirs, written.tolist(), strict=True)))
        return [[where.find(b, each.path) for each in system] for b, own in found.items() for system in own]

    def _measure(self, logs_now: Ints, max_disk: float) -> None:
        readings = [self.described[members[0]] for members in self.members]
        self.total = np.array([min(each.total_bytes or NONE, LARGEST_SIZE) for each in readings], np.int64)
        free = np.array([NONE if r.free_bytes is None else min(r.free_bytes, LARGEST_SIZE) for r in readings], np.int64)
        self.other_files, self.ceiling = other_files_and_ceilings(self.total, free, logs_now, max_disk)
        self.weight = np.where(np.isin(self.broker, self.broker[self.total == NONE]), 1, self.total)


def other_files_and_ceilings(total: Ints, free: Ints, logs: Ints, max_disk: float) -> tuple[Ints, Ints]:
    """For each disk, the bytes that are not Kafka's logs, and the most that those logs may come to."""
    other_files = np.where((total != NONE) & (free != NONE), np.maximum(total - free - logs, 0), 0)
    limit = Fraction(str(max_disk)) / 100
    most = np.array([floor(each * limit) for each in total.tolist()], np.int64)
    return other_files, np.where(total == NONE, UNLIMITED, most - other_files)
