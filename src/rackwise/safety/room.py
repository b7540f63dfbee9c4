"""Is there room for a move? None may add bytes to a broker, or to a single log dir, that would end above --max-disk.

Where a move names no log dir, Kafka puts the replica in the one with the fewest logs, however full it is. So every dir
that Kafka could choose must have room. Only a look at the whole cluster counts the logs; without one it could be any.
Log dirs that share a file system share its room. A copy between two of them needs room too, until the old log goes.
"""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Sequence
from functools import cached_property
from math import floor
from operator import attrgetter
from typing import NamedTuple

from rackwise.model import words
from rackwise.model.capacity import file_systems
from rackwise.model.move_obstacle import RoomObstacle, disk_named
from rackwise.model.moves import Move
from rackwise.model.snapshot import ANY_DIR, Broker, LogDir, PartitionId, Snapshot
from rackwise.policy.planned import current_dir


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


def has_several_dirs(snapshot: Snapshot) -> bool:
    """Whether any broker has more than one log dir."""
    return max(map(len, map(attrgetter("log_dirs"), snapshot.brokers)), default=0) > 1


class Room:
    """The room in one look, less what has been promised to the moves under way.

    A broker's promises are added up only when it is asked about, and if it lacks the room for everybody's.
    """

    def __init__(self, snapshot: Snapshot, max_disk: float, whole: bool) -> None:
        self._snapshot, self._max_disk, self._whole = snapshot, max_disk, whole
        self._several_dirs = has_several_dirs(snapshot)  # if not, Kafka has no log dir to choose
        self._moves: list[Move] = []
        self._counted: dict[int, int] = {}  # by broker, how many of those are in `_promised`
        self._in_all = 0  # no disk has been promised more
        self._promised: Counter[Place] = Counter()  # under the path ANY_DIR, what Kafka has yet to choose a dir for

    def promise(self, move: Move) -> None:
        self._moves.append(move)
        self._in_all += move.size

    def promise_other_copies(self, own: Collection[PartitionId]) -> None:
        others = _of_other_copies(self._snapshot, own)
        self._promised.update(others)
        self._in_all += others.total()

    def overdrawn(self, place: Place) -> bool:
        """Whether it lacks the room for what has been promised."""
        return not self._fits(0, place)

    def obstacle(self, move: Move) -> RoomObstacle | None:
        for place in self._gains(move):
            if place.path != ANY_DIR and not self._fits(move.size, place):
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
        if not self._several_dirs:
            return []
        brokers = [place.broker for place in self._gains(move) if place.path == ANY_DIR]
        return [place for b in brokers for place in self._usable(b) if not self._fits(move.size, place)]

    def _gains(self, move: Move) -> Iterator[Place]:
        return _gains(move, self._snapshot) if move.size else iter(())

    def _add_up(self, b: int) -> None:
        for move in self._moves[self._counted.get(b, 0) :]:
            if b in move.between_dirs or (b in move.target and b not in move.origin):
                for place in self._gains(move):
                    if place.broker == b:
                        self._promised[place] += _yet_to_write(move, place, self._snapshot)
        self._counted[b] = len(self._moves)

    def _changing(self, b: int) -> int:
        """How far the counts of logs in a broker's dirs may yet drift apart."""
        return sum(((b in move.origin) != (b in move.target)) + 2 * (b in move.between_dirs) for move in self._moves)

    def _left(self, place: Place) -> int | None:
        if (broker := self._snapshot.broker.get(place.broker)) is None:
            return None
        disk = broker if place.path is None else next((d for d in broker.log_dirs if d.path == place.path), None)
        return None if disk is None else room(disk, self._max_disk)

    def _fits(self, size: int, place: Place) -> bool:
        if (left := self._left(place)) is None or size + self._in_all <= left:
            return True
        self._add_up(place.broker)
        sharing = [*self._sharing.get(place, [place]), Place(place.broker, ANY_DIR)] if place.path else [place]
        return size + sum(self._promised[each] for each in sharing) <= left

    @cached_property
    def _sharing(self) -> dict[Place, list[Place]]:
        return _sharing(self._snapshot)

    def _usable(self, b: int) -> list[Place]:
        return [Place(b, d.path) for d in self._snapshot.broker[b].log_dirs if d.usable]

    def _could_be_chosen(self, place: Place) -> bool:
        if not self._whole or self._snapshot.missing:
            return True
        logs, b = self._logs, place.broker
        fewest = min(logs[other] for other in self._usable(b))
        return logs[place] <= fewest + logs[Place(b, ANY_DIR)] + self._changing(b)

    @cached_property
    def _logs(self) -> Counter[Place]:
        """Under the path ANY_DIR are those whose dir is unknown, or that are about to leave it."""
        logs: Counter[Place] = Counter()
        for partition in self._snapshot.partitions:
            for b in set(partition.replicas).difference(partition.offline):
                logs[Place(b, ANY_DIR if b in partition.removing else partition.log_dir(b))] += 1
            for future in partition.future:
                logs[Place(future.broker, ANY_DIR)] += 2  # it counts in one dir now, and will stop counting in another
        return logs


def no_order(moves: Sequence[Move], flying: Collection[PartitionId], snapshot: Snapshot, max_disk: float) -> str | None:
    """A disk holds a new replica before it is rid of an old one. This says where no order of the moves has room.

    New disks of one model look like one file system. So room that one log dir gives up is credited to those that seem
    to share it, but what it takes is not charged to them. `Room` is the strict check.
    """
    left, sharing = _room_by_place(snapshot, max_disk), _sharing(snapshot)
    for place, size in _of_other_copies(snapshot, {move.id for move in moves}).items():
        if place in left:
            left[place] -= size
    gained: Counter[int] = Counter()
    for move in moves:
        for b in move.adding + move.between_dirs:
            gained[b] += move.size
    if all(left[place] >= gained[place.broker] for place in left if place.broker in gained):
        return None  # any order will do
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
            losses = (place for lost in _losses(move, snapshot) for place in sharing.get(lost, [lost]))
            for place in (place for place in losses if place in left):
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


def _of_other_copies(snapshot: Snapshot, own: Collection[PartitionId]) -> Counter[Place]:
    """What the copies between log dirs of other partitions than these have yet to write."""
    to_write: Counter[Place] = Counter()
    for partition in (p for p in snapshot.partitions if p.future and p.id not in own):
        for b, future in partition.copying.items():
            to_write[Place(b, future.log_dir)] += max((partition.size or 0) - future.size, 0)
    return to_write


def _sharing(snapshot: Snapshot) -> dict[Place, list[Place]]:
    """For each log dir of a broker with several, all those on its file system."""
    found = file_systems({broker.id: broker.log_dirs for broker in snapshot.brokers if len(broker.log_dirs) > 1})
    groups = ([Place(b, d.path) for d in each] for b, own in found.items() for each in own)
    return {place: group for group in groups for place in group}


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
    return current_dir(snapshot.partition[move.id], b, snapshot)


def _yet_to_write(move: Move, place: Place, snapshot: Snapshot) -> int:
    partition, b = snapshot.partition.get(move.id), place.broker
    if partition is None or b not in partition.replicas:
        return move.size
    if place.path not in (None, _dir_of(move, b, snapshot)):
        future = partition.copying.get(b)
        return max(move.size - (future.size if future and future.log_dir == place.path else 0), 0)
    if b not in partition.adding:
        return 0
    return max(move.size - ((partition.sizes[partition.replicas.index(b)] or 0) if partition.sizes else 0), 0)
