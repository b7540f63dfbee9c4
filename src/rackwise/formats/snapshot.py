"""Snapshots, read from whatever an operator has and written as one JSON file."""

import re
from collections import Counter
from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any

import msgspec
from msgspec import UNSET, structs

from rackwise.formats.files import FilePath, as_text, name_of, read_bytes
from rackwise.model import words
from rackwise.model.admin import TOPIC_NAME
from rackwise.model.capacity import capacities
from rackwise.model.errors import BadInput
from rackwise.model.release import highest_level, release_of
from rackwise.model.snapshot import LARGEST_SIZE, MOST_BROKERS, Partition, Snapshot, Topic

if TYPE_CHECKING:
    from rackwise.formats.fragments import Fragment

VERSION = 1
MOST_BYTES = 2**60  # of all partitions together
# Older snapshots have this sentence in place of `answering`.
_DID_NOT_ANSWER = re.compile(r"The disks of broker (\d{1,10}) are unknown:")
_NOT_CURRENT = re.compile(r"Proposed partition reassignment|Successfully started reassignment of partitions\W*\Z")


class _File(Snapshot, frozen=True, kw_only=True):
    version: int = VERSION
    rackwise: Any = None  # only a plan has this key


def read_snapshot(*paths: FilePath, racks: Mapping[int, str] | None = None, min_isr: int | None = None) -> Snapshot:
    """Read and merge the files, each recognised by its content. `racks` and `min_isr` supply what they lack."""
    if not paths:
        raise BadInput("Name at least one file to read.")
    contents = [(name_of(path), _snapshot_or_text(path)) for path in dict.fromkeys(paths)]
    first_name, first = contents[0]
    if len(contents) == 1 and not racks and not min_isr and isinstance(first, Snapshot):
        return _with_capacities(_with_empty_topics_noted(_with_unlisted(first)), first_name)
    from rackwise.formats.coverage import with_coverage
    from rackwise.formats.failed_dirs import with_offline
    from rackwise.formats.fragments import Fragment, merged
    from rackwise.formats.rates import with_rates

    fragments: list[Fragment] = []
    for name, content in contents:
        fragments += [Fragment(name, content)] if isinstance(content, Snapshot) else _fragments(name, content)
    names = ", ".join(name for name, _ in contents)
    snapshot = with_coverage(with_offline(merged(fragments, racks or {}, min_isr), fragments), fragments)
    snapshot = with_rates(snapshot, fragments)
    snapshot = _with_capacities(_with_empty_topics_noted(_checked(snapshot, names)), names)
    if not snapshot.partitions and not any(isinstance(content, Snapshot) for _, content in contents):
        raise BadInput(
            f"{first_name} does not say where replicas are. Add the output of kafka-topics --describe as "
            "another --snapshot."
        )
    return snapshot


def encode_snapshot(snapshot: Snapshot) -> bytes:
    return b'{"version":%d,' % VERSION + msgspec.json.encode(snapshot)[1:] + b"\n"


def _snapshot_or_text(path: FilePath) -> Snapshot | str:
    """A snapshot saved as UTF-8 is parsed from its bytes, so that a large one is not held twice."""
    name, content = name_of(path), read_bytes(path)
    if snapshot := _well_formed(name, content):
        return snapshot
    text = as_text(content, name)
    return _well_formed(name, text) or text


def _well_formed(name: str, content: bytes | str) -> Snapshot | None:
    """The quick way, for a file that is a well-formed snapshot and nothing else."""
    try:
        return _from_file(msgspec.json.decode(content, type=_File), name)
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError):
        return None


def _from_file(file: _File, name: str) -> Snapshot:
    if file.version != VERSION:
        raise BadInput(f"{name} is of version {file.version}, and this rackwise reads version {VERSION}. Upgrade it.")
    snapshot = Snapshot(**{field: getattr(file, field) for field in Snapshot.__struct_fields__})
    if isinstance(file.rackwise, dict) and "moves" in file.rackwise:
        snapshot = structs.replace(snapshot, partial=(f"{name} is a plan, which lists only what is to change.",))
    if silent := {int(found[1]) for found in map(_DID_NOT_ANSWER.match, snapshot.unknown) if found}:
        snapshot = snapshot.with_down(silent)
    return _checked(snapshot, name)


