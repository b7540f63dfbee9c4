"""`watch`'s moving average of traffic, and its metrics."""

import signal

import pytest
from prometheus_client.parser import text_string_to_metric_families

from rackwise.cluster.simulated import SimulatedCluster
from rackwise.control.watch.deciding import WatchOptions
from rackwise.model.connection import Connection
from rackwise.operations.source import Source
from rackwise.operations.watch import watch
from rackwise.serve.board import Board
from rackwise.serve.metrics import exposition
from rackwise.serve.traffic_metrics import BUSIEST_TOPICS, TRAFFIC_METRICS
from tests.support.clusters import snapshot

TOPICS = {
    "a": [{"replicas": (1, 2, 3), "bytes_in": 1000, "bytes_out": 3000}],
    "b": [{"replicas": (2, 1, 3), "bytes_in": 200, "bytes_out": 200}],
}


def watched(cluster, seconds, **options):
    """The board, its log, and the traffic metrics by name and label values."""
    log, signals = [], []
    board = Board("default", 30, lambda: None, log.append, cluster.clock.now)
    cluster.clock.after(seconds, lambda: signals.append(signal.SIGTERM))
    watch(Source(Connection(("any:9092",))), cluster, WatchOptions(**options), board.reload, board.tell, signals)
    metrics = {
        (name, *(value for key, value in sample.labels.items() if key not in ("cluster", "rack"))): sample.value
        for family in text_string_to_metric_families(exposition([board]).decode())
        if (name := family.name.removeprefix("rackwise_")) in TRAFFIC_METRICS
        for sample in family.samples
    }
    return board, log, metrics


def cluster_of(topics):
    return SimulatedCluster(snapshot("abc", topics, size=10**9))


def of_brokers(metrics, way, of):
    return [metrics.get((f"broker_bytes_{way}_per_second", str(broker), of)) for broker in (1, 2, 3)]


def test_the_average_is_in_the_snapshot_and_in_the_metrics():
    board, _, metrics = watched(cluster_of(TOPICS), 100)
    assert [(p.bytes_in, p.bytes_out) for p in board.last.snapshot.partitions] == [(1000, 3000), (200, 200)]
    assert board.last.snapshot.measured.method == "Traffic is a moving average over 15m, kept for 1m30s."
    assert of_brokers(metrics, "in", "clients") == [1000, 200, 0]
    assert of_brokers(metrics, "in", "replication") == [200, 1000, 1200]
    assert of_brokers(metrics, "out", "clients") == [3000, 200, 0]
    assert of_brokers(metrics, "out", "replication") == [2000, 400, 0]
    assert (metrics["topic_bytes_out_per_second", "a"], metrics[("traffic_measured_seconds",)]) == (3000, 90)


def test_one_look_gives_no_rate_and_no_false_zero():
    _, _, metrics = watched(cluster_of(TOPICS), 10)
    assert of_brokers(metrics, "in", "clients") == [None, None, 0] and metrics["partitions_unmeasured", "in"] == 2
    assert not any(name.startswith("topic") for name, *_ in metrics)


def test_a_stopped_broker_has_no_traffic_and_gets_no_copy():
    cluster = cluster_of(TOPICS)
    cluster.nodes.stop(1)
    _, _, metrics = watched(cluster, 100)
    assert of_brokers(metrics, "out", "replication") == [None, 1200, 0]


def test_hidden_groups_stop_nothing_else_and_are_logged_once():
    cluster = cluster_of(TOPICS)
    cluster.traffic.hidden_groups.add("b-readers-1")
    board, log, metrics = watched(cluster, 1000)
    assert board.fresh and not board.failed_looks
    assert sum("lack the ACL Describe on group b-readers-1" in line for line in log) == 1
    assert of_brokers(metrics, "in", "clients") == [1000, 200, 0]
    assert of_brokers(metrics, "out", "clients") == [None, None, 0] and metrics["partitions_unmeasured", "out"] == 2


def test_only_the_busiest_topics_are_exported():
    topics = {f"t{n}": [{"replicas": (1, 2, 3), "bytes_in": 100 * n}] for n in range(BUSIEST_TOPICS + 20)}
    _, _, metrics = watched(cluster_of(topics), 40)
    exported = {labels[0] for name, *labels in metrics if name == "topic_bytes_in_per_second"}
    assert exported == {f"t{n}" for n in range(20, BUSIEST_TOPICS + 20)}


def test_an_average_of_zero_asks_the_cluster_nothing(monkeypatch):
    cluster = cluster_of(TOPICS)
    monkeypatch.setattr(cluster, "logs", pytest.fail)
    board, _, metrics = watched(cluster, 100, average=0)
    assert metrics == {} and board.last.snapshot.measured is None
