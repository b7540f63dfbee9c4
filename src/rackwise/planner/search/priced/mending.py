"""After rounding: meet the bands that it missed, and shed the changes that are not needed.

Promise: the result has the best score that was seen, so it is never worse than the sets that were given.

Method: a cycle has three parts, each of some rounds of `trades`. Loosening lets bands be missed at little more than
their prices, which undoes costly luck. Tightening makes each band that is missed weigh more with every round, until all
are met. Load is meanwhile charged at a part of its price, so that the trades which the split plan would make come
first. Polishing drops the prices, and makes whatever trades improve the score. Cycles go on until the cost is near that
of the split plan, or they have stopped helping.

Cost: some hundreds of rounds at most, among a limited number of rows.
"""

import numpy as np

from rackwise.model.table import Floats, Ints, any_in_row
from rackwise.planner.replica_sets import not_in
from rackwise.planner.search.priced.prices import Prices, sample_size
from rackwise.planner.search.priced.task import Score, Task
from rackwise.planner.search.priced.trades import SLIVER, Trades
from rackwise.planner.search.sampling import scramble

_PARTS_OF_PRICE = (0.9, 0.3, 0.7, 0, 0.9, 0.3, 0.7, 0)  # one for each cycle
_NEAR_ENOUGH = 0.01  # above the cost of the split plan
_ROUNDS = 200  # after which no cycle is begun, or twice as many while a band is missed
_MANY_BROKERS = 200  # beyond which a round counts for more than one
_LOOSENING = 8  # rounds
_THOROUGH = 20  # rounds of polishing
_PATIENCE = 40  # rounds of tightening that bring the bands no nearer
_GROWTH, _DECAY = 1.2, 0.97  # of a band's weight, in a round in which it is missed, and met
_SLIVER_GROWTH = 3  # if it is missed by so little that only a great weight outweighs a trade
_HARD = 1e6  # times its worth, for a band that must stay met


def mend(task: Task, sets: Ints, rows: Ints, prices: Prices) -> Score:
    """Change these rows of `sets` in place."""
    trades = Trades(task, sets, _traded_rows(task, sets, rows), task.cost_of(sets[rows], rows))
    mender, fruitless = _Mender(trades), 0
    for cycle, part in enumerate(_PARTS_OF_PRICE):
        before = mender.best
        # Where the split plan copies nothing, leaders alone get the first tries.
        trades.may_copy = not prices.copies_nothing or cycle > 1
        lightest = (1.05 - part) * np.abs(prices.cold) + max(0.05 * float(np.abs(prices.cold).max()), 1e-3)
        for _ in range(_LOOSENING if cycle else 0):
            trades.trade(part * prices.cold, lightest)
        mender.tighten(part * prices.cold, lightest)
        mender.polish()
        best, rounds = mender.best, trades.rounds * max(1, task.brokers / _MANY_BROKERS)
        fruitless = 0 if best < Score(before.misses, 0.998 * before.total) or not trades.may_copy else fruitless + 1
        if best.misses:
            if fruitless > 1 or rounds > 2 * _ROUNDS:
                break
        elif best.total <= (1 + _NEAR_ENOUGH) * prices.cost or not trades.may_copy or fruitless > 2 or rounds > _ROUNDS:
            break
    trades.restore(mender.best_state)
    return mender.best


def _traded_rows(task: Task, sets: Ints, rows: Ints) -> Ints:
    """Of many rows, a sample with as many that the plan copies as others."""
    most = sample_size(task)
    if len(rows) <= 2 * most:
        return rows
    copied = any_in_row(not_in(sets[rows], task.problem.origin[rows]))
    return rows.compress(scramble(rows, 7) * np.where(copied, copied.sum(), (~copied).sum()) < most)


class _Mender:
    def __init__(self, trades: Trades) -> None:
        self._trades, self._task = trades, trades.task
        self.best, self.best_state = self._score(), trades.state()
        self._patience = min(_PATIENCE, 10 + len(trades.rows))

    def _score(self) -> Score:
        return self._task.score(self._trades.load, self._trades.cost)

    def _trade(self, prices: Floats, weights: Floats, urgent_only: bool = False) -> None:
        if self._trades.trade(prices, weights, urgent_only) and (score := self._score()) < self.best:
            self.best, self.best_state = score, self._trades.state()

    def tighten(self, prices: Floats, lightest: Floats) -> None:
        """If the bands are not met, this ends back at the best sets so far."""
        weights, nearest, idle = lightest, np.inf, 0
        while (miss := self._task.miss(self._trades.load)).any():
            nearest, idle = (miss.sum(), 0) if miss.sum() < 0.95 * nearest else (nearest, idle + 1)
            if idle > self._patience:
                self._trades.restore(self.best_state)
                return
            heavier = np.minimum(weights * np.where(miss < SLIVER, _SLIVER_GROWTH, _GROWTH), 1e3 * self._task.worth)
            weights = np.where(miss > 0, heavier, np.maximum(weights * _DECAY, lightest))
            self._trade(prices, weights, urgent_only=True)

    def polish(self) -> None:
        """At first any gain is progress, since a needless leader, or move of an empty partition, costs little."""
        no_prices, idle, began = np.zeros(self._trades.load.shape), 0, self._trades.rounds
        lowest = self._score().total  # progress is against this, so that trades which undo each other come to an end
        while idle < 6:
            self._trade(no_prices, no_prices + self._task.worth * (1 if self._score().misses else _HARD))
            least_gain = 3e-4 * lowest if self._trades.rounds > began + _THOROUGH else 0
            total = self._score().total
            idle, lowest = 0 if total < lowest - least_gain else idle + 1, min(lowest, total)
