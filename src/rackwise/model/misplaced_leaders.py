"""The partitions that are led by another broker than they should be. Each answer has an entry for each row."""

import numpy as np

from rackwise.model.snapshot import Snapshot
from rackwise.model.table import NONE, Bools, any_in_row


def not_on_preferred(snapshot: Snapshot) -> Bools:
    """It has a leader, which is not its first replica. One with no leader is offline instead."""
    table = snapshot.table
    return np.asarray((table.leader != NONE) & (table.leader != table.replicas[:, 0]))


def electable(snapshot: Snapshot) -> Bools:
    """Those of `not_on_preferred` that are not moving, and whose preferred leader is in sync and not demoted."""
    table = snapshot.table
    may_lead = table.in_sync[:, 0] & ~_demoted(snapshot)[table.replicas[:, 0]]
    return np.asarray(not_on_preferred(snapshot) & may_lead & ~table.moving)


def needlessly_on_demoted(snapshot: Snapshot) -> Bools:
    """A demoted broker leads it, though a replica on one that is not demoted is in sync."""
    table, demoted = snapshot.table, _demoted(snapshot)
    others = any_in_row(table.in_sync & ~demoted[table.replicas])
    return np.asarray((table.leader != NONE) & demoted[table.leader] & others)


def _demoted(snapshot: Snapshot) -> Bools:
    return np.isin(snapshot.table.brokers, list(snapshot.demoted))
