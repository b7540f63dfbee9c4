"""Why each move of a plan is made."""

import numpy as np

from rackwise.model.proposal import MoveReason
from rackwise.model.table import NONE, Bools, Ints
from rackwise.planner.problem import Problem
from rackwise.planner.replica_sets import not_in
from rackwise.planner.solution import Solution
from rackwise.policy.placement import shape_from_rules
from rackwise.policy.sets import admitted
from rackwise.policy.survival import in_force


def moves_by_reason(solution: Solution, rows: Ints) -> dict[MoveReason, Ints]:
    """For each of these rows, how many of its moves each reason accounts for. The first that fits is taken."""
    problem, table = solution.problem, solution.problem.table
    origin, sets, unexplained = problem.origin[rows], solution.sets[rows], solution.forced[rows]
    counted: dict[MoveReason, Ints] = {}
    if unexplained.any():
        diskless = problem.wanted_but_diskless
        at_most: dict[MoveReason, Ints] = {
            "removed log dir": _driven_out_by_drain(problem, rows),
            "retired broker": np.append(~problem.available & ~diskless, False)[origin].sum(axis=1),
            "failed log dir": (table.offline[rows] | np.append(diskless, False)[table.replicas[rows]]).sum(axis=1),
            "factor": np.maximum((sets != NONE).sum(axis=1) - (origin != NONE).sum(axis=1), 0),
            "policy": np.where(_breaks_policy(problem, rows), unexplained, 0),
            "rack rule": unexplained,
        }
        for reason, limit in at_most.items():
            counted[reason] = np.minimum(unexplained, limit)
            unexplained = unexplained - counted[reason]
    spilled = solution.spilled[rows]
    counted["removed log dir"] = counted.get("removed log dir", 0) + spilled
    return counted | {"balance": not_in(sets, origin).sum(axis=1) - solution.forced[rows] - spilled}


def _driven_out_by_drain(problem: Problem, rows: Ints) -> Ints:
    """How many replicas of each row have no other log dir of their broker to go to, however much room there is."""
    leaving = problem.among(problem.request.leaving) | problem.retired
    named = problem.among(each.broker for each in problem.removed_dirs) & ~leaving
    closed = np.append(named & (problem.removed | problem.cordoned), False)[problem.table.target[rows]]
    return np.asarray((closed | problem.stranded[rows] & ~problem.table.offline[rows]).sum(axis=1))


def _breaks_policy(problem: Problem, rows: Ints) -> Bools:
    """For each of these rows: whether its origin breaks a rule of the policy, leaving the rack rule aside."""
    kinds, table = problem.placement.kinds, problem.table
    breaks = np.zeros(len(rows), np.bool_)
    if not any(kinds.duties):
        return breaks
    kind_of, factor_of = kinds.of_topic[table.topic[rows]], table.present[rows].sum(axis=1)
    for kind, factor in set(zip(kind_of.tolist(), factor_of.tolist(), strict=True)):
        alike = (kind_of == kind) & (factor_of == factor)
        brokers = frozenset(problem.index)
        shape = shape_from_rules(in_force(kinds.duties[kind], factor, brokers), factor, brokers)
        breaks[alike] = ~admitted(shape, problem.origin[rows[alike]], table.brokers) if shape else True
    return breaks
