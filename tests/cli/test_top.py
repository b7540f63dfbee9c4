"""`top`, and the traffic in `status` and `report`."""

import signal
import sys

import pytest

import rackwise as package
from rackwise.model.snapshot import PartitionId
from tests.support.clusters import busy, ring, saved, snapshot
from tests.support.simulating import send

MIB = 2**20
QUIET = busy(ring([1, 2, 3], 6), MIB)
ONE_LEADS_THE_BUSY = snapshot("abc", {"orders": busy([(1, 2, 3)] * 6, MIB), "logs": QUIET}, size=10**9)


@pytest.fixture
def top(rackwise, tmp_path):
    return lambda cluster, *more, **expect: rackwise(
        "top", "--snapshot", saved(tmp_path / "s.json", cluster), *more, **expect
    )


def test_a_hot_broker_is_shown_against_its_share_with_what_makes_it_hot(top):
    found = top(ONE_LEADS_THE_BUSY, "--json").json
    assert [b["bytes_in"]["rate"] for b in found["brokers"]] == [12 * MIB] * 3
    assert [(b["bytes_out"]["rate"], b["bytes_out"]["skew"]) for b in found["brokers"]] == [
        (24 * MIB, 100),
        (6 * MIB, -50),
        (6 * MIB, -50),
    ]
    [spot] = found["hot"]
    assert (spot["broker"], spot["measure"], spot["cause"], spot["mendable"]) == (1, "bytes_out", "placement", True)
    assert spot["topics"] == [{"topic": "orders", "rate": 18 * MIB}, {"topic": "logs", "rate": 6 * MIB}]
    said = top(ONE_LEADS_THE_BUSY).prose
    assert "Broker 1 sends 24.0 MiB/s, and its share is 12.0 MiB/s. Try `rackwise plan --balance traffic`" in said
    assert "Topics: orders (75%), logs (25%)." in said


@pytest.mark.parametrize(
    ("topics", "cause", "mendable", "said"),
    [
        ({"one": busy([(1, 2, 3)], 20 * MIB)}, "one partition", False, "one-0 alone is 60.0 MiB/s, more than any"),
        ({"keyed": busy(ring([1, 2, 3], 3), [18 * MIB, MIB, MIB])}, "skewed key", False, "keyed-0 takes 90% of its"),
        ({"keyed": busy(ring([1, 2, 3], 3), [MIB, 10**5, 10**5])}, "skewed key", True, "no move can mend the skew"),
        ({"t": [row | {"leader": 1} for row in QUIET]}, "leaders", True, "in place of their preferred leaders"),
    ],
)
def test_it_names_a_cause_that_placement_is_not(top, topics, cause, mendable, said):
    cluster = snapshot("abc", topics | {"logs": QUIET})
    [spot] = top(cluster, "--json").json["hot"]
    assert (spot["broker"], spot["cause"], spot["mendable"]) == (1, cause, mendable)
    assert said in top(cluster).prose


def test_a_broker_whose_rates_are_unknown_is_not_shown_as_idle_nor_the_others_as_hot(top):
    cluster = snapshot("abc", {"t": busy([(1, 2), (3, 1)], MIB), "unknown": [{"replicas": [2, 3]}]})
    found = top(cluster, "--json").json
    assert found["hot"] == []
    assert [(b["bytes_in"]["rate"], b["bytes_in"]["partial"]) for b in found["brokers"]][:2] == [
        (2 * MIB, False),
        (MIB, True),
    ]
    assert [b["bytes_out"]["rate"] for b in found["brokers"]] == [2 * MIB, None, 2 * MIB]
    assert "2 b >= 1.0 MiB/s ? 3 c" in top(cluster).prose
    assert "Too many rates are unknown on brokers 2,3 to tell who is hot." in top(cluster).prose


def test_it_says_when_the_cluster_is_not_at_rest(top):
    rows = busy([(1, 2, 3), (3, 1), (2,)], MIB)
    rows[0] |= {"adding": [3], "removing": [1]}
    said = top(snapshot("abc", {"t": [*rows[:2], rows[2] | {"leader": None, "isr": []}]})).prose
    assert "leave out 1 partition with no leader" in said and "after the moves of 1 partition" in said


def test_rates_for_a_misspelt_topic_get_a_warning(top, tmp_path):
    (tmp_path / "r.json").write_text('{"partitions": [{"topic": "Orders", "partition": 0, "bytes_in": 5}]}')
    assert "no other file shows: Orders-0" in top(ONE_LEADS_THE_BUSY, "--snapshot", tmp_path / "r.json").err


def test_a_rack_is_measured_against_the_weight_of_its_brokers(rackwise, tmp_path):
    (tmp_path / "p.yaml").write_text("version: 1\nbrokers:\n  - {match: [1, 2], weight: 3}\n")
    path = saved(tmp_path / "s.json", snapshot("abab", {"t": [{"replicas": r} for r in ([1, 2], [4, 3])]}))
    found = rackwise("status", "--snapshot", path, "--policy", tmp_path / "p.yaml", "--json").json
    assert [rack["skew"] for rack in found["racks"]] == [0, 0]


