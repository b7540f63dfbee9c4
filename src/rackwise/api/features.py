"""`features` and `features --finalize`, for a program."""

from dataclasses import replace
from functools import partial

from rackwise.api.looking import take_snapshot
from rackwise.api.prepared import Ending, Prepared
from rackwise.api.sessions import Sessions
from rackwise.control.features import SCOPE
from rackwise.model.measured import Measuring
from rackwise.model.versions import versions
from rackwise.operations import features
from rackwise.operations.runnable import Tell
from rackwise.operations.session import Session
from rackwise.report import features as report
from rackwise.report.documents.features import Features, Finalized, features_document, finalized_document


def take_features(sessions: Sessions) -> Features:
    return features_document(versions(take_snapshot(sessions, Measuring(), SCOPE)))


def prepare_finalize(sessions: Sessions) -> Prepared[Finalized, Finalized]:
    with sessions.open() as session:
        prepared = features.prepare(session)
        prepared.require_possible()
        warnings = session.record_notes(prepared.changes)
    document = partial(finalized_document, prepared.decided, rehearsal=sessions.source.rehearsal)

    def carry_out(session: Session, tell: Tell) -> Ending[Finalized]:
        error = replace(prepared, session=session).run(tell).error()
        said = [report.ending(prepared.decided)] if prepared.changes and not error else []
        return Ending(document(dry_run=False, raised=error is None), said, error)

    return Prepared(
        sessions,
        features.COMMAND,
        preview=document(dry_run=True, raised=False),
        lines=list(report.preview_lines(prepared.decided)),
        changes=prepared.changes,
        warnings=warnings,
        carry_out=carry_out,
        changes_now=lambda session: bool(features.prepare(session).decided.raises),
    )
