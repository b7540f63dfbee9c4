"""One snapshot from several answers, which differ by version and were not given at the same moment."""

from collections.abc import Collection, Mapping
from typing import Any

from kafka.protocol.admin import DescribeClusterRequest, ListPartitionReassignmentsRequest
from msgspec import UNSET
from msgspec.structs import replace

from rackwise.cluster.acls import lacking
from rackwise.cluster.kafka import codes, features
from rackwise.cluster.kafka.brokers import Brokers
from rackwise.cluster.kafka.configs import inherited_by_each, read_configs
from rackwise.cluster.kafka.disks import LogDirReport, read_disks, read_metadata_logs
from rackwise.cluster.kafka.eligible import with_eligible_leaders
from rackwise.cluster.kafka.quorum import Control, QuorumReader
from rackwise.model.admin import MIN_ISR, Origin, Resource, Scope
from rackwise.model.capacity import capacities
from rackwise.model.errors import Denied, Unreachable, Unsupported
from rackwise.model.record import RECORD_PARTITION, RECORD_TOPIC, hidden_record_note
from rackwise.model.snapshot import ANY_DIR, Broker, Partition, Snapshot, Topic

Moves = Mapping[tuple[str, int], Any]
_TIERED, _CLEANUP = "remote.storage.enable", "cleanup.policy"
_PROBES = 3  # topics to ask each broker about; it may not yet know of one that is new


def observe(brokers: Brokers, quorum: QuorumReader, scope: Scope, silent: Mapping[int, Unreachable]) -> Snapshot:
    # Metadata shows a moving partition as one with more replicas. Listing moves on both sides of it catches a move
    # that starts or ends in between.
    before, unknown = _moves(brokers)
    if scope.quorum:  # early, so that a wait for a controller leaves nothing else stale
        quorum.survey()
    versions = features.ask_controllers(quorum.controllers) if scope.versions and scope.quorum else {}
    metadata = brokers.metadata(scope.topics)
    after, _ = _moves(brokers)
    described = _described(metadata)
    topics, inheriting = _topics(brokers, described)
    described = [topic for topic in described if topic.name in topics]
    disks = LogDirReport()
    if scope.sizes:
        numbers = {topic.name: [p.partition_index for p in topic.partitions] for topic in described}
        disks = read_disks(brokers, None if scope.topics is None else numbers, silent)
        if strangers := {name for name, _ in disks.replicas} - topics.keys():
            _described(brokers.metadata(strangers))  # Metadata leaves out what we may not describe, unless it is named
        if RECORD_TOPIC not in topics and (holders := disks.replicas.get(RECORD_PARTITION)):
            unknown += (hidden_record_note(holders),)
        topics |= _with_highest_min_isr(brokers, inheriting, disks)
        if disks.silent.keys() - silent.keys():  # what was read before the wait for them is stale by now
            return observe(brokers, quorum, scope, {**silent, **disks.silent})
        if scope.metadata_logs:
            disks.metadata_logs = read_metadata_logs(brokers, disks.dirs)
    if scope.versions:
        versions = {**versions, **features.ask_brokers(brokers, disks.silent)}
    live = {broker.node_id for broker in metadata.brokers}
    partitions = tuple(
        _partition(topic.name, partition, before, after, live, disks)
        for topic in described
        for partition in sorted(topic.partitions, key=lambda partition: int(partition.partition_index))
    )
    control = quorum.read() if scope.quorum else Control()
    snapshot = Snapshot(
        cluster_id=metadata.cluster_id,
        brokers=_brokers(brokers, metadata, {b for partition in partitions for b in partition.replicas}, disks),
        topics=tuple(topics.values()),
        partitions=partitions,
        quorum=control.quorum,
        zookeeper_controller=control.zookeeper_controller,
        unknown=(*unknown, *disks.unknown, *control.unknown),
    )
    return with_eligible_leaders(brokers, features.with_features(snapshot, versions) if scope.versions else snapshot)


def _moves(brokers: Brokers) -> tuple[Moves, tuple[str, ...]]:
    try:
        response = brokers.ask_controller(
            lambda: ListPartitionReassignmentsRequest(timeout_ms=10_000, topics=None), again=True
        )
        codes.require_success(response.error_code, "Describe", "list moves in flight")
    except Unsupported:
        return {}, ("Moves in flight are unknown: this cluster does not list them.",)
    return {(topic.name, p.partition_index): p for topic in response.topics for p in topic.partitions}, ()


def _described(metadata: Any) -> list[Any]:
    """The record's topic is no obstacle: where it cannot be described, it is left out."""
    required = [topic for topic in metadata.topics if topic.name != RECORD_TOPIC]
    if hidden := [topic.name for topic in required if topic.error_code == codes.TOPIC_DENIED]:
        raise Denied(f"Cannot see every topic: {lacking('Describe', hidden)}.")
    for topic in required:
        if topic.error_code not in (0, codes.UNKNOWN_TOPIC, codes.INVALID_TOPIC):
            raise Unreachable(f"Cannot describe topic {topic.name} just now: {codes.describe(topic.error_code)}.")
    return sorted((topic for topic in metadata.topics if not topic.error_code), key=lambda topic: str(topic.name))


