"""What `rackwise ok-to-stop --json` prints."""

from collections.abc import Iterable, Sequence

from msgspec import Struct

from rackwise.model import obstacle as model
from rackwise.report.stopping import reason


class PartitionObstacle(Struct, frozen=True, kw_only=True, gc=False):
    kind: str
    nodes: tuple[int, ...]
    left: int
    need: int
    factor: int
    min_isr: int
    out_of_sync: tuple[int, ...]
    down: tuple[int, ...]
    failed: tuple[int, ...]
    leaderless: bool
    maybe_live: tuple[int, ...]
    topic: str
    partition: int
    reason: str


class QuorumObstacle(Struct, frozen=True, kw_only=True):
    kind: str
    nodes: tuple[int, ...]
    left: int
    need: int
    behind: tuple[int, ...]
    down: tuple[int, ...]
    reason: str


class UnknownObstacle(Struct, frozen=True, kw_only=True, omit_defaults=True):
    kind: str
    nodes: tuple[int, ...]
    topic: str | None = None  # this and `partition` are left out unless the unknown fact is about a partition
    partition: int | None = None
    reason: str


class OkToStop(Struct, frozen=True, kw_only=True):
    ok: bool
    nodes: list[int]
    obstacles: list[PartitionObstacle | QuorumObstacle | UnknownObstacle]
    warnings: list[str]
    down: list[int]  # brokers
    unavailable: list[str]  # the topics whose writes --accept-unavailable lets fail


def ok_to_stop_document(
    nodes: Iterable[int],
    obstacles: Sequence[model.Obstacle],
    warnings: Iterable[str],
    down: Iterable[int],
    unavailable: Iterable[str],
) -> OkToStop:
    return OkToStop(
        ok=not obstacles,
        nodes=sorted(nodes),
        obstacles=[_obstacle(obstacle) for obstacle in obstacles],
        warnings=list(warnings),
        down=list(down),
        unavailable=list(unavailable),
    )


def _obstacle(obstacle: model.Obstacle) -> PartitionObstacle | QuorumObstacle | UnknownObstacle:
    if isinstance(obstacle, model.PartitionObstacle):
        return PartitionObstacle(
            kind=obstacle.kind,
            nodes=obstacle.nodes,
            left=obstacle.left,
            need=obstacle.need,
            factor=obstacle.factor,
            min_isr=obstacle.min_isr,
            out_of_sync=obstacle.out_of_sync,
            down=obstacle.down,
            failed=obstacle.failed,
            leaderless=obstacle.leaderless,
            maybe_live=obstacle.maybe_live,
            topic=obstacle.partition.topic,
            partition=obstacle.partition.partition,
            reason=reason(obstacle),
        )
    if isinstance(obstacle, model.QuorumObstacle):
        return QuorumObstacle(
            kind=obstacle.kind,
            nodes=obstacle.nodes,
            left=obstacle.left,
            need=obstacle.need,
            behind=obstacle.behind,
            down=obstacle.down,
            reason=reason(obstacle),
        )
    topic, number = obstacle.partition or (None, None)
    return UnknownObstacle(
        kind=obstacle.kind, nodes=obstacle.nodes, topic=topic, partition=number, reason=reason(obstacle)
    )
