"""What each replica really holds. It is the partition's size, except where `Partition.sizes` says otherwise."""

from functools import cached_property

import numpy as np
from msgspec import Struct

from rackwise.model.table import NONE, Bools, Ints, Table


class CatchUp(Struct, frozen=True, kw_only=True):
    """A running broker that lacks bytes of replicas that are its own already, as after the loss of its disks."""

    broker: int
    replicas: int  # that are out of sync
    bytes: int  # that it has of `total_bytes`
    total_bytes: int  # of all its replicas, once they are in sync

    @property
    def percent(self) -> float:
        """Rounded down, so that it is not 100 while something is lacking."""
        return 1000 * self.bytes // self.total_bytes / 10


class ReplicaBytes:
    def __init__(self, table: Table) -> None:
        self._table = table

    @cached_property
    def _reported(self) -> Ints:
        """For each slot of the table's `replicas`: its own size, or NONE."""
        table = self._table
        found = np.full(table.replicas.shape, NONE, np.int64)
        if table.has_replica_sizes:
            lists = [partition.sizes or () for partition in table.rows(np.arange(len(table)))]
            lengths = np.fromiter(map(len, lists), np.int64, len(lists))
            sizes = [NONE if size is None else size for each in lists for size in each]
            found[np.arange(table.replicas.shape[1]) < lengths[:, None]] = sizes
        return found

    @cached_property
    def of_slots(self) -> Ints:
        """For each slot of the table's `replicas`; NONE where that is unknown."""
        return np.where(self._reported == NONE, self._table.size[:, None], self._reported)

    def of_brokers(self) -> Ints:
        """A move whose replicas' sizes are unknown is taken at its target."""
        table = self._table
        return self._sums(self.of_slots, table.present & (~table.removing | (self._reported != NONE)))

    def catching_up(self) -> tuple[CatchUp, ...]:
        """A broker is left out if the size of one of its replicas that are out of sync is unknown."""
        table = self._table
        if (self._reported == NONE).all():
            return ()
        own = table.live & ~table.adding & ~table.removing
        behind = own & ~table.in_sync & (table.isr_known & ~table.leaderless)[:, None]
        whole = np.broadcast_to(table.size[:, None], own.shape)
        total, lacking = self._sums(whole, own), self._sums(whole - self.of_slots, behind)
        count = np.bincount(table.replicas[behind], minlength=len(table.brokers))
        lacking[table.replicas[behind & (self._reported == NONE)]] = 0
        return tuple(
            CatchUp(broker=b, replicas=int(count[n]), bytes=int(total[n] - lacking[n]), total_bytes=int(total[n]))
            for b, n in table.broker_index.items()
            if lacking[n]
        )

    def _sums(self, amounts: Ints, slots: Bools) -> Ints:
        """For each broker, over these slots. An amount below zero adds nothing."""
        sums = np.zeros(len(self._table.brokers), np.int64)
        np.add.at(sums, self._table.replicas[slots], np.maximum(amounts[slots], 0))
        return sums
