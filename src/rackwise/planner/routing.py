"""Move load between brokers in bulk, over whatever edges the prices admit.

An edge from one broker to another stands for the partitions that could make that swap at no loss, given the prices.
`Router` keeps an estimate of each edge's capacity, and sends load along the shortest paths, a whole layer of the graph
at a time. An estimate may be wrong either way. A search that is stuck asks for a better one, and may conclude that
there is no path only when `sharpen` has nothing better to give.

Load that is sent to a broker on the way, and cannot go on, stays there. That is harmless: it still sits where the
prices want it, and is then that broker's to give.
"""

from enum import IntEnum
from itertools import pairwise
from typing import Protocol

import numpy as np

from rackwise.model.table import Bools, Ints
from rackwise.planner.spread import ranks, scramble


class Network(Protocol):
    """A swap from u to v is admitted when it costs no more than price[v] - price[u]."""

    samples: bool  # its edges are not always exact

    @property
    def load(self) -> Ints: ...

    def edges(self, giver: int, price: Ints, exact: bool) -> Ints:
        """For each taker, about how many swaps are admitted; if `exact`, zero just when there is none."""

    def give(self, giver: int, offers: Ints, total: int, price: Ints, choosy: bool) -> Ints:
        """Make up to `total` admitted swaps, at most `offers[v]` to each taker, and say how many went to each.

        If `choosy`, make only those that a tie-break likes.
        """


class _Knowledge(IntEnum):
    STALE = 0
    SAMPLED = 1
    EXACT = 2


class Router:
    def __init__(self, network: Network, choosy: bool) -> None:
        self.network = network
        brokers = len(network.load)
        self.price: Ints = np.zeros(brokers, np.int64)
        self._capacity = np.zeros((brokers, brokers), np.int64)
        self._likes = choosy
        self.restart(np.ones(brokers, np.bool_))

    def restart(self, within: Bools) -> None:
        """Forget the edges, and work among these brokers alone."""
        self._within, self._known, self.choosy = within, _Knowledge.STALE, self._likes
        self._capacity[:] = 0

    def sharpen(self) -> bool:
        """Look harder for edges: in a sample, then everywhere, then without regard for tie-breaks."""
        if self._known is _Knowledge.EXACT:
            if not self.choosy:
                return False
            self.choosy = False
        else:
            self._known = _Knowledge(self._known + 1) if self.network.samples else _Knowledge.EXACT
        for giver in np.flatnonzero(self._within).tolist():
            edges = self.network.edges(giver, self.price, self._known is _Knowledge.EXACT)
            self._capacity[giver] = edges * self._within
        return True

    def reach(self, start: Bools, backwards: bool = False) -> Bools:
        """The brokers that these can send load to, or get it from, themselves included."""
        edges = self._capacity.T > 0 if backwards else self._capacity > 0
        found = frontier = start
        while frontier.any():
            frontier = edges[frontier].any(axis=0) & ~found
            found = found | frontier
        return found

    def route(self, spare: Ints, need: Ints) -> bool:
        """Send what some can spare to those in need, as far as the known edges go. Say whether anything moved."""
        spare, need = np.maximum(spare, 0) * self._within, np.maximum(need, 0) * self._within
        moved = False
        while layers := self._layers(spare > 0, need > 0):
            wanted = need * layers[-1]
            for earlier, layer in reversed(list(pairwise(layers[:-1]))):
                wanted = self._relayed(wanted, layer, earlier)
            taken = self._send(spare, wanted)
            delivered = np.minimum(taken, need)
            need -= delivered
            spare += taken - delivered
            moved |= bool(taken.any())
        if moved:
            self._known = _Knowledge.STALE
        return moved

    def _layers(self, givers: Bools, takers: Bools) -> list[Bools]:
        """Breadth first from the givers, up to the first layer with a taker; none if there is no such layer."""
        layers, seen = [givers], givers
        while takers.any() and layers[-1].any():
            layers.append(self._capacity[layers[-1]].any(axis=0) & ~seen)
            if (layers[-1] & takers).any():
                return layers
            seen = seen | layers[-1]
        return []

    def _relayed(self, wanted: Ints, layer: Bools, earlier: Bools) -> Ints:
        """What each broker of a layer should take in, so as to pass on what the next layer wants."""
        room = self._capacity[earlier].sum(axis=0) * layer
        relayed = np.zeros_like(wanted)
        for taker in np.flatnonzero(wanted).tolist():
            widths = np.minimum(self._capacity[:, taker], room - relayed)
            relayed += deal(widths, int(wanted[taker]))
        return relayed

    def _send(self, spare: Ints, wanted: Ints) -> Ints:
        """One hop. Where givers compete for a taker, each gives the same part of what it can spare."""
        pull = (self._capacity > 0) * (spare > 0)[:, None] * wanted.astype(np.float64)
        offered = pull * (spare / np.maximum(pull.sum(axis=1), 1))[:, None]
        amounts = offered @ np.minimum(1, wanted / np.maximum(offered.sum(axis=0), 1e-9))
        taken = np.zeros_like(wanted)
        for giver in np.argsort(-spare, kind="stable").tolist():
            offers = np.minimum(wanted - taken, self._capacity[giver])
            if not spare[giver] or not offers.any():
                continue
            total = min(max(1, round(float(amounts[giver]) + 1e-6)), int(spare[giver]), int(offers.sum()))
            given = self.network.give(giver, offers, total, self.price, self.choosy)
            self._capacity[giver] -= given
            if given.sum() < total:
                self._capacity[giver, given < offers] = 0
            spare[giver] -= given.sum()
            taken += given
        return taken


def deal(limits: Ints, total: int) -> Ints:
    """Split up to `total` in proportion to the limits; what rounding leaves goes to the largest."""
    whole = int(limits.sum())
    if whole <= total:
        return limits.copy()
    parts = limits * total // whole
    parts[np.argsort(parts - limits, kind="stable")[: total - int(parts.sum())]] += 1
    return parts


def fan_out(items: Ints, takers: Ints, offers: Ints, total: int, salt: int) -> tuple[Ints, Ints]:
    """Of these pairs, up to `total` with no item twice, and at most `offers[v]` for each taker."""
    order = np.argsort(takers + scramble(items, salt), kind="stable")
    items, takers, offers, chosen = items[order], takers[order], offers.copy(), [order[:0]]
    open_still = np.flatnonzero(offers[takers] > 0)
    while total and len(open_still):
        quota = deal(np.minimum(offers, np.bincount(takers[open_still], minlength=len(offers))), total)
        picked = open_still[ranks(takers[open_still]) < quota[takers[open_still]]]
        chosen.append(picked := picked[np.unique(items[picked], return_index=True)[1]])
        offers -= np.bincount(takers[picked], minlength=len(offers))
        total -= len(picked)
        open_still = open_still[(offers[takers[open_still]] > 0) & ~np.isin(items[open_still], items[picked])]
    return items[np.concatenate(chosen)], takers[np.concatenate(chosen)]
