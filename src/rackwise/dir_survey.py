"""Each log dir as it stands: its size, what it holds, and whether its broker fills its dirs evenly.

Dirs on one file system have one size and one fill, and count once. What is unknown is None, never zero: while the dir
of one replica is unknown, so is the count of every dir that could hold it.
"""

from collections.abc import Sequence
from itertools import islice
from typing import NamedTuple

import numpy as np
from msgspec import Struct

from rackwise.model.capacity import FileSystem, file_systems, measured
from rackwise.model.dir_table import DirTable, holds_metadata_log
from rackwise.model.replica_bytes import ReplicaBytes
from rackwise.model.snapshot import ANY_DIR, Broker, FutureReplica, LogDir, LogDirId, Partition, Snapshot
from rackwise.model.table import NONE, Bools, Table

# Less than this off its share is not worth a mention, whatever the tolerance.
SLIGHT_PART = 0.01  # of a file system
SLIGHT_BYTES = 2**30  # where its size is unknown
FAR_APART = 25  # points of fill between two file systems, whatever is on them


class DirLoad(Struct, frozen=True, kw_only=True):
    broker: int
    path: str
    total_bytes: int | None  # this and the next two are of its file system
    free_bytes: int | None
    percent: float | None
    replicas: int | None  # in a failed dir, those that are still assigned to it
    bytes: int | None  # of those replicas
    future_replicas: int
    failed: bool
    cordoned: bool
    metadata_log: bool | None  # whether KRaft's is in it or under it
    file_system: str | None  # the path of the first of its broker's dirs on the same one; None if it has failed
    shared: bool  # another dir is on that file system

    @property
    def counted_elsewhere(self) -> bool:
        """Its size and fill are shown for the first dir on its file system."""
        return self.shared and self.file_system != self.path


class UnevenBroker(Struct, frozen=True):
    broker: int
    percent: tuple[float, float] | None  # the fill of its emptiest and of its fullest usable file system
    bytes: tuple[int, int] | None  # the least and the most logs on one
    mendable: bool  # by copies between its dirs; not if other files fill them, or one has failed


class DirCopy(Struct, frozen=True):
    """A replica that its broker is copying to another log dir."""

    partition: str
    broker: int
    origin: str | None
    target: str
    percent: float | None


class DirSurvey(Struct, frozen=True, kw_only=True):
    dirs: tuple[DirLoad, ...]
    unknown: tuple[int, ...]  # the brokers whose log dirs are
    unplaced: tuple[int, ...]  # the brokers that have a replica in an unknown one of their dirs
    uneven: tuple[UnevenBroker, ...]
    copying: int
    copies: tuple[DirCopy, ...]  # the first few

    @property
    def by_broker(self) -> dict[int, list[DirLoad]]:
        found: dict[int, list[DirLoad]] = {}
        for each in self.dirs:
            found.setdefault(each.broker, []).append(each)
        return found


class _Held(NamedTuple):
    replicas: int | None
    bytes: int | None


def dir_survey(snapshot: Snapshot, tolerance: float, named: int | None) -> DirSurvey:
    """`named` limits the list of copies, or is None for no limit."""
    table, where = snapshot.table, DirTable(snapshot)
    brokers = sorted((broker for broker in snapshot.brokers if broker.log_dirs), key=lambda broker: broker.id)
    unplaced = where.unplaced & ~table.adding  # a broker may not have created its new replica yet
    lost, astray = (_brokers_of(table, unplaced & slots) for slots in (table.offline, ~table.offline))
    held, with_futures = _held(table, where), where.with_futures()
    logs = {each: contents.bytes or 0 for each, contents in zip(where.dirs, held, strict=True)}
    systems = file_systems({broker.id: broker.log_dirs for broker in brokers}, logs)
    futures = [where.find(each.broker, each.log_dir) for p in with_futures for each in p.future]
    arriving = np.bincount([n for n in futures if n != NONE], minlength=len(where.dirs)).tolist()
    dirs: list[DirLoad] = []
    uneven = []
    for broker in brokers:
        own = {}
        for each in sorted(broker.log_dirs, key=lambda each: each.path):
            n, doubtful = where.find(broker.id, each.path), broker.id in (lost if each.failed else astray)
            contents = _Held(None, None) if doubtful else held[n]
            own[each.path] = _load(snapshot, broker, each, systems[broker.id], contents, arriving[n])
        dirs += own.values()
        if found := _uneven(broker, systems[broker.id], own, tolerance):
            uneven.append(found)
    copies = [(p, future) for p in with_futures for future in p.copying.values()]
    return DirSurvey(
        dirs=tuple(dirs),
        unknown=tuple(b for b in table.broker_index if b not in systems),
        unplaced=tuple(sorted(astray.intersection(systems))),
        uneven=tuple(uneven),
        copying=len(copies),
        copies=tuple(_copy(*each) for each in islice(copies, named)),
    )


