"""The two exact searches for counts, of replicas or of leaders: into bands at the least cost, and evenest at no cost.

Promise: both are exact where a partition's legal sets are those of a flow, as they are unless a policy's labels cut
across racks. Elsewhere they end after a bounded effort, with legal sets.

Method: `move_into_bands` solves a min-cost flow by its dual. Every partition always has its cheapest legal set,
counting each broker's price as a discount. A broker with a positive price belongs at the bottom of its band, one with a
negative price at the top, and any other anywhere inside. Load is routed over the swaps that keep all this true. When
load that must go cannot, the prices of the brokers that it can reach fall by one, and the other way round for a broker
that cannot be filled. When every broker is where its price puts it, no plan costs less, and the prices prove it.

`make_evenest` routes load from above a level to below it. What is still above, with all that it can reach, will never
give to the rest, so the two parts are evened separately. This gives the least sum of squares.

Cost: the graph has a node for each broker, not for each partition. Each change of prices, and each level, takes a few
passes over the replicas.
"""

from collections.abc import Callable

import numpy as np

from rackwise.model.table import Bools, Ints
from rackwise.planner.measures import Bands
from rackwise.planner.search.routing import Network, Router

_PATIENCE = 6  # rounds that move load without leaving less of it out of place


def move_into_bands(network: Network, bands: Bands, strict: bool = False, give_up: bool = False) -> Ints:
    """Return the prices. A band that cannot be reached is widened, or with `give_up` ends the search.

    If `strict`, the swaps that the network's tie-break dislikes are made only when no others will do.
    """
    router, load = Router(network, strict), network.load
    everyone, prices = np.ones(len(load), np.bool_), router.prices
    low, high = bands.low.copy(), bands.high.copy()
    for _ in range(4 * len(load) + 8):
        priced = Bands(np.where(prices < 0, high, low), bands.share, np.where(prices > 0, low, high))
        _route_into(router, priced)
        over, under = np.maximum(load - priced.high, 0), np.maximum(priced.low - load, 0)
        if not over.any() and not under.any():
            break
        filling = under.sum() > over.sum()
        step = 1 if filling else -1
        group = router.reachable(under > 0, backwards=True) if filling else router.reachable(over > 0)
        if (prices[group] * step > 0).all() and _nothing_can_leave(network, ~group if filling else group):
            if give_up:
                break
            if filling:
                low[group] = np.minimum(low, load)[group]
            else:
                high[group] = np.maximum(high, load)[group]
        else:
            prices[group] += step
        router.restart(everyone)
    return prices


def _route_into(router: Router, bands: Bands) -> None:
    """First from above a band to below one, which mends two brokers; then towards the shares; then anywhere."""
    load, low, high = router.network.load, bands.low, bands.high
    share = np.clip(bands.share, low, high)

    def attempt() -> bool:
        moved = False
        for keep, fill in ((high, low), (share, low), (low, low), (high, share), (high, high)):
            moved |= router.route(load - keep, fill - load)
        return moved

    _repeat_until_stuck(router, attempt, lambda: int(bands.miss(load).sum()))


def _repeat_until_stuck(router: Router, attempt: Callable[[], bool], out_of_place: Callable[[], int]) -> None:
    """Try until no load is out of place, or until the exact capacities show that no more can move."""
    least, patience = out_of_place(), _PATIENCE
    while least and patience and router.look_harder():
        if not attempt():
            continue
        if (now := out_of_place()) < least:
            least, patience = now, _PATIENCE
        elif router.strict:
            router.strict = False
        else:
            patience -= 1


def _nothing_can_leave(network: Network, group: Bools) -> bool:
    """Whether no swap at all, at any cost, takes load out of the group."""
    prices = np.where(group, 0, 2)  # a gap that admits every swap
    return not any(network.capacities(giver, prices, True)[~group].any() for giver in np.flatnonzero(group).tolist())


def make_evenest(network: Network, brokers: Bools, strict: bool = False) -> list[Bools]:
    """Return groups whose loads differ by one at most, and between which any swap would be less even."""
    router, load = Router(network, strict), network.load
    pending, groups = [brokers] if brokers.any() else [], []
    while pending:
        group = pending.pop()
        least, mean = int(load[group].min()), int(load[group].sum()) // int(group.sum())
        if load[group].max() - least <= 1:
            groups.append(group)
            continue
        above = _route_to_level(router, group, mean if least < mean else mean + 1)
        if above.any() and (group & ~above).any():
            pending += [above, group & ~above]
        elif load[group].min() > least or not above.any():
            pending.append(group)
        else:
            groups.append(group)
    return groups


def make_evenest_by_weight(network: Network, brokers: Bools, weight: Ints, strict: bool = False) -> None:
    """The least sum of squared loads, each divided by its broker's weight. In place of a level, each has a target."""
    if not brokers.any() or not np.ptp(weight[brokers]):
        make_evenest(network, brokers, strict)
        return
    router, load, pending = Router(network, strict), network.load, [brokers]
    while pending:
        group, target = pending.pop(), load.copy()
        target[group] = _apportioned(int(load[group].sum()), weight[group])
        above = _route_to_targets(router, group, target)
        if above.any() and (group & ~above).any():
            pending += [above, group & ~above]


def _apportioned(total: int, weight: Ints) -> Ints:
    """The whole numbers with this total that are evenest for these weights, by the method of Sainte-Laguë."""
    parts = np.maximum(total * weight // weight.sum() - len(weight) * weight // weight.sum() - 1, 0)
    for _ in range(total - int(parts.sum())):
        parts[((2 * parts + 1) / weight).argmin()] += 1
    return np.asarray(parts)


def _route_to_targets(router: Router, group: Bools, target: Ints) -> Bools:
    """Return the brokers that cannot be brought down to their targets, with all that they reach."""
    load = router.network.load
    router.restart(group)
    _repeat_until_stuck(
        router, lambda: router.route(load - target, target - load), lambda: int(np.abs(load - target)[group].sum())
    )
    return router.reachable(group & (load > target))


def _route_to_level(router: Router, group: Bools, level: int) -> Bools:
    """Return the brokers that cannot be brought down to the level, with all that they reach."""
    load = router.network.load

    def out_of_place() -> int:
        gaps = load[group] - level
        return min(int(gaps[gaps > 0].sum()), -int(gaps[gaps < 0].sum()))

    router.restart(group)
    _repeat_until_stuck(router, lambda: router.route(load - level, level - load), out_of_place)
    above = group & (load > level)
    return group if above.any() and load[group].min() >= level else router.reachable(above)
