"""A plan: Kafka's reassignment file, with where each partition started and what the plan proves."""

from collections.abc import Mapping

from msgspec import Struct, field

from rackwise.model.snapshot import ANY_DIR, Id, LogDirId, Name, PartitionId, Replicas, ReplicaSet

FORMAT = 1  # of what is under the key `rackwise`


def named_dirs(replicas: Replicas, log_dirs: tuple[str, ...] | None) -> dict[int, str]:
    """By broker, without those that are left to Kafka."""
    return {b: path for b, path in zip(replicas, log_dirs or (), strict=False) if path != ANY_DIR}


def listed_dirs(replicas: Replicas, named: Mapping[int, str]) -> tuple[str, ...] | None:
    """The reverse of `named_dirs`."""
    listed = tuple(named.get(b, ANY_DIR) for b in replicas)
    return None if set(listed) == {ANY_DIR} else listed


class Change(Struct, frozen=True, omit_defaults=True, gc=False):
    topic: Name
    partition: Id
    replicas: ReplicaSet
    origin: ReplicaSet | None = field(default=None, name="from")  # other tools' files do not say
    log_dirs: tuple[str, ...] | None = None  # one for each replica, or "any"
    origin_dirs: tuple[str, ...] | None = field(default=None, name="from_log_dirs")  # the same, for `origin`

    @property
    def id(self) -> PartitionId:
        return PartitionId(self.topic, self.partition)

    @property
    def named_dirs(self) -> dict[int, str]:
        return named_dirs(self.replicas, self.log_dirs)


class Claims(Struct, frozen=True, omit_defaults=True, kw_only=True):
    format: int
    cluster_id: str | None = None
    moves: int
    lower_bound: int
    bytes: int | None = None
    bytes_lower_bound: int | None = None
    remove: tuple[int, ...] = ()  # the brokers that the plan was asked to empty
    remove_log_dirs: tuple[LogDirId, ...] = ()  # and the log dirs


class Plan(Struct, frozen=True, omit_defaults=True, kw_only=True):
    version: int
    partitions: tuple[Change, ...]
    claims: Claims | None = field(default=None, name="rackwise")  # absent from other tools' files


NO_PLAN = Plan(version=1, partitions=())
