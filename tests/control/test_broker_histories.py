"""Seeded histories of the broker workflows. Each kill is followed by another machine, which runs the same command."""

import signal
from itertools import product
from random import Random

import pytest
from msgspec.structs import replace

from rackwise.cluster.simulated import Faults, Physics, SimulatedCluster
from rackwise.cluster.simulated.copied import copied
from rackwise.cluster.simulated.rebalancing import rebalance_leaders
from rackwise.control.throttles import FOLLOWER_LIST, FOLLOWER_RATE, LEADER_LIST, LEADER_RATE
from rackwise.journal.memory import Memory
from rackwise.model.action import Record, Unregister
from rackwise.model.admin import CORDONED, Resource
from rackwise.model.errors import Refused, Unfinished
from rackwise.model.marks import MARKS, ORDERS, Marks, Orders
from rackwise.model.moves import Ledger, Limits, Throttle
from rackwise.model.record import RECORD_TOPIC
from rackwise.model.request import Request
from rackwise.model.snapshot import Quorum, Voter
from rackwise.operations.broker import leadership, rebuild, retire
from rackwise.operations.broker.workflow import prepare
from rackwise.planner.proposal import propose
from tests.support.clusters import snapshot
from tests.support.runs import Killed, Operator
from tests.support.seeds import batches
from tests.support.simulating import overrides

RACKS = ((1, 4), (2, 5), (3, 6))
SPARE = 7  # an empty broker in the rack of broker 1
THEIRS = {Resource("broker", "2"): {LEADER_RATE: "123456789"}, Resource("topic", "a"): {LEADER_LIST: "7:1"}}
QUORUM = Quorum(101, 2000, tuple(Voter(n, 10**6) for n in (101, 102, 103)))
RATE = 2 * 10**7


@pytest.fixture(autouse=True)
def plans_are_remembered(monkeypatch):
    """Planning is pure, and would be most of a history's time: each run plans the same cluster again."""
    known = {}

    def remembering(snapshot, *more):
        snapshot = replace(snapshot, quorum=None)  # its offsets differ at every look, and no plan depends on them
        if (key := repr((snapshot, more))) not in known:
            known[key] = propose(snapshot, *more)
        return known[key]

    monkeypatch.setattr("rackwise.control.broker.drain.propose", remembering)


