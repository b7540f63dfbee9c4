"""topicmappr's request, as one for our planner.

Without -force-rebuild, only the partitions that lose a broker or change their factor may change. Where too few brokers
are left, a set is shortened and a warning given, as the original does.
"""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from itertools import product

from rackwise.model.errors import BadInput
from rackwise.model.request import Balance, Goal, Request, goals_in
from rackwise.model.snapshot import LARGEST_SIZE, Broker, Partition, PartitionId, Replicas, Snapshot, Topic
from rackwise.planner.problem import Problem
from rackwise.planner.solve import solve
from rackwise.topicmappr.flags import Flags
from rackwise.topicmappr.sources import ClusterFacts

Map = Mapping[PartitionId, Replicas]
STORAGE_TOLERANCE = 0.05  # percent
_TRADES_TRIED = 30  # partitions of each broker, in looking for two that can trade


def rebuilt(before: Map, brokers: Sequence[int], facts: ClusterFacts, flags: Flags) -> tuple[Map, list[str]]:
    """The new map, and the warnings."""
    if flags.placement == "storage":
        _require_metrics(before, brokers, facts)
    after = _placed(before, brokers, facts, flags)
    return after, _warnings(before, after, brokers, facts, flags)


def _placed(before: Map, brokers: Sequence[int], facts: ClusterFacts, flags: Flags) -> Map:
    if not brokers:
        return dict.fromkeys(before, ())
    if not flags.force_rebuild:
        repaired = _solved(before, brokers, facts, flags, "none")
        if flags.placement == "storage":
            return _with_copies_on_emptiest(before, repaired, brokers, facts)
        return _with_even_leaders(before, repaired, facts)
    if flags.placement != "storage":
        return _solved(before, brokers, facts, flags, "count")
    by_storage = _solved(before, brokers, facts, flags, "storage")
    if flags.optimize != "distribution":
        return by_storage
    # Even counts are preferred unless the free bytes end less even, in steps of 0.5% of the fullest broker's.
    by_both = _solved(before, brokers, facts, flags, "count,storage")
    step = max(min(facts.free[b] for b in brokers) // 200, 1)
    return min(by_both, by_storage, key=lambda after: _range_of_free(before, after, brokers, facts) // step)


def _warnings(before: Map, after: Map, brokers: Sequence[int], facts: ClusterFacts, flags: Flags) -> list[str]:
    warnings = []
    for pid, replicas in after.items():
        crowded = _rack_repeats(replicas, facts) and (flags.force_rebuild or not set(replicas) <= set(before[pid]))
        if crowded or len(replicas) < (flags.replication or len(before[pid])):
            warnings.append(f"{pid.topic} p{pid.partition}: No additional brokers that meet constraints")
        for b in set(replicas).intersection(facts.failed.get(pid, ())):
            warnings.append(f"{pid.topic} p{pid.partition}: The replica on broker {b} is on a failed log dir")
    if flags.placement == "storage":
        free = free_after(before, after, facts)
        warnings += [f"Broker {b} would run out of storage" for b in brokers if free[b] < 0]
    return warnings


def free_after(before: Map, after: Map, facts: ClusterFacts) -> dict[int, int]:
    """Each broker's free bytes once the new map is in place."""
    free = dict(facts.free)
    for pid, replicas in after.items():
        for b in free.keys() & (set(replicas) ^ set(before[pid])):
            free[b] += facts.sizes[pid] * (-1 if b in replicas else 1)
    return free


def _range_of_free(before: Map, after: Map, brokers: Sequence[int], facts: ClusterFacts) -> int:
    free = free_after(before, after, facts)
    return max(free[b] for b in brokers) - min(free[b] for b in brokers)


def _require_metrics(before: Map, brokers: Sequence[int], facts: ClusterFacts) -> None:
    for b in brokers:
        if not 0 <= facts.free.get(b, -1) <= LARGEST_SIZE:
            raise BadInput(f"Metrics not found for broker {b}")
    for pid in before:
        if not 0 <= facts.sizes.get(pid, -1) <= LARGEST_SIZE // len(before):
            raise BadInput(f"Metrics not found for {pid.topic} p{pid.partition}")


def _solved(before: Map, brokers: Sequence[int], facts: ClusterFacts, flags: Flags, goal: Balance) -> Map:
    """Ask the planner.

    It selects whole topics, so each partition that may change goes into a topic named `free ...`, and any other into
    one named `kept ...`.
    """
    factor, usable, partitions = min(flags.replication, len(brokers)) or None, set(brokers), []
    for n, (pid, replicas) in enumerate(before.items()):
        failed = tuple(b for b in facts.failed.get(pid, ()) if b in usable and b in replicas)
        if len(brokers) - len(failed) < (factor or len(replicas)) or len(failed) == len(replicas):
            failed = ()  # nothing can replace them, and `_warnings` says so
        movable = flags.force_rebuild or not usable.issuperset(replicas) or factor not in (None, len(replicas))
        too_many = 0 if factor else max(0, len(replicas) - len(brokers))
        excess = [b for b in replicas if b not in usable][:too_many]
        kept = tuple(b for b in replicas if b not in excess)
        name = f"{'free' if movable or failed else 'kept'} {pid.topic}"
        partitions.append(Partition(name, n, kept, size=facts.sizes.get(pid, 0), offline=failed))
    if not any(partition.topic.startswith("free") for partition in partitions):
        return before
    held = Counter[int]()
    for partition in partitions:
        held.update(dict.fromkeys(partition.replicas, partition.size or 0))
    # With disks of one size, filling them to the same fraction evens the free bytes, which is the original's aim.
    disk = max(facts.free[b] + held[b] for b in brokers) + 1 if Goal.STORAGE in goals_in(goal) else None
    racks = facts.racks or {}
    # The original takes brokers without a rack as unconstrained, which a rack of their own gives them.
    any_racks = any(racks.get(b) for b in brokers)
    # No broker is called alive, or those that are leaving would count as down, and their partitions be held.
    snapshot = Snapshot(
        brokers=tuple(
            Broker(b, racks.get(b) or (f"\0{b}" if any_racks else None), None, disk, disk and facts.free[b])
            for b in brokers
        ),
        topics=tuple(Topic(name, 1) for name in {partition.topic for partition in partitions}),
        partitions=tuple(partitions),
    )
    request = Request(
        balance=goal,
        tolerance=STORAGE_TOLERANCE if disk else 0,
        remove=tuple(held.keys() - usable),
        topics=("free *",),
        replication_factor=factor,
        allow_fewer_racks=True,
        max_disk=100,
    )
    solved = solve(Problem(snapshot, request, None)).sets
    sets = dict(zip(snapshot.table.number.tolist(), snapshot.table.tuples(solved), strict=True))
    return {pid: sets[n] for n, pid in enumerate(before)}


def _rack_repeats(replicas: Sequence[int], facts: ClusterFacts) -> int:
    """How many of these replicas are in a rack that an earlier one is in."""
    racks = [(facts.racks or {}).get(b) or b for b in replicas]
    return len(racks) - len(set(racks))


def _swapped(replicas: Replicas, old: int, new: int, facts: ClusterFacts) -> Replicas | None:
    """With `new` in the place of `old`; None if it is there already, or if more replicas would share a rack."""
    changed = tuple(new if b == old else b for b in replicas)
    return None if new in replicas or _rack_repeats(changed, facts) > _rack_repeats(replicas, facts) else changed


def _with_copies_on_emptiest(before: Map, after: Map, brokers: Sequence[int], facts: ClusterFacts) -> Map:
    """The planner has chosen what to copy. Largest first, each copy goes where there is the most room."""
    result = dict(after)
    free = free_after(before, {pid: tuple(b for b in after[pid] if b in before[pid]) for pid in after}, facts)
    for pid in sorted(after, key=lambda pid: -facts.sizes[pid]):
        for old in (b for b in after[pid] if b not in before[pid]):
            able = [b for b in brokers if b == old or (b not in before[pid] and _swapped(result[pid], old, b, facts))]
            new = max(able, key=lambda b: (free[b], -b))
            result[pid] = tuple(new if b == old else b for b in result[pid])
            free[new] -= facts.sizes[pid]
    return result


def _with_even_leaders(before: Map, after: Map, facts: ClusterFacts) -> Map:
    """A new replica keeps the place of the one that it replaces, so leaders are evened by trading new replicas."""
    result, led = dict(after), Counter(replicas[0] for replicas in after.values())
    new_leaders, new_followers = defaultdict[int, list[PartitionId]](list), defaultdict[int, list[PartitionId]](list)
    for pid, replicas in after.items():
        for b in set(replicas) - set(before[pid]):
            (new_leaders if b == replicas[0] else new_followers)[b].append(pid)

    def trade(giver: int, taker: int) -> bool:
        for one, other in product(new_leaders[giver][-_TRADES_TRIED:], new_followers[taker][-_TRADES_TRIED:]):
            ours, theirs = _swapped(result[one], giver, taker, facts), _swapped(result[other], taker, giver, facts)
            onto_failed = taker in facts.failed.get(one, ()) or giver in facts.failed.get(other, ())
            if ours and theirs and not onto_failed:
                result[one], result[other] = ours, theirs
                new_leaders[giver].remove(one)
                new_followers[taker].remove(other)
                new_leaders[taker].append(one)
                new_followers[giver].append(other)
                led.update({giver: -1, taker: 1})
                return True
        return False

    traded = True
    while traded:
        traded = False
        for giver, taker in product(sorted(new_leaders), sorted(new_followers)):
            while led[giver] - led[taker] > 1 and trade(giver, taker):
                traded = True
    return result
