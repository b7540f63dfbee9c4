"""Move load between brokers in bulk, over the swaps that the prices admit.

Promise: only admitted swaps are made. Once `look_harder` has nothing better to give, and `route` moves nothing, there
is no path from a broker with load to spare to one in need.

Method: an edge from one broker to another stands for the partitions that could make that swap at no loss. `Router`
keeps an estimate of each edge's capacity, which may be wrong either way, and sends load along the paths with the fewest
hops, a whole layer of the graph at a time. Load that is sent to a broker on the way, and cannot go on, stays there.
That is harmless: it still sits where the prices want it, and is then that broker's to give.

Cost: a hop takes the square of the number of brokers, and a look at the replicas of each giver.
"""

from enum import Enum, auto
from itertools import pairwise
from typing import Protocol

import numpy as np

from rackwise.model.table import Bools, Ints
from rackwise.planner.search.paths import fewest_hops
from rackwise.planner.search.sampling import split_in_proportion


class Network(Protocol):
    """Load on brokers. A swap is admitted when it costs no more than `prices[taker] - prices[giver]`."""

    can_sample: bool  # it has a quicker way to estimate capacities than to count them

    @property
    def load(self) -> Ints:
        """For each broker. The same array is kept up to date as swaps are made."""

    def capacities(self, giver: int, prices: Ints, exact: bool) -> Ints:
        """For each taker, about how many swaps are admitted. If `exact`, it is zero just when there is none."""

    def give(self, giver: int, limits: Ints, total: int, prices: Ints, strict: bool) -> Ints:
        """Make up to `total` admitted swaps, at most `limits[taker]` with each, and say how many each took.

        If `strict`, make only those that the network's tie-break likes.
        """


class _Estimate(Enum):
    STALE = auto()
    SAMPLED = auto()
    EXACT = auto()


class Router:
    def __init__(self, network: Network, strict: bool) -> None:
        self.network = network
        brokers = len(network.load)
        self.prices: Ints = np.zeros(brokers, np.int64)
        self._capacity = np.zeros((brokers, brokers), np.int64)
        self._strict_at_first = strict
        self.restart(np.ones(brokers, np.bool_))

    def restart(self, within: Bools) -> None:
        """Forget the capacities, and work among these brokers alone."""
        self._within, self._estimate, self.strict = within, _Estimate.STALE, self._strict_at_first
        self._capacity[:] = 0

    def look_harder(self) -> bool:
        """Find the capacities anew: from a sample, then exactly, then ignoring the tie-break. False after that."""
        if self._estimate is _Estimate.STALE and self.network.can_sample:
            self._estimate = _Estimate.SAMPLED
        elif self._estimate is not _Estimate.EXACT:
            self._estimate = _Estimate.EXACT
        elif self.strict:
            self.strict = False
        else:
            return False
        for giver in np.flatnonzero(self._within).tolist():
            capacities = self.network.capacities(giver, self.prices, self._estimate is _Estimate.EXACT)
            self._capacity[giver] = capacities * self._within
        return True

    def reachable(self, starts: Bools, backwards: bool = False) -> Bools:
        """The brokers that these can send load to, or `backwards` get it from, themselves included."""
        return starts | fewest_hops(self._capacity.T if backwards else self._capacity, starts).finish()

    def route(self, spare: Ints, need: Ints) -> bool:
        """Send what some can spare to those in need, as far as the known edges go. Say whether anything moved."""
        spare, need = np.maximum(spare, 0) * self._within, np.maximum(need, 0) * self._within
        moved = False
        while layers := self._layers(spare > 0, need > 0):
            wanted = need * layers[-1]
            for earlier, layer in reversed(list(pairwise(layers[:-1]))):
                wanted = self._wanted_to_pass_on(wanted, layer, earlier)
            taken = self._send_one_hop(spare, wanted)
            delivered = np.minimum(taken, need)
            need -= delivered
            spare += taken - delivered
            moved |= bool(taken.any())
        if moved:
            self._estimate = _Estimate.STALE
        return moved

    def _layers(self, givers: Bools, takers: Bools) -> list[Bools]:
        """The givers, the brokers one hop away, and so on to the first layer with a taker. Empty if there is none."""
        if takers.any():
            layers = [givers]
            for layer in fewest_hops(self._capacity, givers).rounds():
                layers.append(layer)
                if (layer & takers).any():
                    return layers
        return []

    def _wanted_to_pass_on(self, wanted: Ints, layer: Bools, earlier: Bools) -> Ints:
        """What each broker of a layer should take from the earlier one, so as to pass on what the next one wants."""
        can_receive = self._capacity[earlier].sum(axis=0) * layer
        relayed = np.zeros_like(wanted)
        for taker in np.flatnonzero(wanted).tolist():
            limits = np.minimum(self._capacity[:, taker], can_receive - relayed)
            relayed += split_in_proportion(limits, int(wanted[taker]))
        return relayed

    def _send_one_hop(self, spare: Ints, wanted: Ints) -> Ints:
        """Return what each broker took. Where givers compete for a taker, each gives the same part of its spare."""
        givers, takers = np.argsort(-spare, kind="stable")[: np.count_nonzero(spare)], np.flatnonzero(wanted)
        demand = (self._capacity[np.ix_(givers, takers)] > 0) * wanted[takers].astype(np.float64)
        offered = demand * (spare[givers] / np.maximum(demand.sum(axis=1), 1))[:, None]
        amounts = (offered * np.minimum(1, wanted[takers] / np.maximum(offered.sum(axis=0), 1e-9))).sum(axis=1)
        taken = np.zeros_like(wanted)
        for giver, amount in zip(givers[amounts > 0].tolist(), amounts[amounts > 0].tolist(), strict=True):
            limits = np.minimum(wanted - taken, self._capacity[giver])
            if not limits.any():
                continue
            total = min(max(1, round(amount + 1e-6)), int(spare[giver]), int(limits.sum()))
            given = self.network.give(giver, limits, total, self.prices, self.strict)
            self._capacity[giver] -= given
            if given.sum() < total:  # the estimate was too high, and these edges are used up
                self._capacity[giver, given < limits] = 0
            spare[giver] -= given.sum()
            taken += given
        return taken
