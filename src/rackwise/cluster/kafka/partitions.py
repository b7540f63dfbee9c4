"""A snapshot's partitions, from Metadata, the moves in flight and the log dirs. All are worked out as columns."""

from collections.abc import Callable, Collection, Iterable, Mapping
from functools import reduce
from itertools import repeat
from typing import Any, NamedTuple

import numpy as np
from msgspec.structs import replace
from numpy.typing import NDArray

from rackwise.cluster.kafka.by_topic import Keys
from rackwise.cluster.kafka.disks import LogDirReport
from rackwise.cluster.kafka.listing import Listing
from rackwise.model.snapshot import ANY_DIR, FutureReplica, Partition
from rackwise.model.table import NONE, Bools, Columns, Ints, among, any_in_row, padded, tabulated

Moves = Mapping[tuple[str, int], Any]  # entries of ListPartitionReassignments
Objects = NDArray[np.object_]


class Rows(Keys):
    """The listed partitions of some topics."""

    def __init__(self, listing: Listing, names: Collection[str]) -> None:
        topics = sorted({topic.name for topic in listing.topics if topic.partitions and topic.name in names})
        index = {name: n for n, name in enumerate(topics)}
        indexes = np.array([index.get(topic.name, NONE) for topic in listing.topics], np.int64)
        topic = np.repeat(indexes, [topic.partitions for topic in listing.topics])
        order = np.argsort(topic << 32 | listing.number, kind="stable")[np.count_nonzero(topic == NONE) :]
        super().__init__(topics, topic[order], listing.number[order])
        self.leader, self.replicas = listing.leader[order], listing.replicas[order]
        self.isr, self.offline = listing.isr[order], listing.offline[order]

    def of_moves(self, moves: Moves) -> dict[int, Any]:
        """By row."""
        topics = np.array([self.index.get(name.encode(), NONE) for name, _ in moves], np.int64)
        rows = self.find(topics, np.array([number for _, number in moves], np.int64))
        return {row: move for row, move in zip(rows.tolist(), moves.values(), strict=True) if row != NONE}


class _Copies(NamedTuple):
    """What log dirs say of each slot of the replicas."""

    size: Ints  # NONE where none lists it
    path: Ints  # an index into `paths`
    paths: list[str]
    future: dict[int, list[FutureReplica]]  # by row


class _OnDisk(NamedTuple):
    """The fields of each partition that come from log dirs."""

    size: Ints
    log_dirs: Iterable[Any]
    sizes: Iterable[Any]
    future: Mapping[int, list[FutureReplica]]


def assembled(
    rows: Rows, before: Moves, after: Moves, live: Collection[int], disks: LogDirReport
) -> tuple[Partition, ...]:
    """Metadata shows a moving partition as one with more replicas, so moves were listed `before` it and `after` it.

    One that ended in between is still shown as moving, if Metadata has its replicas as they were.
    """
    ended = rows.of_moves(before).items()
    moves = {row: move for row, move in ended if list(move.replicas) == [b for b in rows.replicas[row] if b != NONE]}
    moves |= rows.of_moves(after)
    replicas, nobody = _replaced(rows.replicas, moves, "replicas"), np.full((len(rows), 1), NONE, np.int32)
    adding, removing = _replaced(nobody, moves, "adding_replicas"), _replaced(nobody, moves, "removing_replicas")
    isr = np.where(among(rows.isr, replicas), rows.isr, NONE)
    offline = np.where(np.isin(rows.offline, list(live)), rows.offline, NONE)  # Kafka lists stopped brokers here too
    on_disk = _on_disk(rows, replicas, list(moves), disks)
    partitions = list(
        map(
            Partition,
            np.array(rows.topics, np.object_)[rows.topic],
            rows.number.tolist(),
            _lists(replicas),
            _lists(isr),
            _or_none(rows.leader),
            _or_none(on_disk.size),
            _lists(adding),
            _lists(removing),
            _lists(offline),
            on_disk.log_dirs,
            on_disk.sizes,
        )
    )
    copying = np.zeros(len(rows), np.bool_)
    for row, future in on_disk.future.items():
        partitions[row] = replace(partitions[row], future=tuple(future))
        copying[row] = bool(partitions[row].copying)
    columns = Columns(
        topics=list(rows.topics),
        topic=rows.topic,
        number=rows.number,
        replica_ids=replicas,
        leader_id=np.maximum(rows.leader, NONE),
        leaderless=rows.leader < 0,
        isr_known=np.ones(len(rows), np.bool_),
        in_isr=among(replicas, isr),
        adding=among(replicas, adding),
        removing=among(replicas, removing),
        offline=among(replicas, offline),
        copying=copying,
        size=on_disk.size,
    )
    return tabulated(partitions, columns)


