"""The cheapest legal set of many partitions at once, when each has a discount on the brokers that it is on now.

Promise: each set is exactly the cheapest for its partition.

Method: where quotas nest, the legal sets are the bases of a matroid. Start from the cheapest set without discounts,
then grant them one at a time: each calls for one swap at most, with the most costly broker that can make way. Shapes
whose quotas cross are solved as shortest paths, by `policy.sets.Choices`.

Cost: as many passes over the partitions as the square of the largest factor, where quotas nest. Where they cross,
partitions times brokers.
"""

import numpy as np

from rackwise.model.table import NONE, Ints
from rackwise.planner.problem import Problem
from rackwise.policy.sets import cheapest, choices


def cheapest_sets(problem: Problem, rows: Ints, cost: Ints, home_cost: Ints) -> tuple[Ints, Ints]:
    """The sets of these rows, and what each costs.

    A broker costs `cost[broker]`, except in a row whose origin has it: there it has the lower `home_cost` of its slot.
    """
    shapes, index, shape, origin = problem.shapes, problem.index, problem.shape[rows], problem.origin[rows]
    cost_by_id = dict(zip(index, cost.tolist(), strict=True))
    undiscounted = np.full((len(shapes), origin.shape[1]), NONE, np.int32)
    for n in np.flatnonzero(np.bincount(shape, minlength=len(shapes))).tolist():
        undiscounted[n, : shapes[n].factor] = [index[b] for b in cheapest(shapes[n], cost_by_id) or ()]
    sets = undiscounted[shape]
    costs = np.where(sets == NONE, 0, cost[sets])
    for home, discounted in zip(origin.T, home_cost.T, strict=True):
        costs = np.where((sets == home[:, None]) & (sets != NONE), discounted[:, None], costs)
        columns = list(sets.T)
        savings = [
            np.where((old != NONE) & problem.rules.permit(shape, columns, old, home), old_cost - discounted, 0)
            for old, old_cost in zip(columns, costs.T, strict=True)
        ]
        better = np.flatnonzero(np.max(savings, axis=0) > 0)
        slot = np.argmax(savings, axis=0)[better]
        sets[better, slot], costs[better, slot] = home[better], discounted[better]
    totals = costs.sum(axis=1)

    for n, each in enumerate(shapes):
        if not each.nested:
            graph, crossing = choices(each), np.flatnonzero(shape == n)
            brokers = np.array([index[b] for b in graph.brokers])
            for first in range(0, len(crossing), graph.at_once):
                part = crossing[first : first + graph.at_once]
                own_costs = np.tile(np.append(cost, 0)[:, None], len(part))  # the last line is for NONE
                own_costs[origin[part].T, np.arange(len(part))] = home_cost[part].T
                lines, totals[part] = graph.cheapest_of_each(own_costs[brokers])
                sets[part, : each.factor] = np.sort(brokers[lines], axis=1)
    return sets, totals
