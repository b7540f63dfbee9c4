"""What a playbook runs twice: `topic create` and `topic grow` with --if-needed, and `check --empty`."""

import pytest
from msgspec.structs import replace

import rackwise as api
from rackwise.model.plan import Change, Plan
from tests.support.clusters import ring, saved, snapshot
from tests.support.disks import with_broker

CLUSTER = snapshot("abca", {"orders": ring([1, 2, 3], 3)})
LIVE = "-b", "any"


@pytest.mark.parametrize(
    ("command", "released"),
    [
        ("create new --partitions 2 --replication-factor 3 --config min.insync.replicas=2", 1),
        ("create new --replica-assignment 1:2:3,2:3:4", 1),
        ("grow orders --partitions 5", 2),
    ],
)
def test_the_second_run_does_nothing_and_asks_nothing(rackwise, simulate, command, released):
    cluster, words = simulate(CLUSTER), ("topic", *command.split(), *LIVE)
    first = rackwise(*words, "--if-needed", "--yes", "--json").json
    made = cluster.snapshot().partitions
    assert first["changed"]
    assert rackwise(*words, "--if-needed", "--json").json == first | {"changed": False}
    assert "Nothing to do." in rackwise(*words, "--if-needed", "--dry-run").out
    assert rackwise(*words, "--if-needed", "--print").out == first["replica_assignment"] + "\n"
    rackwise(*words, "--yes", expect=released)
    assert cluster.snapshot().partitions == made


@pytest.mark.parametrize(
    ("command", "status", "said"),
    [
        ("create orders --partitions 4 --replication-factor 3", 1, "it has 3 partitions, not 4 (`rackwise topic grow`"),
        ("create orders --partitions 2 --replication-factor 3", 1, "it has 3 partitions, not 2."),
        ("create orders --partitions 3 --replication-factor 2", 1, "its replication factor is 3, not 2"),
        ("create orders --replica-assignment 1:2:3,2:3:1,3:4:2", 1, "the replicas of orders-2 are not those"),
        ("create orders --partitions 3 --replication-factor 3 --config min.insync.replicas=1", 1, "is 2, not 1"),
        ("grow orders --partitions 2", 2, "can only grow"),
        ("grow orders --replica-assignment 1:2,2:3,3:1", 2, "each with 3 replicas"),
        ("grow other --partitions 2", 2, "There is no topic"),
    ],
)
def test_a_topic_that_is_otherwise_is_not_accepted(rackwise, simulate, command, status, said):
    simulate(CLUSTER)
    assert said in rackwise("topic", *command.split(), "--if-needed", "--yes", *LIVE, expect=status).err


def test_python_has_if_needed_too(simulate):
    simulated = simulate(CLUSTER)
    with api.connect("any") as cluster:
        for prepare, arguments in ((cluster.create_topic, ("new", 2, 3)), (cluster.grow_topic, ("new", 4))):
            assert prepare(*arguments, if_needed=True).run().changed
            again = prepare(*arguments, if_needed=True)
            assert (again.changes, again.warnings, again.run().changed) == (False, [], False)
        stale = cluster.create_topic("new", 4, 3, if_needed=True)
        simulated.delete_topic("new")
        with pytest.raises(api.Refused, match="Prepare it again"):
            stale.run()


@pytest.mark.parametrize(
    "command", ["create new --replica-assignment 4:2:3", "grow orders --replica-assignment 1:2:3,2:3:1,3:1:2,4:2:3"]
)
def test_an_assignment_may_not_name_a_retired_broker(rackwise, tmp_path, command):
    path = saved(tmp_path / "s.json", with_broker(CLUSTER, 4, retired=True))
    ran = rackwise("topic", *command.split(), "--snapshot", path, "--yes", expect=1)
    assert "`rackwise broker reinstate 4`" in ran.err


def test_a_broker_that_is_gone_is_empty(rackwise, tmp_path):
    fragile = snapshot("abca", {"t": [(1, 4)]})  # which a plain check would fail
    flags = "--snapshot", saved(tmp_path / "s.json", fragile)
    assert "Broker 9 is not in the cluster" in rackwise("check", "--empty", 9, *flags).prose
    document = rackwise("check", "--empty", "9,2", *flags, "--json").json
    assert (sorted(document["empty"]), document["topics"]) == (["2", "9"], ["t"])
    rackwise("check", "--empty", "9,1", *flags, expect=1)
    assert api.check(fragile, empty=9).ok
    with api.connect(snapshot=fragile) as cluster:
        assert cluster.check(empty=9).ok


def test_a_broker_that_a_partition_or_the_plan_names_is_not_gone():
    assert not api.check(replace(CLUSTER, brokers=CLUSTER.brokers[1:]), empty=1).ok
    assert not api.check(CLUSTER, plan=Plan(version=1, partitions=(Change("orders", 0, (9, 2, 3)),)), empty=9).ok


def test_a_partial_snapshot_cannot_tell_that_a_broker_is_gone(rackwise, tmp_path):
    path = saved(tmp_path / "s.json", replace(CLUSTER, partitions=CLUSTER.partitions[1:]))
    assert "only part of a cluster" in rackwise("check", "--empty", 9, "--snapshot", path, expect=2).err
