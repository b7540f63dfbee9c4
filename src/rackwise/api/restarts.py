"""`roll` and `reconfigure`, prepared for a program."""

import os
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from datetime import timedelta
from functools import partial
from typing import Any, TypedDict

from rackwise.api.labels import resolved_on
from rackwise.api.offline import Globs, Ids
from rackwise.api.prepared import Ending, Prepared, wrapped
from rackwise.api.sessions import Sessions
from rackwise.batching.batches import Condition
from rackwise.control.reconfigure import BASELINE, Baseline, named
from rackwise.control.roll import ROLL, RollRecord
from rackwise.control.roll.homes import HOMES, Homes
from rackwise.formats import arguments
from rackwise.formats.files import FilePath
from rackwise.formats.properties import read_properties
from rackwise.model import words
from rackwise.model.errors import BadInput
from rackwise.model.release import parse_release
from rackwise.model.snapshot import LARGEST_ID
from rackwise.operations import reconfigure, roll
from rackwise.operations.batches import Schedule
from rackwise.operations.restarts import NodeCommand, Restarts
from rackwise.operations.runnable import Ran, Tell
from rackwise.operations.session import Session
from rackwise.report import roll as report
from rackwise.report import settings
from rackwise.report.documents import roll as documents
from rackwise.report.documents.reconfigure import Reconfigured, reconfigured_document
from rackwise.report.homes import left_away
from rackwise.report.stopping import unavailable_warnings

Duration = float | str | timedelta


class RestartOptions(TypedDict, total=False):
    """Each is the flag of that name, and None is its default."""

    restart: NodeCommand | None
    before: NodeCommand | None
    after: NodeCommand | None
    identity: NodeCommand | None
    nodes: Ids | None
    max_batch: int | str | None
    condition: Condition | None
    canary: bool | None
    force_nodes: Ids | None
    accept_unavailable: Globs | None
    sandbox: FilePath | bool | None
    kubernetes: str | None
    namespace: str | None
    node_offset: int | None
    node_label: str | None
    restarted: Ids | None
    not_restarted: Ids | None
    hosts: FilePath | None
    state_url: str | None
    pause: Duration | None
    timeout: Duration | None
    relocate: Globs | None
    throttle: int | str | None
    max_disk: float | None
    drain_leaders: bool | None
    warm_up: Duration | None
    per_second: int | None


class RollOptions(RestartOptions, total=False):
    to_version: str | None


def _max_batch(name: str, value: object) -> Callable[[int], int]:
    arguments.batch_size(name, value, 1)
    return partial(arguments.batch_size, name, value)


def _sandbox(name: str, value: object) -> str | None:
    """True is the default sandbox."""
    if isinstance(value, bool):
        return "" if value else None
    return arguments.path(name, value)


_READERS: dict[str, Callable[[str, object], Any]] = {
    **dict.fromkeys(("restart", "before", "after", "identity"), arguments.node_command),
    **dict.fromkeys(("force_nodes", "restarted", "not_restarted"), arguments.brokers),
    **dict.fromkeys(("kubernetes", "namespace", "node_label", "state_url"), arguments.text),
    **dict.fromkeys(("pause", "timeout", "warm_up"), arguments.duration),
    "nodes": lambda name, value: arguments.some(name, value, arguments.brokers),
    "max_batch": _max_batch,
    "condition": lambda name, value: arguments.choice(name, value, "disjoint", "min-isr"),
    **dict.fromkeys(("canary", "drain_leaders"), arguments.truth),
    **dict.fromkeys(("accept_unavailable", "relocate"), arguments.globs),
    "throttle": arguments.throttle,
    "max_disk": arguments.percent_to_100,
    "per_second": arguments.per_second,
    "sandbox": _sandbox,
    "node_offset": partial(arguments.whole, least=-LARGEST_ID, most=LARGEST_ID),
    "hosts": arguments.path,
    "to_version": lambda name, value: parse_release(arguments.text(name, value)),
}


def read_restarts(sessions: Sessions, options: Mapping[str, object]) -> Restarts:
    for name in options:
        if name not in _READERS:
            raise BadInput(f"There is no argument {name!r}.{words.suggestion(name, _READERS)}")
    given = {name: _READERS[name](name, value) for name, value in options.items() if value is not None}
    given = dict(resolved_on(sessions, tuple(given.items())))
    if "nodes" in given:
        given["nodes"] = tuple(sorted(set(given["nodes"])))
    if "timeout" in given:
        given["patience"] = given.pop("timeout")
    return Restarts(no_canary=not given.pop("canary", True), **given)


