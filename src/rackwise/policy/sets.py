"""The replica sets that meet some quotas, whether the quotas nest or cross.

Promise: `Choices` holds every such set and no other, so it says exactly whether one exists, which is cheapest, and what
the evenest ones look like.

Method: brokers that belong to the same quotas are interchangeable, so a set is a number taken from each such cell.
Going through the cells in order, all that matters about the past is how many replicas each quota that is still open
has. Those tallies are the nodes of a layered graph, and its paths are the legal sets.

Cost: a few nodes a cell when quotas nest, since few are open at once. Crossing quotas multiply the nodes, up to the
number of ways to put `factor` replicas into them; past MOST_STEPS the policy is refused as too intricate.
"""

from collections import defaultdict
from collections.abc import Callable, Collection, Mapping, Sequence
from functools import cached_property, lru_cache
from itertools import accumulate
from typing import NamedTuple

import numpy as np

from rackwise.model.errors import BadInput
from rackwise.model.shape import Quota, Shape
from rackwise.model.snapshot import Replicas
from rackwise.model.table import NONE, Bools, Ints

MOST_STEPS = 500_000
_ENTRIES = 400_000  # partitions times brokers and steps, that are worked on at once

Tally = tuple[tuple[int, int], ...]  # pairs of a quota's index and the replicas that it has so far


class _Step(NamedTuple):
    """An edge of the graph, from a node of one layer to a node of the next."""

    source: int
    take: int  # replicas from this layer's cell
    target: int
    closed: Tally  # the quotas that end with this cell


class _Cell(NamedTuple):
    brokers: list[int]
    quotas: tuple[int, ...]  # the indexes of those that all its brokers are under


