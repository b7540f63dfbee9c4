"""Which moves to take up next, at a cost that does not grow with the plan.

Moves are numbered in the order in which they should go. Each broker has a lane of those that it sends or receives, and
only the first few that are waiting in each lane are considered. The most urgent go first; among equals, those of the
broker with the most left to copy, since it decides when the run ends.
"""

from collections import Counter
from collections.abc import Mapping, Sequence
from heapq import heapify, heappop, heappush

from msgspec import Struct

from rackwise.model.moves import Limits, Move, Status

NO_COPY = -1  # the lane of moves that copy nothing
LOOKAHEAD = 24


class Load:
    """The copies under way, which is what the limits count, whatever kind each is."""

    def __init__(self, limits: Limits) -> None:
        self._limits = limits
        self.on_broker: Counter[int] = Counter()
        self.in_all = 0

    def add(self, move: Move) -> None:
        self.on_broker.update(_copies_by_broker(move))
        self.in_all += _places(move)

    def add_arrived(self) -> None:
        """It copies no more, but is watched until its preferred leader leads."""
        self.in_all += 1

    @property
    def full(self) -> bool:
        return self.in_all >= self._limits.at_once

    def admits(self, move: Move) -> bool:
        """A partition's copies start together, so a move with more of them than a limit allows goes alone."""
        fits = not self.in_all or self.in_all + _places(move) <= self._limits.at_once
        return fits and self.brokers_admit(move)

    def brokers_admit(self, move: Move) -> bool:
        busy, most = self.on_broker, self._limits.per_broker
        return all(not busy[b] or busy[b] + copies <= most for b, copies in _copies_by_broker(move).items())


class Lanes(Struct, frozen=True):
    moves: tuple[Move, ...]
    urgency: tuple[int, ...]  # for each move; lower goes first
    lanes: Mapping[int, Sequence[int]]
    topic_ends: Mapping[str, int]


class Queue(Struct, frozen=True):
    cursors: Mapping[int, int]  # in each lane, nothing before this is waiting
    left: Mapping[int, int]  # bytes


def line_up(moves: Sequence[Move], urgency: Sequence[int]) -> tuple[Lanes, Queue]:
    lanes: dict[int, list[int]] = {}
    left: Counter[int] = Counter()
    for n, move in enumerate(moves):
        for b, size in (_bytes_by_broker(move) or {NO_COPY: 0}).items():
            lanes.setdefault(b, []).append(n)
            left[b] += size
    ends = {move.id.topic: n + 1 for n, move in enumerate(moves)}
    return Lanes(tuple(moves), tuple(urgency), lanes, ends), Queue({}, dict(left))


def finished(queue: Queue, moves: Sequence[Move]) -> Queue:
    left = dict(queue.left)
    for move in moves:
        for b, size in _bytes_by_broker(move).items():
            left[b] -= size
    return Queue(queue.cursors, left)


def take(lanes: Lanes, queue: Queue, status: bytearray, load: Load, limits: Limits) -> tuple[Queue, list[int]]:
    """Mark as many moves active as the limits allow, and add them to `load`."""
    end, busy = len(status), load.on_broker
    if limits.by_topic:
        open_ones = [n for kind in (Status.QUEUED, Status.ACTIVE, Status.HELD) if (n := status.find(kind)) >= 0]
        end = lanes.topic_ends[lanes.moves[min(open_ones)].id.topic] if open_ones else 0
    cursors = dict(queue.cursors)

    def rank(b: int) -> tuple[int, float, int] | None:
        lane, at = lanes.lanes[b], cursors.get(b, 0)
        while at < len(lane) and status[lane[at]] != Status.QUEUED:
            at += 1
        cursors[b] = at
        if at == len(lane) or lane[at] >= end or busy[b] >= limits.per_broker:
            return None
        return lanes.urgency[lane[at]], -queue.left[b] / (1 + busy[b]), b

    def startable(b: int) -> int | None:
        waiting = (n for n in _from(lanes.lanes[b], cursors[b]) if status[n] == Status.QUEUED)
        for n, _ in zip(waiting, range(LOOKAHEAD), strict=False):
            if n < end and load.admits(lanes.moves[n]):
                return n
        return None

    turns = [] if load.full else [turn for b in lanes.lanes if (turn := rank(b))]
    heapify(turns)
    taken: list[int] = []
    while turns and not load.full:
        turn = heappop(turns)
        if (now := rank(turn[2])) == turn:
            if (chosen := startable(turn[2])) is None:
                continue
            status[chosen] = Status.ACTIVE
            load.add(lanes.moves[chosen])
            taken.append(chosen)
        if now:
            heappush(turns, now)
    return Queue(cursors, queue.left), taken


def _from(lane: Sequence[int], start: int) -> Sequence[int]:
    return lane[start : start + 16 * LOOKAHEAD]


def _places(move: Move) -> int:
    """A move that copies nothing is still a request to Kafka, and counts as one."""
    return max(len(move.copies), 1)


def _copies_by_broker(move: Move) -> Counter[int]:
    return Counter(b for copy in move.copies for b in copy.brokers)


def _bytes_by_broker(move: Move) -> dict[int, int]:
    carried: dict[int, int] = {}
    for copy in move.copies:
        for b in copy.brokers:
            carried[b] = carried.get(b, 0) + copy.bytes
    return carried
