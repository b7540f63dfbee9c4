"""What no plan can beat.

Promise: no plan that ends inside the bands makes fewer moves, or copies fewer bytes, than these bounds. They are
computed from the problem, the bands and a search's prices, so a search cannot flatter itself.

Method: for any prices at all, such a plan makes at least this many moves: the sum over partitions of the cheapest legal
set, where a new broker costs 1 and each broker's price is a discount, plus the sum over brokers of the price times the
load that it must take at the near edge of its band. Good prices only make the bound tight. The same holds for bytes,
with a price for each broker and measure, where a new broker costs the partition's size. Where there are no prices, what
the brokers must gain or shed is counted, and the same goes for their disks. Under --smallest-first, the bound on bytes
is for plans that make no more moves.

Cost: a few passes over the partitions; for bytes, over the partitions times the brokers.
"""

from dataclasses import replace
from math import ceil

import numpy as np

from rackwise.model.request import Goal
from rackwise.model.table import NONE, Floats, Ints
from rackwise.planner.disk_space import UNLIMITED
from rackwise.planner.measures import DISK, Bands, load_of, priced_measures
from rackwise.planner.problem import Problem
from rackwise.planner.replica_sets import not_in, per_broker, replicas_in
from rackwise.planner.search.cycle_cancelling import BytePrices
from rackwise.planner.search.legal_sets import cheapest_sets
from rackwise.planner.search.priced.block import blocks
from rackwise.planner.search.priced.offers import has_panels, levelled
from rackwise.planner.search.priced.task import Task
from rackwise.planner.solution import Solution

_TIGHT = 1.003  # times the bound by counting: for a plan that copies no more, prices could add next to nothing
_LOOSE = 1.02  # times the bound from prices: for a plan that copies more, other prices are worth a try


def record_bounds(solution: Solution) -> None:
    """Bands that the plan misses are first widened to where it ends, so the bounds are for plans that do as well."""
    problem, prices, brokers = solution.problem, solution.prices, len(solution.problem.index)
    bounds = [solution.lower_bound, int(solution.forced.sum())]
    all_legal = not solution.unrepaired.any()
    if solution.replica_bands and all_legal:
        reached = solution.replica_bands.widened_to(per_broker(solution.sets, brokers))
        if prices.any():
            bounds.append(bound_from_prices(problem, reached, prices))
        if not prices.any() or solution.remainder or not np.array_equal(reached, solution.replica_bands):
            bounds.append(bound_by_counting(problem, reached, np.ones_like(problem.size), solution.repaired))
    solution.lower_bound = max(bounds)
    if problem.evens_bytes:
        solution.bytes_lower_bound = _least_bytes(solution) if all_legal else int(solution.forced @ problem.size)
    elif solution.byte_prices and not (solution.remainder or solution.changed_for_disks):
        least = _least_bytes_in_as_few_moves(solution, solution.byte_prices)
        # Of a plan that copies something, a bound of 0 B says nothing, and would be shown in place of the one on moves.
        if least or not problem.size[not_in(solution.sets, problem.origin).any(axis=1)].any():
            solution.bytes_lower_bound = least
    if problem.is_about_log_dirs and solution.dirs is not None:
        solution.bytes_lower_bound = max(solution.bytes_lower_bound or 0, _least_for_disks(solution, solution.dirs))


def _least_for_disks(solution: Solution, dirs: Ints) -> int:
    """Whatever a disk lacks is copied to it, and whatever it sheds is copied somewhere or dropped.

    Where the goal keeps a broker's replicas on it, what its disks shed is copied to that same broker.
    """
    problem, layout, size = solution.problem, solution.problem.layout, solution.problem.size
    before, after = (per_broker(each, len(layout.dirs), size) for each in (problem.origin_dirs, dirs))
    shed = layout.per_disk(np.maximum(before - after, 0) * layout.removed)
    lacking = np.zeros_like(shed)
    if solution.disk_bands:
        reached = solution.disk_bands.widened_to(layout.per_disk(after))
        shed = np.maximum(shed, layout.logs_before - reached.high)
        lacking = np.maximum(reached.low - layout.logs_before, 0)
    dropped = int(np.maximum(replicas_in(problem.origin) - problem.final_factor, 0) @ size)
    shed, lacking = (per_broker(layout.broker[:, None], len(problem.index), each) for each in (shed, lacking))
    may_leave = np.where(problem.illegal[:, None] | not_in(problem.origin, solution.sets), problem.origin, NONE)
    within = shed * ((per_broker(may_leave, len(shed)) == 0) & (Goal.NONE in problem.goals))
    return max(
        int(np.maximum(lacking, within).sum()), int(shed.sum()) - dropped, int(solution.forced @ size + within.sum())
    )