def _fragments(name: str, text: str) -> Iterator["Fragment"]:
    """A fragment for each tool's output in the text, and one with warnings about what was not read."""
    from rackwise.formats.fragments import Fragment
    from rackwise.formats.json_objects import converted, json_objects
    from rackwise.formats.rates import from_rates
    from rackwise.formats.tool_json import from_json
    from rackwise.formats.tool_text import from_text, started_moves, unread_text

    found, unread, foreign = list(from_text(text, name)), list(unread_text(text, name)), []
    for json_object in json_objects(text, name):
        if _NOT_CURRENT.search(json_object.before):
            continue
        if fragment := from_json(json_object, name) or from_rates(json_object, name):
            found.append(fragment)
        elif "partitions" in json_object.value:
            found.append(Fragment(name, _from_file(converted(json_object.value, _File, name), name)))
        elif not {"brokers", "topics", "replicas", "quorum"}.isdisjoint(json_object.value):
            foreign.append(f"{json_object.where}: this JSON has no key partitions, and was not read.")
    if not found:
        what = (
            "is empty" if not text.strip() else "is not a snapshot, a reassignment file or the output of a Kafka tool"
        )
        raise BadInput(f"{name} {what}. Make one with `rackwise snapshot` or `kafka-topics --describe`.")
    for fragment in found:
        fragment.snapshot = _checked(fragment.snapshot, name)
    yield from found
    if unread or foreign:
        yield Fragment(
            name, Snapshot(partitions=(), unknown=(*unread, *foreign[:1]), partial=started_moves(text, name))
        )


def _with_unlisted(snapshot: Snapshot) -> Snapshot:
    """Add an entry for each broker and topic that only the partitions name."""
    table = snapshot.table
    unlisted = [b for b in table.broker_index if b not in snapshot.broker]
    brokers = tuple(map(snapshot.unlisted_broker, unlisted))
    topics = tuple(Topic(name) for name in table.topics if name not in snapshot.topic)
    if not brokers and not topics:
        return snapshot
    return _replace_keeping_table(snapshot, brokers=snapshot.brokers + brokers, topics=snapshot.topics + topics)


def _with_empty_topics_noted(snapshot: Snapshot) -> Snapshot:
    """Every topic has a partition, so a file that lists a topic without any is partial."""
    shown = snapshot.table.topic_index
    if not (empty := sorted(t.name for t in snapshot.topics if t.name not in shown and not t.partition_count)):
        return snapshot
    sign = f"No partition is shown of {'topic' if len(empty) == 1 else 'topics'} {words.some(empty)}."
    return _replace_keeping_table(snapshot, partial=tuple(dict.fromkeys((*snapshot.partial, sign))))


def _replace_keeping_table(snapshot: Snapshot, **fields: object) -> Snapshot:
    """Replace fields that the table does not depend on, and keep the table, which is slow to build."""
    changed = structs.replace(snapshot, **fields)
    vars(changed)["table"] = snapshot.table
    return changed


def _checked(snapshot: Snapshot, name: str) -> Snapshot:
    unusual = snapshot.table.unusual.values()
    for partition in unusual:
        if fault := _fault(partition):
            raise BadInput(f"{name}: in partition {partition.id}, {fault}. Correct it.")
    if any(partition.leader == -1 for partition in unusual):
        led = (structs.replace(p, leader=None) if p.leader == -1 else p for p in snapshot.partitions)
        snapshot = structs.replace(snapshot, partitions=tuple(led))
    if fault := _duplicate(snapshot):
        raise BadInput(f"{name}: {fault}. Keep one.")
    for node in (*snapshot.broker, *snapshot.controller):
        if (shown := release_of(highest_level(snapshot.supported(node)))) and shown != snapshot.release(node):
            raise BadInput(
                f"{name}: node {node} has the release {snapshot.release(node)}, but the features of {shown}. Remove "
                "one of the two keys."
            )
    table = snapshot.table
    if illegal := [topic for topic in {*table.topics, *snapshot.topic} if not re.fullmatch(TOPIC_NAME, topic)]:
        snapshot = _with_illegal_name_noted(
            snapshot, min(illegal, key=lambda topic: (topic.strip() == topic and topic.isprintable(), topic)), name
        )
    if len(table.brokers) > MOST_BROKERS or table.size.sum(dtype=float) * table.replicas.shape[1] > MOST_BYTES:
        raise BadInput(f"{name} is past the limits of {MOST_BROKERS:,} brokers and an exbibyte. Check its numbers.")
    return snapshot


