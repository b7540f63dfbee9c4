"""Let the replicas that leave a broker be those on its fullest disks.

The search for brokers knows nothing of disks, so it takes replicas from all alike. Each that it takes from a disk with
too little would have to be made up for by a copy from one with too much.

Promise: the sets stay legal, with the same number of moves and the same leaders. No broker gets farther from a band, or
passes its ceiling.

Method: such a replica stays after all, and one of nearly its size goes in its place, from a disk with too much.

Cost: for each broker that sheds replicas, a sort of its own, and a few candidates for each that leaves.
"""

from collections.abc import Sequence

import numpy as np

from rackwise.model.request import Goal
from rackwise.model.table import NONE, Ints
from rackwise.planner.log_dirs.layout import flagged
from rackwise.planner.log_dirs.shares import disk_bands
from rackwise.planner.problem import Problem
from rackwise.planner.replica_sets import columns_of, not_in, per_broker
from rackwise.planner.search.assignment import slots_by_broker
from rackwise.planner.search.priced.task import Load

_OFFSETS = np.array([0, *(sign * n for n in range(1, 12) for sign in (-1, 1))])  # of candidates, in order of size


def exchanged(problem: Problem, sets: Ints, loads: Sequence[Load]) -> Ints:
    """`loads` are the measures, and the ceilings, that must get no worse."""
    layout, origin, brokers = problem.layout, problem.origin, len(problem.index)
    leaves = not_in(origin, sets)
    kept = per_broker(np.where(leaves, NONE, problem.origin_disks), len(layout.members), problem.size)
    to_come = per_broker(np.where(not_in(sets, origin), sets, NONE), brokers, problem.size)
    if Goal.LOG_DIRS in problem.goals:
        held = np.where(layout.stays, layout.logs_before, 0)
        net_gain = to_come + per_broker(layout.broker[:, None], brokers, kept - held)
        surplus = kept - disk_bands(problem, layout.logs_before, net_gain).share
    else:
        surplus = np.where(layout.stays, -layout.logs_before, kept)
    exchange = _Exchange(problem, sets, [load for load in loads if not load.leader_only], surplus)
    free = (problem.movable & ~problem.illegal & (problem.size > 0))[:, None]
    returning = leaves & free & flagged(surplus < 0, problem.origin_disks)
    going = ~leaves & free & ~problem.fragile[:, None] & flagged(surplus > 0, problem.origin_disks)
    both = (slots_by_broker(np.where(slots, origin, NONE), brokers) for slots in (returning, going))
    for giver, (leavers, stayers) in enumerate(zip(*both, strict=True)):
        if len(leavers) and len(stayers):
            exchange.among(giver, leavers, stayers)
    return exchange.sets


class _Exchange:
    def __init__(self, problem: Problem, sets: Ints, loads: Sequence[Load], surplus: Ints) -> None:
        self._problem, self._loads, self._surplus, self.sets = problem, loads, surplus.tolist(), sets.copy()
        self._carried = [load.on_brokers(sets).tolist() for load in loads]
        self._edges = [(load.bands.low.tolist(), load.bands.high.tolist()) for load in loads]
        self._first_column = int(Goal.TRAFFIC in problem.goals)  # where the search has chosen the leaders

    def among(self, giver: int, leavers: Ints, stayers: Ints) -> None:
        """Both are slots of the origin."""
        problem, width, surplus = self._problem, self.sets.shape[1], self._surplus
        leavers, stayers = (s[np.argsort(problem.size[s // width], kind="stable")] for s in (leavers, stayers))
        stayers = stayers[(self.sets[stayers // width, self._first_column :] == giver).any(axis=1)]
        column = self._column_of_taker(giver, leavers // width)
        leavers, column = leavers[column != NONE][::-1], column[column != NONE][::-1]
        if not len(stayers):
            return
        rows, takers = leavers // width, self.sets[leavers // width, column]
        nearest = np.searchsorted(problem.size[stayers // width], problem.size[rows])
        offered = stayers[np.clip(nearest[:, None] + _OFFSETS, 0, len(stayers) - 1)]
        others = offered // width
        legal = problem.rules.permit(problem.shape[others], columns_of(self.sets, others), giver, takers[:, None])
        for home in columns_of(problem.origin, others):
            legal &= home != takers[:, None]
        to_disks, from_disks = problem.origin_disks.flat[leavers].tolist(), problem.origin_disks.flat[offered]
        taken: set[int] = set()
        for n, (row, taker, size) in enumerate(
            zip(*(each.tolist() for each in (rows, takers, problem.size[rows])), strict=True)
        ):
            if -surplus[to_disks[n]] < size / 2:
                continue
            for other, disk in zip(others[n][legal[n]].tolist(), from_disks[n][legal[n]].tolist(), strict=True):
                if other not in taken and surplus[disk] > size / 2 and self._shift(giver, taker, other, row):
                    taken.add(other)
                    self.sets[row, column[n]] = giver
                    self.sets[other, self.sets[other].tolist().index(giver)] = taker
                    surplus[to_disks[n]] += size
                    surplus[disk] -= int(problem.size[other])
                    break

    def _column_of_taker(self, giver: int, rows: Ints) -> Ints:
        """For each of these rows, a copy whose place the giver could take again, or NONE."""
        problem, sets = self._problem, self.sets[rows]
        able = not_in(sets, problem.origin[rows]) & problem.rules.permit(
            problem.shape[rows, None], columns_of(self.sets, rows[:, None]), sets, giver
        )
        able[:, : self._first_column] = False
        return np.where(able.any(axis=1), able.argmax(axis=1), NONE)

    def _shift(self, giver: int, taker: int, going: int, returning: int) -> bool:
        """Count one row as going in the place of another, unless that takes either broker away from a band."""
        changes = [int(load.amount[going] - load.amount[returning]) for load in self._loads]
        for change, carried, (low, high) in zip(changes, self._carried, self._edges, strict=True):
            gains, loses = (taker, giver) if change > 0 else (giver, taker)
            if change and (carried[gains] + abs(change) > high[gains] or carried[loses] - abs(change) < low[loses]):
                return False
        for change, carried in zip(changes, self._carried, strict=True):
            carried[giver] -= change
            carried[taker] += change
        return True
