"""Kafka's own leader rebalancing: `auto.leader.rebalance.enable`."""

from rackwise.cluster.simulated.cluster import SimulatedCluster
from rackwise.model.snapshot import PartitionId


def rebalance_leaders(cluster: SimulatedCluster, every: float) -> None:
    """From now on, elect each partition's first replica at this interval, if it is in sync.

    As in Kafka, a partition that is moving is not passed over: its first replica is then the first of its target.
    """
    doubtful = {partition.id for partition in cluster.truth().partitions}

    def imbalanced(pid: PartitionId) -> bool:
        partition = cluster.partition(pid)
        return partition is not None and partition.leader != partition.replicas[0]

    def check() -> None:
        doubtful.difference_update([pid for pid in doubtful if not imbalanced(pid)])
        cluster.admin.elect(sorted(doubtful))
        cluster.clock.after(every, check)

    cluster.on_change(doubtful.update)
    cluster.clock.after(every, check)
