"""`broker retire`, `replace` and `reinstate`, on a simulated cluster that lasts from command to command."""

import json
import signal

import pytest
from msgspec.structs import replace

from rackwise.cluster.simulated import Physics
from rackwise.control.throttles import LEADER_RATE
from rackwise.model.admin import CORDONED, Resource
from rackwise.model.record import RECORD_TOPIC
from rackwise.model.snapshot import LogDir, PartitionId, Quorum, Voter
from tests.support.clusters import ring, saved, snapshot
from tests.support.operating import reassignment
from tests.support.simulating import overrides, send

AT = "-b", "any", "--yes"
FOUR = Resource("broker", "4")


def six(**more):
    return snapshot("abcabc", {"t": ring(range(1, 7), 12)}, size=10**8, **more)


def holders(cluster):
    return {b for partition in cluster.truth().partitions for b in partition.replicas}


def steps(ran):
    return [step["step"] for step in ran.json["steps"]]


def test_a_retired_broker_is_used_by_no_later_plan_topic_or_file_on_any_machine(
    rackwise, simulate, switch_machine, tmp_path
):
    cluster = simulate(six(), physics=Physics(version="3.7"))
    ran = rackwise("broker", "retire", 4, *AT, "--json")
    assert steps(ran) == ["mark", "drain", "clear"] and "No cordon on broker 4: that needs Kafka 4.3" in ran.prose
    assert (ran.json["bytes"], [each["outcome"] for each in ran.json["partitions"]]) == (6 * 10**8, ["done"] * 6)
    switch_machine()
    assert [b["id"] for b in rackwise("snapshot", "-b", "any").json["brokers"] if b.get("retired")] == [4]
    assert all(4 not in row["replicas"] for row in rackwise("plan", "-b", "any", "--json").json["partitions"])
    rackwise("topic", "create", "u", "--partitions", 12, "--replication-factor", 3, *AT)
    refused = rackwise("apply", reassignment(tmp_path / "p.json", "t", (4, 2, 3)), *AT, expect=1)
    assert "broker 4 is retired" in refused.err and 4 not in holders(cluster)
    assert rackwise("broker", "retire", 4, "-b", "any").prose.startswith("Nothing to do. Broker 4 is retired and empty")


def test_what_kafka_puts_there_meanwhile_is_drained_too(rackwise, simulate):
    cluster = simulate(six(), physics=Physics(version="3.7"))
    cluster.clock.after(5, lambda: cluster.admin.create_topic("late", [(4, 2, 3)], {}))
    assert "Moving 1 more partition off broker 4" in rackwise("broker", "retire", 4, *AT).prose
    assert cluster.partition(PartitionId("late", 0)).replicas == (1, 2, 3)


def test_bystanders_that_break_the_rack_rule_stay_as_they_are(rackwise, simulate):
    cluster = simulate(snapshot("abcabc", {"t": [(4, 2, 3), (2, 5, 3)]}))
    rackwise("broker", "retire", 4, *AT)
    assert [p.replicas for p in cluster.truth().partitions if p.topic == "t"] == [(1, 2, 3), (2, 5, 3)]


def test_a_dry_run_and_a_refusal_leave_no_trace(rackwise, simulate):
    cluster = simulate(six())
    before = cluster.truth()
    assert steps(rackwise("broker", "retire", 4, "-b", "any", "--dry-run", "--json")) == [
        "mark",
        "cordon",
        "drain",
        "clear",
    ]
    rackwise("broker", "retire", 4, "-b", "any", expect=2)
    assert "lists broker 4 as running" in rackwise("broker", "retire", 4, "--unregister", *AT, expect=1).err
    assert "from 3 racks to 2" in rackwise("broker", "retire", "rack=a", *AT, expect=1).prose
    assert (cluster.truth().partitions, cluster.overrides()) == (before.partitions, {})


def test_a_broker_that_hangs_is_not_taken_for_stopped(rackwise, simulate):
    cluster = simulate(snapshot("abca", {"t": [(1, 2, 3)]}))
    cluster.nodes.hang(4, 5)
    rackwise("broker", "retire", 4, "--unregister", *AT, expect=1)


def test_a_broker_that_starts_during_its_drain_is_not_unregistered(rackwise, simulate):
    cluster = simulate(six(down=[4]))
    cluster.admin.alter_at_controller(4, {CORDONED: "*"})
    cluster.clock.after(1, lambda: cluster.nodes.start(4))
    said = rackwise("broker", "retire", 4, "--unregister", *AT, expect=3).prose
    assert "lists broker 4 as running" in said and "The mark stays, with broker 4 as retired" in said
    assert cluster.truth().broker[4].alive and cluster.truth().broker[4].cordoned


