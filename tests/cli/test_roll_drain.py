"""`roll --drain-leaders`, on the simulated cluster."""

import signal
from collections import Counter

import pytest

from rackwise.cluster.simulated import Faults
from rackwise.cluster.simulated.rebalancing import rebalance_leaders
from rackwise.control.roll.successors import successions
from rackwise.model.action import Elect
from rackwise.model.snapshot import PartitionId
from tests.support.clusters import busy, ring, saved, snapshot
from tests.support.machines import AT, machine
from tests.support.rolling import at_each_stop, cordoned, lists, rollable
from tests.support.simulating import send

DRAIN = "roll", *AT, "--drain-leaders"


def leaders(cluster):
    return Counter(p.leader for p in cluster.truth().partitions if p.topic == "t")


def test_no_broker_stops_while_it_leads_and_every_list_ends_as_it_began(rackwise, simulate, monkeypatch):
    cluster = simulate(rollable("abcabc", {"t": ring(range(1, 7), 60)}))
    rebalance_leaders(cluster, every=3)
    before, led = lists(cluster), []
    at_each_stop(cluster, monkeypatch, lambda node: led.append(leaders(cluster)[node]))
    assert rackwise(*DRAIN, "--json").json["drain"] == {"leaders": 60, "by_traffic": False, "skipped": {}}
    assert (led, lists(cluster), leaders(cluster)) == ([0] * 6, before, dict.fromkeys(range(1, 7), 10))


def test_leaders_are_spread_evenly_where_kafka_would_give_them_all_to_one(rackwise, tmp_path):
    file = saved(tmp_path / "s.json", snapshot("abc", {"t": ring(range(1, 4), 60)}))
    asked = "roll", "--snapshot", file, "--dry-run", "--json"
    assert [each["leaders"] for each in rackwise(*asked).json["strain"]] == [40] * 3
    assert [each["leaders"] for each in rackwise(*asked, "--drain-leaders").json["strain"]] == [30] * 3


def successors(start, batch=(1,), writes=None):
    return [move.target for move in successions(start, batch, None, writes or {}).moves]


def test_where_traffic_is_known_it_is_what_is_evened():
    rows = [(1, 2, 3)] * 4
    assert successors(snapshot("abc", {"t": busy(rows, [90, 30, 30, 30])})) == [(2, 3, 1), *[(3, 2, 1)] * 3]
    writes = {PartitionId("t", n): rate for n, rate in enumerate([30, 30, 30, 90])}
    assert successors(snapshot("abc", {"t": rows}), writes=writes) == [*[(3, 2, 1)] * 3, (2, 3, 1)]


def test_on_a_cluster_the_recent_writes_are_read_for_that(rackwise, simulate, monkeypatch):
    cluster = simulate(rollable("abc", {"t": busy([(1, 2, 3)] * 4, [9 * 10**5, *[3 * 10**5] * 3])}, size=10**9))
    cluster.clock.sleep(600)
    seen = []
    at_each_stop(cluster, monkeypatch, lambda _: seen.append(leaders(cluster)))
    assert "spread by traffic" in rackwise(*DRAIN, "--nodes", 1).prose
    assert sorted(seen[0].values()) == [1, 3]


def test_only_an_in_sync_replica_outside_the_batch_takes_over():
    rows = [{"replicas": (1, 2, 3, 4), "isr": (1, 2, 4)}, {"replicas": (3, 1, 4), "leader": 1}, (3, 1, 2)]
    assert successors(snapshot("abcd", {"t": rows}), (1, 2)) == [(4, 3, 1, 2), (3, 1, 4)]


