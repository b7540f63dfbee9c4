"""Commands from several machines on one simulated cluster: resuming, sharing, and doing without the record."""

import json
import shutil
import signal
from random import Random

import pytest

import rackwise as package
from rackwise.control.throttles import FOLLOWER_RATE, LEADER_LIST, LEADER_RATE, MARK
from rackwise.journal.folder import Folder
from rackwise.model.admin import MIN_ISR, Cause, Rejection, Resource
from rackwise.model.record import RECORD_PARTITION, RECORD_TOPIC
from rackwise.model.snapshot import Broker, PartitionId
from tests.support.clusters import ring, saved, snapshot
from tests.support.operating import reassignment
from tests.support.seeds import seeds
from tests.support.servers import ROOT
from tests.support.simulating import overrides, send

B = "-b", "any"
AT = *B, "--yes"
T, ONE, T0 = Resource("topic", "t"), Resource("broker", "1"), PartitionId("t", 0)
THEIRS = {ONE: {LEADER_RATE: "123456789"}}
GB = 10**9


@pytest.fixture
def cluster(simulate):
    made = simulate(snapshot("abca", {"t": [(1,), (4,)]}, size=5 * GB, zookeeper_controller=4))
    made.admin.alter_configs(THEIRS)
    return made


@pytest.fixture
def on(rackwise, tmp_path, monkeypatch):
    """`on("b", "status", ...)` runs a command with that machine's state folder."""

    def run(machine, *arguments, expect=0):
        with monkeypatch.context() as patch:
            patch.setenv("RACKWISE_STATE_DIR", str(tmp_path / machine))
            return rackwise(*arguments, expect=expect)

    return run


@pytest.fixture
def plan(tmp_path):
    return reassignment(tmp_path / "p.json", "t", (1, 2, 3), (4, 2, 3))


@pytest.fixture
def left(cluster, on, plan):
    """Machine a has left in mid-move, with the min ISR lowered."""
    send(cluster, 10, signal.SIGINT, signal.SIGINT)
    on("a", "apply", plan, *AT, "--moves-at-once", 2, "--throttle", "80MB", expect=130)
    assert overrides(cluster)[T][MIN_ISR] == "1"


def placed(cluster):
    return [partition.replicas for partition in cluster.truth().partitions if partition.topic == "t"]


def meanwhile(cluster, seconds, command):
    """Another machine's command, in mid-run. It shares the simulated client, so the lease is taken again."""
    results = []
    cluster.clock.after(seconds, lambda: (results.append(command()), cluster.group.take()))
    return results


def test_another_machine_finishes_a_plan_and_restores_everything(cluster, on, plan, left):
    assert "No record explains the moves" not in on("b", "apply", plan, *AT).prose
    assert (placed(cluster), overrides(cluster)) == ([(1, 2, 3), (4, 2, 3)], THEIRS)
    assert on("a", "status", *B, "--json").json["left_set"] == []


def test_a_report_tells_of_what_a_run_has_left(on, left):
    page = on("b", "report", *B, "--out", "-").out
    assert "An earlier run has left something behind" in page and "The min ISR of topic t is still lowered" in page


def test_status_shows_the_order_that_a_moving_partition_had(simulate, on, tmp_path):
    cluster = simulate(snapshot("abca", {"t": [(1, 2, 3)]}, size=10 * GB))
    send(cluster, 10, signal.SIGINT, signal.SIGINT)
    on("a", "apply", reassignment(tmp_path / "p.json", "t", (4, 2, 3)), *AT, expect=130)
    assert "t-0: [1, 2, 3] -> [4, 2, 3]" in on("b", "status", *B).out
    assert "t-0: [1, 2, 3] -&gt; [4, 2, 3]" in on("b", "report", *B, "--out", "-").out


