"""Replica lists for new partitions.

Promise: every set is legal. The sets are chosen one after another, so they are even but not always the evenest. Leaders
are then as even within the topic as those sets allow, and no demoted broker leads what another could. Peers are varied.

Method: each partition takes the legal set whose brokers have the fewest replicas of its topic, and then the fewest of
all, for their weights. Brokers would then fall into closed groups, so the new replicas are traded, which changes no
count. Once the leaders are chosen, each list's second replica is the one that follows its leader least so far.

Cost: one search for a cheapest set for each new partition, and `search.peers`.
"""

from collections.abc import Mapping

import numpy as np
from msgspec.structs import replace

from rackwise.model.shape import Quota, Shape
from rackwise.model.snapshot import Replicas, Snapshot
from rackwise.model.table import NONE, Bools, Ints
from rackwise.planner.replica_sets import per_broker
from rackwise.planner.search.count_flow import make_evenest_by_weight
from rackwise.planner.search.leader_network import LeaderNetwork
from rackwise.planner.search.peers import Peers, shuffle, vary_peers
from rackwise.planner.search.trades import Trades
from rackwise.planner.swap_rules import SwapRules
from rackwise.policy.sets import among, cheapest, choices


def new_lists(snapshot: Snapshot, topic: str, shape: Shape, count: int, weights: Mapping[int, int]) -> list[Replicas]:
    if not count:
        return []
    table, shape = snapshot.table, _led_by_others(shape, snapshot.demoted)
    weight, peers = np.array([weights[b] for b in table.broker_index]), Peers(table.target, len(table.brokers))
    existing = table.target[table.topic == table.topic_index.get(topic, NONE)]
    replicas = [per_broker(sets, len(weight)) for sets in (existing, table.target)]
    sets = _even_sets(shape, table.broker_index, count, replicas[0], replicas[1], weight, peers)
    sets = _with_varied_peers(sets, shape, table.broker_index, peers)

    may_lead = among(shape.leaders or shape.allowed, table.brokers)[:-1]
    led = [per_broker(sets[:, :1], len(weight)) for sets in (existing, table.target)]
    leaders = _even_leaders(np.where(may_lead[sets], sets, NONE), led[0], led[1], may_lead, weight)
    return table.tuples(_in_line(sets, leaders, among(snapshot.demoted, table.brokers), peers.next_in_line))


def _led_by_others(shape: Shape, demoted: frozenset[int]) -> Shape:
    """The sets that have a leader which is not demoted, if there are any."""
    leaders = (shape.leaders or shape.allowed) - demoted
    if demoted.isdisjoint(shape.allowed) or not leaders:
        return shape
    narrower = replace(shape, quotas=(*shape.quotas, Quota(leaders, 1, shape.factor)), leaders=leaders)
    return narrower if choices(narrower).exist else shape


def _even_sets(
    shape: Shape, index: Mapping[int, int], count: int, in_topic: Ints, in_all: Ints, weight: Ints, peers: Peers
) -> Ints:
    """The loads are replicas so far, and are added to. Among equals, the emptiest broker's rarest peers go first."""
    allowed, sets = np.array(sorted(index[b] for b in shape.allowed)), np.zeros((count, shape.factor), np.int32)
    # One replica of this topic outweighs any difference in the brokers' totals.
    priority = shape.factor * (int(in_all.sum()) + count * shape.factor + 1)
    for chosen in sets:
        # What one more replica adds to the sum of squared counts, each divided by its broker's weight.
        load = (in_topic + 0.5) * priority + in_all
        shared = peers.shared[allowed[(load / weight)[allowed].argmin()], :-1]
        cost = (load + shared / (shared.max() + 1) / shape.factor) / weight
        chosen[:] = [index[b] for b in cheapest(shape, dict(zip(index, cost.tolist(), strict=True))) or ()]
        in_topic[chosen] += 1
        in_all[chosen] += 1
    return sets


def _with_varied_peers(sets: Ints, shape: Shape, index: Mapping[int, int], peers: Peers) -> Ints:
    """The sets are in no order yet. So they are traded behind two empty places, in which nobody is first or second."""
    lists, alike = np.pad(sets, ((0, 0), (2, 0)), constant_values=NONE), np.zeros(len(sets), np.int64)
    trades = Trades(SwapRules([shape], index), alike, np.full((len(sets), 1), NONE), lists, alike)
    shuffle(trades)
    peers.add(lists)
    vary_peers(trades, peers)
    return np.sort(lists[:, 2:], axis=1)


def _even_leaders(candidates: Ints, in_topic: Ints, in_all: Ints, may_lead: Bools, weight: Ints) -> Ints:
    """The loads are leaders so far."""
    network = LeaderNetwork(candidates, np.full(len(candidates), NONE), candidates[:, 0], len(weight))
    network.load[:] = in_topic

    def busyness(b: int) -> tuple[float, float, int]:
        return (network.load[b] + 0.5) / weight[b], in_all[b] / weight[b], b

    for row, brokers in enumerate(candidates.tolist()):
        network.leader[row] = first = min((b for b in brokers if b != NONE), key=busyness)
        network.load[first] += 1
    make_evenest_by_weight(network, may_lead, weight)
    return network.leader


def _in_line(sets: Ints, leaders: Ints, demoted: Bools, next_in_line: Ints) -> Ints:
    """Each leader, then its followers in the order in which they would take over. The demoted come last."""
    lists = []
    for brokers, leader in zip(sets.tolist(), leaders.tolist(), strict=True):
        at = brokers.index(leader)
        followers = brokers[at + 1 :] + brokers[:at]
        if followers:
            second = min(followers, key=lambda b: (demoted[b], next_in_line[leader, b]))
            next_in_line[leader, second] += 1
            followers.sort(key=lambda b: (b != second, demoted[b]))
        lists.append([leader, *followers])
    return np.array(lists)