class Choices:
    def __init__(self, shape: Shape) -> None:
        self._quotas = (*shape.quotas, Quota(shape.allowed, shape.factor, shape.factor))
        self.factor, self.cells = shape.factor, _cells(shape.allowed, self._quotas)
        self.layers: list[list[_Step]] = []
        self.exist = all(q.least <= min(q.most, len(q.brokers)) for q in self._quotas) and self._build()

    def _build(self) -> bool:
        """Add a layer for each cell, and say whether any path leads through them all."""
        unvisited = [len(quota.brokers) for quota in self._quotas]
        nodes: dict[Tally, int] = {(): 0}
        steps = 0
        for cell in self.cells:
            for q in cell.quotas:
                unvisited[q] -= len(cell.brokers)
            layer: list[_Step] = []
            reached: dict[Tally, int] = {}
            for tally, source in nodes.items():
                has = dict(tally)
                least = max(0, *(self._quotas[q].least - has.get(q, 0) - unvisited[q] for q in cell.quotas))
                most = min(len(cell.brokers), *(self._quotas[q].most - has.get(q, 0) for q in cell.quotas))
                for take in range(least, most + 1):
                    now = has | {q: has.get(q, 0) + take for q in cell.quotas}
                    still_open = tuple(sorted((q, n) for q, n in now.items() if n and unvisited[q]))
                    closed = tuple((q, now[q]) for q in cell.quotas if not unvisited[q])
                    layer.append(_Step(source, take, reached.setdefault(still_open, len(reached)), closed))
            if (steps := steps + len(layer)) > MOST_STEPS:
                rules = ", ".join(sorted({quota.rule for quota in self._quotas}))
                raise BadInput(f"The labels of these rules cross in too many ways to search: {rules}. Use fewer.")
            self.layers.append(layer)
            nodes = reached
        return bool(nodes)

    def cheapest(self, cost: Mapping[int, float]) -> Replicas:
        """The set with the least total cost, in order of id. There must be one."""
        ranked = [sorted(cell.brokers, key=cost.__getitem__) for cell in self.cells]
        totals = [[0, *accumulate(cost[b] for b in brokers)] for brokers in ranked]
        best = self._shortest(lambda layer, step: totals[layer][step.take])
        return tuple(sorted(b for brokers, steps in zip(ranked, best, strict=True) for b in brokers[: steps[0].take]))

    @cached_property
    def brokers(self) -> list[int]:
        """The allowed brokers, cell by cell."""
        return [b for cell in self.cells for b in cell.brokers]

    @cached_property
    def at_once(self) -> int:
        """How many partitions to give `cheapest_of_each`, so that its matrices stay small."""
        return max(1, _ENTRIES // (len(self.brokers) + max((each[0].size for each in self._arrivals), default=1)))

    def cheapest_of_each(self, cost: Ints) -> tuple[Ints, Ints]:
        """As `cheapest`, for a matrix with a line for each of `brokers` and a column for each partition.

        Return a row of line numbers for each partition, and what that set costs. A number is kept in the low bits of
        each cost, so that one minimum gives both the least cost and whose it is.
        """
        widest = max([len(cost), *(sources.shape[1] for sources, _ in self._arrivals)])
        if (int(np.abs(cost).max(initial=0)) * self.factor + 1) << widest.bit_length() < 2**31:
            cost = cost.astype(np.int32)  # which is twice as fast
        everyone, first = np.arange(cost.shape[1]), 0
        distance, trail = np.zeros((1, len(everyone)), cost.dtype), []
        for cell, (sources, takes) in zip(self.cells, self._arrivals, strict=True):
            lines, totals = _cheapest_lines(cost[first : first + len(cell.brokers)], int(takes.max()))
            bits = sources.shape[1].bit_length()
            ways = (distance << bits)[sources]
            ways += (totals << bits)[takes]
            ways += np.arange(sources.shape[1], dtype=cost.dtype)[:, None]
            best = ways.min(axis=1)
            trail.append((best, (1 << bits) - 1, lines + first))
            distance, first = best >> bits, first + len(cell.brokers)
        found = np.empty((len(everyone), self.factor), np.int64)
        node, filled = np.zeros_like(everyone), np.zeros_like(everyone)
        for (sources, takes), (best, mask, lines) in zip(self._arrivals[::-1], trail[::-1], strict=True):
            step = best[node, everyone] & mask
            node, taken = sources[node, step], takes[node, step]
            for n, line in enumerate(lines):
                rows = np.flatnonzero(taken > n)
                found[rows, filled[rows] + n] = line[rows]
            filled += taken
        return found, distance[0].astype(np.int64)

    @cached_property
    def _arrivals(self) -> list[tuple[Ints, Ints]]:
        """For each layer, the source and the take of the steps into each node. A short row repeats its last step."""
        tables = []
        for layer in self.layers:
            into: dict[int, list[tuple[int, int]]] = defaultdict(list)
            for step in layer:
                into[step.target].append((step.source, step.take))
            most = max(map(len, into.values()))
            table = np.array([into[n] + into[n][-1:] * (most - len(into[n])) for n in range(len(into))])
            tables.append((table[..., 0], table[..., 1]))
        return tables

    def evenest(self, over: Collection[int]) -> list[tuple[int, int]]:
        """For each quota, the least and most replicas that it has in any of the evenest sets.

        Those are the sets with the least sum of squares over the quotas whose indexes are in `over`.
        """
        seen: list[list[int]] = [[] for _ in self._quotas]
        for steps in self._shortest(lambda _, step: sum(n * n for q, n in step.closed if q in over), ties=True):
            for step in steps:
                for q, n in step.closed:
                    seen[q].append(n)
        return [(min(counts, default=0), max(counts, default=0)) for counts in seen[:-1]]

    def _shortest(self, length: Callable[[int, _Step], float], ties: bool = False) -> list[list[_Step]]:
        """For each layer, its step on one shortest path, or with `ties` its steps on all of them."""
        distance = {0: 0.0}
        arrivals: list[dict[int, list[_Step]]] = []
        for n, layer in enumerate(self.layers):
            next_distance: dict[int, float] = {}
            arrivals.append({})
            for step in layer:
                total = distance[step.source] + length(n, step)
                if step.target not in next_distance or total < next_distance[step.target]:
                    next_distance[step.target], arrivals[n][step.target] = total, [step]
                elif ties and total == next_distance[step.target]:
                    arrivals[n][step.target].append(step)
            distance = next_distance
        path, nodes = [], {0}
        for arrived in reversed(arrivals):
            path.append([step for node in nodes for step in arrived[node]])
            nodes = {step.source for step in path[-1]}
        return path[::-1]


def _cheapest_lines(cost: Ints, most: int) -> tuple[Ints, Ints]:
    """For each column: its cheapest lines in order, and the cost of taking none of them, one, and so on."""
    bits = len(cost).bit_length()
    keys = (cost << bits) + np.arange(len(cost), dtype=cost.dtype)[:, None]
    keys = keys.min(axis=0, keepdims=True) if most == 1 else np.sort(keys, axis=0)[:most]
    totals = np.zeros((most + 1, cost.shape[1]), cost.dtype)
    for n, key in enumerate(keys):
        totals[n + 1] = totals[n] + (key >> bits)
    return keys & ((1 << bits) - 1), totals


def _cells(allowed: frozenset[int], quotas: Sequence[Quota]) -> list[_Cell]:
    """The cells, in whichever order keeps fewer quotas open: sorted by their largest quotas, or by their smallest."""
    members: dict[tuple[int, ...], list[int]] = defaultdict(list)
    for b in sorted(allowed):
        members[tuple(q for q, quota in enumerate(quotas) if b in quota.brokers)].append(b)
    cells = [_Cell(brokers, within) for within, brokers in members.items()]

    def ordered(sign: int) -> list[_Cell]:
        return sorted(cells, key=lambda cell: sorted((sign * len(quotas[q].brokers), q) for q in cell.quotas))

    def time_open(order: list[_Cell]) -> int:
        last = {q: n for n, cell in enumerate(order) for q in cell.quotas}
        first = {q: n for n, cell in reversed(list(enumerate(order))) for q in cell.quotas}
        return sum(last[q] - first[q] for q in last)

    return min(ordered(-1), ordered(1), key=time_open)


@lru_cache(maxsize=256)
def choices(shape: Shape) -> Choices:
    return Choices(shape)


def cheapest(shape: Shape, cost: Mapping[int, float]) -> Replicas | None:
    """The legal set with the least total cost, in order of id; None if there is none. Costs may be negative."""
    found = choices(shape)
    return found.cheapest(cost) if found.exist else None


def among(members: Collection[int], brokers: Ints) -> Bools:
    """For each broker index: whether its id is a member. One more entry, false, answers for NONE."""
    return np.array([*(b in members for b in brokers.tolist()), False], np.bool_)


def count_among(members: Collection[int], replicas: Ints, brokers: Ints) -> Ints:
    """For each row of broker indexes: how many of them are members."""
    inside = among(members, brokers).astype(np.int16)
    return sum((inside[column] for column in replicas.T), np.zeros(len(replicas), np.int16))


def admitted(shape: Shape, replicas: Ints, brokers: Ints) -> Bools:
    """`Shape.admits` for each row of a matrix of indexes into `brokers`, filled up with NONE."""
    legal: Bools = count_among(shape.allowed, replicas, brokers) == shape.factor
    if replicas.shape[1] > shape.factor:
        legal &= (replicas != NONE).sum(axis=1) == shape.factor
    for n, column in enumerate(replicas.T):
        for earlier in replicas.T[:n]:
            legal &= (column != earlier) | (column == NONE)
    for quota in shape.quotas:
        if quota.least or quota.most < min(shape.factor, len(quota.brokers)):
            count = count_among(quota.brokers, replicas, brokers)
            legal &= (quota.least <= count) & (count <= quota.most)
    return legal
