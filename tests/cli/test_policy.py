"""The policy file, and the commands that obey it."""

import json
from xml.etree import ElementTree

import jsonschema
import pytest
import yaml
from msgspec.structs import replace

from rackwise.model.admin import Cause, Rejection
from rackwise.model.snapshot import Topic
from tests.support.clusters import ring, saved, snapshot
from tests.support.operating import reassignment
from tests.support.servers import ROOT

CLUSTER = snapshot("abcabc", {"poc_a": [(1, 2, 3), (4, 2, 3)], "other": [(4, 5, 6)]})
POC = "version: 1\nrules:\n  - name: poc\n    topics: [poc_*]\n    only: [1, 2, 3]\n"


@pytest.fixture
def at(tmp_path):
    def flags(policy=POC, cluster=CLUSTER):
        (tmp_path / "p.yaml").write_text(policy)
        return "--snapshot", saved(tmp_path / "s.json", cluster), "--policy", "p.yaml"

    return flags


def test_a_violation_has_its_rule_partition_broker_and_remedy_in_every_form(rackwise, at, tmp_path):
    said = rackwise("check", *at(), "--junit", "j.xml", expect=1).prose
    assert "error, rule poc, 1 partition: may be only on brokers 1-3. poc_a-1 on broker 4 Repair it with" in said
    found = rackwise("check", *at(), "--json", expect=1).json
    assert [(v["rule"], v["topic"], v["partition"], v["brokers"]) for v in found["violations"]] == [
        ("poc", "poc_a", 1, [4])
    ]
    assert (found["cluster_id"], found["topics"], len(found["policy_sha256"]), found["time"][-1]) == (
        "test",
        ["poc_a"],
        64,
        "Z",
    )
    cases = ElementTree.parse(tmp_path / "j.xml").findall(".//testcase")
    assert {case.get("name"): len(case) for case in cases} == {"poc": 1, "rack": 0, "restart": 0}


def test_ten_thousand_violations_are_still_readable(rackwise, at):
    out = rackwise("check", *at(cluster=snapshot("abcabc", {"poc_a": [(4, 2, 3)] * 10_000})), expect=1).out
    assert "10,000 partitions" in out and len(out.splitlines()) < 15


def test_the_built_in_rules_fail_alone_and_warn_beside_a_policy(rackwise, at):
    source = at(cluster=snapshot("abcabc", {"poc_a": [(1, 2, 3)], "t": [(1, 4, 2), (1, 2)]}))
    assert {v["rule"] for v in rackwise("check", *source[:2], "--json", expect=1).json["violations"]} == {
        "rack",
        "restart",
        "same-factor",
    }
    assert "0 violations and 3 warnings" in rackwise("check", *source).out
    rackwise("check", *source[:2], "--only", "1-3", "--topics", "poc_*")
    rackwise("check", *source[:2], "--only", "1-3", expect=1)
    rackwise("check", *source[:2], "--empty", "5,6")
    assert "t-0 on broker 4" in rackwise("check", *source[:2], "--empty", 4, expect=1).out


def test_a_replica_in_mid_move_counts_and_a_plan_is_vetted(rackwise, at, tmp_path):
    leaving = snapshot("abcabc", {"poc_a": [{"replicas": [1, 2, 3, 4], "adding": [1], "removing": [4]}]})
    rackwise("check", *at(cluster=leaving), expect=1)
    rackwise("check", *at(), "--plan", reassignment(tmp_path / "good.json", "poc_a", (1, 2, 3), (3, 2, 1)))
    worse = reassignment(tmp_path / "worse.json", "poc_a", (1, 2, 3), (4, 2, 6))
    assert "poc_a-1 (poc)" in rackwise("apply", worse, *at(), "--yes", expect=1).err
    rackwise("apply", reassignment(tmp_path / "no-worse.json", "poc_a", (3, 2, 1), (2, 4, 3)), *at(), "--yes")


def test_what_cannot_be_seen_is_noted_or_fails_closed(rackwise, at):
    tiered = replace(CLUSTER, topics=(Topic("poc_a", 2, tiered=True), Topic("other")))
    policy = "version: 1\nbrokers: [{match: [1, 2, 3], labels: {dc: x}}]\nrules:\n"
    policy += "- {name: a, topics: poc_*, only: {dc: x}}\n"
    policy += "- {name: b, topics: nothing, factor: 3}\n- {name: c, topics: other, min_isr: {min: 2}}"
    said = rackwise("check", *at(policy, tiered), expect=1).prose
    for sentence in (
        "whose dc is unknown",
        "Rule 'b' matches no topic",
        "Tiered storage is on for poc_a",
        "rule c, 1 topic: min ISR is unknown",
    ):
        assert sentence in said


