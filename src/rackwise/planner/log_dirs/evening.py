"""Bring the disks of one broker into their bands, copying few bytes between them.

Promise: no disk takes more than its room. Bands that are all met are left as they are. The result is exact for a broker
with very few replicas. Otherwise this is bin packing, and it is reported beside a bound. Nothing is copied for a
result that would still miss, and gain less than one tolerance of a share.

Method: a byte that leaves a disk above its band for one below its band counts twice, so those go first: again and
again, the largest replica that fits. What is still to shed or to gain then goes to or comes from disks in their bands.
That leaves less than a replica, and each edge is crossed with the smallest that does it, or else with a swap. Last,
copies that have become needless are undone, or replaced by smaller ones.

Cost: a search of a sorted list for each copy, and some passes over the broker's replicas for each disk.
"""

from bisect import bisect_left, bisect_right
from itertools import product

import numpy as np

from rackwise.model.table import NONE, Floats, Ints
from rackwise.planner.measures import Bands
from rackwise.planner.replica_sets import per_broker
from rackwise.planner.search.priced.task import WORTH_OF_BAND

_FEW_CHOICES = 20_000  # ways to place a broker's replicas, up to which all are tried
_STEPS = 50  # of mending, for each disk
_NEAR_ENOUGH = 1.001  # times the bound, below which no copy is looked at again


def evened(size: Ints, home: Ints, at: Ints, load: Ints, bands: Bands, room: Ints) -> Ints:
    """The disk of each replica. They are in order of size, and none is empty.

    A replica is `at` a disk now, and needs no copy to be on its `home`, which is NONE for an arrival. `load` and `room`
    are for each disk, and count the replicas where they are now.
    """
    disks = _Disks(size, home, at, load, bands, room)
    has_few_choices = len(size) < _FEW_CHOICES.bit_length() and len(load) ** len(size) <= _FEW_CHOICES
    found = disks.best_of_all() if has_few_choices else _searched(disks)
    after = load + per_broker(found[:, None], len(load), size) - per_broker(at[:, None], len(load), size)
    missed, tolerance = bands.miss(after).sum(), (bands.share - bands.low).mean()
    gains_little = missed and bands.miss(load).sum() - missed < tolerance
    return at if gains_little and ((found != at) & (home != NONE)).any() else found


def _searched(disks: "_Disks") -> Ints:
    size, home, load, (low, share, high) = disks.size, disks.home, disks.load.copy(), disks.bands
    for floor, top in ((high, low), (share, low), (high, share), (low, low), (high, high)):
        disks.pour(floor.tolist(), top.tolist())
    for _ in range(_STEPS * len(load)):
        if not disks.mend():
            break
    least = max(np.maximum(load - high, 0).sum(), np.maximum(low - load, 0).sum())
    if size[(disks.at != home) & (home != NONE)].sum() > _NEAR_ENOUGH * least:
        disks.trim()
    return disks.at


