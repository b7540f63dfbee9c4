"""Trades: two new replicas exchange their brokers.

Promise: the sets stay legal, and every partition makes as many moves as before. A trade also leaves each broker's count
as it was, so it is free to serve a lesser aim: even leaders, or varied peers.

Method: many trades are checked and made at once. They are given as two matrices with a row for each trade: its slots,
and the broker that takes each. A trade of one slot is a plain swap, which does change the counts.
"""

import numpy as np

from rackwise.model.table import Bools, Ints, any_in_row
from rackwise.planner.replica_sets import columns_of, not_in
from rackwise.planner.swap_rules import SwapRules


class Trades:
    def __init__(self, rules: SwapRules, shape: Ints, origin: Ints, sets: Ints, topic: Ints) -> None:
        """`sets` is changed in place. `shape` and `topic` are for each row."""
        self.rules, self.shape, self.origin, self.sets, self.topic = rules, shape, origin, sets, topic
        self.width = sets.shape[1]
        self.slots: Ints = np.flatnonzero(not_in(sets, origin))  # those of the new replicas

    def holders(self, slots: Ints) -> Ints:
        return np.asarray(self.sets.take(slots))

    def between(self, one: Ints, other: Ints) -> tuple[Ints, Ints]:
        """The slots and takers of the permitted trades among these pairs."""
        slots = np.column_stack([one, other])
        return self.permitted(slots, self.holders(slots)[:, ::-1])

    def permitted(self, slots: Ints, takers: Ints) -> tuple[Ints, Ints]:
        """Those of these trades that could each be made alone."""
        kept = ~any_in_row(~self._permits(slots, takers))
        return slots[kept], takers[kept]

    def make(self, slots: Ints, takers: Ints) -> int:
        """Make permitted trades, leaving out any that conflicts with an earlier one. Returns how many were made."""
        kept = first_to_name(slots // self.width)
        return self._make(slots[kept], takers[kept])

    def _permits(self, slots: Ints, takers: Ints) -> Bools:
        rows = slots // self.width
        legal = self.rules.permit(self.shape[rows], columns_of(self.sets, rows), self.holders(slots), takers)
        for home in columns_of(self.origin, rows):
            legal &= home != takers
        return legal

    def _make(self, slots: Ints, takers: Ints) -> int:
        self.sets.put(slots, takers)
        return len(slots)


def first_to_name(values: Ints) -> Bools:
    """For each row of a matrix: whether no earlier row has any of its values."""
    _, first, which = np.unique(values.ravel(), return_index=True, return_inverse=True)
    owner = (first // values.shape[1])[which].reshape(values.shape)
    return ~any_in_row(owner != np.arange(len(values))[:, None])
