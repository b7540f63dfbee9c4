"""What passes between a step function and the driver that restarts nodes."""

from msgspec import Struct

from rackwise.model.action import NodeAction


class Restart(NodeAction, frozen=True):
    nodes: tuple[int, ...]


class NodeReport(Struct, frozen=True):
    """What a driver knows of one node, beyond what Kafka says."""

    identity: str | None = None  # changes with each restart
