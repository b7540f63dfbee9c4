"""The output of `kcat -L`, as text or with `-J`."""

import re
from collections import Counter

from msgspec import Struct

from rackwise.formats.fragments import ALL_TOPICS, Fragment
from rackwise.formats.json_objects import JsonObject, converted
from rackwise.formats.tool_lines import IDS, Lines, broken_line, ids_in, miscounted, partition_facts, snapshot_of
from rackwise.model.errors import BadInput
from rackwise.model.snapshot import Id

_PARTITION = re.compile(
    rf"partition (\d{{1,10}}), leader (-?\d{{1,10}}), replicas: ({IDS}), isrs: ?({IDS})(?:, (\D.*))?"
)
_PART_OF_A_LISTING = re.compile(r'partition \d+, leader |topic "[^"]+" with \d+ partitions|\bbroker \d+ at \S+:\d')


def kcat_text(lines: Lines, name: str) -> Fragment | None:
    for n, (where, line) in enumerate(lines):
        if match := re.match(r"Metadata for (all topics|\S+)", line):
            return _listing(lines[n:], name, ALL_TOPICS if match[1] == "all topics" else match[1])
        if _PART_OF_A_LISTING.match(line) or _PARTITION.search(line):
            raise BadInput(f"{where}: the line that opens this output of kcat is missing. Save the whole output.")
    return None


def _listing(lines: Lines, name: str, covers: str) -> Fragment:
    brokers, partitions, topic = [], [], ""
    declared: dict[str, tuple[str, int]] = {}
    found: Counter[str] = Counter()
    unread: dict[str, str] = {}
    errors: dict[str, str] = {}
    for where, line in lines:
        if match := re.fullmatch(r"(\d{1,10}) (brokers|topics):", line):
            declared[match[2]] = where, int(match[1])
        elif match := re.match(r"broker (\d{1,10}) at (\S+):(\d{1,5})", line):
            brokers.append({"id": match[1], "host": match[2], "port": match[3], "alive": True})
            found["brokers"] += 1
        elif match := re.fullmatch(r'topic "(.+)" with (\d{1,10}) partitions: ?(.*)', line):
            topic, declared[f"partitions of {match[1]}"] = match[1], (where, int(match[2]))
            found["topics"] += 1
            if match[3] or not int(match[2]):
                unread[topic] = match[3]
        elif match := _PARTITION.fullmatch(line):
            partitions.append(partition_facts(topic, match[1], match[2], ids_in(match[3]), ids_in(match[4])))
            found[f"partitions of {topic}"] += 1
            if match[5]:
                errors.setdefault(match[5], where)
                if _hides_replicas(match[5]):
                    unread.setdefault(topic, match[5])
        elif line.startswith("partition ") or (partitions and re.fullmatch(r"[\d,]+", line)):
            raise broken_line(where, "kcat")
    if "topics" not in declared:
        raise broken_line(lines[-1][0], "kcat")
    for what, (where, count) in declared.items():
        if found[what] != count:
            raise miscounted(where, f"the number of {what} is", found[what], count)
    snapshot = snapshot_of(name, brokers=brokers, partitions=partitions, unknown=_warnings(errors))
    return Fragment(name, snapshot, lists_live_brokers=True, covers=covers, unread=unread)


def _hides_replicas(error: str) -> bool:
    """Whether a partition's error may mean that not all of it is listed. A missing leader shows by itself."""
    return "leader not available" not in error.lower()


def _warnings(errors: dict[str, str]) -> list[str]:
    """`errors` maps each error that kcat gave for a partition to where it first appears."""
    return [
        f"{where}: kcat says {error[:80]!r}, so the partition may have more replicas than it shows."
        for error, where in errors.items()
        if _hides_replicas(error)
    ]


class _Node(Struct):
    id: Id
    name: str = ""


class _Partition(Struct):
    partition: Id
    leader: int
    replicas: list[_Node]
    isrs: list[_Node]
    error: str | None = None


class _Topic(Struct):
    topic: str
    partitions: list[_Partition] = []
    error: str | None = None


class _Query(Struct):
    topic: str


class _Listing(Struct):
    brokers: list[_Node]
    topics: list[_Topic]
    query: _Query | None = None


def kcat_json(json_object: JsonObject, name: str) -> Fragment:
    kcat = converted(json_object.value, _Listing, json_object.where)
    places = ((node.id, *node.name.rpartition(":")) for node in kcat.brokers)
    listed = [(topic.topic, p) for topic in kcat.topics for p in topic.partitions]
    snapshot = snapshot_of(
        name,
        brokers=[{"id": b, "host": host or None, "port": port or None, "alive": True} for b, host, _, port in places],
        partitions=[
            partition_facts(topic, p.partition, p.leader, [n.id for n in p.replicas], [n.id for n in p.isrs])
            for topic, p in listed
        ],
        unknown=_warnings({p.error: f"{name}, {topic}-{p.partition}" for topic, p in listed[::-1] if p.error}),
    )
    unread = {topic: " ".join(p.error.split()) for topic, p in listed if p.error and _hides_replicas(p.error)}
    unread |= {
        topic.topic: " ".join((topic.error or "").split())
        for topic in kcat.topics
        if topic.error or not topic.partitions
    }
    covers = kcat.query.topic if kcat.query else None
    return Fragment(name, snapshot, lists_live_brokers=True, covers=covers, unread=unread)
