"""What every operation is: a value with a pure step function, which returns what comes next or how it ended.

An operation owns no lease, signal or journal. The session tells it of them in each observation, and carries out the
actions that it returns.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Generic, Protocol, Self, TypeVar

from rackwise.model.action import Action, Look
from rackwise.model.errors import Unreachable
from rackwise.model.observation import Observation
from rackwise.model.run import Outcome, Tally

Op_co = TypeVar("Op_co", bound="Operation", covariant=True)


@dataclass(frozen=True)
class Halt:
    """Why an operation ended short of its goal. A refusal is a plain no only if nothing was changed."""

    why: str
    outcome: Outcome = Outcome.UNFINISHED


INTERRUPTED = Halt("Interrupted.", Outcome.INTERRUPTED)


@dataclass(frozen=True)
class Next(Generic[Op_co]):
    """Carry out the actions, wait so long or until a signal, take `operation.look`, and step again."""

    operation: Op_co
    actions: Sequence[Action]
    seconds: float


@dataclass(frozen=True)
class Ended(Generic[Op_co]):
    """Carry out the actions, and stop. With no halt, the goal is reached."""

    operation: Op_co
    actions: Sequence[Action]
    halt: Halt | None = None


class Operation(Protocol):
    @property
    def look(self) -> Look:
        """What the next observation must hold."""

    @property
    def tally(self) -> Tally: ...

    @property
    def changed(self) -> bool:
        """Whether it has asked for anything that an operator would count as a change."""

    def step(self, seen: Observation) -> Next[Self] | Ended[Self]: ...


def refusal(seen: Observation) -> Halt | None:
    return Halt(seen.permit.refusal, Outcome.REFUSED) if seen.permit.refusal else None


def lasting_failure(seen: Observation) -> Halt | None:
    """A look or a request that failed in a way that waiting will not mend."""
    for error in (seen.error, *(result.error for result in seen.results)):
        if error and not isinstance(error, Unreachable):
            return Halt(str(error))
    return None


def reason_to_stop(seen: Observation) -> Halt | None:
    """For an operation that has nothing to see through first."""
    return refusal(seen) or (INTERRUPTED if seen.signals else lasting_failure(seen))
