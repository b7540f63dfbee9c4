"""`--max-disk`: no plan copies bytes to a disk that would end above its ceiling.

Promise: a plan that would do so is replaced by one that does not, or else refused. Any other plan is left as it is.

Method: the priced search runs with the ceilings as one more measure, which comes before all others. A disk that is past
its ceiling already may stay so if nothing is copied to it, or else take copies and end below. The likelier of the two
is tried first. Where the goal has no bands that the search knows, only the partitions that overflow are placed again,
and others only if that is not enough. This is not exact.

Cost: up to four priced searches, and only for a plan that needs them.
"""

from dataclasses import replace

import numpy as np

from rackwise.model import words
from rackwise.model.errors import Refused
from rackwise.model.request import Goal
from rackwise.model.table import Bools, Ints, any_in_row
from rackwise.planner.disk_space import UNLIMITED
from rackwise.planner.explain.room import lacking_by_rack
from rackwise.planner.goals.loads import COUNTS_FIRST, carry_out, task_for
from rackwise.planner.measures import DISK, Bands
from rackwise.planner.problem import Problem
from rackwise.planner.replica_sets import not_in
from rackwise.planner.search.assignment import Assignment
from rackwise.planner.search.priced.task import Load, Task
from rackwise.planner.solution import Solution

_PRIORITY = 100


def keep_to_max_disk(solution: Solution, plan: Assignment) -> Assignment:
    """The plan itself, if no disk overflows."""
    if not plan.overflow().any():
        return plan
    problem, disks, shares = solution.problem, solution.disks, solution.bands.get(DISK)
    if problem.substituted[problem.movable].all():  # there is nothing to choose
        raise _refusal(problem, plan)
    too_full = disks.logs_before > disks.ceiling
    for task in _tasks(solution, plan):
        closed = too_full & (shares.high > disks.ceiling) if shares else too_full
        for _ in range(2):
            plan = _without_optional_overflow(
                solution, carry_out(solution, _within_ceilings(solution, task, closed)), task.start
            )
            if not (overflowing := plan.overflow() > 0).any():
                return plan
            if not (overflowing & too_full).any():
                break
            closed = closed ^ (overflowing & too_full)
    raise _refusal(problem, plan)


def _tasks(solution: Solution, plan: Assignment) -> list[Task]:
    problem, counts = solution.problem, solution.replica_bands
    if solution.priced:
        return [solution.priced[0]]
    loads = [Load(np.ones_like(problem.size), False, counts, COUNTS_FIRST)] if counts else []
    if Goal.COUNT in problem.goals:
        return [task_for(solution, loads, solution.repaired)]
    task, is_copy = task_for(solution, [], plan.sets), not_in(plan.sets, problem.origin)
    overflowing = any_in_row(is_copy & np.append(plan.overflow() > 0, False)[plan.sets]) & (problem.size > 0)
    return [
        replace(task, free=overflowing),
        replace(task, free=overflowing | task.free & (problem.illegal | ~any_in_row(is_copy))),
    ]


def _within_ceilings(solution: Solution, task: Task, closed: Bools) -> Task:
    most = np.where(closed, UNLIMITED, np.maximum(solution.disks.ceiling, 0))
    ceilings = Load(solution.problem.size, False, Bands(np.zeros_like(most), most, most), _PRIORITY, is_ceiling=True)
    return replace(task, loads=[*task.loads, ceilings], closed=closed)


def _without_optional_overflow(solution: Solution, plan: Assignment, start: Ints) -> Assignment:
    """The search only charges for an overflow. If one is left, rows go back to their start, smallest first."""
    while (overflow := plan.overflow()).any():
        sets, optional = plan.sets.copy(), not_in(plan.sets, start) & not_in(plan.sets, plan.origin)
        for broker in np.flatnonzero(overflow).tolist():
            rows = np.flatnonzero(any_in_row(optional & (plan.sets == broker)) & (plan.size > 0))
            rows = rows[np.argsort(plan.size[rows], kind="stable")]
            rows = rows[: np.searchsorted(np.cumsum(plan.size[rows]), overflow[broker]) + 1]
            sets[rows] = start[rows]
        if np.array_equal(sets, plan.sets):
            break
        plan = solution.assignment(sets)
    return plan


def _refusal(problem: Problem, assignment: Assignment) -> Refused:
    """It names the first broker that overflows, the largest partition that must go there, and all that is lacking."""
    overflow = assignment.overflow()
    broker = int(np.flatnonzero(overflow)[0])
    copies = (assignment.sets == broker) & not_in(assignment.sets, assignment.origin)
    row = int(np.where(copies.any(axis=1) & problem.illegal, assignment.size + 1, 0).argmax())
    rest, way_out = "no other broker that may take it has room", "Add a broker"
    if broker in problem.replacements.successor:
        rest, way_out = "--replace names it as the successor", "Choose a larger successor"
    return Refused(
        f"Found no legal plan for {problem.table.row(row).id}: broker {problem.table.brokers[broker]} would pass "
        f"--max-disk {problem.request.max_disk:g}% by {words.size(int(overflow[broker]))}, and {rest}. "
        f"Room is lacking for {lacking_by_rack(problem, overflow)}. {way_out}, free some space, or raise --max-disk."
    )
