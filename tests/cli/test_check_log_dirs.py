"""`check --empty ID:PATH`: whether a disk can be pulled, now or after a plan."""

import json
from xml.etree import ElementTree

import pytest
from msgspec.structs import replace

import rackwise as library
from rackwise.model.record import hidden_record_note
from rackwise.model.snapshot import FutureReplica, LogDir
from rackwise.policy.planned import after
from tests.support.clusters import saved, snapshot
from tests.support.disks import GIB, on_disks, with_broker, with_dir

FIRST = {1: "/d1", 2: "/d1", 3: "/d1"}
SPARE = with_dir(on_disks([FIRST, FIRST], racks="abca"), 2, "/d2", cordoned=True)  # 2:/d2 may be pulled


def row(*dirs, **fields):
    return {"replicas": (1, 2, 3), "log_dirs": dirs, **fields}


def change(number, replicas, dirs=None):
    return {"topic": "t", "partition": number, "replicas": replicas, "log_dirs": dirs}


@pytest.fixture
def check(rackwise, tmp_path):
    def checking(cluster, *empty, plan=None, flags=("--json",), expect=0):
        if plan:
            (tmp_path / "p.json").write_text(json.dumps({"version": 1, "partitions": plan}))
            flags = (*flags, "--plan", "p.json")
        emptied = [word for each in empty for word in ("--empty", each)]
        return rackwise("check", "--snapshot", saved(tmp_path / "s.json", cluster), *emptied, *flags, expect=expect)

    return checking


def found(ran, rule="empty"):
    return [
        (v["severity"], v["kind"], v["partition"], v["brokers"], v["log_dir"])
        for v in ran.json["violations"]
        if v["rule"] == rule
    ]


def test_an_empty_cordoned_dir_is_confirmed_however_its_path_is_spelt(check):
    ran = check(SPARE, "2:/d2/", flags=())
    assert ran.prose.startswith("No replica is in log dir /d2 of broker 2. A cordon is in place. Lift it before")
    assert "No violations." in ran.out


def test_a_dir_that_holds_replicas_names_them_and_the_way_out(check):
    ran = check(SPARE, "1-2:/d1", flags=(), expect=1)
    assert "2 partitions: log dir /d1 of brokers 1,2 must hold nothing. t-0 on brokers 1,2 (/d1)" in ran.prose
    assert "`rackwise plan --remove-log-dir 1,2:/d1`" in ran.prose and "No replica is in" not in ran.prose


def test_brokers_and_dirs_mix_and_the_variable_takes_either(check, monkeypatch):
    assert check(SPARE, "4", "*:/d2").json["empty"] == ["4", "1:/d2", "2:/d2", "3:/d2", "4:/d2"]
    monkeypatch.setenv("RACKWISE_EMPTY", "[3 - 4]")
    assert check(SPARE, expect=1).json["empty"] == ["3", "4"]
    monkeypatch.setenv("RACKWISE_EMPTY", "4 2:/d2")
    assert check(SPARE).json["empty"] == ["4", "2:/d2"]


@pytest.mark.parametrize(
    ("name", "words"),
    [
        ("2:/d9", "broker 2 has no log dir '/d9'. There are /d1 and /d2."),
        ("*:/d9", "no broker has a log dir '/d9'"),
        ("9:/d1", "the cluster has no broker 9"),
        ("2:", "is not a broker and a log dir"),
        ("/d1", "is not a list of ids"),
    ],
)
def test_a_name_that_matches_nothing_is_bad_input(check, name, words):
    assert words in check(SPARE, name, flags=(), expect=2).prose


def test_a_partial_snapshot_is_no_answer(check):
    partial = replace(SPARE, partitions=SPARE.partitions[1:])
    assert "Cannot tell that a log dir is empty" in check(partial, "2:/d2", flags=(), expect=2).prose


def test_a_future_replica_is_in_the_dir(check):
    copying = replace(SPARE.partitions[0], future=(FutureReplica(2, "/d2", 5),))
    ran = check(replace(SPARE, partitions=(copying,)), "2:/d2", expect=1)
    assert found(ran) == [("error", "empty", 0, [2], "/d2")]


