"""What `rackwise what-if --json` prints: `WhatIf`, or with `--size`, `Size`."""

from collections.abc import Iterable

from msgspec import Struct

from rackwise.scenarios import loss, sizing


class Change(Struct, frozen=True, gc=False):
    before: int
    after: int


class Survivor(Struct, frozen=True, kw_only=True, gc=False):
    id: int
    leaders: Change
    bytes_in: Change | None  # a second; null if no rate is known
    bytes_out: Change | None


class Quorum(Struct, frozen=True, kw_only=True):
    state: str  # "lives", "lost", "already lost" or "unknown"
    lost: tuple[int, ...]  # voters
    left: int | None  # caught-up voters
    need: int | None
    unknown_racks: list[int]  # voters that may be lost with the rack


class Loss(Struct, frozen=True, kw_only=True):
    ok: bool
    rack: str | None
    nodes: list[int]
    offline: dict[str, list[int]]  # partition numbers, by topic
    read_only: dict[str, list[int]]
    unclean: int  # how many of `offline` an unclean election could give a leader
    quorum: Quorum
    survivors: list[Survivor]
    leaders_changed: int
    new_leaders: dict[str, dict[int, int]] | None  # by topic and partition; only with --lose or --verbose


class WhatIf(Struct, frozen=True, kw_only=True):
    ok: bool
    losses: list[Loss]
    already_offline: dict[str, list[int]]
    already_read_only: dict[str, list[int]]
    warnings: list[str]


class RackSize(Struct, frozen=True, kw_only=True):
    rack: str | None
    now: int
    needed: int
    binds: str


class Limit(Struct, frozen=True, kw_only=True):
    """The broker that comes nearest to a limit, after the plan and the growth."""

    name: str
    allowed: float  # percent, replicas, or bytes a second
    reached: float
    broker: int
    lost_rack: str | None


class NewBroker(Struct, frozen=True, kw_only=True):
    id: int
    rack: str | None


class Size(Struct, frozen=True, kw_only=True):
    now: int
    needed: int
    at_fair_shares: int
    binds: str  # "disk", "replicas", "in", "out", "survive", "placement" or "rack"
    growth: float
    racks: list[RackSize]
    limits: list[Limit]
    add: list[NewBroker]
    remove: list[int]
    balance: str
    tolerance: float
    moves: int
    bytes: int | None
    command: str | None  # null if there is nothing to do
    notes: list[str]


def what_if_document(found: loss.Losses, warnings: Iterable[str]) -> WhatIf:
    return WhatIf(
        ok=not any(each.stops for each in found.each),
        losses=list(map(_loss, found.each)),
        already_offline=found.offline,
        already_read_only=found.short,
        warnings=list(warnings),
    )


def _loss(found: loss.Loss) -> Loss:
    fate = found.quorum
    return Loss(
        ok=not found.stops,
        rack=found.outage.rack,
        nodes=sorted(found.outage.nodes),
        offline=found.offline,
        read_only=found.read_only,
        unclean=found.unclean,
        quorum=Quorum(
            state=fate.state.value,
            lost=fate.lost,
            left=fate.left,
            need=fate.need,
            unknown_racks=sorted(found.outage.unplaced),
        ),
        survivors=[
            Survivor(
                id=each.id,
                leaders=Change(*each.leaders),
                bytes_in=Change(*each.bytes_in) if each.bytes_in else None,
                bytes_out=Change(*each.bytes_out) if each.bytes_out else None,
            )
            for each in found.survivors
        ],
        leaders_changed=found.leaders_changed,
        new_leaders=found.new_leaders,
    )


def size_document(found: sizing.Sizing, command: str | None) -> Size:
    return Size(
        now=sum(rack.now for rack in found.racks),
        needed=sum(rack.needed for rack in found.racks),
        at_fair_shares=found.at_fair_shares,
        binds=found.binds,
        growth=found.needs.growth,
        racks=[RackSize(rack=each.rack, now=each.now, needed=each.needed, binds=each.binds) for each in found.racks],
        limits=[
            Limit(name=limit, allowed=float(most), reached=round(float(load), 2), broker=broker, lost_rack=lost_rack)
            for limit, broker, load, most, lost_rack in found.fullest
        ],
        add=[NewBroker(id=broker.id, rack=broker.rack or None) for broker in found.request.add_brokers],
        remove=list(found.request.remove),
        balance=found.request.goal,
        tolerance=found.request.tolerance,
        moves=found.proposal.moves,
        bytes=found.proposal.bytes,
        command=command,
        notes=found.notes,
    )
