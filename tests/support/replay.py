"""Brokers on loopback that answer reads about one snapshot, in Kafka's protocol as kafka-python writes it.

Each reply is built once and then replayed, so a cluster too large to start here costs next to nothing to look at.
"""

import select
import socket
import socketserver
import struct
import threading
import uuid
from collections import defaultdict
from contextlib import contextmanager, suppress
from functools import cached_property

from kafka.protocol import admin, consumer, metadata

from rackwise.control.roll.proof import LOGGERS
from rackwise.model.snapshot import ANY_DIR, LogDir

UNKNOWN_TOPIC, TOPIC, INT = 3, 2, 3  # an error, a type of resource, and a type of config
OWN_VALUE, DEFAULT_VALUE = 1, 5  # sources of a config
RECORD_BYTES = 1000
CONTROLLER = 1
CALLS = {
    request.API_KEY: (name, request, response)
    for name, request, response in [
        ("versions", metadata.ApiVersionsRequest, metadata.ApiVersionsResponse),
        ("metadata", metadata.MetadataRequest, metadata.MetadataResponse),
        ("moves", admin.ListPartitionReassignmentsRequest, admin.ListPartitionReassignmentsResponse),
        ("configs", admin.DescribeConfigsRequest, admin.DescribeConfigsResponse),
        ("log_dirs", admin.DescribeLogDirsRequest, admin.DescribeLogDirsResponse),
        ("cluster", admin.DescribeClusterRequest, admin.DescribeClusterResponse),
        ("quorum", admin.DescribeQuorumRequest, admin.DescribeQuorumResponse),
        ("offsets", consumer.ListOffsetsRequest, consumer.ListOffsetsResponse),
        ("groups", admin.ListGroupsRequest, admin.ListGroupsResponse),
        ("commits", consumer.OffsetFetchRequest, consumer.OffsetFetchResponse),
    ]
}


def filled(container, fields):
    """One of kafka-python's messages, from plain dicts and lists."""
    given = dict(fields)
    for field in container.fields.values():
        if isinstance(given.get(field.name), list) and field.is_struct_array():
            given[field.name] = [filled(field.data_class, each) for each in given[field.name]]
    return container(**given)


