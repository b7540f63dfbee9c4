"""One move that has been taken up: where it stands, and whether it is getting anywhere."""

from collections.abc import Collection
from enum import Enum, auto

from msgspec import Struct
from msgspec.structs import replace

from rackwise.control.apply.legs import Leg
from rackwise.control.phases import entered
from rackwise.model import words
from rackwise.model.copy_time import MARGIN
from rackwise.model.moves import Hop, Move, throttle_flag_for
from rackwise.model.snapshot import ANY_DIR, LogDirId, Partition, Replicas


class Phase(Enum):
    """What we have done about a move."""

    WAITING = auto()  # for its checks and its configs
    SENT = auto()
    MOVING = auto()
    ARRIVED = auto()  # it waits for its replicas to be in sync, and for its preferred leader


# A read may be stale and a request may be lost, so there are ways back. A move that was seen to run never waits again.
TRANSITIONS = {
    Phase.WAITING: {Phase.SENT, Phase.MOVING, Phase.ARRIVED},
    Phase.SENT: {Phase.WAITING, Phase.MOVING, Phase.ARRIVED},
    Phase.MOVING: {Phase.SENT, Phase.ARRIVED},
    Phase.ARRIVED: {Phase.SENT, Phase.MOVING},
}


class Position(Enum):
    """Where a look shows its partition to be."""

    AT_START = auto()
    MOVING = auto()
    TO_CANCEL = auto()  # moving away from the target
    COPY_TO_STOP = auto()  # it is being copied to a log dir that the move does not name
    BETWEEN_DIRS = auto()
    ARRIVED = auto()
    ELSEWHERE = auto()


LAG_SECONDS = 5.0  # for which a read may show what a change has replaced
GAUGE_SECONDS = 30.0  # throttled copies come in bursts, so a shorter time says little


class Gauge(Struct, frozen=True):
    at: float
    size: int
    behind: int


class Flight(Struct, frozen=True):
    move: Move  # with the leader and size as last seen
    since: float
    phase: Phase = Phase.WAITING
    cleared: bool = False  # it passed this step's checks, or has started
    started: bool = False  # we have asked for it, or found it on its way
    dirs_taken: bool = False  # its brokers have accepted the log dirs that it names
    dirs_asked_at: float | None = None
    refusal: str | None = None  # of a log dir, once it was too late to hold the move back
    copied: int = 0  # what its new replicas and future replicas hold
    doubted_at: float | None = None  # when it was first seen where we did not put it
    gauge: Gauge | None = None
    growth: float | None = None  # of its log in the last gauging, in bytes a second
    stalled: bool = False  # it gained nothing on them in the last gauging
    # On a detour, the phase is that of the leg, and the move is what was left when the leg began.
    leg: Leg | None = None
    banked: int = 0  # bytes that earlier legs copied
    pinned_at: float | None = None  # when its source was last put first again

    def entering(self, phase: Phase, now: float) -> "Flight":
        if phase is self.phase:
            return self
        started = self.started or phase in (Phase.SENT, Phase.MOVING)
        return replace(self, phase=entered(TRANSITIONS, self.phase, phase), since=now, started=started)

    @property
    def inflow(self) -> float:
        """Bytes a second from producers.

        Retention hides them from the log's growth. But what was measured beforehand may have been a burst, so that is
        believed only until the move is seen to gain.
        """
        if self.growth is not None and not self.stalled:
            return self.growth
        return max(self.growth or 0, self.move.inflow)

    @property
    def sent(self) -> bool:
        return self.phase is not Phase.WAITING

    @property
    def copying(self) -> bool:
        return self.cleared and (self.phase is not Phase.ARRIVED or self.has_legs_to_go)

    @property
    def arrived(self) -> bool:
        return self.phase is Phase.ARRIVED and not self.has_legs_to_go

    @property
    def has_legs_to_go(self) -> bool:
        return self.leg is not None and self.leg.target != self.move.target

    @property
    def request(self) -> Replicas:
        """The list to ask Kafka for."""
        return self.leg.target if self.leg else self.move.target


def arrived(move: Move, partition: Partition, down: Collection[int]) -> bool:
    return not partition.moving and partition.replicas == move.target and not misplaced(move, partition, down)


