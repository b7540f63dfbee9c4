"""Planning by log dir from Python."""

from pathlib import Path

import pytest

import rackwise
from rackwise import BadInput, Request
from rackwise.model.snapshot import LogDirId
from tests.support.disks import GIB, on_disks

CLUSTER = on_disks([{1: "/d1", 2: "/d1"}] * 2, racks="ab")


@pytest.mark.parametrize(
    ("given", "brokers"),
    [
        ("1:/d1", [1]),
        ((1, "/d1"), [1]),
        ([(1, Path("/d1"))], [1]),
        ({1: "/d1"}, [1]),
        (LogDirId(1, "/d1"), [1]),
        (("1:/d1", "2:/d1"), [1, 2]),
        ("1-2:/d1", [1, 2]),
        ("*:/d1", [1, 2]),
        ((None, "/d1"), [1, 2]),
        ([("*", "/d1")], [1, 2]),
    ],
)
def test_log_dirs_are_taken_as_people_write_them(given, brokers):
    proposal = rackwise.plan(CLUSTER, Request(remove_log_dirs=given))
    assert proposal.plan.claims.remove_log_dirs == tuple(LogDirId(b, "/d1") for b in brokers)
    assert (proposal.goal, proposal.moves, proposal.dir_copies) == ("none", 0, 2 * len(brokers))
    violations = rackwise.check(CLUSTER, plan=proposal.plan, empty="1:/d1").violations
    assert not any(each.severity == "error" for each in violations)


@pytest.mark.parametrize("given", [1, "/d1", [(1, 2)], (1, "/d9"), [("one", "/d1")], [(1, "/d1", "/d2")], (1, "")])
def test_what_is_no_log_dir_gets_one_line(given):
    with pytest.raises(BadInput, match=r"\A.*remove.log.dir.*\Z"):
        rackwise.plan(CLUSTER, Request(remove_log_dirs=given))


def test_a_proposal_has_the_figures_of_each_log_dir():
    proposal = rackwise.plan(CLUSTER, Request(balance="log-dirs"))
    assert (proposal.bytes, proposal.dir_bytes) == (2 * GIB, 2 * GIB)
    assert [(each.broker, each.path, each.replicas.after, each.bytes.outside) for each in proposal.log_dirs] == [
        (b, path, 1, 0) for b in (1, 2) for path in ("/d1", "/d2")
    ]
