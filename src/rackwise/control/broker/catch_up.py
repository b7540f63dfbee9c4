"""Throttling a broker while it copies its replicas anew, until it is in sync.

For `replica.lag.time.max.ms` after a broker stops, its leaders still count it as caught up. If it returns empty within
that time, they hold back acks=all writes for it. So the operator is told to start it only once that has passed.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

from rackwise.control import overrides
from rackwise.control.apply.flight import GAUGE_SECONDS
from rackwise.control.apply.state import HURRY_SECONDS, POLL_SECONDS, REPEAT_SECONDS, SETTLE_SECONDS
from rackwise.control.broker.backlog import Backlog, backlog, throttles_for
from rackwise.control.broker.handover import Handover
from rackwise.control.broker.settings import resource_of
from rackwise.control.operation import Ended, Halt, Next, reason_to_stop
from rackwise.control.overrides import OverrideState, Slot, Wanted, own_value
from rackwise.control.throttles import FOLLOWER_RATE, THROTTLES
from rackwise.model import words
from rackwise.model.action import Action, AlterConfigs, Look, Notice, Record
from rackwise.model.admin import Configs, Resource, Scope
from rackwise.model.moves import LEDGER, Ledger, Progress, Throttle
from rackwise.model.observation import Observation
from rackwise.model.record import RECORD_TOPIC
from rackwise.model.run import Tally
from rackwise.model.snapshot import Snapshot


@dataclass(frozen=True)
class CatchUp:
    broker: int
    throttle: Throttle | None
    patience: float
    topics: frozenset[str]  # those that the broker holds
    peers: frozenset[int]  # and the other brokers that hold them
    lag_seconds: float  # the leaders' replica.lag.time.max.ms
    began: float
    until_throttled: bool = False  # end as soon as the throttles are in force, and leave them for a later stage
    ledger: Ledger | None = None  # as it was last recorded; None before the first look
    states: Mapping[Slot, OverrideState] = field(default_factory=dict)
    backlog: Backlog = field(default_factory=Backlog)
    head_start: int | None = None  # the bytes that it had when it was first seen
    least_behind: tuple[int, int] | None = None  # in partitions and bytes
    gained_at: float | None = None
    said: tuple[str, float] | None = None  # the last warning, and when
    closing_at: float | None = None
    changed: bool = False
    away: bool = False  # the broker is down
    idle: bool = False  # and all is ready for it, so only the list of brokers is looked at

    @property
    def look(self) -> Look:
        if self.idle:
            return Look(Scope(frozenset(), sizes=False, quorum=False))
        resources = {resource for resource, _ in self.states}
        if self.throttle:
            resources.update(map(resource_of, {self.broker, *self.peers}))
            resources.update(Resource("topic", topic) for topic in self.topics - {RECORD_TOPIC})
        topics = self.topics | {resource.name for resource in resources if resource.kind == "topic"}
        return Look(Scope(topics, quorum=False), tuple(sorted(resources)), THROTTLES, ledger=self.ledger is None)

    @property
    def tally(self) -> Tally:
        found = self.backlog
        done = found.partitions - found.behind
        return Tally(done=done, total=found.partitions, copied=found.copied, bytes=found.bytes, throttle=self.throttle)

    def step(self, seen: Observation) -> "Next[CatchUp] | Ended[CatchUp]":
        if halt := reason_to_stop(seen) or _refused_config(seen):
            return Ended(self, (), halt)
        if self.ledger is None:
            ours = overrides.tracked(each for each in seen.ledger.overrides if each.key in THROTTLES)
            return Next(replace(self, ledger=seen.ledger, states=ours), (), 0)
        if seen.pace and seen.pace.throttle != self.throttle:
            said = Notice(f"`rackwise throttle` has changed the throttle to {seen.pace.throttle or 'none'}.")
            return Next(replace(self, throttle=seen.pace.throttle, idle=False), [said], 0)
        waited = seen.now - (self.began if self.gained_at is None else self.gained_at)
        if waited >= self.patience and self.closing_at is None and not self.until_throttled:
            why = seen.error or f"Broker {self.broker} has gained nothing for {words.duration(self.patience)}."
            return Ended(self, (), Halt(str(why)))
        if seen.snapshot is None or not seen.permit.may_start:
            if self.until_throttled and seen.error and waited >= self.patience:
                return Ended(self, (), Halt(str(seen.error)))
            if self.closing_at is not None and seen.error and seen.now - self.closing_at >= SETTLE_SECONDS:
                return Ended(self, (), Halt("Not every config could be put back."))
            return Next(self, (), POLL_SECONDS)
        if self.idle:
            if any(each.id == self.broker and each.alive for each in seen.snapshot.brokers):
                return Next(replace(self, idle=False), (), 0)
            return Next(*self._telling(seen.now), HURRY_SECONDS)
        return self._measured(seen.snapshot, seen.now)._acting(seen, seen.snapshot, self.ledger)

    def _measured(self, snapshot: Snapshot, now: float) -> "CatchUp":
        found = backlog(snapshot, self.broker)
        behind = found.behind, found.bytes - found.copied
        least = behind if self.least_behind is None else self.least_behind
        gained = self.least_behind is None or behind[0] < least[0] or behind[1] < least[1]
        away = self.broker in snapshot.down  # it may come back with less than it had
        return replace(
            self,
            backlog=found,
            head_start=found.copied if self.head_start is None else min(self.head_start, found.copied),
            least_behind=behind if away else (min(behind[0], least[0]), min(behind[1], least[1])),
            away=away,
            gained_at=now if (gained or self.away) and not away else self.gained_at,
            closing_at=None if found.worth_waiting(away) else now if self.closing_at is None else self.closing_at,
        )

    def _acting(self, seen: Observation, snapshot: Snapshot, before: Ledger) -> "Next[CatchUp] | Ended[CatchUp]":
        result = overrides.reconcile(self.states, self._wanted(snapshot, seen.configs), seen, self.look.configs)
        others = (each for each in before.overrides if each.key not in THROTTLES)
        ours = (each.override for each in result.states.values() if each.outstanding)
        ledger = Ledger((*others, *ours), before.min_isr, before.flying)
        actions: list[Action] = [] if ledger == before else [Record(LEDGER, ledger.unless_empty())]
        if result.changes:
            actions.append(AlterConfigs(result.changes))
        actions += result.at_controller
        changed = self.changed or bool(result.changes or result.of_stopped)
        now_at = replace(self, ledger=ledger, states=result.states, changed=changed)
        in_force = not any(each.awaited(seen.configs) for each in result.states.values())
        if self.until_throttled and (in_force or seen.now - self.began >= SETTLE_SECONDS):
            return Ended(now_at, actions)
        if self.closing_at is not None and not self.until_throttled:
            if in_force:
                return Ended(now_at, actions, self._shortfall())
            if seen.now - self.closing_at >= SETTLE_SECONDS:
                return Ended(now_at, actions, Halt("Not every config could be put back."))
        if not self.until_throttled:
            now_at, told = replace(now_at, idle=in_force and self.away)._telling(seen.now)
            actions += told
        return Next(now_at, actions, POLL_SECONDS if in_force else HURRY_SECONDS)

    def _wanted(self, snapshot: Snapshot, configs: Configs) -> dict[Slot, Wanted]:
        if self.throttle is None:
            return {}
        own = resource_of(self.broker)
        state, shown = self.states.get((own, FOLLOWER_RATE)), own_value(configs.get(own, {}), FOLLOWER_RATE)
        is_set = state is not None and (state.confirmed or (shown is not None and shown in state.override.ours))
        return throttles_for(self.backlog, self.broker, self.throttle.least, snapshot, is_set)

    def _telling(self, now: float) -> tuple["CatchUp", list[Action]]:
        tally, head_start = self.tally, self.head_start or 0
        rate = self.throttle.least if self.throttle else None
        moving = 0 if self.away else tally.total - tally.done
        told: list[Action] = [
            Progress(tally.done, tally.total, moving, 0, tally.copied, tally.bytes, now - self.began, rate, head_start)
        ]
        text = self._warning(now)
        if text is None or (self.said and self.said[0] == text and now - self.said[1] < REPEAT_SECONDS):
            return self, told
        return replace(self, said=(text, now)), [*told, Notice(text)]

    def _warning(self, now: float) -> str | None:
        if self.away and now - self.began < self.lag_seconds:
            return (
                f"Do not start broker {self.broker} yet. If it returns empty within {words.duration(self.lag_seconds)} "
                "of stopping, its leaders hold back writes for it."
            )
        if self.away:
            return f"Waiting for broker {self.broker}. Start it now."
        if now - (self.gained_at or self.began) < GAUGE_SECONDS:
            return None
        advice = " `rackwise throttle` raises the throttle." if self.throttle else ""
        return f"Broker {self.broker} is not gaining on its producers.{advice}"

    def _shortfall(self) -> Halt | None:
        if not self.backlog.stuck:
            return None
        pid, why = min(self.backlog.stuck.items())
        count = words.count(len(self.backlog.stuck), "partition")
        return Halt(
            f"Broker {self.broker} cannot catch up on {count} ({pid}: {why}). It stays demoted until that is mended, "
            f"or until `rackwise broker reinstate {self.broker}`."
        )


@dataclass(frozen=True)
class ThrottledHandover:
    """A handover can take minutes, and a partition that becomes short meanwhile must not stay throttled for them."""

    handover: Handover
    throttles: CatchUp  # with `until_throttled`; its look covers the handover's

    @property
    def look(self) -> Look:
        return self.throttles.look

    @property
    def tally(self) -> Tally:
        return self.handover.tally

    @property
    def changed(self) -> bool:
        return self.handover.changed or self.throttles.changed

    def step(self, seen: Observation) -> "Next[ThrottledHandover] | Ended[ThrottledHandover]":
        kept = self.throttles.step(seen)
        if isinstance(kept, Ended) and kept.halt:
            return Ended(replace(self, throttles=kept.operation), kept.actions, kept.halt)
        handed = self.handover.step(seen)
        now_at, actions = ThrottledHandover(handed.operation, kept.operation), [*kept.actions, *handed.actions]
        return (
            Ended(now_at, actions, handed.halt) if isinstance(handed, Ended) else Next(now_at, actions, handed.seconds)
        )


def _refused_config(seen: Observation) -> Halt | None:
    for result in (result for result in seen.results if isinstance(result.action, AlterConfigs)):
        for resource, no in result.rejected.items():
            if no.final:
                return Halt(f"Kafka refused a config for {resource.kind} {resource.name}: {no.message}.")
    return None