@pytest.mark.parametrize("name", ["2:/d2", "*:/d2"])
@pytest.mark.parametrize("state", [{"answering": False}, {"alive": False}, {"alive": False, "log_dirs": ()}])
def test_a_broker_that_is_down_or_silent_is_never_a_yes(check, name, state):
    assert ("error", "unknown", None, [2], "/d2") in found(check(with_broker(SPARE, 2, **state), name, expect=1))


def test_a_star_does_not_pass_over_a_broker_whose_dirs_are_unknown(check):
    ran = check(with_broker(SPARE, 3, log_dirs=()), "*:/d2", flags=(), expect=1)
    assert "1 log dir: the log dirs of its broker are unknown. /d2 of broker 3" in ran.prose


@pytest.mark.parametrize("dirs", [("/d1", "any", "/d1"), ("/d1", "/gone", "/d1"), None])
def test_a_replica_in_an_unknown_dir_may_be_in_this_one(check, dirs):
    cluster = replace(SPARE, partitions=(replace(SPARE.partitions[0], log_dirs=dirs),))
    assert found(check(cluster, "2:/d2", expect=1)) == [("error", "unknown", 0, [2], "/d2")]


def test_the_only_dir_of_a_broker_holds_all_its_replicas(check):
    cluster = with_broker(snapshot("abc", {"t": [(1, 2, 3)]}), 2, log_dirs=(LogDir("/d1"),))
    assert found(check(cluster, "2:/d1", expect=1))[0] == ("error", "empty", 0, [2], "/d1")


def test_a_hidden_record_may_be_in_any_dir_of_its_brokers(check):
    assert found(check(replace(SPARE, unknown=(hidden_record_note([1]),)), "2:/d2")) == []
    hidden = replace(SPARE, unknown=(hidden_record_note([2]),))
    assert found(check(hidden, "2:/d2", expect=1)) == [("error", "unknown", None, [2], "/d2")]


def test_a_failed_dir_may_be_pulled_once_its_replicas_are_replaced(check):
    cluster = on_disks([row("/d1", "any", "/d1", offline=(2,))], racks="abcb")
    cluster = with_dir(with_dir(cluster, 2, "/d2", failed=True), 2, "/d1", cordoned=True)
    assert found(check(cluster, "2:/d2", expect=1)) == [("error", "empty", 0, [2], "/d2")]
    assert found(check(cluster, "2:/d1")) == []
    assert found(check(cluster, "2:/d2", plan=[change(0, [3, 2, 1])], expect=1)) == [("error", "empty", 0, [2], "/d2")]
    assert found(check(cluster, "2:/d2", plan=[change(0, [1, 4, 3])])) == []


@pytest.mark.parametrize(("path", "status"), [("/d2", 1), ("/d2/meta", 1), ("/d22", 0), ("/d1", 0)])
def test_the_metadata_log_keeps_a_disk_in(check, path, status):
    ran = check(with_broker(SPARE, 2, metadata_log_dir=path), "2:/d2", flags=(), expect=status)
    assert ("holds the metadata log" in ran.prose and "metadata.log.dir" in ran.prose) == bool(status)


def test_an_unknown_metadata_log_is_a_warning_except_on_zookeeper(check):
    unknown = with_broker(SPARE, 2, metadata_log_dir=None)
    assert found(check(unknown, "2:/d2")) == [("warning", "metadata_log", None, [2], "/d2")]
    assert found(check(replace(unknown, zookeeper_controller=1), "2:/d2")) == []


def test_a_file_system_that_another_dir_uses_is_a_warning(check):
    def shared(broker):
        return with_broker(
            SPARE, broker, log_dirs=tuple(LogDir(p, 9 * GIB, GIB, cordoned=True) for p in ("/d1", "/d2"))
        )

    assert "shares its file system with /d1, which is in use" in check(shared(2), "2:/d2", flags=()).prose
    assert found(check(shared(4), "4:/d2")) == []


def test_a_dir_that_is_not_cordoned_is_a_warning(check):
    assert found(check(SPARE, "1:/d2")) == [("warning", "not_cordoned", None, [1], "/d2")]


def test_a_plan_empties_a_dir_only_if_it_takes_every_replica(check):
    cluster = with_dir(SPARE, 1, "/d1", cordoned=True)
    plan = [change(0, [2, 1, 3], ["any", "/d2", "any"]), change(1, [4, 2, 3])]
    assert found(check(cluster, "1:/d1", plan=plan)) == []
    plan[1] = change(1, [3, 2, 1])
    assert found(check(cluster, "1:/d1", plan=plan, expect=1)) == [("error", "empty", 1, [1], "/d1")]


