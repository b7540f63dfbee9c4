"""The loads that a plan can even out, and the band that each broker should end in.

A measure is a load that partitions put on brokers. Each is a row of `MEASURES`, at the end of this file, which is all
that the priced search, the bound and the notes know of it.
"""

from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from fractions import Fraction
from math import ceil, floor
from typing import NamedTuple

import numpy as np

from rackwise.model import words
from rackwise.model.errors import BadInput
from rackwise.model.request import Goal
from rackwise.model.shape import Shape
from rackwise.model.table import NONE, Ints, Table, any_in_row
from rackwise.planner.disk_space import UNLIMITED, DiskSpace
from rackwise.planner.leader_rules import (
    eligible_brokers,
    leader_candidates,
    possible_leaders,
    reorderable_rows,
    sharing_brokers,
)
from rackwise.planner.problem import Problem
from rackwise.planner.replica_sets import per_broker, replicas_in
from rackwise.planner.shares import fair_shares

Shares = dict[int, Fraction]  # by broker id


class Measure(NamedTuple):
    name: str
    goal: Goal  # the one that asks for it to be even
    amount: Callable[[Table, Ints], Ints]  # what each row adds, given its replication factor
    shares: Callable[[Problem, Ints], Shares]  # given those amounts
    show: Callable[[int], str] = "{:,}".format  # an amount, for a sentence
    leader_only: bool = False  # only the preferred leader carries the amount, and not every replica
    other_load: Callable[[Problem], Ints | int] = lambda problem: 0  # what counts towards a share, besides partitions

    def carriers(self, sets: Ints) -> Ints:
        return sets[:, :1] if self.leader_only else sets


class Bands(NamedTuple):
    """For each broker, its fair share of one measure and the band around it. Both ends are inside the band."""

    low: Ints
    share: Ints
    high: Ints

    def miss(self, load: Ints) -> Ints:
        """How far each load is outside its band."""
        return np.asarray(np.abs(load - np.clip(load, self.low, self.high)))

    def widened_to(self, load: Ints) -> "Bands":
        return Bands(np.minimum(self.low, load), self.share, np.maximum(self.high, load))


def band(share: Fraction, tolerance: float) -> tuple[int, int]:
    """Every load less than `tolerance` percent from the share, and the share rounded either way."""
    slack = share * Fraction(str(tolerance)) / 100
    return min(floor(share), floor(share - slack) + 1), max(ceil(share), ceil(share + slack) - 1)


def bands_around(shares: Mapping[int, Fraction], ids: Iterable[int], tolerance: float) -> Bands:
    """The bands of these brokers. One that has no share may hold anything."""
    rows = []
    for b in ids:
        low, high = band(shares[b], tolerance) if b in shares else (0, UNLIMITED)
        rows.append((low, round(shares.get(b, 0)), high))
    return Bands(*np.array(rows, np.int64).reshape(-1, 3).T.copy())


def priced_measures(problem: Problem) -> list[Measure]:
    """Those that the goal evens together. Without traffic, leaders are left out, and evened afterwards at no cost."""
    with_leaders = Goal.TRAFFIC in problem.goals
    return [each for each in MEASURES if each.goal in problem.goals and (with_leaders or not each.leader_only)]


def load_of(problem: Problem, measure: Measure, sets: Ints) -> Ints:
    """What each broker carries, given a replica list for every row. An unknown amount adds nothing."""
    amount = measure.amount(problem.table, replicas_in(sets))
    return per_broker(measure.carriers(sets), len(problem.index), amount)


def shares_of(problem: Problem, measure: Measure) -> dict[int, Fraction]:
    """The fair share of each broker that has one, by id. A share of disk counts the other files on it."""
    return measure.shares(problem, measure.amount(problem.table, problem.final_factor))


def bands_of(problem: Problem, measure: Measure) -> Bands:
    """The bands for `load_of`."""
    bands = bands_around(shares_of(problem, measure), problem.index, problem.request.tolerance)
    return Bands(*(np.maximum(edge - measure.other_load(problem), 0) for edge in bands))


