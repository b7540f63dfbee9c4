"""Where each log starts and ends, and what it held at a time. Only leaders tell, and no record is fetched."""

import struct
from collections.abc import Iterator, Mapping
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from kafka.protocol.consumer import ListOffsetsRequest

from rackwise.cluster.acls import lacking
from rackwise.cluster.interface import Clock
from rackwise.cluster.kafka import codes
from rackwise.cluster.kafka.brokers import Brokers
from rackwise.cluster.kafka.by_topic import Entries, Keys, no_tags, read_entries
from rackwise.cluster.kafka.dir_listing import dirs_request
from rackwise.cluster.kafka.replies import Decoded, Reply
from rackwise.model.errors import Denied, RackwiseError, Unreachable, Unsupported
from rackwise.model.offsets import Logs, LogState, Stamp
from rackwise.model.snapshot import PartitionId, Snapshot
from rackwise.model.table import NONE, Bools, Ints

_LATEST, _EARLIEST, _EARLIEST_LOCAL = -1, -2, -4
_OLDEST_VERSION, _OLDEST_WITH_LOCAL, _OLDEST_WITH_TIMEOUT = 4, 8, 10
_CONSUMER, _ANY_EPOCH = -1, -1
_UNCOMMITTED = 0  # an open transaction's records have been written too
_ASKED = [("number", ">i4"), ("epoch", ">i4"), ("when", ">i8")]  # an entry of the request
_ERROR, _TIME, _OFFSET, _END = 4, 6, 14, 26  # where they are in an entry of the reply
# A search by time reads a little of each log from disk, or from remote storage, while it holds a request thread.
_SEARCHES_AT_ONCE, _TIERED_SEARCHES_AT_ONCE = 500, 10

Led = Mapping[int, Ints]  # rows of the snapshot's table, by leader


class _Found(NamedTuple):
    """For each row."""

    told: Bools
    offset: Ints
    milliseconds: Ints


def read_logs(brokers: Brokers, snapshot: Snapshot, clock: Clock) -> Logs:
    """Four requests to each leader, and a fifth if it has tiered topics.

    Starts are read on both sides of the sizes, since a size says nothing if a segment was deleted in between.
    """
    leaders = _Leaders(brokers, snapshot)
    before = leaders.offsets(leaders.led, _EARLIEST_LOCAL)
    while True:  # ends and sizes must be of one moment, so after a wait for some broker they are read again
        answering, at = len(leaders.led), clock.now()
        ends, sizes = leaders.offsets(leaders.led, _LATEST), leaders.sizes()
        if len(leaders.led) == answering:
            break
    local = leaders.offsets(leaders.led, _EARLIEST_LOCAL)
    remote = leaders.offsets(leaders.only(tiered=True), _EARLIEST)
    starts, leader = np.where(remote.told, remote.offset, local.offset), snapshot.table.leader_id
    sizes[~before.told | (before.offset != local.offset)] = NONE
    rows = np.flatnonzero(ends.told & local.told & np.isin(leader, list(leaders.led)))
    known = [None if size == NONE else size for size in sizes[rows].tolist()]
    states = map(LogState, *(column[rows].tolist() for column in (leader, starts, local.offset, ends.offset)), known)
    return Logs(at, dict(zip(snapshot.table.partition_ids(rows), states, strict=True)))


def first_records(brokers: Brokers, snapshot: Snapshot, since: float) -> dict[PartitionId, Stamp | None]:
    leaders, firsts = _Leaders(brokers, snapshot), {}
    for tiered, at_once in ((False, _SEARCHES_AT_ONCE), (True, _TIERED_SEARCHES_AT_ONCE)):
        for batch in _batches(leaders.only(tiered), at_once):
            found = leaders.offsets(batch, max(0, round(since * 1000)))
            rows = np.flatnonzero(found.told)
            places = zip(found.offset[rows].tolist(), found.milliseconds[rows].tolist(), strict=True)
            for pid, (offset, ms) in zip(snapshot.table.partition_ids(rows), places, strict=True):
                firsts[pid] = Stamp(offset, ms / 1000) if offset >= 0 else None
    return firsts


def _batches(led: Led, size: int) -> Iterator[Led]:
    for first in range(0, max(map(len, led.values()), default=0), size):
        yield {leader: rows[first : first + size] for leader, rows in led.items()}


