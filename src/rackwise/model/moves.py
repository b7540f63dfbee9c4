"""What `apply` works with: moves and their copies, the limits on them, and what its journal holds."""

from enum import IntEnum
from typing import NamedTuple

from msgspec import Struct, field

from rackwise.model.action import Event
from rackwise.model.admin import Resource
from rackwise.model.plan import Change, named_dirs
from rackwise.model.snapshot import ANY_DIR, PartitionId, Replicas

LEDGER, PACE = "moves", "pace"  # the names of the Ledger and the Pace in the journal
BURST_SECONDS = 10  # Kafka lets so many seconds of a throttle's bytes through at once
LINK_RATE = 125_000_000  # bytes a second that a broker is taken to copy, where no throttle says


class Copy(NamedTuple):
    """One log that is written: a new replica, or a replica in another log dir of its broker."""

    partition: PartitionId
    source: int | None  # the broker that it is read from, if that is known
    broker: int
    log_dir: str
    bytes: int

    @property
    def brokers(self) -> Replicas:
        """Those that it keeps busy."""
        return (self.broker,) if self.source is None or self.source == self.broker else (self.source, self.broker)


class Hop(NamedTuple):
    """New replicas that copy together, from a replica in their rack that leads meanwhile."""

    source: int | None  # None leaves that to whichever replica leads
    adding: Replicas
    heir: int | None = None  # the one of them that may lead for a moment, if the source is leaving


class Move(Struct, frozen=True, gc=False):
    """What one partition is to become. A move that only reorders or drops replicas has no copies."""

    id: PartitionId
    origin: Replicas
    target: Replicas
    size: int = 0
    source: int | None = None  # the leader, which is what new replicas copy from
    log_dirs: tuple[str, ...] | None = None
    topic_id: str | None = None
    between_dirs: Replicas = ()  # brokers that keep their replica, and copy it to another log dir
    head_start: int = 0  # bytes that its new replicas held before this run began
    inflow: int = 0  # bytes a second from producers, where that was measured beforehand
    astray: Replicas = ()  # brokers that have much of it in the wrong log dir, where no such copy was planned
    keeps_leader: bool = False  # its plan changes nothing but log dirs
    hops: tuple[Hop, ...] = ()  # in their order, if it takes a detour to copy within racks

    @property
    def adding(self) -> Replicas:
        return tuple([b for b in self.target if b not in self.origin])

    @property
    def followers(self) -> int:
        """While it moves, old and new."""
        return len({*self.origin, *self.target}) - 1

    @property
    def named_dirs(self) -> dict[int, str]:
        return named_dirs(self.target, self.log_dirs)

    @property
    def copies(self) -> list[Copy]:
        dirs = self.named_dirs if self.log_dirs else {}
        sources = {b: hop.source for hop in self.hops if hop.source is not None for b in hop.adding}
        new = [Copy(self.id, sources.get(b, self.source), b, dirs.get(b, ANY_DIR), self.size) for b in self.adding]
        return new + [Copy(self.id, b, b, dirs[b], self.size) for b in self.between_dirs]

    @property
    def bytes(self) -> int:
        """What this run has to copy."""
        return max(self.size * (len(self.adding) + len(self.between_dirs)) - self.head_start, 0)


class Status(IntEnum):
    QUEUED = 0
    ACTIVE = 1
    HELD = 2
    DONE = 3
    GONE = 4  # its topic was deleted
    FAILED = 5


class Throttle(Struct, frozen=True):
    """Bytes a second for each broker, in each direction."""

    least: int
    most: int

    def __str__(self) -> str:
        return rate(self.least) if self.least == self.most else f"{rate(self.least)} to {rate(self.most)}"


def rate(bytes_a_second: int) -> str:
    return f"{bytes_a_second / 10**6:.4g} MB/s"


def throttle_flag_for(bytes_a_second: int) -> str:
    """A value for `--throttle` that is at least so much."""
    return f"{-(-bytes_a_second // 10**6)}MB"


class Limits(Struct, frozen=True, kw_only=True):
    per_broker: int = 5  # copies that a broker sends or receives at once
    at_once: int = 100  # copies in the whole cluster
    by_topic: bool = False
    throttle: Throttle | None = Throttle(50_000_000, 50_000_000)
    max_disk: float = 90
    patience: float = 1800  # seconds without progress, after which the run ends
    copy_in_rack: bool = False


class Pace(Struct, frozen=True):
    """A throttle that outranks the one with which a run began."""

    subject: str  # the `Run.subject` that it is for
    throttle: Throttle | None


class Override(Struct, frozen=True, omit_defaults=True):
    """A config that we have changed, and must put back."""

    resource: Resource
    key: str
    original: str | None  # None if the resource had no value of its own
    ours: tuple[str | None, ...] = ()  # the values that we wrote lately, which a read may still show
    topic_id: str | None = None
    doubtful: bool = False  # a run that knew nothing of it has acted since, so it holds only if a read shows ours

    @property
    def slot(self) -> tuple[Resource, str]:
        return self.resource, self.key


class Flying(Change, frozen=True, omit_defaults=True):
    """What Kafka was last asked to make of a partition."""

    detour: Change | None = None  # the whole move, if that takes several requests


class Ledger(Struct, frozen=True, omit_defaults=True):
    """What Kafka cannot tell a later run. It is written before each change that it describes."""

    overrides: tuple[Override, ...] = field(default=(), name="loans")  # the key is that of stored format 1
    min_isr: dict[str, int] = {}  # of the topics where it is lowered for now
    flying: tuple[Flying, ...] = ()  # with the order of replicas that Kafka forgets

    def unless_empty(self) -> "Ledger | None":
        """As it is stored: an empty one is removed."""
        return None if self == Ledger() else self


class Progress(Event, frozen=True):
    done: int
    total: int
    moving: int
    held: int
    copied: int
    bytes: int
    elapsed: float
    rate: int | None  # the throttle
    head_start: int = 0  # of `copied`, what was there before the time began to count
