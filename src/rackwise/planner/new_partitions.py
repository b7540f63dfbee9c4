"""Where new partitions go, and what is wrong with a placement that somebody else has chosen."""

from collections.abc import Sequence

from rackwise.model import words
from rackwise.model.errors import Refused
from rackwise.model.policy import Policy
from rackwise.model.record import RECORD_TOPIC
from rackwise.model.shape import Shape, Unplaceable
from rackwise.model.snapshot import Replicas, Snapshot
from rackwise.planner.explain.unusable_brokers import why_unusable, with_advice
from rackwise.planner.search.new_lists import new_lists
from rackwise.policy.placement import Placement, shape_from_rules
from rackwise.policy.record import record_duties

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
        demoted = self.snapshot.demoted
        if leading := {r[0] for r in assignment if r[0] in demoted and not demoted.issuperset(r)}:
            return [
                f"Demoted {words.named('broker', leading)} would lead. Put another replica first, or run "
                f"`rackwise broker reinstate {words.ids(leading)}`."
            ]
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
        shape = self.placement.shape_under(self._with_warnings, factor, self.available)
        if isinstance(shape, Unplaceable):
            refusal = f"No legal place for {self.topic}. {shape.reason}"
            raise Refused(with_advice(refusal, self.snapshot, self.snapshot.table.broker_index))
        weight = self.placement.rulebook.labels.whole_weights()
        return new_lists(self.snapshot, self.topic, shape, count, weight)


def _obeys(shape: Shape | None, replicas: Replicas) -> bool:
    return shape is not None and shape.admits(replicas) and (shape.leaders is None or replicas[0] in shape.leaders)
