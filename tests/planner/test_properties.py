"""The planner against brute force and a general flow solver, on small seeded clusters."""

from collections import Counter
from fractions import Fraction
from itertools import combinations, permutations, product
from math import ceil, floor
from random import Random

import pytest
from msgspec.structs import replace
from ortools.graph.python.min_cost_flow import SimpleMinCostFlow

import rackwise
from rackwise import Refused, Request
from rackwise.formats.plan import encode_plan
from rackwise.model.policy import Counts, Labelling, Policy, Range, Rule, Selector, Spread
from rackwise.model.shape import Quota, Shape
from rackwise.planner.measures import band
from rackwise.planner.shares import fair_shares
from rackwise.policy.planned import after
from tests.support.clusters import snapshot
from tests.support.seeds import seeds

GOALS = ["count", "topic", "storage", "count,storage", "leaders", "none"]


def random_case(seed, brokers, partitions):
    rng = Random(seed)
    racks = {b: rng.choice("abcd"[: rng.randint(1, 4)]) for b in range(1, rng.randint(4, brokers) + 1)}
    old = rng.sample(list(racks), rng.randint(3, len(racks)))
    topics = {}
    for _ in range(rng.randint(1, partitions)):
        row = {
            "replicas": rng.sample(old, rng.randint(1, 3)),
            "size": rng.choice([0, 10, 100, 1000]) * rng.randint(1, 9),
        }
        topics.setdefault(rng.choice("tuv"), []).append(row)
    remove = tuple(rng.sample(list(racks), rng.randint(0, 1)))
    return snapshot(racks, topics, min_isr=1), Request(
        tolerance=rng.choice([0, 5, 30]), remove=remove, allow_fewer_racks=True
    )


def racks_of(cluster, request):
    racks = {}
    for broker in cluster.brokers:
        if broker.id not in request.remove:
            racks.setdefault(broker.rack, []).append(broker.id)
    return list(racks.values())


def legal_sets(racks, factor):
    """By another definition than the planner's: the sets with the least sum of squares over racks."""
    sets = list(combinations(sorted(b for rack in racks for b in rack), factor))
    unevenness = {each: sum(len(set(each) & set(rack)) ** 2 for rack in racks) for each in sets}
    return [each for each in sets if unevenness[each] == min(unevenness.values())]


def outcome(cluster, proposal):
    targets = {change.id: change.replicas for change in proposal.plan.partitions}
    return [targets.get(partition.id, partition.replicas) for partition in cluster.partitions]


def moves(cluster, sets):
    return sum(len(set(new) - set(old.replicas)) for old, new in zip(cluster.partitions, sets, strict=True))


def loads(sets):
    return Counter(b for replicas in sets for b in replicas)


@pytest.mark.parametrize("seed", seeds(120))
def test_brute_force_finds_nothing_shorter_evener_or_lighter(seed):
    cluster, request = random_case(seed, 5, 4)
    options = [legal_sets(racks_of(cluster, request), len(p.replicas)) for p in cluster.partitions]
    every = list(product(*options))

    counted = rackwise.plan(cluster, replace(request, balance="count"))
    bands = {b.id: b.replicas.band for b in counted.brokers if b.replicas.band}
    within = [sets for sets in every if all(low <= loads(sets)[b] <= high for b, (low, high) in bands.items())]
    assert tuple(tuple(sorted(each)) for each in outcome(cluster, counted)) in within
    assert counted.moves == counted.lower_bound == min(moves(cluster, sets) for sets in within)

    def cost(sets):
        return moves(cluster, sets), sum(n * n for n in loads(sets).values())

    assert cost(outcome(cluster, rackwise.plan(cluster, replace(request, balance="none")))) == min(map(cost, every))

    def weight(sets):
        copied = (p.size * len(set(new) - set(p.replicas)) for p, new in zip(cluster.partitions, sets, strict=True))
        return moves(cluster, sets), sum(copied)

    lightest = rackwise.plan(cluster, replace(request, balance="count", smallest_first=True))
    assert (lightest.moves, lightest.bytes) == min(map(weight, within))
    assert lightest.bytes_lower_bound == lightest.bytes


