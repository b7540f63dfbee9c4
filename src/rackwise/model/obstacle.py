"""Why some nodes may not stop."""

from typing import Literal

from msgspec import Struct

from rackwise.model.snapshot import PartitionId


class PartitionObstacle(Struct, frozen=True, kw_only=True):
    """A partition that is in the way.

    `in_sync`: too few in-sync replicas would be left. `factor`: the same, and waiting cannot help, since it has no more
    replicas than it needs. `catching_up`: it is short already, and these nodes hold the replicas that would mend it.
    """

    kind: Literal["in_sync", "factor", "catching_up"]
    nodes: tuple[int, ...]  # those of the nodes asked about that it stops
    partition: PartitionId
    left: int  # live in-sync replicas without those nodes
    need: int
    factor: int
    min_isr: int
    out_of_sync: tuple[int, ...] = ()  # brokers whose replica does not count
    down: tuple[int, ...] = ()  # those of them that are down
    failed: tuple[int, ...] = ()  # those of them that are up, and have it on a failed log dir
    leaderless: bool = False
    maybe_live: tuple[int, ...] = ()  # those of `nodes` that count as down, but may be serving
    not_relocated: str | None = None  # sentences that say why `roll --relocate` cannot move it out of the way


class QuorumObstacle(Struct, frozen=True, kw_only=True):
    """`no_leader`, `majority` (too few caught-up voters would be left), or `alone` (in a quorum of one or two)."""

    kind: Literal["no_leader", "majority", "alone"]
    nodes: tuple[int, ...]
    left: int = 0
    need: int = 0
    behind: tuple[int, ...] = ()  # other voters that are down or not caught up
    down: tuple[int, ...] = ()  # those of them that are down


class UnknownObstacle(Struct, frozen=True, kw_only=True):
    """A fact that the rules need and the snapshot lacks. What cannot be read is never taken as safe."""

    kind: Literal["unknown_isr", "unknown_min_isr", "unknown_fetch_timeout", "partial"]
    nodes: tuple[int, ...]
    partition: PartitionId | None = None

    # This kind alone is worded here, since it is also raised as an error.
    @property
    def reason(self) -> str:
        if self.kind == "partial":
            return "the snapshot shows only part of the cluster"
        if self.partition is None:
            return "the quorum's fetch timeout is unknown"
        if self.kind == "unknown_isr":
            return f"the in-sync replicas of {self.partition} are unknown"
        return f"the min ISR of topic {self.partition.topic} is unknown"

    @property
    def remedy(self) -> str:
        if self.kind == "unknown_min_isr":
            return "With a file, supply it with --min-isr N; with a cluster, allow DescribeConfigs on the topic."
        if self.kind == "unknown_fetch_timeout":
            return "Use `rackwise snapshot`, with DescribeConfigs allowed on the cluster."
        return "Use `rackwise snapshot`, or add the output of `kafka-topics --describe` as another --snapshot."


Obstacle = PartitionObstacle | QuorumObstacle | UnknownObstacle


class Blocked(Struct, frozen=True):
    """A node that may not stop now, even alone."""

    node: int
    obstacle: Obstacle  # the one that matters most
    partitions: int  # how many are in the way
