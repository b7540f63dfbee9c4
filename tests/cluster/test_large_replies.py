"""The replies that rackwise decodes itself, as kafka-python writes them in each version."""

import pickle
import uuid
from contextlib import closing, contextmanager
from random import Random

import numpy as np
import pytest
from kafka.protocol.schemas.fields.codecs import TaggedFields
from msgspec.structs import replace

from rackwise.cluster.kafka import KafkaCluster, configs
from rackwise.formats.snapshot import encode_snapshot
from rackwise.model.admin import MIN_ISR, Origin, Resource, Scope, Setting, Synonym
from rackwise.model.connection import Connection
from rackwise.model.errors import Unreachable
from rackwise.model.offsets import LogState
from rackwise.model.snapshot import ANY_DIR, Broker, FutureReplica, LogDir, Partition, Snapshot, Topic
from rackwise.model.table import Columns, given_columns
from rackwise.safety.stopping import ok_to_stop
from tests.support.replay import RECORD_BYTES, Replay, replaying

DIRS = LogDir("/a", 10**12, 10**11), LogDir("/b", 2 * 10**12, 10**11)
METADATA = b"\0\3"  # with which such a request starts
STOPPED, JBOD = 1001, (2, 3)
BROKERS = tuple(Broker(b, "r", b != STOPPED, log_dirs=DIRS[: 1 + (b in JBOD)]) for b in (1, 2, 3, 4, 70_000, STOPPED))


def hurt_partition(rng, topic, number):
    """As a snapshot should show it."""
    replicas = tuple(rng.sample([broker.id for broker in BROKERS], rng.randint(1, 5)))
    offline = tuple(b for b in replicas if b in JBOD and rng.random() < 0.1)
    running = [b for b in replicas if b != STOPPED and b not in offline]
    isr = tuple(rng.sample(running, rng.choice([len(running), rng.randint(0, len(running))])))
    adding, removing = (replicas[:1], replicas[2:]) if rng.random() < 0.2 else ((), ())
    size = rng.randrange(2**50) if running else None
    sizes = log_dirs = None
    if running and (adding or len(isr) < len(running)):
        own = {b: size if b == (isr or running)[0] else rng.randrange(size) for b in running}
        sizes = tuple(None if b == STOPPED else own.get(b, 0) for b in replicas)
    if set(replicas) & set(JBOD):
        log_dirs = tuple(rng.choice(["/a", "/b"][: 1 + (b in JBOD)]) if b in running else ANY_DIR for b in replicas)
    copying = [b for b in JBOD if b in running and rng.random() < 0.1]
    future = tuple(FutureReplica(b, "/b" if log_dirs[replicas.index(b)] == "/a" else "/a", 7) for b in copying)
    leader = isr[0] if isr else None
    return Partition(
        topic, number, replicas, isr, leader, size, adding, removing, offline, log_dirs, sizes, future=future
    )


def hurt_cluster(seed):
    """Some names and some topics are too long for a length of one byte."""
    rng, topics, partitions = Random(seed), [], []
    for n, count in enumerate([1, 300, 2, 5, 1, 17]):
        name = f"{n}".ljust(rng.choice([1, 9, 126, 127, 249]), "x")
        topics.append(Topic(name, rng.randint(1, 3), str(uuid.UUID(int=rng.getrandbits(128))), n == 2, None, n == 3))
        partitions += [hurt_partition(rng, name, number) for number in range(count)]
    return Snapshot(cluster_id="c", brokers=BROKERS, topics=tuple(topics), partitions=tuple(partitions))


@contextmanager
def connected(snapshot, **newest):
    """The partitions are served in no order."""
    shuffled = Random(0).sample(snapshot.partitions, len(snapshot.partitions))
    with (
        replaying(replace(snapshot, partitions=tuple(shuffled)), newest) as replay,
        closing(KafkaCluster(Connection((replay.bootstrap,)))) as cluster,
    ):
        yield cluster, replay


