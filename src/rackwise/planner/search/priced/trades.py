"""Trades between pairs of brokers, for the last few partitions.

Promise: every set stays legal, and each trade lowers the cost plus the charges that the caller sets on load.

Method: a change hands one replica, or only the lead of one partition, to another broker. A trade is one or two changes
between the same two brokers, so there are enough trades to land inside a narrow band. Each round pairs the brokers off,
scores all trades among the most promising changes of each pair, and makes the best of each.

Cost: a round takes a few passes over the rows that are traded, and scores a fixed number of trades.
"""

from typing import NamedTuple

import numpy as np

from rackwise.model.table import NONE, Bools, Floats, Ints, any_in_row
from rackwise.planner.replica_sets import columns_of
from rackwise.planner.search.priced.task import Task
from rackwise.planner.search.sampling import rank_in_group, scramble

_TRADES = 20_000  # scored in one round, over all pairs
_FEWEST_CHANGES, _MOST_CHANGES = 14, 64  # for one pair
_OFFERS, _OFFERS_PER_PAIR = 3000, 60  # slots looked at in one round
_FEWEST_PAIRS = 4
SLIVER = 1e-4  # of a share: a smaller miss is charged as this much, or no weight would make it worth a trade

State = tuple[Ints, Ints, float]  # the sets of the rows that are traded, the loads and the cost


class _Changes(NamedTuple):
    """One broker takes another's slot. If it is in the set already, the two change places, and so it leads."""

    rows: Ints
    slots: Ints  # the giver's place in the list
    givers: Ints
    takers: Ints
    is_swap: Bools

    def only(self, chosen: Ints | Bools) -> "_Changes":
        return _Changes(*(field[chosen] for field in self))  # type: ignore[arg-type]

    def charge(self, handed: Floats, prices: Floats) -> Floats:
        return np.asarray((handed * (prices[:, self.takers] - prices[:, self.givers])).sum(axis=0))


