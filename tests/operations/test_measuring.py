"""Measuring a simulated cluster whose true rates are known."""

import pytest
from msgspec.structs import replace

from rackwise.cluster.simulated import Faults, SimulatedCluster
from rackwise.metering import Meter
from rackwise.model.errors import Unreachable
from rackwise.model.measured import UNSEEN, Measuring
from rackwise.model.offsets import OFFSETS_TOPIC
from rackwise.model.snapshot import PartitionId
from rackwise.operations.measuring import MOMENT, feed, measure
from tests.support.clusters import snapshot

MB, HOUR, DAY = 10**6, 3600, 86_400
T0, T1 = PartitionId("t", 0), PartitionId("t", 1)
SAMPLE, LOOK_BACK, BOTH = Measuring(sample=30), Measuring(look_back=HOUR), Measuring(30, HOUR)


def cluster_of(*rates, size=10**12, others=(), faults=None, **topic):
    """Topic t, with a partition for each pair of rates."""
    rows = [{"replicas": (n % 3 + 1, (n + 1) % 3 + 1), "bytes_in": i, "bytes_out": o} for n, (i, o) in enumerate(rates)]
    given = snapshot("abc", {"t": rows, **dict(others)}, size=size, min_isr=1)
    given = replace(given, topics=(replace(given.topics[0], **topic), *given.topics[1:]))
    return SimulatedCluster(given, faults=faults)


def rates(measured, pid=T0):
    return measured.partition[pid].bytes_in, measured.partition[pid].bytes_out


def about(*expected, within=0.01):
    return pytest.approx(expected, rel=within)


def said(measured):
    return " ".join(measured.measured.sentences)


def test_a_sample_finds_the_rates_that_the_simulation_was_given():
    given = [(MB, 3 * MB), (MB, MB / 2), (50_000, 0), (0, 0), (0, MB), (10_000, MB), (MB, 2.5 * MB)]
    cluster = cluster_of(*given)
    assert rates(cluster.snapshot()) == (None, None)
    measured = measure(cluster, SAMPLE)
    assert [rates(measured, p.id) for p in measured.partitions] == [about(*pair) for pair in given]
    assert (measured.measured.at_ms, measured.measured.sample_seconds, measured.measured.unknown) == (30_000, 30, ())
    assert UNSEEN in measured.measured.notes and cluster.clock.now() == 30
    assert measured.partition[T0].size == 10**12


def test_nothing_is_measured_unless_it_is_asked_for():
    cluster = cluster_of((MB, MB))
    assert measure(cluster, Measuring()) == cluster.snapshot() and cluster.clock.now() == 0


def test_a_look_back_is_not_fooled_by_a_quiet_minute_and_leaves_reads_unknown():
    cluster = cluster_of((MB, 2 * MB))
    cluster.produce(T0, 0)
    cluster.clock.sleep(60)
    measured = measure(cluster, LOOK_BACK)
    assert rates(measured) == (pytest.approx(MB * 59 / 60, rel=0.01), None)
    assert cluster.clock.now() == 60 + MOMENT
    assert "Reads are unknown. A look back cannot see commits advance" in said(measured)
    assert rates(measure(cluster, SAMPLE)) == (0, 0)
    assert rates(measure(cluster, BOTH)) == about(MB * 0.966, 2 * MB * 0.966)


def test_a_look_back_past_the_start_of_the_log_covers_what_there_is():
    measured = measure(cluster_of((MB, 0), size=600 * MB), LOOK_BACK)
    assert rates(measured)[0] == pytest.approx(MB, rel=0.01)
    assert "shorter time for t-0" in said(measured)


def test_a_tiered_log_is_sized_by_its_local_part_and_looked_up_in_the_whole():
    cluster = cluster_of((MB, MB), size=600 * MB, tiered=True)
    measured = measure(cluster, BOTH)
    assert rates(measured) == about(MB, MB) and "shorter" not in said(measured)


@pytest.mark.parametrize("error", [-DAY, 2 * HOUR])
def test_timestamps_that_lie_are_caught(error):
    cluster = cluster_of((MB, MB), size=600 * MB)
    cluster.traffic.timestamp_errors["t"] = error
    alone = measure(cluster, LOOK_BACK)
    assert rates(alone) == (None, None) and "unknown for t-0: the records' timestamps" in said(alone)
    both = measure(cluster, BOTH)
    assert rates(both) == about(MB, MB) and "Writes are from the sample for t-0" in said(both)


def test_retention_in_mid_sample_changes_nothing_even_if_it_empties_the_log():
    cluster = cluster_of((0, 0), (0, 0), size=100 * MB)
    for pid, deleted in ((T0, 60 * MB), (T1, 10**12)):
        cluster.produce(pid, MB)
        cluster.traffic.consume("g", pid)
        cluster.clock.after(12, lambda pid=pid, deleted=deleted: cluster.traffic.delete_oldest(pid, deleted))
    cluster.clock.after(30, lambda: cluster.traffic.delete_oldest(T1, 10**12))
    measured = measure(cluster, SAMPLE)
    assert measured.partition[T1].size == 0
    assert (rates(measured, T0), rates(measured, T1)) == (about(MB, MB), about(MB, MB))


