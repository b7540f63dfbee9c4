"""`--balance none` and `leaders`: no move that the rules do not force, and among those plans the evenest counts."""

from rackwise.planner.search.assignment import Assignment
from rackwise.planner.search.count_flow import make_evenest_by_weight
from rackwise.planner.search.repair import slots_worth_keeping
from rackwise.planner.search.swaps import SwapNetwork
from rackwise.planner.search.topic_mix import TopicMix
from rackwise.planner.solution import Solution


def balance(solution: Solution) -> Assignment:
    problem = solution.problem
    assignment = solution.assignment(solution.repaired, slots_worth_keeping(problem, solution.repaired))
    if problem.illegal.any():
        network = SwapNetwork(assignment, TopicMix.of(problem, assignment))
        make_evenest_by_weight(network, problem.available, problem.weight, strict=True)
    return assignment
