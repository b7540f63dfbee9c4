"""`roll --relocate`, on the simulated cluster."""

import signal
from functools import cache
from itertools import combinations
from random import Random

import pytest
from msgspec.structs import replace

from rackwise.cluster.simulated.copied import copied
from rackwise.control.roll import ROLL, RollRecord
from rackwise.control.roll.homes import HOMES, Homes
from rackwise.model.action import Event
from rackwise.model.moves import Throttle
from rackwise.model.nodes import RunHook
from rackwise.model.snapshot import LogDir, PartitionId
from rackwise.operations.roll import Earlier
from rackwise.policy.placement import Placement
from tests.support.clusters import ring, saved, snapshot
from tests.support.machines import AT, GB, QUORUM, killed, machine
from tests.support.rolling import at_each_stop, cordoned, lists, rollable
from tests.support.runs import Killed
from tests.support.seeds import seeds
from tests.support.simulating import overrides, send

LOGS0, LOGS1 = PartitionId("logs", 0), PartitionId("logs", 1)
RELOCATE = "roll", *AT, "--relocate", "logs,pairs"


def fragile(racks="abcabc", logs=((1,), (2,), (6,)), pairs=((1, 2),), **more):
    topics = {"orders": ring(range(1, len(racks) + 1), 6), "logs": logs, "pairs": pairs}
    return rollable(racks, {name: rows for name, rows in topics.items() if rows}, **{"size": GB} | more)


def test_no_fragile_partition_is_on_a_broker_that_stops_and_all_come_back(rackwise, simulate, monkeypatch):
    cluster = simulate(fragile(quorum=QUORUM))
    before, stopped = lists(cluster), []

    def look(node):
        stopped.append(node)
        assert not [pid for pid, replicas in lists(cluster).items() if pid.topic != "orders" and node in replicas]

    at_each_stop(cluster, monkeypatch, look)
    shown = rackwise(*RELOCATE, "--dry-run", "--json").json
    done = rackwise(*RELOCATE, "--json").json
    assert sorted(stopped) == [1, 2, 3, 4, 5, 6, 101] and done["batches"] == shown["batches"]
    assert (lists(cluster), overrides(cluster), done["away"]) == (before, {}, [])
    assert all(p.leader == p.replicas[0] for p in cluster.truth().partitions)
    assert shown["relocation"]["partitions"] == ["logs-0", "logs-1", "logs-2", "pairs-0"]
    assert (shown["relocation"]["copies"], shown["relocation"]["bytes"]) == (9, 9 * GB), "the pair went home once"
    assert copied(cluster).total == pytest.approx(9 * GB, rel=0.001)
    assert copied(cluster).across_racks == pytest.approx(shown["relocation"]["bytes_across_racks"], rel=0.001)


def test_the_dry_run_gives_bytes_and_time_at_the_throttle(rackwise, tmp_path):
    file = saved(tmp_path / "s.json", fragile(logs=[(2,)], pairs=()))
    asked = "roll", "--snapshot", file, "--relocate", "logs", "--dry-run", "--throttle", "10MB"
    said = rackwise(*asked).prose
    assert "takes 2 copies of 1.9 GiB in all, 0 B of it across racks" in said
    assert "At 10 MB/s for each broker, copying adds about 3m20s" in said
    assert "The min ISR of logs is set to 1 while its partitions move" in said
    saved(file, fragile(logs=[(1,)], pairs=(), size=None))
    unknown = rackwise(*asked, "--json").json["relocation"]
    assert (unknown["copies"], unknown["bytes"], unknown["seconds"]) == (2, None, None)


def test_a_blocked_roll_suggests_the_flag_for_every_topic_in_the_way(rackwise, simulate):
    cluster = simulate(fragile())
    assert "With --relocate logs,pairs, the roll moves" in rackwise("roll", *AT, expect=1).prose
    assert "With --relocate logs,pairs," in rackwise("roll", *AT, "--relocate", "logs", expect=1).prose
    assert "'nope' matches no topic" in rackwise("roll", *AT, "--relocate", "nope", expect=1).prose
    assert cluster.nodes.starts(2) == 0


