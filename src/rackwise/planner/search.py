"""The two exact searches over brokers: into bands at the least cost, and as even as can be at no cost.

`into_bands` solves a min-cost flow by its dual. Every partition always has its cheapest legal set, counting each
broker's price as a discount. A broker with a positive price belongs at the bottom of its band, one with a negative
price at the top, and any other anywhere inside. Load is routed over the swaps that keep all this true. When load that
must go cannot, the brokers that it can reach are made cheaper by one, and the other way round for a broker that cannot
be filled. When every broker is where its price puts it, no plan costs less, and the prices prove it.

`evenest` routes load from above a level to below it. What is still above, with all that it can reach, will never give
to the rest, so the two parts are evened separately. This gives the least sum of squares.

Both are exact where a partition's legal sets are those of a flow. Elsewhere they end after a bounded effort.
"""

from collections.abc import Callable

import numpy as np

from rackwise.model.table import Bools, Ints
from rackwise.planner.routing import Network, Router
from rackwise.planner.shares import Target

_PATIENCE = 6  # rounds that move load without leaving less of it out of place


def into_bands(network: Network, target: Target, choosy: bool = False, give_up: bool = False) -> Ints:
    """Return the prices. A band that cannot be reached is widened, or with `give_up` ends the search."""
    router, load = Router(network, choosy), network.load
    everyone = np.ones(len(load), np.bool_)
    low, high = target.low.copy(), target.high.copy()
    for _ in range(4 * len(load) + 8):
        price = router.price
        here = Target(np.where(price < 0, high, low), target.share, np.where(price > 0, low, high))
        _settle(router, here)
        over, under = np.maximum(load - here.high, 0), np.maximum(here.low - load, 0)
        if not over.any() and not under.any():
            break
        step = 1 if under.sum() > over.sum() else -1
        group = router.reach(under > 0, backwards=True) if step > 0 else router.reach(over > 0)
        if (price[group] * step > 0).all() and _sealed(network, ~group if step > 0 else group):
            if give_up:
                break
            if step > 0:
                low[group] = np.minimum(low, load)[group]
            else:
                high[group] = np.maximum(high, load)[group]
        else:
            price[group] += step
        router.restart(everyone)
    return router.price


def _settle(router: Router, target: Target) -> None:
    """First from above a band to below one, which mends two brokers; then towards the shares; then anywhere."""
    load, (low, _, high) = router.network.load, target
    share = np.clip(target.share, low, high)

    def attempt() -> bool:
        moved = router.route(load - high, low - load)
        for keep in (share, low):
            moved |= router.route(load - keep, low - load)
        for fill in (share, high):
            moved |= router.route(load - high, fill - load)
        return moved

    _persist(router, attempt, lambda: int(target.miss(load).sum()))


def _persist(router: Router, attempt: Callable[[], bool], left: Callable[[], int]) -> None:
    """Try until nothing is left to do, or until the exact edges show that nothing more can be done."""
    least, patience = left(), _PATIENCE
    while least and patience and router.sharpen():
        if not attempt():
            continue
        if (now := left()) < least:
            least, patience = now, _PATIENCE
        elif router.choosy:
            router.choosy = False
        else:
            patience -= 1


def _sealed(network: Network, group: Bools) -> bool:
    """Whether no swap at all, at any cost, takes load out of the group."""
    price = np.where(group, 0, 2)
    return not any(network.edges(giver, price, True)[~group].any() for giver in np.flatnonzero(group).tolist())


def evenest(network: Network, brokers: Bools, choosy: bool = False) -> list[Bools]:
    """Return groups whose loads differ by one at most, and between which any swap would be less even."""
    router, load = Router(network, choosy), network.load
    pending, groups = [brokers] if brokers.any() else [], []
    while pending:
        group = pending.pop()
        least, mean = int(load[group].min()), int(load[group].sum()) // int(group.sum())
        if load[group].max() - least <= 1:
            groups.append(group)
            continue
        above = _level(router, group, mean if least < mean else mean + 1)
        if above.any() and (group & ~above).any():
            pending += [above, group & ~above]
        else:
            (pending if load[group].min() > least or not above.any() else groups).append(group)
    return groups


def _level(router: Router, group: Bools, level: int) -> Bools:
    """Route towards a level, and return the brokers that cannot be brought down to it, with all that they reach."""
    load = router.network.load

    def left() -> int:
        gaps = load[group] - level
        return min(int(gaps[gaps > 0].sum()), -int(gaps[gaps < 0].sum()))

    router.restart(group)
    _persist(router, lambda: router.route(load - level, level - load), left)
    above = group & (load > level)
    return group if above.any() and load[group].min() >= level else router.reach(above)
