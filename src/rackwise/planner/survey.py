"""A cluster as it stands: load, skew and health. `status`, `watch` and `report` all show this."""

from collections.abc import Collection, Sequence

import numpy as np
from msgspec import Struct

from rackwise.model.errors import Refused
from rackwise.model.policy import Policy
from rackwise.model.request import Request
from rackwise.model.snapshot import Partition, Quorum, Replicas, Snapshot
from rackwise.model.table import NONE, Bools, any_in_row
from rackwise.planner.layout import per_broker
from rackwise.planner.problem import Problem
from rackwise.planner.shares import band
from rackwise.planner.solve import replica_shares
from rackwise.policy.checking import Audit

NAMED = 100


class Load(Struct, frozen=True, kw_only=True):
    """Of a broker or a rack. Skew is percent from the mean over brokers that are up or hold something."""

    replicas: int
    leaders: int
    bytes: int | None
    skew: float
    leader_skew: float
    bytes_skew: float | None


class BrokerLoad(Load, frozen=True, kw_only=True):
    id: int
    rack: str | None
    alive: bool
    cordoned: bool
    failed_log_dirs: int
    disk_percent: float | None
    band: tuple[int, int] | None
    outside_band: bool


class RackLoad(Load, frozen=True, kw_only=True):
    rack: str | None
    brokers: int


class Ailing(Struct, frozen=True):
    count: int
    partitions: tuple[str, ...]  # the first few


class InFlight(Struct, frozen=True):
    partition: str
    origin: Replicas
    target: Replicas
    percent: float | None  # copied


class Survey(Struct, frozen=True, kw_only=True):
    cluster_id: str | None
    topics: int
    partitions: int
    brokers: tuple[BrokerLoad, ...]
    racks: tuple[RackLoad, ...]
    offline: Ailing  # no leader
    short: Ailing  # fewer in sync than it needs
    under_replicated: Ailing
    rack_breaking: Ailing
    moving: int
    moves: tuple[InFlight, ...]  # the first few
    quorum: Quorum | None
    zookeeper_controller: int | None
    unknown: tuple[str, ...]


def survey(
    snapshot: Snapshot,
    policy: Policy | None = None,
    tolerance: float = 5,
    named: int | None = NAMED,
    remove: Collection[int] = (),
) -> Survey:
    table = snapshot.table

    def ailing(rows: Bools) -> Ailing:
        found = np.flatnonzero(rows)
        return Ailing(len(found), tuple(str(table.row(n).id) for n in found[:named].tolist()))

    in_sync = table.in_sync.sum(axis=1)
    breaking = np.zeros(len(table), np.bool_)
    for finding in Audit(snapshot, policy, False).of_racks("error"):
        breaking[finding.rows] |= finding.kind == "rack"
    unknown = {"in-sync replicas": ~table.isr_known, "min ISRs": table.min_isr == NONE}
    brokers = _brokers(
        snapshot, _bands(snapshot, policy, Request(tolerance=tolerance, remove=tuple(remove), allow_fewer_racks=True))
    )
    return Survey(
        cluster_id=snapshot.cluster_id,
        topics=len(table.topics),
        partitions=len(table),
        brokers=brokers,
        racks=_racks(brokers),
        offline=ailing(table.isr_known & (in_sync == 0) | ~any_in_row(table.live)),
        short=ailing(table.isr_known & (in_sync > 0) & (in_sync < table.need)),
        under_replicated=ailing(table.isr_known & any_in_row(table.present & ~table.in_sync & ~table.adding)),
        rack_breaking=ailing(breaking),
        moving=int(table.moving.sum()),
        moves=tuple(_in_flight(table.row(n)) for n in np.flatnonzero(table.moving)[:named].tolist()),
        quorum=snapshot.quorum,
        zookeeper_controller=snapshot.zookeeper_controller,
        unknown=(*snapshot.unknown, *(f"Some {what} are unknown." for what, rows in unknown.items() if rows.any())),
    )


def _bands(snapshot: Snapshot, policy: Policy | None, request: Request) -> dict[int, tuple[int, int]]:
    """Those that `plan` would aim for; none where it would refuse."""
    try:
        shares = replica_shares(Problem(snapshot, request, policy))
    except Refused:
        return {}
    return {b: band(share, request.tolerance) for b, share in shares.items()}


def _brokers(snapshot: Snapshot, bands: dict[int, tuple[int, int]]) -> tuple[BrokerLoad, ...]:
    table, count = snapshot.table, len(snapshot.table.brokers)
    sized = bool((table.size != NONE).any())
    led = table.leader if (table.leader != NONE).any() or table.isr_known.any() else table.replicas[:, 0]
    loads = [
        per_broker(table.target, count),
        per_broker(led[:, None], count),
        per_broker(table.target, count, np.maximum(table.size, 0)),
    ]
    counted = max(int((table.alive | (loads[0] > 0)).sum()), 1)
    skews = [np.round(100 * (load * (counted / load.sum()) - 1), 1) if load.any() else load * 0.0 for load in loads]
    found = []
    for b, n in table.broker_index.items():
        listed, within = snapshot.broker.get(b), bands.get(b)
        total, free = (listed.total_bytes, listed.free_bytes) if listed else (None, None)
        found.append(
            BrokerLoad(
                id=b,
                rack=(listed.rack or None) if listed else None,
                alive=bool(table.alive[n]),
                cordoned=bool(listed and listed.cordoned),
                failed_log_dirs=sum(each.failed for each in listed.log_dirs) if listed else 0,
                replicas=int(loads[0][n]),
                leaders=int(loads[1][n]),
                bytes=int(loads[2][n]) if sized else None,
                skew=float(skews[0][n]) + 0.0,
                leader_skew=float(skews[1][n]) + 0.0,
                bytes_skew=float(skews[2][n]) + 0.0 if sized else None,
                disk_percent=round(100 * (total - free) / total, 1) if total and free is not None else None,
                band=within,
                outside_band=within is not None and not within[0] <= loads[0][n] <= within[1],
            )
        )
    return tuple(found)


def _racks(brokers: Sequence[BrokerLoad]) -> tuple[RackLoad, ...]:
    counted = [b for b in brokers if b.alive or b.replicas]
    found = []
    for rack in sorted({b.rack for b in counted}, key=lambda rack: rack or ""):
        members = [b for b in counted if b.rack == rack]
        sized = members[0].bytes is not None
        skews = np.mean([(b.skew, b.leader_skew, b.bytes_skew or 0) for b in members], axis=0).round(1) + 0.0
        found.append(
            RackLoad(
                rack=rack,
                brokers=len(members),
                replicas=sum(b.replicas for b in members),
                leaders=sum(b.leaders for b in members),
                bytes=sum(b.bytes or 0 for b in members) if sized else None,
                skew=float(skews[0]),
                leader_skew=float(skews[1]),
                bytes_skew=float(skews[2]) if sized else None,
            )
        )
    return tuple(found)


def _in_flight(partition: Partition) -> InFlight:
    percent = None
    if partition.sizes and partition.size and partition.adding:
        copies = (n or 0 for b, n in zip(partition.replicas, partition.sizes, strict=True) if b in partition.adding)
        percent = round(min(100, 100 * sum(copies) / partition.size / len(partition.adding)), 1)
    return InFlight(str(partition.id), partition.origin, partition.target, percent)
