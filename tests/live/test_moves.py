"""`plan`, `apply` and `cancel` on real Kafka. Brokers 1-6 are in racks a, b, c, a, b, c."""

import signal
import time
from collections import Counter
from contextlib import closing

import pytest

from rackwise.model.admin import Resource
from tests.support.clusters import ring
from tests.support.operating import (
    SAFE,
    execute,
    history,
    moving,
    producing,
    reassignment,
    replicas,
    running,
    settled,
    throttles,
    unthrottled,
)
from tests.support.stage import connect

pytestmark = pytest.mark.live


@pytest.fixture
def at(kafka):
    return "-b", kafka.bootstrap


def counts(kafka, topic):
    return Counter(b for each in replicas(kafka, topic) for b in each)


def test_replace_a_dead_broker_and_retire_another(kafka, rackwise, at):
    topic = kafka.create_topic(ring([1, 2, 3], 6), SAFE)
    with producing(kafka, topic):
        kafka.kill(2)
        kafka.wait_gone(2)
        assert "on broker 2, which is down" in rackwise("plan", *at, "--topics", topic).prose
        assert (
            rackwise("plan", *at, "--topics", topic, "--remove", 2, "--out", "p.json", "--json").json["rackwise"][
                "moves"
            ]
            == 6
        )
        rackwise("apply", "p.json", *at, "--yes")
        rackwise("plan", *at, "--remove", "2,3", "--out", "p.json")
        assert "Broker 3 is empty" in rackwise("apply", "p.json", *at, "--yes").prose
    assert counts(kafka, topic) == {1: 6, 5: 6, 6: 6}
    assert all(p["leader_id"] == p["replica_nodes"][0] for p in kafka.partitions(topic))
    rackwise("check", *at, "--empty", "2,3")
    assert unthrottled(kafka, topic)


def test_kafkas_own_tool_executes_our_plan(kafka, rackwise, at, tmp_path):
    topic = kafka.create_topic(ring([1, 2, 3], 4), SAFE)
    plan = rackwise("plan", *at, "--topics", topic, "--remove", 1, "--out", "p.json", "--json").json
    execute(kafka, tmp_path / "p.json")
    assert settled(kafka, topic, [tuple(row["replicas"]) for row in plan["partitions"]])


def test_the_throttle_holds_and_the_operators_own_comes_back(kafka, rackwise, at, tmp_path, record_property):
    topic = kafka.create_topic([(1, 2, 3)], SAFE | {"leader.replication.throttled.replicas": "5:1"})
    kafka.fill(topic, 100_000_000)
    with closing(connect(kafka)) as cluster:
        cluster.alter_configs({Resource("broker", "1"): {"leader.replication.throttled.rate": "77000000"}})
    theirs = kafka.wait_until(lambda: len(found := throttles(kafka, topic)) == 2 and found)
    with running(
        "apply", reassignment(tmp_path / "p.json", topic, (4, 2, 3)), *at, "--yes", "--throttle", "5MB"
    ) as process:
        kafka.wait_until(lambda: moving(kafka))
        began = time.monotonic()
        assert throttles(kafka, topic)[topic, "leader.replication.throttled.replicas"] == "5:1,0:1,0:2,0:3"
        kafka.wait_until(lambda: not moving(kafka))
        rate = 100_000_000 / (time.monotonic() - began)
        assert process.wait(60) == 0
    record_property("times the throttle", rate / 5e6)
    assert 0.75 * 5e6 <= rate <= 1.25 * 5e6
    kafka.wait_until(lambda: throttles(kafka, topic) == theirs, seconds=10)


@pytest.fixture
def slow_move(kafka, at, tmp_path):
    """An `apply` whose move of partition 0 from 1,2,3 to 4,3,2 is in flight and will be for long."""
    topic = kafka.create_topic([(1, 2, 3)], SAFE)
    kafka.fill(topic, 12_000_000)
    plan = reassignment(tmp_path / "p.json", topic, (4, 3, 2))
    with running("apply", plan, *at, "--yes", "--throttle", "10kB", log=tmp_path / "log") as process:
        kafka.wait_until(lambda: moving(kafka), "the move to start")
        yield topic, plan, process


def test_a_killed_apply_resumes_and_rolls_back(kafka, rackwise, at, slow_move):
    topic, plan, process = slow_move
    assert "already changing this cluster" in rackwise("apply", plan, *at, "--yes", expect=1).prose
    process.kill()
    process.wait()
    assert "Moves in flight: 1" in rackwise("status", *at).prose
    assert "1 already moving" in rackwise("apply", plan, *at, "--yes").prose
    assert settled(kafka, topic, [(4, 3, 2)]) and unthrottled(kafka, topic)
    assert rackwise("apply", plan, *at, "--json").json["partitions"][0]["outcome"] == "already done"
    rackwise("apply", plan, *at, "--yes", "--rollback")
    assert settled(kafka, topic, [(1, 2, 3)]) and unthrottled(kafka, topic)


def test_cancel_restores_the_order_and_clears_a_stopped_broker(kafka, rackwise, at, slow_move, tmp_path):
    topic, _, process = slow_move
    process.send_signal(signal.SIGINT)
    kafka.wait_until(lambda: "Interrupt again" in " ".join((tmp_path / "log").read_text().split()))
    process.send_signal(signal.SIGINT)
    assert process.wait(30) == 130
    assert f"Still in flight: {topic}-0" in (tmp_path / "log").read_text()
    kafka.stop(4)
    kafka.wait_gone(4)
    assert "still set" not in rackwise("cancel", *at, "--yes").prose
    assert settled(kafka, topic, [(1, 2, 3)])
    kafka.start(4)
    assert throttles(kafka, topic) == {}


