from rackwise.cluster.simulated import SimulatedCluster
from rackwise.control.apply.window import line_up
from rackwise.model.moves import Move, Progress
from rackwise.model.snapshot import PartitionId
from tests.support.clusters import snapshot
from tests.support.runs import Operator, plan_of


def test_a_leader_sends_one_copy_for_each_new_replica():
    _, queue = line_up([Move(PartitionId("t", 0), (1,), (1, 2, 3), size=10, source=1)], [0])
    assert queue.left == {1: 20, 2: 10, 3: 10}


def test_progress_counts_a_move_from_when_it_is_sent():
    operator = Operator(SimulatedCluster(snapshot("ab", {"t": [(1,)]}, min_isr=1, size=10**9)))
    operator.apply(plan_of({"t-0": (2,)}))
    under_way = [event for event in operator.events if isinstance(event, Progress) and 0 < event.copied < event.bytes]
    assert {event.moving for event in under_way} == {1}
