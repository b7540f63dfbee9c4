"""The faults that only the simulation can stage at will, as a reader or writer of the record meets them."""

import pytest

from rackwise.cluster.simulated import Faults, SimulatedCluster
from rackwise.model.errors import Denied, Unreachable
from rackwise.model.record import RECORD_CONFIGS, RECORD_SECONDS, RECORD_TOPIC
from tests.support.clusters import snapshot


@pytest.fixture
def cluster():
    made = SimulatedCluster(snapshot("abc", {"orders": [(1, 2, 3)]}))
    assert made.create_topic(RECORD_TOPIC, [(1, 2, 3)], RECORD_CONFIGS) is None
    return made


def test_compaction_keeps_the_last_message_of_each_key_at_its_offset(cluster):
    cluster.append_record([(b"a", b"1"), (b"b", b"1"), (b"a", b"2"), (b"b", None)])
    cluster.record.compact()
    assert cluster.read_record(0).messages == ((2, b"a", b"2"), (3, b"b", None))
    cluster.record.compact(drop_tombstones=True)
    log = cluster.read_record(1)
    assert (log.messages, log.end) == (((2, b"a", b"2"),), 4)


def test_a_lost_partition_fails_both_calls_in_time_and_nothing_else(cluster):
    cluster.record.lose(60)
    for call in (lambda: cluster.read_record(0), lambda: cluster.append_record([(b"a", b"1")])):
        before = cluster.clock.now()
        with pytest.raises(Unreachable):
            call()
        assert cluster.clock.now() - before == RECORD_SECONDS
    assert cluster.snapshot().down == frozenset()
    cluster.clock.sleep(60)
    assert cluster.read_record(0).end == 0


def test_a_write_that_waits_for_a_dead_follower_fails_and_turns_up_once_that_is_fenced(cluster):
    cluster.nodes.kill(3)
    with pytest.raises(Unreachable):
        cluster.append_record([(b"a", b"1")])
    assert cluster.read_record(0).messages == ()
    cluster.clock.sleep(5)
    assert cluster.append_record([(b"a", b"2")]) == 1
    log = cluster.read_record(0)
    assert ([message.value for message in log.messages], log.in_sync) == ([b"1", b"2"], 2)


def test_an_unanswered_append_is_made_and_an_unreachable_one_is_not(cluster):
    for key, faults in ((b"made", Faults(unanswered=1)), (b"lost", Faults(unreachable=1))):
        cluster.faults = faults
        with pytest.raises(Unreachable):
            cluster.append_record([(key, b"")])
    assert cluster.clock.now() == 2 * RECORD_SECONDS
    cluster.faults = Faults()
    assert [message.key for message in cluster.read_record(0).messages] == [b"made"]


@pytest.mark.parametrize("denied", [{"Read", "Write"}, {"Describe"}])
def test_a_missing_acl_is_named(cluster, denied):
    cluster.denied = {(operation, RECORD_TOPIC) for operation in denied}
    with pytest.raises(Denied, match="Read on topic _rackwise"):
        cluster.read_record(0)
    with pytest.raises(Denied, match="Write on topic _rackwise"):
        cluster.append_record([(b"a", b"1")])
    assert cluster.rights([RECORD_TOPIC]).topics[RECORD_TOPIC].isdisjoint({"Read", "Write"})
