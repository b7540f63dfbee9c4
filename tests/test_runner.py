import os
import signal

from msgspec import Struct

from rackwise.cluster.simulated import SimulatedCluster
from rackwise.model.action import Event, Finish, Look, Reassign, Record, Wait
from rackwise.model.admin import Cause
from rackwise.model.errors import Unreachable
from rackwise.model.snapshot import PartitionId
from rackwise.runner import Runner, catching_signals
from tests.support.clusters import snapshot

ORDERS = PartitionId("orders", 0)


class Said(Event, frozen=True):
    text: str


class Note(Struct):
    text: str


def runner(log):
    cluster = SimulatedCluster(snapshot("abca", {"orders": [(1, 2, 3)]}))
    return Runner(cluster, lambda name, _: log.append((name, cluster.partition(ORDERS).target)), log.append)


def scripted(*steps):
    """A step function that returns these actions in turn. Its state is everything that it has seen."""
    return lambda seen_before, seen: ([*seen_before, seen], steps[len(seen_before)])


def test_a_record_is_written_before_the_change_that_follows_it():
    log = []
    actions = [Record("before", Note("")), Reassign({ORDERS: (4, 2, 3)}), Record("after", None), Finish()]
    runner(log).run(scripted(actions), [], Look())
    assert log == [("before", (1, 2, 3)), ("after", (4, 2, 3))]


def test_the_next_step_sees_what_was_rejected_and_how_long_it_waited():
    step = scripted([Reassign({ORDERS: (9, 2, 3)}), Wait(30, Look(scope=None))], [Finish()])
    first, second = runner([]).run(step, [], Look())
    assert second.results[0].rejected[ORDERS].cause == Cause.INVALID
    assert second.now - first.now >= 30
    assert (first.snapshot is None, second.snapshot is None) == (False, True)


def test_a_failed_look_is_an_observation_with_no_facts():
    run = runner([])
    run.cluster.cut_off(1000)
    (seen,) = run.run(scripted([Finish()]), [], Look())
    assert (type(seen.error), seen.snapshot) == (Unreachable, None)


def test_no_change_or_record_follows_a_failed_request():
    log = []
    run = runner(log)
    run.cluster.cut_off(1)
    change = Reassign({ORDERS: (4, 2, 3)})
    results = run.act([change, Record("done", None), Said("still told"), change])
    assert [type(result.error) for result in results] == [Unreachable, Unreachable]
    assert log == [Said("still told")]
    assert run.cluster.partition(ORDERS).target == (1, 2, 3)


def test_a_signal_cuts_a_wait_short_and_reaches_the_step():
    run = runner([])
    run.tell = lambda _: os.kill(os.getpid(), signal.SIGINT)
    earlier = signal.getsignal(signal.SIGINT)
    with catching_signals(run.signals):
        first, second = run.run(scripted([Said(""), Wait(3600, Look())], [Finish()]), [], Look())
    assert second.signals == (signal.SIGINT,)
    assert second.now - first.now < 3600
    assert signal.getsignal(signal.SIGINT) is earlier
