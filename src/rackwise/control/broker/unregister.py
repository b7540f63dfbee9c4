"""Removing brokers from the cluster.

Kafka unregisters a broker that is running, or that holds replicas, as readily as any other. So each request rests on a
look just before it that shows the broker stopped and empty.
"""

from dataclasses import dataclass, replace

from rackwise.control.broker.drain import why_not_empty
from rackwise.control.operation import Ended, Halt, Next, reason_to_stop
from rackwise.model import words
from rackwise.model.action import Look, Notice, Unregister
from rackwise.model.admin import Cause, Scope
from rackwise.model.observation import Observation
from rackwise.model.run import Outcome, Tally
from rackwise.model.snapshot import Snapshot

POLL_SECONDS, PATIENCE_SECONDS = 0.5, 60.0


def why_not_stopped(snapshot: Snapshot, brokers: frozenset[int], fetching: frozenset[int]) -> str | None:
    """One that the cluster lists may be running, whether or not it answers us. One that is starting is not listed."""
    if running := [b for b in brokers if b in snapshot.broker and snapshot.broker[b].alive]:
        return f"The cluster lists {words.named('broker', running)} as running, and only a stopped one is unregistered."
    if fetching:
        heard = words.named("broker", fetching)
        return f"The controller still hears from {heard}, and only a stopped one is unregistered."
    return None


@dataclass(frozen=True)
class Unregistering:
    brokers: frozenset[int]
    began: float
    removed: frozenset[int] = frozenset()  # Kafka has said so, or that it did not know them
    unknown: frozenset[int] = frozenset()  # those that it did not know
    changed: bool = False

    @property
    def look(self) -> Look:
        return Look(Scope(quorum=False), fetching=self.brokers - self.removed)

    @property
    def tally(self) -> Tally:
        return Tally()

    def step(self, seen: Observation) -> "Next[Unregistering] | Ended[Unregistering]":
        removed, unknown = set(self.removed), set(self.unknown)
        for result in seen.results:
            if isinstance(result.action, Unregister) and result.error is None:
                no = result.rejected.get(result.action.broker)
                if no and no.final:
                    return Ended(
                        self, (), Halt(f"Kafka did not unregister broker {result.action.broker}: {no.message}.")
                    )
                if no is None or no.cause is Cause.MISSING:
                    removed.add(result.action.broker)
                    unknown.update([result.action.broker] if no else ())
        now_at, snapshot = replace(self, removed=frozenset(removed), unknown=frozenset(unknown)), seen.snapshot
        if halt := reason_to_stop(seen):
            return Ended(now_at, (), halt)
        if snapshot and removed == self.brokers and removed.isdisjoint(snapshot.broker):
            said = Notice(f"Kafka had no {words.named('broker', unknown)} registered.")
            return Ended(now_at, [said] if unknown else ())
        if seen.now - self.began >= PATIENCE_SECONDS:
            return Ended(now_at, (), Halt(str(seen.error or "The cluster has not shown the change in time.")))
        if snapshot is None or not seen.permit.may_start:
            return Next(now_at, (), POLL_SECONDS)
        if running := why_not_stopped(snapshot, self.brokers, seen.fetching):
            return Ended(now_at, (), Halt(running, Outcome.REFUSED))
        if halt := why_not_empty(snapshot, self.brokers):
            return Ended(now_at, (), halt)
        following = [Unregister(b) for b in sorted(self.brokers - removed)[:1]]
        return Next(replace(now_at, changed=self.changed or bool(following)), following, POLL_SECONDS)
