"""From a problem to replica sets. Every goal takes the same steps, and differs only in its search."""

import numpy as np

from rackwise.model.errors import BadInput, Refused
from rackwise.model.request import Goal
from rackwise.model.table import NONE
from rackwise.planner.bounds import record_bounds
from rackwise.planner.goals import count, loads, none, topic
from rackwise.planner.goals.budget import keep_to_budget
from rackwise.planner.goals.in_rack import served_in_rack
from rackwise.planner.goals.leaders import order_leaders
from rackwise.planner.goals.log_dirs import choose_log_dirs
from rackwise.planner.goals.max_disk import keep_to_max_disk
from rackwise.planner.goals.new_replicas import trade_new_replicas
from rackwise.planner.goals.spare_min_isr import spare_fragile_partitions
from rackwise.planner.measures import REPLICAS, bands_around, shares_of
from rackwise.planner.places import put_in_places
from rackwise.planner.problem import Problem
from rackwise.planner.replica_sets import carried_over
from rackwise.planner.search.assignment import Assignment
from rackwise.planner.search.repair import repaired_sets
from rackwise.planner.solution import Solution


def solve(problem: Problem) -> Solution:
    _require_log_dirs(problem)
    _require_sizes(problem)
    solution = Solution(problem, repaired_sets(problem))
    if Goal.COUNT in problem.goals:
        solution.replica_shares = shares_of(problem, REPLICAS)
        solution.bands[REPLICAS] = bands_around(solution.replica_shares, problem.index, problem.request.tolerance)
    found = _search(solution)
    assignment = keep_to_max_disk(solution, found)
    solution.changed_for_disks = assignment is not found
    solution.sets = spare_fragile_partitions(solution, assignment)
    if problem.evens_bytes and problem.is_about_log_dirs:
        loads.shed_from_fullest_disks(solution)
    _arrange(solution)
    if (served := served_in_rack(solution)) is None:
        return _finish(solution)
    preferred = solution.with_sets(served)
    _arrange(preferred)
    return _better_finished(solution, preferred)


def _arrange(solution: Solution) -> None:
    """Where each new replica stands in its list, and which broker takes it."""
    if Goal.TRAFFIC not in solution.problem.goals:  # where the search has put the lists in order
        put_in_places(solution.problem, solution.sets)
    trade_new_replicas(solution)


def _better_finished(plain: Solution, preferred: Solution) -> Solution:
    """Leaders and log dirs are chosen after brokers. If they fare worse in the `preferred` plan, it is given up."""
    try:
        _finish(preferred)
    except Refused:
        return _finish(plain)
    # What a budget lets through is a greedy part of either plan, and is short of its bands anyway.
    if preferred.remainder or not (any(preferred.shortfalls) or plain.problem.is_about_log_dirs):
        return preferred
    try:
        _finish(plain)
    except Refused:
        return preferred
    pairs = zip((*preferred.shortfalls, *preferred.costs), (*plain.shortfalls, *plain.costs), strict=True)
    return preferred if all(ours <= theirs for ours, theirs in pairs) else plain


def _finish(solution: Solution) -> Solution:
    """The steps after brokers are chosen."""
    problem = solution.problem
    keep_to_budget(solution)
    changed_for_dirs = problem.has_log_dirs and choose_log_dirs(solution)
    unordered = solution.sets
    if solution.changed_for_disks or changed_for_dirs or solution.remainder or solution.uneven_topics:
        topic.recount_uneven(solution)
    if Goal.TRAFFIC not in problem.goals:
        order_leaders(solution)
    elif solution.remainder or changed_for_dirs:
        loads.choose_leaders_again(solution)
    if solution.dirs is not None:
        solution.dirs = carried_over(solution.dirs, unordered, solution.sets)
    record_bounds(solution)
    return solution


def _search(solution: Solution) -> Assignment:
    goals = solution.problem.goals
    if Goal.TOPIC in goals:
        return topic.balance(solution)
    if solution.problem.evens_bytes:
        return loads.balance(solution)
    if Goal.COUNT in goals:
        return count.balance(solution)
    return none.balance(solution)


def _require_log_dirs(problem: Problem) -> None:
    if not problem.is_about_log_dirs:
        return
    layout, flag = problem.layout, "--remove-log-dir" if problem.removed_dirs else f"--balance {problem.request.goal}"
    asked = (
        layout.broker
        if Goal.LOG_DIRS in problem.goals
        else np.intersect1d(layout.broker, layout.dir_broker[layout.removed])
    )
    slots = np.isin(problem.table.target, asked) & ~problem.table.offline
    if not layout.dirs:
        missing = "each broker's log dirs"
    elif slots.any() and (layout.origin[slots] == NONE).all():
        missing = "the log dir of each replica"
    else:
        return
    raise BadInput(
        f"{flag} needs {missing}, and none is known. Use a snapshot from `rackwise snapshot`, or add the output of "
        "kafka-log-dirs as another --snapshot."
    )


def _require_sizes(problem: Problem) -> None:
    request = problem.request
    if problem.evens_bytes or Goal.LOG_DIRS in problem.goals:
        flag = f"--balance {request.goal}"
    elif request.smallest_first:
        flag = "--smallest-first"
    elif request.max_bytes is not None:
        flag = "--max-bytes"
    else:
        return
    if (unknown := (problem.table.size == NONE) & problem.movable).any():
        partition = problem.table.row(int(unknown.argmax()))
        raise BadInput(
            f"{flag} needs the size of every partition, and that of {partition.id} is unknown. "
            "Use a snapshot from `rackwise snapshot`, or add the output of kafka-log-dirs as another --snapshot."
        )
