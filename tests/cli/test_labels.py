"""Labels wherever ids are taken, on the command line and in Python."""

import io
import json
from types import SimpleNamespace

import pytest
from msgspec import UNSET
from msgspec.structs import replace

import rackwise as api
from rackwise.cluster.simulated import SimulatedCluster
from rackwise.cluster.simulated.state import Physics
from rackwise.model.snapshot import Broker, Quorum, Voter
from rackwise.sandbox import Layout
from tests.support.clusters import ring, saved, snapshot
from tests.support.servers import ROOT

QUORUM = Quorum(101, 2000, (Voter(101, 5),))
CLUSTER = snapshot("abcabc", {"orders": ring(range(1, 7), 12)}, quorum=QUORUM)
POLICY = """version: 1
brokers:
  - match: {rack: [a, b]}
    labels: {dc: east}
  - match: [3, 6]
    labels: {disk: nvme}
rules: []
"""


@pytest.fixture
def files(tmp_path):
    saved(tmp_path / "c.json", CLUSTER)
    (tmp_path / "policy.yaml").write_text(POLICY)
    return "--snapshot", "c.json", "--policy", "policy.yaml"


def without_rack_of_4():
    """As Kafka before 4.0 shows a stopped broker."""
    cluster = snapshot("abcabc", {"orders": ring(range(1, 7), 12)}, down=[4])
    return replace(cluster, brokers=tuple(Broker(4, UNSET, False) if b.id == 4 else b for b in cluster.brokers))


@pytest.mark.parametrize(
    ("command", "labels", "ids"),
    [
        ("plan --allow-fewer-racks --remove", "rack=a", "1,4"),
        ("plan --allow-fewer-racks --brokers", "3,dc=east", "1-5"),
        ("plan --demote", "disk=nv*", "3,6"),
        ("ok-to-stop", "rack=[ab]", "1,2,4,5"),
        ("ok-to-stop", "rack=a,rack=c 1", "1,3,4,6"),
        ("ok-to-stop 1 --force-node", "rack=a", "1,4"),
        ("roll --dry-run --nodes", "1-2,rack=c", "1-3,6"),
        ("check --only", "dc=east", "1,2,4,5"),
        ("check --empty", "rack=b", "2,5"),
    ],
)
def test_a_label_does_what_its_ids_do(rackwise, files, command, labels, ids):
    by_label, by_id = (rackwise(*command.split(), given, *files, expect=None) for given in (labels, ids))
    assert by_id.status in (0, 1)
    assert (by_label.status, by_label.out) == (by_id.status, by_id.out)


def test_what_a_label_came_to_is_said_on_standard_error(rackwise, files):
    ran = rackwise("ok-to-stop", "rack=a", *files, "--json")
    assert ran.json["nodes"] == [1, 4]
    assert "rack=a is brokers 1,4.\n" in ran.err


def test_standard_input_is_read_once(rackwise, files, tmp_path, monkeypatch):
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO((tmp_path / "c.json").read_bytes())))
    assert rackwise("ok-to-stop", "rack=a", "--snapshot", "-", "--json").json["nodes"] == [1, 4]


@pytest.mark.parametrize(
    ("given", "said"),
    [
        ("rack=d", "--remove: rack=d matches no broker. The brokers have rack a, b and c."),
        ("1,disc=nvme", "No broker has the label 'disc'. Did you mean 'disk'?"),
        ("rack=", "is not a list of ids and labels"),
        ("rack!=a", "is not a list of ids and labels"),
        ("rack=a,b", "give each value its label"),
    ],
)
def test_a_label_in_doubt_is_refused_in_one_line(rackwise, files, given, said):
    ran = rackwise("plan", "--remove", given, *files, expect=2)
    assert said in ran.err
    assert (ran.out, ran.err.count("\n")) == ("", 1)


def test_without_a_policy_the_only_label_is_the_rack(rackwise, files):
    assert "the only label is 'rack'" in rackwise("ok-to-stop", "dc=east", *files[:2], expect=2).err


def test_a_number_after_a_label_is_refused_if_it_could_be_a_rack(rackwise, tmp_path):
    path = saved(tmp_path / "n.json", snapshot("123123", {"orders": ring(range(1, 7), 6)}))
    assert "Write rack=1,rack=2" in rackwise("ok-to-stop", "rack=1,2", "--snapshot", path, expect=2).err
    assert rackwise("ok-to-stop", "2,rack=1", "--snapshot", path, "--json", expect=1).json["nodes"] == [1, 2, 4]


def test_a_broker_of_unknown_rack_might_match_whatever_follows_from_a_rack(rackwise, files, tmp_path):
    saved(tmp_path / "c.json", without_rack_of_4())
    for label in ("rack=b", "dc=east"):
        assert "might match broker 4, whose rack is unknown" in rackwise("ok-to-stop", label, *files, expect=2).err
    assert "disk=nvme is brokers 3,6." in rackwise("ok-to-stop", "disk=nvme", *files, expect=1).err
    assert "rack=a is brokers 1,4." in rackwise("ok-to-stop", "rack=a", *files, "--racks", "4=a", expect=None).err


