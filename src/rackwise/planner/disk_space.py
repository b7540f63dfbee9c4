"""How large each broker's disk is, and how much a plan may put on it."""

from fractions import Fraction
from math import floor

import numpy as np

from rackwise.model.snapshot import LARGEST_SIZE
from rackwise.model.table import NONE, Ints
from rackwise.planner.problem import Problem
from rackwise.planner.replica_sets import per_broker

UNLIMITED = 2**61


class DiskSpace:
    # In bytes, for each broker:
    total: Ints  # NONE where it is unknown
    logs_before: Ints  # Kafka's logs before the plan, with moving partitions at their targets
    other_files: Ints  # whatever else is on the disk
    ceiling: Ints  # the most logs that --max-disk allows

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
        if table.moving.any():
            logs_now = per_broker(np.where(table.adding, NONE, table.replicas), len(listed), problem.size)
        known = (self.total != NONE) & (free != NONE)
        self.other_files = np.where(known, np.maximum(self.total - free - logs_now, 0), 0)
        limit = Fraction(str(problem.request.max_disk)) / 100
        most = np.array([floor(total * limit) for total in self.total.tolist()], np.int64)
        self.ceiling = np.where(self.total == NONE, UNLIMITED, most - self.other_files)