def assert_shows(seen, expected):
    """The columns that come with the partitions are those that a table would work out."""
    assert seen.partitions == expected.partitions
    given, built = given_columns(seen.partitions), expected.table
    for name in Columns._fields:
        assert np.array_equal(getattr(given, name), getattr(built, name)), name


@pytest.mark.parametrize("version", range(5, 14))
def test_a_hurt_cluster_is_read_as_it_is_in_every_version(version):
    expected = hurt_cluster(version)
    with connected(expected, metadata=version, log_dirs=version % 5 + 1) as (cluster, _):
        seen = cluster.snapshot()
        some = frozenset(topic.name for topic in expected.topics[1::2])
        part = cluster.snapshot(Scope(some | {"gone"}))
    assert_shows(seen, expected)
    assert_shows(part, replace(expected, partitions=tuple(p for p in expected.partitions if p.topic in some)))
    assert seen.topics == tuple(topic if version >= 10 else replace(topic, id=None) for topic in expected.topics)
    assert (seen.cluster_id, seen.down, seen.broker[70_000].rack) == ("c", {STOPPED}, "r")
    assert [each.total_bytes for each in seen.broker[2].log_dirs] == (
        [10**12, 2 * 10**12] if version % 5 + 1 >= 4 else [None, None]
    )
    assert encode_snapshot(seen) == encode_snapshot(replace(seen, partitions=expected.partitions))


@pytest.mark.parametrize("version", range(1, 5))
def test_metadata_from_before_offline_replicas_is_read(version):
    expected = hurt_cluster(version)
    with connected(expected, metadata=version) as (cluster, _):
        seen = cluster.snapshot()
    assert [(p.id, p.isr, p.leader) for p in seen.partitions] == [(p.id, p.isr, p.leader) for p in expected.partitions]


