"""A run of a command that changes a cluster, as others see it: whose it is, how far it has come, and how it ended."""

from enum import StrEnum

from msgspec import Struct

from rackwise.model.moves import Throttle

SILENT_SECONDS = 60.0  # a run that has recorded nothing for so long is presumed killed


class Outcome(StrEnum):
    DONE = "done"
    REFUSED = "refused"
    UNFINISHED = "unfinished"
    INTERRUPTED = "interrupted"
    TAKEN_OVER = "taken over"  # it had not ended when a later run took its place


class Claim(Struct, frozen=True):
    """What a run wants to itself."""

    documents: tuple[str, ...] = ()  # the names in the journal that it writes
    exclusive: bool = False  # it is a run of the kind that takes turns, by the lease

    def displaces(self, earlier: "Claim") -> bool:
        """So `cancel` takes over from `apply`, and leaves a roll alone."""
        return (self.exclusive and earlier.exclusive) or not set(self.documents).isdisjoint(earlier.documents)


class Tally(Struct, frozen=True, kw_only=True):
    """How far an operation has come."""

    done: int = 0
    total: int = 0
    unit: str = "partition"
    copied: int = 0
    bytes: int = 0
    throttle: Throttle | None = None


class Run(Struct, frozen=True, kw_only=True):
    """It holds no text of the operator's, so that no command, hook or secret reaches the record."""

    id: str
    command: str
    summary: str
    subject: str | None = None  # what its moves are for, if `rackwise throttle` can change their pace
    claim: Claim
    user: str
    host: str
    pid: int
    began: float
    updated: float
    tally: Tally = Tally()
    speed: int | None = None  # bytes copied a second, lately
    seconds_left: int | None = None
    outcome: Outcome | None = None

    @property
    def who(self) -> str:
        return f"{self.user} on {self.host}"

    def alive(self, now: float) -> bool:
        return self.outcome is None and now - self.updated < SILENT_SECONDS
