"""Bring topics into their bands where single swaps do badly, by letting each partition choose its whole set.

Promise: sets stay legal, whether quotas nest or cross. The moves are near the fewest, and the prices give a bound that
shows how near. A topic may be left uneven.

Method: an augmented Lagrangian. Each topic has a price on each broker, and each broker one more for its total. The
partitions of a topic take turns, and all topics go at once. In its turn a partition takes its cheapest legal set, where
a broker costs a move if it is new, plus its prices, plus a penalty for crowding it. After each round, a price rises
where there are too many replicas and falls where there are too few. The penalty is light at first, which finds good
prices. It then grows until it outweighs a move, and each topic stops as soon as it is even.

Cost: some tens of passes over these topics' partitions times the brokers.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from rackwise.model.table import Bools, Ints
from rackwise.planner.replica_sets import in_order_of, per_broker
from rackwise.planner.search.priced.cells import Reals
from rackwise.planner.search.sampling import rank_in_group, scramble
from rackwise.planner.topic_bands import TopicBands
from rackwise.policy.sets import Choices, choices

WIDEST_TOPIC = 128  # partitions; a round has a turn for each

_MOVE = 4096  # its cost, as costs are whole numbers
_PRICING_ROUNDS, _SETTLING_ROUNDS, _BOUND_ROUNDS = 20, 60, 20
_FIRST_PENALTY, _MOST_PENALTY = 0.16, 2.0  # in moves
_GROWTH = 1.12  # of the penalty, in each round of settling
_NOISE = 0.1  # of the penalty; it breaks ties another way in each turn
_TOTALS_STEP = 0.2  # in moves, for a total that is off by one replica of each topic
_BOUND_STEP = 0.025  # in moves, for a count that is off by one


class _Turn(NamedTuple):
    """Rows of one shape, each of another topic."""

    graph: Choices
    brokers: Ints  # the graph's, as indexes
    rows: Ints


def bid_for_places(bands: TopicBands, start: Ints, topics: Bools) -> tuple[Ints, int]:
    """New sets for these topics, and a lower bound on the moves of any plan that meets every band."""
    bidding, penalty = _Bidding(bands, start, topics), _FIRST_PENALTY
    by_topic, in_total = np.zeros_like(bidding.prices), np.zeros_like(bidding.total_prices)
    averaged = _PRICING_ROUNDS // 2  # prices swing about the best ones, so the bound takes the mean of the last
    for n in range(_PRICING_ROUNDS):
        bidding.play_round(np.ones(topics.sum(), np.bool_), penalty)
        if n >= _PRICING_ROUNDS - averaged:
            by_topic += bidding.prices / averaged
            in_total += bidding.total_prices / averaged
    for _ in range(_SETTLING_ROUNDS):
        if not (uneven := bidding.uneven()).any():
            break
        penalty = min(penalty * _GROWTH, _MOST_PENALTY)
        bidding.play_round(uneven, penalty)
    sets, rows = bidding.sets, bidding.rows
    sets[rows] = in_order_of(bands.problem.origin[rows], sets[rows])
    return sets, bidding.bound(by_topic, in_total)


class _Bidding:
    """Matrices have a row for each topic that bids, and a column for each broker."""

    def __init__(self, bands: TopicBands, start: Ints, topics: Bools) -> None:
        problem = self._problem = bands.problem
        self.sets, self.rows = start.copy(), np.flatnonzero(problem.movable & topics[bands.topic])
        self._topic = (np.cumsum(topics) - 1)[bands.topic]
        self._counts, self._low, self._high = (
            each[topics].astype(np.float32) for each in (bands.counts(start), bands.low, bands.high)
        )
        self.prices: Reals = np.zeros_like(self._counts)
        self.total_prices: Reals = np.zeros(len(problem.index))
        # What the totals' bands leave for these topics: given the others as they are, and whatever the others do.
        others = per_broker(start, len(problem.index)) - bands.counts(start)[topics].sum(axis=0)
        self._totals = bands.totals.low - others, bands.totals.high - others
        self._widest_totals = (
            bands.totals.low - problem.fixed_replicas - bands.high[~topics].sum(axis=0),
            bands.totals.high - problem.fixed_replicas - bands.low[~topics].sum(axis=0),
        )
        self._turns, self._played = list(self._dealt_into_turns()), 0
        self._noise = scramble(np.arange(2 * self._counts.size), 0).astype(np.float32).reshape(-1, len(problem.index))

    def _dealt_into_turns(self) -> Iterator[_Turn]:
        problem = self._problem
        turn = rank_in_group(self._topic[self.rows]) * len(problem.shapes) + problem.shape[self.rows]
        order = np.argsort(turn, kind="stable")
        for rows in np.split(self.rows[order], np.flatnonzero(np.diff(turn[order])) + 1):
            graph = choices(problem.shapes[problem.shape[rows[0]]])
            brokers = np.array([problem.index[b] for b in graph.brokers])
            for part in np.array_split(rows, -(-len(rows) // graph.at_once)):
                yield _Turn(graph, brokers, part)

    def uneven(self) -> Bools:
        return np.asarray(((self._counts < self._low) | (self._counts > self._high)).any(axis=1))

    def play_round(self, playing: Bools, penalty: float) -> None:
        """A turn for each partition of the topics that are `playing`, and then new prices."""
        shifted = self.prices / np.float32(penalty) + np.float32(0.5)  # one more replica costs the slope halfway to it
        too_few, too_many = self._low - shifted, self._high - shifted
        for graph, brokers, candidates in self._turns:
            if not len(rows := candidates[playing[self._topic[candidates]]]):
                continue
            topics, factor = self._topic[rows], graph.factor
            self._counts[topics[:, None], self.sets[rows, :factor]] -= 1
            cost = _outside(self._counts[topics], too_few[topics], too_many[topics])
            self._played += 1
            first = self._played * 7919 % len(self._counts)
            cost += _NOISE * self._noise[first : first + len(rows)]
            cost *= penalty * _MOVE
            cost += (self.total_prices * _MOVE).astype(np.float32)
            lines, _ = graph.cheapest_of_each(self._with_moves(cost, rows)[brokers])
            self.sets[rows, :factor] = brokers[lines]
            self._counts[topics[:, None], brokers[lines]] += 1
        self.prices[playing] = penalty * _outside(self._counts + self.prices / penalty, self._low, self._high)[playing]
        step, load = _TOTALS_STEP / len(playing), self._counts.sum(axis=0, dtype=np.float64)
        self.total_prices = step * _outside(load + self.total_prices / step, *self._totals)

    def _with_moves(self, cost: Reals | Ints, rows: Ints) -> Ints:
        """These costs with a line for each broker, and a move added where the broker is new to the row."""
        found = np.empty((cost.shape[1] + 1, len(rows)), np.int64)  # the last line is for NONE
        found[:-1] = cost.T + _MOVE
        found[self._problem.origin[rows].T, np.arange(len(rows))] -= _MOVE
        return found

    def bound(self, prices: Reals, in_total: Reals) -> int:
        """The sum that `planner.bounds` describes, near these prices. It counts no move of the other topics.

        Each topic's prices take some steps towards a higher sum, and its best sum counts.
        """
        total_prices, best = (in_total * _MOVE).round().astype(np.int64), np.full(len(prices), -(2**62))
        heading = np.zeros_like(prices)
        for n in range(_BOUND_ROUNDS):
            sums, counts = self._cheapest_at((prices * _MOVE).round().astype(np.int64), total_prices)
            best = np.maximum(best, sums)
            edge = np.where(prices > 0, self._high, np.where(prices < 0, self._low, counts.clip(self._low, self._high)))
            heading = (heading + counts - edge) / 2
            stepped = prices + _BOUND_STEP * (1 - n / _BOUND_ROUNDS) * heading
            prices = np.where(stepped * prices < 0, 0, stepped)
        least = int(best.sum()) - int(total_prices @ np.where(total_prices > 0, *self._widest_totals[::-1]))
        return -(-least // _MOVE)

    def _cheapest_at(self, prices: Ints, total_prices: Ints) -> tuple[Ints, Reals]:
        """Each topic's sum at these prices, and its counts if every partition takes its cheapest set."""
        sums = -(prices * np.where(prices > 0, self._high, self._low).astype(np.int64)).sum(axis=1)
        counts, prices = np.zeros_like(self._counts), prices + total_prices
        for graph, brokers, rows in self._turns:
            topics = self._topic[rows]
            lines, costs = graph.cheapest_of_each(self._with_moves(prices[topics], rows)[brokers])
            sums[topics] += costs
            counts[topics[:, None], brokers[lines]] += 1
        return sums, counts


def _outside(values: Reals, low: Reals | Ints, high: Reals | Ints) -> Reals:
    """How far each is above its high edge, or as a negative number below its low edge."""
    return np.asarray(values - np.minimum(np.maximum(values, low), high))
