"""What a session is given to run, and what it gives back."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field
from typing import Generic, TypeVar

from msgspec import Struct

from rackwise.control.lease import HANDOVER_SECONDS, LeaseNeed
from rackwise.control.operation import Halt, Operation
from rackwise.drivers.interface import Driver
from rackwise.model.action import Event
from rackwise.model.errors import Interrupted, RackwiseError, Refused, TakenOver, Unfinished
from rackwise.model.plan import Plan
from rackwise.model.run import Claim, Outcome
from rackwise.model.snapshot import LogDirId

Op = TypeVar("Op", bound=Operation)
Tell = Callable[[Event], None]
AGAIN = "Run the same command again to carry on."


@dataclass(frozen=True)
class Ran(Generic[Op]):
    operation: Op | None  # as it ended; None if it never began
    halt: Halt | None
    changed: bool
    seconds: float
    signal: int | None  # the first that came

    @property
    def outcome(self) -> Outcome:
        if self.halt is None:
            return Outcome.DONE
        return Outcome.UNFINISHED if self.halt.outcome is Outcome.REFUSED and self.changed else self.halt.outcome

    def error(self, advice: str = AGAIN, untouched: str = "Nothing was changed.") -> RackwiseError | None:
        """How the ending is reported, if it was short of the goal."""
        if self.halt is None:
            return None
        match self.outcome:
            case Outcome.INTERRUPTED:
                return Interrupted(f"{self.halt.why} {advice}".strip(), self.signal or 0)
            case Outcome.REFUSED:
                return Refused(f"{self.halt.why} {untouched}")
            case Outcome.TAKEN_OVER:
                return TakenOver(self.halt.why)
        return Unfinished(f"{self.halt.why} {advice}".strip())


@dataclass(frozen=True, kw_only=True)
class Runnable(Generic[Op]):
    command: str
    summary: str  # for `status` and `history`; never the operator's own text
    # Reads the cluster and the journal afresh. It is called once the record is claimed, and again if a record that
    # was out of reach turns out to know more than the journal did.
    begin: Callable[[], Op]
    documents: Mapping[str, type[Struct]] = field(default_factory=dict)  # those in the journal that it writes
    lease: LeaseNeed = LeaseNeed.WANTED
    handover: float = HANDOVER_SECONDS  # how long to wait for somebody else's lease
    driver: Driver | None = None
    subject: str | None = None  # see `Run.subject`
    creates_record: bool = True  # if the cluster has none
    plan: Plan | None = None  # that it carries out, so that the record's topic is not placed in its way
    emptying: Collection[int] = ()  # brokers that the plan is to empty
    draining: Collection[LogDirId] = ()  # and log dirs
    on_start: Callable[[], None] = lambda: None  # after `begin`, as soon as it may act
    on_end: Callable[[Ran[Op]], Ran[Op]] = lambda ran: ran  # if it started, and while the record is still its own

    @property
    def claim(self) -> Claim:
        return Claim(tuple(self.documents), exclusive=self.lease in (LeaseNeed.WANTED, LeaseNeed.REQUIRED))