@pytest.mark.parametrize(
    ("policy", "status", "sentence"),
    [
        (POC.replace("only", "onyl"), 2, "p.yaml, line 5: "),
        (POC.replace("only", "onyl"), 2, "Did you mean 'only'?"),
        (POC + "    only: [1]\n", 2, "line 6"),
        (POC.replace("[1, 2, 3]", "{rack: d}"), 2, "line 5: {rack: d} matches no broker"),
        (POC.replace("version: 1", "version: 2"), 2, "Upgrade"),
        (POC.replace("only: [1, 2, 3]", "dedicated: true"), 2, "`dedicated` needs `only`"),
        (POC.replace("only: [1, 2, 3]", "factor: {min: 3, max: 2}"), 2, "no more than `max`"),
        (POC + POC.partition("rules:\n")[2], 2, "also named 'poc'"),
        (
            POC + "  - {name: other, topics: '*', never: [1]}",
            1,
            "Rules 'poc' (p.yaml, line 3) and 'other' (p.yaml, line 6) cannot be met together",
        ),
    ],
)
def test_a_faulty_policy_says_where(rackwise, at, policy, status, sentence):
    said = rackwise("plan", *at(policy), expect=status).err
    assert sentence in said and said.count("\n") == 1


def test_check_names_rules_that_cannot_hold_together(rackwise, at):
    said = rackwise("check", *at(POC + "  - {name: other, topics: '*', never: [1]}"), expect=1).prose
    assert "Rules 'poc' (p.yaml, line 3) and 'other' (p.yaml, line 6) cannot be met together" in said


EXAMPLES = {
    "residency": ({1: "eu-a", 2: "eu-b", 3: "eu-c", 4: "us-a", 5: "us-b", 6: "us-c"}, "pii.users", {1, 2, 3}),
    "stretch": (dict(enumerate(["dc1-a", "dc1-b", "dc2-a", "dc2-b"] * 2, 1)), "orders", set(range(1, 9))),
    "dedicated-disks": ("abcabc", "ticks", {4, 5, 6}),
}


@pytest.mark.parametrize("example", sorted((ROOT / "examples").glob("*.yaml")), ids=lambda path: path.stem)
def test_each_example_fits_the_schema_and_is_met_by_a_plan(rackwise, at, example):
    racks, topic, brokers = EXAMPLES[example.stem]
    jsonschema.validate(yaml.safe_load(example.read_text()), rackwise("policy", "schema").json)
    source = (
        *at(example.read_text(), snapshot(racks, {topic: ring(range(1, 7), 12), "more": ring(range(1, 7), 6)})),
        "--cluster",
        "eu",
    )
    rackwise("check", *source, expect=1)
    rows = rackwise("plan", *source, "--out", "plan.json", "--json").json["partitions"]
    assert {b for row in rows if row["topic"] == topic for b in row["replicas"]} == brokers
    assert "No violations" in rackwise("check", *source, "--plan", "plan.json").out
    rackwise("apply", "plan.json", *source, "--yes")


def test_the_first_policy_is_met_and_the_schema_refuses_a_misspelling(rackwise, at, tmp_path):
    source = at(cluster=snapshot("abc", {"t": [(1, 2, 3)], "thin": [(1,)]}))[:2]
    rackwise("policy", "init", *source, "--out", "first.yaml")
    rackwise("check", *source, "--policy", "first.yaml")
    rackwise("policy", "init", *source, "--out", "first.yaml", expect=2)
    schema = rackwise("policy", "schema").json
    for path in (tmp_path / "first.yaml", ROOT / "tests" / "data" / "plugin-vectors.yaml"):
        jsonschema.validate(yaml.safe_load(path.read_text()), schema)
    with pytest.raises(jsonschema.ValidationError):
        jsonschema.validate(yaml.safe_load(POC.replace("only", "onyl")), schema)


def test_new_partitions_go_to_the_least_loaded_with_leaders_rotated(rackwise, at):
    create = "topic", "create", "--replication-factor", 3, "--print"
    lists = [each.split(":") for each in rackwise(*create, "poc_b", "--partitions", 3, *at()).out.strip().split(",")]
    assert [sorted(each) for each in lists] == [["1", "2", "3"]] * 3
    assert "".join(each[0] for each in lists) in ("231", "213")
    assert sorted(rackwise(*create, "new", "--partitions", 1, *at()).out.strip().split(":")) == ["1", "5", "6"]
    grown = rackwise("topic", "grow", "other", "--partitions", 2, *at(), "--yes", "--json").json
    assert grown["replicas"][0] == [4, 5, 6] and sorted(grown["replicas"][1]) == [1, 2, 3]