def _least_bytes(solution: Solution) -> int:
    problem = solution.problem
    least = int(solution.forced @ problem.size)
    if disks := solution.bands.get(DISK):
        reached = disks.widened_to(load_of(problem, DISK, solution.sets))
        least = max(least, bound_by_counting(problem, reached, problem.size, solution.repaired))
    copied = int(replicas_in(np.where(not_in(solution.sets, problem.origin), solution.sets, NONE)) @ problem.size)
    if solution.priced and copied > least * _TIGHT:
        task, prices = solution.priced
        # The search may have aimed at narrower bands than the goal's. Any further load is the ceilings.
        loads = [
            load._replace(bands=solution.bands[m])
            for load, m in zip(task.loads, priced_measures(problem), strict=False)
        ]
        task = replace(task, loads=[*loads, *task.loads[len(loads) :]])
        least = max(least, bytes_from_prices(task, prices, solution.sets))
        if has_panels(task) and copied > least * _LOOSE:
            least = max(least, bytes_from_prices(task, levelled(prices), solution.sets))
    return least


def _least_bytes_in_as_few_moves(solution: Solution, prices: BytePrices) -> int:
    """A new broker costs the partition's size and the worth of a move. The worth of this plan's moves is taken off."""
    problem, (discount, copy_cost, shift) = solution.problem, prices
    assert solution.replica_bands, "the goal is count"
    reached = solution.replica_bands.widened_to(per_broker(solution.sets, len(discount)))
    near_edge = np.where(discount > 0, reached.low, reached.high) - problem.fixed_replicas
    rows = np.flatnonzero(problem.movable)
    sets, costs = cheapest_sets(problem, rows, -discount, -discount[problem.origin[rows]] - copy_cost[rows, None])
    least = sum((costs + replicas_in(sets) * copy_cost[rows]).tolist())
    least += sum(price * load for price, load in zip(discount.tolist(), near_edge.tolist(), strict=True))
    worth_of_move = int((copy_cost - (problem.size >> shift)).max(initial=0))
    return max(int(least - worth_of_move * solution.costs[0]) << shift, int(solution.forced @ problem.size))


def bytes_from_prices(task: Task, prices: Floats, sets: Ints) -> int:
    """The fewest bytes that bring every load as near its band as these sets do, as far as these prices prove it."""
    problem, fixed, cost = task.problem, ~task.free, task.problem.size / task.cost_unit
    reached = [load.bands.widened_to(load.on_brokers(sets)) for load in task.loads]
    # A disk that is past its ceiling may stay there, as long as nothing is copied to it.
    reached = [
        bands.widened_to(load.on_brokers(problem.origin)) if load.is_ceiling else bands
        for load, bands in zip(task.loads, reached, strict=True)
    ]
    low, _, high = np.array(reached).transpose(1, 0, 2)
    prices = np.where((prices > 0) & (high > UNLIMITED // 2), 0, prices)  # a broker without a share has no high edge
    priced_edges = (
        prices * (np.where(prices > 0, high, low) - task.load_of(task.start[fixed], fixed)) / task.unit[:, None]
    )
    free = blocks(task, np.flatnonzero(task.free), every_broker=True)
    cheapest = [block.least_costs(prices, cost).sum() for _, block in free]
    rounding = 1e-11 * (np.abs(priced_edges).sum() + np.abs(cheapest).sum())
    return ceil(float(sum(cheapest) - priced_edges.sum() - rounding) * task.cost_unit)


def bound_from_prices(problem: Problem, bands: Bands, prices: Ints) -> int:
    """The fewest moves that bring replica counts into these bands, as far as these prices prove it."""
    near_edge = np.where(prices > 0, bands.low, bands.high) - problem.fixed_replicas
    rows, repeats = _distinct_rows(problem, prices)
    _, costs = cheapest_sets(problem, rows, 1 - prices, -prices[problem.origin[rows]])
    return int(costs @ repeats) + sum(int(price) * int(load) for price, load in zip(prices, near_edge, strict=True))


def _distinct_rows(problem: Problem, prices: Ints) -> tuple[Ints, Ints]:
    """One of each group of movable rows that shapes and prices do not tell apart, and the size of its group."""
    rows = np.flatnonzero(problem.movable)
    kinds = np.append(np.unique(problem.rules.cell + prices * len(prices), return_inverse=True)[1] + 1, 0)
    key, base = problem.shape[rows].astype(np.int64), int(kinds.max()) + 1
    for column in problem.origin.T:
        if int(key.max(initial=0)) * base > 2**62:  # one more digit would overflow
            key = np.unique(key, return_inverse=True)[1]
        key = key * base + kinds[column[rows]]
    if key.max(initial=0) > 4 * len(key):  # too sparse to count in an array
        key = np.unique(key, return_inverse=True)[1]
    repeats = np.bincount(key)
    example = np.zeros(len(repeats), np.int64)
    example[key] = rows
    return example[repeats > 0], repeats[repeats > 0]


def bound_by_counting(problem: Problem, bands: Bands, weight: Ints, legal: Ints) -> int:
    """The least weight that must be copied to reach these bands, if a replica of row n weighs `weight[n]`.

    Whatever a broker lacks is copied to it, and whatever one sheds is copied somewhere or dropped. `legal` is any legal
    set for each row, and tells how much is dropped or added by a change of factor.
    """
    load = per_broker(problem.origin, len(problem.index), weight)
    most = np.where(problem.available, bands.high, per_broker(problem.fixed_sets, len(load), weight))
    growth = int((((legal != NONE).sum(axis=1) - (problem.origin != NONE).sum(axis=1)) * weight).sum())
    return max(int(np.maximum(bands.low - load, 0).sum()), int(np.maximum(load - most, 0).sum()) + growth)
