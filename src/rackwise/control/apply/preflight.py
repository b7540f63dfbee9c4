"""A plan held against the cluster, before anything moves."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping

from msgspec import Struct
from msgspec.structs import replace

from rackwise.control import throttles
from rackwise.control.apply.direction import Direction, Stop
from rackwise.control.apply.flight import arrived, needs_election
from rackwise.model import words
from rackwise.model.admin import Rights
from rackwise.model.errors import Denied, Refused
from rackwise.model.move_obstacle import MoveObstacle, ReplicaObstacle, TargetObstacle
from rackwise.model.moves import Ledger, Limits, Move
from rackwise.model.plan import Change, Plan
from rackwise.model.snapshot import ANY_DIR, MOST_REPLICAS, Partition, PartitionId, Snapshot
from rackwise.safety import moving
from rackwise.safety.min_isr import MinIsrRule
from rackwise.safety.room import Room, no_order


class Work(Struct, frozen=True, kw_only=True):
    direction: Direction
    moves: tuple[Move, ...]  # in the order in which they should go
    urgency: tuple[int, ...]
    flying: frozenset[PartitionId] = frozenset()  # on their way already
    done: tuple[PartitionId, ...] = ()
    held: Mapping[PartitionId, MoveObstacle] = {}  # as things stand
    lowered: Mapping[str, tuple[int, int]] = {}  # a topic's min ISR, and what it is while its partitions move
    warnings: tuple[str, ...] = ()
    # Moves in flight that are not to be carried on: ours that stay, and any that is to be cancelled. Each keeps its
    # throttles until it is seen to have stopped.
    bystanders: Mapping[PartitionId, Move] = {}


def prepare(
    plan: Plan, direction: Direction, snapshot: Snapshot, limits: Limits, ledger: Ledger, no_lowering: str | None = None
) -> Work:
    """Raises Refused, naming the partitions, unless the whole plan fits the cluster."""
    _same_cluster(plan, snapshot)
    known = {change.id: change for change in ledger.flying}
    moves, done, stale = [], [], []
    impossible: dict[TargetObstacle, list[PartitionId]] = defaultdict(list)
    for change in plan.partitions:
        partition = snapshot.partition.get(change.id)
        if partition is None or (why := _stale(change, partition, direction)):
            stale.append(f"{change.id} {why if partition else 'does not exist'}")
        elif arrived(partition, change.replicas, change.log_dirs) and not needs_election(partition, snapshot.down):
            done.append(change.id)
        else:
            move = _move(change, partition, snapshot, known.get(change.id))
            moves.append(move)
            unsent = not partition.moving and partition.replicas != move.target
            if unsent and (bad := _bad_target(move, snapshot)):
                impossible[bad].append(change.id)
    if stale:
        raise Refused(f"The plan is stale: {words.some(stale)}. Plan again.")
    for obstacle, names in impossible.items():
        raise Refused(f"Cannot move {words.some(names)}: {obstacle}. Mend that, or plan again.")
    planned = {change.id for change in plan.partitions}
    ours = _ours(ledger, snapshot)
    if others := [str(pid) for pid in ours if pid not in planned]:
        raise Refused(
            f"An earlier run is still moving {words.some(others)}. Run it again to finish it, or `rackwise cancel`."
        )
    work = replace(_work(moves, direction, snapshot, limits, ledger, ours, no_lowering), done=tuple(done))
    if why := no_order(moves, work.flying, snapshot, limits.max_disk):
        raise Refused(f"{why[0].upper()}{why[1:]}. Free some space, plan again, or raise --max-disk.")
    return work


def prepare_cancel(snapshot: Snapshot, chosen: Iterable[Partition], ledger: Ledger, limits: Limits) -> Work:
    """Each chosen move in flight goes back to where it started, in its old order if the journal knows it.

    A copy of ours between log dirs is stopped by naming the dir that the replica is in.
    """
    known, ours = {change.id: change.origin or () for change in ledger.flying}, _ours(ledger, snapshot)
    moves: list[Move] = []
    held: dict[PartitionId, MoveObstacle] = {}
    for partition in chosen:
        order = known.get(partition.id, ())
        back = order if set(order) == set(partition.origin) else partition.origin
        mine = ours.get(partition.id)
        copying = {b: partition.log_dir(b) for b in mine.between_dirs} if mine else {}
        if unseen := [b for b, path in copying.items() if path == ANY_DIR]:
            held[partition.id] = ReplicaObstacle("copy_unseen", down=tuple(unseen))
        elif copying:
            back = back if partition.moving else partition.replicas
            moves.append(Move(partition.id, back, back, log_dirs=tuple(copying.get(b, ANY_DIR) for b in back)))
        elif partition.moving or partition.replicas != back:
            moves.append(Move(partition.id, back, back))
    work = _work(moves, Stop(), snapshot, limits, ledger, ours, None)
    held |= work.held
    ready = tuple(move for move in work.moves if move.id not in held)
    cancelling = {pid: move for pid, move in work.bystanders.items() if pid not in held}
    return Work(direction=Stop(), moves=ready, urgency=(0,) * len(ready), held=held, bystanders=cancelling | ours)


def without(work: Work, partitions: Collection[PartitionId]) -> Work:
    kept = [n for n, move in enumerate(work.moves) if move.id not in partitions]
    moves, urgency = tuple(work.moves[n] for n in kept), tuple(work.urgency[n] for n in kept)
    return Work(direction=work.direction, moves=moves, urgency=urgency, flying=work.flying, bystanders=work.bystanders)


def with_inflow(work: Work, rates: Mapping[PartitionId, int]) -> Work:
    return replace(work, moves=tuple(replace(m, inflow=rates[m.id]) if m.id in rates else m for m in work.moves))


def require_rights(work: Work, limits: Limits, rights: Rights) -> None:
    needed: list[tuple[str, str | None]] = [("Alter", None)] if work.moves else []
    needed += [("AlterConfigs", topic) for topic in work.lowered]
    for resource, _ in {slot for move in work.moves for slot in throttles.slots(move)} if limits.throttle else ():
        topic = resource.name if resource.kind == "topic" else None
        needed += [("AlterConfigs", topic), ("DescribeConfigs", topic)]
    lacking: dict[str, set[str]] = defaultdict(set)
    for operation, topic in needed:
        allowed = rights.cluster if topic is None else rights.topics.get(topic)
        if allowed is not None and operation not in allowed:
            lacking[operation].add("the cluster" if topic is None else f"topic {topic}")
    if lacking:
        acls = "; ".join(f"{operation} on {words.some(sorted(on))}" for operation, on in sorted(lacking.items()))
        raise Denied(f"Nothing was changed, as these credentials lack the ACL {acls}. Grant it with kafka-acls.")


def still_flying(ledger: Ledger, snapshot: Snapshot) -> list[Change]:
    """Kafka does not list copies between log dirs, so one is taken to go on until the replica shows in its new dir."""
    found = ((change, snapshot.partition.get(change.id)) for change in ledger.flying)
    return [c for c, p in found if p and p.target == c.replicas and not arrived(p, c.replicas, c.log_dirs)]


def _ours(ledger: Ledger, snapshot: Snapshot) -> dict[PartitionId, Move]:
    flying = still_flying(ledger, snapshot)
    return {c.id: _move(c, snapshot.partition[c.id], snapshot, c) for c in flying}


def _same_cluster(plan: Plan, snapshot: Snapshot) -> None:
    planned_for = plan.claims and plan.claims.cluster_id
    if planned_for and snapshot.cluster_id and planned_for != snapshot.cluster_id:
        raise Refused(f"The plan is for cluster {planned_for}, and this is {snapshot.cluster_id}. Check the source.")


def _stale(change: Change, partition: Partition, direction: Direction) -> str | None:
    if partition.moving:
        wanted = partition.target == change.replicas or direction.cancels(partition, change.replicas)
        return None if wanted else f"is moving to {list(partition.target)}"
    if change.origin is None or set(partition.replicas) in (set(change.origin), set(change.replicas)):
        return None
    return f"is on {list(partition.replicas)}, not {list(change.origin)}"


def _move(change: Change, partition: Partition, snapshot: Snapshot, known: Change | None) -> Move:
    orders = (known and known.origin, change.origin) if partition.moving else ()
    origin = next((order for order in orders if order and set(order) == set(partition.origin)), partition.origin)
    leader = partition.leader if isinstance(partition.leader, int) else None
    dirs = change.log_dirs if change.log_dirs and set(change.log_dirs) != {ANY_DIR} else None
    topic = snapshot.topic.get(change.topic)
    size = partition.size or 0
    between_dirs = tuple(
        b
        for b, path in zip(change.replicas, dirs or (), strict=False)
        if b in origin and partition.log_dirs and path not in (ANY_DIR, partition.log_dir(b))
    )
    held = zip(partition.replicas, partition.sizes or (), strict=False)
    head_start = sum(min(n or 0, size) for b, n in held if b in partition.adding and b in change.replicas)
    topic_id, inflow = topic.id if topic else None, int(partition.bytes_in or 0)
    return Move(change.id, origin, change.replicas, size, leader, dirs, topic_id, between_dirs, head_start, inflow)


def _bad_target(move: Move, snapshot: Snapshot) -> TargetObstacle | None:
    return moving.bad_target(snapshot, move.origin, move.target) or moving.bad_log_dir(snapshot, move)


def _work(
    moves: list[Move],
    direction: Direction,
    snapshot: Snapshot,
    limits: Limits,
    ledger: Ledger,
    ours: Mapping[PartitionId, Move],
    no_lowering: str | None,
) -> Work:
    """`ours` are the moves of an earlier run that are still in flight."""
    rule, room = MinIsrRule(snapshot), Room(snapshot, limits.max_disk, whole=True)
    spare, flying, held, cancelling = {}, set(), {}, {}
    lowered: dict[str, tuple[int, int]] = {}
    for move in moves:
        partition, min_isr = snapshot.partition[move.id], moving.true_min_isr(snapshot, move.id.topic, ledger.min_isr)
        spare[move.id] = len(snapshot.live_isr(partition)) - min(min_isr or 1, len(partition.origin))
        spare[move.id] -= MOST_REPLICAS * 2 * partition.moving  # what is in flight is seen to first
        why: MoveObstacle | None = None
        copying = move.id in ours and move.between_dirs and ours[move.id].log_dirs == move.log_dirs
        if partition.target == move.target and (partition.moving or copying):
            flying.add(move.id)
        elif partition.moving:
            cancelling[move.id] = Move(move.id, move.target, partition.target)
            why = moving.unsafe_cancel(partition, min_isr, snapshot.down)
        else:
            why = moving.obstacle_to_start(move, snapshot, min_isr, rule, no_lowering) or room.bad_choice(move)
        if why:
            held[move.id] = why
        if min_isr and moving.needs_lower_min_isr(move, min_isr):
            lowered[move.id.topic] = min_isr, min(len(move.origin), lowered.get(move.id.topic, (0, min_isr))[1])
    least: dict[str, int] = {}
    for pid, n in spare.items():
        least[pid.topic] = min(n, least.get(pid.topic, n))

    def turn(move: Move) -> tuple[object, ...]:
        topic = (least[move.id.topic], move.id.topic) if limits.by_topic else ()
        return topic, spare[move.id], -move.size, move.id

    moves = sorted(moves, key=turn)
    return Work(
        direction=direction,
        moves=tuple(moves),
        urgency=tuple(spare[move.id] for move in moves),
        flying=frozenset(flying),
        held=held,
        lowered=lowered,
        warnings=tuple(filter(None, map(rule.warning, sorted(lowered)))),
        bystanders=cancelling | {pid: move for pid, move in ours.items() if pid not in spare},
    )
