"""From disks to log dirs, and from those to the paths in a plan."""

import numpy as np

from rackwise.model.snapshot import ANY_DIR
from rackwise.model.table import NONE, Bools, Ints, any_in_row
from rackwise.planner.log_dirs.layout import Layout, flagged, lookup
from rackwise.planner.log_dirs.placing import Places
from rackwise.planner.problem import Problem
from rackwise.planner.replica_sets import carried_over, not_in, per_broker, replicas_in

Paths = tuple[str, ...] | None


def chosen_dirs(problem: Problem, places: Places) -> Ints:
    """The log dir of each slot.

    Of those that share a disk, a copy goes to the one with the least. They may be separate disks that look alike.
    """
    layout, copied = problem.layout, places.arrives | (places.disk != places.home)
    usable = [[n for n in members if layout.usable[n]] or [NONE] for members in layout.members]
    dirs = np.where(copied, lookup(np.array([own[0] for own in usable], np.int32), places.disk), places.old_dir)
    slots = np.flatnonzero(copied & flagged(np.array([len(own) > 1 for own in usable], np.bool_), places.disk))
    if len(slots):
        dirs.flat[slots] = NONE
        held, logs = (per_broker(dirs, len(layout.dirs), weight).tolist() for weight in (problem.size, None))
        slots = slots[np.argsort(-places.size_of(slots), kind="stable")]
        for slot, size in zip(slots.tolist(), places.size_of(slots).tolist(), strict=True):
            dirs.flat[slot] = chosen = min(usable[places.disk.flat[slot]], key=(held if size else logs).__getitem__)
            held[chosen] += size
            logs[chosen] += 1
    return dirs


def between_dirs(problem: Problem, sets: Ints, dirs: Ints) -> Ints:
    """For each row, how many of its replicas stay on their brokers and are copied to another log dir."""
    return np.asarray(changes_dir(problem, sets, dirs).sum(axis=1))


def changes_dir(problem: Problem, sets: Ints, dirs: Ints, rows: Ints | slice = slice(None)) -> Bools:
    """For each slot: whether it is such a replica. `sets` and `dirs` have a list for each of these rows."""
    origin = problem.origin[rows]
    return np.asarray((dirs != carried_over(problem.origin_dirs[rows], origin, sets)) & ~not_in(sets, origin))


def written_dirs(problem: Problem, rows: Ints, sets: Ints, dirs: Ints) -> tuple[list[Paths], list[Paths]]:
    """For each of these rows, the log dirs that its replicas go to, and those that they leave."""
    before, after = problem.origin_dirs[rows], dirs[rows]
    return (
        _paths(problem.layout, np.where(not_in(after, before), after, NONE), sets[rows]),
        _paths(problem.layout, np.where(not_in(before, after), before, NONE), problem.origin[rows]),
    )


def _paths(layout: Layout, dirs: Ints, sets: Ints) -> list[Paths]:
    """A broker with one log dir needs no path, and one that has failed is no place to return to."""
    dirs = np.where(lookup(layout.disk, dirs) == NONE, NONE, dirs)
    paths = np.array([*(each.path for each in layout.dirs), ANY_DIR], object)
    lists = zip(*paths[dirs].T.tolist(), strict=True)
    lengths = (replicas_in(sets) * any_in_row(dirs != NONE)).tolist()
    return [each[:length] or None for each, length in zip(lists, lengths, strict=True)]
