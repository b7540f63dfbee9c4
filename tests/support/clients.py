"""Producers and consumers on real Kafka, each on a thread that does not outlive its block."""

import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from random import Random

from kafka import KafkaConsumer, KafkaProducer, OffsetAndMetadata, TopicPartition

TICK = 0.1


@contextmanager
def _in_background(work):
    """`work(stop, started)`. The block begins once it has started, and its failure is the test's."""
    stop, started = threading.Event(), threading.Event()
    with ThreadPoolExecutor(1) as pool:
        done = pool.submit(work, stop, started)
        done.add_done_callback(lambda _: started.set())
        try:
            assert started.wait(120), "a client did not start"
            yield
        finally:
            stop.set()
        done.result()


def writing(kafka, topic, records_a_tick, keys=None, transactional=False):
    """So many records to each partition, ten times a second. Gzip halves them. Every fifth transaction aborts."""

    def work(stop, started):
        random, options = Random(topic), {"transactional_id": topic} if transactional else {}
        producer = KafkaProducer(bootstrap_servers=kafka.bootstrap, compression_type="gzip", linger_ms=50, **options)
        with closing(producer):
            if transactional:
                producer.init_transactions()
            tick, began = 0, time.monotonic()
            while not stop.wait(max(0, began + tick * TICK - time.monotonic())):
                if transactional and tick % 5 == 0:
                    producer.begin_transaction()
                for partition, count in enumerate(records_a_tick):
                    for _ in range(count):
                        key = b"%d" % random.randrange(keys) if keys else None
                        producer.send(topic, random.randbytes(300).hex().encode(), key, partition=partition)
                tick += 1
                if transactional and tick % 5 == 0:
                    producer.flush()
                    producer.commit_transaction() if tick % 25 else producer.abort_transaction()
                if tick == 5:
                    producer.flush()
                    started.set()

    return _in_background(work)


def consuming(kafka, group, topic, **options):
    """A member of the group, which reads from the end and commits every 5 s, as clients do by default."""

    def work(stop, started):
        consumer = KafkaConsumer(topic, bootstrap_servers=kafka.bootstrap, group_id=group, check_crcs=False, **options)
        with closing(consumer):
            # Else it may join twice, and kafka-python never ends a second join during which a poll times out.
            consumer.partitions_for_topic(topic)
            while not stop.is_set():
                consumer.poll(timeout_ms=200)
                if consumer.assignment():
                    started.set()

    return _in_background(work)


def commit(kafka, group, pid, offset):
    """Without joining the group."""
    with closing(
        KafkaConsumer(bootstrap_servers=kafka.bootstrap, group_id=group, enable_auto_commit=False)
    ) as consumer:
        consumer.commit({TopicPartition(*pid): OffsetAndMetadata(offset, "", -1)})
