"""Which moves to take up next, at a cost that does not grow with the plan.

Moves are numbered in the order in which they should go. Each broker has a lane of those that it sends or receives, and
only the first few that are waiting in each lane are considered. The most urgent go first; among equals, those of the
broker with the most left to copy, since it decides when the run ends.
"""

from collections import Counter
from collections.abc import Mapping, Sequence
from collections.abc import Set as AbstractSet
from functools import lru_cache
from heapq import heapify, heappop, heappush
from typing import NamedTuple

from msgspec import Struct

from rackwise.model.moves import Limits, Move, Status

NO_COPY = -1  # the lane of moves that copy nothing
LOOKAHEAD = 24
_QUEUED = int(Status.QUEUED)


class _Weight(NamedTuple):
    """What the limits count of one move."""

    in_all: int  # one that copies nothing is still a request to Kafka, and counts as one
    on_broker: tuple[tuple[int, int], ...]


class Load:
    """The copies under way, which is what the limits count, whatever kind each is."""

    def __init__(self, limits: Limits) -> None:
        self._limits = limits
        self.on_broker: dict[int, int] = {}
        self.saturated: set[int] = set()  # the brokers that can take no more
        self.in_all = 0

    def add(self, move: Move) -> None:
        in_all, on_broker = _weight(move)
        self.in_all += in_all
        for b, copies in on_broker:
            self.on_broker[b] = now = self.on_broker.get(b, 0) + copies
            if now >= self._limits.per_broker:
                self.saturated.add(b)

    def add_arrived(self) -> None:
        """It copies no more, but is watched until its preferred leader leads."""
        self.in_all += 1

    @property
    def full(self) -> bool:
        return self.in_all >= self._limits.at_once

    def admits(self, move: Move) -> bool:
        """A partition's copies start together, so a move with more of them than a limit allows goes alone."""
        fits = not self.in_all or self.in_all + _weight(move).in_all <= self._limits.at_once
        return fits and self.brokers_admit(move)

    def brokers_admit(self, move: Move) -> bool:
        busy, most = self.on_broker, self._limits.per_broker
        return all(b not in busy or busy[b] + copies <= most for b, copies in _weight(move).on_broker)


class Lanes(Struct, frozen=True):
    moves: tuple[Move, ...]
    urgency: tuple[int, ...]  # for each move; lower goes first
    brokers: tuple[tuple[int, ...], ...]  # for each move, those in whose lanes it is
    lanes: Mapping[int, Sequence[int]]
    partners: Mapping[int, AbstractSet[int]]  # for each lane, some broker of each move, another where there is one
    topic_ends: Mapping[str, int]


class Queue(Struct, frozen=True):
    cursors: Mapping[int, int]  # in each lane, nothing before this is waiting
    left: Mapping[int, int]  # bytes


def line_up(moves: Sequence[Move], urgency: Sequence[int]) -> tuple[Lanes, Queue]:
    lanes: dict[int, list[int]] = {}
    left: Counter[int] = Counter()
    brokers = []
    for n, move in enumerate(moves):
        carried = _bytes_by_broker(move)
        brokers.append(tuple(carried))
        for b, size in (carried or {NO_COPY: 0}).items():
            lanes.setdefault(b, []).append(n)
            left[b] += size
    ends = {move.id.topic: n + 1 for n, move in enumerate(moves)}
    partners = {b: {_partner(brokers[n], b) for n in lane} for b, lane in lanes.items()}
    return Lanes(tuple(moves), tuple(urgency), tuple(brokers), lanes, partners, ends), Queue({}, dict(left))


def finished(queue: Queue, moves: Sequence[Move]) -> Queue:
    left = dict(queue.left)
    for move in moves:
        for b, size in _bytes_by_broker(move).items():
            left[b] -= size
    return Queue(queue.cursors, left)


def take(lanes: Lanes, queue: Queue, status: bytearray, load: Load, limits: Limits) -> tuple[Queue, list[int]]:
    """Mark as many moves active as the limits allow, and add them to `load`."""
    end, busy = len(status), load.on_broker
    hopeless = load.saturated.issuperset
    if limits.by_topic:
        open_ones = [n for kind in (Status.QUEUED, Status.ACTIVE, Status.HELD) if (n := status.find(kind)) >= 0]
        end = lanes.topic_ends[lanes.moves[min(open_ones)].id.topic] if open_ones else 0
    cursors = dict(queue.cursors)

    def rank(b: int) -> tuple[int, float, int] | None:
        lane, at = lanes.lanes[b], cursors.get(b, 0)
        while at < len(lane) and status[lane[at]] != _QUEUED:
            at += 1
        cursors[b] = at
        if at == len(lane) or lane[at] >= end or b in load.saturated:
            return None
        return lanes.urgency[lane[at]], -queue.left[b] / (1 + busy.get(b, 0)), b

    turns = (
        [] if load.full else [turn for b, them in lanes.partners.items() if not hopeless(them) and (turn := rank(b))]
    )
    heapify(turns)
    taken: list[int] = []
    while turns and not load.full:
        turn = heappop(turns)
        if (now := rank(turn[2])) == turn:
            if (chosen := _startable(lanes, turn[2], cursors[turn[2]], end, status, load)) is None:
                continue
            status[chosen] = Status.ACTIVE
            load.add(lanes.moves[chosen])
            taken.append(chosen)
        if now:
            heappush(turns, now)
    return Queue(cursors, queue.left), taken


def _startable(lanes: Lanes, b: int, start: int, end: int, status: bytearray, load: Load) -> int | None:
    """The first of the next few that wait in a lane, and that the limits admit."""
    if load.saturated >= lanes.partners[b]:
        return None
    unhindered, brokers, to_try = load.saturated.isdisjoint, lanes.brokers, LOOKAHEAD
    for n in lanes.lanes[b][start : start + 16 * LOOKAHEAD]:
        if status[n] == _QUEUED:
            if unhindered(brokers[n]) and n < end and load.admits(lanes.moves[n]):
                return n
            if not (to_try := to_try - 1):
                break
    return None


def _partner(brokers: tuple[int, ...], b: int) -> int:
    """A receiver if possible, since a plan tends to have fewer of those than senders."""
    return next((other for other in reversed(brokers) if other != b), b)


@lru_cache(maxsize=4096)
def _weight(move: Move) -> _Weight:
    copies = move.copies
    return _Weight(max(len(copies), 1), tuple(Counter(b for copy in copies for b in copy.brokers).items()))


def _bytes_by_broker(move: Move) -> dict[int, int]:
    carried: dict[int, int] = {}
    for copy in move.copies:
        for b in copy.brokers:
            carried[b] = carried.get(b, 0) + copy.bytes
    return carried
