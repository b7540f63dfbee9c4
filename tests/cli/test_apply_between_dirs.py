"""Copies between the log dirs of one broker: their pace, progress and endings, and the cordon of a drain."""

import json
import signal

import pytest
from msgspec.structs import replace

from rackwise.cluster.simulated import Physics
from rackwise.control.throttles import DISK_RATE
from rackwise.model.admin import CORDONED, Cause, Rejection, Resource
from rackwise.model.errors import Unfinished
from rackwise.model.record import RECORD_PARTITION
from rackwise.model.snapshot import FutureReplica, LogDir, LogDirId, PartitionId
from rackwise.operations.draining import Drained
from rackwise.report import draining
from tests.support.clusters import saved, snapshot
from tests.support.operating import reassignment
from tests.support.runs import Killed, Operator, dirs_plan
from tests.support.simulating import overrides, send

AT = "-b", "any", "--yes"
T0, T1 = PartitionId("t", 0), PartitionId("t", 1)
GB = 10**9
ONE = Resource("broker", "1")


def three_dirs(*held, size=5 * GB):
    """Brokers 1 and 2 have /a, /b and /c, each of about 100 GB and half full. A partition is its broker and log dir."""
    start = snapshot("ab", {"t": [{"replicas": [b], "log_dirs": [path]} for b, path in held]}, min_isr=1, size=size)
    dirs = tuple(LogDir(path, 100 * GB + n, 50 * GB) for n, path in enumerate(["/a", "/b", "/c"]))
    return replace(start, brokers=tuple(replace(broker, log_dirs=dirs) for broker in start.brokers))


def to(path, tmp_path, *brokers):
    return reassignment(tmp_path / "p.json", "t", *[(b,) for b in brokers or [1]], log_dirs=[path])


def drain(tmp_path, partitions=1, dirs=("/a",)):
    rows = [
        {"topic": "t", "partition": n, "replicas": [1], "from": [1], "log_dirs": ["/b"], "from_log_dirs": ["/a"]}
        for n in range(partitions)
    ]
    claims = {"format": 1, "moves": 0, "lower_bound": 0, "remove_log_dirs": [{"broker": 1, "path": p} for p in dirs]}
    (tmp_path / "p.json").write_text(json.dumps({"version": 1, "partitions": rows, "rackwise": claims}))
    return tmp_path / "p.json"


def where(cluster, pid=T0):
    partition = cluster.truth().partition[pid]
    return partition.log_dirs[0], [future.log_dir for future in partition.future]


def leave(cluster, rackwise, plan, seconds=40):
    send(cluster, seconds, signal.SIGINT, signal.SIGINT)
    rackwise("apply", plan, *AT, expect=130)


def every_second(cluster, look, seconds=400):
    seen = []
    for second in range(seconds):
        cluster.clock.after(second, lambda: seen.append(look()))
    return seen


def test_it_goes_at_the_throttle_with_progress_and_gives_back_the_rate(simulate, rackwise, tmp_path):
    cluster = simulate(three_dirs((1, "/a"), (1, "/a"), (1, "/a")))
    cluster.admin.alter_configs({ONE: {DISK_RATE: "7"}})
    ran = rackwise("apply", to("/b", tmp_path, 1, 1, 1), *AT, "--timeout", 45, "--json")
    assert "Copying takes about 5m." in ran.prose and 300 <= ran.json["seconds"] <= 310
    assert "0 of 3 done, 3 moving; 1.4 GiB of 14.0 GiB, 4m" in ran.prose
    assert "copying nothing" not in ran.prose  # two of them only wait their turn
    assert overrides(cluster) == {ONE: {DISK_RATE: "7"}}


def test_a_throttle_below_the_writes_is_reported(simulate, rackwise, tmp_path):
    cluster = simulate(three_dirs((1, "/a")))
    cluster.produce(T0, 8 * 10**6)
    ran = rackwise("apply", to("/b", tmp_path), *AT, "--throttle", "5MB", "--timeout", 120, expect=3)
    assert "t-0 is not gaining on its producers, and needs a --throttle of about 10MB" in ran.prose


