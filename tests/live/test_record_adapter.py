"""What only the Kafka adapter meets in the record's topic: other writers, the cleaner, and brokers that hang."""

import os
import signal
from contextlib import closing

import pytest
from kafka import KafkaProducer, TopicPartition
from kafka.protocol.producer import ProduceRequest
from kafka.record import MemoryRecordsBuilder

from rackwise.cluster.kafka.record import parse_batches
from rackwise.cluster.kafka.wire import Wire
from rackwise.model.connection import Connection
from rackwise.model.errors import Unreachable, Unsupported
from rackwise.model.record import RECORD_TOPIC
from tests.support.stage import LiveStage

NOT_LEADER = 6


@pytest.fixture
def live(kafka):
    made = LiveStage(kafka, Connection((kafka.address(1),)))  # not through a broker that is to hang
    with closing(made.cluster):
        yield made


@pytest.mark.live
def test_a_read_at_the_end_costs_two_requests_and_skips_what_is_not_ours(live, kafka, monkeypatch):
    live.record((1, 2), cleanup_policy="delete")  # a compacted topic takes no message without a key
    live.cluster.append_record([(b"a", b"1"), (b"b", b"2")])
    with closing(KafkaProducer(bootstrap_servers=kafka.bootstrap, acks="all")) as producer:
        producer.send(RECORD_TOPIC, b"no key").get(60)
    live.cluster.append_record([(b"c", b"3")])
    kafka.admin().delete_records({TopicPartition(RECORD_TOPIC, 0): 1})
    log = live.cluster.read_record(0)
    assert (log.messages, log.end) == (((1, b"b", b"2"), (3, b"c", b"3")), 4)

    real, sent = Wire.send, []
    monkeypatch.setattr(Wire, "send", lambda *given: sent.append(type(given[2]).__name__) or real(*given))
    assert live.cluster.read_record(4).messages == ()
    assert sent == ["MetadataRequest", "FetchRequest"]


@pytest.mark.live
def test_a_read_passes_over_what_the_cleaner_has_removed(live):
    live.record((1,), segment_ms="1")

    def compacted():
        last = live.cluster.append_record([(b"kept", b"1"), (b"a", b"1"), (b"a", b"2")])
        log = live.cluster.read_record(0)
        assert log.end == last + 3 and log.messages[-1] == (last + 2, b"a", b"2")
        return log.messages[0].offset > 0

    live.until(compacted)


@pytest.mark.live
def test_a_compression_that_cannot_be_read_is_named(live, monkeypatch):
    monkeypatch.setattr("kafka.codec.has_zstd", lambda: False)
    live.record((1,), compression_type="zstd")
    live.cluster.append_record([(b"a", b"1")])
    with pytest.raises(Unsupported, match=r"zstd.*Set its compression\.type to producer"):
        live.cluster.read_record(0)


@pytest.mark.live
def test_a_hung_follower_leaves_a_write_in_doubt_and_a_hung_leader_fails_both_calls(live, kafka, monkeypatch):
    monkeypatch.setattr("rackwise.cluster.kafka.record.RECORD_SECONDS", 1.0)  # sooner than a broker is fenced
    live.record((5, 6))
    os.kill(kafka.pid(6), signal.SIGSTOP)
    with pytest.raises(Unreachable, match=r"in doubt|in time"):
        live.cluster.append_record([(b"a", b"1")])
    assert live.log_when(lambda log: log.end).messages == ((0, b"a", b"1"),)

    os.kill(kafka.pid(5), signal.SIGSTOP)
    for call in (lambda: live.cluster.read_record(0), lambda: live.cluster.append_record([(b"a", b"2")])):
        with pytest.raises(Unreachable, match=r"in time|no leader"):
            call()


@pytest.mark.live
@pytest.mark.parametrize(("offset", "attempts"), [(-1, 2), (0, 1)], ids=["before writing", "after writing"])
def test_a_write_is_sent_again_only_if_its_leader_was_deposed_before_writing(live, monkeypatch, offset, attempts):
    live.record((1,))
    real, sent = Wire.send, []

    def deposed(wire, to, request, seconds=None):
        response = real(wire, to, request, seconds)
        if isinstance(request, ProduceRequest):
            sent.append(request)
            answer = response.responses[0].partition_responses[0]
            answer.error_code, answer.base_offset = NOT_LEADER, offset
        return response

    monkeypatch.setattr(Wire, "send", deposed)
    with pytest.raises(Unreachable):
        live.cluster.append_record([(b"a", b"1")])
    assert len(sent) == attempts


def test_a_control_batch_is_passed_over_and_a_batch_that_is_cut_short_is_left_for_the_next_fetch():
    def batch(offset, attributes=0):
        builder = MemoryRecordsBuilder(2, 0, 1000)
        builder.append(0, b"key", b"value")
        builder.close()
        whole = builder.buffer()
        return offset.to_bytes(8) + whole[8:21] + attributes.to_bytes(2) + whole[23:]

    records = batch(3) + batch(7, attributes=0x30) + batch(8)[:-1]
    assert parse_batches(records, 1) == ([(3, b"key", b"value")], 8)
