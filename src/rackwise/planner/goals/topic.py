"""`--balance topic`: each topic at its own fair share, and each broker's total in its band, with the fewest moves.

Promise: the plan is the shortest if it meets the bound from counting, or if the cluster is small enough for the linear
program. Otherwise it is legal, and is shown with its gap to the bound.

Method: the flow has a node for each topic and broker, too many to search one by one. So all topics are evened at once
by pairing, and the totals are then mended with swaps that keep every topic in its band. Only if that falls short is the
linear program solved.

Cost: some tens of sorts of the replicas, and for the linear program at most `topic_program.MOST_VARIABLES` variables.
"""

from rackwise.planner.measures import REPLICAS
from rackwise.planner.search.assignment import Assignment
from rackwise.planner.search.count_flow import move_into_bands
from rackwise.planner.search.swaps import SwapNetwork
from rackwise.planner.search.topic_pairing import KeepTopicsEven, even_topics
from rackwise.planner.search.topic_program import solve_topic_program
from rackwise.planner.solution import Solution
from rackwise.planner.topic_bands import TopicBands


def balance(solution: Solution) -> Assignment:
    solution.topic_bands = bands = TopicBands(solution.problem)
    solution.bands[REPLICAS], solution.lower_bound = bands.totals, bands.least_moves(solution.repaired)
    assignment = solution.assignment(even_topics(bands, solution.repaired))
    move_into_bands(SwapNetwork(assignment, KeepTopicsEven(bands, assignment)), bands.totals)
    uneven = int(bands.uneven(bands.counts(assignment.sets)).sum())
    missed = uneven or bands.totals.miss(assignment.count).any()
    if missed or assignment.moves > solution.lower_bound:
        if optimum := solve_topic_program(bands):
            assignment, solution.lower_bound = solution.assignment(optimum.sets), optimum.moves
        elif missed:
            solution.lower_bound, solution.uneven_topics = 0, uneven
    return assignment


def recount_uneven(solution: Solution) -> None:
    """For a plan that may have fallen short of this goal. Its bound was for plans that reach it, so that is dropped."""
    if bands := solution.topic_bands:
        solution.lower_bound, solution.uneven_topics = 0, int(bands.uneven(bands.counts(solution.sets)).sum())
