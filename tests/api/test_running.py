"""Changes from Python: prepared, run once, stopped, and carried on."""

import os
import signal
import threading
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta
from pathlib import Path

import msgspec
import numpy as np
import pytest
from msgspec.structs import replace

import rackwise
from rackwise import BadInput, Plan, Refused, Request, Stopped, TakenOver, Unfinished
from rackwise.journal.folder import Folder
from rackwise.journal.log import Claimant
from rackwise.journal.record import ClusterRecord
from rackwise.model.admin import Resource
from rackwise.model.run import Claim
from rackwise.model.snapshot import PartitionId, Quorum, Voter
from tests.support.clusters import ring, snapshot
from tests.support.servers import ROOT
from tests.support.simulating import overrides

QUORUM = Quorum(leader=101, fetch_timeout_ms=2000, voters=tuple(Voter(n, 10**12) for n in (101, 102, 103)))
CLUSTER = snapshot("abcabc", {"orders": ring([4, 2, 3], 6)}, size=10**9, quorum=QUORUM)
PLAN = rackwise.plan(CLUSTER, Request(remove=4)).plan
RATE = "leader.replication.throttled.rate"


@pytest.fixture
def kafka(simulate):
    return simulate(CLUSTER)


@pytest.fixture
def cluster(kafka):
    with rackwise.connect("any") as connected:
        yield connected


def outcomes(result):
    return sorted(each.outcome for each in result.partitions)


def moving(kafka):
    return [p.id for p in kafka.truth().partitions if p.moving]


def assert_nothing_is_left(kafka):
    assert (moving(kafka), overrides(kafka), kafka.lease().state) == ([], {}, "unasked")
    with Folder("test").locked("test"):
        pass


def stopping(change, times=1, kind="progress"):
    """A callback that stops the change at its first event of a kind."""
    stops = [change.stop] * times

    def on_event(event):
        while event.kind == kind and stops:
            stops.pop()()

    return on_event


def leave_moving(cluster):
    moves = cluster.apply(PLAN, moves_at_once=2, throttle="5MB")
    with pytest.raises(Stopped) as caught:
        moves.run(stopping(moves, 2))
    return caught.value


def test_preparing_shows_the_change_and_makes_none(kafka, cluster):
    before = kafka.truth().partitions
    moves = cluster.apply(PLAN, throttle=2e7, moves_per_broker="2", timeout=timedelta(hours=1))
    assert "6 partitions to change" in str(moves) and "20 MB/s" in str(moves) and "At most 2 at a time" in str(moves)
    assert moves.changes and moves.result is None and outcomes(moves.preview) == ["not started"] * 6
    assert ["creates the topic _rackwise" in warning for warning in moves.warnings] == [True]
    others = cluster.roll(), cluster.reconfigure({"num.io.threads": 12}), cluster.create_topic("new", 1, 3)
    assert all(each.changes for each in (*others, cluster.grow_topic("orders", 7)))
    assert kafka.truth().partitions == before and cluster.history().runs == []
    assert_nothing_is_left(kafka)


def test_only_the_text_none_turns_the_throttle_off(cluster):
    assert "50 MB/s" in str(cluster.apply(PLAN, throttle=None))
    assert "no throttle" in str(cluster.apply(PLAN, throttle="none"))


def test_each_change_warns_of_a_local_journal_and_of_a_strangers_moves(kafka):
    kafka.admin.reassign({PartitionId("orders", 0): (1, 2, 3)})
    kafka.admin.alter_configs({Resource("broker", "2"): {RATE: "1000"}})
    with rackwise.connect("any", journal="local") as cluster:
        for change in (cluster.apply(PLAN), cluster.roll(), cluster.cancel()):
            strangers, throttles, journal = change.warnings
            assert "moves of orders-0" in strangers and "broker 2" in throttles and "--journal local" in journal
        cleared = cluster.cancel(throttles=True).run()
    assert [(each.name, each.key) for each in cleared.throttles] == [("2", RATE)]
    assert_nothing_is_left(kafka)
    assert "_rackwise" not in kafka.truth().topic


