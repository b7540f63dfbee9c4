"""What the tests of `roll` on the simulated cluster share."""

from msgspec.structs import replace

from rackwise.model.record import RECORD_TOPIC
from rackwise.model.snapshot import Quorum, Voter
from tests.support.clusters import snapshot


def rollable(racks, topics, **more):
    """A snapshot whose last broker is also the controller, so that a roll is of the brokers alone."""
    last = len(racks)
    voters = tuple(Voter(b, 10**6) for b in (1, last - 1, last))
    return snapshot(racks, topics, **{"quorum": Quorum(last, 2000, voters)} | more)


def cordoned(start, broker):
    return replace(start, brokers=tuple(replace(b, cordoned=b.id == broker) for b in start.brokers))


def lists(cluster):
    return {p.id: p.replicas for p in cluster.truth().partitions if p.topic != RECORD_TOPIC}


def at_each_stop(cluster, monkeypatch, look):
    """`look(node)` is called just before a node restarts."""
    restart = cluster.nodes.restart
    monkeypatch.setattr(cluster.nodes, "restart", lambda node: (look(node), restart(node)))
