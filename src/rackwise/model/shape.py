"""The legal replica sets of a partition, as the policy and the rack rule leave them."""

from collections.abc import Collection

from msgspec import Struct

RACK_RULE = "rack"


class Quota(Struct, frozen=True, cache_hash=True):
    """Between `least` and `most` replicas are on these brokers."""

    brokers: frozenset[int]
    least: int
    most: int
    rule: str = RACK_RULE  # the name of the rule that asks for it


class Shape(Struct, frozen=True, cache_hash=True):
    """The legal replica sets: any `factor` different allowed brokers that meet every quota."""

    factor: int
    allowed: frozenset[int]
    quotas: tuple[Quota, ...]  # each within `allowed`
    leaders: frozenset[int] | None = None  # the first replica is one of these; a quota makes sure that there is one

    @property
    def nested(self) -> bool:
        """Any two quotas are disjoint or one holds the other, so that choosing a set is a flow problem."""
        groups = [quota.brokers for quota in self.quotas]
        return all(a <= b or b <= a or a.isdisjoint(b) for n, a in enumerate(groups) for b in groups[:n])

    def admits(self, replicas: Collection[int]) -> bool:
        """Whether these brokers are a legal set, in some order."""
        return len(replicas) == len(self.allowed.intersection(replicas)) == self.factor and all(
            quota.least <= len(quota.brokers.intersection(replicas)) <= quota.most for quota in self.quotas
        )


class Unplaceable(Struct, frozen=True):
    """Why no replica set is legal."""

    reason: str  # whole sentences, with the way out; they do not name the topic
    too_few_brokers: bool = False  # no rule is to blame
