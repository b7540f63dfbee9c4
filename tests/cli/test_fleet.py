"""Globs in `--context`, clusters that do not answer, and `status --brief`."""

import signal
import threading

import pytest
from msgspec.structs import replace

from rackwise.cli import several
from rackwise.cluster.simulated import SimulatedCluster
from rackwise.model.admin import Resource
from rackwise.model.errors import Unreachable
from rackwise.model.snapshot import Quorum, Voter
from tests.support.clusters import ring, saved, snapshot

QUORUM = Quorum(101, 2000, tuple(Voter(node, 10_000) for node in (101, 102, 103)))
WELL = snapshot("abc", {"t": ring([1, 2, 3], 3)}, quorum=QUORUM)
DEGRADED = snapshot("abc", {"t": [(1, 2, 3)]}, down=[3], quorum=QUORUM)
FAILING = snapshot("abc", {"t": [(1, 2, 3), (2, 3)]}, down=[2, 3], quorum=QUORUM)


def refusing():
    raise Unreachable("Cannot reach the cluster.")


@pytest.fixture
def fleet(tmp_path, monkeypatch):
    """`fleet({name: cluster})` writes the contexts. A cluster is a snapshot, or a function that connects."""

    def install(clusters, more=""):
        lines = [f"  '{name}': {{bootstrap-server: 'c{n}:9092'}}\n" for n, name in enumerate(clusters)]
        (tmp_path / "config.yaml").write_text("".join(["contexts:\n", *lines, more]))
        monkeypatch.setenv("RACKWISE_CONFIG", str(tmp_path / "config.yaml"))
        at = {f"c{n}:9092": cluster for n, cluster in enumerate(clusters.values())}

        def connect(connection):
            cluster = at[connection.bootstrap[0]]
            return cluster() if callable(cluster) else SimulatedCluster(cluster)

        monkeypatch.setattr("rackwise.cluster.kafka.KafkaCluster", connect)

    return install


@pytest.mark.parametrize("command", ["status", "check", "history"])
def test_globs_name_each_context_once_and_one_match_is_still_a_list(rackwise, fleet, command):
    fleet({"prod-us": WELL, "prod-eu": WELL, "test": WELL})

    def named(*contexts):
        return list(rackwise(command, *(f"--context={each}" for each in contexts), "--json").json["clusters"])

    assert named("*") == ["prod-us", "prod-eu", "test"]
    assert named("prod-eu", "prod-[ue]?") == ["prod-eu", "prod-us"]
    assert named("t*") == ["test"]


def test_a_name_with_glob_characters_is_still_a_name(rackwise, fleet):
    fleet({"eu[1]": WELL, "eu1": FAILING})
    rackwise("ok-to-stop", 1, "--context", "eu[1]")


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        (
            ("roll", "--context", "*"),
            "takes one cluster, so --context cannot be a glob. Name one: '*' matches eu and us.",
        ),
        (("roll", "--context", "e*", "--yes"), "cannot be a glob"),
        (("status", "--context", "prod*"), "matches 'prod*'. It has eu and us."),
        (("status", "--context", "*", "-b", "a:1"), "leave out -b"),
        (("status", "--context", "e*", "--follow"), "--follow takes one live cluster"),
        (("status", "--context", "eu", "--brief", "--log-dirs"), "--brief is one line"),
        (("status", "--snapshot", "absent.json", "--brief"), "absent.json"),
    ],
)
def test_bad_input_is_one_line(rackwise, fleet, arguments, said):
    fleet({"eu": WELL, "us": WELL})
    ran = rackwise(*arguments, expect=2)
    assert said in ran.err and ran.err.count("\n") == 1 and not ran.out


def test_a_context_with_bad_settings_hides_no_other(rackwise, fleet):
    fleet({"eu": WELL}, "  us: {bootstrap-server: 'us:9092', command-config: absent.properties}\n")
    clusters = rackwise("status", "--context", "*", "--json", expect=2).json["clusters"]
    assert clusters["eu"]["partitions"] == 3 and clusters["us"]["error"].startswith("Context 'us': ")


@pytest.mark.parametrize("command", [("status",), ("status", "--brief"), ("check",), ("history",)], ids=" ".join)
def test_clusters_that_hang_do_not_hold_up_one_that_answers(rackwise, fleet, monkeypatch, command):
    told, note_progress = threading.Event(), several.note_progress

    def hanging():
        assert told.wait(60)
        refusing()

    fleet({**{f"hung{n}": hanging for n in range(10)}, "well": WELL})
    monkeypatch.setattr(several, "GRACE_SECONDS", 0)
    monkeypatch.setattr(several, "note_progress", lambda line: (note_progress(line), told.set()))
    ran = rackwise(*command, "--context", "*", expect=3)
    assert "well" in ran.out.splitlines()[0] and ran.out.count("Cannot reach the cluster.") == 10
    assert "Z Still waiting for hung0, hung1" in ran.err


