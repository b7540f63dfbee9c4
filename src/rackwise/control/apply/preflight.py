"""A plan held against the cluster, before anything moves."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping
from posixpath import normpath

from msgspec import Struct
from msgspec.structs import replace

from rackwise.control import throttles
from rackwise.control.apply import legs
from rackwise.control.apply.direction import Direction, Stop
from rackwise.control.apply.flight import arrived, copied_between_dirs, copied_elsewhere, needs_election
from rackwise.model import words
from rackwise.model.admin import CORDONED, Rights
from rackwise.model.errors import Denied, Refused
from rackwise.model.move_obstacle import MoveObstacle, NoDetour, ReplicaObstacle, TargetObstacle
from rackwise.model.moves import Ledger, Limits, Move
from rackwise.model.plan import Change, Plan, listed_dirs
from rackwise.model.snapshot import ANY_DIR, MOST_REPLICAS, Partition, PartitionId, Replicas, Snapshot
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
    # Kafka refuses to hear of a cordoned log dir, even to stop a copy out of it. So for that while, these brokers have
    # this as their `cordoned.log.dirs`.
    lifted_cordons: Mapping[int, str] = {}
    detours: Mapping[PartitionId, Change] = {}  # that earlier runs have left half way, each with its two ends
    ordinary: Mapping[PartitionId, NoDetour] = {}  # where detours are asked for, why some copy takes none


def prepare(
    plan: Plan,
    direction: Direction,
    snapshot: Snapshot,
    limits: Limits,
    ledger: Ledger,
    no_lowering: str | None = None,
    finished_before: bool = False,
) -> Work:
    """Raises Refused, naming the partitions, unless the whole plan fits the cluster.

    A plan that has been `finished_before` has left no detour, so whatever looks like one is somebody's later decision.
    """
    _same_cluster(plan, snapshot)
    known = {change.id: change for change in ledger.flying}
    moves, done, stale = [], [], []
    unfinished, may_guess = legs.unfinished(ledger, snapshot), limits.copy_in_rack and not finished_before
    detours: dict[PartitionId, Change] = {}
    impossible: dict[TargetObstacle, list[PartitionId]] = defaultdict(list)
    for change in plan.partitions:
        partition = snapshot.partition.get(change.id)
        ends = partition and _detour(change, partition, unfinished.get(change.id), direction, may_guess)
        if partition is None or (why := _stale(change, partition, direction, ends is not None, finished_before)):
            stale.append(f"{change.id} {why if partition else 'does not exist'}")
            continue
        move = _move(change, partition, snapshot, known.get(change.id))
        settled = not (move.between_dirs or needs_election(move, partition, snapshot.down))
        if settled and arrived(move, partition, snapshot.down):
            done.append(change.id)
        else:
            moves.append(move)
            detours |= {change.id: ends} if ends else {}
            if not (partition.moving or partition.copying) and (bad := _bad_target(move, snapshot)):
                impossible[bad].append(change.id)
    if stale:
        raise Refused(f"The plan is stale: {words.some(stale)}. Plan again.")
    for obstacle, names in impossible.items():
        raise Refused(f"Cannot move {words.some(names)}: {obstacle}. Mend that, or plan again.")
    planned = {change.id: change for change in plan.partitions}
    ours = _ours(ledger, snapshot)
    others = [pid for pid, move in ours.items() if not _sees_to(planned.get(pid), move, snapshot)]
    others += [pid for pid in unfinished.keys() - planned.keys() - ours.keys() if _can_be_put_back(pid, snapshot)]
    if others:
        raise Refused(
            f"An earlier run is still moving {words.some(sorted(others))}. Run it again to finish it, or "
            "`rackwise cancel`."
        )
    work = _work(moves, direction, snapshot, limits, ledger, ours, detours, no_lowering)
    doubts = _doubtful_detours(detours.keys() - unfinished.keys(), unfinished.keys() - planned.keys())
    work = replace(work, done=tuple(done), warnings=(*work.warnings, *doubts))
    if why := no_order(moves, work.flying, snapshot, limits.max_disk):
        raise Refused(f"{why[0].upper()}{why[1:]}. Free some space, plan again, or raise --max-disk.")
    return work


def prepare_cancel(snapshot: Snapshot, chosen: Iterable[Partition], ledger: Ledger, limits: Limits) -> Work:
    """Each chosen move in flight goes back to where it started, in its old order if the journal knows it.

    A replica that is being copied between log dirs stays in the one that it is in. A detour that has dropped a replica
    already goes on to its planned order instead.
    """
    known, ours = {change.id: change.origin or () for change in ledger.flying}, _ours(ledger, snapshot)
    moves: list[Move] = []
    held: dict[PartitionId, MoveObstacle] = {}
    unordered: list[PartitionId] = []
    detours, cordoned = legs.unfinished(ledger, snapshot), {broker.id for broker in snapshot.brokers if broker.cordoned}
    for partition in chosen:
        order = known.get(partition.id, ())
        wanted = [order if set(order) == set(partition.origin) else partition.origin]
        if partition.id in detours:
            wanted = legs.ends_in_reach(detours[partition.id], partition)
        possible = [each for each in wanted if each == partition.origin or cordoned.isdisjoint(each)]
        back = possible[0] if possible else partition.origin
        if not possible:
            unordered.append(partition.id)
        mine = ours.get(partition.id)
        if unseen := [b for b in (mine.between_dirs if mine else ()) if b in snapshot.down]:
            held[partition.id] = ReplicaObstacle("copy_unseen", down=tuple(unseen))
        elif partition.moving or partition.copying or partition.replicas != back:
            only_between_dirs = partition.copying and not partition.moving and partition.id not in detours
            back = partition.replicas if only_between_dirs else back
            moves.append(Stop().aimed(Move(partition.id, back, back), partition, snapshot.down))
    work = _work(moves, Stop(), snapshot, limits, ledger, ours, detours, None)
    held |= work.held
    ready = tuple(move for move in work.moves if move.id not in held)
    cancelling = {pid: move for pid, move in work.bystanders.items() if pid not in held}
    return Work(
        direction=Stop(),
        moves=ready,
        urgency=(0,) * len(ready),
        held=held,
        warnings=(
            f"The replicas of {words.some(unordered)} keep the order that Kafka leaves, as it refuses to reorder a "
            "list that names a cordoned broker.",
        )
        if unordered
        else (),
        bystanders=cancelling | ours,
        lifted_cordons=work.lifted_cordons,
        detours=detours,
    )


def without(work: Work, partitions: Collection[PartitionId]) -> Work:
    kept = [n for n, move in enumerate(work.moves) if move.id not in partitions]
    moves, urgency = tuple(work.moves[n] for n in kept), tuple(work.urgency[n] for n in kept)
    return Work(
        direction=work.direction,
        moves=moves,
        urgency=urgency,
        flying=work.flying,
        bystanders=work.bystanders,
        detours=work.detours,
    )


def with_inflow(work: Work, rates: Mapping[PartitionId, int]) -> Work:
    return replace(work, moves=tuple(replace(m, inflow=rates[m.id]) if m.id in rates else m for m in work.moves))


def require_rights(work: Work, limits: Limits, rights: Rights) -> None:
    needed: list[tuple[str, str | None]] = [("Alter", None)] if work.moves else []
    needed += [("AlterConfigs", topic) for topic in work.lowered]
    needed += [("AlterConfigs", None), ("DescribeConfigs", None)] if work.lifted_cordons else []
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
    """A copy between log dirs is taken to go on while its broker is down, as it will once that is back."""

    def flying(change: Change, partition: Partition) -> bool:
        named = change.named_dirs
        unseen = snapshot.down.intersection(named, change.origin or ())
        if partition.moving:
            return partition.target == change.replicas
        as_we_left_it = set(partition.replicas) in (set(change.replicas), set(change.origin or ()))
        return as_we_left_it and bool(unseen or named.keys() & partition.copying.keys())

    found = ((change, snapshot.partition.get(change.id)) for change in ledger.flying)
    return [change for change, partition in found if partition and flying(change, partition)]


def _sees_to(change: Change | None, ours: Move, snapshot: Snapshot) -> bool:
    """Whether a plan's change takes over an earlier run's move, with each of its copies between log dirs."""
    if change is None:
        return False
    copying = set(ours.between_dirs).intersection(snapshot.partition[ours.id].copying, change.replicas)
    return copying <= change.named_dirs.keys()


def _can_be_put_back(pid: PartitionId, snapshot: Snapshot) -> bool:
    """If not, no `cancel` would ever clear the way for another plan."""
    return not any(snapshot.broker[b].cordoned for b in snapshot.partition[pid].replicas if b in snapshot.broker)


def _ours(ledger: Ledger, snapshot: Snapshot) -> dict[PartitionId, Move]:
    flying = still_flying(ledger, snapshot)
    return {c.id: _move(c, snapshot.partition[c.id], snapshot, c) for c in flying}


def _same_cluster(plan: Plan, snapshot: Snapshot) -> None:
    planned_for = plan.claims and plan.claims.cluster_id
    if planned_for and snapshot.cluster_id and planned_for != snapshot.cluster_id:
        raise Refused(f"The plan is for cluster {planned_for}, and this is {snapshot.cluster_id}. Check the source.")


def _detour(
    change: Change, partition: Partition, recorded: Change | None, direction: Direction, may_guess: bool
) -> Change | None:
    """The ends of the detour that the partition is on, if this change is to take it over.

    The journal that knew of it may be lost. With `may_guess`, its shape alone is then believed.
    """
    if recorded and set(change.replicas) == set(recorded.replicas):
        return recorded
    if recorded and set(change.replicas) == set(recorded.origin or ()):
        return recorded if not partition.moving or direction.cancels_moves else None
    ends = Change(*change.id, change.replicas, change.origin or partition.origin)
    return ends if may_guess and _elsewhere(change, partition, direction) and legs.on_the_way(ends, partition) else None


def _doubtful_detours(guessed: Collection[PartitionId], forgotten: Collection[PartitionId]) -> Iterator[str]:
    if guessed:
        yield (
            f"No record explains the present replicas of {words.some(sorted(guessed))}. They are taken for the work "
            "of an earlier run with --copy-in-rack, so any that the plan does not name is dropped."
        )
    if forgotten:
        yield (
            f"An earlier run with --copy-in-rack has left {words.some(sorted(forgotten))} half way, beside a cordoned "
            "broker, and after this run `cancel` will not know of that. Once the cordon is lifted, apply that plan "
            "again with the flag."
        )


def _stale(change: Change, partition: Partition, direction: Direction, on_a_detour: bool, finished: bool) -> str | None:
    if partition.future and not direction.stops_copies and (others := copied_elsewhere(change.named_dirs, partition)):
        return f"is being copied to {others[0]}"
    if on_a_detour or not (why := _elsewhere(change, partition, direction)):
        return None
    half_way = change.origin and legs.on_the_way(change, partition) and not finished
    return f"{why} (if a run with --copy-in-rack left it so, pass that flag again)" if half_way else why


def _elsewhere(change: Change, partition: Partition, direction: Direction) -> str | None:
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
    dirs = listed_dirs(change.replicas, change.named_dirs) if change.log_dirs else None
    topic = snapshot.topic.get(change.topic)
    size = partition.size or 0
    held = zip(partition.replicas, partition.sizes or (), strict=False)
    head_start = sum(min(n or 0, size) for b, n in held if b in partition.adding and b in change.replicas)
    topic_id, inflow = topic.id if topic else None, int(partition.bytes_in or 0)
    between_dirs = _between_dirs(change, partition, snapshot) if dirs else ()
    move = Move(change.id, origin, change.replicas, size, leader, dirs, topic_id, between_dirs, head_start, inflow)
    if dirs and change.origin == change.replicas == partition.replicas:
        move = replace(move, keeps_leader=True)
    return replace(move, head_start=head_start + copied_between_dirs(move, partition)) if between_dirs else move


def _between_dirs(change: Change, partition: Partition, snapshot: Snapshot) -> Replicas:
    """A replica that the plan has added, and that cannot be seen now, is taken to be where it was sent."""

    def to_copy(b: int, path: str) -> bool:
        if partition.log_dir(b) != ANY_DIR:
            return partition.log_dir(b) != path
        if b in snapshot.broker and len(dirs := snapshot.broker[b].log_dirs) == 1:
            return normpath(dirs[0].path) != normpath(path)
        return b in (change.origin or change.replicas) and bool(partition.log_dirs or b in snapshot.down)

    return tuple(b for b, path in change.named_dirs.items() if b in partition.origin and to_copy(b, path))


def _bad_target(move: Move, snapshot: Snapshot) -> TargetObstacle | None:
    return moving.bad_target(snapshot, move.origin, move.target) or moving.bad_log_dir(snapshot, move)


def _work(
    moves: list[Move],
    direction: Direction,
    snapshot: Snapshot,
    limits: Limits,
    ledger: Ledger,
    ours: Mapping[PartitionId, Move],
    detours: Mapping[PartitionId, Change],
    no_lowering: str | None,
) -> Work:
    """`ours` are the moves of an earlier run that are still in flight."""
    rule, room = MinIsrRule(snapshot), Room(snapshot, limits.max_disk, whole=True)
    spare, flying, held, cancelling = {}, set(), {}, {}
    lowered: dict[str, tuple[int, int]] = {}
    staying: dict[int, set[str]] = defaultdict(set)  # by broker, the log dirs that are named to it to stop a copy
    for move in moves:
        partition, min_isr = snapshot.partition[move.id], moving.true_min_isr(snapshot, move.id.topic, ledger.min_isr)
        spare[move.id] = len(snapshot.live_isr(partition)) - min(min_isr or 1, len(partition.origin))
        spare[move.id] -= MOST_REPLICAS * 2 * partition.moving  # what is in flight is seen to first
        why: MoveObstacle | None = None
        unseen = move.id in ours and move.between_dirs and ours[move.id].log_dirs == move.log_dirs
        copying = unseen or not partition.copying.keys().isdisjoint(move.between_dirs)
        if to_stop := copied_elsewhere(move.named_dirs, partition):
            cancelling[move.id], copying = _as_it_goes(partition), False
            for each in to_stop:
                staying[each.broker].add(move.named_dirs[each.broker])
        on_a_leg = partition.moving and move.id in detours and not direction.turns_back(partition, move.target)
        if on_a_leg or (partition.target == move.target and (partition.moving or copying)):
            flying.add(move.id)
        elif partition.moving:
            cancelling.setdefault(move.id, Move(move.id, move.target, partition.target))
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
    beside = {pid: move for pid, move in ours.items() if pid not in spare or (move.between_dirs and pid not in flying)}
    return Work(
        direction=direction,
        moves=tuple(moves),
        urgency=tuple(spare[move.id] for move in moves),
        flying=frozenset(flying),
        held=held,
        lowered=lowered,
        warnings=(*filter(None, map(rule.warning, sorted(lowered))), *_undone_demotions(moves, snapshot)),
        bystanders=beside | cancelling,
        lifted_cordons=_lifted_cordons(staying, snapshot, ledger),
        detours=detours,
    )


def _undone_demotions(moves: list[Move], snapshot: Snapshot) -> list[str]:
    """A plan may be older than a demotion, or another tool's."""
    demoted = snapshot.demoted
    led = [move for move in moves if move.target[0] in demoted and not demoted.issuperset(move.target)]
    if not led:
        return []
    brokers, names = words.named("broker", {move.target[0] for move in led}), words.some([move.id for move in led])
    return [f"This makes demoted {brokers} the preferred leader of {names}. Plan again to avoid that."]


def _as_it_goes(partition: Partition) -> Move:
    """What is in flight of a partition that is being copied between log dirs."""
    copying = partition.copying
    dirs = listed_dirs(partition.target, {b: future.log_dir for b, future in copying.items()})
    within = tuple(b for b in partition.origin if b in copying and b in partition.target)
    return Move(partition.id, partition.origin, partition.target, log_dirs=dirs, between_dirs=within)


def _lifted_cordons(staying: Mapping[int, set[str]], snapshot: Snapshot, ledger: Ledger) -> dict[int, str]:
    """A run that was cut short may have lifted one already, which must then stay so."""
    earlier = {each.resource.name for each in ledger.overrides if each.key == CORDONED}
    lifted = {}
    for b, paths in staying.items():
        cordoned = [each.path for each in snapshot.broker[b].log_dirs if each.cordoned]
        if paths.intersection(cordoned) or str(b) in earlier:
            lifted[b] = ",".join(path for path in cordoned if path not in paths)
    return lifted
