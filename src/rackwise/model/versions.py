"""Who runs what, and how far an upgrade has come."""

from collections.abc import Mapping

from msgspec import Struct

from rackwise.model.release import HIGHEST_LEVEL, METADATA_VERSION, Release, Supported, highest_level, release_with
from rackwise.model.snapshot import Snapshot


class NodeVersion(Struct, frozen=True, kw_only=True):
    id: int
    role: str  # "broker", "controller" or "broker+controller"
    release: Release | None
    features: tuple[Supported, ...]
    down: bool  # only a broker is known to be
    unreachable: str | None  # why a dedicated controller could not be asked

    @property
    def told(self) -> bool:
        return bool(self.release or self.features)

    @property
    def why_unknown(self) -> str | None:
        if self.release:
            return None
        if (level := highest_level(self.features)) is not None:
            return f"its highest {METADATA_VERSION}, {level}, is that of no release that this rackwise knows"
        return "it is down" if self.down else self.unreachable or "it did not tell"


class Versions(Struct, frozen=True, kw_only=True):
    nodes: tuple[NodeVersion, ...]
    levels: Mapping[str, int]  # the finalized ones; empty where they are unknown
    zookeeper: bool

    @property
    def told(self) -> bool:
        return bool(self.levels) or any(node.told for node in self.nodes)

    @property
    def releases(self) -> dict[Release, list[int]]:
        """The nodes on each, the oldest first."""
        known = sorted({node.release for node in self.nodes if node.release})
        return {release: [node.id for node in self.nodes if node.release == release] for release in known}

    @property
    def newest(self) -> Release | None:
        return max(self.releases, default=None)

    @property
    def mixed(self) -> bool:
        return len(self.releases) > 1

    @property
    def finalized_for(self) -> Release | None:
        """The oldest release that can still run at the cluster's metadata.version."""
        return release_with(self.levels[METADATA_VERSION]) if METADATA_VERSION in self.levels else None

    @property
    def unfinalized(self) -> bool | None:
        """Whether some node's release has a higher metadata.version than the cluster runs at, if that is known."""
        if self.newest is None or self.newest not in HIGHEST_LEVEL or METADATA_VERSION not in self.levels:
            return None
        return self.levels[METADATA_VERSION] < HIGHEST_LEVEL[self.newest]


def versions(snapshot: Snapshot) -> Versions:
    """A broker that is retired, empty and down is no longer counted."""
    voters = {voter.id for voter in snapshot.quorum.voters} if snapshot.quorum else set()
    table = snapshot.table
    departed = {
        b
        for b in snapshot.retired & snapshot.down
        if b not in table.broker_index or table.broker_index[b] not in table.replicas
    }
    nodes = (
        NodeVersion(
            id=node,
            role="controller" if node in snapshot.controller else "broker+controller" if node in voters else "broker",
            release=snapshot.release(node),
            features=snapshot.supported(node),
            down=node in snapshot.down,
            unreachable=snapshot.controller[node].unreachable if node in snapshot.controller else None,
        )
        for node in sorted((snapshot.broker.keys() - departed) | voters)
    )
    return Versions(nodes=tuple(nodes), levels=snapshot.levels, zookeeper=snapshot.zookeeper_controller is not None)
