"""The legal replica sets of each topic: what the policy asks, then the rack rule within what that leaves.

`plan`, `check` and `topic` all ask here, so they cannot disagree. A rule that is only a warning is obeyed wherever it
can be, and never stands in the way.
"""

from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from rackwise.model import words
from rackwise.model.policy import Policy
from rackwise.model.shape import Quota, Shape, Unplaceable
from rackwise.model.snapshot import Snapshot
from rackwise.model.table import Ints
from rackwise.policy.racks import KEEP_RACKS, even_over_racks
from rackwise.policy.rulebook import Demand, Rulebook
from rackwise.policy.sets import choices


class Duty(NamedTuple):
    """A rule of the policy, as it applies to one topic."""

    demand: Demand
    covered: bool  # if not, the topic only has to keep off the rule's dedicated brokers

    @property
    def binding(self) -> bool:
        """Whether it must be met. A rule that is only a warning need not be."""
        return self.demand.rule.severity == "error"


Duties = tuple[Duty, ...]
Quotas = tuple[Quota, ...]


class Kinds(NamedTuple):
    """Topics under the same rules are of one kind."""

    of_topic: Ints  # for each topic of the snapshot's table
    duties: list[Duties]  # for each kind


class Placement:
    def __init__(self, snapshot: Snapshot, policy: Policy | None = None, ignore_racks: bool = False) -> None:
        """Raises BadInput if the policy does not fit the cluster, as when a selector matches no broker."""
        self.rulebook = Rulebook(snapshot, policy or Policy())
        self._racks = {} if ignore_racks else self.rulebook.racks
        self._topic_index = snapshot.table.topic_index
        self._shapes: dict[tuple[Duties, int, frozenset[int], Quotas], Shape | Unplaceable] = {}
        self._with_rack_rule: dict[Shape, Shape] = {}

    @cached_property
    def kinds(self) -> Kinds:
        coverage = self.rulebook.coverage
        keys = map(bytes, np.packbits(coverage, axis=1)) if coverage.size else [b""] * len(coverage)
        numbers: dict[bytes, int] = {}
        of_topic = np.array([numbers.setdefault(key, len(numbers)) for key in keys], np.int64)
        examples = np.unique(of_topic, return_index=True)[1]
        return Kinds(of_topic, [self._duties(row) for row in coverage[examples].tolist()])

    def duties(self, topic: str) -> Duties:
        """The rules that bear on a topic, which need not exist."""
        row = self._topic_index.get(topic)
        if row is None:
            return self._duties(self.rulebook.covering(topic))
        return self.kinds.duties[int(self.kinds.of_topic[row])]

    def leader_rules(self, topic: str) -> dict[str, frozenset[int]]:
        """By the name of each binding rule on who leads the topic, the brokers that may."""
        demands = (duty.demand for duty in self.duties(topic) if duty.covered and duty.binding)
        return {demand.rule.name: demand.leaders for demand in demands if demand.leaders is not None}

    def factor(self, topic: str, factor: int) -> int:
        """The replication factor nearest to this one that the policy allows; this one if it allows none."""
        duties = self.duties(topic)
        ranges = [one for duty in duties if duty.covered and duty.binding for one in duty.demand.factors]
        raised = max([factor, *(one.least for one in ranges)])
        nearest = min([raised, *(one.most for one in ranges if one.most)])
        return nearest if all(nearest in one for one in ranges) else factor

    def shape(self, topic: str, factor: int, available: frozenset[int]) -> Shape | Unplaceable:
        """The legal sets of `factor` brokers among those available. Equal shapes are one object."""
        return self.shape_under(self.duties(topic), factor, available)

    def shape_under(
        self, duties: Duties, factor: int, available: frozenset[int], asked: Quotas = ()
    ) -> Shape | Unplaceable:
        """As `shape`, for a topic with these duties. Quotas that a request has `asked` for bind as rules do."""
        key = duties, factor, available, asked
        if key not in self._shapes:
            self._shapes[key] = self.rackless(available) or self._shape(*key)
        return self._shapes[key]

    def rackless(self, available: frozenset[int]) -> Unplaceable | None:
        """Why the rack rule cannot be applied, if only some of these brokers have a rack."""
        without = [b for b in available if self._racks.get(b) is None]
        if len(without) in (0, len(available)):
            return None
        return Unplaceable(
            f"No rack is known for {words.named('broker', without)}, though the other brokers have one. "
            "Set broker.rack there, or pass --ignore-racks."
        )

    def _duties(self, covering: Sequence[bool]) -> Duties:
        pairs = zip(self.rulebook.demands, covering, strict=True)
        return tuple(Duty(demand, covered) for demand, covered in pairs if covered or demand.rule.dedicated)

    def _shape(self, duties: Duties, factor: int, available: frozenset[int], asked: Quotas) -> Shape | Unplaceable:
        """Meet the binding rules, then each warning that can still be met, then the rack rule."""
        shape = shape_from_rules(duties, factor, available, asked)
        if shape is None:
            kept = [duty for duty in duties if duty.binding]
            shape = shape_from_rules(kept, factor, available, asked)
            if shape is None and asked and (lawful := shape_from_rules(kept, factor, available)):
                return self._why_not_as_asked(lawful, asked)
            if shape is None:
                return self.why_unplaceable(kept, factor, available)
            for duty in duties:
                if not duty.binding and (narrower := shape_from_rules([*kept, duty], factor, available, asked)):
                    kept, shape = [*kept, duty], narrower
        if shape not in self._with_rack_rule:
            self._with_rack_rule[shape] = even_over_racks(shape, self._racks)
        return self._with_rack_rule[shape]

    def _why_not_as_asked(self, lawful: Shape, asked: Quotas) -> Unplaceable:
        """For quotas that none of the sets which the policy allows can meet."""
        flags = " and ".join(sorted({quota.rule for quota in asked}))
        for quota in asked:
            have = len(quota.brokers & lawful.allowed)
            if quota.rule == KEEP_RACKS and have < quota.least and (rack := self._racks.get(min(quota.brokers))):
                return Unplaceable(
                    f"It has {words.count(quota.least, 'replica')} in rack {rack}, which has "
                    f"{words.count(have, 'broker')} that it may use. Add a broker there, or plan without {KEEP_RACKS}."
                )
        return Unplaceable(
            f"No choice of {words.count(lawful.factor, 'broker')} that it may use is as {flags} would have it. "
            f"Add a broker, or plan without {flags}."
        )

    def why_unplaceable(self, duties: list[Duty], factor: int, available: frozenset[int]) -> Unplaceable:
        """For rules that cannot be met. Those that are not part of the conflict are left out of the answer."""
        wanted = words.count(factor, "replica")
        if len(available) < factor:
            return Unplaceable(
                f"There are only {words.count(len(available), 'broker')} to hold {wanted}.", too_few_brokers=True
            )
        for duty in tuple(duties):
            rest = [other for other in duties if other is not duty]
            if shape_from_rules(rest, factor, available) is None:
                duties = rest
        rules = [duty.demand.rule for duty in duties]
        named = words.some([f"{rule.name!r} ({self.rulebook.policy.at(rule.line)})" for rule in rules], len(rules))
        verdict = f"Rule {named} cannot be met" if len(rules) == 1 else f"Rules {named} cannot be met together"
        advice = "Change the rule" if len(rules) == 1 else "Change one of them"
        missing = self.rulebook.brokers - available
        if missing and shape_from_rules(duties, factor, self.rulebook.brokers):
            advice += f", or make more of {words.named('broker', missing)} available"
        why = _what_fails(duties, factor, available)
        return Unplaceable(f"{verdict} with {wanted}: {why}. {advice}.")