def test_a_broker_that_is_still_recovering_its_logs_is_not_taken_for_stopped(rackwise, simulate):
    cluster = simulate(snapshot("abca", {"t": [(1, 2, 3)]}, down=[4]))
    cluster.nodes.start(4, recovery=600)
    assert "still hears from broker 4" in rackwise("broker", "retire", 4, "--unregister", *AT, expect=1).err


def test_before_kafka_4_a_stopped_empty_broker_is_retired_though_it_is_not_listed(rackwise, simulate):
    quorum = Quorum(101, 2000, (Voter(101, 10**6),))
    cluster = simulate(
        snapshot("abca", {"t": [(1, 2, 3)] * 4}, down=[4], quorum=quorum), physics=Physics(version="3.7")
    )
    assert "as a controller" in rackwise("broker", "retire", 101, "--unregister", *AT, expect=2).err
    assert "no broker 33" in rackwise("broker", "replace", 33, 1, *AT, expect=2).err
    assert "does not list broker 4" in rackwise("broker", "retire", 4, *AT).prose
    assert steps(rackwise("broker", "retire", 4, "-b", "any", "--json")) == []
    cluster.nodes.start(4)
    cluster.clock.sleep(10)
    assert rackwise("plan", "-b", "any", "--json").json["rackwise"]["moves"] == 0


def test_the_record_is_not_created_on_the_broker_that_is_being_retired(rackwise, simulate):
    simulate(six())
    assert RECORD_TOPIC not in [
        each["topic"] for each in rackwise("broker", "retire", 1, *AT, "--json").json["partitions"]
    ]


def test_a_retirement_can_be_cancelled_though_its_cordon_bars_a_reorder(rackwise, simulate):
    cluster = simulate(six())
    send(cluster, 3, signal.SIGINT, signal.SIGINT)
    rackwise("broker", "retire", 4, *AT, expect=130)
    assert "keep the order that Kafka leaves" in rackwise("cancel", *AT).prose
    assert not cluster.truth().in_flight and overrides(cluster) == {FOUR: {CORDONED: "*"}}


@pytest.mark.parametrize("mark", ["demote", "retire"])
def test_an_operators_own_cordon_outlasts_a_reinstatement(rackwise, simulate, mark):
    cluster = simulate(snapshot("abca", {"t": [(1, 2, 3)]}))
    cluster.admin.alter_configs({FOUR: {CORDONED: "*"}})
    rackwise("broker", mark, 4, *AT)
    assert "The cordon on broker 4 stays" in rackwise("broker", "reinstate", 4, *AT).prose
    assert overrides(cluster) == {FOUR: {CORDONED: "*"}}


def test_a_mark_is_written_again_once_the_record_has_been_deleted(rackwise, simulate, switch_machine):
    cluster = simulate(six())
    rackwise("broker", "retire", 4, *AT)
    cluster.admin.delete_topic(RECORD_TOPIC)
    rackwise("broker", "retire", 4, *AT)
    switch_machine()
    assert rackwise("snapshot", "-b", "any").json["brokers"][3]["retired"]


def test_the_successor_of_a_demoted_broker_gets_the_places_that_it_had_before(rackwise, simulate):
    cluster = simulate(snapshot("abca", {"t": ring([1, 2, 3], 3)}))
    rackwise("broker", "demote", 1, *AT)
    rackwise("broker", "replace", 1, 4, *AT)
    now = [(p.replicas, p.leader) for p in cluster.truth().partitions if p.topic == "t"]
    assert now == [(each, each[0]) for each in ring([4, 2, 3], 3)]
    assert steps(rackwise("broker", "replace", 1, 4, "-b", "any", "--json")) == []


@pytest.mark.parametrize("version", ["3.7", "4.4"])
def test_a_stopped_broker_is_emptied_and_unregistered_once(rackwise, simulate, version):
    cluster = simulate(six(down=[4]), physics=Physics(version=version))
    ran = rackwise("broker", "retire", 4, "--unregister", *AT, "--json")
    assert steps(ran) == ["mark", "drain", "clear", "unregister", "unmark"] and 4 not in cluster.truth().broker
    assert steps(rackwise("broker", "retire", 4, "--unregister", "-b", "any", "--json")) == []
    rackwise("check", "--empty", 4, "-b", "any")
    cluster.nodes.start(4)
    cluster.clock.sleep(10)
    assert any(4 in row["replicas"] for row in rackwise("plan", "-b", "any", "--json").json["partitions"])


