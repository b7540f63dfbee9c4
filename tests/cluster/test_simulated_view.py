"""The simulation keeps what it has shown, and must never show what is no longer true."""

from random import Random

import numpy as np
import pytest
from msgspec.structs import replace

from rackwise.cluster.simulated import Physics, SimulatedCluster
from rackwise.model.admin import EVERY_BROKER, MIN_ISR, Resource, Scope
from rackwise.model.snapshot import Broker, LogDir, Partition, PartitionId, Snapshot, Topic
from rackwise.model.table import Columns, given_columns

BROKERS, DIRS, RATE = (1, 2, 3, 4), ("/a", "/b"), "follower.replication.throttled.rate"
RESOURCES = [Resource("topic", "t"), EVERY_BROKER, *(Resource(k, "2") for k in ("broker", "broker_logger"))]


def happen(cluster, rng):
    pid, b, admin, nodes = PartitionId("t", rng.randrange(3)), rng.choice(BROKERS[1:]), cluster.admin, cluster.nodes
    target, path, number = tuple(rng.sample(BROKERS, 2)), rng.choice(DIRS), str(rng.randint(1, 3))
    events = [
        lambda: admin.reassign({pid: target}),
        lambda: admin.move_log_dirs({(pid, b): path}),
        lambda: admin.add_partitions("t", 3, [target]),
        lambda: admin.delete_topic("u"),
        lambda: admin.create_topic("u", [target], {}),
        lambda: admin.alter_configs({rng.choice(RESOURCES[:2]): {MIN_ISR: number}}),
        lambda: admin.alter_configs({rng.choice(RESOURCES[1:3]): {RATE: number}}),
        lambda: cluster.produce(pid, 10),
        lambda: nodes.stop(b),
        lambda: nodes.start(b),
        lambda: nodes.fill(b, path, 100),
        lambda: nodes.edit_properties(2, {"num.io.threads": number}),
        lambda: nodes.edit_root_level(2, "WARN"),
    ]
    rng.choice(events)()
    cluster.clock.sleep(2)


def look(cluster):
    configs = cluster.configs(RESOURCES, (MIN_ISR, RATE, "num.io.threads", "root"))
    return cluster.truth(), cluster.truth(Scope(sizes=False)), cluster.truth(), configs


def after(events, seed, looking, look=look):
    dirs = tuple(LogDir(path, 10**6, 10**5) for path in DIRS)
    rows = tuple(Partition("t", n, (n + 1, n + 2), size=1000, log_dirs=DIRS) for n in range(3))
    brokers = tuple(Broker(b, log_dirs=dirs) for b in BROKERS)
    given = Snapshot(brokers=brokers, topics=(Topic("t", 1),), partitions=rows)
    cluster, rng = SimulatedCluster(given, Physics(rate=100, disk_rate=100)), Random(seed)
    for _ in range(events):
        if looking:
            look(cluster)
        happen(cluster, rng)
    return look(cluster)


@pytest.mark.parametrize("seed", range(8))
def test_earlier_looks_change_nothing_about_the_next(seed):
    for events in (5, 20, 60):
        assert after(events, seed, looking=True) == after(events, seed, looking=False)


@pytest.mark.parametrize("seed", range(8))
def test_the_columns_that_it_keeps_are_those_of_its_partitions(seed, monkeypatch):
    def checking(cluster):
        for seen in (cluster.truth(), cluster.truth(Scope(sizes=False))):
            kept, built = given_columns(seen.partitions), replace(seen, partitions=(*seen.partitions,)).table
            for name in Columns._fields:
                assert np.array_equal(getattr(kept, name), getattr(built, name)), name

    monkeypatch.setattr("rackwise.cluster.simulated.view.MANY", 0)
    after(80, seed, looking=True, look=checking)
