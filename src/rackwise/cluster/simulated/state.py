"""What is true in a simulated cluster: its nodes, its partitions, and the bytes that each replica holds."""

from collections import Counter, defaultdict
from collections.abc import Callable, Collection
from dataclasses import dataclass, field
from typing import Literal

from msgspec import UNSET, structs

from rackwise.cluster.simulated.software import Software
from rackwise.model.capacity import ALIKE, file_systems
from rackwise.model.release import ELR_VERSION
from rackwise.model.snapshot import Broker, LogDir, LogDirId, Partition, PartitionId, Snapshot, Topic

Replica = tuple[PartitionId, int]
Phase = Literal["up", "hung", "starting", "down"]
ONLY_LOG_DIR = "/var/lib/kafka"


@dataclass(frozen=True)
class Physics:
    """How the cluster behaves. Times are in seconds."""

    version: Literal["3.7", "3.9", "4.4"] = "4.4"  # a cluster on ZooKeeper is always 3.9
    rate: float = 125e6  # bytes a second that a broker can send, and can receive
    disk_rate: float = 250e6  # bytes a second that it can copy between its log dirs
    session_timeout: float = 9.0  # for which a killed broker still looks well
    startup: float = 5.0  # from the start of a process until it serves, with no log to recover
    catch_up: float = 2.0  # from then until its replicas fetch again
    election: float = 1.0  # without an active controller, once its loss is noticed


@dataclass
class Future:
    """A future replica."""

    path: str
    held: float = 0.0


@dataclass
class Node:
    """A broker, a controller, or both."""

    id: int
    broker: Broker | None  # as it was first described; None for a dedicated controller
    phase: Phase = "up"
    listed: bool = True  # the controller takes it for alive, which lags the truth after a kill
    registered: bool = True  # until it is unregistered, and again from its next start
    starts: int = 0
    dirs: dict[str, LogDir] = field(default_factory=dict)
    written: dict[str, float] = field(default_factory=lambda: defaultdict(float))  # net bytes by log dir, so far
    peak_written: float = 0.0
    peak_by_dir: dict[str, float] = field(default_factory=dict)  # the most of `grown`
    sharing: dict[str, list[str]] = field(default_factory=dict)  # for a log dir, all those on its file system
    wished: dict[PartitionId, str] = field(default_factory=dict)  # log dirs for replicas that are yet to come
    future: dict[PartitionId, Future] = field(default_factory=dict)  # in the order in which they are copied
    logs: Counter[str] = field(default_factory=Counter)  # how many are known to be in each log dir
    killed: bool = False  # its last shutdown was not clean
    software: Software = field(default_factory=Software)
    installed: Software | None = None  # for its next start

    @property
    def cordoned(self) -> bool:
        working = [log_dir for log_dir in self.dirs.values() if not log_dir.failed]
        return bool(working) and all(log_dir.cordoned for log_dir in working)

    def cordon(self, paths: Collection[str]) -> None:
        """Exactly these log dirs, or with `*` all."""
        self.dirs = {p: structs.replace(each, cordoned=p in paths or "*" in paths) for p, each in self.dirs.items()}

    def grown(self, path: str) -> float:
        """Net bytes written to the file system under a log dir."""
        sharing = self.sharing.get(path, ())
        return sum(self.written[each] for each in sharing) if len(sharing) > 1 else self.written[path]

    def write(self, path: str, amount: float) -> None:
        written = self.written
        written[path] += amount
        if amount > 0:
            if (in_all := sum(written.values())) > self.peak_written:
                self.peak_written = in_all
            self.peak_by_dir[path] = max(self.peak_by_dir.get(path, 0.0), self.grown(path))

    def begin_future(self, pid: PartitionId, path: str, held: float = 0.0) -> None:
        self.future[pid] = Future(path, held)
        self.logs[path] += 1

    def drop_future(self, pid: PartitionId) -> None:
        if future := self.future.pop(pid, None):
            self.write(future.path, -future.held)
            self.logs[future.path] -= 1


