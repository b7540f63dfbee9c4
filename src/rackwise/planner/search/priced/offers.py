"""Which brokers a partition is offered, in a cluster with too many to weigh them all for every partition.

Promise: a partition is always offered the brokers that it is on, so a legal one always has a choice. One that must be
repaired is offered every broker. So is every partition when a bound is proved, or when disks are near `--max-disk`.

Method: the brokers of each cell are dealt into panels in order of their load, so that every panel is like the whole
cluster. Each partition belongs to one panel, by a hash of its number.

Cost: a pass takes partitions times about `_PANEL` brokers, however many there are.
"""

from typing import NamedTuple

import numpy as np

from rackwise.model.table import NONE, Floats, Ints
from rackwise.planner.search.priced.task import Task
from rackwise.planner.search.sampling import scramble

_PANEL = 64  # brokers
_FEWEST_BROKERS, _FEWEST_ROWS = 400, 5000  # in a task that has panels
_FEWEST_FROM_CELL = 3  # in a panel; a cell that is too small for that is offered whole


class Panel(NamedTuple):
    number: int
    of: int


class Offer(NamedTuple):
    """The lines of a block's matrices. Most stand for one broker, and an own line for another broker in each row."""

    brokers: Ints  # for each line, or NONE for an own line
    cells: list[slice]  # the lines of each
    own_lines: Ints
    own_brokers: Ints  # for each own line and row, or NONE


def has_panels(task: Task) -> bool:
    large = task.brokers >= _FEWEST_BROKERS and int(task.free.sum()) >= _FEWEST_ROWS
    return large and not any(load.is_ceiling for load in task.loads)


def levelled(prices: Floats) -> Floats:
    """Prices for the bound, in which the brokers that draw load most all draw it alike.

    Each panel's prices are a little off, in its own way. Offered every broker, all partitions would take the few that
    are off the most, and the bound would be far too low.
    """
    found = prices.copy()
    for line in found:
        if len(drawing := line[line < line.min() / 2]):
            np.maximum(line, np.quantile(drawing, 0.75), out=line)
    return found


def panels(task: Task, rows: Ints) -> tuple[Ints, int]:
    """The panel of each of these rows, or NONE for one that is offered every broker; and how many panels there are."""
    problem, count = task.problem, task.brokers // _PANEL
    if not has_panels(task):
        return np.full(len(rows), NONE), 1
    stays_put = np.sort(task.start[rows], axis=1) == np.sort(problem.origin[rows], axis=1)
    return np.where(stays_put.all(axis=1), (scramble(rows, 3) * count).astype(np.int64), NONE), count


def offer(task: Task, rows: Ints, cells: list[Ints], panel: Panel | None) -> Offer:
    origin, factor = task.problem.origin[rows], task.start.shape[1]
    brokers: list[int] = []
    lines, own_brokers = [], [np.zeros((0, len(rows)), np.int64)]
    for cell in cells:
        first, shared = len(brokers), cell
        if panel and len(cell) >= panel.of * max(factor, _FEWEST_FROM_CELL):
            shared = cell[np.argsort(task.fullness[cell], kind="stable")][panel.number :: panel.of]
            left_out = np.zeros(task.brokers + 1, np.bool_)
            left_out[cell], left_out[shared] = True, False
            homes = np.sort(np.where(left_out[origin], origin, NONE), axis=1).T
            own_brokers.append(homes[(homes != NONE).any(axis=1)])
            brokers += [NONE] * len(own_brokers[-1])
        brokers += shared.tolist()
        lines.append(slice(first, len(brokers)))
    return Offer(np.array(brokers), lines, np.flatnonzero(np.array(brokers) == NONE), np.concatenate(own_brokers))
