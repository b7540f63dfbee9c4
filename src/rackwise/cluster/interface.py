"""What rackwise asks of a cluster. One set of contract tests holds Kafka and the simulation to it.

A call that fails as a whole raises `Unreachable`, `Denied` or `Unsupported`, within a bounded time. A change returns
the parts that were rejected, so an empty result is success. Reads lag writes: a change is known to have been made
only when a later read shows it.
"""

from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Protocol

from rackwise.model.admin import ConfigChanges, Configs, Lease, Rejection, Resource, Rights, Scope
from rackwise.model.offsets import Group, Logs, Stamp
from rackwise.model.record import Log
from rackwise.model.snapshot import PartitionId, Replicas, Snapshot

EVERYTHING = Scope(versions=True)


class Clock(Protocol):
    def now(self) -> float: ...

    def sleep(self, seconds: float, until: Callable[[], bool] = ...) -> None:
        """Let `seconds` pass, or fewer once `until` holds."""


class Cluster(Protocol):
    @property
    def clock(self) -> Clock: ...

    def snapshot(self, scope: Scope = EVERYTHING) -> Snapshot:
        """Every broker that holds a replica is listed, dead or alive. What is denied is an error, not an omission.

        The record's topic is the exception. Denied its configs, it has no min ISR; denied altogether, it is left out,
        and `hidden_record_holders` gives the brokers whose log dirs list it.
        """

    def configs(self, resources: Collection[Resource], keys: Collection[str] | None = None) -> Configs:
        """A topic that does not exist and a broker that is down are left out.

        Of a dedicated controller only the loggers can be read and changed. They are left out if it cannot be asked.
        """

    def rights(self, topics: Collection[str]) -> Rights:
        """A topic that does not exist is left out, except the record's: its rights are known before it is created."""

    def fetching(self, brokers: Collection[int]) -> frozenset[int]:
        """Those that are following the metadata log, as one does that runs but is fenced. This takes a moment."""

    def logs(self, snapshot: Snapshot) -> Logs:
        """Offsets and sizes now, from the snapshot's leaders. A partition that has another by now is left out."""

    def first_records(self, snapshot: Snapshot, since: float) -> dict[PartitionId, Stamp | None]:
        """In each log, the first record whose timestamp is not before `since`, or None. Left out as in `logs`."""

    def groups(self, snapshot: Snapshot) -> dict[str, Group]:
        """Every group that has commits. It fails unless it can read them all. It joins none, and creates nothing."""

    def reassign(self, targets: Mapping[PartitionId, Replicas | None]) -> dict[PartitionId, Rejection]:
        """Start moves, or cancel those whose target is None."""

    def elect(self, partitions: Collection[PartitionId]) -> dict[PartitionId, Rejection]:
        """Hand each partition to its preferred leader. That it leads already is success."""

    def move_log_dirs(self, dirs: Mapping[tuple[PartitionId, int], str]) -> dict[tuple[PartitionId, int], Rejection]:
        """A broker that has no such replica yet answers MISSING, but remembers the log dir for when it gets one."""

    def alter_configs(self, changes: ConfigChanges, validate_only: bool = False) -> dict[Resource, Rejection]: ...

    def alter_stopped_broker(self, broker: int, values: Mapping[str, str | None]) -> Rejection | None:
        """Change its configs at the active controller, which many networks hide. They cannot be read back."""

    def update_features(self, levels: Mapping[str, int], validate_only: bool = False) -> dict[str, Rejection]:
        """Raise finalized levels, and never lower one. That a feature is at its level already is success."""

    def unregister(self, broker: int) -> Rejection | None:
        """Kafka checks neither that it is stopped nor that it is empty. One that is not registered is MISSING."""

    def create_topic(
        self, name: str, assignment: Sequence[Replicas], configs: Mapping[str, str], validate_only: bool = False
    ) -> Rejection | None: ...

    def add_partitions(
        self, name: str, existing: int, assignment: Sequence[Replicas], validate_only: bool = False
    ) -> Rejection | None: ...

    def delete_topic(self, name: str) -> Rejection | None: ...

    def read_record(self, start: int) -> Log | None:
        """None if there is no such topic. A read never creates it."""

    def append_record(self, messages: Sequence[tuple[bytes, bytes | None]]) -> int:
        """Write keys and values in order, at acks=all, and return the offset of the first.

        It is written at most once, and gives up within a few seconds, since a decision that is waiting for it grows
        stale. After `Unreachable` it may still turn up, all of it or none. A batch that is too large is `Unsupported`.
        """

    def take_lease(self, create: bool = False) -> None:
        """Start asking for the lease, and keep it once it is ours. This does not wait; see `lease`.

        A cluster's first consumer group makes Kafka create its offsets topic. Only `create` lets ours be the first.
        """

    def drop_lease(self) -> None: ...

    def lease(self) -> Lease: ...

    def close(self) -> None: ...
