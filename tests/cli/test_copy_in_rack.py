"""`--copy-in-rack` on a simulated cluster whose leaders Kafka rebalances every 3 s.

Brokers 1-3 are in racks a, b and c, and so are 4-6.
"""

import signal
from collections import Counter
from itertools import groupby
from pathlib import Path

import pytest
from msgspec.structs import replace

import rackwise as library
from rackwise.cluster.simulated import Physics
from rackwise.cluster.simulated.copied import copied
from rackwise.cluster.simulated.rebalancing import rebalance_leaders
from rackwise.model.snapshot import LogDir, PartitionId
from tests.support.clusters import busy, saved, snapshot
from tests.support.operating import reassignment
from tests.support.runs import plan_of
from tests.support.simulating import overrides, send

GB, MB = 10**9, 10**6
AT, FLAG = ("-b", "any", "--yes"), "--copy-in-rack"
APPLY = "apply", "plan.json", *AT
T0 = PartitionId("t", 0)


@pytest.fixture
def stage(simulate, rackwise):
    """A cluster with partitions of 1 GB, and a plan for them. `seen` has each state of t-0."""

    def make(*moves, racks="abcabc", version="4.4", size=GB, edit=lambda start: start, **more):
        start = edit(snapshot(racks, {"t": [origin for origin, _ in moves]}, size=size, **more))
        cluster = simulate(start, physics=Physics(version=version))
        changes = {p.id: (p.replicas, target) for p, (_, target) in zip(start.partitions, moves, strict=True)}
        library.write_plan(plan_of(changes), "plan.json")
        rebalance_leaders(cluster, every=3)
        cluster.seen = []
        cluster.on_change(lambda changed: T0 in changed and cluster.seen.append(cluster.partition(T0)))
        return cluster

    return make


def ended_on(cluster, replicas):
    now = cluster.partition(T0)
    return (now.replicas, now.leader, now.moving) == (replicas, replicas[0], False) and overrides(cluster) == {}


def lists(cluster):
    return [target for target, _ in groupby(each.target for each in cluster.seen)]


def on_zookeeper(start):
    return replace(start, zookeeper_controller=1)


@pytest.mark.parametrize("version", ["3.7", "3.9", "4.4"])
@pytest.mark.parametrize(
    ("target", "by_way_of"),
    [
        pytest.param((1, 2, 5), [(2, 1, 3), (2, 1, 5)], id="the source stays"),
        pytest.param((1, 5, 3), [(2, 1, 3), (5, 1, 3)], id="the source leaves"),
        pytest.param((4, 2, 3), [], id="the leader leaves"),
        pytest.param((1, 2, 3, 6), [(3, 1, 2), (3, 1, 2, 6)], id="the factor grows"),
        pytest.param((1, 5, 6), [(2, 1, 3), (2, 1, 3, 5), (3, 2, 1, 5), (6, 1, 5)], id="two racks"),
    ],
)
def test_nothing_crosses_racks_and_the_plan_has_the_last_word(rackwise, stage, version, target, by_way_of):
    cluster = stage(((1, 2, 3), target), version=version)
    new = len(set(target) - {1, 2, 3})
    assert rackwise(*APPLY, FLAG, "--json").json["bytes"] == new * GB
    assert (copied(cluster).total, copied(cluster).across_racks) == (pytest.approx(new * GB), 0)
    assert lists(cluster) == [*by_way_of, target] and ended_on(cluster, target)
    assert all(len(each.isr) >= 3 and len(each.adding) <= 1 for each in cluster.seen)
    assert cluster.clock.now() > new * GB / (50 * MB), "it was throttled"


def test_one_replica_crosses_into_an_empty_rack_and_is_the_source_of_the_next(rackwise, stage):
    cluster = stage(((1, 2), (1, 2, 3, 6)))
    preview = rackwise(*APPLY, FLAG, "--dry-run", "--json").json
    assert preview["cross_rack"] == {"from_leader": {"moves": 2, "bytes": 2 * GB}, "in_rack": {"moves": 1, "bytes": GB}}
    assert preview["partitions"][0]["not_in_rack"] == "it has no in-sync replica in rack c"
    rackwise(*APPLY, FLAG)
    assert copied(cluster).across_racks == pytest.approx(GB) and ended_on(cluster, (1, 2, 3, 6))


