"""`elect`, `broker demote` and `broker reinstate`. None of them copies anything."""

from collections.abc import Collection
from functools import partial

from msgspec import UNSET
from msgspec.structs import replace

from rackwise.control.broker import leaders
from rackwise.control.broker.settings import HEARTBEAT_SECONDS, BrokerSettings, resource_of
from rackwise.control.cordon import with_cordons
from rackwise.control.overrides import own_value
from rackwise.control.roll.homes import HOMES, Homes
from rackwise.model import words
from rackwise.model.admin import CORDONED
from rackwise.model.errors import BadInput, Denied, Refused, Unfinished
from rackwise.model.marks import Orders, marked
from rackwise.model.snapshot import LogDirId, PartitionId, Replicas, Snapshot, require_whole
from rackwise.operations.broker.retire import ALL_DIRS, own_configs
from rackwise.operations.broker.workflow import Agenda, Kind, Known, Step, Workflow, handing_over, marking
from rackwise.operations.session import Session
from rackwise.policy.globs import require_matched, select


def elect(brokers: Collection[int], topics: tuple[str, ...], rate: int) -> Workflow:
    """With no brokers or no topics, it is for all of them."""
    ids = frozenset(brokers)

    def draw_up(session: Session, known: Known) -> Agenda:
        known.require_brokers(ids)
        _require_leaders(session)
        require_matched(select(known.snapshot.table.topics, topics).unmatched, known.snapshot.table.topics)
        found = leaders.elections(known.snapshot, ids, topics)
        return Agenda(known, tuple(handing_over(Kind.ELECT, ids, found, rate)), spared=found.spared)

    return Workflow("elect", ids, draw_up, marks=False)


def demote(brokers: Collection[int], rate: int) -> Workflow:
    ids = frozenset(brokers)

    def draw_up(session: Session, known: Known) -> Agenda:
        known.require_brokers(ids)
        require_whole(known.snapshot, "what a broker leads")
        marks = replace(known.marks, demoted=known.marks.demoted | ids)
        snapshot = marked(known.snapshot, marks)
        if snapshot.table.broker_index.keys() <= snapshot.demoted | snapshot.down:
            raise Refused("That would leave no live broker to lead, so nothing was changed.")
        found = leaders.demotions(snapshot, ids, session.policy())
        orders = leaders.remembered(known.orders, found.moves, snapshot, homes_of_a_roll(session, snapshot))
        steps = (
            [marking(Kind.MARK, ids, marks, orders)] if marks != known.marks or known.unshared or found.moves else []
        )
        steps += handing_over(Kind.DEMOTE, ids, found, rate)
        return Agenda(known, tuple(steps), found.held, found.spared)

    return Workflow("broker demote", ids, draw_up)


def homes_of_a_roll(session: Session, snapshot: Snapshot) -> dict[PartitionId, Replicas]:
    return (session.journal.glance(HOMES, Homes) or Homes()).lists(snapshot)


def reinstate(brokers: Collection[int], rate: int) -> Workflow:
    return Workflow("broker reinstate", frozenset(brokers), partial(_reinstatement, frozenset(brokers), rate))


def restoring(
    orders: Orders, brokers: frozenset[int], snapshot: Snapshot, rate: int
) -> tuple[list[Step], leaders.Reorders]:
    """The steps that give back what a demotion took. The snapshot no longer shows these brokers as demoted."""
    found, kept = leaders.restorations(orders, brokers, snapshot)
    steps = handing_over(Kind.RESTORE, brokers, found, rate)
    return ([*steps, marking(Kind.FORGET, brokers, None, kept)] if steps else []), found


def _reinstatement(brokers: frozenset[int], rate: int, session: Session, known: Known) -> Agenda:
    if why := session.journal.failure:
        raise Unfinished(f"The marks are unknown, so nothing was changed. {why} Try again.")
    before = known.marks
    unmarked = brokers - before.retired - before.demoted - before.rebuilding - before.unregistered
    if unmarked and (why := session.journal.denied):
        raise Denied(f"The marks are unknown, so nothing was changed: {why.rstrip('.')}.")
    known.require_brokers(unmarked)
    returned = brokers.intersection(known.snapshot.broker) - known.snapshot.down
    marks = replace(before.without(brokers), unregistered=before.unregistered - returned)
    configs = own_configs(session, brokers.intersection(known.snapshot.broker))
    if unseen := [b for b in brokers & known.marks.cordons.keys() if resource_of(b) not in configs]:
        raise Refused(
            f"The cordon on {words.named('broker', unseen)} can be lifted only while that is up and its configs can be "
            "read, so nothing was changed. Start it, and try again."
        )
    closed = frozenset(b for b in brokers if own_value(configs.get(resource_of(b), {}), CORDONED) == ALL_DIRS)
    cordoned = closed.intersection({*before.cordons, *before.unregistered})
    theirs = f"The cordon on {words.named('broker', closed - cordoned)} stays: no retirement is known to have set it."
    dirs = {LogDirId(b, each.path) for b in cordoned for each in known.snapshot.broker[b].log_dirs}
    back, found = restoring(known.orders, brokers, with_cordons(marked(known.snapshot, marks), dirs, False), rate)
    steps = []
    if cordoned:
        wanted = {b: {CORDONED: known.marks.cordons.get(b) or None} for b in sorted(cordoned)}
        failure = "The cordon on broker {broker} could not be lifted: {why}."
        begin = partial(BrokerSettings, wanted, failure, required=True, linger=HEARTBEAT_SECONDS)
        steps.append(Step(Kind.UNCORDON, cordoned, begin))
    if marks != known.marks or known.unshared:
        steps.append(marking(Kind.UNMARK, brokers, marks))
    return Agenda(known, (*steps, *back), found.held, notes=(theirs,) if closed - cordoned else ())


def _require_leaders(session: Session) -> None:
    """The simulated cluster would take each preferred leader to be leading."""
    from rackwise.cluster.simulated import SimulatedCluster

    given = session.cluster.given if session.rehearsal and isinstance(session.cluster, SimulatedCluster) else None
    if given and any(partition.leader is UNSET for partition in given.partitions):
        raise BadInput("The files do not say who leads. Add the output of `kafka-topics --describe` as a --snapshot.")
