"""Where the record's topic is created, and how it grows."""

import pytest
from msgspec.structs import replace

from rackwise.control.record_placement import record_replicas
from rackwise.model.policy import Counts, Policy, Range, Rule, Selector, Spread
from rackwise.model.record import RECORD_TOPIC
from rackwise.model.snapshot import LogDir
from tests.support.clusters import ring, snapshot


def on(*brokers):
    return Selector(frozenset(brokers))


def policy(topics=("*",), **rule):
    return Policy(rules=(Rule("rule", topics, **rule),))


def with_broker(cluster, broker, **fields):
    return replace(cluster, brokers=tuple(replace(b, **fields) if b.id == broker else b for b in cluster.brokers))


def test_a_new_record_goes_to_the_emptiest_broker_of_each_rack_and_is_led_by_the_one_that_leads_least():
    cluster = snapshot("abcabc", {"orders": [(1, 2, 3), (1, 2, 3), (4, 5, 3), (6, 1, 2)]})
    assert record_replicas(cluster, None, ()) == (5, 4, 6)


@pytest.mark.parametrize(("racks", "expected"), [("a", (1,)), ("--", (1, 2)), ("ab-a", (1, 2, 3)), ("", ())])
def test_few_brokers_and_missing_racks_do_not_stop_it(racks, expected):
    assert record_replicas(snapshot(racks, {}), None, ()) == expected


def test_it_keeps_off_brokers_that_are_down_cordoned_diskless_or_avoided():
    cluster = with_broker(snapshot("abcabc", {}, down=[1]), 2, cordoned=True)
    cluster = with_broker(cluster, 3, log_dirs=(LogDir("/data", failed=True),))
    assert record_replicas(cluster, None, [4]) == (5, 6)
    assert record_replicas(cluster, None, [4, 5, 6]) == ()


@pytest.mark.parametrize(
    ("rules", "expected"),
    [
        (policy(only=on(2, 5)), (2, 5)),
        (policy(never=on(1, 2)), (3, 4, 5)),
        (policy(("ticks",), only=on(1, 2, 5), dedicated=True), (3, 4, 6)),
        (policy(only=on(1, 2, 4, 5), spread=Spread("rack", 1)), (1, 2)),
        (policy(leader=on(6)), (6, 1, 2)),
        (policy(factor=Range(5), min_isr=Range(2)), (1, 2, 3)),
        (policy(factor=Range(1, 2)), (1, 2, 3)),
        (policy(replicas=Counts("rack", (("b", 1), ("c", 2)))), (2, 3, 6)),
        (policy(replicas=Counts("rack", (("a", 1), ("c", 1)))), (1, 3)),
        (policy(only=on(1), severity="warning"), (1, 2, 3)),
    ],
)
def test_it_follows_the_policy_on_where_but_not_on_how_many(rules, expected):
    assert record_replicas(snapshot("abcabc", {}), rules, ()) == expected


def test_counts_that_add_up_to_more_than_three_are_each_a_most():
    rules = policy(replicas=Counts("rack", (("a", 2), ("b", 2))))
    chosen = record_replicas(snapshot("abcabc", {}), rules, ())
    assert len(chosen) == 3 and set(chosen) <= {1, 2, 4, 5}


@pytest.mark.parametrize(
    ("present", "rules", "avoid", "expected"),
    [
        ((5,), None, (), (5, 1, 3)),
        ((4, 1), None, [2, 5], (4, 1, 3)),
        ((2,), None, [2], (2, 1, 3)),
        ((2,), policy(only=on(4, 6)), (), (2, 4, 6)),
        ((2,), policy(("ticks",), only=on(1, 2), dedicated=True), (), (2, 3, 4)),
        ((4, 1), policy(spread=Spread("rack", 1)), [3, 6], (4, 1, 2)),
        ((2, 1), policy(only=on(1, 2)), (), (2, 1)),
    ],
)
def test_it_grows_behind_its_present_replicas_wherever_those_are(present, rules, avoid, expected):
    assert record_replicas(snapshot("abcabc", {RECORD_TOPIC: [present]}), rules, avoid) == expected


@pytest.mark.parametrize(
    "record",
    [
        {"replicas": (4, 1, 2)},
        {"replicas": (2, 1), "adding": (2,)},
        {"replicas": (3,), "isr": (3,), "leader": None},
        {"replicas": (5,)},
    ],
    ids=["three", "moving", "offline", "cordoned"],
)
def test_it_is_left_alone_when_it_need_not_or_cannot_grow(record):
    cluster = snapshot("abcabc", {"orders": ring([1, 2, 4], 3), RECORD_TOPIC: [record]}, down=[3])
    assert record_replicas(with_broker(cluster, 5, cordoned=True), None, ()) == record["replicas"]