def test_it_resumes_with_its_throttle_and_its_room_and_counts_only_the_rest(simulate, rackwise, tmp_path):
    cluster = simulate(three_dirs((1, "/a")))
    leave(cluster, rackwise, to("/b", tmp_path))
    rates = every_second(cluster, lambda: (where(cluster)[0], bool(overrides(cluster))))
    ran = rackwise("apply", "--resume", *AT, "--max-disk", 56, "--json")  # room for 4 GB more, of 5
    assert "1 already moving" in ran.prose and ran.json["bytes"] == pytest.approx(3 * GB, rel=0.05)
    assert ("/a", False) not in rates and where(cluster) == ("/b", []) and overrides(cluster) == {}


def test_room_is_checked_again_just_before_each_copy(simulate, rackwise, tmp_path):
    cluster = simulate(three_dirs((1, "/a"), (1, "/a")))
    cluster.clock.after(50, lambda: cluster.nodes.fill(1, "/b", 32 * GB))
    ran = rackwise("apply", to("/b", tmp_path, 1, 1), *AT, "--moves-per-broker", 1, "--timeout", 60, expect=3)
    assert "Held: t-1: its 4.7 GiB would take log dir /b of broker 1 past --max-disk 90%" in ran.prose
    assert (where(cluster), where(cluster, T1), overrides(cluster)) == (("/b", []), ("/a", []), {})


def test_a_log_dir_that_fills_under_a_copy_is_warned_of(simulate, rackwise, tmp_path):
    cluster = simulate(three_dirs((1, "/a")))
    cluster.clock.after(50, lambda: cluster.nodes.fill(1, "/b", 36 * GB))
    assert (
        "would now take log dir /b of broker 1 past --max-disk 90%" in rackwise("apply", to("/b", tmp_path), *AT).prose
    )


def test_log_dirs_on_one_file_system_share_its_room(simulate, rackwise, tmp_path):
    start = three_dirs((1, "/a"), (1, "/a"))
    shared = tuple(LogDir(path, 100 * GB, 17 * GB) for path in ("/a", "/b", "/c"))
    cluster = simulate(replace(start, brokers=tuple(replace(b, log_dirs=shared) for b in start.brokers)))
    free = every_second(cluster, lambda: cluster.truth().broker[1].log_dirs[0].free_bytes)
    Operator(cluster).apply(dirs_plan({T0: {1: "/b"}, T1: {1: "/c"}}))
    assert (where(cluster), where(cluster, T1)) == (("/b", []), ("/c", []))
    assert 12 * GB <= min(free) < 13 * GB


def test_a_copy_on_a_broker_that_is_down_is_not_taken_for_done(simulate, rackwise, tmp_path):
    cluster = simulate(three_dirs((1, "/a"), (2, "/a")))
    cluster.nodes.stop(1)
    ran = rackwise("apply", to("/b", tmp_path, 1, 2), *AT, "--timeout", 60, "--json", expect=3)
    assert [(row["outcome"], row.get("reason")) for row in ran.json["partitions"]] == [
        ("held", "broker 1 is down"),
        ("done", None),
    ]


def test_a_copy_goes_on_after_its_broker_restarts(simulate, rackwise, tmp_path):
    cluster = simulate(three_dirs((1, "/a")))
    cluster.clock.after(50, lambda: cluster.nodes.restart(1, recovery=20))
    ran = rackwise("apply", to("/b", tmp_path), *AT, "--json")
    assert "wait for broker 1 to come back" in ran.prose and 125 <= ran.json["seconds"] <= 135
    assert (where(cluster), overrides(cluster)) == (("/b", []), {})


@pytest.mark.parametrize("failing", ["/a", "/b"])
def test_a_log_dir_that_fails_holds_its_copy_and_no_other(simulate, rackwise, tmp_path, failing):
    cluster = simulate(three_dirs((1, "/a"), (2, "/a")))
    cluster.clock.after(50, lambda: cluster.nodes.fail_log_dir(1, failing))
    ran = rackwise("apply", to("/b", tmp_path, 1, 2), *AT, "--timeout", 60, expect=3)
    assert f"Held: t-0: log dir {failing} of broker 1 has failed" in ran.prose
    assert (where(cluster, T1), overrides(cluster)) == (("/b", []), {})


