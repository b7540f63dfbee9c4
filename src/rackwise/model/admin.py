"""The values that cross the cluster interface, beside the snapshot."""

from collections.abc import Mapping
from enum import StrEnum
from typing import Literal, NamedTuple

from msgspec import Struct


class Resource(NamedTuple):
    """Something that has configs. A broker's name is its id; the name "" is the default for all brokers."""

    kind: Literal["topic", "broker", "broker_logger"]
    name: str


EVERY_BROKER = Resource("broker", "")


class Origin(StrEnum):
    """Where a config's value comes from, strongest first."""

    TOPIC = "topic"
    DYNAMIC_BROKER = "dynamic_broker"
    DYNAMIC_DEFAULT = "dynamic_default"
    LOGGER = "logger"
    STATIC = "static"
    DEFAULT = "default"


class Synonym(Struct, frozen=True):
    key: str
    value: str | None
    origin: Origin


class Setting(Struct, frozen=True):
    value: str | None  # None when unset or sensitive
    origin: Origin
    read_only: bool = False
    sensitive: bool = False
    type: str | None = None  # "int", "list", "boolean" and so on
    synonyms: tuple[Synonym, ...] = ()  # every value that applies, strongest first


Configs = Mapping[Resource, Mapping[str, Setting]]
ConfigChanges = Mapping[Resource, Mapping[str, str | None]]  # None deletes the override
TOPIC_NAME = r"(?!\.\.?$)[a-zA-Z0-9._-]{1,249}"
MIN_ISR = "min.insync.replicas"
CORDONED = "cordoned.log.dirs"  # a broker's, from Kafka 4.3: paths, or * for all
LIFT_IN_TIME = "Lift it before its broker starts without that dir, or the broker will ignore its dynamic configs."
LONGEST_CONFIG = 32_767  # bytes in a value; a broker answers a longer one by dropping the connection


class Cause(StrEnum):
    MISSING = "missing"  # no such topic, partition or replica
    EXISTS = "exists"
    INVALID = "invalid"  # Kafka will never take this assignment or value
    POLICY = "policy"  # a plugin on the controller said no
    DENIED = "denied"
    NOT_MOVING = "not_moving"
    UNAVAILABLE = "unavailable"  # the broker is down, or the preferred leader is not in sync
    RETRY = "retry"  # a passing fault; the change may or may not have been made


class Rejection(Struct, frozen=True):
    """Why one part of a request was not carried out. The other parts may have been."""

    cause: Cause
    message: str

    @property
    def final(self) -> bool:
        """Asking again would get the same answer."""
        return self.cause in (Cause.INVALID, Cause.POLICY, Cause.DENIED)


class Rights(Struct, frozen=True):
    """The operations, as ACLs name them ("Alter", "AlterConfigs"), that we may use. None where Kafka does not say."""

    cluster: frozenset[str] | None
    topics: Mapping[str, frozenset[str] | None]


class Lease(Struct, frozen=True):
    """Our standing with the one lease that a cluster gives to whoever changes it."""

    state: Literal["unasked", "pending", "held", "taken", "unavailable"] = "unasked"
    detail: str = ""  # who holds it when it is taken; why it cannot be had when it is unavailable


class Scope(Struct, frozen=True):
    """How much of a cluster a snapshot covers. Brokers are always all there."""

    topics: frozenset[str] | None = None  # None for all; one that does not exist is left out
    sizes: bool = True  # partition sizes, log dirs, disks and cordons
    quorum: bool = True
    metadata_logs: bool = False  # where each broker keeps its own; this costs one more request to each
    versions: bool = False  # releases and feature levels, at the same cost; with `quorum`, of the controllers too
    topic_configs: bool = True  # without them a snapshot has no `topics`, so no min ISR, and nothing in it may stop


def same_value(setting: Setting | None, wanted: str | None) -> bool:
    """Whether a config has this value, as Kafka would read it."""
    if setting is None or setting.value is None or wanted is None:
        return (setting.value if setting else None) == wanted
    return _canonical(setting.value, setting.type) == _canonical(wanted, setting.type)


def _canonical(value: str, kind: str | None) -> object:
    try:
        if kind in ("int", "short", "long", "double"):
            return float(value) if kind == "double" else int(value)
    except ValueError:
        return value
    if kind == "list":
        return [entry.strip() for entry in value.split(",") if entry.strip()]
    return value.strip().lower() if kind == "boolean" else value.strip()
