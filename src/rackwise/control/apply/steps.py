"""Carrying out moves, as an operation.

A move is taken up when its brokers have room in the window. It is then checked against each fresh look, its throttles
are set and read back, and only then is it sent. It is done when its replicas are in sync and its preferred leader
leads. The journal is written before every change, so a run that is killed at any point can be run again. A move
that copies within racks takes a detour of several requests, each of which goes through those phases; see `legs`.

The run ends when nothing is left to do, or when it has been told or forced to stop and what was moving has landed. The
configs that it overrode are put back first, but for those of moves that stay in flight. A min ISR that may not be
written yet is waited for, as long as a move would be.
"""

from collections import Counter, defaultdict
from dataclasses import dataclass
from functools import lru_cache

from msgspec.structs import replace

from rackwise.control import overrides, throttles
from rackwise.control.apply import configs, window
from rackwise.control.apply.flight import Flight, Phase
from rackwise.control.apply.preflight import Work
from rackwise.control.apply.starting import act
from rackwise.control.apply.state import HURRY_SECONDS, POLL_SECONDS, SETTLE_SECONDS, State, Turn, progress, survey_due
from rackwise.control.apply.tracking import follow, heed
from rackwise.control.operation import INTERRUPTED, Ended, Halt, Next
from rackwise.model.action import Look
from rackwise.model.admin import CORDONED, MIN_ISR, Resource, Scope
from rackwise.model.errors import Unreachable
from rackwise.model.moves import Ledger, Limits, Status
from rackwise.model.observation import Observation
from rackwise.model.run import Tally
from rackwise.model.snapshot import Snapshot
from rackwise.safety.min_isr import MinIsrRule

LONGEST_POLL_SECONDS = 5.0
LOOKS_TO_START = 3  # to check a move and throttle it, to send it, and one to spare


@dataclass(frozen=True)
class Moves:
    state: State

    @classmethod
    def begin(
        cls,
        work: Work,
        limits: Limits,
        ledger: Ledger,
        snapshot: Snapshot,
        now: float,
        throttler: throttles.Throttler | None = None,
        no_lowering: str | None = None,
    ) -> "Moves":
        lanes, queue = window.line_up(work.moves, work.urgency)
        flying = {n: move for n, move in enumerate(work.moves) if move.id in work.flying}
        flights = {n: Flight(move, now, Phase.MOVING, cleared=True, started=True) for n, move in flying.items()}
        throttle = limits.throttle
        state = State(
            limits=limits,
            direction=work.direction,
            throttler=throttler or throttles.Throttler(),
            no_lowering=no_lowering,
            lanes=lanes,
            queue=queue,
            status=bytes(Status.ACTIVE if n in flights else Status.QUEUED for n in range(len(work.moves))),
            flights=flights,
            overrides=overrides.tracked(ledger.overrides),
            ledger=ledger,
            min_isr=ledger.min_isr,
            bystanders=work.bystanders,
            lifted_cordons=work.lifted_cordons,
            detours=work.detours,
            ordinary=work.ordinary,
            governor=throttles.Governor(throttle.least, throttles.lagging_replicas(snapshot), now)
            if throttle
            else None,
            look=Look(),
            total_bytes=sum(move.bytes for move in work.moves),
            began=now,
            progress_at=now,
        )
        return cls(replace(state, look=_next_look(state, now)))

    @property
    def look(self) -> Look:
        return self.state.look

    @property
    def changed(self) -> bool:
        return self.state.changed

    @property
    def tally(self) -> Tally:
        made, throttle = progress(self.state, self.state.began), self.state.limits.throttle
        return Tally(done=made.done, total=made.total, copied=made.copied, bytes=made.bytes, throttle=throttle)

    @property
    def complete(self) -> bool:
        status = self.state.status
        return status.count(Status.DONE) + status.count(Status.GONE) == len(status)

    def step(self, seen: Observation) -> "Next[Moves] | Ended[Moves]":
        turn = Turn(self.state, seen)
        heed(turn)
        if seen.snapshot is not None and turn.snapshot is not None and len(seen.signals) < 2:
            follow(turn, turn.snapshot)
            act(turn, turn.snapshot, MinIsrRule(seen.snapshot))
        return _end(turn)


def _next_look(state: State, now: float) -> Look:
    moves, throttle = [flight.move for flight in state.flights.values()], state.limits.throttle
    resources = {resource for resource, _ in state.overrides}
    overridden = {resource.name for resource in resources if resource.kind == "topic"}
    topics = frozenset(overridden.union([move.id.topic for move in moves]))
    resources.update(Resource("topic", topic) for topic in topics - overridden)
    if throttle:
        resources.update(*[throttles.needs(move).resources for move in moves])
        resources.update(state.throttler.also_read)
    resources.update(Resource("broker", str(b)) for b in state.lifted_cordons)
    whole = survey_due(state, now) or state.counting_logs
    keys = (*throttles.THROTTLES, MIN_ISR, CORDONED)
    return Look(Scope(None if whole else topics, quorum=False), _in_order(frozenset(resources)), keys)


