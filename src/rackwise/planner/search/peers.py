"""Varied peers: a broker shares its partitions with many others, and its leaders fall to many when it stops.

Promise: only trades are made, and each broker stands first in as many lists as before. The search is greedy, not exact.

Method: it lowers the sum of squares of two tallies: the partitions that each pair of brokers shares, and the lists that
each pair opens. A round draws pairs of new replicas, and makes the best trades that have no broker in common.

Cost: a bounded number of rounds over a bounded sample.
"""

from itertools import permutations

import numpy as np

from rackwise.model.table import NONE, Ints
from rackwise.planner.replica_sets import columns_of
from rackwise.planner.search.sampling import scramble
from rackwise.planner.search.trades import Trades, first_to_name

_ROUNDS = 120
_PATIENCE = 6  # rounds that find nothing
_PAIRS = 1500  # drawn in a round, at most
_SHUFFLES = 6


class Peers:
    """Two matrices with a row and a column for each broker, and one more of each that collects NONE."""

    def __init__(self, sets: Ints, brokers: int) -> None:
        self.shared = np.zeros((brokers + 1, brokers + 1), np.int64)  # the partitions that both hold
        self.next_in_line = np.zeros_like(self.shared)  # the lists in which one is first and the other second
        self.add(sets)

    def add(self, sets: Ints, sign: int = 1) -> None:
        for one, other in permutations(sets.T, 2):
            np.add.at(self.shared, (one, other), sign)
        if sets.shape[1] > 1:
            np.add.at(self.next_in_line, (sets[:, 0], sets[:, 1]), sign)


def shuffle(trades: Trades) -> None:
    """Trade at random, in bulk. That breaks up closed groups of brokers far sooner than `vary_peers` would."""
    for salt in range(_SHUFFLES):
        slots = trades.slots
        slots = slots[np.argsort(trades.rules.cell[trades.holders(slots)] + scramble(slots, salt), kind="stable")]
        trades.make(*trades.between(slots[:-1:2], slots[1::2]))


def vary_peers(trades: Trades, peers: Peers) -> None:
    """`peers` counts the traded sets and any others, and is kept up to date."""
    patience = _PATIENCE
    for salt in range(_ROUNDS if len(trades.slots) and trades.width > 1 else 0):
        slots, takers = trades.between(*_drawn_pairs(trades, salt))
        change = _change(trades, peers, slots, takers)
        best = np.argsort(change, kind="stable")[: np.count_nonzero(change < 0)]
        best = best[first_to_name(takers[best])]
        rows = np.unique(slots[best] // trades.width)
        peers.add(trades.sets[rows], -1)
        made = trades.make(slots[best], takers[best])
        peers.add(trades.sets[rows])
        if not (patience := _PATIENCE if made else patience - 1):
            return


def _drawn_pairs(trades: Trades, salt: int) -> tuple[Ints, Ints]:
    """Both stand first, or neither does. By turns they also share a cell or a topic, where trades are likely."""
    slots = trades.slots
    group = (slots % trades.width == 0).astype(np.int64)
    if salt % 3 != 2:
        group += 2 * trades.rules.cell[trades.holders(slots)]
    if salt % 2 == 0:
        group += 2 * len(trades.rules.cell) * trades.topic[slots // trades.width]
    order = np.argsort(group, kind="stable")
    slots, group, draws = slots[order], group[order], np.arange(min(_PAIRS, 16 * len(slots)))
    one = (scramble(draws, 2 * salt) * len(slots)).astype(np.int64)
    start, end = (np.searchsorted(group, group[one], side) for side in ("left", "right"))
    return slots[one], slots[start + (scramble(draws + len(draws), 2 * salt + 1) * (end - start)).astype(np.int64)]


def _change(trades: Trades, peers: Peers, slots: Ints, takers: Ints) -> Ints:
    """For each trade, half of what it adds to the sum of squares."""
    (rows, place), givers = np.divmod(slots, trades.width), trades.holders(slots)
    columns, change = columns_of(trades.sets, rows), np.zeros(slots.shape, np.int64)
    for peer in columns:
        in_both = np.logical_or.reduce([peer == column[:, ::-1] for column in columns])
        counts = (peer != NONE) & (peer != givers) & ~in_both
        change += counts * (peers.shared[takers, peer] - peers.shared[givers, peer] + 1)
    first, second = columns[:2]
    after = peers.next_in_line[np.where(place == 0, takers, first), np.where(place == 1, takers, second)]
    change += ((place < 2) & (second != NONE)) * (after - peers.next_in_line[first, second] + 1)
    return np.asarray(change.sum(axis=1))
