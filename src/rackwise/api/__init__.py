"""What `import rackwise` offers. These names keep working in every later release.

This is the one place where a program's arguments are read, so the code beneath it gets only the types that it declares.
What a cluster does is in `operations`, as it is for the commands, and results are the commands' JSON documents.
"""

from rackwise.api.cluster import Cluster
from rackwise.api.connecting import connect
from rackwise.api.errors import Stopped
from rackwise.api.events import Event
from rackwise.api.offline import (
    Request,
    batches,
    check,
    ok_to_stop,
    plan,
    read_plan,
    read_policy,
    read_snapshot,
    write_plan,
    write_snapshot,
)
from rackwise.api.prepared import Prepared
from rackwise.api.scenarios import brokers_needed, what_if
from rackwise.batching.batches import Batches
from rackwise.model.errors import BadInput, RackwiseError, Refused, TakenOver, Unfinished
from rackwise.model.plan import Plan
from rackwise.model.policy import Policy
from rackwise.model.proposal import Proposal
from rackwise.model.snapshot import Broker, Snapshot
from rackwise.model.violation import Verdict

__all__ = [
    "BadInput",
    "Batches",
    "Broker",
    "Cluster",
    "Event",
    "Plan",
    "Policy",
    "Prepared",
    "Proposal",
    "RackwiseError",
    "Refused",
    "Request",
    "Snapshot",
    "Stopped",
    "TakenOver",
    "Unfinished",
    "Verdict",
    "batches",
    "brokers_needed",
    "check",
    "connect",
    "ok_to_stop",
    "plan",
    "read_plan",
    "read_policy",
    "read_snapshot",
    "what_if",
    "write_plan",
    "write_snapshot",
]
