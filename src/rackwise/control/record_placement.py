"""Where the record's one partition lives.

It goes where a new partition would, but it never fails to find a place that some broker could give: where the rules
or the racks leave no room for three replicas, it has fewer. Replicas that it has already are never moved from here.
"""

from collections import Counter
from collections.abc import Collection

from rackwise.model.policy import Policy, Rule
from rackwise.model.record import RECORD_FACTOR, RECORD_PARTITION, RECORD_TOPIC
from rackwise.model.shape import Quota, Shape
from rackwise.model.snapshot import Replicas, Snapshot
from rackwise.planner.new_partitions import NewPartitions
from rackwise.policy.placement import Duty
from rackwise.policy.record import record_duties
from rackwise.policy.rulebook import Demand, Limit
from rackwise.policy.sets import cheapest


def record_replicas(snapshot: Snapshot, policy: Policy | None, avoid: Collection[int]) -> Replicas:
    """Its present replicas, in order, and as many more as bring it to three; () if it has none and none is allowed.

    The snapshot must hold every topic, for the load, and log dirs, for cordons. Raises BadInput if the policy does not
    fit the cluster.
    """
    present: Replicas = ()
    if (row := snapshot.table.find(RECORD_PARTITION)) is not None:
        record = snapshot.table.row(row)
        present = record.replicas
        cordoned = any(broker.cordoned for broker in snapshot.brokers if broker.id in present)
        # Kafka refuses any target that names a cordoned broker, even one that only keeps it.
        if len(present) >= RECORD_FACTOR or record.moving or not snapshot.live_isr(record) or cordoned:
            return present
    if (shape := _widest_shape(snapshot, policy, present, avoid)) is None:
        return present
    replicas, leaders = _load(snapshot)
    # Among brokers with equally few replicas, one with few leaders lets the leaders stay even too.
    chosen = cheapest(
        shape, {b: replicas[b] * (leaders.total() + 1) * RECORD_FACTOR + leaders[b] for b in shape.allowed}
    )
    may_lead = shape.leaders or shape.allowed
    return (*present, *sorted(set(chosen or ()) - set(present), key=lambda b: (b not in may_lead, leaders[b], b)))


def _widest_shape(snapshot: Snapshot, policy: Policy | None, present: Replicas, avoid: Collection[int]) -> Shape | None:
    """The legal sets that hold the present replicas and the most new ones, if there can be any new one."""
    new = NewPartitions(snapshot, policy, RECORD_TOPIC)
    usable = new.available.difference(avoid).union(present)
    if new.placement.rackless(usable):
        new = NewPartitions(snapshot, policy, RECORD_TOPIC, ignore_racks=True)
    duties = (*record_duties(new.placement, present), _keeping(present, usable))
    for factor in range(RECORD_FACTOR, len(present), -1):
        if isinstance(shape := new.placement.shape_under(duties, factor, usable), Shape):
            return shape
    return None


def _keeping(present: Replicas, usable: frozenset[int]) -> Duty:
    """One more rule: every present replica stays."""
    rule = Rule(RECORD_TOPIC, (RECORD_TOPIC,))
    kept = Limit(Quota(frozenset(present), len(present), len(present), rule.name), "its present replicas")
    return Duty(Demand(rule, usable, frozenset(), (), (kept,), None, (), False), True)


def _load(snapshot: Snapshot) -> tuple[Counter[int], Counter[int]]:
    """Replicas and preferred leaders by broker, once the moves in flight are done."""
    table = snapshot.table
    return Counter(table.ids(table.target)), Counter(table.ids(table.target[:, 0]))
