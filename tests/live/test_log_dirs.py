"""A disk's whole life on real Kafka, under a producer: it is added, filled, drained and pulled. Another fails."""

import json
import shutil
import time
from contextlib import closing, contextmanager

import pytest

from rackwise.control.throttles import DISK_RATE
from rackwise.formats.properties import read_properties
from rackwise.model.admin import CORDONED, Resource
from rackwise.model.snapshot import PartitionId
from rackwise.sandbox.settings import as_properties
from rackwise.sandbox.storage import new_id
from tests.support.clusters import ring
from tests.support.operating import SAFE, producing, reassignment, replicas, running, throttles, unthrottled
from tests.support.stage import connect

SIZE, THROTTLE = 6_000_000, 1_000_000  # four take 24 s, beside which the throttle's first burst is small


@pytest.fixture
def at(kafka):
    return "-b", kafka.bootstrap


def logs_in(kafka, path):
    """The sizes of the replicas in a log dir, and of its future replicas, read without our adapter."""
    (log_dir,) = [each for _, each in kafka._log_dirs() if each["log_dir"] == str(path)]
    logs = [partition for topic in log_dir["topics"] for partition in topic["partitions"]]
    return [[log["partition_size"] for log in logs if log["is_future_key"] == future] for future in (False, True)]


def copying(kafka, broker):
    return sum(len(logs_in(kafka, path)[1]) for path in kafka.log_dirs(broker))


def seconds_of_copying(kafka, path, count):
    """From the first future replica in a log dir until it has so many whole."""
    kafka.wait_until(lambda: logs_in(kafka, path)[1], "the first copy")
    began = time.monotonic()
    kafka.wait_until(lambda: sum(size > SIZE for logs in logs_in(kafka, path) for size in logs) >= count, "the copies")
    return time.monotonic() - began


def restart_with(kafka, broker, paths):
    kafka.configure(broker, {"log.dirs": ",".join(map(str, paths))})
    kafka.restart(broker)
    kafka.wait_in_sync()


def add_log_dir(kafka, broker):
    old = kafka.log_dirs(broker)
    (new := old[0].with_name(kafka.topic_name("disk"))).mkdir()
    identity = {**read_properties(old[0] / "meta.properties"), "directory.id": new_id()}
    (new / "meta.properties").write_text(as_properties(identity))
    restart_with(kafka, broker, [*old, new])
    return new


@contextmanager
def failed(kafka, broker, path):
    """The broker finds a file where its log dir was, at its next checkpoint."""
    away = path.rename(path.with_name("away"))
    path.touch()
    try:
        kafka.wait_until(lambda: any(each["error_code"] for _, each in kafka._log_dirs()), "the log dir to fail")
        yield
    finally:
        kafka.stop(broker)
        path.unlink()
        away.rename(path)
        kafka.start(broker)


def as_separate_disks(rackwise, at, path):
    """The brokers share this machine's file system. Log dirs of unknown size are taken to be equal disks."""
    snapshot = rackwise("snapshot", *at).json
    for broker in snapshot["brokers"]:
        for each in (broker, *broker["log_dirs"]):
            each.pop("total_bytes"), each.pop("free_bytes")
    path.write_text(json.dumps(snapshot))
    return "--snapshot", path


