"""`reconfigure` and a resumed `roll`, over several runs on one simulated cluster."""

import signal

import pytest

from rackwise.cluster.simulated import Faults, Physics
from rackwise.control.roll import ROLL, RollRecord
from rackwise.control.roll.state import Attempt
from rackwise.drivers.simulated import SimulatedDriver
from rackwise.journal import Journal
from rackwise.model.admin import Cause, Rejection, Resource
from rackwise.model.errors import JournalUnwritable, Unreachable
from rackwise.model.nodes import Restart
from rackwise.model.snapshot import PartitionId, Quorum, Voter
from tests.support.clusters import saved, snapshot
from tests.support.simulating import local_journal, overrides, send

AT = "-b", "any", "--yes"
ONE, ALL = Resource("broker", "1"), Resource("broker", "")
THREADS, BYTES, MIN_ISR = "num.io.threads", "log.retention.bytes", "min.insync.replicas"


@pytest.fixture
def cluster(simulate):
    made = simulate(snapshot("abc", {}, quorum=Quorum(101, 2000, (Voter(101, 10**6),))))
    made.create_topic("t", [(1, 2, 3)], {})
    return made


@pytest.fixture
def change(rackwise, tmp_path):
    def run(text, *flags, expect=0):
        (tmp_path / "w").write_text(text)
        return rackwise("reconfigure", "w", *AT, *flags, expect=expect)

    return run


def value(cluster, key, resource=ONE):
    return cluster.configs([resource])[resource][key].value


@pytest.mark.parametrize(
    ("override", "wanted", "effect", "writes"),
    [
        (None, 8, "unchanged", []),
        (None, 16, "live", ["16"]),
        (None, 4, "live", ["4"]),
        (None, 17, "restart", []),
        (None, 3, "restart", []),
        (16, 16, "unchanged", []),
        (16, 8, "hidden", [None]),
        (16, 4, "hidden", ["8", "4"]),
        (16, 32, "restart", [None]),
    ],
)
def test_a_thread_pool_changes_live_only_as_far_as_a_start_would_allow(
    cluster, change, override, wanted, effect, writes
):
    cluster.admin.alter_configs({ONE: {THREADS: override and str(override)}})
    (edit,) = change(f"{THREADS}={wanted}", "--nodes", 1, "--json").json["changes"]
    assert (edit["effect"], edit["writes"], cluster.nodes.starts(1)) == (effect, writes, effect == "restart")
    cluster.nodes.restart(1)
    cluster.clock.sleep(10)
    assert value(cluster, THREADS) == str(wanted)


@pytest.mark.parametrize(
    ("text", "sentence"),
    [(f"{BYTES}=lots", "not a valid long"), ("", "sets nothing"), ("num.io.thread=8", f"Did you mean '{THREADS}'")],
)
def test_a_wrong_file(cluster, change, text, sentence):
    assert sentence in change(text, expect=2).err


def test_rollback_returns_to_what_was_there_just_before(cluster, change, rackwise):
    change(f"{BYTES}=12\nlog.retention.hours=1")
    change(f"{BYTES}=12\nlog.retention.hours=1")
    rackwise("reconfigure", "--rollback", *AT)
    assert (ONE in overrides(cluster), value(cluster, "log.retention.hours"), cluster.nodes.starts(1)) == (
        False,
        "168",
        2,
    )
    cluster.admin.alter_configs({ONE: {BYTES: "10"}})
    change(f"{BYTES}=12")
    cluster.group.rival = "Ana"
    change(f"{BYTES}=13", expect=1)
    cluster.group.rival = None
    rackwise("reconfigure", "--rollback", *AT)
    assert overrides(cluster)[ONE] == {BYTES: "10"}


