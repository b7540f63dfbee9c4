"""A record that is lost, denied or made anew, and journals that have gone their own way meanwhile."""

import signal

import pytest

from rackwise.drivers.simulated import SimulatedDriver
from rackwise.model.action import Record
from rackwise.model.admin import MIN_ISR, Lease, Resource
from rackwise.model.errors import RackwiseError, Refused
from rackwise.model.moves import LEDGER, Progress
from rackwise.model.record import RECORD_TOPIC
from rackwise.model.snapshot import PartitionId
from rackwise.operations import reconfigure
from rackwise.operations.restarts import Restarts
from tests.support.clusters import ring, snapshot
from tests.support.machines import (
    AT,
    GB,
    GROW,
    QUORUM,
    T0,
    T,
    done,
    killed,
    killed_in_flight,
    machine,
)
from tests.support.operating import reassignment
from tests.support.runs import plan_of
from tests.support.simulating import overrides, send


@pytest.fixture
def single(simulate):
    return simulate(snapshot("abca", {"t": [(1,), (4,)]}, size=GB))


@pytest.fixture
def three(simulate):
    return simulate(snapshot("abc", {"t": ring([1, 2, 3], 3)}, quorum=QUORUM))


def test_credentials_that_may_only_read_the_record_promise_nothing_from_it(single, rackwise):
    killed_in_flight(single)
    single.denied.add(("Write", RECORD_TOPIC))
    assert "holds no plan to resume" in rackwise("apply", "--resume", *AT, expect=2).err
    said = rackwise("cancel", *AT).prose
    assert "have left set is unknown" in said and "are put back" not in said
    assert "still lowered to 1" in rackwise("status", *AT[:2]).prose


@pytest.mark.parametrize("how", ["lost", "denied"])
@pytest.mark.parametrize("command", ["apply", "cancel"])
def test_nothing_to_do_mentions_an_unread_record(single, rackwise, tmp_path, command, how):
    killed_in_flight(single, throttle=None)
    single.clock.sleep(600)
    single.record.lose(100) if how == "lost" else single.denied.add(("Read", RECORD_TOPIC))
    file = [reassignment(tmp_path / "p.json", "t", (1, 2, 3))] if command == "apply" else []
    ran = rackwise(command, *file, *AT)
    assert RECORD_TOPIC in ran.prose and "have left set is unknown" in ran.prose


def test_a_recreated_topic_does_not_outrank_the_only_way_back(simulate):
    cluster = simulate(snapshot("abca", {"t": [(1,)], "u": [(1, 2, 3)]}, size=GB))
    a = killed_in_flight(cluster)
    cluster.clock.sleep(600)
    cluster.admin.delete_topic(RECORD_TOPIC)
    machine(cluster).apply(plan_of({"u-0": (4, 2, 3)}))
    a.apply(GROW)
    a.cancel()
    assert MIN_ISR not in overrides(cluster).get(T, {})


def stale_machine(cluster):
    """A's last write missed the record; it was killed; B finished."""
    a, lost = machine(cluster), []

    def when(_):
        if not lost and cluster.partition(T0).moving:
            lost.append(cluster.record.lose(60))
        return lost and a.machine.get(LEDGER).provenance == "claimed"

    plan = plan_of({"t-0": (1, 2)})
    killed(a, when, lambda: a.apply(plan))
    cluster.clock.sleep(60)
    machine(cluster).apply(plan)
    assert overrides(cluster) == {}
    cluster.clock.sleep(3 * 86400)
    return a


def test_a_stale_ledger_leaves_the_operators_later_value(simulate):
    cluster = simulate(snapshot("abca", {"t": [(1,)], "u": [(1, 2, 3)]}, size=GB))
    a = stale_machine(cluster)
    cluster.admin.alter_configs({T: {MIN_ISR: "1"}})
    a.apply(plan_of({"u-0": (4, 2, 3)}))
    assert overrides(cluster) == {T: {MIN_ISR: "1"}}


@pytest.mark.parametrize("stale", [False, True])
def test_a_stale_ledger_fails_no_write(simulate, stale):
    cluster = simulate(snapshot("abca", {"t": [(1,)]}, size=GB))
    a = stale_machine(cluster)
    cluster.admin.alter_configs({T: {MIN_ISR: "3"}})
    spare = []
    cluster.on_change(lambda _: spare.append(cluster.spare(T0)))
    (a if stale else machine(cluster)).apply(plan_of({"t-0": (1, 2, 3)}))
    assert min(spare) >= 0


