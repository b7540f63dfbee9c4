"""Shortest paths over the graph of brokers. Every search that looks for a path or a cycle does it here.

Promise: after n rounds, each node's distance is the least over paths of up to n edges from a start. Costs may be
negative. Of equally short ways into a node, the earliest found is kept, so the answer is the same on every run.

Method: Bellman-Ford, relaxing all edges out of the nodes that came nearer in the last round at once. When every edge
costs the same, the rounds are the layers of a breadth-first search.

Cost: a round takes the number of those nodes times the number of all nodes.
"""

from collections.abc import Callable, Iterator

import numpy as np

from rackwise.model.table import Bools, Ints

NO_EDGE = 2**60  # the cost of an edge that does not exist


class ShortestPaths:
    def __init__(self, costs_from: Callable[[Ints], Ints], nodes: int, starts: Ints, limit: int = NO_EDGE) -> None:
        """`costs_from` gives the rows of the cost matrix for some nodes. Only paths shorter than `limit` count."""
        self._costs_from, self._frontier = costs_from, starts
        self.distance = np.full(nodes, limit, np.int64)
        self.distance[starts] = 0
        self.previous = np.arange(nodes)  # a node that no path has improved on is its own

    def rounds(self) -> Iterator[Bools]:
        """Advance round by round until nothing improves, and yield the nodes that each round brought nearer."""
        while len(frontier := self._frontier):
            through = self.distance[frontier, None] + self._costs_from(frontier)
            nearest = through.min(axis=0)
            nearer = nearest < self.distance
            self._frontier = np.flatnonzero(nearer)
            self.distance[nearer] = nearest[nearer]
            self.previous[nearer] = frontier[through[:, nearer].argmin(axis=0)]
            yield nearer

    def finish(self) -> Bools:
        """Run all rounds, and return the nodes that a path leads to. There must be no negative cycle."""
        reached = np.zeros(len(self.distance), np.bool_)
        for nearer in self.rounds():
            reached |= nearer
        return reached

    def cycles(self) -> list[list[int]]:
        """The cycles among the paths so far, each of which has a negative cost. A cycle ends with its first node."""
        far_back = self.previous
        for _ in range(len(far_back).bit_length()):  # each doubles the steps back, which end at a start or on a cycle
            far_back = far_back[far_back]
        on_cycles, cycles = set(far_back[self.previous[far_back] != far_back].tolist()), []
        while on_cycles:
            cycle = [min(on_cycles)]
            while len(cycle) == 1 or cycle[-1] != cycle[0]:
                cycle.append(int(self.previous[cycle[-1]]))
            on_cycles -= set(cycle)
            cycles.append(cycle[::-1])
        return cycles


def fewest_hops(capacity: Ints, starts: Bools) -> ShortestPaths:
    """Paths over the edges that have some capacity, each of which counts as 1."""
    return ShortestPaths(lambda nodes: np.where(capacity[nodes], 1, NO_EDGE), len(capacity), np.flatnonzero(starts))


def negative_cycles(cost: Ints) -> list[list[int]]:
    """Some cycles of negative cost that share no node; none only if there is none."""
    paths = ShortestPaths(cost.__getitem__, len(cost), starts=np.arange(len(cost)))
    for _ in paths.rounds():
        if cycles := paths.cycles():
            return cycles
    return []