@pytest.mark.parametrize("second", [0.1, 0.3, 0.5, 0.7, 0.9, 1.5, 30])
def test_a_new_replica_is_copied_once_though_its_broker_restarts(simulate, second):
    cluster = simulate(three_dirs((1, "/a"), (2, "/b"), (2, "/c")))  # left to itself, Kafka would take /a
    cluster.clock.after(second, lambda: cluster.nodes.restart(2))
    assert Operator(cluster).apply(dirs_plan({T0: {2: "/c"}})).ran.halt is None
    assert where(cluster) == ("/c", []) and LogDirId(2, "/a") not in cluster.peak_growth_by_dir()


def test_a_wish_that_is_forgotten_at_the_last_moment_costs_a_second_of_copying(simulate):
    cluster = simulate(three_dirs((1, "/a"), (2, "/b"), (2, "/c")))
    operator = Operator(cluster)

    def restart_first(call, *_):
        if call == "reassign":
            cluster.nodes.restart(2)

    operator.before_request = restart_first
    assert operator.apply(dirs_plan({T0: {2: "/c"}})).ran.halt is None
    assert where(cluster) == ("/c", []) and cluster.peak_growth_by_dir()[LogDirId(2, "/a")] <= 75 * 10**6


def test_a_large_replica_in_the_wrong_log_dir_is_redirected_under_the_throttle(simulate, rackwise, tmp_path):
    start = three_dirs((1, "/a"))
    moving = replace(start.partitions[0], replicas=(2, 1), adding=(2,), removing=(1,), log_dirs=("/a", "/a"))
    cluster = simulate(replace(start, partitions=(replace(moving, sizes=(3 * GB, 5 * GB)),)))
    rates = every_second(cluster, lambda: where(cluster)[1] and overrides(cluster)[Resource("broker", "2")][DISK_RATE])
    rackwise("apply", to("/c", tmp_path, 2), *AT)
    assert where(cluster) == ("/c", []) and set(filter(None, rates)) == {"50000000"}


def test_cancel_stops_the_copy_before_it_lifts_the_throttle(simulate, rackwise, tmp_path):
    cluster = simulate(three_dirs((1, "/a")))
    leave(cluster, rackwise, to("/b", tmp_path))
    seen = []
    cluster.on_change(lambda _: seen.append((bool(where(cluster)[1]), bool(overrides(cluster)))))
    assert "To cancel: t-0" in rackwise("cancel", *AT).prose
    assert (where(cluster), overrides(cluster)) == (("/a", []), {}) and (True, False) not in seen


def test_cancel_stops_another_tools_copy(simulate, rackwise):
    cluster = simulate(three_dirs((1, "/a")))
    cluster.admin.move_log_dirs({(T0, 1): "/b"})
    assert "No record explains the moves of t-0" in rackwise("cancel", *AT).prose
    assert where(cluster) == ("/a", [])


def test_a_copy_that_ends_just_as_it_is_cancelled_is_not_copied_back(simulate, rackwise, monkeypatch):
    cluster, asked = simulate(three_dirs((1, "/a"))), []
    cluster.admin.move_log_dirs({(T0, 1): "/b"})
    real = cluster.move_log_dirs

    def late(dirs):
        cluster.clock.sleep(0 if asked else 30)
        asked.extend(dirs.values())
        return real(dirs)

    monkeypatch.setattr(cluster, "move_log_dirs", late)
    rackwise("cancel", *AT)
    assert (asked, where(cluster)) == (["/a", "/b"], ("/b", []))


def test_a_plan_is_stale_while_something_else_copies_its_replica_elsewhere(simulate, rackwise, tmp_path):
    cluster = simulate(three_dirs((1, "/a")))
    cluster.admin.move_log_dirs({(T0, 1): "/c"})
    assert "t-0 is being copied to log dir /c of broker 1" in rackwise("apply", to("/b", tmp_path), *AT, expect=1).err


def test_it_yields_to_a_tool_that_redirects_its_copy(simulate, rackwise, tmp_path):
    cluster = simulate(three_dirs((1, "/a")))
    cluster.clock.after(20, lambda: cluster.admin.move_log_dirs({(T0, 1): "/c"}))
    ran = rackwise("apply", to("/b", tmp_path), *AT, expect=3)
    assert "Something else has moved t-0, to log dir /c of broker 1" in ran.prose and where(cluster) == ("/a", ["/c"])


