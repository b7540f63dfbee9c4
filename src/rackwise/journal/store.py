"""The one interface to a place that keeps documents."""

from enum import StrEnum
from typing import Protocol

from msgspec import Struct

FORMAT = 1
NO_EPOCH = -1
REMOVED = b"null"  # a removal is kept, so that it outranks an older copy elsewhere


class Provenance(StrEnum):
    """How a local entry came about, which decides what it outranks."""

    RECORD = "record"  # the record has had it
    CLAIMED = "claimed"  # a run with a claim wrote it, but could not reach the record just then
    UNCLAIMED = "unclaimed"  # a run with no claim wrote it, as all runs of release 0.1.0 did


class Entry(Struct, frozen=True):
    """A document as JSON, and where it stands in the order of writes."""

    document: bytes
    at: float
    epoch: int = NO_EPOCH  # of its run's claim; with no claim, that of the entry which it replaced
    topic_id: str | None = None  # of the record in which that epoch counts
    provenance: Provenance = Provenance.UNCLAIMED
    base: bytes | None = None  # if the record has not had it: the last version that it had, from which this descends
    format: int = FORMAT
    off_record: bool = False  # since `base`, a run has written it that did without the record, by choice or for rights


class Store(Protocol):
    def get(self, name: str) -> Entry | None: ...

    def put(self, name: str, entry: Entry) -> None: ...

    def forget(self, name: str) -> None:
        """Leave no trace of the document."""

    def names(self, prefix: str) -> list[str]:
        """The least recently written first."""

    def damaged(self, name: str, why: str) -> str:
        """The message for a document that cannot be read: where it is, and what to do."""
