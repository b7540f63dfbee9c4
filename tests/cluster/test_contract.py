"""What the rest of rackwise may assume of a cluster. Each test runs on Kafka and on the simulation."""

from collections import Counter

import pytest
from msgspec import UNSET

from rackwise.cluster.simulated.catalogue import BROKER_KEYS
from rackwise.control.cordon import can_cordon
from rackwise.control.settings import THREAD_POOLS
from rackwise.control.throttles import DISK_RATE
from rackwise.model.admin import CORDONED, LONGEST_CONFIG, Cause, Origin, Resource, Scope
from rackwise.model.snapshot import LogDirId, PartitionId

RATE = "leader.replication.throttled.rate"
LIST = "leader.replication.throttled.replicas"
MIN_ISR = "min.insync.replicas"


def causes(rejected):
    return {part: rejection.cause for part, rejection in rejected.items()}


def test_a_snapshot_describes_brokers_partitions_and_controllers(stage):
    pid = stage.topic((2, 3, 1), {MIN_ISR: "2"}, size=200_000)
    snapshot = stage.cluster.snapshot()
    partition = snapshot.partition[pid]
    assert [(b.id, b.rack, b.alive) for b in snapshot.brokers[:4]] == [(n, r, True) for n, r in enumerate("abca", 1)]
    assert all(0 < b.free_bytes <= b.total_bytes and len(b.log_dirs) == 2 for b in snapshot.brokers)
    assert (partition.replicas, set(partition.isr), partition.leader) == ((2, 3, 1), {1, 2, 3}, 2)
    assert 200_000 <= partition.size < 210_000
    assert snapshot.topic[pid.topic].min_isr == 2
    assert snapshot.cluster_id and snapshot.unknown == ()
    if stage.zookeeper:
        assert snapshot.quorum is None and snapshot.zookeeper_controller in snapshot.broker
    else:
        assert (snapshot.quorum.leader, snapshot.quorum.fetch_timeout_ms) == (101, 4000)
        assert [(v.id, v.last_caught_up_ms is None) for v in snapshot.quorum.voters] == [(101, False)]
        assert snapshot.zookeeper_controller is None


def test_a_scope_narrows_a_snapshot_and_creates_nothing(stage):
    pid, _ = stage.topic((1, 2)), stage.topic((2, 3))
    narrow = stage.cluster.snapshot(Scope(frozenset([pid.topic, "absent"]), sizes=False, quorum=False))
    assert [(p.id, p.size) for p in narrow.partitions] == [(pid, None)]
    assert narrow.quorum is None
    assert stage.cluster.snapshot(Scope(frozenset())).partitions == ()
    assert "absent" not in stage.cluster.snapshot().topic


def test_an_inherited_min_isr_is_seen(stage):
    pid = stage.topic((1, 2, 3))
    assert stage.cluster.alter_configs({Resource("broker", ""): {MIN_ISR: "2"}}) == {}
    stage.until(lambda: stage.cluster.snapshot().topic[pid.topic].min_isr == 2)
    assert stage.setting(Resource("topic", pid.topic), MIN_ISR).origin is Origin.DYNAMIC_DEFAULT


def test_a_move_completes_and_a_reorder_needs_an_election(stage):
    pid = stage.topic((1, 2, 3), size=100_000)
    assert stage.cluster.reassign({pid: (2, 4, 1)}) == {}
    moved = stage.partition_when(pid, lambda p: p.replicas == (2, 4, 1) and not p.moving and len(p.isr) == 3)
    assert moved.leader == 1
    stage.until(lambda: stage.cluster.elect([pid]) == {})
    stage.partition_when(pid, lambda p: p.leader == 2)
    assert stage.cluster.elect([pid]) == {}


def test_a_move_in_flight_lists_its_target_first_and_a_cancel_keeps_that_order(stage):
    pid = stage.topic((1, 2, 3), size=4_000_000)
    stage.hold_back(pid, 4)
    assert stage.cluster.reassign({pid: (4, 2, 1)}) == {}
    moving = stage.partition_when(pid, lambda p: p.moving)
    assert (moving.replicas, moving.adding, moving.removing) == ((4, 2, 1, 3), (4,), (3,))
    assert moving.sizes[0] < moving.sizes[1] == moving.size
    assert causes(stage.cluster.elect([pid])) == {pid: Cause.UNAVAILABLE}
    assert stage.cluster.reassign({pid: None}) == {}
    stage.partition_when(pid, lambda p: p.replicas == (2, 1, 3))
    assert causes(stage.cluster.reassign({pid: None})) == {pid: Cause.NOT_MOVING}


