"""What topicmappr needs to know of a cluster, from ZooKeeper or from the brokers."""

import logging
import re
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass, field
from typing import Any, TypeVar

import msgspec
from msgspec import Struct

from rackwise.formats.contexts import Context
from rackwise.formats.files import unzipped
from rackwise.model import words
from rackwise.model.admin import Scope
from rackwise.model.errors import BadInput, Unreachable
from rackwise.model.snapshot import PartitionId, Replicas, ReplicaSet
from rackwise.operations.source import Source
from rackwise.report.terminal import note
from rackwise.topicmappr.flags import Flags

Kind = TypeVar("Kind")
TIMEOUT_SECONDS = 10


@dataclass
class ClusterFacts:
    where: str = "ZooKeeper"  # what was asked, for messages
    assignment: dict[PartitionId, Replicas] = field(default_factory=dict)
    racks: dict[int, str | None] | None = None  # of the live brokers, if they were looked up
    free: dict[int, int] = field(default_factory=dict)  # bytes, by broker
    sizes: dict[PartitionId, int] = field(default_factory=dict)
    down: frozenset[int] = frozenset()
    failed: dict[PartitionId, Replicas] = field(default_factory=dict)  # the replicas on failed log dirs
    missing: tuple[str, ...] = ()  # why this is only part of the cluster


def look_up(flags: Flags) -> ClusterFacts:
    wanted = _matcher("" if flags.rebuild_map else flags.rebuild_topics)
    if flags.rebuild_map and not flags.use_meta:
        return ClusterFacts()
    facts = _from_brokers(flags, wanted) if flags.bootstrap_server else _from_zookeeper(flags, wanted)
    if not flags.use_meta:
        facts.racks = None
    if not flags.rebuild_map and not facts.assignment:
        raise BadInput(f"No topics found matching: {flags.rebuild_topics}")
    return facts


def _matcher(listed: str) -> Callable[[str], bool]:
    """An entry with a dot, or any character that no name has, is a regular expression, and is not anchored."""
    try:
        patterns = [re.compile(f"^{each}$" if re.fullmatch(r"[\w-]*", each) else each) for each in listed.split(",")]
    except (re.error, RecursionError, OverflowError):
        raise BadInput(f"Invalid topic regex in: {listed[:200]}") from None
    return lambda topic: any(pattern.search(topic) for pattern in patterns)


def _from_brokers(flags: Flags, wanted: Callable[[str], bool]) -> ClusterFacts:
    from rackwise.cluster.kafka import KafkaCluster

    connection = Context(bootstrap=flags.bootstrap_server, command_config=flags.command_config or None).connection()
    note(*connection.warnings)
    with closing(KafkaCluster(connection)) as cluster:
        snapshot = cluster.snapshot(Scope(sizes=flags.placement == "storage", quorum=False))
        snapshot = Source(connection).marked(cluster, snapshot)
    if snapshot.retired:
        retired = words.named("broker", snapshot.retired)
        note(f"The record has {retired} as retired. Leave that out of --brokers, or this map may use it again.")
    return ClusterFacts(
        where="the cluster",
        assignment={p.id: p.target for p in snapshot.partitions if wanted(p.topic)},
        racks={b.id: b.rack or None for b in snapshot.brokers if b.id not in snapshot.down},
        free={b.id: b.free_bytes for b in snapshot.brokers if b.free_bytes is not None},
        sizes={p.id: p.size for p in snapshot.partitions if p.size is not None},
        down=snapshot.down,
        failed={p.id: p.offline for p in snapshot.partitions if p.offline},
        missing=snapshot.missing,
    )


class _Topic(Struct):
    partitions: dict[int, ReplicaSet]
    removing_replicas: dict[int, Replicas] = {}


class _Broker(Struct):
    rack: str | None = None


class _Size(Struct, rename="pascal"):
    size: float


class _Free(Struct, rename="pascal"):
    storage_free: float


def _from_zookeeper(flags: Flags, wanted: Callable[[str], bool]) -> ClusterFacts:
    facts = ClusterFacts()
    kafka = f"/{flags.zk_prefix.strip('/')}".rstrip("/")
    metrics = f"/{flags.zk_metrics_prefix.strip('/')}".rstrip("/")
    with _zookeeper(flags.zk_addr) as client:

        def fetched(call: Callable[[str], Any], path: str) -> Any:
            from kazoo.exceptions import NoNodeError

            try:
                return call(path).get(timeout=TIMEOUT_SECONDS)
            except NoNodeError:
                raise BadInput(f"ZooKeeper has no {path}. Check -zk-prefix and -zk-metrics-prefix.") from None

        def read(path: str, kind: type[Kind]) -> Kind:
            try:
                return msgspec.json.decode(unzipped(fetched(client.get_async, path)[0] or b"", path), type=kind)
            except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
                raise BadInput(f"The znode {path} is not as expected: {error}.") from None

        ids = fetched(client.get_children_async, f"{kafka}/brokers/ids")
        facts.racks = {int(b): read(f"{kafka}/brokers/ids/{b}", _Broker).rack or None for b in ids}
        for name in filter(wanted, fetched(client.get_children_async, f"{kafka}/brokers/topics")):
            topic = read(f"{kafka}/brokers/topics/{name}", _Topic)
            for n, replicas in topic.partitions.items():
                facts.assignment[PartitionId(name, n)] = tuple(
                    b for b in replicas if b not in topic.removing_replicas.get(n, ())
                )
        if flags.placement == "storage":
            facts.free = {
                b: round(each.storage_free) for b, each in read(f"{metrics}/brokermetrics", dict[int, _Free]).items()
            }
            sizes = read(f"{metrics}/partitionmeta", dict[str, dict[int, _Size]])
            facts.sizes = {PartitionId(name, n): round(each.size) for name in sizes for n, each in sizes[name].items()}
    return facts


@contextmanager
def _zookeeper(address: str) -> Iterator[Any]:
    try:
        from kazoo.client import KazooClient
        from kazoo.exceptions import KazooException
        from kazoo.handlers.threading import KazooTimeoutError
    except ImportError:
        raise BadInput("Reading ZooKeeper needs an extra: pip install 'rackwise[zookeeper]'") from None
    logging.getLogger("kazoo").addHandler(logging.NullHandler())
    try:
        client = KazooClient(address, timeout=TIMEOUT_SECONDS, read_only=True)
    except ValueError:
        raise BadInput("-zk-addr must be HOST:PORT, with commas between several.") from None
    try:
        client.start(TIMEOUT_SECONDS / 2)
        yield client
    except (KazooException, KazooTimeoutError) as error:
        advice = "For a KRaft cluster, give -bootstrap-server."
        raise Unreachable(f"Error connecting to ZooKeeper at {address} ({type(error).__name__}). {advice}") from None
    finally:
        client.stop()
        client.close()
