"""Who the active controller is: a quorum's leader, or the broker that holds ZooKeeper's lock."""

from rackwise.cluster.simulated.clock import VirtualClock
from rackwise.cluster.simulated.software import Software
from rackwise.cluster.simulated.state import Node, State
from rackwise.model.snapshot import Quorum, Snapshot, Voter

EPOCH_MS = 1_700_000_000_000


class Controllers:
    def __init__(self, snapshot: Snapshot, state: State, clock: VirtualClock) -> None:
        self._state, self._clock = state, clock
        self._given = snapshot.quorum
        self._voters = {voter.id: voter for voter in self._given.voters} if self._given else {}
        self.active = self._given.leader if self._given else snapshot.zookeeper_controller
        self._timeout_ms = (self._given and self._given.fetch_timeout_ms) or 2000
        self._epoch_ms = max((voter.last_caught_up_ms or 0 for voter in self._voters.values()), default=0) or EPOCH_MS
        # When each voter that does not follow the leader last did. One that the snapshot shows behind stays there.
        self._behind = {
            voter.id: voter.last_caught_up_ms
            for voter in self._voters.values()
            if voter.id != self.active and self._epoch_ms - (voter.last_caught_up_ms or 0) >= self._timeout_ms
        }
        for voter in self._voters.values():
            dedicated = Node(voter.id, None, software=Software.described(voter))
            if state.nodes.setdefault(voter.id, dedicated).phase == "down":
                self._behind.setdefault(voter.id, self._epoch_ms)

    @property
    def working(self) -> bool:
        """Whether changes can be made. A cluster whose controllers were never described always has one."""
        return self.active is not None or not (self._voters or self._state.zookeeper)

    @property
    def lost(self) -> bool:
        """The quorum has lost its leader. A file that was saved without one is still shown as it is."""
        return self.active is None and self._given is not None and self._given.leader is not None

    def quorum(self) -> Quorum | None:
        if self._given is None:
            return None
        now = self._now_ms()
        voters = [
            Voter(v.id, self._behind.get(v.id, now), v.host, v.port, unreachable=self._trouble(v))
            for v in self._voters.values()
        ]
        return Quorum(self.active, self._given.fetch_timeout_ms, tuple(voters))

    def lose(self, node: int, noticed_after: float = 0.0) -> None:
        if node in self._voters:
            self._behind.setdefault(node, self._now_ms())
        if node == self.active or (self._voters and not self._candidates()):
            self.active = None
            self._clock.after(noticed_after + self._state.physics.election, self._elect)
        self._state.touch()

    def regain(self, node: int) -> None:
        self._behind.pop(node, None)
        if self.active is None:
            self._clock.after(self._state.physics.election, self._elect)
        self._state.touch()

    def hand_to(self, node: int) -> None:
        if node not in self._candidates():
            raise ValueError(f"node {node} cannot become the active controller")
        self.active = node
        self._state.touch()

    def _trouble(self, voter: Voter) -> str | None:
        node = self._state.nodes[voter.id]
        if node.broker:
            return None
        if self._state.controllers_hidden:
            return voter.unreachable or self._state.controllers_hidden
        return None if node.phase == "up" else "it does not answer"

    def _elect(self) -> None:
        if self.active is None and (candidates := self._candidates()):
            self.hand_to(candidates[0])

    def _candidates(self) -> list[int]:
        if self._state.zookeeper:
            return [node.id for node in self._state.nodes.values() if node.phase == "up"]
        following = [voter for voter in self._voters if voter not in self._behind]
        return following if 2 * len(following) > len(self._voters) else []

    def _now_ms(self) -> int:
        return self._epoch_ms + round(self._clock.now() * 1000)
