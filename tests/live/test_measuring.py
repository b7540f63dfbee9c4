"""Measured traffic against the brokers' own counters, which the JMX exporter serves on loopback.

Run with `-s` to see the errors.
"""

import json
import os
import signal
import subprocess
import time
from collections import Counter
from contextlib import ExitStack
from itertools import count

import pytest
from prometheus_client.parser import text_string_to_metric_families

from rackwise.model.snapshot import PartitionId
from rackwise.sandbox import Layout
from rackwise.sandbox.network import is_free
from tests.support.clients import consuming, writing
from tests.support.command import PROGRAM
from tests.support.servers import background, free_port, from_maven, http
from tests.support.stage import LiveStage

BROKERS = (1, 2, 3)
EXPORTER = {
    "includeObjectNames": [f"kafka.server:type=BrokerTopicMetrics,name=Bytes{way}PerSec,*" for way in ("In", "Out")],
    "rules": [
        {"pattern": r"name=Bytes(In|Out)PerSec, topic=(.+)><>Count", "name": "bytes_$1", "labels": {"topic": "$2"}}
    ],
}
EXPIRING = {"segment.ms": "3000", "retention.ms": "15000", "file.delete.delay.ms": "1000"}
COMPACTED = {"cleanup.policy": "compact", "segment.ms": "10000", "min.cleanable.dirty.ratio": "0.01"}


def exporting(folder):
    """Broker N serves its counters on the port that is the file `ports` followed by N."""
    (agent,) = from_maven("io.prometheus.jmx:jmx_prometheus_javaagent:1.0.1", dependencies=False).glob("*.jar")
    (folder / "jmx.yaml").write_text(json.dumps(EXPORTER))
    tens = next(n for n in count(free_port() % 1000 + 2000) if all(is_free(10 * n + b) for b in BROKERS))
    (folder / "ports").write_text(str(tens))
    return Layout(
        version="4.4.0",
        combined=True,
        jvm_flags=(f"-javaagent:{agent}=127.0.0.1:{tens}{{id}}:{folder}/jmx.yaml",),
        settings={
            "log.initial.task.delay.ms": "1000",
            "log.cleaner.backoff.ms": "1000",
            "transaction.state.log.num.partitions": "1",
            "share.coordinator.state.topic.num.partitions": "1",
        },
    )


pytestmark = [pytest.mark.live(layout=exporting), pytest.mark.needs("mvn")]


def counters(kafka, broker):
    """When they were read, and the bytes by way and topic."""
    status, text = http(f"http://127.0.0.1:{(kafka.files / 'ports').read_text()}{broker}/metrics")
    at, samples = time.monotonic(), (s for family in text_string_to_metric_families(text) for s in family.samples)
    assert status == 200
    return at, {(s.name.lower(), s.labels["topic"]): s.value for s in samples if s.name in ("bytes_In", "bytes_Out")}


def snapshot(kafka, *flags):
    """In a process of its own, so that it does not take turns with the clients' threads."""
    command = [*PROGRAM, "snapshot", "-b", kafka.bootstrap, *flags]
    return json.loads(subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout)


def with_true_rates(kafka, measure):
    """The result, and the brokers' own rates meanwhile, by way, topic and broker."""
    for broker in BROKERS:  # an exporter's first answer is slow
        counters(kafka, broker)
    before = {broker: counters(kafka, broker) for broker in BROKERS}
    measured, true = measure(), {}
    for broker, (began, first) in before.items():
        ended, last = counters(kafka, broker)
        true |= {(*key, broker): (total - first.get(key, 0)) / (ended - began) for key, total in last.items()}
    return measured, true


def errors(document, true, way, topics):
    """Of each topic and each broker, as a part of the truth."""
    ours, theirs = Counter(), Counter()
    for p in (p for p in document["partitions"] if p["topic"] in topics):
        for whole in (p["topic"], f"broker {p['leader']}"):
            ours[whole] += p[way]
    for (counted, topic, broker), rate in true.items():
        if counted == way and topic in topics:
            for whole in (topic, f"broker {broker}"):
                theirs[whole] += rate
    assert all(ours[whole] == 0 for whole in ours if not theirs[whole])
    found = {whole: ours[whole] / theirs[whole] - 1 for whole in +theirs}
    print(way, ", ".join(f"{whole} {error:+.1%}" for whole, error in sorted(found.items())))
    return found


