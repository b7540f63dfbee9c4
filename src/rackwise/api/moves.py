"""`apply`, `cancel` and `throttle`, prepared for a program."""

import os
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from functools import partial
from typing import Any

from rackwise.api.offline import given_plan
from rackwise.api.prepared import Ending, Prepared, wrapped
from rackwise.api.sessions import Sessions
from rackwise.formats import arguments
from rackwise.formats.plan import encode_plan, parse_plan, read_plan
from rackwise.model.errors import BadInput
from rackwise.model.moves import Throttle
from rackwise.model.plan import Plan
from rackwise.operations import apply, cancel, throttle
from rackwise.operations.moves import left_set, read_ledger
from rackwise.operations.runnable import Ran, Tell
from rackwise.operations.session import Session
from rackwise.report import draining, leftovers, runs
from rackwise.report import moves as report
from rackwise.report.documents import apply as documents
from rackwise.report.documents.history import run_document
from rackwise.report.documents.throttle import Throttled

_moves = partial(arguments.whole, least=1, most=100_000)
_LIMITS: dict[str, tuple[str, Callable[[str, object], object]]] = {  # by argument, its field of `Limits` and reader
    "throttle": ("throttle", arguments.throttle),
    "moves_per_broker": ("per_broker", _moves),
    "moves_at_once": ("at_once", _moves),
    "by_topic": ("by_topic", arguments.truth),
    "copy_in_rack": ("copy_in_rack", arguments.truth),
    "max_disk": ("max_disk", arguments.percent_to_100),
    "timeout": ("patience", arguments.duration),
}


def read_limits(limits: Mapping[str, object]) -> dict[str, Any]:
    """Those that are given, by their fields of `Limits`."""
    return {field: read(name, limits[name]) for name, (field, read) in _LIMITS.items() if limits.get(name) is not None}


def prepare_apply(
    sessions: Sessions, plan: object, resume: bool, rollback: bool, limits: Mapping[str, object]
) -> Prepared[documents.NotApplied, documents.Applied]:
    if plan is None and resume == rollback:
        raise BadInput("Give a plan, or else one of resume=True and rollback=True.")
    given = read_limits(limits)
    wanted = None if plan is None else _plan(plan)
    with sessions.open() as session:
        prepared = apply.prepare(session, wanted, given, rollback)
        prepared.require_possible()
        warnings = sessions.warnings_beside(session, prepared.findings, prepared.changes)
    checked, nothing = prepared.checked, plan is None and not prepared.order.plan.partitions

    def carry_out(session: Session, tell: Tell) -> Ending[documents.Applied]:
        read_ledger(session)  # so that what is set can be told even if the run never begins
        applied = replace(prepared, session=session).run(tell)
        if applied and (prepared.changes or applied.ran.halt):
            sentences = list(report.apply_ending(prepared, applied, sessions.source, False))
        else:
            sentences = ["Nothing to do.", *report.emptied(prepared, sessions.source)]
        applied = applied or apply.Applied(checked.work, Ran(None, None, False, 0, None), checked.ledger)
        return Ending(documents.applied_document(applied, session.rehearsal), sentences, applied.ran.error())

    return Prepared(
        sessions,
        "apply",
        preview=documents.preview_document(prepared, dry_run=True),
        lines=wrapped(["No plan is unfinished."] if nothing else report.preview(prepared, False)),
        changes=prepared.changes,
        warnings=[*warnings, *leftovers.left_set(checked.ledger)],
        carry_out=carry_out,
        changes_now=lambda session: apply.prepare(session, wanted, given, rollback).changes,
        left_behind=partial(left_behind, sessions),
    )


def prepare_cancel(
    sessions: Sessions, topics: tuple[str, ...], throttles: bool
) -> Prepared[documents.Cancelled, documents.Cancelled]:
    with sessions.open() as session:
        prepared = cancel.prepare(session, topics, throttles)
        unshown = replace(prepared.findings, throttles=()) if throttles else prepared.findings
        warnings = sessions.warnings_beside(session, unshown, prepared.changes)

    def carry_out(session: Session, tell: Tell) -> Ending[documents.Cancelled]:
        read_ledger(session)
        moved = replace(prepared, session=session).run(tell)
        sentences = list(report.ending(moved, False)) if moved.work.moves else []
        if prepared.clearing and moved.ran.halt is None:
            sentences.append("The throttles are cleared.")
        sentences += draining.still_cordoned(prepared.cordoned, sessions.source.kafka_flags)
        return Ending(documents.cancelled_document(prepared, moved), sentences, moved.ran.error())

    return Prepared(
        sessions,
        "cancel",
        preview=documents.cancelled_document(prepared, None),
        lines=wrapped(report.cancel_preview(prepared, False)),
        changes=prepared.changes,
        warnings=warnings,
        carry_out=carry_out,
        changes_now=lambda session: cancel.prepare(session, topics, throttles).changes,
        left_behind=partial(left_behind, sessions),
    )


def prepare_throttle(sessions: Sessions, rate: Throttle | None) -> Prepared[Throttled, Throttled]:
    with sessions.open() as session:
        prepared, now = throttle.prepare(session, rate), session.cluster.clock.now()
        changes = prepared.changes

    def carry_out(session: Session, tell: Tell) -> Ending[Throttled]:
        current = replace(prepared, session=session)
        changed, run, now = current.changes, current.run(tell), session.cluster.clock.now()
        return Ending(Throttled(dry_run=False, changed=changed, run=run_document(run, now)), [runs.sentence(run, now)])

    verdict = f"Its throttle {'becomes' if changes else 'is already'} {rate or 'none'}."
    return Prepared(
        sessions,
        "throttle",
        preview=Throttled(dry_run=True, changed=False, run=run_document(prepared.target, now)),
        lines=wrapped([runs.sentence(prepared.target, now), verdict]),
        changes=changes,
        warnings=[],
        carry_out=carry_out,
    )


def _plan(value: object) -> Plan:
    """A program may have built it by hand, so it is checked as its file would be."""
    if isinstance(value, str | bytes | os.PathLike):
        return read_plan(arguments.path("plan", value))
    try:
        return parse_plan(encode_plan(given_plan(value)), "plan")
    except TypeError:
        raise BadInput("plan: it holds a value that is neither text nor a plain int.") from None


def left_behind(sessions: Sessions, session: Session, _broke_off: bool) -> Iterator[str]:
    return leftovers.leftovers(left_set(session), sessions.source.flags)
