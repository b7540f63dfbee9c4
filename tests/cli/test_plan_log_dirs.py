"""`plan` on brokers with several log dirs, as an operator sees it."""

import json

import pytest
from msgspec.structs import replace

from rackwise.model.snapshot import FutureReplica, LogDir
from tests.support.clusters import ring, saved, snapshot
from tests.support.disks import GIB, on_disks, with_broker, with_dir
from tests.support.jbod import failed, fills, jbod
from tests.support.servers import ROOT
from tests.support.simulating import overrides

EVEN = "--balance", "log-dirs"
THREE = "/d1", "/d2", "/d3"
WAY_OUT = "has failed. Mend the dir, or take it out of log.dirs, and restart the broker."
LOPSIDED = on_disks([{1: "/d1"}] * 4, racks="a")
# Broker 1 has lost /d3, and with it a replica of t-4.
DAMAGED = failed(on_disks([{1: "/d1", 2: "/d1"}] * 4 + [{1: "/d3", 2: "/d2"}], THREE, racks="aba"), 1, "/d3")


@pytest.fixture
def plan(rackwise, tmp_path):
    def run(cluster, *flags, **how):
        return rackwise("plan", "--snapshot", saved(tmp_path / "s.json", cluster), *flags, **how)

    return run


def places(ran):
    """By partition, the brokers and log dirs that are written to."""
    named = {
        row["partition"]: zip(row["replicas"], row.get("log_dirs", ()), strict=False) for row in ran.json["partitions"]
    }
    return {n: {b: path for b, path in each if path != "any"} for n, each in named.items()}


def with_dirs(cluster, *dirs):
    return with_broker(cluster, 1, log_dirs=dirs, total_bytes=None, free_bytes=None)


def test_a_new_disk_is_filled_and_the_bound_is_shown(plan, tmp_path):
    ran = plan(LOPSIDED, *EVEN, "--out", "p.json", "--verbose", terminal=True)
    assert "2 copies between log dirs (2.0 GiB), in 2 partitions." in ran.prose
    assert "No plan that does as well copies less than 1.9 GiB; this one copies 5.3% more." in ran.prose
    assert "1 /d2 0 > 2 0 B > 2.0 GiB 0 > 2" in ran.prose and "broker 1: /d1 -> /d2" in ran.prose
    assert max(map(len, ran.out.splitlines())) <= 80
    written = json.loads((tmp_path / "p.json").read_text())
    assert written["partitions"][0] | {"partition": 0} == {
        "topic": "t",
        "partition": 0,
        "replicas": [1],
        "from": [1],
        "log_dirs": ["/d2"],
        "from_log_dirs": ["/d1"],
    }
    document = plan(LOPSIDED, *EVEN, "--json").json
    summary = document["summary"]
    assert (document["partitions"], document["rackwise"]) == (written["partitions"], written["rackwise"])
    assert (summary["moves"], summary["dir_copies"], summary["bytes"], summary["dir_bytes"]) == (0, 2, 2 * GIB, 2 * GIB)
    assert summary["bytes_lower_bound"] == written["rackwise"]["bytes_lower_bound"] == pytest.approx(1.9 * GIB)


def test_even_disks_need_nothing(plan):
    assert "Nothing to do" in plan(on_disks([{1: "/d1"}, {1: "/d2"}], racks="a"), *EVEN).prose


def test_a_disk_of_three_times_the_size_takes_three_times_the_logs(plan):
    unequal = with_dirs(LOPSIDED, LogDir("/d1", 10 * GIB, 6 * GIB), LogDir("/d2", 30 * GIB, 30 * GIB))
    assert [each["disk_percent"] for each in plan(unequal, *EVEN, "--json").json["summary"]["log_dirs"]] == [
        [40, 10],
        [0, 10],
    ]


def test_other_files_count_towards_a_disks_fill(plan):
    cluttered = with_dirs(LOPSIDED, LogDir("/d1", 10 * GIB, 6 * GIB), LogDir("/d2", 10 * GIB, 8 * GIB))
    assert len(places(plan(cluttered, *EVEN, "--json"))) == 1


