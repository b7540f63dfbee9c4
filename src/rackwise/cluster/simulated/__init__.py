"""A cluster in memory, on a virtual clock, for rehearsals and tests.

The contract tests hold it to what real brokers do. Letting time pass costs in proportion to the replicas that are
copying and the partitions that have producers; a snapshot costs in proportion to its scope.
"""

from rackwise.cluster.simulated.cluster import SimulatedCluster
from rackwise.cluster.simulated.faults import Faults
from rackwise.cluster.simulated.state import Physics

__all__ = ["Faults", "Physics", "SimulatedCluster"]
