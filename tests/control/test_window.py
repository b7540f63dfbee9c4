import pytest

from rackwise.cluster.simulated import SimulatedCluster
from rackwise.control.apply.window import line_up
from rackwise.model.moves import Copy, Move, Progress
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


@pytest.mark.parametrize(
    ("limits", "partitions_at_once"),
    [({"per_broker": 5}, 2), ({"per_broker": 1}, 1), ({"per_broker": 9, "at_once": 7}, 3), ({"at_once": 1}, 1)],
)
def test_limits_count_copies_and_a_move_with_too_many_goes_alone(limits, partitions_at_once):
    operator = Operator(SimulatedCluster(snapshot("abc", {"t": [(1,)] * 6}, min_isr=1, size=10**9)))
    assert operator.apply(plan_of({f"t-{n}": (1, 2, 3) for n in range(6)}), **limits).ran.halt is None
    assert max(event.moving for event in operator.events if isinstance(event, Progress)) == partitions_at_once


def test_a_move_is_made_of_copies():
    pid = PartitionId("t", 0)
    move = Move(pid, (1, 2), (1, 3), size=10, source=2, log_dirs=("/b", "any"), between_dirs=(1,))
    assert move.copies == [Copy(pid, 2, 3, "any", 10), Copy(pid, 1, 1, "/b", 10)]
