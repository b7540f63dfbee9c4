"""`watch --dry-run` says what a repair would do, and does none of it."""

import pytest

from rackwise.cluster.simulated import Physics, SimulatedCluster
from rackwise.control.throttles import FOLLOWER_RATE
from rackwise.model.admin import Resource
from rackwise.model.moves import Limits
from rackwise.model.record import RECORD_TOPIC
from rackwise.model.request import Request
from rackwise.model.snapshot import Broker
from rackwise.operations.broker import retire, workflow
from tests.support.clusters import ring, snapshot
from tests.support.live_kafka import wait_until
from tests.support.operating import running
from tests.support.runs import Killed, Operator, plan_of
from tests.support.servers import ROOT
from tests.support.watching import Watched

READS = {"clock", "snapshot", "configs", "rights", "read_record", "logs", "first_records", "groups"}
DRY = {"remediate": True, "dry_run": True}


class ReadOnly:
    def __init__(self, cluster):
        self._cluster = cluster

    def __getattr__(self, name):
        assert name in READS
        return getattr(self._cluster, name)


@pytest.fixture
def watched(tmp_path):
    return Watched(tmp_path, {"poc_a": [(4, 2, 3)] * 12, "other": [(4, 5, 6)]})


def dry_run(watched):
    return [watched.metric(f"rackwise_dry_run_{name}") for name in ("partitions", "moves", "bytes", "waiting")]


def test_it_only_reads_and_says_once_what_remediate_then_does(watched):
    cluster, watched.cluster = watched.cluster, ReadOnly(watched.cluster)
    watched.run(600, **DRY, grace=60, budget=11)
    lines = [line for _, line in watched.log if not line.startswith("Violations")]
    assert lines[:3] == [
        "Would not repair now: the grace period of 1m has not passed.",
        "Would repair 11 partitions with 11 moves: 12 violations can be mended.",
        "  poc_a-0: [4, 2, 3] -> [1, 2, 3]",
    ]
    assert (lines[12:], dry_run(watched)) == (["  and 1 more partition"], [11, 11, 11 * 10**8, 0])
    watched.cluster = cluster
    watched.run(100, remediate=True, grace=0, budget=11)
    assert watched.times("Repairing 11 partitions with 11 moves: 12 violations can be mended.")


def test_it_says_why_it_would_wait_and_when_there_is_nothing_to_do(watched):
    watched.cluster.nodes.stop(6)
    watched.run(60, **DRY, grace=0)
    assert watched.times("Would not repair now: the cluster is not healthy") and dry_run(watched) == [0, 0, 0, 1]
    watched.file.write_text("version: 1")
    watched.run(60, **DRY)
    assert watched.times("Would change nothing") and dry_run(watched) == [0, 0, 0, 0]


def test_it_would_wait_for_a_run_that_has_the_lease(watched):
    def kill(_):
        if FOLLOWER_RATE in watched.cluster.overrides().get(Resource("broker", "1"), {}):
            raise Killed

    operator = Operator(watched.cluster, shared=True)
    operator.before_action = kill
    with pytest.raises(Killed):
        operator.apply(plan_of({"other-0": (1, 5, 6)}))
    watched.run(1, **DRY, grace=0)
    assert watched.times("Would not repair now: `rackwise apply` by")
    watched.file.write_text("version: 1")  # its throttles alone call for no repair
    watched.run(1, **DRY, grace=0)
    assert watched.times("Would change nothing")


def test_it_tells_of_rebalancing_and_of_throttles_that_it_would_clear(tmp_path):
    watched = Watched(tmp_path, {"t": [*ring([1, 2, 3], 12), *ring([4, 5, 6], 12)]})
    left = {Resource("broker", "1"): {FOLLOWER_RATE: "50000719"}}
    watched.cluster.admin.alter_configs(left)
    watched.at(100, lambda: watched.cluster.nodes.add(Broker(7, "a", True, 10**12, 10**12)))
    watched.run(200, **DRY, rebalance=True, grace=0)
    assert watched.times("Would clear the throttles that another run left behind.") == [0]
    assert watched.times("moves: brokers have joined.") and left.items() <= watched.cluster.overrides().items()


def test_the_flag_asks_nothing_and_needs_no_remediate(tmp_path):
    (tmp_path / "policy.yaml").write_text('version: 1\nrules: [{name: r, topics: ["*"], never: [1]}]')
    source = "--snapshot", ROOT / "examples" / "cluster.json", "--policy", tmp_path / "policy.yaml"
    with running("watch", *source, "--dry-run", "--rebalance", "--listen", 0, log=tmp_path / "log") as process:
        wait_until(lambda: "Would" in (tmp_path / "log").read_text() or process.poll())
    assert "Would not repair now: the grace period of 5m has not passed." in (tmp_path / "log").read_text()


def test_it_obeys_the_record_with_credentials_that_may_only_read_it(tmp_path):
    cluster = SimulatedCluster(snapshot("abcabca", {"poc_a": [(4, 2, 3)]}), Physics(version="3.9"))
    watched, operator = Watched(tmp_path, {}, cluster), Operator(cluster, shared=True)
    with operator.session() as session:
        workflow.prepare(session, retire.retire([1], Request(), Limits(), False)).run(operator.tell)
    watched.file.write_text('version: 1\nrules: [{name: r, topics: ["poc_*"], never: [4]}]')
    cluster.denied.add(("Write", RECORD_TOPIC))
    watched.run(70, **DRY, grace=0)
    assert [line for _, line in watched.log if "->" in line] == ["  poc_a-0: [4, 2, 3] -> [7, 2, 3]"]