def test_the_policy_and_demotions_choose_the_successor_where_they_leave_one(rackwise, simulate, tmp_path, monkeypatch):
    cluster = simulate(rollable("abcd", {"t": [(1, 2, 3, 4)] * 4}))
    (tmp_path / "p.yaml").write_text("version: 1\nrules:\n  - {name: r, topics: [t], leader: [1, 3, 4]}\n")
    rackwise("broker", "demote", 3, *AT)
    seen = []
    at_each_stop(cluster, monkeypatch, lambda _: seen.append(leaders(cluster)))
    rackwise(*DRAIN, "--nodes", 1, "--policy", "p.yaml")
    assert seen == [{4: 4}]


def test_leaders_go_and_return_at_their_pace_and_only_after_the_warm_up(simulate):
    cluster = simulate(rollable("abc", {"t": [(1, 2, 3)] * 20}))
    rebalance_leaders(cluster, every=3600)
    operator, elected, times = machine(cluster), [], {}

    def watch(action):
        times.setdefault(type(action).__name__, cluster.clock.now())
        if isinstance(action, Elect):
            elected.extend(cluster.clock.now() for pid in action.partitions if pid.topic == "t")

    operator.before_action = watch
    assert operator.roll(nodes=(1,), drain_leaders=True, per_second=5, warm_up=300).error is None
    away, back = elected[:20], elected[20:]
    assert len(back) == 20 and away[-1] < times["Restart"] and back[0] - times["Restarted"] == pytest.approx(300, abs=3)
    assert away[-1] - away[0] >= 3 and back[-1] - back[0] >= 3


def test_on_a_cordoned_broker_it_skips_and_says_so(rackwise, tmp_path):
    file = saved(tmp_path / "s.json", cordoned(snapshot("abcd", {"t": [(1, 2, 3), (1, 2, 4)]}), 3))
    ran = rackwise("roll", "--snapshot", file, "--nodes", 1, "--drain-leaders", "--yes", "--json")
    why = "broker 3 is cordoned, so Kafka refuses any target that names it"
    assert (ran.json["drain"]["skipped"], ran.json["restarted"]) == ({"t-0": why}, [1])
    assert f"Not handing over t-0: {why}." in ran.prose


def test_a_demoted_broker_takes_over_where_no_other_can(rackwise, simulate, monkeypatch):
    cluster = simulate(rollable("abc", {"t": [(1, 2)]}, min_isr=1))
    rackwise("broker", "demote", 2, *AT)
    seen = []
    at_each_stop(cluster, monkeypatch, lambda _: seen.append(leaders(cluster)))
    rackwise(*DRAIN, "--nodes", 1)
    assert (seen, leaders(cluster)) == ([{2: 1}], {1: 1})


@pytest.mark.parametrize("faults", [Faults(), Faults(1, lag=5), Faults(2, unreachable=0.1, timeout=1)])
@pytest.mark.parametrize("seconds", [2, 3, 4, 8, 20, 40])
def test_after_one_signal_the_leaders_still_go_back(rackwise, simulate, seconds, faults):
    cluster = simulate(rollable("abc", {"t": ring(range(1, 4), 30)}))
    cluster.clock.after(1, lambda: setattr(cluster, "faults", faults))
    before = lists(cluster)
    send(cluster, seconds, signal.SIGINT)
    assert "leaves" not in rackwise(*DRAIN, "--per-second", 2, expect=130).prose
    assert (lists(cluster), leaders(cluster)) == (before, {1: 10, 2: 10, 3: 10})


def test_a_tool_that_keeps_undoing_the_handover_halts_the_roll(rackwise, simulate):
    cluster = simulate(rollable("abc", {"t": [(1, 2, 3)]}))
    t0 = PartitionId("t", 0)

    def undo():
        cluster.reassign({t0: (1, 2, 3)})
        cluster.elect([t0])
        cluster.clock.after(0.1, undo)

    undo()
    assert "After 10 attempts" in rackwise(*DRAIN, "--nodes", 1, expect=3).prose
    assert cluster.nodes.starts(1) == 0


def test_a_warm_up_needs_the_flag(rackwise):
    assert "--warm-up goes with --drain-leaders" in rackwise("roll", *AT, "--warm-up", "1m", expect=2).err
