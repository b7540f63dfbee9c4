"""The seeded histories of `roll`, with --relocate, --drain-leaders and --to-version, under Kafka's own rebalancing."""

from random import Random

import pytest
from msgspec.structs import replace

from rackwise.cluster.simulated.rebalancing import rebalance_leaders
from rackwise.control.roll.homes import HOMES, Homes
from rackwise.journal.store import Provenance
from rackwise.model.errors import Refused
from rackwise.model.moves import LEDGER, Throttle
from rackwise.model.nodes import Restart
from rackwise.model.record import RECORD_TOPIC
from rackwise.model.release import Release
from rackwise.model.snapshot import Partition, Topic
from tests.control.test_roll_histories import History
from tests.support.runs import Killed
from tests.support.seeds import batches
from tests.support.simulating import overrides

NEW = Release(4, 4)


class ErrandHistory(History):
    def __init__(self, seed):
        self.flags = rng = Random(f"detours {seed}")
        self.relocates, self.drains = rng.choice([(True, False), (False, True), (True, True)])
        self.upgrades, self.upgraded_already = rng.random() < 0.3, set()
        super().__init__(seed)
        self.options |= {"drain_leaders": self.drains, "patience": 60}
        if self.drains:
            self.options |= {"warm_up": rng.choice([0, 5]), "per_second": rng.choice([1, 50])}
        if self.relocates:
            self.options |= {"relocate": ("fragile*",), "throttle": rng.choice([None, Throttle(10**6, 10**6)])}
        if self.upgrades:
            self.options["to_version"] = NEW
        if rng.random() < 0.5:
            rebalance_leaders(self.cluster, every=3)
        self.kill_at = {rng.randint(1, 500) for _ in range(rng.randint(0, 3))}
        for _ in range(rng.randint(0, 3)):
            at, mishap = rng.uniform(50, 150), rng.choice([self.crash, self.hang, self.hang_up])
            self.cluster.clock.after(at, lambda mishap=mishap: self.ended or mishap())
        self.configs = overrides(self.cluster)
        self.way_back_lost = False  # with a machine that knew more than the record
        self.lists = {p.id: p.replicas for p in self.cluster.truth().partitions}

    def scene(self, start):
        rng, fragile = self.flags, {"fragile1": (1, 1), "fragile1of2": (1, 2), "fragile2": (2, 2)}
        for name, (factor, min_isr) in fragile.items() if self.relocates else ():
            lists = [tuple(rng.sample(self.brokers, factor)) for _ in range(rng.randint(0, 2))]
            new = (Partition(name, n, r, r, r[0], rng.choice([0, 10**7])) for n, r in enumerate(lists))
            start = replace(start, partitions=(*start.partitions, *new), topics=(*start.topics, Topic(name, min_isr)))
        self.upgrades &= start.quorum is not None
        if not self.upgrades:
            return start
        self.upgraded_already = set(rng.sample(self.brokers, rng.randint(0, 2)))
        brokers = (replace(b, release="4.4" if b.id in self.upgraded_already else "4.1") for b in start.brokers)
        voters = (v if v.id in self.brokers else replace(v, release="4.1") for v in start.quorum.voters)
        return replace(start, brokers=tuple(brokers), quorum=replace(start.quorum, voters=tuple(voters)))

    def must_restart(self):
        return super().must_restart() - self.upgraded_already

    def perform(self, action):
        if isinstance(action, Restart):
            assert self.upgraded_already.isdisjoint(action.nodes), "only what is behind is restarted"
            if self.drains:
                self.no_broker_stops_while_it_leads(action.nodes)
            for node in action.nodes if self.upgrades else ():
                self.nodes.install(node, NEW)
        return super().perform(action)

    def no_broker_stops_while_it_leads(self, stopping):
        for partition in self.cluster.truth().partitions:
            assert partition.topic in ("single", RECORD_TOPIC) or partition.leader not in stopping, partition

    def run_once(self):
        try:
            return super().run_once()
        except Refused as error:
            if "is unknown while that is down" not in str(error) and "cannot be read" not in str(error):
                raise
            self.cluster.clock.sleep(20)
            return error
        except Killed:
            written = (self.operator.machine.get(name) for name in (HOMES, LEDGER))
            self.way_back_lost |= any(each and each.provenance is not Provenance.RECORD for each in written)
            raise

    def check(self):
        super().check()
        now = self.cluster.truth()
        assert not self.upgrades or {now.release(node) for node in self.must_restart()} == {NEW}
        if not self.way_back_lost:
            assert {pid: now.partition[pid].replicas for pid in self.lists} == self.lists, "every list is as it began"
            assert self.operator.journal.read(HOMES, Homes) is None
            assert {r: v for r, v in overrides(self.cluster).items() if not r.name.startswith("new")} == self.configs


@pytest.mark.parametrize("seeds", batches(10))
def test_histories(seeds):
    for seed in seeds:
        try:
            ErrandHistory(seed).check()
        except BaseException as error:
            error.add_note(f"seed {seed}")
            raise
