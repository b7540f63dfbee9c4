"""`features`, and what `status` and snapshots say of releases."""

import json

import pytest
from msgspec.structs import replace

from rackwise.cluster.simulated import Faults
from rackwise.control.roll import ROLL, RollRecord
from rackwise.formats.snapshot import read_snapshot
from rackwise.model.admin import EVERY_BROKER, MIN_ISR, Resource
from rackwise.model.release import ELR_VERSION, METADATA_VERSION, Release, Supported
from tests.support.clusters import ring, saved, snapshot
from tests.support.machines import put
from tests.support.operating import history
from tests.support.releases import running

AT = "-b", "any"
FINALIZE = "features", "--finalize", *AT
LEVELS = {
    METADATA_VERSION: 33,
    ELR_VERSION: 1,
    "group.version": 1,
    "share.version": 2,
    "streams.version": 1,
    "transaction.version": 2,
}


def upgraded(behind=(), level=21, **rest):
    """Three brokers and three controllers on 4.4, at the levels of 3.9."""
    cluster = snapshot("abc", {"orders": ring([1, 2, 3], 3)}, **rest)
    return running(cluster, "4.4", level, dict.fromkeys(behind, "3.9"))


def untouched(cluster):
    return cluster.truth().levels == {METADATA_VERSION: 21} and not cluster.overrides()


def test_features_shows_what_each_release_supports(rackwise, simulate):
    simulate(upgraded(behind=[3, 101]))
    ran = rackwise("features", *AT)
    assert "node role release 1 broker 4.4 2 broker 4.4 3 broker 3.9 101 controller 3.9" in ran.prose
    assert "metadata.version 21 7-33 1-21" in ran.prose and "share.version 0 0-2 -" in ran.prose
    assert "Mixed releases: Kafka 3.9 on nodes 3,101; 4.4 on nodes 1,2,102,103." in ran.prose
    assert "The next step is `rackwise roll --to-version 4.4`." in ran.prose
    document = rackwise("features", *AT, "--json").json
    assert (document["mixed"], document["unfinalized"], document["finalized"]) == (True, True, {METADATA_VERSION: 21})
    assert document["nodes"][2]["features"][METADATA_VERSION] == {"min": 1, "max": 21}
    assert rackwise("status", *AT, "--json").json["versions"] == document


def test_status_points_out_an_unfinalized_upgrade_and_hidden_controllers(rackwise, simulate):
    cluster = simulate(upgraded())
    said = rackwise("status", *AT).prose
    assert "Controllers 101-103 answered directly. Kafka 4.4 runs on every node." in said
    assert "metadata.version is still 21, as in Kafka 3.9. The next step is `rackwise features --finalize`." in said
    cluster.admin.controllers_reachable = False
    cluster.nodes.stop(3)
    said = rackwise("status", *AT).prose
    assert "Controllers 101-103 could not be asked directly: it did not answer in time." in said
    assert "Kafka 4.4 runs on nodes 1,2. The release is unknown on node 3 (it is down)." in said


def test_a_saved_snapshot_keeps_releases_alone_or_merged(rackwise, simulate, tmp_path):
    taken = simulate(upgraded(behind=[3])).snapshot()
    file = saved(tmp_path / "s.json", taken)
    for read in (read_snapshot(file), read_snapshot(file, saved(tmp_path / "again.json", taken))):
        assert (read.release(3), read.release(101), read.levels) == ((3, 9), (4, 4), {METADATA_VERSION: 21})
    assert rackwise("features", "--snapshot", file).out == rackwise("features", *AT).out


@pytest.mark.parametrize(
    ("release", "complaint"), [("3.9", "has the release 3.9, but the features of 4.4"), ("four", "release")]
)
def test_a_release_in_a_file_that_cannot_be_right_is_refused(rackwise, simulate, tmp_path, release, complaint):
    file = saved(tmp_path / "s.json", simulate(upgraded()).snapshot())
    edited = json.loads(file.read_text())
    edited["brokers"][0]["release"] = release
    file.write_text(json.dumps(edited))
    assert complaint in rackwise("features", "--snapshot", file, expect=2).prose


