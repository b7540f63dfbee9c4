"""`elect`, `broker demote` and `broker rebuild`, on a simulated cluster that lasts from command to command."""

import signal
from collections import Counter

import pytest

from rackwise import connect
from rackwise.control.throttles import FOLLOWER_LIST, FOLLOWER_RATE, LEADER_LIST, LEADER_RATE
from rackwise.model.admin import Resource
from rackwise.model.snapshot import PartitionId, Quorum, Voter
from tests.support.clusters import ring, saved, snapshot
from tests.support.operating import reassignment
from tests.support.simulating import overrides, send

AT = "-b", "any", "--yes"
MB = 10**6


def rows(cluster, topic="t"):
    return [p for p in cluster.truth().partitions if p.topic == topic]


def leaders(cluster, topic="t"):
    return [p.leader for p in rows(cluster, topic)]


def led_by_one(lists):
    return [{"replicas": replicas, "leader": 1} for replicas in lists]


def test_elect_hands_back_only_what_is_asked_for(rackwise, simulate):
    cluster = simulate(snapshot("abc", dict.fromkeys("tu", led_by_one(ring([1, 2, 3], 3)))))
    rackwise("elect", "--brokers", 2, "--topics", "t", *AT)
    assert (leaders(cluster), leaders(cluster, "u")) == ([1, 2, 1], [1, 1, 1])
    assert "Hand 3 partitions back to broker 2 (1) and broker 3 (2)" in rackwise("elect", *AT).prose
    assert leaders(cluster) == leaders(cluster, "u") == [1, 2, 3]
    assert rackwise("elect", "-b", "any").out.startswith("Nothing to do")


def test_elect_keeps_its_pace(rackwise, simulate):
    cluster, times = simulate(snapshot("ab", {"t": led_by_one([(2, 1)] * 50)})), []
    cluster.on_change(lambda changed: times.extend(cluster.clock.now() for pid in changed if pid.topic == "t"))
    rackwise("elect", "--per-second", 10, *AT)
    assert len(times) == 50 and all(later - earlier >= 1 for earlier, later in zip(times, times[10:], strict=False))


def test_elect_says_why_it_leaves_a_partition(rackwise, simulate):
    lists = [(3, 1), {"replicas": (2, 1), "isr": (1,)}, (3,)]
    simulate(snapshot("abc", {"t": lists}, down=[3]))
    left = rackwise("elect", *AT, "--json").json["partitions"]
    assert [each["reason"] for each in left] == ["broker 3 is down", "broker 2 is out of sync", "broker 3 is down"]


def test_a_demotion_spreads_leaders_evenly_and_outlasts_kafkas_rebalancing(rackwise, simulate, switch_machine):
    lists = [(1, 2, 3)] * 6 + [(2, 1, 3), {"replicas": (3, 1, 2), "leader": 1}]
    cluster = simulate(start := snapshot("abc", {"t": lists}))
    rackwise("broker", "demote", 1, *AT)
    cluster.admin.elect([p.id for p in start.partitions])
    assert Counter(leaders(cluster)) == {2: 4, 3: 4} and all(p.replicas[2] == 1 for p in rows(cluster)[:6])
    switch_machine()
    assert all(row["replicas"][0] != 1 for row in rackwise("plan", "-b", "any", "--json").json["partitions"])
    assert rackwise("broker", "demote", 1, "-b", "any").out.startswith("Nothing to do")
    rackwise("broker", "reinstate", 1, *AT)
    assert [(p.replicas, p.leader) for p in rows(cluster)] == [(p.replicas, p.replicas[0]) for p in start.partitions]


@pytest.mark.parametrize("back", [(1, 2), (2, 1)])
def test_demotions_that_overlap_are_undone_in_either_order(rackwise, simulate, back):
    lists = ring([1, 2, 3], 6)
    cluster = simulate(snapshot("abc", {"t": lists}))
    for b in (1, 2):
        rackwise("broker", "demote", b, *AT)
    assert set(leaders(cluster)) == {3}
    assert "no live broker to lead" in rackwise("broker", "demote", 3, *AT, expect=1).err
    rackwise("broker", "reinstate", back[0], *AT)
    assert set(leaders(cluster)) == {3, back[0]}
    rackwise("broker", "reinstate", back[1], *AT)
    assert [p.replicas for p in rows(cluster)] == lists


