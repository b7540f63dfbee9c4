"""Each broker's fair share: its load in the evenest fractional assignment that the rules allow.

Promise: the shares are exact fractions where quotas nest. Quotas that cross are no flow: then the shares are those of
the racks alone or of the policy alone, whichever are less even, and so nearer the truth.

Method: partitions of one shape are alike, so the flow network has a node for each quota of each shape and one for each
broker. Start from any legal assignment. A max-flow takes load from the brokers above the mean to those below it. If
some stay above, they and all they can reach keep their load for good, and each side is solved again on its own.

Cost: it depends on the number of shapes and brokers, not of partitions.
"""

from collections.abc import Mapping, Sequence
from fractions import Fraction
from itertools import pairwise

from rackwise.model.shape import Quota, Shape
from rackwise.policy.sets import cheapest


def fair_shares(
    shapes: Mapping[Shape, int], fixed: Mapping[int, int], weights: Mapping[int, int] | None = None
) -> dict[int, Fraction]:
    """The share of each broker id in `fixed`, which is load that cannot move and counts towards it.

    `shapes` gives each shape's partitions, or their bytes. With `weights`, shares follow them as far as they can.
    """
    found = [_shares(shapes, fixed, weights, reverse=False)]
    if not all(shape.nested for shape in shapes):
        found.append(_shares(shapes, fixed, weights, reverse=True))
    return max(found, key=lambda shares: sum(n * n / (weights[b] if weights else 1) for b, n in shares.items()))


def _shares(
    shapes: Mapping[Shape, int], fixed: Mapping[int, int], weights: Mapping[int, int] | None, reverse: bool
) -> dict[int, Fraction]:
    brokers = list(fixed)
    flow = _Flow([fixed[b] for b in brokers])
    for shape, amount in shapes.items():
        flow.add(shape, _nested_quotas(shape, reverse), amount, {b: n for n, b in enumerate(brokers)})
    weight = [weights[b] if weights else 1 for b in brokers]
    shares: dict[int, Fraction] = {}
    pending = [set(range(len(flow.arcs_from)))]
    while pending:
        nodes = pending.pop()
        group = [n for n in nodes if n < len(brokers)]
        if not group:
            continue
        level = Fraction(sum(flow.load[n] for n in group), sum(weight[n] for n in group))
        flow.rescale(nodes, level.denominator)
        if stuck := flow.drain({n: flow.load[n] - level.numerator * weight[n] for n in group}):
            pending += [stuck, nodes - stuck]
        else:
            shares |= {brokers[n]: Fraction(flow.load[n], flow.scale[n]) for n in group}
    return shares


def _nested_quotas(shape: Shape, reverse: bool) -> list[Quota]:
    """The whole set as a quota, then those that nest, largest first.

    Of two that cross, the earlier is kept, or with `reverse` the later.
    """
    kept: list[Quota] = []
    for quota in reversed(shape.quotas) if reverse else shape.quotas:
        new = quota.brokers
        if all(new <= other.brokers or other.brokers <= new or new.isdisjoint(other.brokers) for other in kept):
            kept.append(quota)
    return [Quota(shape.allowed, shape.factor, shape.factor), *sorted(kept, key=lambda quota: -len(quota.brokers))]


class _Flow:
    """A residual network in whole numbers. Brokers are its first nodes; an arc from one takes load off it."""

    def __init__(self, load: Sequence[int]) -> None:
        self.load = list(load)
        self.scale = [1] * len(load)  # what each load has been multiplied by
        self.arcs_from: list[dict[int, int]] = [{} for _ in load]  # for each node, the room on its arc to each other

    def add(self, shape: Shape, quotas: Sequence[Quota], amount: int, node_of: Mapping[int, int]) -> None:
        """Add a node for each quota, and put `amount` on each broker of some legal set."""
        chosen = set(cheapest(shape, dict.fromkeys(shape.allowed, 0)) or ())
        parent: dict[int, int] = {}
        for quota in quotas:
            node, held = len(self.arcs_from), len(quota.brokers & chosen)
            self.arcs_from.append({})
            if (above := parent.get(min(quota.brokers, default=-1))) is not None:
                self.arcs_from[above][node] = (quota.most - held) * amount
                self.arcs_from[node][above] = (held - quota.least) * amount
            parent |= dict.fromkeys(quota.brokers, node)
        for b, above in parent.items():
            held = amount if b in chosen else 0
            self.arcs_from[above][node_of[b]], self.arcs_from[node_of[b]][above] = amount - held, held
            self.load[node_of[b]] += held

    def rescale(self, nodes: set[int], factor: int) -> None:
        """Multiply the loads and arcs of these nodes, to keep them whole, and drop their arcs to other nodes."""
        for node in nodes:
            self.arcs_from[node] = {head: room * factor for head, room in self.arcs_from[node].items() if head in nodes}
            if node < len(self.load):
                self.load[node] *= factor
                self.scale[node] *= factor

    def drain(self, excess: dict[int, int]) -> set[int]:
        """Dinic's max-flow from positive excess to negative. Return what the remaining excess can reach."""
        while True:
            depth = {n: 0 for n, amount in excess.items() if amount > 0}
            for node in (queue := list(depth)):
                for head, room in self.arcs_from[node].items():
                    if room and head not in depth:
                        depth[head] = depth[node] + 1
                        queue.append(head)
            if not any(excess.get(node, 0) < 0 for node in depth):
                return set(depth)
            ahead = {n: [head for head in self.arcs_from[n] if depth.get(head) == depth[n] + 1] for n in depth}
            for source in [node for node in depth if not depth[node]]:
                self._augment(source, excess, ahead)

    def _augment(self, source: int, excess: dict[int, int], ahead: dict[int, list[int]]) -> None:
        """Send the source's excess along arcs that lead one layer `ahead`, until it is gone or cut off."""
        path = [source]
        while path and excess[source]:
            node = path[-1]
            if excess.get(node, 0) < 0:
                arcs = list(pairwise(path))
                amount = min(excess[source], -excess[node], *(self.arcs_from[u][v] for u, v in arcs))
                for u, v in arcs:
                    self.arcs_from[u][v] -= amount
                    self.arcs_from[v][u] += amount
                for end, change in ((source, -amount), (node, amount)):
                    excess[end] += change
                    self.load[end] += change
                path = [source]
            elif not ahead[node]:
                path.pop()
                if path:
                    ahead[path[-1]].pop()
            elif self.arcs_from[node][ahead[node][-1]]:
                path.append(ahead[node][-1])
            else:
                ahead[node].pop()