def test_finalizing_asks_raises_the_levels_once_and_is_in_the_history(rackwise, simulate):
    cluster = simulate(upgraded())
    said = rackwise(*FINALIZE, "--dry-run").prose
    assert "metadata.version 21 -> 33" in said and "kraft.version stays at 0" in said and "cannot be undone" in said
    rackwise(*FINALIZE, expect=2)
    assert untouched(cluster)
    assert rackwise(*FINALIZE, "--yes", "--json").json["finalized"]
    assert cluster.truth().levels == LEVELS
    cluster.nodes.stop(3)
    assert "Nothing to do." in rackwise(*FINALIZE).prose
    assert history(rackwise, *AT) == [("features --finalize", "done")]


def test_a_node_on_the_old_release_cannot_return_afterwards(rackwise, simulate):
    cluster = simulate(upgraded())
    rackwise(*FINALIZE, "--yes")
    cluster.nodes.install(3, Release(3, 9))
    cluster.nodes.restart(3)
    cluster.clock.sleep(60)
    assert cluster.truth().down == {3}


def test_the_min_isr_that_the_brokers_enforce_survives_eligible_leader_replicas(rackwise, simulate):
    """Left to itself, Kafka replaces it with the controller's."""
    for finalize, min_isr in ((lambda c: c.update_features(LEVELS), 1), (lambda _: rackwise(*FINALIZE, "--yes"), 2)):
        cluster = simulate(upgraded())
        cluster.nodes.edit_properties(101, {MIN_ISR: "1"})
        cluster.nodes.restart(101)
        cluster.clock.sleep(30)
        finalize(cluster)
        assert cluster.truth().topic["orders"].min_isr == min_isr


def test_a_default_min_isr_that_is_in_force_is_not_written_again(rackwise, simulate):
    simulate(upgraded()).admin.alter_configs({EVERY_BROKER: {MIN_ISR: "3"}})
    assert rackwise(*FINALIZE, "--dry-run", "--json").json["default_min_isr"] is None


def test_brokers_that_differ_on_min_isr_are_an_obstacle(rackwise, simulate):
    simulate(upgraded()).admin.alter_configs({Resource("broker", "2"): {MIN_ISR: "3"}})
    assert "(2 on 1,3 and 3 on 2)" in rackwise(*FINALIZE, "--yes", expect=1).prose


@pytest.mark.parametrize(
    ("behind", "stopped", "seconds", "why"),
    [
        ([2], [], 0, "Node 2 still runs Kafka 3.9."),
        ([103], [], 0, "Node 103 still runs Kafka 3.9."),
        ([], [2], 0, "Broker 2 is down"),
        ([], [103], 0, "The release of node 103 is unknown"),
        ([], [103], 10, "caught up with the quorum: voter 103"),
    ],
)
def test_finalizing_is_refused_while_a_node_is_behind_or_down(rackwise, simulate, behind, stopped, seconds, why):
    cluster = simulate(upgraded(behind))
    for node in stopped:
        cluster.nodes.stop(node)
    cluster.clock.sleep(seconds)
    ran = rackwise(*FINALIZE, "--yes", "--json", expect=1)
    assert why in ran.json["obstacles"][0] and why in ran.prose and not ran.json["finalized"]
    rackwise(*FINALIZE, "--dry-run", expect=1)
    assert untouched(cluster)


def test_a_broker_that_dies_after_the_question_stops_it(rackwise, simulate, monkeypatch):
    cluster = simulate(upgraded())
    monkeypatch.setattr("rackwise.cli.features.confirm", lambda *_: cluster.nodes.stop(2))
    assert "Broker 2 is down" in rackwise(*FINALIZE, expect=1).prose
    assert cluster.truth().levels == {METADATA_VERSION: 21}


def test_nodes_that_are_taken_back_after_the_question_stop_it(rackwise, simulate, monkeypatch):
    cluster = simulate(upgraded())

    def take_back(*_):
        for node in (1, 2, 3, 101, 102, 103):
            cluster.nodes.install(node, Release(3, 9))
            cluster.nodes.restart(node)
            cluster.clock.sleep(30)

    monkeypatch.setattr("rackwise.cli.features.confirm", take_back)
    assert "no longer as it was shown" in rackwise(*FINALIZE, expect=1).prose