@pytest.mark.parametrize("seed", seeds(80))
def test_no_order_of_the_same_sets_has_better_leaders(seed):
    cluster, request = random_case(seed, 6, 7)
    proposal = rackwise.plan(cluster, replace(request, balance="leaders"))
    sets, bands = outcome(cluster, proposal), {b.id: b.leaders.band for b in proposal.brokers if b.leaders.band}

    def cost(leaders):
        led = Counter(leaders)
        outside = sum(max(0, low - led[b], led[b] - high) ** 2 for b, (low, high) in bands.items())
        return outside, sum(new != old.replicas[0] for new, old in zip(leaders, cluster.partitions, strict=True))

    assert cost([replicas[0] for replicas in sets]) == min(map(cost, product(*sets)))


def shortest_by_flow(cluster, racks, bands, prices=None):
    solver, nodes, supply = SimpleMinCostFlow(), {}, Counter()

    def arc(tail, head, least, most, cost=0):
        u, v = (nodes.setdefault(name, len(nodes)) for name in (tail, head))
        solver.add_arc_with_capacity_and_unit_cost(u, v, most - least, cost)
        supply.update({u: -least, v: least})

    counts = {f: [[len(set(s) & set(rack)) for s in legal_sets(racks, f)] for rack in racks] for f in (1, 2, 3)}
    for p, price in zip(cluster.partitions, prices or [1] * len(cluster.partitions), strict=True):
        arc("hub", p.id, len(p.replicas), len(p.replicas))
        for n, rack in enumerate(racks):
            arc(p.id, (p.id, n), min(counts[len(p.replicas)][n]), max(counts[len(p.replicas)][n]))
            for b in rack:
                arc((p.id, n), b, 0, 1, price * (b not in p.replicas))
    for b, (low, high) in bands.items():
        arc(b, "hub", low, high)
    for node, amount in supply.items():
        solver.set_node_supply(node, amount)
    assert solver.solve() == solver.OPTIMAL
    return solver.optimal_cost()


@pytest.mark.parametrize("seed", seeds(100))
def test_a_flow_solver_agrees_on_the_fewest_moves(seed):
    cluster, request = random_case(seed, 12, 400)
    proposal = rackwise.plan(cluster, replace(request, balance="count"))
    bands = {b.id: b.replicas.band for b in proposal.brokers if b.replicas.band}
    assert not any(b.replicas.outside for b in proposal.brokers)
    assert proposal.moves == proposal.lower_bound == shortest_by_flow(cluster, racks_of(cluster, request), bands)


@pytest.mark.slow
@pytest.mark.parametrize("goal", GOALS)
@pytest.mark.parametrize("seed", seeds(20))
def test_a_plan_is_legal_repeatable_blind_to_order_and_final(goal, seed):
    cluster, request = random_case(seed, 9, 80)
    request = replace(request, balance=goal)
    proposal = rackwise.plan(cluster, request)
    legal = {factor: legal_sets(racks_of(cluster, request), factor) for factor in (1, 2, 3)}
    for old, new in zip(cluster.partitions, outcome(cluster, proposal), strict=True):
        assert tuple(sorted(new)) in legal[len(old.replicas)]
    assert proposal.lower_bound <= proposal.moves == moves(cluster, outcome(cluster, proposal))
    assert (proposal.bytes_lower_bound or 0) <= proposal.bytes

    mixed = {
        name: tuple(Random(seed).sample(each, len(each)))
        for name in ("brokers", "topics", "partitions")
        for each in [getattr(cluster, name)]
    }
    assert encode_plan(rackwise.plan(replace(cluster, **mixed), request).plan) == encode_plan(proposal.plan)

    if not any(b.replicas.outside or b.bytes.outside for b in proposal.brokers):
        disks = tuple(
            replace(b, free_bytes=b.total_bytes - o.bytes.after)
            for b, o in zip(cluster.brokers, proposal.brokers, strict=True)
        )
        assert rackwise.plan(replace(after(proposal.plan, cluster), brokers=disks), request).plan.partitions == ()


