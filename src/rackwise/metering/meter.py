"""The meter: it is given one look after another, and puts the rates so far into a snapshot.

A rate that it cannot stand behind is left unknown, and its account of the measuring says where and why. A look costs
time and space in proportion to the partitions and the commits, and nothing grows with the number of looks.
"""

import math
from collections import defaultdict
from collections.abc import Mapping
from statistics import fmean

from msgspec.structs import replace

from rackwise.metering import account
from rackwise.metering.account import Remark
from rackwise.metering.groups import Demand, Groups
from rackwise.metering.look_back import LookBack, window
from rackwise.metering.reads import USUAL_COMMIT_SECONDS
from rackwise.metering.writes import Writes, is_sparse
from rackwise.model.measured import Measured
from rackwise.model.offsets import Logs, Reading, Stamp
from rackwise.model.record import RECORD_TOPIC
from rackwise.model.snapshot import HIGHEST_RATE, Partition, PartitionId, Snapshot
from rackwise.model.table import given_columns, tabulated

SHORTER = 0.9  # a log that reaches back less than this part of a look back is named
RECORD_OFFSET_BYTES = 500  # about what a message of our own topic weighs, which its compacted log seldom shows


class Meter:
    """With a `memory`, in seconds, the rates are a moving average in which a look that old weighs 1/e."""

    def __init__(self, memory: float = math.inf) -> None:
        self._memory = memory
        self._writes: dict[PartitionId, Writes] = {}
        self._groups = Groups(memory)
        self._topic_ids: dict[str, str | None] = {}
        self._first_at: float | None = None
        self._logs: Logs | None = None
        self._back: LookBack | None = None
        self._sampling = False  # groups are asked for, as they are not in a look back alone
        self._logs_failure: str | None = None
        self._groups_failure: str | None = None
        self._down: frozenset[int] | None = None
        self._upset_at: dict[int, float] = {}  # when each broker last went down or came back

    @property
    def seconds(self) -> float:
        """For how long it has been measuring: from its first good look to its last."""
        return 0.0 if self._logs is None or self._first_at is None else self._logs.at - self._first_at

    @property
    def logs(self) -> Logs | None:
        """As they were at the last good look."""
        return self._logs

    @property
    def failure(self) -> str | None:
        """Why the last look could not read the logs, or the groups."""
        return self._logs_failure or self._groups_failure

    def add(self, snapshot: Snapshot, reading: Reading) -> None:
        logs, groups = reading.logs, reading.groups
        self._sampling |= groups is not None
        if isinstance(logs, str):
            self._logs_failure = logs
            return
        self._logs, self._logs_failure = logs, None
        if self._first_at is None:
            self._first_at = logs.at
        if self._down is not None:
            self._upset_at |= dict.fromkeys(self._down ^ snapshot.down, logs.at)
        self._down = snapshot.down
        self._forget_what_is_gone(snapshot)
        sparse = {topic.name for topic in snapshot.topics if is_sparse(topic)}
        for pid, log in logs.states.items():
            if writes := self._writes.get(pid):
                writes.sparse = pid.topic in sparse
                writes.add(log, logs.at, self._memory)
            else:
                self._writes[pid] = Writes(log, logs.at, pid.topic in sparse)
        self._groups_failure = groups if isinstance(groups, str) else None
        if isinstance(groups, Mapping):
            self._groups.add(groups, self._writes, logs.at)

    def add_look_back(self, seconds: float, firsts: Mapping[PartitionId, Stamp | None]) -> None:
        """From now on, writes are the mean over the `seconds` before the last look, and `firsts` began that time."""
        if self._logs is not None:
            growing = frozenset(pid for pid, writes in self._writes.items() if writes.offsets)
            self._back = LookBack(seconds, self._logs.at, self._logs.states, growing, firsts)

    def rated(self, snapshot: Snapshot, now: float) -> Snapshot:
        """The snapshot with these rates in place of any that it had, and the account of them."""
        remarks: dict[Remark, list[Partition]] = defaultdict(list)
        reads_unknown = self._why_reads_are_unknown(now)
        demand = Demand() if reads_unknown else self._groups.demand(self._writes, steady=self._back is not None)
        usual, partitions = self._offset_bytes_by_topic(), []
        for partition in snapshot.partitions:
            pid, bytes_in, bytes_out = partition.id, None, None
            writes = self._writes.get(pid)
            if writes is None or self._is_stale(writes.at, now):
                remark: Remark | None = self._why_unseen(partition)
            else:
                bytes_in, remark = self._bytes_in(pid, writes, usual.get(pid.topic))
                if bytes_in is not None and not reads_unknown:
                    bytes_out = _bytes_out(pid, bytes_in, demand, writes, usual.get(pid.topic))
                    remark = Remark.READS_UNTOLD if bytes_out is None else remark
            if remark:
                remarks[remark].append(partition)
            partitions.append(replace(partition, bytes_in=_whole(bytes_in), bytes_out=_whole(bytes_out)))
        unknown, notes = account.sentences(remarks, demand, reads_unknown, self._logs_failure, self._groups_failure)
        if upset := [broker for broker, at in self._upset_at.items() if now - at < self._memory]:
            notes = (account.upset(upset), *notes)
        measured = Measured(
            at_ms=round((self._logs.at if self._logs else now) * 1000),
            sample_seconds=round(self.seconds, 1) if self._sampling else None,
            look_back_seconds=self._back.seconds if self._back else None,
            average_seconds=self._memory if math.isfinite(self._memory) else None,
            unknown=unknown,
            notes=notes,
        )
        return replace(
            snapshot, partitions=tabulated(partitions, given_columns(snapshot.partitions)), measured=measured
        )

    def _forget_what_is_gone(self, snapshot: Snapshot) -> None:
        """A topic that was deleted and made again has another id, and nothing in common with the old one."""
        ids = {topic.name: topic.id for topic in snapshot.topics}
        if gone := {name for name, known in self._topic_ids.items() if name not in ids or ids[name] != known}:
            self._writes = {pid: writes for pid, writes in self._writes.items() if pid.topic not in gone}
            self._groups.forget(gone)
            if self._back:
                firsts = {pid: first for pid, first in self._back.firsts.items() if pid.topic not in gone}
                self._back = replace(self._back, firsts=firsts)
        self._topic_ids = ids

    def _is_stale(self, at: float, now: float) -> bool:
        """What the last good look showed is never stale, unless looks have failed since."""
        missed = self._logs_failure is not None or (self._logs is not None and at < self._logs.at)
        return missed and now - at > self._memory

    def _why_unseen(self, partition: Partition) -> Remark:
        if partition.leader is None:
            return Remark.LEADERLESS
        return Remark.UNANSWERED if partition.topic in self._topic_ids or not self._logs else Remark.NEW

    def _why_reads_are_unknown(self, now: float) -> str | None:
        groups = self._groups
        if not self._sampling:
            return account.NO_SAMPLE
        seconds = 0 if groups.first_at is None else groups.last_at - groups.first_at
        if seconds >= USUAL_COMMIT_SECONDS and not self._is_stale(groups.last_at, now):
            return None
        return self._groups_failure or self._logs_failure or account.TOO_SHORT

    def _bytes_in(self, pid: PartitionId, writes: Writes, usual: float | None) -> tuple[float | None, Remark | None]:
        remark, back = None, self._back
        if back is not None:
            asked = pid in back.firsts and pid in back.logs
            if asked and (found := window(back, pid, writes.sparse)):
                each = writes.offset_bytes_of_last(found.offsets) or usual
                remark = Remark.SHORT_LOG if found.seconds < SHORTER * back.seconds else None
                remark = Remark.RESIZED if writes.resized else remark
                if each or not found.offsets or not self._sampling:
                    return _sized(found.offsets / found.seconds, each, remark)
            if not self._sampling:
                return None, Remark.UNTIMED if asked else Remark.UNANSWERED
            remark = Remark.SAMPLED_INSTEAD
        if not writes.seconds:
            return None, Remark.NEW
        return _sized(writes.offsets_per_second, writes.offset_bytes or usual, remark)

    def _offset_bytes_by_topic(self) -> dict[str, float]:
        """For a partition that cannot tell its own: the others of its topic have the same producers."""
        known = defaultdict(list)
        for pid, writes in self._writes.items():
            if each := writes.offset_bytes:
                known[pid.topic].append(each)
        return {RECORD_TOPIC: RECORD_OFFSET_BYTES} | {topic: fmean(values) for topic, values in known.items()}


def _bytes_out(pid: PartitionId, bytes_in: float, demand: Demand, writes: Writes, usual: float | None) -> float | None:
    if not writes.seconds:
        return None
    following = bytes_in * demand.fan_out.get(pid, 0)
    if not (backlog := demand.backlog.get(pid)):
        return following
    each = _backlog_offset_bytes(writes) or usual
    return following + backlog * each if each else None


def _backlog_offset_bytes(writes: Writes) -> float | None:
    """Old offsets weigh what the log has kept of them. In a sparse log that is never more than new ones do."""
    stored, recent = writes.stored_offset_bytes, writes.recent_offset_bytes
    return min(stored, recent) if writes.sparse and stored and recent else stored or recent


def _sized(offsets: float, each: float | None, remark: Remark | None) -> tuple[float | None, Remark | None]:
    if offsets and each is None:
        return None, Remark.UNSIZED
    return offsets * (each or 0), remark


def _whole(rate: float | None) -> int | None:
    return None if rate is None else min(round(rate), HIGHEST_RATE)
