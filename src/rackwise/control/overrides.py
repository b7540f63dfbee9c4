"""Configs that we override for a while, and put back exactly.

Each step says which values it wants. Whatever is wanted is written and then read back, since reads lag writes; whatever
is no longer wanted is restored the same way. A value that somebody else sets meanwhile becomes the one to restore.
A config that may not be written for now is only read.

A broker that has stopped can be neither read nor written. Its rates are put back through the controller, on the last
that was read of them. Where the controller cannot be asked, they stay for a later run.
"""

from collections.abc import Callable, Collection, Iterable, Mapping
from enum import Enum
from typing import NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from rackwise.model.action import AlterConfigs, AlterStoppedBroker
from rackwise.model.admin import CORDONED, Cause, Configs, Origin, Rejection, Resource, Setting
from rackwise.model.moves import Override
from rackwise.model.observation import Observation
from rackwise.model.snapshot import Snapshot

Slot = tuple[Resource, str]
Wanted = Callable[[str | None], str | None]  # from the original value to the one that is wanted
REWRITE_SECONDS = 2.0
MEMORY_SECONDS = 15.0  # for which a read may show a value that we have replaced


class AtController(Enum):
    """How far a stopped broker's config has come on its way back."""

    UNASKED = "unasked"
    ASKED = "asked"
    REFUSED = "refused"  # so it is not asked again in this run


class OverrideState(Struct, frozen=True):
    """An override, and what this run has seen of its last write."""

    override: Override
    written_at: float | None = None  # when `override.ours[-1]` was last sent, in this run
    accepted: bool = False  # Kafka said yes to it
    confirmed: bool = False  # a read has shown it
    replaced_at: Mapping[str | None, float] = {}  # for the others of `override.ours`
    original_since: float | None = None  # every read has shown the original since then, while we could not write
    at_controller: AtController = AtController.UNASKED

    def awaited(self, configs: Configs) -> bool:
        """Whether waiting may yet confirm its last write. `configs` are those of the latest look."""
        if self.override.resource in configs:
            return not self.confirmed
        return self.at_controller is AtController.ASKED

    @property
    def outstanding(self) -> bool:
        """A restored one is tracked a while longer, so that a late read is not taken for the operator's value."""
        ours = self.override.ours
        return bool(ours) and not (self.confirmed and ours[-1] == self.override.original)


class Reconciled(NamedTuple):
    states: dict[Slot, OverrideState]
    changes: dict[Resource, dict[str, str | None]]
    vanished: list[Slot]  # ours, and confirmed, until somebody deleted or reset them
    withheld: list[Slot]  # due to be written, but barred
    of_stopped: dict[int, dict[str, str | None]]  # by broker, the changes that only the controller takes

    @property
    def at_controller(self) -> list[AlterStoppedBroker]:
        return [AlterStoppedBroker(broker, values) for broker, values in self.of_stopped.items()]


def tracked(overrides: Iterable[Override]) -> dict[Slot, OverrideState]:
    return {override.slot: OverrideState(override) for override in overrides}


def exactly(value: str) -> Wanted:
    return lambda _: value


def own_value(settings: Mapping[str, Setting], key: str) -> str | None:
    """The value that is set on the resource itself."""
    setting = settings.get(key)
    return setting.value if setting and setting.origin in (Origin.TOPIC, Origin.DYNAMIC_BROKER) else None


def still_set(override: Override, configs: Configs) -> bool:
    """A broker that is left out of `configs` is down, and keeps what it had. A topic has been deleted."""
    if override.resource not in configs:
        return override.resource.kind == "broker"
    current = own_value(configs[override.resource], override.key)
    return _borne_out(override, current) is not None if override.doubtful else current != override.original


def restorable(overrides: Iterable[Override], snapshot: Snapshot) -> list[Override]:
    """Those that can be put back now, which is all but those of brokers that are down."""
    up = {str(b) for b in snapshot.broker.keys() - snapshot.down}
    return [each for each in overrides if each.resource.kind == "topic" or each.resource.name in up]


def _borne_out(doubtful: Override, current: str | None) -> Override | None:
    """What a read shows of it. Others may have added to a list or taken from it since, so only our entries go."""
    if _is_list(doubtful):
        original = _without_ours(current or "", doubtful)
        shown = entries(original) != entries(current)
        return replace(doubtful, original=original, ours=(current,), doubtful=False) if shown else None
    return replace(doubtful, doubtful=False) if current in doubtful.ours and current != doubtful.original else None


