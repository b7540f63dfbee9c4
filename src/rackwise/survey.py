"""A cluster as it stands: load, skew and health. `status`, `watch` and `report` all show this."""

from collections.abc import Collection, Sequence
from itertools import islice

import numpy as np
from msgspec import Struct, structs

from rackwise.dir_survey import DirSurvey, dir_survey, percent_used
from rackwise.model.errors import BadInput, Refused
from rackwise.model.misplaced_leaders import electable, needlessly_on_demoted, not_on_preferred
from rackwise.model.policy import Policy
from rackwise.model.replica_bytes import CatchUp, ReplicaBytes
from rackwise.model.request import Request
from rackwise.model.snapshot import Broker, LogDir, Partition, Quorum, Replicas, Snapshot, presumption
from rackwise.model.table import NONE, Bools, Floats, Ints, Table, any_in_row
from rackwise.model.versions import Versions, versions
from rackwise.planner.measures import REPLICAS, Measure, band, shares_of
from rackwise.planner.problem import Problem
from rackwise.planner.replica_sets import per_broker
from rackwise.policy.checking import Audit
from rackwise.policy.rulebook import Rulebook
from rackwise.safety.room import room

NAMED = 100  # partitions that a survey lists for each kind of trouble


class Load(Struct, frozen=True, kw_only=True):
    """Of a broker or a rack. Skew is percent from the mean, by weight, over brokers that are up or hold something.

    A retired broker has no part in any mean, nor a demoted one in that of leaders. Their skew is then 0.
    """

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
    retired: bool
    demoted: bool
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
    not_on_preferred_leader: Ailing  # those that are offline are not counted here again
    electable: Ailing  # those of them that an election would hand back now
    catching_up: tuple[CatchUp, ...]
    retired_holding: dict[int, int]  # by retired broker, the replicas that it still has
    demoted_leading: dict[int, int]  # by demoted broker, the partitions that it leads and need not
    departed: tuple[int, ...]  # the brokers that are retired, empty and down, which is no trouble
    eligible_leaders: tuple[EligibleLeaders, ...]  # for the first few partitions that have some, or have no leader
    max_disk: float
    full_log_dirs: tuple[FullDisk, ...]  # fuller than `max_disk`
    log_dirs: DirSurvey
    moving: int  # partitions that are being reassigned; copies between log dirs are in `log_dirs`
    moves: tuple[InFlight, ...]  # the first few
    quorum: Quorum | None
    zookeeper_controller: int | None
    versions: Versions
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
    held = ReplicaBytes(table)
    brokers = _broker_loads(snapshot, fair_shares(snapshot, policy, request, REPLICAS)[0], weight_of, held.of_brokers())
    retired_holding = _counted(table, table.replicas, snapshot.retired)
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
        not_on_preferred_leader=ailing(not_on_preferred(snapshot)),
        electable=ailing(electable(snapshot)),
        catching_up=held.catching_up(),
        retired_holding=retired_holding,
        demoted_leading=_counted(table, table.leader[needlessly_on_demoted(snapshot), None], snapshot.demoted),
        departed=tuple(sorted((snapshot.retired & snapshot.down).difference(retired_holding))),
        eligible_leaders=_eligible_leaders(snapshot, short | offline, named),
        max_disk=max_disk,
        full_log_dirs=_full_log_dirs(snapshot, log_dirs, max_disk),
        log_dirs=log_dirs,
        moving=int(table.moving.sum()),
        moves=tuple(_in_flight(table.row(n)) for n in np.flatnonzero(table.moving)[:named].tolist()),
        quorum=snapshot.quorum,
        zookeeper_controller=snapshot.zookeeper_controller,
        versions=versions(snapshot),
        unknown=(
            *snapshot.unknown,
            *presumption(snapshot),
            *(f"Some {what} are unknown." for what, rows in unknown.items() if rows.any()),
        ),
        missing=snapshot.missing,
    )