def test_dirs_on_one_file_system_count_once(plan):
    shared = [LogDir(path, 10 * GIB, 6 * GIB) for path in ("/d1", "/d2")]
    ran = plan(with_dirs(LOPSIDED, *shared), *EVEN)
    assert "Nothing to do" in ran.prose and "/d1 and /d2 of broker 1 seem to share one file system" in ran.prose
    ran = plan(with_dirs(LOPSIDED, *shared, LogDir("/d3", 10 * GIB, 10 * GIB)), *EVEN, "--json")
    assert list(places(ran).values()) == [{1: "/d3"}] * 2


def test_a_dir_is_drained_to_another_on_its_file_system(plan):
    shared = [LogDir(path, 10 * GIB, 6 * GIB) for path in ("/d1", "/d2")]
    ran = plan(with_dirs(LOPSIDED, *shared), "--remove-log-dir", "1:/d1", "--json")
    assert list(places(ran).values()) == [{1: "/d2"}] * 4


def test_disks_of_unknown_size_are_taken_to_be_equal(plan):
    ran = plan(with_dirs(LOPSIDED, LogDir("/d1"), LogDir("/d2")), *EVEN)
    assert "2 copies between log dirs" in ran.prose and "taken to be equal and separate disks" in ran.prose


def test_partitions_of_unknown_size_can_be_drained_but_not_evened(plan):
    unsized = on_disks([{1: "/d1"}] * 4, THREE, racks="a", size=None)
    assert "needs the size of every partition" in plan(unsized, *EVEN, expect=2).prose
    ran = plan(unsized, "--remove-log-dir", "1:/d1", "--json")
    assert sorted(each[1] for each in places(ran).values()) == ["/d2", "/d2", "/d3", "/d3"]
    assert ran.json["summary"]["bytes"] is ran.json["summary"]["bytes_lower_bound"] is None


def test_what_is_unknown_of_log_dirs_is_asked_for(plan):
    assert "needs each broker's log dirs" in plan(snapshot("abc", {"t": ring([1, 2, 3], 3)}), *EVEN, expect=2).prose
    unplaced = replace(LOPSIDED, partitions=tuple(replace(p, log_dirs=None) for p in LOPSIDED.partitions))
    assert "needs the log dir of each replica" in plan(unplaced, "--remove-log-dir", "1:/d1", expect=2).prose
    partly = replace(LOPSIDED, partitions=(unplaced.partitions[0], *LOPSIDED.partitions[1:]))
    assert "may not be empty after this plan" in plan(partly, "--remove-log-dir", "1:/d1").prose


def test_brokers_with_one_dir_have_none_to_even(plan):
    assert "there are none to even" in plan(on_disks([{1: "/d1"}], ["/d1"], racks="a"), *EVEN).prose


def test_a_replica_larger_than_the_band_is_named_and_not_copied_for_a_slight_gain(plan):
    one = on_disks([{1: "/d1"}], racks="a")
    ran = plan(with_dirs(one, LogDir("/d1", 100 * GIB, 99 * GIB), LogDir("/d2", 102 * GIB, 102 * GIB)), *EVEN)
    assert "This plan changes nothing." in ran.prose and "The band is narrower than t-0 (1.0 GiB)" in ran.prose


def test_evening_stops_at_max_disk(plan):
    ran = plan(on_disks([{1: "/d1"}] * 8, racks="a", total=10 * GIB), *EVEN, "--max-disk", 25)
    assert "2 copies between log dirs" in ran.prose and "shares are above --max-disk 25%" in ran.prose


def test_a_cordoned_dir_receives_nothing(plan):
    cluster = with_dir(on_disks([{1: "/d1"}] * 4, THREE, racks="a"), 1, "/d2", cordoned=True)
    assert list(places(plan(cluster, *EVEN, "--json")).values()) == [{1: "/d3"}] * 2
    assert list(places(plan(cluster, "--remove-log-dir", "1:/d1", "--json")).values()) == [{1: "/d3"}] * 4