class Trades:
    def __init__(self, task: Task, sets: Ints, rows: Ints, cost: float) -> None:
        """Only these rows are traded, in `sets` itself, whose `cost` is then kept up to date."""
        self.task, self.sets, self.rows = task, sets, rows
        self.load, self.cost = task.load_of(sets), cost
        # Loads are whole numbers, so a little leeway keeps rounding from putting one on the wrong side of an edge.
        leeway = 0.01 / task.unit[:, None]
        self._low, self._high = task.edges[0] - leeway, task.edges[1] + leeway
        self.rounds, self.may_copy = 0, True
        which, self._slots = np.nonzero(sets[rows] != NONE)
        self._slot_rows = rows[which]
        self._chance = np.sqrt(task.scale[self._slot_rows]) + np.sqrt(task.scale[rows].mean()) / 4
        self._at_first = task.problem.origin[self._slot_rows, self._slots]

    def state(self) -> State:
        return self.sets[self.rows], self.load.copy(), self.cost

    def restore(self, state: State) -> None:
        self.sets[self.rows], self.load[:], self.cost = state

    def trade(self, prices: Floats, weights: Floats, urgent_only: bool = False) -> bool:
        """One round, which says whether it traded. Load is charged at `prices`, and `weights` more outside its band.

        If `urgent_only`, brokers that are inside their bands are mostly left out.
        """
        self.rounds += 1
        load = self.load / self.task.unit[:, None]
        pressure = weights * ((load > self._high).astype(np.float64) - (load < self._low))
        holders = self.sets[self._slot_rows, self._slots]
        firsts, seconds = self._pairs(holders, prices + pressure, np.asarray(pressure.any(axis=0)), urgent_only)
        changes = self._changes_between(holders, firsts, seconds)
        if not len(changes.rows):
            return False
        pair_of = np.zeros(self.task.brokers, np.int64)
        pair_of[firsts] = pair_of[seconds] = np.arange(len(firsts))
        pair = pair_of[changes.givers]
        forwards = changes.givers == firsts[pair]
        cost, handed = self._effects(changes)
        charged = cost + changes.charge(handed, prices)
        appeal = (charged + changes.charge(handed, pressure) * (self.rounds % 2)) / self.task.scale[changes.rows]
        table = self._shortlists(4 * pair + 2 * forwards + changes.is_swap, appeal, len(firsts))

        # A matrix for each pair, with a line for a trade's first change and a column for its second. One more entry
        # in each array answers for NONE, which is no change.
        penalty = np.zeros((*table.shape, table.shape[1]), np.float32)
        flows = np.pad(np.where(forwards, handed, -handed), ((0, 0), (0, 1)))[:, table].astype(np.float32)
        for flow, over, under, weight in zip(flows, *self._past_edges(load), weights, strict=True):
            moved = flow[:, :, None] + flow[:, None, :]
            _add_penalty(penalty, moved, over[firsts], under[firsts], weight[firsts])
            _add_penalty(penalty, moved, -under[seconds], -over[seconds], weight[seconds])
        costs = np.append(charged, 0)[table]
        made = _best(
            table, np.append(changes.rows, NONE), penalty - penalty[:, :1, :1] + (costs[:, :, None] + costs[:, None])
        )
        self._make(changes.only(made))
        self.cost += float(cost[made].sum())
        return bool(len(made))

    def _past_edges(self, load: Floats) -> tuple[Floats, Floats]:
        """How far each load is above the high edge of its band, and above the low edge."""
        over, under, least = load - self._high, load - self._low, np.minimum(SLIVER, (self._high - self._low) / 2)
        return np.where(over > 0, np.maximum(over, least), over), np.where(under < 0, np.minimum(under, -least), under)

    def _draws(self, count: int, salt: int) -> Floats:
        return scramble(np.arange(count) + (self.rounds << 32), salt)

    def _some_of(self, values: Ints, count: int, salt: int) -> Ints:
        return np.asarray(values[(self._draws(count, salt) * len(values)).astype(np.int64)])

    def _pairs(self, holders: Ints, slopes: Floats, outside: Bools, urgent_only: bool) -> tuple[Ints, Ints]:
        """Pairs of brokers, each broker once, from a sample of changes. Those that are outside a band choose first."""
        task, width = self.task, self.sets.shape[1]
        count = 150 + 6 * (int(outside.sum()) if urgent_only else task.brokers)
        slots, brokers = np.arange(len(holders)), np.arange(task.brokers)
        # In equal parts: from a broker that is outside, to one, to any broker, and to one that held the row.
        from_outside = slots[outside[holders]] if outside[holders].any() else slots
        picked = np.append(self._some_of(from_outside, count, 1), self._some_of(slots, 3 * count, 2))
        rows, takers = self._slot_rows[picked], self._some_of(brokers, 4 * count, 3)
        homes = task.problem.origin[rows, self._some_of(np.arange(width), 4 * count, 4)]
        takers[: count // 3], takers[3 * count :] = homes[: count // 3], homes[3 * count :]
        if outside.any():
            takers[count : 2 * count] = self._some_of(brokers[outside], count, 5)
        offers = self._legal(rows, self._slots[picked], takers)
        cost, handed = self._effects(offers)
        loss = (cost + offers.charge(handed, slopes)) / task.scale[offers.rows]
        urgent = outside[offers.givers] | outside[offers.takers]
        order = np.argsort(
            np.tanh(loss) * (self.rounds % 3 > 0) + self._draws(len(loss), 6) - 4 * urgent, kind="stable"
        )
        paired: set[int] = set()
        pairs: list[tuple[int, int]] = []
        for giver, taker, is_urgent in zip(
            *(each[order].tolist() for each in (offers.givers, offers.takers, urgent)), strict=True
        ):
            if urgent_only and not is_urgent and len(pairs) >= _FEWEST_PAIRS:
                break
            if giver not in paired and taker not in paired:
                paired.update((giver, taker))
                pairs.append((giver, taker))
        firsts, seconds = np.array(pairs, np.int64).reshape(-1, 2).T
        return firsts, seconds

    def _changes_between(self, holders: Ints, firsts: Ints, seconds: Ints) -> _Changes:
        """Of many, a sample, in which heavy rows and changed slots are likelier to be."""
        partner = np.full(self.task.brokers, NONE)
        partner[firsts], partner[seconds] = seconds, firsts
        slots = np.flatnonzero(partner[holders] != NONE)
        if (most := _OFFERS + _OFFERS_PER_PAIR * len(firsts)) < len(slots):
            chance = self._chance[slots] * (1 + (holders[slots] != self._at_first[slots]))
            slots = slots[self._draws(len(slots), 7) * chance.sum() < most * chance]
        return self._legal(self._slot_rows[slots], self._slots[slots], partner[holders[slots]])

    def _legal(self, rows: Ints, slots: Ints, takers: Ints) -> _Changes:
        task, problem = self.task, self.task.problem
        rows, slots, takers = (each[takers != NONE] for each in (rows, slots, takers))
        givers, columns = self.sets[rows, slots], columns_of(self.sets, rows)
        is_swap = np.logical_and.reduce([column != takers for column in columns])
        legal = ~is_swap & (slots == 0) & (givers != takers) & task.has_leaders
        if self.may_copy and problem.shapes:
            fits = problem.rules.permit_outsider(problem.shape[rows], columns, givers, takers)
            if task.closed.any():  # a band that is missed comes to outweigh any cost, so a cost would not do here
                is_home = any_in_row(problem.origin[rows] == takers[:, None])
                fits &= ~task.closed[takers] | is_home | (problem.size[rows] == 0)
            legal |= is_swap & fits & ~task.pinned[rows]
        if task.has_leaders:
            leading = np.flatnonzero(legal & (slots == 0))
            legal[leading] = task.may_lead(rows[leading], takers[leading])
        return _Changes(rows, slots, givers, takers, is_swap).only(legal)

    def _effects(self, changes: _Changes) -> tuple[Floats, Floats]:
        """What each change costs, and how much of each measure it hands over."""
        task, (rows, slots, givers, takers, is_swap) = self.task, changes
        cost = (task.cost_of_copies(rows, takers) - task.cost_of_copies(rows, givers)) * is_swap
        leader = task.problem.origin[rows, 0]
        cost += task.leader_cost * (slots == 0) * ((givers == leader).astype(np.float64) - (takers == leader))
        return cost, task.amounts[:, rows] * np.where(task.leader_only[:, None], slots == 0, is_swap)

    def _shortlists(self, group: Ints, appeal: Floats, pairs: int) -> Ints:
        """For each pair, NONE and then its most promising changes, with as many from each of its four groups."""
        width = int(np.clip(np.sqrt(_TRADES / pairs), _FEWEST_CHANGES, _MOST_CHANGES))
        noise, pair = 0.02 * 4.0 ** (self.rounds % 4) * self._draws(len(group), 8), group // 4
        order = np.argsort(group + 0.3 * np.arctan(appeal + noise), kind="stable")
        order = order[np.argsort(pair[order] * len(order) + rank_in_group(group[order]), kind="stable")]
        rank = rank_in_group(pair[order])
        order, rank = order[rank < width], rank[rank < width]
        table = np.full((pairs, int(rank.max()) + 2), NONE)
        table[pair[order], rank + 1] = order
        return table

    def _make(self, changes: _Changes) -> None:
        rows, before = changes.rows, self.sets[changes.rows]
        after = np.where(before == changes.takers[:, None], changes.givers[:, None], before)
        after[np.arange(len(rows)), changes.slots] = changes.takers
        self.sets[rows] = after
        self.load += self.task.load_of(after, rows) - self.task.load_of(before, rows)


def _best(table: Ints, rows: Ints, score: Floats) -> Ints:
    """The changes of each pair's best trade, if it gains. A row goes to the pair that gains most by it."""
    score[rows[table][:, :, None] == rows[table][:, None, :]] = np.inf
    score = score.reshape(len(table), -1)
    least = score.min(axis=1)
    pairs = np.argsort(least, kind="stable")[: np.count_nonzero(least < -1e-13)]
    chosen = table[pairs[:, None], np.column_stack(np.divmod(score.argmin(axis=1)[pairs], table.shape[1]))]
    repeated = np.ones(chosen.size, np.bool_)
    repeated[np.unique(rows[chosen], return_index=True)[1]] = False
    chosen = chosen[~any_in_row(repeated.reshape(-1, 2) & (chosen != NONE))]
    return np.asarray(chosen[chosen != NONE])


def _add_penalty(penalty: Floats, moved: Floats, least: Floats, most: Floats, weight: Floats) -> None:
    """For each pair, what it costs to move less than `least` or more than `most`.

    That is the distance and its square, so that what cannot be mended is at least shared.
    """
    least, most, weight = (np.asarray(each, penalty.dtype)[:, None, None] for each in (least, most, weight))
    miss = np.maximum(moved, least)
    np.minimum(miss, most, out=miss)
    miss -= moved
    np.abs(miss, out=miss)
    miss *= (miss + 1) * weight
    penalty += miss
