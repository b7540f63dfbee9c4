"""The Python API takes what people type, and says in one line what makes no sense."""

import math
import pickle
from decimal import Decimal
from pathlib import Path

import numpy as np
import pytest
from msgspec.structs import replace

import rackwise
from rackwise import BadInput, Broker, Plan, Policy, Request, Snapshot
from tests.support.clusters import ring, saved, snapshot

GROWN = snapshot("abcabc", {"orders": ring([1, 2, 3], 6), "logs": ring([1, 2, 3], 6)})
FRAGILE = snapshot("abc", {"orders": [(1, 2)], "tmp1": [(1,)]})
PASTE = '{"partitions": [{"topic": "t", "partition": 0, "replicas": [1, 2]}]}'


def moved(request):
    changes = rackwise.plan(GROWN, request).plan.partitions
    return {change.topic for change in changes if set(change.replicas) != set(change.origin)}


def test_a_glob_is_not_read_letter_by_letter():
    (obstacle,) = rackwise.ok_to_stop(FRAGILE, 1, accept_unavailable="tmp*")
    assert obstacle.partition == ("orders", 0)
    assert [each.node for each in rackwise.batches(FRAGILE, accept_unavailable="tmp*").blocked] == [1, 2]
    assert rackwise.ok_to_stop(FRAGILE, 1, accept_unavailable="tmp*, orders") == []
    assert moved(Request(exclude="orders")) == moved(Request(topics="logs")) == {"logs"}


@pytest.mark.parametrize(
    "nodes",
    [
        lambda: "1-2",
        lambda: ["1", 2],
        lambda: {1, 2},
        lambda: range(1, 3),
        lambda: {1: "a", 2: "b"}.keys(),
        lambda: np.array([1, 2]),
        lambda: np.array([1.0, 2.0]),
        lambda: [np.int32(1), np.uint8(2)],
        lambda: (b for b in (1, 2)),
    ],
)
def test_every_way_to_write_ids_gives_the_same_answer(nodes):
    assert len(rackwise.ok_to_stop(GROWN, nodes())) == 12
    assert rackwise.batches(GROWN, nodes()).batches == ((1,), (2,))
    assert rackwise.check(GROWN, empty=nodes()).errors == 12
    lagging = snapshot("abc", {"t": [{"replicas": [1, 2, 3], "isr": [3]}]})
    assert rackwise.ok_to_stop(lagging, 2) != rackwise.ok_to_stop(lagging, 2, force_nodes=nodes()) == []
    for request in (Request(remove=nodes()), replace(Request(), remove=nodes())):
        assert [rackwise.plan(GROWN, request).moves for _ in range(2)] == [24, 24]


def test_a_generator_of_globs_serves_every_topic():
    assert rackwise.ok_to_stop(FRAGILE, 1, accept_unavailable=(glob for glob in ("tmp*", "orders"))) == []


@pytest.mark.parametrize(
    ("field", "typed", "meant"),
    [
        ("remove", 0, (0,)),
        ("remove", "12", (12,)),
        ("remove", None, ()),
        ("demote", np.int64(4), (4,)),
        ("demote", np.array(4), (4,)),
        ("brokers", "1-3,7", (1, 2, 3, 7)),
        ("topics", "a*,b*", ("a*", "b*")),
        ("topics", ["[a,b]*"], ("[a,b]*",)),
        ("topics", np.array(["a", "b"]), ("a", "b")),
        ("exclude", 2024, ("2024",)),
        ("exclude", "orders tmp[1,2]", ("orders", "tmp[1,2]")),
        ("exclude", ["orders", ""], ("orders",)),
        ("add_brokers", {9: "a"}, (Broker(9, "a"),)),
        ("balance", ["storage", "count"], "count,storage"),
        ("tolerance", "2.5%", 2.5),
        ("max_disk", Decimal(80), 80),
        ("replication_factor", "3", 3),
        ("max_bytes", "1.5kB", 1500),
        ("max_bytes", 2e9, 2 * 10**9),
        ("max_moves", 10 / 3, 3),
        ("max_moves", 0, 0),
        ("ignore_racks", "false", False),
        ("ignore_racks", np.True_, True),
        ("add_brokers", "7:a:1kB", (Broker(7, "a", total_bytes=1000),)),
        ("add_brokers", 7, (Broker(7, None),)),
        ("add_brokers", Broker(7, "a"), (Broker(7, "a"),)),
    ],
)
def test_a_request_holds_what_was_meant(field, typed, meant):
    request = Request(**{field: typed})
    assert getattr(request, field) == meant
    assert pickle.loads(pickle.dumps(request)) == request and request in {replace(request)}


