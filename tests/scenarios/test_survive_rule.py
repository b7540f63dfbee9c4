"""The policy rule `survive`, in every command that obeys a policy."""

from random import Random

import jsonschema
import msgspec
import pytest
import yaml
from msgspec.structs import replace

from rackwise import Request, check, plan, what_if
from rackwise.control.outlook import outlook
from rackwise.formats.policy import parse_policy
from rackwise.model.snapshot import Topic
from rackwise.serve.admission import Review, TopicRequest, portal_verdict, review_reasons
from tests.support.clusters import saved, snapshot
from tests.support.operating import reassignment
from tests.support.seeds import seeds

BY_RACK = "version: 1\nrules: [{name: safe, topics: '*', survive: rack}]\n"
BY_DC = """version: 1
brokers:
  - {match: [1, 2], labels: {dc: x}}
  - {match: [3, 4], labels: {dc: y}}
  - {match: [5, 6], labels: {dc: z}}
rules: [{name: safe, topics: '*', survive: dc}]
"""
SIX_RACKS = "abcdef"


@pytest.fixture
def at(tmp_path):
    def flags(cluster, policy=BY_RACK):
        (tmp_path / "p.yaml").write_text(policy)
        return "--snapshot", saved(tmp_path / "s.json", cluster), "--policy", "p.yaml"

    return flags


def broken(verdict):
    return [(each.kind, str(each.partition or each.topic)) for each in verdict.violations if each.rule == "safe"]


@pytest.mark.parametrize("seed", seeds(20))
def test_it_names_the_partitions_that_what_if_does_and_a_plan_mends_all_that_can_be(seed):
    random, policy = Random(seed), parse_policy(BY_RACK)
    topics = {f"t{factor}": [random.sample(range(1, 7), factor) for _ in range(6)] for factor in range(1, 6)}
    cluster = snapshot(random.choice(["abcabc", "ababab", "aaaabc"]), topics, min_isr=random.randint(1, 3))
    losses = what_if(cluster, each="rack").losses
    stopped = {f"{t}-{n}" for loss in losses for of in (loss.offline, loss.read_only) for t in of for n in of[t]}
    found = broken(check(cluster, policy))
    assert {name for _, name in found} == stopped
    mended = plan(cluster, Request(balance="none"), policy=policy).plan
    assert broken(check(cluster, policy, plan=mended)) == [each for each in found if each[0] == "survive"]


def test_plans_keep_to_any_label_and_move_only_what_must(rackwise, at):
    cluster = snapshot(SIX_RACKS, {"t": [(1, 2, 3), (1, 3, 5)], "lax": [(1, 2, 3)]})
    source = at(replace(cluster, topics=(Topic("t", 2), Topic("lax", 1))), BY_DC)
    said = rackwise("check", *source, expect=1).prose
    assert "1 partition: has too many replicas in one dc to survive its loss. t-0 on brokers 1-3 Repair it" in said
    assert rackwise("plan", *source, "--balance", "none", "--out", "plan.json", "--json").json["summary"]["moves"] == 1
    rackwise("check", *source, "--plan", "plan.json")
    rackwise("plan", *source, "--out", "plan.json")
    rackwise("check", *source, "--plan", "plan.json")


def test_the_remedy_for_too_low_a_factor_works(rackwise, at):
    source = at(snapshot("abab", {"t": [(1, 2, 3)]}))
    said = rackwise("check", *source, expect=1).prose
    assert "cannot survive the loss of one rack with 3 replicas and min ISR 2" in said
    assert "`rackwise plan --topics t --replication-factor 4`, or lower min.insync.replicas" in said
    rackwise("plan", *source, "--topics", "t", "--replication-factor", 4, "--out", "plan.json")
    rackwise("check", *source, "--plan", "plan.json")
    assert "Give it brokers with another rack" in rackwise("check", *at(snapshot("aaa", {"t": [(1, 2)]})), expect=1).out


def test_a_new_factor_is_placed_to_survive():
    cluster, policy = snapshot(SIX_RACKS, {"t": [(1, 3), (2, 4), (3, 5), (1, 6)]}), parse_policy(BY_DC)
    raised = plan(cluster, Request(topics="t", replication_factor=3), policy=policy).plan
    assert len(broken(check(cluster, policy))) == 4 and not broken(check(cluster, policy, plan=raised))


def test_what_no_move_can_mend_blocks_no_plan_and_is_left_alone_by_watch():
    policy = parse_policy(BY_RACK)
    cluster = snapshot("abcabc", {"pair": [(1, 2)], "t": [(1, 4, 2)]})
    assert (outlook(cluster, policy).verdict.errors, outlook(cluster, policy).repairable) == (2, 1)
    proposal = plan(cluster, Request(remove=1), policy=policy)
    assert [(each.rule, each.partitions) for each in proposal.unmended] == [("safe", (("pair", 0),))]


def test_apply_refuses_only_a_plan_that_adds_a_violation(rackwise, at, tmp_path):
    source = at(snapshot(SIX_RACKS, {"t": [(1, 3, 5)], "solo": [(1,)]}), BY_DC)
    worse = reassignment(tmp_path / "worse.json", "t", (1, 2, 5))
    assert "safe" in rackwise("apply", worse, *source, "--dry-run", expect=1).err
    rackwise("apply", reassignment(tmp_path / "nearer.json", "solo", (1, 3)), *source, "--dry-run")