def test_a_cordon_that_the_controller_cannot_be_asked_to_clear_is_named_and_lifted_later(rackwise, simulate):
    cluster = simulate(six())
    cluster.admin.controllers_reachable = False
    rackwise("broker", "retire", 4, *AT)
    cluster.nodes.stop(4)
    assert "cordon of broker 4 stays" in rackwise("broker", "retire", 4, "--unregister", *AT).prose
    cluster.nodes.start(4)
    cluster.clock.sleep(10)
    assert overrides(cluster) == {FOUR: {CORDONED: "*"}}
    assert (
        steps(rackwise("broker", "reinstate", 4, *AT, "--json")) == ["uncordon", "unmark"] and overrides(cluster) == {}
    )


def test_a_broker_that_dies_in_its_drain_leaves_no_throttle_for_later_runs_to_wait_on(rackwise, simulate, tmp_path):
    cluster = simulate(six())
    cluster.admin.controllers_reachable = False
    cluster.clock.after(3, lambda: cluster.nodes.kill(4))
    assert rackwise("broker", "retire", 4, *AT, "--json").json["left_set"] == []
    assert 4 not in holders(cluster) and LEADER_RATE in overrides(cluster)[FOUR]
    rackwise("apply", reassignment(tmp_path / "p.json", "t", (1, 5, 3)), *AT)


def test_reinstating_brings_back_the_cordons_that_the_broker_had(rackwise, simulate):
    start, dirs = six(), (LogDir("/a", 10**12, 10**12), LogDir("/b", 10**12, 9 * 10**11))
    cluster = simulate(replace(start, brokers=tuple(replace(b, log_dirs=dirs) for b in start.brokers)))
    cluster.admin.alter_configs({FOUR: {CORDONED: "/b", LEADER_RATE: "5000000"}})
    rackwise("broker", "retire", 4, *AT)
    assert overrides(cluster) == {FOUR: {CORDONED: "*"}}
    cluster.nodes.stop(4)
    assert "Start it, and try again" in rackwise("broker", "reinstate", 4, *AT, expect=1).err
    cluster.nodes.start(4)
    cluster.clock.sleep(10)
    assert "No replica has moved back" in rackwise("broker", "reinstate", 4, *AT).prose
    assert overrides(cluster) == {FOUR: {CORDONED: "/b"}}
    assert steps(rackwise("broker", "reinstate", 4, "-b", "any", "--json")) == []


def test_a_leaderless_partition_is_named_and_keeps_its_broker_from_being_unregistered(rackwise, simulate):
    cluster = simulate(snapshot("abca", {"t": [(4, 2, 3)], "lone": [(4,)]}, down=[4]))
    ran = rackwise("broker", "retire", 4, "--unregister", *AT, "--json", expect=3)
    assert [(each["topic"], each["outcome"]) for each in ran.json["partitions"]] == [("lone", "held"), ("t", "done")]
    assert "Replicas of lone-0 are still on broker 4" in ran.err and cluster.truth().broker[4].rack == "a"
    assert "no live in-sync replica" in rackwise("broker", "retire", 4, *AT, expect=1).err


def test_an_interrupted_retirement_says_what_holds_and_resumes(rackwise, simulate, switch_machine):
    cluster = simulate(six())
    send(cluster, 3, signal.SIGINT, signal.SIGINT)
    said = rackwise("broker", "retire", 4, *AT, "--moves-at-once", 1, "--throttle", "20MB", expect=130).prose
    assert "Still in flight" in said and "rackwise broker reinstate 4 -b any" in said and "throttles are still" in said
    switch_machine()
    assert "throttled to 30 MB/s" in rackwise("broker", "retire", 4, *AT, "--throttle", "30MB", "--dry-run").prose
    assert "retirement of broker 4 is not finished" in rackwise("cancel", "-b", "any", "--dry-run").prose
    assert "throttled to 20 MB/s" in rackwise("broker", "retire", 4, *AT).prose
    assert 4 not in holders(cluster) and overrides(cluster) == {FOUR: {CORDONED: "*"}}


def test_a_mark_that_only_this_machine_has_is_shared_by_the_next_run(rackwise, simulate, switch_machine):
    simulate(six())
    rackwise("broker", "retire", 4, *AT, "--journal", "local")
    assert "mark" in steps(rackwise("broker", "retire", 4, *AT, "--json", "--dry-run"))
    rackwise("broker", "retire", 4, *AT)
    switch_machine()
    assert rackwise("snapshot", "-b", "any").json["brokers"][3]["retired"]


