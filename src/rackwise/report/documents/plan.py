"""What `rackwise plan --json` prints: a plan file that `apply` takes, with a summary beside it."""

from msgspec import Struct, field

from rackwise.model import plan as plan_file
from rackwise.model import proposal as model
from rackwise.report.documents.crossing import CrossRack, crossing_document


class Change(Struct, frozen=True, omit_defaults=True, gc=False):
    topic: str
    partition: int
    replicas: tuple[int, ...]
    origin: tuple[int, ...] | None = field(default=None, name="from")
    log_dirs: tuple[str, ...] | None = None
    origin_dirs: tuple[str, ...] | None = field(default=None, name="from_log_dirs")


class LogDirId(Struct, frozen=True):
    broker: int
    path: str


class Claims(Struct, frozen=True, kw_only=True, omit_defaults=True):
    format: int
    cluster_id: str | None = None
    moves: int
    lower_bound: int
    bytes: int | None = None
    bytes_lower_bound: int | None = None
    remove: tuple[int, ...] = ()
    remove_log_dirs: tuple[LogDirId, ...] = ()


class Figure(Struct, frozen=True, kw_only=True):
    before: int
    after: int
    band: tuple[int, int] | None


class BrokerOutcome(Struct, frozen=True, kw_only=True):
    id: int
    rack: str | None
    role: str
    replicas: Figure
    leaders: Figure
    bytes: Figure | None
    disk_percent: tuple[float, float] | None  # before and after
    peers: Figure
    traffic_in: Figure | None  # bytes a second
    traffic_out: Figure | None


class LogDirOutcome(Struct, frozen=True, kw_only=True):
    broker: int
    path: str
    role: str
    replicas: Figure
    bytes: Figure | None
    disk_percent: tuple[float, float] | None  # of its file system, before and after
    shares_disk_with: tuple[str, ...]


class Held(Struct, frozen=True, kw_only=True):
    reason: str
    count: int
    partitions: list[tuple[str, int]]
    brokers: tuple[int, ...]


class Remainder(Struct, frozen=True, kw_only=True):
    moves: int
    bytes: int
    repairs: int
    dir_copies: int


class Unmended(Struct, frozen=True, kw_only=True):
    rule: str
    severity: str
    reason: str
    remedy: str
    count: int
    topics: tuple[str, ...]
    partitions: list[tuple[str, int]]


class Forecast(Struct, frozen=True, kw_only=True):
    throttle: int  # bytes a second; of a range, the highest
    bytes_in: int | None  # a second, from producers to the partitions that are copied; None if some rate is unknown
    needed_throttle: int
    seconds: int | None  # None if some move may never finish


class Summary(Struct, frozen=True, kw_only=True):
    goal: str
    moves: int
    lower_bound: int
    bytes: int | None
    bytes_lower_bound: int | None
    leaders_changed: int
    causes: dict[str, int]
    brokers: list[BrokerOutcome]
    held: list[Held]
    remainder: Remainder | None
    notes: tuple[str, ...]
    unmended: list[Unmended]
    partial: bool
    dir_copies: int
    dir_bytes: int | None
    log_dirs: list[LogDirOutcome]
    elections: int
    cross_rack: CrossRack | None  # None if there is no move
    forecast: Forecast | None  # None if nothing is copied, a size is unknown, or there is no throttle


class Plan(Struct, frozen=True, kw_only=True, omit_defaults=True):
    version: int
    partitions: list[Change]
    rackwise: Claims | None
    summary: Summary
    explanation: list[str] | None = None  # given with --explain


def plan_document(proposal: model.Proposal, explanation: list[str] | None = None) -> Plan:
    plan = proposal.plan
    return Plan(
        version=plan.version,
        partitions=[
            Change(c.topic, c.partition, c.replicas, c.origin, c.log_dirs, c.origin_dirs) for c in plan.partitions
        ],
        rackwise=_claims(plan.claims) if plan.claims else None,
        summary=_summary(proposal),
        explanation=explanation,
    )


def _claims(claims: plan_file.Claims) -> Claims:
    return Claims(
        format=claims.format,
        cluster_id=claims.cluster_id,
        moves=claims.moves,
        lower_bound=claims.lower_bound,
        bytes=claims.bytes,
        bytes_lower_bound=claims.bytes_lower_bound,
        remove=claims.remove,
        remove_log_dirs=tuple(LogDirId(each.broker, each.path) for each in claims.remove_log_dirs),
    )


def _summary(proposal: model.Proposal) -> Summary:
    return Summary(
        goal=proposal.goal,
        moves=proposal.moves,
        lower_bound=proposal.lower_bound,
        bytes=proposal.bytes,
        bytes_lower_bound=proposal.bytes_lower_bound,
        leaders_changed=proposal.leaders_changed,
        causes={str(cause): moves for cause, moves in proposal.causes.items()},
        brokers=[_broker(broker) for broker in proposal.brokers],
        held=[_held(held) for held in proposal.held],
        remainder=_remainder(proposal.remainder) if proposal.remainder else None,
        notes=proposal.notes,
        unmended=[_unmended(unmended) for unmended in proposal.unmended],
        partial=proposal.partial,
        dir_copies=proposal.dir_copies,
        dir_bytes=proposal.dir_bytes,
        log_dirs=[_log_dir(each) for each in proposal.log_dirs],
        elections=proposal.elections,
        cross_rack=crossing_document(proposal.cross_rack) if proposal.cross_rack else None,
        forecast=_forecast(proposal.forecast) if proposal.forecast else None,
    )


def _forecast(expected: model.Forecast) -> Forecast:
    return Forecast(
        throttle=expected.throttle.most,
        bytes_in=expected.bytes_in,
        needed_throttle=expected.needed_throttle,
        seconds=None if expected.seconds is None else round(expected.seconds),
    )


def _remainder(left: model.Remainder) -> Remainder:
    return Remainder(moves=left.moves, bytes=left.bytes, repairs=left.repairs, dir_copies=left.dir_copies)


def _log_dir(log_dir: model.LogDirOutcome) -> LogDirOutcome:
    return LogDirOutcome(
        broker=log_dir.broker,
        path=log_dir.path,
        role=log_dir.role,
        replicas=_figure(log_dir.replicas),
        bytes=_figure(log_dir.bytes) if log_dir.bytes else None,
        disk_percent=log_dir.disk_percent,
        shares_disk_with=log_dir.shares_disk_with,
    )


def _broker(broker: model.BrokerOutcome) -> BrokerOutcome:
    return BrokerOutcome(
        id=broker.id,
        rack=broker.rack,
        role=broker.role,
        replicas=_figure(broker.replicas),
        leaders=_figure(broker.leaders),
        bytes=_figure(broker.bytes) if broker.bytes else None,
        disk_percent=broker.disk_percent,
        peers=_figure(broker.peers),
        traffic_in=_figure(broker.traffic_in) if broker.traffic_in else None,
        traffic_out=_figure(broker.traffic_out) if broker.traffic_out else None,
    )


def _figure(figure: model.Figure) -> Figure:
    return Figure(before=figure.before, after=figure.after, band=figure.band)


def _held(held: model.Held) -> Held:
    partitions = [(each.topic, each.partition) for each in held.partitions]
    return Held(reason=held.reason, count=held.count, partitions=partitions, brokers=held.brokers)


def _unmended(unmended: model.Unmended) -> Unmended:
    return Unmended(
        rule=unmended.rule,
        severity=unmended.severity,
        reason=unmended.reason,
        remedy=unmended.remedy,
        count=unmended.count,
        topics=unmended.topics,
        partitions=[(each.topic, each.partition) for each in unmended.partitions],
    )
