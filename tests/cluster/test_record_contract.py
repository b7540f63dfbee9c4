"""What a run may assume of the record's topic. Each test runs on Kafka and on the simulation."""

import random

import pytest

from rackwise.model.admin import Resource, same_value
from rackwise.model.errors import Unreachable, Unsupported
from rackwise.model.record import LARGEST_BATCH, RECORD_CONFIGS, RECORD_PARTITION, RECORD_TOPIC


def noise(size):
    return random.Random(size).randbytes(size)


def test_the_record_is_read_from_any_offset_and_starts_anew_with_its_topic(stage):
    cluster = stage.cluster
    assert cluster.read_record(0) is None
    with pytest.raises(Unreachable, match="does not exist"):
        cluster.append_record([(b"a", b"1")])
    assert cluster.rights([RECORD_TOPIC, "absent"]).topics.keys() == {RECORD_TOPIC}
    assert {"Read", "Write", "Create"} <= cluster.rights([RECORD_TOPIC]).topics[RECORD_TOPIC]
    assert RECORD_TOPIC not in cluster.snapshot().topic

    empty = stage.record((2, 3, 1))
    assert (empty.messages, empty.end, empty.replicas) == ((), 0, 3)
    assert empty.topic_id == cluster.snapshot().topic[RECORD_TOPIC].id is not None
    topic = Resource("topic", RECORD_TOPIC)
    settings = cluster.configs([topic])[topic]
    assert [key for key, value in RECORD_CONFIGS.items() if not same_value(settings[key], value)] == []

    assert cluster.append_record([(b"a", b"1" * 1000), (b"b", b""), (b"a", None)]) == 0
    assert cluster.append_record([(b"c", b"\xff")]) == 3
    written = ((0, b"a", b"1" * 1000), (1, b"b", b""), (2, b"a", None), (3, b"c", b"\xff"))
    for start in (0, 1, 3, 4, 5, 1000):
        log = cluster.read_record(start)
        assert (log.messages, log.end) == (written[start:], 4)

    assert cluster.delete_topic(RECORD_TOPIC) is None
    stage.until(lambda: cluster.read_record(0) is None)
    stage.until(lambda: cluster.create_topic(RECORD_TOPIC, [(4,)], RECORD_CONFIGS) is None)
    anew = stage.log_when(lambda log: log.topic_id != empty.topic_id, start=4)
    assert (anew.messages, anew.end, anew.replicas) == ((), 0, 1)
    assert cluster.append_record([(b"d", b"1")]) == 0


def test_a_long_record_is_read_whole_and_keeps_its_old_factor_while_it_grows(stage):
    stage.record((1,))
    values = [noise(900_000 + n) for n in range(4)]
    assert [stage.cluster.append_record([(b"%d" % n, value)]) for n, value in enumerate(values)] == [0, 1, 2, 3]
    with pytest.raises(Unsupported, match="no more than 1,048,576 bytes"):
        stage.cluster.append_record([(b"a", noise(LARGEST_BATCH // 2))] * 2)
    assert [message.value for message in stage.cluster.read_record(0).messages] == values

    stage.hold_back(RECORD_PARTITION, 4)
    assert stage.cluster.reassign({RECORD_PARTITION: (1, 4)}) == {}
    stage.partition_when(RECORD_PARTITION, lambda p: p.moving)
    log = stage.cluster.read_record(4)
    assert (log.replicas, log.in_sync) == (1, 1)


def test_the_record_outlives_its_leader_and_says_when_it_is_short_or_offline(stage):
    cluster, topic = stage.cluster, Resource("topic", RECORD_TOPIC)
    stage.record((4, 3))
    cluster.append_record([(b"a", b"1")])
    stage.stop(4)
    short = stage.log_when(lambda log: log.in_sync == 1 and log.end == 1)
    assert (short.messages, short.replicas) == (((0, b"a", b"1"),), 2)
    assert cluster.append_record([(b"a", b"2")]) == 1

    assert cluster.alter_configs({topic: {"min.insync.replicas": "2"}}) == {}

    def refused():
        try:
            cluster.append_record([(b"a", b"3")])
        except Unreachable:
            return True

    stage.until(refused)
    stage.stop(3)
    for call in (lambda: cluster.read_record(0), lambda: cluster.append_record([(b"a", b"4")])):
        with pytest.raises(Unreachable, match="has no leader"):
            call()
