"""A client's view of the simulated cluster: its calls, as faults and ACLs let them through."""

import math
from collections.abc import Callable, Collection, Mapping, Sequence
from random import Random
from typing import TypeVar

from msgspec import structs

from rackwise.cluster.acls import CLUSTER_OPERATIONS, TOPIC_OPERATIONS, lacking
from rackwise.cluster.interface import EVERYTHING
from rackwise.cluster.simulated import features, view
from rackwise.cluster.simulated.admin import Admin
from rackwise.cluster.simulated.clock import VirtualClock
from rackwise.cluster.simulated.configs import ConfigStore
from rackwise.cluster.simulated.faults import Faults, Stale
from rackwise.cluster.simulated.lease import SimulatedLease
from rackwise.cluster.simulated.log_dirs import LocalCopies
from rackwise.cluster.simulated.machines import Machines
from rackwise.cluster.simulated.quorum import Controllers
from rackwise.cluster.simulated.record import SimulatedRecord
from rackwise.cluster.simulated.replication import Replication
from rackwise.cluster.simulated.state import Physics, Replica, State
from rackwise.cluster.simulated.traffic import SimulatedTraffic
from rackwise.model.admin import Cause, ConfigChanges, Configs, Lease, Rejection, Resource, Rights, Scope
from rackwise.model.errors import Denied, NoController, Unreachable
from rackwise.model.offsets import Group, Logs, Stamp
from rackwise.model.record import RECORD_SECONDS, RECORD_TOPIC, Log
from rackwise.model.snapshot import LogDirId, Partition, PartitionId, Replicas, Snapshot

Part = TypeVar("Part")
TIMED_OUT = Rejection(Cause.RETRY, "the request timed out")


