"""The last few partitions: trades between two brokers, where moving in bulk is too coarse.

A trade sends some partitions one way and some the other. All trades between two brokers are scored at once (every
subset where they hold few partitions, a sample of single ones where they hold many), and the best is made if it beats
doing nothing. Scores are compared in this order: bytes over a disk's ceiling; counts outside their bands; then bytes
outside theirs, with what is copied. Each trade lowers the score, so the search ends; it is also cut off after a fixed
number of pairs, so that its cost does not grow with the cluster.
"""

from collections.abc import Iterator
from functools import cache
from itertools import combinations
from typing import NamedTuple

import numpy as np

from rackwise.model.table import Floats, Ints
from rackwise.planner.layout import Layout, thinned
from rackwise.planner.shares import Target

THRIFTY = 0.02  # a byte copied is worth it if it brings the disks this much nearer their bands
AT_ANY_PRICE = 1e-6
_BUNDLES = 96  # ways in which one side of a trade is tried
_PARTNERS = 12
_PAIRS = 500  # looked at in one search


class _Side(NamedTuple):
    """The bundles of slots that one broker could hand to the other; the first is empty."""

    slots: Ints
    members: Ints  # bundle by slot: 1 if it is in
    size: Ints
    number: Ints
    gains: Ints  # bytes copied to the taker
    spares: Ints  # bytes no longer copied to the giver
    cost: Ints


class _Trade(NamedTuple):
    change: tuple[float, ...]  # in the score
    partner: int
    out: Ints
    back: Ints