def test_a_min_isr_is_not_raised_over_a_partition_that_would_be_short(cluster, change):
    cluster.clock.after(0.3, lambda: cluster.nodes.wedge(3))
    assert "would stop writes to t-0" in change(f"{MIN_ISR}=3", expect=1).err
    assert "would stop writes to t-0" in change(f"{MIN_ISR}=3", "--dry-run", expect=1).err
    cluster.nodes.heal(3)
    assert "waiting will not help" in change(f"{MIN_ISR}=3\nlog.retention.hours=1", expect=1).err
    change(f"{MIN_ISR}=3")
    assert overrides(cluster)[ALL] == {MIN_ISR: "3"}


def test_the_other_brokers_are_spared_a_change_that_hurts_the_first(cluster, change):
    cluster.clock.after(2, lambda: cluster.nodes.stop(1))
    assert "less well since the change to broker 1" in change(f"{BYTES}=1", expect=3).err
    assert [resource for resource, values in overrides(cluster).items() if BYTES in values] == [ONE]


def test_a_second_run_does_not_take_the_worse_cluster_as_its_baseline(cluster, change, rackwise):
    cluster.clock.after(2, lambda: cluster.nodes.wedge(3))
    assert "New values are left set on broker 1." in change(f"{BYTES}=1", expect=3).prose
    for flags in ((), ("--nodes", 1), ("--nodes", 2), ("--dry-run",)):
        assert "less well since the change to broker 1" in change(f"{BYTES}=1", *flags, expect=1).prose
    rackwise("reconfigure", "--rollback", "--nodes", 2, *AT)  # which leaves the change on broker 1
    change(f"{BYTES}=1", expect=1)
    change(f"{BYTES}=2", expect=3)  # the broker that was hurt may try a cure, but the others wait until it works
    assert overrides(cluster) == {ONE: {BYTES: "2"}}
    rackwise("reconfigure", "--rollback", *AT)
    assert overrides(cluster) == {}
    change(f"{BYTES}=1")


def test_a_rollback_that_is_cut_short_says_where_the_new_values_still_are(cluster, change, rackwise):
    change(f"{BYTES}=1")
    send(cluster, 2, signal.SIGINT)
    assert "Not yet rolled back: brokers 2,3." in rackwise("reconfigure", "--rollback", *AT, expect=130).prose


def test_a_second_run_goes_on_once_the_cluster_has_recovered(cluster, change):
    cluster.clock.after(2, lambda: cluster.nodes.wedge(3))
    change(f"{BYTES}=1", expect=3)
    cluster.nodes.heal(3)
    change(f"{BYTES}=1")
    cluster.nodes.wedge(3)
    change(f"{BYTES}=2")  # the last change had passed, so this one starts from the cluster as it is


def test_a_broker_that_goes_down_does_not_make_its_lagging_replicas_look_better(cluster, change):
    cluster.create_topic("u", [(1, 2, 3)], {})
    cluster.nodes.wedge(3)
    cluster.clock.after(2, lambda: cluster.nodes.stop(3))
    assert "less well since the change to broker 1" in change(f"{BYTES}=1", expect=3).prose


@pytest.mark.parametrize("fate", ["stop", "kill"])
def test_the_default_min_isr_is_not_written_while_a_partition_has_no_live_leader(cluster, change, fate):
    cluster.create_topic("own", [(3,)], {MIN_ISR: "1"})  # the default's write reaches this topic too
    cluster.clock.after(0.3, lambda: getattr(cluster.nodes, fate)(3))
    assert "own-0 has no live leader" in change(f"{MIN_ISR}=2", expect=1).prose
    assert "own-0 has no live leader" in change(f"{MIN_ISR}=2", "--dry-run", expect=1).prose
    cluster.nodes.start(3)
    cluster.clock.sleep(30)
    assert cluster.partition(PartitionId("own", 0)).leader == 3 and ALL not in overrides(cluster)


def test_a_lost_write_of_the_default_min_isr_is_repeated_only_by_the_same_rule(cluster, change, monkeypatch):
    def lose(changes, validate_only):
        if validate_only:
            return {}
        lost.append(cluster.nodes.stop(3))
        raise Unreachable("No answer.")

    lost = []
    cluster.create_topic("own", [(3,)], {})
    monkeypatch.setattr(cluster, "alter_configs", lose)
    assert "own-0 has no live leader" in change(f"{MIN_ISR}=2", expect=3).prose
    assert len(lost) == 1