class History:
    """Broker 1 is the one that each story is about."""

    def __init__(self, seed, faulty):
        self.random = rng = Random(seed)

        def replicas(factor, first=()):
            others = [rng.choice(rack) for rack in rng.sample(RACKS[len(first) :], factor - len(first))]
            return (*first, *others)

        topics = {
            name: [replicas(factor, (1,)), *(replicas(factor) for _ in range(rng.randint(1, 3)))]
            for name, factor in (("a", 3), ("b", 3), ("c", 2))
        }
        self.start = snapshot("abcabca", topics, size=rng.choice([10**7, 10**8]), quorum=QUORUM)
        chance = rng.choice([0, 0.03, 0.1]) * faulty
        self.faults = Faults(seed, chance / 2, chance, 2 * chance, rng.choice([0, 0.5, 2]) * faulty, timeout=3)
        self.version = rng.choice(["3.7", "3.9", "4.4"]) if faulty else ["4.4", "3.7"][seed % 2]
        self.cluster = SimulatedCluster(self.start, Physics(version=self.version))
        self.cluster.admin.alter_configs(THEIRS)
        self.limits = Limits(at_once=rng.randint(1, 5), throttle=Throttle(RATE, RATE), patience=90)
        self.operator, self.machines = Operator(self.cluster, shared=True), []
        self.operator.before_action = self.before_action
        self.hurt, self.actions, self.kill_at = set(), 0, set()
        self.planned = {}  # where the last move of each partition was to end; a later run may plan it anew
        self.cluster.on_change(self.writes_stay_available)
        mishaps = [self.crash, self.hang, self.hang_up, self.lose_the_record, self.compact]
        for _ in range(rng.randint(0, 4) * faulty):
            self.cluster.clock.after(rng.uniform(0, 20), rng.choice(mishaps))

    def crash(self):
        nodes, node = self.cluster.nodes, self.random.choice([2, 3, 4, 5, 6, 101])
        self.hurt.add(node)
        self.random.choice([nodes.kill, nodes.stop])(node)
        self.cluster.clock.after(self.random.uniform(1, 30), lambda: nodes.start(node))

    def hang(self):
        self.hurt.add(node := self.random.randint(2, 6))
        self.cluster.nodes.hang(node, self.random.uniform(1, 30))

    def hang_up(self):
        self.operator.signals[:] = self.operator.signals or [signal.SIGHUP]

    def lose_the_record(self):
        self.cluster.record.lose(self.random.uniform(1, 60))

    def compact(self):
        self.cluster.record.compact(drop_tombstones=self.random.random() < 0.5)

    def stop(self):
        self.hurt.add(1)
        self.cluster.nodes.stop(1)

    def writes_stay_available(self, changed):
        for pid in (pid for pid in changed if pid.topic != RECORD_TOPIC):
            involved = {*self.cluster.partition(pid).replicas, *self.lists(self.start).get(pid, ())}
            assert self.cluster.spare(pid) >= 0 or involved & self.hurt, f"{pid} is below its need"

    def before_action(self, action):
        self.actions += 1
        if self.actions in self.kill_at:
            raise Killed
        if isinstance(action, Record) and isinstance(action.document, Ledger):
            self.planned |= {each.id: (each.detour or each).replicas for each in action.document.flying}
        if isinstance(action, Unregister):
            assert self.cluster.nodes.phase(1) == "down" and not self.on(1), "only what is stopped and empty goes"

    def lists(self, cluster=None):
        return {p.id: p.replicas for p in (cluster or self.cluster.truth()).partitions if p.topic != RECORD_TOPIC}

    def on(self, broker):
        return [p for p in self.cluster.truth().partitions if broker in p.replicas]

    @property
    def marks(self):
        return self.operator.journal.read(MARKS, Marks) or Marks()

    def once(self, workflow):
        with self.operator.session() as session:
            prepared = prepare(session, workflow)
            return prepared, prepared.run(self.operator.tell)

    def run(self, workflow):
        """Until it reaches its goal."""
        why = None
        for _ in range(40):
            try:
                if (why := self.once(workflow)[1].ran.halt) is None:
                    return
            except Killed:
                if not self.operator.missed_the_record:  # else only this machine knows what it has done
                    self.operator.machine = Memory()
            except (Unfinished, Refused) as error:
                why = error
                self.cluster.clock.sleep(10)
            self.cluster.clock.sleep(self.random.uniform(2, 10))
        pytest.fail(f"no run finished: {why} {self.operator.said[-1000:]}")

    def settle(self, workflow):
        """Run it to its end, and again once the cluster is well. A third run then has nothing to do."""
        self.cluster.faults = self.faults
        self.run(workflow)
        self.cluster.faults = Faults()
        self.cluster.clock.sleep(120)
        self.operator.signals.clear()
        self.run(workflow)
        assert self.once(workflow)[0].agenda.steps == ()

    def only_their_configs_are_set(self, **on_broker_1):
        ours = {Resource("broker", "1"): on_broker_1} if on_broker_1 else {}
        assert overrides(self.cluster) == THEIRS | ours
        assert self.operator.ledger.overrides == ()

    def retirement(self):
        self.cluster.clock.after(3, lambda: self.cluster.admin.create_topic("late", [(1, 2, 3)], {}))
        self.settle(retire.retire([1], Request(), self.limits, unregister=False))
        assert self.on(1) == [] and self.marks.retired == {1}
        now = self.lists()
        assert all(now[pid] == was for pid, was in self.lists(self.start).items() if 1 not in was)
        self.only_their_configs_are_set(**({CORDONED: "*"} if self.version == "4.4" else {}))
        self.stop()
        self.settle(retire.retire([1], Request(), self.limits, unregister=True))
        assert self.marks == Marks(unregistered=frozenset([1])) and 1 not in self.cluster.truth().broker
        assert self.cluster.nodes.unregister(1) is not None
        self.only_their_configs_are_set()

    def replacement(self):
        if self.random.random() < 0.5:
            self.stop()
            self.cluster.clock.after(600, lambda: self.cluster.nodes.start(1))  # topic c may have no other way back
        self.settle(retire.replace_broker(1, SPARE, Request(), self.limits, unregister=False))
        assert self.lists() == {
            pid: tuple(SPARE if b == 1 else b for b in was) for pid, was in self.lists(self.start).items()
        }
        assert self.on(1) == [] and self.marks.retired == {1}

    def in_rack(self):
        rebalance_leaders(self.cluster, every=3)
        self.limits = replace(self.limits, copy_in_rack=True)

    def retirement_in_rack(self):
        self.in_rack()
        self.retirement()
        now = self.lists()
        assert all(len(now[pid]) == len(was) for pid, was in self.lists(self.start).items())
        assert all(now.get(pid, end) == end for pid, end in self.planned.items()) and self.operator.ledger.flying == ()

    def replacement_in_rack(self):
        self.in_rack()
        self.replacement()
        if not self.hurt and not self.faults.lag:
            assert copied(self.cluster).across_racks == 0 < copied(self.cluster).total

    def rebuilding(self):
        self.stop()
        self.cluster.nodes.wipe(1)
        self.cluster.clock.after(self.random.choice([0, 5, 15]), lambda: self.cluster.nodes.start(1))
        self.operator.before_request = self.no_short_partition_is_throttled
        self.settle(rebuild.rebuild(1, self.limits))
        assert self.lists() == self.lists(self.start) and all(1 in p.isr for p in self.on(1))
        assert self.marks == Marks() and self.operator.journal.read(ORDERS, Orders) in (None, Orders())
        self.only_their_configs_are_set()

    def no_short_partition_is_throttled(self, call, request, *_):
        """Topic c has two replicas and needs both."""
        if call == "alter_configs":
            assert not request.get(Resource("topic", "c"), {}).get(FOLLOWER_LIST)
            assert request.get(Resource("broker", "1"), {}).get(FOLLOWER_RATE) in (None, str(RATE))

    def demotion(self):
        self.settle(leadership.demote([1], rate=2))
        self.cluster.admin.elect(self.lists())  # as Kafka's own rebalancing does
        assert all(1 not in (p.leader, p.replicas[0]) for p in self.on(1)) and self.marks.demoted == {1}
        self.settle(leadership.reinstate([1], rate=2))
        assert self.lists() == self.lists(self.start) and self.marks == Marks()
        self.settle(leadership.elect([], (), rate=2))
        assert all(p.leader == p.replicas[0] for p in self.cluster.truth().partitions)
        self.only_their_configs_are_set()

    def reinstatement(self):
        self.settle(retire.retire([1], Request(), self.limits, unregister=False))
        self.settle(leadership.reinstate([1], rate=2))
        assert self.marks == Marks() and not self.cluster.truth().broker[1].cordoned
        self.only_their_configs_are_set()

    def election(self):
        for node in (1, 2):
            self.hurt.add(node)
            self.cluster.nodes.restart(node)
            self.cluster.clock.sleep(30)
        self.settle(leadership.elect([], (), rate=2))
        assert all(p.leader == p.replicas[0] for p in self.cluster.truth().partitions)
        assert self.lists() == self.lists(self.start)


