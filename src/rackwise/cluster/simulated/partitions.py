"""The controller's rules for one partition: who is in sync, who leads, and when a move is done."""

from rackwise.cluster.simulated.state import State
from rackwise.model.admin import Cause, Rejection
from rackwise.model.snapshot import Partition, PartitionId, Replicas

NO_SUCH_PARTITION = Rejection(Cause.MISSING, "no such topic or partition")


def illegal(state: State, replicas: Replicas) -> Rejection | None:
    """Why Kafka would not take this replica list."""
    if not replicas or len(set(replicas)) < len(replicas):
        return Rejection(Cause.INVALID, "the replica list is empty or names a broker twice")
    for b in replicas:
        node = state.nodes.get(b)
        if node is None or node.broker is None:
            return Rejection(Cause.INVALID, f"broker {b} is not registered")
        if node.cordoned:
            return Rejection(Cause.INVALID, f"broker {b} has all its log directories cordoned")
    return None


def reassign(state: State, pid: PartitionId, target: Replicas) -> Rejection | None:
    if (partition := state.find(pid)) is None:
        return NO_SUCH_PARTITION
    if rejection := illegal(state, target):
        return rejection
    new = [b for b in target if b not in partition.replicas]
    if state.zookeeper and (dead := [b for b in new if not state.nodes[b].listed]):
        return Rejection(Cause.INVALID, f"broker {dead[0]} is not alive")
    for b in new:
        state.add_replica(pid, b)
        state.behind[pid, b] = 0
        state.copying[pid, b] = None
    removing = tuple(sorted(b for b in partition.replicas if b not in target))
    adding = tuple(sorted(b for b in target if b not in partition.origin))
    state.update(pid, replicas=tuple(target) + removing, adding=adding, removing=removing)
    _finish_if_ready(state, pid)
    return None


def cancel(state: State, pid: PartitionId) -> Rejection | None:
    if (partition := state.find(pid)) is None:
        return NO_SUCH_PARTITION
    if not partition.moving:
        return Rejection(Cause.NOT_MOVING, "no reassignment is in progress")
    if partition.isr and not any(b in partition.isr for b in partition.origin):
        return Rejection(Cause.INVALID, "cancelling would need an unclean leader election")
    _settle_on(state, partition, partition.origin)
    return None


def elect(state: State, pid: PartitionId) -> Rejection | None:
    if (partition := state.find(pid)) is None:
        return NO_SUCH_PARTITION
    preferred = partition.replicas[0]
    if partition.leader == preferred:
        return None
    if preferred not in (partition.isr or ()) or not state.nodes[preferred].listed:
        return Rejection(Cause.UNAVAILABLE, "the preferred leader is not available")
    state.update(pid, leader=preferred)
    return None


def leave_isr(state: State, pid: PartitionId, broker: int) -> None:
    partition = state[pid]
    if broker not in (partition.isr or ()):
        return
    state.behind.setdefault((pid, broker), partition.size or 0)
    isr = tuple(b for b in partition.isr or () if b != broker)
    if not isr:
        state.last_in_sync[pid] = broker
        # Before eligible leader replicas, the last member stayed in the list, dead or alive.
        state.update(pid, isr=() if state.version == "4.4" else (broker,), leader=None)
    else:
        state.update(pid, isr=isr, leader=_leader(state, partition, partition.replicas, isr))


def join_isr(state: State, pid: PartitionId, broker: int) -> None:
    partition = state[pid]
    state.write(pid, broker, (partition.size or 0) - state.held(pid, broker))
    state.behind.pop((pid, broker), None)
    state.copying.pop((pid, broker), None)
    if partition.leader is None:
        state.last_in_sync.pop(pid, None)
        state.update(pid, isr=(broker,), leader=broker)
    elif broker not in (partition.isr or ()):
        state.update(pid, isr=(*(partition.isr or ()), broker))
    _finish_if_ready(state, pid)


def _finish_if_ready(state: State, pid: PartitionId) -> None:
    partition = state[pid]
    if not partition.moving or partition.leader is None:
        return
    isr, target = set(partition.isr or ()), partition.target
    shrinks = len(partition.removing) > len(partition.adding)
    waits_for_all = state.version == "3.9" or (state.version == "4.4" and shrinks)
    if isr.issuperset(target if waits_for_all else partition.adding) and not isr.isdisjoint(target):
        _settle_on(state, partition, target)


def _settle_on(state: State, partition: Partition, replicas: Replicas) -> None:
    for b in partition.replicas:
        if b not in replicas:
            state.drop_replica(partition.id, b)
    isr = tuple(b for b in partition.isr or () if b in replicas)
    offline = tuple(b for b in partition.offline if b in replicas)
    leader = _leader(state, partition, replicas, isr)
    state.update(partition.id, replicas=replicas, isr=isr, leader=leader, adding=(), removing=(), offline=offline)


def _leader(state: State, partition: Partition, replicas: Replicas, isr: Replicas) -> int | None:
    if isinstance(partition.leader, int) and partition.leader in isr:
        return partition.leader
    return next((b for b in replicas if b in isr and state.nodes[b].listed), None)
