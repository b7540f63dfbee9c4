"""Preferred leaders, evened by reordering alone. This ends every plan but one for traffic.

Promise: the least sum of squared distances outside the band, and then the fewest leaders changed. Both are exact.
Under `--balance none` there is no band, and a leader changes only if it must.

Method: usually the band can be reached, and this is the flow for counts with a cost of 1 for a leader that changes. If
it cannot, the evenest choice shows which groups of brokers are bound to end outside, at what load and with which
partitions. Every best answer agrees with it on that, so the flow runs again within those groups. Where weights differ,
a band that cannot be reached is instead widened to the load that is evenest for the weights.

Cost: up to three runs of that flow.
"""

import numpy as np

from rackwise.model.request import Goal
from rackwise.model.table import NONE, Bools, Ints
from rackwise.planner.leader_rules import leader_candidates, reorderable_rows, sharing_brokers
from rackwise.planner.measures import LEADERS, Bands, bands_of
from rackwise.planner.replica_sets import led_by
from rackwise.planner.search.count_flow import make_evenest, make_evenest_by_weight, move_into_bands
from rackwise.planner.search.leader_network import LeaderNetwork
from rackwise.planner.solution import Solution


def order_leaders(solution: Solution) -> None:
    problem, sets = solution.problem, solution.sets
    eligible = sharing_brokers(problem)
    candidates = leader_candidates(problem, sets, reorderable_rows(problem) & ~solution.unrepaired)
    network = LeaderNetwork(candidates, problem.origin[:, 0], sets[:, 0], len(eligible))
    if Goal.NONE not in problem.goals and eligible.any():
        solution.bands[LEADERS] = bands = bands_of(problem, LEADERS)
        move_into_bands(network, bands, give_up=True)
        if bands.miss(network.load).any():
            network = _nearest_to_bands(network, bands, eligible, problem.weight)
    solution.sets = led_by(sets, network.leader)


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
