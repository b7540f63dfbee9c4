"""`apply` and `cancel` over several runs on one simulated cluster: rights, log dirs, disks and the journal."""

import pytest
from msgspec.structs import replace

from rackwise.model.moves import LEDGER, Ledger
from rackwise.model.plan import Change
from rackwise.model.snapshot import LogDir, PartitionId
from tests.support.clusters import snapshot
from tests.support.operating import reassignment
from tests.support.simulating import local_journal

AT = "-b", "any", "--yes"
T0 = PartitionId("t", 0)


def with_dirs(cluster):
    dirs = LogDir("/a", 10**12, 10**12), LogDir("/b", 10**12, 5 * 10**11), LogDir("/shut", cordoned=True)
    return replace(cluster, brokers=tuple(replace(broker, log_dirs=dirs) for broker in cluster.brokers))


@pytest.mark.parametrize(
    ("operation", "topic", "flags", "sentence"),
    [
        ("Alter", None, [], "Alter on the cluster"),
        ("AlterConfigs", None, [], "AlterConfigs on the cluster"),
        ("AlterConfigs", "t", ["--throttle", "none"], "AlterConfigs on topic t"),
        ("AlterConfigs", "u", [], "AlterConfigs on topic u"),
    ],
)
def test_a_missing_acl_is_found_before_anything_moves(rackwise, simulate, tmp_path, operation, topic, flags, sentence):
    cluster = simulate(snapshot("abc", {"t": [(1,)], "u": [(1, 3)]}))
    cluster.denied.add((operation, topic))
    said = rackwise("apply", reassignment(tmp_path / "p.json", topic or "t", (2, 3)), *AT, *flags, expect=3).err
    assert f"Nothing was changed, as these credentials lack the ACL {sentence}." in said


def test_log_dirs_are_checked_honoured_and_throttled(rackwise, simulate, tmp_path):
    cluster, seen = simulate(with_dirs(snapshot("abc", {"t": [(1, 2)]}))), set()
    cluster.on_change(
        lambda _: seen.update((r.name, key) for r, values in cluster.overrides().items() for key in values)
    )
    assert (
        "no usable log dir /shut"
        in rackwise(
            "apply", reassignment(tmp_path / "p.json", "t", (1, 3), log_dirs=["any", "/shut"]), *AT, expect=1
        ).err
    )
    for target, dirs in (((1, 3), ["/b", "/b"]), ((1, 3), ["any", "/a"]), ((1, 3), ["/a", "any"])):
        plan = reassignment(tmp_path / "p.json", "t", target, log_dirs=dirs)
        assert rackwise("apply", plan, *AT, "--json").json["partitions"][0]["outcome"] == "done"
        assert all(
            wanted in ("any", found) for wanted, found in zip(dirs, cluster.truth().partition[T0].log_dirs, strict=True)
        )
        assert rackwise("apply", plan, *AT, "--json").json["partitions"][0]["outcome"] == "already done"
        assert {name for name, key in seen if "log.dirs" in key} == {"3" if dirs[0] == "any" else "1"}
        seen.clear()


def test_another_tools_file_rolls_back_to_where_it_first_started(rackwise, simulate, tmp_path):
    cluster = simulate(snapshot("abca", {"t": [(1, 2, 3), (2, 3, 1)]}, size=10**10))
    plan = reassignment(tmp_path / "p.json", "t", (4, 3, 2), (4, 3, 2))
    cluster.clock.after(5, lambda: cluster.cut_off(100))
    rackwise("apply", plan, *AT, "--moves-at-once", 1, "--timeout", 10, expect=3)
    cluster.clock.sleep(100)
    rackwise("apply", plan, *AT)
    rackwise("apply", plan, *AT, "--rollback")
    assert [partition.replicas for partition in cluster.truth().partitions if partition.topic == "t"] == [
        (1, 2, 3),
        (2, 3, 1),
    ]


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


@pytest.mark.parametrize("target", [(1, 2), (1, 3)])
def test_a_lost_request_for_a_log_dir_is_made_again(rackwise, simulate, tmp_path, monkeypatch, target):
    cluster, asked = simulate(with_dirs(snapshot("abc", {"t": [(1, 2)]}, size=10**8))), []
    real, sent_before = cluster.move_log_dirs, []
    monkeypatch.setattr(cluster, "move_log_dirs", lambda dirs: asked.append(dirs) or (real(dirs) if asked[1:] else {}))
    other = "/a" if cluster.truth().partition[T0].log_dirs[0] == "/b" else "/b"
    cluster.on_change(lambda _: sent_before.append(len(asked)))
    rackwise("apply", reassignment(tmp_path / "p.json", "t", target, log_dirs=[other, "any"]), *AT)
    assert asked == [{(T0, 1): other}] * 2 and sent_before[0] == 0  # the throttle came first


def test_a_cancel_that_was_cut_short_still_restores_the_order(rackwise, simulate):
    cluster = simulate(snapshot("abca", {"t": [(3, 2, 1)]}))
    local_journal().write(LEDGER, Ledger(flying=(Change("t", 0, (4, 3, 2), (1, 2, 3)),)))
    rackwise("cancel", *AT)
    assert (cluster.partition(T0).replicas, cluster.partition(T0).leader) == ((1, 2, 3), 1)


def test_a_long_queue_for_one_broker_is_worked_off_with_progress_in_the_log(rackwise, simulate, tmp_path):
    simulate(snapshot("aa", {"t": [(1,)] * 420}, min_isr=1))
    ran = rackwise(
        "apply",
        reassignment(tmp_path / "p.json", "t", *[(2,)] * 420),
        *AT,
        "--throttle",
        "none",
        "--moves-per-broker",
        60,
    )
    assert "Z 0 of 420 done, 60 moving; 0 B of 410.2 KiB" in ran.err and "Changed 420 partitions" in ran.out