def test_nobody_is_told_to_plan_while_a_plan_is_unfinished(simulate, on, tmp_path):
    cluster = simulate(snapshot("abca", {"t": ring([1, 2, 3], 4) + ring([4, 2, 3], 4)}, size=GB))
    on("a", "plan", *B, "--remove", 4, "--out", "p.json")
    send(cluster, 10, signal.SIGINT, signal.SIGINT)
    on("a", "apply", "p.json", *AT, expect=130)
    cluster.clock.sleep(3600)

    def said():
        return on("b", "status", *B).prose, on("b", "report", *B, "--out", "-").out

    assert all("until the work that was begun is finished" in each and "evens them" not in each for each in said())
    on("b", "apply", "--resume", *AT)
    assert all("evens them" in each for each in said())


def test_cancel_says_that_it_has_cleared_throttles_that_outlived_their_moves(cluster, on, left):
    cluster.clock.sleep(3600)
    assert "Everything that our runs had left set is put back." in on("b", "cancel", *AT).out
    assert overrides(cluster) == THEIRS


def test_resume_needs_no_file_and_keeps_the_limits_unless_others_are_given(cluster, on, plan, left):
    plan.unlink()
    assert "`rackwise apply --resume -b any:9092` carries on" in on("b", "status", *B).prose
    assert "2 in all, throttled to 80 MB/s" in on("b", "apply", "--resume", *B, "--dry-run").prose
    assert "2 in all, throttled to 60 MB/s" in on("b", "apply", "--resume", *AT, "--throttle", "60MB").prose
    assert (placed(cluster), overrides(cluster)) == ([(1, 2, 3), (4, 2, 3)], THEIRS)
    assert "No plan is unfinished." in on("a", "apply", "--resume", *B).out
    assert "--resume" not in on("c", "status", *B).prose


@pytest.mark.parametrize("with_file", [True, False])
def test_another_tools_plan_is_rolled_back_from_anywhere(simulate, on, tmp_path, with_file):
    cluster = simulate(snapshot("abca", {"t": [(1, 2, 3), (2, 3, 1)]}, size=10 * GB))
    plan = reassignment(tmp_path / "p.json", "t", (4, 3, 2), (4, 3, 2))
    on("a", "apply", plan, *AT)
    send(cluster, 10, signal.SIGINT, signal.SIGINT)
    on("b", "apply", *([plan] if with_file else []), "--rollback", *AT, expect=130)
    on("c", "apply", "--resume", *AT)
    assert (placed(cluster), overrides(cluster)) == ([(1, 2, 3), (2, 3, 1)], {})


def test_another_machine_cancels_and_restores_everything(cluster, on, left):
    on("b", "cancel", *AT)
    assert (placed(cluster), overrides(cluster)) == ([(1,), (4,)], THEIRS)
    assert "--resume" not in on("b", "status", *B).prose


def test_a_cancel_ends_a_living_run_which_then_lists_nothing_as_its_own(cluster, on, plan):
    cancelled = meanwhile(cluster, 10, lambda: on("b", "cancel", *AT))
    said = on("a", "apply", plan, *AT, expect=3).prose
    assert "This ends `rackwise apply` by " in cancelled[0].prose
    assert "has taken over, so this run changes nothing more" in said
    assert "still set" not in said and "in flight" not in said
    assert (placed(cluster), overrides(cluster)) == ([(1,), (4,)], THEIRS)
    assert [run["state"] for run in on("c", "history", *B, "--json").json["runs"]] == ["done", "taken over"]


@pytest.mark.parametrize(
    ("arguments", "status", "sentence"),
    [
        (("apply",), 2, "Give a PLAN, or else one of --resume and --rollback."),
        (("apply", "--resume", "--rollback"), 2, "Give a PLAN"),
        (("apply", "--rollback"), 2, "The record holds no plan to roll back."),
        (("apply", "--resume"), 0, "No plan is unfinished."),
        (("apply", "--resume", "--journal", "local"), 2, "This machine's journal holds no plan to resume."),
        (("roll", "--resume"), 0, "No roll is unfinished."),
        (("roll", "--resume", "--start-over"), 2, "not both"),
        (("throttle", "5MB"), 1, "No run of moves is in progress"),
        (("throttle", "fast"), 2, "RATE"),
        (("topic", "create", RECORD_TOPIC, "--replica-assignment", 1), 2, "holds the record of runs"),
    ],
)
def test_with_nothing_on_record(cluster, on, arguments, status, sentence):
    assert sentence in on("a", *arguments, *AT, expect=status).prose
    assert cluster.partition(RECORD_PARTITION) is None


