"""No broker and no single log dir is taken past --max-disk."""

import pytest

from rackwise.model.moves import Move
from rackwise.model.snapshot import Broker, LogDir, Partition, PartitionId, Snapshot
from rackwise.safety.moving import bad_target
from rackwise.safety.room import Place, Room, no_order

T0, T1 = PartitionId("t", 0), PartitionId("t", 1)
ROOMY, TIGHT = LogDir("/roomy", 10_000, 9_000), LogDir("/tight", 1000, 200)  # the second may gain 100 bytes


def cluster(*logs, dirs=(ROOMY, TIGHT), **more):
    """t-0 and t-1 are on broker 1. Broker 2 has a partition in each of the dirs that `logs` names."""
    held = [Partition("held", n, (2,), log_dirs=(path,)) for n, path in enumerate(logs)]
    brokers = Broker(1, alive=True), Broker(2, alive=True, total_bytes=11_000, free_bytes=9_200, log_dirs=dirs)
    return Snapshot(brokers=brokers, partitions=(Partition("t", 0, (1,)), Partition("t", 1, (1,)), *held), **more)


def to_2(size, path=None, pid=T0):
    return Move(pid, (1,), (2,), size, log_dirs=path and (path,))


@pytest.mark.parametrize(
    ("size", "promised", "fits"), [(300, 0, True), (301, 0, False), (200, 100, True), (201, 100, False), (0, 999, True)]
)
def test_a_disk_takes_what_leaves_it_at_the_limit(size, promised, fits):
    brokers = Broker(1), Broker(2, total_bytes=1000, free_bytes=400), Broker(3, total_bytes=1)
    room = Room(Snapshot(brokers=brokers, partitions=()), 90, whole=True)
    room.promise(to_2(promised, pid=T1))
    assert (room.obstacle(Move(T0, (1,), (3, 2), size)) is None) == fits


@pytest.mark.parametrize(
    ("size", "other", "fits"),
    [
        (100, to_2(0, pid=T1), True),
        (101, to_2(0, pid=T1), False),
        (100, to_2(1, "/roomy", T1), True),
        (100, to_2(1, "/tight", T1), False),
        (100, to_2(1, pid=T1), False),  # Kafka may put that one there too
    ],
)
def test_a_named_log_dir_takes_what_leaves_it_at_the_limit(size, other, fits):
    room = Room(cluster(), 90, whole=True)
    room.promise(other)
    why = f"its {size} B would take log dir /tight of broker 2 past --max-disk 90%"
    obstacle = room.obstacle(to_2(size, "/tight"))
    assert (obstacle and str(obstacle)) == (None if fits else why)


@pytest.mark.parametrize(
    ("logs", "could_be_chosen"),
    [
        ((), True),
        (("/roomy",), True),
        (("/roomy", "/tight"), True),
        (("/tight",), False),
        (("/tight", "any"), True),
        (("/tight", "/tight", "any"), False),
    ],
)
def test_kafka_could_choose_any_log_dir_that_has_the_fewest_logs(logs, could_be_chosen):
    why = Room(cluster(*logs), 90, whole=True).obstacle(to_2(101))
    assert ("Kafka could put it in log dir /tight of broker 2" in str(why)) == could_be_chosen


def test_other_moves_may_even_the_counts_before_kafka_chooses():
    room = Room(cluster("/tight"), 90, whole=True)
    room.promise(to_2(0, pid=T1))
    assert room.obstacle(to_2(101))


@pytest.mark.parametrize(("whole", "partial"), [(False, ()), (True, ("It is for one topic.",))])
def test_without_the_whole_cluster_any_log_dir_could_be_chosen(whole, partial):
    room = Room(cluster("/tight", partial=partial), 90, whole)
    assert room.crowded(to_2(101)) == [Place(2, "/tight")] and room.obstacle(to_2(101))
    assert room.obstacle(to_2(100)) is None


@pytest.mark.parametrize("state", ["failed", "cordoned"])
def test_kafka_chooses_no_failed_or_cordoned_log_dir(state):
    unusable = LogDir("/tight", 1000, 200, **{state: True})
    assert Room(cluster(dirs=(ROOMY, unusable)), 90, whole=True).obstacle(to_2(101)) is None
    unusable = LogDir("/roomy", 10_000, 9_000, **{state: True})
    assert Room(cluster("/tight", dirs=(unusable, TIGHT)), 90, whole=True).obstacle(to_2(101)).log_dir == "/tight"


def test_a_plan_fits_a_log_dir_if_it_does_in_some_order():
    snapshot, arriving = cluster("/tight"), [to_2(60, "/tight"), to_2(60, "/tight", T1)]
    assert no_order(arriving, (), snapshot, 90).startswith("log dir /tight of broker 2 would pass --max-disk 90%")
    held = PartitionId("held", 0)
    for leaving in (Move(held, (2,), (1,), 20), Move(held, (2,), (2,), 20, log_dirs=("/roomy",), between_dirs=(2,))):
        assert no_order([*arriving, leaving], (), snapshot, 90) is None


def test_a_brokers_only_log_dir_is_checked_too():
    assert "log dir /tight of broker 2" in str(Room(cluster(dirs=(TIGHT,)), 90, whole=False).obstacle(to_2(101)))


def test_a_broker_whose_log_dirs_have_all_failed_takes_no_replica():
    hurt = cluster(dirs=(LogDir("/dead", failed=True),))
    assert str(bad_target(hurt, (1,), (2,))) == "every log dir of broker 2 has failed"
