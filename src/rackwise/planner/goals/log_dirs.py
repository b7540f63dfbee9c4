"""Log dirs, under every goal: one for each new replica, `--remove-log-dir`, and `--balance log-dirs`.

Promise: nothing is copied to a log dir that is failed, cordoned or removed, or that would end above --max-disk, and
some order of the copies has room on the way. A replica changes its broker here only because it fits on no disk there.
Nothing is copied between the log dirs of a broker that has a failed one: `problem` makes its drained replicas leave it.

Method: the arrivals are placed. A move for balance that fits nowhere is given up, and they are placed again. Then each
broker's disks are evened, if that is asked. At first, what leaves a disk makes room there. If the copies then wait for
each other in a circle, it is all done again without counting on that.

Cost: a few passes over the partitions, besides `log_dirs.placing` and `log_dirs.evening`.
"""

from typing import NamedTuple

import numpy as np

from rackwise.model import words
from rackwise.model.errors import Refused
from rackwise.model.moves import Move
from rackwise.model.proposal import Remainder
from rackwise.model.request import Goal
from rackwise.model.table import NONE, Bools, Ints, any_in_row
from rackwise.planner.explain.room import lacking_by_rack
from rackwise.planner.log_dirs.copy_budget import copies_left_out, drained_in_place, drains_left_out
from rackwise.planner.log_dirs.evening import evened
from rackwise.planner.log_dirs.layout import flagged
from rackwise.planner.log_dirs.naming import chosen_dirs, written_dirs
from rackwise.planner.log_dirs.placing import Places
from rackwise.planner.log_dirs.shares import bands_across_cluster, disk_bands
from rackwise.planner.measures import DISK, Bands
from rackwise.planner.names import some_partitions
from rackwise.planner.problem import Problem
from rackwise.planner.replica_sets import not_in, per_broker
from rackwise.planner.search.assignment import slots_by_broker
from rackwise.planner.solution import Solution
from rackwise.safety.room import no_order


class _Attempt(NamedTuple):
    places: Places
    dirs: Ints
    bands: Bands | None
    waiting: Ints  # for each row, the copies that the budget leaves for another time


def choose_log_dirs(solution: Solution) -> bool:
    """Returns whether any replica had to change its broker."""
    problem, before = solution.problem, solution.sets
    found = _attempt(solution, in_any_order=False)
    if _waits_in_a_circle(problem, found):
        found = _attempt(solution, in_any_order=True)
    solution.sets, solution.dirs, solution.disk_bands = found.places.sets, found.dirs, found.bands
    solution.spilled = found.places.spilled.sum(axis=1)
    if found.waiting.any():
        left = solution.remainder or Remainder(0, 0, 0)
        copied = left.bytes + int((found.waiting * ~solution.postponed) @ problem.size)
        solution.remainder = Remainder(left.moves, copied, left.repairs, int(found.waiting.sum()))
        solution.postponed = solution.postponed | (found.waiting > 0)
    return not np.array_equal(before, solution.sets)


