"""A broker's whole life on real Kafka, under a producer, with Kafka's own leader rebalancing running."""

import json
import shutil
import time
from contextlib import closing

import pytest
from kafka.errors import RequestTimedOutError

from rackwise.model.admin import CORDONED, Cause, Resource
from rackwise.model.snapshot import PartitionId
from rackwise.sandbox import Layout
from tests.support.operating import SAFE, moving, producing, replicas, running, throttles, unthrottled
from tests.support.stage import connect

REBALANCING = {
    "auto.leader.rebalance.enable": "true",
    "leader.imbalance.check.interval.seconds": "3",
    "leader.imbalance.per.broker.percentage": "0",
}
VERSIONS = [
    pytest.param(version, marks=pytest.mark.live(Layout(racks=tuple("abca"), version=version, settings=REBALANCING)))
    for version in ("4.4.0", "3.7.2")
]
MB = 10**6


@pytest.fixture(params=VERSIONS)
def version(request):
    return request.param


def leaders(kafka, topic):
    return [partition["leader_id"] for partition in kafka.partitions(topic)]


def holders(kafka):
    return {b for topic in kafka.admin().describe_topics() for p in topic["partitions"] for b in p["replica_nodes"]}


def cordon(kafka, broker):
    with closing(connect(kafka)) as cluster:
        resource = Resource("broker", str(broker))
        return cluster.configs([resource], [CORDONED])[resource][CORDONED].value


def wipe(kafka, broker):
    """As a new disk is after `kafka-storage format`."""
    for log_dir in kafka.log_dirs(broker):
        for entry in log_dir.iterdir():
            if entry.name != "meta.properties":
                shutil.rmtree(entry) if entry.is_dir() else entry.unlink()


def test_a_broker_is_retired_stays_empty_and_is_unregistered_once_stopped(
    kafka, version, rackwise, tmp_path, switch_machine
):
    at = "-b", kafka.address(1)
    topic = kafka.create_topic([(4, 2, 3), (2, 3, 4), (3, 4, 2), (1, 2, 3)], SAFE)
    kafka.fill(topic, 8 * MB)
    busy = kafka.create_topic([(4, 2, 3), (2, 3, 4)], SAFE)
    refused = rackwise("broker", "retire", 4, "--unregister", *at, "--yes", expect=1)
    assert "lists broker 4 as running" in refused.prose and "_rackwise" not in kafka.admin().list_topics()

    with producing(kafka, busy):
        flags = "--yes", "--throttle", "2MB", "--moves-at-once", 1
        with running("broker", "retire", 4, *at, *flags, log=tmp_path / "log") as retiring:
            kafka.wait_until(lambda: moving(kafka), "the first move")
            meanwhile = kafka.topic_name()
            kafka.admin().create_topics({meanwhile: {"num_partitions": 6, "replication_factor": 3, "configs": SAFE}})
            kafka.wait_until(lambda: len(kafka.partitions(meanwhile)) == 6, "the new topic")
            assert (4 in {b for each in replicas(kafka, meanwhile) for b in each}) == (version == "3.7.2")
            assert retiring.wait(240) == 0, (tmp_path / "log").read_text()
    kafka.wait_until(lambda: 4 not in holders(kafka), "every broker to show it empty", 10)
    assert unthrottled(kafka, topic)

    switch_machine()
    assert rackwise("broker", "retire", 4, *at, "--json").json["steps"] == []
    rackwise("plan", *at, "--out", "plan.json")
    assert all(4 not in row["replicas"] for row in json.loads((tmp_path / "plan.json").read_text())["partitions"])
    rackwise("topic", "create", created := kafka.topic_name(), "--partitions", 4, "--replication-factor", 3, *at, "-y")
    kafka.wait_until(lambda: len(kafka.partitions(created)) == 4, "the topic")
    assert 4 not in holders(kafka)

    kafka.stop(4)
    kafka.wait_gone(4)
    assert "is not in the cluster" in rackwise("broker", "retire", 4, "--unregister", *at, "--yes").prose
    with closing(connect(kafka)) as cluster:
        assert cluster.unregister(4).cause is Cause.MISSING
    assert rackwise("broker", "retire", 4, "--unregister", *at, "--json").json["steps"] == []
    rackwise("check", "--empty", 4, *at)

    kafka.start(4)  # the id is used again
    assert version == "3.7.2" or not cordon(kafka, 4)
    assert rackwise("plan", *at, "--json").json["rackwise"]["moves"] > 0


