"""Bytes on the move: producers' inflow, and replicas that copy from their leaders.

Each copy gets its max-min fair share of what it passes through: its leader's link, its own broker's link, and the
quota of either broker if the topic's throttle lists name that end. As in Kafka, the traffic of in-sync followers
is never held back but does spend those quotas, so a busy partition can starve a copy. Shares are worked out again
only after a change, and at most once in a simulated second, at a cost of O(c log c) for c copies.
"""

import heapq
from collections import defaultdict
from dataclasses import dataclass
from itertools import chain
from typing import Literal

from msgspec import structs

from rackwise.cluster.simulated.configs import ConfigStore
from rackwise.cluster.simulated.partitions import join_isr
from rackwise.cluster.simulated.state import Replica, State
from rackwise.model.snapshot import PartitionId

GRAIN = 1.0
Pipe = tuple[Literal["out", "in", "leader", "follower"], int]


@dataclass
class Copied:
    """Bytes that replicas have fetched while out of sync. What in-sync followers fetch is not counted."""

    total: float = 0.0
    across_racks: float = 0.0


class Replication:
    def __init__(self, state: State, configs: ConfigStore) -> None:
        self._state = state
        self._configs = configs
        self._rates: dict[Replica, float] = {}
        self._sources: dict[Replica, int] = {}
        self._revision = -1
        self.copied = Copied()

    def flow(self, seconds: float) -> float:
        """Let up to `seconds` pass, stopping early when a copy ends. Returns how many did."""
        state = self._state
        if not state.copying and not state.inflow:
            return seconds
        rates = self.rates()
        if state.steady:  # there the log's end runs away from a copy, though its size stays
            rates = {(pid, b): max(0.0, rate - state.steady.get(pid, 0)) for (pid, b), rate in rates.items()}
        for (pid, b), rate in rates.items() if seconds > GRAIN else ():
            backlog = (state[pid].size or 0) - state.behind[pid, b]
            if (gain := rate - state.inflow.get(pid, 0)) > 0:
                seconds = min(seconds, max(GRAIN, backlog / gain))
        for pid, rate in state.inflow.items():
            self._produce(pid, round(rate * seconds))
        for (pid, b), rate in rates.items():
            if (pid, b) not in state.copying:  # an earlier copy ended the move that was dropping this replica
                continue
            size, held, amount = state[pid].size or 0, state.behind[pid, b], rate * seconds
            self._count(pid, b, min(amount, max(0.0, size - held)))
            if held + amount >= size - 0.5:
                join_isr(state, pid, b)
            else:
                state.behind[pid, b] = held + amount
                state.write(pid, b, amount)
        return seconds

    def rates(self) -> dict[Replica, float]:
        """Bytes a second, for each replica that can reach its leader."""
        if self._revision != self._state.revision:
            self._revision = self._state.revision
            routes = self._routes()
            self._sources = {replica: route[0][1] for replica, route in routes.items()}
            self._rates = _fair_shares(routes, self._room(set().union(*routes.values())))
        return self._rates

    def _count(self, pid: PartitionId, follower: int, amount: float) -> None:
        """The leader is the one that its rate was worked out for, whatever a copy that ended meanwhile has done."""
        nodes = self._state.nodes
        source, destination = nodes[self._sources[pid, follower]].broker, nodes[follower].broker
        self.copied.total += amount
        if source and destination and source.rack != destination.rack:
            self.copied.across_racks += amount

    def _produce(self, pid: PartitionId, amount: int) -> None:
        state, partition = self._state, self._state[pid]
        if self._leader(pid) is not None:
            state.put(structs.replace(partition, size=(partition.size or 0) + amount))
            for b in partition.isr or ():
                state.write(pid, b, amount)

    def _leader(self, pid: PartitionId) -> int | None:
        leader = self._state[pid].leader
        return leader if isinstance(leader, int) and self._state.nodes[leader].phase == "up" else None

    def _routes(self) -> dict[Replica, list[Pipe]]:
        """Each begins with its leader's link."""
        routes: dict[Replica, list[Pipe]] = {}
        for pid, b in self._state.copying:
            node, leader = self._state.nodes[b], self._leader(pid)
            if leader is not None and node.phase == "up" and node.listed:
                routes[pid, b] = [("out", leader), ("in", b), *self._configs.throttled(pid, leader, b)]
        return routes

    def _room(self, pipes: set[Pipe]) -> dict[Pipe, float]:
        state = self._state
        room = {
            (side, b): state.physics.rate if side in ("in", "out") else self._configs.throttle_rate(side, b)
            for side, b in pipes
        }
        for pid, rate in chain(state.inflow.items(), state.steady.items()):
            if self._configs.has_own(pid.topic) and (leader := self._leader(pid)) is not None:
                for follower in state[pid].isr or ():
                    for pipe in self._configs.throttled(pid, leader, follower) if follower != leader else ():
                        if pipe in room:
                            room[pipe] = max(0.0, room[pipe] - rate)
        return room


def _fair_shares(routes: dict[Replica, list[Pipe]], room: dict[Pipe, float]) -> dict[Replica, float]:
    """Fill the narrowest pipe first. A pipe's share only grows as others fill, so a stale heap entry is put back."""
    users: dict[Pipe, list[Replica]] = defaultdict(list)
    for replica, route in routes.items():
        for pipe in route:
            users[pipe].append(replica)
    waiting = {pipe: len(each) for pipe, each in users.items()}  # those of them that have no rate yet
    heap = [(room[pipe] / count, pipe) for pipe, count in waiting.items()]
    heapq.heapify(heap)
    rates: dict[Replica, float] = {}
    while len(rates) < len(routes):
        expected, narrowest = heapq.heappop(heap)
        if not waiting[narrowest]:
            continue
        share = max(0.0, room[narrowest] / waiting[narrowest])
        if share > expected:
            heapq.heappush(heap, (share, narrowest))
            continue
        for replica in users[narrowest]:
            if replica not in rates:
                rates[replica] = share
                for pipe in routes[replica]:
                    room[pipe] -= share
                    waiting[pipe] -= 1
    return rates
