"""What a roll knows, and the part of it that the journal keeps."""

from collections.abc import Mapping
from enum import StrEnum

from msgspec import UNSET, Struct, UnsetType, field
from msgspec.structs import replace

from rackwise.batching.batches import Batch, Condition
from rackwise.control.apply import Moves
from rackwise.control.apply.state import ELECTIONS_A_SECOND
from rackwise.control.broker.handover import Handover
from rackwise.control.operation import Halt
from rackwise.control.phases import entered
from rackwise.control.roll.homes import Homes
from rackwise.model.action import Event, Look
from rackwise.model.moves import Limits
from rackwise.model.obstacle import Blocked
from rackwise.model.policy import Policy
from rackwise.model.release import Release
from rackwise.model.snapshot import PartitionId, Snapshot
from rackwise.safety.stopping import StopRules

ROLL = "roll"  # the name of the RollRecord in the journal
IDLE_SECONDS = 86_400  # after which a roll in the record may be one that everybody has forgotten


class Phase(StrEnum):
    """How far one node's restart has come. The values are stored in journals."""

    PREPARING = "preparing"  # its marker is being set, and --before is running
    PREPARED = "prepared"
    ASKED = "asked"  # to restart
    PROVED = "proved"  # to have restarted, and now catching up
    CLOSING = "closing"  # leadership is handed back, and --after is running


TRANSITIONS = {
    Phase.PREPARING: {Phase.PREPARED},
    Phase.PREPARED: {Phase.ASKED, Phase.PREPARING},  # back, if it restarted by itself and so lost its marker
    Phase.ASKED: {Phase.PROVED, Phase.PREPARED},  # back, if the request was turned down
    Phase.PROVED: {Phase.CLOSING},
    Phase.CLOSING: {Phase.PROVED},  # a later run gives --after again
}
UNDER_WAY = (Phase.ASKED, Phase.PROVED, Phase.CLOSING)


class RollOptions(Struct, frozen=True, kw_only=True):
    cap: int
    condition: Condition = "disjoint"
    canary: bool = True
    force_nodes: frozenset[int] = frozenset()
    accept_unavailable: tuple[str, ...] = ()
    pause: float = 0
    patience: float = 600  # seconds without progress, after which the roll halts
    expected: Mapping[int, Mapping[str, str | None]] = {}  # the configs that a node must come back with
    relocate: tuple[str, ...] = ()
    limits: Limits = Limits()  # on those moves
    drain_leaders: bool = False
    warm_up: float = 0
    per_second: int = ELECTIONS_A_SECOND
    policy: Policy | None = None
    writes: Mapping[PartitionId, int] = {}  # bytes a second, as they were measured when the run began

    def rules(self, snapshot: Snapshot) -> StopRules:
        """Those that every restart must pass."""
        return StopRules(snapshot, self.force_nodes, self.accept_unavailable)

    def rules_for_batches(self, snapshot: Snapshot, homes: Homes) -> StopRules:
        """A partition that can be relocated holds no batch back. It may lose one replica at a time, like any other."""
        return StopRules(homes.as_if_back(snapshot), self.force_nodes, (*self.accept_unavailable, *self.relocate))


class Marker(Struct, frozen=True):
    """A logger's level, which we change. A restart changes it back, and so does a reload of log4j."""

    logger: str
    level: str
    original: str


class Attempt(Struct, frozen=True, omit_defaults=True):
    node: int
    phase: Phase = field(default=Phase.PREPARING, name="stage")  # the key is that of stored format 1
    identity: str | None = None  # from before the restart
    marker: Marker | None = None
    seen_there: bool = False  # when it was asked, or since; only then can it be seen to go
    seen_gone: bool = False
    lapsed: bool = False  # the command has failed, or has had its time, so it may be given again
    again: bool = False  # it was for a roll that has been started over, and does not count for this one
    unwanted: bool = False  # the same, and this one does not name the node: it is waited for, and never asked again
    proved_ms: int | None = None  # on the quorum leader's clock; a voter is back once it has fetched since
    erased: bool = False  # the marker is lost, and nothing else shows a restart
    led: tuple[PartitionId, ...] = ()  # a few of the partitions that it led when it was asked

    def entering(self, phase: Phase) -> "Attempt":
        return replace(self, phase=entered(TRANSITIONS, self.phase, phase))


class RollRecord(Struct, frozen=True):
    nodes: tuple[int, ...]
    began: float
    done: tuple[int, ...] = ()
    attempts: tuple[Attempt, ...] = ()
    reconfiguring: bool = False
    started_over: bool = False  # what any earlier roll has done does not count for this one
    release: Release | UnsetType = UNSET  # that each node must come back on

    @property
    def under_way(self) -> list[int]:
        """The nodes that have been asked to restart, and are not done."""
        return [attempt.node for attempt in self.attempts if attempt.phase in UNDER_WAY]


class Errand(Struct, frozen=True):
    operation: Moves | Handover
    homeward: bool


class State(Struct, kw_only=True):
    """A step works on a copy, and replaces a field rather than changing what it holds."""

    options: RollOptions
    record: RollRecord
    recorded: RollRecord | None = None
    look: Look
    planned: tuple[Batch, ...] = ()
    asked: Batch = ()  # most recently
    batches: tuple[Batch, ...] = ()  # those that this run restarted
    inherited: frozenset[int] = frozenset()  # asked to restart by an earlier run, or in a request that may be lost
    fresh: bool = False  # the look is the thorough one that a restart needs
    settled: int = 0  # looks in a row at which the whole batch was well
    abandoned: Batch = ()  # prepared, hooks and all, but not restarted
    following: bool = False  # the driver has been told of the inherited nodes
    began: float
    progress_at: float
    least: Mapping[str, int] = {}  # the least work that each wait has had left
    stuck_at: float | None = None
    resume_at: float = 0.0
    halt: Halt | None = None
    said: Mapping[str, float] = {}
    homes: Homes = Homes()
    recorded_homes: Homes = Homes()
    errand: Errand | None = None
    errands: int = 0  # begun since the last restart
    setback: str | None = None  # why the last one fell short
    inherits_moves: bool = False  # an earlier run's may be in flight, or its configs still set
    warm_at: float = 0.0  # before which nothing goes home
    wound_down: bool = False  # the leaders have had their one chance to go back, since a signal
    rearranged: bool = False  # this run has changed some replica list or leader

    @property
    def moves_replicas(self) -> bool:
        return bool(self.options.relocate or self.homes.relocated)


class Restarting(Event, frozen=True):
    nodes: Batch
    batches_left: int


class Restarted(Event, frozen=True):
    nodes: Batch
    done: int
    total: int


class Holding(Event, frozen=True):
    blocked: tuple[Blocked, ...]
