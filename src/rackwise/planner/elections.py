"""The partitions that a plan lists unchanged, so that `apply` hands them to their preferred leaders."""

import numpy as np

from rackwise.model.request import Goal
from rackwise.model.table import NONE, Bools
from rackwise.planner.leader_rules import eligible_brokers
from rackwise.planner.problem import Problem


def awaiting_election(problem: Problem, left_alone: Bools) -> Bools:
    """Of the rows that the plan leaves alone, those that their in-sync preferred leader is not leading.

    None is taken from a broker that is meant to lead and given to one that is not. Under `none`, only those are listed
    that a demoted broker leads.
    """
    table, eligible = problem.table, eligible_brokers(problem)
    acting, preferred = table.leader, table.replicas[:, 0]
    rows = np.flatnonzero((acting != preferred) & (acting != NONE) & problem.selected & left_alone)
    wanted = table.in_sync[rows, 0] & ~table.moving[rows] & ~table.copying[rows]
    if Goal.NONE in problem.goals:
        wanted &= problem.demoted[acting[rows]] & eligible[preferred[rows]]
    else:
        wanted &= eligible[preferred[rows]] | ~eligible[acting[rows]]
    found = np.zeros(len(table), np.bool_)
    found[rows[wanted]] = True
    return found
