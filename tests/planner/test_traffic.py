"""Several measures at once, against a general LP solver, on small clusters with unequal racks, weights and policies."""

import os
import subprocess
import sys
from collections import Counter
from itertools import combinations, product
from random import Random

import pytest
from msgspec.structs import replace
from ortools.linear_solver import pywraplp

import rackwise
from rackwise import Refused, Request
from rackwise.formats.plan import encode_plan
from rackwise.model.policy import Labelling, Policy, Rule, Selector, Spread
from rackwise.policy.planned import after
from tests.planner.test_properties import outcome
from tests.support.clusters import ring, saved, snapshot
from tests.support.seeds import seeds

GOALS = ["traffic", "count,traffic", "storage,traffic", "count,storage,traffic", "storage", "count,storage"]
AMOUNTS = {  # for a partition with so many replicas, and whether only its leader carries that
    "replicas": (lambda p, factor: 1, False),
    "leaders": (lambda p, factor: 1, True),
    "disk": (lambda p, factor: p.size, False),
    "traffic in": (lambda p, factor: p.bytes_in, False),
    "traffic out": (lambda p, factor: p.bytes_out + p.bytes_in * (factor - 1), True),
}


def row(rng, replicas, **fields):
    written = int(1000 * min(rng.lognormvariate(0, 0.7), 4))
    size, read = written * rng.choice([10, 30, 70]), written * rng.choice([0, 1, 3])
    return {"replicas": list(replicas), "size": size, "bytes_in": written, "bytes_out": read} | fields


