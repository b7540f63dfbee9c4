"""`roll`: restart nodes in the fewest safe batches, or carry on with a roll that was cut short."""

import dataclasses
from collections.abc import Callable
from dataclasses import dataclass
from enum import Enum, auto
from functools import partial

from msgspec import UNSET
from msgspec.structs import replace

from rackwise.batching.batches import Batch, rollable
from rackwise.control.roll import IDLE_SECONDS, ROLL, Roll, RollOptions, RollRecord
from rackwise.control.roll.homes import Homes
from rackwise.control.roll.state import Phase
from rackwise.drivers.interface import Driver
from rackwise.model import words
from rackwise.model.errors import BadInput, RackwiseError, Refused, Unfinished
from rackwise.model.policy import Policy
from rackwise.model.snapshot import Snapshot
from rackwise.operations import batches, upgrade
from rackwise.operations.batches import ABANDONED, Schedule, counting_hooks, handover, restart_error, schedule
from rackwise.operations.findings import Findings, findings
from rackwise.operations.moves import forget_pace, read_ledger
from rackwise.operations.restarts import Restarts
from rackwise.operations.runnable import Ran, Runnable, Tell
from rackwise.operations.session import Session


class Earlier(Enum):
    """What to do about a roll that was cut short."""

    ADOPT = auto()  # if it is of the same nodes, and not long idle
    RESUME = auto()  # whatever it is; and with none, do nothing
    START_OVER = auto()
    ABANDON = auto()  # put back what it has moved, and restart nothing more


def chosen(resume: bool, start_over: bool, abandon: bool, names: tuple[str, str, str]) -> Earlier:
    """`names` are what the caller calls those three."""
    choices = zip(
        (resume, start_over, abandon), names, (Earlier.RESUME, Earlier.START_OVER, Earlier.ABANDON), strict=True
    )
    given = {name: choice for wanted, name, choice in choices if wanted}
    if len(given) > 1:
        raise BadInput("Give {} or {}, not both.".format(*given))
    return next(iter(given.values()), Earlier.ADOPT)


@dataclass(frozen=True)
class Rolled:
    ran: Ran[Roll]
    record: RollRecord  # as far as it has come, in this run and earlier ones
    error: RackwiseError | None

    @property
    def batches(self) -> tuple[Batch, ...]:
        """Those that this run restarted."""
        return self.ran.operation.state.batches if self.ran.operation else ()


@dataclass(frozen=True)
class PreparedRoll:
    session: Session
    restarts: Restarts
    choice: Earlier
    asked: frozenset[int]
    record: RollRecord  # with which it would begin
    resumes: bool
    options: RollOptions
    schedule: Schedule
    findings: Findings
    pods: Driver | None
    stored: RollRecord | None  # the unfinished roll that the journal has

    @property
    def pending(self) -> frozenset[int]:
        return frozenset(self.record.nodes).difference(self.record.done)

    @property
    def changes(self) -> bool:
        """A roll that is resumed or abandoned is closed, even if it has no node left to restart."""
        closes = self.stored and (self.resumes or self.choice is Earlier.ABANDON)
        return bool(self.pending or self.schedule.homes or closes)

    def driver(self, tell: Tell) -> Driver:
        """Raises if the roll could not be run. It changes nothing, so it comes before the question."""
        nodes = () if self.choice is Earlier.ABANDON else self.pending
        driver = self.restarts.driver(self.session, self.schedule.snapshot, nodes, self.pods, {}, tell)
        self.schedule.require_possible()
        batches.require_rights(self.session, self.schedule)
        return driver

    def run(self, driver: Driver, tell: Tell) -> Rolled:
        session, ours = self.session, set[float]()  # when the rolls that this run has begun or taken up began

        def begin() -> Roll:
            stored, now = session.journal.read(ROLL, RollRecord), session.cluster.clock.now()
            if self.resumes and (stored is None or stored.began != self.record.began):
                raise Refused(
                    "Another run has finished or replaced the roll that this one was to resume. Run the command "
                    "again only if you want a new roll."
                )
            record = stored if stored and stored.began in ours else None
            record = record or _record(session, self.asked, stored, self.restarts, self.choice)
            if not self.pending >= set(record.nodes).difference(record.done, record.under_way):
                raise Refused("The record of the roll has changed since it was shown. Run the command again.")
            ours.add(record.began)
            homes = batches.homes_to_begin_with(session, self.schedule)
            return Roll.begin(record, stored, homes, self.options, self.schedule.snapshot, now)

        runnable = Runnable(
            command="roll",
            summary=words.named("node", self.record.nodes)
            if self.record.nodes
            else "putting back what an abandoned roll had changed",
            begin=begin,
            documents=self.schedule.documents,
            subject=self.schedule.subject,
            on_start=partial(forget_pace, session, batches.ROLL_SUBJECT),
            handover=handover(self.record),
            driver=driver,
            on_end=lambda ran: counting_hooks(ran, ran.operation, self.restarts),
        )
        ran = session.run(runnable, tell)
        record = ran.operation.state.record if ran.operation else self.record
        return Rolled(ran, record, restart_error(ran, ran.operation, self.restarts))


