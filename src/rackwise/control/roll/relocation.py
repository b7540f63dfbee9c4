"""Where the partitions go that would not survive a batch's restart.

Promise: each new replica set is legal under the policy and the rack rule, among the brokers outside the batch. No disk
passes --max-disk, and room is kept at home for whatever has left it. Nothing leaves that could not come back.

Method: each replica that leaves home must be copied back, and one stand-in is needed, so factor + 1 copies is the
least. The cheapest legal set gets there wherever it can: it keeps what it has, takes back a home broker that has
restarted in place of the next to stop, and picks a stand-in that can stay for all of that.
"""

from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from math import inf

import numpy as np
from msgspec.structs import replace

from rackwise.batching.batches import Batch
from rackwise.control.roll.homes import Away, Homes
from rackwise.model import words
from rackwise.model.moves import Move
from rackwise.model.plan import listed_dirs, named_dirs
from rackwise.model.policy import Policy
from rackwise.model.record import record_rows
from rackwise.model.shape import Unplaceable
from rackwise.model.snapshot import Partition, PartitionId, Replicas, Snapshot
from rackwise.policy.globs import Names, matches
from rackwise.policy.placement import Duty, Placement
from rackwise.policy.sets import cheapest
from rackwise.safety.moving import bad_target
from rackwise.safety.room import Place, room

# What a broker costs as a partition's next place. Each outweighs all below it; the bytes that it has taken add under 1.
NO_ROOM, A_COPY, IN_A_HOME_RACK, DEMOTED, ACROSS_RACKS, HOME = 1e9, 1000, 100, 20, 5, 1


@dataclass
class Clearance:
    """The moves that let one batch stop."""

    batch: Batch
    moves: list[Move] = field(default_factory=list)
    stranded: dict[PartitionId, str] = field(default_factory=dict)  # why these cannot leave it
    obstacle: tuple[PartitionId, str] | None = None  # the first of those that may not go unavailable either


