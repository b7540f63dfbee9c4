"""A cluster as it stands: load, skew and health. `status`, `watch` and `report` all show this."""

from collections.abc import Collection, Sequence
from itertools import islice

import numpy as np
from msgspec import Struct

from rackwise.dir_survey import DirSurvey, dir_survey, percent_used
from rackwise.model.errors import BadInput, Refused
from rackwise.model.policy import Policy
from rackwise.model.request import Request
from rackwise.model.snapshot import Broker, LogDir, Partition, Quorum, Replicas, Snapshot, presumption
from rackwise.model.table import NONE, Bools, Floats, Ints, Table, any_in_row
from rackwise.planner.measures import REPLICAS, Measure, band, shares_of
from rackwise.planner.problem import Problem
from rackwise.planner.replica_sets import per_broker
from rackwise.policy.checking import Audit
from rackwise.policy.rulebook import Rulebook
from rackwise.safety.room import room

NAMED = 100  # partitions that a survey lists for each kind of trouble


class Load(Struct, frozen=True, kw_only=True):
    """Of a broker or a rack. Skew is percent from the mean, by weight, over brokers that are up or hold something."""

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


class FairShare(Struct, frozen=True):
    """What one broker should carry of one measure. Both ends are inside the band."""

    share: float
    band: tuple[int, int]


class Ailing(Struct, frozen=True):
    """The partitions that have one kind of trouble."""

    count: int
    partitions: tuple[str, ...]  # the first few


class InFlight(Struct, frozen=True):
    """A partition that is being reassigned."""

    partition: str
    origin: Replicas
    target: Replicas
    percent: float | None  # of its bytes that have been copied


class EligibleLeaders(Struct, frozen=True):
    """Who may lead a partition once its in-sync replicas are gone, short of an unclean election."""

    partition: str
    leader: int | None
    eligible: Replicas  # with no leader and no eligible leader replica: the last known leader, or else the stale ISR


class FullDisk(Struct, frozen=True):
    broker: int
    path: str | None  # None where the broker's log dirs are not known one by one
    percent: float


class Survey(Struct, frozen=True, kw_only=True):
    cluster_id: str | None
    topics: int
    partitions: int
    brokers: tuple[BrokerLoad, ...]
    racks: tuple[RackLoad, ...]
    offline: Ailing  # no leader
    short: Ailing  # under min ISR; those that are offline are not counted here again
    under_replicated: Ailing
    rack_breaking: Ailing
    eligible_leaders: tuple[EligibleLeaders, ...]  # for the first few partitions that have some, or have no leader
    max_disk: float
    full_log_dirs: tuple[FullDisk, ...]  # fuller than `max_disk`
    log_dirs: DirSurvey
    moving: int  # partitions that are being reassigned; copies between log dirs are in `log_dirs`
    moves: tuple[InFlight, ...]  # the first few
    quorum: Quorum | None
    zookeeper_controller: int | None
    unknown: tuple[str, ...]
    missing: tuple[str, ...]  # why this is only part of the cluster


def survey(
    snapshot: Snapshot,
    policy: Policy | None = None,
    tolerance: float = 5,
    named: int | None = NAMED,
    remove: Collection[int] = (),
    max_disk: float = 90,
) -> Survey:
    """`named` limits each list of partitions, or is None for no limit.

    `tolerance` and `remove` shape the bands as they would for `plan`.
    """
    table = snapshot.table

    def ailing(rows: Bools) -> Ailing:
        found = np.flatnonzero(rows)
        return Ailing(len(found), tuple(str(table.row(n).id) for n in found[:named].tolist()))

    in_sync = table.in_sync.sum(axis=1)
    breaking = np.zeros(len(table), np.bool_)
    for finding in Audit(snapshot, policy, False).of_racks("error"):
        breaking[finding.rows] |= finding.kind == "rack"
    offline = table.isr_known & (in_sync == 0) | ~any_in_row(table.live)
    short = table.isr_known & (in_sync > 0) & (in_sync < table.need)
    unknown = {"in-sync replicas": ~table.isr_known, "min ISRs": table.min_isr == NONE}
    request = Request(tolerance=tolerance, remove=tuple(remove), allow_fewer_racks=True)
    weight_of, log_dirs = weights(snapshot, policy), dir_survey(snapshot, tolerance, named)
    brokers = _broker_loads(snapshot, fair_shares(snapshot, policy, request, REPLICAS)[0], weight_of)
    return Survey(
        cluster_id=snapshot.cluster_id,
        topics=len(table.topics),
        partitions=len(table),
        brokers=brokers,
        racks=_rack_loads(brokers, weight_of),
        offline=ailing(offline),
        short=ailing(short),
        under_replicated=ailing(table.isr_known & any_in_row(table.present & ~table.in_sync & ~table.adding)),
        rack_breaking=ailing(breaking),
        eligible_leaders=_eligible_leaders(snapshot, short | offline, named),
        max_disk=max_disk,
        full_log_dirs=_full_log_dirs(snapshot, log_dirs, max_disk),
        log_dirs=log_dirs,
        moving=int(table.moving.sum()),
        moves=tuple(_in_flight(table.row(n)) for n in np.flatnonzero(table.moving)[:named].tolist()),
        quorum=snapshot.quorum,
        zookeeper_controller=snapshot.zookeeper_controller,
        unknown=(
            *snapshot.unknown,
            *presumption(snapshot),
            *(f"Some {what} are unknown." for what, rows in unknown.items() if rows.any()),
        ),
        missing=snapshot.missing,
    )


