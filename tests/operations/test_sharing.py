"""The record beside other commands: what they may not lose, write, or be stopped by."""

import msgspec
import pytest

from rackwise.journal.folder import Folder
from rackwise.model.admin import MIN_ISR, Resource
from rackwise.model.moves import LEDGER, Ledger, Override, Progress
from rackwise.model.record import RECORD_PARTITION, RECORD_TOPIC
from rackwise.model.run import Claim, Run
from rackwise.model.snapshot import PartitionId
from tests.support.clusters import ring, snapshot
from tests.support.machines import AT, GB, GROW, QUORUM, T0, T, create_topic, killed, machine, put
from tests.support.operating import reassignment
from tests.support.runs import plan_of
from tests.support.simulating import overrides


@pytest.fixture
def single(simulate):
    return simulate(snapshot("abca", {"t": [(1,), (4,)]}, size=GB))


@pytest.fixture
def three(simulate):
    return simulate(snapshot("abc", {"t": ring([1, 2, 3], 3)}, quorum=QUORUM))


def test_compaction_keeps_the_claim_of_a_long_run(single, rackwise):
    plan = plan_of({"t-0": (1, 2, 3), "t-1": (4, 2, 3)})
    a, b, made = machine(single), machine(single), []
    killed(a, lambda _: single.partition(T0).moving, lambda: a.apply(plan, at_once=1))

    def later(action):
        if isinstance(action, Progress) and not made:
            made.extend(create_topic(single, f"n{n}") for n in range(20))
            made.append(single.clock.now())
        return made and single.partition(PartitionId("t", 1)).moving and single.clock.now() > made[-1] + 10

    killed(b, later, lambda: b.apply(plan, at_once=1))
    assert machine(single).ledger.min_isr == {"t": 2}
    single.record.compact()
    create_topic(single, "one-more")
    single.record.compact()
    rackwise("apply", "--resume", *AT)
    assert overrides(single) == {}


def test_cancel_of_another_topic_leaves_the_run_alone(simulate):
    cluster = simulate(snapshot("abca", {"t": [(1,), (4,)], "u": [(1, 2, 3)]}, size=GB))
    a, cancelled = machine(cluster), []

    def cancel(_):
        if not cancelled and cluster.partition(T0).moving:
            held = cluster.group._answered_at
            cancelled.append(machine(cluster).cancel(topics=("u",)))
            cluster.group._answered_at = held

    a.before_action = cancel
    assert a.apply(GROW).ran.halt is None and cancelled
    assert overrides(cluster) == {}


def test_the_record_can_name_no_config_but_throttles_and_a_min_isr(single, rackwise):
    put(single, LEDGER, Ledger((Override(T, "retention.ms", "1", (None,)),)))
    assert "something that rackwise never writes" in rackwise("cancel", *AT, expect=2).err
    assert overrides(single) == {}


def test_a_damaged_entry_stops_no_look(single, rackwise):
    odd = Run(id="a", command="", summary="", claim=Claim(), user="u", host="h", pid=1, began=1.7e12, updated=0)
    put(single, "run-a", odd)
    put(single, LEDGER, Ledger((Override(Resource("broker", "x"), "k", None, ("1",)),)))
    assert [run["command"] for run in rackwise("history", *AT[:2], "--json").json["runs"]] == ["topic create"]
    assert "Cannot read moves in topic _rackwise" in rackwise("status", *AT[:2]).prose


def test_a_damaged_pace_stops_no_apply(single, rackwise, tmp_path):
    put(single, "pace", b"{")
    rackwise("apply", reassignment(tmp_path / "p.json", "t", (1, 2, 3)), *AT)
    assert single.partition(T0).replicas == (1, 2, 3)


def test_exit_2_never_follows_a_change(simulate, rackwise, tmp_path):
    cluster = simulate(snapshot("abca", {"t": [(1, 2, 3)]}, size=5 * GB))
    put(cluster, LEDGER, b"{")
    cluster.record.lose(50)
    ran = rackwise("apply", reassignment(tmp_path / "p.json", "t", (4, 2, 3)), *AT, expect=3)
    assert "Cannot read moves" in ran.err and "Our throttles are still set" in ran.prose


def test_a_damaged_local_run_does_not_stop_trimming(simulate, rackwise, monkeypatch):
    monkeypatch.setattr("rackwise.operations.run_log.KEPT_RUNS", 3)
    cluster = simulate(snapshot("abc", {}))
    (path := Folder("test").path).mkdir(parents=True)
    (path / "run-0.json").write_text("")
    for n in range(6):
        rackwise("topic", "create", f"n{n}", "--partitions", 1, "--replication-factor", 3, *AT)
    assert len(machine(cluster).journal.names("run-")) == 3


def test_throttle_reaches_a_run_on_this_machine_without_creating_the_record(single, rackwise, tmp_path, monkeypatch):
    monkeypatch.setattr("rackwise.operations.throttle.TAKING_SECONDS", 0)  # the run cannot step while this waits
    single.clock.after(8, lambda: (rackwise("throttle", "40MB", *AT, expect=3), single.group.take()))
    ran = rackwise("apply", reassignment(tmp_path / "p.json", "t", (1, 2, 3)), "--journal", "local", *AT)
    assert "has changed the throttle to 40 MB/s" in ran.prose and single.partition(RECORD_PARTITION) is None


def test_throttle_finds_a_run_whose_clock_is_behind(single, rackwise):
    run = Run(
        id="a", command="apply", summary="", subject="p", claim=Claim(), user="u", host="h", pid=1, began=0, updated=1
    )
    single.clock.sleep(1000)
    put(single, "run-a", run)
    rackwise("throttle", "1MB", "--dry-run", *AT[:2], expect=1)
    single.clock.after(5, lambda: put(single, "run-a", msgspec.structs.replace(run, updated=6)))
    assert "Its throttle becomes 1 MB/s" in rackwise("throttle", "1MB", "--dry-run", *AT[:2]).prose


def test_an_emptied_broker_stays_empty(simulate, rackwise, tmp_path):
    cluster = simulate(snapshot("---", {"t": [(1, 2), (2, 3), (3, 1)]}, min_isr=1))
    rackwise("plan", "--remove", 3, "--out", "p.json", *AT[:2])
    rackwise("apply", "p.json", *AT)
    (tmp_path / "w").write_text("num.io.threads=9")
    rackwise("reconfigure", "w", *AT)
    assert 3 not in cluster.partition(RECORD_PARTITION).replicas


def test_a_broker_that_holds_nothing_is_spared_where_others_do_as_well(simulate, rackwise):
    cluster = simulate(snapshot("abca", {"t": [(1, 2, 3)]}, quorum=QUORUM))
    rackwise("roll", "--nodes", 1, *AT)
    assert set(cluster.partition(RECORD_PARTITION).replicas) == {1, 2, 3}


def test_no_right_to_the_records_configs_is_no_obstacle(three, rackwise, tmp_path):
    create_topic(three, "first")
    three.denied.add(("DescribeConfigs", RECORD_TOPIC))
    (tmp_path / "w").write_text(f"{MIN_ISR}=3")
    ran = [rackwise("cancel", "--throttles", *AT), rackwise("reconfigure", "w", *AT)]
    assert not any("local journal" in each.prose for each in ran)
