"""The Python API on real Kafka. Brokers 1-6 are in racks a, b, c, a, b, c."""

from concurrent.futures import ThreadPoolExecutor

import pytest
from msgspec.structs import replace

import rackwise
from rackwise.cluster.kafka import KafkaCluster
from rackwise.model.connection import Connection
from tests.support.clusters import ring
from tests.support.operating import SAFE, moving, producing, reassignment, replicas, settled, unthrottled
from tests.support.python_example import run_the_example

pytestmark = pytest.mark.live


def test_the_example_empties_a_broker(kafka, tmp_path, monkeypatch, capfd):
    class AtTheExamplesAddress(KafkaCluster):
        def __init__(self, connection):
            assert connection.bootstrap == ("kafka1:9092",)
            super().__init__(Connection(tuple(kafka.bootstrap.split(",")), connection.properties))

        def snapshot(self, *scope):
            """The brokers share this machine's disk, however full, and the example allows 90%."""
            found = super().snapshot(*scope)
            roomy = [
                replace(b, free_bytes=b.total_bytes, log_dirs=tuple(replace(d, free_bytes=d.total_bytes) for d in dirs))
                if (dirs := b.log_dirs)
                else b
                for b in found.brokers
            ]
            return replace(found, brokers=tuple(roomy))

    monkeypatch.setattr("rackwise.cluster.kafka.KafkaCluster", AtTheExamplesAddress)
    monkeypatch.chdir(tmp_path)
    topic = kafka.create_topic(ring([4, 2, 3], 3), SAFE)
    capfd.readouterr()
    result = run_the_example()["result"]
    out, err = capfd.readouterr()
    assert out.endswith("Broker 4 is empty, and can be switched off.\n") and err == ""
    assert {each.outcome for each in result.partitions} == {"done"}
    assert settled(kafka, topic, ring([1, 2, 3], 3)) and unthrottled(kafka, topic)


def test_one_thread_watches_and_speeds_up_anothers_moves(kafka, tmp_path):
    topic = kafka.create_topic([(1, 2, 3)], SAFE)
    kafka.fill(topic, 30_000_000)
    with rackwise.connect(kafka.bootstrap) as cluster, ThreadPoolExecutor(1) as pool:
        moves = cluster.apply(reassignment(tmp_path / "p.json", topic, (4, 2, 3)), throttle="100kB", max_disk=100)
        future = pool.submit(moves.run)
        try:
            kafka.wait_until(lambda: moving(kafka) or future.done())
            assert [(run.command, run.throttle.most) for run in cluster.status().runs] == [("apply", 100_000)]
            assert cluster.throttle(50_000_000).run().changed
            assert [each.outcome for each in future.result(120).partitions] == ["done"]
        finally:
            moves.stop()
            moves.stop()
    assert replicas(kafka, topic) == [(4, 2, 3)] and unthrottled(kafka, topic)


def test_a_function_restarts_a_broker(kafka, capfd):
    topic, before, events, calls = kafka.create_topic([(1, 2, 3)], SAFE), kafka.pid(2), [], []

    def restart(node):
        calls.append(("restart", node))
        kafka.restart(node, wait=False)

    with rackwise.connect(kafka.bootstrap) as cluster:
        with pytest.raises(rackwise.RackwiseError, match="it raised ZeroDivisionError"):
            cluster.roll(nodes=2, restart=restart, before=lambda node: node / 0).run()
        roll = cluster.roll(
            nodes=2,
            restart=restart,
            identity=kafka.pid,
            before=r"printf 'one\ntwo {id}\n'",
            after=lambda node: calls.append(("after", cluster.ok_to_stop(node, wait=30).ok)),
        )
        with producing(kafka, topic):
            result = roll.run(events.append)
    assert result.restarted == [2] and kafka.pid(2) != before and calls == [("restart", 2), ("after", True)]
    assert [str(event) for event in events if event.kind == "output"] == ["[--before 2] one", "[--before 2] two 2"]
    assert [(event.kind, event.nodes) for event in events if event.nodes] == [("restarting", (2,)), ("restarted", (2,))]
    assert capfd.readouterr() == ("", "")
