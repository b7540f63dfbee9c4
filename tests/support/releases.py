"""Snapshots whose nodes have releases."""

from msgspec.structs import replace

from rackwise.model.release import METADATA_VERSION, Finalized
from rackwise.model.snapshot import Quorum, Voter


def running(snapshot, release, level, others=None):
    """With controllers 101-103, at this metadata.version. Every node runs `release`, but for those in `others`."""
    others = others or {}
    voters = tuple(Voter(node, 10**6, release=others.get(node, release)) for node in (101, 102, 103))
    return replace(
        snapshot,
        brokers=tuple(replace(broker, release=others.get(broker.id, release)) for broker in snapshot.brokers),
        quorum=Quorum(101, 2000, voters),
        finalized=(Finalized(METADATA_VERSION, level),),
    )
