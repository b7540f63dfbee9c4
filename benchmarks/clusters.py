"""Seeded clusters in three racks, with topics of mixed width and heavy-tailed size."""

from collections import Counter
from random import Random

from msgspec.structs import replace

from rackwise.model.snapshot import Broker, LogDir, Partition, Snapshot, Topic


def striped(rng: Random, racks: list[list[int]], count: int, factor: int) -> list[tuple[int, ...]]:
    """As Kafka places them: round a ring in which racks alternate."""
    ring = [b for row in zip(*(rng.sample(rack, len(rack)) for rack in racks), strict=True) for b in row]
    start = rng.randrange(len(ring))
    return [tuple(ring[(start + n + k) % len(ring)] for k in range(factor)) for n in range(count)]


def drifted(rng: Random, racks: list[list[int]], count: int, factor: int) -> list[tuple[int, ...]]:
    """Older brokers are favoured."""
    return [tuple(r[int(len(r) * rng.random() ** 1.5)] for r in rng.sample(racks, factor)) for _ in range(count)]


def scattered(rng: Random, racks: list[list[int]], count: int, factor: int) -> list[tuple[int, ...]]:
    """With no regard for racks."""
    brokers = [b for rack in racks for b in rack]
    return [tuple(rng.sample(brokers, factor)) for _ in range(count)]


def skewed(rng: Random, racks: list[list[int]], count: int, factor: int) -> list[tuple[int, ...]]:
    """The lowest id always leads."""
    return [tuple(sorted(replicas)) for replicas in striped(rng, racks, count, factor)]


def cluster(
    partitions: int, brokers: int, place=striped, empty: int = 0, factor: int = 3, racks: int = 3, seed: int = 1
) -> Snapshot:
    rng, rows, topics = Random(seed), [], []
    groups = [list(range(first, brokers + 1, racks)) for first in range(1, racks + 1)]
    used = dict.fromkeys(range(1, brokers + empty + 1), 0)
    while len(rows) < partitions:
        topics.append(Topic(f"team{len(topics) % 100}.topic-{len(topics)}", 2))
        typical = min(rng.lognormvariate(0, 1.5), 40) * 2**30
        width = min(rng.choice((12, 50, 100, 300)), partitions - len(rows))
        for n, replicas in enumerate(place(rng, groups, width, factor)):
            rows.append(
                Partition(topics[-1].name, n, replicas, replicas, replicas[0], int(typical * rng.uniform(0.7, 1.3)))
            )
            for b in replicas:
                used[b] += rows[-1].size
    disk = 3 * max(used.values())
    listed = tuple(Broker(b, f"rack{(b - 1) % racks}", True, disk, disk - n) for b, n in used.items())
    return Snapshot(cluster_id="benchmark", brokers=listed, topics=tuple(topics), partitions=tuple(rows))


def with_log_dirs(snapshot: Snapshot, new_disk: bool = False, seed: int = 1) -> Snapshot:
    """Four disks a broker. Earlier ones are favoured, or else the last is empty and the others are filled alike."""
    rng, paths, used, rows = Random(seed), [f"/data/{n}" for n in range(4)], Counter(), []
    for partition in snapshot.partitions:
        draws = (3 * rng.random() if new_disk else 4 * rng.random() ** 1.3 for _ in partition.replicas)
        rows.append(replace(partition, log_dirs=tuple(paths[int(draw)] for draw in draws)))
        for place in zip(partition.replicas, rows[-1].log_dirs, strict=True):
            used[place] += partition.size

    def fitted(broker: Broker) -> Broker:
        disk = broker.total_bytes // len(paths)
        return replace(broker, log_dirs=tuple(LogDir(path, disk, disk - used[broker.id, path]) for path in paths))

    return replace(snapshot, brokers=tuple(map(fitted, snapshot.brokers)), partitions=tuple(rows))


def with_traffic(snapshot: Snapshot, seed: int = 1) -> Snapshot:
    """Each topic keeps its logs for six hours to a week, and has up to eight readers."""
    rng = Random(seed)
    kinds = {t.name: (rng.choice((6, 24, 72, 168)) * 3600, rng.choice((0, 1, 1, 2, 3, 8))) for t in snapshot.topics}
    rows = []
    for partition in snapshot.partitions:
        seconds, readers = kinds[partition.topic]
        written = partition.size // seconds
        rows.append(replace(partition, bytes_in=written, bytes_out=written * readers))
    return replace(snapshot, partitions=tuple(rows))
