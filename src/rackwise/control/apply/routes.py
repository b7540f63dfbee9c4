"""Which replica each new one is to copy from, so that the bytes stay in its rack.

A source is in sync, in the new replica's rack, and allowed to lead. Of several, the leader is taken, and then whichever
has the least to send. New replicas in one rack share a hop. Where a rack has no source, one replica crosses into it,
and is the source of the others.

Clients follow the leader, and Kafka does not tell where they are. So they are taken to be in its rack now, which is the
worst case, and a partition is left alone if they would send more across racks during its copies than those save.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cache

from msgspec import Struct
from msgspec.structs import replace

from rackwise.control.apply import legs
from rackwise.control.apply.preflight import Work
from rackwise.model.move_obstacle import NoDetour
from rackwise.model.moves import LINK_RATE, Hop, Limits, Move
from rackwise.model.policy import Policy
from rackwise.model.record import RECORD_TOPIC
from rackwise.model.snapshot import Partition, PartitionId, Replicas, Snapshot
from rackwise.policy.placement import Placement

Clients = Mapping[PartitionId, float]  # bytes a second, from producers and to consumers, as far as that is known


class Routes(Struct, frozen=True):
    hops: Mapping[PartitionId, tuple[Hop, ...]] = {}
    skipped: Mapping[PartitionId, NoDetour] = {}  # why some copy of each is made the ordinary way
    racks_known: bool = True

    def taken(self, work: Work) -> Work:
        moves = tuple(replace(move, hops=self.hops.get(move.id, ())) for move in work.moves)
        return replace(work, moves=moves, ordinary=self.skipped)

    def is_source(self, pid: PartitionId, broker: int) -> bool:
        return any(hop.source == broker for hop in self.hops.get(pid, ()))


def find(work: Work, snapshot: Snapshot, policy: Policy | None, limits: Limits, clients: Clients) -> Routes:
    if not (racks := snapshot.known_racks):
        return Routes(racks_known=False)
    copying = [move for move in work.moves if move.adding]
    router, share = _Router(snapshot, racks, policy), _shares(copying, limits)
    found, skipped = {}, {}
    for move in copying:
        partition = snapshot.partition[move.id]
        if len(involved := {racks.get(b) for b in (*move.origin, *move.target)}) == 1 and None not in involved:
            continue  # whoever leads, nothing crosses
        hops, why = router.hops(move, partition)
        foreign = partition.moving and move.id not in work.detours and partition.target == move.target
        if hops and (unfit := NoDetour("moving") if foreign else _unfit(replace(move, hops=hops), partition, snapshot)):
            hops, why = (), unfit
        if hops and _costs_more(move, hops, racks, clients.get(move.id, 0), share):
            hops, why = (), NoDetour("clients")
        if hops:
            found[move.id] = hops
            router.sending.update({hop.source: move.size * len(hop.adding) for hop in hops})
        if why:
            skipped[move.id] = why
    return Routes(found, skipped)


def by_source(moves: Sequence[Move]) -> Iterator[Move]:
    """With a move for each hop, for what counts on one source a move."""
    for move in moves:
        origin, head_start = move.origin, move.head_start
        for hop in move.hops:
            target, source = origin + hop.adding, move.source if hop.source is None else hop.source
            yield Move(move.id, origin, target, move.size, source, head_start=head_start, inflow=move.inflow)
            origin, head_start = target, 0
        if not move.hops:
            yield move


def least_share(limits: Limits) -> float:
    """The bytes a second that a copy can count on when the window is full."""
    return _rate(limits) / min(limits.per_broker, limits.at_once)


class _Router:
    def __init__(self, snapshot: Snapshot, racks: Mapping[int, str], policy: Policy | None) -> None:
        self._snapshot, self._racks = snapshot, racks
        self._leaders = cache(Placement(snapshot, policy).leader_rules)
        self.sending: Counter[int | None] = Counter()  # bytes, by source

    def hops(self, move: Move, partition: Partition) -> tuple[tuple[Hop, ...], NoDetour | None]:
        """There are none unless some copy has a source. The reason is that of the first that has not."""
        under_way = tuple(b for b in move.adding if b in partition.adding)
        by_rack: dict[str | None, list[int]] = defaultdict(list)
        for b in move.adding:
            if b not in under_way:
                by_rack[self._racks.get(b)].append(b)
        hops, crossing, reasons = [], [], []
        if under_way:
            one_rack = len({self._racks.get(b) for b in under_way}) == 1
            source = self._source(move, partition, under_way[0]) if one_rack else None
            hops.append(self._hop(move, source if isinstance(source, int) else None, under_way))
        later = []
        for rack, (first, *others) in by_rack.items():
            if isinstance(source := self._source(move, partition, first), int):
                later.append(self._hop(move, source, (first, *others)))
                continue
            reasons.append(source)
            if others and rack is not None and not self._barred(move, first):
                crossing.append(first)
                later.append(self._hop(move, first, tuple(others)))
            else:
                crossing += [first, *others]
        hops += [Hop(None, tuple(crossing))] if crossing else []
        hops += sorted(later, key=lambda hop: hop.source != partition.leader)
        return tuple(hops) if any(hop.source is not None for hop in hops) else (), next(iter(reasons), None)

    def _hop(self, move: Move, source: int | None, adding: Replicas) -> Hop:
        return Hop(source, adding, next((b for b in adding if not self._barred(move, b)), None))

    def _source(self, move: Move, partition: Partition, new: int) -> int | NoDetour:
        if (rack := self._racks.get(new)) is None:
            return NoDetour("no_rack", new)
        near = [b for b in self._snapshot.live_isr(partition) if self._racks.get(b) == rack]
        if allowed := [b for b in near if not self._barred(move, b)]:
            return min(allowed, key=lambda b: (b != partition.leader, self.sending[b], b != move.target[0], b))
        return (near and self._barred(move, min(near))) or NoDetour("no_source", detail=rack)

    def _barred(self, move: Move, b: int) -> NoDetour | None:
        if b in self._snapshot.demoted:
            return NoDetour("demoted", b)
        against = (name for name, leaders in self._leaders(move.id.topic).items() if b not in leaders)
        return next((NoDetour("policy", b, name) for name in against), None)


def _unfit(move: Move, partition: Partition, snapshot: Snapshot) -> NoDetour | None:
    topic = snapshot.topic.get(move.id.topic)
    if move.id.topic == RECORD_TOPIC:
        return NoDetour("record")
    if partition.size == 0:
        return NoDetour("empty")
    if move.between_dirs:
        return NoDetour("log_dirs")
    if topic and (topic.min_isr or 0) > min(len(move.origin), len(move.target)):
        return NoDetour("min_isr")
    why = legs.obstacle(move, partition, snapshot)
    return None if why and why.kind != "cordoned" and partition.moving else why


def _shares(moves: Sequence[Move], limits: Limits) -> Callable[[int], float]:
    """For a broker, the bytes a second that each copy to it can count on."""
    taking = Counter(b for move in moves for b in move.adding)
    return lambda b: max(_rate(limits) / taking[b], least_share(limits))


def _rate(limits: Limits) -> int:
    return limits.throttle.least if limits.throttle else LINK_RATE


def _costs_more(
    move: Move, hops: Sequence[Hop], racks: Mapping[int, str], clients: float, share: Callable[[int], float]
) -> bool:
    """Both sides are for each byte of the partition."""
    home = None if move.source is None else racks.get(move.source)
    away = [hop for hop in hops if hop.source is not None and racks[hop.source] != home]
    seconds = sum(1 / min(map(share, hop.adding)) for hop in away)
    return clients * seconds > sum(len(hop.adding) for hop in away)
