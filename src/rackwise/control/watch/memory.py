"""What copies of `watch` share through the journal, and what a copy finds there after a restart."""

from msgspec import Struct

from rackwise.control.sequence import Position
from rackwise.model.moves import Ledger
from rackwise.model.plan import Plan

BUDGET, REPAIR = "budget", "repair"  # the names in the journal of the Budget, and of a repair's Position
HOUR = 3600.0


class Budget(Struct, frozen=True):
    spent: tuple[tuple[float, int], ...] = ()  # when each repair began, and its moves
    plan: Plan | None = None  # of the last, whose moves are paid for

    def in_the_hour(self, now: float) -> tuple[tuple[float, int], ...]:
        return tuple((at, moves) for at, moves in self.spent if now - at < HOUR)


class Recalled(Struct, frozen=True):
    budget: Budget
    ledger: Ledger
    position: Position | None  # of a repair that was cut short
