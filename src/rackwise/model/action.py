"""What an operation can ask for. The session carries out a list of actions in order."""

from collections.abc import Mapping

from msgspec import Struct

from rackwise.model.admin import ConfigChanges, Resource, Scope
from rackwise.model.snapshot import PartitionId, Replicas


class Look(Struct, frozen=True):
    """What the next observation holds. Asking for little keeps a step cheap on a large cluster."""

    scope: Scope | None = Scope()  # None for no snapshot
    configs: tuple[Resource, ...] = ()
    keys: tuple[str, ...] | None = None  # of those configs; None for all
    nodes: bool = False  # what the driver knows
    fetching: frozenset[int] = frozenset()  # the brokers to ask `Cluster.fetching` about
    ledger: bool = False  # as the journal has it, for a stage that takes it over from another


class Action(Struct, frozen=True):
    pass


class Reassign(Action, frozen=True):
    targets: Mapping[PartitionId, Replicas | None]  # None cancels


class Elect(Action, frozen=True):
    partitions: tuple[PartitionId, ...]


class MoveLogDirs(Action, frozen=True):
    dirs: Mapping[tuple[PartitionId, int], str]  # by partition and broker


class AlterConfigs(Action, frozen=True):
    changes: ConfigChanges
    validate_only: bool = False
    needs_record: bool = False  # it lowers a min ISR, so it is not sent while the cluster's record is behind


class AlterStoppedBroker(Action, frozen=True):
    broker: int
    values: Mapping[str, str | None]


class UpdateFeatures(Action, frozen=True):
    levels: Mapping[str, int]  # to be raised


class Unregister(Action, frozen=True):
    broker: int


class AddPartitions(Action, frozen=True):
    """To a topic that has none, this creates it."""

    topic: str
    existing: int
    assignment: tuple[Replicas, ...]
    configs: Mapping[str, str] = {}


class NodeAction(Action, frozen=True):
    """Something for the driver to do. Its kinds are in `model.nodes`."""


class Record(Action, frozen=True):
    """Put a document in the journal, or remove it. It is stored before the next action starts."""

    name: str
    document: Struct | None


class Event(Action, frozen=True):
    """Something to tell the operator. Each operation has its own kinds, and `report` words them."""


class Notice(Event, frozen=True):
    text: str
