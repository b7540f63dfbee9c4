"""Among plans that are as good, the one that copies the fewest fragile partitions.

A partition is fragile when its factor is below its min ISR: `apply` must lower the topic's min ISR to give it a
replica.

Promise: what is found here takes the plan's place only if it makes no more moves and is as near its bands.

Method: for counts it is exact. The prices that prove a plan shortest also describe every other shortest plan: each
partition is at one of its cheapest sets, and each priced broker at the edge of its band. Among those, the fewest
fragile copies is a min-cost flow again, so the same search runs once more, with a move worth more than any difference
in the new prices. For topics, the linear program gives fragile copies a small extra cost. For storage, the search runs
again and leaves them alone. Where none of that helps, other partitions are substituted one for one. For
traffic, nothing is done here: the search itself charges a little more for a fragile copy.

Cost: at most a second search, and nothing for a plan that copies no fragile partition by choice.
"""

import numpy as np

from rackwise.model.request import Goal
from rackwise.model.table import Bools, Ints
from rackwise.planner.goals import loads
from rackwise.planner.measures import DISK, Bands
from rackwise.planner.search.assignment import Assignment
from rackwise.planner.search.count_flow import move_into_bands
from rackwise.planner.search.cycle_cancelling import copy_fewest_bytes
from rackwise.planner.search.substitution import substitute
from rackwise.planner.search.swaps import SwapNetwork, TieBreak
from rackwise.planner.search.topic_mix import TopicMix
from rackwise.planner.search.topic_pairing import KeepTopicsEven
from rackwise.planner.search.topic_program import solve_topic_program
from rackwise.planner.solution import Solution

SEARCH_TWICE = 20_000  # partitions, up to which disks are evened a second time
_MOVE = 2**20  # the cost of a move, where a fragile copy costs 1 more


def spare_fragile_partitions(solution: Solution, plan: Assignment) -> Ints:
    """The sets of a plan as good as this one. If it was changed for --max-disk, its prices no longer describe it."""
    problem, topics = solution.problem, solution.topic_bands
    # A partition that must be repaired needs its min ISR lowered whatever is chosen here.
    fragile = problem.fragile & (solution.forced == 0)
    copies = plan.copies_in(fragile)
    if not copies or Goal.TRAFFIC in problem.goals or fragile[problem.movable].all():
        return plan.sets
    other = None
    if problem.goals == {Goal.COUNT} and not solution.changed_for_disks:
        other = _another_shortest_plan(solution, plan, fragile)
    elif topics:
        if copies <= topics.least_copies(fragile):
            return plan.sets
        if optimum := solve_topic_program(topics, fragile):
            other = solution.assignment(optimum.sets)
    elif Goal.STORAGE in problem.goals and len(fragile) <= SEARCH_TWICE:
        other = loads.leaving_alone(solution, fragile)
    if other and other.copies_in(fragile) <= copies and _is_no_worse(solution, other, plan):
        return other.sets
    substitute(plan, fragile, solution.bands.get(DISK), KeepTopicsEven(topics, plan) if topics else None)
    return plan.sets


def _is_no_worse(solution: Solution, new: Assignment, old: Assignment) -> bool:
    counts, disks = solution.replica_bands, solution.bands.get(DISK)
    if new.overflow().any() or new.moves > old.moves:
        return False
    if counts and (counts.miss(new.count) > counts.miss(old.count)).any():
        return False
    if disks and (disks.miss(new.bytes) > disks.miss(old.bytes)).any():
        return False
    return not disks or bool(new.bytes_copied.sum() <= old.bytes_copied.sum())


def _another_shortest_plan(solution: Solution, plan: Assignment, fragile: Bools) -> Assignment:
    problem, prices, other = solution.problem, solution.prices, solution.assignment(plan.sets)
    assert solution.replica_bands, "the goal is count"
    reached = solution.replica_bands.widened_to(plan.count)
    # A broker with a price is at an edge of its band, and is there in every shortest plan.
    ends = Bands(
        np.where(prices == 0, reached.low, plan.count), reached.share, np.where(prices == 0, reached.high, plan.count)
    )
    _send_fragile_home(other, fragile, prices)
    ties = _TiedSwaps(other, TopicMix.of(problem, other), fragile, prices)
    move_into_bands(ties, ends, strict=True, give_up=True)
    if problem.request.smallest_first:
        copy_fewest_bytes(other, reached, fragile)
    return other


def _send_fragile_home(assignment: Assignment, fragile: Bools, prices: Ints) -> None:
    """Undo each fragile copy that can be undone at no loss, given the prices."""
    checkpoint = -1
    while checkpoint != assignment.checkpoint():  # one replica that goes home may make it legal for another to
        checkpoint = assignment.checkpoint()
        for giver in range(assignment.brokers):
            for home in np.unique(assignment.copies_to_undo(giver, fragile)[1]).tolist():
                if prices[giver] - prices[home] == 1:
                    slots, homes = assignment.copies_to_undo(giver, fragile)
                    assignment.move(slots[homes == home], giver, home)


class _TiedSwaps(SwapNetwork):
    """The swaps that lose nothing at the prices of a shortest plan. Among them, only a fragile copy has a cost."""

    def __init__(self, assignment: Assignment, tie_break: TieBreak, fragile: Bools, prices: Ints) -> None:
        super().__init__(assignment, tie_break, _MOVE, fragile)
        self._base_prices = _MOVE * prices

    def capacities(self, giver: int, prices: Ints, exact: bool) -> Ints:
        return super().capacities(giver, self._base_prices + prices, exact)

    def give(self, giver: int, limits: Ints, total: int, prices: Ints, strict: bool) -> Ints:
        return super().give(giver, limits, total, self._base_prices + prices, strict)
