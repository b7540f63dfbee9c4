"""Offsets, timestamps and groups. They are worked out from the clock when asked for, so idle time costs nothing.

A partition that the snapshot gives rates for goes on at them in a steady state: retention takes as much as is written,
so its size stays, and its readers commit. One that is given to `produce` grows instead.
"""

import math
from bisect import bisect_right
from collections.abc import Callable
from dataclasses import dataclass, field

from msgspec import structs

from rackwise.cluster.acls import lacking_on_groups
from rackwise.cluster.simulated.state import State
from rackwise.model.errors import Denied, Unreachable
from rackwise.model.offsets import OFFSETS_TOPIC, Group, Logs, LogState, Stamp
from rackwise.model.snapshot import Partition, PartitionId, Snapshot

RECORD_BYTES = 100
COMMIT_SECONDS = 5.0
PAST = 30 * 86_400.0  # for how long the snapshot's traffic has been going on
MOST_FOLLOWING = 8  # groups that keep up with one partition of the snapshot; one more reads the rest at its own pace


@dataclass
class _Log:
    """Places in it are counted in bytes since its first write."""

    record_bytes: float
    history: list[tuple[float, float]]  # times and the end at each, with even writing in between
    deleted: float  # by retention, as of the last time in `history`
    cleaned: float = 0.0  # by compaction

    def offset(self, place: float) -> int:
        return math.floor(place / self.record_bytes + 1e-6)


@dataclass
class _Reader:
    place: float
    since: float
    rate: float | None = None  # None keeps up with the writes
    commit_seconds: float = COMMIT_SECONDS


@dataclass
class _Group:
    readers: dict[PartitionId, _Reader] = field(default_factory=dict)
    has_members: bool = True


