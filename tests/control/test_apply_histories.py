"""Seeded random histories of `apply`, held to named invariants after every event.

They have faults, hangups and kills. Each kill is followed by another machine, and the record is lost for a while.
"""

import signal
from collections import Counter
from random import Random

import pytest

from rackwise.cluster.simulated import Faults, Physics, SimulatedCluster
from rackwise.cluster.simulated.copied import copied
from rackwise.cluster.simulated.rebalancing import rebalance_leaders
from rackwise.control.apply.legs import unfinished
from rackwise.control.apply.plans import APPLYING, Applying
from rackwise.control.overrides import entries
from rackwise.control.throttles import FOLLOWER_LIST, LEADER_LIST, LEADER_RATE
from rackwise.journal.memory import Memory
from rackwise.journal.store import Provenance
from rackwise.model.admin import MIN_ISR, Resource
from rackwise.model.errors import Refused, Unfinished
from rackwise.model.moves import LEDGER, Throttle
from rackwise.model.record import RECORD_PARTITION
from rackwise.model.snapshot import Quorum, Topic, Voter
from tests.support.clusters import ring, snapshot
from tests.support.runs import Killed, Operator, every_partition_gets_a_leader, plan_of
from tests.support.seeds import batches
from tests.support.simulating import overrides

BROKERS = range(1, 7)
THEIRS = {Resource("broker", "1"): {LEADER_RATE: "123456789"}, Resource("topic", "a"): {LEADER_LIST: "7:1"}}
QUORUM = Quorum(101, 2000, tuple(Voter(n, 10**6) for n in (101, 102, 103)))


