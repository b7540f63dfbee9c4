"""`ok-to-stop`, `roll` and `reconfigure` on real Kafka."""

import json
import shlex
from contextlib import closing

import pytest

from rackwise.cluster.kafka.producer import CheckedProducer
from rackwise.control.roll.proof import LOGGERS
from rackwise.model.admin import Resource
from rackwise.model.record import RECORD_CONFIGS, RECORD_TOPIC
from rackwise.model.snapshot import PartitionId
from rackwise.sandbox import Layout
from tests.support.command import PROGRAM
from tests.support.operating import SAFE, history, producing, running
from tests.support.stage import connect

ACROSS_RACKS = [(a, b, c) for a in (1, 4) for b in (2, 5) for c in (3, 6)]
COMBINED = Layout(racks=("a", "b", "c") * 2, version="4.4.0", controllers=3, combined=True)


def restarter(kafka, later=False):
    command = shlex.join([*PROGRAM, "sandbox", "restart", "--dir", str(kafka.folder)]) + " {id}"
    return f"(sleep 2; {command}) >/dev/null 2>&1 &" if later else command


def pids(kafka):
    return {node: kafka.pid(node) for node in kafka.nodes}


def restarted(kafka, before):
    return {node for node, pid in pids(kafka).items() if pid and pid != before[node]}


def across_racks(kafka, rackwise):
    """A topic on every choice of a broker from each rack, with the offsets topic, if any, made legal too."""
    rackwise("plan", "-b", kafka.bootstrap, "--balance", "none", "--out", "p.json")
    rackwise("apply", "p.json", "-b", kafka.bootstrap, "--yes")
    return kafka.create_topic([each[n % 3 :] + each[: n % 3] for n, each in enumerate(ACROSS_RACKS)], SAFE)


@pytest.mark.live
def test_six_brokers_roll_in_three_batches_when_the_command_acts_later(kafka, rackwise):
    topic, before = across_racks(kafka, rackwise), pids(kafka)
    with producing(kafka, topic):
        ran = rackwise(
            "roll",
            "-b",
            kafka.bootstrap,
            "--nodes",
            "1-6",
            "--no-canary",
            "--restart",
            restarter(kafka, later=True),
            "--yes",
            "--json",
        )
    assert sorted(ran.json["batches"]) == [[1, 4], [2, 5], [3, 6]]
    assert restarted(kafka, before) == {1, 2, 3, 4, 5, 6}
    assert all(p["leader_id"] == p["replica_nodes"][0] for p in kafka.partitions(topic))


@pytest.mark.live(COMBINED)
def test_combined_controllers_roll_in_three_batches_with_the_active_one_last(kafka, rackwise):
    topic, before = across_racks(kafka, rackwise), pids(kafka)
    active = rackwise("status", "-b", kafka.bootstrap, "--json").json["quorum"]["leader"]
    with producing(kafka, topic):
        batches = rackwise(
            "roll", "-b", kafka.bootstrap, "--no-canary", "--sandbox", kafka.folder, "--yes", "--json"
        ).json["batches"]
    assert sorted(batches) == [[1, 4], [2, 5], [3, 6]] and active in batches[-1]
    assert restarted(kafka, before) == {1, 2, 3, 4, 5, 6}


@pytest.mark.live("quorum")
def test_dedicated_controllers_restart_alone_and_are_seen_to(kafka, rackwise, tmp_path):
    topic, before = kafka.create_topic([(1, 2, 3)], SAFE), pids(kafka)
    active = rackwise("status", "-b", kafka.bootstrap, "--json").json["quorum"]["leader"]
    hooks = "--before", "echo before {id} {host} >> hooks", "--after", "echo after {id} >> hooks"
    with producing(kafka, topic):
        ran = rackwise(
            "roll",
            "-b",
            kafka.bootstrap,
            "--nodes",
            "101-103",
            "--restart",
            restarter(kafka, later=True),
            *hooks,
            "--yes",
            "--json",
        )
    order = [node for (node,) in ran.json["batches"]]
    assert order[-1] == active and restarted(kafka, before) == set(order) == {101, 102, 103}
    assert (tmp_path / "hooks").read_text() == "".join(f"before {n} 127.0.0.1\nafter {n}\n" for n in order)


