"""The record's topic holds up no restart, fails no check and stops no plan."""

import json

import msgspec
import pytest
from msgspec.structs import replace

import rackwise as library
from rackwise.batching.batches import batches, rollable
from rackwise.batching.costs import strays
from rackwise.control.outlook import outlook
from rackwise.control.roll.health import classify
from rackwise.formats.policy import parse_policy
from rackwise.formats.policy_start import starting_policy
from rackwise.model.record import RECORD_PARTITION, RECORD_TOPIC
from rackwise.model.snapshot import Topic
from rackwise.safety.min_isr import MinIsrRule
from rackwise.safety.stopping import StopRules, blocked_nodes, ok_to_stop
from rackwise.serve.admission import Review, TopicRequest, portal_verdict, review_reasons
from tests.support.clusters import ring, saved, snapshot

ORDERS = ring([1, 2, 3], 3)
UNWELL = {
    "alone": {"replicas": (1,)},
    "last in sync": {"replicas": (1, 2, 3), "isr": (1,)},
    "offline": {"replicas": (1, 2), "isr": (), "leader": None},
    "unknown": {"replicas": (1, 2), "isr": None, "leader": 1},
}


def cluster(record, racks="abc", orders=ORDERS, record_min_isr=1, **rest):
    made = snapshot(racks, {RECORD_TOPIC: [record], "orders": orders}, **rest)
    return replace(made, topics=(Topic(RECORD_TOPIC, record_min_isr), made.topics[1]))


def policy(rule):
    return parse_policy(f'version: 1\nrules: [{{name: rule, topics: ["*"], {rule}}}]')


def broken(verdict):
    return {(each.topic, each.kind, each.severity) for group in verdict.groups for each in group.violations}


def planned(start, rules=None, **request):
    changes = library.plan(start, library.Request(**request), policy=rules).plan.partitions
    return next((set(change.replicas) for change in changes if change.id == RECORD_PARTITION), None)


@pytest.mark.parametrize("min_isr", [1, 2, None])
@pytest.mark.parametrize("record", UNWELL.values(), ids=UNWELL)
def test_the_record_keeps_no_broker_from_stopping_and_no_roll_waiting(record, min_isr):
    start = cluster(record, record_min_isr=min_isr)
    assert (ok_to_stop(start, [1]), ok_to_stop(start, [2]), blocked_nodes(start)) == ([], [], {})
    assert StopRules(start, (), ["*"]).unavailable([1]) == []
    assert {health.state for health in classify(start, frozenset(), {}).values()} == {"serving"}
    assert {each.partition.topic for each in ok_to_stop(start, [1, 2])} == {"orders"}


@pytest.mark.parametrize("condition", ["disjoint", "min-isr"])
@pytest.mark.parametrize("record", [(1, 4), (1, 4, 5)])
def test_brokers_that_share_only_the_record_restart_together(condition, record):
    orders = [(a, b, c) for a in (1, 4) for b in (2, 5) for c in (3, 6)]
    start = cluster(record, "abcabc", orders)
    assert batches(start, condition=condition, canary=False).batches == ((1, 4), (2, 5), (3, 6))


def test_the_record_is_not_named_as_a_stray():
    start = cluster((1, 4), "abcabc", [(2, 5, 1), (1, 2, 3), (4, 5, 6), (2, 4, 3), (5, 1, 6), (5, 3, 4), (2, 6, 1)])
    found = strays(StopRules(start), batches(start, canary=False).batches, 2, "disjoint", False)
    assert [str(partition) for partition in found.partitions] == ["orders-0"]


def test_a_roll_leaves_out_a_stopped_broker_that_holds_only_the_record():
    assert rollable(cluster((1, 2, 4), "abca", down=[4])) == {1, 2, 3}


def test_the_default_min_isr_is_not_written_while_that_would_strand_the_record():
    rule = MinIsrRule(cluster((4,), "abca", down=[4]))
    assert rule.objection(None).startswith("_rackwise-0 has no live leader with broker 4 down")
    assert rule.objection("orders") is None


@pytest.mark.parametrize("min_isr", [1, None])
@pytest.mark.parametrize("rule", ["factor: 3, min_isr: 2", "replicas: {by: rack, counts: {a: 1, b: 1, c: 1}}"])
def test_rules_on_how_many_pass_over_the_record(rule, min_isr):
    start = cluster((1,), record_min_isr=min_isr)
    assert broken(library.check(start)) == broken(library.check(start, policy(rule))) == set()
    assert planned(start, policy(rule)) is None


def test_a_first_policy_makes_no_exception_for_the_record():
    assert RECORD_TOPIC.encode() not in starting_policy(cluster((1,)))


