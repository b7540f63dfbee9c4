"""A disk for each arrival.

Promise: no arrival goes to a disk or a broker that would then be past --max-disk. A drained replica leaves its broker
only if it fits on none of that broker's disks, once the others are placed.

Method: a broker's arrivals go, largest first, each to the disk that it leaves emptiest. If some are left over, they are
packed again, tightly, with those first that have nowhere else to go. What is still left goes to another broker that
keeps its set legal, or is returned as homeless. This is bin packing, and is not exact.

Cost: a sort of the arrivals, a look at each disk of its broker for each, and at every broker for each one left over.
"""

from collections.abc import Iterator

import numpy as np

from rackwise.model.request import Goal
from rackwise.model.table import NONE, Bools, Ints
from rackwise.planner.disk_space import DiskSpace
from rackwise.planner.log_dirs.layout import UNLIMITED, lookup
from rackwise.planner.problem import Problem
from rackwise.planner.replica_sets import carried_over, columns_of, not_in, per_broker
from rackwise.planner.search.assignment import slots_by_broker


class Places:
    """Replica sets, with the disk of each replica."""

    # For each slot:
    sets: Ints
    old_dir: Ints  # where its broker has it before the plan; NONE if it is new there, or that is unknown
    home: Ints  # the disk on which it needs no copy; NONE for an arrival
    disk: Ints
    arrives: Bools
    spilled: Bools

    # For each disk:
    load: Ints
    room: Ints  # what may still be copied to it

    def __init__(self, problem: Problem, space: DiskSpace, sets: Ints, waiting: Bools, in_any_order: bool) -> None:
        """The drained replicas of the `waiting` rows stay where they are.

        With `in_any_order`, what leaves a disk makes no room there, so that no copy has to wait for another.
        """
        layout = problem.layout
        self._problem, self._layout, self._by_broker = problem, layout, layout.disks_by_broker()
        self.sets, self.old_dir = sets.copy(), carried_over(problem.origin_dirs, problem.origin, sets)
        self._new = not_in(sets, problem.origin)
        self.arrives = self._new | carried_over(problem.drained, problem.origin, sets, False) & ~waiting[:, None]
        self.home = np.where(self.arrives, NONE, lookup(layout.disk, self.old_dir))
        self.disk, self.spilled = self.home.copy(), np.zeros_like(self.arrives)
        self.load = per_broker(self.disk, len(layout.members), problem.size)
        self.room = np.where(layout.receives, layout.ceiling - (layout.logs_before if in_any_order else self.load), 0)
        self._logs = per_broker(self.disk, len(layout.members))
        self._count = per_broker(sets, len(problem.index))
        self._stored = per_broker(np.where(self._new, NONE, sets), len(problem.index), problem.size)
        self._space = space

    def size_of(self, slots: Ints) -> Ints:
        return np.asarray(self._problem.size[slots // self.sets.shape[1]])

    def place_arrivals(self) -> Ints:
        """Return the slots that their brokers have no room for."""
        left_over = [np.zeros(0, np.int64)]
        for b, slots in enumerate(slots_by_broker(np.where(self.arrives, self.sets, NONE), len(self._count))):
            if b not in self._by_broker:
                self._stored[b] += self.size_of(slots).sum()  # the search for brokers has seen to its room
            elif len(slots):
                left_over.append(self._place_on(b, slots[np.argsort(-self.size_of(slots), kind="stable")]))
        return np.concatenate(left_over)

    def send_elsewhere(self, slots: Ints) -> Iterator[int]:
        """Give each of these slots to another broker, largest first, and yield those that none can take."""
        problem, width, room = self._problem, self.sets.shape[1], self._room_of_brokers()
        by_fill = Goal.STORAGE in problem.goals
        for slot in slots[np.argsort(-self.size_of(slots), kind="stable")].tolist():
            giver, size = int(self.sets.flat[slot]), int(problem.size[slot // width])
            takers = np.flatnonzero(self._takers(np.array([slot]), room)[0]) if size <= room.max() else slots[:0]
            if not len(takers):
                yield slot
                continue
            fill = self._stored / np.abs(self._space.capacity) if by_fill else self._count / problem.weight
            taker = int(takers[fill[takers].argmin()])
            if not self._new.flat[slot]:
                self._stored[giver] -= size
                self._new.flat[slot] = self.spilled.flat[slot] = True
            self.sets.flat[slot], self.old_dir.flat[slot] = taker, NONE
            self._count[[giver, taker]] += -1, 1
            if taker in self._by_broker:
                self._place_on(taker, np.array([slot]))
            else:
                self._stored[taker] += size
            room[taker] = self._room_of(taker)

    def _place_on(self, b: int, slots: Ints) -> Ints:
        disks = self._pack(b, slots, tightly=False)
        if (disks == NONE).any():
            slots = slots[np.argsort(self._freedom(slots), kind="stable")]
            packings = [self._pack(b, slots, tightly) for tightly in (False, True)]
            disks = min(packings, key=lambda each: int(self.size_of(slots[each == NONE]).sum()))
        placed, found = slots[disks != NONE], disks[disks != NONE]
        self.disk.flat[placed] = found
        np.add.at(self.load, found, self.size_of(placed))
        np.subtract.at(self.room, found, self.size_of(placed))
        np.add.at(self._logs, found, 1)
        self._stored[b] += self.size_of(placed[self._new.flat[placed]]).sum()
        return np.asarray(slots[disks == NONE])

    def _pack(self, b: int, slots: Ints, tightly: bool) -> Ints:
        """A disk for each, in this order, or NONE. An empty replica goes to the disk with the fewest logs."""
        layout, own = self._layout, self._by_broker[b]
        disks = own.start + np.flatnonzero(layout.receives[own])
        used = (self.load[disks] + layout.other_files[disks]).tolist()
        weight, room, logs = (each[disks].tolist() for each in (layout.weight, self.room, self._logs))
        for_new, found, every = int(self._space.whole_ceiling[b] - self._stored[b]), [], range(len(disks))
        for size, is_new in zip(self.size_of(slots).tolist(), self._new.flat[slots].tolist(), strict=True):
            if not size:
                options = [(logs[d], d) for d in every]
            elif is_new and size > for_new:
                options = []
            else:
                options = [
                    (room[d] if tightly else (used[d] + size / 2) / weight[d], d) for d in every if size <= room[d]
                ]
            if not options:
                found.append(NONE)
                continue
            found.append(d := min(options)[1])
            used[d] += size
            room[d] -= size
            logs[d] += 1
            for_new -= size * is_new
        return lookup(disks, np.array(found, np.int64))

    def _freedom(self, slots: Ints) -> Ints:
        """The less, the sooner a replica is placed: it can go nowhere else, it is drained, it is a repair, or none."""
        needless = self._new.flat[slots] & ~self._problem.illegal[slots // self.sets.shape[1]]
        stuck = ~self._takers(slots, self._room_of_brokers()).any(axis=1)
        return np.select([needless, stuck, ~self._new.flat[slots]], [3, 0, 1], 2)

    def _takers(self, slots: Ints, room: Ints) -> Bools:
        """For each of these slots and each broker: it has never had the partition, may take it, and has room."""
        problem, rows, brokers = self._problem, (slots // self.sets.shape[1])[:, None], np.arange(len(room))
        able = problem.rules.permit(
            problem.shape[rows], columns_of(self.sets, rows), self.sets.flat[slots][:, None], brokers
        )
        for home in columns_of(problem.origin, rows):
            able = able & (home != brokers)
        return np.asarray(able & (problem.size[rows] <= room))

    def _room_of_brokers(self) -> Ints:
        """For each broker, the largest new replica that it could take."""
        on_disk = np.full(len(self._count), UNLIMITED)
        on_disk[self._layout.broker] = 0
        np.maximum.at(on_disk, self._layout.broker, self.room)
        return np.asarray(np.clip(self._space.whole_ceiling - self._stored, 0, on_disk))

    def _room_of(self, b: int) -> int:
        on_disk = self.room[self._by_broker[b]].max() if b in self._by_broker else UNLIMITED
        return max(int(min(self._space.whole_ceiling[b] - self._stored[b], on_disk)), 0)