class History:
    SIZES = (0, 10**7, 2 * 10**8)

    def __init__(self, seed, faulty=True):
        self.random = rng = Random(seed)
        topics = {
            name: [tuple(rng.sample(BROKERS, factor)) for _ in range(rng.randint(1, 3))]
            for name, factor in (("a", 3), ("b", 3), ("c", rng.randint(1, 2)))
        }
        self.frail = [replicas[0] for replicas in topics["c"]]  # whose loss may leave a partition with no leader
        start = snapshot("abcabc", topics, size=rng.choice(self.SIZES), quorum=QUORUM)
        chance = rng.choice([0, 0.03, 0.1]) * faulty
        faults = Faults(seed, chance / 2, chance, 2 * chance, rng.choice([0, 0.5, 2]) * faulty, timeout=3)
        self.cluster = SimulatedCluster(start, Physics(version=rng.choice(["3.7", "3.9", "4.4"])), faults)
        self.cluster.admin.alter_configs(THEIRS)
        self.configs = self.cluster.overrides()
        self.targets = {p.id: tuple(rng.sample(BROKERS, rng.choice([len(p.replicas), 2, 3]))) for p in start.partitions}
        self.plan = plan_of({pid: (start.partition[pid].replicas, target) for pid, target in self.targets.items()})
        self.limits = {
            "per_broker": rng.randint(1, 3),
            "at_once": rng.randint(1, 5),
            "by_topic": rng.random() < 0.2,
            "throttle": rng.choice([None, Throttle(5 * 10**7, 5 * 10**7), Throttle(2 * 10**7, 10**8)]),
            "patience": 90,
        }
        self.operator, self.machines = Operator(self.cluster, shared=True), []
        self.operator.before_action, self.operator.before_request = self.before_action, self.before_request
        self.hurt, self.meddled, self.actions, self.kill_at = set(), set(), 0, set()
        self.cluster.on_change(self.writes_stay_available)
        mishaps = [self.crash, self.crash, self.hang, self.hang_up, self.meddle, self.lose_the_record, self.compact]
        for _ in range(rng.randint(0, 5) * faulty):
            self.cluster.clock.after(rng.uniform(0, 15), rng.choice(mishaps))

    def crash(self):
        nodes, node = self.cluster.nodes, self.random.choice([*BROKERS, 101, *self.frail * 2])
        self.hurt.add(node)
        self.random.choice([nodes.kill, nodes.stop])(node)
        self.cluster.clock.after(self.random.uniform(1, 30), lambda: nodes.start(node))

    def hang(self):
        node = self.random.choice([*BROKERS, *self.frail])
        self.hurt.add(node)
        self.cluster.nodes.hang(node, self.random.uniform(1, 30))

    def hang_up(self):
        self.operator.signals[:] = self.operator.signals or [signal.SIGHUP]

    def lose_the_record(self):
        self.cluster.record.lose(self.random.uniform(1, 60))

    def compact(self):
        self.cluster.record.compact(drop_tombstones=self.random.random() < 0.5)

    def meddle(self):
        admin, pid = self.cluster.admin, self.random.choice(list(self.targets))
        match self.random.choice(["delete", "grow", "move", "strip"]):
            case "delete" if pid.topic == "b":
                admin.delete_topic("b")
            case "grow":
                admin.add_partitions("a", sum(p.topic == "a" for p in self.targets), ring(BROKERS, 1))
            case "move" if pid.topic != "c":
                self.meddled.add(pid)
                admin.reassign({pid: tuple(self.random.sample(BROKERS, 3))})
            case "strip":
                admin.alter_configs({Resource("topic", pid.topic): {FOLLOWER_LIST: None}})

    def writes_stay_available(self, changed):
        """Unless one of the partition's own brokers has failed, or somebody else moved it."""
        for pid in changed - self.meddled - {RECORD_PARTITION}:
            involved = {*self.cluster.partition(pid).replicas, *self.targets.get(pid, ())}
            assert self.cluster.spare(pid) >= 0 or involved & self.hurt, f"{pid} is below its need"

    def before_action(self, _):
        self.actions += 1
        if self.actions in self.kill_at:
            raise Killed

    def before_request(self, call, request, *_):
        if call == "reassign" and RECORD_PARTITION not in request:
            self.limits_hold(request)
            self.moves_start_safely(request)
        if call == "alter_configs":
            self.a_min_isr_is_written_only_over_live_leaders(request)
            self.a_min_isr_is_lowered_only_on_record(request)

    def a_min_isr_is_lowered_only_on_record(self, changes):
        for resource, values in changes.items():
            if values.get(MIN_ISR) == "1":
                entry = self.operator.machine.get(LEDGER)
                assert (
                    entry.provenance is Provenance.RECORD
                    and f'"min_isr":{{"{resource.name}"' in entry.document.decode()
                )

    def a_min_isr_is_written_only_over_live_leaders(self, changes):
        topics = {resource.name for resource, values in changes.items() if MIN_ISR in values}
        for partition in self.cluster.truth().partitions if topics and not self.cluster.faults.lag else ():
            led = partition.leader is not None and self.cluster.nodes.phase(partition.leader) == "up"
            assert led or partition.topic not in topics, f"{partition.id} has no live leader"

    def limits_hold(self, starting):
        flying = {
            p.id: set(p.adding) - set(p.isr)
            for p in self.cluster.truth().partitions
            if p.moving and p.id in self.targets.keys() - self.meddled
        }
        for pid, target in starting.items():
            if (partition := self.cluster.partition(pid)) and pid not in self.meddled:
                flying[pid] = tuple(set(target) - {*partition.origin, *partition.isr})
        copies = sum(max(len(adding), 1) for adding in flying.values())
        assert copies <= self.limits["at_once"] or len(flying) == 1
        takers = Counter(b for adding in flying.values() for b in adding)
        assert max(takers.values(), default=0) <= self.limits["per_broker"]
        assert not self.limits["by_topic"] or len({pid.topic for pid in starting}) == 1

    def moves_start_safely(self, starting):
        """Even among failures: as the cluster is now, the move cannot end below the partition's need."""
        for pid, target in starting.items() if not self.cluster.faults.lag else ():
            if (
                (partition := self.cluster.partition(pid))
                and set(target) != set(partition.replicas)
                and pid not in self.meddled
            ):
                up = {b for b in partition.isr if self.cluster.nodes.phase(b) == "up"}
                assert up and len(set(target) - (set(partition.origin) - up)) >= 2 - (len(target) == 1)

    def switch_machine(self):
        self.machines.append(self.operator.machine)
        self.operator.machine = Memory()

    def apply(self):
        resumable = self.operator.journal.read(APPLYING, Applying) and self.random.random() < 0.5
        return self.operator.apply(None if resumable else self.plan, **self.limits)

    def run_to_the_end(self):
        for _ in range(40):
            try:
                applied = self.apply()
                if applied is None or applied.ran.halt is None:
                    return True
            except Killed:
                self.switch_machine()
            except Unfinished:
                pass
            except Refused as no:
                if self.cluster.truth().down or self.cluster.clock.now() - self.began < 120:
                    self.cluster.clock.sleep(20)
                elif "Every move is held" not in str(no):
                    return False
            self.cluster.clock.sleep(self.random.uniform(2, 10))
        pytest.fail(f"no run finished: {self.operator.said[-1000:]}")

    def check(self):
        self.began = self.cluster.clock.now()
        finished = self.run_to_the_end()
        for pid, target in self.targets.items() if finished else ():
            assert pid in self.meddled or not (now := self.cluster.partition(pid)) or now.replicas == target
        assert finished or self.meddled or "b" not in self.cluster.truth().topic, "only meddling makes a plan stale"
        self.cluster.faults, self.operator.before_action, self.operator.before_request = Faults(), None, None
        every_partition_gets_a_leader(self.cluster)
        if self.operator.missed_the_record or not finished:
            self.operator.cancel()
            self.the_min_isr_is_restored()
        for machine in [*self.machines[::-1], Memory()] if self.operator.missed_the_record else ():
            self.operator.machine = machine  # only it knows of the throttles that it set meanwhile
            self.operator.cancel()
        self.throttles_are_restored()
        every_partition_gets_a_leader(self.cluster)

    def the_min_isr_is_restored(self):
        """By any machine that can read the record, whatever the others know."""
        assert [topic for topic in "abc" if self.cluster.truth().topic.get(topic, Topic(topic, 2)).min_isr != 2] == []

    def throttles_are_restored(self):
        topics = self.cluster.truth().topic
        expected = {r: values for r, values in self.configs.items() if r.kind != "topic" or r.name in topics}
        assert overrides(self.cluster) == expected
        assert self.operator.ledger.overrides == ()


