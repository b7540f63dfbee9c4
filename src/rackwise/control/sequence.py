"""Operations that run one after another, as one operation.

Whenever a stage reaches its goal, the name of the next is put in the journal, so that a later run of the same sequence
starts there. A stage that was cut short is begun again, so each must be able to carry on from what it finds. A halt
ends the whole sequence and leaves its position recorded.
"""

import hashlib
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import ClassVar, NamedTuple, TypeVar

import msgspec
from msgspec import Struct

from rackwise.control.operation import INTERRUPTED, Ended, Next, Operation, refusal
from rackwise.model.action import Action, Look, Record
from rackwise.model.observation import Observation
from rackwise.model.run import Tally

Kind = TypeVar("Kind")
POLL_SECONDS = 0.25


class Position(Struct, frozen=True):
    key: str  # tells one sequence from another that has the same stages
    stage: str


class Stage(NamedTuple):
    name: str
    begin: Callable[[float], Operation]  # is given the time


def digest(value: object) -> str:
    """A short key that is the same for equal values, on any machine."""
    return hashlib.sha256(msgspec.json.encode(value, order="deterministic")).hexdigest()[:20]


@dataclass(frozen=True)
class Sequence:
    document: str  # the name of its Position in the journal
    key: str
    stages: tuple[Stage, ...]  # the one under way, and those after it
    current: Operation
    finished: Mapping[str, Operation] = field(default_factory=dict)  # by this run
    complete: bool = False  # the last stage has reached its goal too

    @classmethod
    def of(cls, document: str, key: str, stages: list[Stage], recorded: Position | None, now: float) -> "Sequence":
        """Start at the recorded position if it is this sequence's, and otherwise at the first stage."""
        names = [stage.name for stage in stages]
        first = names.index(recorded.stage) if recorded and recorded.key == key and recorded.stage in names else 0
        return cls(document, key, tuple(stages[first:]), stages[first].begin(now))

    @property
    def look(self) -> Look:
        return self.current.look

    @property
    def tally(self) -> Tally:
        """That of the latest stage which has anything to count."""
        return next((each.tally for each in reversed(self._begun) if each.tally.total), Tally())

    @property
    def changed(self) -> bool:
        return any(each.changed for each in self._begun)

    def stage(self, kind: type[Kind]) -> Kind | None:
        """The latest operation of this kind that this run has begun."""
        return next((each for each in reversed(self._begun) if isinstance(each, kind)), None)

    def step(self, seen: Observation) -> "Next[Sequence] | Ended[Sequence]":
        stepped = self.current.step(seen)
        now_at = replace(self, current=stepped.operation)
        if isinstance(stepped, Next):
            return Next(now_at, stepped.actions, stepped.seconds)
        if stepped.halt:
            return Ended(now_at, stepped.actions, stepped.halt)
        done, *rest = self.stages
        if not rest:
            return Ended(replace(now_at, complete=True), [*stepped.actions, Record(self.document, None)])
        finished = {**self.finished, done.name: stepped.operation}
        following = replace(self, stages=tuple(rest), current=rest[0].begin(seen.now), finished=finished)
        return Next(following, [*stepped.actions, Record(self.document, Position(self.key, rest[0].name))], 0)

    @property
    def _begun(self) -> list[Operation]:
        return [*self.finished.values(), self.current]


@dataclass(frozen=True)
class Bookkeeping:
    """A stage that only writes to the journal and speaks, as soon as the session allows it."""

    actions: tuple[Action, ...]
    counts: bool = False  # an operator would count what it writes as a change
    changed: bool = False
    look: ClassVar[Look] = Look(scope=None)
    tally: ClassVar[Tally] = Tally()

    def step(self, seen: Observation) -> "Next[Bookkeeping] | Ended[Bookkeeping]":
        if seen.permit.may_start:
            return Ended(replace(self, changed=self.counts), self.actions)
        halt = refusal(seen) or (INTERRUPTED if seen.signals else None)
        return Ended(self, (), halt) if halt else Next(self, (), POLL_SECONDS)
