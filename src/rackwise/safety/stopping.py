"""May these nodes be down together now?

A partition needs min(min ISR, factor) in-sync replicas, and is short when it has fewer live ones. Nodes may stop when

1. for every partition, they hold no live in-sync replica, or leave as many as it needs;
2. they hold no live replica of a partition that is already short, since that replica is the one catching up;
3. if they hold a voter, the quorum has a leader and a majority of voters stays up and caught up.

That we cannot reach a broker does not show that it has stopped. While it is in the ISR of a partition that has a leader
it may be serving writes, so it is never counted on to stay, and is taken to be live when it is among those to stop.

The rules pass over the record's topic: rackwise goes on without it, so it never holds a node.

Each rule only gets harder as nodes are added, so any part of a set that may stop may stop too. The rules are worked out
once, as columns over all partitions; a question then costs one pass over those columns.
"""

from collections.abc import Collection, Iterable

import numpy as np

from rackwise.model import words
from rackwise.model.errors import BadInput
from rackwise.model.obstacle import Blocked, Obstacle, PartitionObstacle, QuorumObstacle, UnknownObstacle
from rackwise.model.record import record_rows
from rackwise.model.snapshot import Snapshot, require_whole
from rackwise.model.table import NONE, Bools, Ints, any_in_row
from rackwise.policy.globs import matches
from rackwise.safety import quorum


def ok_to_stop(
    snapshot: Snapshot,
    nodes: Collection[int],
    *,
    force_nodes: Collection[int] = (),
    accept_unavailable: Collection[str] = (),
) -> list[Obstacle]:
    """What stands in the way of these nodes being down together, the gravest first. An empty list is a yes.

    Rule 2 is waived for `force_nodes`. In topics that match a glob in `accept_unavailable`, a partition that could
    survive no restart needs one replica fewer than it has. A partial snapshot raises BadInput.
    """
    require_whole(snapshot, "what may stop")
    rules = StopRules(snapshot, force_nodes, accept_unavailable)
    rules.require_known(nodes)
    return rules.obstacles(nodes)


def blocked_nodes(
    snapshot: Snapshot, *, force_nodes: Collection[int] = (), accept_unavailable: Collection[str] = ()
) -> dict[int, Blocked]:
    """The brokers and controllers that may not stop even alone, found in one pass. On a partial snapshot, all."""
    rules = StopRules(snapshot, force_nodes, accept_unavailable)
    return rules.blocked(rules.nodes)


def _maybe_live(snapshot: Snapshot) -> frozenset[int]:
    """The brokers that count as down, though the cluster has not given them up."""
    if not (unsure := snapshot.silent | snapshot.presumed_down):
        return frozenset()
    table = snapshot.table
    return unsure.intersection(table.ids(np.unique(table.replicas[table.in_led_isr])))