def test_a_demotion_gives_nothing_to_a_replica_that_is_behind_and_says_what_stays(rackwise, simulate):
    lists = [{"replicas": (1, 2, 3), "isr": (1, 3)}, {"replicas": (1, 2), "isr": (1,)}, (1,)]
    cluster = simulate(snapshot("abc", {"t": lists}))
    ran = rackwise("broker", "demote", 1, *AT, "--json", expect=3)
    assert [each["outcome"] for each in ran.json["partitions"]] == ["done", "held", "left"]
    assert leaders(cluster) == [3, 1, 1]
    rackwise("broker", "demote", 1, *AT, expect=1)
    cluster.nodes.heal(2)
    rackwise("broker", "demote", 1, *AT)
    assert leaders(cluster) == [3, 2, 1]


def test_a_demotion_obeys_the_policy_and_skips_what_names_a_cordoned_broker(rackwise, simulate, tmp_path):
    cluster = simulate(snapshot("abcc", {"t": [(1, 2, 3)], "u": [(1, 2, 4)]}))
    cluster.nodes.cordon(4)
    (tmp_path / "p.yaml").write_text("version: 1\nrules:\n  - {name: r, topics: [t], leader: [1, 3]}\n")
    assert "broker 4 is cordoned" in rackwise("broker", "demote", 1, *AT, "--policy", "p.yaml", expect=3).prose
    assert (leaders(cluster), leaders(cluster, "u")) == ([3], [1])


def test_a_plan_that_undoes_a_demotion_is_warned_of(rackwise, simulate, tmp_path):
    simulate(snapshot("abc", {"t": [(1, 2, 3)]}))
    rackwise("broker", "demote", 1, *AT)
    said = rackwise("apply", reassignment(tmp_path / "p.json", "t", (1, 2, 3)), "-b", "any", "--dry-run").prose
    assert "This makes demoted broker 1 the preferred leader of t-0" in said


def wiped(simulate, topics, back_after):
    cluster = simulate(snapshot("abca", topics, size=100 * MB))
    cluster.nodes.stop(1)
    cluster.nodes.wipe(1)
    cluster.clock.after(back_after, lambda: cluster.nodes.start(1))
    return cluster


def test_a_rebuild_keeps_to_its_throttle_from_the_first_byte_and_restores_everything(rackwise, simulate):
    lists = ring([1, 2, 3], 9)
    cluster, joined = wiped(simulate, {"t": lists}, back_after=40), []
    began = cluster.clock.now()

    def watch(_):
        if len(joined) < len(lists):
            assert cluster.clock.now() < began + 10 or all(p.replicas[0] != 1 for p in rows(cluster))
            joined.extend([cluster.clock.now()] * (sum(1 in p.isr for p in rows(cluster)) - len(joined)))

    cluster.on_change(watch)
    ran = rackwise("broker", "rebuild", 1, "--throttle", "10MB", *AT, "--json")
    assert ran.prose.index("If it returns empty within 30s") < ran.prose.index("Start it now.")
    assert ran.json["bytes"] == 900 * MB
    assert joined[-1] - began - 47 == pytest.approx(90, abs=3)  # it fetches 7 s after its start
    assert [(p.replicas, p.leader) for p in rows(cluster)] == [(each, each[0]) for each in lists]
    assert overrides(cluster) == {} and rackwise("broker", "rebuild", 1, "-b", "any").out.startswith("Nothing to do")


def test_a_partition_that_is_or_becomes_short_is_not_throttled_even_by_an_operators_list(rackwise, simulate):
    cluster, seen = wiped(simulate, {"t": [(1, 2, 3), (4, 1, 2), (1, 2)]}, back_after=0), []
    theirs = {Resource("topic", "t"): {FOLLOWER_LIST: "*"}}
    cluster.admin.alter_configs(theirs)
    cluster.clock.after(20, lambda: seen.append(overrides(cluster)))
    cluster.clock.after(21, lambda: cluster.nodes.stop(3))
    cluster.clock.after(30, lambda: seen.append([1 in p.isr for p in rows(cluster)]))
    assert (
        "Not throttled, as writes fail until they are in sync: t-2"
        in rackwise("broker", "rebuild", 1, "--throttle", "1MB", *AT).prose
    )
    assert seen[0][Resource("broker", "1")] == {FOLLOWER_RATE: "1000000"} and seen[1] == [True, False, True]
    assert not any({LEADER_RATE, LEADER_LIST} & values.keys() for values in seen[0].values())
    assert overrides(cluster) == theirs


