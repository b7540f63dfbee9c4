"""How fast one partition was written over the last hours or days, from its records' own timestamps.

Kafka finds the first record at or after a time, and every offset since then was written in the window. Where that
record is the first of the log, or the log is compacted, older ones may be gone, and the window starts at its timestamp.

A producer may put any time on a record. Two lies can be seen: a time in the future, and a log that grows while it holds
nothing recent. A backfill that has ended cannot be seen; it counts as written when it says that it was.
"""

from collections.abc import Mapping
from typing import NamedTuple

from msgspec import Struct

from rackwise.model.offsets import LogState, Stamp
from rackwise.model.snapshot import PartitionId

SHORTEST_WINDOW = 1.0


class LookBack(Struct, frozen=True):
    seconds: float
    at: float  # when `logs` were read; the window ends here
    logs: Mapping[PartitionId, LogState]
    growing: frozenset[PartitionId]  # seen to be written, before the records were looked up
    firsts: Mapping[PartitionId, Stamp | None]  # the first record of the window, if there is one


class Window(NamedTuple):
    offsets: int
    seconds: float


def window(back: LookBack, partition: PartitionId, sparse: bool) -> Window | None:
    """What was written, and in how long. None if the timestamps cannot tell."""
    log, first = back.logs[partition], back.firsts[partition]
    if first is None:
        return None if partition in back.growing else Window(0, back.seconds)
    if first.offset >= log.end:  # it was written since the end was read
        return Window(0, back.seconds)
    age = back.at - first.at
    if sparse or first.offset <= log.start:
        return Window(log.end - first.offset, age) if age >= SHORTEST_WINDOW else None
    return Window(log.end - first.offset, back.seconds) if age > -SHORTEST_WINDOW else None
