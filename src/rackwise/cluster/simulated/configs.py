"""Configs in layers: a topic's, a broker's dynamic ones, the cluster's defaults, the properties file, Kafka's own."""

import math
import re
from collections import Counter, defaultdict
from collections.abc import Collection, Mapping
from functools import lru_cache
from typing import Literal, NamedTuple

from rackwise.cluster.simulated.catalogue import BROKER_KEYS, RATE_KEYS, THREAD_POOLS, TOPIC_KEYS, Key
from rackwise.cluster.simulated.partitions import erase_eligible_leaders
from rackwise.cluster.simulated.state import State
from rackwise.model.admin import CORDONED, LONGEST_CONFIG, MIN_ISR, Cause, Origin, Rejection, Resource, Setting, Synonym
from rackwise.model.snapshot import PartitionId

Side = Literal["leader", "follower"]
CLUSTER = Resource("broker", "")
_LEADERS, _FOLLOWERS = "leader.replication.throttled.replicas", "follower.replication.throttled.replicas"
LEVELS = ("TRACE", "DEBUG", "INFO", "WARN", "ERROR", "FATAL")
NO_VALUES: Mapping[str, str] = {}
LOGGERS = ("root", "kafka", "kafka.controller", "kafka.server.KafkaConfig", "kafka.server.ReplicaManager")


class _Answer(NamedTuple):
    """The last description of a resource, and what it was worked out from."""

    keys: Collection[str] | None
    own: Mapping[str, str]
    settings: Mapping[str, Setting]