def test_an_accepted_write_of_the_default_min_isr_is_never_sent_again(cluster, change, monkeypatch):
    real, sent = cluster.alter_configs, []
    monkeypatch.setattr(cluster, "alter_configs", lambda changes, only: sent.append(only) or real(changes, only))
    cluster.faults = Faults(lag=30)
    change(f"{MIN_ISR}=2")
    assert sent.count(False) == 1 and cluster.clock.now() > 5


def test_a_brokers_own_min_isr_would_hide_the_default(simulate, change):
    cluster = simulate(snapshot("abc", {}, zookeeper_controller=1), physics=Physics("3.9"))
    cluster.admin.alter_configs({ONE: {MIN_ISR: "3"}})
    assert f"A dynamic {MIN_ISR} would hide the new {MIN_ISR} on broker 1" in change(f"{MIN_ISR}=2", expect=1).err


@pytest.mark.parametrize("key", ["remote.log.reader.threads", "remote.log.manager.copier.thread.pool.size"])
@pytest.mark.parametrize(("wanted", "effect"), [(20, "live"), (21, "restart")])
def test_the_remote_log_pools_are_thread_pools_too(cluster, change, key, wanted, effect):
    assert change(f"{key}={wanted}", "--nodes", 1, "--json").json["changes"][0]["effect"] == effect


def test_a_rehearsal_knows_the_keys_of_a_stock_file(rackwise, tmp_path):
    at = "w", "--snapshot", saved(tmp_path / "s.json", snapshot("abc", {"t": [(1, 2, 3)]})), "--dry-run"
    (tmp_path / "w").write_text(
        "broker.id=1\nlog.dirs=/srv/kafka\nsocket.send.buffer.bytes=102400\nzookeeper.connect=z"
    )
    assert "broker.id is each node's own" in rackwise("reconfigure", *at, expect=2).err
    changes = rackwise("reconfigure", *at, "--nodes", 1, "--json").json["changes"]
    assert [edit["effect"] for edit in changes] == ["unchanged", "restart", "unchanged", "restart"]


def test_a_denied_change_is_not_a_no(cluster, change):
    cluster.denied.add(("AlterConfigs", None))
    assert "AlterConfigs on the cluster" in change(f"{BYTES}=1", expect=3).err


def test_an_old_roll_is_finished_or_started_over_but_never_mistaken_for_a_new_one(cluster, rackwise):
    local_journal().write(ROLL, RollRecord((1, 2, 3), 0, (1,), (Attempt(2, "proved"),)))
    assert "Finish it with --nodes 1-3, or pass --start-over" in rackwise("roll", *AT, expect=1).err
    rackwise("roll", *AT, "--nodes", "1-3", "--start-over")
    assert [cluster.nodes.starts(node) for node in (1, 2, 3)] == [1, 1, 1]


def test_a_forced_broker_that_only_we_cannot_reach_still_counts_as_in_sync(cluster, rackwise, monkeypatch):
    cluster.admin.alter_configs({Resource("topic", "t"): {MIN_ISR: "2"}})
    cluster.nodes.wedge(3)
    read = cluster.configs
    monkeypatch.setattr(cluster, "configs", lambda *asked: {r: c for r, c in read(*asked).items() if r.name != "2"})
    rackwise("roll", *AT, "--nodes", 2, "--force-node", "2,3", "--timeout", 5, expect=3)
    assert cluster.nodes.starts(2) == 0


def test_a_lost_write_is_made_again_but_not_at_once(cluster, change, monkeypatch):
    real, times = cluster.alter_configs, []

    def forgetful(changes, validate_only):
        times.extend([cluster.clock.now()] * (not validate_only))
        return real(changes, validate_only) if len(times) != 1 else {}

    monkeypatch.setattr(cluster, "alter_configs", forgetful)
    change(f"{BYTES}=1", "--nodes", 1)
    assert (times[1] - times[0], value(cluster, BYTES)) == (2, "1")


