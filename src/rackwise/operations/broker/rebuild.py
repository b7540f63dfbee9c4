"""`broker rebuild`: mark, throttle, demote, wait until it is whole, and then undo all three."""

from functools import partial

from msgspec.structs import replace

from rackwise.control.apply.preflight import still_flying
from rackwise.control.apply.state import ELECTIONS_A_SECOND
from rackwise.control.broker import leaders
from rackwise.control.broker.backlog import backlog, unlisted
from rackwise.control.broker.catch_up import CatchUp, ThrottledHandover
from rackwise.control.broker.handover import Handover
from rackwise.control.broker.settings import resource_of
from rackwise.control.overrides import restorable
from rackwise.control.throttles import THROTTLES
from rackwise.model import words
from rackwise.model.errors import BadInput, Denied, Refused, Unsupported
from rackwise.model.marks import marked
from rackwise.model.moves import Limits
from rackwise.model.snapshot import require_whole
from rackwise.operations.broker.leadership import homes_of_a_roll, restoring
from rackwise.operations.broker.workflow import Agenda, Kind, Known, Step, Workflow, marking
from rackwise.operations.moves import require_min_isr
from rackwise.operations.session import Session

LAG_TIME, USUAL_LAG_MS = "replica.lag.time.max.ms", 30_000


def rebuild(broker: int, limits: Limits) -> Workflow:
    """Of the limits, it has only a throttle and a patience."""
    if limits.throttle and limits.throttle.least != limits.throttle.most:
        raise BadInput("A rebuild takes one rate as its throttle, not a range. `rackwise throttle` changes it later.")
    return Workflow("broker rebuild", frozenset([broker]), partial(_agenda, broker), limits)


def _agenda(broker: int, session: Session, known: Known) -> Agenda:
    ids, snapshot, orders, limits = frozenset([broker]), known.snapshot, known.orders, known.limits
    known.require_brokers(ids)
    require_whole(snapshot, "what a broker holds")
    held_there, found = leaders.partitions_on(snapshot, ids), backlog(snapshot, broker)
    require_min_isr(session, snapshot, {partition.topic for partition in held_there})
    away, begun = broker in snapshot.down, broker in known.marks.rebuilding
    waits, unfinished = found.worth_waiting(away), known.marks.rebuilding - ids
    flying = still_flying(known.ledger, snapshot)
    left_set = any(each.key in THROTTLES for each in restorable(known.ledger.overrides, snapshot))
    restores = left_set and not flying and (begun or not unfinished)
    if waits and flying:
        raise Refused(
            f"An earlier run is still moving {words.some([each.id for each in flying])}, with throttles of its own. "
            "Run it again to finish it, or `rackwise cancel`."
        )
    if found.stuck and not (waits or restores):
        return Agenda(known, (), found.stuck, backlog=found)
    topics = frozenset(partition.topic for partition in held_there)
    peers = frozenset(b for partition in held_there for b in partition.replicas)
    catch_up = partial(CatchUp, broker, limits.throttle, limits.patience, topics, peers, _lag_seconds(session, peers))
    steps, spared = [], {}
    if waits:
        marks = replace(known.marks, rebuilding=known.marks.rebuilding | ids)
        demoted = marked(snapshot, marks)
        demotions = leaders.demotions(demoted, ids, session.policy())
        orders = leaders.remembered(orders, demotions.moves, demoted, homes_of_a_roll(session, snapshot))
        spared = {**demotions.held, **demotions.spared}
        steps.append(marking(Kind.MARK, ids, marks, orders))
        throttling = partial(catch_up, until_throttled=True)
        if limits.throttle and found.throttled:
            steps.append(Step(Kind.THROTTLE, ids, throttling))

        def demote(now: float) -> ThrottledHandover:
            return ThrottledHandover(Handover(demotions.moves, now, required=False), throttling(now))

        if demotions.moves:
            steps.append(Step(Kind.DEMOTE, ids, demote, demotions.moves))
    if waits or restores:
        steps.append(Step(Kind.CATCH_UP, ids, catch_up))
    marks = replace(known.marks, rebuilding=known.marks.rebuilding - ids)
    if waits or begun:
        steps.append(marking(Kind.UNMARK, ids, marks))
    back, restored = restoring(orders, ids, marked(snapshot, marks), ELECTIONS_A_SECOND)
    notes = _loss_warning(broker, known) if away else ()
    for topic, count in unlisted(found, broker).items() if limits.throttle else ():
        notes += (
            f"Not throttled at first, as Kafka's list has no room: {words.count(count, 'partition')} of {topic}.",
        )
    on_start = partial(_rehearse_the_return, session, broker)
    return Agenda(known, (*steps, *back), restored.held, spared, backlog=found, notes=notes, on_start=on_start)


def _lag_seconds(session: Session, brokers: frozenset[int]) -> float:
    try:
        configs = session.cluster.configs(list(map(resource_of, brokers)), [LAG_TIME])
    except (Denied, Unsupported):
        configs = {}
    values = [int(setting.value) for settings in configs.values() for setting in settings.values() if setting.value]
    return max(values, default=USUAL_LAG_MS) / 1000


def _loss_warning(broker: int, known: Known) -> tuple[str, ...]:
    alone = [p.id for p in leaders.partitions_on(known.snapshot, [broker]) if not known.snapshot.live_isr(p)]
    sentence = (
        f"No other broker has {words.some(alone)} in sync. If broker {broker} starts with empty disks, Kafka may make "
        "it their leader, and their records are then lost on every replica."
    )
    return (sentence,) if alone else ()


def _rehearse_the_return(session: Session, broker: int) -> None:
    """Nobody is there to start a simulated broker, and one that a snapshot shows as behind does not fetch by itself."""
    from rackwise.cluster.simulated import SimulatedCluster

    if session.rehearsal and isinstance(session.cluster, SimulatedCluster):
        nodes = session.cluster.nodes
        if nodes.phase(broker) == "down":
            nodes.wipe(broker)
            nodes.start(broker)
        nodes.heal(broker)