def reconcile(
    states: Mapping[Slot, OverrideState],
    wanted: Mapping[Slot, Wanted],
    seen: Observation,
    looked: Collection[Resource],
    barred: Collection[Slot] = (),
) -> Reconciled:
    """The writes that bring each config to its wanted value, or back to its original."""
    result = Reconciled({}, {}, [], [], {})
    answers = {
        (resource, key): done.rejected.get(resource)
        for done in seen.results
        if isinstance(done.action, AlterConfigs) and done.error is None
        for resource, values in done.action.changes.items()
        for key in values
    }
    for slot in {**states, **wanted}:
        resource, key = slot
        state = states.get(slot)
        if state and slot in answers:
            state = _answered(state, answers[slot])
        if resource in seen.configs:
            topic = seen.snapshot.topic.get(resource.name) if seen.snapshot and resource.kind == "topic" else None
            current, topic_id = own_value(seen.configs[resource], key), topic.id if topic else None
            if state and state.override.doubtful:
                shown = _borne_out(state.override, current)
                state = OverrideState(shown) if shown else None
            if state is None or len({topic_id, state.override.topic_id} - {None}) > 1:  # or a new topic of that name
                state = OverrideState(Override(resource, key, current, topic_id=topic_id))
            state = replace(state, at_controller=AtController.UNASKED)
            state = _reconcile_one(state, wanted.get(slot), current, seen.now, result, slot in barred)
        elif resource.kind == "topic" and resource in looked:
            state = None  # deleted, and its configs with it
        elif state and resource.kind == "broker":
            state = _of_stopped_broker(state, slot in wanted, seen, result)
        if state:
            result.states[slot] = state
    return result


def _of_stopped_broker(state: OverrideState, wanted: bool, seen: Observation, result: Reconciled) -> OverrideState:
    """Kafka checks a cordon against the broker's log dirs, which the controller cannot do, so cordons wait."""
    override, broker = state.override, int(state.override.resource.name)
    for done in (done for done in seen.results if done.error is None):
        action, no = done.action, done.rejected.get(broker)
        if not (isinstance(action, AlterStoppedBroker) and action.broker == broker and override.key in action.values):
            continue
        if no is None:
            ours = (*(value for value in override.ours if value != override.original), override.original)
            return OverrideState(replace(override, ours=ours), seen.now, accepted=True, confirmed=True)
        if no.cause is not Cause.RETRY:
            return replace(state, at_controller=AtController.REFUSED)
    if state.at_controller is AtController.REFUSED:
        return state
    running = seen.snapshot is None or any(each.id == broker and each.alive for each in seen.snapshot.brokers)
    if wanted or running or override.doubtful or override.key == CORDONED or not state.outstanding:
        return replace(state, at_controller=AtController.UNASKED)
    result.of_stopped.setdefault(broker, {})[override.key] = override.original
    return replace(state, at_controller=AtController.ASKED)


def _answered(state: OverrideState, rejection: Rejection | None) -> OverrideState:
    """A value that Kafka refused was never ours."""
    override = state.override
    if rejection is None:
        return replace(state, accepted=True)
    if rejection.final and override.ours[-1] != override.original:
        return OverrideState(replace(override, ours=override.ours[:-1]))
    return state


def _reconcile_one(
    state: OverrideState, wanted: Wanted | None, current: str | None, now: float, result: Reconciled, barred: bool
) -> OverrideState | None:
    override = state.override
    if current is not None and current != override.original and current not in override.ours:
        override = replace(override, original=_without_ours(current, override))
    goal = wanted(override.original) if wanted else override.original
    age = None if state.written_at is None else now - state.written_at
    if goal == current and (not override.ours or (state.accepted and override.ours[-1] == goal)):
        keep = wanted or (age is not None and age < MEMORY_SECONDS)
        return replace(state, override=override, confirmed=True) if keep else None
    if barred:
        return _unwritten(replace(state, override=override), bool(wanted), goal == current, now, result)
    same = age is not None and override.ours[-1] == goal
    if same and not state.confirmed and (age or 0) < REWRITE_SECONDS:
        return replace(state, override=override)
    if same and state.confirmed and wanted and current in (None, "", state.override.original):
        result.vanished.append(override.slot)
    result.changes.setdefault(override.resource, {})[override.key] = goal
    # Until a later value has been read back, any write may have been lost, so nothing is forgotten.
    earlier = {value: state.replaced_at.get(value, now) for value in override.ours if value != goal}
    recent = {value: at for value, at in earlier.items() if not state.confirmed or now - at < MEMORY_SECONDS}
    return OverrideState(replace(override, ours=(*recent, goal)), now, replaced_at=recent)


def _unwritten(
    state: OverrideState, wanted: bool, as_it_should_be: bool, now: float, result: Reconciled
) -> OverrideState | None:
    """A write of ours may have been lost. If reads show the original for longer than they lag, it is restored."""
    since = None
    if as_it_should_be and not wanted:
        since = now if state.original_since is None else state.original_since
        if now - since >= MEMORY_SECONDS:
            return None
    elif not as_it_should_be:
        result.withheld.append(state.override.slot)
    return replace(state, confirmed=False, original_since=since)


def _without_ours(current: str, override: Override) -> str | None:
    """Somebody who adds to a list of ours leaves our entries in it."""
    if not _is_list(override):
        return current
    ours = {entry for value in override.ours for entry in entries(value)} - set(entries(override.original))
    return ",".join(entry for entry in entries(current) if entry not in ours) or None


def _is_list(override: Override) -> bool:
    return override.key.endswith(".throttled.replicas")


def entries(value: str | None) -> list[str]:
    return [entry.strip() for entry in (value or "").split(",") if entry.strip()]
