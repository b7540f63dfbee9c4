"""The JSON that `kcat -L -J` and `kafka-log-dirs` print."""

import re

from msgspec import Struct

from rackwise.formats.documents import Document, converted
from rackwise.formats.fragments import Fragment
from rackwise.model.errors import BadInput
from rackwise.model.snapshot import Broker, Id, LogDir, PartitionId, Size, Snapshot


def from_json(document: Document, name: str) -> Fragment | None:
    """None for JSON that is no tool's."""
    value = document.value
    if "originating_broker" in value:
        return Fragment(name, converted(_kcat_json(converted(value, _Kcat, document.where)), Snapshot, name), True)
    brokers = value.get("brokers")
    if isinstance(brokers, list) and brokers and isinstance(brokers[0], dict) and "logDirs" in brokers[0]:
        return _log_dirs(converted(brokers, list[_BrokerDirs], document.where), name)
    return None


class _KcatNode(Struct):
    id: Id
    name: str = ""


class _KcatPartition(Struct):
    partition: Id
    leader: int
    replicas: list[_KcatNode]
    isrs: list[_KcatNode]


class _KcatTopic(Struct):
    topic: str
    partitions: list[_KcatPartition]


class _Kcat(Struct):
    brokers: list[_KcatNode]
    topics: list[_KcatTopic]


def _kcat_json(kcat: _Kcat) -> dict[str, object]:
    places = ((node.id, *node.name.rpartition(":")) for node in kcat.brokers)
    return {
        "brokers": [
            {"id": b, "host": host or None, "port": port or None, "alive": True} for b, host, _, port in places
        ],
        "partitions": [
            {
                "topic": topic.topic,
                "partition": p.partition,
                "leader": None if p.leader < 0 else p.leader,
                "replicas": [n.id for n in p.replicas],
                "isr": [n.id for n in p.isrs],
            }
            for topic in kcat.topics
            for p in topic.partitions
        ],
    }


class _Copy(Struct, rename="camel"):
    partition: str
    size: Size
    is_future: bool = False


class _Dir(Struct, rename="camel"):
    log_dir: str
    partitions: list[_Copy] = []
    error: str | None = None
    total_bytes: int = -1
    usable_bytes: int = -1


class _BrokerDirs(Struct, rename="camel"):
    broker: Id
    log_dirs: list[_Dir]


def _log_dirs(listed: list[_BrokerDirs], name: str) -> Fragment:
    copies: dict[PartitionId, dict[int, tuple[int, str]]] = {}
    brokers = []
    for each in listed:
        dirs = []
        for one in each.log_dirs:
            total, free = (n if 0 <= n < 2**63 else None for n in (one.total_bytes, one.usable_bytes))
            dirs.append(LogDir(one.log_dir, total, free, one.error is not None))
            for copy in (copy for copy in one.partitions if not copy.is_future):
                if not (match := re.fullmatch(r"(.+)-(\d{1,10})", copy.partition)):
                    raise BadInput(f"{name}: {copy.partition[:80]!r} is not a partition's name. Save the output again.")
                copies.setdefault(PartitionId(match[1], int(match[2])), {})[each.broker] = copy.size, one.log_dir
        brokers.append(Broker(each.broker, alive=True, log_dirs=tuple(dirs)))
    return Fragment(name, Snapshot(brokers=tuple(brokers), partitions=()), copies=copies)
