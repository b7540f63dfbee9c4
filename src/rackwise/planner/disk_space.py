"""How large each broker's disk is, and how much a plan may put on it."""

from math import floor

import numpy as np

from rackwise.model.request import Goal
from rackwise.model.snapshot import LARGEST_SIZE
from rackwise.model.table import NONE, Ints, any_in_row
from rackwise.planner.log_dirs.layout import UNLIMITED as UNLIMITED
from rackwise.planner.log_dirs.layout import other_files_and_ceilings
from rackwise.planner.log_dirs.levels import Vessel, level_of
from rackwise.planner.problem import Problem
from rackwise.planner.replica_sets import per_broker


class DiskSpace:
    # In bytes, for each broker:
    total: Ints  # NONE where it is unknown
    logs_before: Ints  # Kafka's logs before the plan, with moving partitions at their targets
    offline: Ints  # the part of that on failed log dirs, which `total` does not count
    other_files: Ints  # whatever else is on the disk
    whole_ceiling: Ints  # the most logs that --max-disk allows, taking its disks as one
    ceiling: Ints  # that, or less if its log dirs cannot take so much
    capacity: Ints  # what its share follows: `total`, less the log dirs that are removed or cannot be filled
    other_load: Ints  # the other files in that

    def __init__(self, problem: Problem) -> None:
        table = problem.table
        listed = [problem.snapshot.broker.get(b) for b in problem.index]
        self.total = np.array(
            [min(b.total_bytes, LARGEST_SIZE) if b and b.total_bytes else NONE for b in listed], np.int64
        )
        free = np.array(
            [NONE if b is None or b.free_bytes is None else min(b.free_bytes, LARGEST_SIZE) for b in listed], np.int64
        )
        logs_now = self.logs_before = per_broker(problem.origin, len(listed), problem.size)
        self.offline = np.zeros_like(logs_now)
        if table.moving.any() or table.offline.any():
            working = np.where(table.adding | table.offline, NONE, table.replicas)
            logs_now = per_broker(working, len(listed), problem.size)
            lost = np.where(table.offline & ~table.removing, table.replicas, NONE)
            self.offline = per_broker(lost, len(listed), problem.size)
        max_disk = problem.request.max_disk
        self.other_files, self.whole_ceiling = other_files_and_ceilings(self.total, free, logs_now, max_disk)
        self.ceiling, self.capacity = self.whole_ceiling.copy(), self.total.copy()
        self.other_load = self.other_files.copy()
        if problem.has_log_dirs:
            self._lower_ceilings(problem)
            if Goal.STORAGE in problem.goals:
                self._fit_capacities(problem)

    def _lower_ceilings(self, problem: Problem) -> None:
        """A disk that is full or cordoned may keep what it has, and no more."""
        layout, table = problem.layout, problem.table
        drained = per_broker(np.where(problem.drained, problem.origin_disks, NONE), len(layout.members), problem.size)
        most = np.maximum(layout.logs_before - drained, np.where(layout.receives, layout.ceiling, 0))
        rows = np.flatnonzero(any_in_row(table.offline) & problem.movable)
        replaced = np.where(table.offline[rows], table.replicas[rows], NONE)
        staying = self.logs_before - per_broker(replaced, len(self.total), problem.size[rows])
        for b, own in layout.disks_by_broker().items():
            on_no_disk = int(staying[b] - layout.logs_before[own].sum())
            self.ceiling[b] = min(int(self.ceiling[b]), sum(most[own].tolist()) + on_no_disk)

    def _fit_capacities(self, problem: Problem) -> None:
        """A cordoned disk counts as one of the size that its logs would fill to the level of the whole cluster."""
        layout = problem.layout
        used, counted = layout.logs_before + layout.other_files, np.where(layout.stays, layout.total, 0)
        if (cordoned := layout.stays & ~layout.receives & (layout.total != NONE)).any():
            total = self.total[problem.available & (self.total != NONE)].sum()
            shut = problem.available[layout.broker] & (cordoned | ~layout.stays) & (layout.total != NONE)
            vessels = [Vessel(int(layout.total[d]), 0, int(used[d])) for d in np.flatnonzero(shut & cordoned)]
            vessels.append(Vessel(max(int(total - layout.total[shut].sum()), 1), 0, UNLIMITED))
            level = level_of(vessels, int(self.logs_before.sum() + self.other_files[problem.available].sum()))
            for d in np.flatnonzero(cordoned).tolist():
                counted[d] = min(int(counted[d]), floor(int(used[d]) / level) if level else 0)
        for b, own in layout.disks_by_broker().items():
            capacity = min(sum(counted[own].tolist()), LARGEST_SIZE)
            if (layout.total[own] != NONE).all() and capacity not in (0, self.total[b]):
                in_unknown_dirs = self.logs_before[b] - self.offline[b] - layout.logs_before[own].sum()
                self.capacity[b] = capacity
                self.other_load[b] = max(layout.other_files[own][layout.stays[own]].sum() - in_unknown_dirs, 0)