class State:
    def __init__(self, snapshot: Snapshot, physics: Physics) -> None:
        self.physics = physics
        self.zookeeper = snapshot.zookeeper_controller is not None
        self.version = "3.9" if self.zookeeper else physics.version
        self.finalized = dict(snapshot.levels)
        self.has_elr = bool(self.finalized.get(ELR_VERSION)) if self.finalized else self.version == "4.4"
        troubles = [controller.unreachable for controller in snapshot.controller.values()]
        self.controllers_hidden = troubles[0] if troubles and all(troubles) else None  # why none can be asked
        self.min_isr: Callable[[str], int | None] = lambda _: None  # of a topic; the configs answer this
        self.nodes: dict[int, Node] = {}
        self.topics = {topic.name: topic for topic in snapshot.topics}
        self.partitions: dict[str, dict[int, Partition]] = {name: {} for name in self.topics}
        self.hosted: dict[int, dict[PartitionId, None]] = defaultdict(dict)  # by broker; a dict keeps runs repeatable
        self.behind: dict[Replica, float] = {}  # the bytes held by each replica that is out of sync
        self.copying: dict[Replica, None] = {}  # those of them that fetch
        self.placed: dict[Replica, str] = {}  # log dirs, on brokers that have several
        self.several_dirs = False  # whether any broker has
        self.inflow: dict[PartitionId, float] = {}  # bytes a second from producers, by which the partition grows
        self.steady: dict[PartitionId, float] = {}  # the same, where retention takes as much
        self.on_topic_deleted: Callable[[str], None] = lambda _: None
        self.altered: dict[str, set[int]] = defaultdict(set)  # by topic, the partitions that the view has to read again
        self.changed: set[PartitionId] = set()  # since the hooks last ran
        self.touched = False  # anything at all has changed since then
        self.revision = 0  # grows with every change that may alter who copies from whom, and how fast
        for broker in snapshot.brokers:
            self.add_broker(broker, broker.id not in snapshot.down)
        for partition in snapshot.partitions:
            self._load(partition, snapshot.down)
        logs: Counter[LogDirId] = Counter()
        for partition in snapshot.partitions:
            for b in partition.origin if partition.log_dirs else ():
                logs[LogDirId(b, partition.log_dir(b))] += partition.size or 0
        for b, own in file_systems({broker.id: broker.log_dirs for broker in snapshot.brokers}, logs).items():
            used = (each for each in own if (each[0].total_bytes or 0) - (each[0].free_bytes or 0) > ALIKE)
            self.nodes[b].sharing = {d.path: [d.path for d in each] for each in used for d in each}  # not new disks

    def add_broker(self, broker: Broker, alive: bool) -> None:
        dirs = broker.log_dirs or (LogDir(ONLY_LOG_DIR, broker.total_bytes, broker.free_bytes),)
        if broker.cordoned:
            dirs = tuple(structs.replace(log_dir, cordoned=True) for log_dir in dirs)
        self.several_dirs |= len(dirs) > 1
        self.nodes[broker.id] = Node(
            broker.id, broker, "up" if alive else "down", alive, dirs={d.path: d for d in dirs}
        )
        self.nodes[broker.id].software = Software.described(broker)
        self.touch()

    def _load(self, given: Partition, down: frozenset[int]) -> None:
        """Take a partition from a snapshot. Where its health is not told, it is as well as its brokers are."""
        pid = given.id
        if given.topic not in self.topics:
            self.topics[given.topic] = Topic(given.topic)
            self.partitions[given.topic] = {}
        for b in given.replicas:
            if b not in self.nodes:
                self.add_broker(Broker(b), b not in down)
            self.hosted[b][pid] = None
        partition = given
        if given.bytes_in is not None or given.bytes_out is not None:  # Kafka tells no rates: they have to be measured
            partition = structs.replace(given, bytes_in=None, bytes_out=None)
        if given.isr is None or given.leader is UNSET or given.sizes or given.log_dirs or given.future:
            well = tuple(b for b in given.origin if self.nodes[b].listed and b not in given.offline)
            isr = well if given.isr is None else given.isr
            leader = next((b for b in well if b in isr), None) if given.leader is UNSET else given.leader
            partition = structs.replace(partition, isr=isr, leader=leader, sizes=None, log_dirs=None, future=())
        if partition.leader is None and not (partition.isr or partition.elr or partition.last_known_elr):
            last = given.origin[:1]
            way_back = {"elr": last, "last_known_elr": last} if self.has_elr else {"isr": last}
            partition = structs.replace(partition, **way_back)
        self.put(partition)
        for b, path in zip(given.replicas, given.log_dirs or (), strict=False):
            if path in self.nodes[b].dirs:
                self.place(pid, b, path)
        for future in given.future:
            if future.broker in given.replicas and future.log_dir in self.nodes[future.broker].dirs:
                self.nodes[future.broker].begin_future(pid, future.log_dir, future.size)
        isr = partition.isr or ()
        for n, b in enumerate(given.replicas):
            if b not in isr:
                held = given.sizes[n] if given.sizes else None
                self.behind[pid, b] = held if held is not None else 0 if b in given.adding else given.size or 0
                if b in given.adding:
                    self.copying[pid, b] = None

    def find(self, pid: PartitionId) -> Partition | None:
        return self.partitions.get(pid[0], {}).get(pid[1])

    def __getitem__(self, pid: PartitionId) -> Partition:
        return self.partitions[pid[0]][pid[1]]

    def put(self, partition: Partition) -> None:
        """The one way to write a partition. Unlike `update`, it does not count as an event."""
        self.partitions[partition.topic][partition.partition] = partition
        self.altered[partition.topic].add(partition.partition)

    def update(self, pid: PartitionId, **fields: object) -> Partition:
        partition = structs.replace(self[pid], **fields)
        self.put(partition)
        self.changed.add(pid)
        self.touch()
        return partition

    def touch(self) -> None:
        self.touched = True
        self.revision += 1

    def held(self, pid: PartitionId, broker: int) -> float:
        return self.behind.get((pid, broker), self[pid].size or 0)

    def log_dir(self, pid: PartitionId, broker: int) -> str:
        return self.placed.get((pid, broker)) or next(iter(self.nodes[broker].dirs))

    def write(self, pid: PartitionId, broker: int, amount: float) -> None:
        self.nodes[broker].write(self.log_dir(pid, broker), amount)

    def add_replica(self, pid: PartitionId, broker: int) -> None:
        """An empty replica, in the log dir that was asked for or else the one with the fewest logs, however full."""
        node = self.nodes[broker]
        if len(node.dirs) > 1:
            emptiest = min(node.dirs.values(), key=lambda d: (d.failed, d.cordoned, node.logs[d.path]))
            wished = node.wished.pop(pid, None)
            self.place(pid, broker, wished if wished and not node.dirs[wished].failed else emptiest.path)
        self.hosted[broker][pid] = None

    def place(self, pid: PartitionId, broker: int, path: str | None) -> None:
        logs = self.nodes[broker].logs
        self.altered[pid.topic].add(pid.partition)
        if earlier := self.placed.pop((pid, broker), None):
            logs[earlier] -= 1
        if path:
            self.placed[pid, broker] = path
            logs[path] += 1

    def drop_replica(self, pid: PartitionId, broker: int) -> None:
        self.write(pid, broker, -self.held(pid, broker))
        self.place(pid, broker, None)
        self.nodes[broker].drop_future(pid)
        del self.hosted[broker][pid]
        for table in (self.behind, self.copying):
            table.pop((pid, broker), None)
