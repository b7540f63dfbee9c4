"""A broker's room, from what Kafka says of its log dirs.

Kafka reports the file system under each log dir without saying which are the same one. Dirs with the same total and
all but the same free space are taken to share one, which errs towards less room. Empty disks of one model look alike
too, so they count separately when another broker shows that dirs of these paths and sizes are separate.
"""

from collections.abc import Mapping, Sequence

from rackwise.model.snapshot import LogDir

ALIKE = 16 * 2**20  # bytes that may be written between two readings of one file system


def capacities(dirs: Mapping[int, Sequence[LogDir]]) -> dict[int, tuple[int, int]]:
    """Total and free bytes, for each broker that reports them for all its working log dirs."""
    working = {b: [each for each in own if not each.failed] for b, own in dirs.items()}
    known = {
        b: [(each.path, each.total_bytes or 0, each.free_bytes or 0) for each in own]
        for b, own in working.items()
        if own and all(each.total_bytes is not None and each.free_bytes is not None for each in own)
    }
    distinct = {b: _distinct(own) for b, own in known.items()}
    separate = {_make(own) for b, own in known.items() if len(distinct[b]) == len(own)}
    counted = {b: own if _make(own) in separate else distinct[b] for b, own in known.items()}
    return {b: (sum(total for _, total, _ in own), sum(free for _, _, free in own)) for b, own in counted.items()}


def _make(dirs: list[tuple[str, int, int]]) -> frozenset[tuple[str, int]]:
    return frozenset((path, total) for path, total, _ in dirs)


def _distinct(dirs: list[tuple[str, int, int]]) -> list[tuple[str, int, int]]:
    kept: list[tuple[str, int, int]] = []
    for path, total, free in dirs:
        if not any(total == other and abs(free - left) <= ALIKE for _, other, left in kept):
            kept.append((path, total, free))
    return kept
