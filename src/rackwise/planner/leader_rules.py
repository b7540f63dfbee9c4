"""Which replicas may be made the preferred leader."""

import numpy as np

from rackwise.model.request import Goal
from rackwise.model.shape import Shape
from rackwise.model.table import NONE, Bools, Ints, any_in_row
from rackwise.planner.problem import Problem
from rackwise.planner.replica_sets import led_by, not_in, per_broker


def eligible_brokers(problem: Problem) -> Bools:
    """Those that are meant to lead. Another leads a partition only if none of these can."""
    return np.asarray(problem.table.alive & ~problem.removed & ~problem.demoted & ~problem.wanted_but_diskless)


def sharing_brokers(problem: Problem) -> Bools:
    """The eligible brokers that may hold a leader of some partition that can change. They alone have a band."""
    may_hold = problem.among(frozenset[int]().union(*map(possible_leaders, problem.shapes)))
    if (held := reorderable_rows(problem) & ~problem.movable).any():
        may_hold |= per_broker(problem.origin[held], len(may_hold)) > 0
    return np.asarray(may_hold & eligible_brokers(problem))


def possible_leaders(shape: Shape) -> frozenset[int]:
    return (shape.leaders or shape.allowed).difference(*(quota.brokers for quota in shape.quotas if not quota.most))


def reorderable_rows(problem: Problem) -> Bools:
    """The movable rows, and those that stay only because a broker is down or their traffic is unknown.

    Under `none`, a row that does not change, or only takes a successor, is reordered for a demotion alone.
    """
    table, free = problem.table, problem.movable & ~problem.substituted
    held = (problem.holds["down"] | problem.bystanders) & ~any_in_row(table.offline) | problem.substituted
    if problem.unmeasured.any():
        held |= problem.unmeasured & problem.selected & ~np.logical_or.reduce(list(problem.holds.values()))
    if Goal.NONE in problem.goals:
        demoted = np.append(problem.demoted, False)
        held &= demoted[problem.replacements.sets[:, 0]] | demoted[table.leader]
    return np.asarray(free | held)


def lagging_replicas(problem: Problem) -> Ints:
    """For each row, the brokers that are out of sync and not its preferred leader already, filled up with NONE."""
    table = problem.table
    lags = table.isr_known[:, None] & ~table.in_sync
    lags[:, 0] = False
    return np.where(lags, table.replicas, NONE)


def leader_candidates(problem: Problem, sets: Ints, reorderable: Bools) -> Ints:
    """The sets, with NONE for each replica that may not lead.

    A leader is live, and the policy allows it. It is in sync or preferred already, and then eligible, unless that
    would leave its partition none.
    """
    table, eligible = problem.table, eligible_brokers(problem)
    may_lead = (sets != NONE) & reorderable[:, None]
    if not table.alive.all():
        may_lead &= table.alive[sets]
    for shape, rows in problem.rows_by_shape.items():
        if shape.leaders is not None:
            may_lead[rows] &= np.append(problem.among(shape.leaders), False)[sets[rows]]
    if problem.placement.rulebook.demands:  # these rows have no shape that knows the rules, so each is asked alone
        for row in np.flatnonzero((~problem.movable | problem.substituted) & reorderable).tolist():
            for demand, covered in problem.placement.duties(table.row(row).topic):
                if covered and demand.leaders is not None:
                    may_lead[row] &= [b in demand.leaders for b in table.brokers[sets[row]].tolist()]
    if some_lag := (table.in_sync != table.present).any():
        may_lead = _narrowed(may_lead, not_in(sets, lagging_replicas(problem)))
    if not eligible.all():
        may_lead = _narrowed(may_lead, np.append(eligible, False)[sets])
    if some_lag and problem.demoted.any():
        # A demoted broker that stands in for a lagging preferred leader is relieved only by a new preferred leader.
        stands_in = np.append(problem.demoted, False)[table.leader] & table.isr_known & ~table.in_sync[:, 0]
        may_lead = _narrowed(may_lead, ~stands_in[:, None] | (sets != table.replicas[:, :1]))
    return np.where(may_lead, sets, NONE)


def _narrowed(may_lead: Bools, wanted: Bools) -> Bools:
    """A row that would be left with no candidate keeps its first."""
    preferred = may_lead & wanted
    left_with_none = np.flatnonzero(any_in_row(may_lead) & ~any_in_row(preferred))
    preferred[left_with_none, may_lead[left_with_none].argmax(axis=1)] = True
    return preferred


def with_leaders_first(problem: Problem, sets: Ints, candidates: Ints) -> Ints:
    """Each row is led as before if it may be, or else by its first candidate, if it has one."""
    leaders = sets[:, 0].copy()
    for column in candidates.T[::-1]:
        np.copyto(leaders, column, where=column != NONE)
    np.copyto(leaders, problem.origin[:, 0], where=any_in_row(candidates == problem.origin[:, :1]))
    return led_by(sets, leaders)
