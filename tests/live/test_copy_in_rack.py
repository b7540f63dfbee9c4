"""`--copy-in-rack` on real Kafka, under a producer, while Kafka's own rebalancing hands leaders back every 3 s.

Brokers 1-4 are in racks a, b, c and a, so brokers 1 and 4 are each other's source.
"""

import json
from collections import defaultdict

import pytest
from kafka import TopicPartition

from rackwise.sandbox import Layout
from tests.support.operating import SAFE, producing, reassignment, replicas, running, unthrottled

REBALANCING = {
    "auto.leader.rebalance.enable": "true",
    "leader.imbalance.check.interval.seconds": "3",
    "leader.imbalance.per.broker.percentage": "0",
}
MB = 10**6
pytestmark = pytest.mark.live(Layout(racks=tuple("abca"), version="4.4.0", settings=REBALANCING))


def leaders(kafka, topic):
    return [partition["leader_id"] for partition in kafka.partitions(topic)]


def reorder(kafka, topic, order):
    assert not any(kafka.admin().alter_partition_reassignments({TopicPartition(topic, 0): list(order)}).values())


class Copies:
    """By partition, the leaders at every look that shows the new replica to be behind."""

    def __init__(self, kafka, topic, new):
        self.kafka, self.topic, self.new, self.leaders = kafka, topic, new, defaultdict(set)

    def behind(self):
        rows = enumerate(self.kafka.partitions(self.topic))
        found = {n: p["leader_id"] for n, p in rows if self.new in set(p["replica_nodes"]) - set(p["isr_nodes"])}
        for n, leader in found.items():
            self.leaders[n].add(leader)
        return found

    def until(self, condition, what):
        self.kafka.wait_until(lambda: condition(self.behind()), what, 90)


def ends_on(kafka, topic, lists):
    expected = lists, [each[0] for each in lists]
    kafka.wait_until(lambda: (replicas(kafka, topic), leaders(kafka, topic)) == expected, f"{topic} on {lists}", 10)
    return unthrottled(kafka, topic)


def test_the_leader_is_in_the_new_replicas_rack_for_the_whole_copy(kafka, tmp_path):
    """The source stays in the first partition, and leaves the second."""
    targets = [(2, 1, 4), (2, 3, 4)]
    topic, witness = kafka.create_topic([(2, 3, 1)] * 2, SAFE), kafka.create_topic([(2, 3)])
    kafka.fill(topic, 25 * MB)
    plan, log = reassignment(tmp_path / "plan.json", topic, *targets), tmp_path / "log"
    copies, flags = Copies(kafka, topic, 4), ("-b", kafka.bootstrap, "--yes", "--throttle", "2MB", "--copy-in-rack")
    with producing(kafka, topic, per_second=20), running("apply", plan, *flags, log=log) as applying:
        copies.until(lambda behind: len(behind) == 2, "both copies to start")
        reorder(kafka, witness, (3, 2))
        copies.until(lambda behind: len(behind) == 2 and leaders(kafka, witness) == [3], "Kafka to rebalance meanwhile")
        copies.until(lambda _: applying.poll() is not None, "the run to end")
        assert applying.returncode == 0, log.read_text()
    assert copies.leaders == {0: {1}, 1: {1}} and ends_on(kafka, topic, targets)


def test_a_leaving_source_leads_again_after_a_restart_and_a_kill_is_undone(kafka, rackwise, tmp_path, switch_machine):
    at, topic = ("-b", kafka.address(2)), kafka.create_topic([(2, 3, 1)], SAFE)
    kafka.fill(topic, 40 * MB)
    plan, copies = reassignment(tmp_path / "plan.json", topic, (2, 3, 4)), Copies(kafka, topic, 4)
    flags = "--yes", "--throttle", "200KB", "--copy-in-rack"
    with producing(kafka, topic, per_second=20):
        with running("apply", plan, *at, *flags, log=tmp_path / "log"):
            copies.until(lambda behind: behind == {0: 1}, "the copy to start")
            kafka.stop(1)
            copies.until(lambda behind: behind == {0: 2}, "another leader")
            kafka.start(1)
            copies.until(lambda behind: behind == {0: 1}, "the source to lead again")
        switch_machine()
        assert "No record explains" not in rackwise("status", *at).prose
        rackwise("cancel", *at, "--yes")
    assert ends_on(kafka, topic, [(2, 3, 1)])


def test_a_broker_is_retired_within_its_rack_and_cordoned_last(kafka, rackwise, tmp_path):
    at, topic = ("-b", kafka.address(2)), kafka.create_topic([(2, 3, 4), (4, 2, 3), (3, 4, 2)], SAFE)
    kafka.fill(topic, 12 * MB)
    copies, log = Copies(kafka, topic, 1), tmp_path / "log"
    flags = "--yes", "--throttle", "2MB", "--copy-in-rack", "--json"
    with producing(kafka, topic, per_second=20), running("broker", "retire", 4, *at, *flags, log=log) as retiring:
        copies.until(bool, "the first copy")
        meanwhile = kafka.create_topic([(2, 4, 3)], SAFE)
        copies.until(lambda _: retiring.poll() is not None, "the run to end")
        assert retiring.returncode == 0, log.read_text()
    steps = json.JSONDecoder().raw_decode("{" + log.read_text().partition("{")[2])[0]["steps"]
    assert [each["step"] for each in steps if each["done"]] == ["mark", "drain", "cordon", "sweep", "clear"]
    assert copies.leaders == {0: {4}, 1: {4}, 2: {4}}
    assert [set(each) for each in replicas(kafka, topic) + replicas(kafka, meanwhile)] == [{1, 2, 3}] * 4
    assert ends_on(kafka, topic, replicas(kafka, topic))
    assert rackwise("broker", "retire", 4, *at, "--json").json["steps"] == []
