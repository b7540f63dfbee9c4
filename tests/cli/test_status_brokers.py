"""What `status`, the page and the metrics show of leaders, of marks, and of a broker that is catching up."""

import json

import pytest
from msgspec import UNSET
from prometheus_client.parser import text_string_to_metric_families

from rackwise import connect, read_snapshot
from rackwise.control.outlook import outlook
from rackwise.control.watch.deciding import Looked
from rackwise.report.page import page
from rackwise.serve.board import Board
from rackwise.serve.metrics import exposition
from tests.support.clusters import ring, saved, snapshot
from tests.support.disks import GIB, on_disks, with_broker
from tests.support.servers import ROOT


@pytest.fixture
def status(rackwise, tmp_path):
    """Its text, and its document."""

    def look(cluster):
        flags = "status", "--snapshot", saved(tmp_path / "s.json", cluster)
        text = rackwise(*flags, terminal=True)
        assert max(map(len, text.out.splitlines())) <= 80
        return text.prose, rackwise(*flags, "--json").json

    return look


def metric(cluster, name, **labels):
    """The values, by broker where it has one."""
    board = Board("default", 30, lambda: None, lambda _: None)
    board.tell(Looked(0, outlook(cluster, None)))
    return {
        int(sample.labels.get("broker", 0)): sample.value
        for family in text_string_to_metric_families(exposition([board]).decode())
        for sample in family.samples
        if sample.name == f"rackwise_{name}" and labels.items() <= sample.labels.items()
    }


def column(document, key, of="brokers"):
    return [each[key] for each in document[of]]


def test_after_a_crash_status_says_that_leaders_are_not_the_preferred_ones(rackwise):
    flags = "status", "--snapshot", ROOT / "tests" / "data" / "leaders-not-preferred.txt"
    assert (
        "Not on their preferred leader: 4 partitions (ledger-1, ledger-2, ledger-4 and 1 more). `rackwise elect` hands "
        "them back."
    ) in rackwise(*flags).prose
    document = rackwise(*flags, "--json").json
    expected = {"count": 4, "partitions": ["ledger-1", "ledger-2", "ledger-4", "ledger-5"]}
    assert document["not_on_preferred_leader"] == document["electable"] == expected


def test_only_a_preferred_leader_that_is_live_in_sync_and_not_demoted_is_electable(status):
    rows = [
        {"replicas": (1, 2), "leader": 2},
        {"replicas": (1, 2), "isr": (2,)},
        {"replicas": (3, 2), "leader": 2},
        {"replicas": (4, 2), "isr": (4, 2), "leader": 2},
        {"replicas": (1, 2), "leader": None},
        {"replicas": (1, 2), "leader": UNSET},
        (1, 2),
    ]
    cluster = with_broker(snapshot("----", {"t": rows}, down=[4]), 3, demoted=True)
    text, document = status(cluster)
    assert document["not_on_preferred_leader"]["partitions"] == ["t-0", "t-1", "t-2", "t-3"]
    assert document["electable"]["partitions"] == ["t-0"]
    assert "`rackwise elect` can hand back 1 now" in text
    assert "can hand back 1 now" in page(outlook(cluster, None))
    assert metric(cluster, "partitions_not_on_preferred_leader") == {0: 4}
    assert metric(cluster, "partitions_electable") == {0: 1}


@pytest.mark.parametrize("rack", ["a", "d", UNSET])
@pytest.mark.parametrize("down", [(), (4,)])
def test_a_retired_empty_broker_changes_no_figure_and_is_no_trouble(status, rack, down):
    cluster = with_broker(snapshot("abca", {"t": ring([1, 2, 3], 6)}, down=down), 4, retired=True, rack=rack)
    text, document = status(cluster)
    assert column(document, "retired") == [False, False, False, True]
    assert column(document, "band") == [[6, 6], [6, 6], [6, 6], None]
    for key in ("skew", "leader_skew", "bytes_skew"):
        assert {*column(document, key), *column(document, key, "racks")} == {0}
    assert column(document, "brokers", "racks") == [1, 1, 1]
    assert "Retired: broker 4." in text
    assert "Down" not in text
    assert "rackwise broker retire" not in text
    assert metric(cluster, "broker_retired") == {1: 0, 2: 0, 3: 0, 4: 1}
    assert set(metric(cluster, "broker_up").values()) == {1}
    assert metric(cluster, "broker_skew_ratio").keys() == {1, 2, 3}
    assert "0 (retired)" in page(outlook(cluster, None))


def test_a_retired_broker_that_holds_replicas_is_warned_of(status):
    cluster = with_broker(snapshot("abca", {"t": [(1, 2, 3), (4, 2, 3)]}, down=[4]), 4, retired=True)
    text, document = status(cluster)
    assert "Broker 4 is retired, but holds 1 replica. `rackwise broker retire 4` empties it." in text
    assert "Down: broker 4." in text
    assert column(document, "skew") == [-40, 20, 20, 0]


