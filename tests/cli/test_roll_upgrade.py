"""`roll --to-version`, on the simulated cluster."""

import pytest
from msgspec.structs import replace

from rackwise.control.roll.state import Restarted
from rackwise.drivers.simulated import SimulatedDriver
from rackwise.model.release import Release
from rackwise.model.snapshot import Quorum, Voter
from tests.support.clusters import ring, saved, snapshot
from tests.support.machines import AT, killed, machine

NEW = Release(4, 4)
UPGRADE = "roll", *AT, "--to-version", "4.4"


def running(*releases, controller="4.1", **more):
    quorum = Quorum(101, 2000, (Voter(101, 10**6, release=controller),))
    start = snapshot("abc", {"t": ring(range(1, 4), 3)}, **{"quorum": quorum} | more)
    return replace(start, brokers=tuple(replace(b, release=r) for b, r in zip(start.brokers, releases, strict=True)))


def starts(cluster):
    return [cluster.nodes.starts(node) for node in (1, 2, 3, 101)]


def test_only_the_nodes_that_are_behind_restart_and_a_second_run_does_nothing(rackwise, simulate, tmp_path):
    start = running("4.1", "4.4", "4.1")
    offline = "roll", "--snapshot", saved(tmp_path / "s.json", start), "--to-version", "4.4.0", "--dry-run", "--json"
    assert rackwise(*offline).json["batches"] == [[1], [3], [101]]
    cluster = simulate(start)
    assert "`rackwise features`" in rackwise(*UPGRADE).prose
    assert "No node is behind 4.4" in rackwise(*UPGRADE).prose
    assert starts(cluster) == [1, 0, 1, 1]


def test_it_halts_at_the_first_node_that_returns_on_another_release(simulate):
    cluster = simulate(running("4.1", "4.1", "4.1"))
    cluster.nodes.install(1, NEW)
    operator = machine(cluster)
    assert "Node 2 came back on 4.1, not 4.4" in str(operator.roll(to_version=NEW).error)
    assert starts(cluster) == [1, 1, 0, 0]
    operator.driver = SimulatedDriver(cluster, release=NEW)
    assert operator.roll(to_version=NEW).error is None
    assert starts(cluster) == [1, 2, 1, 1]


def interrupted(simulate):
    cluster = simulate(running("4.1", "4.1", "4.1"))
    operator = machine(cluster)
    operator.driver = SimulatedDriver(cluster, release=NEW)
    killed(operator, lambda action: isinstance(action, Restarted), lambda: operator.roll(to_version=NEW))
    cluster.clock.sleep(120)
    return cluster


def test_a_resumed_upgrade_restarts_neither_what_it_has_done_nor_what_somebody_else_has(rackwise, simulate):
    cluster = interrupted(simulate)
    cluster.nodes.install(3, NEW)
    cluster.nodes.restart(3)
    cluster.clock.sleep(120)
    assert "Finish it with --to-version 4.4" in rackwise("roll", *AT, expect=1).prose
    assert "node 1 will not be restarted again" in rackwise(*UPGRADE).prose
    assert starts(cluster) == [1, 1, 1, 1]


def test_a_node_that_is_upgraded_meanwhile_is_left_out(rackwise, simulate):
    cluster = simulate(running("4.1", "4.1", "4.1"))
    cluster.clock.after(60, lambda: (cluster.nodes.install(3, NEW), cluster.nodes.restart(3)))
    assert "Leaving out node 3, now on 4.4" in rackwise(*UPGRADE, "--pause", "5m").prose
    assert starts(cluster) == [1, 1, 1, 1]


def test_a_node_that_is_taken_past_the_release_meanwhile_is_never_taken_back(rackwise, simulate):
    cluster = simulate(running("4.1", "4.1", "4.1"))
    cluster.clock.after(60, lambda: (cluster.nodes.install(3, NEW), cluster.nodes.restart(3)))
    said = rackwise("roll", *AT, "--to-version", "4.2", "--pause", "5m", expect=3).prose
    assert "4.2 is now older than the release of node 3" in said and starts(cluster) == [1, 0, 1, 0]


@pytest.mark.parametrize(
    ("start", "flags", "why"),
    [
        (running("4.1", "4.4", "4.1"), ("--to-version", "4.2"), "4.2 is older than the release of node 2"),
        (running("4.1", "4.1", "4.1", down=[2]), (), "release of broker 2 is unknown while that is down"),
        (running("4.1", "4.1", "4.1", controller=None), (), "without --to-version, and the others with --nodes 1-3"),
        (running(None, None, None, quorum=None, zookeeper_controller=1), (), "On ZooKeeper no broker tells"),
    ],
)
def test_what_cannot_be_told_or_is_no_upgrade_is_refused(rackwise, simulate, start, flags, why):
    cluster = simulate(start)
    assert why in rackwise(*UPGRADE, *flags, expect=1).prose
    assert cluster.nodes.starts(1) == 0


def test_files_without_releases_and_releases_that_do_not_exist_are_bad_input(rackwise, tmp_path):
    asked = "roll", "--snapshot", saved(tmp_path / "s.json", running(None, "4.1", "4.1")), "--dry-run", "--to-version"
    assert "do not give the release of node 1" in rackwise(*asked, "4.4", expect=2).err
    assert "is not a release of Kafka" in rackwise(*asked, "latest", expect=2).err
