"""What a broker has yet to copy, and the throttles that hold it to a rate.

Its own follower rate is the one cap on the total, and can be set only while it is up. Until that has been read back,
the leaders are throttled instead, each to its part of the rate. They are then let go, since in-sync followers spend a
leader's quota too. A partition is throttled only while it is behind on this broker and not short of in-sync replicas.
"""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from functools import partial
from itertools import accumulate

from rackwise.control.broker.leaders import partitions_on
from rackwise.control.broker.settings import resource_of
from rackwise.control.overrides import Slot, Wanted, entries, exactly
from rackwise.control.throttles import FOLLOWER_LIST, FOLLOWER_RATE, LEADER_LIST, LEADER_RATE, LONGEST_LIST
from rackwise.model.admin import Resource
from rackwise.model.record import RECORD_TOPIC
from rackwise.model.snapshot import Partition, PartitionId, Snapshot


@dataclass(frozen=True)
class Backlog:
    """How far a broker is from whole."""

    partitions: int = 0  # that it holds
    bytes: int = 0  # of those, at their leaders
    copied: int = 0
    in_sync: tuple[Partition, ...] = ()
    throttled: tuple[Partition, ...] = ()  # behind, with enough in-sync replicas elsewhere
    short: tuple[Partition, ...] = ()  # behind, and refusing writes until this broker has caught up
    stuck: Mapping[PartitionId, str] = field(default_factory=dict)  # behind, and not to be mended by waiting

    @property
    def behind(self) -> int:
        return len(self.throttled) + len(self.short) + len(self.stuck)

    def worth_waiting(self, away: bool) -> bool:
        """A broker that is down may yet bring a leaderless partition back."""
        return bool(self.throttled or self.short or (self.stuck and away))


def backlog(snapshot: Snapshot, broker: int) -> Backlog:
    """A broker that is down is taken to hold nothing, and a partition whose min ISR is unknown to be short."""
    partitions, copied, stuck = partitions_on(snapshot, [broker]), 0, {}
    throttled: list[Partition] = []
    short: list[Partition] = []
    done: list[Partition] = []
    for partition in partitions:
        in_sync, size = snapshot.live_isr(partition), partition.size or 0
        if broker in in_sync:
            copied += size
            done.append(partition)
        elif not in_sync:
            stuck[partition.id] = "it has no leader to copy from"
        elif broker in partition.offline:
            stuck[partition.id] = "its log dir has failed"
        else:
            copied += min(partition.sizes[partition.replicas.index(broker)] or 0, size) if partition.sizes else 0
            need = snapshot.need(partition)
            (short if need is None or len(in_sync) < need else throttled).append(partition)
    total = sum(partition.size or 0 for partition in partitions)
    return Backlog(len(partitions), total, copied, tuple(done), tuple(throttled), tuple(short), stuck)


def throttles_for(found: Backlog, broker: int, rate: int, snapshot: Snapshot, own_rate_set: bool) -> dict[Slot, Wanted]:
    if not found.throttled:
        return {}
    wanted = {(resource_of(broker), FOLLOWER_RATE): exactly(str(rate))}
    spared = [(each, broker) for each in (*found.short, *found.in_sync)]
    wanted |= _lists(FOLLOWER_LIST, [(each, broker) for each in found.throttled], spared)
    if not own_rate_set:
        senders = [(each, b) for each in found.throttled for b in snapshot.live_isr(each)]
        part = exactly(str(max(rate // len({each.leader for each in found.throttled}), 1)))
        wanted |= {(resource_of(b), LEADER_RATE): part for _, b in senders}
        wanted |= _lists(LEADER_LIST, senders, [(each, b) for each in found.short for b in each.replicas])
    return dict(sorted(wanted.items()))


def unlisted(found: Backlog, broker: int) -> dict[str, int]:
    """By topic, how many partitions do not fit on its list of throttled followers."""
    listed = _entries((each, broker) for each in found.throttled)
    return {topic: n for topic, ours in listed.items() if (n := len(ours) - len(_fitting(ours)))}


def _lists(
    key: str, throttled: Iterable[tuple[Partition, int]], spared: Iterable[tuple[Partition, int]]
) -> dict[Slot, Wanted]:
    listed, exempt = _entries(throttled), _entries(spared)
    return {
        (Resource("topic", topic), key): partial(_list, _fitting(listed.get(topic, [])), set(exempt.get(topic, ())))
        for topic in listed | exempt
    }


def _entries(replicas: Iterable[tuple[Partition, int]]) -> dict[str, list[str]]:
    """By topic. The record's is small, and credentials may lack the right to its configs."""
    found: dict[str, list[str]] = {}
    for partition, b in replicas:
        if partition.topic != RECORD_TOPIC:
            found.setdefault(partition.topic, []).append(f"{partition.partition}:{b}")
    return found


def _fitting(listed: list[str]) -> list[str]:
    return listed[: sum(length <= LONGEST_LIST for length in accumulate(len(entry) + 1 for entry in listed))]


def _list(ours: list[str], exempt: set[str], original: str | None) -> str | None:
    """Our rates would bring to life whatever is on an operator's list, so that is narrowed where it must be."""
    theirs = entries(original)
    if theirs == ["*"] and not exempt:
        return original
    listed = list(dict.fromkeys([*(each for each in theirs if each not in exempt and each != "*"), *ours]))
    return original if listed == theirs else ",".join(listed) or None
