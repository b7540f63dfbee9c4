"""What `apply` does around a plan that empties log dirs: cordon them first, and count what is left in them after."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from rackwise.cluster.interface import Cluster
from rackwise.control import throttles
from rackwise.control.cordon import Cordon, can_cordon, cordoned_in, resource_of, with_cordons
from rackwise.control.overrides import entries
from rackwise.model import words
from rackwise.model.admin import CORDONED
from rackwise.model.errors import Denied, Refused, Unsupported
from rackwise.model.moves import Ledger, Move
from rackwise.model.plan import Plan
from rackwise.model.snapshot import ANY_DIR, LogDirId, Snapshot


@dataclass(frozen=True)
class Cordons:
    """What a run does about them before its first move."""

    to_set: tuple[LogDirId, ...] = ()
    to_lift: tuple[LogDirId, ...] = ()
    skipped: tuple[tuple[LogDirId, str], ...] = ()  # each with the reason

    @property
    def changing(self) -> tuple[LogDirId, ...]:
        return self.to_set or self.to_lift


@dataclass(frozen=True)
class Drained:
    log_dir: LogDirId
    replicas: int | None  # that it still holds, if that is known
    cordons: tuple[str, ...] = ()  # the paths of all its broker's cordoned log dirs

    @property
    def cordoned(self) -> bool:
        return self.log_dir.path in self.cordons


def drained_by(plan: Plan | None) -> tuple[LogDirId, ...]:
    return plan.claims.remove_log_dirs if plan and plan.claims else ()


def cordons_to_lift(plan: Plan, snapshot: Snapshot, ledger: Ledger) -> Cordons:
    """Before a rollback, or the replicas could not return. Raises Refused where the cordon cannot be seen."""
    dirs, cordoned = drained_by(plan), cordoned_in(snapshot)
    if down := snapshot.down.intersection(each.broker for each in dirs):
        raise Refused(f"A drain cannot be rolled back with {words.named('broker', down)} down. Bring that back first.")
    lifted = {each.resource: entries(each.original) for each in ledger.overrides if each.key == CORDONED}
    if any(each.path in lifted.get(resource_of(each), ()) for each in dirs):
        raise Refused("A `rackwise cancel` was cut short while it had a cordon lifted. Run it again first.")
    return Cordons(to_lift=tuple(each for each in dirs if each in cordoned))


def cordons_to_set(cluster: Cluster, plan: Plan, snapshot: Snapshot) -> Cordons:
    usable = {LogDirId(b.id, each.path) for b in snapshot.brokers for each in b.log_dirs if each.usable}
    wanted = [each for each in drained_by(plan) if each in usable or each.broker in snapshot.down]
    if not wanted:
        return Cordons()
    try:
        configs = cluster.configs(set(map(resource_of, wanted)), [CORDONED])
    except (Denied, Unsupported) as error:
        return Cordons(skipped=tuple((each, str(error).rstrip(".")) for each in wanted))
    after, named = with_cordons(snapshot, wanted, True), {b for change in plan.partitions for b in change.replicas}
    skipped = {}
    for each in wanted:
        if resource_of(each) not in configs:
            skipped[each] = "its broker is down"
        elif not can_cordon(each, configs):
            skipped[each] = "that needs Kafka 4.3"
        elif after.broker[each.broker].cordoned and each.broker in named:
            skipped[each] = "it would leave the broker no open log dir, and Kafka would then refuse the plan"
    return Cordons(tuple(each for each in wanted if each not in skipped), skipped=tuple(skipped.items()))


def drained(dirs: Sequence[LogDirId], snapshot: Snapshot) -> tuple[Drained, ...]:
    if not dirs:
        return ()
    brokers = {each.broker for each in dirs}
    held = Counter((b, p.log_dir(b)) for p in snapshot.partitions for b in brokers.intersection(p.replicas))
    held.update((b, future.log_dir) for p in snapshot.in_flight.values() for b, future in p.copying.items())
    found = []
    for each in dirs:
        own = snapshot.broker[each.broker].log_dirs if each.broker in snapshot.broker else ()
        unplaced = held[each.broker, ANY_DIR]
        replicas = held[each.broker, each.path] + (unplaced if [d.path for d in own] == [each.path] else 0)
        known = replicas or (own and not unplaced and not snapshot.missing)
        found.append(Drained(each, replicas if known else None, tuple(d.path for d in own if d.cordoned)))
    return tuple(found)


def cordoned(dirs: Sequence[LogDirId], before: Snapshot, cordoning: Cordon | None) -> tuple[Drained, ...]:
    """Those of these log dirs that a run has left cordoned, told without another look."""
    if cordoning and cordoning.changed:
        before = with_cordons(before, [d for d in cordoning.dirs if resource_of(d) not in cordoning.refused], True)
    return tuple(each for each in drained(dirs, before) if each.cordoned)


def require_no_stale_cordon(stale: Sequence[LogDirId], moves: Sequence[Move], cordons: Cordons) -> None:
    """Kafka would refuse the throttles of such a broker, unless the run writes its cordons anew first."""
    throttled = {resource for move in moves for resource, _ in throttles.slots(move)} if stale else set()
    throttled.difference_update(map(resource_of, cordons.changing))
    if blocking := [each for each in stale if resource_of(each) in throttled]:
        raise Refused(
            f"No throttle can be set while a cordon is left on {words.some(blocking)}, which is no longer in log.dirs. "
            f"Take the path out of that broker's {CORDONED} with kafka-configs, and try again."
        )
