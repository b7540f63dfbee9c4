"""`--balance storage`, `traffic`, and any several goals: every measure in its band, copying few bytes.

Promise: the plan is legal, and is reported beside a bound that no plan can beat. Evening such loads is bin packing, so
the search is not exact.

Method: the measures that the goal names, and the rules on who may lead, become a task for `search.priced`.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from rackwise.model.request import Goal
from rackwise.model.table import NONE, Bools, Ints, any_in_row
from rackwise.planner.bounds import bound_by_counting
from rackwise.planner.leader_rules import (
    eligible_brokers,
    lagging_replicas,
    leader_candidates,
    reorderable_rows,
    with_leaders_first,
)
from rackwise.planner.log_dirs.exchange import exchanged
from rackwise.planner.log_dirs.shares import with_leeway_for_disks
from rackwise.planner.measures import DISK, REPLICAS, Bands, bands_of, priced_measures
from rackwise.planner.replica_sets import in_order_of, led_by
from rackwise.planner.search.assignment import Assignment
from rackwise.planner.search.priced.search import search
from rackwise.planner.search.priced.task import Load, Task
from rackwise.planner.solution import Solution

COUNTS_FIRST = 4  # the priority of replica counts, which can always be met by themselves


def balance(solution: Solution) -> Assignment:
    problem, loads = solution.problem, []
    for measure in priced_measures(problem):
        solution.bands[measure] = bands = solution.bands.get(measure) or bands_of(problem, measure)
        amount = measure.amount(problem.table, problem.final_factor)
        if measure is DISK and Goal.LOG_DIRS in problem.goals:
            bands = with_leeway_for_disks(problem, bands, solution.disks.logs_before)
        loads.append(Load(amount, measure.leader_only, bands, COUNTS_FIRST if measure is REPLICAS else 1))
    return carry_out(solution, task_for(solution, loads, solution.repaired))


def carry_out(solution: Solution, task: Task) -> Assignment:
    """Where the goal is the fewest bytes, the search's prices are kept for the bound."""
    sets, prices = search(task)
    if solution.problem.evens_bytes:
        solution.priced = task, prices
    return solution.assignment(in_plan_order(task, sets))


def leaving_alone(solution: Solution, rows: Bools) -> Assignment:
    """The last search again, with these rows kept where they start."""
    assert solution.priced, "a search has run"
    task = replace(solution.priced[0], free=solution.priced[0].free & ~rows)
    return solution.assignment(in_plan_order(task, search(task).sets))


def shed_from_fullest_disks(solution: Solution) -> None:
    assert solution.priced, "a search has run"
    problem, task, ceiling = solution.problem, solution.priced[0], solution.disks.ceiling
    ceilings = Load(problem.size, False, Bands(np.zeros_like(ceiling), ceiling, ceiling), is_ceiling=True)
    solution.sets = in_plan_order(task, exchanged(problem, solution.sets, [*task.loads, ceilings]))


def choose_leaders_again(solution: Solution) -> None:
    """For a plan that a budget or a full log dir changed, whose leaders were chosen for moves now given up."""
    assert solution.priced, "a search has run"
    problem = solution.problem
    task = task_for(solution, solution.priced[0].loads, in_order_of(problem.origin, solution.sets))
    loads = [load for load in task.loads if load.leader_only]
    task = replace(task, loads=loads, pinned=np.ones_like(task.pinned))
    solution.sets = in_plan_order(task, search(task).sets)


def task_for(solution: Solution, loads: Sequence[Load], start: Ints) -> Task:
    problem = solution.problem
    free, barred = problem.movable, np.full((len(start), 1), NONE)
    leads = np.tile(eligible_brokers(problem) & problem.available, (len(problem.shapes) + 1, 1))
    if Goal.TRAFFIC in problem.goals:
        candidates = leader_candidates(problem, start, reorderable_rows(problem) & ~solution.unrepaired)
        free = any_in_row(candidates != NONE) & (problem.movable | ~problem.unmeasured)
        barred = np.hstack([np.where(candidates == NONE, start, NONE), lagging_replicas(problem)])
        start = with_leaders_first(problem, start, candidates)
        for n, shape in enumerate(problem.shapes):
            leads[n] &= problem.among(shape.leaders or shape.allowed)
    price_of_copy = problem.size if problem.evens_bytes else np.ones_like(problem.size)
    bands = solution.bands.get(DISK if problem.evens_bytes else REPLICAS)
    return Task(
        problem=problem,
        loads=loads,
        price_of_copy=price_of_copy,
        bound=bound_by_counting(problem, bands, price_of_copy, solution.repaired) if bands else 0,
        start=start,
        free=free,
        pinned=~problem.movable,
        leads=leads,
        barred=barred,
        # For storage alone, `spare_min_isr` searches again without them.
        avoided=problem.fragile & (solution.forced == 0) & (Goal.TRAFFIC in problem.goals or not problem.evens_bytes),
        closed=np.zeros_like(problem.available),
    )


def in_plan_order(task: Task, sets: Ints) -> Ints:
    """Brokers that stay keep their order, and the leader that the search chose goes first."""
    origin, ordered = task.problem.origin, sets.copy()
    rows = np.flatnonzero(any_in_row(sets != origin))
    ordered[rows] = in_order_of(origin[rows], sets[rows])
    return led_by(ordered, sets[:, 0]) if task.has_leaders else ordered
