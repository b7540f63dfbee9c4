"""What the journal keeps of a plan, so that it can be resumed or rolled back without its file."""

import hashlib
from collections.abc import Collection, Mapping

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from rackwise.model.errors import BadInput
from rackwise.model.moves import Limits
from rackwise.model.plan import Change, Plan, listed_dirs, named_dirs
from rackwise.model.snapshot import ANY_DIR, PartitionId, Snapshot
from rackwise.safety.moving import unusable_log_dir

APPLYING, LAST_PLAN = "apply", "apply-plan"  # the names in the journal of the Applying and of its plan
PLANS = "plan-"  # how the names of plans begin whose files do not say where everything started


class Applying(Struct, frozen=True, kw_only=True):
    """The last run of `apply`. Its plan is a document of its own, as that is large and seldom changes."""

    plan: str  # its `name_of`
    rollback: bool = False
    limits: Limits
    finished: bool = False


def name_of(plan: Plan) -> str:
    """Released journals hold plans under this name, so it must not change."""
    targets = sorted((change.id, change.replicas) for change in plan.partitions)
    return PLANS + hashlib.sha256(msgspec.json.encode(targets)).hexdigest()[:20]


def reversed_plan(plan: Plan, started: Plan | None, snapshot: Snapshot) -> Plan:
    """`started` is the same plan as the journal has it, with its origins.

    A replica that returns to a broker goes to the log dir that it left, if that still takes replicas.
    """
    recorded = {change.id: change for change in started.partitions} if started else {}
    changes = []
    for change in plan.partitions:
        earlier = _same_move(change, recorded)
        origin = change.origin or (earlier.origin if earlier else None)
        told = change if change.origin_dirs or not earlier else earlier
        dirs = named_dirs(told.origin or (), told.origin_dirs)
        if origin is None:
            raise BadInput(
                f"The file does not say where {change.id} started, and there is no record of applying it. "
                "Apply the assignment that you saved beforehand instead."
            )
        gone = {b for b, path in dirs.items() if b not in change.replicas and not _takes_replicas(snapshot, b, path)}
        dirs = {b: path for b, path in dirs.items() if b not in gone}
        changes.append(Change(change.topic, change.partition, origin, change.replicas, listed_dirs(origin, dirs)))
    return Plan(version=plan.version, partitions=tuple(changes))


def staying_in_new_dirs(plan: Plan, reverse: Plan) -> list[PartitionId]:
    """The partitions that the plan copies between log dirs, and that its reverse cannot take back."""
    forward = {change.id: change for change in plan.partitions}
    pairs = ((forward[back.id], back) for back in reverse.partitions)
    return [c.id for c, back in pairs if c.named_dirs.keys() & set(back.replicas) - back.named_dirs.keys()]


def with_origins(plan: Plan, snapshot: Snapshot, started: Plan | None, detours: Collection[PartitionId]) -> Plan:
    """An earlier record stands for the partitions and replicas that have left, or begun to."""
    recorded = {change.id: change for change in started.partitions} if started else {}

    def completed(change: Change) -> Change:
        partition, earlier = snapshot.partition.get(change.id), _same_move(change, recorded)
        if partition is None:  # its topic was deleted after the plan was begun
            return earlier or change
        left = partition.target == change.replicas or change.id in detours
        origin = change.origin or (earlier.origin if earlier and left else None) or partition.origin
        before = named_dirs(earlier.origin or (), earlier.origin_dirs) if earlier else {}
        named, dirs = change.named_dirs, {}
        for b in (b for b in origin if b in named or b not in change.replicas):
            now = partition.log_dir(b)
            dirs[b] = before.get(b, now) if now in (ANY_DIR, named.get(b)) else now
        return replace(change, origin=origin, origin_dirs=change.origin_dirs or listed_dirs(origin, dirs))

    return replace(plan, partitions=tuple(map(completed, plan.partitions)))


def _same_move(change: Change, recorded: Mapping[PartitionId, Change]) -> Change | None:
    """Plans that differ only in their log dirs have the same name."""
    earlier = recorded.get(change.id)
    if earlier and earlier.named_dirs != change.named_dirs:
        return replace(earlier, origin_dirs=None)
    return earlier


def _takes_replicas(snapshot: Snapshot, b: int, path: str) -> bool:
    return b not in snapshot.broker or not unusable_log_dir(snapshot, b, path)
