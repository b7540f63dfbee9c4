"""Raising feature levels, as an operation.

It cannot be undone, so each request rests on a fresh look, which must still allow exactly what the operator agreed to.
A default min ISR is set first, and read back.
"""

from dataclasses import dataclass, replace

from rackwise.control.features.deciding import SCOPE, Finalization, finalization
from rackwise.control.operation import Ended, Halt, Next, reason_to_stop
from rackwise.model.action import Action, AlterConfigs, Look, UpdateFeatures
from rackwise.model.admin import EVERY_BROKER, MIN_ISR, Cause, Resource
from rackwise.model.errors import NotSent
from rackwise.model.observation import Observation, Result
from rackwise.model.run import Outcome, Tally

POLL_SECONDS, RESEND_SECONDS, PATIENCE_SECONDS = 0.25, 2.0, 60.0
CHANGED = Halt("The cluster is no longer as it was shown.", Outcome.REFUSED)


@dataclass(frozen=True)
class Finalize:
    agreed: Finalization
    resources: tuple[Resource, ...]  # whose min ISR matters
    began: float
    sent: Action | None = None
    sent_at: float = 0.0
    accepted: bool = False  # Kafka has said yes to `sent`
    changed: bool = False
    done: bool = False

    @property
    def look(self) -> Look:
        return Look(SCOPE, self.resources, (MIN_ISR,))

    @property
    def tally(self) -> Tally:
        total = len(self.agreed.raises)
        return Tally(done=total if self.done else 0, total=total, unit="feature")

    def step(self, seen: Observation) -> "Next[Finalize] | Ended[Finalize]":
        if not seen.results:
            return self._acting(seen)
        result = seen.results[0]
        if no := next((no for no in result.rejected.values() if no.final), None):
            outcome = Outcome.UNFINISHED if no.cause is Cause.DENIED else Outcome.REFUSED
            return Ended(self, (), Halt(f"Kafka did not take it: {no.message}.", outcome))
        return self._answered(result)._acting(seen)

    def _answered(self, result: Result) -> "Finalize":
        """A request that failed on the way may have been carried out."""
        accepted = result.error is None and not result.rejected
        return replace(
            self,
            accepted=accepted,
            changed=self.changed or not isinstance(result.error, NotSent),
            done=accepted and isinstance(result.action, UpdateFeatures),
        )

    def _acting(self, seen: Observation) -> "Next[Finalize] | Ended[Finalize]":
        snapshot, overdue = seen.snapshot, seen.now - self.began >= PATIENCE_SECONDS
        shown = snapshot is not None and all(snapshot.levels.get(n, 0) >= v for n, v in self.agreed.levels.items())
        halt = reason_to_stop(seen)
        if shown or (self.done and (halt or overdue)):
            return Ended(replace(self, done=True), ())
        if halt:
            return Ended(self, (), halt)
        if not seen.permit.may_start:
            return Next(replace(self, began=seen.now), (), POLL_SECONDS)
        if overdue:
            return Ended(self, (), Halt(str(seen.error or "Kafka has not confirmed the new levels in time.")))
        if snapshot is None or self.done:
            return Next(self, (), POLL_SECONDS)
        now = finalization(snapshot, seen.configs)
        if now.obstacles:
            return Ended(self, (), Halt(" ".join(now.obstacles), Outcome.REFUSED))
        within = now.release == self.agreed.release and now.levels.items() <= self.agreed.levels.items()
        if not within or now.min_isr not in (None, self.agreed.min_isr):
            return Ended(self, (), CHANGED)
        due = AlterConfigs({EVERY_BROKER: {MIN_ISR: now.min_isr}}) if now.min_isr else UpdateFeatures(now.levels)
        if due == self.sent and (self.accepted or seen.now - self.sent_at < RESEND_SECONDS):
            return Next(self, (), POLL_SECONDS)
        return Next(replace(self, sent=due, sent_at=seen.now, accepted=False), [due], 0)
