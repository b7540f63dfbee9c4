"""The record's one partition, through Fetch and Produce.

No consumer group, producer id or transaction is used, so Read and Write on the topic are the only ACLs. Each call asks
Metadata for the leader, and a fetch names that leader's epoch, so a broker that has been deposed does not answer it.
"""

import time
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeVar

from kafka.errors import CorruptRecordError, UnsupportedCodecError
from kafka.protocol.admin import ListPartitionReassignmentsRequest
from kafka.protocol.consumer import FetchRequest, ListOffsetsRequest
from kafka.protocol.producer import ProduceRequest
from kafka.record import MemoryRecords, MemoryRecordsBuilder

from rackwise.cluster.acls import lacking
from rackwise.cluster.kafka import codes
from rackwise.cluster.kafka.brokers import Brokers
from rackwise.model.errors import Denied, Unreachable, Unsupported
from rackwise.model.record import LARGEST_BATCH, RECORD_SECONDS, RECORD_TOPIC, Log, Message
from rackwise.model.snapshot import Replicas

Result = TypeVar("Result")
RETRY_PAUSE = 0.25  # for Metadata to learn of a new leader
_CONTROLLER_SECONDS = 1
_OUT_OF_RANGE = 1
# Corrupt (as a compacted topic calls a message that it will not take), too large, larger than a segment, a timestamp
# out of range, and invalid: asking again would get the same answer.
_REFUSALS = frozenset({2, 10, 18, 32, 87})
# Those, and: no such topic, no leader, not the leader, too few in-sync replicas, denied.
_BEFORE_WRITING = _REFUSALS | {codes.UNKNOWN_TOPIC, 5, 6, 19, codes.TOPIC_DENIED}
_EARLIEST, _LATEST = -2, -1
_ALL_REPLICAS = -1
_GZIP, _BATCH_FORMAT = 1, 2
_LAST_BY_NAME = 12  # later versions of Fetch and Produce name a topic by its id


class _TryAgain(Unreachable):
    """An answer that changed nothing, and that fresh Metadata may cure."""


class _Leader(NamedTuple):
    address: str
    epoch: int
    topic_id: Any  # a UUID; None where topics have none
    replicas: Replicas
    isr: Replicas


