"""`cancel`: stop moves in flight, and put back what was overridden for them.

It waits for no lease. Its claim on the record displaces a run of moves that is still going, wherever that is.
"""

from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass, replace

from rackwise.control.apply import Moves, legs, preflight
from rackwise.control.apply.plans import APPLYING, LAST_PLAN, Applying
from rackwise.control.apply.preflight import Work
from rackwise.control.cordon import cordoned_in
from rackwise.control.lease import LeaseNeed
from rackwise.control.operation import Halt
from rackwise.control.throttles import THROTTLES
from rackwise.model import words
from rackwise.model.admin import Scope
from rackwise.model.errors import BadInput, Denied, Refused
from rackwise.model.moves import LEDGER, Ledger, Limits, Override
from rackwise.model.plan import Plan
from rackwise.model.run import Outcome, Run
from rackwise.model.snapshot import Partition, Snapshot
from rackwise.operations.draining import Drained, drained, drained_by
from rackwise.operations.findings import Findings, findings
from rackwise.operations.moves import Moved, left_set, settled_ledger
from rackwise.operations.runnable import Ran, Runnable, Tell
from rackwise.operations.session import Session
from rackwise.policy.globs import matches, require_matched, select

LIMITS = Limits(at_once=1000, throttle=None, patience=60)
LANDING_SECONDS = 1.0  # for a request that the displaced run had already sent
UNSAFE = Halt(
    "Not every move can be cancelled safely. Let those moves finish, or bring their brokers back.", Outcome.REFUSED
)


@dataclass(frozen=True)
class PreparedCancel:
    session: Session
    topics: tuple[str, ...]
    work: Work
    ledger: Ledger
    findings: Findings
    clearing: tuple[Override, ...]  # throttles that no record explains
    sparing: tuple[Override, ...]  # and those of them that moves which go on may need
    restoring: tuple[Override, ...]  # where throttles are to be cleared, ours that have replaced somebody else's
    cordoned: tuple[Drained, ...]  # the log dirs that the last plan was emptying, which stay cordoned

    @property
    def displaced(self) -> list[Run]:
        return [run for run in self.findings.running if LEDGER in run.claim.documents]

    @property
    def changes(self) -> bool:
        """A living run would start more, so it is stopped even with nothing in flight, but not for other topics."""
        if self.work.moves or self.clearing:
            return True
        return not self.topics if self.displaced else bool(self.ledger.overrides)

    def require_whole(self) -> None:
        """For a dry run, which says no if some move could not be cancelled."""
        if self.work.held:
            raise Refused(UNSAFE.why)

    def run(self, tell: Tell) -> Moved:
        session, work = self.session, self.work
        if not self.changes:
            return Moved(self.work, Ran(None, UNSAFE if self.work.held else None, False, 0, None), self.ledger)

        def begin() -> Moves:
            """It cancels what was shown, and what our own runs have started since."""
            nonlocal work
            if self.displaced:
                session.sleep(LANDING_SECONDS)
            ledger, snapshot = settled_ledger(session), session.cluster.snapshot(Scope(quorum=False))
            agreed = {*self.work.held, *(move.id for move in self.work.moves), *(c.id for c in ledger.flying)}
            chosen = [partition for partition in _chosen(snapshot, ledger, self.topics) if partition.id in agreed]
            work = preflight.prepare_cancel(snapshot, chosen, ledger, LIMITS)
            ours = {override.slot for override in ledger.overrides}
            clearing = [each for each in _unneeded(self.clearing, snapshot, work) if each.slot not in ours]
            ledger = Ledger((*ledger.overrides, *clearing), ledger.min_isr, ledger.flying)
            return Moves.begin(work, LIMITS, ledger, snapshot, session.cluster.clock.now())

        runnable = Runnable(
            command="cancel",
            summary=words.count(len(self.work.moves), "move") + (", and other throttles" if self.clearing else ""),
            begin=begin,
            documents={LEDGER: Ledger},
            lease=LeaseNeed.OPTIONAL,
            on_end=lambda ran: replace(ran, halt=UNSAFE) if work.held and ran.halt is None else ran,
        )
        ran = session.run(runnable, tell)
        return Moved(work, ran, left_set(session, ran.outcome))


def prepare(session: Session, topics: tuple[str, ...] = (), throttles: bool = False) -> PreparedCancel:
    """With `throttles`, it also clears those that no record explains."""
    session.read_journal()
    ledger, snapshot = settled_ledger(session), session.cluster.snapshot(Scope(quorum=False))
    require_matched(select(snapshot.table.topics, topics).unmatched, snapshot.table.topics)
    work = preflight.prepare_cancel(snapshot, _chosen(snapshot, ledger, topics), ledger, LIMITS)
    preflight.require_rights(work, LIMITS, session.cluster.rights(()))
    found = findings(session, snapshot, ledger)
    if throttles and found.unreadable:
        raise Denied(f"The throttles cannot be read, so nothing was changed. {found.unreadable}")
    asked = [each for each in found.throttles if throttles and _covers(topics, each)]
    clearing = _unneeded(asked, snapshot, work)
    sparing = tuple(set(asked).difference(clearing))
    ours = (each for each in ledger.overrides if throttles and each.key in THROTTLES and _covers(topics, each))
    restoring = tuple(each for each in ours if each.original)
    return PreparedCancel(
        session, topics, work, ledger, found, clearing, sparing, restoring, _cordoned(session, snapshot)
    )


def _cordoned(session: Session, snapshot: Snapshot) -> tuple[Drained, ...]:
    with suppress(BadInput):  # a damaged plan is no reason not to cancel
        last = session.journal.glance(APPLYING, Applying)
        if last and not last.finished and cordoned_in(snapshot):
            dirs = drained_by(session.journal.glance(LAST_PLAN, Plan))
            return tuple(each for each in drained(dirs, snapshot) if each.cordoned)
    return ()


def _covers(topics: tuple[str, ...], throttle: Override) -> bool:
    """A broker's rate serves every topic."""
    return not topics or (throttle.resource.kind == "topic" and matches(throttle.resource.name, topics))


def _unneeded(throttles: Collection[Override], snapshot: Snapshot, work: Work) -> tuple[Override, ...]:
    """No move that stays in flight loses its throttle."""
    staying = {pid.topic for pid in snapshot.in_flight.keys() - {move.id for move in work.moves}}
    return tuple(
        each for each in throttles if not (each.resource.name in staying if each.resource.kind == "topic" else staying)
    )


def _chosen(snapshot: Snapshot, ledger: Ledger, topics: tuple[str, ...]) -> list[Partition]:
    """Those in flight, between log dirs too, and those that a cancel or a detour has left with the wrong list."""
    found = dict(sorted(snapshot.in_flight.items()))
    unfinished = {change.id for change in preflight.still_flying(ledger, snapshot)}
    unfinished.update(legs.unfinished(ledger, snapshot))
    for change in ledger.flying:
        partition = snapshot.partition.get(change.id)
        if partition and (change.id in unfinished or (partition.replicas != change.replicas and not change.detour)):
            found[change.id] = partition
    return [partition for partition in found.values() if matches(partition.topic, topics or ["*"])]
