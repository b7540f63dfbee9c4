"""Seeded clusters with several disks a broker, and a judge of their plans that shares no code with the planner."""

from collections import Counter
from fractions import Fraction
from random import Random

from msgspec.structs import replace

from rackwise.model.snapshot import Broker, LogDir, Partition, Snapshot, Topic

MIB = 2**20
APART = 64 * MIB  # between the sizes of two disks, so that they never look like one file system


def jbod(seed, brokers=6, partitions=200, disks=(1, 1, 1), unused=0, empty=0, fullest=0.4):
    """Brokers in three racks, with disks of these relative sizes: /d0, /d1 and so on. Earlier ones hold more.

    The last `unused` disks hold nothing, nor do the `empty` brokers. The fullest disk is about `fullest` full.
    """
    rng, paths = Random(seed), [f"/d{n}" for n in range(len(disks))]
    racks = [range(first, brokers + 1, 3) for first in (1, 2, 3)]
    filled, rows = paths[: len(paths) - unused], []
    for n in range(partitions):
        replicas = tuple(rng.choice(rack) for rack in rng.sample(racks, rng.choice((2, 3, 3))))
        dirs = tuple(filled[int(len(filled) * rng.random() ** 1.5)] for _ in replicas)
        size = 0 if rng.random() < 0.05 else int(min(rng.lognormvariate(0, 1), 8) * 1000 * MIB)
        rates = {"bytes_in": (written := rng.randint(1, 1000) * 1000), "bytes_out": 2 * written}
        rows.append(Partition(f"t{n % 3}", n // 3, replicas, replicas, replicas[0], size, log_dirs=dirs, **rates))
    used = logs_by_dir(rows)
    unit = int(max([MIB, *(n / disks[paths.index(path)] for (_, path), n in used.items())]) / fullest)
    totals = [unit * disk + n * APART for n, disk in enumerate(disks)]
    listed = []
    for b in range(1, brokers + empty + 1):
        own = tuple(LogDir(path, total, total - used[b, path]) for path, total in zip(paths, totals, strict=True))
        listed.append(_summed(Broker(b, "abc"[(b - 1) % 3], True, log_dirs=own, metadata_log_dir="/meta")))
    topics = tuple(Topic(name, 1) for name in sorted({row.topic for row in rows}))
    return Snapshot(cluster_id="test", brokers=tuple(listed), topics=topics, partitions=tuple(rows))


def logs_by_dir(partitions):
    logs = Counter()
    for partition in partitions:
        for place in zip(partition.replicas, partition.log_dirs, strict=True):
            logs[place] += partition.size
    return logs


def _summed(broker):
    working = [each for each in broker.log_dirs if not each.failed]
    return replace(
        broker,
        total_bytes=sum(each.total_bytes for each in working),
        free_bytes=sum(each.free_bytes for each in working),
        cordoned=all(each.cordoned for each in working),
    )


def _with_dirs(cluster, change):
    brokers = (replace(b, log_dirs=tuple(change(b.id, each) for each in b.log_dirs)) for b in cluster.brokers)
    return replace(cluster, brokers=tuple(map(_summed, brokers)))


def cordoned(cluster, broker, path):
    return _with_dirs(
        cluster, lambda b, each: replace(each, cordoned=True) if (b, each.path) == (broker, path) else each
    )


def failed(cluster, broker, path):
    """As Kafka shows it: the dir has no size and lists nothing, and its replicas are offline."""

    def lost(p):
        if p.log_dir(broker) != path:
            return p
        isr = tuple(b for b in p.isr if b != broker)
        dirs = tuple("any" if b == broker else each for b, each in zip(p.replicas, p.log_dirs, strict=True))
        return replace(p, isr=isr, leader=isr[0] if isr else None, offline=(*p.offline, broker), log_dirs=dirs)

    cluster = replace(cluster, partitions=tuple(map(lost, cluster.partitions)))
    return _with_dirs(cluster, lambda b, each: LogDir(path, failed=True) if (b, each.path) == (broker, path) else each)


def carried_out(cluster, plan):
    changes = {change.id: change for change in plan.partitions}

    def moved(p):
        if not (change := changes.get(p.id)):
            return p
        dirs = tuple(change.named_dirs.get(b, p.log_dir(b)) for b in change.replicas)
        offline = tuple(b for b in p.offline if b in change.replicas)
        isr = tuple(b for b in change.replicas if b not in offline)
        return replace(p, replicas=change.replicas, isr=isr, leader=isr[0], offline=offline, log_dirs=dirs)

    def refilled(b, each):
        gain = after[b, each.path] - before[b, each.path]
        return each if each.failed else replace(each, free_bytes=each.free_bytes - gain)

    rows = tuple(map(moved, cluster.partitions))
    before, after = logs_by_dir(cluster.partitions), logs_by_dir(rows)
    return _with_dirs(replace(cluster, partitions=rows), refilled)


def fills(cluster, broker):
    """By path, how full each working log dir is."""
    working = [each for each in cluster.broker[broker].log_dirs if not each.failed]
    return {each.path: 1 - Fraction(each.free_bytes, each.total_bytes) for each in working}


def judged(cluster, request, proposal):
    """Check what every plan promises, and return the cluster after it."""
    plan, after = proposal.plan, carried_out(cluster, proposal.plan)
    dirs = {(b.id, each.path): each for b in cluster.brokers for each in b.log_dirs}
    removed = {(b, path) for b, path in dirs if {(b, path), (None, path)} & set(request.remove_log_dirs)}
    moves, copies = [], []
    for change in plan.partitions:
        old, new = cluster.partition[change.id], after.partition[change.id]
        assert change.origin == old.replicas and len(set(change.replicas)) == len(change.replicas)
        was, now = (set(zip(p.replicas, p.log_dirs, strict=True)) for p in (old, new))
        assert now != was or old.replicas != new.replicas, "it changes nothing"
        assert set(change.named_dirs.items()) == now - was, "each copy names its log dir"
        left = set(zip(change.origin, change.origin_dirs or (), strict=False))
        assert {each for each in left if each[1] != "any"} == {each for each in was - now if each[1] != "any"}
        for b, path in now - was:
            assert dirs[b, path].usable and (b, path) not in removed and b not in request.remove
            assert not old.size or fills(after, b)[path] <= Fraction(str(request.max_disk)) / 100
            assert b not in old.replicas or not any(each.failed for each in cluster.broker[b].log_dirs)
            (copies if b in old.replicas else moves).append(old.size)
        racks = [cluster.broker[b].rack for b in change.replicas]
        assert len(set(racks)) == len(racks)
    assert (proposal.moves, proposal.dir_copies, proposal.dir_bytes) == (len(moves), len(copies), sum(copies))
    assert proposal.bytes == plan.claims.bytes == sum(moves) + sum(copies)
    assert proposal.lower_bound <= proposal.moves and (proposal.bytes_lower_bound or 0) <= proposal.bytes
    assert sum(proposal.causes.values()) == proposal.moves and min(proposal.causes.values(), default=1) > 0
    assert request.max_moves is None or proposal.moves <= request.max_moves
    assert request.max_bytes is None or proposal.bytes <= request.max_bytes
    remaining = {place for p in after.partitions for place in zip(p.replicas, p.log_dirs, strict=True)}
    if removed & remaining:
        assert proposal.remainder or proposal.held or request.topics or request.exclude
        assert any(note.startswith("Do not pull") for note in proposal.notes)
    logs = logs_by_dir(after.partitions)
    for each in proposal.log_dirs:
        assert (
            each.role == "failed"
            or dirs[each.broker, each.path].failed
            or each.bytes.after == logs[each.broker, each.path]
        )
    return after
