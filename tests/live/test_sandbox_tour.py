"""The README's tour, from `sandbox up` to `sandbox down`, and `demo`."""

import os
from collections import Counter

import pytest

from rackwise.cluster.kafka.producer import CheckedProducer
from rackwise.model.snapshot import PartitionId
from rackwise.sandbox import Sandbox, default_folder
from rackwise.sandbox.network import is_free
from tests.support.live_kafka import wait_until

pytestmark = pytest.mark.live("own")


def test_three_brokers_grow_to_six_under_a_producer(rackwise, monkeypatch):
    monkeypatch.setenv("RACKWISE_MAX_DISK", "100")
    port = next(first for first in range(19000, 20000, 100) if all(map(is_free, range(first, first + 51))))
    bootstrap = rackwise("sandbox", "up", "--racks", "a,b,c", "--port", port, "--json").json["bootstrap"]
    try:
        at = "-b", bootstrap
        rackwise(
            "topic",
            "create",
            "orders",
            "--partitions",
            12,
            "--replication-factor",
            3,
            "--config",
            "min.insync.replicas=2",
            *at,
            "--yes",
        )
        with CheckedProducer(bootstrap, [PartitionId("orders", n) for n in range(12)]) as traffic:
            rackwise("sandbox", "add", "a,b,c")
            assert "lower bound is 18" in rackwise("plan", *at, "--out", "plan.json").prose
            assert "no __consumer_offsets" in rackwise("apply", "plan.json", *at, "--yes").prose
        assert traffic.acknowledged and (traffic.not_enough_replicas, traffic.lost()) == (0, set())
        status = rackwise("status", *at, "--json").json
        assert status["topics"] == 2  # the record is the other, with three replicas and a leader
        assert Counter(broker["replicas"] for broker in status["brokers"]) == {6: 3, 7: 3}
        assert Counter(broker["leaders"] for broker in status["brokers"]) == {2: 5, 3: 1}
        assert {(voter["id"], voter["port"]) for voter in status["quorum"]["voters"]} == {(101, port + 50)}
        assert {b["id"]: b["port"] for b in rackwise("snapshot", *at).json["brokers"]} == {
            n + 1: port + n for n in range(6)
        }
        assert rackwise("status", *at, "--brief", "--max-disk", 100).out.startswith("ok ")
        assert "Nothing to do" in rackwise("plan", *at).out

        assert "stopped" in rackwise("sandbox", "stop", 5).out
        wait_until(lambda: "Down: broker 5" in rackwise("status", *at).out)
        assert "stopped" not in rackwise("sandbox", "start", 5).out
        before = Sandbox(default_folder()).pid(5)
        rackwise("sandbox", "restart", 5)
        pids = [
            Sandbox(default_folder()).pid(node["id"]) for node in rackwise("sandbox", "status", "--json").json["nodes"]
        ]
        assert all(pids) and before not in pids
    finally:
        rackwise("sandbox", "down")
    assert not default_folder().exists()
    for pid in pids:
        with pytest.raises((ProcessLookupError, ChildProcessError)):
            os.waitpid(pid, os.WNOHANG) and os.kill(pid, 0)


def test_the_demo_runs_on_real_kafka(rackwise):
    said = rackwise("demo").prose
    assert "This is real Kafka" in said
    assert (
        said.index("Hot: broker 1 in bytes out.") < said.index("with 0 moves (0 B)") < said.index("No broker is above")
    )
    assert "of which 0 could not be read back. 0 writes were refused" in said
