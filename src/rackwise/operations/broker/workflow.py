"""What the workflows share: an agenda, which is shown, and then run as a sequence.

An agenda is drawn up from the cluster and the record as they are, and leaves out each step whose end already holds. So
a command that is run again resumes, or does nothing, with no position to trust.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from enum import StrEnum
from functools import cached_property, partial
from itertools import takewhile

from msgspec import Struct, structs

from rackwise.cluster.acls import lacking
from rackwise.control.apply import preflight, routes
from rackwise.control.apply.estimate import Estimate, estimate
from rackwise.control.apply.preflight import Work
from rackwise.control.apply.routes import Clients
from rackwise.control.broker.backlog import Backlog
from rackwise.control.broker.catch_up import CatchUp, ThrottledHandover
from rackwise.control.broker.drain import Drain
from rackwise.control.broker.handover import Handover
from rackwise.control.broker.leaders import Reorders
from rackwise.control.operation import Halt, Operation
from rackwise.control.sequence import Bookkeeping, Position, Sequence, Stage
from rackwise.model import words
from rackwise.model.action import Record
from rackwise.model.admin import Scope
from rackwise.model.errors import BadInput, Denied, Refused
from rackwise.model.marks import MARKS, ORDERS, Marks, Orders
from rackwise.model.moves import LEDGER, PACE, Ledger, Limits, Move, Pace, Throttle
from rackwise.model.run import Outcome
from rackwise.model.snapshot import PartitionId, Snapshot
from rackwise.operations.findings import Findings, findings
from rackwise.operations.moves import Traffic, forget_pace, left_set, settled_ledger, traffic_of
from rackwise.operations.run_log import recorded_runs
from rackwise.operations.runnable import Ran, Runnable, Tell
from rackwise.operations.session import Session

POSITION = "broker-position"  # its name in the journal


class Kind(StrEnum):
    """The values are in JSON output."""

    MARK = "mark"
    CORDON = "cordon"
    DRAIN = "drain"
    SWEEP = "sweep"
    CLEAR = "clear"
    UNREGISTER = "unregister"
    THROTTLE = "throttle"
    DEMOTE = "demote"
    CATCH_UP = "catch up"
    UNCORDON = "uncordon"
    UNMARK = "unmark"
    RESTORE = "restore leaders"
    FORGET = "forget orders"
    ELECT = "elect"


@dataclass(frozen=True)
class Step:
    kind: Kind
    brokers: frozenset[int]
    begin: Callable[[float], Operation]
    reorders: tuple[Move, ...] = ()


@dataclass(frozen=True)
class Known:
    """One look, and what the journal adds to it."""

    snapshot: Snapshot
    ledger: Ledger
    marks: Marks
    orders: Orders
    limits: Limits
    unshared: bool  # only this machine has the latest marks, and the record could take them
    clients: Clients = field(default_factory=dict)

    def require_brokers(self, brokers: frozenset[int]) -> None:
        if strangers := brokers - self.snapshot.table.broker_index.keys():
            there = words.ids(self.snapshot.table.broker_index)
            raise BadInput(f"The cluster has no {words.named('broker', strangers)}. Its brokers are {there}.")


@dataclass(frozen=True)
class Agenda:
    known: Known
    steps: tuple[Step, ...]
    held: Mapping[PartitionId, str] = field(default_factory=dict)  # these keep it from its goal for now
    spared: Mapping[PartitionId, str] = field(default_factory=dict)  # these are rightly left as they are
    work: Work | None = None  # the first round of a drain
    backlog: Backlog | None = None
    notes: tuple[str, ...] = ()
    on_start: Callable[[], None] = lambda: None

    def has(self, kind: Kind) -> bool:
        return any(step.kind is kind for step in self.steps)

    @property
    def bytes(self) -> int:
        """To copy."""
        if self.backlog:
            return self.backlog.bytes - self.backlog.copied
        return sum(move.bytes for move in self.work.moves) if self.work else 0


@dataclass(frozen=True)
class Workflow:
    """What is asked for."""

    command: str
    brokers: frozenset[int]
    draw_up: Callable[[Session, Known], Agenda]
    limits: Limits | None = None  # if it copies anything
    successor: int | None = None
    empties: bool = False
    unregisters: bool = False
    marks: bool = True  # whether it writes them

    @property
    def subject(self) -> str | None:
        """See `Run.subject`. A replacement that is carried on as a retirement keeps its pace."""
        return words.named("broker", self.brokers) if self.limits else None

    @property
    def summary(self) -> str:
        brokers = words.named("broker", self.brokers) if self.brokers else "every broker"
        return brokers if self.successor is None else f"{brokers}, by broker {self.successor}"


@dataclass(frozen=True)
class Worked:
    agenda: Agenda  # as it was drawn up again, once the record was ours
    ran: Ran[Sequence]
    left: Ledger

    @property
    def operations(self) -> dict[Kind, Operation]:
        """Of the steps that were begun."""
        if (sequence := self.ran.operation) is None or not self.agenda.steps:
            return {}
        begun = {**sequence.finished, sequence.stages[0].name: sequence.current}
        return {
            Kind(name): each.handover if isinstance(each, ThrottledHandover) else each for name, each in begun.items()
        }

    def finished(self, kind: Kind) -> bool:
        sequence = self.ran.operation
        return sequence is not None and (kind in sequence.finished or (sequence.complete and self.agenda.has(kind)))

    @property
    def copied(self) -> int:
        catch_up = self.operations.get(Kind.CATCH_UP)
        if isinstance(catch_up, CatchUp):
            return catch_up.tally.copied - (catch_up.head_start or 0)
        return sum(drain.tally.copied for drain in self.drains)

    @property
    def drains(self) -> list[Drain]:
        return [each for each in self.operations.values() if isinstance(each, Drain)]


@dataclass(frozen=True)
class PreparedWorkflow:
    session: Session
    workflow: Workflow
    agenda: Agenda
    findings: Findings
    paced: bool = False  # its throttle is that of an earlier run which did not finish
    clients: Clients = field(default_factory=dict)

    @property
    def changes(self) -> bool:
        return bool(self.agenda.steps)

    @cached_property
    def estimate(self) -> Estimate | None:
        work, limits, snapshot = self.agenda.work, self.workflow.limits, self.agenda.known.snapshot
        if not (work and limits):
            return None
        return estimate(
            work, snapshot, limits, routes.find(work, snapshot, self.session.policy(), limits, self.clients)
        )

    def require_possible(self) -> None:
        if self.agenda.held and not self.agenda.steps:
            raise Refused(f"{_held(self.agenda.held)}, so nothing was changed. Mend that, and try again.")

    def run(self, tell: Tell) -> Worked:
        self.require_possible()
        session, workflow, agenda = self.session, self.workflow, self.agenda
        if not self.changes:
            return Worked(agenda, Ran(None, None, False, 0, None), agenda.known.ledger)

        def begin() -> Sequence:
            nonlocal agenda
            agenda = workflow.draw_up(session, replace(_known(session, workflow), clients=self.clients))
            stages = [Stage(step.kind, step.begin) for step in agenda.steps] or [Stage("", lambda _: Bookkeeping(()))]
            return Sequence.of(POSITION, workflow.command, stages, None, session.cluster.clock.now())

        def on_start() -> None:
            forget_pace(session, workflow.subject)
            agenda.on_start()

        def on_end(ran: Ran[Sequence]) -> Ran[Sequence]:
            short = ran.halt is None and agenda.held and not agenda.has(Kind.DRAIN)
            return replace(ran, halt=Halt(f"{_held(agenda.held)}.")) if short else ran

        documents: dict[str, type[Struct]] = {POSITION: Position}
        if workflow.marks:
            documents |= {MARKS: Marks, ORDERS: Orders}
        if workflow.limits:
            documents[LEDGER] = Ledger
        runnable = Runnable(
            command=workflow.command,
            summary=workflow.summary,
            begin=begin,
            documents=documents,
            subject=workflow.subject,
            emptying=workflow.brokers if workflow.empties else (),
            on_start=on_start,
            on_end=on_end,
        )
        ran = session.run(runnable, tell)
        return Worked(agenda, ran, left_set(session, ran.outcome))


def prepare(session: Session, workflow: Workflow, throttle_given: bool = True) -> PreparedWorkflow:
    """Raises Refused if it may not be done at all."""
    session.read_journal()
    earlier = None if throttle_given else _earlier_throttle(session, workflow)
    if earlier and workflow.limits:
        workflow = replace(workflow, limits=structs.replace(workflow.limits, throttle=earlier))
    known = _known(session, workflow)
    agenda = workflow.draw_up(session, known)
    _require_rights(session, agenda, workflow.limits)
    traffic = traffic_of(session, known.snapshot, agenda.work, known.limits) if agenda.work else Traffic()
    if known.limits.copy_in_rack and traffic.clients:
        agenda = workflow.draw_up(session, replace(known, clients=traffic.clients))
    if agenda.work:
        agenda = replace(agenda, work=preflight.with_inflow(agenda.work, traffic.written))
    found = findings(session, known.snapshot, known.ledger)
    found = replace(found, rebuilding=found.rebuilding - workflow.brokers, retiring=found.retiring - workflow.brokers)
    return PreparedWorkflow(session, workflow, agenda, found, earlier is not None, traffic.clients)


def marking(kind: Kind, brokers: frozenset[int], marks: Marks | None, orders: Orders | None = None) -> Step:
    """It writes whichever of the two is given."""
    records = [Record(name, each) for name, each in ((ORDERS, orders), (MARKS, marks)) if each is not None]
    return Step(kind, brokers, lambda _: Bookkeeping(tuple(records), counts=True))


def handing_over(kind: Kind, brokers: frozenset[int], reorders: Reorders, rate: int) -> list[Step]:
    """There is no step if there is nothing to hand over."""
    begin = partial(Handover, reorders.moves, rate=rate, restoring=kind is Kind.RESTORE)
    return [Step(kind, brokers, begin, reorders.moves)] if reorders.moves else []


def _earlier_throttle(session: Session, workflow: Workflow) -> Throttle | None:
    """A run that is resumed in haste must not copy faster than the one that it follows."""
    runs = (run for run in recorded_runs(session.journal) if workflow.subject and run.subject == workflow.subject)
    unfinished = list(takewhile(lambda run: run.outcome is not Outcome.DONE, runs))
    pace = session.journal.glance(PACE, Pace)
    if unfinished and pace and pace.subject == workflow.subject and pace.throttle:
        return pace.throttle
    return next((run.tally.throttle for run in unfinished if run.tally.throttle), None)


def _known(session: Session, workflow: Workflow) -> Known:
    journal = session.journal
    marks, orders = journal.read(MARKS, Marks) or Marks(), journal.read(ORDERS, Orders) or Orders()
    ledger, snapshot = settled_ledger(session), session.snapshot(Scope(quorum=False))
    return Known(snapshot, ledger, marks, orders, workflow.limits or Limits(), journal.unshared(MARKS))


def _held(held: Mapping[PartitionId, str]) -> str:
    pid, why = min(held.items())
    return f"{words.count(len(held), 'partition')} cannot be changed now ({pid}: {why})"


def _require_rights(session: Session, agenda: Agenda, limits: Limits | None) -> None:
    if not agenda.steps:
        return
    rights = session.cluster.rights({move.id.topic for move in agenda.work.moves} if agenda.work else ())
    if agenda.work and limits:
        preflight.require_rights(agenda.work, limits, rights)
    needed = {"Alter"} | ({"AlterConfigs"} if agenda.has(Kind.THROTTLE) or agenda.has(Kind.UNCORDON) else set())
    if rights.cluster is not None and (missing := sorted(needed - rights.cluster)):
        raise Denied(f"Nothing was changed: {lacking(missing[0])}.")
