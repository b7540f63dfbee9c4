"""`broker retire` and `broker replace`: mark, cordon, drain, clear, and if asked unregister.

Kafka refuses even a reorder that names a cordoned broker. So where copies are to stay in their racks, the cordon
follows the drain, and a second drain sweeps up whatever Kafka has placed there before it took hold.
"""

from collections.abc import Collection, Mapping
from functools import partial

from msgspec.structs import replace

from rackwise.control.apply.preflight import Work
from rackwise.control.apply.state import ELECTIONS_A_SECOND
from rackwise.control.broker.drain import Drain, Emptying
from rackwise.control.broker.leaders import Reorders, partitions_on
from rackwise.control.broker.settings import HEARTBEAT_SECONDS, BrokerSettings, resource_of
from rackwise.control.broker.unregister import Unregistering, why_not_stopped
from rackwise.control.overrides import own_value
from rackwise.control.throttles import DISK_RATE, FOLLOWER_RATE, LEADER_RATE
from rackwise.model import words
from rackwise.model.admin import CORDONED, Configs, Scope
from rackwise.model.errors import BadInput, Denied, Refused, Unfinished, Unsupported
from rackwise.model.marks import Orders, marked
from rackwise.model.moves import Limits, Move
from rackwise.model.request import Request
from rackwise.model.snapshot import PartitionId, Snapshot, require_whole
from rackwise.operations.broker.workflow import Agenda, Kind, Known, Step, Workflow, handing_over, marking
from rackwise.operations.loop import NO_LOWERING
from rackwise.operations.moves import require_min_isr
from rackwise.operations.session import Session

ALL_DIRS = "*"  # unlike a list of paths, it stays valid whichever log dirs the broker next starts with
RATES = (LEADER_RATE, FOLLOWER_RATE, DISK_RATE)


def retire(brokers: Collection[int], request: Request, limits: Limits, unregister: bool) -> Workflow:
    """`request` holds the flags that the plans are to follow."""
    ids = frozenset(brokers)
    draw_up = partial(_agenda, ids, replace(request, remove=tuple(sorted(ids))), unregister)
    return Workflow("broker retire", ids, draw_up, limits, empties=True, unregisters=unregister)


def replace_broker(old: int, new: int, request: Request, limits: Limits, unregister: bool) -> Workflow:
    if old == new:
        raise BadInput(f"Broker {old} cannot replace itself. For empty disks under its id, use `broker rebuild {old}`.")
    ids = frozenset([old])
    draw_up = partial(_agenda, ids, replace(request, replace=((old, new),)), unregister)
    return Workflow("broker replace", ids, draw_up, limits, successor=new, empties=True, unregisters=unregister)


def own_configs(session: Session, brokers: Collection[int]) -> Configs:
    """Their cordons and throttles, as far as they are up and we may read them."""
    try:
        return session.cluster.configs(list(map(resource_of, brokers)), (CORDONED, *RATES))
    except (Denied, Unsupported):
        return {}


def _agenda(brokers: frozenset[int], request: Request, unregister: bool, session: Session, known: Known) -> Agenda:
    require_whole(known.snapshot, "what a broker holds")
    known.require_brokers(frozenset(new for _, new in request.replace))
    present = brokers.intersection(known.snapshot.table.broker_index)
    unlisted = brokers - present - known.marks.unregistered
    _require_brokers(session, known, unlisted, replaced=bool(request.replace))
    if unregister:
        _require_stopped(session, known, brokers)
    configs = own_configs(session, present)
    cordons, notes = _to_cordon(present, configs, known)
    marks = replace(
        known.marks,
        retired=known.marks.retired | present | unlisted,
        unregistered=known.marks.unregistered - present,
        cordons=known.marks.cordons | cordons,
    )
    steps = [marking(Kind.MARK, present | unlisted, marks)] if marks != known.marks or known.unshared else []
    if unlisted and not unregister:
        absent = words.named("broker", unlisted)
        notes += (f"The cluster does not list {absent}. Before Kafka 4, that is so of any stopped, empty broker.",)
    work: Work | None = None
    held: Mapping[PartitionId, str] = {}
    snapshot = marked(known.snapshot, marks)
    if present:
        asked = replace(request, max_disk=known.limits.max_disk)
        emptying = Emptying(present, asked, session.policy(), known.limits, known.clients)
        no_lowering = NO_LOWERING if session.journal.trouble and not known.ledger.min_isr else None
        first, holding = emptying.round(snapshot, known.ledger, no_lowering), partitions_on(snapshot, present)
        require_min_isr(session, snapshot, {partition.topic for partition in holding})
        work, held = first.work, first.held
        if holding and not first.due:
            return Agenda(known, (), held, work=work)
        if steps or cordons or first.due:
            steps += _draining(emptying, frozenset(cordons), cordon_last=any(move.hops for move in work.moves))
    steps += _inherited_orders(request, snapshot, known.orders)
    leaving = present | unlisted if unregister else frozenset()
    steps += _clearing(brokers, leaving, configs, known, drains=bool(work and work.moves))
    if leaving:
        gone = replace(marks.without(leaving), unregistered=marks.unregistered | leaving)
        steps += [Step(Kind.UNREGISTER, leaving, partial(Unregistering, leaving)), marking(Kind.UNMARK, leaving, gone)]
    return Agenda(known, tuple(steps), held, work=work, notes=notes if steps and not unregister else ())


