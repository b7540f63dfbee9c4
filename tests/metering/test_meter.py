"""The meter on logs that are written by hand, for what the simulated cluster does not do."""

import math

import pytest
from hypothesis import given
from hypothesis import strategies as st

from rackwise.metering import Meter
from rackwise.model.offsets import Group, Logs, LogState, Reading, Stamp
from rackwise.model.snapshot import HIGHEST_RATE, PartitionId
from tests.support.clusters import snapshot

STEP = 10


def metered(*looks, topic="t", commits=None, memory=math.inf):
    """Each look is (start, end, size), or with a fourth number the leader. They are ten seconds apart."""
    meter, cluster, pid = Meter(memory), snapshot("ab", {topic: [(1, 2)]}), PartitionId(topic, 0)
    for n, (start, end, size, *leader) in enumerate(looks):
        groups = {"g": Group({pid: commits[n]}, True)} if commits and commits[n] is not None else {}
        meter.add(cluster, Reading(Logs(n * STEP, {pid: LogState(*(leader or [1]), start, start, end, size)}), groups))
    return meter, cluster


def rates(meter, cluster):
    (partition,) = meter.rated(cluster, meter.logs.at).partitions
    return partition.bytes_in, partition.bytes_out


def test_new_records_are_sized_by_the_growth_of_the_log_and_not_by_old_ones():
    assert rates(*metered((0, 1000, 10_000), (0, 1100, 110_000))) == (10_000, 0)


def test_with_a_segment_deleted_in_every_step_they_are_sized_by_the_whole_log():
    assert rates(*metered((0, 1000, 50_000), (500, 1100, 30_000), (600, 1200, 30_000)))[0] == 500


def test_another_leaders_size_is_no_growth():
    assert rates(*metered((0, 100, 1000, 1), (0, 200, 2000, 1), (0, 300, 900_000, 2)))[0] == 100


def test_a_truncation_is_no_negative_rate():
    looks = (0, 100, 1000), (0, 200, 2000), (0, 50, 500, 2), (0, 150, 1500, 2)
    assert rates(*metered(*looks, commits=[100, 200, 50, 150])) == (100, 100)


def test_a_purged_repartition_topic_is_sized_by_its_growth():
    looks = [(1000 * n, 1000 * n + 10, 5_000_000 + 100_000 * n) for n in range(4)]
    assert rates(*metered(*looks, topic="app-counts-repartition"))[0] == 10_000


def test_without_sizes_only_an_idle_partition_has_a_rate():
    assert rates(*metered((0, 100, None), (0, 100, None))) == (0, 0)
    assert rates(*metered((0, 100, None), (0, 200, None))) == (None, None)


def test_a_partition_that_cannot_size_its_records_takes_those_of_its_topic():
    meter, cluster = Meter(), snapshot("ab", {"t": [(1, 2), (1, 2)]})
    for n in (1, 2):
        logs = LogState(1, 0, 0, 100 * n, 5000 * n), LogState(1, 300 * n, 300 * n, 300 * n, 0)
        meter.add(cluster, Reading(Logs(n * STEP, dict(zip(cluster.partition, logs, strict=True)))))
    assert [p.bytes_in for p in meter.rated(cluster, 2 * STEP).partitions] == [500, 1500]


def test_a_commit_that_waits_for_a_transaction_is_still_keeping_up():
    looks = [(0, 100 * n, 1000 * n) for n in range(1, 6)]
    assert rates(*metered(*looks, commits=[99, 99, 299, 299, 449])) == (100, 100)


def test_a_reader_that_comes_half_way_counts_half():
    looks = [(0, 100 * n, 1000 * n) for n in range(1, 6)]
    assert rates(*metered(*looks, commits=[None, None, 300, 400, 500])) == (100, 50)


@pytest.mark.parametrize(
    ("first", "expected"),
    [(None, 0), (Stamp(400, -90), 60), (Stamp(400, 0), 60), (Stamp(100, -40), 180), (Stamp(1000, 11), 0)],
    ids=["idle", "steady", "a burst", "all of the log", "written since"],
)
def test_the_window_of_a_look_back(first, expected):
    meter, cluster = metered((100, 1000, 9000), (100, 1000, 9000))
    meter.add_look_back(100, {PartitionId("t", 0): first})
    assert rates(meter, cluster)[0] == expected


@pytest.mark.parametrize(("seconds", "first", "expected"), [(20, 900, 100), (1000, 100, 9092)])
def test_when_records_have_changed_size_a_look_back_says_so_and_takes_the_nearer_size(seconds, first, expected):
    meter, cluster = metered((0, 1000, 10_000_000), (0, 1100, 10_001_000))
    meter.add_look_back(seconds, {PartitionId("t", 0): Stamp(first, STEP - seconds)})
    assert rates(meter, cluster)[0] == expected
    assert meter.rated(cluster, STEP).measured.notes[0].startswith("Writes are rough for t-0")


OFFSETS = st.integers(0, 2**62) | st.integers(0, 5)
LOOKS = st.tuples(OFFSETS, OFFSETS, st.none() | OFFSETS, st.integers(1, 2), st.none() | OFFSETS)


@given(st.lists(LOOKS, min_size=1, max_size=8), st.sampled_from([0.001, 30, math.inf]), st.booleans())
def test_whatever_a_cluster_answers_a_rate_is_in_range_or_its_absence_is_explained(looks, memory, sparse):
    topic, commits = "t-repartition" if sparse else "t", [look[4] for look in looks]
    meter, cluster = metered(*(look[:4] for look in looks), topic=topic, commits=commits, memory=memory)
    for rate in rates(meter, cluster):
        assert meter.rated(cluster, meter.logs.at).measured.unknown if rate is None else 0 <= rate <= HIGHEST_RATE