def test_a_rollback_stops_one_copy_and_takes_another_back_under_the_throttle(simulate, rackwise, tmp_path):
    cluster = simulate(three_dirs((1, "/a"), (1, "/c")))
    leave(cluster, rackwise, to("/b", tmp_path, 1, 1), 150)
    assert (where(cluster), where(cluster, T1)) == (("/b", []), ("/c", ["/b"]))
    ran = rackwise("apply", "--rollback", *AT, "--json")
    assert (ran.json["bytes"], overrides(cluster)) == (5 * GB, {}) and ran.json["seconds"] >= 100
    assert (where(cluster), where(cluster, T1)) == (("/a", []), ("/c", []))


def test_a_rollback_returns_a_replica_to_the_log_dir_that_it_left_if_that_takes_it(simulate, rackwise, tmp_path):
    cluster = simulate(three_dirs((1, "/c"), (1, "/b")))
    rackwise("apply", reassignment(tmp_path / "p.json", "t", (2,), (2,)), *AT)
    cluster.admin.alter_configs({ONE: {CORDONED: "/b"}})
    rackwise("apply", "--rollback", *AT)
    assert where(cluster) == ("/c", []) and where(cluster, T1)[0] in ("/a", "/c")


def test_plans_that_differ_only_in_log_dirs_are_each_rolled_back_to_their_own_start(simulate, rackwise, tmp_path):
    cluster = simulate(three_dirs((1, "/a")))
    for path in ("/b", "/c"):
        rackwise("apply", to(path, tmp_path), *AT)
    rackwise("apply", "--rollback", *AT)
    assert where(cluster) == ("/b", [])
    assert (
        "Nothing says which log dirs t-0 started in" in rackwise("apply", to("/b", tmp_path), "--rollback", *AT).prose
    )


def test_a_rollback_waits_for_the_record_that_knows_the_log_dirs(simulate):
    cluster, plan = simulate(three_dirs((1, "/a"))), dirs_plan({T0: {1: "/b"}})
    plan = replace(plan, partitions=(replace(plan.partitions[0], origin=(1,)),))
    Operator(cluster, shared=True).apply(plan)
    cluster.record.lose(60)
    with pytest.raises(Unfinished, match="Where t-0 started is unknown"):
        Operator(cluster, shared=True).apply(plan, rollback=True)


def test_a_rehearsal_takes_up_a_copy_and_names_the_fullest_log_dir(rackwise, tmp_path):
    start = three_dirs((1, "/a"))
    copying = replace(start.partitions[0], future=(FutureReplica(1, "/b", 2 * GB),))
    at = "--snapshot", saved(tmp_path / "s.json", replace(start, partitions=(copying,)))
    ran = rackwise("apply", to("/b", tmp_path), *at, "--yes")
    assert "copied 2.8 GiB in" in ran.prose and "log dir /b of broker 1 peaks highest, at 53.0%" in ran.prose


LIFT = "  kafka-configs --bootstrap-server any:9092 --alter --entity-type brokers --entity-name 1 "


def test_a_drain_cordons_first_keeps_other_cordons_and_says_how_to_lift_it(simulate, rackwise, tmp_path):
    cluster = simulate(three_dirs((1, "/a")))
    cluster.admin.alter_configs({ONE: {CORDONED: "/c"}})
    assert "First it cordons log dir /a of broker 1" in rackwise("apply", drain(tmp_path), *AT, "--dry-run").prose
    assert overrides(cluster) == {ONE: {CORDONED: "/c"}}
    cordons = every_second(cluster, lambda: where(cluster)[1] and overrides(cluster)[ONE][CORDONED])
    ran = rackwise("apply", "p.json", *AT)
    assert set(filter(None, cordons)) == {"/a,/c"} and overrides(cluster) == {ONE: {CORDONED: "/a,/c"}}
    assert "  rackwise check --empty 1:/a -b any:9092\n" in ran.out
    assert f"{LIFT}--add-config cordoned.log.dirs=/c\n" in ran.out
    assert "No replica is left in log dir /a" in rackwise("apply", "p.json", "-b", "any").prose  # it asks nothing


