"""What the runner asks of whatever restarts nodes."""

from collections.abc import Mapping
from typing import Protocol

from rackwise.model.action import NodeAction
from rackwise.model.admin import Rejection
from rackwise.model.nodes import NodeReport
from rackwise.model.snapshot import Snapshot


class Driver(Protocol):
    def observe(self, snapshot: Snapshot | None) -> Mapping[int, NodeReport]:
        """Report on the nodes. `snapshot` is the previous one: the next is taken after this call, so it is newer."""

    def perform(self, action: NodeAction) -> Mapping[int, Rejection]:
        """Start the action, and return the nodes for which it could not be started."""

    def close(self) -> None: ...