def test_a_change_runs_once_and_preparing_it_again_finds_nothing_to_do(kafka, cluster):
    rackwise.write_plan(PLAN, "plan.json")
    moves = cluster.apply("plan.json")
    assert moves.run() is moves.result and outcomes(moves.result) == ["done"] * 6
    with pytest.raises(BadInput, match="has been run"):
        moves.run()
    again = cluster.apply(PLAN)
    assert not again.changes and outcomes(again.run()) == ["already done"] * 6
    assert "No plan is unfinished." in str(cluster.apply(resume=True))
    assert len(cluster.history().runs) == 1


def test_a_change_that_had_nothing_to_do_does_not_report_success_once_it_has(kafka, cluster):
    early = [
        cluster.apply(PLAN, rollback=True),
        cluster.cancel(),
        cluster.roll(resume=True),
        cluster.reconfigure({"num.io.threads": 8}, nodes=1),
    ]
    assert not any(change.changes for change in early)
    cluster.reconfigure({"num.io.threads": 12}, nodes=1).run()
    roll = cluster.roll(nodes="2-3")
    with pytest.raises(Stopped):
        roll.run(stopping(roll, kind="restarted"))
    leave_moving(cluster)
    for change in early:
        with pytest.raises(Refused, match="but now there is"):
            change.run()
    assert len(moving(kafka)) == 2


def test_events_carry_their_data_and_come_on_the_callers_thread(cluster):
    events, threads = [], set()
    cluster.apply(PLAN).run(lambda event: (events.append(event), threads.add(threading.current_thread())))
    progress = [event for event in events if event.kind == "progress"]
    assert {(event.total, event.bytes, event.throttle) for event in progress} == {(6, 6 * 10**9, 50_000_000)}
    assert progress[0].copied < progress[-1].copied and events[-1].kind == "summary"
    assert threads == {threading.current_thread()} and str(events[-1]) == events[-1].text


def test_a_stop_lets_moves_land_and_does_not_reach_the_next_run(kafka, cluster):
    moves = cluster.apply(PLAN, moves_at_once=2, throttle="20MB")
    with pytest.raises(Stopped) as caught:
        moves.run(stopping(moves))
    assert outcomes(caught.value.result) == ["done"] * 2 + ["not started"] * 4
    assert_nothing_is_left(kafka)
    moves.stop()
    rest = cluster.apply(resume=True)
    assert "20 MB/s" in str(rest) and outcomes(rest.run()) == ["already done"] * 2 + ["done"] * 4
    assert [run.state for run in cluster.history().runs] == ["done", "interrupted"]


def test_a_second_stop_leaves_at_once_and_says_what_is_left(kafka, cluster):
    error = leave_moving(cluster)
    assert outcomes(error.result).count("moving") == len(moving(kafka)) == 2
    assert RATE in {each.key for each in error.result.left_set} and "throttles are still set" in error.__notes__[0]
    assert any("throttles are still set" in warning for warning in cluster.apply(resume=True).warnings)
    assert outcomes(cluster.cancel("orders").run()) == ["done"] * 2
    assert_nothing_is_left(kafka)
    assert [p.replicas for p in kafka.truth().partitions if p.topic == "orders"] == ring([4, 2, 3], 6)


def test_a_stop_before_the_run_changes_nothing(kafka, cluster):
    moves = cluster.apply(PLAN)
    moves.stop()
    with pytest.raises(Stopped, match="Nothing was changed"):
        moves.run()
    assert "_rackwise" not in kafka.truth().topic


def test_it_runs_on_one_thread_and_is_stopped_from_another(kafka, cluster):
    moves, begun, stopped = cluster.apply(PLAN, moves_at_once=1), threading.Event(), threading.Event()
    with ThreadPoolExecutor(1) as pool:
        future = pool.submit(moves.run, lambda _: (begun.set(), stopped.wait(60)))
        assert begun.wait(60)
        (run,) = cluster.status().runs
        moves.stop()
        stopped.set()
        assert (run.command, run.state) == ("apply", "running") and isinstance(future.exception(), Stopped)
    assert outcomes(moves.result) == ["done"] + ["not started"] * 5


