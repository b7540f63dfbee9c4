"""`plan`, as an operator sees it."""

import json
from collections import Counter

import pytest
from msgspec.structs import replace

from tests.support.clusters import ring, saved, snapshot

GROWN = snapshot("abcabc", {"orders": ring([1, 2, 3], 12), "logs": ring([1, 2, 3], 12)})


@pytest.fixture
def plan(rackwise, tmp_path):
    def run(cluster, *flags, **how):
        return rackwise("plan", "--snapshot", saved(tmp_path / "s.json", cluster), *flags, **how)

    return run


def targets(ran):
    return {f"{row['topic']}-{row['partition']}": row["replicas"] for row in ran.json["partitions"]}


def test_growth_prints_its_proof_and_writes_a_reassignment_file(plan, tmp_path):
    ran = plan(GROWN, "--out", "p.json", terminal=True)
    assert "36 moves (35.2 KiB)" in ran.prose and "No plan is shorter: the lower bound is 36." in ran.prose
    assert max(map(len, ran.out.splitlines())) <= 80
    written = json.loads((tmp_path / "p.json").read_text())
    assert written["rackwise"] == {"format": 1, "cluster_id": "test", "moves": 36, "lower_bound": 36, "bytes": 36_000}
    gained = Counter(
        (row["topic"], b) for row in written["partitions"] for b in set(row["replicas"]) - set(row["from"])
    )
    assert set(gained.values()) == {6}
    assert json.loads(plan(GROWN, "--out", "-").out) == written


def test_a_retired_brokers_replica_is_replaced_in_its_place(plan):
    ran = plan(snapshot("abca", {"t": [(1, 2, 3), (2, 1, 3), (2, 3, 4)]}), "--remove", 1, "--json")
    assert targets(ran) == {"t-0": [4, 2, 3], "t-1": [2, 4, 3]}
    assert ran.json["summary"]["causes"] == {"retired broker": 2}


def test_unequal_racks_are_explained(plan):
    said = plan(snapshot("abbcc", {"t": [(1, 2, 4)] * 10})).prose
    assert (
        "The mean of 6 replicas is out of reach, given the racks: fair shares run from 5 for brokers 2-5 to 10" in said
    )


def test_a_hurt_cluster_holds_what_it_must_and_plans_the_rest(plan):
    rows = [
        (5, 2, 3),
        {"replicas": [1, 2, 3], "isr": [], "leader": None},
        {"replicas": [4, 2, 3, 1], "adding": [4], "removing": [1]},
        {"replicas": [1, 2, 3], "offline": [3]},
    ]
    ran = plan(snapshot("abcabc", {"t": rows}, down=[5]), "--balance", "none", "--json")
    assert targets(ran) == {"t-3": [1, 2, 6]}
    assert [(held["reason"], held["partitions"]) for held in ran.json["summary"]["held"]] == [
        ("moving", [["t", 2]]),
        ("no_source", [["t", 1]]),
        ("down", [["t", 0]]),
    ]
    assert "Bring it back, or pass --remove 5" in plan(snapshot("abcabc", {"t": rows}, down=[5])).prose


def test_a_log_dir_that_fails_has_its_replicas_replaced(rackwise, simulate):
    cluster = simulate(snapshot("abca", {"t": ring([1, 2, 3], 3)}))
    cluster.nodes.fail_log_dir(1, cluster.truth().broker[1].log_dirs[0].path)
    assert "failed log dir 3" in rackwise("plan", "-b", "any", "--out", "p.json").prose
    rackwise("apply", "p.json", "-b", "any", "--yes")
    assert {frozenset(partition.isr) for partition in cluster.truth().partitions} == {frozenset({2, 3, 4})}


def test_with_a_whole_rack_down_only_leaders_change(plan):
    ran = plan(snapshot("abcabc", {"t": ring([1, 2, 3], 6)}, down=[3, 6]), "--json")
    assert ran.json["rackwise"]["moves"] == 0 and {replicas[0] for replicas in targets(ran).values()} == {1, 2}


