"""The broker workflows, from Python."""

import pytest

import rackwise
from tests.support.clusters import ring, snapshot


@pytest.fixture
def cluster():
    with rackwise.connect(snapshot=snapshot("abcabcc", {"t": ring(range(1, 7), 6)}, size=10**8)) as connected:
        yield connected


def lists(cluster):
    return [partition.replicas for partition in cluster.snapshot().partitions]


def test_a_retirement_is_previewed_run_and_remembered(cluster):
    retiring = cluster.retire_brokers(4, throttle="100MB", moves_at_once=1)
    assert retiring.preview.bytes == 3 * 10**8 and "Mark broker 4 as retired" in str(retiring)
    assert not cluster.snapshot().retired
    assert all(step.done for step in retiring.run().steps)
    assert cluster.snapshot().retired == {4} and not cluster.retire_brokers("4").changes
    assert all(4 not in change.replicas for change in rackwise.plan(cluster.snapshot()).plan.partitions)
    cluster.reinstate_brokers(4).run()
    assert not cluster.snapshot().retired


def test_a_replacement_a_demotion_and_an_election(cluster):
    before = lists(cluster)
    cluster.replace_broker(3, 7).run()
    assert lists(cluster) == [tuple(7 if b == 3 else b for b in each) for each in before]
    cluster.demote_brokers("rack=a").run()
    assert {each[0] for each in lists(cluster)}.isdisjoint({1, 4})
    assert not cluster.elect().changes and not cluster.rebuild_broker(2).changes


def test_a_stop_ends_it_with_the_result_so_far(cluster):
    retiring = cluster.retire_brokers(4, moves_at_once=1)
    with pytest.raises(rackwise.Stopped) as stopped:
        retiring.run(lambda event: event.kind == "progress" and retiring.stop())
    assert [(step.step, step.done) for step in stopped.value.result.steps][1:3] == [("cordon", True), ("drain", False)]


@pytest.mark.parametrize(
    "call",
    [
        lambda cluster: cluster.retire_brokers([]),
        lambda cluster: cluster.retire_brokers(4, throtle="1MB"),
        lambda cluster: cluster.replace_broker("rack=a", 7),
        lambda cluster: cluster.elect(brokers=[]),
        lambda cluster: cluster.demote_brokers(1, per_second=0),
    ],
)
def test_what_makes_no_sense_is_bad_input(cluster, call):
    with pytest.raises(rackwise.BadInput):
        call(cluster)