def test_an_exception_in_the_callback_stops_safely_and_is_raised_afterwards(kafka, cluster):
    moves, calls = cluster.apply(PLAN, moves_at_once=2), []
    with pytest.raises(ZeroDivisionError) as caught:
        moves.run(lambda event: (calls.append(event), 1 / 0))
    assert len(calls) == 1 and "rackwise apply: Interrupted." in caught.value.__notes__[0]
    assert outcomes(moves.result) == ["done"] * 2 + ["not started"] * 4
    assert_nothing_is_left(kafka)


@pytest.mark.parametrize(("interrupts", "left_moving"), [(1, 0), (2, 2)])
def test_ctrl_c_is_a_stop_and_then_the_programs_own_interrupt(kafka, cluster, interrupts, left_moving):
    moves, sent = cluster.apply(PLAN, moves_at_once=2), []

    def on_event(_):
        if len(sent) < interrupts:
            sent.append(signal.SIGINT)
            os.kill(os.getpid(), signal.SIGINT)
            threading.Event().wait(60)

    with pytest.raises(KeyboardInterrupt):
        moves.run(on_event)
    assert len(moving(kafka)) == left_moving and bool(overrides(kafka)) == bool(left_moving)
    assert [run.state for run in cluster.history().runs] == ["interrupted"]


def test_ctrl_c_in_the_middle_of_a_step_does_not_cut_it(kafka, cluster, monkeypatch):
    moves, heeded = cluster.apply(PLAN, moves_at_once=2), threading.Event()
    stop = moves.stop
    monkeypatch.setattr(moves, "stop", lambda: (stop(), heeded.set()))
    kafka.clock.after(10, lambda: (os.kill(os.getpid(), signal.SIGINT), heeded.wait(60)))
    with pytest.raises(KeyboardInterrupt):
        moves.run()
    assert outcomes(moves.result) == ["done"] * 2 + ["not started"] * 4
    assert_nothing_is_left(kafka)


def test_a_callback_may_look_but_not_run(cluster):
    moves, seen = cluster.apply(PLAN, moves_at_once=1), []

    def on_event(_):
        seen.extend(run.command for run in cluster.status().runs)
        cluster.throttle("10MB").run()

    with pytest.raises(BadInput, match="Use another thread"):
        moves.run(on_event)
    assert seen == ["apply"]


def test_a_run_that_is_taken_over_says_so(kafka, cluster):
    def take_over():
        ClusterRecord(kafka, "test").claim(Claimant("other", "cancel", "ana on laptop", Claim(("moves",))))

    kafka.clock.after(20, take_over)
    with pytest.raises(TakenOver, match="ana on laptop") as caught:
        cluster.apply(PLAN).run()
    assert "moving" in outcomes(caught.value.result) and not hasattr(caught.value, "__notes__")


def test_a_run_is_refused_while_another_has_the_lock_or_the_lease(kafka, cluster):
    with Folder("test").locked("roll"), pytest.raises(Refused, match="already changing"):
        cluster.apply(PLAN).run()
    kafka.group.rival = "ana"
    with pytest.raises(Refused, match="ana") as caught:
        cluster.apply(PLAN).run()
    assert outcomes(caught.value.result) == ["not started"] * 6


def test_a_run_that_cannot_finish_raises_with_how_far_it_came(kafka, cluster):
    kafka.clock.after(30, lambda: kafka.nodes.kill(1))
    with pytest.raises(Unfinished) as caught:
        cluster.apply(PLAN, moves_at_once=1, timeout=120).run()
    assert not isinstance(caught.value, Stopped) and outcomes(caught.value.result).count("done") == 1


def test_a_throttle_needs_a_run_in_progress(cluster):
    with pytest.raises(Refused, match="No run of moves is in progress"):
        cluster.throttle("10MB")


