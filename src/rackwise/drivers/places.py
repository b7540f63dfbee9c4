"""Where each node is: its host, port and rack, as last known."""

from collections.abc import Mapping
from typing import NamedTuple

from rackwise.model.errors import BadInput
from rackwise.model.snapshot import Snapshot

Address = tuple[str, int | None]


class Place(NamedTuple):
    host: str | None = None
    port: int | None = None
    rack: str | None = None


class Places:
    """A stopped broker may no longer be listed, so nothing is forgotten. The operator's own hosts win."""

    def __init__(self, snapshot: Snapshot, hosts: Mapping[int, Address]) -> None:
        self._hosts, self._known = hosts, dict[int, Place]()
        self.learn(snapshot)

    def learn(self, snapshot: Snapshot | None) -> None:
        for voter in snapshot.quorum.voters if snapshot and snapshot.quorum else ():
            if voter.host and voter.id not in self._known:
                self._known[voter.id] = Place(voter.host, voter.port)
        for broker in snapshot.brokers if snapshot else ():
            if broker.host:
                self._known[broker.id] = Place(broker.host, broker.port, broker.rack or None)

    def of(self, node: int) -> Place:
        place = self._known.get(node, Place())
        host, port = self._hosts.get(node, (place.host, None))
        return Place(host, port or place.port, place.rack)

    def value(self, node: int, name: str) -> str:
        """What `{id}`, `{host}` or `{rack}` stands for."""
        place = self.of(node)
        if name == "host" and not place.host:
            raise BadInput(f"Kafka does not give the host of node {node}. Name it in --hosts FILE, as `{node} HOST`.")
        return {"id": str(node), "host": place.host or "", "rack": place.rack or ""}[name]