def policy(tmp_path, rule):
    (tmp_path / "p.yaml").write_text(f"version: 1\nrules:\n  - {{name: r, topics: [logs], {rule}}}\n")
    return "--policy", tmp_path / "p.yaml"


@pytest.mark.parametrize("waiver", [(), ("--accept-unavailable", "logs")])
def test_a_batch_that_would_leave_a_partition_no_legal_place_is_split(
    rackwise, simulate, tmp_path, monkeypatch, waiver
):
    cluster = simulate(fragile(logs=[(2,)], pairs=()))
    at_each_stop(cluster, monkeypatch, lambda node: places.add(cluster.partition(LOGS0).replicas))
    places, asked = set(), (*RELOCATE, "--no-canary", *policy(tmp_path, "only: [2, 5], factor: {min: 3}"))
    assert "Some batches are split" in rackwise(*asked, "--dry-run").prose
    shown = rackwise(*asked, "--dry-run", "--json").json["batches"]
    assert rackwise(*asked, *waiver, "--json").json["batches"] == shown == [[1, 4], [5], [2], [3, 6]]
    assert places == {(2,), (5,)}


def full(start, free):
    return replace(start, brokers=tuple(replace(b, free_bytes=free.get(b.id, b.free_bytes)) for b in start.brokers))


ALONE = fragile(logs=[(1,)], pairs=())