def test_a_roll_is_stopped_between_batches_and_resumed(kafka, cluster):
    roll, events = cluster.roll(restart="true", nodes=np.array([2, 3, 4]), max_batch="50%", canary=False), []
    first, *rest = roll.preview.batches
    with pytest.raises(Stopped) as caught:
        roll.run(stopping(roll, kind="restarted"))
    assert caught.value.result.batches == [first] and "3 nodes in 3 batches" in str(roll)
    resumed = cluster.roll(restart="true", resume=True)
    assert "Resuming the roll" in str(resumed) and resumed.run(events.append).batches == rest
    assert [(e.nodes, e.done, e.total) for e in events if e.kind == "restarted"] == [(rest[0], 2, 3), (rest[1], 3, 3)]
    assert [e.nodes for e in events if e.kind == "restarting"] == rest
    assert len({kafka.nodes.starts(node) for node in (2, 3, 4)}) == 1
    assert kafka.nodes.starts(2) == kafka.nodes.starts(1) + 1
    assert cluster.roll(resume=True).run().restarted == []


def test_a_rehearsal_calls_no_function():
    calls = []
    with rackwise.connect(snapshot=CLUSTER) as cluster:
        hooks = dict.fromkeys(("restart", "before", "after", "identity"), calls.append)
        assert cluster.roll(nodes="1-6", **hooks).run().restarted == [1, 2, 3, 4, 5, 6]
    assert calls == []


def test_a_roll_that_waiting_cannot_unblock_is_shown_and_refused():
    with rackwise.connect(snapshot=snapshot("abc", {"thin": [(1, 2)]})) as cluster:
        roll = cluster.roll()
        assert [each.node for each in roll.preview.blocked] == [1, 2]
        with pytest.raises(Refused, match="Nothing was restarted"):
            roll.run()
        waived = cluster.roll(accept_unavailable="thin")
        assert "thin" in waived.warnings[0] and waived.run().restarted == [1, 2, 3]


def test_reconfigure_takes_a_mapping_or_a_file_and_rolls_back(kafka, cluster):
    change = cluster.reconfigure({"num.io.threads": 12}, nodes=1)
    assert "8 -> 12, changes live" in str(change) and change.preview.dry_run
    assert [(each.node, each.wanted) for each in change.run().changes] == [(1, "12")]
    assert overrides(kafka) == {Resource("broker", "1"): {"num.io.threads": "12"}}
    Path("wanted.properties").write_text("num.io.threads=12\n")
    assert not cluster.reconfigure("wanted.properties", nodes=1).changes
    cluster.reconfigure(rollback=True).run()
    assert overrides(kafka) == {}
    assert cluster.reconfigure({"auto.create.topics.enable": False}, nodes=1, restart="true").run().batches == [(1,)]


def test_topics_are_created_and_grown(kafka, cluster):
    created = cluster.create_topic("new", 2, 3, configs={"min.insync.replicas": 2}).run()
    grow = cluster.grow_topic("new", replica_assignment=[*created.replicas, np.array([4, 5, 6])])
    assert str(grow).startswith("new-2: [4, 5, 6]") and "with a key" in grow.warnings[0]
    assert grow.run().replicas == [p.replicas for p in kafka.truth().partitions if p.topic == "new"]
    assert kafka.truth().topic["new"].min_isr == 2
    with pytest.raises(Refused, match="exists already"):
        cluster.create_topic("new", 2, 3)


def test_results_are_plain_data(cluster):
    for result in (cluster.apply(PLAN).run(), cluster.roll(nodes=1).run(), cluster.status(), cluster.history()):
        assert type(result).__module__.startswith("rackwise.report.documents.")
        assert msgspec.json.decode(msgspec.json.encode(result), type=type(result)) == result


async def restart_later(node):
    return node


