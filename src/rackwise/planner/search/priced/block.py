"""How partitions of one shape answer to prices: their cheapest choice, their chances, or a draw.

A choice is a legal set and its leader. At a temperature, each has a chance in proportion to exp(-cost / temperature).
That makes the brokers' loads a smooth function of the prices.

Promise: every legal choice is counted, over the brokers that `offers` gives, whether the quotas nest or cross.

Method: the legal sets are the paths of `policy.sets.Choices`, which takes some replicas from each cell in turn. One
more bit says whether the leader has been taken. A pass forwards adds up the paths' weights, and one backwards shares
them out.

Cost: partitions times the brokers that each is offered.
"""

from collections import defaultdict
from collections.abc import Iterator
from functools import lru_cache, reduce
from itertools import count
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from rackwise.model.shape import Shape
from rackwise.model.table import NONE, Ints
from rackwise.planner.replica_sets import replicas_in
from rackwise.planner.search.priced.cells import Reals, TakeOne, TakeSeveral, least_cost
from rackwise.planner.search.priced.offers import Panel, offer, panels
from rackwise.planner.search.priced.task import Task
from rackwise.planner.search.sampling import scramble
from rackwise.policy.sets import choices

_NEVER = 1e9  # the cost of what is not permitted
_ENTRIES = 250_000  # partitions times brokers in a block, so that its matrices stay in the processor's cache
_FEWEST_ROWS = 500  # in a full block, so that numpy's overhead stays small
# In temperatures, so that they vanish as it falls: a change is this much less likely than leaving things as they are.
_AGAINST_NEW_LEADER = 4.0
_AGAINST_FREE_COPY = 6.0  # or empty partitions would wander
_AGAINST_AVOIDED = 4.0
_AGAINST_HEAVY, _MOST_AGAINST_HEAVY = 20.0, 4.0  # for each share that a row weighs, as light ones round better


class _Step(NamedTuple):
    source: int
    take: int
    with_leader: bool


class _Layer(NamedTuple):
    lines: slice  # the cell's brokers, in a block's matrices
    takes: list[int]  # the numbers of replicas that it can give, other than none
    arrivals: dict[int, list[_Step]]  # for each node


class _Weighed(NamedTuple):
    """A layer at some prices."""

    ways: dict[int, TakeOne | TakeSeveral]  # for each number taken
    chances: dict[int, list[Reals]]  # for each node, that of each step into it


@lru_cache(maxsize=256)
def _paths(shape: Shape, with_leader: bool) -> tuple[list[int], list[_Layer]]:
    """Broker ids, cell by cell, and the graph. A node is twice that of `Choices`, plus one once the leader is taken."""
    binding = (q for q in shape.quotas if q.least or q.most < min(shape.factor, len(q.brokers)))
    graph = choices(replace(shape, quotas=tuple(binding)))
    arrivals: list[dict[int, list[_Step]]] = []
    for layer in graph.layers:
        reached = arrivals[-1].keys() if arrivals else {0}
        arrivals.append(defaultdict(list))
        for source, take, target, _ in layer:
            for before, after in ((0, 0), (1, 1), (0, 1))[: 3 if with_leader and take else 2]:
                if 2 * source + before in reached:
                    arrivals[-1][2 * target + after].append(_Step(2 * source + before, take, after > before))
    needed, layers, end = {int(with_leader)}, [], len(shape.allowed)
    for cell, into in zip(graph.cells[::-1], arrivals[::-1], strict=True):
        kept = {node: into[node] for node in sorted(needed)}
        steps = [step for node in kept for step in kept[node]]
        layers.append(_Layer(slice(end - len(cell.brokers), end), sorted({s.take for s in steps} - {0}), kept))
        needed, end = {step.source for step in steps}, end - len(cell.brokers)
    return [b for cell in graph.cells for b in cell.brokers], layers[::-1]