@pytest.mark.parametrize(
    ("cluster", "flags", "status", "sentence"),
    [
        (GROWN, ["--remove", "9"], 2, "--remove: the cluster has no broker 9. It has 1-6."),
        (GROWN, ["--topics", "order"], 2, "'order' matches no topic. Did you mean 'orders'?"),
        (GROWN, ["--replication-factor", "2"], 2, "needs --topics"),
        (GROWN, ["--add-broker", "6:a"], 2, "there is already a broker 6"),
        (GROWN, ["--explain", "orders-99"], 2, "there is no partition"),
        (GROWN, ["--out", "s.json"], 2, "would replace a file that this command reads"),
        (GROWN, ["--brokers", "1,2"], 1, "No legal plan for logs-0. There are only 2 brokers to hold 3 replicas."),
        (GROWN, ["--remove", "3,6"], 1, "logs-0: it would go from 3 racks to 2"),
        (GROWN, ["--topics", "*", "--replication-factor", "1"], 1, "fewer than its min ISR of 2"),
        (GROWN, ["--remove", "1", "--max-disk", "0"], 1, "broker 4 would pass --max-disk 0%"),
        (snapshot("ab-", {"t": [(1, 2)]}), [], 1, "No rack is known for broker 3"),
        (snapshot("aaa", {"t": [(1,)]}, size=None), ["--balance", "storage"], 2, "that of t-0 is unknown"),
    ],
)
def test_what_cannot_be_planned_is_said_in_one_line(plan, cluster, flags, status, sentence):
    ran = plan(cluster, *flags, expect=status)
    assert sentence in ran.err and ran.err.count("\n") == 1 and not ran.out


def test_lowering_the_factor_keeps_the_leader_and_what_is_in_sync(plan):
    def lowered(row, *flags):
        ran = plan(snapshot("abc", {"t": [row] * 6}), "--topics", "t", "--replication-factor", 2, "--json", *flags)
        assert ran.json["rackwise"]["moves"] == 0
        return Counter(map(tuple, targets(ran).values()))

    assert lowered({"replicas": [1, 2, 3], "isr": [3, 2], "leader": 3}) == {(3, 2): 6}
    assert lowered((1, 2, 3)) == {(1, 2): 3, (1, 3): 3}
    assert Counter(b for each in lowered((1, 2, 3), "--balance", "count").elements() for b in each) == {
        1: 4,
        2: 4,
        3: 4,
    }


def test_a_budget_repairs_first_and_says_what_is_left(plan):
    cluster = snapshot("abcabc", {"t": [*ring([1, 2, 3], 11), (1, 4, 2)]})
    assert plan(cluster, "--max-moves", 1, "--json").json["summary"]["causes"] == {"rack rule": 1}
    assert plan(cluster, "--max-bytes", "4kB", "--json").json["rackwise"]["moves"] == 4
    assert (
        "The budget leaves 17 moves (16.6 KiB), with 1 partition still to repair"
        in plan(cluster, "--max-moves", 0).prose
    )


def test_what_if_and_explain(plan):
    cluster = snapshot("abc", {"t": ring([1, 2, 3], 2), "kept": [(1, 2, 3)]})
    said = plan(cluster, "--add-broker", "4:a", "--remove", 1, "--exclude", "kept", "--explain", "t-0").prose
    assert (
        "t-0 goes from [1, 2, 3] to [4, 2, 3]. It needs 1 move because it has a replica on a broker that is not to"
        in said
    )
    assert "It is not selected" in plan(cluster, "--exclude", "kept", "--explain", "kept-0").prose
    said = plan(cluster, "--add-broker", "4:a", "--remove", 1, "--exclude", "kept").prose
    assert "This is a what-if" in said and "Do not switch off broker 1" in said


def test_unequal_disks_fill_to_the_same_fraction(plan):
    cluster = snapshot("aa", {"t": [(1,)] * 40}, min_isr=1)
    disks = (
        replace(cluster.brokers[0], total_bytes=100_000, free_bytes=60_000),
        replace(cluster.brokers[1], total_bytes=300_000, free_bytes=300_000),
    )
    said = plan(replace(cluster, brokers=disks), "--balance", "storage", "--tolerance", 1).prose
    assert "Disks: 0.0-40.0% full > 10.0-10.0% full." in said and "30 moves" in said


def test_a_partition_larger_than_the_band_is_named(plan):
    cluster = snapshot("aaa", {"big": [{"replicas": [1], "size": 10**6}], "t": [(1,)] * 20}, min_isr=1)
    said = plan(cluster, "--balance", "storage").prose
    assert "disks miss their band on brokers 1-3. Broker 1 misses it most, by" in said
    assert "The band is narrower than big-0" in said


def test_a_full_disk_takes_nothing_and_blocks_nothing(plan):
    full = replace(GROWN, brokers=tuple(replace(b, free_bytes=10) if b.id in (1, 4) else b for b in GROWN.brokers))
    ran = plan(full, "--json")
    assert Counter(b for replicas in targets(ran).values() for b in replicas if b > 3) == {5: 12, 6: 12}
    assert "miss their band on brokers 1,4" in ran.json["summary"]["notes"][0]


def test_unknown_racks_are_mentioned(rackwise, tmp_path):
    (tmp_path / "r.json").write_text('{"partitions": [{"topic": "t", "partition": 0, "replicas": [1, 2]}]}')
    assert "The racks are unknown" in rackwise("plan", "--snapshot", "r.json").prose
    assert targets(rackwise("plan", "--snapshot", "r.json", "--racks", "1-2=a,3=b", "--json")) == {"t-0": [1, 3]}


