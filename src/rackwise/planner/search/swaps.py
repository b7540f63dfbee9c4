"""Replica counts as a `Network`. A swap costs one move if it starts a copy, and saves one if it undoes a copy."""

from typing import Protocol

import numpy as np

from rackwise.model.table import Bools, Ints
from rackwise.planner.replica_sets import columns_of
from rackwise.planner.search.assignment import Assignment
from rackwise.planner.search.sampling import evenly_spaced, pick_pairs

_SAMPLE = 128  # slots from which capacities are estimated
_CHOICE = 3  # slots looked at for each one that is wanted, before all are


class TieBreak(Protocol):
    """Chooses among swaps that cost the same."""

    allows_any_return: bool  # it has nothing against any replica going home

    def choose(self, giver: int, taker: int, slots: Ints, wanted: int, strict: bool) -> Ints:
        """Up to `wanted` of these slots, which will be moved. If `strict`, only those that it likes."""


class SwapNetwork:
    can_sample = True

    def __init__(
        self, assignment: Assignment, tie_break: TieBreak, move_cost: int = 1, avoided: Bools | None = None
    ) -> None:
        """A copy costs `move_cost`, and one more in the rows that are `avoided`."""
        self.assignment, self.tie_break, self._move_cost, self._avoided = assignment, tie_break, move_cost, avoided
        self.load = assignment.count
        self._possible_costs = [-move_cost, 0, move_cost]
        if avoided is not None:
            self._possible_costs = [-move_cost - 1, *self._possible_costs, move_cost + 1]

    def capacities(self, giver: int, prices: Ints, exact: bool) -> Ints:
        assignment, gap = self.assignment, prices - prices[giver]
        slots = assignment.slots[giver]
        found = np.zeros(assignment.brokers, np.int64)
        for cost, members in self._by_cost_of_copying(slots):
            if (gap >= cost).any() and members.any():
                found += self._count_legal(giver, slots[members], gap >= cost, exact)
        returning, homes = assignment.ways_home(giver)
        saving = self._cost(returning, assignment.is_copy[returning])
        found += np.bincount(homes[gap[homes] + saving >= 0], minlength=assignment.brokers)
        found[giver] = 0
        return found

    def _by_cost_of_copying(self, slots: Ints) -> list[tuple[int, Bools]]:
        """Each cost of a swap to a broker that never held the partition, and which of these slots have it."""
        is_copy = self.assignment.is_copy[slots]
        if self._avoided is None:
            return [(0, is_copy), (self._move_cost, ~is_copy)]
        avoided = self._avoided[self.assignment.rows(slots)]
        return [(0, is_copy), (self._move_cost, ~is_copy & ~avoided), (self._move_cost + 1, ~is_copy & avoided)]

    def _cost(self, slots: Ints, moves: Ints | Bools) -> Ints:
        if self._avoided is None:
            return np.asarray(moves * self._move_cost)
        return np.asarray(moves * (self._move_cost + self._avoided[self.assignment.rows(slots)]))

    def _count_legal(self, giver: int, slots: Ints, takers: Bools, exact: bool) -> Ints:
        """How many of these slots each taker could fill: those that its cell could, less the sets that it is in."""
        assignment, rules = self.assignment, self.assignment.rules
        sample = slots if exact else evenly_spaced(slots, _SAMPLE)
        rows = assignment.rows(sample)
        cells = np.flatnonzero(np.bincount(rules.cell[takers], minlength=len(rules.first_in_cell)))
        members = columns_of(assignment.sets, rows)
        fits = np.zeros((len(rules.first_in_cell), len(rows)), np.bool_)
        fits[cells] = rules.permit_outsider(assignment.shape[rows], members, giver, rules.first_in_cell[cells][:, None])
        found = fits.sum(axis=1)[rules.cell]
        for member in members:
            counted = (member >= 0) & fits[rules.cell[member], np.arange(len(rows))]
            found -= np.bincount(member[counted], minlength=assignment.brokers)
        return np.asarray(found * takers * len(slots) // len(sample))

    def give(self, giver: int, limits: Ints, total: int, prices: Ints, strict: bool) -> Ints:
        assignment, given, gap = self.assignment, np.zeros_like(limits), prices - prices[giver]
        no_new_copy = (gap[limits > 0] < self._move_cost).all()
        if self.tie_break.allows_any_return and no_new_copy and not assignment.is_copy[assignment.slots[giver]].any():
            # Only ways home are left. Each taker has only a few, so all takers are served at once.
            slots, takers = pick_pairs(*assignment.ways_home(giver), limits * (gap >= 0), total, giver)
            assignment.send_home(slots, giver, takers)
            return np.bincount(takers, minlength=len(limits))
        for taker in np.argsort(-limits, kind="stable")[: np.count_nonzero(limits)].tolist():
            if not (wanted := min(int(limits[taker]), total - int(given.sum()))):
                break
            given[taker] = self._give_to(giver, taker, wanted, int(gap[taker]), strict)
        return given

    def _give_to(self, giver: int, taker: int, wanted: int, gap: int, strict: bool) -> int:
        """Make up to `wanted` swaps that cost at most `gap`, cheapest first: from a sample, and then from all slots."""
        assignment, moved = self.assignment, 0
        for look_at_all in (False, True):
            slots = assignment.slots[giver]
            if gap < self._move_cost:
                slots = slots[assignment.ever_changed[assignment.rows(slots)]]
            elif gap == self._move_cost and self._avoided is not None:
                rows = assignment.rows(slots)
                slots = slots[assignment.ever_changed[rows] | ~self._avoided[rows]]
            stride = 1 if look_at_all else max(1, len(slots) // (_CHOICE * wanted + 2 * _SAMPLE))
            slots, moves = assignment.swaps(giver, taker, slots[(giver + taker) % stride :: stride])
            costs = self._cost(slots, moves)
            for cost in self._possible_costs:
                if moved < wanted and cost <= gap and (costs == cost).any():
                    chosen = self.tie_break.choose(giver, taker, slots[costs == cost], wanted - moved, strict)
                    assignment.move(chosen, giver, taker)
                    moved += len(chosen)
            if moved == wanted or stride == 1:
                break
        return moved