def test_a_cordon_that_outlives_its_log_dir_is_warned_of_and_then_pointed_out(simulate, rackwise, tmp_path):
    cluster, warning = simulate(three_dirs((1, "/a"))), "Lift it before its broker starts without that dir"
    assert warning in rackwise("apply", drain(tmp_path), *AT, "--journal", "local").prose
    assert "A cordon is left" not in rackwise("status", "-b", "any").prose
    cluster.nodes.stop(1)
    cluster.nodes.pull_log_dir(1, "/a")
    cluster.nodes.start(1)
    cluster.clock.sleep(30)
    stale = "A cordon is left on log dir /a of broker 1, which is no longer in log.dirs."
    assert stale in rackwise("status", "-b", "any").prose
    refusal = rackwise("apply", to("/c", tmp_path), *AT, "--journal", "local", expect=1).prose
    assert "No throttle can be set while a cordon is left on log dir /a of broker 1" in refusal
    assert cluster.admin.alter_configs({ONE: {DISK_RATE: "7"}})
    assert where(cluster) == ("/b", []) and cluster.admin.alter_configs({ONE: {CORDONED: None}}) == {}
    assert stale not in rackwise("apply", "p.json", *AT, "--journal", "local").prose


def test_the_cordon_is_named_when_a_drain_ends_early_and_when_its_log_dir_fails(simulate, rackwise, tmp_path):
    cluster, lift = simulate(three_dirs((1, "/a"))), f"{LIFT}--delete-config cordoned.log.dirs\n"
    cluster.clock.after(20, lambda: cluster.nodes.fail_log_dir(1, "/a"))
    ran = rackwise("apply", drain(tmp_path), *AT, "--timeout", 60, expect=3)
    assert lift in ran.out and "Kafka takes up the copies that were cut short, with no throttle" in ran.prose
    assert lift in rackwise("cancel", *AT).out


def test_the_command_that_confirms_a_drain_names_every_log_dir():
    dirs = [LogDirId(1, "/a"), LogDirId(1, "/b"), LogDirId(1, "/c"), *(LogDirId(b, "/d") for b in range(1, 6))]
    _, command = draining.drained([Drained(each, 0) for each in dirs], "-b k", "")
    assert command == "  rackwise check --empty 1:/a --empty 1:/b --empty 1:/c --empty 1-5:/d -b k"


@pytest.mark.parametrize(("flag", "end"), [("--resume", "/b"), ("--rollback", "/a")])
def test_a_topic_that_was_deleted_since_the_plan_began_is_left_out(simulate, rackwise, tmp_path, flag, end):
    start = three_dirs((1, "/a"))
    other = replace(start.partitions[0], topic="u"), replace(start.topics[0], name="u")
    cluster = simulate(replace(start, partitions=(*start.partitions, other[0]), topics=(*start.topics, other[1])))
    rows = [{"topic": topic, "partition": 0, "replicas": [1], "log_dirs": ["/b"]} for topic in "tu"]
    (tmp_path / "p.json").write_text(json.dumps({"version": 1, "partitions": rows}))
    leave(cluster, rackwise, "p.json")
    cluster.admin.delete_topic("u")
    assert "Deleted, and so left out: u." in rackwise("apply", flag, *AT).prose
    assert (where(cluster), overrides(cluster)) == ((end, []), {})


def test_a_partition_that_only_changes_log_dirs_keeps_its_leader(simulate, rackwise, tmp_path):
    start = three_dirs((1, "/a"))
    led_by_2 = replace(start.partitions[0], replicas=(1, 2), isr=(1, 2), leader=2, log_dirs=("/a", "/a"))
    cluster = simulate(replace(start, partitions=(led_by_2,)))
    plan = reassignment(tmp_path / "p.json", "t", (1, 2), log_dirs=["/b", "any"], **{"from": [1, 2]})
    rackwise("apply", plan, *AT)
    assert "1 already done" in rackwise("apply", plan, *AT).prose
    assert (where(cluster), cluster.truth().partition[T0].leader) == (("/b", []), 2)


def test_a_rehearsal_tells_disks_that_look_alike_apart_by_their_logs(rackwise, tmp_path):
    start = three_dirs((1, "/a"), (1, "/b"), size=40 * GB)
    twins = tuple(LogDir(path, 100 * GB, 60 * GB) for path in ("/a", "/b"))
    at = "--snapshot", saved(tmp_path / "s.json", replace(start, brokers=(replace(start.brokers[0], log_dirs=twins),)))
    assert "peaks highest, at 80.0%" in rackwise("apply", to("/b", tmp_path), *at, "--yes").prose


def test_the_record_is_kept_out_of_a_log_dir_that_is_being_emptied(simulate, rackwise, tmp_path):
    cluster = simulate(three_dirs((1, "/a"), *[(1, "/b"), (1, "/c")] * 2))
    assert "No replica is left" in rackwise("apply", drain(tmp_path), *AT).prose
    assert cluster.truth().partition[RECORD_PARTITION].log_dir(1) in ("/b", "/c")


