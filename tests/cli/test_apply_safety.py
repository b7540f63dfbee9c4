"""What `apply`, `cancel` and `status` say and leave when a min ISR or a log dir is at risk, or a run ends early."""

import signal
from types import SimpleNamespace

import pytest

from rackwise.control.throttles import FOLLOWER_RATE, LEADER_LIST, LEADER_RATE
from rackwise.journal import folder
from rackwise.model.admin import EVERY_BROKER, MIN_ISR, Cause, Rejection, Resource
from rackwise.model.errors import BadInput
from rackwise.model.snapshot import PartitionId
from tests.support.clusters import saved, snapshot
from tests.support.operating import reassignment
from tests.support.simulating import overrides, send

AT = "-b", "any", "--yes"
T, T0, T1 = Resource("topic", "t"), PartitionId("t", 0), PartitionId("t", 1)
GB = 10**9


@pytest.fixture
def single(simulate):
    """Two partitions of one replica each, under a min ISR of 2."""
    return simulate(snapshot("abca", {"t": [(1,), (4,)]}, size=GB))


@pytest.fixture
def grow(rackwise, tmp_path):
    plan = reassignment(tmp_path / "p.json", "t", (1, 2, 3))
    return lambda *flags, expect=0: rackwise("apply", plan, *AT, *flags, expect=expect)


def test_a_min_isr_is_not_lowered_beside_a_partition_with_no_leader(single, grow, rackwise):
    single.nodes.stop(4)
    assert "t-1 has no live leader with broker 4 down" in grow(expect=1).prose
    assert overrides(single) == {}
    status = rackwise("status", *AT[:2], "--json").json
    assert status["eligible_leaders"] == [{"partition": "t-1", "leader": None, "eligible": [4]}]
    assert "Eligible leaders: t-1 (broker 4)." in rackwise("status", *AT[:2]).prose


def test_status_names_the_way_out_once_the_eligible_leaders_are_erased(single, rackwise):
    single.nodes.stop(4)
    single.admin.alter_configs({T: {MIN_ISR: "1"}})
    assert "No eligible leader is known for t-1" in rackwise("status", *AT[:2]).prose


def test_a_restore_that_cannot_be_made_is_exit_3_and_cancel_makes_it_later(single, grow, rackwise):
    single.clock.after(3, lambda: single.nodes.stop(4))
    ran = grow("--timeout", 60, "--json", expect=3)
    assert "could not be changed: t-1 has no live leader" in ran.prose
    assert "min ISR of topic t is still lowered to 1; it was 2. `rackwise cancel -b any:9092` puts" in ran.prose
    assert ran.json["left_set"] == [{"kind": "topic", "name": "t", "key": MIN_ISR, "original": None}]
    assert "t-1 has no live leader" in rackwise("cancel", *AT, expect=3).err
    assert overrides(single) == {T: {MIN_ISR: "1"}}
    single.nodes.start(4)
    assert "still" not in rackwise("cancel", *AT).prose
    assert (overrides(single), single.partition(T1).leader) == ({}, 4)


def test_hangups_finish_what_is_moving_however_many_they_are(single, rackwise, tmp_path):
    send(single, 3, signal.SIGHUP, signal.SIGHUP)
    send(single, 9, signal.SIGHUP)
    plan = reassignment(tmp_path / "p.json", "t", (1, 2), (4, 3))
    rackwise("apply", plan, *AT, "--moves-at-once", 1, expect=129)
    assert (single.partition(T0).replicas, single.partition(T1).replicas, overrides(single)) == ((1, 2), (4,), {})


def test_a_hangup_after_a_signal_is_not_a_second(single, grow):
    send(single, 3, signal.SIGTERM, signal.SIGHUP)
    grow()
    assert overrides(single) == {}


def test_nor_are_the_two_signals_of_a_logout_which_come_together(single, grow, monkeypatch):
    monkeypatch.setattr("rackwise.operations.signals.time", SimpleNamespace(monotonic=lambda: 0))  # however busy

    def log_out():
        both = signal.SIGTERM, signal.SIGHUP
        signal.pthread_sigmask(signal.SIG_BLOCK, both)
        for number in both:
            signal.raise_signal(number)
        signal.pthread_sigmask(signal.SIG_UNBLOCK, both)

    single.clock.after(3, log_out)
    grow()
    assert overrides(single) == {}


def test_a_hangup_stays_ignored_under_nohup(single, grow):
    signal.signal(signal.SIGHUP, signal.SIG_IGN)
    send(single, 3, signal.SIGHUP)
    assert "Starting nothing new" not in grow().err
    assert signal.getsignal(signal.SIGHUP) is signal.SIG_IGN


def test_leaving_at_once_lists_what_is_left_and_so_does_status_during_the_move(single, grow, rackwise):
    send(single, 3, signal.SIGHUP, signal.SIGINT)
    for ran in (grow(expect=129), rackwise("status", *AT[:2])):
        assert "The min ISR of topic t is still lowered to 1; it was 2." in ran.prose
        assert "Our throttles are still set on brokers 1-3 and topic t." in ran.prose
        assert "`rackwise cancel -b any:9092` stops any moves" in ran.prose
    assert single.partition(T0).moving


def test_status_leaves_out_what_has_been_put_back_by_hand_and_outlives_a_damaged_journal(single, grow, rackwise):
    send(single, 3, signal.SIGINT, signal.SIGINT)
    grow(expect=130)
    single.clock.sleep(100)
    single.admin.alter_configs({resource: dict.fromkeys(keys) for resource, keys in overrides(single).items()})
    assert rackwise("status", *AT[:2], "--json").json["left_set"] == []
    (folder.Folder("test").path / "moves.json").write_text("{")
    assert "Cannot read the journal" in rackwise("status", *AT[:2]).prose


