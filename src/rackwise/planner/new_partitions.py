"""Where new partitions go.

Promise: every set is legal. The sets are chosen one after another, so they are even but not always the evenest. Leaders
are then as even within the topic as those sets allow.

Method: each partition takes the legal set whose brokers have the fewest replicas of its topic, and then the fewest of
all, for their weights.

Cost: one search for a cheapest set for each new partition.
"""

from collections import Counter
from collections.abc import Mapping, Sequence

import numpy as np

from rackwise.model import words
from rackwise.model.errors import Refused
from rackwise.model.policy import Policy
from rackwise.model.record import RECORD_TOPIC
from rackwise.model.shape import Shape, Unplaceable
from rackwise.model.snapshot import Replicas, Snapshot
from rackwise.model.table import NONE, Ints
from rackwise.planner.explain.unusable_brokers import why_unusable, with_advice
from rackwise.planner.replica_sets import per_broker
from rackwise.planner.search.count_flow import make_evenest_by_weight
from rackwise.planner.search.leader_network import LeaderNetwork
from rackwise.policy.placement import Placement, shape_from_rules
from rackwise.policy.record import record_duties
from rackwise.policy.sets import cheapest

MOST_PARTITIONS = 10_000  # at once, which is also Kafka's limit


class NewPartitions:
    def __init__(self, snapshot: Snapshot, policy: Policy | None, topic: str, ignore_racks: bool = False) -> None:
        self.snapshot, self.topic = snapshot, topic
        self.placement = Placement(snapshot, policy, ignore_racks=ignore_racks)
        cordoned = {broker.id for broker in snapshot.brokers if broker.cordoned}
        unusable = snapshot.down | snapshot.diskless | snapshot.retired | cordoned
        self.available = self.placement.rulebook.brokers - unusable
        self._with_warnings = record_duties(self.placement) if topic == RECORD_TOPIC else self.placement.duties(topic)
        self.duties = [duty for duty in self._with_warnings if duty.binding]

    def objections(self, factor: int | None, min_isr: int | None) -> list[str]:
        """What the policy has against such a topic, wherever it is put. What is not given is not judged."""
        found = []
        for demand in (duty.demand for duty in self.duties if duty.covered):
            rule, reasons = demand.rule, []
            if demand.banned:
                reasons.append(f"may exist only on {words.some(rule.only_clusters)}")
            if factor is not None:
                reasons += [f"must have a replication factor of {one}" for one in demand.factors if factor not in one]
            if min_isr is not None and rule.min_isr and min_isr not in rule.min_isr:
                reasons.append(f"must have a min.insync.replicas of {rule.min_isr}")
            found += [f"Under rule {rule.name!r}, {self.topic} {reason}." for reason in reasons]
        return found

    def placing_rules(self) -> list[str]:
        """The rules that Kafka's own placement could break."""
        brokers = self.placement.rulebook.brokers
        return [duty.demand.rule.name for duty in self.duties if not duty.covered or duty.demand.narrows(brokers)]

    def complaints(self, assignment: Sequence[Replicas], first: int = 0) -> list[str]:
        """What is wrong with these replica sets, for partitions numbered from `first`."""
        named = {b for replicas in assignment for b in replicas}
        if reasons := list(why_unusable(self.snapshot, named)):
            return reasons
        if others := named - self.available:
            return [f"Cordoned or unknown: {words.named('broker', others)}."]
        if broken := self._broken_rules(assignment, first):
            return broken
        if uneven := self._uneven_over_racks(assignment, first):
            return [f"The replicas of {words.some(uneven)} break the rack rule."]
        return []

    def _broken_rules(self, assignment: Sequence[Replicas], first: int) -> list[str]:
        found, brokers = [], self.placement.rulebook.brokers
        for duty in self.duties:
            shapes = {factor: shape_from_rules([duty], factor, brokers) for factor in set(map(len, assignment))}
            wrong = [f"{self.topic}-{n}" for n, r in enumerate(assignment, first) if not _obeys(shapes[len(r)], r)]
            if wrong:
                found.append(f"Rule {duty.demand.rule.name!r} does not allow the replicas of {words.some(wrong)}.")
        return found

    def _uneven_over_racks(self, assignment: Sequence[Replicas], first: int) -> list[str]:
        shapes = {
            n: self.placement.shape_under(self._with_warnings, n, self.available.union(*assignment))
            for n in set(map(len, assignment))
        }
        legal = {n: shape for n, shape in shapes.items() if isinstance(shape, Shape)}
        return [
            f"{self.topic}-{n}"
            for n, r in enumerate(assignment, first)
            if len(r) in legal and not legal[len(r)].admits(r)
        ]

    def place(self, count: int, factor: int) -> list[Replicas]:
        """Replica lists for `count` more partitions. Raises Refused if there is no legal set."""
        shape, table = self.placement.shape_under(self._with_warnings, factor, self.available), self.snapshot.table
        if isinstance(shape, Unplaceable):
            refusal = f"No legal place for {self.topic}. {shape.reason}"
            raise Refused(with_advice(refusal, self.snapshot, table.broker_index))

        def by_id(sets: Ints) -> Counter[int]:
            return Counter(dict(zip(table.broker_index, per_broker(sets, len(table.brokers)).tolist(), strict=True)))

        existing = table.target[table.topic == table.topic_index.get(self.topic, NONE)]
        replicas, topic_replicas, sets = by_id(table.target), by_id(existing), []
        # One replica of this topic outweighs any difference in the brokers' totals.
        priority = factor * (replicas.total() + count * factor + 1)
        weight = self.placement.rulebook.labels.whole_weights()
        for _ in range(count):
            # What one more replica adds to the sum of squared counts, each divided by its broker's weight.
            cost = {b: ((topic_replicas[b] + 0.5) * priority + replicas[b]) / weight[b] for b in shape.allowed}
            chosen = cheapest(shape, cost) or ()
            topic_replicas.update(chosen)
            replicas.update(chosen)
            sets.append(chosen)
        return _with_even_leaders(sets, shape, by_id(existing[:, :1]), by_id(table.target[:, :1]), weight)


