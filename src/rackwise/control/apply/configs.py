"""The throttles, min ISRs and cordons that moves override: which are wanted, which stay, and which go back."""

from collections.abc import Mapping

from rackwise.control import overrides, throttles
from rackwise.control.apply.state import SETTLE_SECONDS, Settled, Turn
from rackwise.control.overrides import MEMORY_SECONDS, OverrideState, Slot, Wanted
from rackwise.model.action import AlterConfigs, AlterStoppedBroker
from rackwise.model.admin import CORDONED, MIN_ISR, Resource
from rackwise.model.moves import Move
from rackwise.model.snapshot import Snapshot
from rackwise.safety import moving
from rackwise.safety.min_isr import MinIsrRule

_CALLED = {MIN_ISR: "min ISR", CORDONED: "change of cordons"}


def reconcile(turn: Turn, snapshot: Snapshot, rule: MinIsrRule) -> tuple[AlterConfigs, list[AlterStoppedBroker]]:
    """What to write on this look. Every write of a min ISR that a run of moves makes is decided here."""
    state, wanted = turn.state, _wanted(turn, snapshot)
    untouched = kept(turn, wanted)
    ids = {topic.name: topic.id for topic in snapshot.topics}
    settled = _still_settled(turn, wanted, ids) if turn.may_start and not untouched else {}
    open_ones = {slot: each for slot, each in state.overrides.items() if slot not in settled and slot not in untouched}
    wanted = {slot: value for slot, value in wanted.items() if slot not in settled}
    lowering = {slot for slot in wanted if slot[1] == MIN_ISR}
    barred = dict.fromkeys(lowering, turn.no_lowering) if turn.no_lowering else {}
    barred |= {
        slot: why for slot in (*open_ones, *wanted) if slot[1] == MIN_ISR and (why := rule.objection(slot[0].name))
    }
    result = overrides.reconcile(open_ones, wanted if turn.may_start else {}, turn.seen, state.look.configs, barred)
    for slot, each in result.states.items() if turn.may_start else ():
        if each.confirmed and slot[0] in turn.seen.configs:
            settled[slot] = Settled(
                turn.seen.configs[slot[0]], ids.get(slot[0].name), wanted.get(slot), each.written_at
            )
    state.overrides, state.settled = {**state.overrides, **result.states}, settled
    for slot in open_ones.keys() - result.states.keys():
        del state.overrides[slot]
    state.withheld = {resource.name: barred[resource, key] for resource, key in result.withheld}
    for slot in result.withheld:
        cannot = "be lowered, so writes to what is moving may fail" if slot in wanted else "be put back yet"
        turn.say(f"The min ISR of {slot[0].name} cannot {cannot}: {barred[slot]}.")
    for resource, values in result.changes.items():
        if MIN_ISR in values and (warning := rule.warning(resource.name)):
            turn.say(warning)
    if result.vanished:
        state.quiet_until = turn.now + SETTLE_SECONDS
        resource, key = result.vanished[0]
        turn.say(
            f"Something undid our {_CALLED.get(key, 'throttle')} on {resource.kind} {resource.name}. "
            "It is put back, and nothing new starts while that goes on. Strimzi's topic operator does this: pause it "
            "for these topics.",
            key="vanished",
        )
    lowers = any(key in result.changes.get(resource, ()) for resource, key in lowering)
    return AlterConfigs(result.changes, needs_record=lowers), result.at_controller


def _still_settled(turn: Turn, wanted: Mapping[Slot, Wanted], ids: Mapping[str, str | None]) -> dict[Slot, Settled]:
    """Those that read the same and are wanted the same. One that is back to its original is forgotten in time."""
    read, now = turn.seen.configs, turn.now
    return {
        slot: was
        for slot, was in turn.state.settled.items()
        if wanted.get(slot) is was.wanted
        and (was.wanted or now - (was.written_at or 0) < MEMORY_SECONDS)
        and ((settings := read.get(slot[0])) is was.settings or settings == was.settings)
        and ids.get(slot[0].name) == was.topic_id
    }


def true_min_isr(turn: Turn, move: Move, snapshot: Snapshot) -> int | None:
    return moving.true_min_isr(snapshot, move.id.topic, turn.min_isr)


