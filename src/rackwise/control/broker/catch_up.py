"""Throttling a broker while it copies its replicas anew, until it is in sync.

Its own follower rate is the one cap on the total, and can be set only while it is up. Until that has been read back,
the leaders are throttled instead, each to its part of the rate. They are then let go, since in-sync followers spend a
leader's quota too. A partition is throttled only while it is behind on this broker and not short of in-sync replicas.

For `replica.lag.time.max.ms` after a broker stops, its leaders still count it as caught up. If it returns empty within
that time, they hold back acks=all writes for it. So the operator is told to start it only once that has passed.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import partial

from rackwise.control import overrides
from rackwise.control.apply.flight import GAUGE_SECONDS
from rackwise.control.apply.state import HURRY_SECONDS, POLL_SECONDS, REPEAT_SECONDS, SETTLE_SECONDS
from rackwise.control.broker.leaders import partitions_on
from rackwise.control.broker.settings import resource_of
from rackwise.control.operation import Ended, Halt, Next, reason_to_stop
from rackwise.control.overrides import OverrideState, Slot, Wanted, entries, exactly
from rackwise.control.throttles import FOLLOWER_LIST, FOLLOWER_RATE, LEADER_LIST, LEADER_RATE, LONGEST_LIST, THROTTLES
from rackwise.model import words
from rackwise.model.action import Action, AlterConfigs, Look, Notice, Record
from rackwise.model.admin import Resource, Scope
from rackwise.model.moves import LEDGER, Ledger, Progress, Throttle
from rackwise.model.observation import Observation
from rackwise.model.record import RECORD_TOPIC
from rackwise.model.run import Tally
from rackwise.model.snapshot import Partition, PartitionId, Snapshot

MOST_ENTRIES = LONGEST_LIST // 20  # in one topic's list, at the most that an entry is likely to take


@dataclass(frozen=True)
class Backlog:
    """How far a broker is from whole."""

    partitions: int = 0  # that it holds
    bytes: int = 0  # of those, at their leaders
    copied: int = 0
    throttled: tuple[Partition, ...] = ()  # behind, with enough in-sync replicas elsewhere
    short: tuple[Partition, ...] = ()  # behind, and refusing writes until this broker has caught up
    stuck: Mapping[PartitionId, str] = field(default_factory=dict)  # behind, and not to be mended by waiting

    @property
    def behind(self) -> int:
        return len(self.throttled) + len(self.short) + len(self.stuck)


def backlog(snapshot: Snapshot, broker: int) -> Backlog:
    """A broker that is down is taken to hold nothing, and a partition whose min ISR is unknown to be short."""
    partitions, copied, stuck = partitions_on(snapshot, [broker]), 0, {}
    throttled: list[Partition] = []
    short: list[Partition] = []
    for partition in partitions:
        in_sync, size = snapshot.live_isr(partition), partition.size or 0
        if broker in in_sync:
            copied += size
        elif not in_sync:
            stuck[partition.id] = "it has no leader to copy from"
        elif broker in partition.offline:
            stuck[partition.id] = "its log dir has failed"
        else:
            copied += min(partition.sizes[partition.replicas.index(broker)] or 0, size) if partition.sizes else 0
            need = snapshot.need(partition)
            (short if need is None or len(in_sync) < need else throttled).append(partition)
    total = sum(partition.size or 0 for partition in partitions)
    return Backlog(len(partitions), total, copied, tuple(throttled), tuple(short), stuck)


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

    @property
    def look(self) -> Look:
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
            return Next(replace(self, throttle=seen.pace.throttle), [said], 0)
        waited = seen.now - (self.began if self.gained_at is None else self.gained_at)
        if waited >= self.patience and self.closing_at is None:
            why = seen.error or f"Broker {self.broker} has gained nothing for {words.duration(self.patience)}."
            return Ended(self, (), Halt(str(why)))
        if seen.snapshot is None or not seen.permit.may_start:
            if self.closing_at is not None and seen.now - self.closing_at >= SETTLE_SECONDS:
                return Ended(self, (), Halt("Not every config could be put back."))
            return Next(self, (), POLL_SECONDS)
        return self._measured(seen.snapshot, seen.now)._acting(seen, seen.snapshot, self.ledger)

    def _measured(self, snapshot: Snapshot, now: float) -> "CatchUp":
        found = backlog(snapshot, self.broker)
        behind = found.behind, found.bytes - found.copied
        least = behind if self.least_behind is None else self.least_behind
        gained = self.least_behind is None or behind[0] < least[0] or behind[1] < least[1]
        away = self.broker in snapshot.down  # it may come back with less than it had
        waiting = found.throttled or found.short or (found.stuck and away)
        return replace(
            self,
            backlog=found,
            head_start=found.copied if self.head_start is None else min(self.head_start, found.copied),
            least_behind=behind if away else (min(behind[0], least[0]), min(behind[1], least[1])),
            gained_at=now if gained and not away else self.gained_at,
            closing_at=None if waiting else now if self.closing_at is None else self.closing_at,
        )

    def _acting(self, seen: Observation, snapshot: Snapshot, before: Ledger) -> "Next[CatchUp] | Ended[CatchUp]":
        result = overrides.reconcile(self.states, self._wanted(snapshot), seen, self.look.configs)
        others = (each for each in before.overrides if each.key not in THROTTLES)
        ours = (each.override for each in result.states.values() if each.outstanding)
        ledger = Ledger((*others, *ours), before.min_isr, before.flying)
        actions: list[Action] = [] if ledger == before else [Record(LEDGER, None if ledger == Ledger() else ledger)]
        if result.changes:
            actions.append(AlterConfigs(result.changes))
        now_at = replace(self, ledger=ledger, states=result.states, changed=self.changed or bool(result.changes))
        in_force = all(each.confirmed for (resource, _), each in result.states.items() if resource in seen.configs)
        if self.until_throttled and (in_force or seen.now - self.began >= SETTLE_SECONDS):
            return Ended(now_at, actions)
        if self.closing_at is not None and not self.until_throttled:
            if in_force:
                return Ended(now_at, actions, self._shortfall())
            if seen.now - self.closing_at >= SETTLE_SECONDS:
                return Ended(now_at, actions, Halt("Not every config could be put back."))
        if not self.until_throttled:
            now_at, told = now_at._telling(snapshot, seen.now)
            actions += told
        awaited = self.broker in snapshot.down  # it copies at full speed from the moment that it is back
        return Next(now_at, actions, POLL_SECONDS if in_force and not awaited else HURRY_SECONDS)

    def _wanted(self, snapshot: Snapshot) -> dict[Slot, Wanted]:
        if self.throttle is None or not self.backlog.throttled:
            return {}
        rate, own_rate = self.throttle.least, (resource_of(self.broker), FOLLOWER_RATE)
        throttled = [each for each in self.backlog.throttled if each.topic != RECORD_TOPIC]
        wanted = {own_rate: exactly(str(rate))}
        lists = {FOLLOWER_LIST: [(each, self.broker) for each in throttled]}
        if not (own_rate in self.states and self.states[own_rate].confirmed):
            lists[LEADER_LIST] = [(each, b) for each in throttled for b in snapshot.live_isr(each)]
            leaders = {each.leader for each in throttled}
            part = exactly(str(max(rate // max(len(leaders), 1), 1)))
            wanted |= {(resource_of(b), LEADER_RATE): part for _, b in lists[LEADER_LIST]}
        for key, replicas in lists.items():
            listed: dict[str, list[str]] = {}
            exempt: dict[str, set[str]] = {}
            for partition, b in replicas:
                listed.setdefault(partition.topic, []).append(f"{partition.partition}:{b}")
            for partition in (each for each in self.backlog.short if each.topic != RECORD_TOPIC):
                exempt.setdefault(partition.topic, set()).update(
                    f"{partition.partition}:{b}" for b in partition.replicas
                )
            for topic in listed.keys() | exempt.keys():
                value = partial(_list, listed.get(topic, [])[:MOST_ENTRIES], exempt.get(topic, set()))
                wanted[Resource("topic", topic), key] = value
        return dict(sorted(wanted.items()))

    def _telling(self, snapshot: Snapshot, now: float) -> tuple["CatchUp", list[Action]]:
        tally, head_start = self.tally, self.head_start or 0
        rate = self.throttle.least if self.throttle else None
        away = self.broker in snapshot.down
        moving = 0 if away else tally.total - tally.done
        told: list[Action] = [
            Progress(tally.done, tally.total, moving, 0, tally.copied, tally.bytes, now - self.began, rate, head_start)
        ]
        text = self._warning(away, now)
        if text is None or (self.said and self.said[0] == text and now - self.said[1] < REPEAT_SECONDS):
            return self, told
        return replace(self, said=(text, now)), [*told, Notice(text)]

    def _warning(self, away: bool, now: float) -> str | None:
        if away and now - self.began < self.lag_seconds:
            return (
                f"Keep broker {self.broker} down until it has been for {words.duration(self.lag_seconds)}. If it "
                "returns empty any sooner, its leaders hold back writes for it."
            )
        if away:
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


def _list(ours: list[str], exempt: set[str], original: str | None) -> str | None:
    """Our rates would bring to life whatever is on an operator's list, so that is narrowed where it must be."""
    theirs = entries(original)
    if theirs == ["*"] and not exempt:
        return original
    listed = list(dict.fromkeys([*(each for each in theirs if each not in exempt and each != "*"), *ours]))
    return original if listed == theirs else ",".join(listed) or None


def _refused_config(seen: Observation) -> Halt | None:
    for result in seen.results:
        for resource, no in result.rejected.items():
            if no.final:
                return Halt(f"Kafka refused a config for {resource.kind} {resource.name}: {no.message}.")
    return None
