"""`roll --relocate --drain-leaders` on real Kafka, under a producer, with Kafka's own leader rebalancing running."""

import json
import shlex
import sys

import pytest

from tests.live.test_brokers import MB, VERSIONS, leaders
from tests.live.test_restarts import restarter
from tests.support.command import PROGRAM
from tests.support.operating import SAFE, min_isr, moving, producing, replicas, running, settled, unthrottled

ORDERS, SINGLE, PAIR = [(1, 2, 3), (2, 3, 4), (3, 1, 2), (4, 3, 2), (1, 3, 2), (1, 2, 3)], [(1,), (3,)], [(1, 2)]


class Scene:
    def __init__(self, kafka, folder):
        self.kafka, self.folder = kafka, folder
        self.lists = {kafka.create_topic(each, SAFE): each for each in (ORDERS, SINGLE, PAIR)}
        self.orders, self.single, self.pair = self.lists
        look = shlex.join([*PROGRAM, "snapshot", "-b", kafka.bootstrap, "--out"])
        restart = f"{look} {folder}/at-{{id}}.json && echo {{id}} >> {folder}/restarts && {restarter(kafka)}"
        fragile = f"{self.single},{self.pair}"
        self.roll = (
            "roll",
            "-b",
            kafka.bootstrap,
            "--relocate",
            fragile,
            "--drain-leaders",
            "--restart",
            restart,
            "--yes",
        )
        (folder / "restarts").touch()

    @property
    def restarts(self):
        return sorted(map(int, (self.folder / "restarts").read_text().split()))

    def check(self, nodes):
        assert self.restarts == nodes
        for node in nodes:
            partitions = json.loads((self.folder / f"at-{node}.json").read_text())["partitions"]
            assert [p for p in partitions if p["leader"] == node] == [], "no broker stops while it leads"
            assert [p for p in partitions if node in p["replicas"] and p["topic"] in (self.single, self.pair)] == []
        for topic, lists in self.lists.items():
            assert settled(self.kafka, topic, lists) and unthrottled(self.kafka, topic)
            assert leaders(self.kafka, topic) == [each[0] for each in lists]
        assert min_isr(self.kafka, self.single) == 2


@pytest.fixture(params=VERSIONS)
def scene(kafka, tmp_path):
    return Scene(kafka, tmp_path)


def test_a_roll_with_topics_of_one_and_two_replicas_refuses_and_loses_no_write(kafka, rackwise, scene):
    blocked = rackwise("roll", "-b", kafka.bootstrap, "--dry-run", expect=1).prose
    assert f"With --relocate {','.join(sorted([scene.single, scene.pair]))}" in blocked
    # Broker 1 holds both fragile topics, so it alone shows each step on the older version.
    nodes, relocated = ([1], 2) if kafka.version == "3.7.2" else ([1, 2, 3, 4], 3)
    flags = "--nodes", ",".join(map(str, nodes)), "--no-canary", "--warm-up", "3s", "--json"
    with producing(kafka, *scene.lists):
        done = rackwise(*scene.roll, *flags).json
    assert (len(done["relocation"]["partitions"]), done["away"]) == (relocated, [])
    scene.check(nodes)


@pytest.mark.parametrize("scene", VERSIONS[:1], indirect=True)
def test_a_roll_that_is_killed_in_each_stage_is_resumed_elsewhere(kafka, rackwise, scene, switch_machine, tmp_path):
    kafka.fill(scene.single, 24 * MB, partitions=[0])
    pid = "import sys; from rackwise.sandbox import Sandbox; print(Sandbox(sys.argv[1]).pid(1) or '')"
    identity = "--identity", shlex.join([sys.executable, "-c", pid, str(kafka.folder)])
    roll = *scene.roll, *identity, "--nodes", 1, "--throttle", "1MB", "--per-second", 1, "--warm-up", "8s"
    log = tmp_path / "log"

    def led_by_it():
        return leaders(kafka, scene.orders).count(1)

    stages = {
        "relocating": lambda: any(each.topic == scene.single for each in moving(kafka)),
        "handing over": lambda: led_by_it() < 3,
        "restarting": lambda: scene.restarts,
        "warming up": lambda: "Warming up" in log.read_text(),
        "handing back": lambda: led_by_it() > 0,
        "returning": lambda: any(each.topic == scene.single for each in moving(kafka)),
    }
    with producing(kafka, *scene.lists):
        for stage, reached in stages.items():
            with running(*roll, log=log) as run:
                kafka.wait_until(lambda run=run, reached=reached: run.poll() is not None or reached(), stage, 240)
                assert run.poll() is None, f"it ended before {stage}: {log.read_text()}"
            assert any(replicas(kafka, topic) != lists for topic, lists in scene.lists.items()), stage
            kafka.free_lease()
            switch_machine()
        assert "Resuming" in rackwise(*roll, "--throttle", "50MB").prose
    scene.check([1])
