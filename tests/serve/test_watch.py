"""`watch` on the simulated cluster: its decisions, its metrics and its routes."""

import json

import pytest
from msgspec.structs import replace

from rackwise.cluster.simulated import SimulatedCluster
from rackwise.control.throttles import DISK_RATE, FOLLOWER_RATE, LEADER_LIST, MARK
from rackwise.model.admin import EVERY_BROKER, Resource
from rackwise.model.record import RECORD_TOPIC
from rackwise.model.snapshot import Broker, LogDir, PartitionId
from rackwise.serve.server import serving
from tests.support.clusters import ring, snapshot
from tests.support.servers import http
from tests.support.simulating import overrides
from tests.support.watching import POLICY, VIOLATIONS, Watched


@pytest.fixture
def watched(tmp_path):
    return Watched(tmp_path, {"poc_a": [(4, 2, 3)] * 3, "other": [(4, 5, 6)]})


def test_without_remediate_nothing_changes(watched):
    watched.run(1000)
    assert (
        watched.metric(*VIOLATIONS),
        watched.metric("rackwise_node_ok_to_stop", "1"),
        watched.metric("rackwise_up"),
    ) == (3, 1, 1)


@pytest.mark.slow
def test_repairs_wait_for_the_grace_period_and_keep_to_the_budget(watched):
    watched.run(4000, remediate=True, grace=100, budget=2)
    assert (watched.times("grace period"), watched.times("Repairing 2 partitions with 2 moves")) == ([0], [121])
    assert 3721 <= watched.times("Repairing 1 partition")[0] < 3760 and watched.times(
        "budget of 2 moves an hour is spent"
    )
    assert (watched.metric(*VIOLATIONS), watched.metric("rackwise_repair_moves_total")) == (0, 3)
    assert not any("throttled" in key for values in overrides(watched.cluster).values() for key in values)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("trouble", "reason"),
    [
        (lambda cluster: cluster.nodes.stop(6), "broker 6 down"),
        (lambda cluster: cluster.nodes.wedge(6), "replicas out of sync"),
        (lambda cluster: setattr(cluster.group, "rival", "Ana"), "Ana holds"),
        (lambda cluster: setattr(cluster.group, "unavailable", "denied"), "lease cannot be had"),
        (
            lambda cluster: [
                cluster.produce(other := PartitionId("other", 0), 10**9),
                cluster.reassign({other: (1, 5, 6)}),
            ],
            "somebody else is moving",
        ),
    ],
)
def test_nothing_is_repaired_while(watched, trouble, reason):
    trouble(watched.cluster)
    watched.run(600, remediate=True, grace=0)
    assert len(watched.times(reason)) == 1 and not watched.times("Repairing")


