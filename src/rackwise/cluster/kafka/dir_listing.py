"""DescribeLogDirs, with the replicas in its reply as columns."""

from typing import NamedTuple

from kafka.protocol.admin import DescribeLogDirsRequest

from rackwise.cluster.kafka.by_topic import Entries, Keys, no_tags, read_entries
from rackwise.cluster.kafka.replies import Decoded, Reply
from rackwise.model.snapshot import LogDir
from rackwise.model.table import Bools, Ints

_SIZE, _IS_FUTURE, _END = 4, 20, 21  # where they are in a replica's entry


class ListedDir(NamedTuple):
    log_dir: LogDir
    entries: Entries
    size: Ints
    future: Bools


class DirListing(NamedTuple):
    throttle_time_ms: int
    error_code: int
    dirs: list[ListedDir]


def all_dirs_request() -> Decoded:
    return Decoded(DescribeLogDirsRequest(topics=None), _decode)


def dirs_request(keys: Keys, rows: Ints) -> Decoded:
    """For these partitions alone."""
    if not len(rows):  # no topics means all of them to some brokers, and a topic that cannot exist means none to all
        return Decoded(DescribeLogDirsRequest(topics=[(".", [0])]), _decode)

    def body(_: int, flexible: bool) -> bytes:
        return keys.written(rows, keys.number[rows].astype(">i4"), flexible) + no_tags(flexible)

    return Decoded(DescribeLogDirsRequest(), _decode, body)


def _decode(reply: Reply) -> DirListing:
    throttle_time_ms, error_code = reply.number(">i"), reply.number(">h", since=3)
    dirs = [_dir(reply) for _ in range(reply.count())]
    reply.skip_tags()
    return DirListing(throttle_time_ms, error_code, sorted(dirs, key=lambda each: each.log_dir.path))


def _dir(reply: Reply) -> ListedDir:
    error_code, path = reply.number(">h"), reply.string() or ""
    entries = read_entries(reply, _END)
    total, free = (n if (n := reply.number(">q", since=4, otherwise=-1)) >= 0 else None for _ in range(2))
    cordoned = reply.number(">b", since=5)
    reply.skip_tags()
    return ListedDir(
        LogDir(path, total, free, bool(error_code), bool(cordoned)),
        entries,
        reply.column(entries.starts + _SIZE, ">i8"),
        reply.column(entries.starts + _IS_FUTURE, "u1") != 0,
    )
