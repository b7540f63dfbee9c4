"""`apply` and `cancel` over several runs on one simulated cluster: rights, log dirs, disks and the journal."""

import pytest
from msgspec.structs import replace

from rackwise.model.snapshot import LogDir, PartitionId
from tests.support.clusters import snapshot
from tests.support.operating import reassignment

AT = "-b", "any", "--yes"
T0 = PartitionId("t", 0)


def with_dirs(cluster):
    dirs = LogDir("/a", 10**12, 10**12), LogDir("/b", 10**12, 10**11), LogDir("/dead", failed=True)
    return replace(cluster, brokers=tuple(replace(broker, log_dirs=dirs) for broker in cluster.brokers))


@pytest.mark.parametrize(
    ("operation", "topic", "flags", "sentence"),
    [
        ("Alter", None, [], "Alter on the cluster"),
        ("AlterConfigs", None, [], "AlterConfigs on the cluster"),
        ("AlterConfigs", "t", ["--throttle", "none"], "AlterConfigs on topic t"),
    ],
)
def test_a_missing_acl_is_found_before_anything_moves(rackwise, simulate, tmp_path, operation, topic, flags, sentence):
    cluster = simulate(snapshot("abc", {"t": [(1,)]}))
    cluster.denied.add((operation, topic))
    said = rackwise("apply", reassignment(tmp_path / "p.json", "t", (2,)), *AT, *flags, expect=3).err
    assert f"Nothing was changed, as these credentials lack the ACL {sentence}." in said


def test_log_dirs_are_checked_honoured_and_throttled(rackwise, simulate, tmp_path):
    cluster, seen = simulate(with_dirs(snapshot("abc", {"t": [(1, 2)]}))), set()
    cluster.on_change(
        lambda _: seen.update((r.name, key) for r, values in cluster.overrides().items() for key in values)
    )
    assert (
        "no usable log dir /dead"
        in rackwise(
            "apply", reassignment(tmp_path / "p.json", "t", (1, 3), log_dirs=["any", "/dead"]), *AT, expect=1
        ).err
    )
    for target, dirs in (((1, 3), ["/b", "/b"]), ((1, 3), ["any", "/a"]), ((1, 3), ["/a", "any"])):
        plan = reassignment(tmp_path / "p.json", "t", target, log_dirs=dirs)
        assert rackwise("apply", plan, *AT, "--json").json["partitions"][0]["outcome"] == "done"
        assert all(
            wanted in ("any", found) for wanted, found in zip(dirs, cluster.truth().partition[T0].log_dirs, strict=True)
        )
        assert rackwise("apply", plan, *AT, "--json").json["partitions"][0]["outcome"] == "already done"
        if dirs == ["/b", "/b"]:
            assert {name for name, key in seen if "log.dirs" in key} == {"1"}


def test_another_tools_file_rolls_back_to_where_it_first_started(rackwise, simulate, tmp_path):
    cluster = simulate(snapshot("abca", {"t": [(1, 2, 3), (2, 3, 1)]}, size=10**10))
    plan = reassignment(tmp_path / "p.json", "t", (4, 3, 2), (4, 3, 2))
    cluster.clock.after(5, lambda: cluster.cut_off(100))
    rackwise("apply", plan, *AT, "--moves-at-once", 1, "--timeout", 10, expect=3)
    cluster.clock.sleep(100)
    rackwise("apply", plan, *AT)
    rackwise("apply", plan, *AT, "--rollback")
    assert [partition.replicas for partition in cluster.truth().partitions] == [(1, 2, 3), (2, 3, 1)]


def test_a_rollback_cancels_what_is_in_flight_and_a_stranger_in_flight_is_stale(rackwise, simulate, tmp_path):
    cluster = simulate(snapshot("abcab", {"t": [(1, 2, 3)]}, size=10**11))
    rackwise("plan", *AT[:2], "--remove", 1, "--out", "p.json")
    cluster.reassign({T0: (4, 2, 3)})
    assert (
        "t-0 is moving to [4, 2, 3]"
        in rackwise("apply", reassignment(tmp_path / "o.json", "t", (1, 5, 3)), *AT, expect=1).err
    )
    assert rackwise("apply", "p.json", *AT, "--rollback", "--json").json["bytes"] == 0
    assert cluster.partition(T0).replicas == (1, 2, 3)


def test_cancelling_one_topic_leaves_the_others_their_throttles(rackwise, simulate, tmp_path):
    cluster = simulate(snapshot("abca", {"t": [(1, 2, 3)], "u": [(1, 2, 3)]}, size=10**11))
    rackwise("plan", *AT[:2], "--remove", 1, "--out", "p.json")
    cluster.clock.after(5, lambda: cluster.cut_off(100))
    rackwise("apply", "p.json", *AT, "--timeout", 10, expect=3)
    cluster.clock.sleep(100)
    rackwise("cancel", *AT, "--topics", "t")
    assert {r.name for r, values in cluster.overrides().items() if any("throttled" in key for key in values)} == {
        *"1234u"
    }
    rackwise("cancel", *AT)
    assert not any("throttled" in key for values in cluster.overrides().values() for key in values)