@pytest.mark.parametrize("edit", [lambda start: start, on_zookeeper], ids=["kraft", "zookeeper"])
@pytest.mark.parametrize("target", [(1, 2, 5), (1, 5, 3)], ids=["stays", "leaves"])
def test_a_source_that_restarts_leads_again(rackwise, stage, target, edit):
    cluster = stage(((1, 2, 3), target), size=10 * GB, edit=edit)
    cluster.clock.after(30, lambda: cluster.nodes.restart(2))
    rackwise(*APPLY, FLAG)
    assert 0 < copied(cluster).across_racks < GB and copied(cluster).total == pytest.approx(10 * GB)
    assert ended_on(cluster, target)


@pytest.mark.parametrize("version", ["3.7", "3.9", "4.4"])
def test_a_leaving_source_that_dies_for_good_holds_nothing_up(rackwise, stage, version):
    cluster = stage(((1, 2, 3), (1, 5, 6)), version=version)
    cluster.clock.after(10, lambda: cluster.nodes.stop(2))
    ran = rackwise(*APPLY, FLAG, "--throttle", "none", "--json")
    assert ran.json["partitions"][0]["outcome"] == "done" and ended_on(cluster, (1, 5, 6))
    assert all(len(each.isr) >= 2 for each in cluster.seen)


def test_a_cordon_that_comes_between_two_hops_costs_only_bytes(rackwise, stage):
    cluster = stage(((1, 2, 3), (1, 5, 6)))
    cluster.clock.after(10, lambda: cluster.nodes.cordon(3))
    ran = rackwise(*APPLY, FLAG, "--json")
    assert "broker 3 is cordoned" in ran.json["partitions"][0]["not_in_rack"] and ended_on(cluster, (1, 5, 6))


def test_the_window_counts_the_replica_that_sends(rackwise, stage):
    """Brokers 1, 3, 4 and 6 lead, and brokers 5 and 7 receive, but broker 2 sends everything."""
    moves = [((a, 2, c), (a, new, c)) for a, c in ((1, 3), (3, 1), (4, 6), (6, 4)) for new in (5, 7)]
    cluster, most = stage(*moves, racks="abcabcb"), Counter()

    def count(_):
        nonlocal most
        most |= Counter(p.leader for p in cluster.truth().partitions if p.adding)

    cluster.on_change(count)
    rackwise(*APPLY, FLAG, "--moves-per-broker", 3)
    assert most == {2: 3}


def test_a_new_replica_goes_to_the_log_dir_named_for_it(rackwise, stage, tmp_path):
    dirs = LogDir("/a", 10**12, 10**12), LogDir("/b", 10**12, 5 * 10**11)
    cluster = stage(
        ((1, 2, 3), (1, 5, 6)), edit=lambda s: replace(s, brokers=tuple(replace(b, log_dirs=dirs) for b in s.brokers))
    )
    reassignment(tmp_path / "plan.json", "t", (1, 5, 6), log_dirs=["any", "/b", "/b"])
    rackwise(*APPLY, FLAG)
    assert cluster.truth().partition[T0].log_dirs[1:] == ("/b", "/b") and copied(cluster).across_racks == 0
    assert [name.path for name in cluster.peak_growth_by_dir() if name.broker in (5, 6)] == ["/b", "/b"]


def skipped(rackwise, cluster, *flags, target=(1, 5, 3)):
    """The reason, which the text, the dry run and the run must agree on."""
    why = rackwise(*APPLY, FLAG, *flags, "--dry-run", "--json").json["partitions"][0]["not_in_rack"]
    assert f"Copied the ordinary way: t-0: {why}." in rackwise(*APPLY, FLAG, *flags, "--dry-run").prose
    cluster.seen.clear()
    assert rackwise(*APPLY, FLAG, *flags, "--json").json["partitions"][0]["not_in_rack"] == why
    assert lists(cluster) == [target] and ended_on(cluster, target)
    return why


def test_a_demoted_source_is_not_made_leader(rackwise, stage):
    cluster = stage(((1, 2, 3), (1, 5, 3)))
    rackwise("broker", "demote", 2, *AT)
    assert skipped(rackwise, cluster) == "broker 2, its source in the new replica's rack, is demoted"


def test_a_demoted_new_replica_does_not_lead_even_for_a_moment(rackwise, stage):
    cluster = stage(((1, 2, 3), (1, 5, 3)))
    rackwise("broker", "demote", 5, *AT)
    rackwise(*APPLY, FLAG)
    assert all(each.leader != 5 for each in cluster.seen) and copied(cluster).across_racks == 0
    assert ended_on(cluster, (1, 5, 3))


