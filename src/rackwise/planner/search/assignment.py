"""Replica sets that change one swap at a time, with each broker's count and bytes kept up to date.

The searches work on an `Assignment`. It starts from legal sets and offers only swaps that keep them legal, for any
shape, so a search may stop wherever it likes.
"""

import numpy as np

from rackwise.model.table import NONE, Bools, Ints, any_in_row
from rackwise.planner.replica_sets import columns_of, not_in, per_broker
from rackwise.planner.search.paths import NO_EDGE
from rackwise.planner.search.sampling import evenly_spaced
from rackwise.planner.swap_rules import SwapRules

_SWAPS_SAMPLED = 20_000  # slots times takers, in each sample of `cheapest_swaps`


class Assignment:
    sets: Ints
    is_copy: Bools  # for each slot
    ever_changed: Bools  # for each row: it may have left a broker, and so could go back

    # For each broker:
    count: Ints  # of its replicas
    bytes: Ints  # their size
    bytes_copied: Ints  # the size of those that are copies
    slots: list[Ints]  # those that it may give away, in order

    def __init__(
        self,
        rules: SwapRules,
        shape: Ints,
        origin: Ints,
        sets: Ints,
        size: Ints,
        ceiling: Ints,
        pinned: Bools | None = None,
    ) -> None:
        """A row whose `shape` is NONE never changes, nor does a `pinned` slot.

        `ceiling` is the most bytes that each broker may end with, if any are copied to it.
        """
        self.rules, self.shape, self.origin, self.size, self.ceiling = rules, shape, origin, size, ceiling
        self.sets = sets.copy()
        self.brokers = len(ceiling)
        self.width = sets.shape[1]
        is_copy = not_in(sets, origin)
        self.is_copy = is_copy.ravel()
        self.ever_changed = any_in_row(sets != origin)
        self.count = per_broker(sets, self.brokers)
        self.bytes = per_broker(sets, self.brokers, size)
        self.bytes_copied = per_broker(np.where(is_copy, sets, NONE), self.brokers, size)
        stays = shape[:, None] == NONE if pinned is None else pinned | (shape[:, None] == NONE)
        self.slots = slots_by_broker(np.where(stays, NONE, sets), self.brokers)
        self._history: list[tuple[Ints, int, int]] = []

    def rows(self, slots: Ints) -> Ints:
        return np.asarray(slots // self.width)

    def sizes(self, slots: Ints) -> Ints:
        return self.size[self.rows(slots)]

    @property
    def moves(self) -> int:
        return int(self.is_copy.sum())

    def copies_in(self, rows: Bools) -> int:
        return int(self.is_copy.reshape(self.sets.shape)[rows].sum())

    def overflow(self) -> Ints:
        """For each broker, the bytes that it must shed, or not be sent, to respect its ceiling."""
        return np.asarray(np.clip(self.bytes - self.ceiling, 0, self.bytes_copied))

    def permits(self, slots: Ints, giver: Ints | int, taker: Ints | int) -> Bools:
        rows = self.rows(slots)
        return self.rules.permit(self.shape[rows], columns_of(self.sets, rows), giver, taker)

    def swaps(self, giver: int, taker: int, among: Ints | None = None) -> tuple[Ints, Ints]:
        """The giver's slots that the taker could fill, and what each adds to the number of moves: -1, 0 or 1."""
        slots = self.slots[giver] if among is None else among
        slots = slots[self.permits(slots, giver, taker)]
        return slots, self._would_be_copy(slots, taker).astype(np.int64) - self.is_copy[slots]

    def cheapest_swaps(self, giver: int, copy_cost: Ints) -> Ints:
        """For each taker, what the cheapest swap from this giver costs, or NO_EDGE. `copy_cost` is for each row.

        On a large broker, swaps to brokers that never held the partition are looked for in a sample of its slots, which
        includes the cheapest. So a swap that is reported exists, but a rare one may be missed.
        """
        slots, most = self.slots[giver], max(48, _SWAPS_SAMPLED // self.brokers)
        kept = slots[~self.is_copy[slots]]
        if len(kept) > 2 * most:
            cheapest_kept = kept[np.argpartition(copy_cost[self.rows(kept)], most)[:most]]
            kept = np.concatenate([cheapest_kept, evenly_spaced(kept, most)])
        sample = np.concatenate([kept, evenly_spaced(slots[self.is_copy[slots]], most)])[:, None]
        everyone = np.arange(self.brokers, dtype=np.int32)
        cost = np.where(self.is_copy[sample], 0, copy_cost[self.rows(sample)])
        onward = self.permits(sample, giver, everyone) & self._would_be_copy(sample, everyone)
        cheapest = np.where(onward, cost, NO_EDGE).min(axis=0, initial=NO_EDGE)

        returning, homes = self.ways_home(giver)
        np.minimum.at(cheapest, homes, -(copy_cost[self.rows(returning)] * self.is_copy[returning]))
        return np.asarray(cheapest)

    def ways_home(self, giver: int, among: Ints | None = None) -> tuple[Ints, Ints]:
        """Each slot of the giver's that a broker which has left the partition could fill, and that broker."""
        slots = self.slots[giver] if among is None else among
        slots = slots[self.ever_changed[self.rows(slots)]]
        if not len(slots):
            return slots, slots
        rows = self.rows(slots)
        origin = self.origin.take(rows, axis=0)
        which, column = np.nonzero(not_in(origin, self.sets.take(rows, axis=0)))
        slots, homes = slots[which], origin[which, column]
        legal = self.permits(slots, giver, homes)
        return slots[legal], homes[legal]

    def copies_to_undo(self, giver: int, rows: Bools) -> tuple[Ints, Ints]:
        """As `ways_home`, for the copies in these rows alone."""
        slots = self.slots[giver]
        return self.ways_home(giver, slots[self.is_copy[slots] & rows[self.rows(slots)]])

    def move(self, slots: Ints, giver: int, taker: int) -> None:
        """Carry out some of `swaps(giver, taker)`."""
        self._history.append((slots, giver, taker))
        sizes = self.sizes(slots)
        self.bytes_copied[giver] -= sizes[self.is_copy[slots]].sum()
        self.is_copy[slots] = self._would_be_copy(slots, taker)
        self.bytes_copied[taker] += sizes[self.is_copy[slots]].sum()
        self.sets.flat[slots] = taker
        self.ever_changed[self.rows(slots)] = True
        for broker, sign in ((giver, -1), (taker, 1)):
            self.count[broker] += sign * len(slots)
            self.bytes[broker] += sign * sizes.sum()
        self.slots[giver] = np.delete(self.slots[giver], np.searchsorted(self.slots[giver], slots))
        self.slots[taker] = np.sort(np.concatenate([self.slots[taker], slots]), kind="stable")

    def send_home(self, slots: Ints, giver: int, homes: Ints) -> None:
        """Carry out some of `ways_home(giver)`, for slots that are not copies. `undo` does not cover this."""
        self.sets.flat[slots] = homes
        self.slots[giver] = np.delete(self.slots[giver], np.searchsorted(self.slots[giver], slots))
        for totals, weight in ((self.count, np.ones_like(slots)), (self.bytes, self.sizes(slots))):
            totals[giver] -= weight.sum()
            np.add.at(totals, homes, weight)
        order = np.argsort(homes, kind="stable")
        takers, starts = np.unique(homes[order], return_index=True)
        for taker, taken in zip(takers.tolist(), np.split(slots[order], starts)[1:], strict=True):
            self.slots[taker] = np.concatenate([self.slots[taker], taken])
            self.slots[taker].sort(kind="stable")

    def checkpoint(self) -> int:
        """A point that `undo` can return to. It changes with every `move`."""
        return len(self._history)

    def undo(self, checkpoint: int) -> None:
        for slots, giver, taker in reversed(self._history[checkpoint:]):
            self.move(slots, taker, giver)
        del self._history[checkpoint:]

    def _would_be_copy(self, slots: Ints, taker: Ints | int) -> Bools:
        first, *rest = columns_of(self.origin, self.rows(slots))
        is_copy = first != taker
        for column in rest:
            is_copy &= column != taker
        return np.asarray(is_copy)


def slots_by_broker(sets: Ints, brokers: int) -> list[Ints]:
    """The slots that each broker has in these sets, in order."""
    holder = sets.ravel().astype(np.min_scalar_type(-brokers - 1))  # numpy sorts narrow integers by radix
    order = np.argsort(holder, kind="stable")
    return np.split(order, np.searchsorted(holder[order], np.arange(brokers)))[1:]
