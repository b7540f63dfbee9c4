"""What a run of moves knows, and the working copy that one step changes."""

from bisect import bisect_left
from collections.abc import Iterable, Mapping
from operator import attrgetter
from typing import NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from rackwise.control import throttles
from rackwise.control.apply import window
from rackwise.control.apply.direction import Direction
from rackwise.control.apply.flight import Flight, Phase, needed_rate
from rackwise.control.operation import Halt
from rackwise.control.overrides import OverrideState, Slot, Wanted
from rackwise.model.action import Action, Look, Notice
from rackwise.model.admin import Setting
from rackwise.model.move_obstacle import MoveObstacle, NoDetour
from rackwise.model.moves import Ledger, Limits, Move, Progress, Status
from rackwise.model.observation import Observation
from rackwise.model.plan import Change
from rackwise.model.snapshot import PartitionId, Snapshot
from rackwise.safety.room import Place, has_several_dirs

POLL_SECONDS, HURRY_SECONDS = 1.0, 0.2
SURVEY_SECONDS = 15.0  # between looks at the whole cluster, for a throttle range
RETRY_SECONDS = 10.0  # before held moves are tried again
REPEAT_SECONDS = 60.0  # before the same warning is given again
SETTLE_SECONDS = 30.0  # for an election, for configs to be put back, and of quiet after our throttles were deleted
ELECTIONS_A_SECOND = 50
_TOPIC = attrgetter("topic")


class Settled(NamedTuple):
    """What was read and wanted of a config when it was last found to be as it should."""

    settings: Mapping[str, Setting]
    topic_id: str | None
    wanted: Wanted | None
    written_at: float | None


class State(Struct, kw_only=True):
    """A step works on a copy, and replaces a field rather than changing what it holds."""

    limits: Limits
    direction: Direction
    throttler: throttles.Throttler
    no_lowering: str | None = None  # why this run may lower no min ISR
    lanes: window.Lanes
    queue: window.Queue
    status: bytes  # a Status for each move
    reasons: Mapping[int, MoveObstacle | str] = {}  # what holds a move, or why it failed
    flights: Mapping[int, Flight] = {}
    overrides: Mapping[Slot, OverrideState] = {}
    settled: Mapping[Slot, Settled] = {}  # those of them that need no thought while nothing changes
    ledger: Ledger  # as it was last recorded
    min_isr: Mapping[str, int] = {}  # the true one, of each topic for which a read may show ours
    withheld: Mapping[str, str] = {}  # by topic, why its min ISR could not be written on the last look
    bystanders: Mapping[PartitionId, Move] = {}  # as in `Work`, less those that have since been seen to stop
    lifted_cordons: Mapping[int, str] = {}  # as in `Work`
    detours: Mapping[PartitionId, Change] = {}  # those that have begun and not ended, in this run or before it
    ordinary: Mapping[PartitionId, NoDetour] = {}  # as in `Work`, and why each detour was given up
    governor: throttles.Governor | None = None
    look: Look
    counting_logs: bool = False  # a move waits for a look that shows which log dir Kafka would choose
    at_risk: Mapping[Place, float] = {}  # when such a look last showed that it could choose each crowded one
    total_bytes: int
    done: int = 0  # how many are DONE; `status` is too long to count at each step
    copied: int = 0  # by the moves that are done
    changed: bool = False  # some move or config was sent
    begun: bool = False  # we have been free to act
    stopping: Halt | None = None  # why nothing more is started
    leaving: bool = False  # and what is in flight is not waited for
    began: float
    progress_at: float
    closing_at: float | None = None
    retried_at: float = 0.0
    elected_at: float = 0.0
    quiet_until: float = 0.0
    said: Mapping[str, float] = {}  # when each warning was last given


def survey_due(state: State, now: float) -> bool:
    """Whether it is time to adjust a throttle that is a range."""
    throttle, governor = state.limits.throttle, state.governor
    if throttle is None or governor is None or throttle.least == throttle.most:
        return False
    return now - (governor.surveyed_at or 0) >= SURVEY_SECONDS