def test_the_policys_leader_rule_holds_throughout(rackwise, stage):
    cluster = stage(((1, 2, 3), (1, 5, 3)))
    Path("policy.yaml").write_text("version: 1\nrules:\n  - {name: near, topics: [t], leader: {rack: a}}\n")
    assert skipped(rackwise, cluster, "--policy", "policy.yaml").endswith("may not lead under rule near")


def test_a_cordoned_broker_is_skipped(rackwise, stage):
    cluster = stage(((1, 2, 3), (1, 5, 3)))
    cluster.nodes.cordon(2)
    assert skipped(rackwise, cluster) == "broker 2 is cordoned, so Kafka refuses even a reorder that names it"


def test_a_partition_below_its_min_isr_or_with_nothing_to_copy_is_skipped(rackwise, stage):
    assert skipped(rackwise, stage(((1, 2, 3), (1, 5, 3)), size=0)) == "it is empty"
    assert "min ISR" in skipped(rackwise, stage(((1, 2), (1, 5, 3)), min_isr=3))


@pytest.mark.parametrize(("readers", "worth_it"), [(2, True), (12, False)])
@pytest.mark.parametrize("rehearsal", [False, True])
def test_clients_are_weighed_against_the_copy(rackwise, stage, tmp_path, readers, worth_it, rehearsal):
    """The copy has 50 MB/s to itself, and clients have 15 or 65."""
    cluster = stage((busy([(1, 2, 3)], 5 * MB, readers)[0], (1, 5, 3)))
    source = ("--snapshot", saved(tmp_path / "s.json", cluster.given), "--yes") if rehearsal else AT
    outcome = rackwise("apply", "plan.json", *source, FLAG, "--json").json["partitions"][0]
    assert (
        outcome["outcome"] == "done" and ("its clients could send more" in outcome.get("not_in_rack", "")) != worth_it
    )


def test_a_backfill_that_has_ended_is_not_taken_for_clients(rackwise, stage):
    cluster = stage(((1, 2, 3), (1, 5, 3)), size=0)
    cluster.produce(T0, 100 * MB)
    cluster.clock.sleep(10)
    cluster.produce(T0, 0)
    assert rackwise(*APPLY, FLAG, "--throttle", "2MB", "--dry-run", "--json").json["forecast"]["bytes_in"] > 2 * MB
    rackwise(*APPLY, FLAG, "--throttle", "2MB")
    assert copied(cluster).across_racks == 0


def test_without_racks_it_says_so_once(rackwise, stage):
    cluster = stage(((1, 2, 3), (1, 5, 3)), racks="------")
    prose = rackwise(*APPLY, FLAG).prose
    assert "No broker's rack is known, so --copy-in-rack changes nothing." in prose and "ordinary" not in prose
    assert lists(cluster) == [(1, 5, 3)]


def test_every_dry_run_gives_both_ways(rackwise, stage):
    stage(((1, 2, 3), (1, 5, 3)), ((3, 2, 1), (3, 7, 1)), racks="abcabcb")
    plain, flagged = (rackwise(*APPLY, "--dry-run", *flags).prose for flags in ((), (FLAG, "--verbose")))
    assert "Copying takes about 20s. With --copy-in-rack it would take about 40s." in plain
    assert "Across racks: 1.9 GiB of 1.9 GiB. Use --copy-in-rack to cut that to none." in plain
    assert "Across racks: none of 1.9 GiB, against 1.9 GiB without --copy-in-rack." in flagged
    assert "Copying takes about 40s. Without" in flagged and "[1, 5, 3], broker 5 from 2" in flagged
    rackwise(*APPLY)
    for command in (("apply", "--rollback"), ("broker", "retire", 5, 7), ("broker", "replace", 3, 6)):
        preview = rackwise(*command, *AT, "--dry-run", "--json").json
        assert preview["cross_rack"]["from_leader"]["bytes"] > preview["cross_rack"]["in_rack"]["bytes"] == 0
        assert preview["forecast"]["seconds"] == preview["forecast"]["seconds_from_leader"] > 0
        assert "Use --copy-in-rack" in rackwise(*command, *AT, "--dry-run").prose


def leave(rackwise, cluster, *command, after=10):
    send(cluster, after, signal.SIGINT, signal.SIGINT)
    return rackwise(*command, FLAG, expect=130)


