"""The ways to take some replicas from one cell of brokers, for many partitions at once.

Costs come as a matrix with a line for each broker and a column for each partition: `follow` is what holding a replica
costs, and `lead` what leading costs on top of that. Each way has the weight exp(-cost).

Promise: the sum of the weights, each broker's chance and the draws are exact, but for weights too small to matter.

Method: the sum over all ways to take k is built up one replica at a time, as running sums along the brokers. Going
through those steps backwards gives the chances, or a draw. Nothing is subtracted, so nothing cancels.

Cost: a few passes over the matrix for each replica taken.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rackwise.model.table import Bools, Ints

Reals = NDArray[np.floating[Any]]  # of single precision wherever that is enough, as it is twice as fast
Draws = Callable[[], Reals]  # each call gives a new number between 0 and 1 for each partition

_NEGLIGIBLE = -40.0  # the log of a weight; smaller ones are raised to it, as they are slow to compute with
_CERTAIN = 25.0  # the log of a weight at which a broker is all but sure to be taken


class TakeOne:
    """The usual case, which needs no running sums, and no more than single precision."""

    def __init__(self, follow: Reals, lead: Reals | None) -> None:
        self._weights, self._totals, self.log_total = [], [], []  # without the leader, and with it
        for cost in (follow,) if lead is None else (follow, follow + lead):
            least = cost.min(axis=0)
            weights = least - cost
            np.exp(np.maximum(weights, _NEGLIGIBLE, out=weights), out=weights)
            self._weights.append(weights)
            self._totals.append(weights.sum(axis=0))
            self.log_total.append(np.log(self._totals[-1]) - least)

    def chances(self, taken: list[Reals]) -> list[Reals]:
        """Each broker's chance to follow and to lead, given the cell's chances without and with the leader."""
        return [w * (chance / total) for w, chance, total in zip(self._weights, taken, self._totals, strict=True)]

    def draw(self, columns: Ints, with_leader: bool, draws: Draws) -> list[tuple[Ints, Bools]]:
        """For each replica taken: the broker of each of these partitions, and whether it leads."""
        weights = self._weights[with_leader]
        picked = _pick(weights if len(columns) == weights.shape[1] else weights.take(columns, axis=1), draws()[columns])
        return [(picked, np.full(len(columns), with_leader))]


class TakeSeveral:
    def __init__(self, follow: Reals, lead: Reals | None, take: int) -> None:
        last_in = np.partition(follow, take - 1, axis=0)[take - 1]
        advantage = (last_in - follow).astype(np.float64)
        # A broker far cheaper than the last one in is taken whoever leads, so its advantage can be set aside.
        capped = np.minimum(advantage, min(_CERTAIN, 500 / take))
        base = (advantage - capped).sum(axis=0) - take * last_in
        self._follows = np.exp(np.maximum(capped, _NEGLIGIBLE))
        self._leads, best_leader = np.zeros((1, 1)), 0
        if lead is not None:
            best_leader = (np.minimum(capped, 0) - lead).max(axis=0)
            self._leads = np.exp(np.maximum(capped - lead - best_leader, _NEGLIGIBLE))
        # For each number of replicas and each broker: the weight of taking so many from earlier brokers, without and
        # with a leader among them.
        self._earlier: list[tuple[Reals, Reals]] = [(np.ones((1, 1)), np.zeros((1, 1)))]
        for taken in range(1, take + 1):
            plain, led = self._earlier[-1]
            terms = [self._follows * plain]
            if lead is not None:
                terms.append(self._follows * led + self._leads * plain)
            if taken < take:
                self._earlier.append((_sum_before(terms[0]), led if lead is None else _sum_before(terms[1])))
        self._totals = [term.sum(axis=0) for term in terms]
        self.log_total = [np.log(total) + base + n * best_leader for n, total in enumerate(self._totals)]

    def chances(self, taken: list[Reals]) -> list[Reals]:
        later = [chance / total for chance, total in zip(taken, self._totals, strict=True)]
        found = [np.zeros(self._follows.shape) for _ in later]
        for n, (plain, led) in reversed(list(enumerate(self._earlier))):
            terms = [self._follows * each for each in later]
            found[0] += terms[0] * plain
            if len(later) > 1:
                leading = self._leads * later[1]
                found[0] += terms[1] * led
                found[1] += leading * plain
                terms[0] += leading
            if n:
                later = [_sum_before(term[::-1])[::-1] for term in terms]
        return [each.astype(np.float32) for each in found]

    def draw(self, columns: Ints, with_leader: bool, draws: Draws) -> list[tuple[Ints, Bools]]:
        def chosen(matrix: Reals) -> Reals:
            return np.broadcast_to(matrix, self._follows.shape).take(columns, axis=1)

        follows, leads, everyone = chosen(self._follows), chosen(self._leads), np.arange(len(columns))
        last, needs_leader = np.full(len(columns), len(follows)), np.full(len(columns), with_leader)
        found = []
        for plain, led in (map(chosen, pair) for pair in reversed(self._earlier)):
            leading = leads * plain * needs_leader
            weights = follows * np.where(needs_leader, led, plain) + leading
            last = _pick(weights * (np.arange(len(follows))[:, None] < last), draws()[columns])
            is_leader = draws()[columns] * weights[last, everyone] < leading[last, everyone]
            needs_leader = needs_leader & ~is_leader
            found.append((last, is_leader))
        return found


def least_cost(follow: Reals, lead: Reals | None, take: int) -> list[Reals]:
    """The cost of the cheapest way, without a leader and with one."""
    if take == 1:
        return [follow.min(axis=0)] if lead is None else [follow.min(axis=0), (follow + lead).min(axis=0)]
    cheapest = np.partition(follow, take - 1, axis=0)[:take]
    others = cheapest[:-1].sum(axis=0)
    if lead is None:
        return [others + cheapest[-1]]
    # A leader that is not among the cheapest takes the place of the last of them.
    return [others + cheapest[-1], others + (np.maximum(follow, cheapest[-1]) + lead).min(axis=0)]


def _sum_before(matrix: Reals) -> Reals:
    """For each line, the sum of those above it. `np.cumsum` is several times slower along this axis."""
    sums = np.empty(matrix.shape, matrix.dtype)
    sums[0] = 0
    for line in range(1, len(matrix)):
        np.add(sums[line - 1], matrix[line - 1], out=sums[line])
    return sums


def _pick(weights: Reals, draws: Reals) -> Ints:
    """A line for each column, with chances in proportion to the weights."""
    before = _sum_before(weights)
    return np.asarray(np.count_nonzero(before < draws * (before[-1] + weights[-1]), axis=0) - 1)
