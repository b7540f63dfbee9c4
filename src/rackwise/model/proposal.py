"""A plan with its reasons: what `rackwise plan` prints."""

from typing import Literal

from msgspec import Struct

from rackwise.model.crossing import Crossing
from rackwise.model.moves import Throttle
from rackwise.model.plan import Plan
from rackwise.model.policy import Severity
from rackwise.model.snapshot import PartitionId

Hold = Literal["moving", "no_source", "cordoned", "down"]  # why a partition cannot be moved
Role = Literal["", "down", "removed", "retired", "cordoned", "demoted", "added", "unused"]  # empty for an ordinary one
DirRole = Literal["", "removed", "failed", "cordoned"]  # empty for an ordinary log dir
MoveReason = Literal["removed log dir", "retired broker", "failed log dir", "factor", "policy", "rack rule", "balance"]


class Figure(Struct, frozen=True):
    """One broker's load by one measure, before a plan and after it."""

    before: int
    after: int
    band: tuple[int, int] | None = None  # where the goal sets one

    @property
    def outside(self) -> int:
        """How far from its band it ends."""
        return 0 if self.band is None else max(0, self.band[0] - self.after, self.after - self.band[1])


class BrokerOutcome(Struct, frozen=True, kw_only=True):
    id: int
    rack: str | None
    role: Role
    replicas: Figure
    leaders: Figure  # preferred leaders
    bytes: Figure | None  # of Kafka's logs
    disk_percent: tuple[float, float] | None  # how full, before and after
    peers: Figure  # the other brokers that it shares a partition with
    traffic_in: Figure | None = None  # bytes a second written to its replicas; None if no rate is known
    traffic_out: Figure | None = None  # bytes a second to consumers and followers, from those it is preferred to lead

    @property
    def figures(self) -> dict[str, Figure]:
        """Those that a goal can even out and that are known, by the name of the measure."""
        named = {
            "replicas": self.replicas,
            "leaders": self.leaders,
            "disk": self.bytes,
            "traffic in": self.traffic_in,
            "traffic out": self.traffic_out,
        }
        return {name: figure for name, figure in named.items() if figure}


class LogDirOutcome(Struct, frozen=True, kw_only=True):
    broker: int
    path: str
    role: DirRole
    replicas: Figure
    bytes: Figure | None  # of its logs; the band is that of its file system, less whatever else ends there
    disk_percent: tuple[float, float] | None  # how full its file system is, before and after
    shares_disk_with: tuple[str, ...] = ()


class Held(Struct, frozen=True):
    """Selected partitions that the plan cannot move."""

    reason: Hold
    count: int
    partitions: tuple[PartitionId, ...]
    brokers: tuple[int, ...]  # those that hold them back


class Unmended(Struct, frozen=True, kw_only=True):
    """Violations of one rule, for one reason, that `check` will still find after the plan."""

    rule: str
    severity: Severity
    reason: str
    remedy: str
    count: int
    topics: tuple[str, ...]  # the first few, where whole topics are at fault
    partitions: tuple[PartitionId, ...]  # the first few, otherwise


class Remainder(Struct, frozen=True):
    """What a budget left for another time."""

    moves: int
    bytes: int
    repairs: int  # partitions that are still not legal
    dir_copies: int = 0  # replicas that are still to leave their log dir; `bytes` counts them too


class Forecast(Struct, frozen=True, kw_only=True):
    """How long `apply` will take to copy, with its default limits."""

    throttle: Throttle
    seconds: float | None  # at the throttle's highest; None if some move may never finish
    bytes_in: int | None  # a second, from producers to the partitions that are copied; None if some rate is unknown
    needed_throttle: int  # at which every move gains on the writes that are known


class Proposal(Struct, frozen=True, kw_only=True):
    plan: Plan
    goal: str
    moves: int
    lower_bound: int  # for any plan that ends as near the goal as this one
    bytes: int | None
    bytes_lower_bound: int | None
    leaders_changed: int
    causes: dict[MoveReason, int]  # how many moves each accounts for
    brokers: tuple[BrokerOutcome, ...]
    held: tuple[Held, ...] = ()
    remainder: Remainder | None = None
    notes: tuple[str, ...] = ()  # whole sentences
    unmended: tuple[Unmended, ...] = ()
    partial: bool = False  # it was made from only part of the cluster
    dir_copies: int = 0  # replicas that are copied to another log dir of their broker; `bytes` counts them too
    dir_bytes: int | None = 0  # their size
    log_dirs: tuple[LogDirOutcome, ...] = ()  # of the brokers that have several
    elections: int = 0  # partitions that the plan lists unchanged, so that `apply` elects their preferred leaders
    cross_rack: Crossing | None = None  # None if there is no move
    forecast: Forecast | None = None  # None if nothing is copied, a size is unknown, or there is no throttle