def test_what_only_reads_or_is_declined_creates_no_topic(cluster, on, plan, tmp_path):
    for arguments in (("status", "--follow"), ("history",), ("apply", plan, "--dry-run"), ("cancel", "--yes")):
        on("a", *arguments, *B)
    assert "Going ahead also creates the topic _rackwise" in on("a", "apply", plan, *B, expect=2).prose
    on("a", "apply", plan, "--snapshot", saved(tmp_path / "s.json", cluster.truth()), "--yes")
    assert cluster.partition(RECORD_PARTITION) is None


def test_status_shows_whose_run_it_is_how_far_and_how_fast(cluster, on, plan):
    seen = meanwhile(cluster, 62, lambda: (on("b", "status", *B), on("b", "status", *B, "--json").json["runs"]))
    on("a", "apply", plan, *AT)
    text, (run,) = seen[0]
    assert (run["command"], run["state"], run["done"], run["total"], run["bytes"]) == (
        "apply",
        "running",
        0,
        2,
        20 * GB,
    )
    assert run["bytes_per_second"] == pytest.approx(10**8, rel=0.05) and run["throttle"]["most"] == 5 * 10**7
    assert run["seconds_left"] == pytest.approx(cluster.clock.now() - 60, abs=10)
    assert f"`rackwise apply` by {run['user']} on {run['host']} (process {run['pid']})" in text.prose
    assert "MB/s, throttle 50 MB/s, 2m" in text.prose and "rackwise cancel" not in text.prose


def test_throttle_changes_the_pace_and_the_pace_stays_with_the_plan(cluster, on, plan, monkeypatch):
    monkeypatch.setattr("rackwise.operations.throttle.TAKING_SECONDS", 0)  # the run cannot step while this waits
    meanwhile(cluster, 10, lambda: on("b", "throttle", "10MB", *AT, expect=3))
    rates = meanwhile(cluster, 30, lambda: (overrides(cluster), on("b", "throttle", "10MB", *B).prose))
    send(cluster, 40, signal.SIGINT, signal.SIGINT)
    on("a", "apply", plan, *AT, expect=130)
    assert rates[0][0][Resource("broker", "2")] == {FOLLOWER_RATE: "10000000", LEADER_RATE: "10000000"}
    assert "throttle 10 MB/s" in rates[0][1] and "Its throttle is already 10 MB/s." in rates[0][1]
    assert "throttled to 10 MB/s" in on("c", "apply", plan, *AT, "--dry-run").prose
    began = cluster.clock.now()
    on("c", "apply", plan, *AT, "--throttle", "100MB")
    assert cluster.clock.now() - began < 120 and overrides(cluster) == THEIRS


@pytest.mark.parametrize(("before", "after"), [("none", "10MB"), ("10MB", "none"), ("10MB", "20MB..90MB")])
def test_a_throttle_can_be_turned_on_and_off_in_mid_run(cluster, on, plan, monkeypatch, before, after):
    monkeypatch.setattr("rackwise.operations.throttle.TAKING_SECONDS", 0)
    meanwhile(cluster, 5, lambda: on("b", "throttle", after, *AT, expect=3))
    seen = meanwhile(cluster, 16, lambda: overrides(cluster))
    on("a", "apply", plan, *AT, "--throttle", before)
    rate = {"none": None, "10MB": "10000000", "20MB..90MB": "20000000"}[after]
    assert seen[0].get(Resource("broker", "2"), {}).get(FOLLOWER_RATE) == rate
    assert (LEADER_LIST in seen[0][T], overrides(cluster)) == (rate is not None, THEIRS)