@lru_cache(maxsize=1)
def _in_order(resources: frozenset[Resource]) -> tuple[Resource, ...]:
    """Most looks are at the same as the one before."""
    return tuple(sorted(resources))


def _end(turn: Turn) -> Next[Moves] | Ended[Moves]:
    state, seen = turn.state, turn.seen
    if seen.error and turn.now - state.progress_at >= turn.limits.patience:
        turn.stop(Halt(str(seen.error)), leave=True)
    state.status, state.flights = bytes(turn.status), turn.flights
    state.look = _next_look(state, turn.now)
    waiting = Status.QUEUED in turn.status or Status.HELD in turn.status
    if state.leaving or not (turn.flights or (waiting and not state.stopping)):
        state.closing_at = state.closing_at or turn.now
    if state.withheld and not (state.leaving or seen.error):
        state.closing_at = None
    turn.actions.append(progress(state, turn.now))
    if len(seen.signals) > 1 or (state.closing_at is not None and _closed(turn, state.closing_at)):
        return Ended(Moves(state), turn.actions, _halt(Moves(state), seen))
    hurry = turn.hurry or state.closing_at is not None
    return Next(Moves(state), turn.actions, _short_pause(turn) if hurry and not seen.error else _pause(turn))


def _halt(moves: Moves, seen: Observation) -> Halt | None:
    state = moves.state
    if not moves.complete:
        stopping = state.stopping or Halt(state.direction.shortfall)
        mend = " Mend what holds the moves." if Status.HELD in state.status else ""
        halt = Halt(stopping.why + mend, stopping.outcome)
    elif state.withheld:
        topic, why = min(state.withheld.items())
        halt = Halt(f"The min ISR of {topic} could not be put back: {why}.")
    elif state.ledger.overrides and not (state.bystanders and state.direction.leaves_moves_going):
        halt = state.stopping or Halt("Not every config could be put back.")
    else:
        return None
    return INTERRUPTED if seen.signals else halt


def _short_pause(turn: Turn) -> float:
    """A move takes a few looks to start. There is no hurry while its brokers have enough else to spend their quotas on.

    A broker whose senders are shared with others cannot spend its quota, however much it has left to copy. Detours,
    log dirs and reorders are always seen to at once.
    """
    state, rate = turn.state, turn.rate()
    if not rate or turn.min_isr or state.stopping or state.closing_at is not None:
        return HURRY_SECONDS
    backlog: dict[int, int] = defaultdict(int)
    spent: dict[int, float] = defaultdict(float)  # the part of its quota that its senders can fill
    sending = Counter(f.move.source for f in turn.flights.values() if f.phase is Phase.MOVING for _ in f.move.adding)
    starting: list[int] = []
    for flight in turn.flights.values():
        move = flight.move
        takers = [b for b in move.target if b not in move.origin]
        if flight.leg or move.hops or move.log_dirs or not takers:
            return HURRY_SECONDS
        if flight.phase is Phase.MOVING:
            for b in takers:
                backlog[b] += move.size - flight.copied // len(takers)
                spent[b] += 0 if flight.stalled else 1 / sending[move.source]
        elif flight.phase is not Phase.ARRIVED:
            starting += takers
    busy_for = min((backlog[b] if spent[b] > 0.99 else 0 for b in starting), default=0) / rate
    return min(max(busy_for / LOOKS_TO_START, HURRY_SECONDS), POLL_SECONDS)


def _pause(turn: Turn) -> float:
    """Look less often while the throttle lets no move end soon."""
    rate, flights = turn.rate(), turn.flights.values()
    steady = flights and all(flight.phase is Phase.MOVING for flight in flights)
    if not rate or turn.min_isr or turn.watchful or not steady:
        return POLL_SECONDS
    soonest = min(flight.move.bytes + flight.move.head_start - flight.copied for flight in flights) / rate
    return min(max(soonest / 4, POLL_SECONDS), LONGEST_POLL_SECONDS)


def _closed(turn: Turn, since: float) -> bool:
    """Whether every config is as it should be left, or there is no use in waiting for that."""
    if turn.seen.error:
        return not isinstance(turn.seen.error, Unreachable) or turn.now - since >= SETTLE_SECONDS
    left = configs.kept(turn, {}).keys() | {(Resource("topic", topic), MIN_ISR) for topic in turn.state.withheld}
    unconfirmed = [
        slot for slot, each in turn.state.overrides.items() if each.awaited(turn.seen.configs) and slot not in left
    ]
    return not unconfirmed or turn.now - since >= SETTLE_SECONDS