STORIES = ["retirement", "replacement", "rebuilding", "demotion", "reinstatement", "election"]
IN_RACK = ["retirement_in_rack", "replacement_in_rack"]


def with_faults_and_kills(seed, story):
    history = History(seed, faulty=True)
    history.kill_at = {history.random.randint(1, 80) for _ in range(history.random.randint(0, 3))}
    try:
        getattr(history, story)()
    except BaseException as error:
        error.add_note(f"seed {seed}, {story}")
        raise


@pytest.mark.parametrize("seeds", batches(50))
def test_histories_with_faults_and_kills(seeds):
    for seed in seeds:
        with_faults_and_kills(seed, STORIES[seed % len(STORIES)])


@pytest.mark.parametrize("seeds", batches(10, every=50))
def test_histories_of_copies_in_racks(seeds):
    for seed in seeds:
        with_faults_and_kills(seed, IN_RACK[seed % len(IN_RACK)])


def test_a_replaced_broker_that_is_no_longer_listed_is_no_mistake_while_the_record_is_lost():
    with_faults_and_kills(137, "replacement")


@pytest.mark.slow
@pytest.mark.parametrize(("story", "seed"), [*product(STORIES, [0, 1]), *product(IN_RACK, [2])])
def test_a_kill_before_every_action(story, seed):
    getattr(whole := History(seed, faulty=False), story)()
    assert whole.actions > 5
    for action in range(1, whole.actions + 1):
        history = History(seed, faulty=False)
        history.kill_at = {action}
        try:
            getattr(history, story)()
        except BaseException as error:
            error.add_note(f"killed at action {action}")
            raise
