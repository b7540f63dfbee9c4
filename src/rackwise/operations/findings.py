"""What else is going on in a cluster: other runs, and moves and throttles that no record explains."""

from dataclasses import dataclass, field, replace

from rackwise.control import throttles
from rackwise.control.cordon import stale_cordons
from rackwise.control.overrides import own_value
from rackwise.control.roll.homes import Homes
from rackwise.model.admin import CORDONED, EVERY_BROKER, MIN_ISR, Configs, Resource
from rackwise.model.errors import Denied, Unsupported
from rackwise.model.moves import LEDGER, Ledger, Override
from rackwise.model.record import RECORD_TOPIC
from rackwise.model.run import Run
from rackwise.model.snapshot import LogDirId, PartitionId, Snapshot
from rackwise.operations.marks import displaced_by_a_roll, glance_at_marks
from rackwise.operations.run_log import recorded_runs
from rackwise.operations.session import Session


@dataclass(frozen=True)
class Findings:
    running: tuple[Run, ...] = ()
    moves: tuple[PartitionId, ...] = ()
    throttles: tuple[Override, ...] = ()  # each with the value that clearing it would leave
    marked: bool = False  # some of those bear the marks of `watch`
    configs: Configs = field(default_factory=dict)  # every throttle, min ISR and cordon
    unreadable: str | None = None  # why those are unknown
    in_flight: bool = False  # some move is, or some copy between log dirs
    local_only: bool = False  # the record was not read, so it may explain more
    stale_cordons: tuple[LogDirId, ...] = ()
    rebuilding: frozenset[int] = frozenset()  # brokers whose rebuild is not finished
    retiring: frozenset[int] = frozenset()  # and those that are retired, and not yet empty
    displaced: Homes = field(default_factory=Homes)  # what a roll has yet to put back

    @property
    def exclusive_runs(self) -> list[Run]:
        return [run for run in self.running if run.claim.exclusive]

    @property
    def busy(self) -> bool:
        return self.in_flight or any(LEDGER in run.claim.documents for run in self.running)

    @property
    def default_rates(self) -> dict[str, int]:
        return throttles.default_rates(self.configs)


def findings(session: Session, snapshot: Snapshot, ledger: Ledger) -> Findings:
    ours, flying = {change.id: change.replicas for change in ledger.flying}, snapshot.in_flight
    moves = tuple(sorted(pid for pid, p in flying.items() if ours.get(pid) != p.target and pid.topic != RECORD_TOPIC))
    now = session.cluster.clock.now()
    running = tuple(run for run in recorded_runs(session.journal) if run.alive(now))
    marks, table = glance_at_marks(session.journal)[0], snapshot.table
    retiring = frozenset(
        b for b in marks.retired & table.broker_index.keys() if table.broker_index[b] in table.replicas
    )
    displaced = displaced_by_a_roll(session.journal, snapshot)
    so_far = Findings(running, moves, rebuilding=marks.rebuilding, retiring=retiring, displaced=displaced)
    topics = [Resource("topic", name) for name in snapshot.topic if name != RECORD_TOPIC]
    resources = [Resource("broker", str(b)) for b in snapshot.broker] + topics
    try:
        configs = session.cluster.configs([EVERY_BROKER, *resources], (*throttles.THROTTLES, MIN_ISR, CORDONED))
    except (Denied, Unsupported) as error:  # a run with no throttle needs no right to read them
        return replace(so_far, unreadable=str(error))
    explained = {override.slot for override in ledger.overrides}
    marked = {each.slot: each for each in throttles.marked(configs) if each.slot not in explained}
    found = tuple(
        marked.get((resource, key)) or Override(resource, key, None, (value,))
        for resource in resources
        for key in throttles.THROTTLES
        if (value := own_value(configs.get(resource, {}), key)) and (resource, key) not in explained
    )
    local_only = bool(session.journal.failure or session.journal.denied or session.local_by_choice)
    stale = tuple(stale_cordons(snapshot, configs))
    return replace(
        so_far,
        throttles=found,
        marked=bool(marked),
        configs=configs,
        in_flight=bool(flying),
        local_only=local_only,
        stale_cordons=stale,
    )
