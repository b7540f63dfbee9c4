"""What a release has stored opens whole in every later one. The files in data/stored are never edited."""

import json
import shutil
from pathlib import Path

import msgspec
import pytest

import rackwise
from rackwise.control.roll import ROLL, RollRecord
from rackwise.control.roll.homes import HOMES, Homes
from rackwise.control.settings import Earlier
from rackwise.formats.plan import encode_plan
from rackwise.formats.snapshot import encode_snapshot
from rackwise.model.marks import MARKS, ORDERS, Marks, Orders
from rackwise.model.moves import Ledger
from tests.support.simulating import local_journal

STORED = Path(__file__).parent / "data" / "stored" / "format-1"


def holds(new, old):
    if isinstance(old, dict):
        return all(key in new and holds(new[key], value) for key, value in old.items())
    return len(new) == len(old) and all(map(holds, new, old)) if isinstance(old, list) else new == old


def test_a_snapshot_and_a_plan():
    for name, read, encode in (
        ("snapshot", rackwise.read_snapshot, encode_snapshot),
        ("plan", rackwise.read_plan, encode_plan),
    ):
        path = STORED / f"{name}.json"
        assert holds(json.loads(encode(read(path))), json.loads(path.read_text()))


def test_a_policy():
    policy = rackwise.read_policy(STORED / "policy.yaml")
    assert holds(
        json.loads(msgspec.json.encode(policy.rules, order="sorted")),
        json.loads((STORED / "policy-rules.json").read_text()),
    )


@pytest.mark.parametrize(
    ("name", "kind"), [("moves", Ledger), ("roll", RollRecord), ("reconfigure", Earlier), ("plan-0", rackwise.Plan)]
)
def test_a_journal(name, kind):
    journal = local_journal("c")
    shutil.copytree(STORED / "journal", journal.local.path)
    stored = json.loads((STORED / "journal" / f"{name}.json").read_text())["document"]
    assert holds(json.loads(msgspec.json.encode(journal.read(name, kind))), stored)


@pytest.mark.parametrize(("name", "kind"), [(MARKS, Marks), (ORDERS, Orders)])
def test_the_marks_of_brokers(name, kind):
    journal = local_journal("c")
    shutil.copytree(STORED / "marks", journal.local.path)
    stored = json.loads((STORED / "marks" / f"{name}.json").read_text())["document"]
    assert holds(json.loads(msgspec.json.encode(journal.read(name, kind))), stored)


@pytest.mark.parametrize(("name", "kind"), [(HOMES, Homes), (ROLL, RollRecord)])
def test_an_upgrade_that_has_partitions_to_put_back(name, kind):
    journal = local_journal("c")
    shutil.copytree(STORED / "relocating-roll", journal.local.path)
    stored = json.loads((STORED / "relocating-roll" / f"{name}.json").read_text())["document"]
    assert holds(json.loads(msgspec.json.encode(journal.read(name, kind))), stored)


def test_the_public_names():
    from rackwise import api

    released = (
        "BadInput Batches Plan Policy Proposal RackwiseError Refused Request Snapshot Unfinished Verdict batches check"
    )
    assert {*released.split(), "ok_to_stop", "plan", "read_plan", "read_policy", "read_snapshot", "write_plan"} <= set(
        api.__all__
    )
    assert all(getattr(rackwise, name) is getattr(api, name) for name in api.__all__)
