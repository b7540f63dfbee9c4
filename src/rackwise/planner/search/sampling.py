"""Ways to order and pick from arrays that give the same answer on every run."""

import numpy as np

from rackwise.model.table import Floats, Ints


def scramble(numbers: Ints, salt: int) -> Floats:
    """A hash of each number, from 0 to 1, to use in place of a random draw."""
    mixed = (numbers.astype(np.uint64) + np.uint64(salt * 0x9E3779B1 % 2**32)) * np.uint64(0x9E3779B97F4A7C15)
    mixed = (mixed ^ (mixed >> np.uint64(29))) * np.uint64(0xBF58476D1CE4E5B9)
    return np.asarray((mixed >> np.uint64(11)) / 2.0**53)


def rank_in_group(groups: Ints) -> Ints:
    """For sorted values: how many equal ones come before each."""
    places = np.arange(len(groups))
    return np.asarray(places - np.maximum.accumulate(np.where(np.diff(groups, prepend=-1) != 0, places, 0)))


def evenly_spaced(values: Ints, most: int) -> Ints:
    """At most this many of the values, with the first and the last among them."""
    return values if len(values) <= most else values[np.linspace(0, len(values) - 1, most).astype(np.int64)]


def split_in_proportion(limits: Ints, total: int) -> Ints:
    """Split up to `total` in proportion to the limits. What rounding leaves goes to those with the most room."""
    whole = int(limits.sum())
    if whole <= total:
        return limits.copy()
    parts = limits * total // whole
    parts[np.argsort(parts - limits, kind="stable")[: total - int(parts.sum())]] += 1
    return parts


def pick_pairs(items: Ints, takers: Ints, limits: Ints, total: int, salt: int) -> tuple[Ints, Ints]:
    """Of these pairs of an item and a taker, up to `total`, with no item twice and at most `limits[taker]` each."""
    order = np.argsort(takers + scramble(items, salt), kind="stable")
    items, takers, limits, chosen = items[order], takers[order], limits.copy(), [order[:0]]
    remaining = np.flatnonzero(limits[takers] > 0)
    while total and len(remaining):
        on_offer = np.bincount(takers[remaining], minlength=len(limits))
        quota = split_in_proportion(np.minimum(limits, on_offer), total)
        picked = remaining[rank_in_group(takers[remaining]) < quota[takers[remaining]]]
        picked = picked[np.unique(items[picked], return_index=True)[1]]
        chosen.append(picked)
        limits -= np.bincount(takers[picked], minlength=len(limits))
        total -= len(picked)
        remaining = remaining[(limits[takers[remaining]] > 0) & ~np.isin(items[remaining], items[picked])]
    return items[np.concatenate(chosen)], takers[np.concatenate(chosen)]
