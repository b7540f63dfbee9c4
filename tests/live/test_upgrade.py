"""An upgrade, and dedicated controllers, on real Kafka."""

from contextlib import closing

import pytest

from rackwise.model.admin import MIN_ISR, Resource
from rackwise.sandbox import Layout
from tests.live.test_restarts import pids, restarted, restarter
from tests.support.operating import history, min_isr, producing, running
from tests.support.stage import connect

FETCH_TIMEOUT, LOGGER = "controller.quorum.fetch.timeout.ms", "kafka.server.KafkaConfig"
# As in most clusters, the brokers' files have a min ISR, and the controller's has none.
OLD = Layout(
    racks=("a", "b", "c"),
    version="3.9.2",
    node_settings={**{b: {MIN_ISR: "2"} for b in (1, 2, 3)}, 101: {FETCH_TIMEOUT: "5000"}},
)


@pytest.mark.live(OLD)
@pytest.mark.spoils
def test_the_sandbox_is_upgraded_under_writes_and_finalized(kafka, rackwise):
    at, topic = ("-b", kafka.bootstrap), kafka.create_topic([(1, 2, 3), (2, 3, 1), (3, 1, 2)])
    upgrade, finalize = ("roll", *at, "--to-version", "4.4", "--yes"), ("features", *at, "--finalize", "--yes")

    def releases():
        return {node["id"]: node["release"] for node in rackwise("features", *at, "--json").json["nodes"]}

    assert rackwise("status", *at, "--json").json["quorum"]["fetch_timeout_ms"] == 5000
    assert releases() == dict.fromkeys(kafka.nodes, "3.9")
    with producing(kafka, topic):
        rackwise("sandbox", "install", "4.4", 1, "--dir", kafka.folder)
        assert (kafka.version_of(1), kafka.installed_on(1)) == ("3.9.2", "4.4.0")
        before = pids(kafka)
        halted = rackwise(*upgrade, "--restart", restarter(kafka), expect=3)
        assert "3.9" in halted.err and restarted(kafka, before) == {1, 2}
        assert releases() == {1: "4.4", 2: "3.9", 3: "3.9", 101: "3.9"}
        refused = rackwise(*finalize, expect=1).prose
        assert "Nodes 2,3,101 still run Kafka 3.9" in refused and "is not finished" in refused

        before = pids(kafka)
        rackwise(*upgrade, "--sandbox", kafka.folder)
        assert restarted(kafka, before) == {2, 3, 101}
        assert {kafka.version_of(node) for node in kafka.nodes} == {"4.4.0"}
        assert "is not finalized" in rackwise("status", *at).prose
        before = pids(kafka)
        rackwise(*upgrade, "--sandbox", kafka.folder)
        assert not restarted(kafka, before)

        assert rackwise(*finalize, "--json").json["default_min_isr"] == 2
    document = rackwise("features", *at, "--json").json
    assert document["finalized"]["metadata.version"] == 33 and not document["unfinalized"]
    assert min_isr(kafka, topic) == 2
    assert "Nothing to do" in rackwise(*finalize).out
    assert history(rackwise, *at)[-1] == ("features --finalize", "done")


@pytest.mark.live("quorum")
def test_a_dedicated_controllers_restart_is_proved_by_its_marker(kafka, rackwise, tmp_path):
    leader = rackwise("status", "-b", kafka.bootstrap, "--json").json["quorum"]["leader"]
    node = min(set(kafka.controllers) - {leader})
    logger, asked, log = Resource("broker_logger", str(node)), tmp_path / "asked", tmp_path / "log"
    roll = "roll", "-b", kafka.bootstrap, "--nodes", node, "--restart", f"touch {asked}", "--yes"
    with closing(connect(kafka)) as cluster, running(*roll, log=log) as process:

        def level():
            return cluster.configs([logger], [LOGGER])[logger][LOGGER].value

        kafka.wait_until(asked.exists, "the restart to be asked for")
        assert level() != "INFO" and process.poll() is None
        kafka.restart(node)
        assert process.wait(120) == 0, log.read_text()
        assert level() == "INFO"
