"""`--sample` and `--look-back`, on the command line and in Python."""

import signal

import pytest

import rackwise as library
from tests.support.clusters import saved, snapshot
from tests.support.simulating import send

BUSY = snapshot("abc", {"t": [{"replicas": (1, 2, 3), "bytes_in": 1000, "bytes_out": 2000}]}, size=10**9)
COMMANDS = [("snapshot",), ("status",), ("plan",), ("report", "--out", "page.html")]


@pytest.mark.parametrize("command", COMMANDS, ids=lambda command: command[0])
def test_each_command_waits_and_says_so_on_standard_error(rackwise, simulate, command):
    cluster = simulate(BUSY)
    ran = rackwise(*command, "-b", "any:9092", "--sample", "1m")
    assert cluster.clock.now() == 60
    assert "Z Measuring traffic for 1m.\n" in ran.err and "Readers that never commit" in ran.prose
    assert "Measuring" not in ran.out


def test_a_saved_snapshot_says_how_and_when_it_was_measured(rackwise, simulate):
    simulate(BUSY)
    rackwise("snapshot", "-b", "any:9092", "--sample", "30s", "--look-back", "1d", "--out", "c.json")
    again = rackwise("snapshot", "--snapshot", "c.json").json
    assert [(p["bytes_in"], p["bytes_out"]) for p in again["partitions"]] == [(1000, 2000)]
    assert again["measured"].items() >= {"at_ms": 30_000, "sample_seconds": 30, "look_back_seconds": 86_400}.items()


@pytest.mark.parametrize("command", COMMANDS, ids=lambda command: command[0])
@pytest.mark.parametrize("flag", ["--sample", "--look-back"])
def test_a_file_cannot_be_measured(rackwise, tmp_path, command, flag):
    ran = rackwise(*command, "--snapshot", saved(tmp_path / "c.json", BUSY), flag, "30s", expect=2)
    assert "need a live cluster" in ran.err and ran.err.count("\n") == 1 and not ran.out


@pytest.mark.parametrize(("value", "sentence"), [("0", "at least 1s"), ("soon", "not a duration"), ("2y", "duration")])
def test_a_bad_duration_is_refused(rackwise, simulate, value, sentence):
    simulate(BUSY)
    assert sentence in rackwise("snapshot", "-b", "any:9092", "--look-back", value, expect=2).err


def test_a_broker_that_goes_down_in_the_sample_is_named(rackwise, simulate):
    cluster = simulate(BUSY)
    cluster.clock.after(12, lambda: cluster.nodes.stop(1))
    assert "Broker 1 went down or came back meanwhile" in rackwise("snapshot", "-b", "any", "--sample", "30s").prose
    assert "went down" not in rackwise("snapshot", "-b", "any", "--sample", "30s").prose


def test_our_own_topic_neither_is_unknown_nor_stops_a_plan(rackwise, simulate, tmp_path):
    simulate(BUSY)
    rackwise("topic", "create", "new", "--replica-assignment", "1:2", "-b", "any", "--yes")
    assert "_rackwise" not in rackwise("plan", "-b", "any", "--look-back", "1h", "--balance", "traffic").prose
    rows = [{"replicas": (1, 2), "bytes_in": 1, "bytes_out": 1}]
    path = saved(tmp_path / "s.json", snapshot("ab", {"t": rows, "_rackwise": [(2, 1)]}))
    assert rackwise("plan", "--snapshot", path, "--balance", "traffic", "--json").json["partitions"] == []


def test_ctrl_c_ends_the_wait_and_writes_nothing(rackwise, simulate, tmp_path):
    send(cluster := simulate(BUSY), 10, signal.SIGINT)
    ran = rackwise("snapshot", "-b", "any:9092", "--sample", "1h", "--out", "c.json", expect=130)
    assert ran.err.endswith("rackwise: Interrupted.\n") and cluster.clock.now() < 3600
    assert not (tmp_path / "c.json").exists()


def test_status_goes_on_without_the_right_to_see_groups(rackwise, simulate):
    simulate(BUSY).traffic.hidden_groups.add("t-readers-1")
    ran = rackwise("status", "-b", "any:9092", "--sample", "30s", "--json")
    assert len(ran.json["brokers"]) == 3 and "lack the ACL Describe on group t-readers-1" in ran.prose


def test_python_measures_a_cluster_but_not_a_rehearsal(simulate):
    simulate(BUSY)
    with library.connect("any:9092") as cluster:
        assert cluster.snapshot().measured is None
        assert cluster.snapshot(sample=30).partitions[0].bytes_out == 2000
        assert cluster.snapshot(look_back="1h").measured.look_back_seconds == 3600
        assert len(cluster.status(sample="10s").brokers) == 3
        with pytest.raises(library.BadInput, match="sample is at least 1s"):
            cluster.snapshot(sample=0)
    with library.connect(snapshot=BUSY) as rehearsal, pytest.raises(library.BadInput, match="need a live cluster"):
        rehearsal.snapshot(sample=30)
