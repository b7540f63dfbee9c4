"""How often a run of moves looks at the cluster."""

import math
from itertools import pairwise

import pytest

from rackwise.cluster.simulated import SimulatedCluster
from rackwise.control.apply import steps
from rackwise.journal import Journal
from rackwise.journal.memory import Memory
from rackwise.model.moves import Progress
from rackwise.model.plan import Change, Plan
from rackwise.operations import apply
from rackwise.operations.session import Session
from tests.support.clusters import snapshot

SIZES = [n * 10**7 for n in range(20, 50)]


def times_of_looks(**limits):
    cluster = SimulatedCluster(snapshot("abcc", {"t": [{"replicas": (1, 2, 3), "size": size} for size in SIZES]}))
    plan = Plan(version=1, partitions=tuple(Change("t", n, (1, 2, 4)) for n in range(len(SIZES))))
    events = []
    apply.prepare(Session(cluster, Journal(Memory(), cluster.clock)), plan, limits).run(events.append)
    return [event.elapsed for event in events if isinstance(event, Progress)]


def hurried(times):
    return sum(later - earlier == pytest.approx(0.2) for earlier, later in pairwise(times))


def test_a_broker_with_plenty_to_copy_is_looked_at_less_and_ends_as_soon(monkeypatch):
    times = times_of_looks()
    monkeypatch.setattr(steps, "LOOKS_TO_START", math.inf)  # no backlog is then enough
    always_hurrying = times_of_looks()
    assert hurried(times) < hurried(always_hurrying)
    assert times[-1] == pytest.approx(always_hurrying[-1], rel=0.01)


def test_a_broker_that_would_idle_gets_its_next_move_at_once():
    assert hurried(times_of_looks(per_broker=1)) >= 3 * len(SIZES)