def test_a_retired_broker_that_is_empty_and_down_is_left_to_kafka(rackwise, tmp_path):
    cluster = running(snapshot("abca", {"orders": ring([1, 2, 3], 3)}, down=[4]), "4.4", 21)
    brokers = (*cluster.brokers[:3], replace(cluster.brokers[3], retired=True, release=None))
    rackwise(
        "features", "--finalize", "--yes", "--snapshot", saved(tmp_path / "s.json", replace(cluster, brokers=brokers))
    )


def test_hidden_controllers_are_left_to_kafkas_validation(rackwise, simulate):
    cluster = simulate(upgraded(behind=[102]))
    cluster.admin.controllers_reachable = False
    assert "Kafka would not take it" in rackwise(*FINALIZE, "--yes", expect=1).prose
    assert untouched(cluster)
    cluster.nodes.install(102, Release(4, 4))
    cluster.nodes.restart(102)
    cluster.clock.sleep(30)
    assert rackwise(*FINALIZE, "--yes", "--json").json["unasked"] == [101, 102, 103]


def test_hidden_controllers_that_kafka_does_not_check_are_an_obstacle(rackwise, simulate):
    simulate(upgraded(level=14)).admin.controllers_reachable = False
    assert "The release of node 101 is unknown" in rackwise(*FINALIZE, "--yes", expect=1).prose


@pytest.mark.parametrize(
    ("roll", "said"),
    [
        (RollRecord((1, 2, 3), 0.0, done=(1,)), "A roll of nodes 1-3 is not finished."),
        (RollRecord((), 0.0), "has not yet put everything back. Finish that with `rackwise roll --abandon`."),
        (RollRecord((), 0.0, reconfiguring=True), "A roll is not finished. Finish it with the same `rackwise reconf"),
    ],
)
def test_an_unfinished_roll_is_an_obstacle(rackwise, simulate, roll, said):
    put(simulate(upgraded()), ROLL, roll)
    assert said in rackwise(*FINALIZE, "--yes", expect=1).prose


def test_a_release_that_is_newer_than_ours_is_not_finalized(rackwise, simulate):
    cluster = upgraded()
    later = {"release": None, "features": (Supported(METADATA_VERSION, 7, 40),)}
    simulate(replace(cluster, brokers=tuple(replace(broker, **later) for broker in cluster.brokers)))
    assert "its highest metadata.version, 40," in rackwise("features", *AT).prose
    assert "Upgrade rackwise" in rackwise(*FINALIZE, "--yes", expect=1).prose


@pytest.mark.parametrize("acl", ["Alter", "AlterConfigs"])
def test_a_missing_acl_is_named_before_anything_is_changed(rackwise, simulate, acl):
    cluster = simulate(upgraded())
    cluster.denied.add((acl, None))
    assert f"the ACL {acl} on the cluster" in rackwise(*FINALIZE, "--yes", expect=3).prose
    assert untouched(cluster)


@pytest.mark.parametrize("seed", range(10))
def test_lost_answers_and_late_reads_do_not_stop_it(rackwise, simulate, monkeypatch, seed):
    cluster = simulate(upgraded(), faults=Faults(seed))
    faults = Faults(seed, unreachable=0.1, unanswered=0.3, lag=2, timeout=2)
    monkeypatch.setattr("rackwise.cli.features.confirm", lambda *_: setattr(cluster, "faults", faults))
    rackwise(*FINALIZE, "--journal", "local")
    assert cluster.truth().levels == LEVELS and cluster.overrides() == {EVERY_BROKER: {MIN_ISR: "2"}}


def test_a_snapshot_rehearses_or_says_what_it_lacks(rackwise, tmp_path):
    finalize = "features", "--finalize", "--yes", "--snapshot"
    ran = rackwise(*finalize, saved(tmp_path / "s.json", upgraded()), "--json")
    assert ran.json["rehearsal"] and ran.json["finalized"] and "This is a rehearsal" in ran.prose
    bare = saved(tmp_path / "bare.json", snapshot("abc", {}))
    assert "rackwise snapshot" in rackwise(*finalize, bare, expect=2).prose
    assert "unknown" in rackwise("features", "--snapshot", bare).prose


def test_zookeeper_has_nothing_to_finalize(rackwise, simulate):
    simulate(snapshot("abc", {}, zookeeper_controller=1))
    assert "tells no release" in rackwise("features", *AT).prose
    assert "inter.broker.protocol.version" in rackwise(*FINALIZE, "--yes", expect=1).prose