def test_a_broker_that_has_no_rack_or_has_left_casts_no_doubt():
    others = Broker(7, None, True), Broker(8, alive=False, retired=True)
    assert api.batches(replace(CLUSTER, brokers=(*CLUSTER.brokers, *others)), "rack=a", canary=False).batches == (
        (1, 4),
    )


def test_a_live_cluster_resolves_labels_unless_it_hides_a_stopped_brokers_rack(rackwise, simulate):
    simulate(CLUSTER)
    assert rackwise("ok-to-stop", "rack=b", "-b", "any", "--json").json["nodes"] == [2, 5]
    simulate(snapshot("abcabc", {"orders": ring(range(1, 7), 12)}, down=[4]), physics=Physics(version="3.7"))
    assert "might match broker 4" in rackwise("ok-to-stop", "rack=b", "-b", "any", expect=2).err


def test_each_context_resolves_a_label_for_itself(rackwise, tmp_path, monkeypatch):
    clusters = {"one": snapshot("abc", {"t": [(1, 2)]}, min_isr=1), "two": snapshot("cab", {"t": [(1, 2)]}, min_isr=1)}
    monkeypatch.setattr(
        "rackwise.cluster.kafka.KafkaCluster", lambda to: SimulatedCluster(clusters[to.bootstrap[0].split(":")[0]])
    )
    config = tmp_path / "config" / "rackwise" / "config.yaml"
    config.parent.mkdir(parents=True)
    config.write_text(json.dumps({"contexts": {name: {"bootstrap-server": f"{name}:9092"} for name in clusters}}))
    ran = rackwise("check", "--empty", "rack=c", "--context", "one", "--context", "two", "--json", expect=1)
    assert {name: each["ok"] for name, each in ran.json["clusters"].items()} == {"one": True, "two": False}
    assert "one: rack=c is broker 3." in ran.err
    assert "two: rack=c is broker 1." in ran.err
    rackwise("check", "--empty", "3", "--context", "one", "--context", "two", expect=2)


def test_a_label_names_a_log_dir_of_each_of_its_brokers(rackwise):
    path = ROOT / "examples" / "disks.json"
    cluster = api.read_snapshot(path)
    first = cluster.brokers[0]
    ids, log_dir = ",".join(str(b.id) for b in cluster.brokers if b.rack == first.rack), first.log_dirs[0].path
    labelled, plain = f"rack={first.rack}:{log_dir}", f"{ids}:{log_dir}"
    by_label, by_id = (rackwise("check", "--empty", given, "--snapshot", path, expect=1) for given in (labelled, plain))
    assert by_label.out == by_id.out
    by_label, by_id = (api.plan(cluster, api.Request(remove_log_dirs=given)).plan for given in (labelled, plain))
    assert by_label == by_id
    assert by_id.partitions


def test_a_sandbox_takes_racks(rackwise, monkeypatch):
    restarted = []
    fake = SimpleNamespace(
        brokers=(1, 2, 3), layout=Layout(racks=("a", "", "a")), restart=lambda *n: restarted.append(n)
    )
    monkeypatch.setattr("rackwise.cli.sandbox.Sandbox", lambda _: fake)
    monkeypatch.setattr("rackwise.cli.sandbox._show", lambda _: None)
    rackwise("sandbox", "restart", "rack=a", "101")
    rackwise("sandbox", "restart", "rack=b", expect=2)
    assert restarted == [(1, 3, 101)]


def test_the_offline_functions_take_labels(files, tmp_path):
    policy = api.read_policy(tmp_path / "policy.yaml")
    request = api.Request(remove="rack=a", allow_fewer_racks=True)
    expected = api.plan(CLUSTER, api.Request(remove=(1, 4), allow_fewer_racks=True)).plan
    assert api.plan(CLUSTER, request).plan == expected
    assert request == api.Request(remove="rack=a", allow_fewer_racks=True), "it can be used on another cluster"
    assert api.ok_to_stop(CLUSTER, [1, "disk=nvme"], policy=policy) == api.ok_to_stop(CLUSTER, "1,3,6") != []
    assert api.batches(CLUSTER, "dc=east", policy=policy) == api.batches(CLUSTER, "1,2,4,5")
    assert api.check(CLUSTER, empty="rack=c") == api.check(CLUSTER, empty="3,6")
    with pytest.raises(api.BadInput, match="remove: rack=d matches no broker"):
        api.plan(CLUSTER, api.Request(remove="rack=d"))


@pytest.mark.parametrize("live", [False, True])
def test_a_clusters_methods_take_labels(files, tmp_path, simulate, live):
    simulate(CLUSTER)
    source = {"bootstrap_server": "any"} if live else {"snapshot": CLUSTER}
    with api.connect(**source, policy=tmp_path / "policy.yaml") as cluster:
        assert list(cluster.ok_to_stop("disk=nvme", force_nodes="rack=c").nodes) == [3, 6]
        assert (
            cluster.roll(nodes="rack=a", restart="true").preview == cluster.roll(nodes=[4, 1], restart="true").preview
        )
        assert not cluster.check(empty="rack=a").ok
