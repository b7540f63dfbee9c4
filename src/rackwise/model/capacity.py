"""The file systems under a broker's log dirs, and its room on them.

Kafka reports the file system under each log dir without saying which are the same one. Dirs with the same total and
all but the same free space are taken to share one, which errs towards less room. Empty disks of one model look alike
too, so they count separately when another broker shows that dirs of these paths and sizes are separate. So do disks
that are filled alike, when their logs are known to be more than one file system has in use.
"""

from collections.abc import Mapping, Sequence

from rackwise.model.snapshot import LogDir, LogDirId

ALIKE = 16 * 2**20  # bytes that may be written between two readings of one file system
NOTABLE_SPREAD = 10  # points of fill between the disks of one broker
_BEYOND_USE = 1.25  # times the bytes in use: a follower's log may be smaller than the size that is known of it

FileSystem = tuple[LogDir, ...]  # the log dirs on it; the first has the figures that count


def file_systems(
    dirs: Mapping[int, Sequence[LogDir]], logs: Mapping[LogDirId, int] | None = None
) -> dict[int, list[FileSystem]]:
    """For each broker, those under its working log dirs. A dir of unknown size is taken to have its own.

    `logs` has the bytes of the replicas in each log dir, where they are known.
    """
    working = {b: [each for each in own if not each.failed] for b, own in dirs.items()}
    grouped = {b: _grouped(own) for b, own in working.items()}
    if logs:
        grouped = {b: [part for each in own for part in _split(b, each, logs)] for b, own in grouped.items()}
    separate = {_make(own) for b, own in working.items() if len(grouped[b]) == len(own) and all(map(measured, own))}
    return {b: [(each,) for each in own] if _make(own) in separate else grouped[b] for b, own in working.items()}


def capacities(dirs: Mapping[int, Sequence[LogDir]]) -> dict[int, tuple[int, int]]:
    """Total and free bytes, for each broker that reports them for all its working log dirs."""
    counted = {b: [each[0] for each in own] for b, own in file_systems(dirs).items()}
    return {
        b: (sum(each.total_bytes or 0 for each in own), sum(each.free_bytes or 0 for each in own))
        for b, own in counted.items()
        if own and all(map(measured, own))
    }


def measured(log_dir: LogDir) -> bool:
    return log_dir.total_bytes is not None and log_dir.free_bytes is not None


def _make(dirs: Sequence[LogDir]) -> frozenset[tuple[str, int | None]]:
    return frozenset((each.path, each.total_bytes) for each in dirs)


def _grouped(dirs: Sequence[LogDir]) -> list[FileSystem]:
    groups: dict[LogDir, list[LogDir]] = {}
    for each in dirs:
        groups.setdefault(next((first for first in groups if _alike(first, each)), each), []).append(each)
    return [tuple(group) for group in groups.values()]


def _split(broker: int, group: FileSystem, logs: Mapping[LogDirId, int]) -> list[FileSystem]:
    """The dirs apart, if the logs of each could be on the file system that it reports, but not those of all."""
    held = [logs.get(LogDirId(broker, each.path), 0) for each in group]
    most = _BEYOND_USE * ((group[0].total_bytes or 0) - (group[0].free_bytes or 0))
    return [(each,) for each in group] if max(held) <= most < sum(held) else [group]


def _alike(one: LogDir, other: LogDir) -> bool:
    if one.total_bytes is None or one.free_bytes is None or other.free_bytes is None:
        return False
    return one.total_bytes == other.total_bytes and abs(one.free_bytes - other.free_bytes) <= ALIKE
