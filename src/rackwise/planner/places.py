"""Where a new replica stands in its list: in the place of the one that it replaces."""

from itertools import product

import numpy as np

from rackwise.model.table import NONE, Bools, Ints, any_in_row
from rackwise.planner.problem import Problem
from rackwise.planner.replica_sets import in_order_of, not_in, replicas_in

_SUCCESSOR, _SAME_RACK, _ANY = 2, 1, 0  # how good a claim a new replica has to a place


def put_in_places(problem: Problem, sets: Ints) -> None:
    """Reorder the sets, in place. Brokers that stay keep their order, even if one left and came back to another slot.

    A place that a broker leaves goes to its successor, else to a new replica in its rack, else to any new replica.
    """
    rows = np.flatnonzero(any_in_row(sets != problem.origin))
    origin, changed = problem.origin[rows], sets[rows]
    differs = changed != origin
    unsure = (replicas_in(np.where(differs, 0, NONE)) > 1) | any_in_row(differs & ~not_in(changed, origin))
    rows, origin, changed = rows[unsure], origin[unsure], changed[unsure]
    vacant, waiting = not_in(origin, changed), not_in(changed, origin)
    claimed = origin.copy()
    for least, slot, column in product((_SUCCESSOR, _SAME_RACK), *[range(sets.shape[1])] * 2):
        fits = np.flatnonzero(vacant[:, slot] & waiting[:, column])
        fits = fits[_claim(problem, changed[fits, column], origin[fits, slot]) >= least]
        claimed[fits, slot] = changed[fits, column]
        vacant[fits, slot] = waiting[fits, column] = False
    sets[rows] = in_order_of(claimed, changed)


def could_stand_first(problem: Problem, origin: Ints, sets: Ints) -> Bools:
    """For each slot: it holds a new replica that has as good a claim to the first place, if they were to swap."""
    first, is_new = sets[:, :1], not_in(sets, origin)
    now = _claim(problem, first, origin[:, :1]) + _claim(problem, sets, origin)
    swapped = _claim(problem, sets, origin[:, :1]) + _claim(problem, first, origin)
    return np.asarray(is_new & is_new[:, :1] & (swapped >= now))


def _claim(problem: Problem, new: Ints, old: Ints) -> Ints:
    same_rack = (problem.rack[new] == problem.rack[old]) & (old != NONE)
    return np.where(problem.replacements.successor[old] == new, _SUCCESSOR, np.where(same_rack, _SAME_RACK, _ANY))
