"""Among equally short plans, those that need no lowered min ISR: against brute force and a flow solver."""

from itertools import product
from random import Random

import pytest
from msgspec.structs import replace

import rackwise
from rackwise import Request
from rackwise.planner.goals import spare_min_isr
from rackwise.planner.problem import Problem
from rackwise.planner.search import topic_program
from rackwise.planner.topic_bands import TopicBands
from tests.planner.test_properties import (
    GOALS,
    legal_sets,
    loads,
    moves,
    outcome,
    racks_of,
    random_case,
    shortest_by_flow,
)
from tests.support.clusters import ring, snapshot
from tests.support.seeds import seeds

HEAVY = 10**4  # a move, where a fragile copy is 1


def strict(cluster, seed):
    rng = Random(seed)
    return replace(cluster, topics=tuple(replace(t, min_isr=rng.choice([1, 2, 3, 4])) for t in cluster.topics))


def spared(cluster, request):
    """For each partition: it is below its min ISR, and some legal set gives it no new replica."""
    legal = {factor: legal_sets(racks_of(cluster, request), factor) for factor in (1, 2, 3)}
    return [
        len(p.replicas) < cluster.topic[p.topic].min_isr and tuple(sorted(p.replicas)) in legal[len(p.replicas)]
        for p in cluster.partitions
    ]


def fragile_copies(cluster, dear, sets):
    return sum(
        len(set(new) - set(p.replicas))
        for p, is_dear, new in zip(cluster.partitions, dear, sets, strict=True)
        if is_dear
    )


@pytest.mark.parametrize("seed", seeds(100))
def test_brute_force_finds_no_shortest_plan_with_fewer_fragile_copies(seed):
    cluster, request = random_case(seed, 5, 5)
    cluster = strict(cluster, seed)
    dear = spared(cluster, request)
    every = list(product(*(legal_sets(racks_of(cluster, request), len(p.replicas)) for p in cluster.partitions)))

    def cost(sets):
        copied = (p.size * len(set(new) - set(p.replicas)) for p, new in zip(cluster.partitions, sets, strict=True))
        return moves(cluster, sets), fragile_copies(cluster, dear, sets), sum(copied)

    def within(proposal):
        bands = {b.id: b.replicas.band for b in proposal.brokers if b.replicas.band}
        return [sets for sets in every if all(low <= loads(sets)[b] <= high for b, (low, high) in bands.items())]

    counted = rackwise.plan(cluster, replace(request, balance="count"))
    best = min(map(cost, within(counted)))
    assert cost(outcome(cluster, counted))[:2] == best[:2] and counted.lower_bound == best[0]
    assert (
        cost(outcome(cluster, rackwise.plan(cluster, replace(request, balance="count", smallest_first=True)))) == best
    )

    request = replace(request, balance="topic")
    by_topic, bands, table = rackwise.plan(cluster, request), TopicBands(Problem(cluster, request, None)), cluster.table

    def even(sets):
        for topic, n in table.topic_index.items():
            held = loads(each for p, each in zip(cluster.partitions, sets, strict=True) if p.topic == topic)
            if not all(bands.low[n, i] <= held[b] <= bands.high[n, i] for b, i in table.broker_index.items()):
                return False
        return True

    assert cost(outcome(cluster, by_topic))[:2] == min(map(cost, filter(even, within(by_topic))))[:2]


@pytest.mark.parametrize("seed", seeds(50))
def test_a_flow_solver_agrees_on_the_fewest_fragile_copies(seed):
    cluster, request = random_case(seed, 12, 400)
    cluster = strict(cluster, seed)
    dear, proposal = spared(cluster, request), rackwise.plan(cluster, replace(request, balance="count"))
    bands = {b.id: b.replicas.band for b in proposal.brokers if b.replicas.band}
    assert not any(b.replicas.outside for b in proposal.brokers) and proposal.moves == proposal.lower_bound
    best = shortest_by_flow(cluster, racks_of(cluster, request), bands, [HEAVY + each for each in dear])
    assert (proposal.moves, fragile_copies(cluster, dear, outcome(cluster, proposal))) == divmod(best, HEAVY)


