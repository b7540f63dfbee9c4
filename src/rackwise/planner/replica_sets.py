"""Arithmetic on many replica sets at once: a matrix of brokers with a row for each partition, filled up with NONE."""

from typing import TypeVar

import numpy as np

from rackwise.model.table import NONE, Bools, Ints, any_in_row

Values = TypeVar("Values", Ints, Bools)


def per_broker(sets: Ints, brokers: int, weight: Ints | None = None) -> Ints:
    """How many of these replicas each broker has, or their total weight, given a weight for each row."""
    totals = np.zeros(brokers + 1, np.int64)  # the last entry collects NONE
    for column in sets.T:
        np.add.at(totals, column, 1 if weight is None else weight)
    return totals[:-1]


def replicas_in(sets: Ints) -> Ints:
    """For each row, the number of its replicas."""
    return sum((column != NONE for column in sets.T), np.zeros(len(sets), np.int64))


def not_in(sets: Ints, others: Ints) -> Bools:
    """For each slot of `sets`: whether it holds a broker that the same row of `others` does not."""
    found = sets != NONE
    for column in others.T:
        found &= sets != column[:, None]
    return np.asarray(found)


def carried_over(values: Values, old: Ints, new: Ints, otherwise: int = NONE) -> Values:
    """`values` has one for each slot of the old sets. This has, for each slot of the new, that of the same broker."""
    rows, found = np.flatnonzero(any_in_row(old != new)), values.copy()
    sets = new[rows]
    moved = np.full(sets.shape, otherwise, values.dtype)
    for brokers, column in zip(old[rows].T, values[rows].T, strict=True):
        np.copyto(moved, column[:, None], where=(sets == brokers[:, None]) & (sets != NONE))
    found[rows] = moved
    return found


def columns_of(sets: Ints, rows: Ints) -> list[Ints]:
    """The first replicas of these rows, then the second, and so on. Each has the dimensions of `rows`."""
    chosen = sets.take(rows, axis=0)
    return [chosen[..., n] for n in range(sets.shape[1])]


def in_order_of(origin: Ints, sets: Ints) -> Ints:
    """The same sets, with each broker that stays in its old order, and a new one in the place of one that left."""
    kept = np.where(not_in(origin, sets), NONE, origin)
    new = not_in(sets, origin)
    vacant = kept == NONE
    kept[vacant & (vacant.cumsum(axis=1) <= new.sum(axis=1)[:, None])] = sets[new]
    return np.take_along_axis(kept, np.argsort(kept == NONE, axis=1, kind="stable"), axis=1)


def led_by(sets: Ints, leaders: Ints) -> Ints:
    """The same sets, each with this one of its brokers moved to the front."""
    rows, sets = np.flatnonzero(leaders != sets[:, 0]), sets.copy()
    follows = sets[rows] != leaders[rows, None]
    sets[rows] = np.take_along_axis(sets[rows], np.argsort(follows, axis=1, kind="stable"), axis=1)
    return sets
