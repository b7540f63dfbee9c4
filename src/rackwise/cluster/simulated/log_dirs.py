"""Copies between the log dirs of one broker.

A request makes a future replica, which outlasts a restart. The broker copies to one at a time, as fast as its disks and
its throttle allow, and one that has caught up takes the replica's place. For a replica that the broker does not have
yet, the request is a wish that is kept in memory only.
"""

from collections.abc import Iterator

from rackwise.cluster.simulated.configs import ConfigStore
from rackwise.cluster.simulated.state import Node, State
from rackwise.model.admin import Cause, Rejection
from rackwise.model.snapshot import PartitionId

SHORTEST_SECONDS = 0.05  # of a copy
STORAGE_ERROR = Rejection(Cause.INVALID, "a log dir has failed")


def alter_log_dir(state: State, pid: PartitionId, node: Node, path: str) -> Rejection | None:
    """Naming another dir than that of a future replica ends that copy."""
    if path not in node.dirs:
        return Rejection(Cause.INVALID, f"broker {node.id} has no log dir {path}")
    if node.dirs[path].failed:
        return STORAGE_ERROR
    if node.dirs[path].cordoned:  # even if the replica is there already
        return Rejection(Cause.INVALID, f"log dir {path} is cordoned")
    if pid not in state.hosted[node.id]:
        node.wished[pid] = path
        return Rejection(Cause.MISSING, f"broker {node.id} has no replica of {pid}")
    if node.id in state[pid].offline:
        return STORAGE_ERROR
    if pid in node.future and node.future[pid].path != path:
        node.drop_future(pid)
    if pid in node.future:
        return None
    if state.log_dir(pid, node.id) == path:
        state.place(pid, node.id, path)  # the snapshot may not have told
    elif any(log_dir.failed for log_dir in node.dirs.values()):  # whichever it is, no future replica can be made
        return STORAGE_ERROR
    else:
        node.begin_future(pid, path)
    return None


class LocalCopies:
    def __init__(self, state: State, configs: ConfigStore) -> None:
        self._state, self._configs = state, configs

    def within(self, seconds: float) -> float:
        """How many of these seconds may pass before some copy could end."""
        for node, pid, rate in self._running():
            if (gain := rate - self._state.inflow.get(pid, 0)) > 0:
                backlog = self._state.held(pid, node.id) - node.future[pid].held
                seconds = min(seconds, max(SHORTEST_SECONDS, backlog / gain))
        return seconds

    def flow(self, seconds: float) -> None:
        state = self._state
        for node, pid, rate in self._running():
            future, whole = node.future[pid], state.held(pid, node.id)
            amount = min(rate * seconds, whole - future.held)
            future.held += amount
            node.write(future.path, amount)
            if future.held >= whole - 0.5:
                node.drop_future(pid)
                state.write(pid, node.id, -whole)
                state.place(pid, node.id, future.path)
                state.write(pid, node.id, whole)
                state.changed.add(pid)
                state.touch()

    def _running(self) -> Iterator[tuple[Node, PartitionId, float]]:
        state = self._state
        for node in state.nodes.values() if state.several_dirs else ():
            readable = (pid for pid in node.future if node.id not in state[pid].offline)
            if node.future and node.phase == "up" and (pid := next(readable, None)):
                rate = min(state.physics.disk_rate, self._configs.disk_throttle(node.id))
                yield node, pid, max(0.0, rate - state.steady.get(pid, 0))