class StopRules:
    """The three rules, for one snapshot."""

    def __init__(
        self, snapshot: Snapshot, force_nodes: Collection[int] = (), accept_unavailable: Collection[str] = ()
    ) -> None:
        self.snapshot, self.table = snapshot, snapshot.table
        table = self.table
        self.brokers = frozenset(table.broker_index)
        self.voters = quorum.voters(snapshot)
        self.nodes = self.brokers | self.voters
        self.caught_up = quorum.caught_up(snapshot)
        self.majority = len(self.voters) // 2 + 1
        self.small_quorum = len(self.voters) in (1, 2)  # no voter can stop without taking the majority with it

        self.counted: Bools = ~record_rows(table)  # the partitions that the rules protect
        self._factor: Ints = table.present.sum(axis=1)
        accepted = np.array([matches(t, accept_unavailable) for t in table.topics], np.bool_)
        self._need: Ints = table.need - (accepted[table.topic] & (table.need == self._factor))
        self._need[~self.counted] = 0
        self._unknown: Bools = (~table.isr_known | (table.min_isr == NONE)) & self.counted
        self.spare: Ints = table.in_sync.sum(axis=1) - self._need  # for each partition; below zero when it is short
        short = ((self.spare < 0) | table.leaderless) & ~self._unknown & self.counted
        # A broker that is listed, and is taken for down only because it is in no ISR, may be the one catching up.
        doubtful = [b.id for b in snapshot.brokers if b.id in snapshot.presumed_down and not b.presumed_down]
        self._maybe_live = _maybe_live(snapshot)
        running, self._serving = table.live, table.in_sync  # as they count on the nodes that are to stop
        if unsure := self._maybe_live.union(doubtful):
            running = running | self.slots(unsure) & ~table.offline
            self._serving = running & table.in_led_isr
        self._serving = self._serving & self.counted[:, None]
        self._mending: Bools = short[:, None] & running & ~self.slots(force_nodes)

    def slots(self, nodes: Iterable[int]) -> Bools:
        """Which slots of the table's `replicas` are on these nodes."""
        chosen = np.append(np.isin(self.table.brokers, list(nodes)), False)  # the extra one is for empty slots
        return chosen[self.table.replicas]

    def require_known(self, nodes: Iterable[int]) -> None:
        if strangers := set(nodes) - self.nodes:
            raise BadInput(
                f"The cluster has no {words.named('node', strangers)}. Its nodes are {words.ids(self.nodes) or 'none'}."
            )

    def allows(self, nodes: Collection[int]) -> bool:
        """Whether `obstacles` would be empty, without the cost of listing them."""
        if self.snapshot.missing:
            return False
        return self._quorum_obstacle(nodes) is None and not self._in_the_way(self.slots(nodes)).any()

    def obstacles(self, nodes: Collection[int]) -> list[Obstacle]:
        if self.snapshot.missing:
            return [UnknownObstacle(kind="partial", nodes=tuple(sorted(nodes)))]
        stopping = self.slots(nodes)
        rows = self._gravest_first(self._in_the_way(stopping))
        found = [self._partition_obstacle(row, stopping[row]) for row in rows.tolist()]
        return [voting, *found] if (voting := self._quorum_obstacle(nodes)) else found

    def blocked(self, nodes: Collection[int]) -> dict[int, Blocked]:
        """Those of the nodes that may not stop alone."""
        if self.snapshot.missing:
            return {node: Blocked(node, self.obstacles([node])[0], 0) for node in sorted(nodes)}
        table = self.table
        vital = self._serving & (table.in_sync > self.spare[:, None]) | self._mending
        vital |= table.present & self._unknown[:, None]
        rows = self._gravest_first(np.asarray(vital.any(axis=1)))
        places, slots = np.nonzero(vital[rows])
        holders, firsts, counts = np.unique(table.replicas[rows[places], slots], return_index=True, return_counts=True)
        found = {}
        for holder, row, count in zip(holders, rows[places[firsts]].tolist(), counts.tolist(), strict=True):
            if (node := int(table.brokers[holder])) in nodes:
                found[node] = Blocked(node, self._partition_obstacle(row, table.replicas[row] == holder), count)
        for node in self.voters.intersection(nodes).difference(found):
            if obstacle := self._quorum_obstacle([node]):
                found[node] = Blocked(node, obstacle, 0)
        return dict(sorted(found.items()))

    def unavailable(self, nodes: Collection[int]) -> list[str]:
        """The topics that lose their writes while one of these nodes is down, and are let to by a waiver."""
        table = self.table
        waived = (self._need < table.need) & ~self._unknown & any_in_row(self.slots(nodes) & self._serving)
        return [table.topics[n] for n in np.unique(table.topic[waived]).tolist()]

    def fragile(self, nodes: Collection[int]) -> list[str]:
        """The topics that have a partition on these nodes which survives no restart, and that no waiver covers."""
        table = self.table
        found = (self._need == self._factor) & any_in_row(self.slots(nodes))
        return [table.topics[n] for n in np.unique(table.topic[found]).tolist()]

    def _in_the_way(self, stopping: Bools) -> Bools:
        too_few = any_in_row(stopping & self._serving) & ((stopping & self.table.in_sync).sum(axis=1) > self.spare)
        unread = self._unknown & stopping.any(axis=1)
        return np.asarray(too_few | (stopping & self._mending).any(axis=1) | unread)

    def _gravest_first(self, chosen: Bools) -> Ints:
        """What is unknown, then what no waiting will cure, then the partitions with the least to spare."""
        rows = np.flatnonzero(chosen)
        return rows[np.lexsort((self.spare[rows], self._need[rows] < self._factor[rows], ~self._unknown[rows]))]

    def _partition_obstacle(self, row: int, stopping: Bools) -> Obstacle:
        table = self.table
        partition, replicas, in_sync = table.row(row).id, table.replicas[row], table.in_sync[row]
        if self._unknown[row]:
            nodes = table.ids(replicas[stopping])
            if table.isr_known[row]:
                return UnknownObstacle(kind="unknown_min_isr", nodes=nodes, partition=partition)
            return UnknownObstacle(kind="unknown_isr", nodes=nodes, partition=partition)
        need, factor, lost = int(self._need[row]), int(self._factor[row]), stopping & self._serving[row]
        nodes = tuple(sorted(table.ids(replicas[lost | stopping & self._mending[row]])))
        maybe_live = tuple(b for b in nodes if b in self._maybe_live)
        out_of_sync = tuple(sorted(set(table.ids(replicas[~in_sync])).difference(maybe_live)))
        down = tuple(b for b in out_of_sync if b in self.snapshot.down)
        return PartitionObstacle(
            kind="catching_up" if not lost.any() else "factor" if need == factor else "in_sync",
            nodes=nodes,
            partition=partition,
            left=int((in_sync & ~stopping).sum()),
            need=need,
            factor=factor,
            min_isr=int(table.min_isr[row]),
            out_of_sync=out_of_sync,
            down=down,
            failed=tuple(sorted(set(table.row(row).offline).difference(down))),
            leaderless=bool(table.leaderless[row]),
            maybe_live=maybe_live,
        )

    def _quorum_obstacle(self, nodes: Collection[int]) -> Obstacle | None:
        stopping = tuple(sorted(self.voters.intersection(nodes)))
        if not stopping or self.snapshot.quorum is None:
            return None
        if self.snapshot.quorum.leader not in self.voters:
            return QuorumObstacle(kind="no_leader", nodes=stopping)
        if self.snapshot.quorum.fetch_timeout_ms is None:
            return UnknownObstacle(kind="unknown_fetch_timeout", nodes=stopping)
        left = len(self.caught_up.difference(stopping))
        behind = tuple(sorted(self.voters.difference(self.caught_up, stopping)))
        if left >= self.majority or (self.small_quorum and len(set(nodes)) == 1 and not behind):
            return None
        return QuorumObstacle(
            kind="alone" if self.small_quorum and not behind else "majority",
            nodes=stopping,
            left=left,
            need=self.majority,
            behind=behind,
            down=tuple(node for node in behind if node in self.snapshot.down),
        )