class _Leaders:
    """Asks all leaders at once. One that fails to answer is dropped from `led`, and so is waited for only once."""

    def __init__(self, brokers: Brokers, snapshot: Snapshot) -> None:
        brokers.metadata(())
        table, tiered = snapshot.table, {topic.name for topic in snapshot.topics if topic.tiered}
        self._brokers, self._keys = brokers, Keys(table.topics, table.topic, table.number)
        self._tiered: Bools = np.array([name in tiered for name in table.topics], np.bool_)[table.topic]
        leaders = set(np.unique(table.leader_id).tolist()) - snapshot.down - {NONE}
        self.led: dict[int, Ints] = {b: np.flatnonzero(table.leader_id == b) for b in sorted(leaders)}

    def only(self, tiered: bool) -> Led:
        return {b: rows[self._tiered[rows] == tiered] for b, rows in self.led.items()}

    def offsets(self, asked: Led, when: int) -> _Found:
        """`when` is a time in milliseconds, or one of Kafka's codes for a place."""
        keys, denied = self._keys, set()
        requests = {b: self._request(rows, when) for b, rows in asked.items() if len(rows) and b in self.led}
        found = _Found(np.zeros(len(keys), np.bool_), np.zeros(len(keys), np.int64), np.zeros(len(keys), np.int64))
        for answer in self._ask(requests).values():
            rows = keys.rows(answer.entries)
            good = (rows != NONE) & (answer.error_code == 0)
            found.told[rows[good]] = True
            found.offset[rows[good]], found.milliseconds[rows[good]] = answer.offset[good], answer.milliseconds[good]
            denied.update(keys.topic[rows[(rows != NONE) & (answer.error_code == codes.TOPIC_DENIED)]].tolist())
        if denied:
            raise Denied(f"Cannot read offsets: {lacking('Describe', [keys.topics[n] for n in denied])}.")
        return found

    def sizes(self) -> Ints:
        """For each row, or NONE. There are none where the cluster does not describe log dirs."""
        sizes = np.full(len(self._keys), NONE, np.int64)
        try:
            answers = self._ask({b: dirs_request(self._keys, rows) for b, rows in self.led.items()})
        except Unsupported:
            return sizes
        for b, answer in answers.items():
            for listed in answer.dirs:
                rows = self._keys.rows(listed.entries)
                current = np.isin(rows, self.led[b]) & ~listed.future
                sizes[rows[current]] = listed.size[current]
        return sizes

    def _request(self, rows: Ints, when: int) -> Decoded:
        oldest = _OLDEST_WITH_LOCAL if self._tiered[rows].any() else _OLDEST_VERSION
        return Decoded(ListOffsetsRequest(min_version=oldest), _decode, partial(self._body, rows, when))

    def _body(self, rows: Ints, when: int, version: int, flexible: bool) -> bytes:
        entries = np.zeros(len(rows), [*_ASKED, ("tags", "u1")] if flexible else _ASKED)
        entries["number"], entries["epoch"] = self._keys.number[rows], _ANY_EPOCH
        entries["when"] = np.where(self._tiered[rows], when, _EARLIEST if when == _EARLIEST_LOCAL else when)
        body = struct.pack(">ib", _CONSUMER, _UNCOMMITTED) + self._keys.written(rows, entries, flexible)
        if version >= _OLDEST_WITH_TIMEOUT:
            body += int(self._brokers.wire.request_seconds * 900).to_bytes(4)  # so the broker gives up before we do
        return body + no_tags(flexible)

    def _ask(self, requests: Mapping[int, Any]) -> dict[int, Any]:
        responses = {}
        for b, response in self._brokers.ask_each(requests).items():
            if isinstance(response, Unreachable):
                del self.led[b]
            elif isinstance(response, RackwiseError):
                raise response
            else:
                responses[b] = response
        return responses


class _Answer(NamedTuple):
    throttle_time_ms: int
    entries: Entries
    error_code: Ints
    milliseconds: Ints
    offset: Ints


def _decode(reply: Reply) -> _Answer:
    throttle_time_ms, entries = reply.number(">i"), read_entries(reply, _END)
    reply.skip_tags()
    fields = (_ERROR, ">i2"), (_TIME, ">i8"), (_OFFSET, ">i8")
    return _Answer(throttle_time_ms, entries, *(reply.column(entries.starts + at, form) for at, form in fields))
