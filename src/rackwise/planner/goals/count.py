"""`--balance count`: replica counts in their bands, with the fewest moves. The search is exact, and gives its proof."""

from rackwise.planner.goals import none
from rackwise.planner.search.assignment import Assignment
from rackwise.planner.search.count_flow import move_into_bands
from rackwise.planner.search.cycle_cancelling import copy_fewest_bytes
from rackwise.planner.search.repair import slots_worth_keeping
from rackwise.planner.search.swaps import SwapNetwork
from rackwise.planner.search.topic_mix import TopicMix
from rackwise.planner.solution import Solution


def balance(solution: Solution) -> Assignment:
    problem, bands, start = solution.problem, solution.replica_bands, solution.repaired
    assert bands, "the goal includes count"
    if slots_worth_keeping(problem, start) is not None:
        # A factor falls. Even the counts first without dropping a leader, so that few are dropped afterwards.
        start = none.balance(solution).sets
    assignment = solution.assignment(start)
    solution.prices = move_into_bands(SwapNetwork(assignment, TopicMix.of(problem, assignment)), bands, strict=True)
    if problem.request.smallest_first:
        solution.byte_prices = copy_fewest_bytes(assignment, bands.widened_to(assignment.count))
    return assignment
