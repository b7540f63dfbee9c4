"""Which broker takes which new replica, once the goal has settled how many each takes.

Promise: no move is added, and counts stay as even. No disk passes its ceiling, no topic loses its spread, a new
replica keeps the place that its rack gives it, and as many can copy within their racks. Where no move is made for
balance, the leaders that must change are evened. Then peers are varied.

Method: trades, by `search.first_places` and `search.peers`. Plans for the fewest bytes are left alone: a trade would
change their loads, and their new replicas are drawn at random already.

Cost: it depends on the number of moves. The peers of a long plan are left to chance, which varies them well enough.
"""

import numpy as np

from rackwise.model.request import Goal
from rackwise.model.table import NONE, Bools, Ints, any_in_row
from rackwise.planner.copy_sources import is_served, source_racks
from rackwise.planner.leader_rules import eligible_brokers
from rackwise.planner.replica_sets import columns_of, not_in, per_broker, replicas_in
from rackwise.planner.search.first_places import even_first_places
from rackwise.planner.search.peers import Peers, vary_peers
from rackwise.planner.search.sampling import rank_in_group
from rackwise.planner.search.topic_mix import topic_means
from rackwise.planner.search.trades import Trades
from rackwise.planner.solution import Solution

MOST_VARIED = 10_000  # partitions with new replicas, up to which peers are searched for


def trade_new_replicas(solution: Solution) -> None:
    problem, sets, brokers = solution.problem, solution.sets, len(solution.problem.index)
    if problem.evens_bytes:
        return
    rows = np.flatnonzero(any_in_row(sets != problem.origin))
    only_forced = problem.goals.isdisjoint({Goal.COUNT, Goal.TOPIC})
    if not len(rows) or not (only_forced or len(rows) <= MOST_VARIED):
        return
    trades = _PlanTrades(solution, rows)
    if only_forced:
        loads = per_broker(sets[:, :1], brokers), per_broker(sets, brokers)
        even_first_places(trades, *loads, eligible_brokers(problem), problem.weight)
        sets[rows] = trades.sets
    if len(rows) <= MOST_VARIED:
        trades.above_mean = 0
        vary_peers(trades, Peers(sets, brokers))
        sets[rows] = trades.sets


class _PlanTrades(Trades):
    """Trades among some rows of a plan, which also respect its disks, its topics and the places in its lists."""

    above_mean = 1  # a broker may gain a topic until it has this many more than the topic's mean, rounded up

    def __init__(self, solution: Solution, rows: Ints) -> None:
        problem, sets, brokers = solution.problem, solution.sets, len(solution.problem.index)
        topics, topic = np.unique(problem.table.topic[rows], return_inverse=True)
        super().__init__(problem.rules, problem.shape[rows], problem.origin[rows], sets[rows], topic)
        self._size, self._weight, self._rack = problem.size[rows], problem.weight, np.append(problem.rack, NONE)
        self._room = solution.disks.ceiling - per_broker(sets, brokers, problem.size)
        self._sources = source_racks(problem, rows)
        self._leavers = np.where(not_in(self.origin, self.sets), self.origin, NONE)
        self._one_for_one = (replicas_in(self._leavers) == 1) & (not_in(self.sets, self.origin).sum(axis=1) == 1)
        self._keeps_topics = Goal.TOPIC in problem.goals
        self._mean = topic_means(problem)[topics]
        self._held = np.zeros((len(topics), brokers + 1), np.int32)  # by topic and broker; the last collects NONE
        alike = np.flatnonzero(np.isin(problem.table.topic, topics))
        for column in sets[alike].T:
            np.add.at(self._held, (np.searchsorted(topics, problem.table.topic[alike]), column), 1)

    def _permits(self, slots: Ints, takers: Ints) -> Bools:
        rows, givers = slots // self.width, self.holders(slots)
        by_rack = np.zeros(slots.shape, np.bool_)  # one of the two brokers has its place for its rack
        for leaver in columns_of(self._leavers, rows):
            by_rack |= (self._rack[leaver] == self._rack[givers]) | (self._rack[leaver] == self._rack[takers])
        keeps_place = (self._rack[givers] == self._rack[takers]) | self._one_for_one[rows] | ~by_rack
        before, after = (is_served(self._sources, rows, self._rack[each]) for each in (givers, takers))
        gained = after.astype(np.int64) - before
        as_served = ((gained.sum(axis=1) >= 0) & ((gained * self._size[rows]).sum(axis=1) >= 0))[:, None]
        return np.asarray(
            super()._permits(slots, takers) & keeps_place & as_served & self._keeps_spread(slots, takers, 0)
        )

    def _keeps_spread(self, slots: Ints, takers: Ints, earlier: Ints | int) -> Bools:
        """`earlier` is how many more of the topic each taker gets from other trades."""
        topic = self.topic[slots // self.width]
        within_topic = (topic == topic[:, ::-1]) & (slots.shape[1] > 1)
        if self._keeps_topics:
            return np.asarray(within_topic)
        most = np.ceil(self._mean[topic] * self._weight[takers] - 1e-9) + self.above_mean
        return np.asarray(within_topic | (self._held[topic, takers] + earlier < most))

    def _make(self, slots: Ints, takers: Ints) -> int:
        """Trades that are each permitted may together give a broker too much of a topic, or too many bytes."""
        rows = slots // self.width
        key, earlier = (self.topic[rows] * len(self._room) + takers).ravel(), np.zeros(slots.size, np.int64)
        order = np.argsort(key, kind="stable")
        earlier[order] = rank_in_group(key[order])
        gained = self._size[rows] - (self._size[rows][:, ::-1] if slots.shape[1] > 1 else 0)
        at_most = np.zeros_like(self._room)
        np.add.at(at_most, takers, np.maximum(gained, 0))
        # A disk that is past its ceiling holds only empty new replicas, so it gains by any other.
        fits = (gained <= 0) | (at_most <= self._room)[takers]
        kept = ~any_in_row(~(fits & self._keeps_spread(slots, takers, earlier.reshape(slots.shape))))
        slots, takers, rows = slots[kept], takers[kept], rows[kept]
        for brokers, sign in ((self.holders(slots), -1), (takers, 1)):
            np.add.at(self._held, (self.topic[rows], brokers), sign)
            np.subtract.at(self._room, brokers, sign * self._size[rows])
        return super()._make(slots, takers)
