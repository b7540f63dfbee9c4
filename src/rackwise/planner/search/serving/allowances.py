"""Limits on what many swaps may add up to, for a search that must not cost anything that a plan has gained.

Promise: no total ends beyond its allowance, whichever chains are offered.

Method: a chain is a few swaps that are made together or not at all. Those that do not fit alone are dropped. The rest
mostly cancel out, so they are added up, and where a total is then too far, the chains that took it there are dropped.

Cost: a sort of the chains' swaps for each allowance.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from rackwise.model.table import Bools, Ints, any_in_row


class Chains(NamedTuple):
    """Matrices with a row for each chain and a column for each swap. One that is short ends in swaps of no effect."""

    slots: Ints
    rows: Ints
    givers: Ints
    takers: Ints
    moves: Ints  # what the swap adds to the plan's moves: -1, 0 or 1
    served: Ints  # what it takes off the plan's strays, likewise

    @classmethod
    def joined(cls, parts: Sequence["Chains"]) -> "Chains":
        longest = max(part.slots.shape[1] for part in parts)
        return cls(*map(np.vstack, zip(*(part._padded(longest) for part in parts), strict=True)))

    def _padded(self, length: int) -> "Chains":
        slots, rows, givers = (matrix[:, :1].repeat(length - matrix.shape[1], axis=1) for matrix in self[:3])
        idle = Chains(slots, rows, givers, givers, np.zeros_like(slots), np.zeros_like(slots))
        return Chains(*map(np.hstack, zip(self, idle, strict=True)))

    def only(self, which: Ints | Bools) -> "Chains":
        return Chains(*(matrix[which] for matrix in self))


Entries = tuple[Ints, Ints]  # which totals each chain changes, and by how much


class Allowance(NamedTuple):
    """Some totals. `rise` and `fall` say how far each may still go, and are kept up to date."""

    entries: Callable[[Chains], Entries]
    rise: Ints
    fall: Ints | None = None  # None if they may fall freely

    def beyond(self, totals: Ints, change: Ints) -> Ints:
        """For each of these changes: 1 if it is too high, -1 if it is too low, and otherwise 0."""
        too_high = (change > self.rise[totals]).astype(np.int64)
        return too_high if self.fall is None else too_high - (-change > self.fall[totals])


def on_brokers(amount: Callable[[Chains], Ints], rise: Ints, fall: Ints | None = None) -> Allowance:
    """A load, of which each swap takes an amount from its giver to its taker."""
    return Allowance(lambda chains: transfers(chains.givers, chains.takers, amount(chains)), rise, fall)


def in_all(added: Callable[[Chains], Ints]) -> Allowance:
    """A cost of the whole plan, which may rise only by what it has fallen."""

    def entries(chains: Chains) -> Entries:
        total = added(chains).sum(axis=1, keepdims=True)
        return np.zeros_like(total), total

    return Allowance(entries, np.zeros(1, np.int64))


def transfers(losing: Ints, gaining: Ints, amounts: Ints) -> Entries:
    """The net change of each total that a chain names, at its first mention."""
    totals, changes = np.hstack([losing, gaining]), np.hstack([-amounts, amounts]).astype(np.int64)
    same = totals[:, :, None] == totals[:, None, :]
    return totals, np.einsum("nij,nj->ni", same, changes) * (same.argmax(axis=2) == np.arange(totals.shape[1]))


def fitting_alone(allowances: Sequence[Allowance], chains: Chains) -> Ints:
    """The positions of the chains that could each be made, if no other were."""
    kept = np.arange(len(chains.slots))
    for allowance in allowances:
        if not len(kept):
            break
        kept = kept[~any_in_row(allowance.beyond(*allowance.entries(chains.only(kept))) != 0)]
    return kept


def spend(allowances: Sequence[Allowance], chains: Chains) -> Chains:
    """Those that fit together, favouring the earlier. They are taken off the allowances."""
    tallies = [_Tally(allowance, chains) for allowance in allowances]
    kept = np.ones(len(chains.slots), np.bool_)
    while sum(tally.drop_excess(kept) for tally in tallies):
        pass
    for tally in tallies:
        tally.charge(kept)
    return chains.only(kept)


class _Tally:
    """One allowance's entries, by total and then by chain."""

    def __init__(self, allowance: Allowance, chains: Chains) -> None:
        totals, changes = allowance.entries(chains)
        chain, column = np.nonzero(changes)
        order = np.argsort(totals[chain, column], kind="stable")
        self._allowance, self._chain = allowance, chain[order]
        self._total, self._change = totals[chain, column][order], changes[chain, column][order]
        self._first = np.searchsorted(self._total, self._total)
        self._last = np.searchsorted(self._total, self._total, side="right") - 1

    def drop_excess(self, kept: Bools) -> bool:
        """Drop the last chains that push a total too far, and say whether there were any."""
        change = self._change * kept[self._chain]
        net = self._so_far(change)[self._last]
        direction = self._allowance.beyond(self._total, net)
        if not direction.any():
            return False
        pushes = np.where(change * direction > 0, change, 0)
        pushed = self._so_far(pushes)
        without_later = net - (pushed[self._last] - pushed)
        kept[self._chain[(pushes != 0) & (self._allowance.beyond(self._total, without_later) == direction)]] = False
        return True

    def charge(self, kept: Bools) -> None:
        change = self._change * kept[self._chain]
        np.subtract.at(self._allowance.rise, self._total, change)
        if self._allowance.fall is not None:
            np.add.at(self._allowance.fall, self._total, change)

    def _so_far(self, change: Ints) -> Ints:
        running = np.cumsum(change)
        return np.asarray(running - (running - change)[self._first])
