"""Partitions that are more than any broker's whole band, such as one with a very hot key.

The linear program would split such a giant among brokers, and plan the rest around what cannot be. So the giants are
placed first, apart from each other where they can be. The bands then make way: a giant's broker may carry it and little
else, and the others may fall short if too little is left for them.
"""

from dataclasses import replace

import numpy as np

from rackwise.model.table import Bools, Ints
from rackwise.planner.disk_space import UNLIMITED
from rackwise.planner.measures import Bands
from rackwise.planner.search.priced.task import Load, Task

_LEEWAY = 0.98  # of the load that is left, which is the most that the other brokers are asked for


def giant_rows(task: Task) -> Bools:
    return np.asarray(np.logical_or.reduce([_giants_of(task, load) for load in task.loads]))


def keeping_apart(task: Task) -> Task:
    """A task for the giants alone, in which no broker is to carry more of them than the largest."""
    loads = []
    for load in task.loads:
        amount = load.amount * _giants_of(task, load)
        most = np.full(task.brokers, amount.max())
        loads.append(load if load.is_ceiling else load._replace(amount=amount, bands=Bands(0 * most, most, most)))
    return replace(task, loads=loads, free=giant_rows(task))


def making_way(task: Task, start: Ints) -> Task:
    """The task from this start, with bands that allow for where it has the giants."""
    loads = []
    for load in task.loads:
        low, share, high = load.bands
        carried = load._replace(amount=load.amount * _giants_of(task, load)).on_brokers(start)
        hosts, others = carried > high, (carried <= high) & (high < UNLIMITED // 2)
        most = np.where(hosts, carried + (high - low) // 2, high)
        left = max(int(share[others].sum() - (most - share)[hosts].sum()), 0)
        kept = min(_LEEWAY * left / max(int(low[others].sum()), 1), 1) if hosts.any() else 1
        least = np.where(others, low - np.ceil(low * (1 - kept)).astype(np.int64), low)
        loads.append(load._replace(bands=Bands(least, share, most)))
    return replace(task, loads=loads, start=start)


def _giants_of(task: Task, load: Load) -> Bools:
    limited = load.bands.high[load.bands.high < UNLIMITED // 2]
    if load.is_ceiling or not len(limited):
        return np.zeros_like(task.free)
    return np.asarray(task.free & (load.amount > limited.max()))
