"""May this move start, or be cancelled? Each answer is the obstacle, or None.

Kafka ends a move as soon as the new replicas are in sync, and some versions do so however few of the others are. So the
only replicas that a move is sure to end with are the new ones, and those in sync now that stay.
"""

from collections.abc import Collection, Mapping

from rackwise.model.move_obstacle import MinIsrObstacle, MoveObstacle, ReplicaObstacle, TargetObstacle
from rackwise.model.moves import Move
from rackwise.model.snapshot import ANY_DIR, Partition, Replicas, Snapshot
from rackwise.safety.min_isr import MinIsrRule


def obstacle_to_start(
    move: Move, snapshot: Snapshot, min_isr: int | None, rule: MinIsrRule, no_lowering: str | None
) -> MoveObstacle | None:
    """Every check but that for room. `no_lowering` is why this run may lower no min ISR, if so."""
    partition = snapshot.partition[move.id]
    found = (
        bad_target(snapshot, partition.replicas, move.target)
        or cannot_copy_between_dirs(snapshot, move.between_dirs)
        or bad_log_dir(snapshot, move)
        or unsafe_start(partition, move.target, min_isr, snapshot.down)
    )
    if found or not needs_lower_min_isr(move, min_isr):
        return found
    if why := rule.objection(move.id.topic):
        return MinIsrObstacle("leaderless", why)
    return MinIsrObstacle("not_allowed", no_lowering) if no_lowering else None


def bad_target(snapshot: Snapshot, origin: Replicas, target: Replicas) -> TargetObstacle | None:
    """A reorder needs no broker to be up. Any other move could wait for ever on one that is down."""
    for b in target if target != origin else ():
        if b not in snapshot.broker:
            return TargetObstacle("unknown_broker", b)
        if b not in origin and snapshot.broker[b].retired:
            return TargetObstacle("retired", b)
        if snapshot.broker[b].cordoned:
            return TargetObstacle("cordoned", b)
        if b in snapshot.down and b not in origin:
            return TargetObstacle("down", b)
        if b not in origin and b in snapshot.diskless:
            return TargetObstacle("diskless", b)
    return None


def bad_log_dir(snapshot: Snapshot, move: Move) -> TargetObstacle | None:
    """A replica may stay in a log dir that would take no new one."""
    if not move.log_dirs:
        return None
    found = (unusable_log_dir(snapshot, copy.broker, copy.log_dir) for copy in move.copies)
    return next(filter(None, found), None)


def unusable_log_dir(snapshot: Snapshot, b: int, path: str) -> TargetObstacle | None:
    dirs = snapshot.broker[b].log_dirs
    if dirs and path not in [ANY_DIR, *(each.path for each in dirs if each.usable)]:
        return TargetObstacle("unusable_log_dir", b, path)
    return None


def cannot_copy_between_dirs(snapshot: Snapshot, brokers: Replicas) -> TargetObstacle | None:
    """While any log dir of a broker has failed, it refuses to create a future replica."""
    for b in brokers:
        if b in snapshot.down:
            return TargetObstacle("down", b)
        for each in snapshot.broker[b].log_dirs:
            if each.failed:
                return TargetObstacle("failed_log_dir", b, each.path)
    return None


def unsafe_start(
    partition: Partition, target: Replicas, min_isr: int | None, down: Collection[int]
) -> ReplicaObstacle | None:
    if set(target) == set(partition.replicas):
        return None
    if min_isr is None or partition.isr is None:
        return ReplicaObstacle("unknown_isr")
    in_sync = _in_sync(partition, down)
    if not in_sync:
        return ReplicaObstacle("no_source")
    sure = [b for b in target if b in in_sync or b not in partition.replicas]
    if len(sure) < (need := min(min_isr, len(target))):
        return ReplicaObstacle("in_sync", len(sure), need)
    if len(target) < min(min_isr, len(partition.replicas)):
        return ReplicaObstacle("factor", len(target), min_isr)
    if stuck := tuple(b for b in target if b in down or b in partition.offline):
        return ReplicaObstacle("replica_down", down=stuck)
    return None


def true_min_isr(snapshot: Snapshot, topic: str, before_lowering: Mapping[str, int]) -> int | None:
    """A read may show the value that we lowered it to. One above what it was before is the operator's, and counts."""
    found = snapshot.topic.get(topic)
    return max(before_lowering.get(topic, 0), (found.min_isr or 0) if found else 0) or None


def needs_lower_min_isr(move: Move, min_isr: int | None) -> bool:
    """A partition with fewer replicas than its min ISR takes writes, until a move gives it more to count."""
    return bool(move.adding) and (min_isr or 0) > len(move.origin)


def unsafe_cancel(partition: Partition, min_isr: int | None, down: Collection[int]) -> ReplicaObstacle | None:
    if min_isr is None or partition.isr is None:
        return ReplicaObstacle("unknown_isr")
    in_sync = _in_sync(partition, down)
    left, need = len(in_sync.difference(partition.adding)), min(min_isr, len(partition.origin))
    if not left or left < min(need, len(in_sync)):
        return ReplicaObstacle("cancel_in_sync", left, need, tuple(sorted(set(partition.origin).intersection(down))))
    return None


def _in_sync(partition: Partition, down: Collection[int]) -> set[int]:
    return set(partition.isr or ()).difference(down, partition.offline)
