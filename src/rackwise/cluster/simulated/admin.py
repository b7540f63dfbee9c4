"""The changes that Kafka's admin protocol can make, with nothing going wrong on the way."""

import re
from collections.abc import Callable, Collection, Mapping, Sequence
from itertools import count

from rackwise.cluster.simulated import features, partitions
from rackwise.cluster.simulated.configs import CLUSTER, ConfigStore
from rackwise.cluster.simulated.log_dirs import alter_log_dir
from rackwise.cluster.simulated.state import Replica, State
from rackwise.model.admin import TOPIC_NAME, Cause, ConfigChanges, Rejection, Resource
from rackwise.model.snapshot import Partition, PartitionId, Replicas, Topic


class Admin:
    def __init__(self, state: State, configs: ConfigStore, settle: Callable[[], None]) -> None:
        self._state, self._configs, self._settle = state, configs, settle
        self._topic_ids = count(1)

    @property
    def controllers_reachable(self) -> bool:
        return self._state.controllers_hidden is None

    @controllers_reachable.setter
    def controllers_reachable(self, reachable: bool) -> None:
        self._state.controllers_hidden = None if reachable else "it did not answer in time"

    def reassign(self, targets: Mapping[PartitionId, Replicas | None]) -> dict[PartitionId, Rejection]:
        state = self._state
        results = {
            pid: partitions.cancel(state, pid) if target is None else partitions.reassign(state, pid, target)
            for pid, target in targets.items()
        }
        self._settle()
        return {pid: rejection for pid, rejection in results.items() if rejection}

    def elect(self, pids: Collection[PartitionId]) -> dict[PartitionId, Rejection]:
        rejected = {pid: rejection for pid in pids if (rejection := partitions.elect(self._state, pid))}
        self._settle()
        return rejected

    def move_log_dirs(self, dirs: Mapping[Replica, str]) -> dict[Replica, Rejection]:
        return {replica: no for replica, path in dirs.items() if (no := self._move_log_dir(*replica, path))}

    def alter_configs(self, changes: ConfigChanges, validate_only: bool = False) -> dict[Resource, Rejection]:
        rejected = {
            resource: rejection
            for resource, values in changes.items()
            if (rejection := self.absence(resource) or self._configs.alter(resource, values, validate_only))
        }
        self._settle()
        return rejected

    def alter_at_controller(self, broker: int, values: Mapping[str, str | None]) -> Rejection | None:
        node = self._state.nodes.get(broker)
        if self._state.zookeeper or not self.controllers_reachable:
            return Rejection(Cause.UNAVAILABLE, "the controller cannot be asked")
        if node is None or not node.registered:
            return Rejection(Cause.MISSING, f"broker {broker} is not registered")
        return self._configs.alter(Resource("broker", str(broker)), values, validate_only=False)

    def update_features(self, levels: Mapping[str, int], validate_only: bool = False) -> dict[str, Rejection]:
        rejected = features.update_features(self._state, self._configs, levels, validate_only)
        self._settle()
        return rejected

    def absence(self, resource: Resource) -> Rejection | None:
        """Why the resource's configs can be neither read nor changed."""
        if resource.kind == "topic":
            return None if resource.name in self._state.topics else partitions.NO_SUCH_PARTITION
        if resource == CLUSTER:
            return None
        node = self._state.nodes.get(int(resource.name))
        if node and node.broker is None and resource.kind == "broker_logger":
            asked = node.phase == "up" and self.controllers_reachable
            return None if asked else Rejection(Cause.UNAVAILABLE, f"controller {node.id} cannot be asked")
        if node is None or node.broker is None or node.phase != "up":
            return Rejection(Cause.UNAVAILABLE, f"broker {resource.name} is down")
        return None

    def create_topic(
        self, name: str, assignment: Sequence[Replicas], configs: Mapping[str, str], validate_only: bool = False
    ) -> Rejection | None:
        if name in self._state.topics:
            return Rejection(Cause.EXISTS, f"topic {name} already exists")
        if not re.fullmatch(TOPIC_NAME, name):
            return Rejection(Cause.INVALID, f"{name!r} is not a legal topic name")
        rejection = self._illegal(assignment) or self._configs.alter(Resource("topic", name), configs, validate_only)
        if rejection or validate_only:
            return rejection
        compacted = "compact" in configs.get("cleanup.policy", "")
        self._state.topics[name] = Topic(name, id=f"simulated-{next(self._topic_ids)}", compacted=compacted)
        self._state.partitions[name] = {}
        self._add(name, assignment)
        return None

    def add_partitions(
        self, name: str, existing: int, assignment: Sequence[Replicas], validate_only: bool = False
    ) -> Rejection | None:
        if name not in self._state.topics:
            return partitions.NO_SUCH_PARTITION
        present = self._state.partitions[name]
        if existing != len(present):
            return Rejection(Cause.INVALID, f"topic {name} has {len(present)} partitions, not {existing}")
        if rejection := self._illegal(assignment, len(present[0].replicas) if 0 in present else None):
            return rejection
        if not validate_only:
            self._add(name, assignment)
        return None

    def delete_topic(self, name: str) -> Rejection | None:
        state = self._state
        if name not in state.topics:
            return partitions.NO_SUCH_PARTITION
        for partition in state.partitions[name].values():
            for b in partition.replicas:
                state.drop_replica(partition.id, b)
            state.inflow.pop(partition.id, None)
            state.steady.pop(partition.id, None)
        state.on_topic_deleted(name)
        del state.topics[name], state.partitions[name]
        self._configs.forget_topic(name)
        state.touch()
        self._settle()
        return None

    def _move_log_dir(self, pid: PartitionId, broker: int, path: str) -> Rejection | None:
        absent = self.absence(Resource("broker", str(broker)))
        return absent or alter_log_dir(self._state, pid, self._state.nodes[broker], path)

    def _illegal(self, assignment: Sequence[Replicas], factor: int | None = None) -> Rejection | None:
        if not assignment or any(len(replicas) != (factor or len(assignment[0])) for replicas in assignment):
            return Rejection(Cause.INVALID, "every partition must have the same number of replicas")
        for replicas in assignment:
            if rejection := partitions.illegal(self._state, replicas):
                return rejection
            if not any(self._state.nodes[b].listed for b in replicas):
                return Rejection(Cause.INVALID, "all the brokers of a partition are down")
        return None

    def _add(self, name: str, assignment: Sequence[Replicas]) -> None:
        state = self._state
        for number, replicas in enumerate(assignment, len(state.partitions[name])):
            pid = PartitionId(name, number)
            isr = tuple(b for b in replicas if state.nodes[b].listed)
            state.put(Partition(name, number, tuple(replicas), isr, isr[0], 0))
            state.changed.add(pid)
            for b in replicas:
                state.add_replica(pid, b)
                if b not in isr:
                    state.behind[pid, b] = 0
        state.touch()
        self._settle()