def _counted(table: Table, sets: Ints, brokers: Collection[int]) -> dict[int, int]:
    """For each of these brokers that is in any of the sets, in how many."""
    if not brokers:
        return {}
    counts = per_broker(sets, len(table.brokers))
    return {b: int(counts[n]) for b, n in table.broker_index.items() if b in brokers and counts[n]}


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
    removed = snapshot.retired.union(request.remove)
    demoted = snapshot.demoted.union(request.demote) - removed
    request = structs.replace(request, remove=tuple(sorted(removed)), demote=tuple(sorted(demoted)))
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
    snapshot: Snapshot, shares: dict[int, FairShare], weight_of: dict[int, float], stored: Ints
) -> tuple[BrokerLoad, ...]:
    table, count = snapshot.table, len(snapshot.table.brokers)
    sized = bool((table.size != NONE).any())
    replicas, leaders = per_broker(table.target, count), per_broker(acting_leaders(table)[:, None], count)
    weight = np.array([weight_of[b] for b in table.broker_index], np.float64)
    in_use = table.alive | (replicas > 0)
    retired, demoted = (np.isin(table.brokers, list(marked)) for marked in (snapshot.retired, snapshot.demoted))
    skew, bytes_skew = (_skew(load, weight, in_use, retired) for load in (replicas, stored))
    leader_skew = _skew(leaders, weight, in_use, retired | demoted)
    found = []
    for b, n in table.broker_index.items():
        listed, within = snapshot.broker.get(b), shares[b].band if b in shares else None
        found.append(
            BrokerLoad(
                id=b,
                rack=(listed.rack or None) if listed else None,
                alive=bool(table.alive[n]),
                cordoned=bool(listed and listed.cordoned),
                retired=b in snapshot.retired,
                demoted=b in snapshot.demoted,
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


def _skew(load: Ints, weight: Floats, in_use: Bools, left_out: Bools) -> list[float]:
    """How many percent each load is above its part, by weight, of what the brokers that are not left out carry."""
    if not (total := load[~left_out].sum()):
        return [0.0] * len(load)
    equals = weight[in_use & ~left_out].sum() / weight  # how many such brokers the cluster weighs
    # Adding 0.0 turns a rounded -0.0 into 0.0.
    return list(np.where(left_out, 0, np.round(100 * (load * (equals / total) - 1), 1) + 0.0).tolist())


def _rack_loads(brokers: Sequence[BrokerLoad], weight_of: dict[int, float]) -> tuple[RackLoad, ...]:
    counted = [b for b in brokers if (b.alive and not b.retired) or b.replicas]
    found = []
    for rack in sorted({b.rack for b in counted}, key=lambda rack: rack or ""):
        members = [b for b in counted if b.rack == rack]
        sized = members[0].bytes is not None
        staying = [b for b in members if not b.retired]
        found.append(
            RackLoad(
                rack=rack,
                brokers=len(members),
                replicas=sum(b.replicas for b in members),
                leaders=sum(b.leaders for b in members),
                bytes=sum(b.bytes or 0 for b in members) if sized else None,
                skew=_mean({b.id: b.skew for b in staying}, weight_of),
                leader_skew=_mean({b.id: b.leader_skew for b in staying if not b.demoted}, weight_of),
                bytes_skew=_mean({b.id: b.bytes_skew or 0 for b in staying}, weight_of) if sized else None,
            )
        )
    return tuple(found)


def _mean(skews: dict[int, float], weight_of: dict[int, float]) -> float:
    if not skews:
        return 0.0
    return float(np.average(list(skews.values()), weights=[weight_of[b] for b in skews]).round(1)) + 0.0


def _in_flight(partition: Partition) -> InFlight:
    """The part that is copied is known only if the snapshot has the size of each replica."""
    percent = None
    if partition.sizes and partition.size and partition.adding:
        copies = (n or 0 for b, n in zip(partition.replicas, partition.sizes, strict=True) if b in partition.adding)
        percent = round(min(100, 100 * sum(copies) / partition.size / len(partition.adding)), 1)
    return InFlight(str(partition.id), partition.origin, partition.target, percent)