class RecordClient:
    def __init__(self, brokers: Brokers) -> None:
        self._brokers, self._wire = brokers, brokers.wire
        self._known_factor: tuple[object, int] = None, 0  # a state of the partition, and its factor in that state

    def read(self, start: int) -> Log | None:
        return self._at_most_twice(lambda: self._read(start))

    def append(self, messages: Sequence[tuple[bytes, bytes | None]]) -> int:
        batch = _batch(messages)
        return self._at_most_twice(lambda: self._produce(batch))

    def _at_most_twice(self, attempt: Callable[[], Result]) -> Result:
        with self._wire.within(RECORD_SECONDS):
            try:
                return attempt()
            except _TryAgain:
                if self._wire.patience(RECORD_SECONDS) < 2 * RETRY_PAUSE:
                    raise
            time.sleep(RETRY_PAUSE)
            return attempt()

    def _find_leader(self, operation: str) -> _Leader | None:
        (topic,) = self._brokers.metadata([RECORD_TOPIC]).topics
        if topic.error_code == codes.UNKNOWN_TOPIC:
            return None
        _require(topic.error_code, operation)
        partition = next((p for p in topic.partitions if p.partition_index == 0), None)
        if partition is None or (address := self._brokers.addresses.get(partition.leader_id)) is None:
            raise _TryAgain(f"Topic {RECORD_TOPIC} has no leader.")
        replicas, isr = tuple(partition.replica_nodes), tuple(partition.isr_nodes)
        return _Leader(address, partition.leader_epoch, topic.topic_id, replicas, isr)

    def _produce(self, batch: bytes) -> int:
        if (leader := self._find_leader("Write")) is None:
            raise _TryAgain(f"Topic {RECORD_TOPIC} does not exist.")
        request = ProduceRequest(
            transactional_id=None,
            acks=_ALL_REPLICAS,
            timeout_ms=int(self._wire.patience(RECORD_SECONDS) * 900),  # so that the broker gives up before we do
            topic_data=[ProduceRequest.TopicProduceData(name=RECORD_TOPIC, partition_data=[(0, batch)])],
            max_version=_LAST_BY_NAME,
        )
        answer = self._send(leader, request).responses[0].partition_responses[0]
        # A leader that is deposed while it waits for its followers gives the same error as one that was deposed
        # before. Only the offset shows that it has written the batch, which may yet survive.
        if answer.error_code and (answer.base_offset >= 0 or answer.error_code not in _BEFORE_WRITING):
            raise Unreachable(f"A write to topic {RECORD_TOPIC} is in doubt: {codes.describe(answer.error_code)}.")
        _require(answer.error_code, "Write")
        return int(answer.base_offset)

    def _read(self, start: int) -> Log | None:
        if (leader := self._find_leader("Read")) is None:
            return None
        messages, end = self._messages(leader, start)
        return Log(
            messages=tuple(messages),
            end=end,
            topic_id=str(leader.topic_id) if leader.topic_id else None,
            replicas=self._factor(leader),
            in_sync=len(leader.isr),
        )

    def _messages(self, leader: _Leader, start: int) -> tuple[list[Message], int]:
        """Those up to the high watermark, as the first fetch finds it, and the offset at which to read on."""
        position, answer = start, self._fetch(leader, start)
        if answer.error_code == _OUT_OF_RANGE:
            if (end := self._offset(leader, _LATEST)) < start:
                return [], end
            position = max(start, self._offset(leader, _EARLIEST))
            answer = self._fetch(leader, position)
        _require(answer.error_code, "Read")
        if (end := answer.high_watermark) < position:  # the log is longer, or the offset would be out of range
            raise _TryAgain(f"The new leader of topic {RECORD_TOPIC} does not yet know how much of it is replicated.")
        messages: list[Message] = []
        while position < end:
            found, reached = parse_batches(answer.records or b"", position)
            if reached == position:
                raise _TryAgain(f"The leader of topic {RECORD_TOPIC} gave nothing at offset {position}.")
            messages += found
            if (position := reached) < end:
                with self._wire.within(RECORD_SECONDS):  # a long log takes what it takes, so long as it keeps coming
                    answer = self._fetch(leader, position)
                _require(answer.error_code, "Read")
        return messages, position

    def _fetch(self, leader: _Leader, offset: int) -> Any:
        wanted = FetchRequest.FetchTopic.FetchPartition(
            partition=0, current_leader_epoch=leader.epoch, fetch_offset=offset, partition_max_bytes=LARGEST_BATCH
        )
        request = FetchRequest(
            max_wait_ms=0,
            min_bytes=0,
            topics=[FetchRequest.FetchTopic(topic=RECORD_TOPIC, topic_id=leader.topic_id, partitions=[wanted])],
            forgotten_topics_data=[],
            # By id where there is one, so that the messages cannot be those of a later topic with the same name.
            max_version=_LAST_BY_NAME + 1 if leader.topic_id else _LAST_BY_NAME,
        )
        response = self._send(leader, request)
        _require(response.error_code, "Read")
        if not response.responses:
            raise _TryAgain(f"A quota holds back reads of topic {RECORD_TOPIC}.")
        return response.responses[0].partitions[0]

    def _offset(self, leader: _Leader, which: int) -> int:
        topic = ListOffsetsRequest.ListOffsetsTopic
        wanted = topic.ListOffsetsPartition(partition_index=0, current_leader_epoch=leader.epoch, timestamp=which)
        request = ListOffsetsRequest(
            replica_id=-1, isolation_level=0, topics=[topic(name=RECORD_TOPIC, partitions=[wanted])], max_version=7
        )
        answer = self._send(leader, request).topics[0].partitions[0]
        _require(answer.error_code, "Read")
        return int(answer.offset)

    def _factor(self, leader: _Leader) -> int:
        """Metadata shows a moving partition as one with more replicas, not all of them in sync.

        Only the controller can tell the two apart, and it is asked once for each such state. Without its answer, the
        longer list counts, by which the record looks less safe than it may be.
        """
        listed = len(leader.replicas)
        if len(leader.isr) == listed:
            return listed
        if self._known_factor[0] != leader:
            request = ListPartitionReassignmentsRequest(
                timeout_ms=_CONTROLLER_SECONDS * 900, topics=[(RECORD_TOPIC, [0])]
            )
            controller = self._brokers.addresses.get(self._brokers.controller, leader.address)
            try:
                with self._wire.within(_CONTROLLER_SECONDS):
                    response = self._wire.send(controller, request)
            except (Unreachable, Unsupported):
                return listed
            if response.error_code:
                return listed
            factors = [
                len(move.replicas) - max(len(move.adding_replicas), len(move.removing_replicas))
                for topic in response.topics
                for move in topic.partitions
            ]
            self._known_factor = leader, min(factors, default=listed)
        return self._known_factor[1]

    def _send(self, leader: _Leader, request: Any) -> Any:
        try:
            return self._wire.send(leader.address, request)
        except Unreachable as error:
            raise Unreachable(f"Cannot reach the leader of topic {RECORD_TOPIC}: {error}.") from None


def _require(code: int, operation: str) -> None:
    if not code:
        return
    problem = f"Cannot {operation.lower()} topic {RECORD_TOPIC}"
    if code == codes.TOPIC_DENIED:
        raise Denied(f"{problem}: {lacking(operation, [RECORD_TOPIC])}.")
    failure = Unsupported if code in _REFUSALS else _TryAgain
    raise failure(f"{problem}: Kafka answered {codes.describe(code)}.")


def _batch(messages: Sequence[tuple[bytes, bytes | None]]) -> bytes:
    builder = MemoryRecordsBuilder(_BATCH_FORMAT, _GZIP, batch_size=LARGEST_BATCH)
    now = int(time.time() * 1000)
    for key, value in messages:
        if builder.append(now, key, value) is None or builder.size_in_bytes() > LARGEST_BATCH:
            raise Unsupported(f"Topic {RECORD_TOPIC} takes no more than {LARGEST_BATCH:,} bytes at once.")
    builder.close()
    return bytes(builder.buffer())


def parse_batches(records: bytes, position: int) -> tuple[list[Message], int]:
    """The messages from `position` on, and the offset after the last whole batch, which compaction may have emptied."""
    messages: list[Message] = []
    reached = position
    try:
        for batch in MemoryRecords(records):
            if batch.magic < _BATCH_FORMAT:
                raise Unsupported(f"Topic {RECORD_TOPIC} is stored in a message format from before Kafka 0.11.")
            if not batch.is_control_batch:
                keyed = (Message(m.offset, m.key, m.value) for m in batch if m.key is not None)
                messages += (message for message in keyed if message.offset >= position)
            reached = max(reached, batch.next_offset)
    except UnsupportedCodecError as error:
        raise Unsupported(
            f"Topic {RECORD_TOPIC} holds messages in a compression that cannot be read here ({error.args[0]}). Set its "
            "compression.type to producer, and install the Python library for those that it has."
        ) from None
    except CorruptRecordError:
        raise Unsupported(f"Topic {RECORD_TOPIC} holds a corrupt batch after offset {reached}.") from None
    return messages, reached
