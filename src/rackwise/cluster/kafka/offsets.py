"""Where each log starts and ends, and what it held at a time. Only leaders tell, and no record is fetched.

Requests are of the last versions without tagged fields where those will do, which kafka-python handles twice as fast.
"""

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from itertools import groupby
from operator import itemgetter
from typing import Any

from kafka.protocol.admin import DescribeLogDirsRequest
from kafka.protocol.consumer import ListOffsetsRequest

from rackwise.cluster.acls import lacking
from rackwise.cluster.interface import Clock
from rackwise.cluster.kafka import codes
from rackwise.cluster.kafka.brokers import Brokers
from rackwise.model.errors import Denied, RackwiseError, Unreachable, Unsupported
from rackwise.model.offsets import Logs, LogState, Stamp
from rackwise.model.snapshot import PartitionId, Snapshot

_LATEST, _EARLIEST, _EARLIEST_LOCAL = -1, -2, -4
_PLAIN, _TIERED = {"min_version": 4, "max_version": 5}, {"min_version": 8}  # the first to know of local offsets
_CONSUMER, _ANY_EPOCH = -1, -1
# A search by time reads a little of each log from disk, or from remote storage, while it holds a request thread.
_SEARCHES_AT_ONCE, _TIERED_SEARCHES_AT_ONCE = 500, 10

Key = tuple[str, int]  # equal to a PartitionId, and quicker to make
Led = Mapping[int, Sequence[Key]]  # by leader, with each topic's partitions together


def read_logs(brokers: Brokers, snapshot: Snapshot, clock: Clock) -> Logs:
    """Four requests to each leader, and a fifth if it has tiered topics.

    Starts are read on both sides of the sizes, since a size says nothing if a segment was deleted in between.
    """
    leaders = _Leaders(brokers, snapshot)
    before = leaders.offsets(leaders.led, _EARLIEST_LOCAL)
    while True:  # ends and sizes must be of one moment, so after a wait for some broker they are read again
        answering, at = len(leaders.led), clock.now()
        ends, sizes = leaders.offsets(leaders.led, _LATEST), leaders.sizes()
        if len(leaders.led) == answering:
            break
    local = leaders.offsets(leaders.led, _EARLIEST_LOCAL)
    starts = local | leaders.offsets(leaders.only(tiered=True), _EARLIEST)
    states = {}
    for leader, partitions in leaders.led.items():
        for pid in partitions:
            if pid in ends and pid in local:
                size = sizes[leader].get(pid) if before.get(pid) == local[pid] else None
                states[pid] = LogState(leader, starts[pid][0], local[pid][0], ends[pid][0], size)
    return Logs(at, states)


def first_records(brokers: Brokers, snapshot: Snapshot, since: float) -> dict[PartitionId, Stamp | None]:
    leaders, found = _Leaders(brokers, snapshot), {}
    for tiered, at_once in ((False, _SEARCHES_AT_ONCE), (True, _TIERED_SEARCHES_AT_ONCE)):
        for batch in _batches(leaders.only(tiered), at_once):
            found.update(leaders.offsets(batch, max(0, round(since * 1000))))
    return {PartitionId(*key): Stamp(offset, ms / 1000) if offset >= 0 else None for key, (offset, ms) in found.items()}


def _batches(led: Led, size: int) -> Iterator[Led]:
    for first in range(0, max(map(len, led.values()), default=0), size):
        yield {leader: partitions[first : first + size] for leader, partitions in led.items()}


class _Leaders:
    """Asks all leaders at once. One that fails to answer is dropped from `led`, and so is waited for only once."""

    def __init__(self, brokers: Brokers, snapshot: Snapshot) -> None:
        brokers.metadata(())
        self._brokers = brokers
        self._tiered = {topic.name for topic in snapshot.topics if topic.tiered}
        led = defaultdict(list)
        for partition in snapshot.partitions:
            if isinstance(partition.leader, int) and partition.leader not in snapshot.down:
                led[partition.leader].append(partition.id)
        self.led = {leader: sorted(partitions) for leader, partitions in led.items()}

    def only(self, tiered: bool) -> Led:
        return {b: [pid for pid in own if (pid.topic in self._tiered) == tiered] for b, own in self.led.items()}

    def offsets(self, asked: Led, when: int) -> dict[Key, tuple[int, int]]:
        """Offsets and timestamps. `when` is a time in milliseconds, or one of Kafka's codes for a place."""
        requests = {b: self._request(own, when) for b, own in asked.items() if own and b in self.led}
        found, denied = {}, set()
        for response in self._ask(requests).values():
            for topic in response.topics:
                for p in topic.partitions:
                    if not p.error_code:
                        found[topic.name, p.partition_index] = p.offset, p.timestamp
                    elif p.error_code == codes.TOPIC_DENIED:
                        denied.add(topic.name)
        if denied:
            raise Denied(f"Cannot read offsets: {lacking('Describe', denied)}.")
        return found

    def sizes(self) -> dict[int, dict[Key, int]]:
        """By leader. There are none where the cluster does not describe log dirs."""
        requests = {b: DescribeLogDirsRequest(topics=_by_topic(own), max_version=1) for b, own in self.led.items()}
        try:
            responses = self._ask(requests)
        except Unsupported:
            return {b: {} for b in self.led}
        return {
            b: {
                (topic.name, p.partition_index): p.partition_size
                for log_dir in response.results
                for topic in log_dir.topics
                for p in topic.partitions
                if not p.is_future_key
            }
            for b, response in responses.items()
        }

    def _request(self, partitions: Collection[Key], when: int) -> Any:
        topics, versions = [], _PLAIN
        for topic, numbers in _by_topic(partitions):
            wanted = when
            if topic in self._tiered:
                versions = _TIERED
            elif when == _EARLIEST_LOCAL:
                wanted = _EARLIEST
            topics.append((topic, [(n, _ANY_EPOCH, wanted) for n in numbers]))
        return ListOffsetsRequest(
            replica_id=_CONSUMER,
            isolation_level=0,  # an open transaction's records have been written too
            topics=topics,
            timeout_ms=int(self._brokers.wire.request_seconds * 900),  # so that the broker gives up before we do
            **versions,
        )

    def _ask(self, requests: Mapping[int, Any]) -> dict[int, Any]:
        responses = {}
        for b, response in self._brokers.ask_each(requests).items():
            if isinstance(response, Unreachable):
                del self.led[b]
            elif isinstance(response, RackwiseError):
                raise response
            else:
                responses[b] = response
        return responses


def _by_topic(partitions: Collection[Key]) -> list[tuple[str, list[int]]]:
    return [(topic, [n for _, n in own]) for topic, own in groupby(partitions, itemgetter(0))]
