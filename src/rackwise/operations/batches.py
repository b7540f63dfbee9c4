"""The batches that `roll` and `reconfigure` show beforehand, and how their restarts ended."""

from collections.abc import Collection
from dataclasses import dataclass, replace

from rackwise.batching import costs
from rackwise.batching.batches import Batches, fewest_batches
from rackwise.control.lease import HANDOVER_SECONDS
from rackwise.control.roll import Roll, RollOptions, RollRecord
from rackwise.model import words
from rackwise.model.errors import RackwiseError, Refused
from rackwise.model.obstacle import Blocked, PartitionObstacle
from rackwise.model.snapshot import Snapshot, require_whole
from rackwise.operations.ok_to_stop import require_known
from rackwise.operations.restarts import Restarts
from rackwise.operations.runnable import AGAIN, Op, Ran
from rackwise.safety.stopping import StopRules


@dataclass(frozen=True)
class Schedule:
    snapshot: Snapshot
    found: Batches
    strains: list[costs.Strain | None]
    strays: costs.Strays | None
    unavailable: list[str]  # the topics whose writes are allowed to fail
    restarting: tuple[int, ...] = ()  # at the request of the earlier run that this one resumes

    def require_possible(self) -> None:
        if blocked := next(filter(is_for_good, self.found.blocked), None):
            raise Refused(f"Nothing was restarted: node {blocked.node} is blocked, and waiting will not help.")


def is_for_good(blocked: Blocked) -> bool:
    """Waiting may unblock a node, unless a partition has no replica to spare even when all are in sync."""
    return isinstance(blocked.obstacle, PartitionObstacle) and blocked.obstacle.kind == "factor"


def schedule(snapshot: Snapshot, nodes: Collection[int], options: RollOptions, from_files: bool) -> Schedule:
    require_whole(snapshot, "what may stop")
    rules = StopRules(snapshot, options.force_nodes, options.accept_unavailable)
    rules.require_known({*nodes, *options.force_nodes})
    found = fewest_batches(rules, nodes, options.cap, options.condition, options.canary)
    require_known(snapshot, (blocked.obstacle for blocked in found.blocked), from_files)
    strays = costs.strays(rules, found.batches, options.cap, options.condition, options.canary)
    return Schedule(snapshot, found, costs.strains(snapshot, found.batches), strays, rules.unavailable(nodes))


def handover(earlier: RollRecord | None) -> float:
    """A restart may move the lease's coordinator, and a dead holder's lease starts afresh with each move."""
    return 3 * HANDOVER_SECONDS if earlier and earlier.under_way else HANDOVER_SECONDS


def counting_hooks(ran: Ran[Op], roll: Roll | None, restarts: Restarts) -> Ran[Op]:
    """A --before that has run is a change, though no node was restarted."""
    return replace(ran, changed=True) if roll and roll.state.abandoned and restarts.before else ran


def restart_error(ran: Ran[Op], roll: Roll | None, restarts: Restarts) -> RackwiseError | None:
    advice = AGAIN
    if roll and roll.state.abandoned and restarts.before:
        advice = f"--before has run for {words.named('node', roll.state.abandoned)}, and --after has not. {advice}"
    if roll and roll.state.record.under_way:
        advice = f"{words.named('Node', roll.state.record.under_way)} may still be restarting. {advice}"
    return ran.error(advice, "Nothing was restarted.")
