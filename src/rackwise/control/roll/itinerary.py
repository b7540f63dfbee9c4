"""What --relocate and --drain-leaders will do over a whole roll, if the cluster stays as it is."""

from collections import Counter
from dataclasses import dataclass, field

from msgspec.structs import replace

from rackwise.batching.batches import Batch, Batches, retired
from rackwise.batching.costs import Strain
from rackwise.control.apply.direction import Forward
from rackwise.control.apply.forecast import forecast
from rackwise.control.apply.preflight import Work
from rackwise.control.roll.homes import Homes
from rackwise.control.roll.relocation import Relocation
from rackwise.control.roll.state import RollOptions
from rackwise.control.roll.successors import successions
from rackwise.model.moves import Move
from rackwise.model.obstacle import Blocked, PartitionObstacle
from rackwise.model.snapshot import PartitionId, Snapshot
from rackwise.safety import moving
from rackwise.safety.quorum import active_controller


@dataclass
class Relocations:
    snapshot: Snapshot
    options: RollOptions
    legs: list[list[Move]] = field(default_factory=list)  # each is one run of moves, away or home
    split: bool = False  # some batch left its partitions no place, and is taken in parts
    unavailable: set[str] = field(default_factory=set)  # these topics have no place, and may fail writes
    doubts: dict[PartitionId, str] = field(default_factory=dict)  # these have none until the cluster is well

    @property
    def moves(self) -> list[Move]:
        return [move for leg in self.legs for move in leg]

    @property
    def bytes(self) -> int | None:
        known = all(self.snapshot.partition[move.id].size is not None for move in self.moves)
        return sum(move.bytes for move in self.moves) if known else None

    @property
    def bytes_across_racks(self) -> int | None:
        racks = self.snapshot.known_racks
        copies = [(racks.get(c.brokers[0]), racks.get(c.broker), c.bytes) for m in self.moves for c in m.copies]
        if self.bytes is None or any(None in copy for copy in copies):
            return None
        return sum(size for source, target, size in copies if source != target)

    @property
    def seconds(self) -> float | None:
        """None if sizes are unknown, with no throttle, or if the writes to some partition outrun it."""
        legs = [forecast(leg, self.options.limits).seconds for leg in self.legs]
        return None if self.bytes is None or None in legs else sum(filter(None, legs))

    @property
    def needed_rate(self) -> int:
        return max((forecast(leg, self.options.limits).needed for leg in self.legs), default=0)

    @property
    def work(self) -> Work:
        """All the legs as one, to tell what rights they need and which min ISRs they lower."""
        min_isrs = ((move, moving.true_min_isr(self.snapshot, move.id.topic, {}) or 0) for move in self.moves)
        lowered = {m.id.topic: (n, len(m.origin)) for m, n in min_isrs if moving.needs_lower_min_isr(m, n)}
        return Work(direction=Forward(), moves=tuple(self.moves), urgency=(), lowered=lowered)

    def add(self, moves: list[Move], relocation: Relocation) -> None:
        relocation.moved(moves)
        if moves:
            self.legs.append([replace(m, inflow=self.options.writes.get(m.id, m.inflow)) for m in moves])


@dataclass
class Drains:
    leaders: int = 0
    by_traffic: bool = False
    strains: list[Strain | None] = field(default_factory=list)  # for each batch
    skipped: dict[PartitionId, str] = field(default_factory=dict)


def relocations(snapshot: Snapshot, homes: Homes, options: RollOptions, found: Batches) -> tuple[Relocations, Batches]:
    """With the batches as they will be: a node that a partition cannot leave is blocked."""
    relocation = Relocation(snapshot, homes, options.relocate, options.policy, options.limits.max_disk)
    planned, waiting, blocked = Relocations(snapshot, options), list(found.batches), list(found.blocked)
    unsettled = snapshot.down.difference(retired(snapshot), options.force_nodes)
    batches: list[Batch] = []
    while True:
        pending = {*(node for batch in waiting for node in batch), *(each.node for each in blocked)}
        planned.add(relocation.homeward(pending), relocation)
        if not waiting:
            return planned, Batches(tuple(batches), found.lower_bound, tuple(sorted(blocked, key=lambda b: b.node)))
        batch = waiting.pop(0)
        clearance = relocation.clearance(batch, waiting, active_controller(snapshot), options.accept_unavailable)
        if clearance.obstacle and (unsettled or snapshot.partition[clearance.obstacle[0]].moving):
            planned.doubts |= clearance.stranded
            clearance.batch = batch
        elif clearance.obstacle:
            blocked.append(_blocked(clearance.batch[0], *clearance.obstacle, len(clearance.stranded), snapshot))
        else:
            planned.unavailable.update(pid.topic for pid in clearance.stranded)
        if not blocked or blocked[-1].node not in clearance.batch:
            planned.add(clearance.moves, relocation)
            planned.split |= clearance.batch != batch
            batches.append(clearance.batch)
        if rest := tuple(node for node in batch if node not in clearance.batch):
            waiting.insert(0, rest)


def _blocked(node: int, pid: PartitionId, why: str, partitions: int, snapshot: Snapshot) -> Blocked:
    factor, min_isr = len(snapshot.partition[pid].replicas), snapshot.topic[pid.topic].min_isr or 1
    obstacle = PartitionObstacle(
        kind="factor",
        nodes=(node,),
        partition=pid,
        left=factor - 1,
        need=factor,
        factor=factor,
        min_isr=min_isr,
        not_relocated=why,
    )
    return Blocked(node, obstacle, partitions)


def drains(snapshot: Snapshot, options: RollOptions, batches: tuple[Batch, ...], moved: set[PartitionId]) -> Drains:
    """What is `moved` has left a batch before its leaders do."""
    table = snapshot.table
    planned = Drains(by_traffic=bool(options.writes or (table.bytes_in > 0).any() or (table.bytes_out > 0).any()))
    leading = Counter(table.ids(table.leader))
    for batch in batches:
        found = successions(snapshot, batch, options.policy, options.writes)
        gained = Counter(move.target[0] for move in found.moves if move.source in batch and move.id not in moved)
        planned.leaders += gained.total()
        planned.skipped |= {pid: why for pid, why in {**found.held, **found.spared}.items() if pid not in moved}
        busiest = max(gained, key=lambda b: (leading[b] + gained[b], -b), default=None)
        strain = None if busiest is None else Strain(busiest, gained[busiest], leading[busiest] + gained[busiest])
        planned.strains.append(strain)
    return planned
