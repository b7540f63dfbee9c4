"""The planner's one shortest-path routine, against Floyd-Warshall on small seeded graphs."""

from itertools import pairwise

import numpy as np
import pytest

from rackwise.planner.search.paths import NO_EDGE, ShortestPaths, fewest_hops, negative_cycles
from tests.support.seeds import seeds

NODES = 9


def random_costs(seed, least):
    rng = np.random.default_rng(seed)
    cost = np.where(rng.random((NODES, NODES)) < 0.25, rng.integers(least, 10, (NODES, NODES)), NO_EDGE)
    np.fill_diagonal(cost, NO_EDGE)
    return cost


def all_distances(cost):
    distance = np.where(cost == NO_EDGE, np.inf, cost)
    np.fill_diagonal(distance, 0)
    for via in range(NODES):
        distance = np.minimum(distance, distance[:, via, None] + distance[via])
    return distance


def length(cost, path):
    return sum(int(cost[edge]) for edge in pairwise(path))


@pytest.mark.parametrize("limit", [8, NO_EDGE])
@pytest.mark.parametrize("seed", seeds(20))
def test_every_node_nearer_than_the_limit_gets_a_shortest_path_from_some_start(seed, limit):
    cost = random_costs(seed, 0)
    expected = all_distances(cost)[:2].min(axis=0)
    paths = ShortestPaths(cost.__getitem__, NODES, np.array([0, 1]), limit)
    reached = np.flatnonzero(paths.finish()).tolist()
    assert reached == [node for node in range(2, NODES) if expected[node] < limit]
    for node in reached:
        path = [node]
        while paths.previous[path[0]] != path[0]:
            path.insert(0, paths.previous[path[0]])
        assert path[0] in (0, 1) and path[-1] == node
        assert length(cost, path) == paths.distance[node] == expected[node]


@pytest.mark.parametrize("seed", seeds(20))
def test_counting_hops_gives_one_layer_a_round(seed):
    edges = random_costs(seed, 0) != NO_EDGE
    hops = all_distances(np.where(edges, 1, NO_EDGE))[0]
    layers = [layer.tolist() for layer in fewest_hops(edges * 7, np.arange(NODES) == 0).rounds() if layer.any()]
    assert layers == [(hops == n).tolist() for n in range(1, int(hops[hops < np.inf].max()) + 1)]


@pytest.mark.parametrize("seed", seeds(40))
def test_negative_cycles_are_found_just_when_there_is_one(seed):
    cost = random_costs(seed, -4)
    cycles = negative_cycles(cost)
    assert bool(cycles) == (all_distances(cost).diagonal() < 0).any()
    assert all(cycle[0] == cycle[-1] and length(cost, cycle) < 0 for cycle in cycles)
    nodes = [node for cycle in cycles for node in cycle[1:]]
    assert len(nodes) == len(set(nodes))