def _with_capacities(snapshot: Snapshot, name: str) -> Snapshot:
    """Fill in a broker's total and free bytes from its log dirs, where only those are given."""
    if room := capacities({broker.id: broker.log_dirs for broker in snapshot.brokers if broker.total_bytes is None}):
        brokers = (
            structs.replace(b, total_bytes=room[b.id][0], free_bytes=room[b.id][1]) if b.id in room else b
            for b in snapshot.brokers
        )
        snapshot = _replace_keeping_table(snapshot, brokers=tuple(brokers))
    for broker in snapshot.brokers:
        if broker.total_bytes is not None and (broker.free_bytes or 0) > broker.total_bytes:
            raise BadInput(f"{name}: broker {broker.id} has more free_bytes than total_bytes. Correct it.")
    return snapshot


def _with_illegal_name_noted(snapshot: Snapshot, topic: str, name: str) -> Snapshot:
    """Refuse or warn of a topic name that Kafka does not allow: a lookalike would escape the real topic's rules."""
    if topic.strip() != topic or not topic.isprintable():
        raise BadInput(f"{name}: the topic name {topic!r} has blanks around it, or unseen characters. Correct it.")
    warning = f"{topic!r} is not a name that Kafka allows, so rules meant for that topic may miss it."
    return structs.replace(snapshot, unknown=tuple(dict.fromkeys((*snapshot.unknown, warning))))


def _fault(partition: Partition) -> str | None:
    replicas = set(partition.replicas)
    if partition.leader not in (UNSET, None, -1) and partition.leader not in replicas:
        return f"the leader, {partition.leader}, is not among the replicas"
    for field in ("isr", "adding", "removing", "offline"):
        if (listed := getattr(partition, field)) and len(replicas.intersection(listed)) < len(listed):
            return f"{field} names a broker twice, or one that is not among the replicas"
    for field in ("log_dirs", "sizes"):
        if (listed := getattr(partition, field)) and len(listed) != len(partition.replicas):
            return f"{field} does not have one entry for each replica"
    if partition.sizes and not all(size is None or 0 <= size <= LARGEST_SIZE for size in partition.sizes):
        return "sizes has a number that is below zero or past the limit of 32 PiB"
    if partition.moving and not (partition.target and partition.origin):
        return "every replica is being added, or every one removed"
    return None


def _duplicate(snapshot: Snapshot) -> str | None:
    import numpy as np

    table = snapshot.table
    voters = snapshot.quorum.voters if snapshot.quorum else ()
    named: dict[str, list[int | str]] = {
        "broker": [broker.id for broker in snapshot.brokers],
        "voter": [voter.id for voter in voters],
        "topic": [topic.name for topic in snapshot.topics],
        "finalized feature": [feature.name for feature in snapshot.finalized],
    }
    for noun, names in named.items():
        if len(set(names)) < len(names):
            return f"{noun} {Counter(names).most_common(1)[0][0]} is listed twice"
    for row in np.flatnonzero((np.diff(table.topic) == 0) & (np.diff(table.number) == 0))[:1].tolist():
        return f"partition {table.row(row).id} is listed twice"
    for n, column in enumerate(table.replicas.T):
        for earlier in table.replicas.T[:n]:
            for row in np.flatnonzero((column == earlier) & table.present[:, n])[:1].tolist():
                return f"partition {table.row(row).id} names a broker twice"
    return None
