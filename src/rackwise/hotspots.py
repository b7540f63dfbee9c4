"""Traffic as it stands: what each broker carries against its share, and what makes one hot. `top` shows this.

Bytes in count at every replica, and bytes out at the broker that leads now, which need not be the preferred leader.
The shares and bands are those that `plan --balance traffic` aims for. A rate that is unknown adds nothing, so
where a broker has many, its figure is only a least one, and no share is given for any broker.
"""

from enum import StrEnum
from typing import Literal

import numpy as np
from msgspec import Struct

from rackwise.model.measured import Measured
from rackwise.model.policy import Policy
from rackwise.model.request import Request
from rackwise.model.snapshot import PartitionId, Snapshot
from rackwise.model.table import NONE, Bools, Ints, Table, any_in_row
from rackwise.planner.measures import TRAFFIC_IN, TRAFFIC_OUT, Measure
from rackwise.planner.replica_sets import per_broker, replicas_in
from rackwise.planner.unmeasured import unmeasured_brokers, unmeasured_rows
from rackwise.survey import FairShare, acting_leaders, fair_shares

Way = Literal["in", "out"]
LISTED = 5  # topics and partitions, in each list
SKEW = 3  # a partition that is written this many times as fast as the median of the rest of its topic stands out


class HotCause(StrEnum):
    ONE_PARTITION = "one partition"  # which is more than any broker's band
    SKEWED_KEY = "skewed key"
    LEADERS = "leaders"  # it leads partitions that are not its own
    PLACEMENT = "placement"


class Throughput(Struct, frozen=True):
    """One broker's bytes a second, one way."""

    rate: int
    fair: FairShare | None  # None if it is to carry nothing, or `plan` would refuse
    partial: bool  # too many of its partitions have no known rate

    @property
    def known_rate(self) -> int | None:
        return None if self.partial and not self.rate else self.rate

    @property
    def skew(self) -> float | None:
        """Percent from its share."""
        return round(100 * (self.rate / self.fair.share - 1), 1) + 0.0 if self.fair and self.fair.share else None

    @property
    def hot(self) -> bool:
        return self.fair is not None and self.rate > self.fair.band[1]


class BrokerTraffic(Struct, frozen=True, kw_only=True):
    id: int
    rack: str | None
    alive: bool
    bytes_in: Throughput
    bytes_out: Throughput


class Part(Struct, frozen=True):
    """What a topic or a partition adds to a broker's traffic."""

    topic: str
    partition: int | None
    rate: int


class HotSpot(Struct, frozen=True, kw_only=True):
    broker: int
    way: Way
    load: Throughput
    topics: tuple[Part, ...]  # the largest first
    partitions: tuple[Part, ...]  # the same; a cause that is a partition is the first
    cause: HotCause
    mendable: bool  # false if no move can bring the broker into its band
    topic_percent: float | None  # of its topic's writes that the first partition takes, if that stands out


class BusyPartition(Struct, frozen=True, kw_only=True):
    id: PartitionId
    leader: int | None
    bytes_in: int | None
    bytes_out: int | None


class BusyTopic(Struct, frozen=True, kw_only=True):
    """Sums over the partitions whose rates are known, and None if none is."""

    name: str
    partitions: int
    bytes_in: int | None
    bytes_out: int | None


class TrafficSurvey(Struct, frozen=True, kw_only=True):
    cluster_id: str | None
    measured: Measured | None
    brokers: tuple[BrokerTraffic, ...]
    hot: tuple[HotSpot, ...]  # the furthest from its share first
    topics: tuple[BusyTopic, ...]  # the busiest first
    partitions: tuple[BusyPartition, ...]
    leaderless: int  # partitions
    moving: int
    unknown_writes: int
    unknown_reads: int
    missing: tuple[str, ...]  # why this is only part of the cluster


def traffic_survey(
    snapshot: Snapshot,
    policy: Policy | None = None,
    tolerance: float = 5,
    listed: int | None = LISTED,
    remove: tuple[int, ...] = (),
) -> TrafficSurvey | None:
    """None if no rate is known. `listed` limits each list of topics or partitions, or is None for no limit."""
    table = snapshot.table
    if (table.bytes_in == NONE).all() and (table.bytes_out == NONE).all():
        return None
    request = Request(tolerance=tolerance, remove=remove, allow_fewer_racks=True)
    shares_in, shares_out = fair_shares(snapshot, policy, request, TRAFFIC_IN, TRAFFIC_OUT)
    leaders = acting_leaders(table)
    inward = _Carried(table, "in", TRAFFIC_IN, table.target, shares_in, table.bytes_in == NONE)
    outward = _Carried(table, "out", TRAFFIC_OUT, leaders[:, None], shares_out, unmeasured_rows(table))
    racks = {broker.id: broker.rack or None for broker in snapshot.brokers}
    brokers = tuple(
        BrokerTraffic(
            id=b, rack=racks.get(b), alive=bool(table.alive[n]), bytes_in=inward.on(b), bytes_out=outward.on(b)
        )
        for b, n in table.broker_index.items()
    )
    hot = [way.hot_spot(b, listed) for way in (outward, inward) for b in table.broker_index if way.on(b).hot]
    busyness = np.maximum(table.bytes_in, 0) + np.maximum(table.bytes_out, 0)
    return TrafficSurvey(
        cluster_id=snapshot.cluster_id,
        measured=snapshot.measured,
        brokers=brokers,
        hot=tuple(sorted(hot, key=lambda spot: -(spot.load.skew or 0))),
        topics=tuple(_busy_topic(table, n) for n in _largest(np.bincount(table.topic, busyness), listed)),
        partitions=tuple(_busy_partition(table, n, leaders) for n in _largest(busyness, listed)),
        leaderless=int(table.leaderless.sum()),
        moving=int(table.moving.sum()),
        unknown_writes=int((table.bytes_in == NONE).sum()),
        unknown_reads=int((table.bytes_out == NONE).sum()),
        missing=snapshot.missing,
    )


