"""The prices at which partitions, if they could be split, would meet the bands at the least cost.

Promise: the effort is bounded. Prices that are only near the best cost a few bytes and loosen the bound, but cannot
make a plan illegal or a bound false. Where a band cannot be met, its price stops a little above what meeting it is
worth.

Method: at a temperature, the dual of the linear program is smooth and convex, and its gradient is the load that each
broker asks for at its prices, less the load that it gets. L-BFGS brings that to zero, starting each step from the
curvature of each broker alone. The temperature falls by thirds until the split plan is near the bound. Many partitions
are stood in for by a sample, in which the heavy ones are certain to be, and which estimates only what changes. Its
cooling also stops when the prices can no longer keep up, since colder ones would then be worse.

Cost: some hundreds of passes over the sample times the brokers.
"""

from collections import deque
from typing import NamedTuple

import numpy as np

from rackwise.model.table import Floats, Ints
from rackwise.planner.search.priced.block import blocks
from rackwise.planner.search.priced.cells import Reals
from rackwise.planner.search.priced.offers import has_panels
from rackwise.planner.search.priced.task import Task
from rackwise.planner.search.sampling import scramble

_HOTTEST, _COLDEST = 0.15, 1e-4
_COLDEST_IF_MISSED = 0.01  # where even the split plan misses a band, its cost matters less
_NEAR_ENOUGH = 0.005  # of the cost, between the split plan and the bound
_LOSING = 1.5  # growth of the error from one temperature to the next, at which a sample is cooled no further
_PASSES = 60  # at one temperature
_FEWEST_PASSES, _MOST_WORK = 20, 150_000_000  # where each pass is over many entries
_MEMORY = 20  # steps that L-BFGS remembers
_ENTRIES_SAMPLED, _SAMPLED_PER_BROKER = 400_000, 30  # partitions times brokers, or more if each needs that
_SAMPLED_PER_BROKER_IN_PANELS = 18
_SOFT_EDGE = 0.3  # in temperatures: the price at which a broker asks for most of the way to an edge of its band


class Prices(NamedTuple):
    """For each measure and broker. A positive price pushes load away from a broker, and a negative one draws it."""

    warm: Floats  # at which draws at this temperature meet the bands
    temperature: float
    cold: Floats  # what they tend to as it falls, which gives the best bound
    cost: float  # of the split plan
    copies_nothing: bool  # that cost is far less than one partition