def test_following_a_run_that_was_killed_ends_once_it_is_silent(cluster, on, plan, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr("rackwise.operations.run_log.RunLog.close", lambda *_: None)
        send(cluster, 20, signal.SIGINT, signal.SIGINT)
        on("a", "apply", plan, *AT, expect=130)
    *_, following = on("b", "status", *B, "--follow").prose.partition("In progress")
    assert "apply: 0 of 2 partitions done" in following and "Silent for 1m" in following
    assert following.endswith("No run is in progress.")
    assert "No run of moves is in progress" in on("b", "throttle", "5MB", *AT, expect=1).err


def test_history_lists_runs_with_their_outcomes_and_keeps_a_bounded_number(cluster, on, left, monkeypatch):
    on("b", "cancel", *AT)
    on("c", "topic", "create", "new", "--replica-assignment", "1:2", *AT)
    rows = [line.split(None, 3)[-1] for line in on("d", "history", *B).out.splitlines()[1:]]
    assert [" ".join(row.split()[3:]) for row in rows] == [
        "done 1/1 topic create: new",
        "done 1/1 cancel: 1 move",
        "interrupted 0/2 apply: a plan of 2 partitions",
    ]
    monkeypatch.setattr("rackwise.operations.run_log.KEPT_RUNS", 4)
    for n in range(6):
        on("c", "topic", "create", f"new{n}", "--replica-assignment", "1:2", *AT)
    assert [run["summary"] for run in on("d", "history", *B, "--json").json["runs"]] == [
        f"new{n}" for n in (5, 4, 3, 2)
    ]


def test_moves_and_throttles_that_no_record_explains_are_named_and_can_be_cleared(cluster, on, plan):
    cluster.admin.alter_configs({T: {LEADER_LIST: f"7:1,{MARK},0:1"}})
    cluster.admin.create_topic("u", [(1, 2)], {LEADER_LIST: "0:1"})
    cluster.produce(PartitionId("u", 0), GB)
    cluster.admin.reassign({PartitionId("u", 0): (1, 3)})
    said = on("a", "apply", plan, *B, "--dry-run").prose
    assert "No record explains the moves of u-0" in said and "rackwise cancel" not in said
    assert "Throttles are set on broker 1, topic t and topic u. No record explains them." in said
    before = overrides(cluster)
    shown = on("a", "cancel", "--throttles", *B, "--dry-run").prose
    assert f"broker 1: {LEADER_RATE}=123456789" in shown and overrides(cluster) == before
    on("a", "cancel", "--throttles", "--topics", "t", *AT)
    assert overrides(cluster) == before | {T: {LEADER_LIST: "7:1"}}
    assert len(on("a", "cancel", "--throttles", *AT, "--json").json["throttles"]) == 3
    assert overrides(cluster) == {}


def test_clearing_throttles_is_advised_only_where_it_would_cancel_nothing(cluster, on, plan):
    assert "`rackwise cancel --throttles -b any:9092` clears them" in on("a", "status", *B).prose
    send(cluster, 10, signal.SIGINT, signal.SIGINT)
    on("a", "apply", plan, *AT, expect=130)
    cluster.record.lose(1000)
    said = on("b", "status", *B).prose
    assert "may be those of a run on another machine" in said and "rackwise cancel" not in said
    assert "No run is known to this machine." in on("b", "history", *B, expect=3).prose


def test_clearing_throttles_says_which_are_put_back_instead(cluster, on, left):
    said = on("b", "cancel", "--throttles", *AT).prose
    assert "What was set on broker 1 before our run stays." in said and "Cancelled the moves of 1 partition" in said
    assert overrides(cluster) == THEIRS


def test_taking_up_a_plan_says_which_it_is_and_what_has_changed_since(cluster, on, plan, left):
    assert "The throttle of its last run was 80 MB/s." in on("b", "apply", plan, *B, "--dry-run").prose
    cluster.nodes.stop(1)
    assert "Moves in flight involve broker 1, now down" in on("b", "apply", "--resume", *B, "--dry-run").prose
    cluster.nodes.start(1)
    cluster.clock.sleep(30)
    on("b", "cancel", *AT)
    said = on("c", "apply", "--resume", *B, "--dry-run").prose
    assert "This is the last plan, for t. Its moves were stopped with `rackwise cancel`." in said


def test_a_move_that_cannot_be_cancelled_keeps_its_throttles(cluster, on):
    cluster.admin.alter_configs({T: {LEADER_LIST: "0:1"}})
    cluster.admin.reassign({T0: (2,)})
    cluster.nodes.stop(1)
    assert "Those on topic t stay" in on("a", "cancel", "--throttles", *AT, expect=1).prose
    assert overrides(cluster)[T] == {LEADER_LIST: "0:1"}


@pytest.mark.parametrize("lacking", ["Create", "Read", "Write", None])
def test_without_the_record_a_run_works_from_the_local_journal_and_says_what_that_costs(cluster, on, plan, lacking):
    cluster.denied |= {(lacking, RECORD_TOPIC)} if lacking else set()
    flags = AT if lacking else (*AT, "--journal", "local")
    send(cluster, 10, signal.SIGINT, signal.SIGINT)
    said = on("a", "apply", plan, *flags, expect=130).prose
    assert said.count("only this machine can resume, undo or show the run") == 1 and (lacking or "") in said
    assert "No record explains the moves of t-0" in on("b", "apply", plan, *flags, "--dry-run").prose
    on("a", "apply", "--resume", *flags)
    assert (overrides(cluster), cluster.partition(RECORD_PARTITION)) == (THEIRS, None)
    assert len(on("a", "history", *flags[:2], *flags[3:], "--json").json["runs"]) == 2


@pytest.mark.parametrize("elsewhere", ["apply", "cancel"])
@pytest.mark.parametrize("at_home", ["apply", "cancel"])
def test_what_a_local_journal_has_is_put_back_exactly_after_another_machine_has_run(
    cluster, on, plan, tmp_path, elsewhere, at_home
):
    cluster.admin.alter_configs({T: {MIN_ISR: "2", LEADER_LIST: "7:1"}})
    before, plan = overrides(cluster), reassignment(tmp_path / "one.json", "t", (1, 2, 3))
    commands = {"apply": ("apply", plan), "cancel": ("cancel",)}
    send(cluster, 10, signal.SIGINT, signal.SIGINT)
    on("a", "apply", plan, *AT, "--journal", "local", expect=130)
    on("b", *commands[elsewhere], *AT)
    on("a", *commands[at_home], *AT)
    assert overrides(cluster) == before


@pytest.mark.parametrize("trouble", ["refused", "lost", "thin", "not compacted"])
def test_while_the_record_cannot_be_relied_on_moves_go_on_but_no_min_isr_is_lowered(
    cluster, on, tmp_path, monkeypatch, trouble
):
    cluster.admin.create_topic("u", [(1, 4)], {})
    if trouble == "refused":
        monkeypatch.setattr(cluster, "create_topic", lambda *_: Rejection(Cause.POLICY, "no new topics"))
    else:
        policy = "delete" if trouble == "not compacted" else "compact"
        cluster.admin.create_topic(RECORD_TOPIC, [(2, 3)], {"cleanup.policy": policy, MIN_ISR: "1"})
        cluster.record.lose(1000 if trouble == "lost" else 0)
        if trouble == "thin":
            cluster.nodes.wedge(3, RECORD_PARTITION)
    rows = [{"topic": "t", "partition": 0, "replicas": [1, 2, 3]}, {"topic": "u", "partition": 0, "replicas": [1, 2]}]
    (tmp_path / "p.json").write_text(json.dumps({"version": 1, "partitions": rows}))
    written = set()
    cluster.on_change(lambda _: written.update(overrides(cluster).get(T, ())))
    ran = on("a", "apply", "p.json", *AT, "--timeout", 30, "--json", expect=3)
    assert [row["outcome"] for row in ran.json["partitions"]] == ["held", "done"] and MIN_ISR not in written
    assert "lowers no min ISR" in ran.prose and "--journal local does without it" in ran.prose


def test_the_default_min_isr_is_not_lowered_without_the_record_either(cluster, on, tmp_path):
    (tmp_path / "w").write_text(f"{MIN_ISR}=3")
    on("a", "reconfigure", "w", *AT)
    cluster.record.lose(1000)
    assert "is not lowered while the record" in on("a", "reconfigure", "--rollback", *AT, expect=1).prose


def test_the_topic_avoids_brokers_that_are_down_or_being_emptied_and_grows_later(simulate, on, tmp_path):
    cluster = simulate(snapshot("abcd", {"t": ring([1, 2, 3], 3, 2)}, min_isr=1))
    cluster.nodes.stop(4)
    on("a", "plan", *B, "--remove", 1, "--out", "p.json")
    assert "Broker 1 is empty" in on("a", "apply", "p.json", *AT).prose
    assert set(cluster.partition(RECORD_PARTITION).replicas) == {2, 3}
    cluster.nodes.add(Broker(5, "e", True, 10**12, 10**12))
    on("b", "apply", reassignment(tmp_path / "q.json", "t", (3, 5), (2, 1)), *AT)
    assert len(cluster.partition(RECORD_PARTITION).isr) == 3


@pytest.fixture
def rolling(simulate, on):
    """Machine a has restarted one of three brokers."""
    cluster = simulate(snapshot("abc", {"t": [(1, 2, 3)]}, zookeeper_controller=3))
    send(cluster, 3, signal.SIGINT)
    on("a", "roll", *AT, "--restart", "restart --password hunter2 {id}", "--before", "drain {id}", expect=130)
    return cluster


def starts(cluster):
    return [cluster.nodes.starts(node) for node in (1, 2, 3)]


def test_another_machine_finishes_a_roll_and_no_command_is_in_the_record(rolling, on):
    assert "A roll of nodes 1-3 is not finished, with 1 done." in on("b", "status", *B).prose
    assert "node 1 will not be restarted again" in on("b", "roll", *AT).prose
    stored = b"".join(message.key + (message.value or b"") for message in rolling.read_record(0).messages)
    assert starts(rolling) == [1, 1, 1] and b"hunter2" not in stored and b"drain" not in stored
    assert "Resuming" not in on("a", "roll", *B, "--dry-run").prose


def test_a_resumed_roll_does_not_advise_replacing_the_broker_that_it_is_restarting(simulate, on):
    cluster = simulate(snapshot("abc", {"t": [(1, 2, 3)]}, zookeeper_controller=3))
    send(cluster, 3, signal.SIGINT, signal.SIGINT)
    on("a", "roll", *AT, expect=130)
    said = on("b", "roll", "--resume", *B, "--dry-run", expect=1).prose
    assert "broker 1 down now" in said and "Nodes 2,3 cannot stop yet" in said
    assert "--remove" not in said
    said = on("b", "roll", "--start-over", "--nodes", 2, *B, "--dry-run", expect=1).prose
    assert "An earlier roll may be restarting node 1, so this one waits for that first." in said


@pytest.mark.parametrize("acts", [True, False])
def test_starting_over_waits_for_a_node_that_it_does_not_name_and_never_restarts_it(simulate, on, monkeypatch, acts):
    cluster = simulate(snapshot("abc", {"t": [(1, 2, 3)]}, zookeeper_controller=3))
    with monkeypatch.context() as patch:
        if not acts:
            patch.setattr(cluster.nodes, "restart", lambda *_, **__: None)
        send(cluster, 3, signal.SIGINT, signal.SIGINT)
        on("a", "roll", "--nodes", 1, *AT, expect=130)
    on("b", "roll", "--nodes", 2, "--start-over", *AT)
    assert starts(cluster) == [acts, 1, 0] and "not finished" not in on("c", "status", *B).prose


@pytest.mark.parametrize(("flag", "restarts"), [("--resume", [1, 1, 1]), ("--start-over", [2, 1, 1])])
@pytest.mark.parametrize("machine", "ab")
def test_a_roll_that_has_been_idle_for_over_a_day_is_not_adopted_unasked(rolling, on, machine, flag, restarts):
    rolling.clock.sleep(86_000)
    on(machine, "roll", *B, "--dry-run")
    rolling.clock.sleep(1000)
    said = on(machine, "roll", *AT, expect=1).err
    assert "has been idle for 1d" in said and "--resume" in said and "--start-over" in said
    on(machine, "roll", *AT, flag)
    assert starts(rolling) == restarts


def test_a_roll_that_another_run_finishes_during_the_question_is_not_begun_again(rolling, on, monkeypatch):
    def answer_slowly(*_):
        monkeypatch.setattr("rackwise.cli.roll.confirm", lambda *_: None)
        on("c", "roll", *AT)

    monkeypatch.setattr("rackwise.cli.roll.confirm", answer_slowly)
    assert "Another run has finished or replaced the roll" in on("b", "roll", *AT, expect=1).err
    assert starts(rolling) == [1, 1, 1]


def test_another_machine_finishes_and_then_undoes_a_reconfiguration(simulate, on, tmp_path):
    cluster = simulate(snapshot("abc", {"t": [(1, 2, 3)]}, zookeeper_controller=3))
    (tmp_path / "w").write_text("log.retention.bytes=12\nlog.retention.hours=1\nssl.key.password=hunter2")
    send(cluster, 8, signal.SIGINT)
    on("a", "reconfigure", "w", *AT, expect=130)
    assert starts(cluster) == [1, 0, 0]
    on("b", "reconfigure", "w", *AT)
    assert starts(cluster) == [1, 1, 1]
    on("c", "reconfigure", "--rollback", *AT)
    assert (starts(cluster), overrides(cluster)) == ([2, 2, 2], {})
    assert b"hunter2" not in b"".join(message.value or b"" for message in cluster.read_record(0).messages)


def released(name, simulate):
    """The cluster and the journal as release 0.1.0 left them when it was killed."""
    stored = ROOT / "tests" / "data" / "stored" / "format-1" / name
    cluster = simulate(package.read_snapshot(stored / "snapshot.json"))
    configs = json.loads((stored / "configs.json").read_text())
    cluster.admin.alter_configs({Resource(kind, name): values for kind, name, values in configs})
    shutil.copytree(stored / "journal", Folder("test").path)
    return cluster, stored


def test_an_apply_that_the_released_version_began_is_finished_and_then_known_everywhere(simulate, rackwise, on):
    cluster, stored = released("killed-apply", simulate)
    assert overrides(cluster)[T][MIN_ISR] == "1"
    send(cluster, 3, signal.SIGINT, signal.SIGINT)
    rackwise("apply", stored / "plan.json", *AT, expect=130)
    on("b", "apply", "--resume", *AT)
    assert (placed(cluster), overrides(cluster)) == ([(1, 2, 3), (2, 3, 1)], THEIRS | {T: {MIN_ISR: "2"}})
    assert "t-0: [1, 2, 3] -> [1]" in on("c", "apply", "--rollback", *B, "--dry-run", "-v", expect=1).prose


def test_a_roll_that_the_released_version_began_is_finished(simulate, rackwise):
    cluster, _ = released("killed-roll", simulate)
    cluster.nodes.heal(2)  # the simulation would keep a snapshot's lagging replica behind
    assert rackwise("roll", *AT, "--json").json["restarted"] == [1, 2, 3]
    assert starts(cluster) == [0, 0, 1]  # the first was done, and the second was catching up


@pytest.mark.parametrize("seed", [*seeds(20), 109, 144, 193, 387])
def test_a_min_isr_comes_back_whichever_machines_and_journals_have_had_a_hand_in_it(cluster, on, plan, seed):
    rng, local = Random(seed), ("--journal", "local")
    cluster.admin.alter_configs({T: {MIN_ISR: "2"}} if seed % 3 else {})
    before = overrides(cluster).get(T, {}).get(MIN_ISR)
    for _ in range(rng.randint(2, 5)):
        command, signals = rng.choice([("apply", plan), ("apply", plan), ("cancel",)]), [signal.SIGINT] * 2
        cluster.clock.after(rng.choice([3, 10, 40]), lambda due=signals: list(map(signal.raise_signal, due)))
        on(rng.choice("ab"), *command, *AT, *rng.choice([(), local]), expect=None)
        signals.clear()
    for machine in rng.sample("ab", 2):
        on(machine, "cancel", *AT)
    assert overrides(cluster).get(T, {}).get(MIN_ISR) == before
