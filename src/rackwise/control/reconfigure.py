"""Live changes to broker settings, as an operation. The restarts that may follow are a roll.

Each wave of changes is validated, written and read back. The next starts only if the cluster is no worse for it than
it was before the first. That baseline stays in the journal until the last wave has passed, so a later run is held to it
too: while the cluster is worse, only what has been changed already may be changed again.
"""

from collections.abc import Collection
from enum import Enum, auto

from msgspec import Struct
from msgspec.structs import replace

from rackwise.control.operation import INTERRUPTED, Ended, Halt, Next, lasting_failure, refusal
from rackwise.control.phases import entered
from rackwise.control.settings import NewMinIsr
from rackwise.model import words
from rackwise.model.action import Action, AlterConfigs, Look, Notice, Record
from rackwise.model.admin import EVERY_BROKER, Cause, ConfigChanges, Origin, Resource, Scope, Setting, same_value
from rackwise.model.observation import Observation, Result
from rackwise.model.run import Outcome, Tally
from rackwise.model.snapshot import Snapshot

POLL_SECONDS, REWRITE_SECONDS = 0.25, 2.0
WATCHING_SECONDS = 3.0  # after a wave that others follow
PATIENCE_SECONDS = 60.0
BASELINE = "reconfigure-baseline"  # its name in the journal


class Phase(Enum):
    """How far one wave has come."""

    WAITING = auto()
    VALIDATING = auto()
    WRITING = auto()
    WATCHING = auto()  # for harm, before the next wave


TRANSITIONS = {
    Phase.WAITING: {Phase.VALIDATING},
    Phase.VALIDATING: {Phase.WRITING},
    Phase.WRITING: {Phase.WATCHING},
    Phase.WATCHING: {Phase.WAITING},
}


class Baseline(Struct, frozen=True):
    """How the cluster was before a change that has not yet been seen to do no harm."""

    ailments: int
    changed: tuple[Resource, ...] = ()

    def objection(self, snapshot: Snapshot) -> str | None:
        if not self.changed or ailments(snapshot) <= self.ailments:
            return None
        return (
            f"The cluster is less well since the change to {named(self.changed)}. "
            "`rackwise reconfigure --rollback` undoes it."
        )

    def after_rollback(self, nodes: Collection[int] | None) -> "Baseline | None":
        """It holds for as long as some broker keeps the change."""
        kept = () if nodes is None else tuple(r for r in self.changed if r.name not in map(str, nodes))
        return replace(self, changed=kept) if kept else None

    def objection_to(self, changes: ConfigChanges, snapshot: Snapshot) -> str | None:
        return None if set(changes) <= set(self.changed) else self.objection(snapshot)


def ailments(snapshot: Snapshot) -> int:
    """Brokers that are down, and replicas that are out of sync."""
    table = snapshot.table
    return int((table.present & ~table.in_sync & ~table.adding).sum()) + len(snapshot.down)


class LiveChanges(Struct, frozen=True, kw_only=True):
    waves: tuple[ConfigChanges, ...]
    done: int = 0  # of the waves
    phase: Phase = Phase.WAITING
    since: float
    sent_at: float = 0.0
    baseline: Baseline
    keeps_baseline: bool  # in the journal; a rollback starts from the cluster as it is, and leaves the journal's alone
    accepted: bool = False  # Kafka has said yes to this wave's write
    min_isr: NewMinIsr | None = None
    changed: bool = False  # by this run

    @property
    def wave(self) -> ConfigChanges:
        return self.waves[self.done]

    @property
    def unwritten(self) -> list[Resource]:
        first = self.done + (self.phase is Phase.WATCHING)
        return [resource for wave in self.waves[first:] for resource in wave]

    @property
    def look(self) -> Look:
        keys = tuple(sorted({key for values in self.wave.values() for key in values}))
        # Log dirs show which brokers answer, and a min ISR is written only where every leader does.
        return Look(Scope(sizes=EVERY_BROKER in self.wave, quorum=False), tuple(self.wave), keys)

    @property
    def tally(self) -> Tally:
        return Tally(done=self.done, total=len(self.waves), unit="live change")

    def entering(self, phase: Phase, **more: object) -> "LiveChanges":
        return replace(self, phase=entered(TRANSITIONS, self.phase, phase), **more)

    def step(self, seen: Observation) -> "Next[LiveChanges] | Ended[LiveChanges]":
        state = self
        if state.phase is Phase.WRITING and any(map(_accepted, seen.results)):
            state = replace(state, accepted=True)
        if halt := refusal(seen) or _rejection(seen) or lasting_failure(seen) or _other_trouble(state, seen):
            return Ended(state, (), halt)
        if seen.snapshot is None or not seen.permit.may_start:
            return Next(state, (), POLL_SECONDS)
        return _advance(state, seen, seen.snapshot)


