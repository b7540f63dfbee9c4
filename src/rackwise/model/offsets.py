"""What a cluster tells of its logs and its groups. Traffic is worked out from these. Times are on its clock."""

from collections.abc import Mapping
from typing import NamedTuple

from msgspec import Struct

from rackwise.model.snapshot import PartitionId

OFFSETS_TOPIC = "__consumer_offsets"


class LogState(Struct, frozen=True, gc=False):
    """A partition's log, on its leader."""

    leader: int
    start: int
    local_start: int  # later than `start` once segments are only in remote storage
    end: int  # the high watermark
    size: int | None  # of the local segments; None if that is not told, or one was deleted while we asked


class Logs(Struct, frozen=True):
    at: float
    states: Mapping[PartitionId, LogState]  # a partition whose leader did not answer for it is left out


class Stamp(NamedTuple):
    """A record's offset and its timestamp, which is whatever its producer says unless the broker sets it."""

    offset: int
    at: float


class Group(Struct, frozen=True):
    """Readers that share their work. For a share group, a commit is the offset before which all is acknowledged."""

    commits: Mapping[PartitionId, int]
    has_members: bool  # a reader that assigns itself partitions commits without being a member


class Reading(Struct, frozen=True):
    """One look at both. Where a part was asked for and could not be had, a sentence says why."""

    logs: Logs | str
    groups: Mapping[str, Group] | str | None = None