def test_a_target_and_the_bootstrap_broker_die_mid_move(kafka, rackwise, tmp_path):
    topic = kafka.create_topic([(1, 2, 3)], SAFE)
    kafka.fill(topic, 16_000_000)
    plan = reassignment(tmp_path / "p.json", topic, (1, 2, 6))
    with (
        producing(kafka, topic),
        running("apply", plan, "-b", kafka.address(6), "--yes", "--throttle", "1MB") as process,
    ):
        kafka.wait_until(lambda: moving(kafka))
        kafka.kill(6)
        kafka.wait_gone(6)
        assert process.poll() is None
        kafka.start(6)
        assert process.wait(120) == 0
    assert settled(kafka, topic, [(1, 2, 6)]) and unthrottled(kafka, topic)


def test_a_single_replica_grows_under_min_isr_2_with_no_failed_write(kafka, rackwise, at):
    topic = kafka.create_topic([(1,)], SAFE)
    kafka.fill(topic, 6_000_000)
    rackwise("plan", *at, "--topics", topic, "--replication-factor", 3, "--out", "p.json")
    with producing(kafka, topic):
        assert f"min ISR of {topic} is set to 1" in rackwise("apply", "p.json", *at, "--yes", "--throttle", "2MB").prose
    assert len(replicas(kafka, topic)[0]) == 3
    kafka.wait_until(
        lambda: (
            {"name": topic, "min_isr": 2}.items()
            <= next(t for t in rackwise("snapshot", *at).json["topics"] if t["name"] == topic).items()
        )
    )


def test_log_dirs_are_honoured(kafka, rackwise, at, tmp_path):
    topic = kafka.create_topic([(1, 2)])
    for n in (0, 1):
        dirs = [str(kafka.log_dirs(b)[n]) for b in (1, 3 + n)]
        rackwise("apply", reassignment(tmp_path / "p.json", topic, (1, 3 + n), log_dirs=dirs), *at, "--yes")
        assert next(p for p in rackwise("snapshot", *at).json["partitions"] if p["topic"] == topic)["log_dirs"] == dirs


def test_a_cordoned_broker_holds_its_partitions_and_is_no_target(kafka, rackwise, at, tmp_path):
    topic = kafka.create_topic([(1, 2, 3), (4, 2, 3)], SAFE)
    with closing(connect(kafka)) as cluster:
        assert cluster.alter_configs({Resource("broker", "4"): {"cordoned.log.dirs": "*"}}) == {}
        kafka.wait_until(lambda: cluster.snapshot().broker[4].cordoned)
    assert f"({topic}-1): Kafka refuses" in rackwise("plan", *at, "--topics", topic).prose
    plan = reassignment(tmp_path / "p.json", topic, (4, 2, 3))
    assert "broker 4 is cordoned" in rackwise("apply", plan, *at, "--yes", expect=1).prose


def test_two_operators_share_one_lease(kafka, rackwise, at, tmp_path):
    topic = kafka.create_topic([(1, 2, 3)], SAFE)
    plan = reassignment(tmp_path / "p.json", topic, (4, 2, 3))
    with closing(connect(kafka)) as first, closing(connect(kafka)) as second:
        first.take_lease(create=True)
        second.take_lease(create=True)
        kafka.wait_until(lambda: {first.lease().state, second.lease().state} == {"held", "taken"})
        holder, other = (first, second) if first.lease().state == "held" else (second, first)
        holder.drop_lease()
        kafka.wait_until(lambda: other.lease().state == "held")
        assert "holds the lease" in rackwise("apply", plan, *at, "--yes", expect=1).prose
    assert replicas(kafka, topic) == [(1, 2, 3)]


@pytest.mark.live("3.7")
def test_a_move_that_could_finish_below_min_isr_is_held_on_3_7(kafka, rackwise, at, tmp_path):
    topic = kafka.create_topic([(1, 2, 3)], SAFE)
    kafka.stop(2)
    kafka.wait_gone(2)
    plan = reassignment(tmp_path / "p.json", topic, (1, 2))
    assert "could finish with 1 in sync, and needs 2" in rackwise("apply", plan, *at, "--yes", expect=1).prose
    assert replicas(kafka, topic) == [(1, 2, 3)]


@pytest.mark.live("zookeeper")
def test_moves_go_to_the_zookeeper_controller_as_it_changes(kafka, rackwise, at, switch_machine, tmp_path):
    with closing(connect(kafka)) as cluster:
        first = cluster.snapshot().zookeeper_controller
        kafka.restart(first)
        assert kafka.wait_until(lambda: cluster.snapshot().zookeeper_controller) != first
    topic = kafka.create_topic([(1, 2, 3)], SAFE)
    rackwise("apply", reassignment(tmp_path / "p.json", topic, (4, 2, 3)), *at, "--yes")
    assert settled(kafka, topic, [(4, 2, 3)]) and unthrottled(kafka, topic)
    switch_machine()
    rackwise("apply", "--rollback", *at, "--yes")
    assert settled(kafka, topic, [(1, 2, 3)]) and history(rackwise, *at) == [("apply", "done")] * 2
