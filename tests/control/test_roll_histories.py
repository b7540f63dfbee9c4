"""Seeded random histories of `roll`: crashes, hangs, slow recovery, elections, new topics, hangups and kills.

Each kill is followed by another machine, and the record is lost for a while.
"""

import re
import signal
from collections import Counter
from contextlib import suppress
from random import Random

import pytest

from rackwise.cluster.simulated import Faults, Physics, SimulatedCluster
from rackwise.control.roll import ROLL, RollRecord
from rackwise.journal.memory import Memory
from rackwise.journal.store import Provenance
from rackwise.model.action import Record
from rackwise.model.errors import BadInput, Unreachable
from rackwise.model.nodes import Follow, NodeReport, Recovery, Restart
from rackwise.model.record import RECORD_TOPIC
from rackwise.model.snapshot import Quorum, Voter
from tests.support.clusters import snapshot
from tests.support.runs import Killed, Operator, every_partition_gets_a_leader
from tests.support.seeds import batches


class History:
    """Also the driver."""

    def __init__(self, seed):
        self.random = rng = Random(seed)
        self.brokers = range(1, rng.randint(4, 6) + 1)
        self.voters = rng.choice([(), (1, 2, 3), (101, 102, 103)])
        control = (
            {"quorum": Quorum(self.voters[0], 2000, tuple(Voter(n, 10**6) for n in self.voters))}
            if self.voters
            else {"zookeeper_controller": 1}
        )
        topics = {"a": [self.replicas() for _ in range(rng.randint(1, 5))]}
        if rng.random() < 0.5:
            topics["single"] = [(rng.choice(self.brokers),)]
        start = self.scene(snapshot("abcabca"[: len(self.brokers)], topics, **control))
        faults = Faults(seed, unreachable=rng.choice([0, 0.05]), unanswered=rng.choice([0, 0.1]), timeout=3)
        self.cluster = SimulatedCluster(
            start, Physics(rng.choice(["3.7", "4.4"]), startup=2, session_timeout=5), faults
        )
        self.nodes = self.cluster.nodes
        self.options = {
            "cap": rng.randint(1, 4),
            "condition": rng.choice(["disjoint", "min-isr"]),
            "canary": rng.random() < 0.5,
            "patience": 35,
            "accept_unavailable": ("single",),
        }
        self.identities, self.delay, self.followed = rng.random() < 0.5, rng.choice([0, 0, 4]), ()
        self.restarts, self.recovering, self.crashed_at, self.ours = Counter(), {}, {}, Counter()
        self.unrecorded = set()  # restarted while the record was out of reach, so only one machine could know
        self.proof_lost, self.vouched = False, {}  # a killed machine knew more than the record
        self.ended = False  # a kill after that leaves no roll to resume
        self.operator = Operator(self.cluster, self, shared=True)
        self.operator.before_action = self.before_action
        self.actions, self.kill_at = 0, {rng.randint(1, 150) for _ in range(rng.randint(0, 2))}
        mishaps = [self.crash, self.hang, self.hang_up, self.elect, self.create, self.lose_the_record]
        for _ in range(rng.randint(0, 5)):
            self.cluster.clock.after(rng.uniform(0, 50), rng.choice(mishaps))

    def scene(self, start):
        return start

    def replicas(self):
        return tuple(self.random.sample(self.brokers, self.random.choice([3, 3, 4])))

    def crash(self):
        node = self.random.choice([*self.brokers, *self.voters])
        self.crashed_at[node] = self.cluster.clock.now()
        self.nodes.kill(node)
        self.cluster.clock.after(self.random.uniform(1, 20), lambda: self.nodes.start(node))

    def hang(self):
        self.nodes.hang(self.random.choice(self.brokers), self.random.uniform(1, 20))

    def hang_up(self):
        self.operator.signals[:] = self.operator.signals or [signal.SIGHUP]

    def lose_the_record(self):
        self.cluster.record.lose(self.random.uniform(1, 60))

    def elect(self):
        with suppress(ValueError):  # it is down or behind
            self.nodes.make_controller(self.random.choice(self.voters or self.brokers))

    def create(self):
        self.cluster.admin.create_topic(f"new{self.random.random()}", [self.replicas()], {"min.insync.replicas": "2"})

    def before_action(self, action):
        self.actions += 1
        if self.actions in self.kill_at:
            raise Killed
        self.ended |= action == Record(ROLL, None) and self.restarts.keys() == self.must_restart()

    def observe(self, _):
        now, reports = self.cluster.clock.now(), {}
        for node in self.followed:
            left = self.recovering.get(node, 0) - now
            identity = str(self.nodes.starts(node)) if self.identities else None
            closed = self.ours[node] > 0
            reports[node] = NodeReport(
                identity=identity,
                port_closed=closed,
                recovery=Recovery(int(left) + 1) if left > 0 else None,
                vouched=self.vouched.get(node),
            )
        return reports

    def perform(self, action):
        if isinstance(action, Follow):
            self.followed = action.nodes
        if isinstance(action, Restart):
            self.writes_stay_available(set(action.nodes))
            self.the_quorum_keeps_a_majority(set(action.nodes))
            self.the_controller_goes_last(set(action.nodes))
            assert len(action.nodes) <= self.options["cap"]
            for node in action.nodes:
                self.restarts[node] += 1
                self.ours[node] = 0  # as the real driver does, it watches the port anew for each request
                if self.operator.machine.get(ROLL).provenance is not Provenance.RECORD:
                    self.unrecorded.add(node)
                self.cluster.clock.after(self.delay, lambda node=node: self.restart(node))
        return {}

    def close(self):
        pass

    def restart(self, node):
        recovery = self.random.choice([0] * 18 + [10, 45]) if node in self.brokers else 0
        self.recovering[node] = self.cluster.clock.now() + recovery
        self.ours[node] += 1
        self.random.choice([self.nodes.stop, self.nodes.kill])(node)
        self.nodes.start(node, recovery, self.random.choice([0, 4]))

    def writes_stay_available(self, stopping):
        for partition in (p for p in self.cluster.truth().partitions if p.topic not in ("single", RECORD_TOPIC)):
            up = {b for b in partition.isr if self.nodes.phase(b) == "up"}
            assert not up & stopping or len(up - stopping) >= self.need(partition), (
                f"stopping {stopping} starves {partition}"
            )

    def need(self, partition):
        return min(2, len(partition.replicas))

    def the_quorum_keeps_a_majority(self, stopping):
        """A voter that died within the fetch timeout cannot be told from one that is well."""
        now = self.cluster.clock.now()
        up = {
            n for n in self.voters if self.nodes.phase(n) == "up" or (n > 100 and now - self.crashed_at.get(n, -9) <= 2)
        }
        assert not stopping & set(self.voters) or len(up - stopping) >= 2

    def the_controller_goes_last(self, stopping):
        now = self.cluster.truth()
        if (now.quorum.leader if now.quorum else now.zookeeper_controller) in stopping:
            assert self.must_restart() <= {*self.restarts, *stopping, *self.crashed_at}

    def look_at_the_uptime(self, halt):
        """As the halt asks. Any other doubt goes unanswered, and fails the history."""
        if self.proof_lost and (doubt := re.search(r"Cannot tell whether node (\d+)", str(halt))):
            self.vouched[int(doubt[1])] = self.nodes.starts(int(doubt[1])) > 0

    def must_restart(self):
        return {*self.brokers, *self.voters}

    def run_once(self):
        return self.operator.roll(nodes=(*dict.fromkeys([*self.brokers, *self.voters]),), **self.options).error

    def check(self):
        killed_at_the_end = False
        for _ in range(12):
            try:
                if (halt := self.run_once()) is None:
                    break
                self.look_at_the_uptime(halt)
            except Killed:
                if killed_at_the_end := self.ended:
                    break
                self.proof_lost |= self.operator.missed_the_record
                self.operator.machine = Memory()
            except Unreachable:
                pass
            except BadInput as error:  # before Kafka 4, a broker that is down and holds nothing is unknown
                if "The cluster has no node" not in str(error):
                    raise
                self.cluster.clock.sleep(20)
        else:
            pytest.fail(f"no run finished: {self.operator.said[-1000:]}")
        assert all(self.nodes.starts(node) >= 1 for node in self.must_restart()), "every node was restarted"
        twice = {node for node, times in self.restarts.items() if times > 1}
        assert twice <= (self.unrecorded if self.kill_at else set()), "no node is restarted twice"
        every_partition_gets_a_leader(self.cluster)
        self.cluster.faults = Faults()
        assert killed_at_the_end or self.operator.journal.read(ROLL, RollRecord) is None


@pytest.mark.parametrize("seeds", batches(25))
def test_histories(seeds):
    for seed in seeds:
        try:
            History(seed).check()
        except BaseException as error:
            error.add_note(f"seed {seed}")
            raise


@pytest.mark.parametrize("seed", [1850, 2690])
def test_a_run_that_begins_without_the_record_leaves_what_that_holds_of_use(seed):
    History(seed).check()


def test_a_kill_as_a_marker_is_taken_off_leaves_no_node_in_doubt():
    History(4282).check()


def test_a_node_whose_proof_was_lost_with_a_machine_is_asked_about_and_not_restarted_again():
    history = History(8646)
    history.check()
    assert history.vouched == {2: True}
    assert (history.nodes.starts(2), history.restarts[2]) == (1, 0), "it crashed and came back while it was under way"