class Replay:
    """`newest` limits the version of a call, by name. Every topic has one group, which has read it all."""

    def __init__(self, snapshot, newest=None):
        self.snapshot, self.newest = snapshot, newest or {}
        self.ports = {}
        self.asked = []  # the broker and the call, of each request
        self.deleted = set()  # topics that Metadata still lists, and that have no configs any more
        self.hanging_up = set()  # brokers
        self._replies = {}

    @property
    def bootstrap(self):
        return f"127.0.0.1:{self.ports[min(self.ports)]}"

    def reply(self, broker, message):
        key, version, correlation = struct.unpack_from(">hhi", message)
        name, request, response = CALLS[key]
        self.asked.append((broker, name))
        if broker in self.hanging_up:
            raise ConnectionError
        known = broker, key, version, message[8:]
        if known not in self._replies:
            built = filled(response, getattr(self, f"_{name}")(broker, request[version].decode(message, header=True)))
            built.API_VERSION = version
            built.with_header()
            self._replies[known] = built.encode(header=True)[4:]  # all but the correlation id
        return struct.pack(">ii", len(self._replies[known]) + 4, correlation) + self._replies[known]

    @cached_property
    def _by_topic(self):
        found = defaultdict(list)
        for partition in self.snapshot.partitions:
            found[partition.topic].append(partition)
        return found

    @cached_property
    def _by_broker(self):
        found = defaultdict(list)
        for partition in self.snapshot.partitions:
            for b in partition.replicas:
                found[b].append(partition)
        return found

    def _versions(self, broker, request):
        newest = {key: self.newest.get(name, call.max_version) for key, (name, call, _) in CALLS.items()}
        return {"api_keys": [{"api_key": key, "min_version": 0, "max_version": n} for key, n in newest.items()]}

    def _metadata(self, broker, request):
        def described(p):
            return {
                "partition_index": p.partition,
                "leader_id": -1 if p.leader is None else p.leader,
                "replica_nodes": list(p.replicas),
                "isr_nodes": list(p.isr),
                "offline_replicas": [b for b in p.replicas if b in p.offline or b not in self.ports],
            }

        def topic(name):
            if name not in self._by_topic:
                return {"error_code": UNKNOWN_TOPIC, "name": name, "partitions": []}
            given = self.snapshot.topic[name].id
            partitions = [described(p) for p in self._by_topic[name]]
            return {"name": name, "topic_id": uuid.UUID(given) if given else None, "partitions": partitions}

        names = self._by_topic if request.topics is None else [each.name for each in request.topics]
        return {
            "brokers": [{"node_id": b, **self._place(b)} for b in self.ports],
            "cluster_id": self.snapshot.cluster_id,
            "controller_id": min(self.ports),
            "topics": [topic(name) for name in names],
        }

    def _place(self, broker):
        return {"host": "127.0.0.1", "port": self.ports.get(broker, 1), "rack": self.snapshot.broker[broker].rack}

    def _cluster(self, broker, request):
        listed = [{"broker_id": b, "is_fenced": b not in self.ports, **self._place(b)} for b in self.snapshot.broker]
        return {"endpoint_type": 1, "cluster_id": self.snapshot.cluster_id, "brokers": listed}

    def _quorum(self, broker, request):
        voter = {"replica_id": CONTROLLER, "last_caught_up_timestamp": 1}
        state = {"leader_id": CONTROLLER, "current_voters": [voter], "observers": []}
        return {"topics": [{"topic_name": "__cluster_metadata", "partitions": [state]}], "nodes": []}

    def _moves(self, broker, request):
        def move(p):
            lists = {"replicas": p.replicas, "adding_replicas": p.adding, "removing_replicas": p.removing}
            return {"name": p.topic, "partitions": [{"partition_index": p.partition, **lists}]}

        return {"topics": [move(p) for p in self.snapshot.partitions if p.moving]}

    def _configs(self, broker, request):
        def result(kind, name, keys):
            found = {"resource_type": kind, "resource_name": name, "configs": []}
            values = {"process.roles": "broker,controller", "controller.quorum.fetch.timeout.ms": "2000"}
            values |= dict.fromkeys(LOGGERS, "INFO")
            if kind == TOPIC:
                if (topic := self.snapshot.topic.get(name)) is None or name in self.deleted:
                    return found | {"error_code": UNKNOWN_TOPIC}
                values = {
                    "min.insync.replicas": str(topic.min_isr),
                    "remote.storage.enable": str(topic.tiered).lower(),
                    "cleanup.policy": "compact" if topic.compacted else "delete",
                    "leader.replication.throttled.replicas": "",
                    "follower.replication.throttled.replicas": "",
                }
            return found | {"configs": [config(key, values[key]) for key in keys or values if key in values]}

        def config(key, value):
            source = OWN_VALUE if key == "min.insync.replicas" else DEFAULT_VALUE
            chain = [(value, source), (None, DEFAULT_VALUE)] if request.include_synonyms else []
            synonyms = [{"name": key, "value": each, "source": origin} for each, origin in chain]
            fields = {"read_only": True, "config_source": source, "config_type": INT, "documentation": None}
            return {"name": key, "value": value, "synonyms": synonyms, **fields}

        return {"results": [result(r.resource_type, r.resource_name, r.configuration_keys) for r in request.resources]}

    def _log_dirs(self, broker, request):
        given = self.snapshot.broker[broker]
        dirs = given.log_dirs or (LogDir("/data", given.total_bytes, given.free_bytes),)
        held = {each.path: defaultdict(list) for each in dirs}
        wanted = None if request.topics is None else {(t.topic, n) for t in request.topics for n in t.partitions}
        for p in self._by_broker[broker]:
            if wanted is None or p.id in wanted:
                size = p.sizes[p.replicas.index(broker)] if p.sizes else p.size
                if size is not None and broker not in p.offline:
                    path = dirs[0].path if p.log_dir(broker) == ANY_DIR else p.log_dir(broker)
                    held[path][p.topic].append({"partition_index": p.partition, "partition_size": size})
                for each in p.future:
                    if each.broker == broker:
                        copy = {"partition_index": p.partition, "partition_size": each.size, "is_future_key": True}
                        held[each.log_dir][p.topic].append(copy)
        return {
            "results": [
                {
                    "error_code": 56 if each.failed else 0,
                    "log_dir": each.path,
                    "topics": [{"name": name, "partitions": own} for name, own in held[each.path].items()],
                    "total_bytes": -1 if each.total_bytes is None else each.total_bytes,
                    "usable_bytes": -1 if each.free_bytes is None else each.free_bytes,
                    "is_cordoned": each.cordoned,
                }
                for each in dirs
            ]
        }

    def _offsets(self, broker, request):
        def offset(topic, asked):
            end = self.snapshot.partition[topic, asked.partition_index].size // RECORD_BYTES
            return {"partition_index": asked.partition_index, "offset": end if asked.timestamp == -1 else 0}

        return {
            "topics": [
                {"name": t.name, "partitions": [offset(t.name, p) for p in t.partitions]} for t in request.topics
            ]
        }

    def _groups(self, broker, request):
        own = list(self._by_topic)[sorted(self.ports).index(broker) :: len(self.ports)]
        return {"groups": [{"group_id": name, "protocol_type": "consumer", "group_state": "Stable"} for name in own]}

    def _commits(self, broker, request):
        def commits(name):
            ends = [
                {"partition_index": p.partition, "committed_offset": p.size // RECORD_BYTES, "metadata": ""}
                for p in self._by_topic[name]
            ]
            return {"group_id": name, "topics": [{"name": name, "partitions": ends}]}

        return {"groups": [commits(group.group_id) for group in request.groups]}


class _Server(socketserver.ThreadingTCPServer):
    daemon_threads = True


@contextmanager
def replaying(snapshot, newest=None):
    """A port for each broker that is alive. They cost one thread, and one more for each connection."""
    replay, servers = Replay(snapshot, newest), []

    class Handler(socketserver.StreamRequestHandler):
        def handle(self):
            with suppress(ConnectionError):
                while size := self.rfile.read(4):
                    self.wfile.write(replay.reply(self.server.broker, self.rfile.read(int.from_bytes(size))))

    for broker in snapshot.brokers:
        if broker.alive:
            servers.append(server := _Server(("127.0.0.1", 0), Handler))
            server.broker, replay.ports[broker.id] = broker.id, server.server_address[1]
    wake, woken = socket.socketpair()

    def accept():
        while woken not in (ready := select.select([woken, *servers], [], [])[0]):
            for server in ready:
                server.handle_request()

    (accepting := threading.Thread(target=accept)).start()
    try:
        yield replay
    finally:
        wake.close()
        accepting.join()
        woken.close()
        for server in servers:
            server.server_close()
