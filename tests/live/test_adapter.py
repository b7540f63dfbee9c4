"""What only the Kafka adapter has to deal with."""

import os
import signal
from contextlib import closing

import pytest
from kafka.protocol.admin import DescribeQuorumRequest, IncrementalAlterConfigsRequest

from rackwise.cluster.kafka import dir_listing, eligible, observe, quorum
from rackwise.cluster.kafka.brokers import Brokers
from rackwise.cluster.kafka.wire import Wire
from rackwise.model.admin import Resource
from rackwise.model.errors import Unreachable
from tests.support.clusters import ring
from tests.support.stage import connect

MIN_ISR = "min.insync.replicas"


@pytest.mark.live("zookeeper")
def test_a_call_that_a_cluster_lacks_leaves_a_known_unknown(kafka, rackwise, monkeypatch):
    def lacking(**_):
        return DescribeQuorumRequest(topics=[])  # these brokers really do not offer it

    kafka.create_topic([(1, 2, 3)])
    monkeypatch.setattr(dir_listing, "DescribeLogDirsRequest", lacking)
    monkeypatch.setattr(observe, "ListPartitionReassignmentsRequest", lacking)
    monkeypatch.setattr(observe, "DescribeClusterRequest", lacking)
    monkeypatch.setattr(quorum, "ROLES", "unreadable")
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


@pytest.mark.live("3.7")
def test_an_inherited_min_isr_is_the_highest_of_any_broker(kafka, rackwise):
    inheriting, own = kafka.create_topic([(4, 1, 2)]), kafka.create_topic([(4, 1, 2)], {MIN_ISR: "1"})
    source = ("-b", kafka.address(1))
    rackwise("ok-to-stop", 2, *source)
    with closing(connect(kafka)) as cluster:
        assert cluster.alter_configs({Resource("broker", "4"): {MIN_ISR: "3"}}) == {}

    def min_isrs():
        return {topic["name"]: topic["min_isr"] for topic in rackwise("snapshot", *source).json["topics"]}

    kafka.wait_until(lambda: min_isrs()[inheriting] == 3, "broker 4's own min ISR to count")
    assert min_isrs()[own] == 1
    assert f"{inheriting}-0 has 3 replicas and needs 3" in rackwise("ok-to-stop", 2, *source, "-v", expect=1).prose


@pytest.mark.live
def test_a_broker_that_hangs_is_down_even_when_metadata_names_it_the_controller(kafka, rackwise, monkeypatch):
    topic, metadata = kafka.create_topic([(1, 2, 3)], {MIN_ISR: "2"}), Brokers.metadata

    def naming_it(self, *arguments, **options):
        response = metadata(self, *arguments, **options)
        self.controller = 3  # KRaft names a broker at random
        return response

    monkeypatch.setattr(Brokers, "metadata", naming_it)
    monkeypatch.setattr("rackwise.cluster.kafka.wire.REQUEST_SECONDS", 5.0)
    os.kill(kafka.pid(3), signal.SIGSTOP)
    said = rackwise("ok-to-stop", 1, "-b", kafka.address(1), expect=1).prose
    assert f"{topic}-0 would have 1 in-sync replica and needs 2 (broker 3 is down)" in said


@pytest.mark.live("quorum")
def test_a_lost_quorum_is_not_blamed_on_the_broker_that_waits_for_it(kafka, rackwise, monkeypatch):
    monkeypatch.setattr("rackwise.cluster.kafka.wire.REQUEST_SECONDS", 6.0)
    kafka.kill(*kafka.controllers)
    line = rackwise("status", "-b", kafka.bootstrap, "--brief", expect=1).out
    assert line.startswith("CRITICAL") and "The controller does not answer, though the broker at" in line


@pytest.mark.live
def test_a_snapshot_and_the_output_of_kafka_topics_agree(kafka, rackwise, tmp_path):
    topic = kafka.create_topic([(1, 2, 3)])
    taken = rackwise("snapshot", "-b", kafka.bootstrap)
    described = kafka.tool("kafka-topics", "--bootstrap-server", kafka.bootstrap, "--describe", "--topic", topic)
    (tmp_path / "s.json").write_text(taken.out)
    (tmp_path / "topics.txt").write_text(described.stdout)
    assert "TopicId" in described.stdout
    merged = rackwise("snapshot", "--snapshot", "s.json", "--snapshot", "topics.txt")
    assert merged.json["topics"] == taken.json["topics"]


@pytest.mark.live
def test_eligible_leaders_are_read_over_several_pages(kafka, monkeypatch):
    monkeypatch.setattr(eligible, "_PAGE", 2)
    topics = [kafka.create_topic([(6,), (1,), (6,)]) for _ in range(2)]
    kafka.stop(6)
    kafka.wait_gone(6)
    with closing(connect(kafka)) as cluster:
        found = [(p.leader, p.elr) for p in cluster.snapshot().partitions if p.topic in topics]
    assert found == [(None, (6,)), (1, ()), (None, (6,))] * 2


@pytest.mark.live
def test_a_write_whose_answer_is_lost_is_repeated_unless_it_is_of_a_min_isr(kafka, monkeypatch):
    topic, real, sent = Resource("topic", kafka.create_topic([(1, 2)])), Wire.send, []

    def lose_the_first_answer(wire, to, request, seconds=None):
        response = real(wire, to, request, seconds)
        if isinstance(request, IncrementalAlterConfigsRequest):
            sent.append(request)
            if len(sent) == 1:
                raise Unreachable("The answer was lost")
        return response

    monkeypatch.setattr(Wire, "send", lose_the_first_answer)
    with closing(connect(kafka)) as cluster:
        assert (cluster.alter_configs({topic: {"retention.ms": "100000000"}}), len(sent)) == ({}, 2)
        sent.clear()
        with pytest.raises(Unreachable):
            cluster.alter_configs({topic: {MIN_ISR: "2"}})
        assert len(sent) == 1
