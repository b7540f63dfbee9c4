"""How each node is, from what Kafka says, whether the node itself answers, and what the driver knows."""

from collections.abc import Mapping
from typing import Literal, NamedTuple

import numpy as np

from rackwise.batching.batches import rollable
from rackwise.model import words
from rackwise.model.admin import Resource
from rackwise.model.nodes import NodeReport
from rackwise.model.observation import Observation
from rackwise.model.record import record_rows
from rackwise.model.snapshot import Snapshot
from rackwise.safety import quorum


class Health(NamedTuple):
    state: Literal[
        "serving",
        "not ready",
        "recovering logs",
        "perhaps recovering logs",
        "catching up",
        "stuck",
        "not yet restarted",
    ]
    detail: str = ""
    left: int | None = None  # how much it still has to do, where that can be told

    def __str__(self) -> str:
        return f"{self.state} ({self.detail})" if self.detail else self.state


def logger_of(node: int) -> Resource:
    return Resource("broker_logger", str(node))


def as_it_is(snapshot: Snapshot, seen: Observation) -> Snapshot:
    """A broker that does not answer for itself is down, whatever the others say."""
    return snapshot.with_down({b for b in snapshot.broker if logger_of(b) not in seen.configs})


def classify(snapshot: Snapshot, nodes: frozenset[int], reports: Mapping[int, NodeReport]) -> dict[int, Health]:
    """For these nodes, and every other that the cluster relies on."""
    table = snapshot.table
    behind = table.present & ~table.in_sync & ~table.adding & ~table.offline
    behind[record_rows(table)] = False  # a roll never waits for the record
    counts = np.bincount(table.replicas[behind], minlength=len(table.brokers))
    lagging = dict(zip(table.broker_index, counts.tolist(), strict=True))
    voters, caught_up = quorum.voters(snapshot), quorum.caught_up(snapshot)

    def health(node: int, report: NodeReport) -> Health:
        if (recovery := report.recovery) is not None:
            amounts = ((recovery.logs, "log"), (recovery.segments, "segment"))
            detail = " and ".join(words.count(n, noun) for n, noun in amounts if n is not None)
            return Health(
                "recovering logs", detail and f"{detail} left", ((recovery.logs or 0) << 32) + (recovery.segments or 0)
            )
        if report.stuck:
            return Health("stuck", report.stuck)
        if node in snapshot.down or (node not in lagging and node not in voters):
            if report.recovery_unknown:
                return Health("perhaps recovering logs", f"it is down, and --state-url gives {report.recovery_unknown}")
            return Health("not ready", "it does not answer")
        if node in voters and node not in caught_up:
            return Health("catching up", "behind the quorum's leader")
        if lagging.get(node):
            return Health("catching up", f"{words.count(lagging[node], 'replica')} out of sync", lagging[node])
        return Health("not ready", "its pod is not ready") if report.ready is False else Health("serving")

    return {node: health(node, reports.get(node, NodeReport())) for node in sorted(rollable(snapshot) | nodes)}
