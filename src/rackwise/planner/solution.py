"""What is known about a plan so far. The steps of `solve` fill it in, and `proposal` reads it."""

from copy import copy
from fractions import Fraction
from functools import cached_property

import numpy as np

from rackwise.model.proposal import Remainder
from rackwise.model.table import Bools, Floats, Ints, any_in_row
from rackwise.planner.disk_space import DiskSpace
from rackwise.planner.elections import awaiting_election
from rackwise.planner.log_dirs.naming import between_dirs
from rackwise.planner.measures import REPLICAS, Bands, Measure, load_of
from rackwise.planner.problem import Problem
from rackwise.planner.replica_sets import not_in, per_broker
from rackwise.planner.search.assignment import Assignment
from rackwise.planner.search.cycle_cancelling import BytePrices
from rackwise.planner.search.priced.task import Task
from rackwise.planner.topic_bands import TopicBands


class Solution:
    def __init__(self, problem: Problem, repaired: Ints) -> None:
        self.problem = problem
        self.disks = DiskSpace(problem)
        self.repaired = repaired  # legal sets with the fewest moves, from which every search starts
        self.sets = repaired  # the plan
        self.dirs: Ints | None = None  # the log dir of each of its slots, if the problem has log dirs

        # For each row, the moves that the rules call for.
        self.forced: Ints = np.zeros(len(repaired), np.int64)
        self.forced[problem.illegal] = not_in(repaired[problem.illegal], problem.origin[problem.illegal]).sum(axis=1)
        self.spilled: Ints = np.zeros(len(repaired), np.int64)  # and those that a drain calls for

        # What the goal aims for. A measure that it leaves alone has no bands.
        self.replica_shares: dict[int, Fraction] = {}
        self.bands: dict[Measure, Bands] = {}
        self.topic_bands: TopicBands | None = None
        self.disk_bands: Bands | None = None  # for each disk of the layout

        # The proof. The search for replica counts gives `prices`, and the priced search gives its own with its task.
        self.prices: Ints = np.zeros(len(problem.index), np.int64)
        self.priced: tuple[Task, Floats] | None = None
        self.byte_prices: BytePrices | None = None  # from --smallest-first
        self.lower_bound = 0
        self.bytes_lower_bound: int | None = None
        self.changed_for_disks = False  # the search's own plan would have passed --max-disk

        # What the plan leaves undone.
        self.uneven_topics = 0
        self.unevenly_led_topics = 0
        self.postponed: Bools = np.zeros(len(repaired), np.bool_)  # the rows that a budget left out
        self.remainder: Remainder | None = None

    @property
    def replica_bands(self) -> Bands | None:
        return self.bands.get(REPLICAS)

    @property
    def unrepaired(self) -> Bools:
        """For each row: it is illegal, and the budget left it as it was."""
        rows, found = np.flatnonzero(self.postponed & self.problem.illegal), np.zeros_like(self.postponed)
        found[rows] = ~any_in_row(self.sets[rows] != self.problem.origin[rows])
        return found

    @cached_property
    def between_dirs(self) -> Ints:
        """For each row of the finished plan, how many replicas are copied to another log dir of their broker."""
        if self.dirs is None:
            return np.zeros(len(self.sets), np.int64)
        return between_dirs(self.problem, self.sets, self.dirs)

    @cached_property
    def changed(self) -> Bools:
        """For each row of the finished plan: its list changes, or one of its log dirs."""
        return np.asarray(any_in_row(self.sets != self.problem.origin) | (self.between_dirs > 0))

    @cached_property
    def elected(self) -> Bools:
        """For each row of the finished plan: it is listed unchanged, for an election."""
        return awaiting_election(self.problem, ~self.changed & ~self.unrepaired)

    @property
    def shortfalls(self) -> list[int]:
        """For each aim of the finished plan: how far it is missed."""
        problem = self.problem
        misses = [bands.miss(load_of(problem, measure, self.sets)) for measure, bands in self.bands.items()]
        if self.disk_bands and self.dirs is not None:
            in_dirs = per_broker(self.dirs, len(problem.layout.dirs), problem.size)
            misses.append(self.disk_bands.miss(problem.layout.per_disk(in_dirs)))
        return [*(int(miss.sum()) for miss in misses), self.uneven_topics, self.unevenly_led_topics]

    @property
    def costs(self) -> tuple[int, int]:
        """The moves of the finished plan, and the bytes that it copies."""
        moves = not_in(self.sets, self.problem.origin).sum(axis=1)
        return int(moves.sum()), int((moves + self.between_dirs) @ self.problem.size)

    def with_sets(self, sets: Ints) -> "Solution":
        """Another unfinished plan from the same search, which the later steps can change without changing this one."""
        other = copy(self)
        other.sets, other.forced, other.bands = sets, self.forced.copy(), dict(self.bands)
        return other

    def assignment(self, sets: Ints, pinned: Bools | None = None) -> Assignment:
        """A copy of these sets, for a search to change."""
        problem = self.problem
        return Assignment(problem.rules, problem.shape, problem.origin, sets, problem.size, self.disks.ceiling, pinned)
