"""What `rackwise apply --json` and `rackwise cancel --json` print."""

from msgspec import UNSET, Struct, UnsetType

from rackwise.control.apply.estimate import Estimate
from rackwise.control.apply.preflight import Work
from rackwise.control.apply.state import State
from rackwise.model.moves import Ledger, Limits, Status
from rackwise.model.snapshot import PartitionId
from rackwise.operations import apply as operation
from rackwise.operations.cancel import PreparedCancel
from rackwise.operations.moves import Moved
from rackwise.report.documents.crossing import CrossRack, crossing_document
from rackwise.report.documents.status import LeftSet, left_set_documents

_OUTCOMES = {
    Status.QUEUED: "not started",
    Status.ACTIVE: "moving",
    Status.HELD: "held",
    Status.DONE: "done",
    Status.GONE: "deleted",
    Status.FAILED: "failed",
}


class PartitionOutcome(Struct, frozen=True, kw_only=True, omit_defaults=True, gc=False):
    topic: str
    partition: int
    outcome: str  # "already done", or one of _OUTCOMES
    reason: str | None = None
    not_in_rack: str | None = None  # under --copy-in-rack, why it is copied the ordinary way


class Forecast(Struct, frozen=True, kw_only=True):
    bytes_in: int  # a second, from producers to the partitions that are copied
    needed_throttle: int
    seconds: int | None  # None if some move may never finish
    seconds_from_leader: int | None  # the same without --copy-in-rack, and with it
    seconds_in_rack: int | None


class NotApplied(Struct, frozen=True, kw_only=True):
    """A dry run, or a plan with nothing to do. Where every move is held, `dry_run` is left out."""

    dry_run: bool | UnsetType = UNSET
    partitions: list[PartitionOutcome]
    forecast: Forecast | UnsetType = UNSET  # where something is to be copied under a throttle
    cross_rack: CrossRack | UnsetType = UNSET  # where there is a new replica to copy


class DrainedLogDir(Struct, frozen=True, kw_only=True):
    broker: int
    path: str
    replicas: int | None  # that it still holds; None if that is unknown
    cordoned: bool


class Applied(Struct, frozen=True, kw_only=True):
    rehearsal: bool
    seconds: float
    bytes: int
    peak_disk_bytes: dict[int, int] | UnsetType = UNSET  # by broker, in a rehearsal
    partitions: list[PartitionOutcome]
    left_set: list[LeftSet]
    drained: list[DrainedLogDir]  # those that the plan was to empty, once every move is made


class ClearedThrottle(Struct, frozen=True, kw_only=True):
    kind: str
    name: str
    key: str
    value: str | None


class Cancelled(Struct, frozen=True, kw_only=True):
    dry_run: bool
    partitions: list[PartitionOutcome]
    left_set: list[LeftSet]
    throttles: list[ClearedThrottle]  # those that --throttles clears


def partition_outcomes(work: Work, state: State | None) -> list[PartitionOutcome]:
    """Without a state, nothing was run."""
    found: dict[PartitionId, tuple[str, object]] = dict.fromkeys(work.done, ("already done", None))
    found |= {pid: ("held", why) for pid, why in work.held.items()}
    for n, move in enumerate(work.moves):
        if state:
            status = Status(state.status[n])
            unsent = status is Status.ACTIVE and not state.flights[n].sent
            reason = None if status is Status.DONE else state.reasons.get(n)
            found[move.id] = _OUTCOMES[Status.QUEUED if unsent else status], reason
        else:
            found.setdefault(move.id, ("moving" if move.id in work.flying else "not started", None))
    ordinary = state.ordinary if state else work.ordinary
    return [
        PartitionOutcome(
            topic=pid.topic,
            partition=pid.partition,
            outcome=outcome,
            reason=str(why) if why else None,
            not_in_rack=str(ordinary[pid]) if pid in ordinary else None,
        )
        for pid, (outcome, why) in sorted(found.items())
    ]


def forecast_document(estimate: Estimate, work: Work, limits: Limits) -> Forecast | UnsetType:
    if not (limits.throttle and any(move.copies for move in work.moves)):
        return UNSET
    expected = estimate.forecast
    return Forecast(
        bytes_in=expected.written,
        needed_throttle=expected.needed,
        seconds=_whole(expected.seconds),
        seconds_from_leader=_whole(estimate.ordinary.seconds),
        seconds_in_rack=_whole(estimate.in_rack.seconds),
    )


def cross_rack_document(estimate: Estimate) -> CrossRack | UnsetType:
    return crossing_document(estimate.crossing) if estimate.crossing.total.copies else UNSET


def _whole(seconds: float | None) -> int | None:
    return None if seconds is None else round(seconds)


def preview_document(prepared: operation.PreparedApply, dry_run: bool) -> NotApplied:
    work = prepared.checked.work
    return NotApplied(
        dry_run=dry_run,
        partitions=partition_outcomes(work, None),
        forecast=forecast_document(prepared.estimate, work, prepared.order.limits),
        cross_rack=cross_rack_document(prepared.estimate),
    )


def applied_document(applied: operation.Applied, rehearsal: bool) -> Applied:
    return Applied(
        rehearsal=rehearsal,
        seconds=round(applied.ran.seconds, 1),
        bytes=applied.state.copied if applied.state else 0,
        peak_disk_bytes=dict(applied.peaks) if rehearsal else UNSET,
        partitions=partition_outcomes(applied.work, applied.state),
        left_set=left_set_documents(applied.left),
        drained=[
            DrainedLogDir(
                broker=each.log_dir.broker, path=each.log_dir.path, replicas=each.replicas, cordoned=each.cordoned
            )
            for each in applied.drained
        ],
    )


def cancelled_document(prepared: PreparedCancel, moved: Moved | None) -> Cancelled:
    """With no `moved`, it is a dry run."""
    left: Ledger = moved.left if moved else prepared.ledger
    return Cancelled(
        dry_run=moved is None,
        partitions=partition_outcomes(moved.work, moved.state) if moved else partition_outcomes(prepared.work, None),
        left_set=left_set_documents(left),
        throttles=[
            ClearedThrottle(kind=each.resource.kind, name=each.resource.name, key=each.key, value=each.ours[-1])
            for each in prepared.clearing
        ],
    )
