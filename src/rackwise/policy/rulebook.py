"""What a policy asks of one cluster: its rules in terms of broker ids, and the topics that each one covers.

Whatever is not known fails closed. A broker without a label that a rule needs is not allowed by that rule, and a rule
that depends on which cluster this is cannot be used until the cluster has a name.

What `survive` allows depends on a topic's factor and min ISR, so it also gives a cap for each pair of them. A cap is a
demand that is only a warning and holds for one factor. A placement thus meets the one that fits, whatever factor a plan
gives the topic, and a topic that cannot survive stands in the way of no plan.
"""

import re
from collections.abc import Sequence
from functools import cache, cached_property, partial

import numpy as np
from msgspec import Struct

from rackwise.model import words
from rackwise.model.errors import BadInput
from rackwise.model.policy import RACK, Globs, Policy, Range, Rule, Selector
from rackwise.model.record import RECORD_TOPIC
from rackwise.model.shape import Quota
from rackwise.model.snapshot import Snapshot
from rackwise.model.table import Bools
from rackwise.policy.globs import Names, matches
from rackwise.policy.labels import Labels

_CAPPED_FACTORS = 9  # `survive` has caps for factors up to this, or up to the cluster's largest
_CLUSTER_ID = re.compile(r"[\w-]{21}[AQgw]")  # 16 bytes in base64, as Kafka writes them


class Limit(Struct, frozen=True):
    """A quota, with the brokers' name for a message."""

    quota: Quota
    where: str  # "dc dc1"


class Demand(Struct, frozen=True, eq=False):
    """One rule, on one cluster."""

    rule: Rule
    allowed: frozenset[int]
    unlabelled: frozenset[int]  # not allowed only because they lack one of `labels`
    labels: tuple[str, ...]
    limits: tuple[Limit, ...]
    leaders: frozenset[int] | None
    factors: tuple[Range, ...]
    banned: bool  # its topics may not exist on this cluster
    for_min_isr: int | None = None  # set on a cap, which is only for the rule's topics that have this min ISR

    def narrows(self, brokers: frozenset[int]) -> bool:
        """Whether some choice among all these brokers would break it."""
        if self.rule.survive not in (None, RACK):  # Kafka itself spreads replicas over racks
            return True
        return self.allowed != brokers or bool(self.limits) or self.leaders not in (None, brokers)