def percent_used(disk: Broker | LogDir) -> float | None:
    total, free = disk.total_bytes, disk.free_bytes
    return round(100 * (total - free) / total, 1) if total and free is not None else None


def _brokers_of(table: Table, slots: Bools) -> set[int]:
    return set(table.ids(np.flatnonzero(np.bincount(table.replicas[slots]))))


def _held(table: Table, where: DirTable) -> list[_Held]:
    """For each dir, what is known to be in it."""
    placed, count = where.replicas != NONE, len(where.dirs)
    dirs, sizes = where.replicas[placed], ReplicaBytes(table).of_slots[placed]
    replicas, unsized = np.bincount(dirs, minlength=count), np.bincount(dirs[sizes == NONE], minlength=count)
    stored = np.bincount(dirs, sizes, count)
    return [_Held(int(replicas[n]), None if unsized[n] else int(stored[n])) for n in range(count)]


def _load(
    snapshot: Snapshot, broker: Broker, log_dir: LogDir, systems: Sequence[FileSystem], held: _Held, futures: int
) -> DirLoad:
    system = next((each for each in systems if log_dir in each), ())
    disk = system[0] if system else LogDir(log_dir.path)
    return DirLoad(
        broker=broker.id,
        path=log_dir.path,
        total_bytes=disk.total_bytes,
        free_bytes=disk.free_bytes,
        percent=percent_used(disk),
        replicas=held.replicas,
        bytes=None if log_dir.failed else held.bytes,
        future_replicas=futures,
        failed=log_dir.failed,
        cordoned=log_dir.cordoned or (broker.cordoned and not log_dir.failed),
        metadata_log=holds_metadata_log(snapshot, LogDirId(broker.id, log_dir.path)),
        file_system=min((each.path for each in system), default=None),
        shared=len(system) > 1,
    )


def _uneven(
    broker: Broker, systems: Sequence[FileSystem], loads: dict[str, DirLoad], tolerance: float
) -> UnevenBroker | None:
    """Shares fill its usable file systems to the same fraction. Those of unknown size are taken to be equal."""
    usable = [system for system in systems if any(each.usable for each in system)]
    if len(usable) < 2 or broker.cordoned:
        return None
    disks = [system[0] for system in usable]
    sized = all(measured(disk) and disk.total_bytes for disk in disks)
    totals = [disk.total_bytes or 0 for disk in disks] if sized else None
    on_each = [[loads[each.path].bytes for each in system] for system in usable]
    logs = None if any(None in sizes for sizes in on_each) else [sum(filter(None, sizes)) for sizes in on_each]
    used = [(disk.total_bytes or 0) - (disk.free_bytes or 0) for disk in disks] if sized else None
    fills = [percent_used(disk) or 0 for disk in disks]
    judged = logs or used
    off_share = judged is not None and _off_share(judged, totals, tolerance)
    if not off_share and not (sized and max(fills) - min(fills) > max(FAR_APART, 2 * tolerance)):
        return None
    return UnevenBroker(
        broker.id,
        (min(fills), max(fills)) if sized else None,
        (min(logs), max(logs)) if logs else None,
        off_share and not any(each.failed for each in broker.log_dirs),
    )


def _off_share(stored: Sequence[int], totals: Sequence[int] | None, tolerance: float) -> bool:
    weights = totals or [1] * len(stored)
    for amount, weight in zip(stored, weights, strict=True):
        share = sum(stored) * weight / sum(weights)
        slight = weight * SLIGHT_PART if totals else SLIGHT_BYTES
        if abs(amount - share) > max(share * tolerance / 100, slight):
            return True
    return False


def _copy(partition: Partition, future: FutureReplica) -> DirCopy:
    origin = partition.log_dir(future.broker)
    percent = round(min(100.0, 100 * future.size / partition.size), 1) if partition.size else None
    return DirCopy(str(partition.id), future.broker, None if origin == ANY_DIR else origin, future.log_dir, percent)
