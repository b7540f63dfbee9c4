"""What the output of kafka-log-dirs says of where each replica is, alone and with other files."""

import json

import pytest

from rackwise import read_snapshot
from rackwise.formats.snapshot import encode_snapshot
from rackwise.model.snapshot import FutureReplica, LogDir

TOPICS = "Topic: a\tPartitionCount: 2\tReplicationFactor: 2\tConfigs: min.insync.replicas=1\n" + "".join(
    f"\tTopic: a\tPartition: {n}\tLeader: {replicas[0]}\tReplicas: {replicas}\tIsr: {replicas}\n"
    for n, replicas in enumerate(["1,2", "2,3"])
)
ONE = {1: {"/d1": ["a-0"], "/d2": []}}
OTHERS = {2: {"/d1": ["a-0", "a-1"]}, 3: {"/d1": ["a-1"]}}


def listing(brokers):
    """A name that ends in `+` is a future replica."""

    def copy(name):
        return {"partition": name.rstrip("+"), "size": 4 if "+" in name else 9, "offsetLag": 0, "isFuture": "+" in name}

    def dirs(held):
        return [{"partitions": list(map(copy, names)), "error": None, "logDir": path} for path, names in held.items()]

    return json.dumps({"brokers": [{"broker": b, "logDirs": dirs(held)} for b, held in brokers.items()], "version": 1})


@pytest.fixture
def read(tmp_path):
    def reading(*texts):
        for n, text in enumerate(texts):
            (tmp_path / f"f{n}").write_text(text)
        return read_snapshot(*(tmp_path / f"f{n}" for n in range(len(texts))))

    return reading


def test_a_partition_names_its_dirs_only_where_a_broker_has_several(read):
    assert [p.log_dirs for p in read(TOPICS, listing(ONE | OTHERS)).partitions] == [("/d1", "/d1"), None]


def test_a_broker_that_no_listing_covers_has_an_unknown_dir_until_another_does(read):
    assert read(TOPICS, listing(ONE)).partitions[0].log_dirs == ("/d1", "any")
    assert read(listing(OTHERS), TOPICS, listing(ONE)).partitions[0].log_dirs == ("/d1", "/d1")


def test_a_future_replica_is_neither_the_replica_nor_its_size(read):
    partition = read(TOPICS, listing({1: {"/d1": ["a-0"], "/d2": ["a-0+"]}})).partitions[0]
    assert (partition.log_dir(1), partition.size, partition.future) == ("/d1", 9, (FutureReplica(1, "/d2", 4),))


def test_a_future_replica_that_no_partition_explains_makes_the_snapshot_partial(read):
    found = read(TOPICS, listing({1: {"/d1": ["a-0"], "/d2": ["a-1+"]}}))
    assert "no partition explains: a-1 on broker 1" in found.missing[0] and not found.partitions[1].future


def test_a_listing_fills_in_what_a_reassignment_file_leaves_as_any(read):
    rows = [{"topic": "a", "partition": 0, "replicas": [1, 2], "log_dirs": ["any", "/x"]}]
    assert read(json.dumps({"partitions": rows}), listing(ONE)).partitions[0].log_dirs == ("/d1", "/x")


def test_a_dir_on_which_files_differ_is_unknown(read):
    found = read(TOPICS, listing(ONE | OTHERS), listing({1: {"/d1": [], "/d2": ["a-0"]}}))
    assert found.partitions[0].log_dirs == ("any", "/d1")
    assert found.unknown[0].startswith("The files differ on which log dir holds a replica of a-0")


def test_two_captures_of_one_copy_merge(read):
    copying = listing({1: {"/d1": ["a-0"], "/d2": ["a-0+"]}})
    saved = encode_snapshot(read(TOPICS, copying)).decode()
    later = saved.replace('"size":4', '"size":7')
    assert read(later, saved, copying).partitions[0].future == (FutureReplica(1, "/d2", 7),)


def test_a_listing_does_not_hide_the_sizes_and_cordons_of_a_later_file(read):
    dirs = [{"path": "/d1", "total_bytes": 100, "free_bytes": 91, "cordoned": True}]
    saved = json.dumps({"brokers": [{"id": 1, "log_dirs": dirs}], "partitions": []})
    found = read(listing(ONE), TOPICS, saved)
    assert found.broker[1].log_dirs == (LogDir("/d1", 100, 91, cordoned=True), LogDir("/d2"))