def _eligible_leaders(snapshot: Snapshot, short: Bools, named: int | None) -> tuple[EligibleLeaders, ...]:
    """Of the partitions that are short or offline. Those with no leader come first."""
    table = snapshot.table
    rows = np.concatenate([np.flatnonzero(table.leaderless), np.flatnonzero(short & ~table.leaderless)])
    found = (
        EligibleLeaders(str(p.id), p.leader, p.elr)
        if isinstance(p.leader, int)
        else EligibleLeaders(str(p.id), None, p.elr or p.last_known_elr or p.isr or ())
        for p in map(table.row, rows.tolist())
        if p.leader is None or p.elr
    )
    return tuple(islice(found, named))


def _full_log_dirs(snapshot: Snapshot, log_dirs: DirSurvey, max_disk: float) -> tuple[FullDisk, ...]:
    """Of the dirs on one file system, only the first."""
    found, counted = [], {(each.broker, each.file_system) for each in log_dirs.dirs}
    for broker in sorted(snapshot.brokers, key=lambda broker: broker.id):
        measured = [d for d in broker.log_dirs if d.total_bytes is not None and (broker.id, d.path) in counted]
        disks: dict[str | None, Broker | LogDir] = {d.path: d for d in measured} or {None: broker}
        for path, disk in disks.items():
            if (room(disk, max_disk) or 0) < 0:
                found.append(FullDisk(broker.id, path, percent_used(disk) or 0))
    return tuple(found)


def weights(snapshot: Snapshot, policy: Policy | None) -> dict[int, float]:
    """Each broker's weight, by id. It is 1 unless the policy says otherwise."""
    return Rulebook(snapshot, policy or Policy()).labels.weight


def fair_shares(
    snapshot: Snapshot, policy: Policy | None, request: Request, *measures: Measure
) -> list[dict[int, FairShare]]:
    """For each measure, what `plan` would aim for, by broker id.

    A broker that is to carry none has no entry. None has, if `plan` would refuse or needs more than the snapshot says.
    """
    try:
        problem = Problem(snapshot, request, policy)
        found = [shares_of(problem, measure) for measure in measures]
    except (BadInput, Refused):
        found = [{} for _ in measures]
    return [{b: FairShare(float(n), band(n, request.tolerance)) for b, n in shares.items()} for shares in found]


def acting_leaders(table: Table) -> Ints:
    """Files that say nothing of leaders or ISRs are taken to be led by their preferred leaders."""
    return table.leader if (table.leader != NONE).any() or table.isr_known.any() else table.replicas[:, 0]


def _broker_loads(
    snapshot: Snapshot, shares: dict[int, FairShare], weight_of: dict[int, float]
) -> tuple[BrokerLoad, ...]:
    table, count = snapshot.table, len(snapshot.table.brokers)
    sized = bool((table.size != NONE).any())
    replicas, leaders = per_broker(table.target, count), per_broker(acting_leaders(table)[:, None], count)
    stored = per_broker(table.target, count, np.maximum(table.size, 0))
    weight = np.array([weight_of[b] for b in table.broker_index], np.float64)
    equals = weight[table.alive | (replicas > 0)].sum() / weight
    skew, leader_skew, bytes_skew = (_skew(load, equals) for load in (replicas, leaders, stored))
    found = []
    for b, n in table.broker_index.items():
        listed, within = snapshot.broker.get(b), shares[b].band if b in shares else None
        found.append(
            BrokerLoad(
                id=b,
                rack=(listed.rack or None) if listed else None,
                alive=bool(table.alive[n]),
                cordoned=bool(listed and listed.cordoned),
                failed_log_dirs=sum(each.failed for each in listed.log_dirs) if listed else 0,
                replicas=int(replicas[n]),
                leaders=int(leaders[n]),
                bytes=int(stored[n]) if sized else None,
                skew=skew[n],
                leader_skew=leader_skew[n],
                bytes_skew=bytes_skew[n] if sized else None,
                disk_percent=percent_used(listed) if listed else None,
                band=within,
                outside_band=within is not None and not within[0] <= replicas[n] <= within[1],
            )
        )
    return tuple(found)


def _skew(load: Ints, equals: Floats) -> list[float]:
    """How many percent each load is above its part, where the whole cluster weighs so many `equals` of that broker."""
    if not load.any():
        return [0.0] * len(load)
    # Adding 0.0 turns a rounded -0.0 into 0.0.
    return list((np.round(100 * (load * (equals / load.sum()) - 1), 1) + 0.0).tolist())


def _rack_loads(brokers: Sequence[BrokerLoad], weight_of: dict[int, float]) -> tuple[RackLoad, ...]:
    counted = [b for b in brokers if b.alive or b.replicas]
    found = []
    for rack in sorted({b.rack for b in counted}, key=lambda rack: rack or ""):
        members = [b for b in counted if b.rack == rack]
        sized = members[0].bytes is not None
        each = [(b.skew, b.leader_skew, b.bytes_skew or 0) for b in members]
        skews = np.average(each, axis=0, weights=[weight_of[b.id] for b in members]).round(1) + 0.0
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
    """The part that is copied is known only if the snapshot has the size of each replica."""
    percent = None
    if partition.sizes and partition.size and partition.adding:
        copies = (n or 0 for b, n in zip(partition.replicas, partition.sizes, strict=True) if b in partition.adding)
        percent = round(min(100, 100 * sum(copies) / partition.size / len(partition.adding)), 1)
    return InFlight(str(partition.id), partition.origin, partition.target, percent)
