"""`reconfigure` and a resumed `roll`, over several runs on one simulated cluster."""

import pytest

from rackwise.control.roll import ROLL, RollRecord
from rackwise.control.roll.state import Attempt
from rackwise.drivers.simulated import SimulatedDriver
from rackwise.formats.journal import FileJournal
from rackwise.model.admin import Cause, Rejection, Resource
from rackwise.model.nodes import Restart
from rackwise.model.snapshot import Quorum, Voter
from tests.support.clusters import snapshot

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
    assert (ONE in cluster.overrides(), value(cluster, "log.retention.hours"), cluster.nodes.starts(1)) == (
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
    assert cluster.overrides()[ONE] == {BYTES: "10"}


def test_a_min_isr_is_not_raised_over_a_partition_that_would_be_short(cluster, change):
    cluster.clock.after(0.3, lambda: cluster.nodes.wedge(3))
    assert "would stop writes to t-0" in change(f"{MIN_ISR}=3", expect=1).err
    assert "would stop writes to t-0" in change(f"{MIN_ISR}=3", "--dry-run", expect=1).err
    cluster.nodes.heal(3)
    assert "waiting will not help" in change(f"{MIN_ISR}=3\nlog.retention.hours=1", expect=1).err
    change(f"{MIN_ISR}=3")
    assert cluster.overrides()[ALL] == {MIN_ISR: "3"}


def test_the_other_brokers_are_spared_a_change_that_hurts_the_first(cluster, change):
    cluster.clock.after(2, lambda: cluster.nodes.stop(1))
    assert "less well since the change to broker 1" in change(f"{BYTES}=1", expect=3).err
    assert [resource for resource, values in cluster.overrides().items() if BYTES in values] == [ONE]


def test_a_denied_change_is_not_a_no(cluster, change):
    cluster.denied.add(("AlterConfigs", None))
    assert "AlterConfigs on the cluster" in change(f"{BYTES}=1", expect=3).err


def test_an_old_roll_is_finished_or_started_over_but_never_mistaken_for_a_new_one(cluster, rackwise):
    FileJournal("test").record(ROLL, RollRecord((1, 2, 3), 0, (1,), (Attempt(2, "proved"),)))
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
    assert cluster.overrides() == {ONE: {BYTES: "-1"}}


@pytest.mark.parametrize(("cause", "status"), [(Cause.INVALID, 1), (Cause.DENIED, 3)])
def test_a_driver_that_will_not_restart(cluster, rackwise, monkeypatch, cause, status):
    def perform(_, action):
        return dict.fromkeys(action.nodes, Rejection(cause, "no")) if isinstance(action, Restart) else {}

    monkeypatch.setattr(SimulatedDriver, "perform", perform)
    assert "Cannot restart node 1: no." in rackwise("roll", *AT, "--nodes", 1, expect=status).err
    assert cluster.configs([Resource("broker_logger", "1")]).popitem()[1]["kafka.server.KafkaConfig"].value == "INFO"


def test_leaders_that_will_not_return_do_not_hold_a_roll_for_ever(cluster, rackwise, monkeypatch):
    monkeypatch.setattr(cluster, "elect", lambda _: {})
    assert "The preferred leaders of t-0 did not take over" in rackwise("roll", *AT, "--nodes", 1).prose
    assert FileJournal("test").read(ROLL, RollRecord) is None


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
