"""A throttle on a broker that has stopped is put back through the controller, where that can be asked."""

import pytest

from rackwise.cluster.simulated import SimulatedCluster
from rackwise.control.throttles import FOLLOWER_RATE
from rackwise.model.admin import Resource
from rackwise.model.moves import Ledger
from tests.support.clusters import snapshot
from tests.support.machines import GB, QUORUM, T0, killed, machine
from tests.support.runs import plan_of
from tests.support.simulating import overrides

TARGET = Resource("broker", "4")


def with_target_stopped(own_rate=None):
    cluster = SimulatedCluster(snapshot("abca", {"t": [(1, 2, 3)]}, size=100 * GB, quorum=QUORUM))
    cluster.admin.alter_configs({TARGET: {FOLLOWER_RATE: own_rate}})
    first = machine(cluster)
    killed(first, lambda _: cluster.partition(T0).moving, lambda: first.apply(plan_of({"t-0": (4, 2, 3)})))
    cluster.nodes.stop(4)
    return cluster, machine(cluster)


@pytest.mark.parametrize("own_rate", [None, "7000000"])
def test_a_cancel_leaves_nothing_of_ours_on_a_stopped_broker(own_rate):
    cluster, operator = with_target_stopped(own_rate)
    assert operator.cancel().ran.halt is None
    assert overrides(cluster) == ({TARGET: {FOLLOWER_RATE: own_rate}} if own_rate else {})
    assert operator.ledger == Ledger()


def test_behind_a_firewall_it_stays_until_the_broker_is_back():
    cluster, operator = with_target_stopped()
    cluster.admin.controllers_reachable = False
    assert [each.resource for each in operator.cancel().left.overrides] == [TARGET]
    assert set(overrides(cluster)) == {TARGET}
    cluster.nodes.start(4)
    cluster.clock.sleep(30)
    assert operator.cancel().ran.halt is None and overrides(cluster) == {}