class Exchange:
    def __init__(self, layout: Layout, price: Ints, disks: Target | None, counts: Target | None) -> None:
        """A copy of row n costs `price[n]`."""
        self.layout, self.price, self.disks, self.counts = layout, price, disks, counts

    def outside(self) -> list[int]:
        """The brokers that are over their ceiling or outside a band, worst first."""
        layout = self.layout
        misses = [layout.overflow()]
        misses += [t.miss(load) for t, load in ((self.counts, layout.count), (self.disks, layout.load)) if t]
        return [b for b in np.lexsort([-miss for miss in misses[::-1]]).tolist() if any(miss[b] for miss in misses)]

    def mend(self, thrift: float) -> None:
        """Make the best trade for each broker that is outside, until none helps."""
        pairs, traded = _PAIRS, True
        while traded:
            traded = False
            for broker in self.outside():
                partners = self._partners(broker)
                if (pairs := pairs - len(partners)) < 0:
                    return
                trades = [trade for partner in partners if (trade := self._best(broker, partner, thrift))]
                if trades:
                    self._make(broker, min(trades, key=lambda trade: trade.change))
                    traded = True

    def trim(self, enough: float) -> None:
        """Trade to copy fewer bytes, until that no longer helps or no more than `enough` are copied."""
        for broker, partner in self._copying():
            if self.layout.gained.sum() <= enough:
                return
            if trade := self._best(broker, partner, AT_ANY_PRICE):
                self._make(broker, trade)

    def _copying(self) -> Iterator[tuple[int, int]]:
        """Each broker that gains bytes, with each of its partners; round and round while the bytes fall."""
        layout, pairs, before = self.layout, _PAIRS, np.inf
        while layout.gained.sum() < before * 0.999:
            before = layout.gained.sum()
            surplus = layout.load - self.disks.low if self.disks else layout.load
            for broker in np.argsort(-surplus, kind="stable").tolist():
                for partner in self._partners(broker) if layout.gained[broker] else ():
                    if (pairs := pairs - 1) < 0:
                        return
                    yield broker, partner

    def _partners(self, broker: int) -> list[int]:
        """Those it can trade with: first any that can take its new replicas back, then those least like it in load."""
        layout = self.layout
        edges = layout.edges(broker, self.price)
        linked = np.flatnonzero(edges < edges.max()) if layout.brokers > _PARTNERS else np.arange(layout.brokers)
        if len(linked) < 2:
            linked = np.arange(layout.brokers)
        linked = linked[linked != broker]
        lean = layout.load - (self.disks.share if self.disks else layout.ceiling)
        order = np.lexsort((-np.abs(lean[linked] - lean[broker]), edges[linked] >= 0))
        return list(linked[order[:_PARTNERS]].tolist())

    def _best(self, broker: int, partner: int, thrift: float) -> _Trade | None:
        out, back = self._side(broker, partner), self._side(partner, broker)
        if len(out.size) + len(back.size) == 2:
            return None
        size, count = out.size[:, None] - back.size, out.number[:, None] - back.number
        ours = self._score(broker, -size, -count, back.gains - out.spares[:, None])
        theirs = self._score(partner, size, count, out.gains[:, None] - back.spares)
        scores = [(a + b).ravel() for a, b in zip(ours, theirs, strict=True)]
        scores[-1] = scores[-1] - scores[-1][0] + thrift * (out.cost[:, None] + back.cost).ravel()
        best = np.arange(size.size)
        for score in scores:
            best = best[score[best] == score[best].min()]
        if best[0] == 0:
            return None
        row, column = divmod(int(best[np.add.outer(out.number, back.number).ravel()[best].argmin()]), len(back.size))
        change = tuple(float(score[best[0]] - score[0]) for score in scores)
        return _Trade(change, partner, out.slots[out.members[row] > 0], back.slots[back.members[column] > 0])

    def _score(self, broker: int, size: Ints, count: Ints, gained: Ints) -> list[Ints | Floats]:
        """A broker's part of the score, for each of these changes to it."""
        layout = self.layout
        load = layout.load[broker] + size
        overflow = np.minimum(np.maximum(load - layout.ceiling[broker], 0), layout.gained[broker] + gained)
        return [
            overflow,
            _penalty(self.counts, broker, layout.count[broker] + count),
            _penalty(self.disks, broker, load),
        ]

    def _side(self, giver: int, taker: int) -> _Side:
        layout = self.layout
        slots, cost = layout.options(giver, taker)
        by_size = np.argsort(layout.sizes(slots), kind="stable")
        free, dear = by_size[cost[by_size] <= 0], by_size[cost[by_size] > 0]
        free = thinned(free, max(_BUNDLES // 2, _BUNDLES - len(dear)))
        chosen = np.concatenate([free, thinned(dear, _BUNDLES - len(free))])
        slots, cost, members = slots[chosen], cost[chosen], _bundles(len(chosen))
        sizes, new = layout.sizes(slots), layout.new[slots]
        each = (sizes, np.ones_like(sizes), sizes * (cost + new), sizes * new, cost * self.price[layout.rows(slots)])
        return _Side(slots, members, *(members @ values for values in each))

    def _make(self, broker: int, trade: _Trade) -> None:
        self.layout.move(trade.out, broker, trade.partner)
        self.layout.move(trade.back, trade.partner, broker)


def _penalty(target: Target | None, broker: int, load: Ints) -> Floats:
    """The distance outside the band, and its square, so that what cannot be mended is at least shared."""
    if target is None:
        return np.zeros(load.shape)
    miss = np.maximum(np.maximum(load - target.high[broker], target.low[broker] - load), 0).astype(np.float64)
    return np.asarray(miss + miss * miss / max(target.share[broker], 1))


@cache
def _bundles(slots: int) -> Ints:
    """The empty set, every single slot, and every larger set up to the size at which there would be too many."""
    sets: list[tuple[int, ...]] = [()]
    for size in range(1, slots + 1):
        larger = list(combinations(range(slots), size))
        if size > 1 and len(sets) + len(larger) > _BUNDLES:
            break
        sets += larger
    members = np.zeros((len(sets), slots), np.int64)
    for n, chosen in enumerate(sets):
        members[n, list(chosen)] = 1
    return members
