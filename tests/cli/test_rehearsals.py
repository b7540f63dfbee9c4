"""The commands that change things, on the simulated cluster that a snapshot gives them."""

import pytest
from msgspec.structs import replace

from rackwise.model.snapshot import Quorum, Voter
from tests.support.clusters import ring, saved, snapshot
from tests.support.operating import reassignment

RACKED = [(a, b, c) for a in (1, 4) for b in (2, 5) for c in (3, 6)]
QUORUM = Quorum(101, 2000, (Voter(101, 10**6),))


@pytest.fixture
def at(tmp_path):
    return lambda cluster: ("--snapshot", saved(tmp_path / "s.json", cluster))


def test_apply_reports_duration_peak_disk_and_the_retired_broker(rackwise, at, tmp_path):
    source = at(snapshot("abca", {"t": ring([1, 2, 3], 4)}, size=10**9, disk=10**10))
    rackwise("plan", *source, "--remove", 1, "--out", "p.json")
    assert "Pass --yes" in rackwise("apply", "p.json", *source, expect=2).err
    assert {
        row["outcome"] for row in rackwise("apply", "p.json", *source, "--dry-run", "--json").json["partitions"]
    } == {"not started"}
    ran = rackwise("apply", "p.json", *source, "--yes", "--json")
    assert "This is a rehearsal" in ran.err and "Broker 1 is empty" in ran.err
    assert 80 <= ran.json["seconds"] <= 85 and ran.json["peak_disk_bytes"]["4"] == 4 * 10**9
    assert [row["outcome"] for row in ran.json["partitions"]] == ["done"] * 4
    assert not (tmp_path / "state").exists()


def test_a_plan_for_another_cluster_or_another_time_is_refused(rackwise, at, tmp_path):
    cluster = snapshot("abca", {"t": [(1, 2, 3)]})
    rackwise("plan", *at(cluster), "--remove", 1, "--out", "p.json")
    assert (
        "for cluster test, and this is other"
        in rackwise("apply", "p.json", *at(replace(cluster, cluster_id="other")), "-y", expect=1).err
    )
    assert (
        "t-0 is on [1, 2, 4], not [1, 2, 3]"
        in rackwise("apply", "p.json", *at(snapshot("abca", {"t": [(1, 2, 4)]})), "-y", expect=1).err
    )
    assert (
        "Changed 1 partition"
        in rackwise("apply", "p.json", *at(snapshot("abca", {"t": [(4, 2, 3)]})), "-y", "--rollback").out
    )
    foreign = reassignment(tmp_path / "f.json", "t", (4, 2, 3))
    assert (
        "does not say where t-0 started" in rackwise("apply", foreign, *at(cluster), "-y", "--rollback", expect=2).err
    )
    assert "rising range" in rackwise("apply", foreign, *at(cluster), "--throttle", "9MB..1MB", expect=2).err


def test_cancel(rackwise, at):
    moves = [{"replicas": [4, 2, 1, 3], "adding": [4], "removing": [3]}]
    assert (
        "To cancel: a-0."
        in rackwise("cancel", *at(snapshot("abca", {"a": moves, "b": moves}, size=10**11)), "--topics", "a", "-y").out
    )
    needed = [{"replicas": [4, 5, 1, 2, 3], "adding": [4, 5], "removing": [2, 3], "isr": [4, 1]}]
    assert "would leave it 1 in sync" in rackwise("cancel", *at(snapshot("abcab", {"t": needed})), "-y", expect=1).prose


def test_ok_to_stop(rackwise, at):
    source = at(snapshot("abcabc", {"t": RACKED}, quorum=QUORUM))
    rackwise("ok-to-stop", "1,4", *source)
    assert "t-0" in rackwise("ok-to-stop", 1, 2, *source, expect=1).out
    assert rackwise("ok-to-stop", 101, *source, "--json").json["warnings"]
    assert "no node 9" in rackwise("ok-to-stop", 9, *source, expect=2).err
    assert (
        "--min-isr" in rackwise("ok-to-stop", 1, *at(snapshot("abc", {"t": [(1, 2, 3)]}, min_isr=None)), expect=2).err
    )


