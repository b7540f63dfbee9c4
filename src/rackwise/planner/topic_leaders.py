"""How many partitions of each topic each broker should lead: the topic's mean by weight, rounded either way."""

import numpy as np

from rackwise.model.table import NONE, Bools, Ints, any_in_row
from rackwise.planner.problem import Problem


class TopicLeaders:
    """A cell is a topic and a broker that could lead some of it. Each slot of the candidates is in one.

    The mean is over the topic's cells. A topic in which no leader can change has none.
    """

    cells: Ints  # for each slot of the candidates, or NONE
    topic: Ints  # for each cell, as are the rest
    broker: Ints
    fixed: Ints  # the leaders of partitions that have no candidate
    low: Ints
    high: Ints

    def __init__(self, problem: Problem, candidates: Ints, firsts: Ints, sharing: Bools) -> None:
        """`firsts` has the leader of each row that has no candidate."""
        topic, brokers, present = problem.table.topic, len(sharing), candidates != NONE
        keys, number = np.unique((topic[:, None] * brokers + candidates)[present], return_inverse=True)
        self.cells = np.full(candidates.shape, NONE, np.int32)
        self.cells[present] = number
        self.topic, self.broker = np.divmod(keys, brokers)
        fixed = np.sort((topic * brokers + firsts)[~any_in_row(present)])
        self.fixed = np.searchsorted(fixed, keys, "right") - np.searchsorted(fixed, keys)
        self._candidates = candidates

        shares = sharing[self.broker]
        weight, topics = problem.weight[self.broker] * shares, len(problem.table.topics)
        total = np.bincount(topic[any_in_row(np.append(sharing, False)[candidates])], minlength=topics)
        total += np.bincount(self.topic, self.fixed * shares, topics).astype(np.int64)
        whole = np.maximum(np.bincount(self.topic, weight, topics).astype(np.int64), 1)[self.topic]
        self.low = total[self.topic] * weight // whole
        self.high = np.where(shares, -(-total[self.topic] * weight // whole), len(topic))

    def cell_of(self, leaders: Ints) -> Ints:
        """For each row, the cell of this leader, or NONE if it has no candidate."""
        found = np.full(len(leaders), NONE, np.int32)
        for cells, candidates in zip(self.cells.T, self._candidates.T, strict=True):
            np.copyto(found, cells, where=candidates == leaders)
        return found

    def counts(self, leaders: Ints) -> Ints:
        cells = self.cell_of(leaders)
        return np.asarray(self.fixed + np.bincount(cells[cells != NONE], minlength=len(self.fixed)))

    def miss(self, leaders: Ints) -> Ints:
        """For each cell, how far these leaders leave it outside its band."""
        counts = self.counts(leaders)
        return np.asarray(np.abs(counts - np.clip(counts, self.low, self.high)))

    def step(self, cells: Ints | slice, count: Ints) -> Ints:
        return step_cost(count, self.low[cells], self.high[cells])


def step_cost(load: Ints, low: Ints, high: Ints) -> Ints:
    """What one more than this load adds to the squared distance outside a band."""
    return np.where(load < low, 2 * (load - low) + 1, np.where(load >= high, 2 * (load - high) + 1, 0))
