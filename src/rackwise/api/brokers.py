"""`broker` and `elect`, prepared for a program."""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import TypedDict

from rackwise.api.labels import ids_on
from rackwise.api.moves import left_behind, read_limits
from rackwise.api.prepared import Ending, Prepared, wrapped
from rackwise.api.restarts import Duration
from rackwise.api.sessions import Sessions
from rackwise.formats import arguments
from rackwise.model.errors import BadInput
from rackwise.model.moves import Limits
from rackwise.model.request import Request
from rackwise.operations.broker.workflow import Workflow, prepare
from rackwise.operations.runnable import Tell
from rackwise.operations.session import Session
from rackwise.report import broker as report
from rackwise.report.documents import broker as documents

PreparedWorkflow = Prepared[documents.Workflow, documents.Workflow]


class DrainOptions(TypedDict, total=False):
    """The limits of `apply`, and the flags that loosen the rack rule."""

    throttle: float | str | None
    moves_per_broker: int | None
    moves_at_once: int | None
    by_topic: bool | None
    copy_in_rack: bool | None
    max_disk: float | str | None
    timeout: Duration | None
    ignore_racks: bool
    allow_fewer_racks: bool


def read_drain(options: Mapping[str, object], keep_racks: object = False) -> tuple[Request, Limits]:
    if strangers := sorted(options.keys() - DrainOptions.__annotations__.keys()):
        raise BadInput(f"There is no option {strangers[0]}. The options are {', '.join(DrainOptions.__annotations__)}.")
    request = Request(
        keep_racks=arguments.truth("keep_racks", keep_racks),
        ignore_racks=arguments.truth("ignore_racks", options.get("ignore_racks", False)),
        allow_fewer_racks=arguments.truth("allow_fewer_racks", options.get("allow_fewer_racks", False)),
    )
    return request, Limits(**read_limits(options))


def some_brokers(sessions: Sessions, name: str, value: object) -> tuple[int, ...]:
    if not (ids := ids_on(sessions, name, value)):
        raise BadInput(f"{name} is empty. Name at least one broker.")
    return ids


def one_broker(sessions: Sessions, name: str, value: object) -> int:
    if len(set(ids := ids_on(sessions, name, value))) != 1:
        raise arguments.wrong(name, value, "one broker")
    return ids[0]


def prepare_workflow(sessions: Sessions, workflow: Workflow, throttle: object = None) -> PreparedWorkflow:
    """`throttle` is the argument as it was given."""
    with sessions.open() as session:
        prepared = prepare(session, workflow, throttle_given=throttle is not None)
        prepared.require_possible()
        warnings = sessions.warnings_beside(session, prepared.findings, prepared.changes)

    def carry_out(session: Session, tell: Tell) -> Ending[documents.Workflow]:
        worked = replace(prepared, session=session).run(tell)
        sentences = list(report.ending(prepared, worked, sessions.source, False))
        return Ending(documents.workflow_document(prepared, worked), sentences, worked.ran.error())

    return Prepared(
        sessions,
        workflow.command,
        preview=documents.workflow_document(prepared, None),
        lines=wrapped([*report.preview(prepared, False), *([] if prepared.changes else ["Nothing to do."])]),
        changes=prepared.changes,
        warnings=warnings,
        carry_out=carry_out,
        changes_now=lambda session: prepare(session, workflow).changes,
        left_behind=partial(left_behind, sessions) if prepared.changes and workflow.limits else lambda *_: (),
    )
