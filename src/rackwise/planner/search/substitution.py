"""Copy other partitions in place of some that are better left alone.

Promise: no count changes, no move is added, and no disk passes its ceiling. Given the bands of the disks, none leaves
its band and no more bytes are copied in all. Given those of the topics, none becomes uneven.

Method: for each pair of brokers, the copies to avoid go home, largest first, and the partition nearest in size makes
the same trip instead. This is greedy, not exact.

Cost: a sort of one broker's partitions for each pair that has such a copy.
"""

from bisect import bisect_left

import numpy as np

from rackwise.model.table import Bools
from rackwise.planner.measures import Bands
from rackwise.planner.search.assignment import Assignment
from rackwise.planner.search.topic_pairing import KeepTopicsEven


def substitute(assignment: Assignment, avoided: Bools, disks: Bands | None, topics: KeepTopicsEven | None) -> None:
    """Undo copies in the `avoided` rows, in place."""
    stored = assignment.bytes
    low, high = np.zeros_like(stored), np.maximum(assignment.ceiling, stored)
    if disks:
        reached = disks.widened_to(stored)
        low, high = reached.low, np.minimum(high, reached.high)
    most_copied = int(assignment.bytes_copied.sum() if disks else assignment.size.sum() * assignment.width)
    for taker in range(assignment.brokers):
        for home in np.unique(assignment.copies_to_undo(taker, avoided)[1]).tolist():
            # How many more bytes the taker may end with, and so the home with fewer.
            least = max(low[taker] - stored[taker], stored[home] - high[home])
            most = min(
                high[taker] - stored[taker], stored[home] - low[home], most_copied - assignment.bytes_copied.sum()
            )
            _substitute_between(assignment, avoided, home, taker, int(least), int(most), topics)


def _substitute_between(
    assignment: Assignment, avoided: Bools, home: int, taker: int, least: int, most: int, topics: KeepTopicsEven | None
) -> None:
    """The taker ends with between `least` and `most` more bytes."""
    copies, homes = assignment.copies_to_undo(taker, avoided)
    copies = copies[homes == home]
    if topics:
        copies = copies[topics.allows(copies, taker, home)]
    if not len(copies):
        return
    substitutes, moves = assignment.swaps(home, taker)
    substitutes = substitutes[(moves == 1) & ~avoided[assignment.rows(substitutes)]]
    if topics:
        substitutes = substitutes[topics.allows(substitutes, home, taker)]
    substitutes = substitutes[np.argsort(assignment.sizes(substitutes), kind="stable")]
    copies = copies[np.argsort(-assignment.sizes(copies), kind="stable")]
    sizes = assignment.sizes(copies).tolist(), assignment.sizes(substitutes).tolist()
    pairs = max((_match_sizes(*sizes, least, most, may_stray) for may_stray in (False, True)), key=len)
    if not pairs:
        return
    going_home, going_instead = copies[[n for n, _ in pairs]], substitutes[[n for _, n in pairs]]
    assignment.move(going_home, taker, home)
    assignment.move(going_instead, home, taker)
    if topics:
        topics.record(going_home, taker, home)
        topics.record(going_instead, home, taker)


def _match_sizes(
    wanted: list[int], ascending: list[int], least: int, most: int, may_stray: bool
) -> list[tuple[int, int]]:
    """Pairs of indexes into the two lists. Each wanted size gets the one that best makes up for the differences so far.

    The sum of the differences ends between `least` and `most`. If it `may_stray` outside on the way, the pairs end
    where it was last inside.
    """
    sizes, indexes = ascending.copy(), list(range(len(ascending)))
    pairs: list[tuple[int, int]] = []
    difference = kept = 0
    for index, size in enumerate(wanted[: len(sizes)] if may_stray else wanted):
        place = bisect_left(sizes, size - difference)
        nearest = [(difference + sizes[n] - size, n) for n in (place - 1, place) if 0 <= n < len(sizes)]
        inside = [choice for choice in nearest if least <= choice[0] <= most]
        if inside or may_stray:
            difference, n = min(inside or nearest, key=lambda choice: abs(choice[0]))
            del sizes[n]
            pairs.append((index, indexes.pop(n)))
            if inside:
                kept = len(pairs)
    return pairs[:kept]
