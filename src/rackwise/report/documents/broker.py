"""What `rackwise broker … --json` and `rackwise elect --json` print."""

from msgspec import UNSET, Struct, UnsetType

from rackwise.control.apply.preflight import Work
from rackwise.control.apply.state import State
from rackwise.control.broker.handover import Handover
from rackwise.model.snapshot import PartitionId
from rackwise.operations.broker.workflow import Kind, PreparedWorkflow, Worked
from rackwise.report.documents.apply import (
    Forecast,
    PartitionOutcome,
    cross_rack_document,
    forecast_document,
    partition_outcomes,
)
from rackwise.report.documents.crossing import CrossRack
from rackwise.report.documents.status import LeftSet, left_set_documents


class Step(Struct, frozen=True, kw_only=True):
    step: str
    brokers: list[int]
    done: bool


class Workflow(Struct, frozen=True, kw_only=True):
    command: str
    brokers: list[int]
    dry_run: bool
    rehearsal: bool
    changed: bool
    seconds: float
    bytes: int  # that were copied; in a dry run, that are to be
    steps: list[Step]  # those that were still needed
    partitions: list[PartitionOutcome]  # as in `apply`, or with the outcome "left" where there is nothing to change
    left_set: list[LeftSet]
    forecast: Forecast | UnsetType = UNSET  # these two are as in `apply`, and only in a dry run
    cross_rack: CrossRack | UnsetType = UNSET


def workflow_document(prepared: PreparedWorkflow, worked: Worked | None) -> Workflow:
    """With no `worked`, it is a dry run."""
    agenda = worked.agenda if worked else prepared.agenda
    estimate, limits = None if worked else prepared.estimate, prepared.workflow.limits
    return Workflow(
        command=prepared.workflow.command,
        brokers=sorted(prepared.workflow.brokers),
        dry_run=worked is None,
        rehearsal=prepared.session.rehearsal,
        changed=worked is not None and worked.ran.changed,
        seconds=round(worked.ran.seconds, 1) if worked else 0,
        bytes=worked.copied if worked else agenda.bytes,
        steps=[
            Step(step=each.kind.value, brokers=sorted(each.brokers), done=bool(worked and worked.finished(each.kind)))
            for each in agenda.steps
            if each.kind is not Kind.FORGET
        ],
        partitions=_partitions(prepared, worked),
        left_set=left_set_documents(worked.left if worked else agenda.known.ledger),
        forecast=forecast_document(estimate, agenda.work, limits) if estimate and agenda.work and limits else UNSET,
        cross_rack=cross_rack_document(estimate) if estimate else UNSET,
    )


def _partitions(prepared: PreparedWorkflow, worked: Worked | None) -> list[PartitionOutcome]:
    agenda, drains = (worked.agenda, worked.drains) if worked else (prepared.agenda, [])
    found: dict[PartitionId, tuple[str, str | None]] = {pid: ("left", why) for pid, why in agenda.spared.items()}
    found |= {move.id: ("not started", None) for step in agenda.steps for move in step.reorders}
    for operation in worked.operations.values() if worked else ():
        if isinstance(operation, Handover):
            found |= {move.id: ("done", None) for move in operation.moves[: operation.taken]}
            found |= {move.id: ("moving", None) for move in operation.under_way}
            found |= {pid: ("failed", why) for pid, why in operation.failed.items()}
    rounds: list[tuple[Work, State | None]] = [
        (work, moves.state) for drain in drains for work, moves in zip(drain.works, drain.rounds, strict=True)
    ]
    ordinary = {}
    for work, state in rounds or ([(agenda.work, None)] if agenda.work else []):
        for each in partition_outcomes(work, state):
            pid = PartitionId(each.topic, each.partition)
            found[pid], ordinary[pid] = (each.outcome, each.reason), each.not_in_rack
    held = drains[-1].held if drains else agenda.held
    found |= {pid: ("held", why) for pid, why in held.items() if found.get(pid, ("",))[0] not in ("done", "moving")}
    return [
        PartitionOutcome(
            topic=pid.topic, partition=pid.partition, outcome=outcome, reason=why, not_in_rack=ordinary.get(pid)
        )
        for pid, (outcome, why) in sorted(found.items())
    ]