def misplaced(move: Move, partition: Partition, down: Collection[int]) -> dict[int, str]:
    """By broker, the named log dirs in which a replica is not yet at rest.

    Log dirs are reported only where a broker has several, and is up. A copy that cannot be seen is not done.
    """

    def at_rest(b: int, path: str) -> bool:
        if partition.log_dir(b) == ANY_DIR:
            return not (b in move.between_dirs + move.astray and (partition.log_dirs or b in down))
        return partition.log_dir(b) == path and b not in partition.copying

    return {b: path for b, path in move.named_dirs.items() if not at_rest(b, path)}


def copied_elsewhere(named: dict[int, str], partition: Partition) -> list[LogDirId]:
    """Where its replicas are being copied to, against the log dirs that a move names."""
    return [LogDirId(b, f.log_dir) for b, f in partition.copying.items() if named.get(b, f.log_dir) != f.log_dir]


def copied_between_dirs(move: Move, partition: Partition) -> int:
    """The bytes of the move's copies between log dirs that are in place."""
    named, copied = move.named_dirs, 0
    for b in move.between_dirs:
        if partition.log_dir(b) == named[b]:
            copied += move.size
        elif (future := partition.copying.get(b)) and future.log_dir == named[b]:
            copied += min(future.size, move.size)
    return copied


def needs_election(move: Move, partition: Partition, down: frozenset[int]) -> bool:
    first = partition.replicas[0]
    return not move.keeps_leader and partition.leader != first and first in (partition.isr or ()) and first not in down


def measured(flight: Flight, partition: Partition, now: float) -> Flight:
    """Kafka's own lag is zero for a replica that has copied nothing, so sizes are compared."""
    move = flight.move
    leader = partition.leader if isinstance(partition.leader, int) else move.source
    if leader != move.source or partition.size not in (None, move.size):
        move = replace(move, source=leader, size=move.size if partition.size is None else partition.size)
    if move.hops and partition.adding:  # the limits count the real source, which is not always the one that we chose
        hops = (Hop(leader, *hop[1:]) if hop.adding[0] in partition.adding else hop for hop in move.hops)
        move = replace(move, hops=tuple(hops))
    if partition.moving and partition.sizes:
        sizes = dict(zip(partition.replicas, partition.sizes, strict=True))
    elif move.between_dirs and partition.copying:
        sizes = dict.fromkeys(partition.replicas, move.size)
    else:
        return replace(flight, move=move)
    copied, copies = copied_between_dirs(move, partition) if move.between_dirs else 0, len(move.between_dirs)
    for b in move.target:
        if b not in move.origin:
            copied, copies = copied + min(sizes.get(b) or 0, move.size), copies + 1
    if (last := flight.gauge) is not None and now - last.at < GAUGE_SECONDS:
        return replace(flight, move=move, copied=copied)
    gauge = Gauge(now, move.size, move.size * copies - copied)
    flight = replace(flight, move=move, copied=copied, gauge=gauge)
    if last is None:
        return flight
    growth = max(0, gauge.size - last.size) / (now - last.at)
    return replace(flight, growth=growth, stalled=gauge.behind >= last.behind)


def needed_rate(flights: list[Flight]) -> int:
    """What producers write to throttled partitions spends the leader's quota, once for each follower.

    It spends a broker's quota for log dirs once, and such copies take turns.
    """
    spent: dict[int | None, float] = {}
    for flight in (flight for flight in flights if flight.move.adding):
        spent[flight.move.source] = spent.get(flight.move.source, 0) + flight.inflow * flight.move.followers
    within = (flight.inflow for flight in flights if flight.move.between_dirs)
    return round(MARGIN * max([*spent.values(), *within], default=0))


def why_stalled(flight: Flight, partition: Partition, down: frozenset[int], needed: int, rate: int | None) -> str:
    move = flight.move
    if awaited := down.intersection(move.target if partition.moving else move.between_dirs):
        return f"is waiting for {words.named('broker', awaited)} to come back"
    if partition.moving and not set(partition.isr or ()) - down:
        return "has no live in-sync replica to copy from"
    if rate is not None and needed > rate:
        return f"is not gaining on its producers, and needs a --throttle of about {throttle_flag_for(needed)}"
    if flight.inflow:
        return f"is not gaining on its producers, who write {words.size(flight.inflow)} a second"
    takers = words.named("broker", (move.adding if partition.moving else move.between_dirs) or move.target)
    return f"is copying nothing; if it is not just waiting its turn, see the log of {takers}"
