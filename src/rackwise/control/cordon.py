"""Cordoning log dirs, or lifting their cordons, as an operation. Unlike a throttle, the change outlasts the run.

Each broker's list is written whole, so that its other cordons stay, and the operation ends when the log dirs show it. A
cordon only keeps new replicas away, so a run goes on without one that cannot be set. It cannot go on without a lifting.
"""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace
from posixpath import normpath

from msgspec import structs

from rackwise.control.operation import Ended, Halt, Next, reason_to_stop
from rackwise.control.overrides import entries
from rackwise.model import words
from rackwise.model.action import Action, AlterConfigs, Look, Notice
from rackwise.model.admin import CORDONED, Configs, Origin, Resource, Scope, Setting
from rackwise.model.observation import Observation
from rackwise.model.run import Tally
from rackwise.model.snapshot import Broker, LogDirId, Snapshot

PATIENCE_SECONDS, REWRITE_SECONDS, POLL_SECONDS = 30.0, 2.0, 0.2


def resource_of(log_dir: LogDirId) -> Resource:
    return Resource("broker", str(log_dir.broker))


def can_cordon(log_dir: LogDirId, configs: Configs) -> bool:
    """A broker before Kafka 4.3 does not list the key, or hides its value as it does for any that it does not know."""
    setting = configs.get(resource_of(log_dir), {}).get(CORDONED)
    return setting is not None and not setting.sensitive


def cordoned_in(snapshot: Snapshot) -> set[LogDirId]:
    return {LogDirId(broker.id, each.path) for broker in snapshot.brokers for each in broker.log_dirs if each.cordoned}


def stale_cordons(snapshot: Snapshot, configs: Configs) -> list[LogDirId]:
    """Those on paths that are no longer log dirs. The broker then ignores its dynamic configs, and refuses new ones."""
    found = []
    for broker in (broker for broker in snapshot.brokers if broker.log_dirs):
        setting = configs.get(Resource("broker", str(broker.id)), {}).get(CORDONED)
        stored = [each.value for each in setting.synonyms if each.origin is Origin.DYNAMIC_BROKER] if setting else []
        named = {path for value in stored for path in entries(value)} - {"*"}
        known = {normpath(each.path) for each in broker.log_dirs}
        found += [LogDirId(broker.id, path) for path in named if normpath(path) not in known]
    return sorted(found)


def with_cordons(snapshot: Snapshot, dirs: Collection[LogDirId], cordoned: bool) -> Snapshot:
    """The cluster once these log dirs are cordoned, or no longer are."""

    def changed(broker: Broker) -> Broker:
        own = [
            structs.replace(each, cordoned=cordoned) if LogDirId(broker.id, each.path) in dirs else each
            for each in broker.log_dirs
        ]
        closed = any(not each.failed for each in own) and not any(each.usable for each in own)
        return structs.replace(broker, log_dirs=tuple(own), cordoned=closed) if own else broker

    return structs.replace(snapshot, brokers=tuple(map(changed, snapshot.brokers))) if dirs else snapshot


@dataclass(frozen=True)
class Cordon:
    dirs: tuple[LogDirId, ...]
    cordoned: bool  # what they are to be
    began: float
    written_at: float | None = None
    refused: Mapping[Resource, str] = field(default_factory=dict)

    @property
    def look(self) -> Look:
        return Look(Scope(frozenset(), quorum=False), tuple(sorted(set(map(resource_of, self.dirs)))), (CORDONED,))

    @property
    def tally(self) -> Tally:
        return Tally()

    @property
    def changed(self) -> bool:
        return self.written_at is not None

    def step(self, seen: Observation) -> "Next[Cordon] | Ended[Cordon]":
        if halt := reason_to_stop(seen):
            return Ended(self, (), halt)
        refused = {r: no.message for result in seen.results for r, no in result.rejected.items() if no.final}
        now_at = replace(self, refused={**self.refused, **refused})
        if not seen.permit.may_start:
            return Next(replace(now_at, began=seen.now), (), POLL_SECONDS)
        left = self._left(seen.snapshot) if seen.snapshot else list(self.dirs)
        awaited = [each for each in left if resource_of(each) not in now_at.refused]
        if not awaited or seen.now - self.began >= PATIENCE_SECONDS:
            return now_at._ending(left)
        due = self.written_at is None or seen.now - self.written_at >= REWRITE_SECONDS
        if due and seen.snapshot and (write := self._write(awaited, seen.snapshot, seen.configs)).changes:
            return Next(replace(now_at, written_at=seen.now), [write], POLL_SECONDS)
        return Next(now_at, (), POLL_SECONDS)

    def _left(self, snapshot: Snapshot) -> list[LogDirId]:
        shown = cordoned_in(snapshot)
        return [each for each in self.dirs if each.broker in snapshot.down or (each in shown) != self.cordoned]

    def _write(self, dirs: list[LogDirId], snapshot: Snapshot, configs: Configs) -> AlterConfigs:
        after = cordoned_in(with_cordons(snapshot, dirs, self.cordoned))
        changes = {}
        for each in dirs:
            if each.broker not in snapshot.down and can_cordon(each, configs):
                paths = sorted(other.path for other in after if other.broker == each.broker)
                changes[resource_of(each)] = {CORDONED: _value(paths, configs[resource_of(each)][CORDONED])}
        return AlterConfigs(changes)

    def _ending(self, left: list[LogDirId]) -> "Ended[Cordon]":
        if not left:
            return Ended(self, ())
        why = self.refused.get(resource_of(left[0]), "the broker did not show the change in time")
        if not self.cordoned:
            return Ended(self, (), Halt(f"The cordon on {words.some(left)} could not be lifted: {why}."))
        warning: Action = Notice(f"Going on without a cordon on {words.some(left)}: {why}.")
        return Ended(self, [warning])


def _value(paths: list[str], setting: Setting) -> str | None:
    """An empty list is deleted, unless that would bring back the cordons of the properties file."""
    beneath = next((each.value for each in setting.synonyms if each.origin is not Origin.DYNAMIC_BROKER), None)
    return ",".join(paths) if paths or beneath else None