def test_ctrl_c_does_not_wait_for_a_cluster_that_hangs(rackwise, fleet):
    ended = threading.Event()

    def hanging():
        # Python misses a signal that comes just as a thread begins to wait, so this presses again as a person would.
        for _ in range(6):
            signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
            if ended.wait(5):
                break
        refusing()

    fleet({"eu": hanging})
    try:
        assert rackwise("status", "--context", "*", expect=130).prose == "rackwise: Interrupted."
    finally:
        ended.set()


def test_a_bug_under_one_cluster_is_not_taken_for_its_answer(rackwise, fleet):
    fleet({"eu": lambda: 1 / 0})
    with pytest.raises(ZeroDivisionError):
        rackwise("status", "--context", "*")


def test_brief_lines_are_aligned_and_the_worst_comes_first(rackwise, fleet):
    fleet({"eu": WELL, "staging": DEGRADED, "lab": refusing, "us": FAILING})
    assert rackwise("status", "--context", "*", "--brief", expect=3, terminal=True).out.splitlines() == [
        "CRITICAL  us       1 partition offline, 1 under min ISR, brokers 2,3 down, 2 under-replicated; "
        "3 brokers, 2 partitions",
        "UNKNOWN   lab      no answer: Cannot reach the cluster.",
        "WARNING   staging  broker 3 down, 1 under-replicated; 3 brokers, 1 partition",
        "ok        eu       3 brokers, 3 partitions",
    ]


@pytest.mark.parametrize(
    ("cluster", "status", "state"), [(WELL, 0, "ok"), (DEGRADED, 1, "warning"), (refusing, 3, "unknown")]
)
def test_brief_has_one_shape_for_one_cluster_too(rackwise, fleet, cluster, status, state):
    fleet({"eu": cluster})
    assert rackwise("status", "--context", "eu", "--brief", expect=status).out.split()[1] == "eu"
    brief = rackwise("status", "-b", "c0:9092", "--brief", "--json", expect=status).json["clusters"]["c0:9092"]
    assert (brief["state"], brief["brokers"] is None, bool(brief["error"])) == (state, status == 3, status == 3)


@pytest.mark.parametrize(
    ("cluster", "state", "kind"),
    [
        (replace(WELL, quorum=replace(QUORUM, leader=None)), "critical", "no_quorum_leader"),
        (replace(WELL, quorum=replace(QUORUM, voters=(*QUORUM.voters[:2], Voter(103, 1)))), "warning", "voters_behind"),
        (snapshot("abc", {"t": [(1, 2, 3)]}, disk=1050), "warning", "full_disks"),
        (snapshot("aabc", {"t": [(1, 2, 3)]}), "warning", "rack_breaking"),
    ],
)
def test_brief_names_each_kind_of_trouble(rackwise, tmp_path, cluster, state, kind):
    saved(tmp_path / "s.json", cluster)
    brief = rackwise("status", "--snapshot", "s.json", "--brief", "--json", expect=1).json["clusters"]["s.json"]
    assert (brief["state"], [problem["kind"] for problem in brief["problems"]]) == (state, [kind])


def test_brief_is_critical_when_the_brokers_answer_and_the_quorum_is_lost(rackwise, simulate):
    cluster = simulate(WELL)
    cluster.nodes.kill(101)
    cluster.nodes.kill(102)
    brief = rackwise("status", "-b", "any:9092", "--brief", "--json", expect=1).json["clusters"]["any:9092"]
    assert (brief["state"], [problem["kind"] for problem in brief["problems"]]) == ("critical", ["no_controller"])
    assert "no active controller" in rackwise("status", "-b", "any:9092", expect=3).err


def test_brief_warns_of_a_throttle_left_behind(rackwise, simulate):
    simulate(WELL).alter_configs({Resource("broker", "1"): {"leader.replication.throttled.rate": "1000"}})
    assert "throttles set with nothing moving" in rackwise("status", "-b", "any:9092", "--brief", expect=1).out


def test_brief_does_not_call_ok_what_it_cannot_see(rackwise, tmp_path):
    (tmp_path / "s.json").write_text('{"partitions": [{"topic": "t", "partition": 0, "replicas": [1, 2]}]}')
    line = rackwise("status", "--snapshot", "s.json", "--brief", expect=2).out
    assert line.startswith("UNKNOWN   s.json  ISRs unknown, min ISRs unknown; disks and quorum not seen; ")
