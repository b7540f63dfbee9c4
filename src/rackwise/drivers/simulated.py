"""The driver of a rehearsal: it restarts nodes of the simulated cluster, and runs no outside command."""

from collections.abc import Mapping

from rackwise.cluster.simulated import SimulatedCluster
from rackwise.model.action import NodeAction
from rackwise.model.admin import Rejection
from rackwise.model.nodes import Follow, NodeReport, Restart
from rackwise.model.release import Release
from rackwise.model.snapshot import Snapshot


class SimulatedDriver:
    def __init__(
        self,
        cluster: SimulatedCluster,
        files: Mapping[int, Mapping[str, str | None]] | None = None,
        release: Release | None = None,
    ) -> None:
        """`files` is what each node's properties gain before it restarts, and `release` what it then runs."""
        self._release = release
        self._nodes, self._files, self._followed = cluster.nodes, files or {}, tuple[int, ...]()

    def observe(self, snapshot: Snapshot | None) -> Mapping[int, NodeReport]:
        return {node: NodeReport(identity=str(self._nodes.starts(node))) for node in self._followed}

    def perform(self, action: NodeAction) -> Mapping[int, Rejection]:
        if isinstance(action, Follow):
            self._followed = action.nodes
        if not isinstance(action, Restart):
            return {}
        for node in action.nodes:
            if edits := self._files.get(node):
                self._nodes.edit_properties(node, {key: value for key, value in edits.items() if value is not None})
            if self._release:
                self._nodes.install(node, self._release)
            self._nodes.restart(node)
        return {}

    def close(self) -> None:
        pass
