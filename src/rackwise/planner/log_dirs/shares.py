"""The fair share of each disk, and the band around it.

Shares fill a broker's disks to the same fraction, with the other files on them. No share is less than what cannot leave
its disk. A disk that is cordoned has no more than it holds, and its band begins at its share, since what it gives up it
cannot take back. A disk that is removed has none, nor has one of a broker that may take no replica.
"""

from math import floor

import numpy as np

from rackwise.model.table import NONE, Ints
from rackwise.planner.log_dirs.layout import UNLIMITED
from rackwise.planner.log_dirs.levels import Vessel, level_of
from rackwise.planner.measures import Bands, band
from rackwise.planner.problem import Problem
from rackwise.planner.replica_sets import per_broker

_LEEWAY = 4  # one part in so many of the way from the edge of a band to its share


def disk_bands(problem: Problem, load: Ints, to_come: Ints | None = None) -> Bands:
    """The bands for the logs on each disk, given those that it has, and how much each broker is yet to gain or shed."""
    layout = problem.layout
    fixed = per_broker(problem.origin_disks[~problem.movable], len(load), problem.size[~problem.movable])
    other = np.where(layout.weight == layout.total, layout.other_files, 0)
    least, most = (other + fixed).tolist(), np.where(layout.receives, UNLIMITED, other + load).tolist()
    bands = Bands(np.zeros_like(load), np.zeros_like(load), np.full_like(load, UNLIMITED))
    for b, own in layout.disks_by_broker().items():
        disks = [d for d in range(own.start, own.stop) if layout.stays[d] and problem.available[b]]
        vessels = [Vessel(int(layout.weight[d]), least[d], most[d]) for d in disks]
        level = level_of(vessels, int((other + load)[disks].sum()) + (0 if to_come is None else int(to_come[b])))
        for d, vessel in zip(disks, vessels, strict=True):
            share = vessel.at(level)
            low, high = band(share, problem.request.tolerance)
            edges = low if layout.receives[d] else floor(share), round(share), high
            for column, edge in zip(bands, edges, strict=True):
                column[d] = max(edge - int(other[d]), 0)
    return bands


def with_leeway_for_disks(problem: Problem, of_brokers: Bands, logs: Ints) -> Bands:
    """Narrower bands to aim for. A broker at the very edge of its own would need every disk at the very edge too.

    One whose disks are all in their bands may stay where it is.
    """
    layout, (low, share, high) = problem.layout, of_brokers
    several = (per_broker(layout.broker[layout.stays, None], len(logs)) > 1) & problem.available & ~layout.cannot_copy
    narrow = Bands(low + several * (share - low) // _LEEWAY, share, high - several * (high - share) // _LEEWAY)
    missed = bands_across_cluster(problem, layout.logs_before, problem.origin, of_brokers).miss(layout.logs_before)
    settled = (per_broker(layout.broker[:, None], len(logs), missed) == 0) & (of_brokers.miss(logs) == 0)
    return narrow.widened_to(np.where(settled, logs, share))


def bands_across_cluster(problem: Problem, load: Ints, sets: Ints, of_brokers: Bands) -> Bands:
    """Each broker's own share is divided among its disks. One that ends too far from that divides what it has."""
    layout, count = problem.layout, len(problem.index)
    to_come = np.where(problem.available, of_brokers.share - per_broker(sets, count, problem.size), 0)
    bands, brokers = disk_bands(problem, load, to_come), np.where(layout.stays, layout.broker, NONE)[:, None]
    low, held, high = (per_broker(brokers, count, each) for each in (bands.low, load, bands.high))
    within_reach = (low <= held) & (held <= high)
    return bands if within_reach.all() else disk_bands(problem, load, np.where(within_reach, to_come, 0))
