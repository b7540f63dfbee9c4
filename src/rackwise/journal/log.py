"""What the messages of the record's topic add up to.

A run appends a claim, and the claim's offset is its epoch. Kafka fences no write, so readers do: a message counts only
if no later claim had displaced its epoch when it was appended. A document is the last complete version that counts.

No key is ever used twice. If it were, compaction could keep a displaced run's late write and drop the version that
counts. Instead, writers send tombstones for the messages that this reading shows to be spent. Those stay spent for
ever, so a tombstone does no harm whoever sends it, however late.
"""

from collections.abc import Iterable
from dataclasses import dataclass, field

import msgspec
from msgspec import Struct

from rackwise.journal.store import Entry, Provenance
from rackwise.model.record import Message
from rackwise.model.run import Claim

LATEST_CLAIMS = 20  # are kept even when none of their documents is, since their runs may be yet to write


class Key(Struct, frozen=True, kw_only=True):
    """A message's key, as JSON. Its value is a claim, or one part of a document's JSON."""

    format: int
    cluster: str  # MirrorMaker may copy the topic to another cluster
    epoch: int | None  # None in a claim, which cannot know its own offset
    name: str  # of the document; in a claim, the id of the run
    serial: int  # counts up within a run, so that a write which arrives late does not undo a later one
    part: int = 0
    parts: int = 1
    at: float


class Claimant(Struct, frozen=True):
    """A claim's value."""

    run: str
    command: str
    who: str
    claim: Claim


@dataclass
class _Epoch:
    key: bytes
    claimant: Claimant
    displaced_by: Claimant | None = None
    displaced_at: int | None = None  # the epoch of that claim


@dataclass
class _Version:
    key: Key
    parts: dict[bytes, tuple[int, bytes]] = field(default_factory=dict)  # by message key: its number and its bytes


class Contents:
    def __init__(self, cluster_id: str, topic_id: str | None) -> None:
        self.cluster_id, self.topic_id = cluster_id, topic_id
        self._spent: dict[bytes, None] = {}  # keys that await a tombstone, oldest first
        self._epochs: dict[int, _Epoch] = {}
        self._versions: dict[str, _Version] = {}  # by name, the least recently written first
        self._unfinished: dict[tuple[int | None, int], _Version] = {}  # by epoch and serial

    def get(self, name: str) -> Entry | None:
        if (version := self._versions.get(name)) is None:
            return None
        key, document = version.key, b"".join(part for _, part in sorted(version.parts.values()))
        return Entry(document, key.at, key.epoch or 0, self.topic_id, Provenance.RECORD, format=key.format)

    def names(self, prefix: str) -> list[str]:
        return [name for name in self._versions if name.startswith(prefix)]

    def claimants(self) -> list[Claimant]:
        return [each.claimant for each in self._epochs.values()]

    def spent(self) -> list[bytes]:
        """The keys that await a tombstone. Only the whole log shows that a claim is no longer needed."""
        versions = (*self._versions.values(), *self._unfinished.values())
        needed = {version.key.epoch for version in versions}
        needed |= {each.displaced_at for epoch, each in self._epochs.items() if epoch in needed}
        old = list(self._epochs)[:-LATEST_CLAIMS]
        return [*self._spent, *(self._epochs[epoch].key for epoch in old if epoch not in needed)]

    def claimant(self, epoch: int) -> Claimant | None:
        return self._epochs[epoch].claimant if epoch in self._epochs else None

    def displaced_by(self, epoch: int) -> Claimant | None:
        return self._epochs[epoch].displaced_by if epoch in self._epochs else None

    def spend(self, name: str) -> None:
        """Drop a document, so that the next tombstones remove it for everybody."""
        if version := self._versions.pop(name, None):
            self._spend(version.parts)

    def add(self, message: Message) -> None:
        """Messages must come in the order of the log. Those that are not this cluster's are passed over."""
        try:
            key = msgspec.json.decode(message.key, type=Key)
            if key.cluster != self.cluster_id:
                return
            if message.value is None:
                self._remove(key, message.key)
            elif key.epoch is None:
                self._add_claim(message.offset, message.key, msgspec.json.decode(message.value, type=Claimant))
            else:
                self._add_part(key, message.key, message.value)
        except (ValueError, msgspec.DecodeError, RecursionError):
            return

    def _add_claim(self, offset: int, key: bytes, claimant: Claimant) -> None:
        for earlier in self._epochs.values():
            standing = earlier.displaced_by is None and earlier.claimant.run != claimant.run
            if standing and claimant.claim.displaces(earlier.claimant.claim):
                earlier.displaced_by, earlier.displaced_at = claimant, offset
        self._epochs[offset] = _Epoch(key, claimant)
        for at in [at for at in self._unfinished if not self._counts(at[0])]:
            self._spend(self._unfinished.pop(at).parts)

    def _add_part(self, key: Key, raw_key: bytes, value: bytes) -> None:
        if not self._counts(key.epoch):
            self._spend([raw_key])
            return
        version = self._unfinished.setdefault((key.epoch, key.serial), _Version(key))
        version.parts[raw_key] = key.part, value
        if len(version.parts) < key.parts:
            return
        del self._unfinished[key.epoch, key.serial]
        current = self._versions.get(key.name)
        if current and current.key.epoch == key.epoch and current.key.serial >= key.serial:
            self._spend(each for each in version.parts if each not in current.parts)
        else:
            self.spend(key.name)
            self._versions[key.name] = version

    def _remove(self, key: Key, raw_key: bytes) -> None:
        if key.epoch is None:
            self._epochs = {epoch: each for epoch, each in self._epochs.items() if each.key != raw_key}
        elif key.name in self._versions and raw_key in self._versions[key.name].parts:
            self.spend(key.name)
        self._spent.pop(raw_key, None)

    def _counts(self, epoch: int | None) -> bool:
        return epoch in self._epochs and self._epochs[epoch].displaced_by is None

    def _spend(self, keys: Iterable[bytes]) -> None:
        self._spent.update(dict.fromkeys(keys))
