"""A copy between log dirs outlives the run, the move and the broker's process. It keeps its throttle all the same."""

import pytest
from msgspec.structs import replace

from rackwise.control.throttles import DISK_RATE
from rackwise.model.action import MoveLogDirs, Reassign
from rackwise.model.admin import CORDONED, Resource
from rackwise.model.errors import Refused
from rackwise.model.plan import Change, Claims, Plan
from rackwise.model.snapshot import FutureReplica, LogDir, LogDirId, PartitionId
from rackwise.operations.draining import drained
from tests.support.clusters import snapshot
from tests.support.runs import Killed, Operator, dirs_plan
from tests.support.simulating import overrides

T0, T1 = PartitionId("t", 0), PartitionId("t", 1)
ONE, GB = Resource("broker", "1"), 10**9


def row(dirs, gigabytes=25, **more):
    return {"replicas": list(dirs), "log_dirs": list(dirs.values()), "size": gigabytes * GB, **more}


def three_brokers(*rows, paths=("/a", "/b", "/c")):
    """Each log dir has about 100 GB, and is half full."""
    start = snapshot("abc", {"t": list(rows)}, min_isr=1)
    dirs = tuple(LogDir(path, 100 * GB + n, 50 * GB) for n, path in enumerate(paths))
    return replace(start, brokers=tuple(replace(broker, log_dirs=dirs) for broker in start.brokers))


def draining(targets):
    claims = Claims(format=1, moves=0, lower_bound=0, remove_log_dirs=(LogDirId(1, "/a"),))
    return replace(dirs_plan(targets), claims=claims)


class Scene:
    def __init__(self, cluster):
        self.cluster, self.operator, self.seconds_unthrottled = cluster, Operator(cluster), 0
        for second in range(900):
            cluster.clock.after(second, self._look)

    def _look(self):
        copying = any(1 in partition.copying for partition in self.cluster.truth().partitions)
        self.seconds_unthrottled += copying and DISK_RATE not in overrides(self.cluster).get(ONE, {})

    def dir_of(self, pid, broker=1):
        return self.cluster.truth().partition[pid].log_dir(broker)

    def kill(self, run, after=0, before=object):
        """At the first action of that kind, once so many seconds have passed."""
        due = self.cluster.clock.now() + after

        def kill(action):
            if self.cluster.clock.now() >= due and isinstance(action, before):
                raise Killed

        self.operator.before_action = kill
        with pytest.raises(Killed):
            run()
        self.operator.before_action = None

    def when_dirs_are_first_named(self, event):
        events = [event]
        self.operator.before_request = lambda call, *_: call == "move_log_dirs" and events and events.pop()()


@pytest.fixture
def scene(simulate):
    return lambda *rows, **options: Scene(simulate(three_brokers(*rows, **options)))


def test_a_move_that_is_held_halfway_goes_on_when_the_disk_is_mended(scene):
    it = scene(row({1: "/a", 2: "/a"}, 5))
    it.cluster.clock.after(20, lambda: it.cluster.nodes.fail_log_dir(1, "/b"))
    it.cluster.clock.after(200, lambda: it.cluster.nodes.mend_log_dir(1, "/b"))
    assert it.operator.apply(dirs_plan({T0: {1: "/b", 3: "/c"}})).ran.halt is None
    assert (it.dir_of(T0), it.dir_of(T0, 3)) == ("/b", "/c")


def test_the_copy_of_a_move_that_the_next_run_holds(scene):
    it, plan = scene(row({1: "/a", 2: "/a"}), row({2: "/a"}, 5)), dirs_plan({T0: {1: "/b", 3: "/c"}, T1: {2: "/b"}})
    it.kill(lambda: it.operator.apply(plan), before=Reassign)
    it.cluster.nodes.stop(3)
    assert it.operator.apply(plan, patience=200).ran.halt
    assert (it.dir_of(T1, 2), it.seconds_unthrottled) == ("/b", 0)


def test_one_broker_finishes_its_copy_when_another_refuses(scene):
    it = scene(row({1: "/a", 2: "/a"}))
    it.when_dirs_are_first_named(lambda: it.cluster.nodes.fail_log_dir(2, "/c"))
    assert "Kafka refused to move t-0" in it.operator.apply(dirs_plan({T0: {1: "/b", 2: "/b"}})).ran.halt.why
    assert (it.dir_of(T0), it.seconds_unthrottled, overrides(it.cluster)) == ("/b", 0, {})


def test_a_plan_that_passes_over_our_copy_is_refused(scene):
    it = scene(row({1: "/a", 2: "/a"}))
    it.kill(lambda: it.operator.apply(dirs_plan({T0: {1: "/b", 2: "any"}})), after=20)
    with pytest.raises(Refused, match="An earlier run is still moving t-0"):
        it.operator.apply(Plan(version=1, partitions=(Change(*T0, (2, 1)),)))


