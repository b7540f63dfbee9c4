"""Evidence that a node has restarted. That a command returned is none, and neither is a whole ISR.

Before a node is asked to restart, we change the level of one of its loggers. While that marker is intact, the node is
the same process, whatever else was seen. Its loss shows less, since a reload of log4j erases it too. So proof takes
a second sign: the node was seen to go, its identity changed, or it lost the partitions that it led. The last is still
there to be seen by a roll that was not running when the broker stopped. A dedicated controller has a marker only if it
can be asked directly, and a broker that has handed over its leaders has none to lose.
"""

import numpy as np
from msgspec.structs import replace

from rackwise.control.roll.health import logger_of
from rackwise.control.roll.state import Attempt, Marker, Phase
from rackwise.control.sequence import digest
from rackwise.model.nodes import NodeReport
from rackwise.model.observation import Observation
from rackwise.model.snapshot import PartitionId, Snapshot
from rackwise.safety import quorum

# These speak only while a broker starts, so their level is of no consequence.
LOGGERS = (
    "kafka.utils.Log4jControllerRegistration$",
    "kafka.server.KafkaRaftServer",
    "kafka.Kafka$",
    "kafka.server.KafkaConfig",
)
ANCESTORS = ("root", "kafka", "kafka.server", "kafka.utils")  # from which they inherit a level
LEVELS = ("WARN", "ERROR", "FATAL", "INFO", "DEBUG", "TRACE")
MOST_LED = 8  # partitions that are remembered for each broker


def new_marker(node: int, seen: Observation) -> Marker | None:
    levels = seen.configs.get(logger_of(node), {})
    for logger in LOGGERS:
        if logger in levels and (original := levels[logger].value):
            taken = {original, *_inheritable(node, seen)}
            return Marker(logger, next(level for level in LEVELS if level not in taken), original)
    return None


def _inheritable(node: int, seen: Observation) -> set[str | None]:
    levels = seen.configs.get(logger_of(node), {})
    return {levels[logger].value for logger in ANCESTORS if logger in levels}


def marked(attempt: Attempt, seen: Observation) -> bool | None:
    """Whether the node shows our marker; None if it has none or does not answer."""
    levels = seen.configs.get(logger_of(attempt.node))
    if attempt.marker is None or levels is None:
        return None
    return attempt.marker.logger in levels and levels[attempt.marker.logger].value == attempt.marker.level


def intact(attempt: Attempt, seen: Observation) -> bool | None:
    """As `marked`, but a level that the logger could have inherited from a new configuration is not ours."""
    if attempt.marker and attempt.marker.level in _inheritable(attempt.node, seen):
        return False
    return marked(attempt, seen)


def led_by(node: int, snapshot: Snapshot) -> tuple[PartitionId, ...]:
    """Some of the partitions that it leads as their preferred leader, and so gives up only when it leaves."""
    table = snapshot.table
    preferred = table.replicas[:, 0]
    led = (table.brokers[preferred] == node) & (table.leader == preferred) & ~table.moving
    return tuple(table.row(n).id for n in np.flatnonzero(led)[:MOST_LED].tolist())


def weighed(attempt: Attempt, seen: Observation) -> Attempt:
    node, snapshot, report = attempt.node, seen.snapshot, seen.nodes.get(attempt.node, NodeReport())
    marker, renewed = intact(attempt, seen), _renewed(attempt, seen)
    gone = marker is not True and (attempt.seen_gone or _seen_to_go(attempt, seen))
    deposed = snapshot is not None and _deposed(attempt, snapshot)
    if attempt.marker is None:
        proved = (
            bool(renewed) or (gone and bool(report.port_closed)) or ((gone or deposed) and attempt.identity is None)
        )
    elif marker is False:
        proved = bool(renewed) or (gone and bool(report.port_closed)) or ((gone or deposed) and renewed is None)
    else:
        proved = bool(renewed) and (gone or bool(report.stuck))
    return replace(
        attempt.entering(Phase.PROVED) if proved else attempt,
        seen_there=attempt.seen_there or bool(snapshot and there(node, snapshot)),
        seen_gone=gone,
        erased=not proved and (attempt.erased if marker is None else not marker),
        led=_not_yet_lost(attempt, snapshot) if marker and snapshot else attempt.led,
    )


def _renewed(attempt: Attempt, seen: Observation) -> bool | None:
    identity = seen.nodes.get(attempt.node, NodeReport()).identity
    return None if None in (attempt.identity, identity) else attempt.identity not in (identity, kept(identity))


def kept(identity: str | None) -> str | None:
    """A command may print anything, so the journal keeps only a digest. Release 0.1.0 kept the text."""
    return None if identity is None else digest(identity)


def _seen_to_go(attempt: Attempt, seen: Observation) -> bool:
    node, snapshot, report = attempt.node, seen.snapshot, seen.nodes.get(attempt.node, NodeReport())
    if report.port_closed or (attempt.seen_there and report.recovery is not None):
        return True
    if snapshot is None or not attempt.seen_there:
        return False
    if report.port_closed is False and node in quorum.voters(snapshot) and node not in snapshot.broker:
        return False  # a controller that still listens has only fallen behind
    # A broker that is killed and started at once may never leave the lists. Silence counts only if the marker is
    # lost during it.
    silent = attempt.marker is not None and not attempt.erased and logger_of(node) not in seen.configs
    return silent or _absent(node, snapshot)


def _deposed(attempt: Attempt, snapshot: Snapshot) -> bool:
    """A partition that has since been reassigned or deleted says nothing."""
    found = map(snapshot.table.get, attempt.led)
    leaders = [partition.leader for partition in found if partition and partition.replicas[0] == attempt.node]
    return bool(leaders) and attempt.node not in leaders


def _not_yet_lost(attempt: Attempt, snapshot: Snapshot) -> tuple[PartitionId, ...]:
    """For a broker that is still the same process. What it now follows in sync, it lost without a restart."""
    found = map(snapshot.table.get, attempt.led)
    return tuple(p.id for p in found if p and (p.leader == attempt.node or attempt.node not in (p.isr or ())))


def there(node: int, snapshot: Snapshot) -> bool:
    return node not in snapshot.down if node in snapshot.broker else node in quorum.caught_up(snapshot)


def _absent(node: int, snapshot: Snapshot) -> bool:
    if node in snapshot.broker or snapshot.quorum is None or node not in quorum.voters(snapshot):
        return not there(node, snapshot)
    # A new leader knows of no fetch by anyone at first, which says nothing of who is there.
    return quorum.caught_up_at(snapshot.quorum, node) is not None and not there(node, snapshot)


def unchanged(attempt: Attempt, seen: Observation) -> bool:
    """Whether the node is shown to be the same process as before."""
    if intact(attempt, seen):
        return True
    return _renewed(attempt, seen) is False and not (seen.snapshot and _deposed(attempt, seen.snapshot))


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
