"""Which log dir each replica is in, and which it is being copied to, from what several files show together."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from msgspec import structs

from rackwise.model import words
from rackwise.model.snapshot import ANY_DIR, FutureReplica, Partition, PartitionId, Snapshot

if TYPE_CHECKING:
    from rackwise.formats.fragments import Fragment

Paths = dict[int, set[str]]  # by broker, every log dir that some file puts one replica in


def with_replica_dirs(snapshot: Snapshot, fragments: Sequence[Fragment]) -> Snapshot:
    """A replica may move between two captures. Where the files differ on its log dir, that is unknown."""
    several = {broker.id for broker in snapshot.brokers if len(broker.log_dirs) > 1}
    paths, futures = _paths(fragments, several), _futures(fragments)
    if not paths and not futures:
        return snapshot
    partitions = tuple(
        _placed(p, paths.get(p.id, {}), futures.get(p.id, {}), several) if p.id in paths or p.id in futures else p
        for p in snapshot.partitions
    )
    unknown = snapshot.unknown
    if differing := sorted(pid for pid, own in paths.items() if any(len(found) > 1 for found in own.values())):
        unknown += (
            f"The files differ on which log dir holds a replica of {words.some(differing)}, so that is unknown. "
            "Capture them again, at the same time.",
        )
    return structs.replace(snapshot, partitions=partitions, unknown=tuple(dict.fromkeys(unknown)))


def _paths(fragments: Sequence[Fragment], several: set[int]) -> dict[PartitionId, Paths]:
    found: dict[PartitionId, Paths] = {}
    listings = [fragment for fragment in fragments if fragment.copies] if several else []
    for fragment in listings:
        for pid, copies in fragment.copies.items():
            for b, (_, path) in copies.items():
                found.setdefault(pid, {}).setdefault(b, set()).add(path)
    if listings or sum(bool(fragment.snapshot.partitions) for fragment in fragments) > 1:
        for partition in (p for fragment in fragments for p in fragment.snapshot.partitions if p.log_dirs):
            for b, path in zip(partition.replicas, partition.log_dirs or (), strict=True):
                if path != ANY_DIR:
                    found.setdefault(partition.id, {}).setdefault(b, set()).add(path)
    return found


def _futures(fragments: Sequence[Fragment]) -> dict[PartitionId, dict[tuple[int, str], FutureReplica]]:
    """By broker and log dir. Of two readings of one, the first file's counts."""
    found: dict[PartitionId, dict[tuple[int, str], FutureReplica]] = {}
    for fragment in fragments:
        saved = ((p.id, p.future) for p in fragment.snapshot.partitions if p.future)
        for pid, futures in (*fragment.futures.items(), *saved):
            for future in futures:
                found.setdefault(pid, {}).setdefault((future.broker, future.log_dir), future)
    return found


def _placed(
    partition: Partition, paths: Paths, futures: dict[tuple[int, str], FutureReplica], several: set[int]
) -> Partition:
    log_dirs = partition.log_dirs
    if paths and (log_dirs or not several.isdisjoint(partition.replicas)):
        log_dirs = tuple(min(paths[b]) if len(paths.get(b, ())) == 1 else ANY_DIR for b in partition.replicas)
    future = tuple(futures[b, path] for b, path in sorted(futures) if b in partition.replicas)
    return structs.replace(partition, log_dirs=log_dirs, future=future)
