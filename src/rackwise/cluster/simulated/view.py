"""The simulated state as a snapshot, shaped as the Kafka adapter shapes its own.

A run looks thousands of times, and little changes between two looks. So what was shown of each broker and topic is
kept until it changes, and only the partitions whose replicas differ in size are measured at every look.
"""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from itertools import chain
from typing import NamedTuple

from msgspec import UNSET, structs

from rackwise.cluster.simulated.columns import KeptColumns
from rackwise.cluster.simulated.state import Node, State
from rackwise.model.admin import Scope
from rackwise.model.record import RECORD_TOPIC, hidden_record_note
from rackwise.model.snapshot import ANY_DIR, Broker, FutureReplica, LogDir, Partition, PartitionId, Snapshot

MANY = 1000  # partitions, from which it pays to keep their columns too


class _Rows:
    """A topic's partitions in order, with sizes or without."""

    def __init__(self, state: State, topic: Mapping[int, Partition], sizes: bool) -> None:
        self._state, self.source, self._sizes = state, topic, sizes
        self.index = {number: n for n, number in enumerate(sorted(topic))}
        self.rows = list(topic.values())
        self.changing: dict[int, PartitionId] = {}  # by index, those that must be measured at each look
        self._shown: tuple[Partition, ...] | None = None
        for partition in topic.values():
            self.put(partition)

    def shown(self, between_dirs: Iterable[PartitionId]) -> tuple[Partition, ...]:
        """It is the very same tuple for as long as nothing in it changes."""
        if changing := self.changing | {self.index[pid.partition]: pid for pid in between_dirs}:
            rows = self.rows.copy()
            for n, pid in changing.items():
                rows[n] = _measured(self._state, pid, rows[n])
            return tuple(rows)
        if self._shown is None:
            self._shown = tuple(self.rows)
        return self._shown

    def put(self, partition: Partition) -> None:
        n, self._shown = self.index[partition.partition], None
        if not self._sizes:
            self.rows[n] = structs.replace(partition, size=None)
            return
        several = self._state.several_dirs
        self.rows[n] = structs.replace(partition, log_dirs=_log_dirs(self._state, partition)) if several else partition
        if partition.moving or len(partition.isr or ()) != len(partition.replicas):
            self.changing[n] = partition.id
        else:
            self.changing.pop(n, None)


class _Shown(NamedTuple):
    """A broker, and the facts that it was made from."""

    broker: Broker
    standing: tuple[object, ...]
    dirs: dict[str, LogDir]
    written: dict[str, float]


class View:
    def __init__(self, state: State) -> None:
        self._state = state
        self._brokers: dict[int, _Shown] = {}
        self._topics: dict[str, dict[bool, _Rows]] = defaultdict(dict)  # with sizes, and without
        self._whole = {True: KeptColumns(), False: KeptColumns()}  # the same
        self._showing_dirs: list[tuple[bool, int]] = []  # for each node: whether it is up, and its count of log dirs

    def brokers(self, scope: Scope) -> tuple[Broker, ...]:
        """Before Kafka 4 a stopped broker is known only from the replicas that name it."""
        state, found = self._state, []
        for b in sorted(state.nodes):
            node = state.nodes[b]
            if node.broker and (node.listed or (state.version == "4.4" and node.registered) or state.hosted[b]):
                standing = scope.sizes, scope.metadata_logs, node.phase, node.listed, node.registered, node.broker
                last = self._brokers.get(b)
                if last is None or last[1:] != (standing, node.dirs, node.written):
                    broker = _broker(state, node, node.broker, scope)
                    last = self._brokers[b] = _Shown(broker, standing, dict(node.dirs), dict(node.written))
                found.append(last.broker)
        return tuple(found)

    def partitions(
        self, topics: Iterable[str], scope: Scope, stale: Mapping[PartitionId, Partition]
    ) -> tuple[Partition, ...]:
        """`stale` are shown in place of what is true, by a read that lags."""
        self._catch_up()
        state, sizes = self._state, scope.sizes
        afresh: dict[str, dict[int, Partition]] = defaultdict(dict)
        for pid, old in stale.items():
            if state.find(pid):
                afresh[pid.topic][pid.partition] = old
        between_dirs: dict[str, list[PartitionId]] = defaultdict(list)
        for node in state.nodes.values() if state.several_dirs and sizes else ():
            for pid in node.future:
                between_dirs[pid.topic].append(pid)
        found = []
        for name in topics:
            if name in afresh:
                kept = _Rows(state, state.partitions[name] | afresh[name], sizes)
            elif (known := self._topics[name].get(sizes)) is not None:
                kept = known
            else:
                kept = self._topics[name][sizes] = _Rows(state, state.partitions[name], sizes)
            found.append(kept.shown(between_dirs.get(name, ())))
        if scope.topics is not None or sum(map(len, found)) < MANY:
            return tuple(chain.from_iterable(found))
        return self._whole[sizes].tabulated(found)

    def _catch_up(self) -> None:
        state = self._state
        while state.altered:
            name, numbers = state.altered.popitem()
            forms = self._topics.get(name, {})
            for sizes, kept in list(forms.items()):
                if kept.source is state.partitions.get(name) and len(kept.source) == len(kept.rows):
                    for number in numbers:
                        kept.put(kept.source[number])
                else:  # the topic has grown, or was deleted
                    del forms[sizes]
            if not forms:
                self._topics.pop(name, None)
        if state.several_dirs:
            showing = [(node.phase == "up", len(node.dirs)) for node in state.nodes.values()]
            if showing != self._showing_dirs:
                self._showing_dirs = showing
                self._topics.clear()