class ConfigStore:
    def __init__(self, state: State) -> None:
        self._state = state
        self.overrides: dict[Resource, Mapping[str, str]] = {}  # each value is replaced, never changed in place
        self.files: dict[int, dict[str, str]] = defaultdict(dict)  # edits to properties files, read at a start
        self._loaded: dict[int, dict[str, str]] = defaultdict(dict)
        self.root_levels: dict[int, str] = {}  # edits to log4j files, read at a start or a reload
        self._loaded_levels: dict[int, str] = {}
        self._ignoring: set[int] = set()  # brokers that found their dynamic configs invalid when they started
        self._answers: dict[Resource, _Answer] = {}
        self._rates: dict[tuple[str, int], float] = {}  # by side and broker, until its configs are changed
        # A snapshot does not say where a min ISR comes from. The commonest is taken to be the brokers' own.
        known = Counter(topic.min_isr for topic in state.topics.values() if topic.min_isr is not None)
        self._shared = {"broker.session.timeout.ms": str(round(state.physics.session_timeout * 1000))}
        if known:
            self._shared[MIN_ISR] = str(known.most_common(1)[0][0])
        self._untold = {name for name, topic in state.topics.items() if topic.min_isr is None}
        for name, topic in state.topics.items():
            if topic.min_isr is not None and str(topic.min_isr) != self._shared[MIN_ISR]:
                self.overrides[Resource("topic", name)] = {MIN_ISR: str(topic.min_isr)}
        for node in state.nodes.values():
            if cordoned := [path for path, log_dir in node.dirs.items() if log_dir.cordoned]:
                self.files[node.id][CORDONED] = self._loaded[node.id][CORDONED] = ",".join(cordoned)
        self._inherited_min_isr = self._highest_min_isr()
        state.min_isr = self.min_isr

    def describe(
        self, resource: Resource, keys: Collection[str] | None, own: Mapping[str, str] | None = None
    ) -> Mapping[str, Setting]:
        """`own` stands in for the resource's overrides, for a read that lags."""
        own = self.overrides.get(resource, NO_VALUES) if own is None else own
        last = self._answers.get(resource)
        if last is None or last.own is not own or (last.keys is not keys and last.keys != keys):
            asked = None if keys is None else tuple(keys)
            last = self._answers[resource] = _Answer(asked, own, self._described(resource, keys, own))
        return last.settings

    def _described(
        self, resource: Resource, keys: Collection[str] | None, own: Mapping[str, str]
    ) -> dict[str, Setting]:
        if resource.kind == "broker_logger":
            levels = dict.fromkeys(LOGGERS, self._loaded_levels.get(int(resource.name), "INFO")) | dict(own)
            return {key: Setting(level, Origin.LOGGER) for key, level in levels.items() if keys is None or key in keys}
        if resource.kind == "topic":
            return {key: self._of_topic(key, own) for key in TOPIC_KEYS if keys is None or key in keys}
        broker = None if resource == CLUSTER else int(resource.name)
        layers: list[Mapping[str, object]]
        if broker is None:
            own = self._defaults(own)
            layers = [own]
        else:
            layers = [BROKER_KEYS, self._static(broker), self._defaults(), own]
        asked = [key for layer in layers for key in (layer if keys is None else keys) if key in layer]
        return {
            key: self._of_broker(key, broker, own)
            for key in dict.fromkeys(asked)
            if key != CORDONED or self._can_cordon
        }

    def min_isr(self, topic: str, own: Mapping[str, str] | None = None) -> int | None:
        """The highest that any broker would enforce."""
        own = self.overrides.get(_topic(topic), NO_VALUES) if own is None else own
        if MIN_ISR in own:
            return int(own[MIN_ISR])
        untold = topic in self._untold and MIN_ISR not in self.overrides.get(CLUSTER, {})
        return None if untold else self._inherited_min_isr

    def forget_topic(self, topic: str) -> None:
        self.overrides.pop(_topic(topic), None)
        self._answers.pop(_topic(topic), None)

    def has_own(self, topic: str) -> bool:
        return bool(self.overrides.get(_topic(topic)))

    def throttled(self, pid: PartitionId, leader: int, follower: int) -> list[tuple[Side, int]]:
        """The ends of a copy that its topic's lists name, and that have a rate."""
        own = self.overrides.get(_topic(pid.topic), NO_VALUES)
        named = _named(own.get(_LEADERS, ""), own.get(_FOLLOWERS, ""), pid.partition, leader, follower)
        return [end for end in named if self.throttle_rate(*end) != math.inf]

    def throttle_rate(self, side: str, broker: int) -> float:
        if (rate := self._rates.get((side, broker))) is None:
            rate = self._rates[side, broker] = self._rate(f"{side}.replication.throttled.rate", broker)
        return rate

    def disk_throttle(self, broker: int) -> float:
        return self._rate("replica.alter.log.dirs.io.max.bytes.per.second", broker)

    @property
    def _can_cordon(self) -> bool:
        return self._state.version == "4.4"

    def _rate(self, key: str, broker: int) -> float:
        own = self.overrides.get(Resource("broker", str(broker)), {})
        default = None if self._state.version == "3.7" else self.overrides.get(CLUSTER, {}).get(key)
        return float(own.get(key) or default or math.inf)

    def alter(self, resource: Resource, changes: Mapping[str, str | None], validate_only: bool) -> Rejection | None:
        merged = {**self.overrides.get(resource, {}), **changes}
        after = {key: value for key, value in merged.items() if value is not None}
        if fault := self._fault(resource, changes, after):
            return Rejection(Cause.INVALID, fault)
        if not validate_only:
            before, self.overrides[resource] = self.overrides.get(resource, {}), after
            if resource == CLUSTER:
                self._rates.clear()
                self._answers.clear()
            if MIN_ISR in changes and resource.kind == "broker":
                self._inherited_min_isr = self._highest_min_isr()
                erase_eligible_leaders(self._state, self._state.partitions)  # even if the value is the same
            elif before.get(MIN_ISR) != after.get(MIN_ISR):
                erase_eligible_leaders(self._state, [resource.name])
            if resource.kind == "broker" and resource != CLUSTER:
                broker = int(resource.name)
                self._ignoring.discard(broker)
                self._answers.pop(resource, None)
                self._rates.pop(("leader", broker), None)
                self._rates.pop(("follower", broker), None)
                if CORDONED in changes and self._can_cordon:
                    self._state.nodes[broker].cordon(_entries(self._of_broker(CORDONED, broker, after).value or ""))
            self._state.touch()
        return None

    def restart(self, node: int) -> None:
        self._loaded[node] = dict(self.files[node])
        self._inherited_min_isr = self._highest_min_isr()
        self._answers.pop(Resource("broker", str(node)), None)
        self.reload_logging(node)
        self._ignoring.add(node)
        own = self.overrides.get(Resource("broker", str(node)), {})
        if not (self._cordon_fault(node, own) or self._pool_fault(node, own)):
            self._ignoring.discard(node)

    def turn_on_eligible_leaders(self) -> None:
        """The controller removes each broker's own min ISR, and makes its own the default unless there is one."""
        controller = next((node.id for node in self._state.nodes.values() if not node.broker), min(self._state.nodes))
        for resource, values in self.overrides.items():
            if resource.kind == "broker" and resource != CLUSTER:
                self.overrides[resource] = {key: value for key, value in values.items() if key != MIN_ISR}
        self.overrides[CLUSTER] = {MIN_ISR: self._static(controller).get(MIN_ISR, "1"), **self._defaults()}
        self._state.has_elr = True
        self._answers.clear()
        self._inherited_min_isr = self._highest_min_isr()

    def forget(self, broker: int) -> None:
        """Another machine has taken this id."""
        self._answers.pop(Resource("broker", str(broker)), None)

    def reload_logging(self, node: int) -> None:
        self._loaded_levels[node] = self.root_levels.get(node, "INFO")
        self._answers.pop(Resource("broker_logger", str(node)), None)
        self.overrides.pop(Resource("broker_logger", str(node)), None)

    def _static(self, broker: int) -> dict[str, str]:
        described = self._state.nodes[broker].broker
        rack = {"broker.rack": described.rack} if described and isinstance(described.rack, str) else {}
        return self._shared | rack | dict.fromkeys(("broker.id", "node.id"), str(broker)) | self._loaded[broker]

    def _defaults(self, overrides: Mapping[str, str] | None = None) -> Mapping[str, str]:
        """For all brokers. With eligible leader replicas, the controller makes a min ISR one of them."""
        overrides = self.overrides.get(CLUSTER, {}) if overrides is None else overrides
        return {MIN_ISR: self._shared.get(MIN_ISR, "1"), **overrides} if self._state.has_elr else overrides

    def _highest_min_isr(self) -> int:
        brokers = [node.id for node in self._state.nodes.values() if node.broker]
        settings = (self._of_broker(MIN_ISR, b, self.overrides.get(Resource("broker", str(b)), {})) for b in brokers)
        return max((int(setting.value or 1) for setting in settings), default=1)

    def _of_topic(self, key: str, own: Mapping[str, str]) -> Setting:
        about = TOPIC_KEYS[key]
        layers = [(key, Origin.TOPIC, own)]
        if about.inherits:
            layers.append((about.inherits, Origin.DYNAMIC_DEFAULT, self._defaults()))
            layers.append((about.inherits, Origin.STATIC, self._shared))
        synonyms = [Synonym(name, layer[name], origin) for name, origin, layer in layers if name in layer]
        synonyms.append(Synonym(about.inherits or key, about.default, Origin.DEFAULT))
        return Setting(synonyms[0].value, synonyms[0].origin, type=about.type, synonyms=tuple(synonyms))

    def _of_broker(self, key: str, broker: int | None, own: Mapping[str, str]) -> Setting:
        about = _about(key) or Key("string", None, read_only=True)
        secret = about.type == "password"
        layers = [(Origin.DYNAMIC_DEFAULT, own)]
        if broker is not None:
            layers = [
                (Origin.DYNAMIC_BROKER, own),
                (Origin.DYNAMIC_DEFAULT, self._defaults()),
                (Origin.STATIC, self._static(broker)),
                (Origin.DEFAULT, {} if about.default is None else {key: about.default}),
            ]
        synonyms = tuple(
            Synonym(key, None if secret else layer[key], origin) for origin, layer in layers if key in layer
        )
        value = synonyms[0].value if synonyms else None
        if broker in self._ignoring and key in BROKER_KEYS:  # the file's value is in force, under the dynamic label
            value = next((s.value for s in synonyms if s.origin is not Origin.DYNAMIC_BROKER), None)
        origin = synonyms[0].origin if synonyms else Origin.DEFAULT
        return Setting(value, origin, about.read_only, secret, about.type, synonyms)

    def _fault(self, resource: Resource, changes: Mapping[str, str | None], after: Mapping[str, str]) -> str | None:
        for key, value in changes.items():
            if value is not None and len(value) > LONGEST_CONFIG:
                return f"the value of {key} is longer than the {LONGEST_CONFIG:,} bytes that Kafka can store"
            if resource.kind == "broker_logger":
                fault = None if value in (*LEVELS, None) else f"{value} is not a log level"
            else:
                fault = _topic_fault(key, value) if resource.kind == "topic" else _broker_fault(key, value)
            if fault:
                return fault
        if resource == CLUSTER and self._state.has_elr and changes.get(MIN_ISR, "") is None:
            return f"the default {MIN_ISR} cannot be removed while eligible leader replicas are enabled"
        if resource.kind != "broker" or resource == CLUSTER:
            return None
        if changes.get(MIN_ISR) and self._state.has_elr:
            return f"{MIN_ISR} cannot be set for one broker while eligible leader replicas are enabled"
        return self._cordon_fault(int(resource.name), after) or self._pool_fault(int(resource.name), after)

    def _cordon_fault(self, broker: int, after: Mapping[str, str]) -> str | None:
        strangers = _entries(after.get(CORDONED, "")) - {"", "*", *self._state.nodes[broker].dirs}
        return f"all entries in {CORDONED} must be log dirs of the broker" if strangers and self._can_cordon else None

    def _pool_fault(self, broker: int, after: Mapping[str, str]) -> str | None:
        own = self.overrides.get(Resource("broker", str(broker)), {})
        for key in THREAD_POOLS:
            if key in after or key in own:
                now = int(self._of_broker(key, broker, own).value or 0)
                wanted = int(after.get(key) or self._of_broker(key, broker, {}).value or 0)
                if not max(1, now // 2) <= wanted <= now * 2:
                    return f"{key}={wanted} must be between half and double the current value {now}"
        return None


def _about(key: str) -> Key | None:
    return BROKER_KEYS.get(key) or RATE_KEYS.get(key)


def _broker_fault(key: str, value: str | None) -> str | None:
    if (about := _about(key)) is None or value is None:  # Kafka stores a broker key that it does not know
        return None
    if about.read_only:
        return f"{key} cannot be updated dynamically"
    return None if about.accepts(value) else f"invalid value for {key}: not of type {about.type}"


def _topic_fault(key: str, value: str | None) -> str | None:
    if value is None:
        return None
    if key not in TOPIC_KEYS:
        return f"unknown topic config name: {key}"
    if key.endswith(".throttled.replicas") and not re.fullmatch(r"\*?|\d+:\d+( *, *\d+:\d+)*", value):
        return f"{key} must be * or a list of partition:broker"
    if not TOPIC_KEYS[key].accepts(value) or (key == MIN_ISR and int(value) < 1):
        return f"invalid value {value} for {key}"
    return None


@lru_cache(maxsize=1024)
def _named(leaders: str, followers: str, partition: int, leader: int, follower: int) -> tuple[tuple[Side, int], ...]:
    ends: list[tuple[Side, int, str]] = [("leader", leader, leaders), ("follower", follower, followers)]
    return tuple((side, b) for side, b, listed in ends if listed == "*" or f"{partition}:{b}" in _entries(listed))


@lru_cache(maxsize=1024)
def _topic(name: str) -> Resource:
    return Resource("topic", name)


@lru_cache(maxsize=1024)
def _entries(listed: str) -> frozenset[str]:
    return frozenset(entry.strip() for entry in listed.split(","))
