"""One way to set a scene on Kafka and on the simulated cluster, so that a test runs on both.

Brokers 1-4 are in racks a, b, c and a.
"""

import itertools
from contextlib import contextmanager

import pytest

from rackwise.cluster.simulated import Physics, SimulatedCluster
from rackwise.model.admin import Resource, Scope
from rackwise.model.connection import Connection
from rackwise.model.errors import Unreachable
from rackwise.model.record import RECORD_CONFIGS, RECORD_TOPIC
from rackwise.model.snapshot import Broker, LogDir, PartitionId, Quorum, Snapshot, Voter
from tests.support.clients import commit, consuming

STAGES = [
    pytest.param("4.4", id="simulated-4.4"),
    pytest.param("3.7", id="simulated-3.7"),
    pytest.param("3.9", id="simulated-zookeeper"),
    pytest.param("live", id="kafka-4.4", marks=pytest.mark.live("default")),
    pytest.param("live", id="kafka-3.7", marks=pytest.mark.live("3.7")),
    pytest.param("live", id="kafka-zookeeper", marks=pytest.mark.live("zookeeper")),
]


def connect(kafka, connection=None):
    from rackwise.cluster.kafka import KafkaCluster

    return KafkaCluster(connection or Connection(tuple(kafka.bootstrap.split(","))))


class Stage:
    def until(self, condition, seconds=90):
        """The first true value of `condition()`, in the cluster's own time."""
        clock = self.cluster.clock
        deadline, last = clock.now() + seconds, None
        while clock.now() < deadline:
            try:
                if last := condition():
                    return last
            except Unreachable as error:
                last = error
            clock.sleep(0.2)
        pytest.fail(f"waited {seconds} s; the last answer was {last!r}")

    def stays(self, condition, seconds):
        """Whether `condition()` holds at every look for so long."""
        end = self.cluster.clock.now() + seconds
        self.until(lambda: not condition() or self.cluster.clock.now() >= end)
        return condition()

    def partition(self, pid):
        return self.cluster.snapshot(Scope(frozenset([pid.topic]), quorum=False)).partition.get(pid)

    def partition_when(self, pid, condition):
        return self.until(lambda: (found := self.partition(pid)) and condition(found) and found)

    def setting(self, resource, key):
        return self.cluster.configs([resource], [key]).get(resource, {}).get(key)

    def record(self, replicas, **configs):
        """Create the record's topic, and wait until it can be read. Configs are spelt with `_` for `.`."""
        configs = RECORD_CONFIGS | {key.replace("_", "."): value for key, value in configs.items()}
        assert self.cluster.create_topic(RECORD_TOPIC, [replicas], configs) is None
        return self.log_when(lambda log: log.in_sync == len(replicas))

    def log_when(self, condition, start=0):
        return self.until(lambda: (log := self.cluster.read_record(start)) and condition(log) and log)

    def hold_back(self, pid, broker):
        """Throttle a broker so that a move of this partition to it stays in flight."""
        changes = {
            Resource("broker", str(broker)): {"follower.replication.throttled.rate": "1000"},
            Resource("topic", pid.topic): {"follower.replication.throttled.replicas": f"{pid.partition}:{broker}"},
        }
        assert self.cluster.alter_configs(changes) == {}
        for resource, values in changes.items():
            for key, value in values.items():
                self.until(lambda r=resource, k=key, v=value: (found := self.setting(r, k)) and found.value == v)


class SimulatedStage(Stage):
    def __init__(self, version):
        self.version, self.zookeeper = version, version == "3.9"
        dirs = tuple(LogDir(f"/data/{n}", 10**12, 10**12) for n in (1, 2))
        brokers = [Broker(b, rack, True, 10**12, 10**12, log_dirs=dirs) for b, rack in enumerate("abca", 1)]
        control = {"zookeeper_controller": 1} if self.zookeeper else {"quorum": Quorum(101, 4000, (Voter(101, 0),))}
        given = Snapshot(cluster_id="simulated", brokers=tuple(brokers), partitions=(), **control)
        self.cluster = SimulatedCluster(given, Physics(version=version))
        self._serial = itertools.count()

    def name(self):
        return f"topic{next(self._serial)}"

    def topic(self, replicas, configs=None, size=0):
        pid = PartitionId(self.name(), 0)
        assert self.cluster.create_topic(pid.topic, [replicas], configs or {}) is None
        self.write(pid, size)
        return pid

    def write(self, pid, size):
        self.cluster.produce(pid, size)
        self.cluster.clock.sleep(1)
        self.cluster.produce(pid, 0)

    def commit(self, group, pid, offset):
        self.cluster.traffic.commit(group, pid, offset)

    @contextmanager
    def member(self, group, pid):
        self.cluster.traffic.consume(group, pid)
        yield

    def expire(self, pid):
        """Let retention delete the whole log."""
        self.cluster.traffic.delete_oldest(pid, 10**15)

    def stop(self, broker):
        self.cluster.nodes.stop(broker)

    def start(self, broker):
        self.cluster.nodes.start(broker)


class LiveStage(Stage):
    def __init__(self, kafka, connection=None):
        self.kafka, self.cluster = kafka, connect(kafka, connection)
        self.version, self.zookeeper = kafka.version[:3], kafka.layout.zookeeper
        self.name, self.start = kafka.topic_name, kafka.start

    def topic(self, replicas, configs=None, size=0):
        name = self.kafka.create_topic([replicas], configs)
        if size:
            self.kafka.fill(name, size)
        return PartitionId(name, 0)

    def write(self, pid, size):
        self.kafka.fill(pid.topic, size, [pid.partition])

    def commit(self, group, pid, offset):
        commit(self.kafka, group, pid, offset)

    def member(self, group, pid):
        return consuming(self.kafka, group, pid.topic)

    def expire(self, pid):
        changes = {Resource("topic", pid.topic): {"retention.ms": "1"}}
        assert self.cluster.alter_configs(changes) == {}

    def stop(self, broker):
        self.kafka.stop(broker)
        self.kafka.wait_gone(broker)


@pytest.fixture(params=STAGES)
def stage(request):
    made = LiveStage(request.getfixturevalue("kafka")) if request.param == "live" else SimulatedStage(request.param)
    yield made
    made.cluster.close()
