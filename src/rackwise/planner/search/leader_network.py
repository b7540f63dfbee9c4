"""Preferred leaders as a `Network`. A partition costs nothing while its home leads it, and 1 under any other."""

import numpy as np

from rackwise.model.table import NONE, Ints, any_in_row
from rackwise.planner.search.assignment import slots_by_broker
from rackwise.planner.search.sampling import pick_pairs


class LeaderNetwork:
    can_sample = False

    def __init__(self, candidates: Ints, home: Ints, fallback: Ints, brokers: int) -> None:
        """A row starts with its home if that is a candidate, else with its first candidate, else with `fallback`."""
        self.candidates, self.home = candidates, home
        self.leader = fallback.copy()
        for column in candidates.T[::-1]:
            np.copyto(self.leader, column, where=column != NONE)
        np.copyto(self.leader, home, where=any_in_row(candidates == home[:, None]) & (home != NONE))
        self.load: Ints = np.bincount(self.leader, minlength=brokers)
        self._may_lead: list[Ints] = []  # each broker's rows; found late, since often no leader has to change

    def capacities(self, giver: int, prices: Ints, exact: bool) -> Ints:
        return np.bincount(self._admitted(giver, prices)[1], minlength=len(self.load))

    def give(self, giver: int, limits: Ints, total: int, prices: Ints, strict: bool) -> Ints:
        return self._hand_over(giver, *pick_pairs(*self._admitted(giver, prices), limits, total, giver))

    def _hand_over(self, giver: int, rows: Ints, takers: Ints) -> Ints:
        """Returns how many each broker took."""
        self.leader[rows] = takers
        given = np.bincount(takers, minlength=len(self.load))
        self.load += given
        self.load[giver] -= given.sum()
        return given

    def _admitted(self, giver: int, prices: Ints) -> tuple[Ints, Ints]:
        """Pairs of a row that the giver leads, and a broker that could lead it at no loss."""
        if not self._may_lead:
            width = self.candidates.shape[1]
            self._may_lead = [slots // width for slots in slots_by_broker(self.candidates, len(self.load))]
        rows = self._may_lead[giver]
        rows = rows[self.leader[rows] == giver]
        takers, home = self.candidates.take(rows, axis=0), self.home[rows, None]
        cost = (takers != home).view(np.int8) - (home != giver).view(np.int8)
        which, column = np.nonzero((takers != NONE) & (takers != giver) & (cost <= prices[takers] - prices[giver]))
        return rows[which], takers[which, column]
