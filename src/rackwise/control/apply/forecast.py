"""How long moves will take at a throttle, and the throttle that they need, given what producers write.

A throttle is a quota on one end of a broker: what it sends, what it receives, or what it copies between its log dirs.
While a partition moves, its writes spend the leader's quota once for each follower, and a new replica's once. Only what
is left over gains on the log. Each end works through its copies a window at a time, and the slowest end sets the time.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from rackwise.model.moves import Limits, Move
from rackwise.model.snapshot import PartitionId

MARGIN = 1.25  # over the writes, so that a move gains on them


class Forecast(NamedTuple):
    written: int  # bytes a second, by producers to the partitions that are copied
    needed: int  # the throttle at which every window gains on its writes
    busiest: PartitionId | None  # whose writes spend the most
    seconds: float | None  # at the highest throttle allowed; None with no throttle, or if some window never gains


class _Job(NamedTuple):
    """What one move asks of one end of a broker."""

    copies: int
    bytes: float
    drain: float  # of the quota, a second


def forecast(moves: Sequence[Move], limits: Limits) -> Forecast:
    """`moves` are in the order in which they go."""
    ends: dict[tuple[str, int | None], list[_Job]] = defaultdict(list)
    copying = [move for move in moves if move.adding or move.between_dirs]
    for move in copying:
        each = move.bytes / (len(move.adding) + len(move.between_dirs))
        if move.adding:
            ends["sends", move.source].append(_Job(len(move.adding), each * len(move.adding), _drain(move)))
        for end in (*(("receives", b) for b in move.adding), *(("dirs", b) for b in move.between_dirs)):
            ends[end].append(_Job(1, each, move.inflow))
    windows = [list(_windows(jobs, min(limits.per_broker, limits.at_once))) for jobs in ends.values()]
    most = max((window.drain for end in windows for window in end), default=0)
    seconds = None
    if limits.throttle and limits.throttle.most > most:
        rate = limits.throttle.most
        seconds = max((sum(window.bytes / (rate - window.drain) for window in end) for end in windows), default=0)
    busiest = max(copying, key=_drain).id if most else None
    return Forecast(sum(move.inflow for move in copying), round(MARGIN * most), busiest, seconds)


def _drain(move: Move) -> float:
    return move.inflow * move.followers


def _windows(jobs: Sequence[_Job], size: int) -> Iterator[_Job]:
    window = jobs[0]
    for job in jobs[1:]:
        if window.copies + job.copies > size:
            yield window
            window = job
        else:
            window = _Job(window.copies + job.copies, window.bytes + job.bytes, window.drain + job.drain)
    yield window
