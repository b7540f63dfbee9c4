"""Small snapshots, written in a line."""

from rackwise.formats.snapshot import encode_snapshot
from rackwise.model.snapshot import Broker, Partition, Snapshot, Topic


def snapshot(racks, topics, *, min_isr=2, size=1000, down=(), disk=10**12, **rest):
    """`snapshot("abc", {"orders": [(1, 2, 3)]})`: brokers from 1, a letter a rack ("-" for none), or {id: rack}.

    A topic's partitions are replica lists, in sync unless their broker is `down`, or dicts of Partition's fields.
    """
    if isinstance(racks, str):
        racks = {n: None if rack == "-" else rack for n, rack in enumerate(racks, 1)}
    partitions = []
    for name, rows in topics.items():
        for number, row in enumerate(rows):
            fields = {"size": size} | (row if isinstance(row, dict) else {"replicas": row})
            fields = {key: tuple(value) if isinstance(value, list) else value for key, value in fields.items()}
            absent = {*down, *fields.get("adding", ()), *fields.get("offline", ())}
            isr = fields.setdefault("isr", tuple(b for b in fields["replicas"] if b not in absent))
            fields.setdefault("leader", isr[0] if isr else None)
            partitions.append(Partition(name, number, **fields))
    used = dict.fromkeys(racks, 0)
    for partition in partitions:
        for b in partition.origin:
            used[b] += partition.size or 0
    return Snapshot(
        cluster_id="test",
        brokers=tuple(Broker(b, rack, b not in down, disk, disk - used[b]) for b, rack in racks.items()),
        topics=tuple(Topic(name, min_isr) for name in topics),
        partitions=tuple(partitions),
        **rest,
    )


def ring(brokers, partitions, factor=3):
    """Replica lists that walk round the brokers, as Kafka's own placement does."""
    brokers = list(brokers)
    return [tuple(brokers[(n + k) % len(brokers)] for k in range(factor)) for n in range(partitions)]


def saved(path, cluster):
    path.write_bytes(encode_snapshot(cluster))
    return path


def busy(replica_lists, bytes_in, readers=1):
    """Partitions that are written at one rate, or at one each, and read by so many groups."""
    rates = bytes_in if isinstance(bytes_in, list) else [bytes_in] * len(replica_lists)
    return [
        {"replicas": replicas, "bytes_in": rate, "bytes_out": rate * readers}
        for replicas, rate in zip(replica_lists, rates, strict=True)
    ]