def shape_from_rules(
    duties: Iterable[Duty], factor: int, available: frozenset[int], asked: Quotas = ()
) -> Shape | None:
    """The sets that meet these rules and quotas, leaving the rack rule aside; None if there is none."""
    allowed = _allowed(duties := list(duties), available).difference(*(q.brokers for q in asked if not q.most))
    demands = [duty.demand for duty in duties if duty.covered]
    if len(allowed) < factor or any(factor not in one for demand in demands for one in demand.factors):
        return None
    quotas = [*(limit.quota for demand in demands for limit in demand.limits), *asked]
    leaders = None
    for demand in demands:
        if demand.leaders is not None:
            leaders = demand.leaders & (allowed if leaders is None else leaders)
            quotas.append(Quota(leaders, 1, factor, demand.rule.name))
    within = [replace(quota, brokers=quota.brokers & allowed) for quota in quotas]
    needed = tuple(quota for quota in within if _can_fail(quota, factor, len(allowed)))
    shape = Shape(factor, allowed, needed, None if leaders == allowed else leaders)
    return shape if not needed or choices(shape).exist else None


def _allowed(duties: Iterable[Duty], available: frozenset[int]) -> frozenset[int]:
    for demand, covered in duties:
        available = available & demand.allowed if covered else available - demand.allowed
    return available


def _can_fail(quota: Quota, factor: int, brokers: int) -> bool:
    """Whether some set of `factor` out of so many brokers would break the quota."""
    return quota.least > max(0, factor - brokers + len(quota.brokers)) or quota.most < min(factor, len(quota.brokers))


def _what_fails(duties: Sequence[Duty], factor: int, available: frozenset[int]) -> str:
    demands = [duty.demand for duty in duties if duty.covered]
    allowed = _allowed(duties, available)
    if ranges := [one for demand in demands for one in demand.factors if factor not in one]:
        return f"the replication factor must be {ranges[0]}"
    if len(allowed) < factor:
        reserved = "" if len(demands) == len(duties) else ", as others are dedicated"
        return (f"that leaves only {words.named('broker', allowed)}" if allowed else "no broker is left") + reserved
    for limit in (limit for demand in demands for limit in demand.limits):
        if (have := len(limit.quota.brokers & allowed)) < limit.quota.least:
            return f"{limit.where} needs {limit.quota.least} and has {words.count(have, 'broker')} to use"
    leaders = [demand.leaders for demand in demands if demand.leaders is not None]
    if leaders and not allowed.intersection(*leaders):
        return "no broker that is left may lead"
    return f"no choice among {words.named('broker', allowed)} has the right number in each place"