@pytest.mark.live
def test_stopping_an_unsafe_pair_does_fail_writes(kafka, rackwise):
    topic = kafka.create_topic([(1, 2, 3)], SAFE)
    rackwise("ok-to-stop", 2, "-b", kafka.bootstrap)
    assert topic in rackwise("ok-to-stop", "2,3", "-b", kafka.bootstrap, "--verbose", expect=1).out
    with CheckedProducer(kafka.bootstrap, [PartitionId(topic, 0)]) as traffic:
        kafka.kill(2)
        rackwise("ok-to-stop", 3, "-b", kafka.bootstrap, expect=1)  # though the ISR still looks whole
        kafka.stop(3)
        assert kafka.wait_until(lambda: traffic.not_enough_replicas, "error 19")
    kafka.start(2, 3, wait=False)
    rackwise("ok-to-stop", 1, "-b", kafka.bootstrap, "--wait", "2m")


@pytest.mark.live
def test_a_command_that_does_nothing_halts_the_roll(kafka, rackwise):
    ran = rackwise(
        "roll", "-b", kafka.bootstrap, "--nodes", "1,2", "--restart", "true", "--timeout", "6s", "--yes", expect=3
    )
    assert "not seen to restart" in ran.prose and "Restarted 0 of 2" in ran.prose


@pytest.mark.live
def test_a_lost_marker_proves_a_restart_only_when_the_broker_did_stop(kafka, rackwise, tmp_path):
    kafka.create_topic([(1, 2, 3)], SAFE)
    asked, logger = tmp_path / "asked", Resource("broker_logger", "1")
    roll = "roll", "-b", kafka.bootstrap, "--nodes", 1, "--restart", "echo {id} | tee -a asked", "--yes"
    with closing(connect(kafka)) as cluster:
        levels = {name: setting.value for name, setting in cluster.configs([logger], LOGGERS)[logger].items()}
        with running(*roll):
            kafka.wait_until(asked.exists)
        kafka.free_lease()
        assert cluster.alter_configs({logger: levels}) == {}  # as a reload of log4j leaves them
    assert "Cannot tell whether node 1 has restarted" in rackwise(*roll, "--timeout", "3s", expect=3).prose
    with running(*roll, "--not-restarted", 1):
        kafka.wait_until(lambda: asked.read_text() == "1\n1\n")
    kafka.free_lease()
    kafka.restart(1)  # while no roll is there to see it
    ran = rackwise(*roll, "--timeout", "1m", "--after", "echo back {id}", "--json")
    assert ran.json["restarted"] == [1] and "[--after 1] back 1" in ran.err and asked.read_text() == "1\n1\n"


@pytest.mark.live("zookeeper")
def test_a_killed_roll_resumes_elsewhere_on_zookeeper_and_restarts_no_node_twice(
    kafka, rackwise, switch_machine, tmp_path
):
    topic, log = kafka.create_topic([(1, 2, 3), (4, 2, 3)], SAFE), tmp_path / "restarts"
    at = "-b", kafka.bootstrap
    log.touch()
    controller = rackwise("status", *at, "--json").json["zookeeper_controller"]
    roll = "roll", *at, "--restart", f"echo {{id}} >> {log}; {restarter(kafka)}", "--yes"
    # The roll is killed in its second batch, as it restarts the record's leader.
    leader = rackwise(*roll, "--dry-run", "--json").json["batches"][1][0]
    followers = [broker for broker in kafka.brokers if broker != leader][:2]
    kafka.create_topic([(leader, *followers)], RECORD_CONFIGS, name=RECORD_TOPIC)
    with producing(kafka, topic):
        with running(*roll, log=tmp_path / "first.log") as first:
            kafka.wait_until(lambda: first.poll() is not None or f"{leader}\n" in log.read_text())
            assert first.poll() is None
            assert "already changing" in rackwise(*roll, expect=1).prose
        switch_machine()
        assert "Resuming" in rackwise(*roll).prose
    order = list(map(int, log.read_text().split()))
    assert sorted(order) == [1, 2, 3, 4] and controller in order[-2:]
    assert history(rackwise, *at) == [("roll", "taken over"), ("roll", "done")]


