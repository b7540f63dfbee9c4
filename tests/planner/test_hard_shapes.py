"""The searches that only hard shapes reach: labels that cut across racks, many small topics, and very many brokers."""

import json
from collections import Counter
from itertools import combinations
from random import Random

import numpy as np
import pytest

import rackwise
from benchmarks import shapes
from rackwise import Request
from rackwise.model.shape import Quota, Shape
from rackwise.planner.problem import Problem
from rackwise.planner.search.repair import repaired_sets
from rackwise.planner.search.topic_bidding import bid_for_places
from rackwise.planner.search.topic_program import solve_topic_program
from rackwise.planner.topic_bands import TopicBands
from rackwise.policy.planned import after
from rackwise.policy.sets import choices
from tests.support.seeds import seeds


def planned(shape, partitions, goal, policy=None):
    cluster = shapes.cluster(shape, partitions)
    proposal = rackwise.plan(cluster, Request(balance=goal), policy=policy)
    return proposal, after(proposal.plan, cluster)


def topics_are_even(cluster, brokers):
    counts = Counter((p.topic, b) for p in cluster.partitions for b in p.replicas)
    by_topic = [[counts[topic.name, b] for b in brokers] for topic in cluster.topics]
    return all(max(each) - min(each) <= 1 for each in by_topic)


@pytest.mark.parametrize("seed", seeds(10))
@pytest.mark.parametrize("largest", [3, 2**40])
def test_each_partition_gets_its_cheapest_legal_set(seed, largest):
    rng, brokers = Random(seed), range(1, 10)
    racks = [Quota(frozenset(brokers[n::3]), 1, 2, "racks") for n in range(3)]
    feeds = [Quota(frozenset(brokers[n::2]), 0, 3, "feeds") for n in range(2)]
    shape = Shape(rng.randint(3, 5), frozenset(brokers), (*racks, *feeds))
    graph, legal = choices(shape), list(filter(shape.admits, combinations(brokers, shape.factor)))
    costs = [{b: rng.randint(-largest, largest) for b in brokers} for _ in range(20)]
    lines, totals = graph.cheapest_of_each(np.array([[cost[b] for cost in costs] for b in graph.brokers]))
    for cost, chosen, total in zip(costs, lines, totals, strict=True):
        assert tuple(sorted(graph.brokers[n] for n in chosen)) == graph.cheapest(cost)
        assert total == min(sum(cost[b] for b in replicas) for replicas in legal)


@pytest.mark.slow
def test_topics_are_evened_near_the_bound_where_labels_cut_across_racks(tmp_path):
    shape, path = shapes.SHAPES["cross-label"], tmp_path / "policy.json"
    path.write_text(json.dumps(shapes.policy(shape)))
    proposal, cluster = planned(shape, 1000, "topic", rackwise.read_policy(path))
    assert topics_are_even(cluster, range(1, 61))
    for partition in cluster.partitions:
        assert len({b % 3 for b in partition.replicas}) == len({b % 4 for b in partition.replicas}) == 3
    assert proposal.lower_bound <= proposal.moves <= 1.06 * proposal.lower_bound


@pytest.mark.parametrize("seed", seeds(3))
def test_the_bound_from_bidding_is_just_below_the_optimum(seed):
    shape = shapes.Shape(old_brokers=9, new_brokers=2, racks=4, factors=(2, 3, 5), partitions_per_topic=8)
    problem = Problem(shapes.cluster(shape, 64, seed), Request(balance="topic"), None)
    bands = TopicBands(problem)
    _, bound = bid_for_places(bands, repaired_sets(problem), np.ones(8, np.bool_))
    optimum = solve_topic_program(bands).moves
    assert 0.85 * optimum <= bound <= optimum


@pytest.mark.slow
def test_disks_are_evened_near_the_bound_when_each_partition_is_offered_only_some_brokers():
    shape = shapes.Shape(old_brokers=390, new_brokers=30, factors=(3, 4), topic_size_sigma=0.3)
    proposal, cluster = planned(shape, 6000, "storage")
    assert not any(broker.bytes.outside for broker in proposal.brokers)
    assert proposal.bytes_lower_bound <= proposal.bytes <= 1.05 * proposal.bytes_lower_bound
    for partition in cluster.partitions:
        assert len(set(partition.replicas)) == len(partition.replicas)
        assert len({b % 3 for b in partition.replicas}) == 3


def test_a_large_plan_says_why_it_is_far_over_its_bound():
    def says_so(name):
        proposal, _ = planned(shapes.SHAPES[name], 4000, "topic")
        return any("over its lower bound. It does not reach its goal" in note for note in proposal.notes)

    assert says_so("nearly-full")
    assert not says_so("plain")