def test_an_empty_broker_that_a_paste_cannot_show_is_added_as_the_error_says(rackwise, tmp_path):
    rows = [
        f"\tTopic: t\tPartition: {n}\tLeader: {r[0]}\tReplicas: {listed}\tIsr: {listed}\n"
        for n, r in enumerate(ring([1, 2, 3], 6))
        for listed in [",".join(map(str, r))]
    ]
    (tmp_path / "t.txt").write_text("".join(rows))
    flags = "plan", "--snapshot", "t.txt", "--brokers", "1-4"
    assert rackwise(*flags, expect=2).err.endswith("pass --add-broker 4.\n")
    assert rackwise(*flags, "--racks", "1-3=a", expect=2).err.endswith("pass --add-broker 4:RACK.\n")
    said = rackwise(*flags, "--add-broker", 4).prose
    assert "4 moves" in said and "The racks are unknown" in said


@pytest.mark.parametrize("goal", ["count", "topic", "storage", "leaders", "none"])
def test_a_broker_that_does_not_answer_gets_nothing_and_is_called_down(plan, goal):
    cluster = snapshot("aaaaa", {"t": [*[(1, 2)] * 8, (1, 2, 4)]}).with_down([4, 5])
    ran = plan(cluster, "--balance", goal, "--json")
    assert not any(
        {4, 5} & {*set(row["replicas"]) - set(row["from"]), row["replicas"][0]} for row in ran.json["partitions"]
    )
    said = plan(cluster, "--balance", goal).prose
    assert "broker 4, which is down. Bring it back, or pass --remove 4" in said
    assert "Broker 5 is down, and can take no replica. Bring it back to use it." in said
    assert "Broker 5 is down" not in plan(cluster, "--balance", goal, "--brokers", "1-3").prose


def test_a_refusal_names_the_broker_that_is_down(plan):
    ran = plan(snapshot("abca", {"t": [(1, 2, 3)]}, down=[4]), "--remove", 1, expect=1)
    assert "Broker 4 is down, and can take no replica. Bring it back" in ran.err
    ran = plan(snapshot("abcab", {"t": [(1, 2, 3)]}, down=[4]), "--remove", 1, expect=1)
    assert "it would go from 3 racks to 2" in ran.err and "Broker 4 is down" in ran.err
    assert "as broker 2 is down. Bring it back" in plan(snapshot("aa", {"t": [(2,)]}, down=[2])).prose


def test_a_failed_log_dir_that_is_not_selected_is_named(plan):
    cluster = snapshot("abca", {"t": [(1, 2, 3)], "u": [{"replicas": [1, 2, 3], "offline": [1]}]})
    assert "A replica on a failed log dir is left in u-0" in plan(cluster, "--topics", "t").prose


def test_a_plan_from_part_of_a_cluster_says_so_and_promises_no_empty_broker(plan):
    whole = snapshot("abca", {"t": [(1, 2, 3)] * 3})
    part = replace(whole, partitions=whole.partitions[1:])
    summary = plan(part, "--remove", 1, "--json").json["summary"]
    assert summary["partial"] and summary["moves"] == 2
    assert summary["notes"][0].startswith("This plan covers only part of the cluster: 2 partitions of t. Topic t lacks")
    assert summary["notes"][-1].startswith("Do not switch off broker 1 after this plan")
    assert "Nothing to do" not in plan(part, "--balance", "none").prose
    assert plan(whole, "--remove", 1, "--json").json["summary"]["notes"] == []


def test_a_report_on_part_of_a_cluster_says_so_and_offers_no_restart_batches(rackwise, tmp_path):
    part = replace(GROWN, partitions=GROWN.partitions[1:])
    page = rackwise("report", "--snapshot", saved(tmp_path / "s.json", part), "--out", "-").out
    assert "This is only part of the cluster" in page and "Restart batches" not in page


def test_nothing_to_do_is_not_all_that_is_said_while_check_fails(plan, rackwise):
    said = plan(snapshot("ab", {"t": [(1, 2), (2, 1)]})).prose
    rackwise("check", "--snapshot", "s.json", expect=1)
    assert "`rackwise check` will still fail. Rule restart, 2 partitions (t-0 and t-1): has no more replicas" in said


def test_a_cluster_with_no_partitions(plan, rackwise):
    for goal in ("count", "topic", "storage", "none"):
        assert "Nothing to do" in plan(snapshot("abc", {}), "--balance", goal).out
    for command in (["status"], ["check"], ["roll", "--dry-run"], ["report", "--out", "-"], ["policy", "init"]):
        assert rackwise(*command, "--snapshot", "s.json").out
