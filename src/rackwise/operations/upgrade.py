"""Which nodes `roll --to-version` restarts. The nodes themselves show who is done."""

from collections.abc import Collection

from msgspec.structs import replace

from rackwise.control.roll import RollRecord
from rackwise.model import words
from rackwise.model.errors import BadInput, Refused
from rackwise.model.release import Release, Standing, standing
from rackwise.model.snapshot import Snapshot
from rackwise.safety.stopping import StopRules


def behind(
    snapshot: Snapshot, nodes: frozenset[int], wanted: Release, excused: Collection[int], from_files: bool
) -> frozenset[int]:
    """Raises unless each node is known to be behind or on the release. One that is `excused` need not be known."""
    if snapshot.zookeeper_controller is not None:
        raise Refused("On ZooKeeper no broker tells its release, so nothing was restarted. Roll without --to-version.")
    StopRules(snapshot).require_known(nodes.difference(excused))
    found = {each: {node for node in nodes if standing(snapshot, node, wanted) is each} for each in Standing}
    if ahead := found[Standing.AHEAD]:
        raise Refused(
            f"{wanted} is older than the release of {words.named('node', ahead)}, and --to-version only upgrades, so "
            "nothing was restarted. To go back, roll without it."
        )
    if unknown := found[Standing.UNKNOWN].difference(excused):
        raise _unknown(snapshot, unknown, nodes, from_files)
    return nodes - found[Standing.ON]


def resumed(stored: RollRecord, behind: frozenset[int]) -> RollRecord:
    """An interrupted upgrade, for the nodes that are behind now. One that is restarting is still waited for."""
    done = tuple(node for node in stored.done if node not in behind)
    nodes = behind.union(done, stored.under_way)
    attempts = tuple(attempt for attempt in stored.attempts if attempt.node in nodes)
    return replace(stored, nodes=tuple(sorted(nodes)), done=done, attempts=attempts)


def _unknown(snapshot: Snapshot, unknown: set[int], nodes: frozenset[int], from_files: bool) -> BadInput | Refused:
    if down := unknown & snapshot.down:
        return Refused(
            f"The release of {words.named('broker', down)} is unknown while that is down, so nothing was restarted. "
            f"Bring it back, or pass --force-node {words.ids(down)} to restart it first."
        )
    if from_files:
        return BadInput(
            f"The files do not give the release of {words.named('node', unknown)}. Use `rackwise snapshot`."
        )
    reasons = (voter.unreachable for node, voter in snapshot.controller.items() if node in unknown)
    why = next((f" ({reason.rstrip('.')})" for reason in reasons if reason), "")
    rest = f", and the others with --nodes {words.ids(nodes - unknown)}" if nodes - unknown else ""
    return Refused(
        f"The release of {words.named('node', unknown)} cannot be read{why}, so nothing was restarted. Roll "
        f"--nodes {words.ids(unknown)} without --to-version{rest}."
    )
