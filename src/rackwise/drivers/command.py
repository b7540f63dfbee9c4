"""Restart a node by calling something: the operator's command, or the sandbox."""

import socket
import threading
import time
from collections.abc import Callable, Mapping

from rackwise.drivers.jobs import Jobs
from rackwise.drivers.places import Places
from rackwise.model.action import NodeAction
from rackwise.model.admin import Rejection
from rackwise.model.nodes import NodeReport, Restart
from rackwise.model.snapshot import Snapshot

PROBE_SECONDS = 0.2


class CommandDriver:
    """Runs `restart` for each node, and probes the port of each `watched` node until it closes.

    Kafka does not show that every node has stopped: a dedicated controller stays in its lists, and while a sole broker
    or voter is down there is nobody to ask.
    """

    def __init__(self, restart: Callable[[int], object], places: Places, watched: frozenset[int]) -> None:
        self._restart, self._places, self._watched = restart, places, watched
        self._jobs, self._port_closed = Jobs(), dict[int, bool]()
        self._finished = threading.Event()

    def observe(self, snapshot: Snapshot | None) -> Mapping[int, NodeReport]:
        return {
            n: NodeReport(job=job, port_closed=self._port_closed.get(n)) for n, job in dict(self._jobs.last).items()
        }

    def perform(self, action: NodeAction) -> Mapping[int, Rejection]:
        if not isinstance(action, Restart):
            return {}
        for node in action.nodes:
            self._port_closed.pop(node, None)
            if node in self._watched and self._is_listening(node) is True:
                self._port_closed[node] = False
                threading.Thread(target=self._watch, args=(node,), name=f"port {node}", daemon=True).start()
            self._jobs.start(node, "restart", self._restart)
        return {}

    def close(self) -> None:
        self._finished.set()

    def _watch(self, node: int) -> None:
        while self._is_listening(node) is not False:
            if self._finished.is_set():
                return
            time.sleep(PROBE_SECONDS)
        self._port_closed[node] = True

    def _is_listening(self, node: int) -> bool | None:
        """None if there is no telling. Only a refused connection shows that nothing listens; a timeout does not."""
        host, port, _ = self._places.of(node)
        try:
            if host and port:
                socket.create_connection((host, port), timeout=2).close()
                return True
        except ConnectionRefusedError:
            return False
        except OSError:
            pass
        return None
