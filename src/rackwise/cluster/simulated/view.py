"""The simulated state as a snapshot, shaped as the Kafka adapter shapes its own."""

from collections.abc import Mapping

from msgspec import UNSET, structs

from rackwise.cluster.simulated.state import Node, State
from rackwise.model.admin import Scope
from rackwise.model.record import RECORD_TOPIC, hidden_record_note
from rackwise.model.snapshot import ANY_DIR, Broker, FutureReplica, LogDir, Partition, PartitionId, Snapshot


def brokers(state: State, scope: Scope) -> tuple[Broker, ...]:
    """Before Kafka 4 a stopped broker is known only from the replicas that name it."""
    return tuple(
        _broker(state, node, node.broker, scope)
        for _, node in sorted(state.nodes.items())
        if node.broker and (node.listed or (state.version == "4.4" and node.registered) or state.hosted[node.id])
    )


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


def partitions(state: State, topic: Mapping[int, Partition], sizes: bool) -> list[Partition]:
    rows = [topic[number] for number in sorted(topic)]
    if not sizes:
        return [structs.replace(p, size=None) for p in rows]
    return [_measured(state, p) if state.several_dirs or _unequal(state, p) else p for p in rows]


def _unequal(state: State, partition: Partition) -> bool:
    """Whether it moves, or has a live replica that is out of sync."""
    isr = partition.isr or ()
    if len(isr) == len(partition.replicas):
        return partition.moving
    behind = (b for b in partition.replicas if b not in isr and b not in partition.offline)
    return partition.moving or any(state.nodes[b].phase == "up" for b in behind)


def _measured(state: State, partition: Partition) -> Partition:
    pid, nodes = partition.id, [state.nodes[b] for b in partition.replicas]
    sizes = log_dirs = None
    if partition.size is not None and _unequal(state, partition):
        sizes = tuple(round(state.held(pid, node.id)) if node.phase == "up" else None for node in nodes)
    if any(len(node.dirs) > 1 and node.phase == "up" for node in nodes):
        log_dirs = tuple(_log_dir(state, pid, node) for node in nodes)
    copying = [(node.id, node.future[pid]) for node in nodes if pid in node.future and node.phase == "up"]
    future = tuple(FutureReplica(b, each.path, round(each.held)) for b, each in sorted(copying, key=lambda c: c[0]))
    return structs.replace(partition, sizes=sizes, log_dirs=log_dirs, future=future)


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
