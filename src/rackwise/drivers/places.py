"""Where each node is: its host, port and rack, as last known."""

from collections.abc import Mapping
from typing import NamedTuple

from rackwise.model.errors import BadInput
from rackwise.model.snapshot import Snapshot

Address = tuple[str, int | None]


class Location(NamedTuple):
    host: str | None = None
    port: int | None = None
    rack: str | None = None


class Places:
    """The host, port and rack of each node. An entry in `hosts` overrides what Kafka says.

    Nodes are remembered, because Kafka may stop listing one while it is down.
    """

    def __init__(self, snapshot: Snapshot, hosts: Mapping[int, Address]) -> None:
        self._hosts, self._known = hosts, dict[int, Location]()
        self.learn(snapshot)

    def learn(self, snapshot: Snapshot | None) -> None:
        if snapshot is None:
            return
        for voter in snapshot.quorum.voters if snapshot.quorum else ():
            if voter.host and voter.id not in self._known:
                self._known[voter.id] = Location(voter.host, voter.port)
        for broker in snapshot.brokers:
            if broker.host:
                self._known[broker.id] = Location(broker.host, broker.port, broker.rack or None)

    def of(self, node: int) -> Location:
        known = self._known.get(node, Location())
        host, port = self._hosts.get(node, (known.host, None))
        return Location(host, port or known.port, known.rack)

    def value(self, node: int, name: str) -> str:
        """What `{id}`, `{host}` or `{rack}` stands for."""
        known = self.of(node)
        if name == "host" and not known.host:
            raise BadInput(f"Kafka does not give the host of node {node}. Name it in --hosts FILE, as `{node} HOST`.")
        return {"id": str(node), "host": known.host or "", "rack": known.rack or ""}[name]
