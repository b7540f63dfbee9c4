"""The CreateTopicPolicy: against the Python rules, on a real controller, and under a real MirrorMaker 2."""

import subprocess
from itertools import permutations, product
from random import Random

import pytest
from msgspec.structs import replace

import rackwise as library
from rackwise.formats.plugin_rules import export_rules
from rackwise.formats.policy import parse_policy
from rackwise.policy.rulebook import Rulebook
from rackwise.sandbox import Layout, Sandbox
from tests.support.clusters import snapshot
from tests.support.live_kafka import wait_until
from tests.support.servers import ROOT, background, build_plugin, from_maven

pytestmark = [pytest.mark.live("own"), pytest.mark.needs("javac", "mvn")]
VECTORS = ROOT / "tests" / "data" / "plugin-vectors.yaml"
TOPICS = [
    "poc_a",
    "poc_",
    "pay.eu",
    "pay.test",
    "eu.pay.x",
    "us.eu.pii.a",
    "pii.a",
    "ticks",
    "t-1",
    "t-x",
    "other",
    "eu.",
]


@pytest.fixture(scope="module")
def plugin(tmp_path_factory):
    return build_plugin(tmp_path_factory.mktemp("plugin"))


def test_the_plugin_agrees_with_check(plugin, tmp_path):
    racks, policy = "aabbcc", replace(parse_policy(VECTORS.read_text()), cluster="us")
    (tmp_path / "rules").write_bytes(export_rules(Rulebook(snapshot(racks, {}), policy), "id"))
    (tmp_path / "cut").write_bytes((tmp_path / "rules").read_bytes()[:-12])
    sets = [each for size in (2, 3) for each in permutations(range(1, 7), size)]
    cases = Random(1).sample(list(product(TOPICS, sets, (1, 2))), 900)
    lines = [f"rules {topic} {':'.join(map(str, replicas))} {min_isr}" for topic, replicas, min_isr in cases]
    extra = [
        "rules pay.eu x2 2",
        "rules other x3 1",
        "rules __consumer_offsets x3 1",
        "rules _rackwise x1 1",
        "cut pii.a x3 1",
        "absent pii.a x3 1",
    ]
    jar, libs = plugin
    java = ["java", "-cp", f"{jar}:{libs}/*", ROOT / "plugin" / "test" / "io" / "rackwise" / "Judge.java"]
    answers = subprocess.run(
        java, input="\n".join(lines + extra), cwd=tmp_path, capture_output=True, text=True, check=True
    ).stdout.splitlines()
    expected = [
        library.check(snapshot(racks, {topic: [replicas]}, min_isr=min_isr), policy).ok
        for topic, replicas, min_isr in cases
    ]
    assert [answer == "admitted" for answer in answers[: len(cases)]] == expected
    assert 50 < sum(expected) < 850
    payments, other, *rest = answers[len(cases) :]
    assert payments.endswith(
        "rackwise topic create pay.eu --partitions 1 --replication-factor 3 --config min.insync.replicas=2"
    )
    assert "Kafka's own placement" in other and rest == ["admitted"] * 4


def guarded(plugin, rules, racks, version):
    settings = {"create.topic.policy.class.name": "io.rackwise.PlacementPolicy", "rackwise.rules.file": str(rules)}
    return Layout(racks=racks, version=version, combined=True, classpath=(str(plugin[0]),), settings=settings)


def create(sandbox, topic, *flags):
    ran = sandbox.tool("kafka-topics", "--bootstrap-server", sandbox.bootstrap, "--create", "--topic", topic, *flags)
    return ran.stdout + ran.stderr


