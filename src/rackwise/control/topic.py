"""Creating or growing a topic, as an operation: ask once, then wait until a read shows the new partitions."""

from dataclasses import dataclass, replace

from rackwise.control.operation import INTERRUPTED, Ended, Halt, Next
from rackwise.model.action import AddPartitions, Look
from rackwise.model.admin import Rejection, Scope
from rackwise.model.errors import NotSent
from rackwise.model.observation import Observation
from rackwise.model.run import Outcome, Tally

APPEARING_SECONDS, POLL_SECONDS = 15.0, 0.1


@dataclass(frozen=True)
class NewTopicPartitions:
    request: AddPartitions
    sent_at: float | None = None
    rejection: Rejection | None = None
    changed: bool = False  # Kafka has said yes

    @property
    def look(self) -> Look:
        return Look(None if self.sent_at is None else Scope(frozenset([self.request.topic]), False, False))

    @property
    def tally(self) -> Tally:
        total = len(self.request.assignment)
        return Tally(done=total if self.changed else 0, total=total)

    def step(self, seen: Observation) -> "Next[NewTopicPartitions] | Ended[NewTopicPartitions]":
        answer = seen.results[0] if seen.results else None
        if self.sent_at is None or (answer and isinstance(answer.error, NotSent)):
            if seen.signals:
                return Ended(self, (), INTERRUPTED)
            return Next(replace(self, sent_at=seen.now), [self.request], 0)
        if answer and answer.error:
            return Ended(self, (), Halt(str(answer.error)))
        if answer and (rejection := answer.rejected.get(self.request.topic)):
            outcome = Outcome.REFUSED if rejection.final else Outcome.UNFINISHED
            return Ended(replace(self, rejection=rejection), (), Halt(rejection.message, outcome))
        taken, wanted = replace(self, changed=True), self.request.existing + len(self.request.assignment)
        shown = seen.snapshot is not None and len(seen.snapshot.partitions) >= wanted
        if shown or seen.signals or seen.now - self.sent_at >= APPEARING_SECONDS:
            return Ended(taken, ())
        return Next(taken, (), POLL_SECONDS)
