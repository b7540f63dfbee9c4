"""What `import rackwise` offers. These names keep working in every later release."""

from collections.abc import Collection

from rackwise.formats.files import FilePath, write_whole
from rackwise.formats.plan import encode_plan, read_plan
from rackwise.formats.policy import read_policy
from rackwise.formats.snapshot import read_snapshot
from rackwise.model.errors import BadInput, RackwiseError, Refused, Unfinished
from rackwise.model.plan import Plan
from rackwise.model.policy import Policy
from rackwise.model.proposal import Proposal
from rackwise.model.request import Request
from rackwise.model.snapshot import Snapshot
from rackwise.model.violation import Verdict
from rackwise.planner.batches import Batches, batches
from rackwise.planner.proposal import propose
from rackwise.policy import checking
from rackwise.safety.stopping import ok_to_stop

__all__ = [
    "BadInput",
    "Batches",
    "Plan",
    "Policy",
    "Proposal",
    "RackwiseError",
    "Refused",
    "Request",
    "Snapshot",
    "Unfinished",
    "Verdict",
    "batches",
    "check",
    "ok_to_stop",
    "plan",
    "read_plan",
    "read_policy",
    "read_snapshot",
    "write_plan",
]


def plan(snapshot: Snapshot, request: Request | None = None, *, policy: Policy | None = None) -> Proposal:
    """The fewest moves that meet the request; by default, even replica counts. Raises Refused if no plan is legal."""
    return propose(snapshot, request or Request(), policy)


def check(
    snapshot: Snapshot, policy: Policy | None = None, *, plan: Plan | None = None, empty: Collection[int] = ()
) -> Verdict:
    """The violations now, or as they would be after the plan."""
    return checking.check(checking.after(plan, snapshot) if plan else snapshot, policy, empty=empty)


def write_plan(plan: Plan, path: FilePath) -> None:
    write_whole(path, encode_plan(plan))