def sample_size(task: Task) -> int:
    if has_panels(task):
        return _SAMPLED_PER_BROKER_IN_PANELS * task.brokers
    return max(_ENTRIES_SAMPLED // task.brokers, _SAMPLED_PER_BROKER * task.brokers)


def find_prices(task: Task, rows: Ints) -> Prices:
    """For these rows, with the others as they are in the task's start."""
    market = Market(task, rows, task.load_of(task.start))
    temperature = _HOTTEST
    warm = cold = market.clear(np.zeros(market.base.shape), temperature)
    last, last_gap, last_error = None, 0.0, 0.0
    while True:
        temperature /= 3
        earlier, warm = warm, market.clear(cold + (warm - cold) / 3, temperature)
        # Prices change about in step with the temperature, so the last two foretell the rest. Those that are only
        # there because of it end near zero, on one side or the other.
        cold = warm + (warm - earlier) / 2
        cold[cold * warm < 0] = 0
        cost = market.cost()
        gap, best = min(((market.gap(each, cost), n) for n, each in enumerate((cold, warm))))
        gap = min(gap, cost - task.bound / task.cost_unit)
        coldest = _COLDEST_IF_MISSED if (np.abs(warm) > task.worth).any() else _COLDEST
        copies_nothing = cost < 1e-3 * market.typical_copy
        found = Prices(warm, temperature, (cold, warm)[best], cost, copies_nothing)
        if gap < _NEAR_ENOUGH * cost or copies_nothing or temperature < 3 * coldest:
            return found
        if last and len(rows) > sample_size(task) and market.error > _LOSING * last_error and gap > last_gap / 2:
            return last
        last, last_gap, last_error = found, gap, max(market.error, market.tolerance)


class Market:
    """Some rows that answer to prices, and the brokers that ask for their load."""

    def __init__(self, task: Task, rows: Ints, load: Ints) -> None:
        """`load` is that of all rows, with these as they are in the task's start."""
        self.task, (self._low, self._high) = task, task.edges
        self._start = load / task.unit[:, None]
        rows, times = _sample(task, rows)
        self.typical_copy = float(np.median(task.copy_cost[rows]))
        self._blocks = [(block, times[positions]) for positions, block in blocks(task, rows)]
        self._amounts = [(task.amounts[:, block.rows] * n).astype(np.float32) for block, n in self._blocks]
        self.base = self._start.copy()  # less what the sample stands for
        for base, amount, leader_only in zip(self.base, task.amounts, task.leader_only, strict=True):
            for column in task.start[rows, : 1 if leader_only else None].T:
                base -= np.bincount(column + 1, amount[rows] * times, task.brokers + 1)[1:]
        # With no price, a broker asks for about what it has, and a little inside its band.
        margin = np.minimum(0.1 * (self._high - self._low), 0.02)
        self._rest = np.clip(self._start, self._low + margin, self._high - margin)
        # Loads are near enough when they are off by a small part of what must change, or of a partition.
        needed = float(np.abs(self._start - np.clip(self._start, self._low, self._high)).mean())
        self.tolerance = max(min(0.005 * needed, 0.1 * float((task.weight[rows] * times).mean())), 5e-5)
        self.passes, self._entries = 0, len(rows) * task.brokers

    def clear(self, prices: Floats, temperature: float, passes: int = _PASSES) -> Floats:
        """Better prices, from these. The last pass is at those that are returned."""
        passes = min(passes, max(_FEWEST_PASSES, _MOST_WORK // self._entries))
        self._softness = _SOFT_EDGE * temperature
        for block, _ in self._blocks:
            block.heat(temperature)
        tolerance = self.tolerance * max(1, 30 * temperature)
        history: deque[tuple[Floats, Floats]] = deque(maxlen=_MEMORY)
        gradient, last_pass, steps = self._gradient(prices), self.passes + passes, 0
        self.error, best = _size(gradient), prices
        while self.passes < last_pass and self.error > tolerance:
            if steps % 5 == 0:
                curvature = self._curvature()
            # Where there is little curvature, a step would go further than it can be trusted.
            radius = 1.5 * temperature + 0.25 * np.abs(prices)
            damping = self._asked(prices)[1] + (np.abs(gradient) + 1e-6) / radius
            inverse = np.linalg.inv(curvature + damping.T[:, :, None] * np.eye(len(prices)))
            direction = -_lbfgs(gradient, history, inverse.astype(np.float64))
            shortened = direction / np.maximum((np.abs(direction) / radius).max(axis=0), 1)
            if _dot(shortened, gradient) < 0:
                direction = shortened
            step, new_gradient = self._line_search(prices, direction, gradient)
            if _dot(step, new_gradient - gradient) > 0:
                history.append((step, new_gradient - gradient))
            prices, gradient, steps = prices + step, new_gradient, steps + 1
            if (error := _size(gradient)) < self.error:
                self.error, best = error, prices
        if best is not prices:
            self._gradient(best)
        return best

    def _line_search(self, prices: Floats, direction: Floats, gradient: Floats) -> tuple[Floats, Floats]:
        """The function is convex, so its slope alone shows whether a step has gone too far."""
        first_slope, length = _dot(gradient, direction), 1.0
        for _ in range(6):
            step = length * direction
            gradient = self._gradient(prices + step)
            slope = _dot(gradient, direction)
            if slope <= -0.5 * first_slope:
                break
            length *= max(0.1, first_slope / (first_slope - slope))
        return step, gradient

    def _gradient(self, prices: Floats) -> Floats:
        self.passes += 1
        self._chances = [block.chances(prices) for block, _ in self._blocks]
        self._load = self.base.copy()
        for (block, _), amounts, chances in zip(self._blocks, self._amounts, self._chances, strict=True):
            for load, amount, leader_only in zip(self._load, amounts, self.task.leader_only.tolist(), strict=True):
                load += block.by_broker(chances[leader_only], amount)
        return self._asked(prices)[0] - self._load

    def _asked(self, prices: Floats) -> tuple[Floats, Floats]:
        """The load that each broker asks for at its price, and how fast that changes with the price."""
        reach = np.where(prices > 0, self._high - self._rest, self._rest - self._low)
        softness, worth = self._softness, self.task.worth
        length = np.sqrt(prices**2 + softness**2)
        beyond = np.maximum(np.abs(prices) - worth, 0) / (2 * worth)
        asked = self._rest + reach * prices / length + np.sign(prices) * beyond
        return asked, reach * softness**2 / length**3 + (beyond > 0) / (2 * worth)

    def _curvature(self) -> Floats:
        """A matrix over the measures for each broker, from the chances of the last pass."""
        task, measures = self.task, len(self.base)
        curvature = np.zeros((task.brokers, measures, measures))
        for (block, _), amounts, (holds, leads) in zip(self._blocks, self._amounts, self._chances, strict=True):
            covariance = [holds * (1 - holds)]
            if task.has_leaders:
                covariance += [leads * (1 - holds), leads * (1 - leads)]
            cold = (task.amounts[:, block.rows] * block.coldness).astype(np.float32)
            for m in range(measures):
                for other in range(m + 1):
                    kind = int(task.leader_only[m]) + int(task.leader_only[other])
                    curvature[:, m, other] += block.by_broker(covariance[kind], amounts[m] * cold[other])
        curvature += np.tril(curvature, -1).transpose(0, 2, 1)
        return np.abs(curvature) * np.eye(measures) * 1e-3 + curvature  # two measures may be all but the same

    def cost(self) -> float:
        """Of the copies in the split plan of the last pass."""
        pairs = zip(self._blocks, self._chances, strict=True)
        return sum(_dot(block.copies(holds) * self.task.copy_cost[block.rows], n) for (block, n), (holds, _) in pairs)

    def gap(self, prices: Floats, cost: float) -> float:
        """How far that cost is above the bound that these prices give, for plans that come as near the bands."""
        cheapest = sum(_dot(block.least_costs(prices, self.task.copy_cost), n) for block, n in self._blocks)
        edge = np.where(prices > 0, np.maximum(self._high, self._load), np.minimum(self._low, self._load))
        return cost - cheapest + _dot(prices, edge - self.base)


def _sample(task: Task, rows: Ints) -> tuple[Ints, Floats]:
    """Some of these rows, and how many each stands for. A row's chance to be in follows its scale."""
    size = sample_size(task)
    if len(rows) <= size:
        return rows, np.ones(len(rows))
    scale = task.scale[rows] + 0.2 * task.scale[rows].mean()
    priority = scale / scramble(rows, len(rows)).clip(1e-12)
    threshold = np.partition(priority, -size - 1)[-size - 1]
    chosen = priority > threshold
    return rows[chosen], np.maximum(threshold / scale[chosen], 1)


def _lbfgs(gradient: Floats, history: deque[tuple[Floats, Floats]], inverse: Floats) -> Floats:
    """The gradient, divided by the curvature as the brokers' own and the last steps show it."""
    vector, weights = gradient.copy(), []
    for step, change in reversed(history):
        weights.append(_dot(step, vector) / _dot(step, change))
        vector -= weights[-1] * change
    vector = np.einsum("bmo,ob->mb", inverse, vector)
    for (step, change), weight in zip(history, reversed(weights), strict=True):
        vector += (weight - _dot(change, vector) / _dot(step, change)) * step
    return np.asarray(vector)


def _size(gradient: Floats) -> float:
    return float(np.sqrt((gradient**2).mean()))


def _dot(one: Reals, other: Reals) -> float:
    return float((one * other).sum())