@pytest.mark.slow
@pytest.mark.parametrize("large", [False, True])
@pytest.mark.parametrize("goal", GOALS)
@pytest.mark.parametrize("seed", seeds(10))
def test_sparing_them_costs_no_move_and_no_balance(seed, goal, large, monkeypatch):
    if large:
        monkeypatch.setattr(spare_min_isr, "SEARCH_TWICE", 0)
        monkeypatch.setattr(topic_program, "MOST_VARIABLES", 0)
    relaxed, request = random_case(seed, 9, 80)
    cluster, request = strict(relaxed, seed), replace(request, balance=goal)
    plain, sparing, dear = rackwise.plan(relaxed, request), rackwise.plan(cluster, request), spared(cluster, request)
    assert sparing.lower_bound <= sparing.moves <= plain.moves
    assert "storage" not in goal or sparing.bytes <= plain.bytes
    assert ("will not be even" in str(sparing.notes)) <= ("will not be even" in str(plain.notes))
    for ours, theirs in zip(sparing.brokers, plain.brokers, strict=True):
        assert ours.replicas.outside <= theirs.replicas.outside and ours.bytes.outside <= theirs.bytes.outside
    ours, theirs = (fragile_copies(cluster, dear, outcome(cluster, each)) for each in (sparing, plain))
    assert ours <= theirs


GROWN = snapshot("aaaa", {"orders": ring([1, 2, 3], 12, 2), "scratch": ring([1, 2, 3], 12, 1)})


def copied_topics(proposal):
    return {c.topic for c in proposal.plan.partitions if set(c.replicas) - set(c.origin)}


@pytest.mark.parametrize("large", [False, True])
@pytest.mark.parametrize(
    "fields", [{}, {"smallest_first": True}, {"balance": "storage"}, {"balance": "count,storage"}, {"max_moves": 4}]
)
def test_a_topic_below_its_min_isr_stays_where_another_can_move(fields, large, monkeypatch):
    if large:
        monkeypatch.setattr(spare_min_isr, "SEARCH_TWICE", 0)
    proposal = rackwise.plan(GROWN, Request(**fields))
    assert proposal.moves == fields.get("max_moves", 9) and copied_topics(proposal) == {"orders"}
    assert "min ISR" not in str(proposal.notes)


def test_it_stays_when_a_full_disk_shapes_the_plan():
    cluster = snapshot("aaaaa", {"orders": ring([1, 2, 3], 12, 2), "a": ring([1, 2, 3], 12, 1)})
    full = replace(cluster, brokers=(*cluster.brokers[:4], replace(cluster.brokers[4], free_bytes=1)))
    proposal = rackwise.plan(full)
    assert proposal.moves >= 7 and copied_topics(proposal) == {"orders"}


@pytest.mark.parametrize("most_variables", [0, topic_program.MOST_VARIABLES])
def test_where_topics_are_even_either_way_the_totals_are_mended_with_another(most_variables, monkeypatch):
    monkeypatch.setattr(topic_program, "MOST_VARIABLES", most_variables)
    cluster = snapshot("aa", {f"t{n}": [(1,)] for n in range(12)}, min_isr=1)
    topics = tuple(replace(t, min_isr=1 + n % 2) for n, t in enumerate(cluster.topics))
    proposal = rackwise.plan(replace(cluster, topics=topics), Request(balance="topic"))
    assert copied_topics(proposal) == {f"t{n}" for n in range(0, 12, 2)}


def test_a_budget_takes_the_other_moves_first():
    cluster = snapshot("aaaa", {"a": ring([1, 2, 3], 12, 1), "orders": ring([1, 2, 3], 12, 2)})
    assert copied_topics(rackwise.plan(cluster, Request(balance="topic", max_moves=3))) == {"orders"}


def test_a_plan_that_needs_a_lowered_min_isr_says_so():
    (note,) = rackwise.plan(GROWN, Request(remove=1)).notes
    assert note.startswith("`apply` must lower the min ISR of scratch while it moves 4 partitions")
