"""A plan: Kafka's reassignment file, with where each partition started and what the plan proves."""

from msgspec import Struct, field

from rackwise.model.snapshot import Id, LogDirId, Name, PartitionId, ReplicaSet

FORMAT = 1  # of what is under the key `rackwise`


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
