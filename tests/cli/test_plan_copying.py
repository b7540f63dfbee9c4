"""What `plan` says of carrying a plan out: the bytes that cross racks, and the time."""

from random import Random

import pytest
from msgspec.structs import replace

import rackwise as api
from rackwise.control.apply import preflight
from rackwise.control.apply.direction import Forward
from rackwise.control.apply.forecast import forecast
from rackwise.model.crossing import Copied, Crossing, crossing
from rackwise.model.moves import Ledger, Limits
from rackwise.report.crossing import crossing_sentences
from tests.support.clusters import busy, ring, saved, snapshot
from tests.support.seeds import seeds
from tests.support.servers import ROOT

GB = 10**9
# Broker 2 leads a third of its 6 partitions, and broker 4 is the only other in its rack.
CLUSTER = snapshot("abcb", {"t": ring([1, 2, 3], 6)}, size=GB)


@pytest.fixture
def plan(rackwise, tmp_path):
    def run(cluster, *flags, expect=0):
        path = saved(tmp_path / "s.json", cluster)
        return rackwise("plan", "--snapshot", path, "--remove", "2", *flags, expect=expect)

    return run


def with_broker(cluster, broker, **fields):
    return replace(cluster, brokers=tuple(replace(b, **fields) if b.id == broker else b for b in cluster.brokers))


def test_a_plan_says_what_crosses_racks_and_how_long_it_takes(plan):
    prose = plan(CLUSTER).prose
    assert "Across racks: 3.7 GiB of 5.6 GiB. Use `apply --copy-in-rack` to cut that to none." in prose
    assert "Copying takes about 2m at a throttle of 50 MB/s, not counting writes." in prose
    summary = plan(CLUSTER, "--json").json["summary"]
    assert summary["cross_rack"] == {"from_leader": {"moves": 4, "bytes": 4 * GB}, "in_rack": {"moves": 0, "bytes": 0}}
    assert summary["forecast"] == {"throttle": 50_000_000, "bytes_in": None, "needed_throttle": 0, "seconds": 120}


@pytest.mark.parametrize(
    ("throttle", "said"), [("10MB", "about 10m at"), ("1500000..20MB", "at least 5m at"), ("none", None)]
)
def test_the_throttle_changes_the_time_and_the_advice_but_not_the_file(plan, tmp_path, throttle, said):
    plan(CLUSTER, "--out", "usual.json")
    ran = plan(CLUSTER, "--throttle", throttle, "--out", "paced.json")
    assert f"Copying takes {said}" in ran.prose if said else "Copying" not in ran.prose
    assert ran.err.strip().endswith(f"--throttle {throttle}")
    assert (tmp_path / "paced.json").read_bytes() == (tmp_path / "usual.json").read_bytes()


def test_a_bad_throttle_is_named(plan):
    assert "--throttle" in plan(CLUSTER, "--throttle", "fast", expect=2).err
    with pytest.raises(api.BadInput, match="throttle"):
        api.plan(CLUSTER, throttle=-1)


def test_writes_that_would_spend_the_throttle_are_named_with_one_that_works(plan):
    cluster = snapshot("abcb", {"t": busy(ring([1, 2, 3], 6), 10**7)}, size=GB)
    assert "some moves may never finish. They need a --throttle of about 75MB." in plan(cluster).prose
    assert plan(cluster, "--json").json["summary"]["forecast"]["seconds"] is None
    assert "at a throttle of 75 MB/s." in plan(cluster, "--throttle", "75MB").prose


def test_without_sizes_moves_are_counted_and_no_time_is_given(plan):
    cluster = snapshot("abcb", {"t": ring([1, 2, 3], 6)}, size=None)
    assert "Across racks: 4 of 6 moves." in (prose := plan(cluster).prose) and "Copying" not in prose
    summary = plan(cluster, "--json").json["summary"]
    assert summary["cross_rack"]["from_leader"] == {"moves": 4, "bytes": None} and summary["forecast"] is None