def test_a_demoted_broker_has_no_part_in_the_mean_of_leaders(status):
    cluster = with_broker(snapshot("abc", {"t": [(1, 2, 3), (2, 1, 3)] * 3}), 3, demoted=True)
    text, document = status(cluster)
    assert column(document, "leader_skew") == column(document, "leader_skew", "racks") == [0, 0, 0]
    assert column(document, "band") == [[6, 6]] * 3
    assert "Demoted: broker 3." in text
    assert "rackwise broker demote" not in text
    assert metric(cluster, "broker_demoted") == {1: 0, 2: 0, 3: 1}
    assert metric(cluster, "broker_skew_ratio", of="leaders").keys() == {1, 2}
    assert " !" not in page(outlook(cluster, None)).split("<h2>Leaders</h2>")[1].split("<h2>")[0]


def test_a_demoted_broker_is_warned_of_only_for_what_another_could_lead(status):
    rows = [(3, 1), {"replicas": (3, 1), "isr": (3,)}, (3, 2), (3,)]
    cluster = with_broker(with_broker(snapshot("abc", {"t": rows}), 3, demoted=True), 2, demoted=True)
    text, document = status(cluster)
    assert column(document, "leads_needlessly") == [0, 0, 1]
    assert "Broker 3 is demoted, but leads 1 partition that" in text
    assert "`rackwise broker demote 3`" in text


def test_marks_survive_saving_and_merging_in_any_order(tmp_path):
    plain = snapshot("abca", {"t": ring([1, 2, 3], 3)})
    marked = saved(tmp_path / "m.json", with_broker(with_broker(plain, 4, retired=True), 2, demoted=True))
    other = saved(tmp_path / "p.json", plain)
    for files in ([marked], [marked, other], [other, marked]):
        again = read_snapshot(saved(tmp_path / "again.json", read_snapshot(files, racks="4=a")))
        assert (again.retired, again.demoted) == ({4}, {2})


def test_a_programs_snapshot_keeps_its_marks_after_a_run():
    with connect(snapshot=with_broker(snapshot("abca", {"t": ring([1, 2, 3], 3)}), 4, retired=True)) as cluster:
        cluster.create_topic("new", replica_assignment="1:2:3").run()
        assert cluster.snapshot().retired == {4}


def test_a_broker_with_empty_disks_counts_for_what_it_has(status):
    behind = {"replicas": (1, 2, 3), "isr": (1, 2), "log_dirs": ("/d1",) * 3}
    rows = [behind | {"sizes": (GIB, GIB, have)} for have in (0, 0, GIB // 2)]
    cluster = on_disks([*rows, {1: "/d1", 2: "/d1", 3: "/d2"}])
    text, document = status(cluster)
    assert column(document, "bytes") == [4 * GIB, 4 * GIB, 1.5 * GIB]
    assert [each["bytes"] for each in document["log_dirs"] if each["broker"] == 3] == [GIB / 2, GIB]
    assert document["catching_up"] == [
        {"broker": 3, "replicas": 3, "bytes": 1.5 * GIB, "total_bytes": 4 * GIB, "percent": 37.5}
    ]
    sentence = "Broker 3 is catching up: it has 1.5 GiB of 4.0 GiB (37%), with 3 replicas out of sync."
    assert sentence in text
    assert sentence in page(outlook(cluster, None))
    assert metric(cluster, "broker_logs_bytes")[3] == 1.5 * GIB
    assert metric(cluster, "broker_catch_up_ratio") == {3: 0.375}


def test_no_progress_is_claimed_where_a_size_is_unknown_or_for_a_move(status):
    behind = {"replicas": (1, 2), "isr": (1,)}
    moving = {"replicas": (1, 3, 4), "adding": (3,), "removing": (4,), "sizes": (1000, 100, 1000)}
    _, document = status(snapshot("----", {"t": [behind | {"sizes": (1000, 10)}, behind, moving]}))
    assert document["catching_up"] == []
    assert column(document, "bytes") == [3000, 1010, 100, 1000]


def test_listings_of_log_dirs_tell_what_a_replica_that_is_behind_has(rackwise, tmp_path):
    (tmp_path / "t.json").write_text(
        json.dumps({"partitions": [{"topic": "t", "partition": 0, "replicas": [1, 2], "isr": [1], "leader": 1}]})
    )
    for broker, size in ((1, 1000), (2, 250)):
        replica = {"partition": "t-0", "size": size, "offsetLag": 0, "isFuture": False}
        dirs = [{"logDir": "/d", "error": None, "partitions": [replica]}]
        listing = {"version": 1, "brokers": [{"broker": broker, "logDirs": dirs}]}
        (tmp_path / f"{broker}.json").write_text(json.dumps(listing))
    (partition,) = read_snapshot("t.json", "2.json", "1.json").partitions
    assert (partition.size, partition.sizes) == (1000, (1000, 250))


@pytest.mark.parametrize("size", [-1, 2**63])
def test_a_replicas_size_out_of_range_is_bad_input(rackwise, tmp_path, size):
    path = saved(tmp_path / "s.json", snapshot("ab", {"t": [{"replicas": (1, 2), "sizes": (5, size)}]}))
    assert "in partition t-0, sizes has a number" in rackwise("status", "--snapshot", path, expect=2).err
