"""What carrying out a plan takes: the bytes that cross racks, and the time. Both are what `apply --dry-run` finds."""

import numpy as np

from rackwise.model.copy_time import Copying, copy_time
from rackwise.model.crossing import Crossing, crossing_of_rows
from rackwise.model.moves import Limits
from rackwise.model.proposal import Forecast
from rackwise.model.table import NONE, Ints
from rackwise.planner.copy_sources import copy_sources
from rackwise.planner.log_dirs.naming import changes_dir
from rackwise.planner.problem import Problem
from rackwise.planner.replica_sets import not_in, replicas_in
from rackwise.planner.solution import Solution


def cross_rack(solution: Solution, rows: Ints) -> Crossing:
    """`rows` are those with a new replica."""
    problem = solution.problem
    return crossing_of_rows(problem.snapshot, rows, solution.sets[rows], copy_sources(problem, rows))


def forecast(solution: Solution, rows: Ints, limits: Limits) -> Forecast | None:
    """`rows` are those with a copy of either kind. None if there is none or no throttle, or if a size is unknown."""
    problem, table = solution.problem, solution.problem.table
    if not len(rows) or limits.throttle is None or (table.size[rows] == NONE).any():
        return None
    # The table's own column would read every partition.
    rates = np.array([NONE if p.bytes_in is None else p.bytes_in for p in table.rows(rows)], np.int64)
    if (rates > 0).any():
        order = _order_of_going(problem, rows)
        rows, rates = rows[order], rates[order]
    origin, sets = problem.origin[rows], solution.sets[rows]
    adding, between_dirs = np.where(not_in(sets, origin), sets, NONE), np.full((len(rows), 1), NONE)
    if solution.dirs is not None:
        between_dirs = np.where(changes_dir(problem, sets, solution.dirs[rows], rows), sets, NONE)
    copying = Copying(
        source=np.where(table.leader[rows] == NONE, origin[:, 0], table.leader[rows]),
        adding=adding,
        between_dirs=between_dirs,
        bytes=table.size[rows].astype(np.float64) * (replicas_in(adding) + replicas_in(between_dirs)),
        inflow=np.maximum(rates, 0).astype(np.float64),
        followers=replicas_in(origin) + replicas_in(adding) - 1,
    )
    needed, seconds = copy_time(copying, limits)
    return Forecast(
        throttle=limits.throttle,
        seconds=seconds,
        bytes_in=None if (rates == NONE).any() else int(rates.sum()),
        needed_throttle=needed,
    )


def _order_of_going(problem: Problem, rows: Ints) -> Ints:
    """As `apply` takes them: those with the fewest in-sync replicas to spare first, and then the largest."""
    table = problem.table
    spare = table.in_sync[rows].sum(axis=1) - np.clip(table.min_isr[rows], 1, replicas_in(problem.origin[rows]))
    return np.lexsort((-table.size[rows], spare))
