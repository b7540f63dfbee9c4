"""A snapshot as columns."""

import gc
import weakref

from rackwise.model.snapshot import Partition, Snapshot


def test_a_table_goes_with_its_snapshot_without_waiting_for_the_garbage_collector():
    snapshot = Snapshot(partitions=(Partition("orders", 0, (1, 2), isr=(1,), leader=1),))
    assert snapshot.table.alive.tolist() == [True, False]
    table = weakref.ref(snapshot.table)
    gc.disable()
    try:
        del snapshot
        assert table() is None
    finally:
        gc.enable()
