"""The replica lists that a roll has changed for a while, and must put back.

An entry is in the journal before its partition is changed, and stays there until the partition is seen at home. So any
later roll puts it back, on any machine and whatever its flags. An entry lapses once something else has changed that
partition: the later decision stands.
"""

from collections.abc import Collection, Iterable
from dataclasses import dataclass, field

from msgspec import Struct
from msgspec.structs import replace

from rackwise.control.broker.leaders import obstacle_to_lead, obstacle_to_reorder
from rackwise.model.moves import Move
from rackwise.model.plan import Change, listed_dirs, named_dirs
from rackwise.model.snapshot import ANY_DIR, Id, Name, Partition, PartitionId, Replicas, ReplicaSet, Snapshot
from rackwise.safety.moving import bad_target, unusable_log_dir

HOMES = "roll-homes"  # their name in the journal


class Away(Struct, frozen=True, omit_defaults=True, gc=False):
    topic: Name
    partition: Id
    home: ReplicaSet
    lists: tuple[ReplicaSet, ...] = ()  # those that we have asked for since
    nodes: Replicas = ()  # it goes home once these have restarted
    dirs: tuple[str, ...] | None = None  # the log dirs that its replicas have left, one for each of `home`
    topic_id: str | None = None
    demoted: bool = False  # its preferred leader was so already

    @property
    def id(self) -> PartitionId:
        return PartitionId(self.topic, self.partition)

    @property
    def relocated(self) -> bool:
        """Otherwise it is only reordered."""
        return any(set(each) != set(self.home) for each in self.lists)

    def explains(self, partition: Partition, snapshot: Snapshot) -> bool:
        """Whether the partition is where we have put it. A move that is cancelled leaves its replicas in any order."""
        topic = snapshot.topic.get(self.topic)
        if self.topic_id and topic and topic.id != self.topic_id:
            return False
        if self.relocated:
            return set(partition.target) in map(set, (self.home, *self.lists))
        return partition.origin in (self.home, *self.lists) or (
            partition.moving and set(partition.origin) == set(self.home)
        )

    def demoted_since(self, snapshot: Snapshot) -> bool:
        return self.home[0] in snapshot.demoted and not self.demoted

    def way_home(self, snapshot: Snapshot) -> Change:
        home = tuple(sorted(self.home, key=lambda b: self.demoted_since(snapshot) and b in snapshot.demoted))
        dirs = {b: path for b, path in named_dirs(self.home, self.dirs).items() if b in snapshot.broker}
        usable = {b: path for b, path in dirs.items() if not unusable_log_dir(snapshot, b, path)}
        return Change(*self.id, home, log_dirs=listed_dirs(home, usable))


class Homes(Struct, frozen=True):
    partitions: tuple[Away, ...] = ()

    def __bool__(self) -> bool:
        return bool(self.partitions)

    @property
    def relocated(self) -> list[Away]:
        return [away for away in self.partitions if away.relocated]

    @property
    def reordered(self) -> list[Away]:
        return [away for away in self.partitions if not away.relocated]

    def standing(self, snapshot: Snapshot) -> dict[PartitionId, Away]:
        """The relocated partitions that are where we have put them."""
        return {away.id: away for away in _standing(self.relocated, snapshot)}

    def displaced(self, snapshot: Snapshot) -> "Homes":
        """Those that are not at home now. An entry is written before its change, which may never have been made."""
        away = _standing(self.partitions, snapshot)
        return Homes(tuple(each for each in away if snapshot.partition[each.id].replicas != each.home))

    def lists(self, snapshot: Snapshot) -> dict[PartitionId, Replicas]:
        """The home of each partition that is where we have put it."""
        return {away.id: away.home for away in _standing(self.partitions, snapshot)}

    def without(self, partitions: Collection[PartitionId]) -> "Homes":
        return Homes(tuple(away for away in self.partitions if away.id not in partitions)) if partitions else self

    def leaving(self, targets: Iterable[tuple[PartitionId, Replicas]], batch: Replicas, snapshot: Snapshot) -> "Homes":
        """With these partitions, which are about to be changed so that the batch can stop."""
        known = {away.id: away for away in self.partitions}
        for pid, target in targets:
            partition, away = snapshot.partition[pid], known.get(pid)
            if target != partition.replicas:
                if away is None or not away.explains(partition, snapshot):
                    topic = snapshot.topic.get(pid.topic)
                    demoted = partition.replicas[0] in snapshot.demoted
                    away = Away(*pid, partition.replicas, topic_id=topic.id if topic else None, demoted=demoted)
                known[pid] = _sent_to(target, away, partition, batch)
        return Homes(tuple(known.values()))

    def as_if_back(self, snapshot: Snapshot) -> Snapshot:
        """The cluster as batches are chosen for it, so that a stand-in does not change them. Never for safety."""
        homes = {pid: away.home for pid, away in self.standing(snapshot).items()}

        def back(p: Partition) -> Partition:
            if (home := homes.get(p.id)) is None or not set(p.origin).issubset(snapshot.live_isr(p)):
                return p
            return Partition(p.topic, p.partition, home, home, home[0], p.size)

        return replace(snapshot, partitions=tuple(map(back, snapshot.partitions))) if homes else snapshot