@pytest.mark.parametrize(
    ("start", "rule", "why"),
    [
        (ALONE, "only: [1]", "It has no other place. Rule 'r'"),
        (full(ALONE, dict.fromkeys(range(2, 7), 100 * GB + GB // 2)), "never: [6]", "has room for its 953.7 MiB"),
        (
            full(ALONE, {1: 50 * GB}),
            "never: [6]",
            "could not come back, as the disk of broker 1 is over --max-disk 90%",
        ),
        (cordoned(ALONE, 1), "never: [6]", "could not come back, as broker 1 is cordoned"),
    ],
)
def test_a_partition_that_cannot_go_and_come_back_blocks_its_broker(rackwise, tmp_path, start, rule, why):
    asked = "roll", "--snapshot", saved(tmp_path / "s.json", start), "--relocate", "logs", *policy(tmp_path, rule)
    shown = rackwise(*asked, "--dry-run", "--json", expect=1).json
    (blocked,) = shown["blocked"]
    assert shown["lower_bound"] <= len(shown["batches"])
    assert blocked["node"] == 1 and why in blocked["reason"]
    assert "Nothing was restarted" in rackwise(*asked, "--yes", expect=1).prose
    waived = rackwise(*asked, "--accept-unavailable", "logs", "--yes", "--json").json
    assert (waived["unavailable"], waived["restarted"]) == (["logs"], [1, 2, 3, 4, 5, 6])


def test_what_both_flags_name_is_relocated_rather_than_left_unavailable(rackwise, simulate):
    simulate(fragile())
    shown = rackwise("roll", *AT, "--relocate", "logs", "--accept-unavailable", "*", "--dry-run", "--json").json
    assert shown["unavailable"] == ["pairs"] and len(shown["relocation"]["partitions"]) == 3


def test_a_replica_goes_to_a_log_dir_with_room_and_returns_to_the_one_that_it_left(rackwise, simulate, monkeypatch):
    start = fragile(logs=[{"replicas": (1,), "log_dirs": ("/b",)}], pairs=())
    dirs = {1: (LogDir("/a", 900 * GB, 800 * GB), LogDir("/b", 100 * GB, 30 * GB))}
    others = (LogDir("/a", 100 * GB, 10 * GB), LogDir("/b", 900 * GB, 800 * GB))
    cluster = simulate(
        replace(start, brokers=tuple(replace(b, log_dirs=dirs.get(b.id, others)) for b in start.brokers))
    )
    seen = []
    at_each_stop(cluster, monkeypatch, lambda _: seen.append(cluster.truth().partition[LOGS0]))
    rackwise(*RELOCATE, "--nodes", 1)
    seen.append(cluster.truth().partition[LOGS0])
    assert [(p.replicas, p.log_dirs) for p in seen] == [((4,), ("/b",)), ((1,), ("/b",))]


@pytest.mark.parametrize("seed", seeds(40))
def test_a_partition_is_copied_as_seldom_as_any_legal_way_allows(rackwise, tmp_path, seed):
    rng = Random(seed)
    racks, factor = rng.choice(["abcabc", "abcdabcd", "------", "abcabcabc", "abcde"]), rng.randint(1, 3)
    empty = snapshot(racks, {"logs": [(1,)]})
    brokers, placement = frozenset(empty.broker), Placement(empty)

    def legal(available):
        shape = placement.shape("logs", factor, available)
        return [frozenset(each) for each in combinations(sorted(available), factor) if shape.admits(each)]

    home = rng.choice(legal(brokers))
    start = snapshot(racks, {"logs": [tuple(home)]}, min_isr=factor)
    asked = "--relocate", "logs", "--max-batch", rng.randint(1, 2), "--dry-run", "--json"
    shown = rackwise("roll", "--snapshot", saved(tmp_path / "s.json", start), *asked).json

    @cache
    def fewest(at, n):
        if n == len(shown["batches"]):
            return len(home - at)
        batch = shown["batches"][n]
        places = [*legal(brokers.difference(batch)), *(each for each in (at, home) if each.isdisjoint(batch))]
        return min(len(place - at) + fewest(place, n + 1) for place in places)

    assert shown["relocation"]["copies"] == fewest(home, 0)


@pytest.mark.slow
def test_a_roll_that_is_killed_before_any_action_is_finished_from_another_machine(simulate):
    flags = {"relocate": ("*",), "drain_leaders": True, "nodes": (1, 2), "throttle": Throttle(GB, GB), "warm_up": 3}
    for kill_at in range(1, 2000):
        cluster = simulate(fragile(logs=[(1,)]))
        before, first, actions = lists(cluster), machine(cluster), []

        def watch(action, actions=actions, kill_at=kill_at):
            actions += [] if isinstance(action, Event) else [action]
            if len(actions) == kill_at:
                raise Killed

        first.before_action = watch
        try:
            first.roll(**flags)
            break
        except Killed:
            if machine(cluster).journal.read(ROLL, RollRecord) or not cluster.nodes.starts(2):
                assert machine(cluster).roll(**flags).error is None, kill_at
        assert (lists(cluster), overrides(cluster)) == (before, {}), kill_at
        assert (cluster.nodes.starts(1), cluster.nodes.starts(2)) == (1, 1), kill_at
    assert kill_at > 100


def interrupted(simulate):
    """Killed with its first batch cleared, and not yet restarted."""
    cluster = simulate(fragile())
    before, operator = lists(cluster), machine(cluster)
    killed(
        operator, lambda action: isinstance(action, RunHook), lambda: operator.roll(relocate=("*",), drain_leaders=True)
    )
    assert lists(cluster) != before
    cluster.clock.sleep(120)
    return cluster, before


def test_abandoning_puts_everything_back_and_restarts_nothing(rackwise, simulate):
    cluster, before = interrupted(simulate)
    said = rackwise("status", "-b", "any").prose
    assert "logs-1 and pairs-0 on other brokers, and orders-1 with another preferred leader" in said
    assert "Nothing is left to put back, and no node was restarted" in rackwise("roll", *AT, "--abandon").prose
    assert (lists(cluster), overrides(cluster), cluster.nodes.starts(2)) == (before, {}, 0)
    assert "No roll is unfinished" in rackwise("roll", *AT, "--abandon").prose
    assert "not finished" not in rackwise("status", "-b", "any").prose


def test_a_later_decision_about_a_partition_stands(rackwise, simulate):
    cluster, before = interrupted(simulate)
    cluster.reassign({LOGS1: (3,)})
    cluster.clock.sleep(120)
    assert (
        "Not putting back logs-1: something else has changed its replicas" in rackwise("roll", *AT, "--abandon").prose
    )
    assert lists(cluster) == before | {LOGS1: (3,)}


@pytest.mark.parametrize("broker", range(1, 7))
def test_a_demotion_between_two_runs_is_neither_undone_nor_the_end_of_the_way_home(rackwise, simulate, broker):
    cluster, before = interrupted(simulate)
    rackwise("broker", "demote", broker, *AT)
    rackwise("roll", *AT, "--abandon")
    assert not [each for each in lists(cluster).values() if each[0] == broker and len(each) > 1]
    rackwise("broker", "reinstate", broker, *AT)
    assert lists(cluster) == before


def test_other_commands_warn_that_the_layout_is_a_roll_s(rackwise, simulate):
    interrupted(simulate)
    assert "A roll has yet to put back the replica lists of logs-1" in rackwise("plan", "-b", "any").prose
    for command in ("cancel", "elect"):
        assert "A roll has left logs-1 and pairs-0 on other brokers" in rackwise(command, *AT).prose


def test_a_stand_in_that_is_down_is_named_as_where_the_data_is(rackwise, simulate):
    cluster, _ = interrupted(simulate)
    cluster.nodes.stop(5)
    said = rackwise("roll", *AT, "--abandon", "--dry-run").prose
    assert "Offline: logs-1. Bring back broker 5, where the data is now." in said and "--force-node" not in said


def test_abandoning_names_the_hook_and_the_marker_that_it_leaves(rackwise, simulate):
    interrupted(simulate)
    said = rackwise("roll", *AT, "--abandon").prose
    assert "Any --before has run for node 2" in said and "may still be set to" in said


def test_abandoning_restarts_no_pod_whose_template_has_changed_again(simulate):
    cluster = simulate(fragile())
    before, operator = lists(cluster), machine(cluster)
    killed(operator, lambda _: cluster.nodes.starts(2), lambda: operator.roll(relocate=("*",)))
    observe = operator.driver.observe
    operator.driver.observe = lambda seen: {n: replace(each, outdated=True) for n, each in observe(seen).items()}
    assert operator.roll(Earlier.ABANDON).error is None
    assert (cluster.nodes.starts(2), lists(cluster)) == (1, before)


def test_what_cannot_go_home_yet_stays_on_record(rackwise, simulate):
    cluster, before = interrupted(simulate)
    cluster.nodes.stop(2)
    said = rackwise("roll", *AT, "--abandon", "--timeout", "1m", expect=3).prose
    assert "Cannot put back logs-1 and pairs-0: broker 2 is down" in said
    assert len(machine(cluster).journal.read(HOMES, Homes).partitions) == 2
    cluster.nodes.start(2)
    assert "Finish that with `rackwise roll --abandon`" in rackwise(*RELOCATE, expect=1).prose
    rackwise("roll", *AT, "--resume")
    assert lists(cluster) == before


def test_a_signal_leaves_the_copies_where_they_are_and_says_so(rackwise, simulate):
    cluster = simulate(fragile())
    before = lists(cluster)
    send(cluster, 10, signal.SIGINT)
    said = rackwise(*RELOCATE, expect=130).prose
    assert "A roll may have left logs-1 and pairs-0 on other brokers" in said and "--abandon" in said
    assert (overrides(cluster), cluster.nodes.starts(2)) == ({}, 0)
    assert "give any --relocate" in rackwise("roll", *AT, expect=1).prose
    rackwise(*RELOCATE)
    assert lists(cluster) == before


def test_reconfigure_relocates_and_hands_over_too(rackwise, simulate, tmp_path, monkeypatch):
    cluster = simulate(fragile())
    before, led = lists(cluster), []
    at_each_stop(
        cluster, monkeypatch, lambda n: led.append([p.id for p in cluster.truth().partitions if p.leader == n])
    )
    (tmp_path / "w").write_text("auto.create.topics.enable=false\n")
    rackwise("reconfigure", "w", *AT, "--relocate", "*", "--drain-leaders")
    assert led == [[]] * 6 and lists(cluster) == before