def test_a_copy_in_progress_is_held_and_counted_at_its_destination(plan):
    copying = replace(LOPSIDED.partitions[0], future=(FutureReplica(1, "/d2", 0),))
    ran = plan(replace(LOPSIDED, partitions=(copying, *LOPSIDED.partitions[1:])), *EVEN, "--json")
    assert len(places(ran)) == 1 and ran.json["summary"]["held"][0]["reason"] == "moving"


def test_a_drain_does_no_more_and_its_plan_says_what_it_empties(plan):
    cluster = on_disks([{1: "/d1", 2: "/d1"}, {1: "/d2", 2: "/d1"}], THREE, racks="aba")
    ran = plan(cluster, "--remove-log-dir", "1:/d1/", "--json")
    assert places(ran) == {0: {1: "/d3"}} and ran.json["summary"]["goal"] == "none"
    assert ran.json["rackwise"]["remove_log_dirs"] == [{"broker": 1, "path": "/d1"}]
    assert ran.json["rackwise"]["bytes_lower_bound"] == GIB


def test_the_flag_repeats_and_a_star_is_every_broker(plan):
    cluster = on_disks([{1: "/d1", 2: "/d1"}, {1: "/d2", 2: "/d2"}], THREE, racks="ab")
    ran = plan(cluster, "--remove-log-dir", "*:/d1", "--remove-log-dir", "1:/d2", "--json")
    assert places(ran) == {0: {1: "/d3", 2: "/d3"}, 1: {1: "/d3"}}
    assert len(ran.json["rackwise"]["remove_log_dirs"]) == 3


def test_only_what_the_brokers_own_dirs_cannot_hold_goes_to_another_of_its_rack(plan):
    cluster = on_disks([{1: "/d1", 2: "/d1"}] * 3 + [{1: "/d2", 2: "/d2"}] * 7, racks="abab", total=10 * GIB)
    ran = plan(cluster, "--remove-log-dir", "1:/d1", "--json")
    assert sorted(b for each in places(ran).values() for b in each) == [1, 1, 3]
    assert ran.json["summary"]["causes"] == {"removed log dir": 1}


def test_removing_every_dir_of_a_broker_empties_it(plan):
    cluster = on_disks([{1: "/d1"}, {1: "/d2"}], racks="aa")
    ran = plan(cluster, "--remove-log-dir", "1:/d1", "--remove-log-dir", "1:/d2", "--json")
    assert places(ran) == {0: {2: "/d1"}, 1: {2: "/d2"}} or places(ran) == {0: {2: "/d2"}, 1: {2: "/d1"}}


def test_a_drain_that_fits_nowhere_is_refused(plan):
    cluster = on_disks([{1: "/d1"}] * 3 + [{1: "/d2"}] * 7, racks="a", total=10 * GIB)
    ran = plan(cluster, "--remove-log-dir", "1:/d1", expect=1)
    assert "Found no way to empty log dir /d1 of broker 1: room is lacking for 1.0 GiB in 1 replica" in ran.prose


def test_a_drain_that_leaves_replicas_says_not_to_pull_the_disk(plan):
    ran = plan(LOPSIDED, "--remove-log-dir", "1:/d1", "--max-bytes", "1GiB")
    assert "The budget leaves 3 copies out of log dirs (3.0 GiB)." in ran.prose
    assert "Do not pull log dir /d1 of broker 1 after this plan: 3 replicas will still be there" in ran.prose


def test_max_bytes_limits_copies_between_dirs_and_max_moves_does_not(plan):
    assert len(places(plan(LOPSIDED, *EVEN, "--max-bytes", "1GiB", "--json"))) == 1
    assert len(places(plan(LOPSIDED, *EVEN, "--max-moves", 0, "--json"))) == 2


