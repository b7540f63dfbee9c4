"""A cluster at one moment. The structs are also the snapshot file's schema.

What is absent is unknown, never zero. Unknown is `None`, except for a rack and a leader: those can be known not to
exist, which is `None`, so there unknown is `UNSET`.

Three words are defined here, for every source and command: a broker is down (`Snapshot.down`), a partition with no
leader is offline and has no live in-sync replica (`Snapshot.live_isr`), and a snapshot is partial (`Snapshot.missing`).
"""

from __future__ import annotations

from collections.abc import Collection
from functools import cached_property
from typing import TYPE_CHECKING, Annotated, NamedTuple

from msgspec import UNSET, Meta, Struct, UnsetType
from msgspec.structs import replace

from rackwise.model import words
from rackwise.model.errors import BadInput
from rackwise.model.measured import Measured
from rackwise.model.release import Finalized, Release, ReleaseName, Supported, highest_level, release_of

if TYPE_CHECKING:
    from rackwise.model.table import Table

LARGEST_ID, LARGEST_SIZE, MOST_REPLICAS, MOST_BROKERS = 2**31 - 1, 2**55, 64, 5000
HIGHEST_RATE = 10**11  # of one partition, in bytes a second

ANY_DIR = "any"  # Kafka's word for a log dir that is not named
_NAMED = 3  # how many missing topics or partitions a sentence names

Id = Annotated[int, Meta(ge=0, le=LARGEST_ID)]
Size = Annotated[int, Meta(ge=0, le=LARGEST_SIZE)]
DiskBytes = Annotated[int, Meta(ge=0, le=2**63 - 1)]  # some network file systems report no limit
Rate = Annotated[int, Meta(ge=0, le=HIGHEST_RATE)] | Annotated[float, Meta(ge=0, le=HIGHEST_RATE)]
Name = Annotated[str, Meta(min_length=1, max_length=249)]
Replicas = tuple[Id, ...]
ReplicaSet = Annotated[Replicas, Meta(min_length=1, max_length=MOST_REPLICAS)]


class PartitionId(NamedTuple):
    topic: str
    partition: int

    def __str__(self) -> str:
        return f"{self.topic}-{self.partition}"


class LogDirId(Struct, frozen=True, order=True):
    broker: Id
    path: str

    def __str__(self) -> str:
        return f"log dir {self.path} of broker {self.broker}"

    @property
    def flag(self) -> str:
        """As `--remove-log-dir` and `--empty` take it."""
        return f"{self.broker}:{self.path}"


class LogDir(Struct, frozen=True, omit_defaults=True):
    path: str
    total_bytes: int | None = None  # of the file system under it
    free_bytes: int | None = None
    failed: bool = False
    cordoned: bool = False

    @property
    def usable(self) -> bool:
        """Whether Kafka puts replicas in it."""
        return not (self.failed or self.cordoned)


class FutureReplica(Struct, frozen=True, gc=False):
    """A broker's copy of its replica to another log dir. Once it has caught up, it takes the replica's place."""

    broker: Id
    log_dir: str
    size: Size  # so far


class Broker(Struct, frozen=True, omit_defaults=True):
    id: Id
    rack: str | UnsetType | None = UNSET
    alive: bool | None = None
    total_bytes: DiskBytes | None = None  # over all working log dirs, each file system counted once
    free_bytes: DiskBytes | None = None
    host: str | None = None
    port: int | None = None
    cordoned: bool = False  # every log dir is cordoned, so Kafka refuses any target that names this broker
    log_dirs: tuple[LogDir, ...] = ()
    answering: bool | None = None  # False if the cluster lists it, but it did not answer when it was asked
    presumed_down: bool = False  # taken for down on evidence that can mislead, which another file may overrule
    metadata_log_dir: str | None = None  # where it keeps KRaft's metadata log, which no reassignment moves
    retired: bool = False  # by the record: no plan or topic gives it a replica
    demoted: bool = False  # by the record: it leads nothing that another replica can lead
    release: ReleaseName | None = None  # of Kafka, as `features` shows it
    features: tuple[Supported, ...] = ()


class Topic(Struct, frozen=True, omit_defaults=True):
    name: Name
    min_isr: Annotated[int, Meta(ge=1, le=LARGEST_ID)] | None = None  # configured or inherited
    id: str | None = None  # changes when the topic is deleted and created again
    tiered: bool = False
    partition_count: Id | None = None  # given only by a file that says it has more partitions than it shows
    compacted: bool = False