def must_lower(turn: Turn, move: Move, snapshot: Snapshot) -> bool:
    return moving.needs_lower_min_isr(move, true_min_isr(turn, move, snapshot))


def lowered(turn: Turn, topic: str) -> bool:
    found = turn.state.overrides.get((Resource("topic", topic), MIN_ISR))
    return found is not None and found.confirmed and found.outstanding


def in_force(turn: Turn, move: Move, snapshot: Snapshot) -> bool:
    """Whether every config that the move needs has been read back."""
    needs = throttles.slots(move) if turn.limits.throttle else []
    if must_lower(turn, move, snapshot):
        needs.append((Resource("topic", move.id.topic), MIN_ISR))
    for b in _in_cordoned_dirs(turn, move):
        needs.append((Resource("broker", str(b)), CORDONED))
        if moving.unusable_log_dir(snapshot, b, move.named_dirs[b]):
            return False
    up = [slot for slot in needs if slot[0].kind == "topic" or int(slot[0].name) not in turn.down]
    return all(slot in turn.state.overrides and turn.state.overrides[slot].confirmed for slot in up)


def kept(turn: Turn, wanted: Mapping[Slot, Wanted]) -> dict[Slot, OverrideState]:
    """The configs that stay as they are: each serves a move that is still in flight, or we may not touch anything."""
    state, snapshot = turn.state, turn.seen.snapshot
    if not state.begun or (not turn.may_start and turn.flights):
        return dict(state.overrides)
    if not (state.bystanders or turn.min_isr):
        return {}
    topics = {partition.topic for partition in state.bystanders}
    few_in_sync = {
        p.topic
        for p in (snapshot.partitions if snapshot and turn.min_isr else ())
        if p.moving and len(p.isr or ()) < turn.min_isr.get(p.topic, 0)
    }

    def serves_a_move(resource: Resource, key: str) -> bool:
        if resource.kind != "topic":
            return bool(topics) and key != CORDONED
        return resource.name in topics or (key == MIN_ISR and resource.name in few_in_sync)

    return {slot: each for slot, each in state.overrides.items() if slot not in wanted and serves_a_move(*slot)}


def _wanted(turn: Turn, snapshot: Snapshot) -> dict[Slot, Wanted]:
    """A config that our moves need is written so that it goes on serving the bystanders too."""
    cleared = [flight for flight in turn.flights.values() if flight.cleared]
    topics = {flight.move.id.topic for flight in cleared if turn.state.bystanders and flight.move.adding}
    beside = [move for move in turn.state.bystanders.values() if move.id.topic in topics]
    wanted: dict[Slot, Wanted] = {}
    if (rate := turn.rate()) is not None:
        moves = [flight.move for flight in cleared if flight.copying]
        wanted = turn.state.throttler.wanted([*moves, *beside], rate, turn.seen.configs)
        if beside:
            needed = {slot for move in moves for slot in throttles.needs(move).slots}
            wanted = {slot: value for slot, value in wanted.items() if slot in needed}
    highest = max([*turn.min_isr.values(), *[topic.min_isr or 0 for topic in snapshot.topics]], default=0)
    few = [move for move in (*[flight.move for flight in cleared], *beside) if len(move.origin) < highest]
    lowering = [move for move in few if must_lower(turn, move, snapshot)]
    for move in sorted(lowering, key=lambda move: -len(move.origin)):
        turn.min_isr[move.id.topic] = true_min_isr(turn, move, snapshot) or 1
        wanted[Resource("topic", move.id.topic), MIN_ISR] = overrides.exactly(str(len(move.origin)))
    lifting = [flight.move for flight in cleared if flight.copying] if turn.state.lifted_cordons else []
    for b in {b for move in lifting for b in _in_cordoned_dirs(turn, move)}:
        wanted[Resource("broker", str(b)), CORDONED] = overrides.exactly(turn.state.lifted_cordons[b])
    return wanted


def _in_cordoned_dirs(turn: Turn, move: Move) -> list[int]:
    """The brokers that can be told to stop their copy only while a cordon is lifted."""
    return [b for b in turn.state.lifted_cordons if b in move.named_dirs and move.id in turn.state.bystanders]
