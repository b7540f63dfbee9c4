"""What `apply`, `cancel` and `watch` share: how a run of moves ended, and what it left set."""

from collections.abc import Collection
from dataclasses import dataclass

from msgspec.structs import replace

from rackwise.control.apply import Moves
from rackwise.control.apply.preflight import Work
from rackwise.control.apply.state import State
from rackwise.model.errors import BadInput
from rackwise.model.moves import LEDGER, Ledger
from rackwise.model.run import Outcome
from rackwise.model.snapshot import Snapshot
from rackwise.operations.runnable import Ran
from rackwise.operations.session import Session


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
