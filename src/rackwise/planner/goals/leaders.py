"""Preferred leaders, evened by reordering alone. This ends every plan but one for traffic.

Promise: the least sum of squared distances outside the band, and then the fewest leaders changed. Both are exact.
Under `--balance none` there is no band: see `forced_leaders`. Where each topic's leaders are to be even too, that comes
after the totals, or before them for topics that --topics names. It is exact where the linear program is small enough.

Method: usually the band can be reached, and this is the flow for counts with a cost of 1 for a leader that changes. If
it cannot, the evenest choice shows which groups of brokers are bound to end outside, at what load and with which
partitions. Every best answer agrees with it on that, so the flow runs again within those groups. Where weights differ,
a band that cannot be reached is instead widened to the load that is evenest for the weights.

Too many topics for the linear program are each evened alone. The totals are then mended with changes that keep every
topic as even, and with any others if the totals come first.

Cost: up to three runs of that flow, and for topics the linear program or a few runs more.
"""

import numpy as np

from rackwise.model.request import Goal
from rackwise.model.table import NONE, Bools, Ints
from rackwise.planner.goals.forced_leaders import with_forced_leaders
from rackwise.planner.leader_rules import leader_candidates, reorderable_rows, sharing_brokers
from rackwise.planner.measures import LEADERS, Bands, bands_of
from rackwise.planner.problem import Problem
from rackwise.planner.replica_sets import led_by
from rackwise.planner.search.count_flow import make_evenest, make_evenest_by_weight, move_into_bands
from rackwise.planner.search.leader_network import LeaderNetwork
from rackwise.planner.search.topic_leader_paths import TopicKeepingNetwork, even_by_topic
from rackwise.planner.search.topic_leader_program import solve_leader_program
from rackwise.planner.solution import Solution
from rackwise.planner.topic_leaders import TopicLeaders


def order_leaders(solution: Solution) -> None:
    problem, sets = solution.problem, solution.sets
    candidates = leader_candidates(problem, sets, reorderable_rows(problem) & ~solution.unrepaired)
    if Goal.NONE in problem.goals or not (sharing := sharing_brokers(problem)).any():
        solution.sets = with_forced_leaders(problem, sets, candidates)
        return
    solution.bands[LEADERS] = bands = bands_of(problem, LEADERS)
    leaders = _even_totals(problem, candidates, problem.origin[:, 0], sets[:, 0], bands, sharing)
    if problem.evens_leaders_by_topic:
        topics = TopicLeaders(problem, candidates, leaders, sharing)
        if topics.miss(leaders).any():
            leaders = _even_topics(problem, topics, candidates, leaders, bands, sharing)
            solution.unevenly_led_topics = len(np.unique(topics.topic[topics.miss(leaders) > 0]))
    solution.sets = led_by(sets, leaders)


def _even_totals(problem: Problem, candidates: Ints, home: Ints, fallback: Ints, bands: Bands, sharing: Bools) -> Ints:
    network = LeaderNetwork(candidates, home, fallback, len(sharing))
    move_into_bands(network, bands, give_up=True)
    if bands.miss(network.load).any():
        network = _nearest_to_bands(network, bands, sharing, problem.weight)
    return network.leader


def _even_topics(
    problem: Problem, topics: TopicLeaders, candidates: Ints, leaders: Ints, bands: Bands, sharing: Bools
) -> Ints:
    """`leaders` are the best for the totals alone."""
    home, topics_first = problem.origin[:, 0], bool(problem.request.topics)
    if (exact := solve_leader_program(topics, bands, candidates, home, leaders, topics_first)) is not None:
        return exact

    def cost(leaders: Ints) -> tuple[int, int]:
        misses = topics.miss(leaders), bands.miss(np.bincount(leaders, minlength=len(sharing)))
        by_topic, in_total = (int(miss @ miss) for miss in misses)
        return (by_topic, in_total) if topics_first else (in_total, by_topic)

    def improved(start: Ints) -> Ints:
        network = TopicKeepingNetwork(topics, candidates, home, even_by_topic(topics, start), len(sharing))
        move_into_bands(network, bands, give_up=True)
        if bands.miss(network.load).any():
            network = TopicKeepingNetwork(topics, candidates, np.full_like(home, NONE), network.leader, len(sharing))
            make_evenest_by_weight(network, sharing, problem.weight)
        if topics_first:
            return network.leader
        return _even_totals(problem, candidates, network.leader, network.leader, bands, sharing)

    # Leaders that are as good already stay, so that planning again changes nothing.
    start = LeaderNetwork(candidates, home, leaders, len(sharing)).leader
    return min(start, leaders, improved(start), key=cost)


def _nearest_to_bands(tried: LeaderNetwork, bands: Bands, eligible: Bools, weight: Ints) -> LeaderNetwork:
    evenest = LeaderNetwork(tried.candidates, np.full_like(tried.home, NONE), tried.leader, len(eligible))
    if np.ptp(weight[eligible]):
        make_evenest_by_weight(evenest, eligible, weight)
        network = LeaderNetwork(tried.candidates, tried.home, evenest.leader, len(eligible))
        move_into_bands(network, bands.widened_to(evenest.load))
        return network
    low, high = bands.low.copy(), bands.high.copy()
    group_of = np.zeros(len(eligible) + 1, np.int64)  # 0 for the brokers that can reach the band, and for NONE
    for n, group in enumerate(make_evenest(evenest, eligible), 1):
        if bands.miss(evenest.load)[group].any():
            low[group], high[group], group_of[:-1][group] = evenest.load[group].min(), evenest.load[group].max(), n
    same_group = group_of[tried.candidates] == group_of[evenest.leader][:, None]
    network = LeaderNetwork(np.where(same_group, tried.candidates, NONE), tried.home, evenest.leader, len(eligible))
    move_into_bands(network, Bands(low, bands.share, high))
    return network
