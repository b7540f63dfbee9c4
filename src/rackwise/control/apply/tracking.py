"""The first half of a step: what has happened since the last."""

from msgspec.structs import replace

from rackwise.control.apply import detours, log_dirs
from rackwise.control.apply.flight import (
    LAG_SECONDS,
    Flight,
    Phase,
    Position,
    copied_elsewhere,
    measured,
    needs_election,
    why_stalled,
)
from rackwise.control.apply.state import SETTLE_SECONDS, Turn, survey_due
from rackwise.control.operation import INTERRUPTED, Halt, lasting_failure, refusal
from rackwise.control.throttles import Governor
from rackwise.model.action import Elect, MoveLogDirs, Notice
from rackwise.model.admin import Cause, Resource
from rackwise.model.errors import Unreachable
from rackwise.model.move_obstacle import NoDetour
from rackwise.model.moves import Move, Status, Throttle
from rackwise.model.observation import Result
from rackwise.model.snapshot import Partition, PartitionId, Snapshot


def heed(turn: Turn) -> None:
    """Signals, the session's permit, a change of pace, failed looks and rejected requests."""
    state, seen = turn.state, turn.seen
    if seen.signals and state.stopping is None:
        turn.stop(INTERRUPTED)
        turn.say("Starting nothing new, and finishing what is moving. Interrupt again to leave at once.")
    state.begun |= turn.may_start
    if halt := refusal(seen):
        turn.stop(halt, leave=seen.permit.at_once)
    if seen.pace and seen.pace.throttle != state.limits.throttle:
        _change_pace(turn, seen.pace.throttle)
    if isinstance(seen.error, Unreachable):
        turn.say(f"{seen.error} Trying again.", key="unreachable")
    if halt := lasting_failure(seen):
        turn.stop(halt, leave=seen.error is not None and not isinstance(seen.error, Unreachable))
    for result in seen.results:
        for part, rejection in result.rejected.items() if not isinstance(result.action, Elect) else ():
            if rejection.final:
                refused(turn, part, rejection.message)
        _note_dirs_taken(turn, result)


def _change_pace(turn: Turn, throttle: Throttle | None) -> None:
    state = turn.state
    state.limits = replace(state.limits, throttle=throttle)
    calm = state.governor.calm if state.governor else None
    state.governor = Governor(throttle.least, calm, turn.now) if throttle else None
    turn.actions.append(Notice(f"`rackwise throttle` has changed the throttle to {throttle or 'none'}."))


def _note_dirs_taken(turn: Turn, result: Result) -> None:
    """A broker that has no such replica yet says so, and remembers the dir."""
    if isinstance(result.action, MoveLogDirs) and not result.error:
        lost = {pid for (pid, _), rejection in result.rejected.items() if rejection.cause is not Cause.MISSING}
        taken = {pid for pid, _ in result.action.dirs} - lost
        turn.flights |= {n: replace(f, dirs_taken=True) for n, f in turn.flights.items() if f.move.id in taken}


def refused(turn: Turn, part: Resource | PartitionId | tuple[PartitionId, int], message: str) -> None:
    if isinstance(part, Resource):
        turn.stop(Halt(f"Kafka refused a config for {part.kind} {part.name}: {message}."))
        return
    pid = part if isinstance(part, PartitionId) else part[0]
    for n in [n for n, flight in turn.flights.items() if flight.move.id == pid]:
        flight = turn.flights[n]
        if flight.leg and isinstance(part, PartitionId) and flight.phase is Phase.MOVING:  # its source was to be pinned
            turn.say(f"{pid} goes on copying from whichever replica leads: {NoDetour('refused', detail=message)}.")
            turn.flights[n] = replace(flight, leg=flight.leg._replace(source=None))
            continue
        if flight.has_legs_to_go and isinstance(part, PartitionId):
            waiting = replace(flight.entering(Phase.WAITING, turn.now), cleared=False)
            turn.flights[n] = detours.given_up(turn, waiting, NoDetour("refused", detail=message))
            continue
        turn.stop(Halt(f"Kafka refused to move {pid}: {message}."))
        if isinstance(part, PartitionId) or not (flight.started and flight.move.copies):
            turn.land(n, Status.FAILED, message)
        else:
            turn.flights[n] = replace(flight, refusal=message)


