"""`apply` and `status` on brokers with several log dirs, none of which may be overfilled."""

import pytest
from msgspec.structs import replace

from rackwise.model.admin import Cause, Rejection
from rackwise.model.snapshot import LogDir, PartitionId
from tests.support.clusters import saved, snapshot
from tests.support.operating import reassignment
from tests.support.simulating import overrides

AT = "-b", "any", "--yes", "--journal", "local"  # the record's own log would change Kafka's choice of dirs
T0 = PartitionId("t", 0)
GB = 10**9


def two_dirs(topics):
    """Broker 2 has a log dir with 100 GB of room, and one with 15 GB. A partition is its broker and log dir."""
    rows = {name: [{"replicas": [b], "log_dirs": [path]} for b, path in held] for name, held in topics.items()}
    start = snapshot("ab", rows, min_isr=1, size=10 * GB)
    dirs = LogDir("/big", 1000 * GB, 200 * GB), LogDir("/small", 100 * GB, 25 * GB)
    return replace(start, brokers=(start.brokers[0], replace(start.brokers[1], log_dirs=dirs)))


def fullest(cluster, path=None):
    return max(
        100 - 100 * d.free_bytes / d.total_bytes for d in cluster.truth().broker[2].log_dirs if path in (None, d.path)
    )


@pytest.mark.parametrize("start", [(1, "any"), (2, "/big")])
def test_a_plan_that_overfills_a_named_log_dir_is_refused(simulate, rackwise, tmp_path, start):
    cluster = simulate(two_dirs({"t": [start] * 2}))
    plan = reassignment(tmp_path / "p.json", "t", (2,), (2,), log_dirs=["/small"])
    assert "Log dir /small of broker 2 would pass --max-disk 90%" in rackwise("apply", plan, *AT, expect=1).err
    assert fullest(cluster) == 80


def test_copies_between_log_dirs_are_counted_and_limited(simulate, rackwise, tmp_path, monkeypatch):
    cluster, asked = simulate(two_dirs({"t": [(2, "/small")] * 3})), []
    real = cluster.move_log_dirs
    monkeypatch.setattr(cluster, "move_log_dirs", lambda dirs: asked.append(len(dirs)) or real(dirs))
    plan = reassignment(tmp_path / "p.json", "t", (2,), (2,), (2,), log_dirs=["/big"])
    ran = rackwise("apply", plan, *AT, "--moves-per-broker", 1, "--json")
    assert "with 3 copies between log dirs (27.9 GiB)" in ran.err
    assert (asked, ran.json["bytes"]) == ([1, 1, 1], 30 * GB)


def test_moves_are_held_once_kafka_would_choose_a_log_dir_that_has_no_room(simulate, rackwise, tmp_path):
    cluster = simulate(two_dirs({"t": [(1, "any")] * 8, "u": [(2, "/small")] * 2}))
    plan = reassignment(tmp_path / "p.json", "t", *[(2,)] * 8)
    ran = rackwise("apply", plan, *AT, "--throttle", "none", "--timeout", 60, "--json", expect=3)
    assert "Kafka could put it in log dir /small of broker 2" in ran.prose
    assert [row["outcome"] for row in ran.json["partitions"]].count("done") == 4 and fullest(cluster) == 85
    assert "log dir /small" in rackwise("apply", plan, *AT, expect=1).prose


def test_a_full_log_dir_that_kafka_will_not_choose_holds_nothing(simulate, rackwise, tmp_path):
    cluster = simulate(two_dirs({"t": [(1, "any")] * 3, "u": [(2, "/small")] * 9}))
    plan = reassignment(tmp_path / "p.json", "t", *[(2,)] * 3)
    assert "Hold" not in rackwise("apply", plan, *AT, "--max-disk", 84).prose
    assert fullest(cluster) == 83