class Rulebook:
    def __init__(self, snapshot: Snapshot, policy: Policy) -> None:
        self.policy = policy
        self._snapshot = snapshot
        by_id = [name for name, cluster_id in policy.clusters if cluster_id and cluster_id == snapshot.cluster_id]
        self.cluster = by_id[0] if by_id else policy.cluster
        known = {broker.id: broker.rack or None for broker in snapshot.brokers}
        self.racks: dict[int, str | None] = {b: known.get(b) for b in snapshot.table.broker_index}
        self.brokers = frozenset(self.racks)
        self.labels = Labels(self.racks, [one for one in policy.brokers if self._here(one.clusters, one.match.line)])
        self.unmatched: list[Selector] = list(self.labels.unmatched)
        self.retired = snapshot.retired
        stated = [self._demand(rule) for rule in policy.rules if self._here(rule.clusters, rule.line)]
        self.demands = tuple(each for demand in stated for each in (demand, *self._caps(demand)))
        if self.unmatched and not policy.shared:
            raise BadInput(self.explain_unmatched(self.unmatched[0]))

    def explain_unmatched(self, selector: Selector) -> str:
        return f"{self.policy.at(selector.line)}: {selector} matches no broker. {self.labels.hint(selector)}"

    def cap(self, demand: Demand, min_isr: int, factor: int) -> Demand:
        """What a rule with `survive` asks of a partition with this min ISR and factor."""
        rule, label, most = demand.rule, demand.rule.survive or RACK, max(factor - min_isr, 0)
        groups = self.labels.groups(label).items()
        return Demand(
            rule=Rule(rule.name, rule.topics, rule.exclude, severity="warning", line=rule.line),
            allowed=self.brokers - self.labels.lacking([label]),
            unlabelled=frozenset(),
            labels=(),
            limits=tuple(Limit(Quota(members, 0, most, rule.name), f"{label} {value}") for value, members in groups),
            leaders=None,
            factors=(Range(factor, factor),),
            banned=False,
            for_min_isr=min_isr,
        )

    def _caps(self, demand: Demand) -> list[Demand]:
        if not demand.rule.survive:
            return []
        min_isrs = {1, 2, *(topic.min_isr for topic in self._snapshot.topics if topic.min_isr)}
        largest = max(_CAPPED_FACTORS, self._snapshot.table.replicas.shape[1])
        return [self.cap(demand, least, n) for least in sorted(min_isrs) for n in range(least + 1, largest + 1)]

    def covering(self, topic: str) -> tuple[bool, ...]:
        """For each demand: whether it covers the topic, which need not exist."""
        row = self._snapshot.table.topic_index.get(topic)
        return tuple((self._coverage([topic])[0] if row is None else self.coverage[row]).tolist())

    @cached_property
    def coverage(self) -> Bools:
        """A row for each topic of the snapshot's table, a column for each demand."""
        return self._coverage(self._snapshot.table.topics)

    def _coverage(self, topics: Sequence[str]) -> Bools:
        """A copy answers to its own name and to those of its originals, both in `topics` and in `except`."""
        mirrors = self.policy.mirrors
        prefixes = tuple(alias + mirrors.separator for alias in mirrors.aliases)
        copies = [(n, name) for n, t in enumerate(topics) if t.startswith(prefixes) for name in mirrors.originals(t)]
        names = Names([*topics, *(name for _, name in copies)])
        owner = np.array([n for n, _ in copies], np.int64)

        def answering(globs: Globs) -> Bools:
            found = names.matching(globs)
            found[owner[found[len(topics) :]]] = True
            return found[: len(topics)]

        coverage = np.zeros((len(topics), len(self.demands)), np.bool_)
        with_min_isr = cache(partial(self._with_min_isr, topics))
        for n, demand in enumerate(self.demands):
            if demand.for_min_isr is None:
                coverage[:, n] = of_rule = answering(demand.rule.topics) & ~answering(demand.rule.exclude)
            else:  # a cap comes after its rule
                coverage[:, n] = of_rule & with_min_isr(demand.for_min_isr)
        return coverage

    def _with_min_isr(self, topics: Sequence[str], min_isr: int) -> Bools:
        """A topic that does not exist yet may get any, so it is under every cap. The record is under none."""
        snapshot = self._snapshot
        alike = {topic.name for topic in snapshot.topics if topic.min_isr == min_isr}
        known = snapshot.table.topic_index
        return np.array([name != RECORD_TOPIC and (name in alike or name not in known) for name in topics], np.bool_)

    def _here(self, clusters: Globs, line: int) -> bool:
        """Whether this cluster is one of these; no list at all means every cluster."""
        cluster_id = self._snapshot.cluster_id
        if not clusters or "*" in clusters or (cluster_id and matches(cluster_id, clusters)):
            return True
        if cluster_id and all(map(_CLUSTER_ID.fullmatch, clusters)):
            return bool(self.cluster and matches(self.cluster, clusters))
        declared = dict(self.policy.clusters)
        problem = f"{self.policy.at(line)}: this depends on which cluster it is, and"
        if self.cluster is None:
            raise BadInput(f"{problem} the cluster has no name. Use --context NAME, or --cluster NAME.")
        if declared and self.cluster not in declared:
            advice = words.suggestion(self.cluster, declared) or " Add it there, or pass --cluster NAME."
            raise BadInput(f"{problem} {self.cluster!r} is not under `clusters`.{advice}")
        if declared.get(self.cluster) and cluster_id and declared[self.cluster] != cluster_id:
            raise BadInput(f"{problem} `clusters` gives {self.cluster!r} another id than {cluster_id}. Correct one.")
        return matches(self.cluster, clusters)

    def _pick(self, selector: Selector, expected: bool) -> frozenset[int]:
        picked = self.labels.matching(selector)
        if expected and not picked:
            self.unmatched.append(selector)
        return picked

    def _demand(self, rule: Rule) -> Demand:
        banned = not self._here(rule.only_clusters, rule.line)
        allowed = possible = self.brokers
        needed: list[str] = []
        limits: list[Limit] = []
        factors = [rule.factor] if rule.factor else []
        if rule.only:
            allowed, possible = self._pick(rule.only, not banned), self.labels.possible(rule.only)
            needed += [label for label, _ in rule.only.labels]
        if rule.never:
            possible -= self._pick(rule.never, not banned)
            allowed -= self.labels.possible(rule.never)
            needed += [label for label, _ in rule.never.labels]
        if counts := rule.replicas:
            groups = self.labels.groups(counts.by)
            for value, n in counts.counts:
                if value not in groups and not banned:
                    self.unmatched.append(Selector(None, ((counts.by, (value,)),), counts.line))
                limits.append(Limit(Quota(groups.get(value, frozenset()), n, n, rule.name), f"{counts.by} {value}"))
            listed = frozenset[int]().union(*(limit.quota.brokers for limit in limits))
            allowed &= listed
            possible &= listed | self.labels.lacking([counts.by])
            needed.append(counts.by)
            factors.append(Range(counts.total, counts.total))
        if spread := rule.spread:
            allowed &= self._pick(Selector(None, ((spread.by, ("*",)),), spread.line), not banned)
            for value, members in self.labels.groups(spread.by).items():
                limits.append(Limit(Quota(members, 0, spread.most, rule.name), f"{spread.by} {value}"))
            needed.append(spread.by)
        if rule.survive:
            allowed &= self._pick(Selector(None, ((rule.survive, ("*",)),), rule.line), not banned)
            needed.append(rule.survive)
        leaders = self._pick(rule.leader, not banned) if rule.leader else None
        labels = tuple(dict.fromkeys(needed))
        return Demand(rule, allowed, possible - allowed, labels, tuple(limits), leaders, tuple(factors), banned)