def test_a_new_replica_that_is_left_to_kafka_may_land_in_any_usable_dir(check):
    plan = [change(0, [4, 2, 3])]
    assert found(check(SPARE, "4:/d2", plan=plan, expect=1))[0] == ("error", "unknown", 0, [4], "/d2")
    assert check(SPARE, "4:/d2", plan=[change(0, [4, 2, 3], ["/d1", "any", "any"])]).json["ok"]
    three = with_dir(on_disks([FIRST], ("/d1", "/d2", "/d3"), "abca"), 4, "/d2", cordoned=True)
    assert found(check(three, "4:/d2", plan=plan)) == []


def test_a_plan_ends_the_copies_that_it_overrules(tmp_path):
    futures = tuple(FutureReplica(b, "/d2", 5) for b in (1, 2, 3))
    cluster = on_disks([row("/d1", "/d1", "/d1", future=futures)], racks="abca")
    (tmp_path / "p").write_text(json.dumps({"version": 1, "partitions": [change(0, [4, 2, 3], ["/d2", "/d1", "any"])]}))
    (partition,) = after(library.read_plan(tmp_path / "p"), cluster).partitions
    assert (partition.log_dirs, partition.future) == (("/d2", "/d1", "/d1"), futures[2:])


@pytest.mark.parametrize(
    ("cluster", "path", "words"),
    [
        (SPARE, "/d9", "that its broker does not have"),
        (SPARE, "/d2", "that is cordoned"),
        (with_dir(SPARE, 2, "/d2", failed=True), "/d2", "that has failed"),
        (
            with_dir(on_disks([FIRST], ("/d1", "/d2", "/d3")), 2, "/d3", failed=True),
            "/d2",
            "of a broker that has a fail",
        ),
    ],
)
def test_a_plan_that_names_an_unusable_dir_is_warned_of_and_empties_nothing(check, cluster, path, words):
    plan = [change(0, [1, 2, 3], ["any", path, "any"])]
    ran = check(cluster, plan=plan)
    assert found(ran, "target") == [("warning", "target", 0, [2], path)] and words in ran.out
    assert ("error", "empty", 0, [2], "/d1") in found(check(cluster, "2:/d1", plan=plan, expect=1))


def test_a_replica_may_stay_in_a_cordoned_dir(check):
    cluster = with_dir(SPARE, 1, "/d1", cordoned=True)
    assert check(cluster, plan=[change(0, [2, 1, 3], ["/d1", "/d1", "/d1"])]).json["violations"] == []


def test_junit_has_a_case_that_passes_or_fails(check, tmp_path):
    def case(cluster, expect):
        check(cluster, "2:/d2", flags=("--junit", "j.xml"), expect=expect)
        return ElementTree.parse(tmp_path / "j.xml").find(".//testcase[@name='empty']")

    assert list(case(SPARE, 0)) == []
    failure = case(with_broker(SPARE, 2, metadata_log_dir="/d2"), 1).find("failure")
    assert failure.text.startswith("[2] /d2: holds the metadata log")


def test_a_program_asks_the_same():
    assert library.check(SPARE, empty=[4, "2:/d2"]).ok
    verdict = library.check(SPARE, empty="*:/d1")
    assert str(verdict.violations[0]) == "t-0 on brokers 1-3 (/d1)"
    with library.connect(snapshot=SPARE) as cluster:
        assert cluster.check(empty=[4, "2:/d2"]).ok and not cluster.check(empty="2:/d1").ok
        assert cluster.check(plan=library.plan(SPARE, library.Request(remove=1)).plan, empty="1:/d1").ok
        with pytest.raises(library.BadInput, match="empty: ':/d1' is not a broker and a log dir"):
            cluster.check(empty=":/d1")


def test_a_live_check_asks_where_the_metadata_log_is(rackwise, simulate):
    simulate(with_broker(SPARE, 2, metadata_log_dir="/d2"))
    assert "holds the metadata log" in rackwise("check", "-b", "k:9092", "--empty", "2:/d2", expect=1).prose
    assert "(cordoned, metadata log)" in rackwise("status", "-b", "k:9092", "--log-dirs").out
    assert rackwise("snapshot", "-b", "k:9092").json["brokers"][1]["metadata_log_dir"] == "/d2"