def test_a_controller_refuses_admits_and_reloads(plugin, rackwise, tmp_path):
    (tmp_path / "policy.yaml").write_text('version: 1\nrules: [{name: poc, topics: ["poc_*"], only: [1]}]')
    with Sandbox.up(tmp_path / "k", guarded(plugin, tmp_path / "rules", ("a", "b"), "4.4.0")) as sandbox:
        at = "-b", sandbox.bootstrap, "--policy", "policy.yaml"
        assert "Created" in create(sandbox, "poc_early", "--replica-assignment", "2")
        rackwise("policy", "export", *at, "--out", "rules")
        wait_until(lambda: "Loaded the rules" in sandbox.log_file(1).read_text())
        assert "may be only on brokers [1]" in create(sandbox, "poc_a", "--replica-assignment", "2")
        refusal = create(sandbox, "poc_a", "--partitions", "2", "--replication-factor", "1")
        rackwise(*refusal.partition("Use: rackwise ")[2].splitlines()[0].split(), *at, "--yes")
        (tmp_path / "rules").write_text("broken")
        wait_until(lambda: "the last good rules stay" in sandbox.log_file(1).read_text())
        for flag in ("--dry-run", "--yes"):
            ran = rackwise("topic", "create", "poc_b", "--replica-assignment", 2, *at[:2], flag, expect=1)
            assert "Under rule 'poc'" in ran.err


def test_a_forbidden_mirror_is_reported_and_then_refused(plugin, rackwise, tmp_path):
    jars = from_maven("org.apache.kafka:connect-mirror:3.9.2", "org.apache.kafka:connect-runtime:3.9.2")
    with (
        Sandbox.up(tmp_path / "eu", Layout(racks=("eu-1",), version="3.7.2", combined=True)) as eu,
        Sandbox.up(tmp_path / "us", guarded(plugin, tmp_path / "rules", ("us-1",), "3.7.2")) as us,
    ):
        (tmp_path / "config" / "rackwise").mkdir(parents=True)
        policy = ROOT / "examples" / "residency.yaml"
        contexts = "".join(
            f"  {n}: {{bootstrap-server: '{s.bootstrap}', policy: {policy}}}\n" for n, s in (("eu", eu), ("us", us))
        )
        (tmp_path / "config" / "rackwise" / "config.yaml").write_text(f"contexts:\n{contexts}")
        both = "check", "--context", "eu", "--context", "us", "--json"
        rackwise(
            "topic", "create", "pii.users", "--partitions", 1, "--replication-factor", 1, "--context", "eu", "--yes"
        )
        rackwise(*both)
        kinds = (
            "",
            "checkpoints.topic.",
            "heartbeats.topic.",
            "offset-syncs.topic.",
            "offset.storage.",
            "status.storage.",
            "config.storage.",
        )
        (tmp_path / "mm2.properties").write_text(
            f"clusters=eu,us\neu.bootstrap.servers={eu.bootstrap}\nus.bootstrap.servers={us.bootstrap}\n"
            "eu->us.enabled=true\nemit.heartbeats.enabled=false\nrefresh.topics.interval.seconds=1\n"
            "offset.storage.partitions=1\nstatus.storage.partitions=1\nplugin.discovery=service_load\n"
            + "".join(f"{kind}replication.factor=1\n" for kind in kinds)
        )
        java = "java", "-Xmx400m", "-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC", "-cp", f"{jars}/*"
        with background(tmp_path / "mm2.log", *java, "org.apache.kafka.connect.mirror.MirrorMaker", "mm2.properties"):
            found = wait_until(lambda: (ran := rackwise(*both, expect=None)).status == 1 and ran.json["clusters"])
        assert found["eu"]["ok"]
        assert ("eu.pii.users", "may exist only on eu") in {
            (v["topic"], v["reason"]) for v in found["us"]["violations"]
        }
        rackwise("policy", "export", "--context", "us", "--out", "rules")
        wait_until(lambda: "Loaded the rules" in us.log_file(1).read_text())
        assert "may exist only on eu" in create(us, "eu.pii.orders")
        eu.stop()
        found = rackwise(*both, expect=3).json["clusters"]
        assert "Cannot reach" in found["eu"]["error"] and found["us"]["errors"]
