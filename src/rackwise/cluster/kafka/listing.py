"""A reply to Metadata, with its partitions as columns."""

from typing import NamedTuple

import numpy as np

from rackwise.cluster.kafka.replies import MORE, Reply
from rackwise.model.table import NONE, Ints

_NUMBER, _LEADER = 2, 6  # where they are in a partition's entry
_NO_ID = bytes(16)


class ListedBroker(NamedTuple):
    node_id: int
    host: str
    port: int
    rack: str | None


class ListedTopic(NamedTuple):
    name: str
    error_code: int
    uuid: bytes
    partitions: int  # how many

    @property
    def id(self) -> str | None:
        if self.uuid == _NO_ID:
            return None
        digits = self.uuid.hex()
        return f"{digits[:8]}-{digits[8:12]}-{digits[12:16]}-{digits[16:20]}-{digits[20:]}"


class Listing(NamedTuple):
    """Rows are in the order of the reply, topic after topic. Lists of brokers are filled up with NONE."""

    throttle_time_ms: int
    brokers: list[ListedBroker]
    cluster_id: str | None
    controller_id: int
    topics: list[ListedTopic]
    number: Ints
    leader: Ints
    replicas: Ints
    isr: Ints
    offline: Ints


def decode_listing(reply: Reply) -> Listing:
    throttle_time_ms = reply.number(">i", since=3)
    brokers = [_broker(reply) for _ in range(reply.count())]
    cluster_id = reply.string() if reply.version >= 2 else None
    controller_id = reply.number(">i", since=1, otherwise=NONE)
    entries: list[int] = []
    topics = [_topic(reply, entries) for _ in range(reply.count())]
    if 8 <= reply.version <= 10:
        reply.take(4)  # our rights on the cluster
    reply.number(">h", since=13)  # an error, with which no broker is listed
    reply.skip_tags()

    starts = np.array(entries, np.int64)
    replicas, ends = _lists(reply, starts + _before_lists(reply))
    isr, ends = _lists(reply, ends)
    offline = _lists(reply, ends)[0] if reply.version >= 5 else np.full((len(starts), 1), NONE, np.int32)
    number, leader = (reply.column(starts + field, ">i4") for field in (_NUMBER, _LEADER))
    return Listing(throttle_time_ms, brokers, cluster_id, controller_id, topics, number, leader, replicas, isr, offline)


def _broker(reply: Reply) -> ListedBroker:
    node_id, host, port = reply.number(">i"), reply.string() or "", reply.number(">i")
    rack = reply.string() if reply.version >= 1 else None
    reply.skip_tags()
    return ListedBroker(node_id, host, port, rack)


def _topic(reply: Reply, entries: list[int]) -> ListedTopic:
    error_code, name = reply.number(">h"), reply.string() or ""
    uuid = reply.take(16) if reply.version >= 10 else _NO_ID
    reply.take(1 if reply.version >= 1 else 0)  # whether it is internal
    _note_partitions(reply, count := reply.count(), entries)
    reply.take(4 if reply.version >= 8 else 0)  # our rights on it
    reply.skip_tags()
    return ListedTopic(name, error_code, uuid, count)


def _before_lists(reply: Reply) -> int:
    """The bytes of a partition's error, number, leader and leader epoch."""
    return 14 if reply.version >= 7 else 10


def _note_partitions(reply: Reply, count: int, entries: list[int]) -> None:
    """This is the loop that a look spends its time in, so the usual entry is passed without a call."""
    data, at, flexible, fixed, note = reply.data, reply.at, reply.flexible, _before_lists(reply), entries.append
    for _ in range(count):
        note(at)
        at += fixed
        # A list of n brokers is a byte that says n + 1, and 4 n more. None is longer than that of the replicas.
        if flexible and data[at] < MORE:
            end = at + 4 * data[at] - 3
            end += 4 * data[end] - 3
            end += 4 * data[end] - 3
            if not data[end]:  # no tags
                at = end + 1
                continue
        reply.at = at
        for _ in range(3 if reply.version >= 5 else 2):
            reply.take(4 * reply.count())
        reply.skip_tags()
        at = reply.at
    reply.at = at


def _lists(reply: Reply, starts: Ints) -> tuple[Ints, Ints]:
    """The lists of brokers that start at these positions, and the positions after them."""
    if reply.flexible:
        lengths, firsts = reply.column(starts, "u1"), starts + 1
        long = np.flatnonzero(lengths >= MORE)
        lengths[long] += (reply.column(firsts[long], "u1") - 1) * MORE
        firsts[long] += 1
        lengths -= 1
    else:
        lengths, firsts = reply.column(starts, ">i4"), starts + 4
    matrix = np.full((len(starts), int(lengths.max(initial=1))), NONE, np.int32)
    for slot, column in enumerate(matrix.T):
        rows = np.flatnonzero(lengths > slot)
        column[rows] = reply.column(firsts[rows] + 4 * slot, ">i4")
    return matrix, firsts + 4 * lengths
