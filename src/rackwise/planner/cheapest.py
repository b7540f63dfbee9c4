"""The cheapest legal set of many partitions at once, when each has a discount on the brokers that it is on now.

Where quotas nest, the legal sets are the bases of a matroid. Start from the cheapest set without discounts, then grant
them one at a time: each calls for one swap at most, with the dearest broker that can make way. That is exact, in
`width` squared passes. Shapes whose quotas cross are solved one distinct partition at a time.
"""

from collections.abc import Mapping, Sequence

import numpy as np

from rackwise.model.shape import Shape
from rackwise.model.table import NONE, Ints
from rackwise.planner.layout import Rules, absent
from rackwise.policy.sets import cheapest


def cheapest_sets(
    rules: Rules, shapes: Sequence[Shape], index: Mapping[int, int], shape: Ints, origin: Ints, cost: Ints, own: Ints
) -> tuple[Ints, Ints]:
    """The sets and their costs. A broker costs `cost[b]`, or the lower `own[row, n]` if it is `origin[row, n]`."""
    plain = dict(zip(index, cost.tolist(), strict=True))
    templates = np.full((len(shapes), origin.shape[1]), NONE, np.int32)
    for n in np.flatnonzero(np.bincount(shape, minlength=len(shapes))).tolist():
        templates[n, : shapes[n].factor] = [index[b] for b in cheapest(shapes[n], plain) or ()]
    sets = templates[shape]
    costs = np.where(sets == NONE, 0, cost[sets])
    everyone = np.arange(len(sets))
    for home, discounted in zip(origin.T, own.T, strict=True):
        costs = np.where((sets == home[:, None]) & (sets != NONE), discounted[:, None], costs)
        columns = list(sets.T)
        savings = [
            np.where((old != NONE) & rules.permit(shape, columns, old, home), price - discounted, 0)
            for old, price in zip(columns, costs.T, strict=True)
        ]
        best, better = np.argmax(savings, axis=0), np.max(savings, axis=0) > 0
        sets[everyone[better], best[better]] = home[better]
        costs[everyone[better], best[better]] = discounted[better]
    totals = costs.sum(axis=1)

    ids, solved = list(index), {}
    for row in np.flatnonzero(np.array([not each.nested for each in shapes], np.bool_)[shape]).tolist():
        key = int(shape[row]), origin[row].tobytes(), own[row].tobytes()
        if key not in solved:
            prices = plain | {ids[b]: int(n) for b, n in zip(origin[row], own[row], strict=True) if b != NONE}
            best_set = cheapest(shapes[key[0]], prices) or ()
            solved[key] = [index[b] for b in best_set], sum(prices[b] for b in best_set)
        sets[row, : shapes[key[0]].factor], totals[row] = solved[key]
    return sets, totals


def aligned(origin: Ints, sets: Ints) -> Ints:
    """The same sets, with each broker that stays in its old order, and a new one in the place of one that left."""
    kept = np.where(absent(origin, sets), NONE, origin)
    new = absent(sets, origin)
    free = kept == NONE
    kept[free & (free.cumsum(axis=1) <= new.sum(axis=1)[:, None])] = sets[new]
    return np.take_along_axis(kept, np.argsort(kept == NONE, axis=1, kind="stable"), axis=1)
