"""`--max-moves` and `--max-bytes`: the most useful part of a plan that fits.

Promise: the budget is kept, and every set that is written is legal, since a partition changes whole or not at all.

Method: repairs come first, starting with the partitions that have the fewest in-sync replicas. The other changes are
ranked by how much nearer they bring their brokers to where the whole plan ends, for each part of the budget that they
use. The choice is greedy, not exact.

Cost: a few sorts of the changed partitions, and a loop over them.
"""

import numpy as np

from rackwise.model.proposal import Remainder
from rackwise.model.table import NONE, Bools, Floats, Ints, any_in_row
from rackwise.planner.disk_space import UNLIMITED
from rackwise.planner.log_dirs.copy_budget import drained_in_place
from rackwise.planner.problem import Problem
from rackwise.planner.replica_sets import not_in, per_broker
from rackwise.planner.solution import Solution


def keep_to_budget(solution: Solution) -> None:
    """Cut the plan short if it does not fit, and record what is left for another time."""
    problem = solution.problem
    if problem.request.max_moves is None and problem.request.max_bytes is None:
        return
    whole, part = solution.sets, _part_that_fits(solution)
    solution.postponed = any_in_row(part != whole)
    if solution.postponed.any():
        solution.sets, moves_left = part, _moves(problem, whole) - _moves(problem, part)
        unrepaired = solution.unrepaired
        solution.remainder = Remainder(int(moves_left.sum()), int(moves_left @ problem.size), int(unrepaired.sum()))
        solution.forced[unrepaired] = 0


def _moves(problem: Problem, sets: Ints) -> Ints:
    return np.asarray(not_in(sets, problem.origin).sum(axis=1))


def _part_that_fits(solution: Solution) -> Ints:
    problem, sets = solution.problem, solution.sets
    if not _rows_left_out(solution, sets).any():
        return sets
    # Not all of it fits, so a repair goes without the moves for balance that came with it.
    more_than_repaired = problem.illegal & (_moves(problem, sets) > _moves(problem, solution.repaired))
    sets = np.where(more_than_repaired[:, None], solution.repaired, sets)
    return np.where(_rows_left_out(solution, sets)[:, None], problem.origin, sets)


def _rows_left_out(solution: Solution, sets: Ints) -> Bools:
    problem, request, ceiling = solution.problem, solution.problem.request, solution.disks.ceiling
    moves_left = UNLIMITED if request.max_moves is None else request.max_moves
    bytes_left = UNLIMITED if request.max_bytes is None else request.max_bytes
    rows = np.flatnonzero(any_in_row(sets != problem.origin))
    origin, final, size = problem.origin[rows], sets[rows], problem.size[rows]
    takers, givers = np.where(not_in(final, origin), final, NONE), np.where(not_in(origin, final), origin, NONE)
    moves = (takers != NONE).sum(axis=1)
    part_of_budget = np.maximum(moves / max(moves_left, 1), moves * size / max(bytes_left, 1))
    fragile = problem.fragile[rows]
    cheapest_first = np.lexsort((fragile, part_of_budget))
    if solution.priced:  # leaders are chosen again afterwards, so only what every replica carries counts
        task = solution.priced[0]
        weights = [
            (load.amount[rows], unit) for load, unit in zip(task.loads, task.unit, strict=True) if not load.leader_only
        ]
    else:
        weights = [(np.ones_like(size), 1)]
    benefit = sum(_benefit(takers, givers, each, cheapest_first, len(ceiling)) / unit**2 for each, unit in weights)
    worth = benefit / np.maximum(part_of_budget, 1e-100)
    redundancy = np.where(problem.illegal[rows], problem.table.in_sync[rows].sum(axis=1), UNLIMITED)

    # A drain comes after repairs, and before any move for balance that does not serve it.
    for_drains = 0
    if problem.removed_dirs and request.max_bytes is not None:
        for_drains = int(drained_in_place(problem, sets) @ problem.size)
        redundancy = np.minimum(redundancy, UNLIMITED - any_in_row(problem.drained[rows] & (givers != NONE)))

    left_out = np.zeros(len(sets), np.bool_)
    for n in np.lexsort((fragile, -worth, redundancy)).tolist():
        count, copied = int(moves[n]), int(moves[n] * size[n])
        if count <= moves_left and copied <= max(bytes_left - (for_drains if redundancy[n] == UNLIMITED else 0), 0):
            moves_left, bytes_left = moves_left - count, bytes_left - copied
        else:
            left_out[rows[n]] = True
    # A disk may have had room only because of a move that is now left out.
    while True:
        stored = per_broker(np.where(left_out[:, None], problem.origin, sets), len(ceiling), problem.size)
        overfilling = any_in_row(np.append(stored > ceiling, False)[takers]) & (size > 0) & ~left_out[rows]
        if not overfilling.any():
            return left_out
        left_out[rows[overfilling]] = True


def _benefit(takers: Ints, givers: Ints, weight: Ints, order: Ints, brokers: int) -> Floats:
    """How much each change, if they are made in this order, lowers the squared distances from the whole plan's end."""
    net_gain = per_broker(takers, brokers, weight) - per_broker(givers, brokers, weight)
    benefit = np.zeros(len(weight))
    for side, sign in ((takers, 1), (givers, -1)):
        which, column = np.nonzero(side[order] != NONE)
        by_broker = np.argsort(side[order[which], column], kind="stable")
        changes = order[which[by_broker]]
        broker, amount = side[changes, column[by_broker]], weight[changes].astype(np.float64)
        earlier = np.cumsum(amount) - amount
        earlier -= earlier[np.searchsorted(broker, broker)]  # what the same broker's earlier changes add up to
        np.add.at(benefit, changes, amount * (sign * net_gain[broker] - earlier - amount / 2))
    return benefit