class _Carried:
    """One measure, and for each partition the brokers that carry it."""

    def __init__(
        self, table: Table, way: Way, measure: Measure, carriers: Ints, shares: dict[int, FairShare], unknown: Bools
    ) -> None:
        self._table, self._way = table, way
        self._partial = unmeasured_brokers(table, carriers, unknown)
        self._shares = {} if self._partial.any() else shares
        self._amount = measure.amount(table, replicas_in(table.target))
        self._carriers = np.where(table.alive[carriers] & ~table.leaderless[:, None], carriers, NONE)
        self._load = per_broker(self._carriers, len(table.brokers), self._amount)
        self._as_placed = per_broker(measure.carriers(table.target), len(table.brokers), self._amount)
        self._widest_band = max((each.band[1] for each in shares.values()), default=0)

    def on(self, broker: int) -> Throughput:
        index = self._table.broker_index[broker]
        return Throughput(int(self._load[index]), self._shares.get(broker), bool(self._partial[index]))

    def hot_spot(self, broker: int, listed: int | None) -> HotSpot:
        table, index = self._table, self._table.broker_index[broker]
        rows = np.flatnonzero(any_in_row(self._carriers == index))
        by_topic = np.bincount(table.topic[rows], self._amount[rows])
        largest = rows[_largest(self._amount[rows], listed)].tolist()
        too_large, percent = bool(self._amount[largest[0]] > self._widest_band), self._topic_percent(largest[0])
        if not too_large and self._as_placed[index] <= self._shares[broker].band[1]:
            cause = HotCause.LEADERS
        elif percent and (too_large or self._surplus_explains(largest[0], broker)):
            cause = HotCause.SKEWED_KEY
        else:
            cause = HotCause.ONE_PARTITION if too_large else HotCause.PLACEMENT
        return HotSpot(
            broker=broker,
            way=self._way,
            load=self.on(broker),
            topics=tuple(Part(table.topics[n], None, int(by_topic[n])) for n in _largest(by_topic, listed)),
            partitions=tuple(Part(*table.row(n).id, int(self._amount[n])) for n in largest),
            cause=cause,
            mendable=not too_large,
            topic_percent=percent,
        )

    def _topic_percent(self, row: int) -> float | None:
        table = self._table
        rows = _rows_of(table, int(table.topic[row]))
        others, written = table.bytes_in[rows[rows != row]], int(table.bytes_in[row])
        others = others[others != NONE]
        if written <= 0 or not len(others) or written < SKEW * np.median(others):
            return None
        return round(100 * written / (written + int(others.sum())), 1)

    def _surplus_explains(self, row: int, broker: int) -> bool:
        """Whether the broker would be at least halfway back to its share, were the partition like the rest."""
        usual = self._amount[_rows_of(self._table, int(self._table.topic[row]))].mean()
        return bool(self._amount[row] - usual >= (self.on(broker).rate - self._shares[broker].share) / 2)


def _largest(values: np.ndarray, listed: int | None) -> list[int]:
    """The indexes of those above zero."""
    order = np.argsort(-values, kind="stable")[:listed]
    return list(order[values[order] > 0].tolist())


def _rows_of(table: Table, topic: int) -> Ints:
    first, end = np.searchsorted(table.topic, [topic, topic + 1]).tolist()
    return np.arange(first, end)


def _known_sum(rates: Ints) -> int | None:
    known = rates[rates != NONE]
    return int(known.sum()) if len(known) else None


def _busy_topic(table: Table, topic: int) -> BusyTopic:
    rows = _rows_of(table, topic)
    written, read = _known_sum(table.bytes_in[rows]), _known_sum(table.bytes_out[rows])
    return BusyTopic(name=table.topics[topic], partitions=len(rows), bytes_in=written, bytes_out=read)


def _busy_partition(table: Table, row: int, leaders: Ints) -> BusyPartition:
    one = slice(row, row + 1)
    written, read = _known_sum(table.bytes_in[one]), _known_sum(table.bytes_out[one])
    leader = next(iter(table.ids(leaders[one])), None)
    return BusyPartition(id=table.row(row).id, leader=leader, bytes_in=written, bytes_out=read)
