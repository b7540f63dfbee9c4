"""What measuring may assume of offsets, timestamps and groups. Each test runs on Kafka and on the simulation."""

import pytest
from msgspec.structs import replace

from rackwise.model.measured import Measuring
from rackwise.model.offsets import Group
from rackwise.operations.measuring import measure


def log_when(stage, pid, condition=lambda _: True):
    return stage.until(
        lambda: (log := stage.cluster.logs(stage.cluster.snapshot()).states.get(pid)) and condition(log) and log
    )


def first_record(stage, pid, since):
    return stage.cluster.first_records(stage.cluster.snapshot(), since)[pid]


def test_a_log_has_its_leaders_offsets_and_size(stage):
    pid, empty = stage.topic((2, 3), size=200_000), stage.topic((1,))
    before = log_when(stage, pid, lambda log: log.end)
    assert (before.leader, before.start, before.local_start, before.size) == (2, 0, 0, stage.partition(pid).size)
    stage.write(pid, 200_000)
    after = log_when(stage, pid, lambda log: log.end == 2 * before.end)
    assert after.size == pytest.approx(2 * before.size, rel=0.01)
    nothing = log_when(stage, empty)
    assert (nothing.start, nothing.end, nothing.size, first_record(stage, empty, 0)) == (0, 0, 0, None)
    assert stage.cluster.logs(stage.cluster.snapshot()).at == pytest.approx(stage.cluster.clock.now(), abs=30)


def test_a_time_finds_the_first_record_since(stage):
    clock, pid = stage.cluster.clock, stage.topic((1, 2), size=100_000)
    old = log_when(stage, pid, lambda log: log.end)
    clock.sleep(1)
    between = clock.now()
    assert first_record(stage, pid, between) is None
    clock.sleep(1)
    stage.write(pid, 100_000)
    log_when(stage, pid, lambda log: log.end > old.end)
    found = first_record(stage, pid, between)
    assert found.offset == old.end and between < found.at <= clock.now() + 0.1
    oldest = first_record(stage, pid, between - 10**10)
    assert oldest.offset == 0 and oldest.at < between


def test_retention_moves_the_start_and_keeps_the_end(stage):
    pid = stage.topic((1,), size=200_000)
    end = log_when(stage, pid, lambda log: log.end).end
    stage.expire(pid)
    log = log_when(stage, pid, lambda log: log.start == end and log.size == 0)
    assert (log.local_start, log.end, first_record(stage, pid, 0)) == (end, end, None)


def test_a_snapshot_says_which_topics_are_compacted(stage):
    topics = [stage.topic((1,), {"cleanup.policy": policy}).topic for policy in ("delete", "compact", "compact,delete")]
    assert [stage.cluster.snapshot().topic[name].compacted for name in topics] == [False, True, True]


def test_the_local_start_can_be_asked_for_beside_the_start(stage):
    tiered, plain = stage.topic((1,), size=100_000), stage.topic((1,), size=100_000)
    expected = [log_when(stage, pid, lambda log: log.end) for pid in (tiered, plain)]
    snapshot = stage.cluster.snapshot()
    snapshot = replace(snapshot, topics=tuple(replace(t, tiered=t.name == tiered.topic) for t in snapshot.topics))
    assert [stage.cluster.logs(snapshot).states[pid] for pid in (tiered, plain)] == expected


def test_groups_have_their_commits_and_whether_they_have_members(stage):
    def groups():
        return stage.cluster.groups(stage.cluster.snapshot())

    pid, idle, active = stage.topic((1, 2), size=200_000), stage.name(), stage.name()
    end = log_when(stage, pid, lambda log: log.end).end
    stage.commit(idle, pid, 1)
    stage.until(lambda: groups().get(idle) == Group({pid: 1}, has_members=False))
    with stage.member(active, pid):
        stage.until(lambda: groups().get(active) == Group({pid: end}, has_members=True))
    assert stage.cluster.delete_topic(pid.topic) is None
    stage.until(lambda: groups().keys().isdisjoint({idle, active}))


def test_a_log_is_left_out_once_its_leader_has_changed_or_stopped_or_it_is_gone(stage):
    moved, stopped, deleted, same = (stage.topic(replicas) for replicas in ((1, 2), (4,), (1,), (1,)))
    for pid in (moved, stopped, deleted, same):
        log_when(stage, pid)
    old = stage.cluster.snapshot()
    assert stage.cluster.reassign({moved: (2, 1)}) == {} and stage.cluster.delete_topic(deleted.topic) is None
    stage.until(lambda: stage.cluster.elect([moved]) == {} and stage.partition(moved).leader == 2)
    stage.stop(4)
    asked = {moved, stopped, deleted, same}
    stage.until(lambda: asked & stage.cluster.logs(old).states.keys() == {same})
    assert asked & stage.cluster.first_records(old, 0).keys() == {same}
    assert log_when(stage, moved).leader == 2


def test_measuring_creates_nothing(stage):
    def everything():
        snapshot = stage.cluster.snapshot()
        return set(snapshot.topic), set(stage.cluster.groups(snapshot))

    pid = stage.topic((1, 2), size=100_000)
    log_when(stage, pid, lambda log: log.end)
    topics, groups = stage.until(everything)
    assert measure(stage.cluster, Measuring(sample=1, look_back=3600)).partition[pid].bytes_in > 0
    after = stage.until(everything)
    assert after[0] == topics and after[1] <= groups