def follow(turn: Turn, snapshot: Snapshot) -> None:
    stopped, unattended = set(), {}
    for n, flight in list(turn.flights.items()):
        if (partition := _partition_of(flight.move, snapshot)) is None:
            turn.say(f"Topic {flight.move.id.topic} has been deleted, so its moves are dropped.", repeat=False)
            turn.land(n, Status.GONE)
            stopped.add(flight.move.id)
            continue
        if _copies_on(turn, flight, partition):
            _say_if_stalled(turn, _measure(turn, n, flight, partition), partition)
            continue
        move = log_dirs.with_astray(turn, turn.state.direction.aimed(flight.move, partition, turn.down), partition)
        flight, where = detours.located(turn, replace(flight, move=move), partition, snapshot)
        if where not in (Position.TO_CANCEL, Position.COPY_TO_STOP) and not copied_elsewhere(
            move.named_dirs, partition
        ):
            stopped.add(move.id)
        latest = _measure(turn, n, flight, partition)
        if where is Position.ARRIVED and latest.has_legs_to_go:
            turn.flights[n] = detours.arrive(turn, latest, partition, snapshot)
        else:
            advance(turn, n, where, partition)
        if going_on := log_dirs.unattended(turn, turn.flights.get(n, latest), partition):
            unattended[move.id] = going_on
    if unattended or not stopped.isdisjoint(turn.state.bystanders):
        others = {pid: move for pid, move in turn.state.bystanders.items() if pid not in stopped}
        turn.state.bystanders = others | unattended
    if (governor := turn.state.governor) and turn.limits.throttle and turn.whole and survey_due(turn.state, turn.now):
        turn.state.governor = governor.adjusted(turn.limits.throttle, snapshot, turn.needed(), turn.now)
        if turn.state.governor.rate < governor.rate:
            turn.say("Other replicas are falling out of sync, so the throttle is lowered.")


def _copies_on(turn: Turn, flight: Flight, partition: Partition) -> bool:
    """The usual case, with nothing to decide: an ordinary move was seen to be under way, and still is."""
    move, state = flight.move, turn.state
    if flight.phase is not Phase.MOVING or not flight.cleared or flight.doubted_at is not None:
        return False
    if flight.leg or move.log_dirs or partition.future or move.id in state.detours or move.id in state.bystanders:
        return False
    return partition.moving and not move.between_dirs and partition.replicas == move.target + partition.removing


def _measure(turn: Turn, n: int, flight: Flight, partition: Partition) -> Flight:
    turn.flights[n] = latest = measured(flight, partition, turn.now)
    if latest.copied > flight.copied and not latest.stalled:
        turn.state.progress_at = turn.now
    return latest


def _partition_of(move: Move, snapshot: Snapshot) -> Partition | None:
    """None if its topic is gone, even if there is a new one of that name."""
    topic = snapshot.topic.get(move.id.topic)
    return None if move.topic_id and topic and topic.id != move.topic_id else snapshot.partition.get(move.id)


def advance(turn: Turn, n: int, where: Position, partition: Partition) -> None:
    flight = turn.flights[n]
    if where is Position.ARRIVED:
        flight = replace(flight.entering(Phase.ARRIVED, turn.now), cleared=True, doubted_at=None)
        lagging = set(flight.move.adding) - set(partition.isr or ())
        waited = turn.now - flight.since >= SETTLE_SECONDS
        turn.flights[n] = flight
        unsettled = lagging or needs_election(flight.move, partition, turn.down)
        if waited or not unsettled:
            if unsettled:
                turn.say(f"{partition.id} has moved, but is not yet in sync under its preferred leader.")
            turn.land(n, Status.DONE)
    elif where is Position.BETWEEN_DIRS and flight.refusal and not partition.copying:
        turn.land(n, Status.FAILED, flight.refusal)
    elif where is Position.BETWEEN_DIRS and flight.started:
        phase = Phase.MOVING if partition.copying else Phase.SENT
        turn.flights[n] = replace(flight.entering(phase, turn.now), cleared=True, doubted_at=None)
        if not log_dirs.waits_its_turn(turn, flight):
            _say_if_stalled(turn, flight, partition)
    elif where is Position.MOVING:
        turn.flights[n] = replace(flight.entering(Phase.MOVING, turn.now), cleared=True, doubted_at=None)
        _say_if_stalled(turn, flight, partition)
    elif where is not Position.ELSEWHERE and flight.phase in (Phase.WAITING, Phase.SENT):
        if not flight.sent or turn.now - flight.since >= turn.state.direction.seconds_before_resending(flight, where):
            turn.flights[n] = replace(flight.entering(Phase.WAITING, turn.now), cleared=False, doubted_at=None)
            turn.cancels |= {n} if where is Position.TO_CANCEL else set()
    elif flight.doubted_at is None:
        turn.flights[n] = replace(flight, doubted_at=turn.now)
    elif turn.now - flight.doubted_at >= LAG_SECONDS:
        dirs = copied_elsewhere(flight.move.named_dirs, partition)
        place = dirs[0] if dirs else list(partition.target)
        turn.land(n, Status.FAILED, f"it is now {'on its way to' if dirs else 'on'} {place}")
        detours.forget_if_left(turn, partition)
        if turn.state.direction.yields_to_other_tools:
            turn.stop(Halt(f"Something else has moved {partition.id}, to {place}."))


def _say_if_stalled(turn: Turn, flight: Flight, partition: Partition) -> None:
    if flight.stalled and flight.gauge and flight.gauge.at == turn.now:
        why = why_stalled(flight, partition, turn.down, turn.needed(), turn.rate())
        turn.say(f"{partition.id} {why}.", key=why)
