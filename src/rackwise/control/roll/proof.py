"""Evidence that a node has restarted. That a command returned is none, and neither is a whole ISR."""

from msgspec.structs import replace

from rackwise.control.roll.health import logger_of
from rackwise.control.roll.state import Attempt, Marker
from rackwise.model.nodes import NodeReport
from rackwise.model.observation import Observation
from rackwise.model.snapshot import Snapshot
from rackwise.safety import quorum

# These speak only while a broker starts, so their level is of no consequence.
LOGGERS = (
    "kafka.utils.Log4jControllerRegistration$",
    "kafka.server.KafkaRaftServer",
    "kafka.Kafka$",
    "kafka.server.KafkaConfig",
)


def new_marker(node: int, seen: Observation) -> Marker | None:
    levels = seen.configs.get(logger_of(node), {})
    for logger in LOGGERS:
        if logger in levels and (level := levels[logger].value):
            return Marker(logger, "ERROR" if level == "WARN" else "WARN", level)
    return None


def marked(attempt: Attempt, seen: Observation) -> bool | None:
    """Whether the node shows our marker; None if it has none or does not answer."""
    levels = seen.configs.get(logger_of(attempt.node))
    if attempt.marker is None or levels is None:
        return None
    return attempt.marker.logger in levels and levels[attempt.marker.logger].value == attempt.marker.level


def weighed(attempt: Attempt, seen: Observation) -> Attempt:
    """While our marker may still be on a node, neither its absence nor a new identity is proof alone."""
    node, snapshot, report = attempt.node, seen.snapshot, seen.nodes.get(attempt.node, NodeReport())
    marker = marked(attempt, seen)
    absent = snapshot is not None and report.port_closed is None and _absent(node, snapshot)
    gone = marker is not True and bool(attempt.seen_gone or report.port_closed or (absent and attempt.seen_there))
    attempt = replace(
        attempt, seen_gone=gone, seen_there=attempt.seen_there or bool(snapshot and there(node, snapshot))
    )
    renewed = None not in (attempt.identity, report.identity) and report.identity != attempt.identity
    if attempt.marker is not None:
        proved = marker is False or (renewed and (gone or bool(report.stuck)))
    else:
        proved = renewed or (gone and (attempt.identity is None or bool(report.port_closed)))
    return replace(attempt, stage="proved") if proved else attempt


def there(node: int, snapshot: Snapshot) -> bool:
    return node not in snapshot.down if node in snapshot.broker else node in quorum.caught_up(snapshot)


def _absent(node: int, snapshot: Snapshot) -> bool:
    if node in snapshot.broker or snapshot.quorum is None or node not in quorum.voters(snapshot):
        return not there(node, snapshot)
    # A new leader knows of no fetch by anyone at first, which says nothing of who is there.
    return quorum.caught_up_at(snapshot.quorum, node) is not None and not there(node, snapshot)


def unchanged(attempt: Attempt, seen: Observation) -> bool:
    """Whether the node is shown to be the same process as before."""
    identity = seen.nodes.get(attempt.node, NodeReport()).identity
    return marked(attempt, seen) is True or (attempt.identity is not None and identity == attempt.identity)


def stamped(attempt: Attempt, snapshot: Snapshot) -> Attempt:
    if attempt.proved_ms is not None or snapshot.quorum is None:
        return attempt
    return replace(attempt, proved_ms=quorum.caught_up_at(snapshot.quorum, snapshot.quorum.leader))


def voting_again(attempt: Attempt, snapshot: Snapshot) -> bool:
    """A voter that died a moment ago still counts as caught up, so it must have fetched since the proof."""
    if snapshot.quorum is None or attempt.node not in quorum.voters(snapshot):
        return True
    fetched = quorum.caught_up_at(snapshot.quorum, attempt.node)
    return attempt.proved_ms is not None and fetched is not None and fetched > attempt.proved_ms
