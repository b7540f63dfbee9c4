"""What a step function can ask for. The runner carries out a list of actions in order."""

from collections.abc import Mapping

from msgspec import Struct

from rackwise.model.admin import ConfigChanges, Resource, Scope
from rackwise.model.snapshot import PartitionId, Replicas


class Look(Struct, frozen=True):
    """What the next observation holds. Asking for little keeps a step cheap on a large cluster."""

    scope: Scope | None = Scope()  # None for no snapshot
    configs: tuple[Resource, ...] = ()
    keys: tuple[str, ...] | None = None  # of those configs; None for all
    rights: tuple[str, ...] | None = None  # our rights on the cluster and on these topics
    nodes: bool = False  # what the driver knows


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


class NodeAction(Action, frozen=True):
    """Something for the driver to do. Its kinds are in `model.nodes`."""


class TakeLease(Action, frozen=True):
    create: bool = False


class DropLease(Action, frozen=True):
    pass


class Record(Action, frozen=True):
    """Put a document in the journal, or remove it. It is on disk before the next action starts."""

    name: str
    document: Struct | None


class Event(Action, frozen=True):
    """Something to tell the operator. Each step function has its own kinds, and `report` words them."""


class Notice(Event, frozen=True):
    text: str


class Wait(Action, frozen=True):
    """End the step; observe again after `seconds`, or sooner on a signal."""

    seconds: float
    look: Look


class Finish(Action, frozen=True):
    """End the run. The state holds the outcome."""
