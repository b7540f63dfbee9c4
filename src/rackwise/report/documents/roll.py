"""What `rackwise roll --json` prints."""

from msgspec import Struct
from msgspec.structs import asdict, replace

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


class Schedule(Struct, frozen=True, kw_only=True):
    batches: list[tuple[int, ...]]
    lower_bound: int
    blocked: list[Blocked]
    strain: list[Strain | None]  # for each batch
    strays: list[str]
    down: list[int]
    unavailable: list[str]
    warnings: list[str]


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
    )


def rolled_document(shown: batches.Schedule, rolled: operation.Rolled, rehearsal: bool) -> Rolled:
    halt = rolled.ran.halt
    return Rolled(
        **asdict(replace(schedule_document(shown), batches=list(rolled.batches))),
        restarted=list(rolled.record.done),
        seconds=round(rolled.ran.seconds, 1),
        rehearsal=rehearsal,
        halted=halt.why if halt and halt.outcome is not Outcome.INTERRUPTED else None,
    )