@pytest.mark.parametrize(
    "cordons",
    [
        pytest.param(True, marks=pytest.mark.live, id="4.4"),
        pytest.param(False, marks=pytest.mark.live("3.9"), id="3.9"),
    ],
)
def test_a_disk_is_added_filled_drained_and_pulled(kafka, rackwise, at, cordons, tmp_path, record_property):
    topic = kafka.create_topic(ring([1, 2, 3], 12), SAFE)
    kafka.fill(topic, SIZE)
    old, slowly = kafka.log_dirs(1), ("--yes", "--throttle", "10kB")
    with producing(kafka, topic):
        new = add_log_dir(kafka, 1)
        disks = as_separate_disks(rackwise, at, tmp_path / "s.json")
        assert "same file system" in rackwise("status", *at, "--log-dirs").prose
        rackwise("plan", *disks, "--balance", "log-dirs", "--topics", topic, "--out", "even.json")
        even = "apply", "even.json", *at, "--yes", "--throttle"
        if kafka.version.startswith("3."):  # the rate is timed on one version; the drain below is held back on both
            rackwise(*even, "20MB")
        else:
            with running(*even, THROTTLE, log=tmp_path / "log") as filling:
                seconds = seconds_of_copying(kafka, new, 4)
                assert filling.wait(120) == 0, (tmp_path / "log").read_text()
            rate = sum(logs_in(kafka, new)[0]) / seconds
            record_property("times the throttle", rate / THROTTLE)
            assert 0.75 * THROTTLE <= rate <= 1.25 * THROTTLE
        held, arriving = logs_in(kafka, new)
        assert (sum(size > SIZE for size in held), arriving) == (4, []) and unthrottled(kafka, topic)

        rackwise("check", *at, "--empty", f"1:{new}", expect=1)
        rackwise("plan", *at, "--remove-log-dir", f"1:{new}", "--out", "drain.json")
        with running("apply", "drain.json", *at, *slowly):
            kafka.wait_until(lambda: copying(kafka, 1) >= 4, "the drain to start")
        kafka.free_lease()
        assert "Copies between log dirs in flight" in rackwise("status", *at).prose
        assert ("Cordoned log dirs" in rackwise("status", *at).prose) == cordons
        rackwise("cancel", *at, "--yes")
        assert not copying(kafka, 1) and unthrottled(kafka, topic)
        assert sum(size > SIZE for size in logs_in(kafka, new)[0]) == 4

        with running("apply", "drain.json", *at, *slowly):
            kafka.wait_until(lambda: copying(kafka, 1) >= 4, "the drain to start again")
        kafka.free_lease()
        assert throttles(kafka, topic)
        ran = rackwise("apply", "--resume", *at, "--yes", "--throttle", "20MB")
        assert "already moving" in ran.prose, ran.prose
        assert ("--delete-config cordoned.log.dirs" in ran.out) == cordons, ran.prose
        assert logs_in(kafka, new) == [[], []] and unthrottled(kafka, topic)
        assert ("Lift it before" in rackwise("check", *at, "--empty", f"1:{new}").prose) == cordons
        assert "metadata log" in rackwise("check", *at, "--empty", f"1:{old[0]}", expect=1).prose

        restart_with(kafka, 1, old)
        shutil.rmtree(new)
    assert ("A cordon is left" in rackwise("status", *at).prose) == cordons
    with closing(connect(kafka)) as cluster:
        one = Resource("broker", "1")
        assert bool(cluster.alter_configs({one: {DISK_RATE: "1000"}}, True)) == cordons
        assert cluster.alter_configs({one: {CORDONED: None}}) == {}
    kafka.wait_until(lambda: "cordon" not in rackwise("status", *at).prose, "the cordon to go", 10)


@pytest.mark.live
def test_a_broker_with_a_failed_disk_copies_nothing_between_its_others(kafka, rackwise, at, tmp_path):
    broken = add_log_dir(kafka, 1)
    topic = kafka.create_topic([(1, 2)] * 3)
    pid, (first, second, _) = PartitionId(topic, 0), map(str, kafka.log_dirs(1))
    for n, path in enumerate(kafka.log_dirs(1)):
        row = {"topic": topic, "partition": n, "replicas": [1, 2], "log_dirs": [str(path), "any"]}
        (tmp_path / "p.json").write_text(json.dumps({"version": 1, "partitions": [row]}))
        rackwise("apply", "p.json", *at, "--yes")
    with closing(connect(kafka)) as cluster:
        assert cluster.alter_configs({Resource("broker", "1"): {CORDONED: str(broken)}}) == {}
    with failed(kafka, 1, broken), closing(connect(kafka)) as cluster:
        kafka.wait_until(lambda: cluster.snapshot().partition[PartitionId(topic, 2)].offline == (1,))
        assert list(cluster.move_log_dirs({(pid, 1): second})) == [(pid, 1)]
        assert cluster.snapshot().partition[pid].log_dir(1) == first
        plan = reassignment(tmp_path / "p.json", topic, (1, 2), log_dirs=[second, "any"])
        assert "has failed" in rackwise("apply", plan, *at, "--yes", expect=1).prose
        assert "(failed, cordoned)" in rackwise("status", *at, "--log-dirs").prose

        rackwise("plan", *at, "--topics", topic, "--remove-log-dir", f"1:{broken}", "--out", "p.json")
        rackwise("apply", "p.json", *at, "--yes")
        assert [1 in each for each in replicas(kafka, topic)] == [True, True, False]

        plan = reassignment(tmp_path / "p.json", new := kafka.create_topic([(2,)]), (2, 1), log_dirs=["any", second])
        rackwise("apply", plan, *at, "--yes")
        assert cluster.snapshot().partition[PartitionId(new, 0)].log_dir(1) == second
