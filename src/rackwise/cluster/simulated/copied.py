"""What the copies in a simulated cluster have sent."""

from dataclasses import replace

from rackwise.cluster.simulated.cluster import SimulatedCluster
from rackwise.cluster.simulated.replication import Copied


def copied(cluster: SimulatedCluster) -> Copied:
    """The count so far, which does not change afterwards."""
    return replace(cluster._replication.copied)
