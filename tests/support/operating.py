"""What the live tests of commands share."""

import json
import subprocess
from contextlib import closing, contextmanager

from rackwise.control.throttles import DISK_RATE
from rackwise.model.snapshot import PartitionId
from tests.support.command import PROGRAM
from tests.support.stage import connect

SAFE = {"min.insync.replicas": "2"}


@contextmanager
def producing(kafka, *topics, per_second=30):
    """Afterwards: no write was refused for want of replicas, and every acknowledged one can be read."""
    from rackwise.cluster.kafka.producer import CheckedProducer

    partitions = [PartitionId(topic, n) for topic in topics for n in range(len(kafka.partitions(topic)))]
    with CheckedProducer(kafka.bootstrap, partitions, per_second) as producer:
        kafka.wait_until(lambda: len(producer.acknowledged) >= len(partitions), "the first writes")
        yield producer
        so_far = len(producer.acknowledged)
        kafka.wait_until(lambda: len(producer.acknowledged) >= so_far + len(partitions), "writes to go on")
    assert producer.not_enough_replicas == 0
    assert producer.lost() == set()


@contextmanager
def running(*arguments, log=None):
    """A rackwise of its own, which does not outlive the block."""
    with open(log, "wb") if log else open("/dev/null", "wb") as output:  # noqa: PTH123
        process = subprocess.Popen([*PROGRAM, *map(str, arguments)], stdout=output, stderr=output)
    try:
        yield process
    finally:
        process.kill()
        process.wait()


def reassignment(path, topic, *targets, **more):
    """A file as another tool would write it."""
    rows = [{"topic": topic, "partition": n, "replicas": list(target), **more} for n, target in enumerate(targets)]
    path.write_text(json.dumps({"version": 1, "partitions": rows}))
    return path


def replicas(kafka, topic):
    return [tuple(partition["replica_nodes"]) for partition in kafka.partitions(topic)]


def settled(kafka, topic, expected):
    kafka.wait_until(lambda: replicas(kafka, topic) == list(expected), f"{topic} to be on {expected}", 20)
    return True


def throttles(kafka, topic):
    """Every throttle on the topic and on the brokers that are up, read without our adapter."""
    from kafka.admin import ConfigResource

    found = {}
    for kind, name in [("TOPIC", topic), *(("BROKER", str(b)) for b in kafka.brokers if kafka.pid(b))]:
        configs = kafka.admin().describe_configs([ConfigResource(kind, name)], config_filter="all")[kind.lower()][name]
        found |= {
            (name, key): c["value"]
            for key, c in configs.items()
            if ("throttled" in key or key == DISK_RATE) and "DYNAMIC" in c["config_source"]
        }
    return found


def unthrottled(kafka, topic):
    return kafka.wait_until(lambda: not throttles(kafka, topic), "the throttles to go", 10)


def min_isr(kafka, topic):
    with closing(connect(kafka)) as cluster:
        return cluster.snapshot().topic[topic].min_isr


def history(rackwise, *source):
    """Each run's command and state, the oldest first."""
    runs = rackwise("history", *source, "--json").json["runs"]
    return [(run["command"], run["state"]) for run in reversed(runs)]


def moving(kafka):
    return kafka.admin().list_partition_reassignments()


def execute(kafka, file):
    """With Kafka's own tool."""
    flags = "--bootstrap-server", kafka.bootstrap, "--execute", "--reassignment-json-file", file
    assert "Successfully started" in kafka.tool("kafka-reassign-partitions", *flags).stdout
