"""The session's loop, under an operation that follows a script."""

import os
import signal
from dataclasses import dataclass, replace

import pytest
from msgspec import Struct

from rackwise.cluster.simulated import SimulatedCluster
from rackwise.control.lease import LeaseNeed
from rackwise.control.operation import Ended, Next
from rackwise.journal import Journal
from rackwise.journal.memory import Memory
from rackwise.model.action import Look, Notice, Reassign, Record
from rackwise.model.admin import Cause
from rackwise.model.errors import NotSent, Unreachable
from rackwise.model.run import Tally
from rackwise.model.snapshot import PartitionId
from rackwise.operations.runnable import Runnable
from rackwise.operations.session import Session
from tests.support.clusters import snapshot

ORDERS = PartitionId("orders", 0)
MOVE = Reassign({ORDERS: (4, 2, 3)})


class Note(Struct):
    text: str


@dataclass(frozen=True)
class Scripted:
    """Each step is some actions and the seconds to wait after them. It keeps everything that it has seen."""

    steps: tuple
    seen: tuple = ()
    look = Look()
    tally = Tally()
    changed = False

    def step(self, seen):
        following = replace(self, steps=self.steps[1:], seen=(*self.seen, seen))
        return Next(following, *self.steps[0]) if self.steps else Ended(following, ())


@pytest.fixture
def session():
    cluster = SimulatedCluster(snapshot("abca", {"orders": [(1, 2, 3)]}))
    return Session(cluster, Journal(Memory(), cluster.clock))


def run(session, *steps, tell=lambda _: None, lease=LeaseNeed.NONE):
    runnable = Runnable(command="test", summary="", begin=lambda: Scripted(steps), lease=lease)
    return session.run(runnable, tell).operation.seen


def test_a_record_is_written_before_the_change_that_follows_it(session):
    log = []
    session.before_action = lambda _: log.append(
        (session.journal.names("note"), session.cluster.partition(ORDERS).target)
    )
    run(session, ([Record("note", Note("")), MOVE, Record("note", None)], 0))
    assert log == [([], (1, 2, 3)), (["note"], (1, 2, 3)), (["note"], (4, 2, 3))]


def test_the_next_step_sees_what_was_rejected_and_how_long_it_waited(session):
    first, second = run(session, ([Reassign({ORDERS: (9, 2, 3)})], 30))
    assert second.results[0].rejected[ORDERS].cause == Cause.INVALID
    assert second.now - first.now >= 30


def test_a_failed_look_is_an_observation_with_no_facts(session):
    session.cluster.cut_off(1000)
    (seen,) = run(session)
    assert (type(seen.error), seen.snapshot) == (Unreachable, None)


def test_no_change_or_record_follows_a_failed_request(session):
    told = []
    session.before_action = lambda _: session.cluster.clock.now() or session.cluster.cut_off(1)
    _, seen = run(session, ([MOVE, Record("done", Note("")), Notice("still told"), MOVE], 0), tell=told.append)
    assert [type(result.error) for result in seen.results] == [Unreachable, Unreachable]
    assert (told, session.journal.names("done")) == ([Notice("still told")], [])
    assert session.cluster.partition(ORDERS).target == (1, 2, 3)


def test_a_change_is_not_sent_if_the_lease_has_been_lost_since_the_look(session):
    session.before_action = lambda _: setattr(session.cluster.group, "rival", "Ana")
    *_, seen = run(session, ([], 1), ([MOVE], 0), lease=LeaseNeed.WANTED)
    assert (type(seen.results[0].error), session.cluster.partition(ORDERS).target) == (NotSent, (1, 2, 3))
    assert seen.permit.refusal.startswith("Ana holds the lease")


def test_a_signal_cuts_a_wait_short_and_reaches_the_step(session):
    session.catches_signals, earlier = True, signal.getsignal(signal.SIGINT)
    first, second = run(session, ([Notice("")], 3600), tell=lambda _: os.kill(os.getpid(), signal.SIGINT))
    assert second.signals == (signal.SIGINT,)
    assert second.now - first.now < 3600
    assert signal.getsignal(signal.SIGINT) is earlier
