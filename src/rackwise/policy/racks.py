"""The rack rule: a replica set is as even over racks as its allowed brokers, and the policy's quotas, permit.

With no quotas the rule is a formula. With quotas, the evenest sets are those with the least sum of squares over racks,
and the rule gives every rack and every quota the range that it has in those sets. Where quotas nest with racks the
choice is a convex flow, whose optima are exactly the flows within such ranges. Where they cross, the ranges admit every
evenest set, and may admit a few others.
"""

from collections import Counter, defaultdict
from collections.abc import Collection, Mapping
from itertools import count

from msgspec.structs import replace

from rackwise.model.shape import Quota, Shape
from rackwise.policy.sets import Choices

KEEP_RACKS = "--keep-racks"


def even_over_racks(shape: Shape, racks: Mapping[int, str | None]) -> Shape:
    """Narrow a shape that has a legal set. The result opens with a quota for each rack."""
    members: dict[str, list[int]] = defaultdict(list)
    for b in shape.allowed:
        members[racks.get(b) or ""].append(b)
    groups = [frozenset(members[rack]) for rack in sorted(members)]
    if not shape.quotas:
        m = next(m for m in count(1) if sum(min(len(group), m) for group in groups) >= shape.factor)
        return replace(shape, quotas=tuple(Quota(g, min(len(g), m - 1), min(len(g), m)) for g in groups))
    quotas = (*(Quota(group, 0, shape.factor) for group in groups), *shape.quotas)
    ranges = Choices(replace(shape, quotas=quotas)).evenest(range(len(groups)))
    narrowed: dict[frozenset[int], Quota] = {}
    for quota, (least, most) in zip(quotas, ranges, strict=True):
        narrowed.setdefault(quota.brokers, replace(quota, least=least, most=most))
    return replace(shape, quotas=tuple(narrowed.values()))


def in_same_racks(replicas: Collection[int], factor: int, racks: Mapping[int, str | None]) -> tuple[Quota, ...]:
    """Quotas that leave each rack the replicas that it has, in place of the rack rule.

    Where the factor rises, those racks gain and no other does. Where it falls, none gains.
    """
    held = Counter(racks[b] for b in replicas)
    quotas = [Quota(frozenset(b for b in racks if racks[b] not in held), 0, 0, KEEP_RACKS)]
    for rack in sorted(held, key=str):
        least, most = (0 if factor < len(replicas) else held[rack]), (factor if factor > len(replicas) else held[rack])
        quotas.append(Quota(frozenset(b for b in racks if racks[b] == rack), least, most, KEEP_RACKS))
    return tuple(quotas)
