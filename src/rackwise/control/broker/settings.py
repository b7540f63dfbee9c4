"""Changing brokers' own configs for good: setting or lifting a cordon, and clearing throttles.

A broker that is up is asked, and its configs are read back. One that is down takes no change through the others, so the
controller is asked for it, which many networks do not allow.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

from rackwise.control.broker.unregister import why_not_stopped
from rackwise.control.cordon import PATIENCE_SECONDS, POLL_SECONDS, REWRITE_SECONDS
from rackwise.control.operation import Ended, Halt, Next, reason_to_stop
from rackwise.control.overrides import own_value
from rackwise.model.action import Action, AlterConfigs, AlterStoppedBroker, Look, Notice, Record
from rackwise.model.admin import Cause, Resource, Scope
from rackwise.model.moves import LEDGER, Ledger
from rackwise.model.observation import Observation
from rackwise.model.run import Outcome, Tally

HEARTBEAT_SECONDS = 5.0  # the controller hears of a broker's cordons with its next heartbeat


def resource_of(broker: int) -> Resource:
    return Resource("broker", str(broker))


@dataclass(frozen=True)
class BrokerSettings:
    wanted: Mapping[int, Mapping[str, str | None]]  # None deletes
    failure: str  # a sentence, with {broker} and {why} in it
    began: float
    required: bool = False  # if not, a failure is only a warning
    stopped: frozenset[int] = frozenset()  # nothing is changed unless these are
    linger: float = 0.0  # once the change shows
    written_at: float | None = None
    outcomes: Mapping[int, str | None] = field(default_factory=dict)  # why it failed, or None once it is made
    settled_at: float | None = None

    @property
    def look(self) -> Look:
        keys = tuple({key: None for values in self.wanted.values() for key in values})
        return Look(
            Scope(frozenset(), sizes=False, quorum=False),
            tuple(map(resource_of, self.wanted)),
            keys,
            fetching=self.stopped,
            ledger=True,
        )

    @property
    def tally(self) -> Tally:
        return Tally()

    @property
    def changed(self) -> bool:
        return self.written_at is not None

    def step(self, seen: Observation) -> "Next[BrokerSettings] | Ended[BrokerSettings]":
        if halt := reason_to_stop(seen):
            return Ended(self, (), halt)
        if not seen.permit.may_start:
            return Next(replace(self, began=seen.now), (), POLL_SECONDS)
        outcomes = {**self.outcomes, **self._answers(seen)}
        if seen.now - self.began >= PATIENCE_SECONDS:
            outcomes = dict.fromkeys(self.wanted, str(seen.error or "it did not show in time").rstrip(".")) | outcomes
        now_at, left = replace(self, outcomes=outcomes), [b for b in self.wanted if b not in outcomes]
        if not left:
            return now_at._ending(seen)
        if seen.snapshot is None or (self.written_at is not None and seen.now - self.written_at < REWRITE_SECONDS):
            return Next(now_at, (), POLL_SECONDS)
        if why := why_not_stopped(seen.snapshot, self.stopped, seen.fetching):
            return Ended(now_at, (), Halt(why, Outcome.REFUSED))
        running = {broker.id for broker in seen.snapshot.brokers if broker.alive}
        actions: list[Action] = [AlterStoppedBroker(b, self.wanted[b]) for b in left if b not in running]
        if changes := {resource_of(b): self.wanted[b] for b in left if b in running}:
            actions.append(AlterConfigs(changes))
        return Next(replace(now_at, written_at=seen.now), actions, POLL_SECONDS)

    def _answers(self, seen: Observation) -> dict[int, str | None]:
        found: dict[int, str | None] = {}
        for result in (result for result in seen.results if result.error is None):
            if isinstance(result.action, AlterStoppedBroker):
                no = result.rejected.get(result.action.broker)
                if no is None or no.cause is Cause.MISSING:  # then there is no such broker to have configs
                    found[result.action.broker] = None
                elif no.cause is not Cause.RETRY:
                    found[result.action.broker] = f"it is down, and {no.message}"
            else:
                found |= {int(resource.name): no.message for resource, no in result.rejected.items() if no.final}
        for b, values in self.wanted.items():
            settings = seen.configs.get(resource_of(b))
            if settings is not None and all(own_value(settings, key) == value for key, value in values.items()):
                found[b] = None
        return found

    def _ending(self, seen: Observation) -> "Next[BrokerSettings] | Ended[BrokerSettings]":
        """What was overridden here is given up even if it stays set, or every later run would wait to put it back."""
        failures = [self.failure.format(broker=b, why=why) for b, why in sorted(self.outcomes.items()) if why]
        if failures and self.required:
            return Ended(self, (), Halt(" ".join(failures)))
        settled_at = seen.now if self.settled_at is None else self.settled_at
        if seen.now - settled_at < self.linger:
            return Next(replace(self, settled_at=settled_at), (), self.linger)
        actions: list[Action] = [Notice(sentence) for sentence in failures]
        slots, ledger = {(resource_of(b), key) for b, values in self.wanted.items() for key in values}, seen.ledger
        if len(kept := tuple(each for each in ledger.overrides if each.slot not in slots)) < len(ledger.overrides):
            ledger = Ledger(kept, ledger.min_isr, ledger.flying)
            actions.append(Record(LEDGER, ledger.unless_empty()))
        return Ended(self, actions)
