"""How many replicas of each topic each broker should hold: the topic's fair share, rounded either way."""

from collections import Counter
from fractions import Fraction
from math import gcd

import numpy as np

from rackwise.model.table import NONE, Bools, Ints
from rackwise.planner.measures import bands_around
from rackwise.planner.problem import Problem
from rackwise.planner.replica_sets import not_in
from rackwise.planner.shares import fair_shares

_Makeup = tuple[tuple[int, int], ...]  # a topic's shapes, each with its number of movable partitions


class TopicBands:
    """`low` and `high` have a row for each topic and a column for each broker, and count movable replicas only.

    `totals` is each broker's band around the sum of its shares of all topics.
    """

    def __init__(self, problem: Problem) -> None:
        self.problem, self.topic = problem, problem.table.topic
        ids, makeups = problem.ids(problem.available), _makeups(problem)
        distinct = Counter(makeups)
        # Shares grow in proportion, so they are worked out once for each makeup in its lowest terms: its unit.
        weights = problem.by_id(problem.weight, problem.available)
        unit_shares, unit_uses = dict[_Makeup, dict[int, Fraction]](), Counter[_Makeup]()
        edges = np.zeros((2, len(distinct), len(problem.index)), np.int32)
        for n, (makeup, topics) in enumerate(distinct.items()):
            scale = gcd(*(amount for _, amount in makeup)) or 1
            unit = tuple((shape, amount // scale) for shape, amount in makeup)
            if unit not in unit_shares:
                partitions = {problem.shapes[shape]: amount for shape, amount in unit}
                unit_shares[unit] = fair_shares(partitions, dict.fromkeys(ids, 0), weights)
            ratios = [(unit_shares[unit][b].numerator * scale, unit_shares[unit][b].denominator) for b in ids]
            edges[:, n, problem.available] = [[a // b for a, b in ratios], [-(-a // b) for a, b in ratios]]
            unit_uses[unit] += scale * topics
        number = {makeup: n for n, makeup in enumerate(distinct)}
        narrow = np.min_scalar_type(-2 * int(edges.max(initial=1)) - 1)  # topics times brokers can be many
        self.low, self.high = edges.astype(narrow)[:, [number[makeup] for makeup in makeups]]

        totals = {b: Fraction(int(problem.fixed_replicas[problem.index[b]])) for b in ids}
        for unit, times in unit_uses.items():
            totals = {b: total + unit_shares[unit][b] * times for b, total in totals.items()}
        self.totals = bands_around(totals, problem.index, problem.request.tolerance)

    def counts(self, sets: Ints) -> Ints:
        """How many movable replicas of each topic each broker has in these sets."""
        width = self.low.shape[1] + 1  # the last column collects NONE
        found, movable = np.zeros((len(self.low), width), np.int32), self.problem.movable.astype(np.int32)
        for column in sets.T:
            np.add.at(found.ravel(), self.topic * width + column % width, movable)
        return found[:, :-1].copy()

    def uneven(self, counts: Ints) -> Bools:
        """For each topic: whether some broker's count of it is outside its band."""
        return np.asarray(((counts < self.low) | (counts > self.high)).any(axis=1))

    def least_copies(self, rows: Bools) -> int:
        """A lower bound on the copies in these rows, from the topics that have no other rows to move."""
        counts = self.counts(self.problem.origin)
        no_other = np.bincount(self.topic, self.problem.movable & ~rows, len(counts)) == 0
        lacking, extra = (np.maximum(gap[no_other], 0).sum(axis=1) for gap in (self.low - counts, counts - self.high))
        return int(np.maximum(lacking, extra).sum())

    def least_moves(self, repaired: Ints) -> int:
        """A lower bound on all moves, from counting what must come and what must go, by topic and by broker."""
        problem, counts = self.problem, self.counts(self.problem.origin)
        lacking, extra = np.maximum(self.low - counts, 0), np.maximum(counts - self.high, 0)
        growth = np.bincount(self.topic, (repaired != NONE).sum(axis=1) - (problem.origin != NONE).sum(axis=1))
        forced = np.bincount(self.topic, not_in(repaired, problem.origin).sum(axis=1))
        by_topic = np.maximum.reduce([lacking.sum(axis=1), extra.sum(axis=1) + growth, forced]).sum()
        load = counts.sum(axis=0) + problem.fixed_replicas
        must_come, must_go = lacking.sum(axis=0), extra.sum(axis=0)
        by_takers = np.maximum(must_come, self.totals.low - load + must_go).sum()
        by_givers = np.maximum(must_go, load + must_come - self.totals.high).sum() + growth.sum()
        return int(max(by_topic, by_takers, by_givers))


def _makeups(problem: Problem) -> list[_Makeup]:
    shapes = len(problem.shapes)
    pairs, amounts = np.unique((problem.table.topic * shapes + problem.shape)[problem.movable], return_counts=True)
    makeups: list[_Makeup] = [()] * len(problem.table.topics)
    for pair, amount in zip(pairs.tolist(), amounts.tolist(), strict=True):
        makeups[pair // shapes] += ((pair % shapes, amount),)
    return makeups