def test_a_partition_that_becomes_short_is_let_go_even_while_leaders_are_being_moved(rackwise, simulate):
    cluster, lists = wiped(simulate, {"t": [(1, 2, 3)] * 400}, back_after=0), []
    cluster.clock.after(2, lambda: cluster.nodes.stop(3))
    for at in (1.9, 3):
        cluster.clock.after(at, lambda: lists.append(overrides(cluster).get(Resource("topic", "t"))))
    send(cluster, 3.1, signal.SIGINT)
    rackwise("broker", "rebuild", 1, "--throttle", "1MB", *AT, expect=130)
    assert lists[0][FOLLOWER_LIST] and lists[1] is None and any(p.replicas[0] == 1 for p in rows(cluster))


def test_what_does_not_fit_on_a_throttle_list_is_named(rackwise, simulate):
    simulate(snapshot("abc", {"t": [(2, 1, 3)] * 3500, "u": [(2, 1, 3)] * 3000}, down=[1]))
    said = rackwise("broker", "rebuild", 1, "-b", "any", "--dry-run").prose
    assert "has no room: 485 partitions of t." in said and "of u." not in said


def test_a_roll_gives_nothing_back_to_a_demoted_broker(simulate):
    cluster = simulate(snapshot("abc", {"t": [(2, 1, 3)]}, quorum=Quorum(101, 2000, (Voter(101, 10**6),))))
    with connect("any") as connected:
        connected.demote_brokers(1).run()
        cluster.admin.create_topic("u", [(1, 2, 3)], {})
        connected.roll(nodes=1, restart=cluster.nodes.restart).run()
    assert leaders(cluster, "u") == [2]


def test_an_interrupted_rebuild_stays_throttled_and_demoted_and_status_shows_its_true_bytes(rackwise, simulate):
    cluster = wiped(simulate, {"t": ring([1, 2, 3], 9)}, back_after=0)
    send(cluster, 37, signal.SIGINT)
    said = rackwise("broker", "rebuild", 1, "--throttle", "10MB", *AT, expect=130).prose
    assert "throttles are still set on broker 1 and topic t" in said and "with broker 1 as being rebuilt" in said
    shown = rackwise("status", "-b", "any", "--json").json["brokers"][0]
    assert shown["demoted"] and shown["bytes"] == pytest.approx(300 * MB, rel=0.05)
    assert rackwise("broker", "rebuild", 2, *AT).out.startswith("Nothing to do") and overrides(cluster)
    assert "`rackwise broker rebuild 1` carries on with it" in rackwise("status", "-b", "any").prose
    assert "copied at full speed" in rackwise("cancel", "-b", "any", "--dry-run").prose
    assert "puts these back" not in rackwise("elect", *AT).prose
    assert "to 10 MB/s in all" in rackwise("broker", "rebuild", 1, *AT).prose
    assert overrides(cluster) == {} and leaders(cluster)[0] == 1


def test_a_rebuild_warns_of_partitions_that_only_the_wiped_broker_had(rackwise, simulate):
    simulate(snapshot("abc", {"t": [(1, 2, 3)], "lone": [(1,)]}, down=[1]))
    said = rackwise("broker", "rebuild", 1, "-b", "any", "--dry-run").prose
    assert "No other broker has lone-0 in sync" in said


def test_a_broker_that_was_demoted_before_its_rebuild_stays_so(rackwise, simulate):
    cluster = wiped(simulate, {"t": ring([1, 2, 3], 3)}, back_after=5)
    rackwise("broker", "demote", 1, *AT)
    rackwise("broker", "rebuild", 1, *AT)
    assert cluster.partition(PartitionId("t", 0)).replicas == (2, 3, 1)


def test_a_rebuild_is_rehearsed_with_the_broker_returning(rackwise, tmp_path):
    file = saved(tmp_path / "s.json", snapshot("abc", {"t": ring([1, 2, 3], 3)}, size=1000 * MB, down=[1]))
    ran = rackwise("broker", "rebuild", 1, "--snapshot", file, "--yes", "--json").json
    assert ran["bytes"] == 3000 * MB and 60 <= ran["seconds"] <= 75