def test_a_limit_may_be_infinite_or_a_share():
    assert rackwise.plan(GROWN, Request(max_moves=math.inf, max_bytes=math.inf)).moves == 18
    for cap, longest in (("50%", 3), ("2", 2), (np.int64(1), 1), (math.inf, 4)):
        assert max(map(len, rackwise.batches(GROWN, max_batch=cap, canary=False).batches)) <= longest
    assert len(rackwise.batches(GROWN, max_batch="17%", canary=False).batches) == 3


def test_numpy_ids_reach_the_plan_file_as_numbers(tmp_path):
    rackwise.write_plan(rackwise.plan(GROWN, Request(remove=np.array([1]))).plan, tmp_path / "p.json")
    assert rackwise.read_plan(tmp_path / "p.json").claims.remove == (1,)


def test_files_and_racks_are_named_as_on_the_command_line(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("-").write_text(PASTE)
    for racks in ("1=a,2=b", {"1": "a", np.int64(2): "b"}, ["1=a", "2=b"]):
        found = rackwise.read_snapshot([Path("-")], racks=racks, min_isr="2")
        assert [(b.id, b.rack) for b in found.brokers] == [(1, "a"), (2, "b")] and found.topics[0].min_isr == 2


def test_a_snapshot_that_was_built_from_a_generator_is_whole_each_time():
    built = replace(GROWN, partitions=iter(GROWN.partitions))
    assert [rackwise.plan(built).moves for _ in range(2)] == [18, 18]


@pytest.mark.parametrize(
    ("fields", "sentence"),
    [
        ({"replication_factor": 0, "topics": "*"}, "replication_factor: 0 is not a whole number from 1 to 64."),
        ({"replication_factor": 2.5, "topics": "*"}, "2.5 is not a whole number"),
        ({"replication_factor": True, "topics": "*"}, "True is not a whole number"),
        ({"max_moves": -1}, "max_moves: -1 is not a limit of 0 or more."),
        ({"max_moves": math.nan}, "nan is not a limit"),
        ({"max_bytes": "lots"}, "max_bytes: 'lots' is not a size"),
        ({"balance": "even"}, "There is no goal 'even'"),
        ({"balance": 3}, "balance: 3 is not a goal"),
        ({"tolerance": math.nan}, "percentages, from 0 to 100"),
        ({"max_disk": 101}, "percentages, from 0 to 100"),
        ({"max_disk": None}, "max_disk: None is not a percentage"),
        ({"remove": True}, "remove: True is not an id"),
        ({"remove": np.array([True, False])}, "remove: True is not an id"),
        ({"remove": "abc"}, "remove: 'abc' is not a list of ids such as 1-4,7."),
        ({"remove": b"4"}, "a value of type bytes is not an id"),
        ({"demote": [-1]}, "demote: -1 is not an id"),
        ({"brokers": [[1, 2]]}, "a value of type list is not an id"),
        ({"brokers": range(10**9)}, "more than 100,000 ids"),
        ({"topics": ""}, "topics: '' is not a topic name or a glob"),
        ({"exclude": ["a", None]}, "exclude: None is not a topic name"),
        ({"add_brokers": [(7, "a")]}, "is not text such as '7:a'"),
        ({"smallest_first": "perhaps"}, "is not True or False"),
    ],
)
def test_a_senseless_request_is_bad_input(fields, sentence):
    for make in (Request, lambda **changes: replace(Request(), **changes)):
        with pytest.raises(BadInput) as caught:
            rackwise.plan(GROWN, make(**fields))
        assert sentence in str(caught.value) and "\n" not in str(caught.value)


@pytest.mark.parametrize(
    ("call", "sentence"),
    [
        (lambda path: rackwise.plan(path), "is not a Snapshot. Read the file with read_snapshot."),
        (lambda path: rackwise.check(str(path)), "is not a Snapshot"),
        (lambda path: rackwise.ok_to_stop(path, 1), "is not a Snapshot"),
        (lambda _: rackwise.batches(None), "snapshot: None is not a Snapshot"),
        (lambda _: rackwise.plan(Snapshot(partitions=[{"topic": "t"}])), "snapshot.partitions: a value of type dict"),
        (lambda _: rackwise.plan(GROWN, Policy()), "request: a value of type Policy is not a Request"),
        (lambda path: rackwise.plan(GROWN, policy=path), "is not a Policy"),
        (lambda _: rackwise.check(GROWN, ""), "policy: '' is not a Policy"),
        (lambda _: rackwise.check(GROWN, Policy(rules="only")), "policy.rules: 'only' is not a Rule"),
        (lambda _: rackwise.check(GROWN, plan=rackwise.plan(GROWN)), "Pass a proposal's .plan"),
        (lambda _: rackwise.check(GROWN, empty=False), "empty: False is not an id"),
        (lambda _: rackwise.ok_to_stop(GROWN, None), "name the nodes to stop"),
        (lambda _: rackwise.ok_to_stop(GROWN, ""), "nodes: '' is not a list of ids"),
        (lambda _: rackwise.ok_to_stop(GROWN, 1, accept_unavailable=True), "True is not a topic name"),
        (lambda _: rackwise.batches(GROWN, max_batch=0), "max_batch: 0 is not a limit of 1 or more."),
        (lambda _: rackwise.batches(GROWN, max_batch="0%"), "'0%' is not a limit of 1 or more"),
        (lambda _: rackwise.batches(GROWN, condition="any"), "There is no condition 'any'"),
        (lambda _: rackwise.batches(GROWN, condition=None), "condition: None is not 'disjoint' or 'min-isr'."),
        (lambda path: rackwise.read_snapshot(path, min_isr=0), "min_isr: 0 is not a whole number from 1"),
        (lambda path: rackwise.read_snapshot(path, racks=[1]), "racks: 1 is not a mapping"),
        (lambda path: rackwise.read_snapshot(path, racks={1: ["a"]}), "is not the name of a rack"),
        (lambda path: rackwise.read_snapshot(path, racks={1: "a", "1-2": "b"}), "broker 1 is put in two racks"),
        (lambda _: rackwise.read_snapshot(GROWN), "a value of type Snapshot is not the path of a file"),
        (lambda _: rackwise.read_policy(None), "path: None is not the path of a file."),
        (lambda _: rackwise.read_plan(0), "path: 0 is not the path of a file."),
        (lambda path: rackwise.write_plan(path, Plan(version=1, partitions=())), "is not a Plan"),
        (lambda _: rackwise.write_plan(Plan(version=1, partitions=()), "a\0b"), "is not the path of a file"),
    ],
)
def test_a_senseless_argument_is_bad_input(call, sentence, tmp_path):
    with pytest.raises(BadInput) as caught:
        call(saved(tmp_path / "s.json", GROWN))
    assert sentence in str(caught.value) and "\n" not in str(caught.value)


def test_an_exclusion_that_matches_nothing_is_pointed_out():
    notes = rackwise.plan(GROWN, Request(exclude="order,logs")).notes
    assert "No topic matches --exclude 'order'. Check the spelling." in notes
