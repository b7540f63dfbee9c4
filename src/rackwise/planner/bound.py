"""What no plan can beat. Nothing here looks at the plan, so a search cannot flatter itself.

For any prices at all, a plan that ends inside the bands makes at least this many moves: the sum over partitions of the
cheapest legal set, where a new broker costs 1 and each broker's price is a discount, plus the sum over brokers of the
price times the load that it must take at the near edge of its band. Good prices only make the bound tight.
"""

import numpy as np

from rackwise.model.table import NONE, Ints
from rackwise.planner.cheapest import cheapest_sets
from rackwise.planner.layout import per_broker
from rackwise.planner.problem import Problem
from rackwise.planner.shares import Target


def fewest_moves(problem: Problem, target: Target, price: Ints) -> int:
    edge = np.where(price > 0, target.low, target.high) - problem.fixed
    rows, repeats = _distinct(problem, price)
    origin = problem.origin[rows]
    _, costs = cheapest_sets(
        problem.rules, problem.shapes, problem.index, problem.shape[rows], origin, 1 - price, -price[origin]
    )
    return int(costs @ repeats) + sum(int(p) * int(n) for p, n in zip(price, edge, strict=True))


def _distinct(problem: Problem, price: Ints) -> tuple[Ints, Ints]:
    """One of each group of partitions that shapes and prices do not tell apart, and the size of its group."""
    rows = np.flatnonzero(problem.free)
    kinds = np.append(np.unique(problem.rules.cell + price * len(price), return_inverse=True)[1] + 1, 0)
    key, base = problem.shape[rows].astype(np.int64), int(kinds.max()) + 1
    for column in problem.origin.T:
        if int(key.max(initial=0)) * base > 2**62:
            key = np.unique(key, return_inverse=True)[1]
        key = key * base + kinds[column[rows]]
    if key.max(initial=0) > 4 * len(key):
        key = np.unique(key, return_inverse=True)[1]
    repeats = np.bincount(key)
    example = np.zeros(len(repeats), np.int64)
    example[key] = rows
    return example[repeats > 0], repeats[repeats > 0]


def least_copied(problem: Problem, target: Target, weight: Ints, final: Ints) -> int:
    """By counting: whatever a broker lacks is copied to it, and whatever one sheds is copied somewhere or dropped.

    A replica of row n weighs `weight[n]`, and `final` is any legal set for each row.
    """
    load = per_broker(problem.origin, len(problem.index), weight)
    most = np.where(problem.available, target.high, per_broker(problem.held_sets, len(load), weight))
    growth = int((((final != NONE).sum(axis=1) - (problem.origin != NONE).sum(axis=1)) * weight).sum())
    return max(int(np.maximum(target.low - load, 0).sum()), int(np.maximum(load - most, 0).sum()) + growth)