def test_a_wiped_broker_is_rebuilt_at_its_throttle(kafka, version, rackwise, tmp_path, record_property):
    """The first fetch escapes the throttle, with a megabyte of each partition, so the copy is many times that."""
    at, rate, size = ("-b", kafka.address(1)), 5 * MB, 25 * MB
    lists = [(4, 2, 3), (2, 3, 4), (3, 4, 2)] * 2
    topic, busy = kafka.create_topic(lists, SAFE), kafka.create_topic(lists[:3], SAFE)
    kafka.fill(topic, size)
    with producing(kafka, busy, per_second=20) as producer:
        kafka.stop(4)
        wipe(kafka, 4)
        with running("broker", "rebuild", 4, *at, "--yes", "--throttle", rate, log=tmp_path / "log") as rebuilding:
            kafka.wait_until(lambda: "Start it now" in (tmp_path / "log").read_text(), "the throttles", 60)
            kafka.start(4)
            began = time.monotonic()

            def whole():
                partitions = kafka.partitions(topic)
                in_sync = all(len(partition["isr_nodes"]) == 3 for partition in partitions)
                assert in_sync or all(partition["leader_id"] != 4 for partition in partitions)
                return in_sync

            shown = next(b for b in rackwise("status", *at, "--json").json["brokers"] if b["id"] == 4)
            assert shown["bytes"] < len(lists) * size * 0.9
            kafka.wait_until(whole, "broker 4 to catch up", 180)
            measured = len(lists) * size / (time.monotonic() - began) / rate
            assert rebuilding.wait(120) == 0, (tmp_path / "log").read_text()
    record_property("times the throttle", measured)
    assert 0.75 <= measured <= 1.25 and not producer.errors[RequestTimedOutError]
    kafka.wait_until(lambda: (replicas(kafka, topic), leaders(kafka, topic)) == (lists, [4, 2, 3] * 2), "the order", 10)
    assert unthrottled(kafka, topic)
    assert rackwise("broker", "rebuild", 4, *at, "--json").json["steps"] == []


def test_a_demoted_broker_stays_so_while_kafka_rebalances_leaders(kafka, version, rackwise, switch_machine):
    at, lists = ("-b", kafka.address(1)), [(2, 3, 1), (2, 1, 3), (3, 1, 2), (1, 2, 3)]
    topic = kafka.create_topic(lists, SAFE)
    with producing(kafka, topic):
        rackwise("broker", "demote", 2, *at, "--yes")
        kafka.wait_until(lambda: 2 not in leaders(kafka, topic), "broker 2 to lead nothing", 10)

        # Kafka's rebalancing is seen to run: it gives back a partition whose list is reordered behind our back.
        witness = kafka.create_topic([(1, 3)])
        with closing(connect(kafka)) as cluster:
            assert cluster.reassign({PartitionId(witness, 0): (3, 1)}) == {}
        kafka.wait_until(lambda: leaders(kafka, witness) == [3], "Kafka to rebalance leaders", 60)
        assert 2 not in leaders(kafka, topic)

        switch_machine()
        assert all(row["replicas"][0] != 2 for row in rackwise("plan", *at, "--json").json["partitions"])
        rackwise("elect", *at, "--yes")
        assert 2 not in leaders(kafka, topic)
        rackwise("broker", "reinstate", 2, *at, "--yes")
    kafka.wait_until(lambda: (replicas(kafka, topic), leaders(kafka, topic)) == (lists, [2, 2, 3, 1]), "the order", 10)


@pytest.mark.live
def test_a_dead_broker_is_replaced_and_a_retired_one_reinstated(kafka, rackwise):
    at, lists = ("-b", kafka.address(1)), [(3, 1, 2), (1, 3, 2), (2, 4, 3)]
    topic = kafka.create_topic(lists, SAFE)
    kafka.fill(topic, MB)
    with producing(kafka, topic):
        kafka.kill(3)
        kafka.wait_gone(3)
        rackwise("broker", "replace", 3, 6, *at, "--yes")
    kafka.wait_until(lambda: replicas(kafka, topic) == [(6, 1, 2), (1, 6, 2), (2, 4, 6)], "the successor", 10)
    kafka.start(3)
    assert [step["step"] for step in rackwise("broker", "retire", 3, *at, "-y", "--json").json["steps"]][:2] == [
        "mark",
        "cordon",
    ]
    assert cordon(kafka, 3) == "*" and not throttles(kafka, topic)
    rackwise("broker", "reinstate", 3, *at, "--yes")
    rackwise("broker", "replace", 6, 3, *at, "--yes")
    kafka.wait_until(lambda: replicas(kafka, topic) == lists, "the way back", 10)


@pytest.mark.live
def test_elect_hands_back_what_a_restart_took(kafka, rackwise):
    at = "-b", kafka.address(1)
    one, other = (kafka.create_topic([(2, 3, 1), (2, 1, 3)], SAFE) for _ in range(2))
    kafka.restart(2)
    kafka.wait_in_sync()
    assert 2 not in leaders(kafka, one) + leaders(kafka, other)
    assert "Changed the leader of 2 partitions" in rackwise("elect", "--topics", one, *at, "--yes").prose
    kafka.wait_until(lambda: leaders(kafka, one) == [2, 2], "the election", 10)
    assert 2 not in leaders(kafka, other)
