"""What `rackwise status --json` prints."""

from collections.abc import Iterable
from typing import Literal

from msgspec import Struct

from rackwise import dir_survey, survey
from rackwise.model import snapshot
from rackwise.model.moves import Ledger
from rackwise.operations import status as operation
from rackwise.report.documents.features import Features, features_document
from rackwise.report.documents.history import Run, run_document
from rackwise.report.documents.top import Top, top_document

State = Literal["ok", "warning", "critical", "unknown"]


class Load(Struct, frozen=True, kw_only=True):
    """A skew is the distance from the mean over brokers, in percent."""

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
    retired: bool  # it then has no band, and its skews are 0
    demoted: bool  # its leader_skew is then 0
    leads_needlessly: int  # if it is demoted, the partitions that another in-sync replica could lead


class RackLoad(Load, frozen=True, kw_only=True):
    rack: str | None
    brokers: int


class Partitions(Struct, frozen=True, kw_only=True):
    count: int
    partitions: tuple[str, ...]  # the first few, or all with --verbose


class CatchUp(Struct, frozen=True, kw_only=True):
    broker: int
    replicas: int  # that are out of sync
    bytes: int  # that it has of `total_bytes`
    total_bytes: int  # of all its replicas, once they are in sync
    percent: float


class EligibleLeaders(Struct, frozen=True, kw_only=True, gc=False):
    partition: str
    leader: int | None
    eligible: tuple[int, ...]


class FullLogDir(Struct, frozen=True, kw_only=True):
    broker: int
    path: str | None
    percent: float


class LogDir(Struct, frozen=True, kw_only=True):
    broker: int
    path: str
    total_bytes: int | None  # this and the next two are of its file system
    free_bytes: int | None
    percent: float | None
    replicas: int | None
    bytes: int | None
    future_replicas: int
    failed: bool
    cordoned: bool
    metadata_log: bool | None
    file_system: str | None  # the path of the first of its broker's dirs on the same one; None if it has failed


class LogDirCopy(Struct, frozen=True, kw_only=True, gc=False):
    partition: str
    broker: int
    origin: str | None
    target: str
    percent: float | None


class Move(Struct, frozen=True, kw_only=True, gc=False):
    partition: str
    origin: tuple[int, ...]
    target: tuple[int, ...]
    percent: float | None


class Voter(Struct, frozen=True, kw_only=True, omit_defaults=True):
    id: int
    last_caught_up_ms: int | None = None
    host: str | None = None
    port: int | None = None
    unreachable: str | None = None  # why a dedicated controller could not be asked directly


class Quorum(Struct, frozen=True, kw_only=True, omit_defaults=True):
    leader: int | None = None
    fetch_timeout_ms: int | None = None
    voters: tuple[Voter, ...] = ()


class LeftSet(Struct, frozen=True, kw_only=True):
    """A config that a run has changed and not yet restored."""

    kind: str  # "broker" or "topic"
    name: str
    key: str
    original: str | None  # None if it had no override before the run


class Status(Struct, frozen=True, kw_only=True):
    cluster_id: str | None
    topics: int
    partitions: int
    brokers: list[BrokerLoad]
    racks: list[RackLoad]
    offline: Partitions
    short: Partitions
    under_replicated: Partitions
    rack_breaking: Partitions
    eligible_leaders: list[EligibleLeaders]
    max_disk: float
    full_log_dirs: list[FullLogDir]
    moving: int
    moves: list[Move]
    quorum: Quorum | None
    zookeeper_controller: int | None
    unknown: list[str]
    missing: list[str]
    throttles: list[str]
    left_set: list[LeftSet]
    runs: list[Run]  # those that have not ended
    traffic: Top | None  # as `top` prints it, where any rate is known
    log_dirs: list[LogDir]
    unknown_log_dirs: list[int]  # the brokers whose log dirs are unknown
    uneven_log_dirs: list[int]  # the brokers whose log dirs are unevenly full
    copying: int  # between log dirs
    copies: list[LogDirCopy]  # the first few, or all with --verbose
    not_on_preferred_leader: Partitions
    electable: Partitions  # those of them that `rackwise elect` can hand back now
    catching_up: list[CatchUp]
    versions: Features  # as `features` prints it


class Problem(Struct, frozen=True):
    kind: str
    count: int  # of the partitions, brokers, disks or configs that it is about
    text: str


class Brief(Struct, frozen=True, kw_only=True):
    """What `--brief` prints for each cluster."""

    state: State
    problems: list[Problem]  # the worst first
    unknown: list[str]  # what could not be seen of its health
    notes: list[str]
    cluster_id: str | None = None
    brokers: int | None = None
    partitions: int | None = None
    error: str | None = None  # why it gave no answer


