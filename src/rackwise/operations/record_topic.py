"""Making the record's topic, and growing it to three replicas."""

from collections.abc import Callable, Collection
from contextlib import suppress

from rackwise.cluster.acls import lacking
from rackwise.cluster.interface import Cluster
from rackwise.control.record_placement import record_replicas
from rackwise.model.admin import Cause, Resource, Scope
from rackwise.model.errors import BadInput, Denied, Refused, Unfinished, Unreachable
from rackwise.model.plan import Plan
from rackwise.model.policy import Policy
from rackwise.model.record import RECORD_CONFIGS, RECORD_PARTITION, RECORD_TOPIC
from rackwise.model.snapshot import ANY_DIR, LogDirId, Replicas, Snapshot
from rackwise.policy.planned import after

SETTLING_SECONDS, POLL_SECONDS = 10.0, 0.1
ITS_TOPIC = Scope(frozenset([RECORD_TOPIC]), sizes=False, quorum=False)


def require_rights(cluster: Cluster) -> None:
    """So that credentials which may create topics do not make one that they cannot use."""
    allowed = cluster.rights([RECORD_TOPIC]).topics.get(RECORD_TOPIC)
    for operation in ("Read", "Write"):
        if allowed is not None and operation not in allowed:
            raise Denied(lacking(operation, [RECORD_TOPIC]))


def require_compacted(cluster: Cluster) -> None:
    """A client that only asked for the topic may have had Kafka create it, with a retention that would lose entries."""
    resource = Resource("topic", RECORD_TOPIC)
    try:
        setting = cluster.configs([resource], ["cleanup.policy"]).get(resource, {}).get("cleanup.policy")
    except Denied:  # Read and Write are all that the record needs
        return
    if setting and "delete" in (setting.value or ""):
        raise Unfinished(f"Topic {RECORD_TOPIC} is not compacted. Set its cleanup.policy to compact, or delete it.")


def create(cluster: Cluster, replicas: Replicas) -> None:
    """Returns once it can be read. That somebody else has just created it is as good."""
    if not replicas:
        raise Unfinished(f"No broker may hold topic {RECORD_TOPIC}.")
    rejection = cluster.create_topic(RECORD_TOPIC, [replicas], RECORD_CONFIGS)
    if rejection and rejection.cause is Cause.DENIED:
        raise Denied(rejection.message)
    if rejection and rejection.cause not in (Cause.EXISTS, Cause.RETRY):
        raise Unfinished(f"Kafka did not create topic {RECORD_TOPIC}: {rejection.message.rstrip('.')}.")
    _wait(cluster, lambda: cluster.read_record(0) is not None)


def grow(cluster: Cluster, replicas: Replicas) -> None:
    """The topic is small, so its move needs no throttle. If Kafka refuses, the next run tries again."""

    def grown() -> bool:
        found = cluster.snapshot(ITS_TOPIC).partition.get(RECORD_PARTITION)
        return found is None or (found.replicas == replicas and not found.moving)

    if not cluster.reassign({RECORD_PARTITION: replicas}):
        _wait(cluster, grown)


def keep_out_of(cluster: Cluster, dirs: Collection[LogDirId]) -> None:
    """Kafka chooses the log dir of a new replica, and may take one that this run is to empty. Its log is still tiny."""

    def clear() -> bool:
        now = cluster.snapshot(Scope(ITS_TOPIC.topics, quorum=False))
        if (record := now.partition.get(RECORD_PARTITION)) is None:
            return False
        better, unseen = {}, False
        for b in {each.broker for each in dirs}.intersection(record.replicas) - now.down:
            others = [d for d in now.broker[b].log_dirs if d.usable and LogDirId(b, d.path) not in dirs]
            unseen |= bool(others) and record.log_dir(b) == ANY_DIR
            if others and LogDirId(b, record.log_dir(b)) in dirs:
                better[RECORD_PARTITION, b] = max(others, key=lambda d: d.free_bytes or 0).path
        refused = cluster.move_log_dirs(better) if better else {}
        return not unseen and len(better) == sum(rejection.final for rejection in refused.values())

    if dirs:
        _wait(cluster, clear)


def placed(
    cluster: Cluster, policy: Callable[[], Policy | None], plan: Plan | None, retiring: Collection[int]
) -> Replicas:
    """Its replicas, chosen for the cluster as it will be once the plan is done.

    A broker that holds nothing may be about to be switched off, so it is used only where the others would give fewer
    replicas or racks.
    """
    now = cluster.snapshot(Scope(quorum=False))
    try:
        then, rules = after(plan, now) if plan else now, policy()
        empty = then.broker.keys() - _holders(then)
        barred = {*retiring, *(empty & _holders(now))}
        choices = [record_replicas(then, rules, avoid) for avoid in (empty | barred, barred)]
    except (BadInput, Refused) as error:
        raise Unfinished(f"Topic {RECORD_TOPIC} cannot be placed. {error}") from error
    return max(choices, key=lambda replicas: (len(replicas), len({then.broker[b].rack for b in replicas})))


def _holders(snapshot: Snapshot) -> set[int]:
    return set(snapshot.table.ids(snapshot.table.target))


def _wait(cluster: Cluster, condition: Callable[[], bool]) -> None:
    deadline = cluster.clock.now() + SETTLING_SECONDS
    while cluster.clock.now() < deadline:
        with suppress(Unreachable):
            if condition():
                return
        cluster.clock.sleep(POLL_SECONDS)