def test_the_disks_of_a_broker_that_is_being_emptied_are_not_evened(plan):
    cluster = on_disks([{1: "/d1"}] * 6, racks="aa")
    assert plan(cluster, *EVEN, "--remove", 1, "--max-moves", 2, "--json").json["summary"]["dir_copies"] == 0


@pytest.mark.parametrize(
    ("value", "reason"),
    [
        ("/d1", "is not a broker and a log dir, such as 2:/data/1"),
        ("1:", "is not a broker and a log dir"),
        ("one:/d1", "one"),
        ("9:/d1", "the cluster has no broker 9"),
        ("1:/d9", "broker 1 has no log dir '/d9'. There are /d1 and /d2."),
        ("*:/d9", "no broker has a log dir '/d9'"),
    ],
)
def test_a_bad_log_dir_gets_one_line(plan, value, reason):
    ran = plan(LOPSIDED, "--remove-log-dir", value, expect=2)
    assert reason in ran.prose and "--remove-log-dir" in ran.prose and len(ran.err.splitlines()) <= 2 and not ran.out


def test_a_new_replica_is_given_the_emptiest_dir_and_only_where_there_are_several(plan):
    cluster = on_disks([{1: "/d1"}, {2: "/d1"}], racks="aa")
    (row,) = plan(cluster, "--remove", 1, "--json").json["partitions"]
    assert (row["log_dirs"], row["from_log_dirs"]) == (["/d2"], ["/d1"])
    (row,) = plan(on_disks([{1: "/d1"}], ["/d1"], racks="aa"), "--remove", 1, "--json").json["partitions"]
    assert row.keys() == {"topic", "partition", "replicas", "from"}


def test_a_broker_with_a_failed_dir_is_not_evened_and_the_way_out_is_named(plan):
    ran = plan(DAMAGED, *EVEN, "--json")
    assert not any(1 in each for each in places(ran).values()) and ran.json["summary"]["dir_copies"] > 0
    assert f"log dir /d3 of broker 1 {WAY_OUT}" in plan(DAMAGED, *EVEN).prose
    assert "while a log dir has failed" in plan(DAMAGED, *EVEN, "--explain", "t-0").prose


def test_a_working_dir_beside_a_failed_one_is_drained_to_other_brokers(plan):
    ran = plan(DAMAGED, "--remove-log-dir", "1:/d1", "--json")
    assert [row["replicas"] for row in ran.json["partitions"]] == [[3, 2]] * 5
    assert ran.json["summary"]["causes"] == {"removed log dir": 4, "failed log dir": 1}
    assert WAY_OUT in " ".join(ran.json["summary"]["notes"])


@pytest.mark.parametrize("racks", ["ab", "abb"])
def test_that_drain_is_refused_where_no_other_broker_may_take_the_replicas(plan, racks):
    cluster = failed(on_disks([{1: "/d1", 2: "/d1"}], THREE, racks=racks), 1, "/d3")
    ran = plan(cluster, "--remove-log-dir", "1:/d1", expect=1)
    assert "No legal plan for t-0" in ran.prose and WAY_OUT in ran.prose


def test_removing_the_failed_dir_replaces_its_replicas_on_other_brokers(plan):
    ran = plan(DAMAGED, "--remove-log-dir", "1:/d3", "--json")
    assert [(row["partition"], row["replicas"]) for row in ran.json["partitions"]] == [(4, [3, 2])]
    assert ran.json["summary"]["notes"] == [] and ran.json["summary"]["brokers"][0]["disk_percent"] == [2, 2]


def test_a_failed_dir_can_be_removed_when_nothing_says_which_one_held_the_replicas(plan):
    cluster = failed(failed(on_disks([{1: "/d1", 2: "/d1"}], THREE, racks="aba"), 1, "/d1"), 1, "/d2")
    assert plan(cluster, "--remove-log-dir", "1:/d1", "--json").json["partitions"][0]["replicas"] == [3, 2]


