"""Preferred leaders under `--balance none`, where a leader changes only if it must.

Promise: a leader that may stay does. Where a factor falls and the preferred leader goes, the acting one comes first.
Otherwise a new replica that has taken the first place leads, or else any replica that may. Those choices leave the
leaders as even as they can.

Method: the flow for the evenest counts, over the partitions that have a choice.
"""

import numpy as np

from rackwise.model.table import NONE, Ints, any_in_row
from rackwise.planner.leader_rules import eligible_brokers
from rackwise.planner.places import could_stand_first
from rackwise.planner.problem import Problem
from rackwise.planner.replica_sets import led_by, replicas_in
from rackwise.planner.search.count_flow import make_evenest_by_weight
from rackwise.planner.search.leader_network import LeaderNetwork


def with_forced_leaders(problem: Problem, sets: Ints, candidates: Ints) -> Ints:
    may_stay = any_in_row(candidates == problem.origin[:, :1])
    stays = np.where(may_stay, problem.origin[:, 0], sets[:, 0])
    rows = np.flatnonzero(any_in_row(candidates != NONE) & ~may_stay)
    origin, chosen, candidates = problem.origin[rows], sets[rows], candidates[rows]
    falls = replicas_in(chosen) < replicas_in(origin)
    acting = falls[:, None] & (candidates == problem.table.leader[rows, None])
    in_first_place = could_stand_first(problem, origin, chosen)
    for wanted in (acting, in_first_place):
        narrowed = np.where(wanted, candidates, NONE)
        candidates = np.where(any_in_row(narrowed != NONE)[:, None], narrowed, candidates)

    network = LeaderNetwork(candidates, np.full(len(rows), NONE), chosen[:, 0], len(problem.index))
    network.load += np.bincount(np.delete(stays, rows), minlength=len(problem.index))
    if (replicas_in(candidates) > 1).any():
        make_evenest_by_weight(network, eligible_brokers(problem), problem.weight)

    # Two new replicas change places, so that the others keep theirs. Any other leader moves to the front.
    which, column = np.nonzero(in_first_place & (chosen == network.leader[:, None]))
    sets, stays[rows] = sets.copy(), network.leader
    sets[rows[which], column], sets[rows[which], 0] = chosen[which, 0], network.leader[which]
    return led_by(sets, stays)
