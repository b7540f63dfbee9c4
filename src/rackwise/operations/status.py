"""`status`: a cluster as it stands, with the run in progress and what runs have left set."""

from collections.abc import Iterator
from dataclasses import dataclass, field

from msgspec.structs import replace

from rackwise.control.apply.plans import APPLYING, Applying
from rackwise.control.overrides import still_set
from rackwise.control.roll import ROLL, RollRecord
from rackwise.hotspots import LISTED, TrafficSurvey, traffic_survey
from rackwise.model.errors import BadInput
from rackwise.model.moves import LEDGER, Ledger
from rackwise.model.policy import Policy
from rackwise.model.snapshot import Snapshot
from rackwise.operations.findings import Findings, findings
from rackwise.operations.history import History, history
from rackwise.operations.marks import with_marks
from rackwise.operations.moves import read_ledger
from rackwise.operations.session import Session
from rackwise.survey import Survey, survey

FOLLOW_SECONDS = 1.0


@dataclass(frozen=True)
class Status:
    survey: Survey
    traffic: TrafficSurvey | None
    history: History = field(default_factory=lambda: History([], 0))
    left: Ledger = field(default_factory=Ledger)  # what the journal has as set, and the cluster still shows
    findings: Findings = field(default_factory=Findings)
    resumable: bool = False  # the last plan is not finished
    roll: RollRecord | None = None  # that is not finished
    damage: str | None = None  # to the journal, which does not stop a look

    @property
    def plan_waits(self) -> bool:
        """The last plan is neither finished nor cancelled."""
        last_moves = next((run.command for run in self.history.runs if LEDGER in run.claim.documents), None)
        return self.resumable and last_moves != "cancel"

    @property
    def amid_a_run(self) -> bool:
        """One is going or unfinished, so a new plan might undo it."""
        return bool(self.findings.exclusive_runs or self.plan_waits or self.roll or self.findings.displaced)


def of_snapshot(
    snapshot: Snapshot, policy: Policy | None, tolerance: float, max_disk: float, named: int | None
) -> Status:
    """All that can be told without a cluster."""
    traffic = traffic_survey(snapshot, policy, tolerance, None if named is None else LISTED)
    return Status(survey(snapshot, policy, tolerance, named, max_disk=max_disk), traffic)


def status(session: Session, snapshot: Snapshot, tolerance: float, max_disk: float, named: int | None) -> Status:
    """`named` is how many partitions to name in each list, or None for all."""
    policy, runs = session.policy(), history(session)
    snapshot = with_marks(snapshot, session.journal)
    return with_runs(session, snapshot, of_snapshot(snapshot, policy, tolerance, max_disk, named), runs)


def with_runs(session: Session, snapshot: Snapshot, seen: Status, runs: History) -> Status:
    """Add what the journal and the configs tell to what was `seen` in the snapshot."""
    ledger, applying, roll, damage = Ledger(), None, None, None
    try:
        ledger = read_ledger(session)
        applying, roll = session.journal.read(APPLYING, Applying), session.journal.read(ROLL, RollRecord)
    except BadInput as error:
        damage = str(error)
    found = findings(session, snapshot, ledger)
    if not found.unreadable:
        ledger = replace(ledger, overrides=tuple(each for each in ledger.overrides if still_set(each, found.configs)))
    surveyed = _with_original_order(seen.survey, ledger)
    resumable = applying is not None and not applying.finished
    return Status(surveyed, seen.traffic, runs, ledger, found, resumable, roll, damage)


def _with_original_order(found: Survey, ledger: Ledger) -> Survey:
    """Kafka forgets the order that a moving partition's replicas had. The ledger has it, for our own moves."""
    origins = {str(change.id): change.origin for change in ledger.flying if change.origin}
    moves = (
        replace(move, origin=origin) if set(origin := origins.get(move.partition, ())) == set(move.origin) else move
        for move in found.moves
    )
    return replace(found, moves=tuple(moves))


def follow(session: Session) -> Iterator[History]:
    """Each second, for as long as some run is in progress, and once more."""
    while True:
        yield (runs := history(session))
        waiting = session.journal.failure and runs.open  # silence means nothing while the record cannot be read
        if session.signals or not (waiting or any(run.alive(runs.now) for run in runs.runs)):
            return
        session.sleep(FOLLOW_SECONDS)