def test_status_names_a_log_dir_above_max_disk(rackwise, tmp_path):
    at = "--snapshot", saved(tmp_path / "s.json", two_dirs({"t": [(2, "/big")]}))
    assert "--max-disk" not in rackwise("status", *at, "--max-disk", 80).prose
    assert "Above --max-disk 79%: log dir /big of broker 2 (80%)." in rackwise("status", *at, "--max-disk", 79).prose
    full = rackwise("status", *at, "--max-disk", 79, "--json").json["full_log_dirs"]
    assert full == [{"broker": 2, "path": "/big", "percent": 80}]


@pytest.mark.parametrize("answer", [Cause.UNAVAILABLE, Cause.RETRY, None])
def test_a_replica_ends_in_its_log_dir_though_the_first_request_fails_or_is_forgotten(
    simulate, rackwise, tmp_path, monkeypatch, answer
):
    cluster, asked, most = simulate(two_dirs({"t": [(1, "any")], "u": [(2, "/big")]})), [], []
    real = cluster.move_log_dirs

    def unreliable(dirs):
        asked.append(cluster.partition(T0).moving)
        if len(asked) > 2 or (answer and len(asked) > 1):
            return real(dirs)
        return dict.fromkeys(dirs, Rejection(answer or Cause.MISSING, "no"))

    monkeypatch.setattr(cluster, "move_log_dirs", unreliable)
    for second in range(250):
        cluster.clock.after(second, lambda: most.append(fullest(cluster, "/small")))
    rackwise("apply", reassignment(tmp_path / "p.json", "t", (2,), log_dirs=["/big"]), *AT)
    assert (cluster.truth().partition[T0].log_dirs, any(asked)) == (("/big",), not answer)
    assert max(most) <= (75 if answer else 75.5)  # a few seconds of the copy, until it is seen astray


def test_a_log_dir_that_kafka_refuses_starts_no_move(simulate, rackwise, tmp_path, monkeypatch):
    cluster, asked = simulate(two_dirs({"t": [(1, "any")]})), []
    no = Rejection(Cause.INVALID, "it is cordoned")
    monkeypatch.setattr(cluster, "move_log_dirs", lambda dirs: asked.append(dirs) or dict.fromkeys(dirs, no))
    ran = rackwise("apply", reassignment(tmp_path / "p.json", "t", (2,), log_dirs=["/big"]), *AT, expect=3)
    assert "Failed: t-0: it is cordoned" in ran.prose
    assert (len(asked), cluster.partition(T0).replicas, overrides(cluster)) == (1, (1,), {})


@pytest.mark.parametrize("throttle", ["50MB", "none"])
def test_no_other_replica_may_change_kafkas_choice_for_one_that_fits_only_there(
    simulate, rackwise, tmp_path, monkeypatch, throttle
):
    start = two_dirs({"t": [(1, "any")] * 3, "u": [(2, "/small")]})
    sizes = 50 * GB, 0, 0, 0
    cluster = simulate(replace(start, partitions=tuple(map(lambda p, n: replace(p, size=n), start.partitions, sizes))))
    real = cluster.reassign
    monkeypatch.setattr(cluster, "reassign", lambda asked: real(dict(reversed(asked.items()))))
    rackwise("apply", reassignment(tmp_path / "p.json", "t", *[(2,)] * 3), *AT, "--throttle", throttle)
    assert cluster.truth().partition[T0].log_dirs == ("/big",)


@pytest.mark.slow
def test_moves_that_are_held_for_a_log_dir_cost_few_whole_looks_and_are_all_reported(
    simulate, rackwise, tmp_path, monkeypatch
):
    cluster, looks = simulate(two_dirs({"t": [(1, "any")] * 60, "u": [(2, "/small")] * 2})), []
    real = cluster.snapshot
    monkeypatch.setattr(cluster, "snapshot", lambda scope: looks.append(scope.topics is None) or real(scope))
    plan = reassignment(tmp_path / "p.json", "t", *[(2,)] * 60)
    ran = rackwise("apply", plan, *AT, "--throttle", "none", "--timeout", 300, expect=3)
    assert "and 53 more: Kafka could put it" in ran.prose and sum(looks) <= cluster.clock.now() / 5