def _accepted(result: Result) -> bool:
    return isinstance(result.action, AlterConfigs) and not result.error and not result.rejected


def _rejection(seen: Observation) -> Halt | None:
    for result in seen.results:
        for resource, rejection in result.rejected.items():
            if rejection.final:
                outcome = Outcome.UNFINISHED if rejection.cause is Cause.DENIED else Outcome.REFUSED
                return Halt(f"Kafka refused the change for {named([resource])}: {rejection.message}.", outcome)
    return None


def _other_trouble(state: LiveChanges, seen: Observation) -> Halt | None:
    if seen.signals:
        return INTERRUPTED
    if seen.now - state.since < PATIENCE_SECONDS:
        return None
    if state.phase is Phase.WATCHING and seen.snapshot and (why := state.baseline.objection(seen.snapshot)):
        return Halt(why)
    return Halt(str(seen.error or f"The change to {named(state.wave)} was not seen to take."))


def _advance(state: LiveChanges, seen: Observation, snapshot: Snapshot) -> Next[LiveChanges] | Ended[LiveChanges]:
    changes, validated = state.wave, any(map(_accepted, seen.results))
    if state.phase is Phase.WAITING or (state.phase is Phase.VALIDATING and not validated):
        return Next(state.entering(Phase.VALIDATING), [AlterConfigs(changes, validate_only=True)], POLL_SECONDS)
    shown = all(
        resource in seen.configs and _shows(resource, seen.configs[resource].get(key), value)
        for resource, values in changes.items()
        for key, value in values.items()
    )
    # Each write of the default min ISR erases eligible leaders everywhere, so one that was accepted is not repeated.
    once_only = state.accepted and EVERY_BROKER in changes
    unseen = state.phase is Phase.WRITING and not shown and seen.now - state.sent_at >= REWRITE_SECONDS
    if state.phase is Phase.VALIDATING or (unseen and not once_only):
        return _write(state, seen, snapshot)
    actions: list[Action] = []
    if state.phase is Phase.WRITING and shown:
        actions.append(Notice(f"Changed {named(changes)}, and read it back."))
        state = state.entering(Phase.WATCHING, since=seen.now)
    last, well = state.done + 1 == len(state.waves), shown and not state.baseline.objection(snapshot)
    if state.phase is Phase.WATCHING and well and (last or seen.now - state.since >= WATCHING_SECONDS):
        state = state.entering(Phase.WAITING, done=state.done + 1, since=seen.now, accepted=False)
        if last:
            return Ended(state, [*actions, Record(BASELINE, None)] if state.keeps_baseline else actions)
    return Next(state, actions, POLL_SECONDS)


def _write(state: LiveChanges, seen: Observation, snapshot: Snapshot) -> Next[LiveChanges] | Ended[LiveChanges]:
    """Each write, first or repeated, is held against the very look on which it is sent."""
    changes, baseline = state.wave, state.baseline
    min_isr = state.min_isr if EVERY_BROKER in changes else None
    why = baseline.objection_to(changes, snapshot)
    if min_isr and not why:
        why = min_isr.objection(snapshot, seen.permit.record_trouble)
    if why:
        return Ended(state, (), Halt(why, Outcome.REFUSED))
    baseline = replace(baseline, changed=tuple(sorted({*baseline.changed, *changes})))
    actions: list[Action] = [Record(BASELINE, baseline)] if state.keeps_baseline else []
    actions.append(AlterConfigs(changes, needs_record=bool(min_isr and min_isr.lower)))
    return Next(state.entering(Phase.WRITING, sent_at=seen.now, baseline=baseline, changed=True), actions, POLL_SECONDS)


def _shows(resource: Resource, setting: Setting | None, value: str | None) -> bool:
    own = setting is not None and setting.origin is (
        Origin.DYNAMIC_DEFAULT if resource == EVERY_BROKER else Origin.DYNAMIC_BROKER
    )
    return not own if value is None else own and same_value(setting, value)


def named(resources: Collection[Resource]) -> str:
    brokers = [int(resource.name) for resource in resources if resource.name]
    names = [words.named("broker", brokers)] if brokers else []
    if EVERY_BROKER in resources:
        names.append("the default for all brokers")
    return words.some(names)