def _topics(brokers: Brokers, described: list[Any]) -> tuple[dict[str, Topic], list[Topic]]:
    """All, and those that inherit their min ISR. One that was deleted since Metadata listed it is left out."""
    resources = [Resource("topic", topic.name) for topic in described]
    configs = read_configs(brokers, resources, [MIN_ISR, _TIERED, _CLEANUP], synonyms=False, optional=[RECORD_TOPIC])
    topics, inheriting = {}, []
    for topic in described:
        if (settings := configs.get(Resource("topic", topic.name))) is not None:
            values = {key: setting.value for key, setting in settings.items()}
            min_isr, topic_id = values.get(MIN_ISR), str(topic.topic_id) if topic.topic_id else None
            topics[topic.name] = Topic(
                topic.name,
                int(min_isr) if min_isr else None,
                topic_id,
                tiered=values.get(_TIERED) == "true",
                compacted="compact" in (values.get(_CLEANUP) or ""),
            )
            if min_isr and settings[MIN_ISR].origin is not Origin.TOPIC:
                inheriting.append(topics[topic.name])
    return topics, inheriting


def _with_highest_min_isr(brokers: Brokers, inheriting: list[Topic], disks: LogDirReport) -> dict[str, Topic]:
    """A leader enforces its own default, any broker may come to lead, and without ELR their defaults can differ.

    It costs one small request to each broker, in a look that has gone to each for its log dirs already.
    """
    if not inheriting:
        return {}
    probes = [topic.name for topic in inheriting[:_PROBES]]
    found = inherited_by_each(brokers, brokers.addresses.keys() - disks.silent.keys(), probes, MIN_ISR)
    disks.silent |= found.silent
    highest = max(map(int, found.values), default=0)
    return {topic.name: replace(topic, min_isr=highest) for topic in inheriting if (topic.min_isr or 0) < highest}


def _partition(
    topic: str, given: Any, before: Moves, after: Moves, live: Collection[int], disks: LogDirReport
) -> Partition:
    key, replicas = (topic, given.partition_index), tuple(given.replica_nodes)
    move = after.get(key)
    if move is None and key in before and tuple(before[key].replicas) == replicas:
        move = before[key]
    if move is not None:
        replicas = tuple(move.replicas)
    leader = given.leader_id if given.leader_id >= 0 else None
    copies = {b: copy for b, copy in disks.replicas.get(key, {}).items() if b in replicas}
    lagging = len(given.isr_nodes) < len(replicas) and any(
        b in disks.dirs and b not in given.isr_nodes and b not in (given.offline_replicas or ()) for b in replicas
    )
    several = any(len(disks.dirs.get(b, ())) > 1 for b in replicas)
    return Partition(
        topic,
        given.partition_index,
        replicas,
        tuple(b for b in given.isr_nodes if b in replicas),
        leader,
        copies[leader][0] if leader in copies else max((size for size, _ in copies.values()), default=None),
        tuple(move.adding_replicas) if move else (),
        tuple(move.removing_replicas) if move else (),
        tuple(b for b in given.offline_replicas or () if b in live),  # Kafka lists stopped brokers here too
        tuple(copies[b][1] if b in copies else ANY_DIR for b in replicas) if several else None,
        tuple(copies[b][0] if b in copies else 0 if b in disks.dirs else None for b in replicas)
        if (move or lagging) and copies
        else None,
        future=tuple(each for each in disks.future.get(key, ()) if each.broker in replicas),
    )


def _brokers(brokers: Brokers, metadata: Any, holders: Collection[int], disks: LogDirReport) -> tuple[Broker, ...]:
    """Before Kafka 4 a stopped broker is known only from the replicas that name it."""
    found = {b: Broker(b, UNSET, alive=False) for b in holders}
    try:
        listing = brokers.ask_any(
            lambda: DescribeClusterRequest(include_cluster_authorized_operations=False, include_fenced_brokers=True)
        )
        for broker in listing.brokers:
            found[broker.broker_id] = Broker(broker.broker_id, broker.rack, False, host=broker.host, port=broker.port)
    except Unsupported:
        pass
    room = capacities(disks.dirs)
    for broker in metadata.brokers:
        dirs = disks.dirs.get(broker.node_id, ())
        working = [each for each in dirs if not each.failed]
        cordoned = bool(working) and all(each.cordoned for each in working)
        total, free = room.get(broker.node_id, (None, None))
        answering = False if broker.node_id in disks.silent else None
        listed = Broker(
            broker.node_id, broker.rack, True, total, free, broker.host, broker.port, cordoned, dirs, answering
        )
        found[broker.node_id] = replace(listed, metadata_log_dir=disks.metadata_logs.get(broker.node_id))
    return tuple(found[b] for b in sorted(found))
