"""Releases, feature levels and dedicated controllers, on Kafka and on the simulation."""

import pytest
from msgspec.structs import replace

from rackwise.cluster.simulated import Physics, SimulatedCluster
from rackwise.model.admin import Cause, Resource, Scope
from rackwise.model.release import KRAFT_VERSION, METADATA_VERSION, Finalized, Release, default_levels
from tests.support.stage import SimulatedStage

LOGGER, CONTROLLER = "kafka.server.KafkaConfig", Resource("broker_logger", "101")


@pytest.fixture
def stage(stage):
    """The simulation knows only the releases that its snapshot gives."""
    if isinstance(stage, SimulatedStage) and not stage.zookeeper:
        given, levels = stage.cluster.given, default_levels(Release.named(stage.version))
        told = replace(
            given,
            brokers=tuple(replace(broker, release=stage.version) for broker in given.brokers),
            quorum=replace(given.quorum, voters=tuple(replace(v, release=stage.version) for v in given.quorum.voters)),
            finalized=tuple(Finalized(name, level) for name, level in levels.items() if name != KRAFT_VERSION),
        )
        stage.cluster = SimulatedCluster(told, Physics(version=stage.version))
    return stage


def test_every_node_tells_its_release_and_the_cluster_its_levels(stage):
    snapshot = stage.cluster.snapshot()
    if stage.zookeeper:
        assert {snapshot.release(b) for b in snapshot.broker} == {None} and snapshot.levels == {}
        return
    release = Release.named(stage.version)
    defaults = default_levels(release)
    for node in (*snapshot.broker, 101):
        assert snapshot.release(node) == release
        assert {feature.name: feature.max for feature in snapshot.supported(node)} == defaults
    assert snapshot.levels == {name: level for name, level in defaults.items() if name != KRAFT_VERSION}
    assert snapshot.controller[101].unreachable is None
    plain = stage.cluster.snapshot(Scope())
    assert (plain.release(1), plain.release(101), plain.levels) == (None, None, {})


def test_kafka_validates_a_level(stage):
    before = stage.cluster.snapshot().levels
    rejected = stage.cluster.update_features({METADATA_VERSION: 99}, validate_only=True)
    assert rejected[METADATA_VERSION].cause is Cause.INVALID
    if not stage.zookeeper:
        lower = stage.cluster.update_features({METADATA_VERSION: before[METADATA_VERSION] - 1})
        assert "downgrade" in lower[METADATA_VERSION].message
        assert stage.cluster.update_features(before) == {}
    assert stage.cluster.snapshot().levels == before


def test_a_controller_has_loggers_that_a_restart_resets(stage):
    if stage.zookeeper:
        assert stage.cluster.configs([CONTROLLER]) == {}
        assert stage.cluster.alter_configs({CONTROLLER: {LOGGER: "FATAL"}})[CONTROLLER].cause is Cause.UNAVAILABLE
        return
    assert stage.cluster.alter_configs({CONTROLLER: {LOGGER: "FATAL"}}) == {}
    assert stage.setting(CONTROLLER, LOGGER).value == "FATAL"
    assert stage.setting(Resource("broker_logger", "1"), LOGGER).value == "INFO"
    stage.stop(101)
    assert stage.cluster.configs([CONTROLLER]) == {}
    stage.start(101)
    assert stage.until(lambda: stage.setting(CONTROLLER, LOGGER)).value == "INFO"
    stage.until(lambda: stage.cluster.snapshot().release(101))
