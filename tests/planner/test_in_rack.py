"""Among equal plans, those whose copies can stay in their racks: against the plan without that aim, and a solver."""

from collections import Counter
from math import ceil
from random import Random

import pytest
from msgspec.structs import replace
from ortools.sat.python import cp_model

import rackwise
from benchmarks import clusters
from rackwise import Refused, Request
from rackwise.formats.plan import encode_plan
from rackwise.planner import solve
from rackwise.planner.problem import Problem
from rackwise.planner.search.serving import search
from rackwise.planner.topic_bands import TopicBands
from rackwise.policy.planned import after
from tests.planner.test_properties import legal_sets, loads, outcome, racks_of
from tests.support.clusters import snapshot
from tests.support.seeds import seeds

GOALS = ["count", "topic", "none", "leaders", "storage", "traffic", "count,storage,traffic"]


def case(seed, goal, partitions=40):
    """Three to five unequal racks, and fewer replicas than racks. Brokers join, or leave, or the factor rises."""
    rng = Random(seed)
    groups, racks = [], {}
    for name in "abcde"[: rng.randint(3, 5)]:
        ids = range(len(racks) + 1, len(racks) + 1 + rng.randint(2, 3))
        racks |= dict.fromkeys(ids, name)
        groups.append(ids[: len(ids) - (rng.random() < 0.4)])
    factor, topics = rng.randint(1, len(groups) - 1), {}
    for _ in range(rng.randint(partitions // 2, partitions)):
        replicas, written = [rng.choice(group) for group in rng.sample(groups, factor)], rng.randint(10, 40)
        isr = replicas[:-1] if factor > 1 and rng.random() < 0.1 else replicas
        row = {"replicas": replicas, "isr": isr, "size": rng.randint(5, 40), "bytes_in": written, "bytes_out": written}
        topics.setdefault(rng.choice("tuv"), []).append(row)
    leaving = rng.randint(1, 3) if goal in ("none", "leaders") or rng.random() < 0.3 else 0
    request = Request(
        balance=goal,
        tolerance=rng.choice([5, 20, 30]),
        remove=[group[0] for group in rng.sample(groups, leaving)],
        **({"topics": "*", "replication_factor": min(factor + 1, 3)} if rng.random() < 0.15 else {}),
    )
    return snapshot(racks, topics, min_isr=1), request


@pytest.fixture
def plain_plan(monkeypatch):
    def plan(cluster, request, **more):
        with monkeypatch.context() as patch:
            patch.setattr(solve, "served_in_rack", lambda solution: None)
            return rackwise.plan(cluster, request, **more)

    return plan


def strays(proposal):
    return proposal.cross_rack.in_rack.copies if proposal.moves else 0


def by_topic(cluster, sets):
    return Counter((p.topic, b) for p, replicas in zip(cluster.partitions, sets, strict=True) for b in replicas)


def topic_limits(cluster, request, sets):
    """For each topic and broker: its band or its spread, widened to what these sets give it."""
    held, before = by_topic(cluster, sets), by_topic(cluster, [p.replicas for p in cluster.partitions])
    bands, table, limits = TopicBands(Problem(cluster, request, None)), cluster.table, {}
    allowed = [b for rack in racks_of(cluster, request) for b in rack]
    for topic, n in table.topic_index.items():
        spread = ceil(sum(held[topic, b] for b in allowed) / len(allowed)) + 1
        for b in allowed:
            low, high = 0, max(spread, before[topic, b])
            if request.goal == "topic":
                low, high = (int(edge[n, table.broker_index[b]]) for edge in (bands.low, bands.high))
            limits[topic, b] = min(low, held[topic, b]), max(high, held[topic, b])
    return limits


def squares(sets):
    return sum(n * n for n in loads(sets).values())


def fewest_strays(cluster, request, plain):
    """The optimum among the plans that are as good as this one."""
    model, sets, racks = cp_model.CpModel(), outcome(cluster, plain), racks_of(cluster, request)
    rack_of = {b.id: b.rack for b in cluster.brokers}
    on = {(p, b): model.new_bool_var("") for p in cluster.partitions for rack in racks for b in rack}
    for p, replicas in zip(cluster.partitions, sets, strict=True):
        model.add(sum(on[p, b] for rack in racks for b in rack) == len(replicas))
        legal = legal_sets(racks, len(replicas))
        for rack in racks:
            counts = [len(set(each) & set(rack)) for each in legal]
            model.add_linear_constraint(sum(on[p, b] for b in rack), min(counts), max(counts))
    copies = {(p, b): x for (p, b), x in on.items() if b not in p.replicas}
    model.add(sum(copies.values()) <= plain.moves)
    model.add(sum(p.size * x for (p, _), x in copies.items()) <= plain.bytes)
    for (topic, b), limits in topic_limits(cluster, request, sets).items():
        model.add_linear_constraint(sum(on[p, b] for p in cluster.partitions if p.topic == topic), *limits)
    steps = []
    for broker in (b for b in plain.brokers if b.id not in request.remove):
        count = sum(on[p, broker.id] for p in cluster.partitions)
        size = sum(p.size * on[p, broker.id] for p in cluster.partitions)
        for load, figure in ((count, broker.replicas), (size, broker.bytes)):
            if figure.band:
                model.add_linear_constraint(load, min(figure.band[0], figure.after), max(figure.band[1], figure.after))
        if request.goal == "none":  # a square is the sum of the first odd numbers
            taken = [model.new_bool_var("") for _ in cluster.partitions]
            model.add(sum(taken) == count)
            steps += [(2 * n + 1) * x for n, x in enumerate(taken)]
    model.add(sum(steps) <= squares(sets))
    model.minimize(sum(x for (p, b), x in copies.items() if rack_of[b] not in map(rack_of.get, p.isr)))
    solver = cp_model.CpSolver()
    solver.parameters.num_workers, solver.parameters.linearization_level = 1, 2
    assert solver.solve(model) == cp_model.OPTIMAL
    return round(solver.objective_value)


@pytest.mark.parametrize("goal", GOALS)
@pytest.mark.parametrize("seed", seeds(10))
def test_it_costs_no_move_byte_band_or_spread(seed, goal, plain_plan):
    cluster, request = case(seed, goal, 120)
    request = replace(request, allow_fewer_racks=True)
    if seed % 2:  # tight disks, and a topic below its min ISR
        most = max(b.total_bytes - b.free_bytes for b in cluster.brokers) * 3 // 2
        disks = (replace(b, total_bytes=most, free_bytes=most - b.total_bytes + b.free_bytes) for b in cluster.brokers)
        topics = (replace(t, min_isr=9) if t.name == "t" and not request.topics else t for t in cluster.topics)
        cluster = replace(cluster, brokers=tuple(disks), topics=tuple(topics))
    try:
        plain = plain_plan(cluster, request)
    except Refused:
        with pytest.raises(Refused):
            rackwise.plan(cluster, request)
        return
    ours = rackwise.plan(cluster, request)
    sets, plain_sets = outcome(cluster, ours), outcome(cluster, plain)
    assert ours.lower_bound <= ours.moves <= plain.moves and ours.bytes <= plain.bytes
    legal = {factor: legal_sets(racks_of(cluster, request), factor) for factor in set(map(len, plain_sets))}
    assert all(tuple(sorted(new)) in legal[len(old)] for new, old in zip(sets, plain_sets, strict=True))
    for name in plain.brokers[0].figures:
        assert sum(b.figures[name].outside for b in ours.brokers) <= sum(b.figures[name].outside for b in plain.brokers)
    assert all(b.disk_percent[1] <= max(b.disk_percent[0], 90) for b in ours.brokers)
    if goal in ("none", "leaders"):
        assert squares(sets) <= squares(plain_sets)
    if "traffic" in goal:
        assert ours.leaders_changed <= plain.leaders_changed
    held = by_topic(cluster, sets)
    assert all(low <= held[key] <= high for key, (low, high) in topic_limits(cluster, request, plain_sets).items())
    fragile = [len(p.replicas) < cluster.topic[p.topic].min_isr for p in cluster.partitions]
    copied = [
        sum(
            len(set(new) - set(p.replicas)) * dear
            for p, new, dear in zip(cluster.partitions, each, fragile, strict=True)
        )
        for each in (sets, plain_sets)
    ]
    assert copied[0] <= copied[1]


@pytest.mark.slow
@pytest.mark.parametrize(("goal", "part"), [("count", 0.9), ("topic", 0.9), ("none", 0.95), ("storage", 0.5)])
def test_it_gains_most_of_what_a_solver_can(goal, part, plain_plan):
    """So few partitions seldom have sizes that match, which is what holds `storage` back."""
    found = Counter()
    for seed in range(12):
        cluster, request = case(seed, goal)
        request = replace(request, allow_fewer_racks=True)
        plain, ours = plain_plan(cluster, request), rackwise.plan(cluster, request)
        found.update(plain=strays(plain), ours=strays(ours), best=fewest_strays(cluster, request, plain))
    assert found["best"] < found["plain"]
    assert found["plain"] - found["ours"] >= part * (found["plain"] - found["best"])


@pytest.mark.slow
@pytest.mark.parametrize(("factor", "racks"), [(2, 3), (3, 4)])
@pytest.mark.parametrize("fields", [{}, {"balance": "topic"}, {"balance": "storage"}])
def test_when_every_rack_grows_nearly_every_copy_can_stay_in_its_rack(factor, racks, fields):
    proposal = rackwise.plan(clusters.cluster(1500, 12, empty=racks, factor=factor, racks=racks), Request(**fields))
    assert strays(proposal) <= 0.05 * proposal.moves


def test_so_can_those_of_a_broker_retired_from_every_rack():
    proposal = rackwise.plan(clusters.cluster(1500, 12, factor=2), Request(remove="1-3"))
    assert strays(proposal) <= 0.02 * proposal.moves


def test_many_strays_are_served_a_stretch_at_a_time(monkeypatch):
    monkeypatch.setattr(search, "_WALKS", 32)
    proposal = rackwise.plan(clusters.cluster(1500, 12, empty=3, factor=2))
    assert strays(proposal) <= 0.02 * proposal.moves and proposal.moves == proposal.lower_bound


@pytest.mark.parametrize("lagging", [3, 4])
def test_only_a_replica_in_sync_is_worth_sharing_a_rack_with(lagging):
    row = {"replicas": (1, 3, 4), "isr": (1, 7 - lagging)}
    cluster = snapshot({1: "a", 3: "b", 4: "c", 5: "b", 6: "c"}, {"t": [row]})
    (change,) = rackwise.plan(cluster, Request(topics="t", replication_factor=4)).plan.partitions
    assert change.replicas == (1, 3, 4, 9 - lagging)


@pytest.mark.slow
@pytest.mark.parametrize("goal", ["count", "storage"])
def test_the_order_of_the_input_makes_no_difference_and_planning_again_finds_nothing(goal):
    cluster, request = clusters.cluster(600, 12, empty=4, racks=4), Request(balance=goal)
    cluster = replace(cluster, brokers=tuple(replace(b, free_bytes=None) for b in cluster.brokers))  # `after` keeps it
    backwards = replace(cluster, brokers=cluster.brokers[::-1], partitions=cluster.partitions[::-1])
    proposal = rackwise.plan(cluster, request)
    assert encode_plan(proposal.plan) == encode_plan(rackwise.plan(backwards, request).plan)
    assert not rackwise.plan(after(proposal.plan, cluster), request).moves


def test_it_is_given_up_where_the_leaders_could_then_not_be_evened(monkeypatch, plain_plan):
    cluster = snapshot("ab", {"t": [(1,)] * 4})
    monkeypatch.setattr(solve, "served_in_rack", lambda solution: solution.problem.origin.copy())
    assert rackwise.plan(cluster).plan == plain_plan(cluster, None).plan


@pytest.mark.parametrize("fields", [{}, {"balance": "storage,log-dirs"}, {"remove_log_dirs": "1:/data/0", "remove": 2}])
def test_it_costs_no_copy_between_log_dirs(fields, plain_plan):
    cluster = clusters.with_log_dirs(clusters.cluster(600, 12, empty=3, factor=2))
    ours, plain = rackwise.plan(cluster, Request(**fields)), plain_plan(cluster, Request(**fields))
    assert ours.bytes <= plain.bytes and strays(ours) <= strays(plain)
