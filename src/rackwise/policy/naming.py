"""From labels that stand for brokers, such as `rack=eu-*`, to their ids.

What is done with the ids is often grave, so any doubt is a refusal: a label must match some broker, and no broker may
be left out only because its rack is unknown.
"""

from msgspec import UNSET, structs

from rackwise.model import words
from rackwise.model.admin import Scope
from rackwise.model.by_label import ByLabel
from rackwise.model.errors import BadInput
from rackwise.model.policy import RACK, Policy, Selector
from rackwise.model.snapshot import Snapshot
from rackwise.policy.labels import Labels
from rackwise.policy.rulebook import Rulebook

# The least that a look must cover. Partitions are in it because before Kafka 4.0 only they name a stopped broker.
FOR_LABELS = Scope(sizes=False, quorum=False)

_ONLY_RACKS = f"With no policy, the only label is {RACK!r}. Others come from a policy's `brokers`."


class Naming:
    """The labels of one cluster's brokers: the built-in `rack`, and those that the policy gives."""

    def __init__(self, snapshot: Snapshot, policy: Policy | None) -> None:
        self._snapshot, self._policy = snapshot, policy

    def _labels(self, label: str) -> Labels:
        """A policy cannot change a rack, so a fault in it does not stand in the way of one."""
        policy = structs.replace(self._policy, rules=()) if self._policy and label != RACK else Policy()
        return Rulebook(self._snapshot, policy).labels

    def ids(self, named: ByLabel) -> tuple[int, ...]:
        """The brokers that have the label, sorted. It raises BadInput if there are none, or might be more."""
        labels, selector = self._labels(named.label), Selector(labels=((named.label, (named.glob,)),))
        opening = f"{named.flag}: {named}" if named.flag else str(named)
        if unsure := labels.depending_on_rack(named.label, self._of_unknown_rack()):
            raise BadInput(f"{opening} might match {words.named('broker', unsure)}, {self._why_unknown(unsure)}")
        if not (found := labels.matching(selector)):
            hint = labels.hint(selector) if self._policy or named.label == RACK else _ONLY_RACKS
            raise BadInput(f"{opening} matches no broker. {hint}")
        for value in named.followed_by:
            if value in labels.groups(named.label):
                raise BadInput(
                    f"{opening} is followed by {value}, which could be an id or another {named.label}. Write "
                    f"{named},{named.label}={value}, or put the ids first."
                )
        return tuple(sorted(found))

    def _of_unknown_rack(self) -> set[int]:
        """A broker that is retired, stopped and empty has left, so it casts no doubt."""
        snapshot, table = self._snapshot, self._snapshot.table
        unknown = table.broker_index.keys() - {broker.id for broker in snapshot.brokers if broker.rack is not UNSET}
        left = {b for b in snapshot.retired & snapshot.down if not (table.replicas == table.broker_index[b]).any()}
        return unknown - left

    def _why_unknown(self, brokers: frozenset[int]) -> str:
        if brokers <= self._snapshot.down:
            return (
                "whose rack is unknown: before Kafka 4.0, a stopped broker is not listed. Give ids instead, or with a "
                "snapshot pass --racks."
            )
        return "whose rack is unknown. Pass --racks, or give ids instead."
