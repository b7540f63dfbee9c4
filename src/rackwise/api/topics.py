"""`topic create` and `topic grow`, prepared for a program."""

from collections.abc import Callable
from dataclasses import replace

from rackwise.api.prepared import Ending, Prepared
from rackwise.api.sessions import Sessions
from rackwise.operations.marks import marks_warning
from rackwise.operations.runnable import Tell
from rackwise.operations.session import Session
from rackwise.operations.topic import PreparedTopic
from rackwise.report import topic as report
from rackwise.report.documents.topic import Placed, placed_document


def prepare_topic(
    sessions: Sessions, command: str, place: Callable[[Session], PreparedTopic]
) -> Prepared[Placed, Placed]:
    with sessions.open() as session:
        prepared = place(session)
        prepared.validate()
        warnings = [*filter(None, [marks_warning(session.journal)]), *report.warnings(prepared)]

    def carry_out(session: Session, tell: Tell) -> Ending[Placed]:
        if prepared.new:
            replace(prepared, session=session).run(tell)
        return Ending(placed_document(prepared, changed=bool(prepared.new)), [report.ending(prepared)])

    return Prepared(
        sessions,
        command,
        preview=placed_document(prepared, changed=False),
        lines=list(report.placement_lines(prepared)),
        changes=bool(prepared.new),
        warnings=warnings,
        carry_out=carry_out,
        changes_now=lambda session: bool(place(session).new),
    )
