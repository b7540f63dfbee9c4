"""What `--max-bytes` leaves for copies between log dirs, once the moves between brokers are paid for.

Promise: the budget is kept. Drains come first, and a partition is drained whole or not at all.

Method: a copy for balance is worth the difference in fill between its two disks, after the larger copies between them.
The choice is greedy, not exact.

Cost: a sort of the copies, and two loops over them.
"""

import numpy as np

from rackwise.model.table import NONE, Bools, Ints
from rackwise.planner.log_dirs.layout import UNLIMITED, flagged
from rackwise.planner.log_dirs.placing import Places
from rackwise.planner.problem import Problem
from rackwise.planner.replica_sets import not_in


def bytes_left(problem: Problem, sets: Ints) -> int:
    if problem.request.max_bytes is None:
        return UNLIMITED
    return problem.request.max_bytes - int(not_in(sets, problem.origin).sum(axis=1) @ problem.size)


def drains_left_out(problem: Problem, sets: Ints) -> Bools:
    """For each row: its drained replicas must wait. The largest go first."""
    left_out, left = np.zeros(len(sets), np.bool_), bytes_left(problem, sets)
    if problem.request.max_bytes is not None:
        cost = drained_in_place(problem, sets) * problem.size
        for row in np.argsort(-cost, kind="stable")[: np.count_nonzero(cost)].tolist():
            if cost[row] <= left:
                left -= int(cost[row])
            else:
                left_out[row] = True
    return left_out


def drained_in_place(problem: Problem, sets: Ints) -> Ints:
    """For each row, how many drained replicas these sets keep on their brokers, to be copied there."""
    if not problem.removed_dirs:
        return np.zeros(len(sets), np.int64)
    can_stay = ~flagged(problem.layout.cannot_copy | ~problem.available, problem.origin)
    return np.asarray((problem.drained & can_stay & ~not_in(problem.origin, sets)).sum(axis=1))


def copies_left_out(problem: Problem, places: Places, evened: Ints) -> Ints:
    """The slots that `evened` gives another disk than `places` does, and that must wait."""
    slots = np.flatnonzero(evened != places.disk)
    if problem.request.max_bytes is None:
        return slots[:0]
    left = problem.request.max_bytes - int(places.arrives.sum(axis=1) @ problem.size)
    if places.size_of(slots[places.home.flat[slots] != NONE]).sum() <= left:
        return slots[:0]
    slots = slots[np.argsort(-places.size_of(slots), kind="stable")]
    columns = places.size_of(slots), places.disk.flat[slots], evened.flat[slots], places.arrives.flat[slots]
    copies = list(zip(*(each.tolist() for each in columns), strict=True))
    fill, worth = _Fill(problem, places), []
    for size, giver, taker, _ in copies:
        worth.append(fill.gap(giver, taker))
        fill.move(size, giver, taker)
    fill, room, waits = _Fill(problem, places), places.room.tolist(), np.ones(len(slots), np.bool_)
    for n in np.argsort(-np.array(worth), kind="stable").tolist():
        size, giver, taker, is_paid_for = copies[n]
        if (is_paid_for or size <= left) and size <= room[taker] and fill.is_evener(size, giver, taker):
            fill.move(size, giver, taker)
            room[taker] -= size
            left -= 0 if is_paid_for else size
            waits[n] = False
    return slots[waits]


class _Fill:
    def __init__(self, problem: Problem, places: Places) -> None:
        layout = problem.layout
        self._used: list[int] = (places.load + layout.other_files).tolist()
        # Disks of unknown size are taken to be as large as all the logs, so that they can be compared with others.
        self._total: list[int] = np.where(layout.weight == layout.total, layout.total, places.load.sum() + 1).tolist()

    def gap(self, giver: int, taker: int) -> float:
        return self._used[giver] / self._total[giver] - self._used[taker] / self._total[taker]

    def is_evener(self, size: int, giver: int, taker: int) -> bool:
        return 2 * self.gap(giver, taker) > size / self._total[giver] + size / self._total[taker]

    def move(self, size: int, giver: int, taker: int) -> None:
        self._used[giver] -= size
        self._used[taker] += size
