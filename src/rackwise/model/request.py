"""What an operator asks of the planner. Each field is the flag of `rackwise plan` with the same name."""

from typing import Literal

from msgspec import Struct

from rackwise.model.snapshot import Broker

Balance = Literal["count", "topic", "storage", "count,storage", "leaders", "none"]


class Request(Struct, frozen=True, kw_only=True):
    balance: Balance | None = None
    tolerance: float = 5  # percent
    brokers: tuple[int, ...] | None = None
    remove: tuple[int, ...] = ()
    demote: tuple[int, ...] = ()
    add_brokers: tuple[Broker, ...] = ()
    topics: tuple[str, ...] = ()
    exclude: tuple[str, ...] = ()
    replication_factor: int | None = None
    ignore_racks: bool = False
    allow_fewer_racks: bool = False
    max_disk: float = 90  # percent
    smallest_first: bool = False
    max_moves: int | None = None
    max_bytes: int | None = None

    @property
    def goal(self) -> Balance:
        """A request to retire brokers or change the factor does that and no more, unless it names a goal."""
        return self.balance or ("none" if self.remove or self.replication_factor else "count")