def test_roll_names_strays_and_blocked_nodes(rackwise, at):
    ran = rackwise(
        "roll",
        *at(snapshot("abcabc", {"t": RACKED, "stray": [(1, 4, 2)]})),
        "--dry-run",
        "--no-canary",
        "--max-batch",
        "50%",
    )
    assert "6 nodes in 4 batches" in ran.prose and "--balance none --topics stray" in ran.out
    source = at(snapshot("abcabc", {"t": RACKED, "frail": [(1, 2)]}))
    found = rackwise("roll", *source, "--dry-run", "--json", expect=1).json
    assert [blocked["node"] for blocked in found["blocked"]] == [1, 2]
    assert "waiting will not help" in rackwise("roll", *source, "--yes", expect=1).err


def test_a_rehearsed_roll_runs_no_outside_command(rackwise, at, tmp_path):
    commands = [word for flag in ("--restart", "--before", "--after", "--identity") for word in (flag, "touch ran")]
    ran = rackwise("roll", *at(snapshot("abcabc", {"t": RACKED}, quorum=QUORUM)), *commands, "--yes", "--json")
    assert len(ran.json["batches"]) == 5 and ran.json["batches"][-1] == [101]
    assert not (tmp_path / "ran").exists()


def test_reconfigure(rackwise, at, tmp_path):
    (tmp_path / "w").write_text(
        "log.retention.hours=24\nlog.retention.bytes=5\nnum.partitions=1\nssl.keystore.password=hunter2\n"
    )
    said = rackwise("reconfigure", "w", *at(snapshot("abc", {"t": [(1, 2, 3)]})), "--yes").prose
    for sentence in (
        "168 -> 24, needs a restart",
        "-1 -> 5, changes live",
        "num.partitions on brokers 1-3: unchanged",
        "Restarted 3 nodes",
    ):
        assert sentence in said
    assert "hunter2" not in said


def test_the_demo_says_when_it_is_simulated(rackwise, monkeypatch):
    monkeypatch.setenv("PATH", "")
    monkeypatch.delenv("JAVA_HOME", raising=False)
    said = rackwise("demo").prose
    assert (
        "Real Kafka cannot be had" in said
        and "This is the simulated cluster" in said
        and said.endswith("to take writes: 0.")
    )
    assert (
        said.index("Hot: broker 1 in bytes out.") < said.index("with 0 moves (0 B)") < said.index("No broker is above")
    )
    assert "Java 17" in rackwise("sandbox", "up", expect=None).err


def test_a_snapshot_has_no_plan_to_resume(rackwise, at):
    source = at(snapshot("abc", {"t": [(1, 2, 3)]}))
    assert "A snapshot holds no plan to resume." in rackwise("apply", "--resume", *source, expect=2).err


def test_status(rackwise, at):
    rows = [
        (1, 2, 3),
        (1, 4, 2),
        {"replicas": [1, 2, 3], "isr": [1]},
        (5,),
        {"replicas": [4, 2, 3, 1], "adding": [4], "removing": [1], "sizes": [250, 1000, 1000, 1000]},
    ]
    source = at(snapshot("abcabc", {"t": rows}, down=[5], quorum=QUORUM))
    found = rackwise("status", *source, "--json").json
    assert [found[key]["partitions"] for key in ("offline", "short", "rack_breaking")] == [["t-3"], ["t-2"], ["t-1"]]
    assert [b["skew"] for b in found["brokers"]] == [38.5, 84.6, 38.5, -7.7, -53.8, -100]
    out = rackwise("status", *source, terminal=True).out
    assert "t-4: [2, 3, 1] -> [4, 2, 3], 25% copied" in out and max(map(len, out.splitlines())) <= 80
