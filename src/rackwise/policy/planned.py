"""The cluster as a plan would leave it, and the log dirs that the plan names in vain."""

import posixpath
from collections import Counter
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from msgspec import UnsetType, structs

from rackwise.model import words
from rackwise.model.errors import BadInput
from rackwise.model.plan import Change, Plan
from rackwise.model.snapshot import ANY_DIR, Broker, LogDir, Partition, PartitionId, Replicas, Snapshot
from rackwise.model.violation import TARGET_RULE, Group, Violation


class Arrival(NamedTuple):
    """A replica that a plan creates, or copies to another log dir."""

    partition: PartitionId
    broker: int
    path: str  # ANY_DIR where the plan leaves the choice to Kafka
    new: bool  # to its broker


def after(plan: Plan, snapshot: Snapshot) -> Snapshot:
    """The cluster once the plan is done: where the replicas are, which are in sync, and how full each broker is.

    A new replica on a broker that cannot take it is left as still being added. A replica on a failed log dir stays
    there, and so does one whose copy to another dir Kafka would refuse. Where Kafka has a choice of dirs for a new
    replica, its dir is unknown. A follower that is behind, and that the plan keeps, is still behind.
    """
    changes = {change.id: change for change in plan.partitions}
    touched, unusable = {pid.topic for pid in changes}, snapshot.down | snapshot.diskless
    partitions, pairs = list(snapshot.partitions), []
    for n, old in enumerate(snapshot.partitions):
        if old.topic in touched and (change := changes.get(old.id)):
            partitions[n] = _moved(old, change, snapshot, unusable)
            pairs.append((old, change.replicas))
    if len(pairs) != len(changes):
        require_partitions(plan, snapshot)
    return structs.replace(snapshot, partitions=tuple(partitions), brokers=_filled(snapshot.brokers, pairs))


def require_partitions(plan: Plan, snapshot: Snapshot) -> None:
    if missing := [change.id for change in plan.partitions if change.id not in snapshot.partition]:
        raise BadInput(f"The plan names {words.some(missing)}, which the cluster does not have. Plan again.")


def arrivals(plan: Plan, snapshot: Snapshot) -> Iterator[Arrival]:
    for change in plan.partitions:
        partition = snapshot.partition[change.id]
        for b, path in _named(change).items():
            if b not in partition.replicas:
                yield Arrival(change.id, b, path, True)
            elif path != ANY_DIR and not _same(path, current_dir(partition, b, snapshot)):
                yield Arrival(change.id, b, path, False)


def current_dir(partition: Partition, broker: int, snapshot: Snapshot) -> str:
    """A partition names its log dirs only where a broker has several."""
    dirs = _dirs(snapshot, broker)
    return dirs[0].path if len(dirs) == 1 else partition.log_dir(broker)


def of_named_dirs(plan: Plan, snapshot: Snapshot, listed: int | None) -> Iterator[Group]:
    """The copies that Kafka would refuse. Nothing is said of a broker whose log dirs are unknown."""
    refused: dict[str, dict[tuple[PartitionId, str], list[int]]] = {}
    for each in arrivals(plan, snapshot) if any(change.log_dirs for change in plan.partitions) else ():
        if each.path != ANY_DIR and (state := _refusal(snapshot, each.broker, each.path, each.new)):
            refused.setdefault(state, {}).setdefault((each.partition, each.path), []).append(each.broker)
    remedy = "Name another log dir, or plan again. `rackwise status --log-dirs` lists them."
    for state, found in sorted(refused.items()):
        reason = f"moves to a log dir {state}"
        violations = tuple(
            Violation(TARGET_RULE, "warning", "target", *pid, tuple(found[pid, path]), reason, remedy, path)
            for pid, path in sorted(found)[:listed]
        )
        yield Group(TARGET_RULE, "warning", "target", reason, remedy, len(found), violations)


