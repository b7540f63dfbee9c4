"""Each call of the cluster interface as Kafka's requests."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Any, TypeVar

from kafka.protocol import admin

from rackwise.cluster.clock import WallClock
from rackwise.cluster.interface import EVERYTHING
from rackwise.cluster.kafka import codes, configs, features, offsets
from rackwise.cluster.kafka.brokers import Brokers
from rackwise.cluster.kafka.groups import read_groups
from rackwise.cluster.kafka.lease import GroupLease
from rackwise.cluster.kafka.observe import observe
from rackwise.cluster.kafka.quorum import QuorumReader
from rackwise.cluster.kafka.record import RecordClient
from rackwise.cluster.kafka.schemas import UnregisterBrokerRequest
from rackwise.model.admin import Cause, ConfigChanges, Configs, Lease, Rejection, Resource, Rights, Scope
from rackwise.model.connection import Connection
from rackwise.model.errors import RackwiseError, Unreachable, Unsupported
from rackwise.model.offsets import Group, Logs, Stamp
from rackwise.model.record import RECORD_TOPIC, Log
from rackwise.model.snapshot import PartitionId, Replicas, Snapshot

Value = TypeVar("Value")
_OPERATIONS = dict(
    enumerate(
        [
            "Read",
            "Write",
            "Create",
            "Delete",
            "Alter",
            "Describe",
            "ClusterAction",
            "DescribeConfigs",
            "AlterConfigs",
            "IdempotentWrite",
        ],
        3,
    )
)
_PREFERRED = 0
_FETCH_SECONDS = 1.5  # a broker fetches the metadata log at least twice a second


class KafkaCluster:
    """Implements `Cluster`. It connects at the first call, and again whenever it has to."""

    def __init__(self, connection: Connection) -> None:
        self.clock = WallClock()
        self._connection = connection
        self._brokers = Brokers(connection)
        self._quorum = QuorumReader(self._brokers)
        self._controllers = self._quorum.controllers
        self._record = RecordClient(self._brokers)
        self._lease: GroupLease | None = None
        self._timeout_ms = int(self._brokers.wire.request_seconds * 900)  # so that the broker gives up before we do

    def snapshot(self, scope: Scope = EVERYTHING) -> Snapshot:
        return observe(self._brokers, self._quorum, scope, silent={})

    def configs(self, resources: Collection[Resource], keys: Collection[str] | None = None) -> Configs:
        self._brokers.metadata(())
        direct = self._loggers_of_controllers(resources)
        found = configs.read_loggers(self._controllers, direct, keys)
        return found | configs.read_configs(self._brokers, [r for r in resources if r not in direct], keys)

    def rights(self, topics: Collection[str]) -> Rights:
        described = self._brokers.metadata(topics, rights=True).topics
        try:
            listing = self._brokers.ask_any(
                lambda: admin.DescribeClusterRequest(include_cluster_authorized_operations=True)
            )
            on_cluster = _operations(listing.authorized_operations)
        except Unsupported:
            on_cluster = None
        return Rights(
            on_cluster,
            {
                topic.name: frozenset()
                if topic.error_code == codes.TOPIC_DENIED
                else _operations(topic.authorized_operations)
                for topic in described
                if topic.error_code in (0, codes.TOPIC_DENIED) or topic.name == RECORD_TOPIC
            },
        )

    def fetching(self, brokers: Collection[int]) -> frozenset[int]:
        self._brokers.metadata(())
        before = self._quorum.last_fetches()
        self.clock.sleep(_FETCH_SECONDS if before else 0)
        after = self._quorum.last_fetches()
        return frozenset(b for b in brokers if after.get(b, 0) > before.get(b, 0))

    def logs(self, snapshot: Snapshot) -> Logs:
        return offsets.read_logs(self._brokers, snapshot, self.clock)

    def first_records(self, snapshot: Snapshot, since: float) -> dict[PartitionId, Stamp | None]:
        return offsets.first_records(self._brokers, snapshot, since)

    def groups(self, snapshot: Snapshot) -> dict[str, Group]:
        return read_groups(self._brokers, snapshot)

    def reassign(self, targets: Mapping[PartitionId, Replicas | None]) -> dict[PartitionId, Rejection]:
        topics = _by_topic((p.topic, (p.partition, None if to is None else list(to))) for p, to in targets.items())
        response = self._brokers.ask_controller(
            lambda: admin.AlterPartitionReassignmentsRequest(timeout_ms=self._timeout_ms, topics=topics, max_version=0),
            again=False,
        )
        codes.require_success(response.error_code, "Alter", "move replicas")
        return {
            PartitionId(topic.name, p.partition_index): codes.rejection(p.error_code, p.error_message, "Alter")
            for topic in response.responses
            for p in topic.partitions
            if p.error_code
        }

    def elect(self, partitions: Collection[PartitionId]) -> dict[PartitionId, Rejection]:
        if not partitions:
            return {}
        response = self._brokers.ask_controller(
            lambda: admin.ElectLeadersRequest(
                election_type=_PREFERRED, topic_partitions=_by_topic(partitions), timeout_ms=self._timeout_ms
            ),
            again=True,
        )
        codes.require_success(response.error_code, "Alter", "elect leaders")
        return {
            PartitionId(topic.topic, p.partition_id): codes.rejection(p.error_code, p.error_message, "Alter")
            for topic in response.replica_election_results
            for p in topic.partition_result
            if p.error_code not in (0, codes.ELECTION_NOT_NEEDED)
        }

    def move_log_dirs(self, dirs: Mapping[tuple[PartitionId, int], str]) -> dict[tuple[PartitionId, int], Rejection]:
        wanted: dict[int, dict[str, list[PartitionId]]] = {}
        for (partition, b), path in dirs.items():
            wanted.setdefault(b, {}).setdefault(path, []).append(partition)
        self._brokers.metadata(())
        requests = {
            b: admin.AlterReplicaLogDirsRequest(dirs=[(path, _by_topic(moved)) for path, moved in own.items()])
            for b, own in wanted.items()
        }
        rejected: dict[tuple[PartitionId, int], Rejection] = {}
        for b, response in self._brokers.ask_each(requests).items():
            if isinstance(response, Unreachable):
                rejected |= {key: Rejection(Cause.UNAVAILABLE, str(response)) for key in dirs if key[1] == b}
                continue
            if isinstance(response, RackwiseError):
                raise response
            for topic in response.results:
                for p in topic.partitions:
                    if p.error_code == codes.CLUSTER_DENIED:
                        codes.require_success(p.error_code, "Alter", "move replicas between log dirs")
                    if code := p.error_code:
                        absent = code == 6  # NOT_LEADER_OR_FOLLOWER: the broker has no such replica yet
                        rejected[PartitionId(topic.topic_name, p.partition_index), b] = codes.rejection(
                            codes.UNKNOWN_TOPIC if absent else code, None, "Alter"
                        )
        return rejected

    def alter_configs(self, changes: ConfigChanges, validate_only: bool = False) -> dict[Resource, Rejection]:
        self._brokers.metadata(())
        direct = self._loggers_of_controllers(changes)
        rest = {resource: values for resource, values in changes.items() if resource not in direct}
        rejected = configs.alter_configs(self._brokers, rest, validate_only)
        for logger in direct:
            node, values = int(logger.name), changes[logger]
            if rejection := configs.alter_at_controller(self._controllers, node, logger, values, validate_only):
                rejected[logger] = rejection
        return rejected

    def alter_stopped_broker(self, broker: int, values: Mapping[str, str | None]) -> Rejection | None:
        self._brokers.metadata(())
        quorum = self._quorum.read().quorum
        if quorum is None or quorum.leader is None:
            return Rejection(Cause.UNAVAILABLE, "no controller's address is known")
        resource = Resource("broker", str(broker))
        return configs.alter_at_controller(self._controllers, quorum.leader, resource, values, validate_only=False)

    def update_features(self, levels: Mapping[str, int], validate_only: bool = False) -> dict[str, Rejection]:
        return features.update_features(self._brokers, levels, validate_only, self._timeout_ms)

    def unregister(self, broker: int) -> Rejection | None:
        try:
            response = self._brokers.ask_controller(lambda: UnregisterBrokerRequest(broker_id=broker), again=False)
        except Unsupported:
            return Rejection(Cause.MISSING, "this cluster keeps no registration of a stopped broker")
        return codes.rejection(response.error_code, response.error_message, "Alter") if response.error_code else None

    def create_topic(
        self, name: str, assignment: Sequence[Replicas], configs: Mapping[str, str], validate_only: bool = False
    ) -> Rejection | None:
        topic = (name, -1, -1, [(n, list(replicas)) for n, replicas in enumerate(assignment)], list(configs.items()))
        response = self._brokers.ask_controller(
            lambda: admin.CreateTopicsRequest(topics=[topic], timeout_ms=self._timeout_ms, validate_only=validate_only),
            again=False,
        )
        return _rejection(response.topics[0], "Create", name)

    def add_partitions(
        self, name: str, existing: int, assignment: Sequence[Replicas], validate_only: bool = False
    ) -> Rejection | None:
        topic = (name, existing + len(assignment), [(list(replicas),) for replicas in assignment])
        response = self._brokers.ask_controller(
            lambda: admin.CreatePartitionsRequest(
                topics=[topic], timeout_ms=self._timeout_ms, validate_only=validate_only
            ),
            again=False,
        )
        return _rejection(response.results[0], "Alter", name)

    def delete_topic(self, name: str) -> Rejection | None:
        response = self._brokers.ask_controller(
            lambda: admin.DeleteTopicsRequest(topic_names=[name], timeout_ms=self._timeout_ms, max_version=5),
            again=False,
        )
        return _rejection(response.responses[0], "Delete", name)

    def read_record(self, start: int) -> Log | None:
        return self._record.read(start)

    def append_record(self, messages: Sequence[tuple[bytes, bytes | None]]) -> int:
        return self._record.append(messages)

    def take_lease(self, create: bool = False) -> None:
        self._lease = self._lease or GroupLease(self._connection, create)

    def drop_lease(self) -> None:
        if self._lease:
            self._lease.drop()
        self._lease = None

    def lease(self) -> Lease:
        return self._lease.standing() if self._lease else Lease()

    def close(self) -> None:
        self.drop_lease()
        self._brokers.wire.close()

    def _loggers_of_controllers(self, resources: Collection[Resource]) -> list[Resource]:
        """A node that is also a broker answers as one or not at all, so that its silence keeps its meaning."""
        loggers = [r for r in resources if r.kind == "broker_logger" and int(r.name) not in self._brokers.addresses]
        if loggers:
            self._quorum.locate()
            self._controllers.greet(self._controllers.dedicated().intersection(int(r.name) for r in loggers))
        return [logger for logger in loggers if int(logger.name) in self._controllers.dedicated()]


def _by_topic(pairs: Iterable[tuple[str, Value]]) -> list[tuple[str, list[Value]]]:
    grouped: dict[str, list[Value]] = {}
    for topic, value in pairs:
        grouped.setdefault(topic, []).append(value)
    return list(grouped.items())


def _operations(bits: Collection[int] | None) -> frozenset[str] | None:
    return None if bits is None else frozenset(_OPERATIONS[bit] for bit in bits if bit in _OPERATIONS)


def _rejection(result: Any, operation: str, topic: str) -> Rejection | None:
    return codes.rejection(result.error_code, result.error_message, operation, topic) if result.error_code else None