def test_it_waits_for_a_copy_between_log_dirs(tmp_path):
    astray, large = ({"replicas": replicas, "log_dirs": ["/a"] * 3} for replicas in ([4, 2, 3], [1, 5, 6]))
    start = snapshot("abcabc", {"poc_a": [astray], "other": [large | {"size": 10**9}]}, size=10**8)
    dirs = LogDir("/a", 10**11, 10**11 // 2), LogDir("/b", 10**12, 10**12)
    cluster = SimulatedCluster(replace(start, brokers=tuple(replace(b, log_dirs=dirs) for b in start.brokers)))
    cluster.admin.alter_configs({Resource("broker", "1"): {DISK_RATE: "1000"}})
    cluster.admin.move_log_dirs({(PartitionId("other", 0), 1): "/b"})
    (watched := Watched(tmp_path, None, cluster)).run(600, remediate=True, grace=0)
    assert watched.times("somebody else is moving") and not watched.times("Repairing")


def test_a_copy_that_loses_the_lease_starts_nothing_more(tmp_path):
    watched = Watched(tmp_path, {"poc_a": [(4, 2, 3)] * 20})
    watched.at(4, lambda: setattr(watched.cluster.group, "rival", "Ana"))
    watched.run(300, remediate=True, grace=0)
    assert (watched.metric(*VIOLATIONS), watched.metric("rackwise_repairs_total", "unfinished")) == (15, 1)
    assert watched.times("Our throttles are still set on brokers 1-4 and topic poc_a.")
    watched.cluster.group.rival = None
    watched.file.write_text("version: 1")
    watched.run(100, remediate=True)
    assert watched.times("Clearing the throttles") and all(
        r.kind == "topic" and len(v) == 1 for r, v in overrides(watched.cluster).items()
    )


def test_a_repair_does_not_go_above_the_clusters_default_rate(watched):
    rates = set()
    watched.cluster.admin.alter_configs({EVERY_BROKER: {FOLLOWER_RATE: "10000000"}})
    watched.cluster.on_change(
        lambda _: rates.update(overrides(watched.cluster).get(Resource("broker", "1"), {}).items())
    )
    watched.run(300, remediate=True, grace=0)
    assert (rates, watched.metric(*VIOLATIONS)) == ({(FOLLOWER_RATE, "10000719")}, 0)


@pytest.mark.slow
def test_it_backs_off_further_each_time_that_its_work_is_undone(watched):
    for at in (200, 1400):
        watched.at(at, lambda: watched.cluster.admin.reassign({PartitionId("poc_a", 0): (4, 2, 3)}))
    watched.run(3500, remediate=True, grace=0)
    first, second, third = watched.times("Repairing")
    assert first < 5 and 1100 < second < 1160 and 3200 < third < 3260


def test_rebalancing_follows_brokers_that_join_and_nothing_else(tmp_path):
    watched = Watched(tmp_path, {"t": [*ring([1, 2, 3], 16), *ring([4, 5, 6], 8)]})
    watched.at(500, lambda: watched.cluster.nodes.add(Broker(7, "a", True, 10**12, 10**12)))
    watched.run(2000, remediate=True, rebalance=True, grace=60)
    assert [560 < at < 600 for at in watched.times("Repairing")] == [True]
    assert [b.replicas for b in watched.board.last.survey.brokers] == [8, 13, 13, 9, 12, 12, 8]  # with the record's


def test_an_unreachable_cluster_is_stale_and_never_compliant(watched):
    watched.at(40, lambda: watched.cluster.cut_off(1000))
    watched.run(200)
    assert (
        watched.metric("rackwise_up"),
        watched.metric(*VIOLATIONS),
        watched.metric("rackwise_last_look_age_seconds") > 150,
    ) == (0, None, True)
    with serving([watched.board], "127.0.0.1", 0, None) as port:
        assert [http(f"http://127.0.0.1:{port}{path}")[0] for path in ("/healthz", "/readyz", "/")] == [200, 503, 503]


@pytest.mark.parametrize("broken", ["version: 1\nrules: [", POLICY.replace("[1, 2, 3]", "{rack: z}")])
def test_a_broken_edit_keeps_the_last_good_policy(watched, broken):
    watched.at(40, lambda: watched.file.write_text(broken))
    watched.run(100)
    assert (watched.metric("rackwise_policy_load_ok"), watched.metric(*VIOLATIONS), len(watched.times("Keeping"))) == (
        0,
        3,
        1,
    )
    watched.file.write_text(POLICY.replace("[1,", "[4,"))
    watched.run(40)
    assert (watched.metric("rackwise_policy_load_ok"), watched.metric(*VIOLATIONS)) == (1, 0)


@pytest.fixture
def post(watched):
    watched.run(1)
    with serving([watched.board], "127.0.0.1", 0, None) as port:

        def send(path, body):
            status, text = http(
                f"http://127.0.0.1:{port}{path}", body if isinstance(body, bytes | None) else json.dumps(body).encode()
            )
            return json.loads(text) if status == 200 and body else status

        yield send


def test_a_portal_gets_a_verdict_and_a_legal_assignment(post):
    answer = post("/admit/topic", {"topic": "poc_b", "partitions": 3, "replication_factor": 3})
    assert answer["allowed"] and sorted(each[0] for each in answer["assignment"]) == [1, 2, 3]
    answer = post("/admit/topic", {"topic": "poc_b", "assignment": [[4, 2, 3]]})
    assert not answer["allowed"] and sorted(answer["assignment"][0]) == [1, 2, 3]
    assert post("/admit/topic", {"topic": "poc_b", "partitions": 1, "replication_factor": 1})["assignment"] is None


def test_what_is_not_a_fair_question_is_turned_away(post):
    bodies = (
        b"{",
        b"[" * 10**5,
        {"topic": "a b", "partitions": 1, "replication_factor": 1},
        {"topic": "a"},
        {"topic": "a", "partitions": 10**9},
    )
    assert [post("/admit/topic", body) for body in bodies] == [400] * 5
    assert (post("/admit/topic", None), post("/nowhere", None), post("/?cluster=other", None), post("/", None)) == (
        405,
        404,
        400,
        200,
    )
    assert post("/admit/topic", b" " * (2**20 + 1)) == 413


@pytest.mark.parametrize(
    ("name", "spec", "old", "refusal"),
    [
        ("plain", {"replicas": 1}, None, None),
        (
            "poc_b",
            {"partitions": 6, "replicas": 3},
            None,
            "rackwise topic create poc_b --partitions 6 --replication-factor 3`",
        ),
        ("poc_b", {}, None, "Set spec.replicas"),
        ("poc_a", {"partitions": 3, "replicas": 3}, None, None),
        ("poc_a", {"partitions": 4}, {"partitions": 3}, "rackwise topic grow poc_a --partitions 4`"),
        ("poc_a", {"replicas": 1}, {"replicas": 3}, "at least 2"),
        ("poc_a", {"replicas": 1}, {"replicas": 1}, None),
    ],
)
def test_a_kafka_topic_under_review(post, name, spec, old, refusal):
    new, before = ({"kind": "KafkaTopic", "metadata": {"name": name}, "spec": each} for each in (spec, old))
    response = post("/admit/kafkatopic", {"request": {"uid": "7", "object": new, "oldObject": old and before}})[
        "response"
    ]
    assert (response["uid"], response["allowed"]) == ("7", refusal is None)
    assert refusal is None or refusal in response["status"]["message"]


UNMANAGED, PAUSED = {"strimzi.io/managed": "false"}, {"strimzi.io/pause-reconciliation": "True"}


@pytest.mark.parametrize(
    ("annotations", "before", "allowed"),
    [
        (UNMANAGED, None, True),
        (PAUSED, None, True),
        (UNMANAGED, {}, True),
        ({"strimzi.io/managed": "False"}, None, False),
        ({}, UNMANAGED, False),
        ({"strimzi.io/pause-reconciliation": "false"}, PAUSED, False),
    ],
)
def test_a_kafka_topic_is_judged_only_once_strimzi_would_act_on_it(post, annotations, before, allowed):
    new, old = (
        {"kind": "KafkaTopic", "metadata": {"name": "poc_a", "annotations": each}, "spec": {"replicas": 1}}
        for each in (annotations, before)
    )
    request = {"uid": "7", "object": new, "oldObject": None if before is None else old}
    assert post("/admit/kafkatopic", {"request": request})["response"]["allowed"] == allowed


def test_metrics_stay_fresh_through_a_long_repair(tmp_path):
    watched, ages = Watched(tmp_path, {"poc_a": [(4, 2, 3)] * 100}), []
    for at in range(5, 200, 5):
        watched.at(at, lambda: ages.append(watched.board.age))
    watched.run(200, remediate=True, grace=0)
    assert 20 < max(ages) < 40 and watched.metric(*VIOLATIONS) < 50


def test_the_budget_outlasts_a_restart_unless_the_record_is_denied(tmp_path):
    for denied, moves in ((set(), 2), ({("Write", RECORD_TOPIC)}, 3)):
        watched = Watched(tmp_path, {"poc_a": [(4, 2, 3)] * 3})
        watched.cluster.denied |= denied
        for _ in range(2):
            watched.run(300, remediate=True, grace=0, budget=2)
        assert watched.metric("rackwise_repair_moves_total") == moves


def test_another_copy_resumes_a_repair_without_paying_for_it_again(tmp_path):
    watched = Watched(tmp_path, {"poc_a": [(4, 2, 3)] * 20})
    watched.at(4, lambda: setattr(watched.cluster.group, "rival", "Ana"))
    watched.run(5, remediate=True, grace=0, budget=20)
    watched.cluster.group.rival = None
    assert watched.cluster.truth().table.moving.any()
    watched.run(300, remediate=True, budget=20)
    assert watched.times("Resuming a repair that was cut short, with 20 partitions left.")
    assert (watched.metric(*VIOLATIONS), overrides(watched.cluster)) == (0, {})


def test_the_marks_of_a_copy_that_had_no_record_are_cleared(watched):
    left = {
        Resource("broker", "1"): {FOLLOWER_RATE: "50000719"},
        Resource("topic", "other"): {LEADER_LIST: f"7:1,{MARK},0:4"},
    }
    watched.cluster.admin.alter_configs(left)
    watched.run(100, remediate=True)
    assert overrides(watched.cluster) == {Resource("topic", "other"): {LEADER_LIST: "7:1"}}


def test_a_broker_that_dies_while_its_configs_are_awaited_holds_the_repair(tmp_path):
    watched = Watched(tmp_path, {"poc_a": [(4, 2, 3)] * 3, "other": [(4, 5, 6)]})
    cluster, configs = watched.cluster, watched.cluster.configs

    def slow_configs(resources, keys=None):
        if cluster.lease().state == "held" and cluster.nodes.phase(6) == "up":
            cluster.nodes.kill(6)
            cluster.clock.sleep(10)
        return configs(resources, keys)

    cluster.configs = slow_configs
    watched.run(200, remediate=True, grace=30)
    assert cluster.truth().down == {6}
    assert {p.replicas for p in cluster.truth().partitions if p.topic == "poc_a"} == {(4, 2, 3)}
