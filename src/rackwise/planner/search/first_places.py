"""Even leaders without reordering: choose which new replicas are the ones that stand first.

Promise: replica counts stay as even as they were, and every step lowers the sum of squared leader counts, each divided
by its broker's weight. The search is greedy, not exact.

Method: a new replica that stands first, on a broker that leads much, trades with one that follows, on a broker that
leads little. A round ranks the first kind by what giving it up would gain and the second by what leading would cost,
and pairs them off while there is a gain. A first place is also handed over with nothing in return, where the two
brokers' replica counts merely change places.

Cost: two sorts of the new replicas in each round. Rounds are few, since each one trades in bulk.
"""

import numpy as np

from rackwise.model.table import Bools, Floats, Ints
from rackwise.planner.search.sampling import rank_in_group, scramble
from rackwise.planner.search.trades import Trades, first_to_name

_ROUNDS = 200
_PATIENCE = 16  # rounds that find nothing


def even_first_places(trades: Trades, leaders: Ints, replicas: Ints, eligible: Bools, weight: Ints) -> None:
    """`leaders` and `replicas` count each broker's, in the traded sets and any others. They are kept up to date."""
    firsts, patience = trades.slots[trades.slots % trades.width == 0], _PATIENCE
    followers = trades.slots[trades.slots % trades.width != 0]
    for salt in range(_ROUNDS):
        giving, taking = (slots[eligible[trades.holders(slots)]] for slots in (firsts, followers))
        if not len(giving):
            return
        if patience < _PATIENCE - 1:  # the best pairs may be barred, so let others meet
            giving, taking = (slots[scramble(slots, _ROUNDS + salt) < 0.7] for slots in (giving, taking))
        before = trades.holders(firsts)
        if salt % 4 == 3:
            made = trades.make(*_handed_over(trades, giving, leaders, replicas, eligible, weight, salt))
        else:
            made = trades.make(*trades.between(*_paired(trades, giving, taking, leaders, weight, salt)))
        gained = np.bincount(trades.holders(firsts), minlength=len(weight)) - np.bincount(before, minlength=len(weight))
        leaders += gained
        if salt % 4 == 3:
            replicas += gained
        if not (patience := _PATIENCE if made else patience - 1):
            return


def _paired(trades: Trades, giving: Ints, taking: Ints, leaders: Ints, weight: Ints, salt: int) -> tuple[Ints, Ints]:
    """Most rounds pair within cells, where trades are likely to be legal."""
    cell = trades.rules.cell if salt % 4 != 2 else np.zeros_like(trades.rules.cell)
    if not len(giving) or not len(taking):
        return giving[:0], taking[:0]
    highest, lowest = np.zeros(len(cell)), np.full(len(cell), np.inf)  # for each cell
    givers, takers = (np.flatnonzero(np.bincount(trades.holders(slots))) for slots in (giving, taking))
    np.maximum.at(highest, cell[givers], ((2 * leaders - 1) / weight)[givers])
    np.minimum.at(lowest, cell[takers], ((2 * leaders + 1) / weight)[takers])
    giving, gain, giving_key = _ranked(trades, giving, 1 - 2 * leaders, weight, -lowest[cell], cell, salt)
    taking, cost, taking_key = _ranked(trades, taking, 1 + 2 * leaders, weight, highest[cell], cell, salt)
    _, one, other = np.intersect1d(giving_key, taking_key, assume_unique=True, return_indices=True)
    worthwhile = gain[one] + cost[other] < 0
    return giving[one[worthwhile]], taking[other[worthwhile]]


def _ranked(
    trades: Trades, slots: Ints, first_step: Ints, weight: Ints, limit: Floats, cell: Ints, salt: int
) -> tuple[Ints, Floats, Ints]:
    """The slots that would add less than their broker's limit to the sum of squares, if each broker's went in turn.

    With them comes what each adds, and a key made of its cell and its rank there, the cheapest first.
    """
    slots = slots[(first_step / weight < limit)[trades.holders(slots)]]
    slots = slots[np.argsort(trades.holders(slots) + scramble(slots, salt), kind="stable")]
    holders = trades.holders(slots)
    added = (first_step[holders] + 2 * rank_in_group(holders)) / weight[holders]
    order = np.flatnonzero(added < limit[holders])
    order = order[np.lexsort((scramble(slots[order], salt + 1), added[order], cell[holders[order]]))]
    cells = cell[holders[order]]
    return slots[order], added[order], rank_in_group(cells) * len(cell) + cells


def _handed_over(
    trades: Trades, giving: Ints, leaders: Ints, replicas: Ints, eligible: Bools, weight: Ints, salt: int
) -> tuple[Ints, Ints]:
    """Swaps of one first place each, with no broker in two of them."""
    giving = giving[np.argsort(scramble(giving, salt), kind="stable")]
    givers, first = np.unique(trades.holders(giving), return_index=True)

    def added(load: Ints) -> Floats:
        return np.asarray((2 * load + 1) / weight - ((2 * load - 1) / weight)[givers, None])

    which, takers = np.nonzero(eligible & (added(replicas) == 0) & (added(leaders) < 0))
    order = np.argsort(
        added(leaders)[which, takers] + scramble(which * len(weight) + takers, salt) / 1e6, kind="stable"
    )
    slots, takers = trades.permitted(giving[first[which[order]], None], takers[order, None])
    apart = first_to_name(np.hstack([trades.holders(slots), takers]))
    return slots[apart], takers[apart]
