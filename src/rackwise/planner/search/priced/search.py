"""The steps of the priced search."""

from typing import NamedTuple

import numpy as np

from rackwise.model.table import Floats, Ints
from rackwise.planner.search.priced.giants import giant_rows, keeping_apart, making_way
from rackwise.planner.search.priced.mending import mend
from rackwise.planner.search.priced.prices import Prices, find_prices
from rackwise.planner.search.priced.rounding import rounded
from rackwise.planner.search.priced.task import WORTH_OF_BAND, Score, Task


class Found(NamedTuple):
    sets: Ints  # with the leader first, if the task has leaders, and otherwise in no order
    prices: Floats  # for the bound


def search(task: Task) -> Found:
    """A start that meets every band, or can come little nearer, is left as it is. So planning again gives nothing."""
    if (giants := giant_rows(task)).any():
        task = making_way(task, search(keeping_apart(task)).sets)
    rows, load = np.flatnonzero(task.free & task.amounts.any(axis=0)), task.load_of(task.start)
    no_prices = np.zeros(load.shape)
    if not len(rows) or not (task.miss(load).any() or task.closed.any()):
        return Found(task.start, no_prices)
    if len(ordinary := rows[~giants[rows]]):
        prices = find_prices(task, ordinary)
        sets = rounded(task, ordinary, prices)
    else:
        prices, sets = Prices(no_prices, 1, no_prices, 0, copies_nothing=False), task.start.copy()
    score = mend(task, sets, rows, prices)
    at_start = task.score(load, task.cost_of(task.start[rows], rows))
    return Found(sets if _is_worth_it(task, load, at_start, score) else task.start, prices.cold)


def _is_worth_it(task: Task, load: Ints, at_start: Score, found: Score) -> bool:
    """A plan that still misses a band must gain a tolerance of one share, unless the start misses what comes first."""
    comes_first = [each.priority > 1 for each in task.loads]
    if not found.misses or task.closed.any() or task.miss(load)[comes_first].any():
        return found < at_start
    return found.total + WORTH_OF_BAND * task.problem.request.tolerance / 100 < at_start.total
