"""What only the Kafka adapter has to deal with."""

from contextlib import closing

import pytest
from kafka.protocol.admin import DescribeQuorumRequest

from rackwise.cluster.kafka import disks, observe, quorum
from tests.support.clusters import ring
from tests.support.stage import connect


@pytest.mark.live("zookeeper")
def test_a_call_that_a_cluster_lacks_leaves_a_known_unknown(kafka, rackwise, monkeypatch):
    def lacking(**_):
        return DescribeQuorumRequest(topics=[])  # these brokers really do not offer it

    kafka.create_topic([(1, 2, 3)])
    monkeypatch.setattr(disks, "DescribeLogDirsRequest", lacking)
    monkeypatch.setattr(observe, "ListPartitionReassignmentsRequest", lacking)
    monkeypatch.setattr(observe, "DescribeClusterRequest", lacking)
    monkeypatch.setattr(quorum, "_ROLES", "unreadable")
    found = rackwise("snapshot", "-b", kafka.bootstrap).json
    assert [sentence.partition(":")[0] for sentence in found["unknown"]] == [
        "Moves in flight are unknown",
        "Partition sizes and disks are unknown",
        "The quorum is unknown",
    ]
    assert not any("size" in partition for partition in found["partitions"])
    assert "Cannot tell which nodes are controllers" in rackwise("ok-to-stop", 1, "-b", kafka.bootstrap, expect=3).err


@pytest.mark.live("3.7")
def test_partitions_come_sorted_and_one_client_outlives_each_broker_in_turn(kafka):
    topic = kafka.create_topic(ring([1, 2, 3], 40))
    with closing(connect(kafka)) as cluster:
        assert [p.partition for p in cluster.snapshot().partitions if p.topic == topic] == list(range(40))
        kafka.stop(1, 2, 4)
        kafka.wait_gone(1, 2, 4)
        assert cluster.snapshot().down >= {1, 2}
        kafka.start(1)
        kafka.stop(3)
        kafka.wait_gone(3)
        assert cluster.snapshot().down >= {2, 3}
