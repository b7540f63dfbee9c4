"""What `apply`, `cancel` and `watch` share: how a run of moves ended, and what it left set."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field

from msgspec.structs import replace

from rackwise.control.apply import Moves
from rackwise.control.apply.flight import LAG_SECONDS
from rackwise.control.apply.preflight import Work
from rackwise.control.apply.routes import Clients, least_share
from rackwise.control.apply.state import POLL_SECONDS, State
from rackwise.model.admin import Scope
from rackwise.model.errors import BadInput
from rackwise.model.moves import LEDGER, PACE, Ledger, Limits, Pace
from rackwise.model.run import Outcome
from rackwise.model.snapshot import PartitionId, Snapshot
from rackwise.operations.measuring import USUAL, measure, recent_writes
from rackwise.operations.runnable import Ran
from rackwise.operations.session import Session

MOST_READERS = 100  # of one partition, as far as it is worth waiting to count them
LONG_AGO_SECONDS = 600.0  # far more than reads lag, or than the clocks of two machines differ


@dataclass(frozen=True)
class Traffic:
    """Of the partitions that are to be copied, in bytes a second. One that cannot tell is left out."""

    written: Mapping[PartitionId, int] = field(default_factory=dict)
    clients: Clients = field(default_factory=dict)


@dataclass(frozen=True)
class Moved:
    work: Work
    ran: Ran[Moves]
    left: Ledger

    @property
    def state(self) -> State | None:
        """None if it never began."""
        return self.ran.operation.state if self.ran.operation else None


def read_ledger(session: Session) -> Ledger:
    return session.journal.read(LEDGER, Ledger) or Ledger()


def settled_ledger(session: Session) -> Ledger:
    """The ledger, once reads show what it tells of, or have had the time to. Call it before a look that is acted on.

    Reads lag writes, and an earlier run may have been killed a moment ago. On a look that lacks its last requests, a
    move would pass for undone and a throttle for restored, and the ledger would drop both.
    """
    ledger, clock = read_ledger(session), session.cluster.clock
    scope = Scope(frozenset(change.topic for change in ledger.flying), sizes=False, quorum=False)

    def shown() -> bool:
        if any(override.doubtful for override in ledger.overrides):  # any other is written back, whatever is read
            return False
        seen = session.cluster.snapshot(scope).partition if ledger.flying else {}
        return all(seen[change.id].target == change.replicas for change in ledger.flying if change.id in seen)

    written_at, deadline = session.journal.written_at(LEDGER), clock.now() + LAG_SECONDS
    if written_at is None or written_at == session.waited_for or clock.now() - written_at > LONG_AGO_SECONDS:
        return ledger
    while len(session.signals) < 2 and not shown():
        if clock.now() >= deadline:
            session.waited_for = written_at
            break
        session.sleep(POLL_SECONDS, signals_seen=1)  # after one signal a run still puts things back
    return ledger


def traffic_of(session: Session, snapshot: Snapshot, work: Work, limits: Limits) -> Traffic:
    """Recent writes are known at once, but leave out readers and may have been a backfill. What clients do now takes
    a wait, so it is measured only for a detour, and where those writes are enough that it could decide on one.
    """
    copied = {move.id for move in work.moves if move.copies}
    wanted = copied and (limits.throttle or limits.copy_in_rack)
    written = recent_writes(session.cluster, snapshot, {pid.topic for pid in copied}) if wanted else {}
    busy = frozenset(pid.topic for pid in copied if written.get(pid, 0) * MOST_READERS > least_share(limits))
    rated = None
    if session.rehearsal:
        from rackwise.cluster.simulated import SimulatedCluster

        assert isinstance(session.cluster, SimulatedCluster)
        rated = session.cluster.given
    elif busy and limits.copy_in_rack:
        rated = measure(session.cluster, USUAL, Scope(busy, quorum=False), lambda: bool(session.signals))
    rates = (p for p in (rated.partitions if rated and copied else ()) if p.bytes_in or p.bytes_out)
    return Traffic(written, {p.id: (p.bytes_in or 0) + (p.bytes_out or 0) for p in rates if p.id in copied})


def require_min_isr(session: Session, snapshot: Snapshot, topics: Collection[str]) -> None:
    """Files may lack what a live cluster always tells."""
    for topic in sorted(topics) if session.rehearsal else ():
        if topic in snapshot.topic and snapshot.topic[topic].min_isr is None:
            raise BadInput(f"The min ISR of {topic} is unknown, so its moves cannot be checked. Pass --min-isr N.")


def left_set(session: Session, outcome: Outcome | None = None) -> Ledger:
    """From memory, so that it can be told even when the journal has failed. A run that took over has the rest."""
    journal = session.journal
    known, unwritten = journal.known.get(LEDGER), journal.unwritten.get(LEDGER)
    if not isinstance(known, Ledger) or outcome is Outcome.TAKEN_OVER:
        return Ledger()
    if LEDGER not in journal.unwritten:
        return known
    # What a failed write would have dropped has been put back all the same, and what it would have added is never set.
    still = {override.slot for override in unwritten.overrides} if isinstance(unwritten, Ledger) else set()
    return replace(known, overrides=tuple(override for override in known.overrides if override.slot in still))


def forget_pace(session: Session, subject: str | None) -> None:
    """What `rackwise throttle` gave an earlier run does not outrank this one's flag."""
    if (pace := session.journal.glance(PACE, Pace)) and pace.subject == subject:
        session.journal.write(PACE, None)
