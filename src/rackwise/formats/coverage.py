"""How much of a cluster some files show together. What one file lacks, another may supply."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import chain

from msgspec import structs

from rackwise.formats.fragments import ALL_TOPICS, Fragment
from rackwise.model import words
from rackwise.model.record import RECORD_PARTITION, RECORD_TOPIC, hidden_record_note
from rackwise.model.snapshot import PartitionId, Snapshot

_ONE_TOPIC = re.compile(r".+ shows only topic (\S+)\.")  # as `_for_one_topic` words it, in a snapshot that was saved


def with_coverage(snapshot: Snapshot, fragments: Sequence[Fragment]) -> Snapshot:
    """The merged snapshot, with every sign that it is partial. A cut that no other file mends is an error."""
    shown = Counter(partition.topic for partition in snapshot.partitions)
    lacking = {topic.name for topic in snapshot.topics if (topic.partition_count or 0) > shown[topic.name]}
    for fragment in fragments:
        for topic in lacking.intersection(fragment.cut_short):
            raise fragment.cut_short[topic]
    signs = [
        *_stated(fragments),
        *_for_one_topic(fragments),
        *_only_moves(fragments),
        *_unread(fragments),
        *_unexplained(snapshot, fragments),
    ]
    topics = (t if t.name in lacking else structs.replace(t, partition_count=None) for t in snapshot.topics)
    unknown = dict.fromkeys([*snapshot.unknown, *_hidden_record(snapshot, fragments)])
    return structs.replace(snapshot, topics=tuple(topics), unknown=tuple(unknown), partial=tuple(dict.fromkeys(signs)))


def _hidden_record(snapshot: Snapshot, fragments: Sequence[Fragment]) -> Iterator[str]:
    """That the record's topic was not described makes no snapshot partial, but its brokers are not empty."""
    holders = {broker for fragment in fragments for broker in fragment.copies.get(RECORD_PARTITION, ())}
    holders |= {future.broker for fragment in fragments for future in fragment.futures.get(RECORD_PARTITION, ())}
    if holders and RECORD_PARTITION not in snapshot.partition:
        yield hidden_record_note(holders)


def _stated(fragments: Sequence[Fragment]) -> Iterator[str]:
    for sentence in (sentence for fragment in fragments for sentence in fragment.snapshot.partial):
        if not ((one := _ONE_TOPIC.fullmatch(sentence)) and any(_wider(each, one[1]) for each in fragments)):
            yield sentence


def _only_moves(fragments: Sequence[Fragment]) -> Iterator[str]:
    listing = [fragment for fragment in fragments if fragment.snapshot.partitions]
    if listing and all(fragment.of_moves for fragment in listing):
        yield "The output of `kafka-reassign-partitions --list` shows only the partitions that are moving."


def _for_one_topic(fragments: Sequence[Fragment]) -> Iterator[str]:
    for fragment in fragments:
        if (topic := fragment.covers) and topic != ALL_TOPICS and not any(_wider(each, topic) for each in fragments):
            yield f"{fragment.source} shows only topic {topic}."


def _wider(fragment: Fragment, topic: str) -> bool:
    """Whether it describes this topic among others, and so would pass for the whole cluster by itself."""
    if fragment.snapshot.partial:
        return False
    described = _described(fragment)
    return fragment.covers == ALL_TOPICS or (topic in described and len(described) > 1)


def _described(fragment: Fragment) -> set[str]:
    topics = {partition.topic for partition in fragment.snapshot.partitions if partition.isr is not None}
    return topics.difference(fragment.unread)


def _unread(fragments: Sequence[Fragment]) -> Iterator[str]:
    for fragment in (fragment for fragment in fragments if fragment.unread):
        if topics := sorted(set(fragment.unread).difference([RECORD_TOPIC], *map(_described, fragments))):
            why = f" ({fragment.unread[topics[0]][:80]})" if fragment.unread[topics[0]] else ""
            noun = "topic" if len(topics) == 1 else "topics"
            yield f"In {fragment.source}, {noun} {words.some(topics)} could not be read{why}."


def _unexplained(snapshot: Snapshot, fragments: Sequence[Fragment]) -> Iterator[str]:
    for fragment in fragments:
        held = chain(
            ((pid, broker) for pid, copies in fragment.copies.items() for broker in copies),
            ((pid, future.broker) for pid, futures in fragment.futures.items() for future in futures),
        )
        if strays := sorted({(pid, broker) for pid, broker in held if not _explained(snapshot, pid, broker)}):
            named = words.some([f"{pid} on broker {broker}" for pid, broker in strays[:3]], total=len(strays))
            yield f"The log dirs in {fragment.source} hold replicas that no partition explains: {named}."


def _explained(snapshot: Snapshot, pid: PartitionId, broker: int) -> bool:
    if pid not in snapshot.partition:
        return pid == RECORD_PARTITION
    return broker in snapshot.partition[pid].replicas
