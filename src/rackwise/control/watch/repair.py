"""A repair, as a sequence: charge the budget, then move. A copy that resumes at the moves does not pay again."""

from enum import Enum

from msgspec import Struct

from rackwise.control.apply import Moves
from rackwise.control.apply.preflight import Work
from rackwise.control.sequence import Bookkeeping, Position, Sequence, Stage
from rackwise.control.throttles import MarkingThrottler
from rackwise.control.watch.memory import BUDGET, REPAIR, Budget
from rackwise.model.action import Record
from rackwise.model.moves import Ledger, Limits
from rackwise.model.snapshot import Snapshot

NO_LOWERING = "that is left to `rackwise apply`"


class Deed(Enum):
    """As it is announced, and as a dry run proposes it."""

    REPAIR = "Repairing", "Would repair"
    RESUME = "Resuming", "Would resume"
    CLEAR = "Clearing", "Would clear"


class Repair(Struct, frozen=True, kw_only=True):
    deed: Deed
    what: str  # the rest of the sentence that the deed begins
    key: str  # of the policy that it serves
    work: Work
    ledger: Ledger
    charged: Budget  # once this repair is paid for
    position: Position | None = None  # if it was begun before

    @property
    def announcement(self) -> str:
        return f"{self.deed.value[0]} {self.what}."

    @property
    def proposal(self) -> str:
        return f"{self.deed.value[1]} {self.what}."

    def sequence(self, limits: Limits, snapshot: Snapshot, now: float) -> Sequence:
        def moves(now: float) -> Moves:
            return Moves.begin(self.work, limits, self.ledger, snapshot, now, MarkingThrottler(), NO_LOWERING)

        stages = [Stage("charge", lambda _: Bookkeeping((Record(BUDGET, self.charged),))), Stage("move", moves)]
        return Sequence.of(REPAIR, self.key, stages, self.position, now)