@pytest.mark.parametrize("seed", seeds(40))
def test_a_tight_disk_or_budget_is_never_exceeded(seed):
    rng, (cluster, request) = Random(seed), random_case(seed, 8, 60)
    used = {b.id: b.total_bytes - b.free_bytes for b in cluster.brokers}
    totals = {b: n + rng.choice([1, 3000, 30_000, 10**6]) for b, n in used.items()}
    cluster = replace(
        cluster,
        brokers=tuple(
            replace(b, total_bytes=totals[b.id], free_bytes=totals[b.id] - used[b.id]) for b in cluster.brokers
        ),
    )
    request = replace(
        request, balance=rng.choice(GOALS), max_moves=rng.choice([None, 5]), max_bytes=rng.choice([None, 9000])
    )
    try:
        proposal = rackwise.plan(cluster, request)
    except Refused as refusal:
        forced = rackwise.plan(
            cluster,
            replace(
                request, balance="none", max_disk=100, max_moves=None, max_bytes=None, ignore_racks=True, remove=()
            ),
        )
        assert "--max-disk" in str(refusal) and forced.moves == 0  # noqa: PT017
        return
    gaining = {
        b for c in proposal.plan.partitions if cluster.partition[c.id].size for b in set(c.replicas) - set(c.origin)
    }
    assert all(b.bytes.after <= 0.9 * totals[b.id] for b in proposal.brokers if b.id in gaining)
    assert proposal.lower_bound <= proposal.moves <= (request.max_moves or 10**9)
    assert proposal.bytes <= (request.max_bytes or 10**18)


def random_policy(rng, brokers):
    def some(least):
        return Selector(frozenset(rng.sample(brokers, rng.randint(least, len(brokers)))))

    def rule(n):
        demands = [
            {"only": some(2)},
            {"never": Selector(frozenset(rng.sample(brokers, 1)))},
            {"only": some(3), "dedicated": True},
            {"leader": some(1)},
            {"spread": Spread(rng.choice(["dc", "rack"]), rng.randint(1, 2))},
            {"replicas": Counts("dc", (("x", 2), ("y", 1)))},
        ]
        return Rule(f"r{n}", (rng.choice("tu*"),), **rng.choice(demands))

    dc = dict(zip(brokers, ["x", "y", *rng.choices("xy", k=len(brokers) - 2)], strict=True))
    labels = tuple(Labelling(Selector(frozenset([b])), (("dc", value),)) for b, value in dc.items())
    return Policy(rules=tuple(map(rule, range(rng.randint(1, 3)))), brokers=labels), dc


def obeys(policy, labels, topic, replicas):
    for rule in policy.rules:
        if rule.topics[0] not in (topic, "*"):
            holds = not (rule.dedicated and rule.only.ids & set(replicas))
        elif rule.spread:
            holds = max(Counter(labels[rule.spread.by][b] for b in replicas).values()) <= rule.spread.most
        elif rule.replicas:
            holds = Counter(labels["dc"][b] for b in replicas) == dict(rule.replicas.counts)
        elif rule.leader:
            holds = replicas[0] in rule.leader.ids
        else:
            holds = set(replicas) <= rule.only.ids if rule.only else rule.never.ids.isdisjoint(replicas)
        if not holds:
            return False
    return True


