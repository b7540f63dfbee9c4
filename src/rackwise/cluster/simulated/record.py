"""The log of the record's one partition: what is written, and how much of it readers may see."""

from bisect import bisect_left
from collections.abc import Sequence
from operator import attrgetter

from rackwise.cluster.simulated.clock import VirtualClock
from rackwise.cluster.simulated.state import State
from rackwise.model.errors import Unreachable, Unsupported
from rackwise.model.record import LARGEST_BATCH, RECORD_PARTITION, RECORD_SECONDS, RECORD_TOPIC, Log, Message
from rackwise.model.snapshot import Partition, Topic

_OFFSET = attrgetter("offset")


class SimulatedRecord:
    def __init__(self, state: State, clock: VirtualClock) -> None:
        self._state, self._clock = state, clock
        self._topic: Topic | None = None  # whose log this is
        self._messages: list[Message] = []
        self._end = self._high_watermark = 0
        self._lost_until = 0.0

    # What a test arranges

    def compact(self, drop_tombstones: bool = False) -> None:
        """Keep the last message of each key. As in Kafka, what is above the high watermark is left alone."""
        self._partition()
        cut = bisect_left(self._messages, self._high_watermark, key=_OFFSET)
        last = {message.key: message for message in self._messages[:cut]}
        kept = [message for message in last.values() if message.value is not None or not drop_tombstones]
        self._messages[:cut] = sorted(kept, key=_OFFSET)

    def lose(self, seconds: float) -> None:
        """Nobody reaches this partition for so long, though the rest of the cluster is as it was."""
        self._lost_until = self._clock.now() + seconds

    # What a client does

    def read(self, start: int) -> Log | None:
        if self._partition() is None:
            return None
        partition = self._served()
        if self._replicated(partition):
            self._high_watermark = self._end
        first, last = (bisect_left(self._messages, offset, key=_OFFSET) for offset in (start, self._high_watermark))
        return Log(
            messages=tuple(self._messages[first:last]),
            end=self._high_watermark,
            topic_id=self._state.topics[RECORD_TOPIC].id,
            replicas=min(len(partition.origin), len(partition.target)),
            in_sync=len(partition.isr or ()),
        )

    def append(self, messages: Sequence[tuple[bytes, bytes | None]]) -> int:
        partition = self._served()
        if sum(len(key) + len(value or b"") for key, value in messages) > LARGEST_BATCH:
            raise Unsupported(f"Topic {RECORD_TOPIC} takes no more than {LARGEST_BATCH:,} bytes at once.")
        if len(partition.isr or ()) < min(self._state.min_isr(RECORD_TOPIC) or 1, len(partition.replicas)):
            raise Unreachable(f"Topic {RECORD_TOPIC} has too few in-sync replicas to take a write.")
        first, topic = self._end, self._topic
        self._messages += [Message(offset, key, value) for offset, (key, value) in enumerate(messages, first)]
        self._end += len(messages)

        def acknowledged() -> bool:
            now = self._partition()
            return now is not None and self._topic is topic and now.leader == partition.leader and self._replicated(now)

        if not self._replicated(partition):
            self._clock.sleep(RECORD_SECONDS, until=acknowledged)
            if not acknowledged():
                raise Unreachable(f"The replicas of topic {RECORD_TOPIC} did not acknowledge a write in time.")
        self._high_watermark = self._end
        return first

    def _partition(self) -> Partition | None:
        """Also notices that the topic has been deleted or made anew, and the log with it."""
        if (topic := self._state.topics.get(RECORD_TOPIC)) is not self._topic:
            self._topic, self._messages, self._end, self._high_watermark = topic, [], 0, 0
        return self._state.find(RECORD_PARTITION)

    def _served(self) -> Partition:
        partition = self._partition()
        if partition is None:
            raise Unreachable(f"Topic {RECORD_TOPIC} does not exist.")
        if not isinstance(partition.leader, int):
            raise Unreachable(f"Topic {RECORD_TOPIC} has no leader.")
        if self._state.nodes[partition.leader].phase != "up" or self._clock.now() < self._lost_until:
            self._clock.sleep(RECORD_SECONDS)
            raise Unreachable(f"The leader of topic {RECORD_TOPIC} did not answer in time.")
        return partition

    def _replicated(self, partition: Partition) -> bool:
        """An in-sync replica that has died holds back the high watermark until it is fenced."""
        return all(self._state.nodes[b].phase == "up" for b in partition.isr or ())