class InRack(History):
    """With --copy-in-rack, under Kafka's rebalancing. After a kill, the flag may be left out, or the run undone."""

    SIZES = (10**7, 2 * 10**8, 2 * 10**9)

    def __init__(self, seed, faulty=True, turn=None):
        super().__init__(seed, faulty)
        self.origins = {change.id: change.origin for change in self.plan.partitions}
        self.turn = turn or self.random.choice(["go on", "go on", "no flag", "cancel", "roll back"])
        self.rolling_back, self.faulty = False, faulty
        rebalance_leaders(self.cluster, every=3)
        self.cluster.on_change(self.no_replica_goes_before_every_new_one_is_in_sync)
        self.cluster.on_change(self.whoever_leads_a_copy_is_throttled)

    def no_replica_goes_before_every_new_one_is_in_sync(self, changed):
        for pid in (changed - self.meddled).intersection(self.targets):
            partition = self.cluster.partition(pid)
            ends = self.origins[pid], self.targets[pid]
            assert any(set(partition.origin) >= set(end) for end in ends), f"{partition} has neither of {ends}"

    def whoever_leads_a_copy_is_throttled(self, changed):
        watched = self.limits["throttle"] and not self.faulty
        for pid in changed.intersection(self.targets) if watched else ():
            if (partition := self.cluster.partition(pid)).adding:
                listed = self.cluster.overrides()[Resource("topic", pid.topic)][LEADER_LIST]
                assert f"{pid.partition}:{partition.leader}" in entries(listed)

    def limits_hold(self, starting):
        """A cancel, or a leg that copies nothing, is no copy."""
        if not self.rolling_back:
            super().limits_hold({pid: target for pid, target in starting.items() if target})

    def moves_start_safely(self, starting):
        super().moves_start_safely({pid: target for pid, target in starting.items() if target})

    def switch_machine(self):
        """Only its own journal knows the orders that a run replaced while the record was lost."""
        if not self.operator.missed_the_record:
            super().switch_machine()
        self.limits["copy_in_rack"] = self.turn != "no flag"
        if self.turn == "cancel":
            self.cancel()
        if self.turn == "roll back" and not self.rolling_back and all(len(o) > 1 for o in self.origins.values()):
            self.rolling_back, self.targets, self.origins = True, self.origins, self.targets

    def cancel(self):
        self.cluster.clock.sleep(3)
        checks, self.operator.before_request = self.operator.before_request, None
        try:
            cancelled = self.operator.cancel()
        except (Killed, Unfinished):
            return
        finally:
            self.operator.before_request = checks
        for pid in self.targets.keys() - self.meddled if cancelled.ran.halt is None else ():
            now = self.cluster.partition(pid)
            assert self.operator.missed_the_record or not now or now.replicas in (self.origins[pid], self.targets[pid])

    def apply(self):
        self.limits.setdefault("copy_in_rack", True)
        return self.operator.apply(self.plan, True, **self.limits) if self.rolling_back else super().apply()

    def check(self):
        super().check()
        assert (
            self.meddled or "b" not in (now := self.cluster.truth()).topic or not unfinished(self.operator.ledger, now)
        )


