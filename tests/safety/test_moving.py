import pytest

from rackwise.model.capacity import capacities
from rackwise.model.snapshot import LogDir, Partition
from rackwise.safety import moving


@pytest.mark.parametrize(
    ("replicas", "isr", "target", "min_isr", "absent", "why"),
    [
        ((1, 2, 3), (1, 2, 3), (1, 2, 4), 3, (), None),
        ((1, 2, 3), (1, 3), (1, 2, 4), 2, (), None),
        ((1, 2, 3), (1, 3), (1, 2, 4), 3, (), "it could finish with 2 in sync, and needs 3"),
        ((1, 2, 3), (1, 2, 3), (1, 2), 2, (), None),
        ((1, 2, 3), (1, 2, 3), (1, 2), 2, (2,), "it could finish with 1 in sync, and needs 2"),
        (
            (1, 2, 3),
            (1, 2, 3),
            (1,),
            2,
            (),
            "it would end with 1 replica, fewer than its min ISR of 2; lower that first",
        ),
        ((1, 2, 3), (1, 3), (1, 2, 4), 2, (2,), "it would wait for its replica on broker 2, which is down"),
        ((1, 2, 3), (1, 3), (1, 3, 4), 2, (2,), None),
        ((1,), (1,), (2,), 2, (), None),
        ((1,), (1,), (2,), 1, (1,), "it has no live in-sync replica to copy from"),
        ((1, 2), (), (2, 1), None, (1, 2), None),
        ((1, 2), (1, 2), (1, 3), None, (), "its min ISR or its in-sync replicas are unknown"),
        ((1, 2), None, (1, 3), 1, (), "its min ISR or its in-sync replicas are unknown"),
    ],
)
def test_whether_a_move_may_start(replicas, isr, target, min_isr, absent, why):
    obstacle = moving.unsafe_start(Partition("t", 0, replicas, isr), target, min_isr, absent)
    assert (obstacle and str(obstacle)) == why


@pytest.mark.parametrize(
    ("isr", "min_isr", "safe"),
    [
        ((1, 2), 2, True),
        ((1, 2, 4), 2, True),
        ((1, 4), 2, False),
        ((1,), 2, True),
        ((4,), 1, False),
        ((), 1, False),
        ((1, 2), None, False),
        (None, 1, False),
    ],
)
def test_whether_a_move_may_be_cancelled(isr, min_isr, safe):
    partition = Partition("t", 0, (4, 5, 1, 2, 3), isr, adding=(4, 5), removing=(2, 3))
    assert (moving.unsafe_cancel(partition, min_isr, ()) is None) == safe


def test_a_file_system_is_counted_once_unless_a_peer_shows_that_there_are_two():
    def dirs(*free):
        return [LogDir(f"/d{n}", 10**12, each) for n, each in enumerate(free)]

    assert capacities({1: dirs(10**11, 10**11 + 5)}) == {1: (10**12, 10**11)}
    assert capacities({1: dirs(10**12, 10**12), 2: dirs(10**11, 10**10)}) == {
        1: (2 * 10**12, 2 * 10**12),
        2: (2 * 10**12, 11 * 10**10),
    }
    assert capacities({1: [LogDir("/d")], 2: [*dirs(5), LogDir("/dead", failed=True)]}) == {2: (10**12, 5)}
