"""Which replicas are on failed log dirs, from what several files show together."""

from collections.abc import Iterator, Sequence

from msgspec import structs

from rackwise.formats.fragments import Fragment
from rackwise.model import words
from rackwise.model.snapshot import Partition, PartitionId, Snapshot


def with_offline(snapshot: Snapshot, fragments: Sequence[Fragment]) -> Snapshot:
    """Mark the replicas that are on a failed log dir. Those of a broker that is down are left: they may be intact."""
    lost: dict[PartitionId, set[int]] = {}
    unsure: set[PartitionId] = set()
    shown = {pid.topic for fragment in fragments for pid in fragment.copies}
    for fragment in fragments:
        found: list[tuple[PartitionId, Sequence[int]]] = list(fragment.offline.items())
        if unaccounted := list(_in_no_working_dir(snapshot, fragment)):
            left_out = _topics_left_out(snapshot, fragment)
            for partition, affected in unaccounted:
                if (
                    partition.topic not in left_out
                    or partition.leader is None
                    or snapshot.diskless.issuperset(affected)
                ):
                    found.append((partition.id, affected))
                elif partition.topic not in shown:
                    unsure.add(partition.id)
        for pid, brokers in found:
            lost.setdefault(pid, set()).update(b for b in brokers if b not in snapshot.down)
    if unsure:
        warning = (
            f"A replica of {words.some(sorted(unsure))} may be on a failed log dir, but the listing of log dirs leaves "
            "that topic out. Run kafka-log-dirs without --topic-list."
        )
        snapshot = structs.replace(snapshot, unknown=tuple(dict.fromkeys((*snapshot.unknown, warning))))
    if not any(lost.values()):
        return snapshot
    partitions = (
        structs.replace(p, offline=tuple(b for b in p.replicas if b in lost[p.id] or b in p.offline))
        if p.id in lost
        else p
        for p in snapshot.partitions
    )
    return structs.replace(snapshot, partitions=tuple(partitions))


def _in_no_working_dir(snapshot: Snapshot, fragment: Fragment) -> Iterator[tuple[Partition, list[int]]]:
    """Each partition that seems to be on a failed log dir, with the brokers where it does.

    A failed log dir lists nothing. So a replica is taken to be on it if it is out of sync, and no working dir lists it.
    """
    affected = {broker.id for broker in fragment.snapshot.brokers if any(each.failed for each in broker.log_dirs)}
    if not affected or not fragment.of_log_dirs:
        return
    for partition in snapshot.partitions:
        accounted = (*fragment.copies.get(partition.id, ()), *snapshot.live_isr(partition), *partition.adding)
        if brokers := [b for b in partition.replicas if b in affected and b not in accounted]:
            yield partition, brokers


def _topics_left_out(snapshot: Snapshot, fragment: Fragment) -> set[str]:
    """The topics that a listing of log dirs does not name, if it seems to have been run with --topic-list.

    It seems so when a broker in the listing is, or may be, in sync on such a topic: a full listing would show that.
    """
    absent = set(snapshot.table.topics).difference(pid.topic for pid in fragment.copies)
    covered = set(fragment.snapshot.broker)
    filtered = any(
        p.topic in absent and (p.isr is None or covered.intersection(snapshot.live_isr(p))) for p in snapshot.partitions
    )
    return absent if filtered else set()
