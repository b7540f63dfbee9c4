"""Which of a broker's partitions to hand over, when the amount is known.

The bulk is taken in an order that gives the taker a fair mix of topics. The last few are chosen by size, largest fit
first, so that the sum passes the amount by about the smallest partition on offer. It costs a few sorts.
"""

import numpy as np

from rackwise.model.table import Floats, Ints

_GOLDEN = 0.6180339887498949
_TILT = 4.0  # at this power of the size, the order is all but by size alone
_FITS = 64  # partitions chosen one by one, before the rest is left to another turn


def mix(topics: Ints, held: Ints, totals: Ints, giver: int) -> Floats:
    """A key for each partition on offer (sorted by topic): the part of its topic that the taker would hold with it.

    Each giver starts at another place in a topic, or all would hand over the replicas of the same few partitions.
    """
    offered = np.bincount(topics)
    rank = np.arange(len(topics)) - (np.cumsum(offered) - offered)[topics]
    place = (rank + (giver + topics) * _GOLDEN % 1 * offered[topics]) % offered[topics]
    return np.asarray((held[topics] + place + 0.01) / totals[topics])


def filling(sizes: Ints, key: Floats, want: int, most: int, counts: tuple[float, float]) -> Ints:
    """Indexes of sizes that add up to `want` or just over, and never to more than `most`; or as near as was found.

    The order of `key` is tilted towards large or small sizes until the number taken is within `counts`.
    """
    small = np.flatnonzero(sizes <= want)
    low, high, tilt = -_TILT, _TILT, 0.0
    for _ in range(7):
        order = small[np.argsort(key[small] * sizes[small] ** tilt if tilt else key[small], kind="stable")]
        bulk = order[: np.searchsorted(np.cumsum(sizes[order]), want, side="right")]
        if len(bulk) == len(small) or counts[0] - 2 <= len(bulk) <= counts[1]:
            break
        low, high = (tilt, high) if len(bulk) < counts[0] else (low, tilt)
        tilt = (low + high) / 2
    rest = np.delete(np.arange(len(sizes)), bulk)
    rest = rest[np.argsort(sizes[rest], kind="stable")]
    taken = int(sizes[bulk].sum())
    return np.concatenate([bulk, rest[_topped_up(sizes[rest], want - taken, most - taken)]])


def _topped_up(ascending: Ints, want: int, most: int) -> list[int]:
    """Take the largest that falls short, again and again, and end where one more would overshoot least."""
    taken: list[int] = []
    best, overshoot, end = None, most - want + 1, len(ascending)
    while want > 0 and len(taken) < _FITS:
        enough = int(np.searchsorted(ascending[:end], want))
        if enough < end and ascending[enough] - want < overshoot:
            best, overshoot = [*taken, enough], int(ascending[enough]) - want
        if enough == 0:
            break
        end = enough - 1
        taken.append(end)
        want -= int(ascending[end])
    return taken if best is None else best