def _standing(entries: Iterable[Away], snapshot: Snapshot) -> list[Away]:
    found = ((away, snapshot.partition.get(away.id)) for away in entries)
    return [away for away, partition in found if partition and away.explains(partition, snapshot)]


def _sent_to(target: Replicas, away: Away, partition: Partition, batch: Replicas) -> Away:
    dirs = {b: partition.log_dir(b) for b in away.home if b not in target and partition.log_dir(b) != ANY_DIR}
    moves = set(target) != set(partition.replicas)
    nodes = away.home if moves else [b for b in partition.replicas if b in batch]
    return replace(
        away,
        lists=tuple(dict.fromkeys((*away.lists, target))),
        nodes=tuple(sorted({*away.nodes, *nodes})),
        dirs=listed_dirs(away.home, dirs | named_dirs(away.home, away.dirs)),
    )


@dataclass
class Homecoming:
    """What can be done now about some entries."""

    reorders: list[Move] = field(default_factory=list)
    moves: list[Change] = field(default_factory=list)
    over: set[PartitionId] = field(default_factory=set)  # at home, or deleted
    lapsed: dict[PartitionId, str] = field(default_factory=dict)  # these stay as they are, for good
    held: dict[PartitionId, str] = field(default_factory=dict)  # and these for now


def homecoming(entries: Iterable[Away], snapshot: Snapshot) -> Homecoming:
    found = Homecoming()
    for away in entries:
        if (partition := snapshot.partition.get(away.id)) is None:
            found.over.add(away.id)
        elif why := _lapse(away, partition, snapshot):
            found.lapsed[away.id] = why
        elif why := _hold(away, partition, snapshot):
            found.held[away.id] = why
        elif away.relocated:
            found.moves.append(away.way_home(snapshot))
        elif partition.replicas != away.home or _awaits_election(partition, snapshot):
            found.reorders.append(Move(away.id, partition.replicas, away.home))
        else:
            found.over.add(away.id)
    return found


def _lapse(away: Away, partition: Partition, snapshot: Snapshot) -> str | None:
    if not away.explains(partition, snapshot):
        return "something else has changed its replicas"
    if retired := snapshot.retired.intersection(away.home).difference(partition.replicas):
        return f"broker {min(retired)} has been retired"
    if not away.relocated and away.demoted_since(snapshot) and partition.replicas != away.home:
        return f"broker {away.home[0]} has been demoted"
    return None


def _hold(away: Away, partition: Partition, snapshot: Snapshot) -> str | None:
    home = away.way_home(snapshot).replicas
    if away.relocated and (partition.target == home or not partition.moving):
        obstacle = bad_target(snapshot, partition.origin, home)
        return str(obstacle) if obstacle else None
    return obstacle_to_reorder(partition, home, snapshot)


def _awaits_election(partition: Partition, snapshot: Snapshot) -> bool:
    preferred = partition.replicas[0]
    return partition.leader != preferred and not obstacle_to_lead(partition, preferred, snapshot)