@pytest.mark.parametrize("lost", [0, 30])
def test_a_blind_resume_keeps_the_origins(simulate, rackwise, lost):
    cluster = simulate(snapshot("abca", {"t": [(1, 2, 3)] * 3}, size=GB))
    plan, a = plan_of({f"t-{n}": (4, 2, 3) for n in range(3)}), machine(cluster)
    killed(a, lambda _: cluster.partition(PartitionId("t", 1)).moving, lambda: a.apply(plan, at_once=1))
    cluster.record.lose(lost)
    machine(cluster).apply(plan, at_once=1)
    rackwise("apply", "--rollback", *AT)
    assert [cluster.partition(PartitionId("t", n)).replicas for n in range(3)] == [(1, 2, 3)] * 3


@pytest.mark.parametrize("lost", [0, 28])
def test_a_blind_reconfigure_keeps_the_way_back(three, rackwise, tmp_path, monkeypatch, lost):
    (tmp_path / "w").write_text("num.io.threads=9")
    monkeypatch.setenv("RACKWISE_STATE_DIR", str(tmp_path / "a"))
    send(three, 2.5, signal.SIGTERM)
    rackwise("reconfigure", "w", *AT, expect=143)
    assert list(overrides(three)) == [Resource("broker", "1")]
    monkeypatch.setenv("RACKWISE_STATE_DIR", str(tmp_path / "b"))
    three.record.lose(lost)
    rackwise("reconfigure", "w", *AT)
    three.clock.sleep(100)
    rackwise("reconfigure", "--rollback", *AT)
    assert overrides(three) == {}


def test_an_idle_roll_is_not_adopted_after_a_missed_write(three):
    a, lost = machine(three), []

    def when(_):
        if not lost and done(a):
            lost.append(three.record.lose(600))
        return len(done(a)) >= 2

    killed(a, when, a.roll)
    three.clock.sleep(30 * 86400)
    with pytest.raises(Refused, match="idle"):
        machine(three).roll()
    with pytest.raises(Refused, match="idle"):
        a.roll()


def test_a_finished_roll_is_not_resumed_blind(three):
    a = machine(three)
    killed(a, lambda _: len(done(a)) >= 2, a.roll)
    machine(three).roll()
    three.clock.sleep(3600)
    three.record.lose(20)
    with pytest.raises(RackwiseError, match="Another run has finished or replaced the roll"):
        a.roll()
    assert a.roll().batches == ((1,), (2,), (3,), (101,))


def test_a_paused_run_does_not_mistake_anothers_claim_in_a_new_topic(simulate):
    cluster = simulate(snapshot("abca", {"t": [(1, 2, 3)] * 3}, size=GB))
    a, cancelled = machine(cluster), []

    def pause(action):
        if not cancelled and isinstance(action, Progress) and cluster.partition(PartitionId("t", 1)).moving:
            held = cluster.group._answered_at
            cluster.admin.delete_topic(RECORD_TOPIC)
            cancelled.append(machine(cluster).cancel())
            cluster.group._answered_at = held

    a.before_action = pause
    ran = a.apply(plan_of({f"t-{n}": (4, 2, 3) for n in range(3)}), at_once=1).ran
    assert ran.outcome == "taken over"


def test_a_lease_that_never_answers_is_not_waited_for_for_ever(single):
    single.group.standing = lambda: Lease("pending")
    assert "no answer about the lease" in machine(single).apply(GROW).ran.halt.why


def test_a_reconfigure_killed_at_its_conclusion_skips_no_restart_later(three):

    def run(operator):
        with operator.session() as session:
            prepared = reconfigure.compare(session, {"num.io.threads": "32"}, Restarts()).prepare()
            return prepared.run(SimulatedDriver(three, prepared.options.expected), operator.tell)

    a = machine(three)
    killed(a, lambda action: action == Record(reconfigure.POSITION, None), lambda: run(a))
    three.nodes.edit_properties(2, {"num.io.threads": "8"})
    three.nodes.restart(2)
    three.clock.sleep(600)
    before = three.nodes.starts(2)
    assert run(machine(three)).error is None
    assert three.nodes.starts(2) == before + 1