def _attempt(solution: Solution, in_any_order: bool) -> _Attempt:
    problem, (places, left_out) = solution.problem, _placed(solution, in_any_order)
    bands, waiting = None, drained_in_place(problem, places.sets) * left_out
    if Goal.LOG_DIRS in problem.goals:
        if of_brokers := solution.bands.get(DISK):
            bands = bands_across_cluster(problem, places.load, places.sets, of_brokers)
        else:
            bands = disk_bands(problem, places.load)
        disks = _evened(problem, places, bands, problem.movable & ~solution.unrepaired)
        slots = copies_left_out(problem, places, disks)
        disks.flat[slots] = places.disk.flat[slots]
        np.add.at(waiting, slots[~places.arrives.flat[slots]] // disks.shape[1], 1)
        places.disk = disks
    return _Attempt(places, chosen_dirs(problem, places), bands, waiting)


def _placed(solution: Solution, in_any_order: bool) -> tuple[Places, Bools]:
    """With the rows whose drained replicas the budget leaves where they are."""
    problem, sets = solution.problem, solution.sets
    left_out = np.zeros(len(sets), np.bool_)
    while True:
        left_out |= drains_left_out(problem, sets) | solution.unrepaired
        places = Places(problem, solution.disks, sets, left_out, in_any_order)
        slots = np.concatenate([places.place_arrivals(), _past_ceilings(solution, sets)])
        rows, is_new = slots // sets.shape[1], not_in(sets, problem.origin).flat[slots]
        if len(needless := rows[is_new & ~problem.illegal[rows]]):
            sets = sets.copy()
            sets[needless] = problem.origin[needless]
        elif len(unpaid := _spills_past_budget(problem, sets, rows[~is_new])):
            left_out[unpaid] = True
        elif homeless := list(places.send_elsewhere(slots)):
            raise _refusal(problem, places, np.array(homeless))
        else:
            return places, left_out


def _past_ceilings(solution: Solution, sets: Ints) -> Ints:
    """Once moves are given up, a broker with one disk may lack the room that they would have made.

    These are the slots of its smallest moves for balance that make up for that.
    """
    problem, found = solution.problem, [np.zeros(0, np.int64)]
    if sets is not solution.sets:
        over = per_broker(sets, len(problem.index), problem.size) - solution.disks.whole_ceiling
        over[problem.layout.broker] = 0
        needless = not_in(sets, problem.origin) & (~problem.illegal & (problem.size > 0))[:, None]
        for b in np.flatnonzero(over > 0).tolist():
            slots = np.flatnonzero(needless & (sets == b))
            slots = slots[np.argsort(problem.size[slots // sets.shape[1]], kind="stable")]
            found.append(slots[: np.searchsorted(np.cumsum(problem.size[slots // sets.shape[1]]), over[b]) + 1])
    return np.concatenate(found)


def _spills_past_budget(problem: Problem, sets: Ints, rows: Ints) -> Ints:
    """Each spill is a move. Of the rows that have one, these are the smallest, which --max-moves does not allow."""
    if problem.request.max_moves is None:
        return rows[:0]
    moves_left = problem.request.max_moves - int(not_in(sets, problem.origin).sum())
    return rows[np.argsort(-problem.size[rows], kind="stable")][moves_left:]


def _evened(problem: Problem, places: Places, bands: Bands, rows: Bools) -> Ints:
    """The disk of each slot, once those of each broker are in their bands. Only these rows may change."""
    layout, disks = problem.layout, places.disk.copy()
    uneven = np.zeros(len(problem.index), np.bool_)
    uneven[layout.broker[bands.miss(places.load) > 0]] = True
    free = (disks != NONE) & (rows & (problem.size > 0))[:, None]
    awaits_budget = flagged(layout.removed, places.old_dir)
    free &= places.arrives | ~(awaits_budget | flagged(layout.cannot_copy, places.sets))
    by_broker = slots_by_broker(np.where(free & uneven[places.sets], places.sets, NONE), len(uneven))
    for b, own in layout.disks_by_broker().items():
        if len(slots := by_broker[b]) and own.stop - own.start > 1:
            slots = slots[np.argsort(places.size_of(slots), kind="stable")]
            home = np.where(places.arrives.flat[slots], NONE, places.home.flat[slots] - own.start)
            at, edges = disks.flat[slots] - own.start, Bands(*(edge[own] for edge in bands))
            found = evened(places.size_of(slots), home, at, places.load[own], edges, places.room[own])
            disks.flat[slots] = own.start + found
    return disks


def _waits_in_a_circle(problem: Problem, found: _Attempt) -> bool:
    """Whether `apply` would find no order of the copies that has room. It always does if no disk needs room made."""
    layout, table, places = problem.layout, problem.table, found.places
    copied = places.arrives | (places.disk != places.home)
    written = per_broker(np.where(copied, places.disk, NONE), len(layout.members), problem.size)
    if (written <= np.maximum(layout.ceiling - layout.logs_before, 0)).all():
        return False
    rows = np.flatnonzero(any_in_row(copied | (places.sets != problem.origin)))
    paths, _ = written_dirs(problem, rows, places.sets, found.dirs)
    staying = np.where(copied[rows] & ~not_in(places.sets[rows], problem.origin[rows]), places.sets[rows], NONE)
    columns = rows.tolist(), table.tuples(problem.origin[rows]), table.tuples(places.sets[rows]), paths, staying
    moves = [
        Move(table.row(row).id, origin, target, int(problem.size[row]), log_dirs=dirs, between_dirs=table.ids(own))
        for row, origin, target, dirs, own in zip(*columns, strict=True)
    ]
    return no_order(moves, (), problem.snapshot, problem.request.max_disk) is not None


def _refusal(problem: Problem, places: Places, slots: Ints) -> Refused:
    rows, limit = slots // places.sets.shape[1], f"--max-disk {problem.request.max_disk:g}%"
    lacking = f"{words.size(int(problem.size[rows].sum()))} in {words.count(len(slots), 'replica')}"
    names = some_partitions(problem.table, rows)
    brokers = words.named("broker", problem.table.brokers[places.sets.flat[slots]].tolist())
    drained = [problem.layout.dirs[n] for n in np.unique(places.old_dir.flat[slots]).tolist() if n != NONE]
    task = f"no way to empty {words.some(drained)}" if drained else "no legal plan"
    by_broker = per_broker(places.sets.take(slots)[:, None], len(problem.index), problem.size[rows])
    return Refused(
        f"Found {task}: room is lacking for {lacking} ({names}). No log dir of {brokers} can take that within {limit}, "
        f"nor can another broker that the rules allow. Make room for {lacking_by_rack(problem, by_broker)}. Add a disk "
        "or a broker, free some space, or raise --max-disk."
    )
