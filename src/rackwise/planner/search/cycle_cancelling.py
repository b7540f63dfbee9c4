"""`--smallest-first`: among the plans with the fewest moves, the one that copies the fewest bytes.

Promise: the moves never rise and no count leaves its band, so the search may stop at any point.

Method: a copy costs its size, plus more than any saving in bytes could repay. The plan is then a min-cost flow, and is
the best there is once the graph of brokers has no cycle of negative cost. A cycle is a round of swaps, perhaps through
one more node, the hub, that stands for the slack in the bands. Cycles are cancelled in bulk, those that save most
first. When none is left, the distances in that graph are prices that prove the bound on bytes.

Cost: it stops after a fixed amount of work, which only a very large cluster reaches.
"""

from itertools import pairwise
from typing import NamedTuple

import numpy as np

from rackwise.model.table import Bools, Ints
from rackwise.planner.measures import Bands
from rackwise.planner.search.assignment import Assignment
from rackwise.planner.search.paths import NO_EDGE, ShortestPaths, negative_cycles

_WORK = 6_000_000  # slots looked at, with `_OVERHEAD` more for each broker on a cycle
_OVERHEAD = 1500
_PRECISION = 30  # bits of a size that count, so that sums of costs fit in 64


class BytePrices(NamedTuple):
    """Costs and prices are in units of `2**shift` bytes."""

    discount: Ints  # for each broker
    copy_cost: Ints  # for each row: its size, and what a move is worth
    shift: int


def copy_fewest_bytes(assignment: Assignment, counts: Bands, avoided: Bools | None = None) -> BytePrices | None:
    """Improve a shortest plan in place, within these bands. Return prices for the bound, if the search got that far.

    A copy in a row that is `avoided` counts for less than another move, and for more than any bytes.
    """
    hub = assignment.brokers
    bits = _PRECISION if avoided is None else _PRECISION - (hub + 2).bit_length()
    shift = max(0, int(assignment.size.max(initial=0)).bit_length() - bits)
    size, prices = assignment.size >> shift, None
    copy_cost = size + ((hub + 1) * (1 if avoided is None else hub + 2 + avoided) << bits)
    cost = np.full((hub + 1, hub + 1), NO_EDGE)
    failed = np.zeros(cost.shape, np.bool_)  # an edge of each cycle that looked negative and saved nothing
    stale, work = list(range(hub)), _WORK
    toll = int(size.max(initial=0))  # charged on every edge, to hide the cycles that save little
    while work > 0:
        for broker in stale:
            cost[broker, :hub] = assignment.cheapest_swaps(broker, copy_cost)
        cost[hub, :hub] = np.where(assignment.count > counts.low, 0, NO_EDGE)
        cost[:hub, hub] = np.where(assignment.count < counts.high, 0, NO_EDGE)
        edges = np.where(failed, NO_EDGE, cost + toll)
        if cycles := negative_cycles(edges):
            for cycle in cycles:
                if not _cancel(assignment, cycle, copy_cost, counts) and set(cycle) <= {*stale, hub}:
                    failed[cycle[0], cycle[1]] = True
            stale = [broker for cycle in cycles for broker in cycle[1:] if broker != hub]
            work -= sum(len(assignment.slots[broker]) + _OVERHEAD for broker in stale)
            continue
        paths = ShortestPaths(edges.__getitem__, hub + 1, starts=np.arange(hub + 1))
        paths.finish()
        prices = BytePrices(paths.distance[:hub] - paths.distance[hub], copy_cost, shift)
        if toll:
            stale, toll = [], toll // 4
            failed[:] = False
        elif len(stale) < hub:
            stale = list(range(hub))  # a swap also changes what the partition's other brokers can offer
        else:
            break
    return prices


def _cancel(assignment: Assignment, cycle: list[int], copy_cost: Ints, counts: Bands) -> bool:
    """Go round the cycle as many times as saves something, and say whether it did."""

    def cheapest_first(giver: int, taker: int) -> tuple[Ints, Ints]:
        slots, moves = assignment.swaps(giver, taker)
        costs = moves * copy_cost[assignment.rows(slots)]
        order = np.argsort(costs, kind="stable")
        return slots[order], costs[order]

    hub, edges = assignment.brokers, list(pairwise(cycle))
    swaps = [edge for edge in edges if hub not in edge]
    offers = [cheapest_first(*edge)[1] for edge in swaps]
    can_lose = [assignment.count[head] - counts.low[head] for tail, head in edges if tail == hub]
    can_gain = [counts.high[tail] - assignment.count[tail] for tail, head in edges if head == hub]
    most = min([*map(len, offers), *can_lose, *can_gain])
    worthwhile = int((np.sum([costs[:most] for costs in offers], axis=0) < 0).sum())
    # Two edges may want the same partition, so each is costed again as it is taken. If that fails, go round once.
    for times in sorted({worthwhile, min(worthwhile, 1)} - {0}, reverse=True):
        checkpoint, total = assignment.checkpoint(), 0
        for edge in swaps:
            slots, costs = cheapest_first(*edge)
            if len(slots) < times:
                break
            assignment.move(slots[:times], *edge)
            total += int(costs[:times].sum())
        else:
            if total < 0:
                return True
        assignment.undo(checkpoint)
    return False