def random_case(seed, partitions=150):
    rng = Random(seed)
    racks = {b: rng.choice("abcd"[: rng.randint(1, 4)]) for b in range(1, rng.randint(5, 7) + 1)}
    old = rng.sample(list(racks), rng.randint(4, len(racks)))
    topics = {
        t: [row(rng, rng.sample(old, f)) for _ in range(partitions // 3)] for t, f in zip("tuv", (2, 3, 2), strict=True)
    }
    some = Selector(frozenset(rng.sample(list(racks), len(racks) - 1)))
    rule = rng.choice([None, {"only": some}, {"leader": some}, {"spread": Spread("feed", 1)}])
    brokers = tuple(
        Labelling(Selector(frozenset([b])), (("feed", str(b % 3)),), weight=rng.choice([None, None, 1.5]))
        for b in racks
    )
    policy = Policy(rules=(Rule("r", ("t",), **rule),) if rule else (), brokers=brokers)
    request = Request(
        balance=GOALS[seed % len(GOALS)],
        tolerance=rng.choice([5, 10, 20]),
        demote=rng.choice([(), (), (1,)]),
        remove=rng.choice([(), (), (2,)]),
        allow_fewer_racks=True,
    )
    return snapshot(racks, topics, min_isr=1), request, policy


def legal_choices(cluster, request, policy, topic, factor):
    """Each set with each leader, by another definition than the planner's: the least sum of squares over racks."""
    rule = next((rule for rule in policy.rules if topic in rule.topics), Rule("none", ()))
    brokers = [b.id for b in cluster.brokers if b.id not in request.remove and (not rule.only or b.id in rule.only.ids)]
    may_lead = rule.leader.ids if rule.leader else set(brokers)
    sets = [each for each in combinations(brokers, factor) if may_lead & set(each)]
    sets = [each for each in sets if not rule.spread or len({b % 3 for b in each}) == factor]
    uneven = {each: sum(n * n for n in Counter(cluster.broker[b].rack for b in each).values()) for each in sets}
    return [(each, b) for each in sets if uneven[each] == min(uneven.values()) for b in each if b in may_lead]


def loads(cluster, sets, name):
    (amount, leader_only), found = AMOUNTS[name], Counter()
    for partition, replicas in zip(cluster.partitions, sets, strict=True):
        found.update(dict.fromkeys(replicas[:1] if leader_only else replicas, amount(partition, len(replicas))))
    return found


def fewest_bytes(cluster, request, policy, proposal):
    """If partitions could be split, among the plans that come as near each band as this one."""
    solver, sums = pywraplp.Solver.CreateSolver("GLOP"), {}
    for broker in proposal.brokers:
        for name, figure in broker.figures.items():
            if figure.band and ("traffic" in request.goal or name != "leaders"):
                sums[name, broker.id] = solver.Constraint(
                    min(figure.band[0], figure.after), max(figure.band[1], figure.after)
                )
    choices = {key: legal_choices(cluster, request, policy, *key) for key in product("tuv", (2, 3))}
    for p, planned in zip(cluster.partitions, outcome(cluster, proposal), strict=True):
        whole = solver.Constraint(1, 1)
        for replicas, leader in choices[p.topic, len(p.replicas)]:
            if leader in request.demote and leader != planned[0] and "traffic" in request.goal:
                continue
            part = solver.NumVar(0, 1, "")
            whole.SetCoefficient(part, 1)
            solver.Objective().SetCoefficient(part, p.size * len(set(replicas) - set(p.replicas)))
            for name, (amount, leader_only) in AMOUNTS.items():
                for b in [leader] if leader_only else replicas:
                    if (name, b) in sums:
                        sums[name, b].SetCoefficient(part, amount(p, len(replicas)))
    assert solver.Solve() == solver.OPTIMAL
    return solver.Objective().Value()


def misses(proposal):
    return [(b.id, name) for b in proposal.brokers for name, figure in b.figures.items() if figure.outside]


@pytest.mark.parametrize("seed", seeds(90))
def test_a_plan_is_legal_final_and_near_a_bound_that_an_lp_solver_confirms(seed):
    cluster, request, policy = random_case(seed)
    if not legal_choices(cluster, request, policy, "t", 2):
        with pytest.raises(Refused):
            rackwise.plan(cluster, request, policy=policy)
        return
    proposal = rackwise.plan(cluster, request, policy=policy)
    sets = outcome(cluster, proposal)
    choices = {key: set(legal_choices(cluster, request, policy, *key)) for key in product("tuv", (2, 3))}
    for p, replicas in zip(cluster.partitions, sets, strict=True):
        assert (tuple(sorted(replicas)), replicas[0]) in choices[p.topic, len(p.replicas)]
    for name in AMOUNTS:
        assert {b.id: n for b in proposal.brokers if (n := b.figures[name].after)} == +loads(cluster, sets, name)

    least = fewest_bytes(cluster, request, policy, proposal)
    assert proposal.bytes_lower_bound <= least + 1 <= proposal.bytes + 2
    if not misses(proposal):
        assert proposal.bytes_lower_bound >= 0.97 * least
        assert proposal.bytes <= 1.05 * least + len(cluster.brokers) * 30_000
    used = {b.id: b.bytes.after for b in proposal.brokers}
    disks = tuple(replace(b, free_bytes=b.total_bytes - used[b.id]) for b in cluster.brokers)
    again = rackwise.plan(replace(after(proposal.plan, cluster), brokers=disks), request, policy=policy)
    assert again.plan.partitions == ()


@pytest.mark.parametrize("seed", seeds(20))
def test_traffic_alone_meets_its_bands_in_any_order_of_the_input(seed):
    cluster, request, policy = random_case(seed)
    request, policy = replace(request, balance="traffic", demote=()), replace(policy, rules=())
    proposal = rackwise.plan(cluster, request, policy=policy)
    assert not misses(proposal)
    mixed = replace(cluster, partitions=cluster.partitions[::-1], brokers=cluster.brokers[::-1])
    assert encode_plan(rackwise.plan(mixed, request, policy=policy).plan) == encode_plan(proposal.plan)


@pytest.mark.slow
@pytest.mark.parametrize("seed", seeds(30))
def test_what_is_held_down_lagging_demoted_full_or_over_budget_is_respected(seed):
    rng = Random(seed)
    racks, down = dict(enumerate("abcabcab", 1)), rng.choice([(), (6,)])
    rows = [row(rng, replicas) for replicas in ring(range(1, 7), 90)]
    for each in rng.sample(rows, 20):
        each["isr"] = [b for b in each["replicas"][:2] if b not in down]
    cluster = snapshot(racks, {"t": rows[:70], "kept": rows[70:]}, down=down, min_isr=1, disk=10**7)
    full = replace(cluster.brokers[6], free_bytes=rng.choice([10**7, 15 * 10**5, 1]))
    cluster = replace(cluster, brokers=(*cluster.brokers[:6], full, cluster.brokers[7]))
    budget = rng.choice([{}, {"max_moves": 5}, {"max_bytes": 200_000}])
    proposal = rackwise.plan(cluster, Request(balance=rng.choice(GOALS[:4]), exclude="kept", demote=2, **budget))
    assert proposal.moves <= budget.get("max_moves", 999) and proposal.bytes <= budget.get("max_bytes", 10**9)
    assert proposal.moves > 0 and proposal.bytes_lower_bound <= proposal.bytes
    assert proposal.brokers[6].bytes.after <= max(full.free_bytes - 10**6, 0)
    for p, replicas in zip(cluster.partitions, outcome(cluster, proposal), strict=True):
        lagging = set(p.replicas[1:]) - set(p.isr)
        if p.topic == "kept":
            assert replicas == p.replicas
        else:
            assert replicas[0] not in {*down, *lagging}
            assert replicas[0] != 2 or not set(replicas) - {2, *down, *lagging}
            assert set(replicas) == set(p.replicas) or set(down).isdisjoint(p.replicas)


def test_a_broker_that_leads_every_hot_partition_is_relieved_by_few_leaders_and_no_copy():
    rows = [{"replicas": r, "bytes_in": 100, "bytes_out": 10_000 if r[0] == 1 else 0} for r in ring([1, 2, 3], 36)]
    proposal = rackwise.plan(snapshot("abc", {"t": rows}), Request(balance="traffic"))
    assert (proposal.bytes, proposal.leaders_changed, misses(proposal)) == (0, 8, [])


def test_a_partition_hotter_than_a_band_is_named_and_not_copied_about():
    rng = Random(1)
    rows = [row(rng, replicas) for replicas in ring(range(1, 7), 120)]
    cluster = snapshot("abcabc", {"t": rows, "hot": [row(rng, [1, 2, 3], bytes_out=300_000)]})
    proposal = rackwise.plan(cluster, Request(balance="traffic"))
    for found in (proposal, rackwise.plan(cluster, Request(balance="traffic", max_moves=1, remove=6))):
        assert "More traffic out than a broker's whole band comes from hot-0" in " ".join(found.notes)
    assert {name for _, name in misses(proposal)} == {"traffic out"}
    assert all(change.topic != "hot" for change in proposal.plan.partitions)
    others = [b.traffic_out.after for b in proposal.brokers[1:]]
    assert proposal.brokers[0].traffic_out.after < 320_000 and max(others) < 1.15 * min(others)


def test_a_plan_that_would_only_hand_the_heat_to_another_broker_is_empty():
    hot = [{"replicas": r, "bytes_in": 10_000, "bytes_out": 10_000} for r in ring([1, 2, 3], 4)]
    quiet = [{"replicas": r, "bytes_in": 1, "bytes_out": 1} for r in ring([1, 2, 3], 9)]
    proposal = rackwise.plan(snapshot("abc", {"hot": hot, "quiet": quiet}), Request(balance="traffic"))
    assert proposal.plan.partitions == () and "The band is narrower than hot-0" in proposal.notes[0]


def test_a_broker_whose_rates_are_unknown_is_not_taken_for_idle():
    rows = [{"replicas": r, "bytes_in": 10, "bytes_out": 10} for r in ring([1, 2, 3], 60)]
    cluster = snapshot("abc", {"t": rows, "unknown": [{"replicas": [2, 3, 1]}] * 3})
    with pytest.raises(Refused, match=r"Broker 2 may be busier than it looks: .* 3 of the 23 partitions"):
        rackwise.plan(cluster, Request(balance="traffic"))
    assert rackwise.plan(cluster, Request(balance="traffic", exclude="unknown")).plan.partitions == ()


def test_a_plan_says_when_its_preferred_leaders_are_not_those_that_lead():
    rows = [{"replicas": r, "leader": 1, "bytes_in": 10, "bytes_out": 10} for r in ring([1, 2, 3], 12)]
    cluster = snapshot("abc", {"t": rows, "u": rows})
    proposal = rackwise.plan(cluster, Request(balance="traffic", exclude="u"))
    assert proposal.elections == 8 and "others lead 8 partitions now" in proposal.notes[1]
    hurt = rackwise.plan(snapshot("abc", {"t": rows}, down=(2,)), Request(balance="traffic"))
    assert "This plan takes leaders from broker 2 for being down." in " ".join(hurt.notes)


@pytest.mark.parametrize("goal", GOALS[:4])
@pytest.mark.parametrize(
    ("racks", "fields"),
    [
        ("aaaa", {"bytes_in": 0, "bytes_out": 0}),
        ("aaaa", {"bytes_in": 10, "bytes_out": 10, "size": 0}),
        ("aaaa", {"bytes_in": 0, "bytes_out": 0, "size": 0}),
        ("a", {"bytes_in": 10, "bytes_out": 10}),
    ],
)
def test_idle_clusters_empty_partitions_and_one_broker(goal, racks, fields):
    cluster = snapshot(racks, {"t": [{"replicas": [1], "size": 100} | fields] * 12}, min_isr=1)
    proposal = rackwise.plan(cluster, Request(balance=goal))
    uneven = fields["bytes_in"] or "count" in goal or ("storage" in goal and "size" not in fields)
    assert not misses(proposal) and proposal.moves == (9 if uneven and len(racks) > 1 else 0)


def test_more_rows_than_a_sample_are_rounded_in_stages(monkeypatch):
    monkeypatch.setattr("rackwise.planner.search.priced.prices._ENTRIES_SAMPLED", 4000)
    rng = Random(2)
    cluster = snapshot("abcabcabc", {"t": [row(rng, replicas) for replicas in ring(range(1, 7), 4000)]})
    proposal = rackwise.plan(cluster, Request(balance="traffic,storage,count"))
    assert not misses(proposal) and proposal.bytes <= 1.03 * proposal.bytes_lower_bound


def test_a_band_that_is_missed_by_a_sliver_is_met():
    size = 10**9
    rows = [{"replicas": [1], "size": size}] * 105 + [{"replicas": [2], "size": size}] * 95
    cluster = snapshot("aa", {"t": rows}, min_isr=1)
    proposal = rackwise.plan(cluster, Request(balance="storage"))
    assert (proposal.moves, misses(proposal)) == (1, [])


@pytest.mark.slow
def test_the_file_is_the_same_with_any_number_of_threads(tmp_path):
    path = saved(tmp_path / "s.json", random_case(3, 1500)[0])
    command = [sys.executable, "-m", "rackwise", "plan", "--snapshot", path, "--balance", "count,traffic", "--json"]
    first, second = (
        subprocess.run(command, env=os.environ | {"OPENBLAS_NUM_THREADS": n}, capture_output=True, check=True).stdout
        for n in "14"
    )
    assert first == second


@pytest.mark.parametrize("goal", ["count", "topic", "traffic", "none"])
def test_a_broker_of_twice_the_weight_gets_twice_the_load(goal):
    rows = [{"replicas": [5], "bytes_in": 10, "bytes_out": 10}] * 60
    policy = Policy(brokers=(Labelling(Selector(frozenset([3, 4])), (), weight=2),))
    request = Request(balance=goal, remove=5, tolerance=0)
    proposal = rackwise.plan(snapshot("aaaaa", {"t": rows}, min_isr=1), request, policy=policy)
    assert [b.replicas.after for b in proposal.brokers] == [10, 10, 20, 20, 0]


def test_counts_are_met_beside_disks_that_have_room_only_for_small_partitions():
    rng = Random(1)
    cluster = snapshot("abcabcabc", {"t": [row(rng, replicas) for replicas in ring(range(1, 7), 600)]})
    small = tuple(replace(b, total_bytes=5 * 10**6, free_bytes=5 * 10**6) for b in cluster.brokers[6:])
    proposal = rackwise.plan(replace(cluster, brokers=(*cluster.brokers[:6], *small)))
    assert not misses(proposal) and proposal.moves == proposal.lower_bound
    assert all(b.bytes.after <= 45 * 10**5 for b in proposal.brokers[6:])
