"""What `rackwise top --json` prints. Rates are in bytes a second, and null where they are unknown."""

from msgspec import Struct

from rackwise import hotspots
from rackwise.model import measured


class Throughput(Struct, frozen=True, kw_only=True):
    rate: int | None
    partial: bool  # the rates of over a tenth of its partitions are unknown, so it carries at least `rate`
    share: int | None
    band: tuple[int, int] | None
    skew: float | None  # percent from the share
    hot: bool


class BrokerTraffic(Struct, frozen=True, kw_only=True):
    id: int
    rack: str | None
    alive: bool
    bytes_in: Throughput  # written to its replicas
    bytes_out: Throughput  # sent to consumers and followers


class Part(Struct, frozen=True, kw_only=True, omit_defaults=True):
    topic: str
    partition: int | None = None
    rate: int


class HotSpot(Struct, frozen=True, kw_only=True):
    broker: int
    measure: str  # "bytes_in" or "bytes_out"
    cause: str  # "one partition", "skewed key", "leaders" or "placement"
    mendable: bool
    topics: list[Part]
    partitions: list[Part]


class TopicTraffic(Struct, frozen=True, kw_only=True):
    topic: str
    partitions: int
    bytes_in: int | None  # from producers
    bytes_out: int | None  # to consumers


class PartitionTraffic(Struct, frozen=True, kw_only=True, gc=False):
    topic: str
    partition: int
    leader: int | None
    bytes_in: int | None
    bytes_out: int | None


class Measured(Struct, frozen=True, kw_only=True):
    at_ms: int | None
    sample_seconds: float | None
    look_back_seconds: float | None
    unknown: list[str]
    notes: list[str]


class Top(Struct, frozen=True, kw_only=True):
    cluster_id: str | None
    brokers: list[BrokerTraffic]
    hot: list[HotSpot]
    topics: list[TopicTraffic]  # the busiest few, or all with --verbose
    partitions: list[PartitionTraffic]
    unknown_writes: int  # partitions
    unknown_reads: int
    measured: Measured | None
    missing: list[str]


def top_document(found: hotspots.TrafficSurvey) -> Top:
    return Top(
        cluster_id=found.cluster_id,
        brokers=[
            BrokerTraffic(id=b.id, rack=b.rack, alive=b.alive, bytes_in=_way(b.bytes_in), bytes_out=_way(b.bytes_out))
            for b in found.brokers
        ],
        hot=[_hot_spot(spot) for spot in found.hot],
        topics=[
            TopicTraffic(topic=t.name, partitions=t.partitions, bytes_in=t.bytes_in, bytes_out=t.bytes_out)
            for t in found.topics
        ],
        partitions=[
            PartitionTraffic(
                topic=p.id.topic, partition=p.id.partition, leader=p.leader, bytes_in=p.bytes_in, bytes_out=p.bytes_out
            )
            for p in found.partitions
        ],
        unknown_writes=found.unknown_writes,
        unknown_reads=found.unknown_reads,
        measured=_measured(found.measured) if found.measured else None,
        missing=list(found.missing),
    )


def _way(load: hotspots.Throughput) -> Throughput:
    share, band = (round(load.fair.share), load.fair.band) if load.fair else (None, None)
    return Throughput(rate=load.known_rate, partial=load.partial, share=share, band=band, skew=load.skew, hot=load.hot)


def _hot_spot(spot: hotspots.HotSpot) -> HotSpot:
    return HotSpot(
        broker=spot.broker,
        measure=f"bytes_{spot.way}",
        cause=spot.cause.value,
        mendable=spot.mendable,
        topics=[Part(topic=part.topic, rate=part.rate) for part in spot.topics],
        partitions=[Part(topic=part.topic, partition=part.partition, rate=part.rate) for part in spot.partitions],
    )


def _measured(account: measured.Measured) -> Measured:
    return Measured(
        at_ms=account.at_ms,
        sample_seconds=account.sample_seconds,
        look_back_seconds=account.look_back_seconds,
        unknown=list(account.unknown),
        notes=[account.method, *account.notes],
    )
