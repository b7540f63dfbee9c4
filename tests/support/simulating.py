"""The command line against one simulated cluster that lasts from command to command, with a real journal."""

import os

import pytest

from rackwise.cluster.clock import WallClock
from rackwise.cluster.simulated import SimulatedCluster
from rackwise.journal import Journal
from rackwise.journal.folder import Folder
from rackwise.model.record import RECORD_TOPIC


def send(cluster, seconds, *numbers):
    """Signal this process, once so much simulated time has passed."""
    for number in numbers:
        cluster.clock.after(seconds, lambda number=number: os.kill(os.getpid(), number))


@pytest.fixture
def simulate(monkeypatch):
    """`simulate(snapshot)` gives the cluster, which `-b any` then reaches."""

    def install(start, **more):
        cluster = SimulatedCluster(start, **more)
        monkeypatch.setattr("rackwise.cluster.kafka.KafkaCluster", lambda _: cluster)
        return cluster

    return install


def local_journal(cluster_id="test"):
    """This user's folder for a cluster, without the record."""
    return Journal(Folder(cluster_id), WallClock())


def overrides(cluster):
    """Every dynamic config that is set, but for those with which the record's topic was created."""
    return {resource: values for resource, values in cluster.overrides().items() if resource.name != RECORD_TOPIC}