def _draining(emptying: Emptying, to_cordon: frozenset[int], cordon_last: bool) -> list[Step]:
    drain = partial(Drain, emptying)
    if not to_cordon:
        return [Step(Kind.DRAIN, emptying.brokers, drain)]
    failure = "Going on without a cordon on broker {broker}: {why}."
    cordon = partial(BrokerSettings, {b: {CORDONED: ALL_DIRS} for b in sorted(to_cordon)}, failure)
    if not cordon_last:
        return [Step(Kind.CORDON, to_cordon, cordon), Step(Kind.DRAIN, emptying.brokers, drain)]
    return [
        Step(Kind.DRAIN, emptying.brokers, partial(drain, last=False)),
        Step(Kind.CORDON, to_cordon, partial(cordon, linger=HEARTBEAT_SECONDS)),
        Step(Kind.SWEEP, emptying.brokers, drain),
    ]


def _require_brokers(session: Session, known: Known, unlisted: frozenset[int], replaced: bool) -> None:
    """An id that the cluster does not list may be a broker that is stopped and empty, or a slip of the hand."""
    if replaced and unlisted - known.marks.retired and session.journal.failure:
        absent = words.named("broker", unlisted)
        raise Unfinished(f"Only the record can tell whether {absent} is replaced already. {session.journal.failure}")
    if replaced:
        known.require_brokers(unlisted - known.marks.retired)
    quorum = session.cluster.snapshot(Scope(frozenset(), sizes=False)).quorum if unlisted else None
    if quorum and (voters := unlisted.intersection(voter.id for voter in quorum.voters) - known.marks.retired):
        raise BadInput(
            f"Only a broker can be retired, and the cluster has {words.named('node', voters)} as a controller."
        )


def _require_stopped(session: Session, known: Known, brokers: frozenset[int]) -> None:
    why = why_not_stopped(known.snapshot, brokers, frozenset())
    if why := why or why_not_stopped(known.snapshot, brokers, session.cluster.fetching(brokers)):
        raise Refused(f"{why} Nothing was changed. Retire it without --unregister, stop it, and then add the flag.")


def _inherited_orders(request: Request, snapshot: Snapshot, orders: Orders) -> list[Step]:
    """The successor of a demoted broker ends in the places that this had before its demotion."""
    successor = dict(request.replace)
    moves, kept = [], []
    for change in orders.partitions:
        order = tuple(successor.get(b, b) for b in change.replicas)
        if order != change.replicas and order[0] not in snapshot.demoted:
            moves.append(Move(change.id, order, order))
        else:
            kept.append(replace(change, replicas=order))
    if (after := Orders(tuple(kept))) == orders:
        return []
    new = frozenset(successor.values())
    restore = handing_over(Kind.RESTORE, new, Reorders(tuple(moves)), ELECTIONS_A_SECOND)
    return [*restore, marking(Kind.FORGET, new, None, after)]


def _to_cordon(brokers: frozenset[int], configs: Configs, known: Known) -> tuple[dict[int, str], tuple[str, ...]]:
    """Those to cordon, each with the cordons that it has now; and sentences on those that cannot be."""
    cordons: dict[int, str] = {}
    reasons: dict[str, list[int]] = {}
    for b in sorted(brokers):
        settings = configs.get(resource_of(b))
        if settings is None:
            if b not in known.marks.cordons:
                why = "it is down" if b in known.snapshot.down else "its configs cannot be read"
                reasons.setdefault(why, []).append(b)
        elif CORDONED not in settings or settings[CORDONED].sensitive:
            reasons.setdefault("that needs Kafka 4.3", []).append(b)
        elif (own := own_value(settings, CORDONED)) != ALL_DIRS:
            cordons[b] = own or ""
    risk = "While it runs, Kafka and other tools can still put new partitions there"
    return cordons, tuple(f"No cordon on {words.named('broker', ids)}: {why}. {risk}." for why, ids in reasons.items())


def _clearing(
    brokers: frozenset[int], leaving: frozenset[int], configs: Configs, known: Known, drains: bool
) -> list[Step]:
    """Kafka keeps an unregistered broker's configs for the next with its id, and then takes no change to them."""
    ours = {int(each.resource.name) for each in known.ledger.overrides if each.resource.kind == "broker"}
    wanted: dict[int, dict[str, str | None]] = {}
    for b in sorted(brokers):
        settings = configs.get(resource_of(b))
        if b in leaving:
            wanted[b] = dict.fromkeys((*RATES, CORDONED))
        elif b in ours or (settings is not None and (drains or any(own_value(settings, key) for key in RATES))):
            wanted[b] = dict.fromkeys(RATES)
    failure = (
        "Any throttle or cordon of broker {broker} stays: {why}. If that id is used again, run `rackwise broker "
        "reinstate {broker}` and `rackwise cancel --throttles` once it is up."
    )
    begin = partial(BrokerSettings, wanted, failure, stopped=leaving)
    return [Step(Kind.CLEAR, frozenset(wanted), begin)] if wanted else []
