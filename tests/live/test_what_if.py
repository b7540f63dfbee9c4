"""`what-if` against what real Kafka does when a whole rack stops."""

from collections import Counter
from contextlib import closing

import pytest
from kafka import KafkaProducer
from kafka.errors import NotEnoughReplicasError

TOPICS = [  # min ISR and replicas; rack a is brokers 1 and 4
    (2, [(1, 2, 3), (4, 6, 5), (2, 4, 3), (1, 4, 2), (3, 1, 4), (2, 3, 5)]),
    (2, [(1, 4), (4, 3), (5, 1), (2, 6)]),
    (1, [(1, 4), (4, 5), (3, 1)]),
    (2, [(1,), (2,)]),
    (3, [(4, 1, 6, 2), (1, 5, 3, 2)]),
]


def named(by_topic):
    return {(topic, n) for topic, numbers in by_topic.items() for n in numbers}


def leaders(kafka, topics):
    return {(topic, p["partition_index"]): p["leader_id"] for topic in topics for p in kafka.partitions(topic)}


@pytest.mark.live
def test_stopping_a_rack_stops_exactly_what_was_foretold(kafka, rackwise):
    topics = [kafka.create_topic(lists, {"min.insync.replicas": str(min_isr)}) for min_isr, lists in TOPICS]
    kafka.wait_in_sync()
    before = leaders(kafka, topics)
    found = rackwise("what-if", "--each-rack", "--verbose", "--json", "-b", kafka.bootstrap, expect=1).json
    (loss,) = (each for each in found["losses"] if each["rack"] == "a")
    offline, read_only = (
        {pid for pid in named(loss[key]) if pid[0] in topics} for key in ("offline", "read_only")
    )  # an earlier test may have left the offsets topic
    elected = {(topic, int(n)): b for topic in topics for n, b in loss["new_leaders"].get(topic, {}).items()}
    assert (loss["nodes"], len(offline), len(read_only), len(elected)) == ([1, 4], 3, 5, 7)

    kafka.stop(1, 4)
    kafka.wait_gone(1, 4)
    after = leaders(kafka, topics)
    assert after == before | elected | dict.fromkeys(offline, -1)
    everywhere = Counter(leaders(kafka, kafka.admin().list_topics()).values())
    assert {each["id"]: each["leaders"]["after"] for each in loss["survivors"]} == {
        b: everywhere[b] for b in (2, 3, 5, 6)
    }

    survivors, refused = [kafka.address(b) for b in (2, 3, 5, 6)], set()
    with closing(KafkaProducer(bootstrap_servers=survivors, acks="all", retries=0, enable_idempotence=False)) as writer:
        for topic, partition in after.keys() - offline:
            try:
                writer.send(topic, b"record", partition=partition).get(60)
            except NotEnoughReplicasError:
                refused.add((topic, partition))
    assert refused == read_only

    now = rackwise("what-if", "--lose", "1,4", "--json", "-b", ",".join(survivors)).json
    assert named(now["already_offline"]) == named(loss["offline"])
    assert named(now["already_read_only"]) == named(loss["read_only"])
