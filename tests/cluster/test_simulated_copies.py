"""Kafka's own leader rebalancing in the simulation, and its count of what copies send."""

import pytest

from rackwise.cluster.simulated import Physics, SimulatedCluster
from rackwise.cluster.simulated.copied import copied
from rackwise.cluster.simulated.rebalancing import rebalance_leaders
from rackwise.model.snapshot import Broker, Partition, PartitionId, Snapshot, Topic

ORDERS = PartitionId("orders", 0)


@pytest.fixture
def cluster():
    brokers = tuple(Broker(b, rack) for b, rack in enumerate("abcb", 1))
    partition = Partition(*ORDERS, (1, 2, 3), size=1000)
    return SimulatedCluster(
        Snapshot(brokers=brokers, topics=(Topic("orders", min_isr=2),), partitions=(partition,)), Physics(rate=100)
    )


def test_leaders_go_back_only_once_rebalancing_is_on(cluster):
    cluster.admin.reassign({ORDERS: (2, 1, 3)})
    cluster.clock.sleep(1000)
    assert cluster.partition(ORDERS).leader == 1
    rebalance_leaders(cluster, every=3)
    cluster.clock.sleep(3)
    assert cluster.partition(ORDERS).leader == 2


def test_a_moving_partition_is_rebalanced_and_its_copy_follows_the_leader(cluster):
    rebalance_leaders(cluster, every=3)
    cluster.admin.reassign({ORDERS: (2, 4, 3)})
    cluster.clock.sleep(5)
    assert cluster.partition(ORDERS).moving
    assert cluster.partition(ORDERS).leader == 2
    cluster.clock.sleep(60)
    assert (copied(cluster).total, copied(cluster).across_racks) == (1000, 300)


def test_a_first_replica_that_is_still_copying_keeps_rebalancing_away(cluster):
    rebalance_leaders(cluster, every=3)
    cluster.admin.reassign({ORDERS: (4, 2, 3)})
    cluster.clock.sleep(9.5)
    assert cluster.partition(ORDERS).leader == 1