def test_the_good_part_of_a_request_goes_ahead(stage):
    good, bad, absent = stage.topic((1, 2)), stage.topic((1, 2)), PartitionId("absent", 0)
    rejected = stage.cluster.reassign({good: (2, 1), bad: (1, 99), absent: (1, 2)})
    assert causes(rejected) == {bad: Cause.INVALID, absent: Cause.MISSING}
    assert "99" in rejected[bad].message
    stage.partition_when(good, lambda p: p.replicas == (2, 1))


def test_a_stopped_broker(stage):
    shared, alone, broker = stage.topic((4, 2, 3)), stage.topic((4,)), Resource("broker", "4")
    logger = Resource("broker_logger", "4")
    assert stage.cluster.alter_configs({broker: {RATE: "5000000"}, logger: {"kafka.server.KafkaConfig": "FATAL"}}) == {}
    stage.until(
        lambda: stage.setting(broker, RATE) and stage.setting(logger, "kafka.server.KafkaConfig").value == "FATAL"
    )

    stage.stop(4)
    stage.partition_when(shared, lambda p: set(p.isr) == {2, 3} and p.leader in (2, 3))
    snapshot = stage.cluster.snapshot()
    assert (snapshot.broker[4].alive, snapshot.broker[4].rack) == (False, "a" if stage.version == "4.4" else UNSET)
    assert snapshot.partition[shared].offline == ()
    assert (snapshot.partition[alone].leader, snapshot.live_isr(snapshot.partition[alone])) == (None, ())
    assert stage.cluster.configs([broker]) == {}
    assert causes(stage.cluster.alter_configs({broker: {RATE: None}})) == {broker: Cause.UNAVAILABLE}
    assert stage.cluster.reassign({shared: (1, 2, 3)}) == {}
    stage.partition_when(shared, lambda p: p.replicas == (1, 2, 3))

    stage.start(4)
    stage.partition_when(alone, lambda p: p.leader == 4)
    assert stage.until(lambda: stage.setting(broker, RATE)).value == "5000000"
    level = stage.setting(logger, "kafka.server.KafkaConfig")
    assert level is None or level.value != "FATAL"


def test_configs_are_set_read_and_deleted(stage):
    topic, broker = Resource("topic", stage.topic((1, 2)).topic), Resource("broker", "2")
    assert stage.cluster.alter_configs({topic: {LIST: "0:9"}}, validate_only=True) == {}
    assert stage.cluster.alter_configs({topic: {LIST: "0:1,0:2"}, broker: {RATE: "1000000"}}) == {}
    stage.until(lambda: stage.setting(topic, LIST).value == "0:1,0:2")
    assert stage.setting(topic, LIST).origin is Origin.TOPIC
    rate = stage.until(lambda: stage.setting(broker, RATE))
    assert (rate.value, rate.origin) == ("1000000", Origin.DYNAMIC_BROKER)
    assert stage.cluster.alter_configs({topic: {LIST: None}, broker: {RATE: None}}) == {}
    stage.until(lambda: stage.setting(topic, LIST).origin is Origin.DEFAULT)
    stage.until(lambda: (left := stage.setting(broker, RATE)) is None or left.origin is Origin.DEFAULT)


