"""Filling disks to one level.

Promise: the exact level at which the disks together hold a given load, when each holds that part of its size, but no
less than its least and no more than its most.

Method: what they hold rises with the level, in a straight line between the levels at which a disk meets a limit. So
those levels are searched, and the answer lies on one such line.

Cost: the disks times their logarithm.
"""

from bisect import bisect_right
from fractions import Fraction
from typing import NamedTuple


class Vessel(NamedTuple):
    size: int
    least: int
    most: int

    def at(self, level: Fraction) -> Fraction:
        return min(max(level * self.size, Fraction(self.least)), Fraction(self.most))


def level_of(vessels: list[Vessel], load: int) -> Fraction:
    """For a load that they cannot hold, or that is less than they must, the level that comes nearest."""

    def held(level: Fraction) -> Fraction:
        return sum((each.at(level) for each in vessels), Fraction())

    bends = sorted({Fraction(), *(Fraction(limit, each.size) for each in vessels for limit in (each.least, each.most))})
    above = bisect_right(bends, Fraction(load), key=held)
    if above in (0, len(bends)):
        return bends[max(above - 1, 0)]
    low, high = bends[above - 1], bends[above]
    return low + (high - low) * (load - held(low)) / (held(high) - held(low))
