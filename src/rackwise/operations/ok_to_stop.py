"""`ok-to-stop`: may these nodes be down together now?"""

from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass

from rackwise.cluster.interface import Cluster
from rackwise.model.admin import Scope
from rackwise.model.errors import BadInput, Unfinished, Unreachable
from rackwise.model.obstacle import Obstacle, UnknownObstacle
from rackwise.model.snapshot import Snapshot
from rackwise.safety import stopping

POLL_SECONDS = 1.0


@dataclass(frozen=True)
class Question:
    nodes: Collection[int]
    force_nodes: Collection[int] = ()
    accept_unavailable: tuple[str, ...] = ()

    def obstacles(self, snapshot: Snapshot, from_files: bool) -> list[Obstacle]:
        found = stopping.ok_to_stop(
            snapshot, self.nodes, force_nodes=self.force_nodes, accept_unavailable=self.accept_unavailable
        )
        require_known(snapshot, found, from_files)
        return found

    def unavailable(self, snapshot: Snapshot) -> list[str]:
        """The topics whose writes are allowed to fail."""
        if not self.accept_unavailable:
            return []
        return stopping.StopRules(snapshot, (), self.accept_unavailable).unavailable(self.nodes)

    def ask(
        self, cluster: Cluster, seconds: float, waiting: Callable[[Obstacle], None]
    ) -> tuple[Snapshot, list[Obstacle]]:
        """Until the answer is yes or the time is up. `waiting` is told of the first no."""
        clock = cluster.clock
        deadline, told = clock.now() + seconds, False
        while True:
            try:
                obstacles = self.obstacles(snapshot := cluster.snapshot(Scope()), from_files=False)
                if not obstacles or clock.now() >= deadline:
                    return snapshot, obstacles
                if not told:
                    waiting(obstacles[0])
                told = True
            except Unreachable:
                if clock.now() >= deadline:
                    raise
            clock.sleep(POLL_SECONDS)


def require_known(snapshot: Snapshot, obstacles: Iterable[Obstacle], from_files: bool) -> None:
    """What cannot be read is never taken as safe. A file can be mended; a cluster did not tell."""
    for obstacle in obstacles:
        if isinstance(obstacle, UnknownObstacle):
            raise (BadInput if from_files else Unfinished)(f"Cannot tell: {obstacle.reason}. {obstacle.remedy}")
    if not from_files and snapshot.quorum is None and snapshot.zookeeper_controller is None:
        raise Unfinished(f"Cannot tell which nodes are controllers. {' '.join(snapshot.unknown)}")
