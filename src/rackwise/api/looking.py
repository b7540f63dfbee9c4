"""`snapshot`, `status`, `top`, `check` and `ok-to-stop`, for a program."""

from collections.abc import Sequence
from datetime import UTC, datetime
from typing import NoReturn

from msgspec.structs import asdict

from rackwise.api.sessions import Sessions
from rackwise.cluster.interface import EVERYTHING
from rackwise.formats import arguments
from rackwise.hotspots import LISTED
from rackwise.model.admin import Scope
from rackwise.model.log_dirs import NamedLogDir
from rackwise.model.measured import Measuring, measuring_for
from rackwise.model.plan import Plan
from rackwise.model.snapshot import Snapshot
from rackwise.operations import status, top
from rackwise.operations.marks import with_marks
from rackwise.operations.measuring import USUAL, measure
from rackwise.operations.ok_to_stop import Question
from rackwise.policy import checking
from rackwise.report import stopping
from rackwise.report.documents.check import Check, check_document
from rackwise.report.documents.ok_to_stop import OkToStop, ok_to_stop_document
from rackwise.report.documents.status import Status, status_document
from rackwise.report.documents.top import Top, top_document
from rackwise.report.runs import throttle_sentences
from rackwise.survey import NAMED

WITH_METADATA_LOGS = Scope(metadata_logs=True, versions=True)


class StopAnswer(OkToStop, frozen=True, kw_only=True):
    """It has no truth value: the offline `ok_to_stop` says yes with an empty list, so either would mislead somebody."""

    def __bool__(self) -> NoReturn:
        raise TypeError("Test the answer's .ok, not the answer itself.")


def read_measuring(sessions: Sessions, sample: object, look_back: object) -> Measuring:
    measuring = measuring_for(
        None if sample is None else arguments.duration("sample", sample),
        None if look_back is None else arguments.duration("look_back", look_back),
        ("sample", "look_back"),
    )
    if measuring:
        sessions.source.require_live("sample and look_back")
    return measuring


def take_snapshot(sessions: Sessions, measuring: Measuring, scope: Scope = WITH_METADATA_LOGS) -> Snapshot:
    sessions.require_open()
    if given := sessions.untouched:
        return given
    with sessions.open() as session:
        snapshot = measure(session.cluster, measuring, scope)
        session.journal.read_on()
        return with_marks(snapshot, session.journal)


def take_status(sessions: Sessions, measuring: Measuring, tolerance: float, max_disk: float, verbose: bool) -> Status:
    sessions.require_open()
    named = None if verbose else NAMED
    if given := sessions.untouched:
        looked = status.of_snapshot(given, sessions.policy, tolerance, max_disk, named)
    else:
        with sessions.open() as session:
            snapshot = measure(session.cluster, measuring, WITH_METADATA_LOGS)
            looked = status.status(session, snapshot, tolerance, max_disk, named)
    return status_document(looked, throttle_sentences(looked, sessions.source.flags, verbose))


def take_top(sessions: Sessions, measuring: Measuring, tolerance: float, verbose: bool) -> Top:
    """After a run, a rehearsal's traffic has to be measured too."""
    snapshot = take_snapshot(sessions, measuring or USUAL, EVERYTHING)
    return top_document(top.top(snapshot, sessions.policy, tolerance, None if verbose else LISTED))


def check(sessions: Sessions, plan: Plan | None, empty: Sequence[int | NamedLogDir]) -> Check:
    snapshot, policy = take_snapshot(sessions, Measuring(), checking.scope_for(empty)), sessions.policy
    return check_document(
        checking.check(snapshot, policy, plan=plan, empty=empty),
        utc_time=datetime.now(UTC),
        cluster_id=snapshot.cluster_id,
        policy_sha256=policy.sha256 if policy else None,
        plan_file=None,
    )


def ask(sessions: Sessions, question: Question, wait: float) -> StopAnswer:
    if sessions.source.rehearsal:
        obstacles = question.obstacles(snapshot := take_snapshot(sessions, Measuring()), from_files=True)
    else:
        with sessions.open() as session:
            snapshot, obstacles = question.ask(session.cluster, wait, lambda _: None)
    nodes, down = question.nodes, stopping.down_brokers(snapshot)
    warnings = [*snapshot.unknown, *stopping.down_warnings(snapshot), *stopping.quorum_warnings(snapshot, nodes)]
    return StopAnswer(**asdict(ok_to_stop_document(nodes, obstacles, warnings, down, question.unavailable(snapshot))))
