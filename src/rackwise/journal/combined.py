"""The journal of one session: a local store, and the cluster's record for as long as that can be used.

Reads give the version that holds (see `merging`). A write goes to the record and then to the local store. When the
record fails, the write is local only and `trouble` says why; `catch_up` uploads it later. So a run never stops for the
record, except when another has taken over.
"""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import TypeVar

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from rackwise.cluster.interface import Clock
from rackwise.journal.log import Claimant
from rackwise.journal.merging import MERGES, Fork, ranked
from rackwise.journal.record import ClusterRecord
from rackwise.journal.store import FORMAT, NO_EPOCH, REMOVED, Entry, Provenance, Store
from rackwise.journal.vetting import DISPOSABLE, sound
from rackwise.model import words
from rackwise.model.errors import BadInput, Denied, TakenOver, Unfinished
from rackwise.model.record import RECORD_TOPIC

Document = TypeVar("Document", bound=Struct)
LONGEST_REST_SECONDS = 10.0


class Journal:
    def __init__(self, local: Store, clock: Clock, record: ClusterRecord | None = None) -> None:
        self.local, self._record, self._clock = local, record, clock
        self.denied: str | None = None  # why these credentials cannot use the record
        self.failure: str | None = None  # why the last request to the record failed, if it did
        self.known: dict[str, Struct | None] = {}  # by name, the document as this session last read or wrote it
        self.unwritten: dict[str, Struct | None] = {}  # those whose write ended in an error
        self._basis: dict[str, Entry | None] = {}  # the entries behind `known`
        self._unshared: dict[str, bool] = {}  # the names whose last write the record lacks, with their `keep_local`
        self._begun_blind: set[str] = set()  # first written by this run, with no sight of the record's version
        self._rest_until = 0.0

    @property
    def cluster_record(self) -> ClusterRecord | None:
        """None where the journal is local alone, by choice or for want of rights."""
        return None if self.denied else self._record

    @property
    def claimed(self) -> bool:
        return self.cluster_record is not None and self.cluster_record.epoch is not None

    @property
    def behind(self) -> bool:
        """Whether the record lacks something that this run has written."""
        return bool(self._unshared)

    @property
    def trouble(self) -> str | None:
        """Why a run on another machine might not find what we have written. None too where no record is in use."""
        record = self.cluster_record
        if record is None or self.failure:
            return self.failure
        if record.exists and record.in_sync < min(2, record.replicas):
            return f"Topic {RECORD_TOPIC} has {words.count(record.in_sync, 'replica')} in sync."
        return f"Topic {RECORD_TOPIC} lacks this run's last write." if self._unshared else None

    def read(self, name: str, kind: type[Document]) -> Document | None:
        """Raises BadInput if it is damaged: a journal that cannot be read is never taken as empty."""
        document, winner = self._resolved(name, kind)
        self.known[name], self._basis[name] = document, winner
        return document

    def glance(self, name: str, kind: type[Document]) -> Document | None:
        """The same, for a document on which no write will build."""
        return self._resolved(name, kind)[0]

    def written_at(self, name: str) -> float | None:
        """On the clock of whichever machine wrote it last."""
        winner, _ = self._versions(name)
        return winner.at if winner else None

    def recorded_at(self, name: str) -> float | None:
        """When it was last written, if the version that holds is the record's."""
        winner, _ = self._versions(name)
        return winner.at if winner and winner.provenance is Provenance.RECORD and self.cluster_record else None

    def unshared(self, name: str) -> bool:
        """Whether this machine has a version that the record lacks, and that a run could now give it."""
        record = self.cluster_record
        if record is None or self.failure or (entry := self.local.get(name)) is None:
            return False
        return entry.provenance is not Provenance.RECORD or entry.topic_id != record.topic_id or not record.get(name)

    def names(self, prefix: str) -> list[str]:
        recorded = self.cluster_record.names(prefix) if self.cluster_record else []
        return list(dict.fromkeys([*recorded, *self.local.names(prefix)]))

    def write(self, name: str, document: Struct | None, keep_local: bool = True) -> None:
        """None removes it. Without `keep_local`, the local store holds it only until the record does."""
        self.unwritten[name] = document
        self._store(name, Entry(msgspec.json.encode(document), self._clock.now()), keep_local)
        self.known[name] = self.unwritten.pop(name)

    def trim(self, prefix: str, most: int, also_local: bool) -> None:
        """Forget all but the latest documents of a family."""
        stores: list[Store] = [self.cluster_record] if self.claimed and self.cluster_record else []
        if also_local:
            stores.append(self.local)
        for store in stores:
            for name in store.names(prefix)[:-most]:
                store.forget(name)
                self.known.pop(name, None)
                self._basis.pop(name, None)

    def read_afresh(self) -> None:
        """Between runs. Credentials that were denied may have been granted since."""
        self.denied = None
        self.read_on()

    def read_on(self) -> None:
        """Learn what others have written. Raises TakenOver, and nothing else."""
        if self.cluster_record and self._clock.now() >= self._rest_until:
            with self.asking():
                self.cluster_record.read_on()
                self.failure = None

    def claim(self, claimant: Claimant, documents: Mapping[str, type[Struct]]) -> bool:
        """Claim the record, and bring both stores to the versions that hold. True if any differs from `known`."""
        assert self.cluster_record, "only a journal with a record can claim it"
        before = {name: self.known[name] for name in documents if name in self.known}
        with self.asking():
            self.cluster_record.claim(claimant)
        if not self.claimed:
            return False
        holding = {name: self.read(name, kind) for name, kind in documents.items()}
        for name, document in holding.items():
            winner, _ = self._versions(name)
            if winner is not None:
                self._store(name, replace(winner, document=msgspec.json.encode(document)), keep_local=True)
        return any(holding[name] != document for name, document in before.items())

    def catch_up(self) -> None:
        """Upload what was written while the record could not be used."""
        for name, keep_local in list(self._unshared.items()) if self.claimed and not self.failure else ():
            self.upload(name, keep_local)

    def upload(self, name: str, keep_local: bool = True) -> None:
        winner, _ = self._versions(name)
        if winner is None:
            self._unshared.pop(name, None)
        else:
            self._store(name, winner, keep_local)

    def retract_removals(self) -> None:
        """For a run that changed nothing. What it began and removed blind must not later remove the record's own."""
        for name in self._begun_blind:
            if (entry := self.local.get(name)) and entry.document == REMOVED:
                self.local.forget(name)

    def release(self) -> None:
        """End the run that has the claim. The session may begin another."""
        self._unshared.clear()
        self._begun_blind.clear()
        if self.cluster_record:
            self.cluster_record.release()

    @contextmanager
    def asking(self) -> Iterator[None]:
        """Around requests for the record. From its second failure in a row, a slow one is followed by a rest."""
        began, failed_before = self._clock.now(), self.failure is not None
        try:
            yield
        except TakenOver:
            raise
        except Unfinished as error:
            if isinstance(error, Denied) and not self.claimed:  # once a run has a claim, a denial is an outage
                self.denied, self.failure = str(error), None
                return
            self.failure, now = str(error), self._clock.now()
            self._rest_until = now + min(3 * (now - began), LONGEST_REST_SECONDS) if failed_before else now

    def _store(self, name: str, entry: Entry, keep_local: bool) -> None:
        entry = self._shared(name, entry) or self._unshared_entry(name, entry)
        self._basis[name], shared = entry, entry.provenance is Provenance.RECORD
        if shared:
            self._unshared.pop(name, None)
        elif self.cluster_record:
            self._unshared[name] = keep_local
        needless = entry.document == REMOVED and (shared or (entry.epoch == NO_EPOCH and not self.cluster_record))
        if needless or (shared and not keep_local):
            if self.local.get(name):
                self.local.forget(name)
        elif self.local.get(name) != entry:
            self.local.put(name, entry)

    def _shared(self, name: str, entry: Entry) -> Entry | None:
        """The record's version, once that is this document."""
        record = self.cluster_record
        if record is None or not self.claimed or self.failure:
            return None
        if (recorded := record.get(name)) and recorded.document == entry.document and name not in self._unshared:
            return recorded
        with self.asking():
            record.put(name, entry)
            return record.get(name)
        return None

    def _unshared_entry(self, name: str, entry: Entry) -> Entry:
        record, last = self.cluster_record, self._basis.get(name, self.local.get(name))
        base = None if last is None else last.document if last.provenance is Provenance.RECORD else last.base
        off_record = record is None or ((local := self.local.get(name)) is not None and local.off_record)
        if record and record.epoch is not None:
            return Entry(
                entry.document, entry.at, record.epoch, record.topic_id, Provenance.CLAIMED, base, off_record=off_record
            )
        if last is None:
            self._begun_blind.add(name)
            return Entry(entry.document, entry.at)
        return Entry(
            entry.document, entry.at, last.epoch, last.topic_id, Provenance.UNCLAIMED, base, off_record=off_record
        )

    def _resolved(self, name: str, kind: type[Document]) -> tuple[Document | None, Entry | None]:
        winner, loser = self._versions(name)
        document = self._decoded(name, winner, kind)
        if winner is None or loser is None or kind not in MERGES:
            return document, winner
        blind = self.cluster_record is not None and loser == self.cluster_record.get(name)
        local, recorded = (winner, loser) if blind else (loser, winner)
        base = Entry(local.base, 0) if local.base and local.topic_id == recorded.topic_id else None
        fork = Fork(
            document, self._decoded(name, loser, kind), self._decoded(name, base, kind), blind, loser.off_record
        )
        return MERGES[kind](fork), winner

    def _versions(self, name: str) -> tuple[Entry | None, Entry | None]:
        return ranked(self.local.get(name), self.cluster_record.get(name) if self.cluster_record else None)

    def _decoded(self, name: str, entry: Entry | None, kind: type[Document]) -> Document | None:
        if entry is None:
            return None
        try:
            if entry.format > FORMAT:
                raise ValueError("it was written by a newer rackwise, so upgrade to carry on from it")
            document = None if entry.document == REMOVED else msgspec.json.decode(entry.document, type=kind)
            if document is not None and not sound(document):
                raise ValueError("it holds something that rackwise never writes")
            return document
        except (ValueError, msgspec.DecodeError, RecursionError) as error:
            if kind in DISPOSABLE:
                return None
            record = self.cluster_record
            store = record if record and entry == record.get(name) else self.local
            raise BadInput(store.damaged(name, str(error))) from error
