"""Several machines on one simulated cluster, each with a journal of its own."""

import msgspec
import pytest

from rackwise.control.roll import ROLL
from rackwise.drivers.simulated import SimulatedDriver
from rackwise.journal.log import Claimant
from rackwise.journal.record import ClusterRecord
from rackwise.journal.store import Entry
from rackwise.model.admin import MIN_ISR, Resource
from rackwise.model.record import RECORD_PARTITION
from rackwise.model.run import Claim
from rackwise.model.snapshot import PartitionId, Quorum, Voter
from rackwise.operations import topic
from tests.support.runs import Killed, Operator, plan_of
from tests.support.simulating import overrides

AT = "-b", "any", "--yes"
T, T0, GB = Resource("topic", "t"), PartitionId("t", 0), 10**9
GROW = plan_of({"t-0": (1, 2, 3)})
QUORUM = Quorum(101, 2000, (Voter(101, 10**6),))


def machine(cluster):
    return Operator(cluster, SimulatedDriver(cluster), shared=True)


def killed(operator, when, run):
    def watch(action):
        if when(action):
            raise Killed

    operator.before_action = watch
    with pytest.raises(Killed):
        run()
    operator.before_action = None


def killed_in_flight(cluster, operator=None, **limits):
    a = operator or machine(cluster)
    killed(a, lambda _: cluster.partition(T0).moving, lambda: a.apply(GROW, **limits))
    assert overrides(cluster)[T][MIN_ISR] == "1"
    return a


def create_topic(cluster, name):
    """From another machine. The simulated lease is one object, so it is given back."""
    held = cluster.group._answered_at
    with machine(cluster).session() as session:
        topic.create(session, name, 1, 3, {}).run(lambda _: None)
    cluster.group._answered_at = held


def put(cluster, name, document):
    if cluster.partition(RECORD_PARTITION) is None:
        create_topic(cluster, "first")
    record = ClusterRecord(cluster, "test")
    record.read_on()
    record.claim(Claimant("x", "apply", "somebody", Claim((name,))))
    record.put(name, Entry(document if isinstance(document, bytes) else msgspec.json.encode(document), 0.0))


def done(operator):
    return ((found := operator.machine.get(ROLL)) and msgspec.json.decode(found.document)["done"]) or []