def test_a_broker_that_dies_for_good_in_mid_copy_can_be_replaced(scene):
    it = scene(row({1: "/a", 2: "/a"}))
    it.kill(lambda: it.operator.apply(draining({T0: {1: "/b", 2: "any"}})), after=20)
    it.cluster.nodes.stop(1)
    it.operator.apply(dirs_plan({T0: {3: "/b", 2: "any"}}))
    assert (it.dir_of(T0, 3), it.operator.ledger.flying, set(overrides(it.cluster))) == ("/b", (), {ONE})


def test_a_redirected_replica_is_waited_for_while_its_broker_is_down(scene):
    it = scene(row({2: "/a", 1: "/a"}, 20, adding=[2], removing=[1], sizes=[19 * GB, 20 * GB]))
    it.cluster.clock.after(60, lambda: it.cluster.nodes.stop(2))
    it.cluster.clock.after(200, lambda: it.cluster.nodes.start(2))
    assert it.operator.apply(dirs_plan({T0: {2: "/c"}})).ran.halt is None
    assert it.dir_of(T0, 2) == "/c"


@pytest.mark.parametrize("limits", [{}, {"throttle": None}])
def test_a_rollback_waits_for_a_broker_that_stops_before_its_copy_does(scene, limits):
    it, plan = scene(row({1: "/a"})), dirs_plan({T0: {1: "/b"}})
    it.kill(lambda: it.operator.apply(plan, **limits), after=20)
    it.when_dirs_are_first_named(lambda: it.cluster.nodes.restart(1, recovery=60))
    assert it.operator.apply(plan, rollback=True, **limits).ran.halt is None
    it.cluster.clock.sleep(900)
    assert it.dir_of(T0) == "/a"


def test_a_rollback_keeps_the_throttle_of_a_broker_that_is_down(scene):
    it, plan = scene(row({1: "/a"}), row({2: "/a"}, 5)), dirs_plan({T0: {1: "/b"}, T1: {2: "/b"}})
    it.kill(lambda: it.operator.apply(plan), after=120)
    it.cluster.nodes.restart(1, recovery=40)
    assert it.operator.apply(plan, rollback=True).ran.halt is None
    assert (it.dir_of(T0), it.dir_of(T1, 2), it.seconds_unthrottled) == ("/a", "/a", 0)


def test_a_drain_is_not_rolled_back_while_its_cordon_cannot_be_seen(scene):
    it, plan = scene(row({1: "/a"})), draining({T0: {1: "/b"}})
    it.kill(lambda: it.operator.apply(plan), after=20)
    it.kill(it.operator.cancel, before=MoveLogDirs)
    with pytest.raises(Refused, match="cut short while it had a cordon lifted"):
        it.operator.apply(plan, rollback=True)
    it.operator.cancel()
    it.cluster.nodes.stop(1)
    with pytest.raises(Refused, match="with broker 1 down"):
        it.operator.apply(plan, rollback=True)


def test_a_rollback_lifts_another_cordon_only_to_stop_the_copy_out_of_that_dir(scene):
    it, plan = scene(row({1: "/c"}, 20), row({1: "/a"}, 15)), dirs_plan({T0: {1: "/b"}, T1: {1: "/b"}})
    it.kill(lambda: it.operator.apply(plan), after=450)
    it.cluster.admin.alter_configs({ONE: {CORDONED: "/a"}})
    lifted = []
    for second in range(500):
        it.cluster.clock.after(second, lambda: lifted.append(overrides(it.cluster)[ONE].get(CORDONED) != "/a"))
    assert it.operator.apply(plan, rollback=True).ran.halt is None
    assert (it.dir_of(T0), it.dir_of(T1)) == ("/c", "/a") and sum(lifted) < 10


def test_a_drain_keeps_the_cordon_on_a_log_dir_that_has_failed(scene):
    it = scene(row({1: "/a"}))
    it.cluster.admin.alter_configs({ONE: {CORDONED: "/c"}})
    it.cluster.nodes.fail_log_dir(1, "/c")
    it.operator.apply(draining({T0: {2: "/b"}}))
    assert overrides(it.cluster) == {ONE: {CORDONED: "/a,/c"}}


def test_another_tools_copy_has_its_room(scene):
    it = scene(row({1: "/a"}, 30), row({1: "/c"}, 18))
    it.cluster.admin.move_log_dirs({(T0, 1): "/b"})
    with pytest.raises(Refused, match="/b of broker 1 would pass --max-disk"):
        it.operator.apply(dirs_plan({T1: {1: "/b"}}))


def test_a_log_dir_that_a_broker_with_one_lacks_is_refused(scene):
    with pytest.raises(Refused, match="no usable log dir /b"):
        scene(row({1: "/a"}), paths=["/a"]).operator.apply(dirs_plan({T0: {1: "/b"}}))


def test_a_future_replica_counts_as_left_in_a_drained_dir():
    start = three_brokers(row({1: "/c"}, future=(FutureReplica(1, "/a", GB),)))
    assert drained([LogDirId(1, "/a")], start)[0].replicas == 1