def test_losing_the_lease_stops_it_at_once(cluster, change):
    cluster.clock.after(2, lambda: setattr(cluster.group, "rival", "Ana"))
    assert "Ana holds the lease" in change(f"{BYTES}=1", expect=3).err
    assert cluster.clock.now() < 3 and value(cluster, BYTES, Resource("broker", "2")) == "-1"


def test_rollback_brings_back_an_override_that_only_repeated_the_file(cluster, change, rackwise):
    cluster.admin.alter_configs({ONE: {BYTES: "-1"}})
    change(f"{BYTES}=5")
    rackwise("reconfigure", "--rollback", *AT)
    assert overrides(cluster) == {ONE: {BYTES: "-1"}}


@pytest.mark.parametrize(("cause", "status"), [(Cause.INVALID, 1), (Cause.DENIED, 3)])
def test_a_driver_that_will_not_restart(cluster, rackwise, monkeypatch, cause, status):
    def perform(_, action):
        return dict.fromkeys(action.nodes, Rejection(cause, "no")) if isinstance(action, Restart) else {}

    monkeypatch.setattr(SimulatedDriver, "perform", perform)
    assert "Cannot restart node 1: no." in rackwise("roll", *AT, "--nodes", 1, expect=status).err
    assert cluster.configs([Resource("broker_logger", "1")]).popitem()[1]["kafka.server.KafkaConfig"].value == "INFO"


def test_a_roll_whose_journal_fails_says_what_it_leaves(cluster, rackwise, monkeypatch):
    real = Journal.write

    def write(journal, name, document, **more):
        if name == ROLL and any(attempt.phase == "asked" for attempt in document.attempts):
            raise JournalUnwritable("The disk is full.")
        real(journal, name, document, **more)

    monkeypatch.setattr(Journal, "write", write)
    said = rackwise("roll", *AT, "--nodes", "1,2", expect=3).prose
    assert "Restarted 0 of 2 nodes. Any --before has run for node 1" in said
    assert "logger kafka.server.KafkaConfig may still be set to WARN on node 1; it was INFO" in said
    assert (overrides(cluster)[Resource("broker_logger", "1")], cluster.nodes.starts(1)) == (
        {"kafka.server.KafkaConfig": "WARN"},
        0,
    )


def test_leaders_that_will_not_return_do_not_hold_a_roll_for_ever(cluster, rackwise, monkeypatch):
    monkeypatch.setattr(cluster, "elect", lambda _: {})
    assert "The preferred leaders of t-0 did not take over" in rackwise("roll", *AT, "--nodes", 1).prose
    assert local_journal().read(ROLL, RollRecord) is None


def test_a_lease_that_is_about_to_lapse_is_waited_for(cluster, change):
    cluster.group.rival = "Ana"
    cluster.clock.after(8, lambda: setattr(cluster.group, "rival", None))
    assert "Waiting for the lease" in change(f"{BYTES}=1").err


def test_slow_elections_are_waited_for_while_they_get_somewhere(simulate, rackwise, monkeypatch):
    cluster = simulate(snapshot("abc", {"t": [(1, 2, 3)] * 100}, zookeeper_controller=3))
    monkeypatch.setattr(cluster, "elect", lambda due: cluster.clock.sleep(1) or cluster.admin.elect(due[:1]))
    assert "did not take over" not in rackwise("roll", *AT, "--nodes", 1).prose


def test_the_batches_that_were_shown_stand_while_they_are_safe(simulate, rackwise):
    simulate(snapshot("abcabcabc", {"t": [(1, 2, 3), (4, 5, 6), (7, 8, 9), (1, 5, 9)]}, zookeeper_controller=3))
    shown = rackwise("roll", *AT, "--dry-run", "--json").json["batches"]
    assert rackwise("roll", *AT, "--json").json["batches"] == shown