@pytest.mark.parametrize("measuring", [SAMPLE, LOOK_BACK])
@pytest.mark.parametrize("cleaned", [4 * MB, 20 * MB])
def test_compaction_does_not_shrink_records(measuring, cleaned):
    cluster = cluster_of((0, 0), size=0, compacted=True)
    cluster.produce(T0, MB)
    cluster.clock.sleep(2 * HOUR)
    cluster.traffic.compact(T0, 7000 * MB)
    cluster.clock.after(12, lambda: cluster.traffic.compact(T0, cleaned))
    assert rates(measure(cluster, measuring))[0] == pytest.approx(MB, rel=0.01)


def test_a_compacted_log_that_does_not_grow_cannot_tell_what_was_written():
    cluster = cluster_of((MB, 0), compacted=True)
    cluster.produce(T0, 0)
    measured = measure(cluster, LOOK_BACK)
    assert rates(measured) == (None, None) and "t-0: the log does not show how large" in said(measured)
    both = measure(cluster, BOTH)
    assert rates(both) == (0, 0) and "Writes are from the sample for t-0" in said(both)


def test_a_change_of_leader_is_followed():
    cluster = cluster_of((MB, MB))
    cluster.clock.after(7, lambda: (cluster.admin.reassign({T0: (2, 1)}), cluster.admin.elect([T0])))
    measured = measure(cluster, SAMPLE)
    assert measured.partition[T0].leader == 2 and rates(measured) == about(MB, MB)


def test_a_topic_that_is_made_again_starts_afresh():
    cluster, meter = cluster_of((MB, MB)), Meter()
    measure(cluster, SAMPLE, meter=meter)
    cluster.delete_topic("t")
    cluster.create_topic("t", [(1, 2)], {})
    cluster.produce(T0, 10_000)
    feed(cluster, meter, cluster.snapshot())
    first = meter.rated(cluster.snapshot(), cluster.clock.now())
    assert rates(first) == (None, None) and "t-0: a rate needs two looks" in said(first)
    assert rates(measure(cluster, SAMPLE, meter=meter)) == about(10_000, 0)


@pytest.mark.parametrize("commit_seconds", [1, 5, 7, 30, 60])
@pytest.mark.parametrize("late", [0, 3, 29, 59])
@pytest.mark.parametrize("sample", [8, 30, 300])
def test_a_reader_that_keeps_up_counts_once_however_its_commits_fall(commit_seconds, late, sample):
    cluster = cluster_of((MB, 0))
    cluster.traffic.consume("g", T0, commit_seconds=commit_seconds)
    cluster.clock.sleep(late)
    assert rates(measure(cluster, Measuring(sample))) == about(MB, MB)


def test_a_sample_shorter_than_a_commit_leaves_reads_unknown():
    measured = measure(cluster_of((MB, MB)), Measuring(sample=3))
    assert rates(measured) == (pytest.approx(MB), None) and "watched for at least 6s" in said(measured)


@pytest.mark.parametrize("pace", [0.3, 4, 50])
def test_a_reader_far_behind_counts_at_its_own_pace(pace):
    cluster = cluster_of((MB, 0))
    cluster.traffic.commit("g", T0, cluster.logs(cluster.snapshot()).states[T0].start + 10**6)
    cluster.traffic.consume("g", T0, pace * MB)
    measured = measure(cluster, SAMPLE)
    assert rates(measured) == about(MB, pace * MB)
    assert ("backlog of group g" in said(measured)) == (pace > 1)
    assert rates(measure(cluster, BOTH)) == about(MB, MB)


@pytest.mark.parametrize("forward", [True, False])
def test_an_offset_reset_is_no_read(forward):
    cluster = cluster_of((MB, 0))
    log = cluster.logs(cluster.snapshot()).states[T0]
    before, after = (log.start, log.end) if forward else (log.end, log.start)
    cluster.traffic.commit("g", T0, before)
    cluster.clock.after(12, lambda: cluster.traffic.commit("g", T0, after))
    assert rates(measure(cluster, SAMPLE)) == about(MB, 0)


def test_a_slow_reader_that_skips_to_the_end_is_not_taken_to_have_read_it_all():
    cluster = cluster_of((MB, 0))
    cluster.traffic.commit("g", T0, cluster.logs(cluster.snapshot()).states[T0].start)
    cluster.traffic.consume("g", T0, MB)
    cluster.clock.after(11, lambda: cluster.traffic.consume("g", T0))
    assert rates(measure(cluster, SAMPLE)) == about(MB, MB)


