"""Whether the controller quorum outlives an outage. As for a stop, only voters that are caught up are counted on."""

from enum import StrEnum

from msgspec import Struct

from rackwise.model.snapshot import Snapshot
from rackwise.safety import quorum
from rackwise.scenarios.outages import Outage


class QuorumState(StrEnum):
    LIVES = "lives"
    LOST = "lost"
    ALREADY_LOST = "already lost"  # it has no leader now
    UNKNOWN = "unknown"  # the snapshot has no quorum, or it depends on controllers whose rack is unknown


class QuorumFate(Struct, frozen=True):
    state: QuorumState
    lost: tuple[int, ...] = ()  # voters
    left: int | None = None  # caught-up voters
    need: int | None = None

    @property
    def stops_elections(self) -> bool:
        return self.state in (QuorumState.LOST, QuorumState.ALREADY_LOST)


def quorum_fate(snapshot: Snapshot, outage: Outage) -> QuorumFate:
    voters = quorum.voters(snapshot)
    if snapshot.quorum is None or not voters:
        return QuorumFate(QuorumState.UNKNOWN)
    lost, left, need = voters & outage.nodes, quorum.caught_up(snapshot) - outage.nodes, len(voters) // 2 + 1
    if snapshot.quorum.leader not in voters:
        state = QuorumState.ALREADY_LOST
    elif lost and len(left) < need:
        state = QuorumState.LOST
    elif outage.unplaced and len(left - outage.unplaced) < need:
        state = QuorumState.UNKNOWN
    else:
        state = QuorumState.LIVES
    counted = None if snapshot.quorum.fetch_timeout_ms is None else len(left)
    return QuorumFate(state, tuple(sorted(lost)), counted, need)
