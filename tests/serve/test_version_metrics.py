"""`watch`'s metrics of releases and feature levels."""

from prometheus_client.parser import text_string_to_metric_families

from rackwise.cluster.simulated import SimulatedCluster
from rackwise.serve.version_metrics import VERSION_METRICS
from tests.serve.test_log_dir_metrics import exposed
from tests.support.clusters import snapshot
from tests.support.releases import running
from tests.support.watching import Watched


def metrics(cluster):
    return {
        (name, *(value for label, value in sorted(sample.labels.items()) if label != "cluster")): sample.value
        for family in text_string_to_metric_families(exposed(cluster).decode())
        for sample in family.samples
        if (name := sample.name.removeprefix("rackwise_")) in VERSION_METRICS
    }


def test_an_upgrade_under_way_shows():
    cluster = SimulatedCluster(running(snapshot("abc", {}), "4.4", 21, {101: "3.9"}))
    cluster.nodes.stop(3)
    found = metrics(cluster.snapshot())
    assert found["node_release", "1", "4.4", "broker"] == found["node_release", "101", "3.9", "controller"] == 1
    assert not [key for key in found if key[:2] == ("node_release", "3")]
    assert (found["feature_level", "metadata.version"], found["feature_level", "group.version"]) == (21, 0)
    assert found["releases_mixed",] == found["upgrade_unfinalized",] == 1


def test_watch_asks_for_releases(tmp_path):
    watched = Watched(tmp_path, {}, SimulatedCluster(running(snapshot("abc", {}), "4.4", 21)))
    watched.run(60)
    assert watched.metric("rackwise_node_release", "101") == 1


def test_what_is_unknown_has_no_sample():
    assert metrics(snapshot("abc", {}, zookeeper_controller=1)) == {}
