"""What a policy asks of one cluster: its rules in terms of broker ids, and the topics that each one covers.

Whatever is not known fails closed. A broker without a label that a rule needs is not allowed by that rule, and a rule
that depends on which cluster this is cannot be used until the cluster has a name.
"""

import re
from collections.abc import Sequence
from functools import cached_property

import numpy as np
from msgspec import Struct

from rackwise.model import words
from rackwise.model.errors import BadInput
from rackwise.model.policy import Globs, Policy, Range, Rule, Selector
from rackwise.model.shape import Quota
from rackwise.model.snapshot import Snapshot
from rackwise.model.table import Bools
from rackwise.policy.globs import Names, matches
from rackwise.policy.labels import Labels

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

    def narrows(self, brokers: frozenset[int]) -> bool:
        """Whether some choice among all these brokers would break it."""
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
        self.demands = tuple(self._demand(rule) for rule in policy.rules if self._here(rule.clusters, rule.line))
        if self.unmatched and not policy.shared:
            raise BadInput(self.explain_unmatched(self.unmatched[0]))

    def explain_unmatched(self, selector: Selector) -> str:
        return f"{self.policy.at(selector.line)}: {selector} matches no broker. {self.labels.hint(selector)}"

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
        for n, demand in enumerate(self.demands):
            coverage[:, n] = answering(demand.rule.topics) & ~answering(demand.rule.exclude)
        return coverage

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
        leaders = self._pick(rule.leader, not banned) if rule.leader else None
        labels = tuple(dict.fromkeys(needed))
        return Demand(rule, allowed, possible - allowed, labels, tuple(limits), leaders, tuple(factors), banned)
