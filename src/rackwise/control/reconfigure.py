"""Live changes to broker settings, as a step function. The restarts that may follow are a roll.

Each stage is validated, written and read back. The next starts only if the cluster is no worse for it.
"""

from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from rackwise.control.lease import standing
from rackwise.control.settings import EVERY_BROKER, NewMinIsr
from rackwise.control.throttles import lagging_replicas
from rackwise.model.action import Action, AlterConfigs, Finish, Look, Notice, TakeLease, Wait
from rackwise.model.admin import Cause, ConfigChanges, Origin, Resource, Scope, Setting, same_value
from rackwise.model.errors import Unreachable
from rackwise.model.observation import Observation
from rackwise.model.snapshot import Snapshot

POLL_SECONDS, REWRITE_SECONDS = 0.25, 2.0
WATCHING_SECONDS = 3.0  # after a stage that others follow
PATIENCE_SECONDS = 60.0


class Tuning(Struct, frozen=True, kw_only=True):
    stages: tuple[ConfigChanges, ...]  # those that are left
    phase: Literal["waiting", "validating", "writing", "watching"] = "waiting"
    since: float
    sent_at: float = 0.0
    lagging: int  # replicas, before any change
    min_isr: NewMinIsr | None = None
    changed: bool = False
    leased: bool = False
    warned: bool = False
    halted: str | None = None
    refused: bool = False  # the halt is a no, if nothing was changed

    @property
    def look(self) -> Look:
        changes = self.stages[0]
        keys = tuple(sorted({key for values in changes.values() for key in values}))
        return Look(Scope(sizes=False, quorum=False), tuple(changes), keys)


def begin(stages: list[ConfigChanges], min_isr: NewMinIsr | None, snapshot: Snapshot, now: float) -> Tuning:
    return Tuning(
        min_isr=min_isr, stages=tuple(stages), since=now, lagging=lagging_replicas(snapshot) + len(snapshot.down)
    )


def step(state: Tuning, seen: Observation) -> tuple[Tuning, list[Action]]:
    lease = standing(seen.lease, state.leased, seen.now - state.since)
    actions: list[Action] = [TakeLease()] if seen.lease.state == "unasked" else []
    if lease.warning and not state.warned:
        actions.append(Notice(lease.warning))
    state = replace(
        state, leased=state.leased or seen.lease.state == "held", warned=state.warned or bool(lease.warning)
    )
    if why := (refusal := lease.refusal or _objection(state, seen)) or _trouble(state, seen):
        return replace(state, halted=why, refused=bool(refusal)), [*actions, Finish()]
    if seen.snapshot is not None and lease.may_start:
        state = _advance(state, seen, seen.snapshot, actions)
    return state, [*actions, Wait(POLL_SECONDS, state.look) if state.stages else Finish()]


def _objection(state: Tuning, seen: Observation) -> str | None:
    """A new min ISR is held against the very look on which it would be written."""
    if state.min_isr and seen.snapshot and EVERY_BROKER in state.stages[0] and state.phase != "watching":
        return state.min_isr.objection(seen.snapshot) or _refusal(seen, Cause.INVALID, Cause.POLICY)
    return _refusal(seen, Cause.INVALID, Cause.POLICY)


def _refusal(seen: Observation, *causes: Cause) -> str | None:
    for result in seen.results:
        for resource, rejection in result.rejected.items():
            if rejection.cause in causes:
                return f"Kafka refused the change for {_named(resource)}: {rejection.message}."
    return None


def _trouble(state: Tuning, seen: Observation) -> str | None:
    if denial := _refusal(seen, Cause.DENIED):
        return denial
    for error in (seen.error, *(result.error for result in seen.results)):
        if error and not isinstance(error, Unreachable):
            return str(error)
    if seen.signals:
        return "Interrupted."
    if seen.now - state.since < PATIENCE_SECONDS:
        return None
    where = ", ".join(map(_named, state.stages[0]))
    if state.phase == "watching":
        return f"The cluster is less well since the change to {where}. `rackwise reconfigure --rollback` undoes it."
    return str(seen.error or f"The change to {where} was not seen to take.")


def _advance(state: Tuning, seen: Observation, snapshot: Snapshot, actions: list[Action]) -> Tuning:
    changes = state.stages[0]
    answered = [r for r in seen.results if isinstance(r.action, AlterConfigs) and not r.error and not r.rejected]
    if state.phase == "waiting" or (state.phase == "validating" and not answered):
        actions.append(AlterConfigs(changes, validate_only=True))
        return replace(state, phase="validating")
    shown = all(
        resource in seen.configs and _shows(resource, seen.configs[resource].get(key), value)
        for resource, values in changes.items()
        for key, value in values.items()
    )
    if state.phase == "validating" or (
        state.phase == "writing" and not shown and seen.now - state.sent_at >= REWRITE_SECONDS
    ):
        actions.append(AlterConfigs(changes))
        return replace(state, phase="writing", sent_at=seen.now, changed=True)
    if state.phase == "writing" and shown:
        actions.append(Notice(f"Changed {', '.join(map(_named, changes))}, and read it back."))
        state = replace(state, phase="watching", since=seen.now)
    well = shown and lagging_replicas(snapshot) + len(snapshot.down) <= state.lagging
    if state.phase == "watching" and well and (seen.now - state.since >= WATCHING_SECONDS or len(state.stages) == 1):
        return replace(state, stages=state.stages[1:], phase="waiting", since=seen.now)
    return state


def _shows(resource: Resource, setting: Setting | None, value: str | None) -> bool:
    own = setting is not None and setting.origin is (
        Origin.DYNAMIC_DEFAULT if resource == EVERY_BROKER else Origin.DYNAMIC_BROKER
    )
    return not own if value is None else own and same_value(setting, value)


def _named(resource: Resource) -> str:
    return f"broker {resource.name}" if resource.name else "the default for all brokers"