def test_a_group_that_is_stuck_is_named_and_one_that_has_left_is_not():
    cluster = cluster_of((MB, 0))
    log = cluster.logs(cluster.snapshot()).states[T0]
    cluster.traffic.commit("left", T0, log.end)
    cluster.traffic.commit("stuck", T0, log.start)
    cluster.traffic.consume("stuck", T0, 0)
    measured = measure(cluster, SAMPLE)
    assert rates(measured) == about(MB, 0) and "Reads leave out group stuck," in said(measured)


def test_a_hidden_group_leaves_reads_unknown_and_names_the_acl():
    cluster = cluster_of((MB, 2 * MB))
    cluster.traffic.hidden_groups.add("t-readers-2")
    measured = measure(cluster, SAMPLE)
    assert rates(measured) == (pytest.approx(MB), None)
    assert "lack the ACL Describe on group t-readers-2" in measured.measured.unknown[0]


def test_groups_without_a_coordinator_leave_reads_unknown():
    cluster = cluster_of((MB, MB), others={OFFSETS_TOPIC: [(3,)]})
    cluster.nodes.stop(3)
    measured = measure(cluster, SAMPLE)
    assert rates(measured) == (pytest.approx(MB), None)
    assert rates(measured, PartitionId(OFFSETS_TOPIC, 0)) == (None, None)
    assert measured.measured.unknown == (
        "Traffic is unknown for __consumer_offsets-0: there is no leader.",
        "Reads are unknown. Cannot list every group: part of __consumer_offsets has no leader that answers.",
    )


def test_a_hung_leader_is_named_until_another_takes_over():
    cluster = cluster_of((MB, MB), (MB, MB))
    cluster.nodes.hang(1, HOUR)
    measured = measure(cluster, Measuring(sample=6))
    assert (rates(measured, T0), rates(measured, T1)) == ((None, None), about(MB, MB))
    assert "t-0: the leader did not answer" in said(measured)
    assert rates(measure(cluster, SAMPLE)) == about(MB, MB)


@pytest.mark.parametrize("seed", range(30))
def test_lost_requests_make_a_rate_unknown_but_never_wrong(seed):
    cluster = cluster_of((MB, 2 * MB), faults=Faults(seed, unreachable=0.25, timeout=3))
    try:
        measured = measure(cluster, SAMPLE if seed % 2 else BOTH)
    except Unreachable:  # it is the snapshot itself that failed
        return
    for found, true in zip(rates(measured), (MB, 2 * MB), strict=True):
        assert measured.measured.unknown if found is None else found == pytest.approx(true, rel=0.01)


def test_a_wait_can_be_cut_short():
    cluster, stop = cluster_of((MB, MB)), []
    cluster.clock.after(12, lambda: stop.append(True))
    assert measure(cluster, Measuring(sample=HOUR), stopped=lambda: bool(stop)).measured.sample_seconds == 12


def test_a_moving_average_forgets():
    cluster, meter, seen = cluster_of((MB, MB)), Meter(memory=300), {}
    cluster.clock.after(3000, lambda: cluster.produce(T0, 2 * MB))
    while (now := cluster.clock.now()) <= 6000:
        feed(cluster, meter, cluster.snapshot())
        seen[now] = rates(meter.rated(cluster.snapshot(), now))
        cluster.clock.sleep(30)
    assert (seen[0], seen[30], seen[3000]) == ((None, None), about(MB, MB), about(MB, MB))
    assert (seen[3300], seen[6000]) == (about(1.632 * MB, 1.632 * MB), about(2 * MB, 2 * MB))
    assert meter.seconds == 6000


def test_a_moving_average_outlasts_a_short_failure_but_not_a_long_one():
    cluster, meter = cluster_of((MB, MB)), Meter(memory=300)
    measure(cluster, SAMPLE, meter=meter)
    cluster.traffic.hidden_groups.add("t-readers-1")
    kept = measure(cluster, Measuring(200), meter=meter)
    assert rates(kept) == about(MB, MB) and "The last look at the groups failed" in said(kept)
    assert rates(measure(cluster, Measuring(200), meter=meter)) == (pytest.approx(MB), None)
    fresh = cluster.snapshot()
    cluster.cut_off(1000)
    feed(cluster, meter, fresh)
    assert rates(meter.rated(fresh, cluster.clock.now()))[0] == pytest.approx(MB)
    cluster.clock.sleep(400)
    stale = meter.rated(fresh, cluster.clock.now())
    assert rates(stale) == (None, None) and "Traffic is unknown. The simulated cluster did not answer." in said(stale)


def test_a_copy_has_to_outrun_the_writes_that_the_snapshot_gave():
    cluster = cluster_of((100 * MB, 0), size=1000 * MB)
    cluster.reassign({T0: (1, 3)})
    cluster.clock.sleep(HOUR, until=lambda: not cluster.partition(T0).moving)
    assert cluster.clock.now() == pytest.approx(1000 / (125 - 100))
