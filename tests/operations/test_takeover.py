"""Runs that overlap: one is paused at some point, and another runs from start to end meanwhile."""

import pytest

from rackwise.cluster.simulated import SimulatedCluster
from rackwise.control.throttles import LEADER_RATE
from rackwise.drivers.simulated import SimulatedDriver
from rackwise.journal.memory import Memory
from rackwise.model.action import Record
from rackwise.model.admin import Resource
from rackwise.model.moves import Progress
from rackwise.model.run import Outcome
from rackwise.operations.run_log import recorded_runs
from tests.support.clusters import snapshot
from tests.support.runs import Killed, Operator, plan_of
from tests.support.simulating import overrides

PLAN = plan_of({"t-0": (1, 2, 3), "t-1": (2, 3, 1)})
THEIRS = {Resource("broker", "1"): {LEADER_RATE: "123456789"}}


def single_replicas():
    cluster = SimulatedCluster(snapshot("abc", {"t": [(1,), (2,)]}, size=10**8))
    cluster.admin.alter_configs(THEIRS)
    return cluster


def pausing(operator, at, meanwhile):
    """Returns the requests that it sends after it wakes."""
    count, late = iter(range(10**6)), []

    def before_action(_):
        if next(count) == at:
            meanwhile()
            operator.cluster.group.take()  # the lease is free again, which is the worst case
            operator.cluster.clock.sleep(1)
            operator.before_request = lambda *request: late.append(request)

    operator.before_action = before_action
    return late


def points(run):
    """The number of each action from the claim to the last change."""
    operator, actions = Operator(single_replicas(), shared=True), []
    operator.before_action = actions.append
    run(operator)
    claim = actions.index(Record("append_record", None))
    return range(claim + 1, max(n for n, action in enumerate(actions) if not isinstance(action, Record | Progress)))


@pytest.mark.slow
@pytest.mark.parametrize("other", ["apply", "cancel"])
def test_a_holder_that_is_paused_and_replaced_changes_nothing_when_it_wakes(other):
    for at in points(lambda operator: operator.apply(PLAN, at_once=1)):
        cluster, replaced = single_replicas(), []
        first, second = Operator(cluster, shared=True), Operator(cluster, shared=True)

        def replace_it(second=second, replaced=replaced):
            replaced.append((second.apply(PLAN) if other == "apply" else second.cancel()).ran.operation)

        late = pausing(first, at, replace_it)
        ran = first.apply(PLAN, at_once=1).ran
        assert (ran.outcome, late) == (Outcome.TAKEN_OVER, []) if replaced[0] else ran.halt is None, at
        assert overrides(cluster) == THEIRS, at
        assert None not in [run.outcome for run in recorded_runs(second.journal)], at


def test_a_cancel_leaves_a_roll_alone():
    cluster = SimulatedCluster(snapshot("abcd", {"t": [(1, 2, 3)]}, zookeeper_controller=4))
    rolling, other = Operator(cluster, SimulatedDriver(cluster), shared=True), Operator(cluster, shared=True)
    cluster.admin.alter_configs(THEIRS)
    pausing(rolling, 30, lambda: other.cancel(throttles=True))
    assert rolling.roll().error is None
    assert [(run.command, run.outcome) for run in recorded_runs(other.journal)] == [
        ("cancel", "done"),
        ("roll", "done"),
    ]


def test_a_record_that_comes_back_in_mid_run_gives_the_way_back_to_a_machine_that_lacked_it():
    cluster = SimulatedCluster(snapshot("abc", {"t": [(1,)]}, size=5 * 10**9))
    cluster.admin.alter_configs(THEIRS)
    operator, plan = Operator(cluster, shared=True), plan_of({"t-0": (1, 2, 3)})

    def die_once_it_moves(_):
        if cluster.truth().table.moving.any():
            raise Killed

    operator.before_action = die_once_it_moves
    with pytest.raises(Killed):
        operator.apply(plan)
    operator.machine, operator.before_action = Memory(), None
    cluster.record.lose(60)
    assert operator.apply(plan).ran.halt is None
    assert "The record in the cluster is back" in operator.said and overrides(cluster) == THEIRS


@pytest.mark.slow
def test_a_plan_of_100_000_moves_is_taken_up_from_the_record():
    brokers = range(1, 31)
    start = snapshot("abc" * 20, {f"t{n}": [(brokers[k % 30],) for k in range(1000)] for n in range(100)}, min_isr=1)
    plan = plan_of({p.id: (p.replicas, (p.replicas[0] + 30,)) for p in start.partitions})
    operator = Operator(SimulatedCluster(start), shared=True)

    def stop_after_some(action):
        if isinstance(action, Progress) and action.done >= 100:
            operator.signals[:] = [2]

    operator.before_action = stop_after_some
    done = operator.apply(plan).state.status.count(3)
    operator.machine = Memory()
    resumed = operator.apply(None)
    assert done >= 100 and (len(resumed.work.done), len(resumed.work.moves)) == (done, 100_000 - done)
    assert resumed.state.status.count(3) >= 100
