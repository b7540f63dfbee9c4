"""What the journal keeps of a plan, so that it can be resumed or rolled back without its file."""

import hashlib

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from rackwise.model.errors import BadInput
from rackwise.model.moves import Limits
from rackwise.model.plan import Change, Plan
from rackwise.model.snapshot import Snapshot

APPLYING, LAST_PLAN = "apply", "apply-plan"  # the names in the journal of the Applying and of its plan
PLANS = "plan-"  # how the names of other tools' plans begin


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


def lacks_origins(plan: Plan) -> bool:
    """Other tools' files do not say where each partition started."""
    return any(change.origin is None for change in plan.partitions)


def reversed_plan(plan: Plan, started: Plan | None) -> Plan:
    """`started` is the same plan as the journal has it, with its origins."""
    origins = {change.id: change.origin for change in (started or plan).partitions}
    changes = []
    for change in plan.partitions:
        if (origin := change.origin or origins.get(change.id)) is None:
            raise BadInput(
                f"The file does not say where {change.id} started, and there is no record of applying it. "
                "Apply the assignment that you saved beforehand instead."
            )
        changes.append(Change(change.topic, change.partition, origin, change.replicas))
    return Plan(version=plan.version, partitions=tuple(changes))


def with_origins(plan: Plan, snapshot: Snapshot, started: Plan | None) -> Plan:
    """An earlier record stands for the partitions that have left, or begun to."""
    earlier = {change.id: change.origin for change in started.partitions} if started else {}

    def origin(change: Change) -> tuple[int, ...]:
        partition = snapshot.partition[change.id]
        left = partition.target == change.replicas
        return change.origin or (left and earlier.get(change.id)) or partition.origin

    return replace(plan, partitions=tuple(replace(change, origin=origin(change)) for change in plan.partitions))
