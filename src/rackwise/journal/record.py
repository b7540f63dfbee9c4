"""The record: documents in a topic of the cluster itself, where any machine finds them. `log` has the rules."""

from itertools import count

import msgspec

from rackwise.cluster.interface import Cluster
from rackwise.journal.log import Claimant, Contents, Key
from rackwise.journal.store import FORMAT, Entry
from rackwise.model.errors import TakenOver, Unreachable
from rackwise.model.record import RECORD_TOPIC

PART_BYTES = 400_000
TOMBSTONES_AT_ONCE = 500


class ClusterRecord:
    """A `Store` that answers from what it last read. Any call that asks Kafka may raise `Unfinished`."""

    def __init__(self, cluster: Cluster, cluster_id: str) -> None:
        self._cluster, self._cluster_id = cluster, cluster_id
        self._contents, self._end = Contents(cluster_id, None), 0
        self._serials = count()
        self.exists = False
        self.replicas = self.in_sync = 0
        self.epoch: int | None = None  # of our claim
        self._claimant: Claimant | None = None  # ours, from the claim until the run ends
        self._claimed_in: str | None = None  # the id that the topic had then

    @property
    def topic_id(self) -> str | None:
        return self._contents.topic_id

    def read_on(self) -> None:
        """Read what has been appended since the last time. Raises TakenOver if that displaces our claim."""
        log = self._cluster.read_record(self._end)
        if log is None or log.topic_id != self.topic_id or log.end < self._end:  # it is new, or has lost its tail
            log = self._cluster.read_record(0) if log and self._end else log
            self._contents, self._end = Contents(self._cluster_id, log.topic_id if log else None), 0
        self.exists = log is not None
        if log is not None:
            for message in log.messages:
                self._contents.add(message)
            self._end, self.replicas, self.in_sync = log.end, log.replicas, log.in_sync
        self._check_claim()

    def claim(self, claimant: Claimant) -> None:
        """Once Kafka has acknowledged the claim, a read shows all that came before it."""
        key = self._key(None, claimant.run, self._cluster.clock.now())
        offset = self._cluster.append_record([(msgspec.json.encode(key), msgspec.json.encode(claimant))])
        self.read_on()
        self.epoch, self._claimant, self._claimed_in = offset, claimant, self.topic_id
        self._check_claim()
        self._require_claim()

    def release(self) -> None:
        self.epoch = self._claimant = None

    def get(self, name: str) -> Entry | None:
        return self._contents.get(name)

    def put(self, name: str, entry: Entry) -> None:
        """It is read back, since only the order of the log shows whether it counts."""
        starts = range(0, len(entry.document), PART_BYTES)
        key = self._key(self._require_claim(), name, entry.at, len(starts))
        for part, start in enumerate(starts):
            part_key = msgspec.json.encode(msgspec.structs.replace(key, part=part))
            tombstones = [(spent, None) for spent in self._contents.spent()[:TOMBSTONES_AT_ONCE]]
            self._cluster.append_record([(part_key, entry.document[start : start + PART_BYTES]), *tombstones])
            self.read_on()
        self._require_claim()

    def forget(self, name: str) -> None:
        """Its tombstones go with the next write."""
        self._contents.spend(name)

    def names(self, prefix: str) -> list[str]:
        return self._contents.names(prefix)

    def damaged(self, name: str, why: str) -> str:
        return (
            f"Cannot read {name} in topic {RECORD_TOPIC}: {why}. Pass --journal local to go on without the record, or "
            "delete the topic to start it afresh."
        )

    def _key(self, epoch: int | None, name: str, at: float, parts: int = 1) -> Key:
        serial = next(self._serials)
        return Key(format=FORMAT, cluster=self._cluster_id, epoch=epoch, name=name, serial=serial, parts=parts, at=at)

    def _check_claim(self) -> None:
        if (ours := self._claimant) is None:
            return
        if self.epoch is not None and self._contents.claimant(self.epoch) != ours:
            self.epoch = None
        later = None if self.epoch is None else self._contents.displaced_by(self.epoch)
        if self.topic_id != self._claimed_in:  # it has been made anew, so every claim in it is later than ours
            others = (each for each in self._contents.claimants() if each.run != ours.run)
            later = next((each for each in others if each.claim.displaces(ours.claim)), None)
        if later:
            raise TakenOver(
                f"`rackwise {later.command}` by {later.who} has taken over, so this run changes nothing more. "
                "`rackwise status` shows how that one is going."
            )

    def _require_claim(self) -> int:
        if self.epoch is None:
            raise Unreachable(f"Topic {RECORD_TOPIC} does not show this run's claim.")
        return self.epoch