def prepare(
    session: Session, restarts: Restarts, choice: Earlier = Earlier.ADOPT, every_pod: bool = False
) -> PreparedRoll:
    session.read_journal()
    pods, snapshot, stored = restarts.pods(session), session.snapshot(), session.journal.read(ROLL, RollRecord)
    # Before Kafka 4, a broker that holds no replica is listed nowhere while it restarts.
    unlisted = frozenset(stored.under_way if stored else ()).difference(rollable(snapshot), snapshot.broker)
    asked = _nodes(snapshot, restarts, pods, every_pod or restarts.to_version is not None)
    asked |= frozenset() if restarts.nodes or pods else unlisted
    if choice is Earlier.RESUME and (stored is None or restarts.nodes is None):
        asked = _to_resume(session, stored)
    if choice is Earlier.ABANDON:
        _to_resume(session, stored)
        asked = frozenset()
    elif restarts.to_version and asked:
        excused = {*restarts.force_nodes, *(stored.under_way if stored else ())}
        asked = upgrade.behind(snapshot, asked, restarts.to_version, excused, session.rehearsal)
    record = _record(session, asked, stored, restarts, choice)
    options = batches.with_writes(session, snapshot, restarts.options(snapshot, not record.done, {}, session.policy))
    pending = frozenset(record.nodes).difference(record.done)
    unwanted = {attempt.node for attempt in record.attempts if attempt.unwanted}
    shown = schedule(snapshot, pending - unlisted - unwanted, options, batches.read_homes(session), session.rehearsal)
    shown = dataclasses.replace(shown, restarting=tuple(record.under_way))
    found = dataclasses.replace(findings(session, snapshot, read_ledger(session)), displaced=Homes())
    resumes = stored is not None and (record is stored or (bool(record.release) and record.began == stored.began))
    return PreparedRoll(session, restarts, choice, asked, record, resumes, options, shown, found, pods, stored)


def offline_schedule(snapshot: Snapshot, restarts: Restarts, policy: Callable[[], Policy | None]) -> Schedule:
    """A dry run on files needs no simulated cluster, which is slow to build when they are large."""
    nodes = frozenset(restarts.nodes or rollable(snapshot))
    if restarts.to_version:
        nodes = upgrade.behind(snapshot, nodes, restarts.to_version, restarts.force_nodes, from_files=True)
    return schedule(snapshot, nodes, restarts.options(snapshot, True, {}, policy), Homes(), True)


def _nodes(snapshot: Snapshot, restarts: Restarts, pods: Driver | None, every_pod: bool) -> frozenset[int]:
    if pods is None:
        return frozenset(restarts.nodes or rollable(snapshot))
    reports = pods.observe(snapshot)
    known = rollable(snapshot).union(snapshot.broker)
    if strangers := reports.keys() - known:
        raise BadInput(
            f"The pods seem to be {words.named('node', reports)}, but the cluster has no "
            f"{words.named('node', strangers)}. Pass --node-offset or --node-label."
        )
    if podless := set(restarts.nodes or ()) - reports.keys():
        raise BadInput(f"--nodes: no pod that --kubernetes selects is {words.named('node', podless)}.")
    return frozenset(node for node in restarts.nodes or reports if every_pod or reports[node].outdated)


def _to_resume(session: Session, stored: RollRecord | None) -> frozenset[int]:
    if stored is None and (unknown := session.journal.failure or session.journal.denied):
        raise Unfinished(f"This machine knows of no roll to resume, and the record cannot be read: {unknown}")
    return frozenset(stored.nodes if stored else ())


def _record(
    session: Session, nodes: frozenset[int], stored: RollRecord | None, restarts: Restarts, choice: Earlier
) -> RollRecord:
    """`stored` itself, if that is resumed. A node that may be restarting is never forgotten, even on starting over."""
    now, release = session.cluster.clock.now(), restarts.to_version or UNSET
    if stored is None:
        return RollRecord(tuple(sorted(nodes)), now, started_over=choice is Earlier.START_OVER, release=release)
    start_over = choice in (Earlier.START_OVER, Earlier.ABANDON)
    if not (start_over or stored.nodes) and nodes:
        raise Refused(ABANDONED)
    if not start_over and stored.release != release:
        flag = f"with --to-version {stored.release}" if stored.release else "without --to-version"
        raise Refused(
            f"A roll of {words.named('node', stored.nodes)} was interrupted. Finish it {flag}, or pass --start-over."
        )
    if not start_over and release:
        return upgrade.resumed(stored, nodes)
    outdated_again = choice is Earlier.ADOPT and restarts.kubernetes and not nodes >= set(stored.nodes)
    if start_over or outdated_again:
        restarting = (attempt for attempt in stored.attempts if attempt.phase in (Phase.ASKED, Phase.PROVED))
        kept = tuple(
            replace(each, again=start_over and each.node in nodes, unwanted=start_over and each.node not in nodes)
            for each in restarting
        )
        return RollRecord(
            tuple(sorted(nodes.union(attempt.node for attempt in kept))),
            now,
            (),
            kept,
            started_over=True,
            release=release,
        )
    recorded_at = session.journal.recorded_at(ROLL)
    if choice is Earlier.ADOPT and recorded_at is not None and now - recorded_at > IDLE_SECONDS:
        raise Refused(
            f"A roll of {words.named('node', stored.nodes)} has been idle for {words.duration(now - recorded_at)}, "
            f"with {len(stored.done)} done. Pass --resume to restart only the rest, or --start-over for all of them."
        )
    if nodes != set(stored.nodes):
        raise Refused(
            f"A roll of {words.named('node', stored.nodes)} was interrupted. Finish it with "
            f"--nodes {words.ids(stored.nodes)}, or pass --start-over."
        )
    return stored
