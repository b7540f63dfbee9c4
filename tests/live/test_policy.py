"""Policy on real Kafka: five combined nodes, with 1-4 in dc1 and 5 in dc2."""

import json
import subprocess
from collections import Counter
from urllib.parse import quote

import pytest

from rackwise.sandbox import Layout
from tests.support.operating import execute, moving, reassignment, replicas, running, settled, throttles, unthrottled
from tests.support.servers import background, free_port, http

pytestmark = pytest.mark.live(Layout(racks=("dc1",) * 4 + ("dc2",), version="4.4.0", controllers=5, combined=True))
POLICY = 'version: 1\nrules:\n  - {name: poc-on-three, topics: ["poc_*"], only: [1, 2, 3]}\n'


@pytest.fixture
def at(kafka, tmp_path):
    (tmp_path / "policy.yaml").write_text(POLICY)
    return "-b", kafka.bootstrap, "--policy", tmp_path / "policy.yaml"


def test_create_check_break_and_repair(kafka, rackwise, at, tmp_path):
    for topic in ("poc_a", "poc_b"):
        rackwise("topic", "create", topic, "--partitions", 6, "--replication-factor", 3, *at, "--yes")
        found = kafka.wait_until(lambda topic=topic: replicas(kafka, topic))
        assert {frozenset(each) for each in found} == {frozenset({1, 2, 3})}
        assert Counter(each[0] for each in found) == {1: 2, 2: 2, 3: 2}
    rackwise("topic", "grow", "poc_b", "--partitions", 9, *at, "--yes")
    kafka.wait_until(lambda: Counter(each[0] for each in replicas(kafka, "poc_b")) == {1: 3, 2: 3, 3: 3})
    rackwise("check", *at)
    assert (
        "would break the policy"
        in rackwise("apply", reassignment(tmp_path / "p.json", "poc_a", (1, 2, 5)), *at, "--yes", expect=1).err
    )
    execute(kafka, tmp_path / "p.json")
    kafka.wait_until(lambda: replicas(kafka, "poc_a")[0] == (1, 2, 5))
    assert "poc_a-0 on broker 5" in rackwise("check", *at, expect=1).out
    rackwise("plan", *at, "--balance", "none", "--out", "p.json")
    rackwise("apply", "p.json", *at, "--yes")
    rackwise("check", *at)


def test_kafka_validates_a_dry_run_and_nothing_is_made(kafka, rackwise, at):
    create = "topic", "create", "poc_dry", "--partitions", 1, "--replication-factor", 3, *at
    for flag in ("--dry-run", "--yes"):
        assert "retention.mss" in rackwise(*create, "--config", "retention.mss=1", flag, expect=1).err
    rackwise(*create, "--dry-run")
    rackwise(*create, "--yes")
    assert "collides" in rackwise(*create[:2], "poc.dry", *create[3:], "--dry-run", expect=1).err
    grow = "topic", "grow", "poc_dry", "--partitions", 2, *at
    rackwise(*grow, "--dry-run")
    rackwise(*grow, "--yes")  # Kafka would refuse this, had the dry run added the partition


@pytest.mark.needs("prometheus", "promtool")
def test_prometheus_sees_a_violation_come_and_go(kafka, rackwise, at, tmp_path):
    topic = kafka.create_topic([(1, 2, 3)], stem="poc_")
    ours, theirs = (f"127.0.0.1:{free_port()}" for _ in range(2))
    config = {
        "scrape_configs": [{"job_name": "r", "scrape_interval": "250ms", "static_configs": [{"targets": [ours]}]}]
    }
    (tmp_path / "p.yml").write_text(json.dumps(config))

    def seen(query):
        status, text = http(f"http://{theirs}/api/v1/query?query={quote(query)}")
        return status == 200 and json.loads(text)["data"]["result"]

    violations = 'rackwise_violations{rule="poc-on-three"}'
    with (
        running(
            "watch",
            *at,
            "--listen",
            ours,
            "--interval",
            "0.5s",
            "--remediate",
            "--grace",
            "2s",
            "--yes",
            log=tmp_path / "log",
        ),
        background(tmp_path / "p.log", "prometheus", "--config.file=p.yml", f"--web.listen-address={theirs}"),
    ):
        kafka.wait_until(lambda: seen(f"{violations} == 0"), "the first scrape")
        kafka.wait_until(lambda: seen("rackwise_quorum_spare_voters == 2") and seen("rackwise_throttled == 0"))
        subprocess.run(["promtool", "check", "metrics"], input=http(f"http://{ours}/metrics")[1].encode(), check=True)
        execute(kafka, reassignment(tmp_path / "break.json", topic, (1, 2, 4)))
        kafka.wait_until(lambda: seen(f"max_over_time({violations}[5m]) == 1"), "the violation")
        kafka.wait_until(
            lambda: seen('rackwise_repairs_total{outcome="done"} == 1') and seen(f"{violations} == 0"), "the repair"
        )
    assert settled(kafka, topic, [(1, 2, 3)]) and unthrottled(kafka, topic)
    assert "grace period of 2s has not passed" in (tmp_path / "log").read_text()


def test_the_second_copy_finishes_what_a_killed_one_began(kafka, at, tmp_path):
    theirs = {"leader.replication.throttled.replicas": "9:9"}
    topic = kafka.create_topic([(1, 2, 4)] * 7, theirs, stem="poc_")
    kafka.fill(topic, 4_000_000)
    logs = [tmp_path / "one.log", tmp_path / "two.log"]
    watch = (
        "watch",
        *at,
        "--listen",
        "0",
        "--interval",
        "0.5s",
        "--remediate",
        "--grace",
        "0",
        "--throttle",
        "1500kB",
        "--yes",
    )
    with running(*watch, log=logs[0]) as one, running(*watch, log=logs[1]) as two:
        kafka.wait_until(lambda: moving(kafka), "a repair to start")
        (active,) = [n for n, log in enumerate(logs) if "Repairing" in log.read_text()]
        (one, two)[active].kill()
        assert len(throttles(kafka, topic)) > 2
        kafka.wait_until(lambda: replicas(kafka, topic) == [(1, 2, 3)] * 7, "the rest of the repair")
        kafka.wait_until(lambda: throttles(kafka, topic) == {(topic, key): value for key, value in theirs.items()})
    assert "Resuming a repair that was cut short" in logs[1 - active].read_text()