def _moved(partition: Partition, change: Change, snapshot: Snapshot, unusable: frozenset[int]) -> Partition:
    to = change.replicas
    offline = tuple(b for b in partition.offline if b in to)
    isr, leader = _in_sync(partition, change, unusable)
    stuck = tuple(b for b in to if b in unusable and b not in partition.origin)
    log_dirs, future = None, partition.future
    if change.log_dirs or partition.log_dirs or future or any(len(_dirs(snapshot, b)) > 1 for b in to):
        taken = _taken(partition, change, snapshot)
        paths = tuple(taken.get(b) or _unnamed_dir(partition, b, snapshot) for b in to)
        log_dirs = None if all(len(_dirs(snapshot, b)) == 1 for b in to) else paths
        future = tuple(each for each in future if each.broker in to and each.broker not in taken)
    return structs.replace(
        partition,
        replicas=to,
        isr=isr,
        leader=leader,
        adding=stuck,
        removing=(),
        offline=offline,
        log_dirs=log_dirs,
        sizes=None,
        future=future,
    )


def _in_sync(
    old: Partition, change: Change, unusable: frozenset[int]
) -> tuple[Replicas | None, int | UnsetType | None]:
    """The ISR and the leader. What was unknown still is."""
    live = [b for b in change.replicas if b not in unusable and b not in old.offline]
    if old.isr is None:
        return None, next(iter(live), None) if isinstance(old.leader, int) else old.leader
    isr = tuple([b for b in live if b in old.isr or b not in old.origin])
    keeps_leader = change.log_dirs and change.origin == change.replicas == old.replicas
    return isr, old.leader if keeps_leader else next(iter(isr), None)


def _filled(brokers: Iterable[Broker], targets: Iterable[tuple[Partition, Replicas]]) -> tuple[Broker, ...]:
    """With the free bytes that each has once these partitions are on their targets."""
    gained, unknown = Counter[int](), set[int]()
    for old, target in targets:
        sizes = dict(zip(old.replicas, old.sizes, strict=False)) if old.sizes else {}
        for b in set(old.origin).symmetric_difference(target).difference(old.offline):
            if old.size is None:
                unknown.add(b)
            else:
                gained[b] += old.size - (sizes.get(b) or 0) if b in target else -(sizes.get(b) or old.size)

    def filled(broker: Broker) -> Broker:
        if broker.free_bytes is None or broker.id in unknown:
            return structs.replace(broker, free_bytes=None)
        free = broker.free_bytes - gained[broker.id]
        return structs.replace(broker, free_bytes=min(free, broker.total_bytes or free))

    return tuple(map(filled, brokers))


def _taken(partition: Partition, change: Change, snapshot: Snapshot) -> dict[int, str]:
    """The log dirs that the change names and gets. Naming a replica's own dir cancels its copy to another."""
    taken = {}
    for b, path in _named(change).items():
        new = b not in partition.replicas
        if path == ANY_DIR or b in partition.offline:
            continue
        if (not new and _same(path, current_dir(partition, b, snapshot))) or not _refusal(snapshot, b, path, new):
            taken[b] = next((each.path for each in _dirs(snapshot, b) if _same(each.path, path)), path)
    return taken


def _unnamed_dir(partition: Partition, broker: int, snapshot: Snapshot) -> str:
    if broker in partition.replicas:
        return current_dir(partition, broker, snapshot)
    usable = [each.path for each in _dirs(snapshot, broker) if each.usable]
    return usable[0] if len(usable) == 1 else ANY_DIR


def _refusal(snapshot: Snapshot, broker: int, path: str, new: bool) -> str | None:
    """What is wrong with the log dir as a destination, as the end of a sentence."""
    if not (dirs := _dirs(snapshot, broker)):
        return None
    if (named := next((each for each in dirs if _same(each.path, path)), None)) is None:
        return "that its broker does not have"
    if not named.usable:
        return "that has failed" if named.failed else "that is cordoned"
    if not new and any(each.failed for each in dirs):
        return "of a broker that has a failed one, and so copies nothing between its dirs"
    return None


def _named(change: Change) -> dict[int, str]:
    return dict(zip(change.replicas, change.log_dirs or (ANY_DIR,) * len(change.replicas), strict=False))


def _dirs(snapshot: Snapshot, broker: int) -> tuple[LogDir, ...]:
    return listed.log_dirs if (listed := snapshot.broker.get(broker)) else ()


def _same(one: str, other: str) -> bool:
    return one == other or posixpath.normpath(one) == posixpath.normpath(other)