class _Disks:
    def __init__(self, size: Ints, home: Ints, at: Ints, load: Ints, bands: Bands, room: Ints) -> None:
        self.size, self.home, self.bands = size, home, bands
        self.at, self.load, self.room = at.copy(), load.copy(), room.copy()

    def best_of_all(self) -> Ints:
        every = np.arange(len(self.load))
        turns = np.indices((len(every),) * len(self.size)).reshape(len(self.size), -1).T
        choices = (self.at + turns) % len(every)  # the first is to change nothing
        copied = (choices != self.home) * self.size
        gained, written = (
            np.stack([(amounts * (choices == d)).sum(axis=1) for d in every], axis=1) for amounts in (self.size, copied)
        )
        fits = (written - written[0] <= np.maximum(self.room, 0)).all(axis=1)
        missed = self._penalty(every, self.load + gained - gained[0]).sum(axis=1)
        return np.asarray(choices[np.lexsort((missed + copied.sum(axis=1), missed > 0, ~fits))[0]])

    def pour(self, floor: list[int], top: list[int]) -> None:
        """Move replicas from the disks above their floor to those below their top, and take neither past it."""
        load, room, every = self.load.tolist(), self.room.tolist(), range(len(self.load))
        for giver in sorted(every, key=lambda d: floor[d] - load[d]):
            wanted = [min(top[d] - load[d], room[d]) if d != giver else 0 for d in every]
            if load[giver] <= floor[giver] or max(wanted) <= 0:
                continue
            at_home = np.flatnonzero((self.at == giver) & (self.home == giver))
            replicas, sizes = at_home.tolist(), self.size[at_home].tolist()
            while fitting := bisect_right(sizes, min(load[giver] - floor[giver], most := max(wanted))):
                taker, size = wanted.index(most), sizes.pop(fitting - 1)
                self.at[replicas.pop(fitting - 1)] = taker
                load[giver] -= size
                load[taker] += size
                room[taker] -= size
                wanted[taker] -= size
        self.load[:], self.room[:] = load, room

    def mend(self) -> bool:
        """Make one move or swap for a disk that misses its band, and say whether there was one worth making."""
        missed = self.bands.miss(self.load)
        worst_first = np.argsort(-missed, kind="stable")[: np.count_nonzero(missed)].tolist()
        return any(step(disk) for step in (self._move_one, self._swap_two) for disk in worst_first)

    def trim(self) -> None:
        low, _, high = self.bands
        for home in range(len(self.load)):
            own = np.flatnonzero(self.home == home)
            staying = own[self.at[own] == home].tolist()  # in order of size, as the replicas are numbered
            for copy in own[self.at[own] != home][::-1].tolist():
                taker = int(self.at[copy])
                needed = self.size[copy] - min(high[home] - self.load[home], self.load[taker] - low[taker])
                if needed > 0:
                    n = bisect_left(staying, int(np.searchsorted(self.size, needed)))
                    if n == len(staying) or self.size[staying[n]] >= self.size[copy]:
                        continue
                    self._move(staying.pop(n), taker)
                self._move(copy, home)
                staying.insert(bisect_left(staying, copy), copy)

    def _pairs(self, disk: int) -> list[tuple[int, int]]:
        """The givers and takers between which load could go to help this disk."""
        others = [d for d in range(len(self.load)) if d != disk]
        return list(product([disk], others) if self.load[disk] > self.bands.high[disk] else product(others, [disk]))

    def _move_one(self, disk: int) -> bool:
        offers = [(np.flatnonzero(self.at == giver), taker) for giver, taker in self._pairs(disk)]
        replicas = np.concatenate([own for own, _ in offers])
        return self._take_best(disk, replicas, np.concatenate([np.full(len(own), taker) for own, taker in offers]))

    def _swap_two(self, disk: int) -> bool:
        """Each replica is paired with those that make the difference just enough, or as much as both disks can use."""
        low, share, high = self.bands
        offers = []
        for giver, taker in self._pairs(disk):
            given, taken = np.flatnonzero(self.at == giver), np.flatnonzero(self.at == taker)
            surplus = self.load - share
            enough = self.bands.miss(self.load)[disk]
            most = min(self.load[giver] - low[giver], high[taker] - self.load[taker])
            for amount in (enough, most, (surplus[giver] - surplus[taker]) // 2) if len(taken) else ():
                after = np.searchsorted(self.size[taken], self.size[given] - amount, side="right")
                offers += [(given, taken[np.clip(n, 0, len(taken) - 1)]) for n in (after - 1, after)]
        if not offers:
            return False
        replicas, backs = (np.concatenate(side) for side in zip(*offers, strict=True))
        return self._take_best(disk, replicas, self.at[backs], backs)

    def _take_best(self, disk: int, replicas: Ints, takers: Ints, backs: Ints | None = None) -> bool:
        """Of these moves, each with a replica that comes back or none, make the cheapest that brings the disk into its
        band at no cost to the other. Failing that, make the one that is worth the most."""
        givers, amount = self.at[replicas], self.size[replicas]
        from_giver, to_taker = self._written(replicas, givers), self._written(replicas, takers)
        on_giver, on_taker = -from_giver, to_taker
        if backs is not None:
            amount = amount - self.size[backs]
            on_giver, on_taker = on_giver + self._written(backs, givers), on_taker - self._written(backs, takers)
        fits = (on_giver <= np.maximum(self.room[givers], 0)) & (on_taker <= np.maximum(self.room[takers], 0))
        now = self._penalty(np.arange(len(self.load)), self.load)
        of_giver = self._penalty(givers, self.load[givers] - amount)
        of_taker = self._penalty(takers, self.load[takers] + amount)
        cures = fits & (np.where(givers == disk, of_giver, of_taker) == 0)
        cures &= (of_giver <= now[givers]) & (of_taker <= now[takers])
        gain, cost = now[givers] + now[takers] - of_giver - of_taker, on_giver + on_taker
        if cures.any():
            best = np.flatnonzero(cures)[cost[cures].argmin()]
        else:
            worth = np.where(fits & (gain >= 1), gain - cost, 0)
            if not worth.max(initial=0) > 0:
                return False
            best = worth.argmax()
        if backs is not None:
            self._move(int(backs[best]), int(givers[best]))
        self._move(int(replicas[best]), int(takers[best]))
        return True

    def _written(self, replicas: Ints, disks: Ints) -> Ints:
        """The bytes that must be copied for these replicas to be on these disks."""
        return np.asarray(self.size[replicas] * (self.home[replicas] != disks))

    def _penalty(self, disks: Ints, load: Ints) -> Floats:
        """What it is worth, in bytes copied, to bring these loads into their bands. A wide miss weighs more."""
        miss = np.maximum(np.maximum(self.bands.low[disks] - load, load - self.bands.high[disks]), 0)
        return np.asarray(WORTH_OF_BAND * miss * (1 + miss / max(self.bands.share.mean(), 1)))

    def _move(self, replica: int, taker: int) -> None:
        for disk, sign in ((self.at[replica], -1), (taker, 1)):
            self.load[disk] += sign * self.size[replica]
            if disk != self.home[replica]:
                self.room[disk] -= sign * self.size[replica]
        self.at[replica] = taker