def test_the_rack_rule_is_still_checked_beside_it():
    verdict = check(snapshot("abcabc", {"t": [(1, 4, 2)]}, min_isr=1), parse_policy(BY_RACK))
    assert ([each.rule for each in verdict.violations], verdict.covered) == (["rack"], {"safe": 1})


def test_what_is_unknown_is_a_violation_and_the_record_is_none(rackwise, at):
    policy = parse_policy(BY_RACK)
    assert broken(check(snapshot("abc", {"t": [(1, 2, 3)]}, min_isr=None), policy)) == [("unknown", "t")]
    assert broken(check(snapshot("abc-", {"t": [(1, 2, 4)]}), policy)) == [("only", "t-0")]
    assert broken(check(snapshot("abc", {"_rackwise": [(1,)]}), policy)) == []
    said = rackwise("check", *at(snapshot("abc", {"t": [(1,)]}), BY_RACK.replace("rack}", "rak}")), expect=2).err
    assert "line 2" in said and "Did you mean 'rack'?" in said


def test_the_file_and_its_schema_take_one_label(rackwise, at):
    schema = rackwise("policy", "schema").json
    jsonschema.validate(yaml.safe_load(BY_DC), schema)
    for wrong in (BY_RACK.replace("rack}", "[rack]}"), BY_RACK.replace("rack}", "''}")):
        assert "line 2" in rackwise("check", *at(snapshot("a", {}), wrong), expect=2).err
        with pytest.raises(jsonschema.ValidationError):
            jsonschema.validate(yaml.safe_load(wrong), schema)


def test_new_partitions_are_placed_to_survive(rackwise, at):
    source = at(snapshot(SIX_RACKS, {"t": [(1, 3, 5)]}), BY_DC)
    flags = "--partitions", 12, "--replication-factor", 3, "--config", "min.insync.replicas=2", "--dry-run", "--json"
    placed = rackwise("topic", "create", "new", *source, *flags).json["replicas"]
    assert [sorted((b + 1) // 2 for b in replicas) for replicas in placed] == [[1, 2, 3]] * 12


def test_a_portal_is_told_why_a_topic_would_not_survive():
    seen = outlook(snapshot(SIX_RACKS, {"t": [(1, 3, 5)]}), parse_policy(BY_DC))
    two = {"min.insync.replicas": 2}
    assert portal_verdict(TopicRequest("new", 1, 3, two), seen).allowed
    assert "Give it 3 replicas." in portal_verdict(TopicRequest("new", 1, 2, two), seen).reasons[0]
    assert "Set it in the topic's config." in portal_verdict(TopicRequest("new", 1, 3), seen).reasons[0]
    verdict = portal_verdict(TopicRequest("new", config=two, assignment=[(1, 2, 3)]), seen)
    assert "would not on brokers 1-3" in verdict.reasons[0] and verdict.assignment


@pytest.mark.parametrize(
    ("policy", "factor", "said"),
    [(BY_RACK, 3, ""), (BY_RACK, 2, "Give it 3"), (BY_RACK, None, "spec.replicas"), (BY_DC, 3, "topic create")],
)
def test_the_webhook_leaves_only_racks_to_kafka(policy, factor, said):
    spec = {"partitions": 1, "replicas": factor, "config": {"min.insync.replicas": 2}}
    request = {"uid": "u", "object": {"kind": "KafkaTopic", "metadata": {"name": "new"}, "spec": spec}}
    seen = outlook(snapshot(SIX_RACKS, {"t": [(1, 3, 5)]}), parse_policy(policy))
    reasons = review_reasons(msgspec.convert({"request": request}, Review), seen)
    assert said in " ".join(reasons) and bool(reasons) == bool(said)


def test_the_plugin_gets_one_rule_that_leaves_only_racks_to_kafka(rackwise, at):
    cluster = snapshot(SIX_RACKS, {"t": [(1, 3, 5)]})
    by_rack, by_dc = (rackwise("policy", "export", *at(cluster, policy)).out for policy in (BY_RACK, BY_DC))
    assert "rules=1\n" in by_rack and "explicit" not in by_rack and "rule.0.explicit=true" in by_dc


def test_a_topic_that_could_not_survive_is_not_created(rackwise, at):
    create = "topic", "create", "new", *at(snapshot(SIX_RACKS, {"t": [(1, 3, 5)]}), BY_DC), "--print"
    pair, two = ("--partitions", 1, "--replication-factor", 2), ("--config", "min.insync.replicas=2")
    assert "Give it 3 replicas." in rackwise(*create, *pair, *two, expect=1).err
    assert "would not on brokers 1-3" in rackwise(*create, "--replica-assignment", "1:2:3", *two, expect=1).err
    assert "Give --config" in rackwise(*create, *pair, expect=2).err


def test_a_plan_names_the_rule_once_and_blames_it_only_for_its_own_moves(rackwise, at):
    plan = "plan", *at(snapshot("abcabc", {"t": [(1, 4, 2)]}, min_isr=1)), "--balance", "none"
    assert "The rules that bear on it: safe." in rackwise(*plan, "--explain", "t-0").prose
    assert rackwise(*plan, "--json").json["summary"]["causes"] == {"rack rule": 1}
