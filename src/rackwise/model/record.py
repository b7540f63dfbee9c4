"""The topic in which runs keep their record, as the cluster interface shows it."""

from __future__ import annotations

import re
from collections.abc import Iterable
from typing import TYPE_CHECKING, NamedTuple

from msgspec import Struct

from rackwise.model.admin import MIN_ISR
from rackwise.model.snapshot import PartitionId, Snapshot

if TYPE_CHECKING:
    from rackwise.model.table import Bools, Table

RECORD_TOPIC = "_rackwise"
RECORD_PARTITION = PartitionId(RECORD_TOPIC, 0)
RECORD_FACTOR = 3  # where so many brokers may hold it
RECORD_SECONDS = 3.0  # the longest that a read or an append waits for a cluster that does not answer
LARGEST_BATCH = 2**20  # bytes in one append
_HIDDEN = f"Topic {RECORD_TOPIC} could not be described. Log dirs show it on these brokers:"

# Each of these is set so that no default of the brokers can undo it.
RECORD_CONFIGS = {
    "cleanup.policy": "compact",
    MIN_ISR: "1",
    "unclean.leader.election.enable": "false",
    "compression.type": "producer",  # any other codec than gzip would need a further library to read
    "message.timestamp.type": "LogAppendTime",  # so that no client's clock has a write refused, or a segment kept
    "max.message.bytes": str(LARGEST_BATCH),
    # Every run reads the whole log, and the active segment is never compacted. So segments are short, and the cleaner
    # takes them soon: a run that writes 50 KB a second closes one every minute and a half.
    "segment.bytes": str(4 * LARGEST_BATCH),
    "segment.ms": "3600000",
    "min.cleanable.dirty.ratio": "0.1",
    "min.compaction.lag.ms": "0",
    "delete.retention.ms": "86400000",  # a reader that is up to a day behind still sees each tombstone
}


class Message(NamedTuple):
    offset: int
    key: bytes
    value: bytes | None  # None is a tombstone


class Log(Struct, frozen=True, kw_only=True):
    """The record's one partition, from some offset up to its high watermark."""

    messages: tuple[Message, ...]
    end: int  # the offset at which to read on; below the one asked for if the topic has been made anew or truncated
    topic_id: str | None
    replicas: int  # its factor: while it moves, the smaller of the old and the new
    in_sync: int


def record_rows(table: Table) -> Bools:
    """For each row: whether it belongs to the record's topic."""
    rows: Bools = table.topic == table.topic_index.get(RECORD_TOPIC, len(table.topics))
    return rows


def hidden_record_note(brokers: Iterable[int]) -> str:
    """For a snapshot's `unknown`, where log dirs list the record and its topic was not described."""
    return f"{_HIDDEN} {', '.join(map(str, sorted(brokers)))}."


def hidden_record_holders(snapshot: Snapshot) -> frozenset[int]:
    """The brokers that such notes name."""
    notes = (note for note in snapshot.unknown if note.startswith(_HIDDEN))
    return frozenset(int(broker) for note in notes for broker in re.findall(r"\d{1,10}", note))