def worst(found):
    return max(map(abs, found.values()))


def test_measured_rates_agree_with_the_brokers_counters(kafka):
    def log(topic):
        return stage.cluster.logs(stage.cluster.snapshot()).states.get(PartitionId(topic, 0))

    stage = LiveStage(kafka)
    topics = expiring, transactional, compacted, unread = (
        kafka.create_topic([(1, 2), (2, 3), (3, 1)], EXPIRING, name="expiring"),
        kafka.create_topic([(2, 1)], EXPIRING, name="transactional"),
        kafka.create_topic([(3, 2)], COMPACTED, name="compacted"),
        kafka.create_topic([(1, 3)], name="unread"),
    )
    with ExitStack() as clients:
        clients.callback(stage.cluster.close)
        for client in (
            writing(kafka, compacted, [4], keys=400),
            writing(kafka, expiring, [12, 4, 1]),
            writing(kafka, transactional, [5], transactional=True),
            writing(kafka, unread, [3]),
            consuming(kafka, "first", expiring),
            consuming(kafka, "second", expiring),
            consuming(kafka, "committed", transactional, isolation_level="read_committed"),
            consuming(kafka, "table", compacted),
        ):
            clients.enter_context(client)
        start = kafka.wait_until(lambda: (found := log(expiring)) and found.start, "retention to begin")
        sample, true = with_true_rates(kafka, lambda: snapshot(kafka, "--sample", "30s"))
        look_back = snapshot(kafka, "--look-back", "30s", "--sample", "7s")
        assert log(expiring).start > start and log(compacted).size < 30 * true["bytes_in", compacted, 3]

    assert sample["measured"].get("unknown") is None
    assert worst(errors(sample, true, "bytes_in", topics)) < 0.10
    assert worst(errors(sample, true, "bytes_out", topics)) < 0.25
    assert worst(errors(look_back, true, "bytes_in", topics)) < 0.10
    assert worst(errors(look_back, true, "bytes_out", topics)) < 0.25


def test_a_share_group_is_a_reader_too(kafka, tmp_path):
    def acknowledged():
        group = stage.cluster.groups(stage.cluster.snapshot()).get("queue")
        return group and group.commits[PartitionId(topic, 0)]

    stage, topic = LiveStage(kafka), kafka.create_topic([(1, 2)])
    tool = "org.apache.kafka.tools.consumer.ConsoleShareConsumer"
    reader = kafka.tool_command(tool, "--bootstrap-server", kafka.bootstrap, "--group", "queue", "--topic", topic)
    with writing(kafka, topic, [5]), background(tmp_path / "reader.log", *reader):
        first = stage.until(acknowledged)
        stage.until(lambda: acknowledged() > first)
        sample, true = with_true_rates(kafka, lambda: snapshot(kafka, "--sample", "10s"))
    stage.cluster.close()
    (partition,) = (p for p in sample["partitions"] if p["topic"] == topic)
    assert partition["bytes_out"] == pytest.approx(true["bytes_in", topic, 1], rel=0.25)


def test_a_broker_that_hangs_in_mid_look_costs_only_its_own_partitions(kafka, monkeypatch):
    monkeypatch.setattr("rackwise.cluster.kafka.wire.REQUEST_SECONDS", 5.0)
    stage = LiveStage(kafka)
    well, hung = stage.topic((1,), size=100_000), stage.topic((3,), size=100_000)
    snapshot = stage.cluster.snapshot()
    os.kill(kafka.pid(3), signal.SIGSTOP)
    try:
        logs = stage.until(lambda: stage.cluster.logs(snapshot))
    finally:
        os.kill(kafka.pid(3), signal.SIGCONT)
        stage.cluster.close()
    assert logs.states[well].end == 1 and hung not in logs.states