def setting(kafka, node, key):
    from kafka.admin import ConfigResource

    found = kafka.admin().describe_configs([ConfigResource("BROKER", str(node), [key])], config_filter="all")
    return found["broker"][str(node)][key]["value"]


@pytest.mark.parametrize("_", [pytest.param(0, marks=pytest.mark.live), pytest.param(1, marks=pytest.mark.live("3.7"))])
def test_a_dynamic_change_restarts_nothing_and_rolls_back_from_elsewhere(
    kafka, rackwise, switch_machine, tmp_path, monkeypatch, _
):
    monkeypatch.setattr("rackwise.control.reconfigure.WATCHING_SECONDS", 0.5)
    before, at = pids(kafka), ("-b", kafka.bootstrap, "--yes")
    (tmp_path / "w").write_text("log.retention.bytes=5000000000\nmin.insync.replicas=2\nssl.key.password=hunter2\n")
    said = rackwise("reconfigure", "w", *at).prose
    assert "-1 -> 5000000000, changes live" in said and "hunter2" not in said
    assert said.index("Changed broker 1,") < said.index("Changed brokers 2-")
    assert "Nothing to do" in kafka.wait_until(
        lambda: "Nothing" in (again := rackwise("reconfigure", "w", *at).prose) and again
    )
    assert setting(kafka, 3, "log.retention.bytes") == "5000000000"
    switch_machine()
    rackwise("reconfigure", "--rollback", *at)
    kafka.wait_until(
        lambda: (setting(kafka, 3, "log.retention.bytes"), setting(kafka, 3, "min.insync.replicas")) == ("-1", "1"),
        seconds=10,
    )
    assert pids(kafka) == before
    for text, status in (
        ("log.retention.ms=9000000", 0),
        ("log.retention.ms=8000000", 0),
        ("log.retention.hours=1", 1),
    ):
        (tmp_path / "w").write_text(text)
        said = rackwise("reconfigure", "w", *at, "--nodes", 1, expect=status).prose
    assert "A dynamic log.retention.ms would hide the new log.retention.hours" in said
    (tmp_path / "w").write_text("log.retention.byte=5\n")
    assert "Did you mean 'log.retention.bytes'" in rackwise("reconfigure", "w", *at, expect=2).prose


@pytest.mark.live("3.7")
def test_a_static_change_restarts_exactly_the_nodes_that_differ(kafka, rackwise, tmp_path):
    wanted = {"log.retention.hours": "100", "num.io.threads": str(4 * int(setting(kafka, 1, "num.io.threads")))}
    kafka.configure(2, wanted)
    kafka.configure(3, wanted)
    kafka.restart(2, 3)
    (tmp_path / "w").write_text("".join(f"{key}={value}\n" for key, value in wanted.items()))
    before, command = pids(kafka), ("reconfigure", "w", "-b", kafka.bootstrap, "--yes")
    assert "came back without the new" in rackwise(*command, "--restart", restarter(kafka), expect=3).prose
    assert len(restarted(kafka, before)) == 1
    ran = rackwise(*command, "--sandbox", kafka.folder, "--json")
    assert {(c["node"], c["effect"]) for c in ran.json["changes"]} == {
        (1, "restart"),
        (2, "unchanged"),
        (3, "unchanged"),
        (4, "restart"),
    }
    assert restarted(kafka, before) == {1, 4}
    assert json.loads(rackwise(*command, "--json").out)["batches"] == []
