import pytest
from msgspec import UNSET

from rackwise.model.crossing import Copied, Crossing, crossing
from rackwise.model.moves import Move
from rackwise.model.plan import Change
from rackwise.model.snapshot import Broker, Partition, PartitionId, Snapshot

RACKS = {1: "a", 2: "b", 3: "c", 4: "a", 5: "b", 6: "c", 7: "d"}
NOTHING, ONE = Copied(0, 0), Copied(1, 100)


def cluster(racks=RACKS, down=(), **fields):
    partition = {"replicas": (1, 2, 3), "isr": (1, 2, 3), "leader": 1, "size": 100, **fields}
    brokers = tuple(Broker(b, rack, alive=b not in down) for b, rack in racks.items())
    return Snapshot(brokers=brokers, partitions=(Partition("t", 0, **partition),))


def to(*replicas):
    return [Change("t", 0, replicas)]


@pytest.mark.parametrize(
    ("target", "expected"),
    [
        ((4, 2, 3), Crossing(ONE, NOTHING, NOTHING)),
        ((1, 5, 3), Crossing(ONE, ONE, NOTHING)),
        ((1, 2, 7), Crossing(ONE, ONE, ONE)),
        ((4, 5, 7), Crossing(Copied(3, 300), Copied(2, 200), ONE)),
        ((3, 2), Crossing(NOTHING, NOTHING, NOTHING)),
    ],
)
def test_a_copy_crosses_unless_its_source_is_in_its_rack(target, expected):
    assert crossing(cluster(), to(*target)) == expected
    assert crossing(cluster(), [Move(PartitionId("t", 0), (1, 2, 3), target)]) == expected


def test_the_source_is_the_acting_leader():
    assert crossing(cluster(leader=2), to(1, 5, 3)).from_leader == NOTHING


@pytest.mark.parametrize("state", [{"isr": (1, 3)}, {"down": (2,)}, {"offline": (2,)}])
def test_only_a_live_replica_in_sync_serves_its_rack(state):
    assert crossing(cluster(**state), to(1, 5, 3)).in_rack == ONE


def test_a_follower_that_may_not_lead_serves_nothing_but_the_leader_does():
    assert crossing(cluster(), to(4, 5, 6), may_lead=lambda _, broker: broker == 3).in_rack == ONE


def test_copies_are_counted_where_sizes_are_unknown():
    assert crossing(cluster(size=None), to(1, 5, 3)) == Crossing(Copied(1, None), Copied(1, None), NOTHING)


@pytest.mark.parametrize("rack", [None, UNSET])
def test_an_unknown_rack_is_not_a_rack(rack):
    assert crossing(cluster(dict.fromkeys(RACKS, rack)), to(1, 5, 3)) == Crossing(ONE, None, None)
    assert crossing(cluster({**RACKS, 2: rack}), to(1, 5, 3)) == Crossing(ONE, ONE, None)
    assert crossing(cluster({**RACKS, 2: rack}, down=(2,)), to(1, 5, 3)) == Crossing(ONE, ONE, ONE)


def test_an_unknown_broker_leader_or_isr_leaves_unknown_what_turns_on_it():
    assert crossing(cluster(), to(1, 2, 99)) == Crossing(ONE, None, None)
    assert crossing(cluster(leader=UNSET), to(1, 5, 3)) == Crossing(ONE, None, NOTHING)
    assert crossing(cluster(isr=None), to(1, 5, 3)) == Crossing(ONE, ONE, None)
    assert crossing(cluster(isr=None), to(1, 2, 7)) == Crossing(ONE, ONE, ONE)


def test_a_copy_under_way_counts_for_what_is_left():
    moving = cluster(replicas=(1, 5, 3, 2), adding=(5,), removing=(2,), sizes=(100, 30, 100, 100))
    assert crossing(moving, to(1, 5, 3)) == Crossing(Copied(1, 70), Copied(1, 70), NOTHING)


def test_no_changes_and_missing_partitions_copy_nothing():
    for changes in ([], [Change("gone", 0, (1,))]):
        assert crossing(cluster(), changes) == Crossing(NOTHING, NOTHING, NOTHING)