def test_bad_configs_are_rejected_one_by_one(stage):
    mixed, long = (Resource("topic", stage.topic((1,)).topic) for _ in range(2))
    absent, broker = Resource("topic", "absent"), Resource("broker", "1")
    changes = {
        mixed: {LIST: "*,0:1"},
        long: {LIST: "0:1," * (LONGEST_CONFIG // 4) + "0:10"},
        absent: {LIST: "0:1"},
        broker: {"auto.create.topics.enable": "true"},
    }
    expected = dict.fromkeys(changes, Cause.INVALID) | {absent: Cause.MISSING}
    assert causes(stage.cluster.alter_configs(changes)) == expected
    assert stage.cluster.configs([absent]) == {}
    assert stage.setting(broker, "auto.create.topics.enable").read_only


def test_topics_are_created_grown_and_deleted(stage):
    name = stage.name()
    assert stage.cluster.create_topic(name, [(1, 2)], {}, validate_only=True) is None
    assert stage.cluster.create_topic(name, [(1, 2), (2, 3)], {MIN_ISR: "2"}) is None
    assert stage.cluster.create_topic(name, [(1, 2)], {}).cause is Cause.EXISTS
    assert stage.cluster.create_topic("no spaces", [(1,)], {}).cause is Cause.INVALID
    stage.partition_when(PartitionId(name, 1), lambda p: p.replicas == (2, 3))
    assert stage.cluster.add_partitions(name, 2, [(1, 4)], validate_only=True) is None
    assert stage.cluster.add_partitions(name, 2, [(3, 4)]) is None
    stage.partition_when(PartitionId(name, 2), lambda p: p.replicas == (3, 4))
    assert {"Alter", "AlterConfigs"} <= stage.cluster.rights([name]).topics[name] & stage.cluster.rights([]).cluster
    assert stage.cluster.delete_topic(name) is None
    stage.until(lambda: name not in stage.cluster.snapshot().topic)
    assert stage.cluster.delete_topic("absent").cause is Cause.MISSING


def test_a_replica_goes_to_the_log_dir_named_for_it(stage):
    pid = stage.topic((1, 2))
    snapshot = stage.cluster.snapshot()
    other = next(d.path for d in snapshot.broker[1].log_dirs if d.path != snapshot.partition[pid].log_dirs[0])
    ahead = snapshot.broker[3].log_dirs[1].path
    rejected = stage.cluster.move_log_dirs({(pid, 1): other, (pid, 2): "/nowhere", (pid, 3): ahead})
    assert causes(rejected) == {(pid, 2): Cause.INVALID, (pid, 3): Cause.MISSING}
    stage.partition_when(pid, lambda p: p.log_dirs[0] == other)
    assert stage.cluster.reassign({pid: (1, 3)}) == {}
    assert stage.partition_when(pid, lambda p: p.replicas == (1, 3)).log_dirs == (other, ahead)


def copying(stage):
    """A partition on broker 1 whose copy to the other log dir is held back, with the dir it is in and that other."""
    pid, one = stage.topic((1,), size=6_000_000), Resource("broker", "1")
    assert stage.cluster.alter_configs({one: {DISK_RATE: "1000"}}) == {}
    stage.until(lambda: (found := stage.setting(one, DISK_RATE)) and found.value == "1000")
    snapshot = stage.cluster.snapshot()
    home = snapshot.partition[pid].log_dir(1)
    other = next(each.path for each in snapshot.broker[1].log_dirs if each.path != home)
    assert stage.cluster.move_log_dirs({(pid, 1): other}) == {}
    return pid, home, other


def test_a_future_replica_shows_outlasts_a_restart_and_ends_when_the_current_dir_is_named(stage):
    pid, home, other = copying(stage)
    found = stage.partition_when(pid, lambda p: p.future and p.future[0].size)
    assert (found.moving, found.log_dirs, found.future[0].log_dir) == (False, (home,), other)
    assert found.future[0].size < found.size
    stage.stop(1)
    assert stage.partition_when(pid, lambda p: p.leader is None).future == ()
    stage.start(1)
    assert stage.partition_when(pid, lambda p: p.leader == 1 and p.future).log_dirs == (home,)
    assert stage.cluster.move_log_dirs({(pid, 1): home}) == {}
    assert stage.partition_when(pid, lambda p: not p.future).log_dirs == (home,)


def test_a_cordoned_log_dir_may_not_be_named_even_to_stop_a_copy_out_of_it(stage):
    def cordons():
        return [each.path for each in stage.cluster.snapshot().broker[1].log_dirs if each.cordoned]

    (pid, home, _), one = copying(stage), Resource("broker", "1")
    assert can_cordon(LogDirId(1, home), stage.cluster.configs([one], [CORDONED])) == (stage.version == "4.4")
    if stage.version == "4.4":
        assert causes(stage.cluster.alter_configs({one: {CORDONED: "/nowhere"}})) == {one: Cause.INVALID}
        assert stage.cluster.alter_configs({one: {CORDONED: home}}) == {}
        stage.until(lambda: cordons() == [home])
        assert causes(stage.cluster.move_log_dirs({(pid, 1): home})) == {(pid, 1): Cause.INVALID}
        assert stage.partition(pid).future and not stage.cluster.snapshot().broker[1].cordoned
        assert stage.cluster.alter_configs({one: {CORDONED: ""}}) == {}
        stage.until(lambda: not cordons() and stage.setting(one, CORDONED).value == "")
    assert stage.cluster.move_log_dirs({(pid, 1): home}) == {}


def test_a_broker_forgets_the_log_dir_for_a_replica_that_it_lacks_when_it_restarts(stage):
    def logs():
        snapshot = stage.cluster.snapshot()
        return Counter(p.log_dir(4) for p in snapshot.partitions if 4 in p.replicas)

    pid, paths = stage.topic((1,)), [each.path for each in stage.cluster.snapshot().broker[4].log_dirs]
    while len({logs()[path] for path in paths}) == 1:
        stage.topic((4,))
    fewest, most = sorted(paths, key=logs().__getitem__)
    assert causes(stage.cluster.move_log_dirs({(pid, 4): most})) == {(pid, 4): Cause.MISSING}
    stage.stop(4)
    stage.start(4)
    stage.until(lambda: 4 not in stage.cluster.snapshot().down and not stage.cluster.reassign({pid: (4,)}))
    assert stage.partition_when(pid, lambda p: p.replicas == (4,) and p.log_dir(4) in paths).log_dirs == (fewest,)


def test_the_lease_is_taken_and_dropped(stage):
    assert stage.cluster.lease().state == "unasked"
    stage.cluster.take_lease(create=True)
    stage.until(lambda: stage.cluster.lease().state == "held")
    stage.cluster.drop_lease()
    assert stage.cluster.lease().state == "unasked"


def test_a_new_replica_goes_to_the_log_dir_with_the_fewest_logs(stage):
    def logs():
        snapshot = stage.cluster.snapshot()
        held = [p.log_dirs[p.replicas.index(4)] for p in snapshot.partitions if 4 in p.replicas]
        return {log_dir.path: held.count(log_dir.path) for log_dir in snapshot.broker[4].log_dirs}

    stage.topic((4,), size=2_000_000)  # its size counts for nothing
    for _ in range(3):
        before, pid = logs(), stage.topic((1,))
        assert stage.cluster.reassign({pid: (4,)}) == {}
        (chosen,) = stage.partition_when(pid, lambda p: p.replicas == (4,) and p.log_dirs != ("any",)).log_dirs
        assert before[chosen] == min(before.values())


# Once its topics are deleted, broker 4 could not register after a kill: see docs/change-factor.md.
@pytest.mark.spoils
def test_a_change_of_min_isr_erases_the_way_back_to_a_leader(stage):
    """Only where there are eligible leader replicas. Before them, the last leader stayed in the ISR."""
    changed, same = (stage.topic((4,), {MIN_ISR: "2"}) for _ in range(2))
    short, elr = stage.topic((1, 4), {MIN_ISR: "2"}), (4,) if stage.version == "4.4" else ()
    stage.stop(4)
    offline = stage.partition_when(changed, lambda p: p.leader is None)
    assert (offline.isr, offline.elr, offline.last_known_elr) == (() if elr else (4,), elr, elr)
    assert stage.partition_when(short, lambda p: p.isr == (1,)).elr == elr

    assert stage.cluster.alter_configs({Resource("broker", ""): {MIN_ISR: "1"}}, validate_only=True) == {}
    for pid, value in ((same, "2"), (changed, "1")):
        assert stage.cluster.alter_configs({Resource("topic", pid.topic): {MIN_ISR: value}}) == {}
    stage.partition_when(changed, lambda p: p.elr == p.last_known_elr == ())
    assert stage.partition(same).elr == elr

    stage.start(4)
    stage.partition_when(same, lambda p: p.leader == 4)
    assert stage.partition_when(short, lambda p: len(p.isr) == 2).elr == ()
    stage.partition_when(changed, lambda p: p.leader == (None if elr else 4))

    default = Resource("broker", "")
    if not elr:
        assert stage.cluster.alter_configs({default: {MIN_ISR: None}}) == {}
        return
    assert causes(stage.cluster.alter_configs({default: {MIN_ISR: None}})) == {default: Cause.INVALID}
    stage.stop(4)
    stage.partition_when(short, lambda p: p.elr == (4,))
    assert stage.cluster.alter_configs({default: {MIN_ISR: stage.setting(default, MIN_ISR).value}}) == {}
    stage.partition_when(short, lambda p: p.elr == ())


def test_a_default_throttle_rate_is_no_override_and_applies_from_3_9(stage):
    pid, default, rate = stage.topic((1,), size=4_000_000), Resource("broker", ""), RATE.replace("leader", "follower")
    listed = Resource("topic", pid.topic), LIST.replace("leader", "follower")
    assert stage.cluster.alter_configs({default: {rate: "1000"}, listed[0]: {listed[1]: "*"}}) == {}
    assert stage.until(lambda: stage.setting(default, rate)).origin is Origin.DYNAMIC_DEFAULT
    assert stage.until(lambda: stage.setting(Resource("broker", "4"), rate)).origin is Origin.DYNAMIC_DEFAULT
    stage.until(lambda: stage.setting(*listed).value == "*")
    assert stage.cluster.reassign({pid: (4,)}) == {}
    if stage.version != "3.7":
        stage.partition_when(pid, lambda p: p.moving)
        assert stage.stays(lambda: stage.partition(pid).moving, seconds=3)
        assert stage.cluster.alter_configs({default: {rate: None}}) == {}
    stage.partition_when(pid, lambda p: p.replicas == (4,))


def test_the_simulation_knows_every_broker_config_and_which_are_thread_pools(stage):
    broker = Resource("broker", "1")
    described = stage.cluster.configs([broker])[broker]
    assert described["broker.id"].value == "1"
    assert [key for key, setting in described.items() if setting.type and key not in BROKER_KEYS] == []
    if stage.version == "4.4":
        assert [key for key, setting in described.items() if setting.read_only != BROKER_KEYS[key].read_only] == []
        for key in sorted(set(THREAD_POOLS) - {"log.cleaner.threads"}):  # a sandbox has memory for only one cleaner
            too_many = {broker: {key: str(2 * int(described[key].value) + 1)}}
            assert "double the current value" in stage.cluster.alter_configs(too_many, True)[broker].message


def test_a_stopped_broker_takes_configs_at_the_controller_until_it_is_unregistered(stage):
    cluster, four, pid = stage.cluster, Resource("broker", "4"), stage.topic((1, 4))
    assert cluster.alter_configs({four: {RATE: "5000000"}}) == {}
    stage.until(lambda: stage.setting(four, RATE))
    assert cluster.fetching([3, 4]) == (set() if stage.zookeeper else {3, 4})
    stage.stop(4)
    stage.until(lambda: 4 in cluster.snapshot().down)
    assert cluster.fetching([3, 4]) == (set() if stage.zookeeper else {3})
    if stage.zookeeper:
        assert cluster.alter_stopped_broker(4, {RATE: None}).cause is Cause.UNAVAILABLE
        assert cluster.unregister(4).cause is Cause.MISSING
        return
    assert cluster.alter_stopped_broker(4, {RATE: None, CORDONED: None}) is None
    assert cluster.unregister(4) is None, "though it holds a replica"
    assert cluster.unregister(4).cause is Cause.MISSING
    assert cluster.alter_stopped_broker(4, {RATE: None}) is not None
    assert stage.until(lambda: cluster.snapshot().broker[4].rack is UNSET) and stage.partition(pid).replicas == (1, 4)
    assert causes(cluster.reassign({pid: (4, 1)})) == {pid: Cause.INVALID}
    stage.start(4)
    stage.partition_when(pid, lambda partition: 4 in partition.isr)
    assert stage.setting(four, RATE) is None
