"""The command line against one simulated cluster that lasts from command to command, with a real journal."""

import pytest

from rackwise.cluster.simulated import SimulatedCluster


@pytest.fixture
def simulate(monkeypatch):
    """`simulate(snapshot)` gives the cluster, which `-b any` then reaches."""

    def install(start, **more):
        cluster = SimulatedCluster(start, **more)
        monkeypatch.setattr("rackwise.cluster.kafka.KafkaCluster", lambda _: cluster)
        return cluster

    return install