def _obeys(shape: Shape | None, replicas: Replicas) -> bool:
    return shape is not None and shape.admits(replicas) and (shape.leaders is None or replicas[0] in shape.leaders)


def _with_even_leaders(
    sets: list[Replicas],
    shape: Shape,
    topic_leaders: Counter[int],
    all_leaders: Mapping[int, int],
    weight: Mapping[int, int],
) -> list[Replicas]:
    """Rotate each list to put its leader first. The counts are of leaders so far, in this topic and in all."""
    brokers = sorted(shape.allowed)
    index, firsts = {b: n for n, b in enumerate(brokers)}, []
    may_lead = shape.allowed if shape.leaders is None else shape.leaders

    def busyness(b: int) -> tuple[float, float, int]:
        return (topic_leaders[b] + 0.5) / weight[b], all_leaders[b] / weight[b], b

    for replicas in sets:
        firsts.append(min(may_lead.intersection(replicas), key=busyness))
        topic_leaders[firsts[-1]] += 1
    candidates = np.array([[index[b] if b in may_lead else NONE for b in replicas] for replicas in sets])
    network = LeaderNetwork(candidates, np.full(len(sets), NONE), candidates[:, 0], len(brokers))
    network.leader[:], network.load[:] = [index[b] for b in firsts], [topic_leaders[b] for b in brokers]
    make_evenest_by_weight(network, np.isin(brokers, list(may_lead)), np.array([weight[b] for b in brokers]))
    places = (replicas.index(brokers[n]) for replicas, n in zip(sets, network.leader.tolist(), strict=True))
    return [replicas[at:] + replicas[:at] for replicas, at in zip(sets, places, strict=True)]
