"""What an operator asks of the planner. Each field is the flag of `rackwise plan` with the same name."""

from enum import StrEnum
from typing import Literal, cast

from msgspec import Struct

from rackwise.model.snapshot import Broker

Balance = Literal[
    "count",
    "topic",
    "storage",
    "traffic",
    "count,storage",
    "count,traffic",
    "storage,traffic",
    "count,storage,traffic",
    "log-dirs",
    "count,log-dirs",
    "log-dirs,storage",
    "log-dirs,traffic",
    "count,log-dirs,storage",
    "count,log-dirs,traffic",
    "log-dirs,storage,traffic",
    "count,log-dirs,storage,traffic",
    "leaders",
    "none",
]


class Goal(StrEnum):
    """One of the things that `--balance` can ask for."""

    COUNT = "count"
    TOPIC = "topic"
    STORAGE = "storage"
    TRAFFIC = "traffic"
    LOG_DIRS = "log-dirs"
    LEADERS = "leaders"  # needs no search of its own: every goal but `none` evens the leaders
    NONE = "none"


def in_usual_order(balance: str) -> str:
    """Several goals may be named in any order. `Balance` has them in alphabetical order, each once."""
    return ",".join(sorted({goal.strip() for goal in balance.split(",")}))


def goals_in(balance: str) -> frozenset[Goal]:
    """The goals that a valid value of `--balance` names."""
    return frozenset(map(Goal, balance.split(",")))


class Request(Struct, frozen=True, kw_only=True):
    balance: Balance | None = None
    tolerance: float = 5  # percent
    brokers: tuple[int, ...] | None = None
    remove: tuple[int, ...] = ()
    replace: tuple[tuple[int, int], ...] = ()  # a broker, and the one that takes its replicas
    remove_log_dirs: tuple[tuple[int | None, str], ...] = ()  # a broker and a path; None is every broker
    demote: tuple[int, ...] = ()
    add_brokers: tuple[Broker, ...] = ()
    topics: tuple[str, ...] = ()
    exclude: tuple[str, ...] = ()
    replication_factor: int | None = None
    ignore_racks: bool = False
    allow_fewer_racks: bool = False
    keep_racks: bool = False
    max_disk: float = 90  # percent
    smallest_first: bool = False
    max_moves: int | None = None
    max_bytes: int | None = None

    @property
    def leaving(self) -> frozenset[int]:
        """The brokers that it names to be emptied."""
        return frozenset(self.remove).union(old for old, _ in self.replace)

    @property
    def only_replaces(self) -> bool:
        """Whether the successors' are the only moves that it asks for."""
        others = self.remove or self.remove_log_dirs or self.replication_factor or self.brokers is not None
        return bool(self.replace) and self.goal == "none" and not others

    @property
    def goal(self) -> Balance:
        """A request to empty brokers or log dirs, or to change the factor, does no more, unless it names a goal."""
        if self.balance:
            return cast(Balance, in_usual_order(self.balance))
        return "none" if self.remove or self.replace or self.remove_log_dirs or self.replication_factor else "count"