def prepare_roll(
    sessions: Sessions, restarts: Restarts, resume: bool, start_over: bool, all_pods: bool, abandon: bool
) -> Prepared[documents.Schedule, documents.Rolled]:
    choice = roll.chosen(resume, start_over, abandon, ("resume", "start_over", "abandon"))
    with sessions.open() as session:
        if sessions.untouched:  # like --dry-run, it refuses files that lack what the simulated cluster would assume
            roll.offline_schedule(sessions.untouched, restarts, session.policy)
        prepared = roll.prepare(session, restarts, choice, all_pods)
        warnings = sessions.warnings_beside(session, prepared.findings, prepared.changes)
        opening = list(report.earlier_roll(prepared))
    if not prepared.changes:
        opening.append(report.nothing_to_restart(prepared))

    def carry_out(session: Session, tell: Tell) -> Ending[documents.Rolled]:
        if prepared.changes:
            current = replace(prepared, session=session)
            rolled = current.run(current.driver(tell), tell)
            summary = report.ending(rolled)
        else:
            rolled = roll.Rolled(Ran(None, None, False, 0, None), prepared.record, None)
            summary = report.nothing_to_restart(prepared)
        return Ending(documents.rolled_document(prepared.schedule, rolled, session.rehearsal), [summary], rolled.error)

    return Prepared(
        sessions,
        "roll",
        preview=documents.schedule_document(prepared.schedule),
        lines=[*wrapped(opening), *report.schedule_lines(prepared.schedule, sessions.source.flags)],
        changes=prepared.changes,
        warnings=[*_unavailable(prepared.schedule), *warnings],
        carry_out=carry_out,
        changes_now=lambda session: roll.prepare(session, restarts, choice, all_pods).changes,
        left_behind=_left_by_restarts,
    )


def prepare_reconfigure(
    sessions: Sessions, properties: object, rollback: bool, restarts: Restarts
) -> Prepared[Reconfigured, Reconfigured]:
    if restarts.to_version:
        raise BadInput("to_version goes with roll.")
    wanted = {} if properties is None else _properties(properties)
    if not wanted and not rollback:
        raise BadInput("Give some broker properties, or rollback=True.")
    with sessions.open() as session:
        comparison = reconfigure.compare(session, None if rollback else wanted, restarts)
        prepared = comparison.prepare()
        warnings = sessions.warnings_beside(session, comparison.findings(), prepared.changes)
    if session.rehearsal:
        warnings.append("A snapshot holds no broker settings, so the values start from Kafka's defaults.")
    lines = wrapped(settings.edit_sentences(comparison.edits))
    if prepared.schedule:
        lines += report.schedule_lines(prepared.schedule, sessions.source.flags)
    if not prepared.changes:
        lines.append("Nothing to do.")

    def carry_out(session: Session, tell: Tell) -> Ending[Reconfigured]:
        current = replace(prepared, comparison=replace(comparison, session=session))
        done = current.run(current.driver(tell), tell)
        sentences = list(settings.ending(prepared, done)) if done else []
        return Ending(reconfigured_document(prepared, done, False), sentences, done.error if done else None)

    def left_behind(session: Session, broke_off: bool) -> Iterator[str]:
        yield from _left_by_restarts(session, broke_off and prepared.roll is not None)
        if not rollback and isinstance(baseline := session.journal.known.get(BASELINE), Baseline):
            yield f"New values are left set on {named(baseline.changed)}. A rollback takes them back."

    return Prepared(
        sessions,
        "reconfigure",
        preview=reconfigured_document(prepared, None, True),
        lines=lines,
        changes=prepared.changes,
        warnings=[*prepared.warnings, *_unavailable(prepared.schedule), *warnings],
        carry_out=carry_out,
        changes_now=lambda session: reconfigure.compare(session, comparison.wanted, restarts).prepare().changes,
        left_behind=left_behind,
    )


def _properties(value: object) -> dict[str, str]:
    if not isinstance(value, str | bytes | os.PathLike):
        return arguments.properties("properties", value)
    return read_properties(arguments.path("properties", value))


def _unavailable(shown: Schedule | None) -> list[str]:
    return list(unavailable_warnings(shown.unavailable)) if shown else []


def _left_by_restarts(session: Session, broke_off: bool) -> list[str]:
    if not isinstance(record := session.journal.known.get(ROLL), RollRecord):
        return []
    paragraphs = report.cut_short(record) if broke_off else [], list(report.markers_left(record))
    homes = session.journal.known.get(HOMES)
    return [" ".join(lines) for lines in paragraphs if lines] + (
        [left_away(homes, seen=False)] if isinstance(homes, Homes) else []
    )
