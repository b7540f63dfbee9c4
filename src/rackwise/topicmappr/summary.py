"""The sections that topicmappr prints."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from statistics import mean, pstdev

from rackwise.model.snapshot import Replicas
from rackwise.topicmappr.flags import Flags
from rackwise.topicmappr.rebuild import Map, free_after
from rackwise.topicmappr.sources import ClusterFacts

GB = 2**30


def summary(
    before: Map,
    after: Map,
    brokers: Sequence[int],
    missing: Sequence[int],
    warnings: Sequence[str],
    facts: ClusterFacts,
    flags: Flags,
) -> Iterator[str]:
    old_brokers = {b for replicas in before.values() for b in replicas}
    removed, added = sorted(old_brokers.difference(brokers)), len(set(brokers) - old_brokers)
    sections = {
        "Topics": sorted({pid.topic for pid in before}),
        "Broker change summary": [
            *(f"Broker {b} marked for removal" for b in removed),
            *(f"Broker {b} is down" if b in facts.down else f"Broker {b} not found in {facts.where}" for b in missing),
            f"Replacing {len(removed)}, added {added}, total count changed by {added - len(removed)}",
        ],
        "Action": _action(len(removed), added, flags.replication),
        "WARN": warnings or ["[none]"],
        "Partition map changes": [
            f"{pid.topic} p{pid.partition}: {_as_go_slice(old)} -> {_as_go_slice(after[pid])}{_change(old, after[pid])}"
            for pid, old in before.items()
        ],
        "Broker distribution": _distribution(before, after),
    }
    if flags.placement == "storage":
        sections["Storage free change estimations"] = _storage(
            facts.free, free_after(before, after, facts), old_brokers, brokers
        )
    for n, (title, lines) in enumerate(sections.items()):
        if n:
            yield ""
        yield f"{title}:"
        yield from (f"  {line}" for line in lines)


def _action(removed: int, added: int, replication: int) -> list[str]:
    lines = []
    if removed > added:
        lines.append(f"Shrinking topic by {removed - added} broker(s)")
    elif removed:
        lines.append(f"Rebuild topic with {removed} broker(s) marked for removal")
    elif added:
        lines.append(
            f"Expanding/rebalancing topic with {added} broker(s) (this is a no-op unless --force-rebuild is specified)"
        )
    if replication:
        lines.append(f"Updating replication factor to {replication}")
    return lines or ["no-op"]


def _as_go_slice(replicas: Replicas) -> str:
    return f"[{' '.join(map(str, replicas))}]"


def _change(old: Replicas, new: Replicas) -> str:
    common = min(len(old), len(new))
    changes = {
        "decreased replication": len(new) < len(old),
        "increased replication": len(new) > len(old),
        "replaced broker": len(set(old) & set(new)) < common,
        "preferred leader": bool(new) and new[0] != old[0] and new[0] in old and old[0] in new,
    }
    return ",".join(f" {name}" for name, happened in changes.items() if happened)


def _distribution(before: Map, after: Map) -> list[str]:
    def degrees(assignment: Map) -> str:
        peers: dict[int, set[int]] = defaultdict(set)
        for replicas in assignment.values():
            for b in replicas:
                peers[b].update(replicas)
        counts = [len(each) - 1 for each in peers.values()] or [0]
        return f"{min(counts)}/{max(counts)}/{mean(counts):.2f}"

    led, held = Counter(b for r in after.values() for b in r[:1]), Counter(b for r in after.values() for b in r)
    uses = (f"Broker {b} - leader: {led[b]}, follower: {held[b] - led[b]}, total: {held[b]}" for b in sorted(held))
    return [f"degree [min/max/avg]: {degrees(before)} -> {degrees(after)}", "-", *uses]


def _storage(before: dict[int, int], after: dict[int, int], old: set[int], brokers: Sequence[int]) -> list[str]:
    sides = [before[b] for b in old if b in before] or [0], [after[b] for b in brokers] or [0]
    spreads = (f"{100 * (max(side) - min(side)) / min(side):.2f}%" if min(side) > 0 else "n/a" for side in sides)
    lines = [
        f"Range Spread: {' -> '.join(spreads)}",
        "Standard Deviation: " + " -> ".join(f"{pstdev(side) / GB:.2f}GB" for side in sides),
        "-",
    ]
    for b in sorted(before.keys() & old.union(brokers)):
        gain = after[b] - before[b]
        sign, mark = "+" if gain > 0 else "", "" if b in brokers else " *marked for replacement"
        change = f"({sign}{gain / GB:.2f}GB, {100 * gain / max(before[b], 1):.2f}%)"
        lines.append(f"Broker {b}: {before[b] / GB:.2f} -> {after[b] / GB:.2f} {change}{mark}")
    return lines
