"""The batches that `roll` and `reconfigure` show beforehand, and how their restarts ended."""

from collections.abc import Collection
from dataclasses import dataclass, replace

from msgspec import Struct, structs

from rackwise.batching import costs
from rackwise.batching.batches import Batches, fewest_batches
from rackwise.cluster.acls import lacking
from rackwise.control.apply import preflight
from rackwise.control.lease import HANDOVER_SECONDS
from rackwise.control.roll import ROLL, Roll, RollOptions, RollRecord, itinerary
from rackwise.control.roll.homes import HOMES, Homes
from rackwise.model import words
from rackwise.model.errors import Denied, RackwiseError, Refused
from rackwise.model.moves import LEDGER, Ledger
from rackwise.model.obstacle import Blocked, PartitionObstacle
from rackwise.model.snapshot import Snapshot, require_whole
from rackwise.operations.measuring import recent_writes
from rackwise.operations.moves import settled_ledger
from rackwise.operations.ok_to_stop import require_known
from rackwise.operations.restarts import Restarts
from rackwise.operations.runnable import AGAIN, Op, Ran
from rackwise.operations.session import Session
from rackwise.policy.globs import matches

ABANDONED = "An abandoned roll has not yet put everything back. Finish that with `rackwise roll --abandon`."
ROLL_SUBJECT = "roll"  # the `Run.subject` of one that relocates


@dataclass(frozen=True)
class Schedule:
    snapshot: Snapshot
    found: Batches
    strains: list[costs.Strain | None]
    strays: costs.Strays | None
    unavailable: list[str]  # the topics whose writes are allowed to fail
    options: RollOptions
    homes: Homes  # what an earlier run has yet to put back
    fragile: list[str]  # the topics that block a node for good, and that --relocate does not name
    relocations: itinerary.Relocations | None = None
    drains: itinerary.Drains | None = None
    restarting: tuple[int, ...] = ()  # at the request of the earlier run that this one resumes

    def require_possible(self) -> None:
        if blocked := next(filter(is_for_good, self.found.blocked), None):
            raise Refused(f"Nothing was restarted: node {blocked.node} is blocked, and waiting will not help.")

    @property
    def subject(self) -> str | None:
        return ROLL_SUBJECT if self.relocations else None

    @property
    def documents(self) -> dict[str, type[Struct]]:
        """Those in the journal that its restarts write. With the ledger among them, `cancel` stops the run."""
        return {ROLL: RollRecord, HOMES: Homes, **({LEDGER: Ledger} if self.relocations else {})}


def is_for_good(blocked: Blocked) -> bool:
    """Waiting may unblock a node, unless a partition has no replica to spare even when all are in sync."""
    return isinstance(blocked.obstacle, PartitionObstacle) and blocked.obstacle.kind == "factor"


def schedule(
    snapshot: Snapshot, nodes: Collection[int], options: RollOptions, homes: Homes, from_files: bool
) -> Schedule:
    require_whole(snapshot, "what may stop")
    rules = options.rules_for_batches(snapshot, homes)
    rules.require_known({*nodes, *options.force_nodes})
    found = fewest_batches(rules, nodes, options.cap, options.condition, options.canary)
    require_known(snapshot, (blocked.obstacle for blocked in found.blocked), from_files)
    strays = costs.strays(rules, found.batches, options.cap, options.condition, options.canary)
    fragile = rules.fragile([blocked.node for blocked in found.blocked if is_for_good(blocked)])
    unavailable = [topic for topic in rules.unavailable(nodes) if not matches(topic, options.relocate)]
    relocations = drains = None
    if options.relocate or homes.relocated:
        relocations, found = itinerary.relocations(snapshot, homes, options, found)
        if len(free := [node for batch in found.batches for node in batch]) < len(nodes):  # the bound is for these
            bound = fewest_batches(rules, free, options.cap, options.condition, options.canary).lower_bound
            found = structs.replace(found, lower_bound=bound)
        unavailable = sorted(relocations.unavailable.union(unavailable))
    if options.drain_leaders:
        moved = {move.id for move in relocations.moves} if relocations else set()
        drains = itinerary.drains(snapshot, options, found.batches, moved)
    strains = drains.strains if drains else costs.strains(snapshot, found.batches)
    return Schedule(snapshot, found, strains, strays, unavailable, options, homes, fragile, relocations, drains)


def read_homes(session: Session) -> Homes:
    return session.journal.read(HOMES, Homes) or Homes()


def with_writes(session: Session, snapshot: Snapshot, options: RollOptions) -> RollOptions:
    """With what producers have lately written to whatever is to move, which takes no wait."""
    topics = {topic for topic in snapshot.topic if options.drain_leaders or matches(topic, options.relocate)}
    return structs.replace(options, writes=recent_writes(session.cluster, snapshot, topics)) if topics else options


def require_rights(session: Session, shown: Schedule) -> None:
    work = shown.relocations.work if shown.relocations else None
    if work or shown.drains or shown.homes:
        rights = session.cluster.rights({move.id.topic for move in work.moves} if work else ())
        if work:
            preflight.require_rights(work, shown.options.limits, rights)
        if (shown.drains or shown.homes) and rights.cluster is not None and "Alter" not in rights.cluster:
            raise Denied(f"Nothing was changed: {lacking('Alter')}.")


def homes_to_begin_with(session: Session, shown: Schedule) -> Homes:
    """Once the record is claimed."""
    homes = read_homes(session)
    if homes.relocated and not shown.relocations:
        raise Refused("Another run has relocated partitions since this one was shown. Run the command again.")
    if shown.relocations:
        settled_ledger(session)  # an errand that moves replicas takes it over
    return homes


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
