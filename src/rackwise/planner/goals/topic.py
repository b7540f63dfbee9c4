"""`--balance topic`: each topic at its own fair share, and each broker's total in its band, with the fewest moves.

Promise: the plan is the shortest if it meets its bound, or if the cluster is small enough for the linear
program. Otherwise it is legal, and is shown with its gap to the bound.

Method: the flow has a node for each topic and broker, too many to search one by one. So all topics are evened at once
by pairing. Where labels cut across racks, or pairing leaves many topics uneven, partitions bid for places instead. The
last few topics are searched one by one. The totals are then mended with swaps that keep every topic in its band. Only
if that falls short is the linear program solved.

Cost: some tens of sorts of the replicas, some tens of passes over the partitions that bid times the brokers, and for
the linear program at most `topic_program.MOST_VARIABLES` variables.
"""

import numpy as np

from rackwise.model.table import Ints
from rackwise.planner.measures import REPLICAS
from rackwise.planner.search.assignment import Assignment
from rackwise.planner.search.count_flow import move_into_bands
from rackwise.planner.search.swaps import SwapNetwork
from rackwise.planner.search.topic_bidding import WIDEST_TOPIC, bid_for_places
from rackwise.planner.search.topic_pairing import KeepTopicsEven, even_one_by_one, paired_off
from rackwise.planner.search.topic_program import solve_topic_program
from rackwise.planner.solution import Solution
from rackwise.planner.topic_bands import TopicBands

_FEW_TOPICS = 100  # that are quick enough to search one by one


def balance(solution: Solution) -> Assignment:
    solution.topic_bands = bands = TopicBands(solution.problem)
    solution.bands[REPLICAS], solution.lower_bound = bands.totals, bands.least_moves(solution.repaired)
    sets, proved = _even_topics(bands, solution.repaired)
    assignment, solution.lower_bound = solution.assignment(sets), max(solution.lower_bound, proved)
    move_into_bands(SwapNetwork(assignment, KeepTopicsEven(bands, assignment)), bands.totals)
    uneven = int(bands.uneven(bands.counts(assignment.sets)).sum())
    missed = uneven or bands.totals.miss(assignment.count).any()
    if missed or assignment.moves > solution.lower_bound:
        if optimum := solve_topic_program(bands):
            assignment, solution.lower_bound = solution.assignment(optimum.sets), optimum.moves
        elif missed:
            solution.lower_bound, solution.uneven_topics = 0, uneven
    return assignment


def _even_topics(bands: TopicBands, start: Ints) -> tuple[Ints, int]:
    """New sets, and a bound on the moves if the search gives one."""
    problem, proved = bands.problem, 0
    narrow = np.bincount(bands.topic[problem.movable], minlength=len(bands.low)) <= WIDEST_TOPIC
    crossing = narrow & (np.bincount(bands.topic[problem.crossing], minlength=len(narrow)) > 0)
    sets = paired_off(bands, start, ~crossing)
    left = bands.uneven(bands.counts(sets)) & narrow
    if (left & crossing).any() or left.sum() > _FEW_TOPICS:
        sets, proved = bid_for_places(bands, np.where(left[bands.topic, None], start, sets), left)
    even_one_by_one(bands, start, sets)
    return sets, proved


def recount_uneven(solution: Solution) -> None:
    """For a plan that may have fallen short of this goal. Its bound was for plans that reach it, so that is dropped."""
    if bands := solution.topic_bands:
        solution.lower_bound, solution.uneven_topics = 0, int(bands.uneven(bands.counts(solution.sets)).sum())