def left_set_documents(ledger: Ledger) -> list[LeftSet]:
    return [
        LeftSet(kind=each.resource.kind, name=each.resource.name, key=each.key, original=each.original)
        for each in ledger.overrides
    ]


def status_document(looked: operation.Status, throttles: Iterable[str]) -> Status:
    found = looked.survey
    return Status(
        cluster_id=found.cluster_id,
        topics=found.topics,
        partitions=found.partitions,
        brokers=[_broker(broker, found.demoted_leading.get(broker.id, 0)) for broker in found.brokers],
        racks=[_rack(rack) for rack in found.racks],
        offline=_partitions(found.offline),
        short=_partitions(found.short),
        under_replicated=_partitions(found.under_replicated),
        rack_breaking=_partitions(found.rack_breaking),
        eligible_leaders=[
            EligibleLeaders(partition=each.partition, leader=each.leader, eligible=each.eligible)
            for each in found.eligible_leaders
        ],
        max_disk=found.max_disk,
        full_log_dirs=[
            FullLogDir(broker=disk.broker, path=disk.path, percent=disk.percent) for disk in found.full_log_dirs
        ],
        moving=found.moving,
        moves=[
            Move(partition=move.partition, origin=move.origin, target=move.target, percent=move.percent)
            for move in found.moves
        ],
        quorum=_quorum(found.quorum) if found.quorum else None,
        zookeeper_controller=found.zookeeper_controller,
        unknown=list(found.unknown),
        missing=list(found.missing),
        throttles=list(throttles),
        left_set=left_set_documents(looked.left),
        runs=[run_document(run, looked.history.now) for run in looked.history.open],
        traffic=top_document(looked.traffic) if looked.traffic else None,
        log_dirs=[_log_dir(each) for each in found.log_dirs.dirs],
        unknown_log_dirs=list(found.log_dirs.unknown),
        uneven_log_dirs=[each.broker for each in found.log_dirs.uneven],
        copying=found.log_dirs.copying,
        copies=[
            LogDirCopy(
                partition=each.partition,
                broker=each.broker,
                origin=each.origin,
                target=each.target,
                percent=each.percent,
            )
            for each in found.log_dirs.copies
        ],
        not_on_preferred_leader=_partitions(found.not_on_preferred_leader),
        electable=_partitions(found.electable),
        catching_up=[
            CatchUp(
                broker=each.broker,
                replicas=each.replicas,
                bytes=each.bytes,
                total_bytes=each.total_bytes,
                percent=each.percent,
            )
            for each in found.catching_up
        ],
        versions=features_document(found.versions),
    )


def _log_dir(log_dir: dir_survey.DirLoad) -> LogDir:
    return LogDir(
        broker=log_dir.broker,
        path=log_dir.path,
        total_bytes=log_dir.total_bytes,
        free_bytes=log_dir.free_bytes,
        percent=log_dir.percent,
        replicas=log_dir.replicas,
        bytes=log_dir.bytes,
        future_replicas=log_dir.future_replicas,
        failed=log_dir.failed,
        cordoned=log_dir.cordoned,
        metadata_log=log_dir.metadata_log,
        file_system=log_dir.file_system,
    )


def _broker(broker: survey.BrokerLoad, leads_needlessly: int) -> BrokerLoad:
    return BrokerLoad(
        replicas=broker.replicas,
        leaders=broker.leaders,
        bytes=broker.bytes,
        skew=broker.skew,
        leader_skew=broker.leader_skew,
        bytes_skew=broker.bytes_skew,
        id=broker.id,
        rack=broker.rack,
        alive=broker.alive,
        cordoned=broker.cordoned,
        failed_log_dirs=broker.failed_log_dirs,
        disk_percent=broker.disk_percent,
        band=broker.band,
        outside_band=broker.outside_band,
        retired=broker.retired,
        demoted=broker.demoted,
        leads_needlessly=leads_needlessly,
    )


def _rack(rack: survey.RackLoad) -> RackLoad:
    return RackLoad(
        replicas=rack.replicas,
        leaders=rack.leaders,
        bytes=rack.bytes,
        skew=rack.skew,
        leader_skew=rack.leader_skew,
        bytes_skew=rack.bytes_skew,
        rack=rack.rack,
        brokers=rack.brokers,
    )


def _partitions(ailing: survey.Ailing) -> Partitions:
    return Partitions(count=ailing.count, partitions=ailing.partitions)


def _quorum(quorum: snapshot.Quorum) -> Quorum:
    voters = tuple(
        Voter(
            id=voter.id,
            last_caught_up_ms=voter.last_caught_up_ms,
            host=voter.host,
            port=voter.port,
            unreachable=voter.unreachable,
        )
        for voter in quorum.voters
    )
    return Quorum(leader=quorum.leader, fetch_timeout_ms=quorum.fetch_timeout_ms, voters=voters)
