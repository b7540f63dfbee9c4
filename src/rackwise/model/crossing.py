"""How much of what a plan copies goes from one rack to another, which in a cloud is what a move costs.

Kafka fills a new replica from the partition's leader, even when its own rack holds the data. So there are two answers:
with the leaders as they are, and with an in-sync replica in the new one's rack leading for the copy.

A copy between the log dirs of one broker is not counted. A broker with no rack may be anywhere, so its rack is unknown.
"""

from collections.abc import Callable, Iterable

import numpy as np
from msgspec import Struct

from rackwise.model.moves import Move
from rackwise.model.plan import Change
from rackwise.model.snapshot import PartitionId, Snapshot
from rackwise.model.table import NONE, Bools, Ints, any_in_row, padded


class Copied(Struct, frozen=True):
    """Some of a plan's new replicas."""

    copies: int
    bytes: int | None  # None if the size of one of them is unknown


class Crossing(Struct, frozen=True):
    """A part is None if it turns on a rack, a leader or an ISR that is unknown."""

    total: Copied  # every new replica
    from_leader: Copied | None  # those in another rack than today's leader
    in_rack: Copied | None  # those that still cross when each copies within its rack where it can


def crossing(
    snapshot: Snapshot,
    changes: Iterable[Change | Move],
    may_lead: Callable[[PartitionId, int], bool] | None = None,
) -> Crossing:
    """What is still to copy for these changes. One for a partition that the snapshot lacks copies nothing.

    `may_lead` says whether an in-sync follower, by its broker's id, may lead for a copy. By default any may.
    """
    table = snapshot.table
    found = [(row, change) for change in changes if (row := table.find(change.id)) is not None]
    rows = np.array([row for row, _ in found], np.int64)
    ids = padded([change.target if isinstance(change, Move) else change.replicas for _, change in found])
    stranger = len(table.brokers)  # stands for any broker that the snapshot does not know
    targets = np.where(np.isin(ids, table.brokers) | (ids == NONE), table.indexes(ids), stranger)
    sources = table.in_sync[rows]
    if may_lead:
        for n, slot in np.argwhere(sources).tolist():
            sources[n, slot] = may_lead(found[n][1].id, int(table.brokers[table.replicas[rows[n], slot]]))
    return crossing_of_rows(snapshot, rows, targets, sources)


def crossing_of_rows(snapshot: Snapshot, rows: Ints, targets: Ints, sources: Bools) -> Crossing:
    """The same, in bulk: these rows of the snapshot's table are to have these `targets`, as indexes of brokers.

    `sources` says, for each slot of those rows' replicas, whether it is in sync and may lead for a copy.
    """
    table, rack = snapshot.table, rack_numbers(snapshot)
    whole = np.where(table.adding[rows] & ~table.in_sync[rows], NONE, table.replicas[rows])
    new = targets != NONE
    for column in whole.T:
        new &= targets != column[:, None]
    which, slot = np.nonzero(new)  # from here on, an entry for each copy
    row, broker = rows[which], targets[which, slot]
    size = _still_to_copy(snapshot, row, broker)

    own, leaders = rack[broker], rack[table.leader[row]]
    racks = rack[table.replicas[row]]
    offered = sources[which] | (table.present[row] & (table.replicas[row] == table.leader[row, None]))
    served = any_in_row(offered & (racks == own[:, None]))
    # Where the ISR is unknown, any live replica may be in it.
    possible = offered | (table.live[row] & ~table.isr_known[row, None])
    in_doubt = ~served & any_in_row(possible & ((racks == own[:, None]) | (racks == NONE)))
    placed = not (own == NONE).any()
    return Crossing(
        _copied(size),
        _copied(size[own != leaders]) if placed and not (leaders == NONE).any() else None,
        _copied(size[~served]) if placed and not in_doubt.any() else None,
    )


def rack_numbers(snapshot: Snapshot) -> Ints:
    """A number for the rack of each broker of the table, or NONE. One more entry answers for NONE."""
    named = snapshot.known_racks
    number = {name: n for n, name in enumerate(sorted(set(named.values())))}
    return np.array([*(number[named[b]] if b in named else NONE for b in snapshot.table.broker_index), NONE], np.int32)


def _still_to_copy(snapshot: Snapshot, rows: Ints, brokers: Ints) -> Ints:
    """The size of each copy, less what it holds already if it is under way; NONE where that is unknown."""
    table = snapshot.table
    size = table.size[rows]
    for n in np.flatnonzero(table.moving[rows] & (size != NONE)).tolist():
        held = dict(zip(table.replicas[rows[n]].tolist(), table.row(rows[n]).sizes or (), strict=False))
        size[n] -= min(held.get(int(brokers[n])) or 0, size[n])
    return size


def _copied(sizes: Ints) -> Copied:
    return Copied(len(sizes), None if (sizes == NONE).any() else int(sizes.sum()))