def test_rules_on_where_hold_for_the_record_and_a_plan_mends_it():
    start, rules = cluster((4, 2), "abca"), policy("never: [4], factor: 3")
    assert broken(library.check(start, rules)) == {(RECORD_TOPIC, "only", "error")}
    assert planned(start, rules, balance="none") in ({1, 2}, {2, 3})


def test_a_record_for_which_the_rules_leave_no_room_keeps_its_replicas():
    start, rules = cluster((1, 2, 3), orders=[(1, 2), (2, 1)], min_isr=1), policy("only: [1, 2]")
    verdict = library.check(start, rules)
    assert (broken(verdict), verdict.notes) == (set(), ())
    assert planned(start, rules, balance="none") is None


def test_a_record_that_alone_is_uneven_over_racks_is_only_a_warning():
    assert broken(library.check(cluster((1, 2, 4), "abca"))) == {(RECORD_TOPIC, "rack", "warning")}


def test_a_plan_changes_the_factor_of_the_record_only_when_it_is_named():
    start = cluster((1, 2, 3))
    assert planned(start, replication_factor=2, topics=("*",)) is None
    assert len(planned(start, replication_factor=2, topics=(RECORD_TOPIC,))) == 2


@pytest.mark.parametrize(
    ("racks", "rules", "expected"),
    [
        ("abcc", None, {1, 2, 4}),
        ("abca", None, {1, 2, 4}),
        ("abc", None, {1, 2}),
        ("abcc", policy("never: [4]"), {1, 2}),
    ],
    ids=["replaced", "fewer racks", "too few brokers", "too few allowed"],
)
def test_a_plan_takes_the_record_off_a_removed_broker_whatever_that_costs_it(racks, rules, expected):
    start = cluster((1, 2, 3), racks, [(1, 2), (3, 1)], min_isr=1, record_min_isr=None)
    assert broken(library.check(start, empty=[3])) >= {(RECORD_TOPIC, "empty", "error")}
    assert planned(start, rules, remove=(3,)) == expected


def hidden_from_credentials(simulate, _):
    simulate(cluster((4, 2), "abcaa")).denied.add(("Describe", RECORD_TOPIC))
    return "-b", "any"


def hidden_in_files(_, folder):
    log = {"partition": str(RECORD_PARTITION), "size": 1, "offsetLag": 0, "isFuture": False}
    dirs = [{"broker": b, "logDirs": [{"logDir": "/data", "error": None, "partitions": [log]}]} for b in (2, 4)]
    (folder / "dirs.json").write_text(json.dumps({"version": 1, "brokers": dirs}))
    described = saved(folder / "cluster.json", snapshot("abcaa", {"orders": ORDERS}))
    return "--snapshot", described, "--snapshot", folder / "dirs.json"


@pytest.mark.parametrize("hide", [hidden_from_credentials, hidden_in_files])
def test_a_hidden_record_makes_no_snapshot_partial_but_its_brokers_are_not_empty(hide, simulate, rackwise, tmp_path):
    source = hide(simulate, tmp_path)
    rackwise("snapshot", *source, "--out", tmp_path / "saved.json")
    for flags in (source, ("--snapshot", tmp_path / "saved.json")):
        assert "Log dirs show it on these brokers: 2, 4." in rackwise("check", "--empty", 5, *flags).prose
        assert "log dirs show _rackwise there" in rackwise("check", "--empty", 4, *flags, expect=1).prose
    assert ok_to_stop(library.read_snapshot(tmp_path / "saved.json"), [4]) == []


def test_a_record_whose_configs_are_denied_is_shown_without_them(simulate):
    simulated = simulate(cluster((1, 2)))
    simulated.denied.add(("DescribeConfigs", RECORD_TOPIC))
    assert [(topic.name, topic.min_isr) for topic in simulated.snapshot().topics] == [
        (RECORD_TOPIC, None),
        ("orders", 2),
    ]


@pytest.mark.parametrize(("name", "allowed"), [(RECORD_TOPIC, True), ("other", False)])
def test_admission_passes_over_the_factor_and_min_isr_of_the_record(name, allowed):
    found = outlook(snapshot("abc", {"orders": ORDERS}), policy("factor: 3, min_isr: 2"))
    topic = {"kind": "KafkaTopic", "spec": {"topicName": name, "replicas": 1}}
    review = msgspec.convert({"request": {"uid": "7", "object": topic}}, Review)
    assert (review_reasons(review, found) == []) == allowed
    assert portal_verdict(TopicRequest(name, 1, 1), found).allowed == allowed