def test_without_racks_nothing_is_claimed_of_them(plan):
    cluster = snapshot("----", {"t": ring([1, 2, 3], 6)})
    assert "racks" not in plan(cluster).prose
    assert plan(cluster, "--json").json["summary"]["cross_rack"] == {"from_leader": None, "in_rack": None}
    assert "Across racks: unknown" in plan(with_broker(cluster, 1, rack="a"), "--ignore-racks").prose


def test_a_plan_with_no_move_has_neither():
    proposal = api.plan(CLUSTER, api.Request(balance="leaders"))
    assert proposal.cross_rack is None and proposal.forecast is None


@pytest.mark.parametrize("mark", ["demoted", "cordoned"])
def test_a_follower_that_cannot_be_made_leader_serves_no_copy(mark):
    found = api.plan(with_broker(CLUSTER, 2, **{mark: True}), api.Request(remove=2)).cross_rack
    assert found.in_rack == found.from_leader == Copied(4, 4 * GB)


def test_nor_does_one_that_the_policy_keeps_from_leading(tmp_path):
    (tmp_path / "p.yaml").write_text("version: 1\nrules:\n- {name: r, topics: [t], leader: {rack: a}}\n")
    found = api.plan(CLUSTER, api.Request(remove=2), policy=api.read_policy(tmp_path / "p.yaml")).cross_rack
    assert found.in_rack == Copied(4, 4 * GB)


def test_one_that_is_removed_still_serves_where_the_policy_lets_its_rack_lead(tmp_path):
    (tmp_path / "p.yaml").write_text("version: 1\nrules:\n- {name: r, topics: [t], leader: {rack: b}}\n")
    found = api.plan(CLUSTER, api.Request(remove=2), policy=api.read_policy(tmp_path / "p.yaml")).cross_rack
    assert found.in_rack == Copied(0, 0)


@pytest.mark.parametrize(
    ("left", "copy_in_rack", "said"),
    [
        (60, False, "60 B of 100 B."),
        (55, False, "60 B of 100 B, or 55 B with --copy-in-rack."),
        (20, False, "60 B of 100 B. Use --copy-in-rack to cut that to 20 B."),
        (0, True, "none of 100 B, against 60 B without --copy-in-rack."),
    ],
)
def test_the_flag_is_suggested_where_it_saves_much(left, copy_in_rack, said):
    found = Crossing(Copied(100, 100), Copied(60, 60), Copied(left, left))
    assert list(crossing_sentences(found, copy_in_rack)) == [f"Across racks: {said}"]


@pytest.mark.parametrize("seed", seeds(20))
def test_apply_finds_the_same_time_and_the_same_crossing(seed):
    rng, rows = Random(seed), []
    for _ in range(60):
        replicas = rng.sample(range(1, 6), rng.randint(2, 3))
        isr = rng.sample(replicas, rng.randint(2, len(replicas)))
        rows.append({"replicas": replicas, "isr": isr, "size": rng.randrange(GB), "bytes_in": rng.randrange(10**6)})
    cluster = snapshot("abcabca", {"t": rows[:30], "u": rows[30:]})
    proposal = api.plan(cluster)
    expected = forecast(preflight.prepare(proposal.plan, Forward(), cluster, Limits(), Ledger()).moves, Limits())
    assert proposal.forecast.seconds == pytest.approx(expected.seconds)
    assert (proposal.forecast.bytes_in, proposal.forecast.needed_throttle) == (expected.written, expected.needed)
    assert proposal.cross_rack == crossing(cluster, proposal.plan.partitions)


@pytest.mark.parametrize(("example", "goal"), [("cluster", "count"), ("disks", "log-dirs")])
def test_a_dry_run_gives_the_same_time(rackwise, example, goal):
    source = "--snapshot", ROOT / "examples" / f"{example}.json", "--throttle", "80MB", "--json"
    planned = rackwise("plan", "--balance", goal, "--out", "p.json", *source).json["summary"]["forecast"]
    assert planned["seconds"] == rackwise("apply", "p.json", "--dry-run", *source).json["forecast"]["seconds"] > 0