def with_faults_and_kills(kind, seeds):
    for seed in seeds:
        history = kind(seed)
        history.kill_at = {history.random.randint(1, 160) for _ in range(history.random.randint(0, 3))}
        try:
            history.check()
        except BaseException as error:
            error.add_note(f"seed {seed}")
            raise


@pytest.mark.parametrize("seeds", batches(50))
def test_histories_with_faults_and_kills(seeds):
    with_faults_and_kills(History, seeds)


@pytest.mark.parametrize("seeds", batches(20, every=50))
def test_histories_of_copies_in_racks(seeds):
    with_faults_and_kills(InRack, seeds)


@pytest.mark.slow
@pytest.mark.parametrize("seed", [1, 2, 5])
def test_a_kill_before_every_action(seed):
    whole = History(seed, faulty=False)
    whole.check()
    for action in range(1, whole.actions + 1):
        history = History(seed, faulty=False)
        history.kill_at = {action}
        history.check()


@pytest.mark.slow
@pytest.mark.parametrize("turn", ["go on", "no flag", "cancel", "roll back"])
def test_a_kill_before_every_action_of_copies_in_racks(turn):
    whole = InRack(5, faulty=False, turn=turn)
    whole.check()
    assert copied(whole.cluster).across_racks < copied(whole.cluster).total
    for action in range(1, whole.actions + 1):
        history = InRack(5, faulty=False, turn=turn)
        history.kill_at = {action}
        try:
            history.check()
            assert history.rolling_back == (turn == "roll back")
        except BaseException as error:
            error.add_note(f"killed at action {action}")
            raise


@pytest.mark.parametrize("seed", range(3))
def test_a_list_that_is_rewritten_faster_than_reads_follow_is_still_restored(seed):
    rows = [{"replicas": (1 + n % 3,), "size": (n + 1) * 10**6} for n in range(60)]
    cluster = SimulatedCluster(snapshot("abcabc", {"t": rows}, min_isr=1), faults=Faults(seed, lag=2))
    Operator(cluster).apply(plan_of({f"t-{n}": (4 + n % 3,) for n in range(60)}))
    assert cluster.overrides() == {}
