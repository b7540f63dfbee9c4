"""`broker retire` and `broker replace`: mark, cordon, drain, clear, and if asked unregister."""

from collections.abc import Collection, Mapping
from functools import partial

from msgspec.structs import replace

from rackwise.control.apply.preflight import Work
from rackwise.control.broker.drain import Drain, Emptying
from rackwise.control.broker.leaders import partitions_on
from rackwise.control.broker.settings import BrokerSettings, resource_of
from rackwise.control.broker.unregister import Unregistering, why_not_stopped
from rackwise.control.overrides import own_value
from rackwise.control.throttles import DISK_RATE, FOLLOWER_RATE, LEADER_RATE
from rackwise.model import words
from rackwise.model.admin import CORDONED, Configs
from rackwise.model.errors import BadInput, Denied, Refused, Unsupported
from rackwise.model.marks import marked
from rackwise.model.moves import Limits
from rackwise.model.request import Request
from rackwise.model.snapshot import PartitionId, require_whole
from rackwise.operations.broker.workflow import Agenda, Kind, Known, Step, Workflow, marking
from rackwise.operations.loop import NO_LOWERING
from rackwise.operations.moves import require_min_isr
from rackwise.operations.session import Session

ALL_DIRS = "*"  # unlike a list of paths, it stays valid whichever log dirs the broker next starts with
RATES = (LEADER_RATE, FOLLOWER_RATE, DISK_RATE)


def retire(brokers: Collection[int], request: Request, limits: Limits, unregister: bool) -> Workflow:
    """`request` holds the flags that the plans are to follow."""
    ids = frozenset(brokers)
    draw_up = partial(_agenda, ids, replace(request, remove=tuple(sorted(ids))), limits, unregister)
    return Workflow("broker retire", ids, draw_up, limits, empties=True, unregisters=unregister)


def replace_broker(old: int, new: int, request: Request, limits: Limits, unregister: bool) -> Workflow:
    if old == new:
        raise BadInput(f"Broker {old} cannot replace itself. For empty disks under its id, use `broker rebuild {old}`.")
    ids = frozenset([old])
    draw_up = partial(_agenda, ids, replace(request, replace=((old, new),)), limits, unregister)
    return Workflow("broker replace", ids, draw_up, limits, successor=new, empties=True, unregisters=unregister)


def own_configs(session: Session, brokers: Collection[int]) -> Configs:
    """Their cordons and throttles, as far as they are up and we may read them."""
    try:
        return session.cluster.configs(list(map(resource_of, brokers)), (CORDONED, *RATES))
    except (Denied, Unsupported):
        return {}


def _agenda(
    brokers: frozenset[int], request: Request, limits: Limits, unregister: bool, session: Session, known: Known
) -> Agenda:
    require_whole(known.snapshot, "what a broker holds")
    known.require_brokers(frozenset(new for _, new in request.replace))
    if unregister and (running := why_not_stopped(known.snapshot, brokers)):
        raise Refused(f"{running} Nothing was changed. Retire it without --unregister, stop it, and then add the flag.")
    present = brokers.intersection(known.snapshot.table.broker_index)
    configs = own_configs(session, present)
    cordons, notes = _to_cordon(present, configs, known)
    marks = replace(
        known.marks,
        retired=known.marks.retired | present,
        unregistered=known.marks.unregistered - present,
        cordons=known.marks.cordons | cordons,
    )
    steps = [marking(Kind.MARK, present, marks)] if marks != known.marks or (present and known.unshared) else []
    if cordons:
        wanted = {b: {CORDONED: ALL_DIRS} for b in cordons}
        failure = "Going on without a cordon on broker {broker}: {why}."
        steps.append(Step(Kind.CORDON, frozenset(cordons), partial(BrokerSettings, wanted, failure)))
    work: Work | None = None
    held: Mapping[PartitionId, str] = {}
    if present:
        snapshot = marked(known.snapshot, marks)
        emptying = Emptying(present, replace(request, max_disk=limits.max_disk), session.policy(), limits)
        no_lowering = NO_LOWERING if session.journal.trouble and not known.ledger.min_isr else None
        first, holding = emptying.round(snapshot, known.ledger, no_lowering), partitions_on(snapshot, present)
        require_min_isr(session, snapshot, {partition.topic for partition in holding})
        work, held = first.work, first.held
        if holding and not first.due:
            return Agenda(known, (), held, work=work)
        if steps or first.due:
            steps.append(Step(Kind.DRAIN, present, partial(Drain, emptying)))
    leaving = frozenset(b for b in brokers if unregister and (b in present or b not in marks.unregistered))
    steps += _clearing(brokers, leaving, configs, known, drains=bool(work and work.moves))
    if leaving:
        gone = replace(marks.without(leaving), unregistered=marks.unregistered | leaving)
        steps += [Step(Kind.UNREGISTER, leaving, partial(Unregistering, leaving)), marking(Kind.UNMARK, leaving, gone)]
    return Agenda(known, tuple(steps), held, work=work, notes=notes if steps and not unregister else ())


def _to_cordon(brokers: frozenset[int], configs: Configs, known: Known) -> tuple[dict[int, str], tuple[str, ...]]:
    """Those to cordon, each with the cordons that it has now; and sentences on those that cannot be."""
    cordons: dict[int, str] = {}
    reasons: dict[str, list[int]] = {}
    for b in sorted(brokers):
        settings = configs.get(resource_of(b))
        if settings is None:
            if b not in known.marks.cordons:
                reasons.setdefault(
                    "it is down" if b in known.snapshot.down else "its configs cannot be read", []
                ).append(b)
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
        "The throttles or the cordon of broker {broker} stay: {why}. If that id is used again, run `rackwise broker "
        "reinstate {broker}` and `rackwise cancel --throttles` once it is up."
    )
    begin = partial(BrokerSettings, wanted, failure, quiet=leaving - ours - known.marks.cordons.keys())
    return [Step(Kind.CLEAR, frozenset(wanted), begin)] if wanted else []