class SimulatedCluster:
    """Implements `Cluster`. Beside that, `nodes` stops and starts things and `admin` is another, luckier client."""

    def __init__(self, snapshot: Snapshot, physics: Physics | None = None, faults: Faults | None = None) -> None:
        self.given = snapshot
        self._state = State(snapshot, physics or Physics())
        self._configs = ConfigStore(self._state)
        self._replication = Replication(self._state, self._configs)
        self._local_copies = LocalCopies(self._state, self._configs)
        self._view = view.View(self._state)
        self._hooks: list[Callable[[set[PartitionId]], object]] = []
        self.clock = VirtualClock(self._flow, self._settle)
        self._controllers = Controllers(snapshot, self._state, self.clock)
        self.nodes = Machines(self._state, self.clock, self._configs, self._controllers, self._settle)
        self.admin = Admin(self._state, self._configs, self._settle)
        self.group = SimulatedLease(self.clock)
        self.record = SimulatedRecord(self._state, self.clock)
        self.traffic = SimulatedTraffic(self._state, self.clock.now, snapshot)
        self.faults = faults or Faults()
        self.denied: set[tuple[str, str | None]] = set()  # (operation, topic), with None for the cluster
        self._random = Random(self.faults.seed)
        self._cut_off_until = 0.0
        self._stale_partitions: Stale[PartitionId, Partition] = Stale()
        self._stale_configs: Stale[Resource, Mapping[str, str]] = Stale()

    # What a test or a rehearsal arranges, and what it may know

    def on_change(self, hook: Callable[[set[PartitionId]], object]) -> None:
        """Call `hook` after every change but the mere flow of bytes, with the partitions that it touched."""
        self._hooks.append(hook)

    def produce(self, partition: PartitionId, bytes_per_second: float) -> None:
        self.traffic.produce(partition, bytes_per_second)

    def cut_off(self, seconds: float) -> None:
        self._cut_off_until = self.clock.now() + seconds

    def truth(self, scope: Scope = EVERYTHING) -> Snapshot:
        """A snapshot that no fault touches."""
        return self._snapshot(scope, {}, {})

    def partition(self, partition: PartitionId) -> Partition | None:
        return self._state.find(partition)

    def spare(self, pid: PartitionId) -> int:
        """Running in-sync replicas beyond what the partition needs. Below zero, writes fail."""
        partition = self._state[pid]
        running = sum(self.nodes.phase(b) == "up" and b not in partition.offline for b in partition.isr or ())
        return running - min(self._configs.min_isr(pid.topic) or 1, len(partition.replicas))

    def overrides(self) -> dict[Resource, dict[str, str]]:
        """Every dynamic config that is set, on stopped brokers too."""
        return {resource: dict(values) for resource, values in self._configs.overrides.items() if values}

    def peak_growth(self) -> dict[int, int]:
        """By broker, the most bytes that its disks have held beyond what they did at the start."""
        return {node.id: round(node.peak_written) for node in self._state.nodes.values() if node.broker}

    def peak_growth_by_dir(self) -> dict[LogDirId, int]:
        """The same for the file system under each log dir that was written to."""
        nodes = self._state.nodes.values()
        return {LogDirId(node.id, path): round(most) for node in nodes for path, most in node.peak_by_dir.items()}

    # Reads

    def snapshot(self, scope: Scope = EVERYTHING) -> Snapshot:
        self._reach()
        if self._controllers.lost:  # the list of moves comes from the controller
            raise NoController("The simulated cluster has no active controller.")
        self._require("Describe")
        if self.denied:
            topics = [name for name in self._state.topics if scope.topics is None or name in scope.topics]
            required = [name for name in topics if name != RECORD_TOPIC]
            self._require("Describe", required)
            self._require("DescribeConfigs", required if scope.topic_configs else ())
        now = self.clock.now()
        whole = self._snapshot(scope, self._stale_partitions.at(now), self._stale_configs.at(now))
        if ("Describe", RECORD_TOPIC) in self.denied:
            return view.without_record(whole, log_dirs_listed=scope.sizes and scope.topics is None)
        return view.without_record_configs(whole) if ("DescribeConfigs", RECORD_TOPIC) in self.denied else whole

    def configs(self, resources: Collection[Resource], keys: Collection[str] | None = None) -> Configs:
        self._reach()
        if self.denied:
            self._require("DescribeConfigs", [resource.name for resource in resources if resource.kind == "topic"])
            if any(resource.kind != "topic" for resource in resources):
                self._require("DescribeConfigs")
        stale = self._stale_configs.at(self.clock.now())
        describe, absence = self._configs.describe, self.admin.absence
        return {r: describe(r, keys, stale.get(r) if stale else None) for r in resources if not absence(r)}

    def rights(self, topics: Collection[str]) -> Rights:
        self._reach()
        return Rights(
            frozenset(operation for operation in CLUSTER_OPERATIONS if (operation, None) not in self.denied),
            {topic: self._rights_on(topic) for topic in topics if topic in self._state.topics or topic == RECORD_TOPIC},
        )

    def fetching(self, brokers: Collection[int]) -> frozenset[int]:
        self._reach()
        running = (node.id for node in self._state.nodes.values() if node.broker and node.phase in ("up", "starting"))
        return frozenset() if self._state.zookeeper else frozenset(running).intersection(brokers)

    def logs(self, snapshot: Snapshot) -> Logs:
        self._reach_logs(snapshot)
        return self.traffic.logs(snapshot)

    def first_records(self, snapshot: Snapshot, since: float) -> dict[PartitionId, Stamp | None]:
        self._reach_logs(snapshot)
        return self.traffic.first_records(snapshot, since)

    def groups(self, snapshot: Snapshot) -> dict[str, Group]:
        self._reach_logs(snapshot)
        return self.traffic.groups()

    def read_record(self, start: int) -> Log | None:
        self._reach_record("Read")
        return self.record.read(start)

    # Changes

    def reassign(self, targets: Mapping[PartitionId, Replicas | None]) -> dict[PartitionId, Rejection]:
        self._require("Alter")
        return self._change(targets, lambda parts: self.admin.reassign({pid: targets[pid] for pid in parts}))

    def elect(self, partitions: Collection[PartitionId]) -> dict[PartitionId, Rejection]:
        self._require("Alter")
        return self._change(partitions, self.admin.elect)

    def move_log_dirs(self, dirs: Mapping[Replica, str]) -> dict[Replica, Rejection]:
        self._require("Alter")
        return self._change(dirs, lambda parts: self.admin.move_log_dirs({replica: dirs[replica] for replica in parts}))

    def alter_configs(self, changes: ConfigChanges, validate_only: bool = False) -> dict[Resource, Rejection]:
        denied = {
            resource: rejection
            for resource in changes
            if (rejection := self._refusal("AlterConfigs", resource.name if resource.kind == "topic" else None))
        }
        allowed = [resource for resource in changes if resource not in denied]
        return denied | self._change(
            allowed, lambda parts: self.admin.alter_configs({r: changes[r] for r in parts}, validate_only)
        )

    def alter_stopped_broker(self, broker: int, values: Mapping[str, str | None]) -> Rejection | None:
        refusal = self._refusal("AlterConfigs", None)
        return refusal or self._change_one(lambda: self.admin.alter_at_controller(broker, values))

    def update_features(self, levels: Mapping[str, int], validate_only: bool = False) -> dict[str, Rejection]:
        if refusal := self._refusal("Alter", None):
            return dict.fromkeys(levels, refusal)
        return self._change(
            levels, lambda parts: self.admin.update_features({name: levels[name] for name in parts}, validate_only)
        )

    def unregister(self, broker: int) -> Rejection | None:
        return self._refusal("Alter", None) or self._change_one(lambda: self.nodes.unregister(broker))

    def create_topic(
        self, name: str, assignment: Sequence[Replicas], configs: Mapping[str, str], validate_only: bool = False
    ) -> Rejection | None:
        return self._change_topic(
            "Create", name, lambda: self.admin.create_topic(name, assignment, configs, validate_only)
        )

    def add_partitions(
        self, name: str, existing: int, assignment: Sequence[Replicas], validate_only: bool = False
    ) -> Rejection | None:
        return self._change_topic(
            "Alter", name, lambda: self.admin.add_partitions(name, existing, assignment, validate_only)
        )

    def delete_topic(self, name: str) -> Rejection | None:
        return self._change_topic("Delete", name, lambda: self.admin.delete_topic(name))

    def append_record(self, messages: Sequence[tuple[bytes, bytes | None]]) -> int:
        self._reach_record("Write")
        first = self.record.append(messages)
        if self._happens(self.faults.unanswered):
            raise self._time_out(RECORD_SECONDS)
        return first

    def take_lease(self, create: bool = False) -> None:
        self.group.take()

    def drop_lease(self) -> None:
        self.group.drop()

    def lease(self) -> Lease:
        return self.group.standing()

    def close(self) -> None:
        self.group.drop()

    def _snapshot(
        self, scope: Scope, partitions: Mapping[PartitionId, Partition], configs: Mapping[Resource, Mapping[str, str]]
    ) -> Snapshot:
        state, min_isr = self._state, self._configs.min_isr
        names = sorted(state.topics if scope.topics is None else (n for n in scope.topics if n in state.topics))
        lagging = {resource.name: own for resource, own in configs.items() if resource.kind == "topic"}
        topics = (structs.replace(state.topics[n], min_isr=min_isr(n, lagging.get(n))) for n in names)
        snapshot = Snapshot(
            cluster_id=self.given.cluster_id,
            brokers=self._view.brokers(scope),
            topics=tuple(topics) if scope.topic_configs else (),
            partitions=self._view.partitions(names, scope, partitions),
            quorum=self._controllers.quorum() if scope.quorum else None,
            zookeeper_controller=self._controllers.active if state.zookeeper else None,
            unknown=self.given.unknown,
            partial=self.given.partial,
        )
        return features.with_features(state, snapshot) if scope.versions else snapshot

    def _flow(self, seconds: float) -> float:
        taken = self._replication.flow(self._local_copies.within(seconds))
        self._local_copies.flow(taken)
        return taken

    def _settle(self) -> None:
        state = self._state
        if state.touched:
            changed = {pid for pid in state.changed if state.find(pid)} if self._hooks else set()
            state.touched, state.changed = False, set()
            for hook in self._hooks:
                hook(changed)

    def _rights_on(self, topic: str) -> frozenset[str]:
        """Kafka tells nothing of a topic that may not be described."""
        allowed = frozenset(operation for operation in TOPIC_OPERATIONS if (operation, topic) not in self.denied)
        return allowed if "Describe" in allowed else frozenset()

    def _refusal(self, operation: str, topic: str | None) -> Rejection | None:
        if (operation, topic) in self.denied:
            return Rejection(Cause.DENIED, lacking(operation, [topic] if topic else []))
        return None

    def _require(self, operation: str, topics: Collection[str] | None = None) -> None:
        if topics is None and (operation, None) in self.denied:
            raise Denied(lacking(operation))
        if refused := [topic for topic in topics or () if (operation, topic) in self.denied]:
            raise Denied(lacking(operation, refused))

    def _happens(self, chance: float) -> bool:
        return chance > 0 and self._random.random() < chance

    def _time_out(self, patience: float = math.inf) -> Unreachable:
        self.clock.sleep(min(patience, self.faults.timeout))
        return Unreachable("The simulated cluster did not answer.")

    def _answers(self) -> bool:
        serving = any(node.broker and node.phase == "up" for node in self._state.nodes.values())
        return serving and self.clock.now() >= self._cut_off_until and not self._happens(self.faults.unreachable)

    def _reach_record(self, operation: str) -> None:
        """No controller is needed. The ACL that is named is the one to grant, which implies Describe."""
        if not self._answers():
            raise self._time_out(RECORD_SECONDS)
        if ("Describe", RECORD_TOPIC) in self.denied:
            raise Denied(lacking(operation, [RECORD_TOPIC]))
        if RECORD_TOPIC in self._state.topics:
            self._require(operation, [RECORD_TOPIC])

    def _reach_logs(self, snapshot: Snapshot) -> None:
        if not self._answers():
            raise self._time_out()
        self._require("Describe", snapshot.topic)

    def _reach(self) -> None:
        if not self._answers():
            raise self._time_out()
        if not self._controllers.working:  # a real client retries through an election
            self.clock.sleep(self.faults.timeout, until=lambda: self._controllers.working)

    def _change(
        self, parts: Collection[Part], make: Callable[[list[Part]], dict[Part, Rejection]]
    ) -> dict[Part, Rejection]:
        self._reach()
        if not self._controllers.working:
            raise NoController("The simulated cluster has no active controller.")
        doubtful = [part for part in parts if self._happens(0.5)] if self._happens(self.faults.partial) else []
        lost = {part for part in doubtful if self._happens(0.5)}
        if self.faults.lag:
            self._keep_stale(parts)
        rejected = make([part for part in parts if part not in lost])
        if self._happens(self.faults.unanswered):
            raise self._time_out()
        return rejected | dict.fromkeys(doubtful, TIMED_OUT)

    def _change_topic(self, operation: str, name: str, make: Callable[[], Rejection | None]) -> Rejection | None:
        return self._refusal(operation, name) or self._change_one(make)

    def _change_one(self, make: Callable[[], Rejection | None]) -> Rejection | None:
        def attempt(parts: list[None]) -> dict[None, Rejection]:
            return {None: rejection} if parts and (rejection := make()) else {}

        return self._change([None], attempt).get(None)

    def _keep_stale(self, parts: Collection[object]) -> None:
        now, seconds = self.clock.now(), self._random.uniform(0, self.faults.lag)
        for part in parts:
            if isinstance(part, Resource):
                self._stale_configs.keep(part, self._configs.overrides.get(part, {}), now, seconds)
            elif isinstance(part, PartitionId) and (partition := self._state.find(part)):
                self._stale_partitions.keep(part, partition, now, seconds)