class Relocation:
    """It starts from one look. A dry run takes it through the whole roll, telling it of each move."""

    def __init__(
        self, snapshot: Snapshot, homes: Homes, globs: Collection[str], policy: Policy | None, max_disk: float
    ) -> None:
        self._snapshot, self._max_disk, table = snapshot, max_disk, snapshot.table
        chosen = Names(table.topics).matching(globs)[table.topic] & ~record_rows(table)
        factor, away = table.present.sum(axis=1) - table.adding.sum(axis=1), homes.standing(snapshot)
        fragile = table.rows(np.flatnonzero(chosen & (table.min_isr >= factor)))
        self._fragile = sorted(fragile, key=lambda p: (-(p.size or 0), p.id))
        self._away = {p.id: Away(*p.id, p.target) for p in self._fragile} | away
        self._at = {pid: snapshot.partition[pid].target for pid in self._away}
        self._usable = frozenset(b for b in snapshot.broker if not bad_target(snapshot, (), (b,)))
        self._placement = Placement(snapshot, policy)
        if self._placement.rackless(self._usable):
            self._placement = Placement(snapshot, policy, ignore_racks=True)
        self._taken: Counter[Place] = Counter()
        self._stand_ins: dict[tuple[PartitionId, int], Place] = {}
        for each in away.values():
            dirs, partition = named_dirs(each.home, each.dirs), snapshot.partition[each.id]
            for b in set(each.home).difference(partition.replicas):
                self._taken.update(dict.fromkeys({Place(b), Place(b, dirs.get(b))}, partition.size or 0))

    def clearance(self, batch: Batch, later: Sequence[Batch], last: int | None, waived: Collection[str]) -> Clearance:
        """For as much of the batch as leaves its partitions a place; with an `obstacle`, not even its first node does.

        The node `last` is always among those left for later. A partition that has no place even when its broker stops
        alone stays there, if `waived` matches it.
        """
        nodes = batch
        while True:
            found = self._clearance(nodes, [[node for node in batch if node not in nodes], *later])
            binding = {pid: why for pid, why in found.stranded.items() if not matches(pid.topic, waived)}
            if len(nodes) == 1:
                found.obstacle = next(iter(binding.items()), None)
                return found
            crowded = (pid for pid in found.stranded if pid in binding or self._has_a_place_alone(pid, nodes))
            if not (holders := sorted({b for pid in crowded for b in self._at[pid]}.intersection(nodes))):
                return found
            others = tuple(node for node in nodes if node != last)
            nodes = tuple(node for node in others if node not in holders[len(holders) // 2 :]) or others[:1]

    def moved(self, moves: Collection[Move]) -> None:
        for move in moves:
            self._at[move.id] = move.target
            for b in set(move.origin).difference(move.target):
                if left := self._stand_ins.pop((move.id, b), None):
                    self._taken.subtract(dict.fromkeys({Place(b), left}, move.size))
            for b in set(move.adding).difference(self._away[move.id].home):
                self._stand_ins[move.id, b] = place = Place(b, move.named_dirs.get(b))
                self._taken.update(dict.fromkeys({Place(b), place}, move.size))

    def homeward(self, pending: Collection[int]) -> list[Move]:
        """For the partitions whose home brokers have all restarted."""
        due = (a for a in self._away.values() if self._at[a.id] != a.home and set(a.home).isdisjoint(pending))
        return [self._move(self._snapshot.partition[away.id], away.home, {}) for away in due]

    def _clearance(self, batch: Batch, later: Sequence[Sequence[int]]) -> Clearance:
        found, taken, received = Clearance(batch), self._taken.copy(), Counter[int]()
        turn = {node: n for n, nodes in enumerate(later) for node in nodes}
        stopping = set(batch).difference(self._snapshot.down)
        for partition in (p for p in self._fragile if stopping.intersection(self._at[p.id])):
            move = self._hindrance(partition) or self._cheapest(partition, batch, turn, taken, received)
            if isinstance(move, str):
                found.stranded[partition.id] = move
                continue
            found.moves.append(move)
            for b in set(move.adding).difference(self._away[move.id].home):
                taken.update(dict.fromkeys({Place(b), Place(b, move.named_dirs.get(b))}, move.size))
                received[b] += move.size + 1
        return found

    def _has_a_place_alone(self, pid: PartitionId, batch: Batch) -> bool:
        partition, own = self._snapshot.partition[pid], tuple(b for b in self._at[pid] if b in batch)
        return isinstance(
            self._hindrance(partition) or self._cheapest(partition, own, {}, self._taken, Counter()), Move
        )

    def _hindrance(self, partition: Partition) -> str | None:
        away = self._away[partition.id]
        if partition.moving and not away.lists:
            return "It is being reassigned. Wait for that."
        if obstacle := bad_target(self._snapshot, (), away.home):
            return f"It could not come back, as {obstacle}."
        for b in away.home if partition.size else ():
            for place in (Place(b), Place(b, named_dirs(away.home, away.dirs).get(b, partition.log_dir(b)))):
                if self._room(place, self._taken) < 0:
                    return f"It could not come back, as {place} is over --max-disk {self._max_disk:g}%. Raise that."
        return None

    def _cheapest(
        self, partition: Partition, batch: Batch, turn: Mapping[int, int], taken: Counter[Place], received: Counter[int]
    ) -> Move | str:
        """`turn` is when each node that is still to restart will do so."""
        at, home, size = self._at[partition.id], self._away[partition.id].home, partition.size or 0
        duties = tuple(map(_whatever_the_factor, self._placement.duties(partition.topic)))
        shape = self._placement.shape_under(duties, len(at), self._usable.difference(batch))
        if isinstance(shape, Unplaceable):
            return f"It has no other place. {shape.reason}"
        racks, home_at = self._placement.rulebook.racks, max(turn.get(b, -1) for b in home)
        places = {b: self._roomiest(b, taken) for b in shape.allowed.difference(at, home)}
        everything = received.total() + 1

        def cost(b: int) -> float:
            if b in at or b in home:
                return 0 if b in at else HOME + 2 * A_COPY * (b in turn)
            if min(self._room(Place(b), taken), self._room(places[b], taken)) < size and size:
                return NO_ROOM
            return (
                A_COPY * (2 if turn.get(b, inf) <= home_at else 1)
                + IN_A_HOME_RACK * (home_at >= 0 and racks.get(b) in map(racks.get, home))
                + DEMOTED * (b in self._snapshot.demoted)
                + ACROSS_RACKS * (racks.get(b) != racks.get(at[0]))
                + received[b] / everything
            )

        costs = {b: cost(b) for b in shape.allowed}
        chosen = cheapest(shape, costs) or ()
        if any(costs[b] == NO_ROOM for b in chosen):
            return (
                f"No broker that it may use has room for its {words.size(size)} within --max-disk "
                f"{self._max_disk:g}%. Free some space, or raise that."
            )
        new = iter(b for b in chosen if b not in at)
        target = [b if b in chosen else next(new) for b in at]
        leader = min(target, key=lambda b: (b not in (shape.leaders or chosen), b in self._snapshot.demoted))
        dirs = {b: path for b in chosen if b in places and (path := places[b].path)}
        return self._move(partition, (leader, *(b for b in target if b != leader)), dirs)

    def _move(self, partition: Partition, target: Replicas, dirs: Mapping[int, str]) -> Move:
        at, way_home = self._at[partition.id], self._away[partition.id].way_home(self._snapshot)
        source = partition.leader if at == partition.replicas and isinstance(partition.leader, int) else at[0]
        named = {b: path for b, path in way_home.named_dirs.items() if b not in at} | dict(dirs)
        size, inflow = partition.size or 0, int(partition.bytes_in or 0)
        return Move(partition.id, at, target, size, source, listed_dirs(target, named), inflow=inflow)

    def _roomiest(self, b: int, taken: Counter[Place]) -> Place:
        """Kafka would choose a log dir by its count of logs, however full it is."""
        dirs = self._snapshot.broker[b].log_dirs
        usable = [Place(b, each.path) for each in dirs if each.usable and len(dirs) > 1]
        return max(usable, key=lambda place: self._room(place, taken), default=Place(b))

    def _room(self, place: Place, taken: Counter[Place]) -> float:
        broker = self._snapshot.broker[place.broker]
        disk = next((each for each in broker.log_dirs if each.path == place.path), broker)
        left = room(disk, self._max_disk)
        return inf if left is None else left - taken[place]


def _whatever_the_factor(duty: Duty) -> Duty:
    """A relocation keeps the factor, so a rule on that is no reason to refuse one."""
    return Duty(replace(duty.demand, factors=()), duty.covered) if duty.demand.factors else duty
