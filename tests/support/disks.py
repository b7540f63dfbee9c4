"""Small snapshots whose brokers have several log dirs."""

from msgspec.structs import replace

from rackwise.model.capacity import capacities
from rackwise.model.snapshot import LogDir
from tests.support.clusters import snapshot

GIB = 2**30


def on_disks(rows, paths=("/d1", "/d2"), racks="abc", total=100 * GIB, size=GIB, **rest):
    """One topic, `t`. A row is {broker: log dir}, or a dict of Partition's fields. Each dir has a disk of its own."""
    rows = [row if "replicas" in row else {"replicas": tuple(row), "log_dirs": tuple(row.values())} for row in rows]
    plain = snapshot(racks, {"t": rows}, size=size, min_isr=1, **rest)

    def log_dir(b, n, path):
        used = sum(p.size or 0 for p in plain.partitions if p.log_dir(b) == path)
        return LogDir(path, total + n, total + n - used)

    dirs = {b.id: tuple(log_dir(b.id, n, path) for n, path in enumerate(paths)) for b in plain.brokers if b.alive}
    room = capacities(dirs)
    for b, own in dirs.items():
        total_bytes, free_bytes = room[b]
        plain = with_broker(
            plain, b, log_dirs=own, total_bytes=total_bytes, free_bytes=free_bytes, metadata_log_dir="/meta"
        )
    return plain


def with_broker(cluster, broker, **fields):
    return replace(cluster, brokers=tuple(replace(b, **fields) if b.id == broker else b for b in cluster.brokers))


def with_dir(cluster, broker, path, **fields):
    dirs = tuple(replace(each, **fields) if each.path == path else each for each in cluster.broker[broker].log_dirs)
    return with_broker(cluster, broker, log_dirs=dirs)
