"""Who leads a partition while it moves: on Kafka, and on the simulation."""

from rackwise.control.throttles import FOLLOWER_LIST
from rackwise.model.admin import Resource


def test_a_replica_that_is_leaving_can_be_put_first_and_elected_without_losing_the_copy(stage):
    """KRaft then goes on removing it, though the new target names it."""
    pid = stage.topic((2, 1, 3), size=4_000_000)
    stage.hold_back(pid, 4)
    assert stage.cluster.reassign({pid: (4, 2, 3)}) == {}
    before = stage.partition_when(pid, lambda p: p.moving and p.sizes[0] is not None)
    assert (before.replicas, before.leader) == ((4, 2, 3, 1), 2)

    assert stage.cluster.reassign({pid: (1, 4, 2, 3)}) == {}
    assert stage.cluster.elect([pid]) == {}
    after = stage.partition_when(pid, lambda p: p.leader == 1 and p.replicas == (1, 4, 2, 3) and p.sizes[1] is not None)
    assert (after.adding, after.removing) == ((4,), () if stage.zookeeper else (1,))
    assert after.sizes[1] >= before.sizes[0]

    assert stage.cluster.alter_configs({Resource("topic", pid.topic): {FOLLOWER_LIST: None}}) == {}
    ended = stage.partition_when(pid, lambda p: not p.moving and p.replicas[0] == p.leader and 4 in p.isr)
    assert ended.replicas == ((1, 4, 2, 3) if stage.zookeeper else (4, 2, 3))
