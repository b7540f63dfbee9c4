"""A run that follows a killed one at once, while reads do not yet show what that one has sent."""

import pytest

from rackwise.cluster.simulated import Faults, SimulatedCluster
from rackwise.control.throttles import LEADER_RATE
from rackwise.drivers.simulated import SimulatedDriver
from rackwise.model.admin import Resource
from rackwise.model.errors import Refused
from rackwise.model.moves import LEDGER, Ledger, Override, Throttle
from rackwise.model.snapshot import Quorum, Voter
from tests.support.clusters import snapshot
from tests.support.runs import Killed, Operator, plan_of
from tests.support.simulating import overrides
from tests.support.watching import Watched

HOME, AWAY = (1, 2, 3), (4, 2, 3)
PLAN = plan_of({"t-0": (HOME, AWAY)})
THROTTLE = Throttle(5 * 10**7, 5 * 10**7)
QUORUM = Quorum(101, 2000, (Voter(101, 10**6),))
LAG = Faults(seed=2, lag=5)  # the first change shows after 4.8 s


def operator_of_a_cluster():
    return Operator(SimulatedCluster(snapshot("abcabc", {"t": [HOME, HOME]}, size=10**9)), shared=True)


def killed_just_after_sending(throttle=THROTTLE):
    return killed_in(operator_of_a_cluster(), lambda operator: operator.apply(PLAN, throttle=throttle))


def killed_in(operator, run):
    cluster, real = operator.cluster, operator.cluster.reassign

    def reassign(targets):
        cluster.faults, cluster.reassign = LAG, real
        real(targets)
        cluster.faults, operator.dead = Faults(), True
        raise Killed

    cluster.reassign = reassign
    with pytest.raises(Killed):
        run(operator)
    assert cluster.truth().in_flight and not cluster.snapshot().in_flight
    return operator


def replicas_in_the_end(operator):
    operator.cluster.clock.sleep(600)
    assert (overrides(operator.cluster), operator.ledger) == ({}, Ledger())
    return operator.cluster.partition(PLAN.partitions[0].id).replicas


def test_a_rollback_does_not_take_the_move_for_undone():
    operator = killed_just_after_sending()
    assert operator.apply(PLAN, rollback=True).work.done == ()
    assert replicas_in_the_end(operator) == HOME


@pytest.mark.parametrize("throttle", [THROTTLE, None])
def test_cancel_stops_the_move(throttle):
    operator = killed_just_after_sending(throttle)
    operator.cancel()
    assert replicas_in_the_end(operator) == HOME


def test_another_plan_does_not_take_its_throttles_away():
    operator = killed_just_after_sending()
    with pytest.raises(Refused, match="An earlier run is still moving t-0"):
        operator.apply(plan_of({"t-1": (HOME, AWAY)}))
    assert operator.ledger.overrides


def test_a_roll_keeps_the_throttles_of_the_relocation_that_it_inherits():
    cluster, unthrottled = SimulatedCluster(snapshot("abc", {"t": [(1,)]}, size=10**9, min_isr=1, quorum=QUORUM)), []

    def roll(operator):
        return operator.roll(nodes=(1,), relocate=("t",), throttle=THROTTLE)

    operator = killed_in(Operator(cluster, SimulatedDriver(cluster), shared=True), roll)
    operator.before_action = lambda _: unthrottled.append(cluster.truth().in_flight and not overrides(cluster))
    assert roll(operator).error is None and not any(unthrottled)
    assert replicas_in_the_end(operator) == (1,)


def test_watch_does_not_clear_the_throttles_of_the_move(tmp_path):
    operator = killed_just_after_sending()
    (watched := Watched(tmp_path, None, operator.cluster)).run(10, remediate=True)
    assert operator.cluster.truth().in_flight and watched.times("somebody else is moving")
    assert LEADER_RATE in overrides(operator.cluster)[Resource("broker", "1")]


def test_a_throttle_that_may_have_been_restored_is_not_forgotten_on_a_stale_read():
    operator, broker = operator_of_a_cluster(), Resource("broker", "1")
    operator.journal.write(LEDGER, Ledger((Override(broker, LEADER_RATE, None, ("5",), doubtful=True),)))
    operator.cluster.faults = LAG
    operator.cluster.alter_configs({broker: {LEADER_RATE: "5"}})
    operator.cluster.faults = Faults()
    operator.apply(plan_of({"t-0": HOME}))
    assert replicas_in_the_end(operator) == HOME


@pytest.mark.parametrize(("since", "waits"), [(20, 5), (7200, 0)])
def test_cancel_waits_once_at_most_for_a_move_that_another_tool_has_cancelled(since, waits):
    def seconds_to_cancel(cancelled_by_another):
        operator = killed_just_after_sending(Throttle(1000, 1000))
        if cancelled_by_another:
            operator.cluster.reassign({PLAN.partitions[0].id: None})
        operator.cluster.clock.sleep(since)
        began = operator.cluster.clock.now()
        operator.cancel()
        return operator.cluster.clock.now() - began

    assert seconds_to_cancel(True) - seconds_to_cancel(False) == pytest.approx(waits, abs=2)


def test_a_roll_does_not_take_away_the_throttles_of_a_killed_apply():
    given = snapshot("abcabc", {"t": [HOME], "f": [(5,)]}, size=10**9, min_isr=1, quorum=QUORUM)
    cluster = SimulatedCluster(given)
    operator = Operator(cluster, SimulatedDriver(cluster), shared=True)
    killed_in(operator, lambda _: operator.apply(PLAN, throttle=Throttle(10**6, 10**6)))
    assert "An earlier run is still moving t-0" in str(operator.roll(nodes=(5,), relocate=("f",)).error)
    assert Resource("topic", "t") in overrides(cluster)


def test_nobody_waits_once_the_move_shows():
    operator = killed_just_after_sending()
    operator.cluster.clock.sleep(5)
    began = operator.cluster.clock.now()
    with pytest.raises(Refused):
        operator.apply(plan_of({"t-1": (HOME, AWAY)}))
    assert operator.cluster.clock.now() == began