@pytest.mark.parametrize("version", range(4, 12))
def test_offsets_are_read_in_every_version(version):
    given = hurt_cluster(version)
    given = replace(given, topics=tuple(replace(t, tiered=t.tiered and version >= 8) for t in given.topics))
    with connected(given, offsets=version, log_dirs=version % 5 + 1) as (cluster, _):
        states = cluster.logs(cluster.snapshot()).states
    led = [p for p in given.partitions if p.leader]
    assert states == {p.id: LogState(p.leader, 0, 0, p.size // RECORD_BYTES, p.size) for p in led}


@pytest.mark.parametrize("version", range(1, 5))
def test_configs_are_read_in_every_version(version):
    given = hurt_cluster(version)
    with connected(given, configs=version) as (cluster, _):
        found = cluster.configs([Resource("topic", name) for name in (*given.topic, "gone")], [MIN_ISR])

    def min_isr(value):
        synonyms = Synonym(MIN_ISR, value, Origin.TOPIC), Synonym(MIN_ISR, None, Origin.DEFAULT)
        return Setting(value, Origin.TOPIC, True, False, "int" if version >= 3 else None, synonyms)

    assert found == {Resource("topic", topic.name): {MIN_ISR: min_isr(str(topic.min_isr))} for topic in given.topics}


def test_tags_that_a_later_kafka_may_add_are_passed_over(monkeypatch):
    def tagged(self, item, out, version=None):
        tags = b"\x02" + b"\x84\x07\xc8\x01" + b"x" * 200 + b"\x85\x07\x00"  # 900 of 200 bytes, and 901 of none
        out.ensure(len(tags))
        out.buf[out.pos : out.pos + len(tags)] = tags
        out.pos += len(tags)
        written.add(type(item).__name__)

    expected, written = hurt_cluster(1), set()
    monkeypatch.setattr(TaggedFields, "encode_into", tagged)
    with connected(expected) as (cluster, _):
        seen = cluster.snapshot()
        assert len(cluster.logs(seen).states) == sum(p.leader is not None for p in expected.partitions)
    assert_shows(seen, expected)
    assert written >= {"MetadataResponsePartition", "DescribeLogDirsPartition", "ListOffsetsPartitionResponse"}


@pytest.mark.parametrize("factor", [126, 127, 128, 300])
def test_a_partition_may_be_on_hundreds_of_brokers(factor):
    wide = tuple(range(1, factor + 1))
    brokers = tuple(Broker(b, None, b == 1) for b in wide)
    rows = Partition("t", 0, wide, wide[::-1], 1, 5), Partition("t", 1, (1,), (1,), 1, 6)
    expected = Snapshot(brokers=brokers, topics=(Topic("t", 1),), partitions=rows)
    with connected(expected) as (cluster, _):
        assert_shows(cluster.snapshot(), expected)


def test_an_empty_cluster_is_read():
    with connected(Snapshot(brokers=BROKERS, partitions=())) as (cluster, _):
        seen = cluster.snapshot()
        assert (seen.partitions, cluster.logs(seen).states, cluster.snapshot(Scope(frozenset())).topics) == ((), {}, ())


@pytest.mark.parametrize("change", [lambda body: body[:-40], lambda body: body[:-1], lambda body: body + b"\0"])
def test_a_damaged_reply_is_no_answer(monkeypatch, change):
    reply = Replay.reply

    def damaged(self, broker, message):
        body = reply(self, broker, message)[4:]
        body = change(body) if message[:2] == METADATA and len(body) > 1000 else body
        return len(body).to_bytes(4) + body

    monkeypatch.setattr(Replay, "reply", damaged)
    with connected(hurt_cluster(1)) as (cluster, _), pytest.raises(Unreachable):
        cluster.snapshot()


def test_a_look_without_configs_asks_for_none_and_lets_nothing_stop():
    given = Snapshot(brokers=BROKERS, topics=(Topic("t", 1),), partitions=(Partition("t", 0, (2, 3), (2, 3), 2, 5),))
    with connected(given) as (cluster, replay):
        seen = cluster.snapshot(Scope(sizes=False, quorum=False, topic_configs=False))
        assert {call for _, call in replay.asked}.isdisjoint({"configs", "log_dirs"})
        assert not ok_to_stop(cluster.snapshot(), [2])
    assert [obstacle.kind for obstacle in ok_to_stop(seen, [2])] == ["unknown_min_isr"]


def test_the_configs_of_many_topics_come_from_one_broker(monkeypatch):
    monkeypatch.setattr(configs, "_AT_ONCE", 1)
    expected = hurt_cluster(1)
    with connected(expected) as (cluster, replay):
        assert cluster.snapshot(Scope(quorum=False)).topics == expected.topics
    assert [b for b, call in replay.asked if call == "configs"] == [1] * len(expected.topics)


def test_a_broker_that_dies_while_configs_are_read_is_down(monkeypatch):
    described = Replay._configs

    def dying(self, broker, request):
        self.hanging_up.add(3)
        return described(self, broker, request)

    monkeypatch.setattr(Replay, "_configs", dying)
    with connected(hurt_cluster(1)) as (cluster, _):
        assert cluster.snapshot(Scope(quorum=False)).down == {3, STOPPED}


def test_partitions_are_copied_and_pickled_as_a_plain_tuple():
    with connected(expected := hurt_cluster(1)) as (cluster, _):
        seen = cluster.snapshot().partitions
    assert pickle.loads(pickle.dumps(seen)) == expected.partitions and b"Tabulated" not in pickle.dumps(seen)
    assert len(Snapshot(partitions=type(seen)(seen[:3])).table.replicas) == 3


def test_a_topic_that_is_deleted_during_a_look_is_left_out():
    given = hurt_cluster(1)
    gone = given.topics[1].name
    with connected(given) as (cluster, replay):
        replay.deleted.add(gone)
        seen = cluster.snapshot()
    assert_shows(seen, replace(given, partitions=tuple(p for p in given.partitions if p.topic != gone)))