class Partition(Struct, frozen=True, omit_defaults=True, gc=False):
    topic: Name
    partition: Id
    replicas: ReplicaSet  # while it moves: the target, then those leaving
    isr: Replicas | None = None  # as Kafka reports it, which may include a dead broker
    leader: int | UnsetType | None = UNSET
    size: Size | None = None  # the leader's, or else the largest replica's
    adding: Replicas = ()
    removing: Replicas = ()
    offline: Replicas = ()  # on a failed log dir
    log_dirs: tuple[str, ...] | None = None  # one for each replica; "any" where unknown
    sizes: tuple[int | None, ...] | None = None  # one for each replica; given only while one is new or out of sync
    elr: Replicas = ()  # eligible leader replicas: out of sync, but sure to hold every acknowledged write
    last_known_elr: Replicas = ()  # those that were eligible until they stopped uncleanly
    bytes_in: Rate | None = None  # a second, from producers
    bytes_out: Rate | None = None  # a second, to consumers
    future: tuple[FutureReplica, ...] = ()

    @property
    def id(self) -> PartitionId:
        return PartitionId(self.topic, self.partition)

    @property
    def moving(self) -> bool:
        return bool(self.adding or self.removing)

    def log_dir(self, broker: int) -> str:
        return self.log_dirs[self.replicas.index(broker)] if self.log_dirs and broker in self.replicas else ANY_DIR

    @property
    def copying(self) -> dict[int, FutureReplica]:
        """By broker, the copies between log dirs that go on. One from a failed log dir is listed, but is over."""
        return {each.broker: each for each in self.future if each.broker not in self.offline}

    @property
    def target(self) -> Replicas:
        """The replicas once any move in flight is done."""
        return tuple(b for b in self.replicas if b not in self.removing) if self.removing else self.replicas

    @property
    def origin(self) -> Replicas:
        """The replicas that cancelling a move in flight would leave."""
        return tuple(b for b in self.replicas if b not in self.adding) if self.adding else self.replicas


class Voter(Struct, frozen=True, omit_defaults=True):
    id: Id
    last_caught_up_ms: int | None = None
    host: str | None = None
    port: int | None = None
    release: ReleaseName | None = None  # these three are for a dedicated controller
    features: tuple[Supported, ...] = ()
    unreachable: str | None = None  # why it could not be asked directly, which does not show that it is down


class Quorum(Struct, frozen=True, omit_defaults=True):
    leader: int | None = None
    fetch_timeout_ms: int | None = None
    voters: tuple[Voter, ...] = ()