def test_a_refusal_lists_what_an_earlier_run_left(single, grow, rackwise, tmp_path):
    send(single, 3, signal.SIGINT, signal.SIGINT)
    grow(expect=130)
    other = reassignment(tmp_path / "other.json", "t", (1, 4))
    assert "still lowered to 1" in rackwise("apply", other, *AT, expect=1).prose


def test_a_journal_that_fails_leaves_commands_that_need_none(single, grow, monkeypatch):
    def full(*_):
        raise BadInput("") from OSError(28, "No space left on device")

    single.admin.alter_configs({T: {LEADER_LIST: "7:1,7:2"}})
    single.clock.after(3, lambda: monkeypatch.setattr(folder, "write_whole", full))
    ran = grow(expect=3)
    assert "No space left on device" in ran.prose and "still lowered to 1" in ran.prose
    configs = "  kafka-configs --bootstrap-server any:9092 --alter --entity-type"
    assert {
        f"{configs} brokers --entity-name 2 --delete-config {FOLLOWER_RATE}",
        f"{configs} topics --entity-name t --delete-config {MIN_ISR}",
        f"{configs} topics --entity-name t --add-config '{LEADER_LIST}=[7:1,7:2]'",
    } <= set(ran.err.splitlines())
    assert ran.prose.index("shows no offline partition") < ran.prose.index(f"--delete-config {MIN_ISR}")
    assert ran.err.count("kafka-configs") == sum(map(len, overrides(single).values()))


def test_a_bug_lists_what_is_left(single, grow, monkeypatch):
    monkeypatch.delenv("RACKWISE_TRACEBACK")
    monkeypatch.setattr(single, "reassign", lambda _: 1 / 0)
    said = grow(expect=3).prose
    assert "ZeroDivisionError" in said and "still lowered to 1" in said


def test_losing_the_lease_after_a_config_was_written_is_not_exit_1(single, grow, monkeypatch):
    real = single.alter_configs
    monkeypatch.setattr(single, "alter_configs", lambda *asked: setattr(single.group, "rival", "Ana") or real(*asked))
    assert "Nothing was changed" not in grow(expect=3).err


def test_no_copy_speeds_up_while_it_is_cancelled(single, grow, rackwise):
    send(single, 3, signal.SIGINT, signal.SIGINT)
    grow("--throttle", "1MB", expect=130)
    throttled, seen = overrides(single), []
    single.on_change(lambda _: single.partition(T0).moving and seen.append(overrides(single)))
    rackwise("cancel", *AT)
    assert all(configs == throttled for configs in seen) and overrides(single) == {}


def test_bytes_copied_leaves_out_moves_that_were_refused_or_deleted(simulate, rackwise, monkeypatch):
    cluster = simulate(snapshot("abcd", {"kept": [(1, 2)], "gone": [(1, 2)], "refused": [(1, 2)]}, size=GB))
    rackwise("plan", *AT[:2], "--remove", 1, "--out", "p.json")
    no = {PartitionId("refused", 0): Rejection(Cause.POLICY, "no")}
    real = cluster.reassign
    monkeypatch.setattr(cluster, "reassign", lambda asked: real({p: asked[p] for p in asked if p not in no}) | no)
    cluster.clock.after(5, lambda: cluster.admin.delete_topic("gone"))
    assert rackwise("apply", "p.json", *AT, "--json", expect=3).json["bytes"] == GB


def test_bytes_copied_leaves_out_what_an_earlier_run_copied(single, grow):
    send(single, 11, signal.SIGINT, signal.SIGINT)
    grow(expect=130)
    earlier = sum(single.truth().partition[T0].sizes[1:])  # and 30 MB more are copied while the lease is awaited
    assert earlier > 0 and (ran := grow("--json")).json["bytes"] == 2 * GB - earlier - 30 * 10**6
    assert "What the earlier run had left set is put back." in ran.prose


def test_a_default_throttle_rate_is_shown_and_comes_back(single, grow, rackwise):
    single.admin.alter_configs({EVERY_BROKER: {LEADER_RATE: "10000000"}})
    assert f"default throttle is set for all brokers: {LEADER_RATE} of 10 MB/s" in rackwise("status", *AT[:2]).prose
    assert "default throttle, 10 MB/s, still holds" in grow("--throttle", "none", "--dry-run").prose
    assert "default throttle, 10 MB/s, is overridden" in grow().prose
    assert overrides(single) == {EVERY_BROKER: {LEADER_RATE: "10000000"}}


@pytest.mark.parametrize(("down", "advised"), [((2,), True), ((1, 2), False)])
def test_status_offers_to_remove_what_is_down_unless_that_is_every_broker(rackwise, tmp_path, down, advised):
    said = rackwise(
        "status", "--snapshot", saved(tmp_path / "s.json", snapshot("ab", {"t": [(1, 2)]}, down=down))
    ).prose
    assert "Down: broker" in said and ("plan --remove" in said) == advised


def test_status_says_when_it_only_infers_that_a_broker_is_down(rackwise, tmp_path):
    (tmp_path / "t.txt").write_text("Topic: t\tPartition: 0\tLeader: 1\tReplicas: 1,2\tIsr: 1\n")
    assert "That broker 2 is down is only inferred" in rackwise("status", "--snapshot", "t.txt").prose


def test_status_needs_nothing_that_only_a_plan_would(rackwise, tmp_path):
    (tmp_path / "s.json").write_text('{"partitions": [{"topic": "t", "partition": 0, "replicas": [1, 2, 3]}]}')
    (tmp_path / "p.yaml").write_text("version: 1\nrules:\n  - {name: two, topics: [t], factor: {max: 2}}\n")
    assert rackwise("status", "--snapshot", "s.json", "--policy", "p.yaml", "--json").json["partitions"] == 1
