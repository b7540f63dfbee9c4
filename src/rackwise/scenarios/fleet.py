"""The brokers that a cluster has to work with, and which to add or remove to have so many in each rack."""

from collections import Counter
from itertools import count, islice

import numpy as np

from rackwise.model.errors import BadInput
from rackwise.model.policy import Policy
from rackwise.model.request import Request
from rackwise.model.snapshot import Broker, Snapshot
from rackwise.planner.replica_sets import per_broker
from rackwise.policy.rulebook import Rulebook
from rackwise.safety.quorum import voters
from rackwise.scenarios.outages import racks_of

Counts = tuple[int, ...]  # of brokers, for each of `Fleet.racks`


class Fleet:
    def __init__(self, snapshot: Snapshot, policy: Policy | None, needs_racks: bool) -> None:
        table = snapshot.table
        cordoned = {broker.id for broker in snapshot.brokers if broker.cordoned}
        self.unusable = snapshot.retired | snapshot.down | snapshot.diskless | cordoned
        self.usable = frozenset(table.broker_index) - self.unusable
        if not self.usable:
            raise BadInput("No broker can take replicas, so there is none to go by. `rackwise status` says more.")
        replicas, stored = (
            dict(zip(table.broker_index, per_broker(table.target, len(table.brokers), each).tolist(), strict=True))
            for each in (None, np.maximum(table.size, 0))
        )
        self._to_empty = {b for b in self.unusable if replicas[b]}
        listed = {b: snapshot.broker.get(b) or Broker(b) for b in table.broker_index}
        rack_of: dict[int, str | None] = dict.fromkeys(self.usable)
        if needs_racks or any(listed[b].rack is not None for b in self.usable):
            rack_of.update(racks_of(snapshot, self.usable.union(b for b in self._to_empty if listed[b].rack)))
        self.racks = sorted(set(rack_of.values()), key=str)
        self._voters, self._highest = voters(snapshot), max(table.broker_index)
        wanted = _wanted_by_rules(Rulebook(snapshot, policy or Policy()))

        # Each list has a rack's brokers in the order in which they are kept.
        members = [sorted(b for b in self.usable if rack_of[b] == rack) for rack in self.racks]
        dearest = [sorted(own, key=lambda b: (b not in self._voters, -stored[b], -replicas[b])) for own in members]
        ablest = [sorted(own, key=lambda b: (-wanted[b], -(listed[b].total_bytes or 0))) for own in dearest]
        self._orders = dearest, ablest
        self.today: Counts = tuple(map(len, members))

    def evenly(self, total: int) -> Counts:
        """What does not divide goes to the racks that have the most today."""
        each, rest = divmod(total, len(self.racks))
        favoured = sorted(range(len(self.racks)), key=lambda n: -self.today[n])[:rest]
        return tuple(each + (n in favoured) for n in range(len(self.racks)))

    def requests(self, counts: Counts) -> list[Request]:
        """The ways to get there, best first.

        The first removes the brokers that hold the least. The second keeps those that rules ask for, and large disks.
        """
        ids = (b for b in count(self._highest + 1) if b not in self._voters)
        added = tuple(
            Broker(b, rack)
            for rack, wanted, has in zip(self.racks, counts, self.today, strict=True)
            for b in islice(ids, max(wanted - has, 0))
        )
        removals = (
            tuple(sorted(self._to_empty.union(*(own[n:] for own, n in zip(order, counts, strict=True)))))
            for order in self._orders
        )
        return [Request(remove=removed, add_brokers=added) for removed in dict.fromkeys(removals)]


def _wanted_by_rules(rulebook: Rulebook) -> Counter[int]:
    """For each broker, how many rules let it hold or lead their topics."""
    return Counter(b for demand in rulebook.demands for b in (*demand.allowed, *(demand.leaders or ())))
