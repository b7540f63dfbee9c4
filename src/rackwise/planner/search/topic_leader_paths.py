"""Leaders that are even within each topic, for any number of partitions.

Promise: `even_by_topic` leaves each topic exactly as near its bands as reordering can. It changes few leaders, but not
always the fewest. `TopicKeepingNetwork` then lets the totals be mended without making any topic less even.

Method: topics do not bear on each other, so all are evened at once. First, leaders go in bulk straight from fuller
cells to emptier ones. Then each cell learns the emptiest that it can reach by a chain of changes, and chains that share
no cell are carried out, until none gains anything.

Cost: some tens of passes over the partitions of the topics that are still uneven.
"""

import numpy as np

from rackwise.model.table import NONE, Ints
from rackwise.planner.search.leader_network import LeaderNetwork
from rackwise.planner.search.sampling import rank_in_group, scramble
from rackwise.planner.topic_leaders import TopicLeaders

_EVERY = slice(None)


def even_by_topic(topics: TopicLeaders, leaders: Ints) -> Ints:
    at, counts, salt = topics.cell_of(leaders), topics.counts(leaders), 0
    rows = np.flatnonzero(at != NONE)
    while len(rows):
        salt += 1
        row, column = np.nonzero((topics.cells[rows] != NONE) & (topics.cells[rows] != at[rows, None]))
        row, target = rows[row], topics.cells[rows[row], column]
        topic = topics.topic[target]
        # A topic looks for chains only once it has no direct change left to make.
        moved, to = _direct(topics, counts, row, at[row], target, salt)
        idle = np.bincount(topics.topic[to], minlength=topics.topic[-1] + 1)[topic] == 0
        chained, onto = _chains(topics, counts, row[idle], at[row[idle]], target[idle])
        moved, to = np.append(moved, chained), np.append(to, onto)
        counts += np.bincount(to, minlength=len(counts)) - np.bincount(at[moved], minlength=len(counts))
        at[moved] = to
        rows = rows[np.isin(topics.topic[at[rows]], topics.topic[to])]
    return np.where(at == NONE, leaders, topics.broker[at]).astype(leaders.dtype)


def _direct(topics: TopicLeaders, counts: Ints, row: Ints, source: Ints, target: Ints, salt: int) -> tuple[Ints, Ints]:
    """Of these ways for a row to change its cell, many that gain even if all the others are taken too."""
    cost, gain = topics.step(_EVERY, counts), topics.step(_EVERY, counts - 1)
    ways = np.flatnonzero(cost[target] < gain[source])
    ways = ways[np.argsort(cost[target[ways]] - gain[source[ways]] + scramble(ways, salt), kind="stable")]
    ways = ways[np.sort(np.unique(row[ways], return_index=True)[1])]
    row, source, target = row[ways], source[ways], target[ways]
    gains = topics.step(target, counts[target] + _turn(target)) < topics.step(
        source, counts[source] - 1 - _turn(source)
    )
    return row[gains], target[gains]


def _turn(cells: Ints) -> Ints:
    """For each, how many equal ones come before it."""
    order, turn = np.argsort(cells, kind="stable"), np.zeros(len(cells), np.int64)
    turn[order] = rank_in_group(cells[order])
    return turn


def _chains(topics: TopicLeaders, counts: Ints, row: Ints, source: Ints, target: Ints) -> tuple[Ints, Ints]:
    """The changes along chains that gain, with one chain at most into each cell."""
    cost, gain = topics.step(_EVERY, counts), topics.step(_EVERY, counts - 1)
    way, end = np.full(len(counts), NONE), np.arange(len(counts))  # for each cell: its first change, and where it leads
    while len(better := np.flatnonzero(cost[target] < cost[source])):
        better = better[np.argsort(cost[target[better]], kind="stable")]
        cells, first = np.unique(source[better], return_index=True)
        way[cells] = better[first]
        cost[cells], end[cells] = cost[target[way[cells]]], end[target[way[cells]]]
    starts = np.flatnonzero((way != NONE) & (cost < gain))
    starts = starts[np.argsort(-gain[starts], kind="stable")]
    cells, taken = starts[np.unique(end[starts], return_index=True)[1]], [way[:0]]
    while len(cells):
        taken.append(way[cells])
        cells = target[taken[-1]]
        cells = cells[way[cells] != NONE]
    ways = np.concatenate(taken)
    return row[ways], target[ways]


class TopicKeepingNetwork(LeaderNetwork):
    """It admits only the changes that leave their topic as even. A leader that has left its home changes at no cost."""

    def __init__(self, topics: TopicLeaders, candidates: Ints, home: Ints, leaders: Ints, brokers: int) -> None:
        super().__init__(candidates, np.where(leaders == home, home, NONE), leaders, brokers)
        self.leader[:], self.load[:] = leaders, np.bincount(leaders, minlength=brokers)
        self._topics, self._counts = topics, topics.counts(leaders)

    def _admitted(self, giver: int, prices: Ints) -> tuple[Ints, Ints]:
        rows, takers = super()._admitted(giver, prices)
        source, target = self._cells(rows, giver), self._cells(rows, takers)
        free = self._topics.step(target, self._counts[target]) <= self._topics.step(source, self._counts[source] - 1)
        return rows[free], takers[free]

    def _hand_over(self, giver: int, rows: Ints, takers: Ints) -> Ints:
        """A second change in one topic might make it less even."""
        source, first = np.unique(self._cells(rows, giver), return_index=True)
        self._counts[source] -= 1
        self._counts[self._cells(rows[first], takers[first])] += 1
        return super()._hand_over(giver, rows[first], takers[first])

    def _cells(self, rows: Ints, brokers: Ints | int) -> Ints:
        column = (self.candidates[rows] == np.reshape(brokers, (-1, 1))).argmax(axis=1)
        return np.asarray(self._topics.cells[rows, column])