@pytest.mark.parametrize(
    ("call", "sentence"),
    [
        (lambda c: c.apply(), "Give a plan, or else one of"),
        (lambda c: c.apply(resume=True, rollback=True), "Give a plan, or else one of"),
        (lambda c: c.apply(rackwise.plan(CLUSTER)), "Pass a proposal's .plan"),
        (lambda c: c.apply(Plan(version=1, partitions=PLAN.partitions * 2)), "is listed twice"),
        (lambda c: c.apply(replace(PLAN, partitions=[replace(PLAN.partitions[0], replicas=())])), "plan"),
        (lambda c: c.apply(replace(PLAN, partitions=[replace(PLAN.partitions[0], partition=np.int8(0))])), "plain int"),
        (lambda c: c.apply(PLAN, throttle=50), "throttle: give a rate of at least 1kB"),
        (lambda c: c.apply(PLAN, throttle=0), "at least 1kB"),
        (lambda c: c.apply(PLAN, throttle=False), "throttle: False is not a rate"),
        (lambda c: c.apply(PLAN, throttle="fast"), "throttle: 'fast' is not a size"),
        (lambda c: c.apply(PLAN, moves_at_once=0), "moves_at_once: 0 is not a whole number"),
        (lambda c: c.apply(PLAN, max_disk=101), "max_disk: 101 is not a percentage"),
        (lambda c: c.apply(PLAN, timeout=-1), "timeout: -1 is not a duration"),
        (lambda c: c.apply(PLAN).run("print"), "on_event: 'print' is not a function of one argument"),
        (lambda c: c.throttle(None), "rate: None is not a rate"),
        (lambda c: c.cancel([]), "topics is empty"),
        (lambda c: c.roll(nodes=[]), "nodes is empty"),
        (lambda c: c.roll(node=1), "There is no argument 'node'. Did you mean 'nodes'?"),
        (lambda c: c.roll(restart=["ssh", "{host}"]), "neither a shell command nor a function"),
        (lambda c: c.roll(restart=lambda: None), "is not a function of one argument, a node's id"),
        (lambda c: c.roll(restart=restart_later), "Give a plain function"),
        (lambda c: c.roll(restart="true", sandbox=True), "Give only one of"),
        (lambda c: c.roll(max_batch=0), "max_batch: 0 is not a limit"),
        (lambda c: c.roll(condition="any"), "condition: 'any' is not 'disjoint' or 'min-isr'"),
        (lambda c: c.roll(resume=True, start_over=True), "not both"),
        (lambda c: c.reconfigure({}), "Give some broker properties"),
        (lambda c: c.reconfigure({"num.io.threads": None}), "the value of 'num.io.threads' must be text"),
        (lambda c: c.create_topic("a b", 1, 3), "is not a topic name"),
        (lambda c: c.create_topic("new", 0, 3), "partitions: 0 is not a whole number"),
        (lambda c: c.create_topic("new", replica_assignment=[[1, 1]]), "each on another broker"),
        (lambda c: c.grow_topic(None, 7), "name: None is not a name"),
        (lambda c: c.ok_to_stop(1, wait="soon"), "wait: 'soon' is not a duration"),
        (lambda c: c.status(tolerance=-1), "tolerance: -1 is not a percentage"),
    ],
)
def test_a_senseless_argument_is_bad_input_and_changes_nothing(kafka, cluster, call, sentence):
    with pytest.raises(BadInput) as caught:
        call(cluster)
    assert sentence in str(caught.value) and "\n" not in str(caught.value)
    assert kafka.truth().partitions == CLUSTER.partitions


def test_a_roll_relocates_hands_over_and_can_be_abandoned():
    with rackwise.connect(snapshot=ROOT / "examples" / "one-replica.json") as cluster:
        before = {p.id: p.replicas for p in cluster.snapshot().partitions}
        roll = cluster.roll(relocate="scratch", drain_leaders=True, warm_up="1m", throttle="100MB", per_second=5)
        assert (roll.preview.relocation.copies, roll.preview.drain.leaders) == (6, 12)
        with pytest.raises(rackwise.Stopped) as stopped:
            roll.run(lambda event: event.kind == "restarted" and roll.stop())
        assert stopped.value.result.away == ["scratch-0"]
        assert cluster.roll(abandon=True).run().away == []
        assert {p.id: p.replicas for p in cluster.snapshot().partitions}.items() >= before.items()
        with pytest.raises(rackwise.BadInput, match="to_version goes with roll"):
            cluster.reconfigure({"num.io.threads": 9}, to_version="4.4")
