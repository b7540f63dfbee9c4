"""Each broker's fair share: its load in the evenest fractional assignment that the rules allow.

Partitions of one shape are alike, so the flow network has a node for each quota of each shape and one for each broker.
Start from any legal assignment. A max-flow takes load from the brokers above the mean to those below it. If some stay
above, they and all they can reach keep their load for good, and each side is solved again on its own.

The cost depends on the number of shapes and brokers, not of partitions. Quotas that cross are no flow: then the shares
are those of the racks alone or of the policy alone, whichever are less even, and so nearer the truth.
"""

from collections.abc import Iterable, Mapping, Sequence
from fractions import Fraction
from itertools import pairwise
from math import ceil, floor
from typing import NamedTuple

import numpy as np

from rackwise.model.shape import Quota, Shape
from rackwise.model.table import Ints
from rackwise.policy.sets import cheapest

UNLIMITED = 2**61


class Target(NamedTuple):
    """For each broker, its share and its band, both ends included."""

    low: Ints
    share: Ints
    high: Ints

    def miss(self, load: Ints) -> Ints:
        """How far each load is outside its band."""
        return np.asarray(np.abs(load - np.clip(load, self.low, self.high)))

    def widened(self, load: Ints) -> "Target":
        return Target(np.minimum(self.low, load), self.share, np.maximum(self.high, load))


def band(share: Fraction, tolerance: float) -> tuple[int, int]:
    """Every load less than `tolerance` percent from the share, and the share rounded either way."""
    slack = share * Fraction(str(tolerance)) / 100
    return min(floor(share), floor(share - slack) + 1), max(ceil(share), ceil(share + slack) - 1)


def target(shares: Mapping[int, Fraction], brokers: Iterable[int], tolerance: float) -> Target:
    """A broker without a share may hold anything."""
    rows = []
    for b in brokers:
        low, high = band(shares[b], tolerance) if b in shares else (0, UNLIMITED)
        rows.append((low, round(shares.get(b, 0)), high))
    return Target(*np.array(rows, np.int64).reshape(-1, 3).T.copy())


def fair_shares(
    shapes: Mapping[Shape, int], fixed: Mapping[int, int], weights: Mapping[int, int] | None = None
) -> dict[int, Fraction]:
    """For the brokers in `fixed`, with that load included. `shapes` gives each shape's partitions, or their bytes.

    With `weights`, it is load over weight that is evened.
    """
    found = [_shares(shapes, fixed, weights, 1)]
    if not all(shape.nested for shape in shapes):
        found.append(_shares(shapes, fixed, weights, -1))
    return max(found, key=lambda shares: sum(n * n / (weights[b] if weights else 1) for b, n in shares.items()))


def _shares(
    shapes: Mapping[Shape, int], fixed: Mapping[int, int], weights: Mapping[int, int] | None, direction: int
) -> dict[int, Fraction]:
    brokers = list(fixed)
    flow = _Flow([fixed[b] for b in brokers])
    for shape, amount in shapes.items():
        flow.add(shape, _nested_quotas(shape, direction), amount, {b: n for n, b in enumerate(brokers)})
    weight = [weights[b] if weights else 1 for b in brokers]
    shares: dict[int, Fraction] = {}
    pending = [set(range(len(flow.out)))]
    while pending:
        nodes = pending.pop()
        group = [n for n in nodes if n < len(brokers)]
        if not group:
            continue
        level = Fraction(sum(flow.load[n] for n in group), sum(weight[n] for n in group))
        flow.rescale(nodes, level.denominator)
        if stuck := flow.drain(nodes, {n: flow.load[n] - level.numerator * weight[n] for n in group}):
            pending += [stuck, nodes - stuck]
        else:
            shares |= {brokers[n]: Fraction(flow.load[n], flow.scale[n]) for n in group}
    return shares


def _nested_quotas(shape: Shape, direction: int) -> list[Quota]:
    """The whole set as a quota, then those that nest, each after all that contain it."""
    kept: list[Quota] = []
    for quota in shape.quotas[::direction]:
        new = quota.brokers
        if all(new <= other.brokers or other.brokers <= new or new.isdisjoint(other.brokers) for other in kept):
            kept.append(quota)
    return [Quota(shape.allowed, shape.factor, shape.factor), *sorted(kept, key=lambda quota: -len(quota.brokers))]


class _Flow:
    """A residual network in whole numbers. Brokers are its first nodes; an arc from one takes load off it."""

    def __init__(self, load: Sequence[int]) -> None:
        self.load, self.scale = list(load), [1] * len(load)
        self.out: list[dict[int, int]] = [{} for _ in load]

    def add(self, shape: Shape, quotas: Sequence[Quota], amount: int, node_of: Mapping[int, int]) -> None:
        chosen = set(cheapest(shape, dict.fromkeys(shape.allowed, 0)) or ())
        parent: dict[int, int] = {}
        for quota in quotas:
            node, held = len(self.out), len(quota.brokers & chosen)
            self.out.append({})
            if (above := parent.get(min(quota.brokers, default=-1))) is not None:
                self.out[above][node], self.out[node][above] = (
                    (quota.most - held) * amount,
                    (held - quota.least) * amount,
                )
            parent |= dict.fromkeys(quota.brokers, node)
        for b, above in parent.items():
            held = amount * (b in chosen)
            self.out[above][node_of[b]], self.out[node_of[b]][above] = amount - held, held
            self.load[node_of[b]] += held

    def rescale(self, nodes: set[int], factor: int) -> None:
        """Also cuts these nodes off from the others."""
        for node in nodes:
            self.out[node] = {head: room * factor for head, room in self.out[node].items() if head in nodes}
            if node < len(self.load):
                self.load[node] *= factor
                self.scale[node] *= factor

    def drain(self, nodes: set[int], excess: dict[int, int]) -> set[int]:
        """Dinic's max-flow from positive excess to negative. Return what the remaining excess can reach."""
        while True:
            depth = {n: 0 for n, amount in excess.items() if amount > 0}
            for node in (queue := list(depth)):
                for head, room in self.out[node].items():
                    if room and head not in depth:
                        depth[head] = depth[node] + 1
                        queue.append(head)
            if not any(excess.get(node, 0) < 0 for node in depth):
                return set(depth)
            ahead = {n: [head for head in self.out[n] if depth.get(head) == depth[n] + 1] for n in depth}
            for source in [node for node in depth if not depth[node]]:
                self._augment(source, excess, ahead)

    def _augment(self, source: int, excess: dict[int, int], ahead: dict[int, list[int]]) -> None:
        path = [source]
        while path and excess[source]:
            node = path[-1]
            if excess.get(node, 0) < 0:
                arcs = list(pairwise(path))
                amount = min(excess[source], -excess[node], *(self.out[u][v] for u, v in arcs))
                for u, v in arcs:
                    self.out[u][v] -= amount
                    self.out[v][u] += amount
                for end, change in ((source, -amount), (node, amount)):
                    excess[end] += change
                    self.load[end] += change
                path = [source]
            elif not ahead[node]:
                path.pop()
                if path:
                    ahead[path[-1]].pop()
            elif self.out[node][ahead[node][-1]]:
                path.append(ahead[node][-1])
            else:
                ahead[node].pop()