@pytest.mark.slow
@pytest.mark.parametrize("own_file", [True, False], ids=["our plan", "another tool's"])
@pytest.mark.parametrize("pause", [0, 60], ids=["in flight", "at rest"])
@pytest.mark.parametrize("target", [(1, 5, 3), (1, 5, 6)], ids=["one hop", "two"])
@pytest.mark.parametrize("then", ["apply", "apply with the flag", "resume", "cancel", "rollback"])
def test_another_machine_ends_what_was_left(rackwise, stage, switch_machine, tmp_path, then, target, pause, own_file):
    cluster = stage(((1, 2, 3), target))
    if not own_file:
        reassignment(tmp_path / "plan.json", "t", target)
    leave(rackwise, cluster, *APPLY)
    cluster.clock.sleep(pause)
    switch_machine()
    assert "No record explains" not in rackwise("status", "-b", "any").prose
    command, end = {
        "apply": (APPLY, target),
        "apply with the flag": ((*APPLY, FLAG), target),
        "resume": (("apply", "--resume", *AT), target),
        "cancel": (("cancel", *AT), target if pause and 3 in target else (1, 2, 3)),
        "rollback": (("apply", "--rollback", *AT), (1, 2, 3)),
    }[then]
    rackwise(*command)
    assert ended_on(cluster, end)
    assert copied(cluster).across_racks == 0 or then in ("apply", "rollback")
    rackwise(*APPLY, "--rollback")
    assert ended_on(cluster, (1, 2, 3))


@pytest.mark.parametrize(("theirs", "end"), [(None, (1, 2, 3)), ((4, 5, 3), (4, 5, 3))], ids=["cancels", "moves"])
def test_another_tool_is_yielded_to(rackwise, stage, theirs, end):
    cluster = stage(((1, 2, 3), (1, 2, 5)))
    cluster.clock.after(10, lambda: cluster.admin.reassign({T0: theirs}))
    ran = rackwise(*APPLY, FLAG, expect=3)
    assert "Something else has moved t-0" in ran.prose and ("Left half way" in ran.prose) == (theirs is None)
    cluster.clock.sleep(60)
    rackwise("cancel", *AT)
    assert ended_on(cluster, end)


def test_one_interrupt_finishes_the_detours_that_have_begun(rackwise, stage):
    cluster = stage(((1, 2, 3), (1, 5, 6)), ((1, 2, 3), (1, 5, 3)))
    send(cluster, 10, signal.SIGINT)
    rackwise(*APPLY, FLAG, "--moves-at-once", 1, expect=130)
    assert ended_on(cluster, (1, 5, 6)) and cluster.partition(PartitionId("t", 1)).replicas == (1, 2, 3)


def test_another_plan_waits_for_a_detour_that_was_left(rackwise, stage, tmp_path):
    cluster = stage(((1, 2, 3), (1, 5, 3)), ((1, 2, 3), (1, 2, 3)))
    leave(rackwise, cluster, *APPLY)
    cluster.clock.sleep(60)
    library.write_plan(plan_of({"t-1": (4, 2, 3)}), "other.json")
    assert "An earlier run is still moving t-0" in rackwise("apply", "other.json", *AT, expect=1).prose


def test_with_no_journal_an_extra_replica_is_ours_only_under_the_flag(rackwise, stage):
    cluster = stage(((1, 2, 3), (1, 5, 6)))
    cluster.admin.reassign({T0: (2, 1, 3, 5)})
    cluster.admin.elect([T0])
    assert "pass that flag again" in rackwise(*APPLY, expect=1).prose
    rackwise(*APPLY, FLAG)
    assert ended_on(cluster, (1, 5, 6)) and copied(cluster).across_racks == 0


def test_a_retirement_cordons_last_and_sweeps_up_what_came_before_that(rackwise, stage):
    cluster = stage(((1, 2, 3), (1, 5, 3)))
    cluster.clock.after(5, lambda: cluster.admin.create_topic("early", [(1, 2, 3)], {}))
    alter = cluster.admin.alter_configs

    def just_before_the_cordon(changes, *more):
        if any("cordoned.log.dirs" in values for values in changes.values()):
            cluster.admin.create_topic("late", [(1, 2, 3)], {})
        return alter(changes, *more)

    cluster.admin.alter_configs = just_before_the_cordon
    done = rackwise("broker", "retire", 2, *AT, FLAG, "--json").json
    assert [each["step"] for each in done["steps"] if each["done"]] == ["mark", "drain", "cordon", "sweep", "clear"]
    assert [(p["topic"], p["outcome"]) for p in done["partitions"]] == [(t, "done") for t in ("early", "late", "t")]
    now = cluster.truth()
    assert now.broker[2].cordoned and all(2 not in p.replicas for p in now.partitions)
    assert done["bytes"] == GB and copied(cluster).across_racks == 0 and now.partition[T0].replicas == (1, 5, 3)


