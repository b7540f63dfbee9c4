"""The controller's rules for one partition: who is in sync, who leads, and when a move is done.

A partition that loses its last in-sync replica has one way back to a leader. Before eligible leader replicas (ELR),
that replica stays in the ISR, dead or alive. With them the ISR is empty, and the way back is in the ELR or, after an
unclean shutdown, in the last known leader. A change of min ISR erases both.
"""

from collections.abc import Iterable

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
        if node is None or node.broker is None or not node.registered:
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
    leaving = removing if removing or state.zookeeper else partition.removing  # KRaft never empties that list
    state.update(pid, replicas=tuple(target) + removing, adding=adding, removing=leaving)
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
    elr = (*partition.elr, broker) if _keeps_elr(state, pid, isr) else ()
    if isr:
        state.update(pid, isr=isr, elr=elr, leader=_leader(state, partition, partition.replicas, isr))
    elif state.has_elr:
        state.update(pid, isr=(), elr=elr, last_known_elr=(broker,), leader=None)
        recover_leader(state, pid)
    else:
        state.update(pid, leader=None)


def recover_leader(state: State, pid: PartitionId) -> None:
    """Elect a leader for a partition that has none, if a replica that may be it is there."""
    partition = state[pid]
    if partition.leader is None:
        eligible = partition.isr or partition.elr or partition.last_known_elr
        there = (b for b in partition.replicas if state.nodes[b].listed and b not in partition.offline)
        if (leader := next((b for b in there if b in eligible), None)) is not None:
            join_isr(state, pid, leader)


def erase_eligible_leaders(state: State, topics: Iterable[str]) -> None:
    for topic in topics:
        for partition in [p for p in state.partitions.get(topic, {}).values() if p.elr or p.last_known_elr]:
            state.update(partition.id, elr=(), last_known_elr=())


def _keeps_elr(state: State, pid: PartitionId, isr: Replicas) -> bool:
    """Below min ISR. The controller caps that at the factor of the topic's first partition."""
    first = state.partitions[pid.topic].get(0) or state[pid]
    return state.has_elr and len(isr) < min(state.min_isr(pid.topic) or 1, len(first.replicas))


def join_isr(state: State, pid: PartitionId, broker: int) -> None:
    partition = state[pid]
    state.write(pid, broker, (partition.size or 0) - state.held(pid, broker))
    state.behind.pop((pid, broker), None)
    state.copying.pop((pid, broker), None)
    if partition.leader is None or broker not in (partition.isr or ()):
        leaderless = partition.leader is None
        isr = (broker,) if leaderless else (*(partition.isr or ()), broker)
        elr = tuple(b for b in partition.elr if b != broker) if _keeps_elr(state, pid, isr) else ()
        state.update(pid, isr=isr, elr=elr, last_known_elr=(), leader=broker if leaderless else partition.leader)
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
    elr = tuple(b for b in partition.elr if b in replicas)
    state.update(
        partition.id, replicas=replicas, isr=isr, elr=elr, leader=leader, adding=(), removing=(), offline=offline
    )


def _leader(state: State, partition: Partition, replicas: Replicas, isr: Replicas) -> int | None:
    if isinstance(partition.leader, int) and partition.leader in isr:
        return partition.leader
    return next((b for b in replicas if b in isr and state.nodes[b].listed), None)
