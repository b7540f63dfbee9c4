"""Where every search starts: each partition at a legal set with as few new replicas as can be."""

import numpy as np

from rackwise.model.table import NONE, Bools, Ints, any_in_row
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


def worth_keeping(problem: Problem, sets: Ints) -> Bools | None:
    """Where a factor falls: the slots of the leader, and of in-sync replicas that a lagging one could displace."""
    table = problem.table
    rows = np.flatnonzero(problem.illegal)
    rows = rows[(sets[rows] != NONE).sum(axis=1) < table.present[rows].sum(axis=1)]
    if not len(rows):
        return None
    lagging = any_in_row(table.present[rows] & ~table.in_sync[rows])[:, None]
    dear = table.in_sync[rows] & lagging | (table.replicas[rows] == table.leader[rows, None])
    pinned = np.zeros(sets.shape, np.bool_)
    pinned[rows] = ~absent(sets[rows], np.where(dear, table.replicas[rows], NONE))
    return pinned


def _scattered(problem: Problem, shape: Ints, origin: Ints, sets: Ints) -> Ints:
    """New replicas all start on the same few brokers. Deal them round the rack, so that each topic is spread."""
    rules, load = problem.rules, per_broker(problem.origin, len(problem.index))
    group = 2 * problem.rack + problem.available
    order, sizes = np.lexsort((load, group)), np.bincount(group)
    first = np.cumsum(sizes) - sizes
    for column, new in enumerate(absent(sets, origin).T):
        rows = np.flatnonzero(new)
        rows = rows[np.argsort(group[sets[rows, column]], kind="stable")]
        rack = group[sets[rows, column]]
        turn = ranks(rack) + column
        for attempt in range(_TRIES):
            old, taker = sets[rows, column], order[first[rack] + (turn + attempt) % sizes[rack]]
            legal = rules.permit(shape[rows], list(sets[rows].T), old, taker) & (old != NONE)
            sets[rows[legal], column] = taker[legal]
            left = ~legal & (taker != old)
            rows, rack, turn = rows[left], rack[left], turn[left]
    return sets
