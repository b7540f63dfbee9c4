"""The real operations on the simulated cluster, in a process that can be killed at any point."""

from contextlib import contextmanager

from rackwise.control.roll import ROLL
from rackwise.control.roll.homes import HOMES
from rackwise.journal import Journal
from rackwise.journal.memory import Memory
from rackwise.journal.record import ClusterRecord
from rackwise.journal.store import Provenance
from rackwise.model.action import Record
from rackwise.model.moves import LEDGER, Ledger
from rackwise.model.plan import Change, Plan
from rackwise.operations import apply, cancel, roll
from rackwise.operations.restarts import Restarts
from rackwise.operations.runnable import Runnable
from rackwise.operations.session import Session

MOST_SECONDS = 50_000


class Killed(BaseException):
    pass


class Mortal:
    """A cluster or a store as one process reaches it. Once that is killed, none of its cleaning up gets through."""

    def __init__(self, real, operator):
        self.real, self.operator = real, operator

    def __getattr__(self, name):
        if name in ("append_record", "put", "forget", "create_topic") and not self.operator.dead:
            self.operator.about_to(Record(name, None) if self.operator.shared else None)
        if self.operator.dead and name not in ("clock", "drop_lease"):
            raise Killed
        found, watching = getattr(self.real, name), self.operator.before_request
        if watching and name in ("reassign", "alter_configs", "move_log_dirs"):
            return lambda *request: watching(name, *request) or found(*request)
        return found


def plan_of(moves):
    """From {"orders-0": (origin, target)}, or just the target."""
    changes = []
    for name, move in moves.items():
        topic, _, number = str(name).rpartition("-")
        origin, target = move if isinstance(move[0], tuple) else (None, move)
        changes.append(Change(topic, int(number), target, origin))
    return Plan(version=1, partitions=tuple(changes))


def dirs_plan(moves):
    """From each partition's target, as {broker: log dir}."""
    changes = (Change(*pid, tuple(dirs), log_dirs=tuple(dirs.values())) for pid, dirs in moves.items())
    return Plan(version=1, partitions=tuple(changes))


def every_partition_gets_a_leader(cluster):
    """Once every broker is back."""
    cluster.clock.sleep(3600, until=lambda: not cluster.truth().down)
    cluster.clock.sleep(120)
    now = cluster.truth()
    assert not now.down
    assert [str(p.id) for p in now.partitions if p.leader is None] == [], "no leader, with every broker back"


class Operator:
    """One person, who may run a command several times. With `shared`, the runs use the record in the cluster.

    `before_action` sees each action first, and with `shared` each write to a store too. It may raise Killed.
    """

    def __init__(self, cluster, driver=None, shared=False):
        self.cluster, self.driver, self.shared, self.machine = cluster, driver, shared, Memory()
        self.events, self.signals, self.before_action, self.dead = [], [], None, False
        self.before_request = None  # sees each reassignment, log dir and config that is really sent
        self.missed_the_record = False  # some run has ended without it, or with writes that only its machine has

    @property
    def journal(self):
        """As a new process on this machine would find it."""
        record = ClusterRecord(self.cluster, "test") if self.shared else None
        journal = Journal(self.machine, self.cluster.clock, record)
        journal.read_on()
        return journal

    @property
    def ledger(self):
        return self.journal.read(LEDGER, Ledger) or Ledger()

    @property
    def said(self):
        return " ".join(event.text for event in self.events if hasattr(event, "text"))

    def tell(self, event):
        self.about_to(event)
        self.events.append(event)

    def about_to(self, action):
        assert self.cluster.clock.now() < self.began + MOST_SECONDS, "the run does not end"
        try:
            if self.before_action and action:
                self.before_action(action)
        except Killed:
            self.dead = True
            raise

    @contextmanager
    def session(self):
        cluster, self.began = Mortal(self.cluster, self), self.cluster.clock.now()
        record = ClusterRecord(cluster, "test") if self.shared else None
        journal = Journal(Mortal(self.machine, self), self.cluster.clock, record)
        try:
            yield Session(cluster, journal, signals=self.signals, before_action=self.about_to)
        finally:
            unshared = (self.machine.get(name) for name in (LEDGER, ROLL, HOMES))
            self.missed_the_record |= any(each and each.provenance is not Provenance.RECORD for each in unshared)
            self.missed_the_record |= journal.failure is not None
            self.dead = False
            self.signals.clear()

    def run(self, begin, driver=None, **more):
        """An operation that no command has checked beforehand."""
        with self.session() as session:
            return session.run(Runnable(command="test", summary="", begin=begin, driver=driver, **more), self.tell)

    def apply(self, plan, rollback=False, **limits):
        with self.session() as session:
            return apply.prepare(session, plan, limits, rollback).run(self.tell)

    def cancel(self, **flags):
        with self.session() as session:
            return cancel.prepare(session, **flags).run(self.tell)

    def roll(self, choice=roll.Earlier.ADOPT, cap=99, canary=True, **flags):
        restarts = Restarts(max_batch=lambda _: cap, no_canary=not canary, **flags)
        with self.session() as session:
            return roll.prepare(session, restarts, choice).run(self.driver, self.tell)
