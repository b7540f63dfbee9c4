"""From prices to whole replica sets.

Promise: every set is legal, and is one that the split plan makes use of. The loads end near those of the split plan.

Method: each partition draws a choice by its chances, which is right on average. While the rows are more than a sample,
half of them draw, and prices are found again for the rest, which so make up for luck and for the sample's error.
The last rows draw several choices each. Heaviest first, each keeps the one that best meets the bands.

Cost: one pass over the partitions times the brokers, and a short search for prices after each stage.
"""

import numpy as np

from rackwise.model.table import NONE, Floats, Ints
from rackwise.planner.search.priced.block import blocks
from rackwise.planner.search.priced.prices import Market, Prices, sample_size
from rackwise.planner.search.priced.task import Task
from rackwise.planner.search.sampling import scramble

_PASSES = 8  # in each later search for prices
_HEAVY = 0.02  # of a share
_DRAWS = 8  # of each row in the last stage
_BATCHES = 20  # the rows that choose at once are at most one in so many of those that have chosen
_THRIFT = 0.002  # what a copy adds to the squared misses, for each share that it costs


def rounded(task: Task, rows: Ints, prices: Prices) -> Ints:
    """The task's start, with a choice drawn for each of these rows."""
    sets, load, values = task.start.copy(), task.load_of(task.start), prices.warm
    most = sample_size(task)
    # Light rows draw in no order, so that those which are left are like the whole. Heavy ones wait for the last stage.
    rows = rows[
        np.argsort(scramble(rows, 0) + (task.weight[rows] > _HEAVY) * task.weight[rows] / _HEAVY, kind="stable")
    ]
    while len(rows) > most:
        stage, rows = np.split(rows, [min(len(rows) // 2, len(rows) - most)])
        stage.sort()
        sets[stage] = _draws(task, stage, values, prices.temperature, 1)[0]
        load += task.load_of(sets[stage], stage) - task.load_of(task.start[stage], stage)
        values = Market(task, rows, load).clear(values, prices.temperature, _PASSES)
    rows = rows[np.argsort(-task.weight[rows], kind="stable")]
    draws = _draws(task, rows, values, prices.temperature, _DRAWS)
    sets[rows] = _balanced(task, rows, draws, load - task.load_of(task.start[rows], rows))
    return sets


def _draws(task: Task, rows: Ints, prices: Floats, temperature: float, times: int) -> Ints:
    """So many sets for each row."""
    found = np.empty((times, *task.start[rows].shape), task.start.dtype)
    for positions, block in blocks(task, rows):
        block.heat(temperature)
        found[:, positions] = block.draws(prices, times)
    return found


def _balanced(task: Task, rows: Ints, draws: Ints, other_load: Ints) -> Ints:
    """One of each row's draws. Until its turn comes, a row counts with the mean of them."""
    total = other_load + sum(task.load_of(sets, rows) for sets in draws) / len(draws)
    load = np.pad(total / task.unit[:, None], ((0, 0), (0, 1)))  # the last column is for NONE
    low, high = (np.pad(edge, ((0, 0), (0, 1))) for edge in task.edges)
    chosen, undecided = draws[0].copy(), np.flatnonzero((draws != draws[0]).any(axis=(0, 2)))
    done = 0
    while done < len(undecided):
        batch = undecided[done : done + max(1, task.brokers // 8, done // _BATCHES)]
        done += len(batch)
        # For each measure, row, draw and slot: the broker, and what the row would add to it.
        brokers = draws[:, batch].transpose(1, 0, 2)
        carries = (brokers != NONE) & (~task.leader_only[:, None, None, None] | (np.arange(brokers.shape[2]) == 0))
        adds = task.amounts[:, rows[batch], None, None] * carries
        same = brokers[:, :, :, None, None] == brokers[:, None, None]
        mean = np.einsum("ndsek,mnek->mnds", same, adds) / len(draws)
        without, edges = load[:, brokers] - mean, (low[:, brokers], high[:, brokers])
        harm = _squared_miss(without + adds, *edges) - _squared_miss(without, *edges)
        best = (harm.sum(axis=(0, 3)) + _THRIFT * task.costs_of(brokers, rows[batch, None])).argmin(axis=1)
        chosen[batch] = brokers[np.arange(len(batch)), best]
        share = (np.arange(len(draws)) == best[:, None]) - 1 / len(draws)
        for each, added in zip(load, adds, strict=True):
            np.add.at(each, brokers, added * share[:, :, None])
    return np.asarray(chosen)


def _squared_miss(load: Floats, low: Floats, high: Floats) -> Floats:
    return np.asarray(np.maximum(np.maximum(load - high, low - load), 0) ** 2)