def test_marks_that_cannot_be_read_are_a_warning(rackwise, simulate, switch_machine):
    cluster = simulate(six())
    rackwise("broker", "demote", 4, *AT)
    cluster.denied.add(("Read", RECORD_TOPIC))
    switch_machine()
    for command in ("plan", "topic create u --partitions 1 --replication-factor 3 --dry-run"):
        assert "may be retired or demoted without it showing here" in rackwise(*command.split(), "-b", "any").prose
    assert "The marks are unknown" in rackwise("broker", "reinstate", 4, *AT, expect=3).err
    cluster.denied.clear()
    cluster.record.lose(600)
    assert "The marks are unknown" in rackwise("broker", "reinstate", 4, *AT, expect=3).err


@pytest.mark.parametrize("down", [[], [3]])
def test_a_successor_takes_exactly_the_places_of_the_old_broker(rackwise, simulate, down):
    lists = ring(range(1, 7), 6)
    cluster = simulate(snapshot("abcabcc", {"t": lists}, down=down))
    rackwise("broker", "replace", 3, 7, *AT)
    now = [p for p in cluster.truth().partitions if p.topic == "t"]
    assert [p.replicas for p in now] == [tuple(7 if b == 3 else b for b in each) for each in lists]
    assert all(p.leader == p.replicas[0] for p in now)
    assert steps(rackwise("broker", "replace", 3, 7, "-b", "any", "--json")) == []


@pytest.mark.parametrize(
    ("arguments", "sentence"),
    [
        ("replace 3 3", "cannot replace itself"),
        ("replace 3 9", "The cluster has no broker 9"),
        ("replace rack=a 3", "OLD must be one broker, and is brokers 1,4"),
        ("demote 9", "The cluster has no broker 9"),
        ("reinstate 9", "The cluster has no broker 9"),
        ("rebuild 1 --throttle 1MB..2MB", "not a range"),
    ],
)
def test_bad_input(rackwise, simulate, arguments, sentence):
    simulate(six())
    assert sentence in rackwise("broker", *arguments.split(), *AT, expect=2).err


def test_a_rehearsal_starts_from_the_marks_in_its_file(rackwise, tmp_path):
    start = six()
    marked = replace(start, brokers=tuple(replace(b, retired=b.id == 4) for b in start.brokers))
    file = saved(tmp_path / "s.json", marked)
    ran = rackwise("broker", "reinstate", 4, "--snapshot", file, "--yes", "--json")
    assert (ran.json["rehearsal"], steps(ran)) == (True, ["unmark"])


def test_part_of_a_cluster_cannot_show_a_broker_empty(rackwise, tmp_path):
    rows = [{"topic": "t", "partition": 1, "replicas": [1, 2]}]
    (tmp_path / "s.json").write_text(json.dumps({"version": 1, "partitions": rows}))
    assert "only part of a cluster" in rackwise("broker", "retire", 1, "--snapshot", "s.json", "-y", expect=2).prose


def test_the_rack_rule_forgets_a_rack_whose_last_broker_is_retired(rackwise, simulate):
    simulate(snapshot("abcab", {"t": ring([1, 2, 3], 3)}))
    rackwise("broker", "retire", 3, "--allow-fewer-racks", *AT)
    assert rackwise("check", "-b", "any", "--json").json["violations"] == []


def test_the_next_step_is_not_suggested_by_way_of_the_broker_that_is_to_stop(rackwise, simulate):
    start = six()
    simulate(replace(start, brokers=tuple(replace(b, host=f"kafka{b.id}", port=9092) for b in start.brokers)))
    said = rackwise("broker", "retire", 1, "-b", "kafka1:9092", "--yes").out
    assert said.endswith("  rackwise broker retire 1 --unregister -b kafka2:9092\n")


def test_a_suggested_ipv6_address_has_its_brackets(rackwise, simulate):
    start = six()
    simulate(replace(start, brokers=tuple(replace(b, host=f"fd00::{b.id}", port=9092) for b in start.brokers)))
    said = rackwise("broker", "retire", 1, "-b", "[fd00::1]:9092", "--yes").out
    assert said.endswith("  rackwise broker retire 1 --unregister -b '[fd00::2]:9092'\n")


def test_an_id_that_kafka_never_had_is_said_to_be_so(rackwise, simulate):
    simulate(six())
    said = rackwise("broker", "retire", 44, "--unregister", *AT).prose
    assert "Kafka had no broker 44 registered." in said and "stays" not in said