@pytest.mark.parametrize("seed", seeds(200))
def test_a_policy_is_met_whenever_brute_force_can_meet_it(seed):
    rng = Random(seed)
    racks = {b: rng.choice("abc") for b in range(1, rng.randint(4, 7) + 1)}
    cluster = snapshot(racks, {t: [rng.sample(list(racks), 3) for _ in range(rng.randint(1, 12))] for t in "tu"})
    policy, dc = random_policy(rng, list(racks))
    request = Request(balance=rng.choice(GOALS), allow_fewer_racks=True)
    labels = {"dc": dc, "rack": racks}
    if not all(any(obeys(policy, labels, t, replicas) for replicas in permutations(racks, 3)) for t in "tu"):
        with pytest.raises(Refused, match="cannot be met"):
            rackwise.plan(cluster, request, policy=policy)
        return
    proposal = rackwise.plan(cluster, request, policy=policy)
    assert all(
        obeys(policy, labels, p.topic, r) for p, r in zip(cluster.partitions, outcome(cluster, proposal), strict=True)
    )
    assert rackwise.check(cluster, policy, plan=proposal.plan).groups == ()
    assert proposal.lower_bound <= proposal.moves


@pytest.mark.parametrize("seed", seeds(100))
def test_a_plan_foretells_what_check_will_find(seed):
    rng = Random(seed)
    racks = {b: rng.choice("abc") for b in range(1, rng.randint(5, 7) + 1)}
    topics = {t: [rng.sample(list(racks), 3) for _ in range(rng.randint(1, 12))] for t in "tu"}
    cluster = snapshot(racks, topics, down=rng.sample(list(racks), rng.randint(0, 1)))
    policy, _ = random_policy(rng, list(racks))
    rules = [replace(rule, severity=rng.choice(["error", "warning"])) for rule in policy.rules]
    rules.append(Rule("isr", ("t",), min_isr=Range(rng.randint(2, 3))))
    request = Request(
        balance=rng.choice(GOALS),
        exclude=rng.choice([(), "u"]),
        max_moves=rng.choice([None, 3]),
        allow_fewer_racks=True,
    )
    try:
        proposal = rackwise.plan(cluster, request, policy=(policy := replace(policy, rules=tuple(rules))))
    except Refused:
        policy = replace(policy, rules=tuple(replace(rule, severity="warning") for rule in rules))
        proposal = rackwise.plan(cluster, request, policy=policy)
    groups = rackwise.check(cluster, policy, plan=proposal.plan).groups
    names = {rule.name for rule in rules}
    assert {(left.rule, left.reason, left.topics or left.partitions) for left in proposal.unmended} == {
        (g.rule, g.reason, tuple(v.partition or v.topic for v in g.violations)) for g in groups if g.rule in names
    }


def test_shares_follow_a_policy_that_cuts_across_equal_racks():
    racks = [Quota(frozenset({b, b + 3, b + 6}), 1, 1) for b in (1, 2, 3)]
    shape = Shape(3, frozenset(range(1, 10)), (*racks, Quota(frozenset({1, 2, 3}), 2, 2)))
    assert fair_shares({shape: 6}, dict.fromkeys(range(1, 10), 0)) == {b: 4 if b <= 3 else 1 for b in range(1, 10)}


def test_a_broker_alone_in_its_rack_has_every_partition_as_its_share():
    racks = [frozenset(rack) for rack in ({1}, {2, 3}, {4, 5, 6})]
    shape = Shape(3, frozenset(range(1, 7)), tuple(Quota(rack, 0, 1) for rack in racks))
    third = Fraction(10, 3)
    assert fair_shares({shape: 10}, dict.fromkeys(range(1, 7), 0)) == {1: 10, 2: 5, 3: 5, 4: third, 5: third, 6: third}
    assert fair_shares({shape: 10}, {1: 0, 2: 4, 3: 0, 4: 9, 5: 0, 6: 0}) == {1: 10, 2: 7, 3: 7, 4: 9, 5: 5, 6: 5}


@pytest.mark.parametrize("share", [Fraction(n, 3) for n in (0, 1, 59, 60, 300, 601)])
@pytest.mark.parametrize("tolerance", [0, 0.5, 5, 100])
def test_a_band_is_what_is_less_than_the_tolerance_away(share, tolerance):
    inside = [
        n for n in range(500) if abs(n - share) * 100 < share * Fraction(tolerance) or n in (floor(share), ceil(share))
    ]
    assert band(share, tolerance) == (min(inside), max(inside))
