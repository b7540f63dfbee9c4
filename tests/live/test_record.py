"""Runs that are watched, slowed, stopped and taken up from other machines, on real Kafka."""

import getpass
import re
import signal
import socket
from contextlib import closing

import pytest

from rackwise.model.admin import MIN_ISR, Resource
from tests.support.operating import (
    SAFE,
    history,
    min_isr,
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
LEADER_RATE, FOLLOWER_RATE = "leader.replication.throttled.rate", "follower.replication.throttled.rate"


@pytest.fixture
def at(kafka):
    """The cluster's flags. Asking for the lease makes the offsets topic, so these runs have one in any order."""
    with closing(connect(kafka)) as cluster:
        cluster.take_lease(create=True)
        kafka.wait_until(lambda: cluster.lease().state in ("held", "taken"), "a coordinator")
    return "-b", kafka.bootstrap


def configure(kafka, resource, values):
    with closing(connect(kafka)) as cluster:
        assert cluster.alter_configs({resource: values}) == {}


def test_a_killed_apply_is_finished_and_rolled_back_by_machines_that_never_saw_its_plan(
    kafka, rackwise, at, switch_machine, tmp_path
):
    topic = kafka.create_topic([(1,)], SAFE | {"leader.replication.throttled.replicas": "5:1"})
    kafka.fill(topic, 40_000_000)
    configure(kafka, Resource("broker", "1"), {LEADER_RATE: "77000000"})
    theirs = kafka.wait_until(lambda: len(found := throttles(kafka, topic)) == 2 and found)
    plan = reassignment(tmp_path / "p.json", topic, (1, 2, 3))

    def run_of(process):
        return next((run for run in rackwise("status", *at, "--json").json["runs"] if run["pid"] == process.pid), {})

    def copying_at(rate):
        found = throttles(kafka, topic)
        return {found.get(slot) for slot in (("1", LEADER_RATE), ("2", FOLLOWER_RATE), ("3", FOLLOWER_RATE))} == {rate}

    with producing(kafka, topic):
        with running("apply", plan, *at, "--yes", "--throttle", "1MB", log=tmp_path / "first.log") as first:
            switch_machine()
            run = kafka.wait_until(lambda: (run := run_of(first)).get("seconds_left") and run, "a time left")
            assert (run["state"], run["done"], run["total"]) == ("running", 0, 1)
            assert 0 < run["copied"] < run["bytes"] and run["bytes"] >= 80_000_000 and run["bytes_per_second"] > 0
            whose = f"`rackwise apply` by {getpass.getuser()} on {socket.gethostname()} (process {first.pid})"
            how_far = r".*: 0 of 1 partition done, \S+ MiB of \S+ MiB at \S+ MB/s, throttle 1 MB/s, \w+ left\."
            assert re.search(re.escape(whose) + how_far, rackwise("status", *at).prose)
            assert copying_at("1000000")
            assert "The run has taken it up" in rackwise("throttle", "100kB", *at, "--yes").prose
            kafka.wait_until(lambda: copying_at("100000"), "the new rate", 10)
        assert first.returncode == -signal.SIGKILL and moving(kafka) and min_isr(kafka, topic) == 1
        plan.unlink()

        switch_machine()
        with running("apply", "--resume", *at, "--yes", log=tmp_path / "second.log") as second:
            switch_machine()
            run = kafka.wait_until(lambda: (run := run_of(second)).get("total") and run, "the run to resume")
            assert run["throttle"] == {"least": 100_000, "most": 100_000} and copying_at("100000")
            rackwise("throttle", "100MB", *at, "--yes")
            assert second.wait(120) == 0
        assert settled(kafka, topic, [(1, 2, 3)])
        kafka.wait_until(lambda: (min_isr(kafka, topic), throttles(kafka, topic)) == (2, theirs), "their configs", 10)

        switch_machine()
        rollback = "apply", "--rollback", *at, "--yes"
        assert f"{topic}-0: it would end with 1 replica" in rackwise(*rollback, expect=1).prose
        configure(kafka, Resource("topic", topic), {MIN_ISR: "1"})
        kafka.wait_until(lambda: rackwise(*rollback, "--dry-run", expect=None).status == 0, "the new min ISR", 10)
        rackwise(*rollback)
        assert settled(kafka, topic, [(1,)]) and throttles(kafka, topic) == theirs

    switch_machine()
    assert history(rackwise, *at) == [
        ("apply", "taken over"),
        ("throttle", "done"),
        ("apply", "done"),
        ("throttle", "done"),
        ("apply", "done"),
    ]


@pytest.fixture
def holder(kafka, at, switch_machine, tmp_path):
    """An `apply` on another machine, with a min ISR lowered, one move in flight for long, and one yet to start."""
    topic, log = kafka.create_topic([(1,), (2,)], SAFE), tmp_path / "holder.log"
    kafka.fill(topic, 12_000_000)
    plan = reassignment(tmp_path / "p.json", topic, (1, 2, 3), (2, 3, 4))
    flags = "--yes", "--throttle", "10kB", "--moves-at-once", 1, "--debug"
    with running("apply", plan, *at, *flags, log=log) as process:
        kafka.wait_until(lambda: moving(kafka) and min_isr(kafka, topic) == 1, "the move to start")
        switch_machine()
        yield topic, process, log


def changes_sent(log):
    return re.findall(r"\w*(?:Alter|Elect)\w*Request", log.read_text())


def test_a_paused_holder_that_was_replaced_wakes_and_changes_nothing(kafka, rackwise, at, holder):
    topic, process, log = holder
    process.send_signal(signal.SIGSTOP)
    rackwise("apply", "--rollback", *at, "--yes")
    assert settled(kafka, topic, [(1,), (2,)])
    before = changes_sent(log)
    assert "AlterPartitionReassignmentsRequest" in before

    process.send_signal(signal.SIGCONT)
    assert process.wait(60) == 3
    assert "has taken over, so this run changes nothing more" in " ".join(log.read_text().split())
    assert changes_sent(log) == before
    assert (replicas(kafka, topic), min_isr(kafka, topic), throttles(kafka, topic)) == ([(1,), (2,)], 2, {})
    assert history(rackwise, *at) == [("apply", "taken over"), ("apply", "done")]


def test_cancel_from_another_machine_ends_a_living_apply_and_restores_everything(kafka, rackwise, at, holder):
    topic, process, log = holder
    with producing(kafka, topic):
        rackwise("cancel", *at, "--yes")
        assert process.wait(60) == 3
    assert re.search(r"`rackwise cancel` by .* has taken over", " ".join(log.read_text().split()))
    assert settled(kafka, topic, [(1,), (2,)]) and unthrottled(kafka, topic)
    kafka.wait_until(lambda: min_isr(kafka, topic) == 2, "the min ISR", 10)
    assert history(rackwise, *at) == [("apply", "taken over"), ("cancel", "done")]