def test_explain_says_where_a_replica_goes_and_why(plan):
    ran = plan(LOPSIDED, "--remove-log-dir", "1:/d1", "--explain", "t-0")
    assert "On broker 1 it is copied to /d2 from /d1, which is removed." in ran.prose
    assert "does not need to move it" not in ran.prose
    copied = min(places(plan(LOPSIDED, *EVEN, "--json")))
    ran = plan(LOPSIDED, *EVEN, "--explain", f"t-{copied}")
    assert "to even the log dirs" in ran.prose and "go from 4.0 GiB to 2.0 GiB, for a band of 1.9 GiB" in ran.prose


def test_watch_refuses_the_goal(rackwise, tmp_path):
    flags = "--remediate", "--rebalance", "--balance", "storage,log-dirs"
    ran = rackwise("watch", "--snapshot", saved(tmp_path / "s.json", LOPSIDED), *flags, expect=2)
    assert "watch does not even log dirs" in ran.prose


@pytest.mark.slow
@pytest.mark.parametrize(
    ("start", "flags"),
    [
        (jbod(1, 6, 40), ()),
        (jbod(1, 6, 40, empty=3), ("--balance", "storage,log-dirs", "--tolerance", 20)),
        (jbod(1, 6, 40, empty=3, fullest=0.85), ("--max-disk", 60)),
        (failed(jbod(1, 6, 40), 1, "/d2"), ()),
    ],
    ids=["alone", "with growth", "spilling", "beside a failed dir"],
)
def test_a_planned_drain_applies_and_the_dir_can_be_pulled(simulate, rackwise, start, flags):
    simulate(start)
    at = "-b", "any"
    rackwise("check", *at, "--empty", "1:/d0", expect=1)
    rackwise("plan", *at, "--remove-log-dir", "1:/d0", *flags, "--out", "p.json")
    rackwise("apply", "p.json", *at, "--yes", "--throttle", "1GB")
    rackwise("check", *at, "--empty", "1:/d0")
    assert rackwise("plan", *at, "--remove-log-dir", "1:/d0", "--json").json["partitions"] == []


def test_planned_evening_applies_and_planning_again_finds_nothing(simulate, rackwise):
    cluster, at = simulate(jbod(1, 3, 60, unused=1)), ("-b", "any")
    rackwise("plan", *at, *EVEN, "--out", "p.json")
    rackwise("apply", "p.json", *at, "--yes", "--throttle", "1GB")
    assert "Nothing to do" in rackwise("plan", *at, *EVEN).prose and overrides(cluster) == {}
    assert all(max(own) < 1.11 * min(own) for own in (fills(cluster.truth(), b).values() for b in (1, 2, 3)))


def test_a_plan_by_storage_says_that_log_dirs_stay_uneven(rackwise):
    at = "--snapshot", ROOT / "examples" / "disks.json"
    assert "brokers 1-3 stay unevenly full" in rackwise("plan", *at, "--balance", "storage").prose
    assert "stay unevenly full" not in rackwise("plan", *at, "--balance", "storage,log-dirs").prose


def test_a_drain_says_that_it_leaves_the_metadata_log(rackwise):
    drain = "plan", "--snapshot", ROOT / "examples" / "disks.json", "--remove-log-dir"
    assert "The metadata log is in log dir /data/1 of broker 2." in rackwise(*drain, "2:/data/1").prose
    assert "metadata log" not in rackwise(*drain, "2:/data/2").prose


def test_a_failed_dir_is_named_as_the_cause_of_a_refusal(rackwise, tmp_path):
    hurt = {"replicas": (1, 2, 3), "log_dirs": ("/d1", "any", "/d1"), "offline": (2,), "isr": (1, 3)}
    start = with_dir(on_disks([hurt, {1: "/d2", 2: "/d1", 3: "/d1"}], racks="abca"), 2, "/d2", failed=True)
    drain = "plan", "--snapshot", saved(tmp_path / "s.json", start), "--remove-log-dir", "3:/d1"
    assert "Its replica on broker 2 is on a failed log dir. To keep it" in rackwise(*drain, expect=1).prose