@pytest.mark.parametrize(
    ("arguments", "status", "sentence"),
    [
        ("create poc_b --replica-assignment 1:2:6", 1, "Rule 'poc' does not allow the replicas of poc_b-0"),
        ("create new --replica-assignment 1:4:2", 1, "break the rack rule"),
        ("create new --replica-assignment 1:2,3", 2, "the same number of replicas"),
        ("create new --replica-assignment 1:9", 2, "no broker 9"),
        ("create poc_b --partitions 1 --replication-factor 4", 1, "that leaves only brokers 1-3"),
        ("create other --partitions 1 --replication-factor 1", 1, "exists already"),
        ("create a/b --partitions 1 --replication-factor 1", 2, "not a topic name"),
        ("grow poc_a --partitions 2", 2, "a larger total"),
    ],
)
def test_a_topic_that_is_refused(rackwise, at, arguments, status, sentence):
    assert sentence in rackwise("topic", *arguments.split(), *at(), "--yes", expect=status).err


def test_a_plan_says_what_moves_cannot_mend(rackwise, at):
    flags = "plan", "--balance", "none", *at(POC + "    min_isr: {min: 3}\n")
    said = rackwise(*flags, "--exclude", "poc_a").prose
    assert "This plan changes nothing, and the policy is still broken." in said and "Nothing to do" not in said
    assert "Rule poc, 1 topic (poc_a): min ISR must be at least 3. Set its min.insync.replicas." in said
    assert "Rule poc, 1 partition (poc_a-1): may be only on brokers 1-3. Plan without --topics or --exclude" in said
    assert "Plan again for what the budget leaves." in rackwise(*flags, "--max-moves", 0).prose
    (left,) = rackwise(*flags, "--json").json["summary"]["unmended"]
    assert (left["rule"], left["severity"], left["count"], left["topics"]) == ("poc", "error", 1, ["poc_a"])
    assert "will still" not in rackwise("plan", *at()).prose


def test_a_policy_makes_no_broker_that_is_down_the_preferred_leader(rackwise, at):
    flags = at(
        "version: 1\nrules: [{name: r, topics: [t], leader: [3]}]", snapshot("abc", {"t": [(1, 2, 3)]}, down=[3])
    )
    document = rackwise("plan", *flags, "--json").json
    assert document["partitions"] == []
    assert document["summary"]["unmended"][0]["remedy"] == "What is held can be repaired once it is free to move."


def test_new_partitions_avoid_a_broker_that_is_down_and_name_it(rackwise, at):
    flags = *at(cluster=snapshot("abc", {"t": [(1, 2)]}).with_down([3])), "--print"
    assert "3" not in rackwise("topic", "create", "u", "--partitions", 4, "--replication-factor", 2, *flags).out
    assert "3" not in rackwise("topic", "grow", "t", "--partitions", 4, *flags).out
    for how in (("--partitions", 1, "--replication-factor", 3), ("--replica-assignment", "1:3")):
        assert "Broker 3 is down" in rackwise("topic", "create", "u", *how, *flags, expect=1).err


def test_a_topic_is_not_grown_from_some_of_its_partitions(rackwise, at):
    part = replace(CLUSTER, partitions=CLUSTER.partitions[1:])
    ran = rackwise("topic", "grow", "poc_a", "--partitions", 3, "--print", *at(cluster=part), expect=2)
    assert "shows only some partitions of poc_a" in ran.err


@pytest.mark.parametrize(("cause", "status"), [(None, 0), (Cause.INVALID, 1), (Cause.DENIED, 3)])
@pytest.mark.parametrize("arguments", ["create new --replica-assignment 1:2:3", "grow other --partitions 2"])
def test_a_dry_run_ends_as_the_real_thing_would(rackwise, simulate, monkeypatch, arguments, cause, status):
    cluster = simulate(CLUSTER)
    for call in ("create_topic", "add_partitions") if cause else ():
        monkeypatch.setattr(cluster, call, lambda *_: Rejection(cause, "not today"))
    ran = rackwise("topic", *arguments.split(), "-b", "any", "--dry-run", expect=status)
    assert ("Kafka would not take it: not today." in ran.err) == bool(cause)
    assert len(cluster.truth().partitions) == 3
    rackwise("topic", *arguments.split(), "-b", "any", "--yes", expect=status)


def test_a_context_names_its_policy_and_a_flag_outranks_a_variable(rackwise, at, tmp_path, monkeypatch):
    source = at()[:2]
    monkeypatch.setenv("RACKWISE_CONFIG", str(tmp_path / "config.yaml"))
    (tmp_path / "config.yaml").write_text(
        json.dumps({"contexts": {"prod": {"bootstrap-server": "127.0.0.1:1", "policy": "p.yaml"}}})
    )
    rackwise("check", *source, "--context", "prod", expect=1)
    rackwise("check", *source, "--context", "prod", "--no-policy")
    assert "Did you mean 'prod'" in rackwise("check", "--context", "prd", expect=2).err
    monkeypatch.setenv("RACKWISE_BOOTSTRAP_SERVER", "127.0.0.1:1")
    rackwise("check", *source)
    assert "secret" not in rackwise("check", "-b", "me:secret@host", expect=2).err
