"""A session for each call, as each command has its own.

So no call inherits another's stop, lease or view of the record, and one thread may look while another runs.
"""

import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace

from rackwise.cluster.interface import Cluster
from rackwise.model.errors import BadInput, RackwiseError
from rackwise.model.policy import Policy
from rackwise.model.snapshot import Snapshot
from rackwise.operations.findings import Findings
from rackwise.operations.session import Session
from rackwise.operations.source import Source
from rackwise.report.runs import beside


class Sessions:
    """On Kafka they reuse idle connections. In a rehearsal they take turns at one simulated cluster and its journal."""

    def __init__(self, source: Source, policy: Policy | None, given: Snapshot | None, warnings: Sequence[str]) -> None:
        self.source, self.policy, self.warnings = source, policy, tuple(warnings)
        # A rehearsal's snapshot, until something is run. The simulated cluster fills in what that leaves unknown.
        self.untouched = given
        self.running: set[int] = set()  # the threads that are inside `Prepared.run`
        self._given, self._closed = given, False
        self._rehearsal: Session | None = None
        self._idle: list[Cluster] = []
        self._turn, self._guard = threading.RLock(), threading.Lock()

    @contextmanager
    def open(self) -> Iterator[Session]:
        self.require_open()
        with self._on_kafka() if self._given is None else self._rehearsing(self._given) as session:
            yield replace(session, policy=lambda: self.policy, signals=[], rehearsed_from=self._given)

    def require_open(self) -> None:
        if self._closed:
            raise BadInput("This cluster has been closed. Connect again.")

    def close(self) -> None:
        """A connection that is in use is closed when its call ends."""
        with self._guard:
            self._closed, idle, self._idle = True, self._idle, []
        for cluster in idle:
            cluster.close()

    def warnings_beside(self, session: Session, found: Findings, changes: bool) -> list[str]:
        """Of other runs and their leavings, and, if there is to be a change, of the record."""
        others = beside(found, session.cluster.clock.now(), self.source.flags)
        return [*others, *(session.record_notes() if changes else ())]

    @contextmanager
    def _on_kafka(self) -> Iterator[Session]:
        with self._guard:
            idle = self._idle.pop() if self._idle else None
        cluster, sound = idle or self.source.cluster(), False
        try:
            yield self.source.session_on(cluster)
            sound = True
        except RackwiseError:  # anything else, such as a KeyboardInterrupt, may have cut a request in half
            sound = True
            raise
        finally:
            with self._guard:
                if kept := sound and not self._closed:
                    self._idle.append(cluster)
            if not kept:
                cluster.close()

    @contextmanager
    def _rehearsing(self, given: Snapshot) -> Iterator[Session]:
        from rackwise.cluster.simulated import SimulatedCluster

        with self._turn:
            self._rehearsal = self._rehearsal or self.source.session_on(SimulatedCluster(given))
            yield self._rehearsal
