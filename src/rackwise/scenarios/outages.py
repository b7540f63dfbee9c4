"""The sets of nodes whose loss is asked about, and the facts that an answer needs."""

from collections.abc import Collection, Mapping

import numpy as np
from msgspec import Struct

from rackwise.model import words
from rackwise.model.errors import BadInput
from rackwise.model.obstacle import UnknownObstacle
from rackwise.model.record import record_rows
from rackwise.model.snapshot import Snapshot
from rackwise.model.table import NONE, any_in_row
from rackwise.policy.sets import among
from rackwise.safety import quorum


class Outage(Struct, frozen=True):
    nodes: frozenset[int]
    rack: str | None = None
    unplaced: frozenset[int] = frozenset()  # voters whose rack is unknown, and which may be lost as well


def surely_down(snapshot: Snapshot) -> frozenset[int]:
    """A broker that we cannot reach is never counted on, but may be serving, so that losing it can still hurt."""
    return snapshot.down - snapshot.silent - snapshot.presumed_down


def of_nodes(snapshot: Snapshot, nodes: Collection[int]) -> Outage:
    known = quorum.voters(snapshot).union(snapshot.table.broker_index)
    if strangers := set(nodes) - known:
        raise BadInput(
            f"The cluster has no {words.named('node', strangers)}. Its nodes are {words.ids(known) or 'none'}."
        )
    return Outage(frozenset(nodes))


def of_each_broker(snapshot: Snapshot) -> list[Outage]:
    return [Outage(frozenset([b])) for b in _running(snapshot)]


def of_each_rack(snapshot: Snapshot, controller_racks: Mapping[int, str]) -> list[Outage]:
    """Kafka does not tell the rack of a dedicated controller, so only `controller_racks` can."""
    dedicated = quorum.voters(snapshot).difference(snapshot.table.broker_index)
    if strangers := controller_racks.keys() - dedicated:
        raise BadInput(
            f"--controller-racks: the cluster has no dedicated {words.named('controller', strangers)}. "
            f"It has {words.ids(dedicated) or 'none'}."
        )
    rack_of = racks_of(snapshot, _running(snapshot)) | dict(controller_racks)
    unplaced = dedicated.difference(controller_racks)
    return [
        Outage(frozenset(node for node in rack_of if rack_of[node] == rack), rack, unplaced)
        for rack in sorted(set(rack_of.values()))
    ]


def racks_of(snapshot: Snapshot, brokers: Collection[int]) -> dict[int, str]:
    """Raises BadInput unless each has one."""
    racks = {broker.id: broker.rack for broker in snapshot.brokers if broker.rack}
    if without := set(brokers) - racks.keys():
        raise BadInput(
            f"Cannot tell: no rack is known for {words.named('broker', without)}. With a file, supply the racks with "
            "--racks 1-3=a,4-6=b; with a cluster, set broker.rack."
        )
    return {b: racks[b] for b in brokers}


def unknown_facts(snapshot: Snapshot, outages: Collection[Outage]) -> list[UnknownObstacle]:
    """What the snapshot would have to say of these nodes, and does not. Only the first partition is named."""
    table, nodes = snapshot.table, frozenset[int]().union(*(outage.nodes for outage in outages))
    found, named = [], tuple(sorted(nodes))
    unread = (~table.isr_known | (table.min_isr == NONE)) & ~table.leaderless & ~record_rows(table)
    rows = np.flatnonzero(unread)
    for row in rows[any_in_row(among(nodes, table.brokers)[table.replicas[rows]])][:1].tolist():
        if table.isr_known[row]:
            found.append(UnknownObstacle(kind="unknown_min_isr", nodes=named, partition=table.row(row).id))
        else:
            found.append(UnknownObstacle(kind="unknown_isr", nodes=named, partition=table.row(row).id))
    if snapshot.quorum and snapshot.quorum.fetch_timeout_ms is None and nodes & quorum.voters(snapshot):
        found.append(UnknownObstacle(kind="unknown_fetch_timeout", nodes=named))
    return found


def _running(snapshot: Snapshot) -> list[int]:
    if not (running := sorted(snapshot.table.broker_index.keys() - surely_down(snapshot))):
        raise BadInput("No broker is up, so there is none to lose. `rackwise status` says more.")
    return running
