"""Replica sets that change by chains of swaps, with their copies and their strays kept up to date."""

import numpy as np

from rackwise.model.table import Bools, Ints
from rackwise.planner.copy_sources import is_served, source_racks
from rackwise.planner.problem import Problem
from rackwise.planner.replica_sets import columns_of, not_in
from rackwise.planner.search.serving.allowances import Chains


class Strays:
    # For each slot:
    is_copy: Bools
    is_stray: Bools

    def __init__(self, problem: Problem, sets: Ints) -> None:
        self.problem, self.sets, self.width = problem, sets.copy(), sets.shape[1]
        self.sources = source_racks(problem, np.arange(len(sets)))
        self.is_copy = not_in(sets, problem.origin).ravel()
        self.is_stray, copies = np.zeros_like(self.is_copy), np.flatnonzero(self.is_copy)
        self.is_stray[copies] = self._outcome(copies, self.holders(copies))[1]

    def rows(self, slots: Ints) -> Ints:
        return np.asarray(slots // self.width)

    def holders(self, slots: Ints) -> Ints:
        return np.asarray(self.sets.take(slots))

    def sizes(self, slots: Ints) -> Ints:
        return self.problem.size[self.rows(slots)]

    def is_legal(self, slots: Ints, takers: Ints) -> Bools:
        problem, rows = self.problem, self.rows(slots)
        return problem.rules.permit(problem.shape[rows], columns_of(self.sets, rows), self.holders(slots), takers)

    def chains(self, slots: Ints, takers: Ints) -> Chains:
        is_copy, is_stray = self._outcome(slots, takers)
        moves, served = is_copy.astype(np.int64) - self.is_copy[slots], self.is_stray[slots].astype(np.int64) - is_stray
        return Chains(slots, self.rows(slots), self.holders(slots), takers, moves, served)

    def make(self, chains: Chains) -> None:
        """No two of them may have a row in common."""
        slots, takers = (each[chains.givers != chains.takers] for each in (chains.slots, chains.takers))
        self.sets.put(slots, takers)
        self.is_copy[slots], self.is_stray[slots] = self._outcome(slots, takers)

    def _outcome(self, slots: Ints, takers: Ints) -> tuple[Bools, Bools]:
        """Whether each slot would hold a copy with this taker, and whether that would stray."""
        rows = self.rows(slots)
        is_copy = np.logical_and.reduce([home != takers for home in columns_of(self.problem.origin, rows)])
        return is_copy, is_copy & ~is_served(self.sources, rows, self.problem.rack[takers])
