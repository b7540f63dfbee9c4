"""Is there room for a move? None may add bytes to a broker, or to a single log dir, that would end above --max-disk.

Where a move names no log dir, Kafka puts the replica in the one with the fewest logs, however full it is. So every dir
that Kafka could choose must have room. Only a look at the whole cluster counts the logs; without one it could be any.
"""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Sequence
from functools import cached_property
from math import floor
from typing import NamedTuple

from rackwise.model import words
from rackwise.model.move_obstacle import RoomObstacle, disk_named
from rackwise.model.moves import Move
from rackwise.model.snapshot import ANY_DIR, Broker, LogDir, PartitionId, Snapshot


class Place(NamedTuple):
    """A log dir, or with no path all of a broker's."""

    broker: int
    path: str | None = None

    def __str__(self) -> str:
        return disk_named(self.broker, self.path)


def room(disk: Broker | LogDir, max_disk: float) -> int | None:
    """The bytes that it may still gain, if that is known."""
    if disk.total_bytes is None or disk.free_bytes is None:
        return None
    return floor(disk.total_bytes * max_disk / 100) - (disk.total_bytes - disk.free_bytes)


class Room:
    """The room in one look, less what has been promised to the moves under way."""

    def __init__(self, snapshot: Snapshot, max_disk: float, whole: bool) -> None:
        self._snapshot, self._max_disk, self._whole = snapshot, max_disk, whole
        self._left = _room_by_place(snapshot, max_disk)
        self._promised: Counter[Place] = Counter()  # under the path ANY_DIR, what Kafka has yet to choose a dir for
        self._changing: Counter[int] = Counter()  # by broker, how far its dirs' counts of logs may yet drift apart

    def promise(self, move: Move) -> None:
        for place in self._gains(move):
            self._promised[place] += _yet_to_write(move, place, self._snapshot)
        self._changing.update([*set(move.origin).symmetric_difference(move.target), *move.between_dirs * 2])

    def obstacle(self, move: Move) -> RoomObstacle | None:
        for place in self._gains(move):
            if place.path != ANY_DIR and not self._fits(move, place):
                return RoomObstacle("no_room", *place, move.size, self._max_disk)
        return self.bad_choice(move)

    def bad_choice(self, move: Move) -> RoomObstacle | None:
        """Why the choice of a log dir cannot be left to Kafka."""
        for place in self.at_risk(move):
            return RoomObstacle("left_to_kafka", *place, move.size, self._max_disk)
        return None

    def at_risk(self, move: Move) -> list[Place]:
        return [place for place in self.crowded(move) if self._could_be_chosen(place)]

    def crowded(self, move: Move) -> list[Place]:
        """The log dirs with no room for the move, on the brokers where Kafka will choose one."""
        brokers = [place.broker for place in self._gains(move) if place.path == ANY_DIR]
        return [place for b in brokers for place in self._usable(b) if not self._fits(move, place)]

    def _gains(self, move: Move) -> Iterator[Place]:
        return _gains(move, self._snapshot) if move.size else iter(())

    def _fits(self, move: Move, place: Place) -> bool:
        unplaced = self._promised[Place(place.broker, ANY_DIR)] if place.path else 0
        return place not in self._left or move.size + self._promised[place] + unplaced <= self._left[place]

    def _usable(self, b: int) -> list[Place]:
        return [Place(b, d.path) for d in self._snapshot.broker[b].log_dirs if not d.failed and not d.cordoned]

    def _could_be_chosen(self, place: Place) -> bool:
        if not self._whole or self._snapshot.missing:
            return True
        logs, b = self._logs, place.broker
        fewest = min(logs[other] for other in self._usable(b))
        return logs[place] <= fewest + logs[Place(b, ANY_DIR)] + self._changing[b]

    @cached_property
    def _logs(self) -> Counter[Place]:
        """Under the path ANY_DIR are those whose dir is unknown, or that are about to leave it."""
        logs: Counter[Place] = Counter()
        for partition in self._snapshot.partitions:
            for b in set(partition.replicas).difference(partition.offline):
                logs[Place(b, ANY_DIR if b in partition.removing else partition.log_dir(b))] += 1
        return logs


def no_order(moves: Sequence[Move], flying: Collection[PartitionId], snapshot: Snapshot, max_disk: float) -> str | None:
    """A disk holds a new replica before it is rid of an old one. This says where no order of the moves has room."""
    left = _room_by_place(snapshot, max_disk)
    waiting: dict[Place, list[Move]] = defaultdict(list)
    ready = sorted((move for move in moves if move.size), key=lambda move: move.id in flying)
    while ready:
        freed: dict[Place, None] = {}
        for move in reversed(ready):
            gains = [place for place in _gains(move, snapshot) if place in left]
            full = [place for place in gains if left[place] < move.size]
            if full and move.id not in flying:
                waiting[full[0]].append(move)
                continue
            for place in gains:
                left[place] -= _yet_to_write(move, place, snapshot)
            for place in (place for place in _losses(move, snapshot) if place in left):
                left[place] += move.size
                freed[place] = None
        ready = [move for place in freed for move in waiting.pop(place, ())]
    for place, stuck in waiting.items():
        return (
            f"{place} would pass --max-disk {max_disk:g}% on the way: it has no room for "
            f"{words.some(sorted(move.id for move in stuck))} ({words.size(sum(move.size for move in stuck))})"
        )
    return None


def _room_by_place(snapshot: Snapshot, max_disk: float) -> dict[Place, int]:
    disks: dict[Place, Broker | LogDir] = {Place(broker.id): broker for broker in snapshot.brokers}
    disks |= {Place(broker.id, d.path): d for broker in snapshot.brokers for d in broker.log_dirs}
    return {place: left for place, disk in disks.items() if (left := room(disk, max_disk)) is not None}


def _gains(move: Move, snapshot: Snapshot) -> Iterator[Place]:
    """Each broker that takes a new replica, and each log dir that is written to."""
    named = move.named_dirs
    for b in move.adding:
        yield Place(b)
        if b in snapshot.broker and snapshot.broker[b].log_dirs:
            yield Place(b, named.get(b) or _dir_of(move, b, snapshot))
    yield from (Place(b, named[b]) for b in move.between_dirs)


def _losses(move: Move, snapshot: Snapshot) -> Iterator[Place]:
    leaving = [b for b in move.origin if b not in move.target]
    yield from map(Place, leaving)
    yield from (Place(b, _dir_of(move, b, snapshot)) for b in (*leaving, *move.between_dirs))


def _dir_of(move: Move, b: int, snapshot: Snapshot) -> str:
    """A partition names its log dirs only where a broker has several."""
    dirs = snapshot.broker[b].log_dirs if b in snapshot.broker else ()
    return dirs[0].path if len(dirs) == 1 else snapshot.partition[move.id].log_dir(b)


def _yet_to_write(move: Move, place: Place, snapshot: Snapshot) -> int:
    """A copy between log dirs shows no progress, so it counts in full until it ends."""
    partition = snapshot.partition.get(move.id)
    if partition is None or place.broker not in partition.adding or not partition.sizes:
        return move.size
    if place.path not in (None, _dir_of(move, place.broker, snapshot)):
        return move.size
    return max(move.size - (partition.sizes[partition.replicas.index(place.broker)] or 0), 0)
