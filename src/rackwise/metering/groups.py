"""Every group's readers, and what they add up to on each partition."""

import math
from collections import defaultdict
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field

from rackwise.metering.reads import SLOWEST_COMMIT_SECONDS, Reader
from rackwise.metering.writes import Writes
from rackwise.model.offsets import Group
from rackwise.model.snapshot import PartitionId


@dataclass
class Demand:
    fan_out: dict[PartitionId, float] = field(default_factory=lambda: defaultdict(float))  # times that a write is read
    backlog: dict[PartitionId, float] = field(default_factory=lambda: defaultdict(float))  # old offsets read a second
    catching_up: set[str] = field(default_factory=set)
    stalled: set[str] = field(default_factory=set)  # with members, and behind, but not seen to advance at all


class Groups:
    """It is given only whole lists of groups, so a reader that appears is new, and one that is absent has gone."""

    def __init__(self, memory: float) -> None:
        self._memory = memory
        self._readers: dict[str, dict[PartitionId, Reader]] = {}
        self._with_members: set[str] = set()
        self._seconds = 0.0  # fades as a reader's does
        self.first_at: float | None = None
        self.last_at = 0.0

    def add(self, groups: Mapping[str, Group], logs: Mapping[PartitionId, Writes], now: float) -> None:
        if self.first_at is None:
            self.first_at = self.last_at = now
        self._seconds = self._seconds * math.exp((self.last_at - now) / self._memory) + now - self.last_at
        self.last_at = now
        self._with_members = {name for name, group in groups.items() if group.has_members}
        self._readers = {
            name: self._advanced(self._readers.get(name, {}), group, logs, now) for name, group in groups.items()
        }

    def forget(self, topics: Collection[str]) -> None:
        for name, readers in self._readers.items():
            self._readers[name] = {pid: reader for pid, reader in readers.items() if pid.topic not in topics}

    def demand(self, logs: Mapping[PartitionId, Writes], steady: bool) -> Demand:
        """With `steady`, whoever reads at all reads each write once, as it must in the long run."""
        demand = Demand()
        for name, readers in self._readers.items():
            last = max((r.advanced_at for r in readers.values() if r.advanced_at is not None), default=-math.inf)
            active = name in self._with_members or self.last_at - last <= SLOWEST_COMMIT_SECONDS
            for pid, reader in readers.items():
                part, backlog = reader.pace(active)
                if not part:
                    if active and last == -math.inf:
                        demand.stalled.add(name)
                elif steady:
                    demand.fan_out[pid] += 1
                elif watched := min(self._seconds, logs[pid].seconds):
                    present = min(1.0, reader.seconds / watched)
                    demand.fan_out[pid] += part * present
                    if backlog:
                        demand.backlog[pid] += backlog * present
                        demand.catching_up.add(name)
        return demand

    def _advanced(
        self, known: Mapping[PartitionId, Reader], group: Group, logs: Mapping[PartitionId, Writes], now: float
    ) -> dict[PartitionId, Reader]:
        readers = {}
        for pid, commit in group.commits.items():
            reader, writes = known.get(pid), logs.get(pid)
            if writes is not None and writes.at == now:
                if reader is None:
                    reader = Reader(commit, writes.log.end, now)
                else:
                    reader.add(commit, writes.log.end, now, writes.offsets_per_second, self._memory)
            if reader is not None:
                readers[pid] = reader
        return readers
