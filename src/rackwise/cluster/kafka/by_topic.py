"""The protocol's usual array of topics, each with entries of one size for some of its partitions.

A broker leads or holds only a partition or two of most topics, so topics are nearly as many as entries. Reading and
writing therefore pass the usual topic without a call.
"""

from collections.abc import Sequence
from itertools import pairwise, repeat
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from rackwise.cluster.kafka.replies import MORE, Reply
from rackwise.model.table import NONE, Ints


class Entries(NamedTuple):
    """In the order of the reply, topic after topic."""

    topics: list[bytes]  # as they came, since most are only looked up; none is without entries
    counts: list[int]
    starts: Ints
    number: Ints  # of the partition, with which every entry starts


def read_entries(reply: Reply, size: int) -> Entries:
    """`size` is that of an entry without its tags."""
    topics, counts, found = [], [], []
    total, data, flexible, at = reply.count(), reply.data, reply.flexible, reply.at
    for _ in range(total):
        length = data[at]  # of the name, plus one
        if flexible and length < MORE and 0 < (count := data[at + length]) < MORE:
            name, at, count = data[at + 1 : at + length], at + length + 1, count - 1
        else:
            reply.at = at
            name, count, at = (reply.string() or "").encode(), reply.count(), reply.at
        if count:
            topics.append(name)
            counts.append(count)
        while count:
            found.append(at)
            at, count = at + size, count - 1
            if flexible:
                at = reply.after_tags(at) if data[at] else at + 1
        if flexible:
            at = reply.after_tags(at) if data[at] else at + 1
    reply.at, starts = at, np.array(found, np.int64)
    return Entries(topics, counts, starts, reply.column(starts, ">i4"))


class Keys:
    """Partitions as rows, sorted as a table's are: `topic` is an index into `topics`."""

    def __init__(self, topics: Sequence[str], topic: Ints, number: Ints) -> None:
        self.topics, self.topic, self.number = topics, topic, number
        self.index = {name.encode(): n for n, name in enumerate(topics)}
        self._keys = topic << 32 | number
        self._written_names: dict[bool, list[bytes]] = {}

    def __len__(self) -> int:
        return len(self._keys)

    def find(self, topic: Ints, number: Ints) -> Ints:
        """The row of each partition, or NONE."""
        keys = topic << 32 | number
        rows = np.searchsorted(self._keys, keys)
        found = rows < len(self)
        found[found] = self._keys[rows[found]] == keys[found]
        return np.where(found, rows, NONE)

    def rows(self, entries: Entries) -> Ints:
        """The row of each entry, or NONE."""
        topics = np.fromiter(map(self.index.get, entries.topics, repeat(NONE)), np.int64, len(entries.topics))
        return self.find(np.repeat(topics, entries.counts), entries.number)

    def written(self, rows: Ints, entries: NDArray[Any], flexible: bool) -> bytes:
        """The array of topics for these rows, which are in order. Each has an entry, with its tags if it has any."""
        if flexible not in self._written_names:
            self._written_names[flexible] = [_written_name(name, flexible) for name in self.index]
        names, topic = self._written_names[flexible], self.topic[rows]
        data, size, tags = entries.tobytes(), entries.itemsize, no_tags(flexible)
        firsts = np.flatnonzero(np.diff(topic, prepend=NONE))
        counts = {n: _written_count(n, flexible) for n in set(np.diff(firsts, append=len(rows)).tolist())}
        parts = [
            names[n] + counts[end - first] + data[first * size : end * size] + tags
            for n, (first, end) in zip(topic[firsts].tolist(), pairwise([*firsts.tolist(), len(rows)]), strict=True)
        ]
        return _written_count(len(parts), flexible) + b"".join(parts)


def no_tags(flexible: bool) -> bytes:
    return b"\0" if flexible else b""


def _written_name(name: bytes, flexible: bool) -> bytes:
    return (_written_count(len(name), flexible) if flexible else len(name).to_bytes(2)) + name


def _written_count(count: int, flexible: bool) -> bytes:
    if not flexible:
        return count.to_bytes(4)
    found, rest = bytearray(), count + 1
    while rest >= MORE:
        found.append(rest % MORE + MORE)
        rest //= MORE
    return bytes([*found, rest])
