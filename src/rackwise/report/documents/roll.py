"""What `rackwise roll --json` prints."""

from msgspec import Struct
from msgspec.structs import asdict, replace

from rackwise.control.roll import itinerary
from rackwise.model.run import Outcome
from rackwise.operations import batches
from rackwise.operations import roll as operation
from rackwise.report.stopping import blocked_reason, down_brokers


class Blocked(Struct, frozen=True, kw_only=True):
    node: int
    reason: str


class Strain(Struct, frozen=True, kw_only=True):
    broker: int
    gained: int
    leaders: int


class Relocation(Struct, frozen=True, kw_only=True):
    """Away and back, over the whole roll. What is null is unknown."""

    partitions: list[str]
    copies: int
    bytes: int | None
    bytes_across_racks: int | None
    seconds: int | None  # at the throttle


class Drain(Struct, frozen=True, kw_only=True):
    leaders: int
    by_traffic: bool
    skipped: dict[str, str]  # by partition, the reason


class Schedule(Struct, frozen=True, kw_only=True):
    batches: list[tuple[int, ...]]
    lower_bound: int
    blocked: list[Blocked]
    strain: list[Strain | None]  # for each batch
    strays: list[str]
    down: list[int]
    unavailable: list[str]
    warnings: list[str]
    relocation: Relocation | None = None
    drain: Drain | None = None
    away: list[str] = []  # the partitions that are still to be put back


class Rolled(Schedule, frozen=True, kw_only=True):
    """Here `batches` are those that this run restarted."""

    restarted: list[int]
    seconds: float
    rehearsal: bool
    halted: str | None


def schedule_document(shown: batches.Schedule) -> Schedule:
    return Schedule(
        batches=list(shown.found.batches),
        lower_bound=shown.found.lower_bound,
        blocked=[Blocked(node=each.node, reason=blocked_reason(each)) for each in shown.found.blocked],
        strain=[
            Strain(broker=each.broker, gained=each.gained, leaders=each.leaders) if each else None
            for each in shown.strains
        ],
        strays=[str(partition) for partition in shown.strays.partitions] if shown.strays else [],
        down=down_brokers(shown.snapshot),
        unavailable=list(shown.unavailable),
        warnings=list(shown.snapshot.unknown),
        relocation=_relocation(shown.relocations) if shown.relocations else None,
        drain=_drain(shown.drains) if shown.drains else None,
        away=[str(away.id) for away in shown.homes.partitions],
    )


def _relocation(planned: itinerary.Relocations) -> Relocation:
    return Relocation(
        partitions=[str(pid) for pid in sorted({move.id for move in planned.moves})],
        copies=sum(len(move.adding) for move in planned.moves),
        bytes=planned.bytes,
        bytes_across_racks=planned.bytes_across_racks,
        seconds=None if (seconds := planned.seconds) is None else round(seconds),
    )


def _drain(planned: itinerary.Drains) -> Drain:
    skipped = {str(pid): why for pid, why in sorted(planned.skipped.items())}
    return Drain(leaders=planned.leaders, by_traffic=planned.by_traffic, skipped=skipped)


def rolled_document(shown: batches.Schedule, rolled: operation.Rolled, rehearsal: bool) -> Rolled:
    halt, homes = rolled.ran.halt, rolled.ran.operation.state.homes if rolled.ran.operation else shown.homes
    away = [str(each.id) for each in homes.partitions]
    return Rolled(
        **asdict(replace(schedule_document(shown), batches=list(rolled.batches), away=away)),
        restarted=list(rolled.record.done),
        seconds=round(rolled.ran.seconds, 1),
        rehearsal=rehearsal,
        halted=halt.why if halt and halt.outcome is not Outcome.INTERRUPTED else None,
    )
