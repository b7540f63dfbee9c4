"""What the priced search is asked: partitions to place, loads to even, and what each change costs."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from rackwise.model.table import NONE, Bools, Floats, Ints, any_in_row
from rackwise.planner.measures import Bands
from rackwise.planner.problem import Problem
from rackwise.planner.replica_sets import columns_of, per_broker

# Where a band cannot be met, coming one part of a share nearer is worth copying this many such parts.
WORTH_OF_BAND = 50.0

_LEAST_COST = 1e-3  # of the mean: what even an empty partition costs to copy
_LEADER_COST = 1e-5  # of the mean cost of a copy
_SURCHARGE = 0.05
_LOAD_IN_SCALE = 0.3


class Load(NamedTuple):
    """One measure, for every row of the problem."""

    amount: Ints
    leader_only: bool
    bands: Bands
    priority: float = 1  # among the bands that cannot all be met
    is_ceiling: bool = False  # it stands for --max-disk, and is no aim of the plan

    def on_brokers(self, sets: Ints, rows: Ints | Bools | slice = slice(None)) -> Ints:
        """`sets` has a list for each of these rows."""
        return per_broker(sets[:, :1] if self.leader_only else sets, len(self.bands.low), self.amount[rows])


class Score(NamedTuple):
    """Less is better: first meeting every band, and then the total."""

    misses: bool
    total: float  # the cost, and what the bands that are missed are worth


@dataclass(frozen=True)
class Task:
    """Arrays have an entry for every row of the problem. A load is measured in mean shares, and so is a cost."""

    problem: Problem
    loads: Sequence[Load]
    price_of_copy: Ints  # what is to be least: a row's size, or 1 to count moves
    bound: int  # on that, as far as it is known without prices
    start: Ints  # legal sets, each with a permitted leader first
    free: Bools  # the rows that may change
    pinned: Bools  # those of them that may only change their leader
    leads: Bools  # for each shape and broker: it may lead. The last shape is for rows that have none.
    barred: Ints  # the brokers that may not lead a row, whatever `leads` says; its leader in `start` always may
    avoided: Bools  # the rows that cost a little more to copy, so that they stay where others would do as well
    closed: Bools  # for each broker: nothing is to be copied to it

    @property
    def brokers(self) -> int:
        return len(self.closed)

    @cached_property
    def leader_only(self) -> Bools:
        return np.array([load.leader_only for load in self.loads], np.bool_)

    @cached_property
    def has_leaders(self) -> bool:
        """If not, the order of each list is left to the caller."""
        return bool(self.leader_only.any())

    @cached_property
    def unit(self) -> Floats:
        """For each measure, the mean share."""
        return np.array([self._mean_share(load.on_brokers(self.start)) for load in self.loads])

    @cached_property
    def cost_unit(self) -> float:
        return self._mean_share(per_broker(self.start, self.brokers, self.price_of_copy))

    def _mean_share(self, load: Ints) -> float:
        return max(float(load.sum(dtype=np.float64)), 1) / max(int(self.problem.available.sum()), 1)

    @cached_property
    def amounts(self) -> Floats:
        """For each measure and row."""
        return np.asarray(np.array([load.amount for load in self.loads]) / self.unit[:, None])

    @cached_property
    def edges(self) -> tuple[Floats, Floats]:
        """The low and high edge for each measure and broker. One that no load could pass is brought within reason."""
        low, _, high = np.array([load.bands for load in self.loads]).transpose(1, 0, 2) / self.unit[:, None]
        return low, np.minimum(high, np.maximum(low, self.brokers + 1))

    @cached_property
    def worth(self) -> Floats:
        """For each measure, as a column: what missing its band costs."""
        return np.array([[WORTH_OF_BAND * load.priority] for load in self.loads])

    @cached_property
    def copy_cost(self) -> Floats:
        cost = self.price_of_copy / self.cost_unit * (1 + _SURCHARGE * self.avoided)
        return np.maximum(cost, _LEAST_COST * cost.mean()) if cost.any() else np.full(len(cost), 1 / len(cost))

    @cached_property
    def leader_cost(self) -> float:
        return _LEADER_COST * float(self.copy_cost.mean()) * self.has_leaders

    @cached_property
    def scale(self) -> Floats:
        """For each row: about how much its costs differ from one choice to another."""
        return np.asarray(self.copy_cost + _LOAD_IN_SCALE * self.amounts.sum(axis=0))

    @cached_property
    def weight(self) -> Floats:
        """For each row: the largest of its amounts."""
        return np.asarray(self.amounts.max(axis=0))

    @cached_property
    def fullness(self) -> Floats:
        """For each broker: how far its loads start above the low edges of their bands, added up."""
        return np.asarray((self.load_of(self.start) / self.unit[:, None] - self.edges[0]).sum(axis=0))

    def load_of(self, sets: Ints, rows: Ints | Bools | slice = slice(None)) -> Ints:
        """For each measure and broker, in the measure's own terms. `sets` has a list for each of these rows."""
        return np.array([load.on_brokers(sets, rows) for load in self.loads])

    def miss(self, load: Ints) -> Floats:
        """How far outside its band each of these loads is."""
        missed = [each.bands.miss(carried) for each, carried in zip(self.loads, load, strict=True)]
        return np.asarray(np.array(missed) / self.unit[:, None])

    def score(self, load: Ints, cost: float) -> Score:
        miss = self.miss(load)
        return Score(bool(miss.any()), cost + float((self.worth * miss * (1 + miss)).sum()))

    def cost_of_copies(self, rows: Ints, brokers: Ints) -> Floats:
        """What it costs each of these rows to be on a broker. The arguments broadcast."""
        cost = self.copy_cost[rows]
        if self.closed.any():
            cost = cost + self.closed[brokers] * self.closed_cost[rows]
        return np.asarray(
            cost * np.logical_and.reduce([home != brokers for home in columns_of(self.problem.origin, rows)])
        )

    @cached_property
    def closed_cost(self) -> Floats:
        """More than any band is worth, so that only the rules can put a row on a closed broker."""
        return np.asarray((self.problem.size > 0) * self.scale * 100 * WORTH_OF_BAND)

    def costs_of(self, sets: Ints, rows: Ints) -> Floats:
        """What each of these lists costs for its row. The lists are along the last axis of `sets`."""
        origin = self.problem.origin[rows]
        cost = self.leader_cost * (sets[..., 0] != origin[..., 0])
        for brokers in np.moveaxis(sets, -1, 0):
            cost += self.cost_of_copies(rows, brokers) * (brokers != NONE)
        return np.asarray(cost)

    def cost_of(self, sets: Ints, rows: Ints) -> float:
        return float(self.costs_of(sets, rows).sum())

    def may_lead(self, rows: Ints, brokers: Ints) -> Bools:
        permitted = self.leads[self.problem.shape[rows], brokers] & ~any_in_row(self.barred[rows] == brokers[:, None])
        return np.asarray((permitted | (self.start[rows, 0] == brokers)) & (brokers != NONE))