@pytest.mark.parametrize("flags", [(), (FLAG,)])
@pytest.mark.parametrize("pause", [0, 60])
def test_a_retirement_of_two_brokers_is_resumed_at_the_old_factor(rackwise, stage, switch_machine, flags, pause):
    cluster = stage(((1, 2, 3), (1, 5, 6)))
    leave(rackwise, cluster, "broker", "retire", 2, 3, *AT)
    cluster.clock.sleep(pause)
    switch_machine()
    rackwise("broker", "retire", 2, 3, *AT, *flags)
    assert cluster.partition(T0).replicas == (1, 5, 6) and cluster.partition(T0).leader == 1


def test_a_program_asks_for_it_by_name(stage, tmp_path):
    with library.connect(snapshot=saved(tmp_path / "s.json", stage(((1, 2, 3), (1, 5, 3))).given)) as cluster:
        for prepare in (
            lambda **how: cluster.apply("plan.json", **how),
            lambda **how: cluster.replace_broker(3, 6, **how),
            lambda **how: cluster.retire_brokers([5], **how),
        ):
            prepared = prepare(copy_in_rack=True)
            assert prepared.preview.cross_rack.in_rack.bytes == 0 and "without --copy-in-rack" in str(prepared)
            assert prepared.run().bytes == GB
        with pytest.raises(library.BadInput, match="copy_in_rack"):
            cluster.apply("plan.json", copy_in_rack="maybe")


def test_a_finished_plan_that_is_applied_again_drops_no_replica_that_was_added_since(rackwise, stage):
    cluster = stage(((1, 2, 3), (1, 5, 3)))
    rackwise(*APPLY, FLAG)
    cluster.reassign({T0: (1, 5, 3, 2)})
    cluster.clock.sleep(600)
    said = rackwise(*APPLY, FLAG, expect=1).prose
    assert "The plan is stale" in said and "pass that flag" not in said and ended_on(cluster, (1, 5, 3, 2))


def test_what_no_record_explains_is_taken_over_only_with_the_flag_and_a_warning(rackwise, stage):
    cluster = stage(((1, 2, 3), (1, 5, 3)))
    cluster.reassign({T0: (5, 3, 1)})
    assert "pass that flag again" in rackwise(*APPLY, expect=1).prose
    assert "No record explains the present replicas of t-0" in rackwise(*APPLY, FLAG).prose
    assert ended_on(cluster, (1, 5, 3))


def test_a_killed_run_s_last_request_that_shows_late_is_not_taken_for_another_tool_s(rackwise, stage, monkeypatch):
    cluster = stage(((1, 2, 3), (1, 5, 3)), size=10 * GB)
    reassign = cluster.reassign

    def late(targets):
        if 5 not in (targets.get(T0) or ()):
            return reassign(targets)
        monkeypatch.setattr(cluster, "reassign", reassign)
        cluster.clock.after(3, lambda: reassign(targets))
        send(cluster, 0, signal.SIGINT, signal.SIGINT)
        return {}

    monkeypatch.setattr(cluster, "reassign", late)
    rackwise(*APPLY, FLAG, expect=130)
    rackwise(*APPLY)
    assert ended_on(cluster, (1, 5, 3))


def test_the_forecast_counts_hops_one_after_another(rackwise, stage):
    stage(((1, 2, 3), (4, 5, 6)), size=30 * GB)
    forecast = rackwise(*APPLY, FLAG, "--dry-run", "--json").json["forecast"]["seconds"]
    assert forecast == pytest.approx(rackwise(*APPLY, FLAG, "--json").json["seconds"], rel=0.02)


def test_no_time_is_given_where_sizes_are_unknown(rackwise, stage):
    file = saved(Path("s.json"), stage(((1, 2, 3), (1, 5, 3)), size=None).given)
    assert "Copying takes" not in rackwise("apply", "plan.json", "--snapshot", file, "--dry-run").prose


def test_a_retirement_that_a_held_partition_cuts_short_still_cordons(rackwise, stage):
    cluster = stage(((1, 2, 3), (1, 5, 3)), ((2, 6, 4), (5, 6, 4)), down=(6,))
    rackwise("broker", "retire", 2, *AT, FLAG, "--timeout", "1m", expect=3)
    assert cluster.truth().broker[2].cordoned