def _replica_shares(problem: Problem, amount: Ints, other: Ints | int = 0, capacity: Ints | None = None) -> Shares:
    fixed = per_broker(problem.origin[~problem.movable], len(problem.index), amount[~problem.movable]) + other
    return fair_shares(
        {shape: int(amount[rows].sum()) for shape, rows in problem.rows_by_shape.items()},
        problem.by_id(fixed, problem.available),
        problem.by_id(problem.weight if capacity is None else capacity, problem.available),
    )


def _disk_shares(problem: Problem, size: Ints) -> Shares:
    """They fill every disk to the same fraction. Disks that are all unknown are taken to follow the weights."""
    disks = DiskSpace(problem)
    unknown = problem.available & (disks.capacity == NONE)
    if unknown.any() and (problem.available & ~unknown).any():
        raise BadInput(
            f"The disk of {words.named('broker', problem.ids(unknown))} is unknown. Add total_bytes to the "
            "snapshot, or leave the broker out with --brokers."
        )
    return _replica_shares(problem, size, disks.other_load, None if unknown.any() else disks.capacity)


def _mean_by_weight(problem: Problem, amount: Ints) -> Shares:
    """Over the brokers that may hold leaders, whatever the rules let them reach. What others keep does not count."""
    sharing = sharing_brokers(problem)
    weights = problem.by_id(problem.weight, sharing)
    kept_by_others = ~reorderable_rows(problem) & ~sharing[problem.origin[:, 0]]
    total, whole = int(amount.sum() - amount[kept_by_others].sum()), sum(weights.values())
    return {b: Fraction(total * weight, whole) for b, weight in weights.items()}


def _leader_shares(problem: Problem, amount: Ints) -> Shares:
    """Leading a partition is like holding its only replica, on one of the brokers that could come to lead it."""
    sharing = problem.available & eligible_brokers(problem)
    reorderable = reorderable_rows(problem) & (problem.movable | ~problem.unmeasured)
    candidates = leader_candidates(problem, problem.origin, reorderable)
    stuck = any_in_row(candidates != NONE) & ~any_in_row(np.append(sharing, False)[candidates]) & ~problem.illegal
    free, ids = np.zeros_like(stuck), frozenset(problem.ids(sharing))
    amounts: Counter[frozenset[int]] = Counter()
    for shape, rows in problem.rows_by_shape.items():
        if leaders := ids & possible_leaders(shape):
            free[rows] = ~stuck[rows]
            amounts[leaders] += int(amount[rows] @ free[rows])
    for row in np.flatnonzero(~problem.movable & any_in_row(candidates != NONE) & ~stuck).tolist():
        free[row] = True
        amounts[ids.intersection(problem.table.ids(candidates[row]))] += int(amount[row])
    return fair_shares(
        {Shape(1, leaders, ()): total for leaders, total in amounts.items()},
        problem.by_id(per_broker(problem.origin[~free, :1], len(sharing), amount[~free]), sharing),
        problem.by_id(problem.weight, sharing),
    )


def _one(table: Table, factor: Ints) -> Ints:
    return np.ones(len(table), np.int64)


def _size(table: Table, factor: Ints) -> Ints:
    return np.maximum(table.size, 0)


def _written(table: Table, factor: Ints) -> Ints:
    return np.maximum(table.bytes_in, 0)


def _sent(table: Table, factor: Ints) -> Ints:
    """To consumers, and to each follower."""
    return np.asarray(np.maximum(table.bytes_out, 0) + _written(table, factor) * (factor - 1))


REPLICAS = Measure("replicas", Goal.COUNT, _one, _replica_shares)
LEADERS = Measure("leaders", Goal.COUNT, _one, _mean_by_weight, leader_only=True)
DISK = Measure(
    "disk", Goal.STORAGE, _size, _disk_shares, words.size, other_load=lambda problem: DiskSpace(problem).other_load
)
TRAFFIC_IN = Measure("traffic in", Goal.TRAFFIC, _written, _replica_shares, words.rate)
TRAFFIC_OUT = Measure("traffic out", Goal.TRAFFIC, _sent, _leader_shares, words.rate, leader_only=True)
MEASURES = (REPLICAS, LEADERS, DISK, TRAFFIC_IN, TRAFFIC_OUT)