class Snapshot(Struct, frozen=True, omit_defaults=True, kw_only=True, dict=True):
    cluster_id: str | None = None
    brokers: tuple[Broker, ...] = ()
    topics: tuple[Topic, ...] = ()
    partitions: tuple[Partition, ...]
    quorum: Quorum | None = None
    zookeeper_controller: int | None = None  # set when the cluster runs on ZooKeeper, and so has no quorum
    unknown: tuple[str, ...] = ()  # a sentence for each thing that the cluster could not tell
    partial: tuple[str, ...] = ()  # a sentence for each sign, outside its partitions, that it is not the whole cluster
    measured: Measured | None = None  # how and when its traffic was
    finalized: tuple[Finalized, ...] = ()  # where any is given, a feature that is not is at level 0

    @cached_property
    def broker(self) -> dict[int, Broker]:
        return {broker.id: broker for broker in self.brokers}

    @cached_property
    def controller(self) -> dict[int, Voter]:
        """The dedicated controllers: the voters that are not brokers."""
        return {v.id: v for v in self.quorum.voters if v.id not in self.broker} if self.quorum else {}

    @cached_property
    def levels(self) -> dict[str, int]:
        """The finalized level of each feature. It is empty where they are unknown."""
        return {feature.name: feature.level for feature in self.finalized}

    @cached_property
    def known_racks(self) -> dict[int, str]:
        """By broker, for those that are known to have one."""
        return {broker.id: broker.rack for broker in self.brokers if isinstance(broker.rack, str) and broker.rack}

    @cached_property
    def topic(self) -> dict[str, Topic]:
        return {topic.name: topic for topic in self.topics}

    @cached_property
    def partition(self) -> dict[PartitionId, Partition]:
        """Partitions by id. Work over a whole cluster goes through `table` instead."""
        return {partition.id: partition for partition in self.partitions}

    @cached_property
    def down(self) -> frozenset[int]:
        """The brokers that are absent, fenced, or listed and not answering.

        Where nothing says whether a broker is alive, it is down if it holds replicas and is in the ISR of no partition
        that has a leader. A list of brokers that leaves out a leader is incomplete, so it shows nobody to be absent.
        """
        return self._reported_down | self.presumed_down

    @cached_property
    def presumed_down(self) -> frozenset[int]:
        """Those of `down` that are only inferred to be."""
        marked = frozenset(broker.id for broker in self.brokers if broker.presumed_down)
        stated = {broker.id for broker in self.brokers if broker.alive is not None}
        if unstated := self.table.broker_index.keys() - stated - self._reported_down:
            return marked | (unstated & self.table.out_of_every_isr)
        return marked

    @cached_property
    def _reported_down(self) -> frozenset[int]:
        down = frozenset(broker.id for broker in self.brokers if broker.alive is False or broker.answering is False)
        unlisted = self.table.broker_index.keys() - self.broker.keys()
        if unlisted and any(broker.alive is not None for broker in self.brokers):
            return down | unlisted if unlisted.isdisjoint(self.table.ids(self.table.leader)) else down
        return down

    @cached_property
    def silent(self) -> frozenset[int]:
        """Those of `down` that the cluster lists as running, and that did not answer us."""
        return frozenset(
            broker.id for broker in self.brokers if broker.answering is False and broker.alive is not False
        )

    @cached_property
    def diskless(self) -> frozenset[int]:
        """The brokers whose every log dir has failed."""
        return frozenset(b.id for b in self.brokers if b.log_dirs and all(each.failed for each in b.log_dirs))

    @cached_property
    def retired(self) -> frozenset[int]:
        return frozenset(broker.id for broker in self.brokers if broker.retired)

    @cached_property
    def demoted(self) -> frozenset[int]:
        return frozenset(broker.id for broker in self.brokers if broker.demoted)

    @cached_property
    def in_flight(self) -> dict[PartitionId, Partition]:
        """The partitions that are being reassigned, or copied between log dirs."""
        return {p.id: p for p in self.partitions if p.adding or p.removing or (p.future and p.copying)}

    @cached_property
    def missing(self) -> tuple[str, ...]:
        """Sentences that say why this is only part of a cluster. There are none unless something shows that it is."""
        gaps = [
            f"Topic {topic} lacks {words.count(count, 'partition')} ({words.some(first, total=count)})."
            for topic, count, first in self.table.gaps(_NAMED)
        ]
        if rest := gaps[_NAMED:]:
            gaps[_NAMED:] = [f"Partitions are missing from {words.count(len(rest), 'more topic')}."]
        return (*self.partial, *gaps)

    @cached_property
    def table(self) -> Table:
        from rackwise.model.table import Table

        return Table(self)

    def supported(self, node: int) -> tuple[Supported, ...]:
        """The features of a broker or controller; none if it did not tell them."""
        found = self.broker.get(node) or self.controller.get(node)
        return found.features if found else ()

    def release(self, node: int) -> Release | None:
        """The release of Kafka that a broker or controller runs, if that is known."""
        found = self.broker.get(node) or self.controller.get(node)
        if found and found.release:
            return Release.named(found.release)
        return release_of(highest_level(self.supported(node)))

    def unlisted_broker(self, broker: int) -> Broker:
        """The entry for a broker that only partitions name. What is inferred of it is not written as a fact."""
        if broker in self.presumed_down:
            return Broker(broker, presumed_down=True)
        return Broker(broker, alive=False if broker in self.down else None)

    def with_down(self, brokers: Collection[int]) -> Snapshot:
        """The same cluster, in which these brokers did not answer."""
        if self.down.issuperset(brokers):
            return self
        marked = (replace(broker, answering=False) if broker.id in brokers else broker for broker in self.brokers)
        return replace(self, brokers=tuple(marked))

    def live_isr(self, partition: Partition) -> Replicas:
        """The in-sync replicas that are really there; none if there is no leader, or the ISR is unknown."""
        if partition.leader is None:
            return ()
        return tuple(b for b in partition.isr or () if b not in self.down and b not in partition.offline)

    def need(self, partition: Partition) -> int | None:
        """How many in-sync replicas the partition needs to take writes, if that is known."""
        topic = self.topic.get(partition.topic)
        return None if topic is None or topic.min_isr is None else min(topic.min_isr, len(partition.replicas))


def presumption(snapshot: Snapshot) -> list[str]:
    """A sentence that names the brokers that are only inferred to be down, if there are any."""
    if not snapshot.presumed_down:
        return []
    verb = "is" if len(snapshot.presumed_down) == 1 else "are"
    return [
        f"That {words.named('broker', snapshot.presumed_down)} {verb} down is only inferred from the files. To be "
        "sure, add the whole output of `kafka-broker-api-versions` as another --snapshot."
    ]


def require_whole(snapshot: Snapshot, question: str) -> None:
    """Refuse a question about whole brokers if the snapshot is partial: they may hold more than it shows."""
    if snapshot.missing:
        raise BadInput(
            f"Cannot tell {question} from only part of a cluster. {' '.join(snapshot.missing)} Use `rackwise "
            "snapshot`, or the whole output of `kafka-topics --describe`, and leave out the file that is partial."
        )