def test_a_drain_goes_on_where_kafka_cannot_cordon_and_counts_what_arrived(simulate, rackwise, tmp_path):
    cluster = simulate(three_dirs((1, "/a"), *[(1, "/b"), (1, "/c")] * 3), physics=Physics(version="3.9"))
    cluster.clock.after(20, lambda: cluster.admin.create_topic("new", [(1,)], {}))
    said = (ran := rackwise("apply", drain(tmp_path), *AT, "--json")).prose
    assert ran.json["drained"] == [{"broker": 1, "path": "/a", "replicas": 1, "cordoned": False}]
    assert "It does not cordon log dir /a of broker 1: that needs Kafka 4.3" in said
    assert "Log dir /a of broker 1 still holds 1 replica" in said and overrides(cluster) == {}


def test_a_drain_goes_on_if_kafka_refuses_the_cordon(simulate, rackwise, tmp_path, monkeypatch):
    cluster = simulate(three_dirs((1, "/a")))
    real, no = cluster.alter_configs, {ONE: Rejection(Cause.INVALID, "the metadata version is too old")}
    monkeypatch.setattr(cluster, "alter_configs", lambda c, *a: no if CORDONED in c.get(ONE, ()) else real(c, *a))
    said = rackwise("apply", drain(tmp_path), *AT).prose
    assert "Going on without a cordon on log dir /a of broker 1: the metadata version is too old." in said
    assert where(cluster) == ("/b", [])


def test_a_drain_does_not_close_a_broker_that_its_plan_names(simulate, rackwise, tmp_path):
    simulate(three_dirs((1, "/a")))
    said = rackwise("apply", drain(tmp_path, dirs=("/a", "/b", "/c")), *AT, "--dry-run").prose
    assert "it would leave the broker no open log dir" in said and "First it cordons" not in said


def test_cancel_lifts_the_cordon_only_to_stop_the_copy(simulate, rackwise, tmp_path):
    cluster = simulate(three_dirs((1, "/a")))
    leave(cluster, rackwise, drain(tmp_path))
    ran = rackwise("cancel", *AT)
    assert "is lifted for a moment" in ran.prose and f"{LIFT}--delete-config cordoned.log.dirs\n" in ran.out
    assert (where(cluster), overrides(cluster)) == (("/a", []), {ONE: {CORDONED: "/a"}})


def test_a_cancel_that_is_killed_at_any_point_is_finished_by_the_next(simulate):
    for fatal in range(1, 100):
        cluster = simulate(three_dirs((1, "/a")))
        cluster.admin.alter_configs({ONE: {DISK_RATE: "1000", CORDONED: "/a"}})
        cluster.admin.move_log_dirs({(T0, 1): "/b"})
        operator, actions = Operator(cluster), iter(range(1, 1000))

        def kill(_, fatal=fatal, actions=actions):
            if next(actions) == fatal:
                raise Killed

        operator.before_action, killed = kill, False
        try:
            operator.cancel()
        except Killed:
            killed = True
            assert operator.cancel().ran.halt is None
        assert (where(cluster), overrides(cluster)) == (("/a", []), {ONE: {DISK_RATE: "1000", CORDONED: "/a"}})
        if not killed:
            break
    assert 3 < fatal < 99


@pytest.mark.parametrize("in_the_file", [False, True])
def test_a_rollback_of_a_drain_lifts_its_cordon(simulate, rackwise, tmp_path, in_the_file):
    start = three_dirs((1, "/a"), (1, "/a"))
    dirs = (replace(start.brokers[0].log_dirs[0], cordoned=in_the_file), *start.brokers[0].log_dirs[1:])
    cluster = simulate(replace(start, brokers=(replace(start.brokers[0], log_dirs=dirs), start.brokers[1])))
    leave(cluster, rackwise, drain(tmp_path, 2), 150)
    assert "First it lifts the cordon on log dir /a of broker 1" in rackwise("apply", "--rollback", *AT).prose
    assert (where(cluster), where(cluster, T1)) == (("/a", []), ("/a", []))
    assert overrides(cluster) == ({ONE: {CORDONED: ""}} if in_the_file else {})
