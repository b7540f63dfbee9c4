"""`watch`'s metrics of runs, throttles and the quorum, and what they cost."""

import pytest
from msgspec.structs import replace

from rackwise.control.outlook import outlook
from rackwise.control.throttles import FOLLOWER_RATE, LEADER_LIST, LEADER_RATE
from rackwise.control.watch.activity import overridden
from rackwise.control.watch.deciding import Looked
from rackwise.model.admin import MIN_ISR, Resource
from rackwise.model.moves import Ledger, Override, Throttle
from rackwise.model.snapshot import Quorum, Voter
from tests.support.clusters import snapshot
from tests.support.runs import Killed, Operator, plan_of
from tests.support.watching import Watched

TOPICS = {"poc_a": [(4, 2, 3)] * 20, "other": [(4, 5, 6)]}
OTHER = Resource("topic", "other")


@pytest.fixture
def watched(tmp_path):
    return Watched(tmp_path, TOPICS)


def throttled(watched, name, by):
    return [watched.metric(f"rackwise_{name}", kind, by) for kind in ("broker", "topic")]


def spy(watched, name):
    calls, real = [], getattr(watched.cluster, name)
    setattr(watched.cluster, name, lambda *asked: calls.append(asked) or real(*asked))
    return calls


def test_another_machines_run_shows_its_progress_and_once_killed_what_it_left(watched):
    def kill(_):
        if watched.cluster.clock.now() > 25:
            raise Killed

    operator = Operator(watched.cluster, shared=True)
    operator.before_action = kill
    with pytest.raises(Killed):
        operator.apply(plan_of({f"poc_a-{n}": (1, 2, 3) for n in range(20)}), throttle=Throttle(10**7, 10**7))
    watched.run(1)
    run = {name: watched.metric(f"rackwise_run_{name}", "apply") for name in ("steps", "bytes", "copied_bytes")}
    assert (run["steps"], run["bytes"], watched.metric("rackwise_runs_in_progress")) == (20, 2 * 10**9, 1)
    assert 0 < watched.metric("rackwise_run_progress_ratio") == run["copied_bytes"] / run["bytes"] < 1
    assert watched.metric("rackwise_run_throttle_bytes_per_second") == 10**7
    assert throttled(watched, "throttled", "rackwise") == [4, 1]
    assert throttled(watched, "throttles_left_behind", "rackwise") == [0, 0]
    watched.run(200)
    assert (watched.metric("rackwise_runs_in_progress"), watched.metric("rackwise_run_progress_ratio")) == (0, None)
    assert watched.metric("rackwise_run_silent_seconds", "apply") > 150
    assert [throttled(watched, "throttles_left_behind", by) for by in ("rackwise", "other")] == [[4, 1], [0, 0]]


def test_its_own_repair_shows_as_a_run_and_leaves_nothing(watched):
    seen = []
    watched.at(35, lambda: seen.append(watched.metric("rackwise_run_steps", "watch", "partition")))
    watched.run(200, remediate=True, grace=0, interval=10)
    assert (seen, watched.metric("rackwise_runs_in_progress")) == ([20], 0)
    assert throttled(watched, "throttled", "rackwise") == [0, 0]


def test_another_tools_throttles_are_found_without_reading_every_topic_at_each_look(watched):
    left = {Resource("broker", "1"): {FOLLOWER_RATE: "1000"}, OTHER: {LEADER_LIST: "0:4"}}
    seen, reads = [], spy(watched, "configs")
    watched.at(10, lambda: watched.cluster.admin.alter_configs(left))
    watched.at(380, lambda: watched.cluster.admin.alter_configs({OTHER: {LEADER_LIST: None}}))
    for at in (50, 370, 400):
        watched.at(at, lambda: seen.append(throttled(watched, "throttles_left_behind", "other")))
    watched.run(500)
    assert seen == [[1, 0], [1, 1], [1, 0]]
    assert sum(Resource("topic", "poc_a") in resources for resources, _ in reads) == 2


def test_a_value_under_ours_is_somebody_elses_and_a_lowered_min_isr_is_no_throttle(watched):
    broker = Resource("broker", "1")
    watched.cluster.admin.alter_configs({broker: {LEADER_RATE: "5"}, OTHER: {MIN_ISR: "1"}})
    ledger = Ledger((Override(broker, LEADER_RATE, "9", ("5",)), Override(OTHER, MIN_ISR, "2", ("1",))))
    found = overridden(watched.cluster.configs([broker, OTHER]), ledger)
    assert (found.throttled_by_us, found.throttled_by_others, found.min_isr_lowered) == ({broker}, {broker}, {OTHER})


def test_what_may_not_be_read_is_absent_and_holds_repairs_but_the_rest_is_served(watched):
    watched.cluster.denied.add(("DescribeConfigs", None))
    watched.run(100, remediate=True, grace=0)
    assert (watched.metric("rackwise_up"), watched.metric("rackwise_throttled")) == (1, None)
    assert len(watched.times("Cannot tell what is throttled")) == len(watched.times("Not repairing")) == 1
    assert not watched.times("Repairing")


def test_runs_are_not_counted_without_the_record(watched):
    watched.run(100, remediate=True, grace=0)
    watched.cluster.denied.add(("Read", "_rackwise"))
    watched.run(1)
    assert (watched.metric("rackwise_up"), watched.metric("rackwise_runs_in_progress")) == (1, None)


@pytest.mark.parametrize("remediate", [False, True])
def test_the_record_is_read_once_in_a_cycle(watched, remediate):
    reads = spy(watched, "read_record")
    watched.run(100, remediate=remediate)
    assert len(reads) == 4


@pytest.mark.parametrize(("fetch_timeout_ms", "spare", "caught_up"), [(2000, 0, [1, 1, 0]), (None, None, [None] * 3)])
def test_the_quorum(watched, fetch_timeout_ms, spare, caught_up):
    quorum = Quorum(101, fetch_timeout_ms, (Voter(101, 90_000), Voter(102, 89_500), Voter(103, 30_000)))
    watched.board.tell(Looked(0, outlook(replace(snapshot("abc", {}), quorum=quorum), None)))

    def by_voter(name):
        return [watched.metric(f"rackwise_quorum_{name}", node) for node in ("101", "102", "103")]

    assert (watched.metric("rackwise_quorum_voters"), watched.metric("rackwise_quorum_spare_voters")) == (3, spare)
    assert (by_voter("leader"), by_voter("voter_caught_up")) == ([1, 0, 0], caught_up)
    assert by_voter("voter_lag_seconds") == [0, 0.5, 60]
