"""One snapshot from several answers, which differ by version and were not given at the same moment."""

from collections.abc import Collection, Mapping

from kafka.protocol.admin import DescribeClusterRequest, ListPartitionReassignmentsRequest
from msgspec import UNSET
from msgspec.structs import replace

from rackwise.cluster.acls import lacking
from rackwise.cluster.kafka import codes, features
from rackwise.cluster.kafka.brokers import Brokers
from rackwise.cluster.kafka.configs import inherited_by_each, read_configs
from rackwise.cluster.kafka.disks import LogDirReport, read_disks, read_metadata_logs
from rackwise.cluster.kafka.eligible import with_eligible_leaders
from rackwise.cluster.kafka.listing import ListedTopic, Listing, decode_listing
from rackwise.cluster.kafka.partitions import Moves, Rows, assembled
from rackwise.cluster.kafka.quorum import Control, QuorumReader
from rackwise.model.admin import MIN_ISR, Origin, Resource, Scope
from rackwise.model.capacity import capacities
from rackwise.model.errors import Denied, Unreachable, Unsupported
from rackwise.model.record import RECORD_TOPIC, hidden_record_note
from rackwise.model.snapshot import Broker, Snapshot, Topic

_TIERED, _CLEANUP = "remote.storage.enable", "cleanup.policy"
_PROBES = 3  # topics to ask each broker about; it may not yet know of one that is new


def observe(brokers: Brokers, quorum: QuorumReader, scope: Scope, silent: Mapping[int, Unreachable]) -> Snapshot:
    before, unknown = _moves(brokers)
    if scope.quorum:  # early, so that a wait for a controller leaves nothing else stale
        quorum.survey()
    versions = features.ask_controllers(quorum.controllers) if scope.versions and scope.quorum else {}
    metadata: Listing = brokers.metadata(scope.topics, decode=decode_listing)
    after, _ = _moves(brokers)
    described = _described(metadata)
    topics, inheriting = _topics(brokers, described) if scope.topic_configs else ({}, [])
    shown = topics.keys() if scope.topic_configs else described.keys()
    rows, disks = Rows(metadata, shown), LogDirReport()
    if scope.sizes:  # after the configs, which can take long: this is what shows that each broker still answers
        disks = read_disks(brokers, None if scope.topics is None else rows, silent)
        if strangers := disks.topics() - shown:  # Metadata leaves out what we may not describe, unless it is named
            _described(brokers.metadata(strangers, decode=decode_listing))
        if RECORD_TOPIC in strangers:
            unknown += (hidden_record_note(disks.holders(RECORD_TOPIC)),)
        topics |= _with_highest_min_isr(brokers, inheriting, disks)
        if disks.silent.keys() - silent.keys():  # what was read before the wait for them is stale by now
            return observe(brokers, quorum, scope, {**silent, **disks.silent})
        if scope.metadata_logs:
            disks.metadata_logs = read_metadata_logs(brokers, disks.dirs)
    if scope.versions:
        versions = {**versions, **features.ask_brokers(brokers, disks.silent)}
    partitions = assembled(rows, before, after, {broker.node_id for broker in metadata.brokers}, disks)
    control = quorum.read() if scope.quorum else Control()
    snapshot = Snapshot(
        cluster_id=metadata.cluster_id,
        brokers=_brokers(brokers, metadata, Snapshot(partitions=partitions).table.broker_index, disks),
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


def _described(metadata: Listing) -> dict[str, ListedTopic]:
    """By name, in order. The record's topic is no obstacle: where it cannot be described, it is left out."""
    failed = [topic for topic in metadata.topics if topic.error_code and topic.name != RECORD_TOPIC]
    if hidden := [topic.name for topic in failed if topic.error_code == codes.TOPIC_DENIED]:
        raise Denied(f"Cannot see every topic: {lacking('Describe', hidden)}.")
    for topic in failed:
        if topic.error_code not in (codes.UNKNOWN_TOPIC, codes.INVALID_TOPIC):
            raise Unreachable(f"Cannot describe topic {topic.name} just now: {codes.describe(topic.error_code)}.")
    return {topic.name: topic for topic in sorted(metadata.topics) if not topic.error_code}


def _topics(brokers: Brokers, described: Mapping[str, ListedTopic]) -> tuple[dict[str, Topic], list[Topic]]:
    """All, and those that inherit their min ISR. One that was deleted since Metadata listed it is left out."""
    resources, keys = [Resource("topic", name) for name in described], [MIN_ISR, _TIERED, _CLEANUP]
    configs = read_configs(brokers, resources, keys, synonyms=False, optional=[RECORD_TOPIC])
    topics, inheriting = {}, []
    for resource, topic in zip(resources, described.values(), strict=True):
        if (settings := configs.get(resource)) is not None:
            values = {key: setting.value for key, setting in settings.items()}
            min_isr = values.get(MIN_ISR)
            topics[topic.name] = Topic(
                topic.name,
                int(min_isr) if min_isr else None,
                topic.id,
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


def _brokers(brokers: Brokers, metadata: Listing, holders: Collection[int], disks: LogDirReport) -> tuple[Broker, ...]:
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
