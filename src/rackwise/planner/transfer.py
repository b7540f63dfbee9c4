"""Bring bytes, or counts, into their bands in bulk, copying little.

Brokers are the nodes of a graph, with an edge where some partition can swap one for the other. An edge is free if the
replica is being copied anyway, or would go back where it was. Load flows along the cheapest paths first: from brokers
above their band to those below it, so that one copy mends two brokers, and only then to or from brokers inside theirs.
Partitions cannot be split, so a push is kept only if it helps, and what is left is for `exchange`.

A push sorts one broker's partitions, and a few pushes for each broker are allowed.
"""

from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from rackwise.model.table import Bools, Ints
from rackwise.planner.layout import NO_EDGE, Layout
from rackwise.planner.shares import Target
from rackwise.planner.subset import filling, mix

FREE = (0,)
ANY_COST = (0, 1, 2, 1000)  # copies along one path, allowed in turn
_STRIKES = 6  # pushes that fail for want of a small enough partition, before a broker is passed over
_HOP = 1024  # among paths that copy as much, the shortest wins


class Push(NamedTuple):
    giver: int
    taker: int
    slots: Ints  # what the giver can offer
    cost: Ints  # of each, in moves
    want: int
    most: int


class Transfer:
    def __init__(self, layout: Layout, topic: Ints) -> None:
        self.layout, self.topic = layout, topic
        self._totals = np.bincount(topic)
        self._unit = np.ones(len(topic), np.int64)
        self._edges = np.zeros((layout.brokers, layout.brokers), np.int64)
        self._seen: list[Ints | None] = [None] * layout.brokers  # each broker's slots when its edges were found

    def even_bytes(self, target: Target, counts: Target | None = None, limits: Sequence[int] = ANY_COST) -> None:
        """Move bytes, in partitions of a size that brings the counts near their bands too, if those are given."""
        self._flow(self.layout.load, self.layout.size, target, limits, lambda push: self._mixed(push, target, counts))

    def even_counts(self, target: Target, limits: Sequence[int]) -> None:
        """Move the smallest partitions, so that the bytes are disturbed least."""
        self._flow(self.layout.count, self._unit, target, limits, self._smallest)

    def _flow(
        self, load: Ints, weight: Ints, target: Target, limits: Sequence[int], choose: Callable[[Push], Ints]
    ) -> None:
        low, share, high = target
        # An edge that failed is tried again with dearer swaps, if there are any.
        floor = np.full(self._edges.shape, min(limits[0], 1), np.int64)
        for limit in limits:
            steps, strikes = 200 + 12 * len(load), np.zeros(len(load), np.int64)
            for keep, fill in ((high, low), (high, share), (share, low), (high, high), (low, low)):
                fresh = False
                while steps:
                    spare, need = (np.where(strikes < _STRIKES, gap, 0) for gap in (load - keep, fill - load))
                    if spare.max() <= 0 or need.max() <= 0:
                        break
                    cost = np.where(floor > 1, NO_EDGE, np.maximum(self._edges, floor))
                    if not fresh or not (path := _cheapest_path(cost, spare, need, limit)):
                        fresh = True
                        if self._refresh():
                            continue
                        if not (path := _cheapest_path(cost, spare, need, limit)):
                            break
                    steps -= 1
                    want = int(min(spare[path[0]], need[path[-1]]))
                    if failed := self._push(path, cost, want, load, weight, target, choose):
                        giver, taker = failed.giver, failed.taker
                        floor[giver, taker] = cost[giver, taker] + 1
                        tight = giver if load[giver] - low[giver] < high[taker] - load[taker] else taker
                        strikes[tight] += len(failed.slots) > 0

    def _refresh(self) -> bool:
        """Find the edges of the brokers that have changed, if any has."""
        stale = [b for b, slots in enumerate(self.layout.slots) if slots is not self._seen[b]]
        for b in stale:
            self._edges[b] = self.layout.edges(b, self._unit)
            self._seen[b] = self.layout.slots[b]
        return bool(stale)

    def _push(
        self,
        path: list[int],
        cost: Ints,
        want: int,
        load: Ints,
        weight: Ints,
        target: Target,
        choose: Callable[[Push], Ints],
    ) -> Push | None:
        """Send load down a path, from its far end so that each broker has room. Return the step that failed, if any."""
        layout = self.layout

        def offer(giver: int, taker: int, want: int) -> Push:
            slots, costs = layout.options(giver, taker)
            useful = (costs <= cost[giver, taker]) & (weight[layout.rows(slots)] > 0)
            room = max(target.high[taker] - load[taker], want)
            most = min(room, load[giver] - target.low[giver]) if giver == path[0] else room
            return Push(giver, taker, slots[useful], costs[useful], want, int(most))

        steps = list(pairwise(path))[::-1]
        for step in steps[1:]:
            push = offer(*step, want)
            if not (want := min(want, int(weight[layout.rows(push.slots)].sum()))):
                return push
        mark, miss = layout.mark(), target.miss(load).sum()
        for step in steps:
            push = offer(*step, want)
            if not len(chosen := choose(push)):
                break
            layout.move(chosen, *step)
            want = int(weight[layout.rows(chosen)].sum())
        else:
            if target.miss(load).sum() < miss:
                return None
        layout.undo(mark)
        return push

    def _room(self, push: Push) -> tuple[Bools, int]:
        """Which slots the taker's ceiling admits, and how many bytes of them."""
        layout = self.layout
        room = int(layout.ceiling[push.taker] - layout.load[push.taker])
        returning = np.asarray(push.cost + layout.new[push.slots] == 0)
        if not layout.gained[push.taker] and layout.sizes(push.slots[returning]).sum() > max(room, 0):
            return returning, NO_EDGE  # a disk that only keeps what it had may be as full as it likes
        return np.ones(len(push.slots), np.bool_), max(room, 0)

    def _smallest(self, push: Push) -> Ints:
        admitted, room = self._room(push)
        slots = push.slots[admitted]
        slots = slots[np.argsort(self.layout.sizes(slots), kind="stable")[: push.want]]
        return slots[np.cumsum(self.layout.sizes(slots)) <= room]

    def _mixed(self, push: Push, target: Target, counts: Target | None) -> Ints:
        layout = self.layout
        admitted, room = self._room(push)
        most = min(push.most, room)
        want, chosen = min(push.want, most), [push.slots[:0]]
        held = np.bincount(self.topic[layout.rows(layout.slots[push.taker])], minlength=len(self._totals))
        for cost in (-1, 0, 1):
            slots = push.slots[admitted & (push.cost == cost)]
            if want > 0 and len(slots):
                key = mix(self.topic[layout.rows(slots)], held, self._totals, push.giver)
                window = self._window(push, want, target, counts) if counts else (0, np.inf)
                chosen.append(slots[filling(layout.sizes(slots), key, want, most, window)])
                taken = int(layout.sizes(chosen[-1]).sum())
                want, most = want - taken, most - taken
        return np.concatenate(chosen)

    def _window(self, push: Push, want: int, target: Target, counts: Target) -> tuple[float, float]:
        """How many partitions should carry these bytes, for both brokers' counts to arrive when their bytes do."""
        ends = []
        for broker, sign in ((push.giver, -1), (push.taker, 1)):
            load, count = self.layout.load[broker], self.layout.count[broker]
            edge = target.low if sign > 0 else target.high
            part = want / max(want, sign * (edge[broker] - load))
            ends.append(sorted(float(part * sign * (end[broker] - count)) for end in (counts.low, counts.high)))
        least, most = sorted((max(ends[0][0], ends[1][0]), min(ends[0][1], ends[1][1])))
        return least, most


def _cheapest_path(cost: Ints, spare: Ints, need: Ints, limit: int) -> list[int]:
    """From a broker with spare load to one in need, within the limit; among equals, between those with the most."""
    givers = np.flatnonzero(spare > 0)
    frontier = givers[np.argsort(-spare[givers], kind="stable")]
    distance = np.where(spare > 0, 0, NO_EDGE)
    previous = np.full(len(cost), -1)
    while len(frontier):
        through = distance[frontier, None] + np.minimum(cost[frontier], limit + 1) * _HOP + 1
        nearest = through.min(axis=0)
        better = (nearest < distance) & (nearest < (limit + 1) * _HOP)
        distance[better], previous[better] = nearest[better], frontier[through.argmin(axis=0)[better]]
        frontier = np.flatnonzero(better)
    takers = np.flatnonzero((need > 0) & (previous >= 0))
    if not len(takers):
        return []
    path = [int(takers[np.lexsort((-need[takers], distance[takers]))[0]])]
    while previous[path[-1]] >= 0:
        path.append(int(previous[path[-1]]))
    return path[::-1]