def test_a_report_gives_the_bound_on_bytes_for_a_plan_that_was_made_for_bytes(rackwise, tmp_path):
    path = saved(tmp_path / "s.json", snapshot("aa", {"t": busy([(1,)] * 4, MIB)}, size=MIB, min_isr=1))
    rackwise("plan", "--snapshot", path, "--balance", "storage,traffic", "--out", tmp_path / "plan.json")
    rackwise("report", "--snapshot", path, "--plan", tmp_path / "plan.json", "--out", tmp_path / "r.html")
    assert "No plan that does as well copies less than 1.9 MiB;" in (tmp_path / "r.html").read_text()


def test_a_broker_alone_in_its_rack_or_with_more_weight_is_not_hot_for_that(top, tmp_path):
    lists = [(1, 2, 3), (2, 3, 4), (3, 1, 2), (4, 3, 2)]
    assert top(snapshot("abca", {"t": busy(lists, MIB)}), "--json").json["hot"] == []
    twice = snapshot("abc", {"t": busy([(1,), (1,), (2,), (3,)], MIB)})
    (tmp_path / "p.yaml").write_text("version: 1\nbrokers: [{match: [1], weight: 2}]\n")
    assert "Hot: broker 1 in bytes out; broker 1 in bytes in." in top(twice).prose
    assert "No broker is above its band" in top(twice, "--policy", "p.yaml").prose


def test_a_broker_that_is_down_carries_nothing_and_an_unknown_rate_is_named(top):
    cluster = snapshot("abc", {"logs": QUIET, "lost": [(3,)]}, down=[3])
    found = top(cluster, "--json").json
    assert (found["brokers"][2]["bytes_in"]["rate"], found["brokers"][2]["bytes_out"]["share"]) == (0, None)
    assert (found["unknown_writes"], found["unknown_reads"]) == (1, 1)
    assert "Writes are left out for 1 partition" in top(cluster).prose


def test_an_idle_cluster_has_no_hot_broker_and_one_without_rates_is_bad_input(top):
    assert "No traffic was seen." in top(snapshot("abc", {"t": busy([(1, 2, 3)], 0)})).prose
    assert "--sample 30s" in top(snapshot("abc", {"t": [(1, 2, 3)]}), expect=2).prose


def test_off_a_terminal_it_samples_once_and_creates_nothing(rackwise, simulate):
    cluster = simulate(ONE_LEADS_THE_BUSY)
    found = rackwise("top", "-b", "any:9092", "--json").json
    assert found["measured"]["sample_seconds"] == 15 and [spot["broker"] for spot in found["hot"]] == [1]
    assert found["brokers"][0]["bytes_out"]["rate"] == pytest.approx(24 * MIB, rel=0.02)
    assert set(cluster.truth().topic) == {"orders", "logs"}


def test_on_a_terminal_it_redraws_through_an_outage_until_it_is_interrupted(rackwise, simulate, monkeypatch):
    cluster = simulate(ONE_LEADS_THE_BUSY)
    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
    monkeypatch.setenv("LINES", "12")
    handed_over = {PartitionId("orders", n): replicas for n, replicas in enumerate(ring([1, 2, 3], 6))}
    cluster.clock.after(20, lambda: cluster.cut_off(100))
    cluster.clock.after(200, lambda: (cluster.admin.reassign(handed_over), cluster.admin.elect(handed_over)))
    send(cluster, 300, signal.SIGINT)
    frames = rackwise("top", "-b", "any:9092", expect=130).out.split("\x1b[H\x1b[2J")[1:]
    assert "Hot: broker 1" in frames[0] and "No broker is above its band" in frames[-1]
    assert any("No traffic could be measured" in frame for frame in frames)
    assert any(frame.startswith("These figures are not current.") and "Hot: broker 1" in frame for frame in frames)
    assert max(len(frame.splitlines()) for frame in frames) == 11


def test_status_and_the_api_show_the_same_traffic(rackwise, top, tmp_path):
    found = top(ONE_LEADS_THE_BUSY, "--json").json
    assert rackwise("status", "--snapshot", "s.json", "--json").json["traffic"] == found
    assert "Hot: broker 1 in bytes out. `rackwise top` says why." in rackwise("status", "--snapshot", "s.json").prose
    with package.connect(snapshot=ONE_LEADS_THE_BUSY) as cluster:
        assert [(spot.broker, spot.cause) for spot in cluster.top().hot] == [(1, "placement")]


def test_the_report_draws_traffic_before_and_after_a_plan(rackwise, tmp_path):
    at = "--snapshot", saved(tmp_path / "s.json", ONE_LEADS_THE_BUSY)
    rackwise("plan", *at, "--balance", "traffic", "--out", "plan.json")
    page = rackwise("report", *at, "--plan", "plan.json", "--out", "-").out
    assert "Hot: broker 1 in bytes out." in page and "Bytes out, MiB/s" in page and "24.0 → 12.0" in page
    assert 'aria-label="Bytes in: Rack a"' in page