class Turn:
    def __init__(self, before: State, seen: Observation) -> None:
        self.state, self.seen, self.now = replace(before), seen, seen.now
        self.status, self.flights = bytearray(before.status), dict(before.flights)
        self.min_isr = dict(before.min_isr)
        self.actions: list[Action] = []
        self.cancels: set[int] = set()
        self.whole = before.look.scope is not None and before.look.scope.topics is None
        self.snapshot = seen.snapshot
        if self.snapshot and not self.whole:
            self.snapshot = _narrowed(self.snapshot, [flight.move.id for flight in self.flights.values()])
        self.down = self.snapshot.down if self.snapshot else frozenset()
        self.may_start, self.hurry = seen.permit.may_start, False
        self.watchful = False  # a new replica is about to show, perhaps in the wrong log dir
        self.no_lowering = before.no_lowering or seen.permit.record_trouble

    @property
    def limits(self) -> Limits:
        return self.state.limits

    def rate(self) -> int | None:
        return self.state.governor.rate if self.state.governor else None

    def needed(self) -> int:
        return needed_rate([flight for flight in self.flights.values() if flight.copying])

    def land(self, n: int, status: Status, reason: MoveObstacle | str | None = None) -> None:
        state, self.status[n] = self.state, status
        flight = self.flights.pop(n)
        if reason:
            state.reasons = {**state.reasons, n: reason}
        if status in (Status.DONE, Status.GONE) and flight.move.id in state.detours:
            state.detours = {pid: ends for pid, ends in state.detours.items() if pid != flight.move.id}
        if status >= Status.DONE:
            state.queue = window.finished(state.queue, [state.lanes.moves[n]])
            copied = flight.banked + flight.move.bytes if status == Status.DONE and flight.started else 0
            state.done += status == Status.DONE
            state.copied += copied
            state.total_bytes += copied - state.lanes.moves[n].bytes
            state.progress_at = self.now

    def hold(self, n: int, obstacle: MoveObstacle) -> None:
        self.say(f"Holding {self.flights[n].move.id}: {obstacle}.", key=str(obstacle))
        self.land(n, Status.HELD, obstacle)

    def stop(self, why: Halt, leave: bool = False) -> None:
        self.state.stopping = self.state.stopping or why
        self.state.leaving |= leave

    def say(self, text: str, key: str | None = None, repeat: bool = True) -> None:
        last = self.state.said.get(key or text)
        if last is None or (repeat and self.now - last >= REPEAT_SECONDS):
            self.state.said = {**self.state.said, key or text: self.now}
            self.actions.append(Notice(text))


def _narrowed(snapshot: Snapshot, ours: Iterable[PartitionId]) -> Snapshot:
    """A look with only these partitions, and those that take up room by a copy between log dirs.

    Kafka tells of whole topics, and to index them would cost more than the rest of a step. The others add nothing to
    who is down, since a look lists every broker that they name. It stays whole if it is unsorted, or lacks one of ours.
    """
    rows = snapshot.partitions
    kept = {row.id: row for row in rows if row.future} if has_several_dirs(snapshot) else {}
    for pid in ours:
        n = bisect_left(rows, pid.topic, key=_TOPIC) + pid.partition
        if n >= len(rows) or (rows[n].topic, rows[n].partition) != pid:
            return snapshot
        kept[pid] = rows[n]
    return replace(snapshot, partitions=tuple(kept.values()))


def progress(state: State, now: float) -> Progress:
    in_flight = sent = 0
    for flight in state.flights.values():
        gained = flight.copied - flight.move.head_start
        in_flight += flight.banked + gained if gained > 0 else flight.banked
        sent += flight.phase is not Phase.WAITING
    return Progress(
        done=state.done,
        total=len(state.status),
        moving=sent,
        held=state.status.count(Status.HELD) if Status.HELD in state.status else 0,
        copied=min(state.copied + in_flight, state.total_bytes),
        bytes=state.total_bytes,
        elapsed=now - state.began,
        rate=state.governor.rate if state.governor else None,
    )
