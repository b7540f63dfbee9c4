"""A producer that shows whether writes survive: it never retries, counts what Kafka answers, and reads it all back."""

import threading
import time
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Self

from kafka import KafkaConsumer, KafkaProducer, TopicPartition
from kafka.errors import KafkaError, NotEnoughReplicasAfterAppendError, NotEnoughReplicasError

from rackwise.cluster.kafka import wire  # noqa: F401 - keeps kafka-python's log quiet
from rackwise.model.snapshot import PartitionId

READ_BACK_SECONDS = 60


@dataclass
class CheckedProducer:
    """Writes to each partition in turn, with acks=all, for as long as it is entered."""

    bootstrap: str
    partitions: Sequence[PartitionId]
    per_second: float = 50
    acknowledged: set[bytes] = field(default_factory=set)
    errors: Counter[type[BaseException]] = field(default_factory=Counter)

    def __enter__(self) -> Self:
        self._stop = threading.Event()
        self._producer = KafkaProducer(
            bootstrap_servers=self.bootstrap,
            acks="all",
            retries=0,
            enable_idempotence=False,
            max_block_ms=10_000,
            request_timeout_ms=10_000,
        )
        self._thread = threading.Thread(target=self._write, name="traffic", daemon=True)
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._stop.set()
        self._thread.join()
        self._producer.close(timeout=15)

    @property
    def not_enough_replicas(self) -> int:
        """Writes that no retry would have saved. A change of leader costs a client one retry, and is not counted."""
        return self.errors[NotEnoughReplicasError] + self.errors[NotEnoughReplicasAfterAppendError]

    def lost(self) -> set[bytes]:
        """The acknowledged records that cannot be read."""
        missing = set(self.acknowledged)
        # Checksums would take a second for every 6 MB in the topic, and the records are compared whole anyway.
        consumer = KafkaConsumer(bootstrap_servers=self.bootstrap, auto_offset_reset="earliest", check_crcs=False)
        try:
            consumer.assign([TopicPartition(*partition) for partition in set(self.partitions)])
            deadline = time.monotonic() + READ_BACK_SECONDS
            while missing and time.monotonic() < deadline:
                for records in consumer.poll(timeout_ms=500, max_records=10_000).values():
                    missing.difference_update(record.value for record in records)
        finally:
            consumer.close()
        return missing

    def _write(self) -> None:
        serial = 0
        while not self._stop.wait(1 / self.per_second):
            topic, partition = self.partitions[serial % len(self.partitions)]
            record = f"record {serial}".encode()
            serial += 1
            try:
                sent = self._producer.send(topic, record, partition=partition)
            except KafkaError as error:
                self._failed(error)
            else:
                sent.add_callback(partial(self._written, record)).add_errback(self._failed)

    def _written(self, record: bytes, _: object) -> None:
        self.acknowledged.add(record)

    def _failed(self, error: BaseException) -> None:
        self.errors[type(error)] += 1
