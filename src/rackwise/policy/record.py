"""What a policy asks of the record's topic: where its replicas may be, but never how many there are.

So rules on factor and min ISR pass over it, and a count for each value of a label is only a most.
"""

from collections.abc import Collection

from msgspec.structs import replace

from rackwise.model.record import RECORD_TOPIC
from rackwise.model.shape import Shape, Unplaceable
from rackwise.policy.placement import Duties, Duty, Placement, shape_from_rules
from rackwise.policy.racks import even_over_racks
from rackwise.policy.rulebook import Demand


def record_duties(placement: Placement, tolerated: Collection[int] = ()) -> Duties:
    """The rules as they bear on the record. None of them objects to replicas on the `tolerated` brokers."""
    return tuple(
        Duty(_on_record(demand, tolerated) if covered else _reserving(demand, tolerated), covered)
        for demand, covered in placement.duties(RECORD_TOPIC)
    )


def record_has_room(placement: Placement, factor: int) -> bool:
    """Whether so many of the cluster's brokers could hold it under the binding rules."""
    binding = [duty for duty in record_duties(placement) if duty.binding]
    return shape_from_rules(binding, factor, placement.rulebook.brokers) is not None


def record_shape(placement: Placement, replicas: Collection[int], usable: frozenset[int]) -> Shape | Unplaceable:
    """The sets that a plan may give the record, of which there is always one if any broker is usable.

    Where the rules leave no room for it, it may keep the replicas that it has. Its factor falls only when it must
    leave a broker and no other may take its place.
    """
    if not usable:
        return placement.shape_under((), 1, usable)
    lenient = record_duties(placement, usable.intersection(replicas))
    attempts = [(record_duties(placement), len(replicas)), *((lenient, n) for n in range(len(replicas), 0, -1))]
    for duties, factor in attempts:
        if isinstance(shape := placement.shape_under(duties, factor, usable), Shape):
            return shape
    return even_over_racks(Shape(min(len(replicas), len(usable)), usable, ()), {})


def _on_record(demand: Demand, tolerated: Collection[int] = ()) -> Demand:
    """A rule that covers the record, less what passes over it."""
    limits = []
    for limit in demand.limits:
        most = max(limit.quota.most, len(limit.quota.brokers.intersection(tolerated)))
        limits.append(replace(limit, quota=replace(limit.quota, least=0, most=most)))
    return replace(
        demand,
        rule=replace(demand.rule, factor=None, min_isr=None),
        allowed=demand.allowed.union(tolerated),
        limits=tuple(limits),
        leaders=None if tolerated else demand.leaders,
        factors=(),
        banned=False,
    )


def _reserving(demand: Demand, tolerated: Collection[int]) -> Demand:
    """A rule that keeps its brokers for other topics."""
    return replace(demand, allowed=demand.allowed.difference(tolerated))
