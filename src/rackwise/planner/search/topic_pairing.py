"""Bring topics into their bands: many at once by pairing, or one by one.

Promise: sets stay legal, and each topic ends in its band wherever the flow for counts could bring it there. The moves
are few, but not always the fewest, and the brokers' totals are only a tie-break.

Method: in each round, the replicas that brokers could give up and the places that others have free are lined up by
topic, and paired off. Searching a topic alone is exact where quotas nest, and too slow for more than a few.

Cost: a round is a few sorts of the replicas of the uneven topics, and the number of rounds is fixed.
"""

import numpy as np

from rackwise.model.table import NONE, Bools, Floats, Ints
from rackwise.planner.measures import Bands
from rackwise.planner.replica_sets import columns_of, per_broker
from rackwise.planner.search.assignment import Assignment
from rackwise.planner.search.count_flow import move_into_bands
from rackwise.planner.search.sampling import rank_in_group, scramble
from rackwise.planner.search.swaps import SwapNetwork
from rackwise.planner.search.topic_mix import TopicMix
from rackwise.planner.topic_bands import TopicBands

_ROUNDS = 40
_RACK_ROUNDS = 6  # the first rounds, and every other one after them, pair within a rack, where most swaps are legal


def paired_off(bands: TopicBands, start: Ints, topics: Bools) -> Ints:
    """New sets for these topics, from legal ones."""
    sets = start.copy()
    counts = bands.counts(sets)
    for round_number in range(_ROUNDS):
        if not len(uneven := np.flatnonzero(bands.uneven(counts) & topics)):
            break
        _pair_off(bands, uneven, sets, counts, round_number)
    return sets


def even_one_by_one(bands: TopicBands, start: Ints, sets: Ints) -> None:
    """Each topic that is uneven in `sets` is searched again from its start, and replaced there."""
    problem, counts = bands.problem, bands.counts(sets)
    first_rows = np.searchsorted(bands.topic, np.arange(len(counts) + 1))
    for topic in np.flatnonzero(bands.uneven(counts)).tolist():
        rows = np.arange(first_rows[topic], first_rows[topic + 1])
        rows = rows[problem.movable[rows]]
        sets[rows] = _even_one_topic(bands, topic, rows, start[rows])


def _even_one_topic(bands: TopicBands, topic: int, rows: Ints, start: Ints) -> Ints:
    problem, low, high = bands.problem, bands.low[topic].astype(np.int64), bands.high[topic].astype(np.int64)
    zeros = np.zeros_like(rows)  # sizes play no part, and there is one topic
    alone = Assignment(problem.rules, problem.shape[rows], problem.origin[rows], start, zeros, np.zeros_like(low))
    move_into_bands(SwapNetwork(alone, TopicMix(alone, zeros, np.ones(1), problem.weight)), Bands(low, low, high))
    return alone.sets


def _pair_off(bands: TopicBands, topics: Ints, sets: Ints, counts: Ints, round_number: int) -> None:
    """One round for these topics, which changes `sets` and `counts` in place.

    A pair of a topic and a broker is one number here: the topic's position in `topics`, times the number of brokers,
    plus the broker.
    """
    problem, brokers = bands.problem, counts.shape[1]
    position = np.full(len(counts), NONE)
    position[topics] = np.arange(len(topics))
    has, low, high = counts[topics].ravel(), bands.low[topics].ravel(), bands.high[topics].ravel()
    rack = problem.rack if round_number < _RACK_ROUNDS or round_number % 2 else np.zeros(brokers, np.int64)
    excess = np.clip((per_broker(sets, brokers) - bands.totals.share) / np.maximum(bands.totals.share, 1), -1, 1)

    def line_up(pairs: Ints, must: Bools, reluctance: Floats, salt: Ints) -> tuple[Ints, Ints]:
        """An order by topic and rack, with those that must go first; and for each a key that its partner will share."""
        group = pairs // brokers * brokers + rack[pairs % brokers]
        order = np.argsort(group + 0.5 * ~must + 0.1 * (reluctance + 1 + scramble(salt, round_number)), kind="stable")
        return order, group[order] * len(sets) * sets.shape[1] + rank_in_group(group[order])

    # The replicas that each broker could give up and stay in its band. Copies go first, as passing them on is free.
    rows, column = np.nonzero((sets != NONE) & (problem.movable & (position[bands.topic] != NONE))[:, None])
    giving = position[bands.topic[rows]] * brokers + sets[rows, column]
    at_home = (problem.origin[rows, column] == sets[rows, column]).astype(np.int64)
    draw = scramble(rows * sets.shape[1] + column, round_number)
    order = np.argsort(giving + 0.5 * at_home + 0.4 * draw, kind="stable")
    has_by_then = has[giving[order]] - rank_in_group(giving[order])
    can_give = has_by_then > low[giving[order]]
    rows, column, giving = rows[order[can_give]], column[order[can_give]], giving[order[can_give]]
    must_give = has_by_then[can_give] > high[giving]
    givers, giver_keys = line_up(giving, must_give, -excess[giving % brokers], rows)

    # The places that each broker has free in its band.
    taking = np.repeat(np.arange(len(has)), np.maximum(high - has, 0))
    must_take = has[taking] + rank_in_group(taking) < low[taking]
    takers, taker_keys = line_up(taking, must_take, excess[taking % brokers], np.arange(len(taking)))

    _, paired_givers, paired_takers = np.intersect1d(giver_keys, taker_keys, assume_unique=True, return_indices=True)
    givers, takers = givers[paired_givers], takers[paired_takers]
    useful = must_give[givers] | must_take[takers]
    rows, column, taker = rows[givers[useful]], column[givers[useful]], taking[takers[useful]] % brokers
    for n in range(sets.shape[1]):  # a column at a time, so that two swaps in one row see each other
        row, new = rows[column == n], taker[column == n]
        legal = problem.rules.permit(problem.shape[row], columns_of(sets, row), sets[row, n], new)
        row, new = row[legal], new[legal]
        np.subtract.at(counts, (bands.topic[row], sets[row, n]), 1)
        np.add.at(counts, (bands.topic[row], new), 1)
        sets[row, n] = new


class KeepTopicsEven:
    """A `TieBreak` that never lets a topic leave its band, even when the search is not strict."""

    allows_any_return = False

    def __init__(self, bands: TopicBands, assignment: Assignment) -> None:
        self._bands, self._assignment, self._counts = bands, assignment, bands.counts(assignment.sets)

    def choose(self, giver: int, taker: int, slots: Ints, wanted: int, strict: bool) -> Ints:
        slots = slots[self.allows(slots, giver, taker)]
        chosen = slots[np.argsort(scramble(slots, taker), kind="stable")[:wanted]]
        self.record(chosen, giver, taker)
        return chosen

    def allows(self, slots: Ints, giver: int, taker: int) -> Bools:
        """Of these sorted slots, the first of each topic that would stay in its band on both brokers."""
        bands, topics = self._bands, self._bands.topic[self._assignment.rows(slots)]
        can_give = (rank_in_group(topics) == 0) & (self._counts[topics, giver] > bands.low[topics, giver])
        return np.asarray(can_give & (self._counts[topics, taker] < bands.high[topics, taker]))

    def record(self, slots: Ints, giver: int, taker: int) -> None:
        topics = self._bands.topic[self._assignment.rows(slots)]
        self._counts[topics, giver] -= 1
        self._counts[topics, taker] += 1
