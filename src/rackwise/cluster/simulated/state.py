"""What is true in a simulated cluster: its nodes, its partitions, and the bytes that each replica holds."""

from collections import Counter, defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Literal

from msgspec import UNSET, structs

from rackwise.model.snapshot import Broker, LogDir, Partition, PartitionId, Snapshot, Topic

Replica = tuple[PartitionId, int]
Phase = Literal["up", "hung", "starting", "down"]
ONLY_LOG_DIR = "/var/lib/kafka"


@dataclass(frozen=True)
class Physics:
    """How the cluster behaves. Times are in seconds."""

    version: Literal["3.7", "3.9", "4.4"] = "4.4"  # a cluster on ZooKeeper is always 3.9
    rate: float = 125e6  # bytes a second that a broker can send, and can receive
    session_timeout: float = 9.0  # for which a killed broker still looks well
    startup: float = 5.0  # from the start of a process until it serves, with no log to recover
    catch_up: float = 2.0  # from then until its replicas fetch again
    election: float = 1.0  # without an active controller, once its loss is noticed


@dataclass
class Node:
    """A broker, a controller, or both."""

    id: int
    broker: Broker | None  # as it was first described; None for a dedicated controller
    phase: Phase = "up"
    listed: bool = True  # the controller takes it for alive, which lags the truth after a kill
    starts: int = 0
    dirs: dict[str, LogDir] = field(default_factory=dict)
    written: dict[str, float] = field(default_factory=lambda: defaultdict(float))  # net bytes by log dir, so far
    peak_written: float = 0.0
    logs: Counter[str] = field(default_factory=Counter)  # how many are known to be in each log dir
    killed: bool = False  # its last shutdown was not clean

    @property
    def cordoned(self) -> bool:
        return bool(self.dirs) and all(log_dir.cordoned for log_dir in self.dirs.values())


class State:
    def __init__(self, snapshot: Snapshot, physics: Physics) -> None:
        self.physics = physics
        self.zookeeper = snapshot.zookeeper_controller is not None
        self.version = "3.9" if self.zookeeper else physics.version
        self.has_elr = self.version == "4.4"
        self.min_isr: Callable[[str], int | None] = lambda _: None  # of a topic; the configs answer this
        self.nodes: dict[int, Node] = {}
        self.topics = {topic.name: topic for topic in snapshot.topics}
        self.partitions: dict[str, dict[int, Partition]] = {name: {} for name in self.topics}
        self.hosted: dict[int, dict[PartitionId, None]] = defaultdict(dict)  # by broker; a dict keeps runs repeatable
        self.behind: dict[Replica, float] = {}  # the bytes held by each replica that is out of sync
        self.copying: dict[Replica, None] = {}  # those of them that fetch
        self.placed: dict[Replica, str] = {}  # log dirs, on brokers that have several
        self.wished: dict[Replica, str] = {}  # log dirs for replicas that are yet to come
        self.several_dirs = False  # whether any broker has
        self.inflow: dict[PartitionId, float] = {}  # bytes a second from producers, by which the partition grows
        self.steady: dict[PartitionId, float] = {}  # the same, where retention takes as much
        self.on_topic_deleted: Callable[[str], None] = lambda _: None
        self.changed: set[PartitionId] = set()  # since the hooks last ran
        self.touched = False  # anything at all has changed since then
        self.revision = 0  # grows with every change that may alter who copies from whom, and how fast
        for broker in snapshot.brokers:
            self.add_broker(broker, broker.id not in snapshot.down)
        for partition in snapshot.partitions:
            self._load(partition, snapshot.down)

    def add_broker(self, broker: Broker, alive: bool) -> None:
        dirs = broker.log_dirs or (LogDir(ONLY_LOG_DIR, broker.total_bytes, broker.free_bytes),)
        if broker.cordoned:
            dirs = tuple(structs.replace(log_dir, cordoned=True) for log_dir in dirs)
        self.several_dirs |= len(dirs) > 1
        self.nodes[broker.id] = Node(broker.id, broker, "up" if alive else "down", alive, 0, {d.path: d for d in dirs})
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
        if given.isr is None or given.leader is UNSET or given.sizes or given.log_dirs:
            well = tuple(b for b in given.origin if self.nodes[b].listed and b not in given.offline)
            isr = well if given.isr is None else given.isr
            leader = next((b for b in well if b in isr), None) if given.leader is UNSET else given.leader
            partition = structs.replace(partition, isr=isr, leader=leader, sizes=None, log_dirs=None)
        if partition.leader is None and not (partition.isr or partition.elr or partition.last_known_elr):
            last = given.origin[:1]
            way_back = {"elr": last, "last_known_elr": last} if self.has_elr else {"isr": last}
            partition = structs.replace(partition, **way_back)
        self.partitions[given.topic][given.partition] = partition
        for b, path in zip(given.replicas, given.log_dirs or (), strict=False):
            if path in self.nodes[b].dirs:
                self.place(pid, b, path)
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

    def update(self, pid: PartitionId, **fields: object) -> Partition:
        partition = self.partitions[pid[0]][pid[1]] = structs.replace(self[pid], **fields)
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
        node = self.nodes[broker]
        node.written[self.log_dir(pid, broker)] += amount
        if amount > 0:
            node.peak_written = max(node.peak_written, sum(node.written.values()))

    def add_replica(self, pid: PartitionId, broker: int) -> None:
        """An empty replica, in the log dir that was asked for or else the one with the fewest logs, however full."""
        node = self.nodes[broker]
        if len(node.dirs) > 1:
            emptiest = min(node.dirs.values(), key=lambda d: (d.failed, d.cordoned, node.logs[d.path]))
            self.place(pid, broker, self.wished.pop((pid, broker), emptiest.path))
        self.hosted[broker][pid] = None

    def place(self, pid: PartitionId, broker: int, path: str | None) -> None:
        logs = self.nodes[broker].logs
        if earlier := self.placed.pop((pid, broker), None):
            logs[earlier] -= 1
        if path:
            self.placed[pid, broker] = path
            logs[path] += 1

    def drop_replica(self, pid: PartitionId, broker: int) -> None:
        self.write(pid, broker, -self.held(pid, broker))
        self.place(pid, broker, None)
        del self.hosted[broker][pid]
        for table in (self.behind, self.copying):
            table.pop((pid, broker), None)
