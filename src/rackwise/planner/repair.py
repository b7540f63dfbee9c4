"""Where every search starts: each partition at a legal set with as few new replicas as can be."""

import numpy as np

from rackwise.model.table import NONE, Ints
from rackwise.planner.cheapest import aligned, cheapest_sets
from rackwise.planner.layout import absent, per_broker
from rackwise.planner.problem import Problem
from rackwise.planner.spread import ranks

_TRIES = 8


def repaired(problem: Problem) -> Ints:
    """Among equally short repairs, keep the leader, then in-sync replicas, then those earlier in the list."""
    sets, rows = problem.origin.copy(), np.flatnonzero(problem.illegal)
    if not len(rows):
        return sets
    table, origin, shape = problem.table, problem.origin[rows], problem.shape[rows]
    width = origin.shape[1]
    in_sync = np.pad(table.in_sync[rows], ((0, 0), (0, width - table.in_sync.shape[1])))
    liking = 2 * width * (origin == table.leader[rows, None]) + width * in_sync + np.arange(width)[::-1]
    cost = np.zeros(len(problem.index), np.int64)
    found, _ = cheapest_sets(
        problem.rules, problem.shapes, problem.index, shape, origin, cost, -liking - 4 * width * width
    )
    sets[rows] = aligned(origin, _scattered(problem, shape, origin, found))
    return sets


def _scattered(problem: Problem, shape: Ints, origin: Ints, sets: Ints) -> Ints:
    """New replicas all start on the same few brokers. Deal them round, so that each topic is spread."""
    rules, load = problem.rules, per_broker(problem.origin, len(problem.index))
    order = np.lexsort((load, rules.cell))
    first, sizes = np.searchsorted(rules.cell[order], np.arange(len(rules.delegates))), np.bincount(rules.cell)
    for column, new in enumerate(absent(sets, origin).T):
        rows = np.flatnonzero(new)
        rows = rows[np.argsort(rules.cell[sets[rows, column]], kind="stable")]
        cell = rules.cell[sets[rows, column]]
        turn = ranks(cell) + column
        for attempt in range(_TRIES):
            old, taker = sets[rows, column], order[first[cell] + (turn + attempt) % sizes[cell]]
            legal = rules.permit(shape[rows], list(sets[rows].T), old, taker) & (old != NONE)
            sets[rows[legal], column] = taker[legal]
            left = ~legal & (taker != old)
            rows, cell, turn = rows[left], cell[left], turn[left]
    return sets
