"""How long copies will take at a throttle, given what producers write. `plan` and `apply` both ask here.

A throttle is a quota on one end of a broker: what it sends, what it receives, or what it copies between its log dirs.
While a partition moves, its writes spend the leader's quota once for each follower, and a new replica's once. Only what
is left over gains on the log. Each end works through its copies a window at a time, and the slowest end sets the time.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from rackwise.model.moves import Limits
from rackwise.model.table import NONE, Floats, Ints

MARGIN = 1.25  # over the writes, so that a move gains on them


class Copying(NamedTuple):
    """An entry for each partition that copies something. Where any is written to, they are in the order of going."""

    source: Ints  # the broker that new replicas copy from
    adding: Ints  # a row of the brokers that get a new replica, filled up with NONE
    between_dirs: Ints  # the same, of those that copy theirs to another log dir
    bytes: Floats  # of all its copies together
    inflow: Floats  # bytes a second, from producers
    followers: Ints  # while it moves, old and new


class CopyTime(NamedTuple):
    needed: int  # the throttle at which every window gains on its writes
    seconds: float | None  # at the highest throttle allowed; None with no throttle, or if some window never gains


class _Jobs(NamedTuple):
    """What is asked of one kind of end, by each move or in each window."""

    broker: Ints
    copies: Ints
    bytes: Floats
    drain: Floats  # of the quota, a second


def copy_time(copying: Copying, limits: Limits) -> CopyTime:
    ends = [_windows(jobs, min(limits.per_broker, limits.at_once)) for jobs in _jobs(copying) if len(jobs.broker)]
    most = max((float(windows.drain.max()) for windows in ends), default=0)
    seconds = None
    if limits.throttle and (rate := limits.throttle.most) > most:
        by_broker = (np.bincount(windows.broker, windows.bytes / (rate - windows.drain)) for windows in ends)
        seconds = max((float(each.max()) for each in by_broker), default=0)
    return CopyTime(round(MARGIN * most), seconds)


def _jobs(copying: Copying) -> Iterator[_Jobs]:
    """For sending, receiving, and copying between log dirs."""
    sent = (copying.adding != NONE).sum(axis=1)
    each = copying.bytes / (sent + (copying.between_dirs != NONE).sum(axis=1))
    n = np.flatnonzero(sent)
    yield _Jobs(copying.source[n], sent[n], (each * sent)[n], (copying.inflow * copying.followers)[n])
    for brokers in (copying.adding, copying.between_dirs):
        n, slot = np.nonzero(brokers != NONE)
        yield _Jobs(brokers[n, slot], np.ones_like(n), each[n], copying.inflow[n])


def _windows(jobs: _Jobs, size: int) -> _Jobs:
    """Each broker's jobs, joined in order while they have up to `size` copies. Brokers are numbered anew, from 0."""
    _, broker, lengths = np.unique(jobs.broker, return_inverse=True, return_counts=True)
    if not jobs.drain.any():  # then how they are joined makes no difference
        return jobs._replace(broker=broker)
    order = np.argsort(broker, kind="stable")
    broker, copies = broker[order], jobs.copies[order]
    so_far = np.cumsum(copies)
    # For each job, where the next window starts if one starts with it. A job that is too large goes alone.
    fitting = np.searchsorted(so_far, so_far - copies + min(size, int(so_far[-1])), side="right")
    following = np.clip(fitting, np.arange(len(order)) + 1, np.cumsum(lengths)[broker]).tolist()
    starts = [0]
    while (start := following[starts[-1]]) < len(order):
        starts.append(start)
    return _Jobs(broker[starts], *(np.add.reduceat(column[order], starts) for column in jobs[1:]))