def _on_disk(rows: Rows, replicas: Ints, moving: list[int], disks: LogDirReport) -> _OnDisk:
    """A partition's size is its leader's, or else the largest.

    Its log dirs are named if one of its brokers has several. Each replica's own size is given while it moves, or lags
    on a broker that answered: there, a replica that is not listed is empty.
    """
    if not disks.listed:
        return _OnDisk(np.full(len(rows), NONE, np.int64), repeat(None), repeat(None), {})
    copies, present, answered = _copies(rows, replicas, disks), replicas != NONE, np.isin(replicas, list(disks.dirs))
    leaders = reduce(np.maximum, np.where(replicas == rows.leader[:, None], copies.size, NONE).T)
    several = any_in_row(np.isin(replicas, [b for b, dirs in disks.dirs.items() if len(dirs) > 1]))
    unequal = any_in_row(answered & ~among(replicas, rows.isr) & ~among(replicas, rows.offline))
    unequal[moving] = True
    unequal &= any_in_row(copies.size != NONE)
    own_sizes = np.where(answered, np.maximum(copies.size, 0), NONE)
    return _OnDisk(
        np.where(leaders == NONE, reduce(np.maximum, copies.size.T), leaders),
        _tuples(copies.path, present & several[:, None], None, np.array(copies.paths, np.object_).take),
        _tuples(own_sizes, present & unequal[:, None], None, _or_none),
        copies.future,
    )


def _copies(rows: Rows, replicas: Ints, disks: LogDirReport) -> _Copies:
    """A log on a broker that the partition does not name is on its way out, and is passed over."""
    copies = _Copies(np.full(replicas.shape, NONE, np.int64), np.zeros(replicas.shape, np.int32), [ANY_DIR], {})
    for b, listed in disks.listed:
        row_of, path = rows.rows(listed.entries), listed.log_dir.path
        known = np.flatnonzero(row_of != NONE)
        named, slots = np.nonzero(replicas[row_of[known]] == b)
        entries = known[named]
        future = listed.future[entries]
        for n in entries[future].tolist():
            copies.future.setdefault(int(row_of[n]), []).append(FutureReplica(b, path, int(listed.size[n])))
        places = row_of[entries[~future]], slots[~future]
        copies.size[places], copies.path[places] = listed.size[entries[~future]], len(copies.paths)
        copies.paths.append(path)
    return copies


def _replaced(matrix: Ints, moves: Mapping[int, Any], field: str) -> Ints:
    """With this list of each move in its row, and just wide enough."""
    if moves:
        lists = padded([getattr(move, field) for move in moves.values()])
        matrix = np.pad(matrix, ((0, 0), (0, lists.shape[1])), constant_values=NONE)
        matrix[list(moves)] = NONE
        matrix[list(moves), : lists.shape[1]] = lists
    while matrix.shape[1] > 1 and (matrix[:, -1] == NONE).all():
        matrix = matrix[:, :-1]
    return np.ascontiguousarray(matrix)


def _or_none(numbers: Ints) -> Objects:
    found = numbers.astype(np.object_)
    found[numbers < 0] = None
    return found


def _lists(brokers: Ints) -> Iterable[Any]:
    return _tuples(brokers, brokers != NONE, (), np.asarray)


def _tuples(values: Ints, chosen: Bools, otherwise: object, shown: Callable[[Ints], NDArray[Any]]) -> Iterable[Any]:
    """For each row, its chosen values as `shown`. Rows of one length are made together, so the loop is `zip`'s."""
    if not chosen.any():
        return repeat(otherwise)
    found, lengths = np.empty(len(values), np.object_), sum(chosen.T, np.zeros(len(values), np.int32))
    found.fill(otherwise)
    for length in (np.flatnonzero(np.bincount(lengths)[1:]) + 1).tolist():
        rows = lengths == length
        columns = shown(values[chosen & rows[:, None]].reshape(-1, length).T).tolist()
        found[rows] = np.fromiter(zip(*columns, strict=True), np.object_, len(columns[0]))
    return found
