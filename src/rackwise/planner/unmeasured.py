"""Partitions whose traffic is unknown, and the brokers that have too many of them to be judged.

An unknown rate adds nothing to a broker's load. So one with many would look idle, and a plan would load it further.
"""

import numpy as np

from rackwise.model.errors import Refused
from rackwise.model.record import record_rows
from rackwise.model.table import NONE, Bools, Ints, Table
from rackwise.planner.names import some_partitions
from rackwise.planner.replica_sets import per_broker

MOST_UNKNOWN = 0.1  # the part of a broker's partitions whose traffic may be unknown


def unmeasured_rows(table: Table) -> Bools:
    """Where no bytes out are known at all, we do without them."""
    return np.asarray((table.bytes_in == NONE) | (table.bytes_out == NONE) & (table.bytes_out != NONE).any())


def unmeasured_brokers(table: Table, carriers: Ints, unknown: Bools) -> Bools:
    """`carriers` has a list of brokers for each row."""
    count = len(table.brokers)
    missing = per_broker(carriers[_that_matter(table, unknown)], count)
    return np.asarray(table.alive & (missing > MOST_UNKNOWN * per_broker(carriers, count)))


def check_enough_is_measured(table: Table, unknown: Bools) -> None:
    leaders = table.target[:, :1]
    if not unknown.any() or not (brokers := np.flatnonzero(unmeasured_brokers(table, leaders, unknown))).size:
        return
    led = leaders[:, 0] == brokers[0]
    rows = np.flatnonzero(led & _that_matter(table, unknown))
    names = some_partitions(table, rows)
    raise Refused(
        f"Broker {table.brokers[brokers[0]]} may be busier than it looks: the traffic is unknown for {len(rows):,} of "
        f"the {int(led.sum()):,} partitions that it is to lead ({names}). Measure again with --sample, add their rates "
        "as another --snapshot, or do without their topics with --exclude."
    )


def _that_matter(table: Table, unknown: Bools) -> Bools:
    """A partition with no leader has no traffic to miss, and our own topic next to none."""
    rows = unknown & ~table.leaderless
    rows[record_rows(table)] = False
    return np.asarray(rows)