class SimulatedTraffic:
    def __init__(self, state: State, now: Callable[[], float], given: Snapshot) -> None:
        self._state, self._now = state, now
        self._logs: dict[PartitionId, _Log] = {}
        self._groups: dict[str, _Group] = {}
        self.hidden_groups: set[str] = set()  # that the credentials may not describe
        self.timestamp_errors: dict[str, float] = {}  # by topic: the seconds that its producers add to the time
        for partition in given.partitions:
            if partition.bytes_in or partition.bytes_out:
                self._go_on(partition)
        state.on_topic_deleted = self._forget

    # What a test or a rehearsal arranges

    def produce(self, pid: PartitionId, bytes_per_second: float) -> None:
        self._settle(pid)
        self._state.steady.pop(pid, None)
        self._state.inflow[pid] = bytes_per_second
        self._state.touch()

    def consume(
        self,
        group: str,
        pid: PartitionId,
        bytes_per_second: float | None = None,
        commit_seconds: float = COMMIT_SECONDS,
    ) -> None:
        """Read on from the group's commit, or else from the end. With no rate, it keeps up with the writes."""
        readers = self._groups.setdefault(group, _Group()).readers
        place = self._place(pid, readers[pid]) if pid in readers else self._end(pid)
        readers[pid] = _Reader(place, self._now(), bytes_per_second, commit_seconds)
        self._groups[group].has_members = True

    def commit(self, group: str, pid: PartitionId, offset: int) -> None:
        """As an offset reset does: the group has no members, and its commit stays there."""
        found = self._groups.setdefault(group, _Group())
        found.readers[pid] = _Reader(offset * self._log(pid).record_bytes, self._now(), 0)
        found.has_members = False

    def delete_oldest(self, pid: PartitionId, size: int) -> None:
        """As retention does."""
        self._settle(pid).deleted += self._shrink(pid, size)

    def compact(self, pid: PartitionId, size: int) -> None:
        """Take away so many bytes, and no offset."""
        self._settle(pid).cleaned += self._shrink(pid, size)

    # What a client can ask

    def logs(self, snapshot: Snapshot) -> Logs:
        states = {}
        for pid, leader in self._answered(snapshot).items():
            log = self._log(pid)
            local = log.offset(self._start(pid))
            start = 0 if self._state.topics[pid.topic].tiered else local
            states[pid] = LogState(leader, start, local, log.offset(self._end(pid)), self._state[pid].size)
        return Logs(self._now(), states)

    def first_records(self, snapshot: Snapshot, since: float) -> dict[PartitionId, Stamp | None]:
        found: dict[PartitionId, Stamp | None] = {}
        for pid, state in self.logs(snapshot).states.items():
            log, error = self._log(pid), self.timestamp_errors.get(pid.topic, 0)
            offset = max(state.start, log.offset(self._end_at(pid, since - error)))
            at = self._time_of(pid, (offset + 1) * log.record_bytes) if offset < state.end else None
            found[pid] = None if at is None else Stamp(offset, at + error)
        return found

    def groups(self) -> dict[str, Group]:
        if any(self._leader(p) is None for p in self._state.partitions.get(OFFSETS_TOPIC, {}).values()):
            raise Unreachable(f"Cannot list every group: part of {OFFSETS_TOPIC} has no leader that answers.")
        if hidden := self.hidden_groups & self._groups.keys():
            raise Denied(f"Cannot read commits: {lacking_on_groups(hidden)}.")
        return {
            name: Group(
                {pid: self._log(pid).offset(self._place(pid, reader)) for pid, reader in group.readers.items()},
                group.has_members,
            )
            for name, group in self._groups.items()
            if group.readers
        }

    def _go_on(self, partition: Partition) -> None:
        pid, size, written, read = partition.id, partition.size, partition.bytes_in or 0, partition.bytes_out or 0
        if size == 0:  # there is nothing for retention to take
            self._state.inflow[pid] = written
        elif written:
            self._state.steady[pid] = written
        backlog = read * PAST  # so that a reader at its own pace does not reach the end
        end = backlog + written * PAST + (size or 0)
        self._logs[pid] = _Log(_record_bytes(size), [(-PAST, end - written * PAST), (0, end)], end - (size or 0))
        following = min(int(read // written), MOST_FOLLOWING) if written else 0
        readers = [_Reader(end, 0) for _ in range(following)]
        if rest := read - following * written:
            readers.append(_Reader(0, 0, rest))
        for n, reader in enumerate(readers, 1):
            self._groups.setdefault(f"{pid.topic}-readers-{n}", _Group()).readers[pid] = reader

    def _forget(self, topic: str) -> None:
        self._logs = {pid: log for pid, log in self._logs.items() if pid.topic != topic}
        for group in self._groups.values():
            group.readers = {pid: reader for pid, reader in group.readers.items() if pid.topic != topic}

    def _answered(self, snapshot: Snapshot) -> dict[PartitionId, int]:
        return {
            given.id: leader
            for given in snapshot.partitions
            if (true := self._state.find(given.id))
            and (leader := self._leader(true)) is not None
            and leader == given.leader
            and leader not in snapshot.down
        }

    def _leader(self, partition: Partition) -> int | None:
        leader = partition.leader
        return leader if isinstance(leader, int) and self._state.nodes[leader].phase == "up" else None

    def _log(self, pid: PartitionId) -> _Log:
        """What it holds before anything is known of its traffic is old."""
        if pid not in self._logs:
            size = self._state[pid].size or 0
            self._logs[pid] = _Log(_record_bytes(size), [(-2 * PAST, 0), (-PAST, size), (self._now(), size)], 0)
        return self._logs[pid]

    def _start(self, pid: PartitionId) -> float:
        log = self._log(pid)
        return log.deleted + self._state.steady.get(pid, 0) * (self._now() - log.history[-1][0])

    def _end(self, pid: PartitionId) -> float:
        return self._start(pid) + self._log(pid).cleaned + (self._state[pid].size or 0)

    def _settle(self, pid: PartitionId) -> _Log:
        """Bring its history up to now, before the way in which it is written changes."""
        log, start, end = self._log(pid), self._start(pid), self._end(pid)
        log.deleted = start
        log.history.append((self._now(), end))
        return log

    def _shrink(self, pid: PartitionId, size: int) -> int:
        state, partition = self._state, self._state[pid]
        size = min(size, partition.size or 0)
        state.put(structs.replace(partition, size=(partition.size or 0) - size))
        for b in partition.isr or ():
            state.write(pid, b, -size)
        return size

    def _history(self, pid: PartitionId) -> list[tuple[float, float]]:
        return [*self._log(pid).history, (self._now(), self._end(pid))]

    def _end_at(self, pid: PartitionId, time: float) -> float:
        return _between(self._history(pid), time)

    def _time_of(self, pid: PartitionId, place: float) -> float:
        """When the end reached this place."""
        return _between([(end, time) for time, end in self._history(pid)], place - 1e-3)

    def _place(self, pid: PartitionId, reader: _Reader) -> float:
        """Of its last commit."""
        seconds = (self._now() - reader.since) // reader.commit_seconds * reader.commit_seconds
        if not seconds:
            return reader.place
        end = self._end_at(pid, reader.since + seconds)
        return end if reader.rate is None else min(end, reader.place + reader.rate * seconds)


def _record_bytes(size: int | None) -> float:
    """Such that the log holds whole records."""
    return size / max(1, round(size / RECORD_BYTES)) if size else RECORD_BYTES


def _between(points: list[tuple[float, float]], x: float) -> float:
    """On the line through these points, which rise in x. It is level beyond both ends."""
    n = bisect_right(points, x, key=lambda point: point[0])
    if n in (0, len(points)):
        return points[max(0, n - 1)][1]
    (x0, y0), (x1, y1) = points[n - 1 : n + 1]
    return y0 + (y1 - y0) * (x - x0) / (x1 - x0)