def _broker(state: State, node: Node, given: Broker, scope: Scope) -> Broker:
    sizes = scope.sizes
    if not node.listed and (state.version != "4.4" or not node.registered):
        return Broker(node.id, UNSET, alive=False)
    if not sizes or node.phase != "up":
        answering = False if sizes and node.listed else None  # only a question about log dirs goes to every broker
        return Broker(node.id, given.rack, node.listed, host=given.host, port=given.port, answering=answering)
    dirs = tuple(
        LogDir(path, failed=True, cordoned=log_dir.cordoned)
        if log_dir.failed
        else structs.replace(log_dir, free_bytes=_less(log_dir.free_bytes, node.grown(path)))
        for path, log_dir in node.dirs.items()
    )
    free = _less(given.free_bytes, sum(node.written.values()))
    found = Broker(node.id, given.rack, True, given.total_bytes, free, given.host, given.port, node.cordoned, dirs)
    return structs.replace(found, metadata_log_dir=given.metadata_log_dir) if scope.metadata_logs else found


def _less(free: int | None, written: float) -> int | None:
    return None if free is None else max(0, free - round(written))


def _unequal(state: State, partition: Partition) -> bool:
    """Whether it moves, or has a live replica that is out of sync."""
    if partition.adding or partition.removing:
        return True
    isr = partition.isr or ()
    behind = (b for b in partition.replicas if b not in isr and b not in partition.offline)
    return len(isr) != len(partition.replicas) and any(state.nodes[b].phase == "up" for b in behind)


def _measured(state: State, pid: PartitionId, partition: Partition) -> Partition:
    """With how far its copies have come."""
    nodes = state.nodes
    if partition.size is not None and _unequal(state, partition):
        whole, behind = state[pid].size or 0, state.behind
        sizes = [round(behind.get((pid, b), whole)) if nodes[b].phase == "up" else None for b in partition.replicas]
        partition = structs.replace(partition, sizes=tuple(sizes))
    if not state.several_dirs:
        return partition
    copying = [(b, nodes[b].future.get(pid)) for b in sorted(partition.replicas) if nodes[b].phase == "up"]
    future = tuple(FutureReplica(b, each.path, round(each.held)) for b, each in copying if each)
    return structs.replace(partition, future=future)


def _log_dirs(state: State, partition: Partition) -> tuple[str, ...] | None:
    pid, nodes = partition.id, [state.nodes[b] for b in partition.replicas]
    if any(len(node.dirs) > 1 and node.phase == "up" for node in nodes):
        return tuple(_log_dir(state, pid, node) for node in nodes)
    return None


def _log_dir(state: State, pid: PartitionId, node: Node) -> str:
    """What the snapshot did not tell stays unknown."""
    known = len(node.dirs) == 1 or (pid, node.id) in state.placed
    listed = known and node.phase == "up" and node.id not in state[pid].offline
    return state.log_dir(pid, node.id) if listed else ANY_DIR


def without_record(whole: Snapshot, log_dirs_listed: bool) -> Snapshot:
    """For credentials that may not describe the record's topic."""
    silent = {broker.id for broker in whole.brokers if not broker.alive or broker.answering is False}
    holders = {
        b for p in whole.partitions if p.topic == RECORD_TOPIC for b in p.replicas if b not in p.offline
    } - silent
    return structs.replace(
        whole,
        topics=tuple(topic for topic in whole.topics if topic.name != RECORD_TOPIC),
        partitions=tuple(partition for partition in whole.partitions if partition.topic != RECORD_TOPIC),
        unknown=(*whole.unknown, hidden_record_note(holders)) if holders and log_dirs_listed else whole.unknown,
    )


def without_record_configs(whole: Snapshot) -> Snapshot:
    topics = (structs.replace(topic, min_isr=None) if topic.name == RECORD_TOPIC else topic for topic in whole.topics)
    return structs.replace(whole, topics=tuple(topics))
