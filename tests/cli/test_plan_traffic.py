"""`plan --balance traffic`, and a broker's weight, as an operator sees them."""

from collections import Counter

import pytest
from msgspec.structs import replace

from tests.support.clusters import ring, saved, snapshot

ROWS = [{"replicas": r, "bytes_in": 2**20, "bytes_out": 2**24 * (r[0] == 1)} for r in ring([1, 2, 3], 36)]
HOT = snapshot("abc", {"t": ROWS})
GROWN = snapshot("abcabc", {"t": ROWS})


@pytest.fixture
def plan(rackwise, tmp_path):
    def run(cluster, *flags, **how):
        return rackwise("plan", "--snapshot", saved(tmp_path / "s.json", cluster), *flags, **how)

    return run


def test_each_measure_is_shown_before_and_after(plan):
    ran = plan(HOT, "--balance", "traffic", terminal=True)
    assert "out, MiB/s" in ran.out and "216.0 > " in ran.out and max(map(len, ran.out.splitlines())) <= 80
    assert "Traffic out: the farthest broker is 145.5% > " in ran.prose and "No byte is copied." in ran.prose


def test_rates_are_in_the_json_under_any_goal_with_bands_under_traffic(plan):
    assert plan(HOT, "--json").json["summary"]["brokers"][0]["traffic_in"] == {
        "before": 36 * 2**20,
        "after": 36 * 2**20,
        "band": None,
    }
    summary = plan(GROWN, "--balance", "traffic,count", "--json").json["summary"]
    assert summary["goal"] == "count,traffic" and 0 < summary["bytes_lower_bound"] <= summary["bytes"]
    assert all(b["traffic_out"]["band"][0] <= b["traffic_out"]["after"] for b in summary["brokers"])
    assert plan(snapshot("a", {"t": [(1,)]}), "--json").json["summary"]["brokers"][0]["traffic_out"] is None


def test_explain_names_the_measure(plan):
    def explained(cluster):
        first = plan(cluster, "--balance", "traffic", "--json").json["partitions"][0]
        return plan(cluster, "--balance", "traffic", "--explain", f"t-{first['partition']}").prose

    assert "to even traffic out; that copies nothing" in explained(HOT)
    assert "Each of its replicas takes in 1.0 MiB/s" in explained(HOT)
    assert "to even traffic in" in explained(GROWN)


def test_without_rates_one_line_says_how_to_get_them(plan):
    said = plan(snapshot("abc", {"t": [(1, 2, 3)]}), "--balance", "traffic", expect=2).err
    assert said.count("\n") == 1 and "--sample DURATION or --look-back DURATION" in said
    assert "is not one of" in plan(HOT, "--balance", "traffic,topic", expect=2).err


def test_a_partition_without_rates_is_named_and_moves_only_if_it_must(plan):
    cluster = snapshot("abcabc", {"t": ROWS, "new": [(1, 2, 3)]})

    def planned(*flags):
        ran = plan(cluster, "--balance", "count,traffic", "--json", *flags).json
        assert "The traffic of 1 partition is unknown (new-0)" in str(ran["summary"]["notes"])
        return [row["replicas"] for row in ran["partitions"] if row["topic"] == "new"]

    assert (planned(), planned("--demote", 1), planned("--remove", 3)) == ([], [[2, 1, 3]], [[1, 2, 6]])


def test_without_reads_traffic_out_is_replication_alone(plan):
    cluster = replace(HOT, partitions=tuple(replace(p, bytes_out=None) for p in HOT.partitions))
    said = plan(cluster, "--balance", "traffic").prose
    assert "Nothing to do" in said and "traffic out is only what leaders send to their followers" in said


def test_a_new_topic_follows_the_weights(rackwise, tmp_path):
    (tmp_path / "p.yaml").write_text("version: 1\nbrokers: [{match: [3], weight: 2}]\n")
    flags = "--snapshot", saved(tmp_path / "s.json", snapshot("aaa", {})), "--policy", "p.yaml", "--print"
    ran = rackwise("topic", "create", "t", "--partitions", 8, "--replication-factor", 1, *flags)
    assert Counter(ran.out.strip().split(",")) == {"1": 2, "2": 2, "3": 4}


@pytest.mark.parametrize("weight", ["0", "-1", "heavy", "1.234", "101"])
def test_a_bad_weight_is_named_with_its_line(plan, tmp_path, weight):
    (tmp_path / "p.yaml").write_text(f"version: 1\nbrokers:\n  - match: [3]\n    weight: {weight}\n")
    assert "line 4: `weight` must be a number from 0.01 to 100" in plan(HOT, "--policy", "p.yaml", expect=2).err
