"""`connect`, and looking at what it reaches."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

import rackwise
from rackwise import BadInput, Refused, Request, Unfinished
from tests.support.clusters import ring, saved, snapshot
from tests.support.python_example import run_the_example
from tests.support.simulating import overrides

CLUSTER = snapshot("abcabc", {"orders": ring([4, 2, 3], 6)}, size=10**9, zookeeper_controller=6)
PASTE = '{"partitions": [{"topic": "t", "partition": 0, "replicas": [1, 2, 3]}]}'
POLICY = "version: 1\nrules:\n  - {name: not-on-1, topics: ['*'], never: [1], clusters: [prod]}\n"


@pytest.fixture
def reached(simulate, monkeypatch):
    """The connections that are made, each to the same simulated cluster."""
    cluster, connections = simulate(CLUSTER), []
    monkeypatch.setattr("rackwise.cluster.kafka.KafkaCluster", lambda given: connections.append(given) or cluster)
    return connections


def off_broker_4(cluster):
    return rackwise.plan(cluster.snapshot(), Request(remove=4)).plan


def test_the_example_empties_a_broker(simulate, capfd):
    kafka = simulate(CLUSTER)
    result = run_the_example()["result"]
    assert [each.outcome for each in result.partitions] == ["done"] * 6 and result.bytes == 6 * 10**9
    assert all(4 not in p.replicas for p in kafka.truth().partitions) and overrides(kafka) == {}
    first, *progress, changed, _ = (out := capfd.readouterr().out).splitlines()
    assert first.startswith("0 of 6 done") and len(progress) <= result.seconds / 30
    assert changed.startswith("Changed 6 partitions") and out.endswith("Broker 4 is empty, and can be switched off.\n")


def test_the_names_show_in_dir_and_load_only_when_asked_for():
    program = (
        "import sys, rackwise; assert 'numpy' not in sys.modules\n"
        "assert {'connect', 'Request', 'Broker', 'plan', '__version__'} <= set(dir(rackwise))\n"
        "from rackwise import *; assert connect is rackwise.api.connect and 'kafka' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", program], check=True)


def test_properties_outrank_the_file_and_no_secret_shows(reached):
    Path("client.properties").write_text("client.id=from-the-file\nrequest.timeout.ms=1\nmade.up=hunter2\n")
    given = {"request.timeout.ms": 5000.0, "ssl.key.password": "hunter2"}
    with rackwise.connect(["a:1", "b:2"], command_config=Path("client.properties"), properties=given) as cluster:
        moves = cluster.apply(off_broker_4(cluster))
        roll = cluster.roll(restart="restart --password hunter2 {id}")
        (connection,) = reached
        assert connection.bootstrap == ("a:1", "b:2")
        assert [connection.properties[key] for key in ("client.id", "request.timeout.ms")] == ["from-the-file", "5000"]
        assert "made.up" in cluster.warnings[0] and cluster.warnings[0] in moves.warnings
        assert "hunter2" not in f"{cluster!r} {cluster.warnings} {moves!r} {moves} {roll!r} {roll} {vars(roll)}"


def test_a_context_brings_its_address_its_policy_and_its_name(reached):
    folder = Path(os.environ["XDG_CONFIG_HOME"], "rackwise")
    folder.mkdir(parents=True)
    (folder / "policy.yaml").write_text(POLICY)
    (folder / "config.yaml").write_text("contexts:\n  prod: {bootstrap-server: 'p:1', policy: policy.yaml}\n")
    with rackwise.connect(context="prod") as cluster, pytest.raises(Refused, match="would break the policy"):
        cluster.apply(off_broker_4(cluster))
    assert reached[0].bootstrap == ("p:1",)
    for waiver in ({"no_policy": True}, {"cluster": "staging"}):
        with rackwise.connect(context="prod", **waiver) as cluster:
            assert cluster.apply(off_broker_4(cluster)).changes


def test_a_policy_is_told_which_cluster_it_is_for():
    Path("policy.yaml").write_text(POLICY)
    on_1, prod = snapshot("abcabc", {"t": [(1, 2, 3)]}), rackwise.read_policy("policy.yaml", cluster="prod")
    assert not rackwise.check(on_1, prod).ok
    assert rackwise.check(on_1, rackwise.read_policy("policy.yaml", cluster="staging")).ok
    for given, name in (
        ({"policy": prod}, "prod"),
        ({"policy": prod, "cluster": "staging"}, "staging"),
        ({"policy": "policy.yaml", "cluster": "prod"}, "prod"),
    ):
        with rackwise.connect(snapshot=on_1, **given) as cluster:
            assert rackwise.check(on_1, cluster.policy).ok == (name == "staging")
            assert (1 in cluster.create_topic("new", 1, 3).preview.replicas[0]) <= (name == "staging")


def test_a_rehearsal_lasts_from_call_to_call_and_leaves_no_journal(tmp_path):
    with rackwise.connect(snapshot=saved(tmp_path / "s.json", CLUSTER)) as cluster:
        moves = cluster.apply(off_broker_4(cluster))
        assert cluster.rehearsal and str(moves).startswith("This is a rehearsal")
        assert moves.run().rehearsal and rackwise.check(cluster.snapshot(), empty=4).ok
        assert [b.replicas for b in cluster.status().brokers] == [6, 6, 6, 0, 0, 0]
        cluster.apply(rollback=True).run()
        rackwise.write_snapshot(cluster.snapshot(), "after.json")
        assert [run.state for run in cluster.history().runs] == ["done", "done"]
    after = rackwise.read_snapshot("after.json")
    assert [p.replicas for p in after.partitions] == [p.replicas for p in CLUSTER.partitions]
    assert not Path(os.environ["XDG_STATE_HOME"]).exists()


def test_a_rehearsals_second_run_does_not_count_the_firsts_bytes_twice():
    with rackwise.connect(snapshot=CLUSTER) as cluster:
        cluster.apply(off_broker_4(cluster)).run()
        assert cluster.apply(rollback=True).run().peak_disk_bytes[1] == 6 * 10**9


def test_what_a_file_lacks_is_not_taken_as_safe():
    Path("paste.json").write_text(PASTE)
    with rackwise.connect(snapshot="paste.json", racks="1=a,2=b,3=c", min_isr=2) as cluster:
        assert [b.rack for b in cluster.status().brokers] == ["a", "b", "c"]
        for call in (lambda: cluster.ok_to_stop(1), cluster.roll):
            with pytest.raises(BadInput, match="Cannot tell"):
                call()


def test_ok_to_stop_gives_its_reasons_and_can_wait(simulate):
    kafka = simulate(CLUSTER)
    with rackwise.connect("any") as cluster:
        assert cluster.ok_to_stop(2).ok
        answer = cluster.ok_to_stop("2-3")
        assert (answer.ok, answer.nodes, answer.obstacles[0].topic) == (False, [2, 3], "orders")
        with pytest.raises(TypeError, match=r"\.ok"):
            bool(answer)
        kafka.nodes.restart(3)
        kafka.clock.sleep(600, until=lambda: 3 in kafka.truth().down)
        assert not cluster.ok_to_stop(2).ok and cluster.ok_to_stop(2, wait="10m").ok


def test_a_cluster_that_does_not_answer_fails_at_connect(simulate):
    simulate(CLUSTER).cut_off(10**6)
    with pytest.raises(Unfinished, match="did not answer") as caught:
        rackwise.connect("any")
    assert caught.value.result is None


@pytest.mark.parametrize("source", [{"bootstrap_server": "any"}, {"snapshot": CLUSTER}], ids=["live", "rehearsal"])
def test_nothing_works_after_close(simulate, source):
    simulate(CLUSTER)
    cluster = rackwise.connect(**source)
    moves = cluster.apply(off_broker_4(cluster))
    cluster.close()
    cluster.close()
    for call in (cluster.snapshot, cluster.status, cluster.history, moves.run):
        with pytest.raises(BadInput, match="has been closed"):
            call()


@pytest.mark.parametrize(
    ("given", "sentence"),
    [
        ({}, "Name a cluster"),
        ({"bootstrap_server": []}, "bootstrap_server is empty"),
        ({"bootstrap_server": 9092}, "bootstrap_server: 9092 is not a name"),
        ({"bootstrap_server": "a:1", "snapshot": CLUSTER}, "Name one source"),
        ({"bootstrap_server": "a:1", "min_isr": 2}, "racks and min_isr"),
        ({"bootstrap_server": "a:1", "journal": "none"}, "journal: 'none' is not 'cluster' or 'local'."),
        ({"bootstrap_server": "a:1", "properties": "sasl.password=hunter2"}, "is not a mapping"),
        ({"bootstrap_server": "a:1", "properties": {"sasl.password": b"hunter2"}}, "must be text"),
        ({"bootstrap_server": "a:1", "properties": {"sasl.password=hunter2": ""}}, "name of a property"),
        ({"bootstrap_server": "a:1", "command_config": {"sasl.password": "hunter2"}}, "is not the path of a file"),
        ({"bootstrap_server": "a:1", "policy": "missing.yaml"}, "missing.yaml"),
        ({"bootstrap_server": "a:1", "policy": 3}, "policy: 3 is not a Policy"),
        ({"bootstrap_server": "a:1", "policy": "p.yaml", "no_policy": True}, "not both"),
        ({"context": "prod"}, "There is no context 'prod'"),
        ({"snapshot": []}, "snapshot is empty"),
        ({"snapshot": CLUSTER, "racks": "1=a"}, "racks and min_isr"),
    ],
)
def test_a_senseless_source_is_bad_input_before_any_connection(reached, given, sentence):
    with pytest.raises(BadInput) as caught:
        rackwise.connect(**given)
    assert sentence in str(caught.value) and "hunter2" not in str(caught.value) and reached == []