def blocks(task: Task, rows: Ints, every_broker: bool = False) -> Iterator[tuple[Ints, "Block"]]:
    """These rows in blocks, each with its positions in `rows`."""
    problem = task.problem
    # A held row has no shape, and is pinned. Any set of its own size will do for a shape.
    kind = np.where(problem.shape[rows] == NONE, -replicas_in(task.start[rows]), problem.shape[rows])
    panel_of, panel_count = (np.full(len(rows), NONE), 1) if every_broker else panels(task, rows)
    group = kind.astype(np.int64) * (panel_count + 1) + panel_of
    order = np.argsort(group, kind="stable")
    for positions in np.split(order, np.unique(group[order], return_index=True)[1])[1:]:
        n, number = int(kind[positions[0]]), int(panel_of[positions[0]])
        panel = None if number == NONE else Panel(number, panel_count)
        shape = problem.shapes[n] if n >= 0 else Shape(-n, frozenset(problem.index), ())
        offered = len(shape.allowed) // (panel.of if panel else 1) or 1
        parts = -(-len(positions) // max(_FEWEST_ROWS, _ENTRIES // offered))
        for part in np.array_split(positions, parts):
            yield part, Block(task, shape, rows[part], panel)


class Block:
    def __init__(self, task: Task, shape: Shape, rows: Ints, panel: Panel | None = None) -> None:
        ids, layers = _paths(shape, task.has_leaders)
        self.task, self.rows = task, rows
        allowed = np.array([task.problem.index[b] for b in ids])
        self.brokers, cells, self._own_lines, self._own_brokers = offer(
            task, rows, [allowed[layer.lines] for layer in layers], panel
        )
        self._layers = [layer._replace(lines=lines) for layer, lines in zip(layers, cells, strict=True)]
        self._line = np.full(task.brokers + 1, NONE)
        self._line[self.brokers] = np.arange(len(self.brokers))
        self._line[NONE] = NONE
        self._homes = self._entries(task.problem.origin[rows])

    def _entries(self, sets: Ints) -> tuple[Ints, Ints]:
        """Where these brokers of each row are in the block's matrices."""
        lines = self._line[sets]
        for line, brokers in zip(self._own_lines, self._own_brokers, strict=True):
            lines[(sets == brokers[:, None]) & (sets != NONE)] = line
        columns, slots = np.nonzero(lines != NONE)
        return lines[columns, slots], columns

    def _own_costs(self, copy: Reals, closed: Reals | None, new_leader: float) -> tuple[Reals, Reals | None]:
        """What following and leading cost before any price."""
        task, rows = self.task, self.rows
        follow = np.tile(np.where(task.pinned[rows], copy.dtype.type(_NEVER), copy), (len(self.brokers), 1))
        if closed is not None:
            follow[task.closed[self.brokers]] += closed
        follow[self._own_lines] = _NEVER  # until the row's own broker is entered there
        if task.pinned[rows].any():
            follow[self._entries(np.where(task.pinned[rows, None], task.start[rows], NONE))] = 0
        follow[self._entries(np.where(task.pinned[rows, None], NONE, task.problem.origin[rows]))] = 0
        if not task.has_leaders:
            return follow, None
        lead = np.empty_like(follow)
        to_lead = np.where(task.leads[task.problem.shape[rows[0]]], new_leader, _NEVER)
        lead[:], lead[self._own_lines] = to_lead[self.brokers, None], to_lead[self._own_brokers]
        lead[self._entries(task.barred[rows])] = _NEVER
        lead[self._entries(task.start[rows, :1])] = 0
        return follow, lead

    def _with_prices(self, own: Reals, prices: Reals, amounts: Reals, lines: slice, leading: bool) -> Reals:
        measures = self.task.leader_only == leading
        if not measures.any():
            return own[lines]
        cost: Reals = np.einsum("mb,mn->bn", prices[measures][:, self.brokers[lines]], amounts[measures])
        for line, brokers in zip(self._own_lines.tolist(), self._own_brokers, strict=True):
            if lines.start <= line < lines.stop:
                cost[line - lines.start] = (prices[measures].take(brokers, axis=1) * amounts[measures]).sum(axis=0)
        cost += own[lines]
        return cost

    def by_broker(self, matrix: Reals, weights: Reals) -> Reals:
        """For each broker of the task: the sum of its entries in this matrix, each times its row's weight."""
        sums = np.zeros(self.task.brokers + 1)  # the first is for NONE
        sums[self.brokers + 1] = np.einsum("bn,n->b", matrix, weights)
        if len(self._own_lines):
            sums += np.bincount(self._own_brokers.ravel() + 1, (matrix[self._own_lines] * weights).ravel(), len(sums))
        return sums[1:]

    def _brokers_at(self, lines: Ints, columns: Ints) -> Ints:
        brokers = self.brokers[lines]
        own = np.flatnonzero(brokers == NONE)
        brokers[own] = self._own_brokers[np.searchsorted(self._own_lines, lines[own]), columns[own]]
        return np.asarray(brokers)

    def least_costs(self, prices: Reals, copy_cost: Reals) -> Reals:
        """For each row, the cost of its cheapest choice. `copy_cost` is for each row of the problem."""
        follow, lead = self._own_costs(copy_cost[self.rows], None, 0)
        amounts, distance = self.task.amounts[:, self.rows], {0: np.zeros(len(self.rows))}
        for lines, takes, arrivals in self._layers:
            following = self._with_prices(follow, prices, amounts, lines, False)
            leading = None if lead is None else self._with_prices(lead, prices, amounts, lines, True)
            cost = {0: [np.zeros(1)]} | {take: least_cost(following, leading, take) for take in takes}
            distance = {
                node: reduce(np.minimum, (distance[s.source] + cost[s.take][s.with_leader] for s in steps))
                for node, steps in arrivals.items()
            }
        return distance[self.task.has_leaders]

    def heat(self, temperature: float) -> None:
        """Set the temperature, as a part of each row's scale, for `chances` and `draws`."""
        task, rows = self.task, self.rows
        self.coldness = 1 / (temperature * task.scale[rows])
        self._amounts = (task.amounts[:, rows] * self.coldness).astype(np.float32)
        # However many brokers a replica could go to, it is then as likely to go as if there were one.
        copy = np.maximum(task.copy_cost[rows] * self.coldness, _AGAINST_FREE_COPY) + np.log(len(self.brokers))
        copy += (
            np.minimum(_AGAINST_HEAVY * task.weight[rows], _MOST_AGAINST_HEAVY) + _AGAINST_AVOIDED * task.avoided[rows]
        )
        closed = (task.closed_cost[rows] * self.coldness).astype(np.float32) if task.closed.any() else None
        self._follow, self._lead = self._own_costs(copy.astype(np.float32), closed, _AGAINST_NEW_LEADER)

    def _forwards(self, prices: Reals) -> list[_Weighed]:
        prices, found = prices.astype(np.float32), []
        log_weight = {0: np.zeros(len(self.rows), np.float32)}
        for lines, takes, arrivals in self._layers:
            follow = self._with_prices(self._follow, prices, self._amounts, lines, False)
            lead = None if self._lead is None else self._with_prices(self._lead, prices, self._amounts, lines, True)
            ways = {take: TakeOne(follow, lead) if take == 1 else TakeSeveral(follow, lead, take) for take in takes}
            before, log_weight, chances = log_weight, {}, {}
            for node, steps in arrivals.items():
                logs = np.array(
                    [before[s.source] + (ways[s.take].log_total[s.with_leader] if s.take else 0) for s in steps]
                )
                most = logs.max(axis=0)
                weights = np.exp(np.maximum(logs - most, -40))
                total = weights.sum(axis=0)
                log_weight[node], chances[node] = most + np.log(total), list(weights / total)
            found.append(_Weighed(ways, chances))
        return found

    def _backwards(
        self, forwards: list[_Weighed], draws: Iterator[Reals] | None
    ) -> Iterator[tuple[slice, TakeOne | TakeSeveral, list[Reals]]]:
        """Each way to take from a cell, with its chance without and with the leader. With `draws`, that is 0 or 1."""
        nothing: Reals = np.zeros(len(self.rows), np.float32)
        here: dict[int, Reals] = {int(self.task.has_leaders): nothing + 1}
        for layer, (ways, chances) in zip(self._layers[::-1], forwards[::-1], strict=True):
            taken = {take: [nothing] * (1 + self.task.has_leaders) for take in (0, *ways)}
            earlier: dict[int, Reals] = {}
            for node, steps in layer.arrivals.items():
                shares = chances[node]
                if draws and len(steps) > 1:
                    drawn = (np.cumsum(shares[:-1], axis=0) < next(draws) * sum(shares)).sum(axis=0)
                    shares = [drawn == n for n in range(len(steps))]
                for step, share in zip(steps, shares, strict=True):
                    chance = (here[node] * share).astype(np.float32, copy=False)
                    earlier[step.source] = earlier.get(step.source, nothing) + chance
                    taken[step.take][step.with_leader] = taken[step.take][step.with_leader] + chance
            here = earlier
            yield from ((layer.lines, way, taken[take]) for take, way in ways.items())

    def chances(self, prices: Reals) -> tuple[Reals, Reals]:
        """For each line and each row: the chance that it holds a replica, and that it leads."""
        holds = np.zeros(self._follow.shape, np.float32)
        leads = np.zeros(holds.shape if self.task.has_leaders else (0, 0), np.float32)
        for lines, way, taken in self._backwards(self._forwards(prices), None):
            follows, *leading = way.chances(taken)
            holds[lines] += follows
            if leading:
                holds[lines] += leading[0]
                leads[lines] += leading[0]
        return holds, leads

    def copies(self, holds: Reals) -> Reals:
        """For each row, how many copies it makes on average, given the first matrix of `chances`."""
        away = holds.copy()
        away[self._homes] = 0
        return np.asarray(away.sum(axis=0, dtype=np.float64))

    def draws(self, prices: Reals, times: int) -> list[Ints]:
        """So many sets for each row, each with its leader first."""
        draws = (scramble(self.rows + (n << 32), 1).clip(1e-6, 1 - 1e-6).astype(np.float32) for n in count(1))
        forwards = self._forwards(prices)
        return [self._draw(forwards, draws) for _ in range(times)]

    def _draw(self, forwards: list[_Weighed], draws: Iterator[Reals]) -> Ints:
        sets = np.full((len(self.rows), self.task.start.shape[1]), NONE, self.task.start.dtype)
        filled = np.full(len(self.rows), int(self.task.has_leaders))
        for lines, way, taken in self._backwards(forwards, draws):
            for with_leader, chance in enumerate(taken):
                if len(columns := np.flatnonzero(chance > 0.5)):
                    for line, leads in way.draw(columns, bool(with_leader), draws.__next__):
                        brokers = self._brokers_at(lines.start + line, columns)
                        sets[columns, np.where(leads, 0, filled[columns])] = brokers
                        filled[columns] += ~leads
        return sets
