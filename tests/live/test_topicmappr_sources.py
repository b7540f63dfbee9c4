"""topicmappr's commands that look a cluster up: in a real ZooKeeper, and through real brokers."""

import gzip
import json
import re

import pytest

GB = 2**30
on_zookeeper = pytest.mark.live("zookeeper")


def written(path):
    return [tuple(row["replicas"]) for row in json.loads(path.read_text())["partitions"]]


@on_zookeeper
def test_topics_by_name_and_by_regex(kafka, rackwise, tmp_path):
    for name in ("test_topic", "test_topic1", "my.topic", "my1topic"):
        kafka.create_topic([(1, 2), (2, 1)] * 4, name=name)
    zookeeper = "-zk-addr", kafka.zookeeper
    out = rackwise("topicmappr", "-rebuild-topics", "test_topic", "-brokers", "1,3", *zookeeper).out
    assert "  Broker 2 marked for removal\n  Replacing 1, added 1, total count changed by 0\n" in out
    assert "  Broker 3 - leader: 4, follower: 4, total: 8\n\nNew partition maps:\n  test_topic.json\n" in out
    assert written(tmp_path / "test_topic.json") == [(1, 3), (3, 1)] * 4
    for listed, topics in {
        "test_topic[0-9]": ["test_topic1"],
        r"test_topic,my\.topic": ["my.topic", "test_topic"],
        "my.topic": ["my.topic", "my1topic"],
    }.items():
        assert (
            rackwise("topicmappr", f"--rebuild-topics={listed}", "-brokers=1,2", *zookeeper)
            .out.split("\n\n")[0]
            .split()[1:]
            == topics
        )
    assert "No topics found" in rackwise("topicmappr", "-rebuild-topics=none", "-brokers=1", *zookeeper, expect=1).err
    assert (
        "no /else/brokers"
        in rackwise("topicmappr", "-rebuild-topics=x", "-brokers=1", "-zk-prefix=else", *zookeeper, expect=1).err
    )

    (tmp_path / "test_topic.json").unlink()
    out = rackwise("topicmappr", "-rebuild-topic", "test_topic", "-brokers", "1,9", *zookeeper, expect=1).out
    assert "  Broker 9 not found in ZooKeeper\n  Replacing 1, added 0, total count changed by -1\n" in out
    assert "  Shrinking topic by 1 broker(s)\n" in out and "  test_topic p1: [2 1] -> [1] decreased replication" in out
    same_rack = "topicmappr", "-rebuild-topics", "test_topic", "-brokers", "1,4", *zookeeper
    assert "test_topic p7: No additional brokers that meet constraints" in rackwise(*same_rack, expect=1).out
    assert not (tmp_path / "test_topic.json").exists()
    rackwise(*same_rack, "-ignore-warns")
    assert written(tmp_path / "test_topic.json")[0] == (1, 4)


@on_zookeeper
@pytest.mark.parametrize("optimize", ["distribution", "storage"])
def test_storage_placement_reads_both_metrics_znodes(kafka, rackwise, optimize):
    from kazoo.client import KazooClient

    topic = kafka.create_topic([(1,), (2,)] * 12)
    command = (
        "topicmappr",
        "-rebuild-topics",
        topic,
        "-zk-addr",
        kafka.zookeeper,
        "-placement=storage",
        f"-optimize={optimize}",
        f"-zk-metrics-prefix={optimize}",
    )
    assert "brokermetrics" in rackwise(*command, "-brokers=1,2,3", expect=1).err
    client = KazooClient(kafka.zookeeper)
    client.start()
    free = {b: {"StorageFree": n * GB + 0.5} for b, n in ((1, 856), (2, 844), (3, 1000), (4, 1000))}
    client.create(f"/{optimize}/brokermetrics", json.dumps(free).encode(), makepath=True)
    client.create(
        f"/{optimize}/partitionmeta",
        gzip.compress(json.dumps({topic: {n: {"Size": (n + 1) * GB} for n in range(24)}}).encode()),
    )
    client.stop()
    client.close()
    out = rackwise(*command, "-brokers=1,2,3", "-force-rebuild").out
    assert "  Range Spread: 1.42% -> 0.00%\n  Standard Deviation: 6.00GB -> 0.00GB\n" in out
    assert "  Broker 3: 1000.00 -> 900.00 (-100.00GB, -10.00%)\n" in out
    out = rackwise(*command, "-brokers=1,3,4").out
    assert "  Broker 2: 844.00 -> 1000.00 (+156.00GB, 18.48%) *marked for replacement\n" in out
    assert re.findall(r"Broker [34]: 1000.00 -> (\S+)", out) == ["922.00", "922.00"]


@pytest.mark.live
def test_a_kraft_cluster_is_read_through_its_brokers(kafka, rackwise, tmp_path):
    topic = kafka.create_topic([(1, 2, 3)] * 2)
    kafka.fill(topic, 100_000)
    flags = "-rebuild-topics", topic, "-brokers=1,2,4,6", "-bootstrap-server", kafka.bootstrap, "-placement=storage"
    assert "Storage free change estimations" in rackwise("topicmappr", *flags).out
    assert written(tmp_path / f"{topic}.json") == [(1, 2, 6)] * 2
