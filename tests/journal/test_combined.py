"""A local journal and the record together: which version holds, and what is uploaded."""

import pytest
from msgspec.structs import replace

from rackwise.cluster.simulated import SimulatedCluster
from rackwise.control.roll import IDLE_SECONDS, ROLL, RollRecord
from rackwise.control.roll.state import Attempt, Marker, Phase
from rackwise.control.sequence import Position
from rackwise.control.throttles import LEADER_RATE
from rackwise.control.watch.memory import BUDGET, Budget
from rackwise.journal import Journal
from rackwise.journal.log import Claimant
from rackwise.journal.memory import Memory
from rackwise.journal.record import ClusterRecord
from rackwise.model.admin import MIN_ISR, Resource
from rackwise.model.moves import LEDGER, Ledger, Override
from rackwise.model.record import RECORD_CONFIGS, RECORD_TOPIC
from rackwise.model.run import Claim
from tests.support.clusters import snapshot

DOCUMENTS = {LEDGER: Ledger, ROLL: RollRecord, BUDGET: Budget, "position": Position}
ONE, TWO, T = Resource("broker", "1"), Resource("broker", "2"), Resource("topic", "t")
OLD, NEW = Position("k", "old"), Position("k", "new")


class World:
    def __init__(self):
        self.cluster, self.machines = SimulatedCluster(snapshot("abc", {})), {}
        self.cluster.admin.create_topic(RECORD_TOPIC, [(1, 2, 3)], RECORD_CONFIGS)

    def reader(self, machine, record=True):
        self.cluster.clock.sleep(1)
        store = self.machines.setdefault(machine, Memory())
        journal = Journal(store, self.cluster.clock, ClusterRecord(self.cluster, "test") if record else None)
        journal.read_on()
        return journal

    def run(self, machine):
        journal = self.reader(machine)
        journal.claim(Claimant(str(self.cluster.clock.now()), "any", machine, Claim(exclusive=True)), DOCUMENTS)
        return journal

    def cut_off(self, journal, name, document):
        """A write that the record does not get."""
        self.cluster.record.lose(5)
        journal.write(name, document)
        self.cluster.clock.sleep(10)


@pytest.fixture
def world():
    return World()


@pytest.mark.parametrize("later", [NEW, None])
def test_a_later_runs_version_wins_over_a_journal_even_if_that_was_written_after_it(world, later):
    paused = world.run("a")
    world.run("b").write("position", later)
    world.cut_off(paused, "position", OLD)
    assert world.reader("a").read("position", Position) == later


def test_what_only_a_journal_has_is_uploaded_by_that_run_or_the_next(world):
    first = world.run("a")
    world.cut_off(first, "position", OLD)
    assert first.trouble and world.reader("b").read("position", Position) is None
    first.read_on()
    first.catch_up()
    assert (first.trouble, world.reader("b").read("position", Position)) == (None, OLD)
    world.cut_off(first, "position", NEW)
    world.run("a")
    assert world.reader("b").read("position", Position) == NEW


def test_a_run_without_the_record_carries_on_from_its_copy_and_is_not_undone_by_it(world):
    world.run("a").write(LEDGER, Ledger((Override(ONE, LEADER_RATE, None, ("5",)),)))
    local = world.reader("a", record=False)
    assert local.read(LEDGER, Ledger).overrides
    local.write(LEDGER, None)
    world.run("a")
    assert world.reader("b").read(LEDGER, Ledger) is None


def test_a_run_that_never_saw_the_record_does_not_erase_its_way_back(world):
    lowered = Override(T, MIN_ISR, "2", ("1",))
    world.run("a").write(LEDGER, Ledger((Override(ONE, LEADER_RATE, "9", ("5",)), lowered), {"t": 2}))
    blind = Ledger((Override(ONE, LEADER_RATE, "5", ("7",)), Override(TWO, LEADER_RATE, None, ("7",))))
    world.reader("b", record=False).write(LEDGER, blind)
    world.run("b")
    merged = world.reader("c").read(LEDGER, Ledger)
    assert set(merged.overrides) == {
        Override(ONE, LEADER_RATE, "9", ("5", "7")),
        replace(lowered, doubtful=True),
        blind.overrides[1],
    }
    assert merged.min_isr == {"t": 2}


def test_two_accounts_of_one_roll_add_up(world):
    first = world.run("a")
    first.write(ROLL, RollRecord((1, 2, 3, 4), 0, (1,)))
    world.cut_off(first, ROLL, RollRecord((1, 2, 3, 4), 0, (1, 2), (Attempt(3, Phase.ASKED),)))
    world.run("b").write(ROLL, RollRecord((1, 2, 3, 4), 0, (1, 4), (Attempt(2, Phase.PREPARED),)))
    assert world.reader("a").read(ROLL, RollRecord) == RollRecord(
        (1, 2, 3, 4), 0, (1, 2, 4), (Attempt(3, Phase.ASKED),)
    )


def test_an_old_account_does_not_count_for_a_new_roll(world):
    world.cut_off(world.run("a"), ROLL, RollRecord((1, 2, 3), 0, (1, 2)))
    world.run("b").write(ROLL, RollRecord((1, 2, 3), 50, (3,)))
    assert world.reader("a").read(ROLL, RollRecord).done == (3,)


@pytest.mark.parametrize(
    ("began", "started_over", "done"), [(50, False, (1, 3)), (50, True, (3,)), (IDLE_SECONDS + 1, False, (3,))]
)
def test_a_roll_begun_blind_joins_the_one_that_it_would_have_adopted(world, began, started_over, done):
    world.run("a").write(ROLL, RollRecord((1, 2, 3), 0, (1,)))
    world.reader("b", record=False).write(ROLL, RollRecord((1, 2, 3), began, (3,), started_over=started_over))
    assert world.reader("b").read(ROLL, RollRecord).done == done


def test_a_blind_run_that_gave_up_does_not_remove_the_roll_that_it_never_saw(world):
    world.run("a").write(ROLL, recorded := RollRecord((1, 2, 3), 0, (1,)))
    world.cluster.record.lose(5)
    blind = world.reader("b")
    blind.write(ROLL, RollRecord((1, 2, 3), 50))
    blind.write(ROLL, None)
    blind.retract_removals()
    world.cluster.clock.sleep(10)
    assert world.reader("b").read(ROLL, RollRecord) == recorded


def test_a_marker_that_a_blind_run_has_set_again_does_not_show_that_a_node_never_restarted(world):
    marker = Marker("kafka.server.KafkaConfig", "WARN", "INFO")
    world.run("a").write(ROLL, RollRecord((1, 2), 0, (), (Attempt(1, Phase.ASKED, "before", marker),)))
    again = RollRecord((1, 2), 50, (), (Attempt(1, Phase.PREPARING, marker=marker),))
    world.reader("b", record=False).write(ROLL, again)
    assert world.reader("b").read(ROLL, RollRecord).attempts == (Attempt(1, Phase.ASKED, "before"),)


def test_moves_that_two_copies_spent_apart_both_count(world):
    world.run("a").write(BUDGET, Budget(((1, 10),)))
    world.reader("b", record=False).write(BUDGET, Budget(((2, 20),)))
    assert world.reader("b").read(BUDGET, Budget).spent == ((1, 10), (2, 20))


def test_a_topic_that_is_made_anew_is_filled_from_a_journal(world):
    for _ in range(3):
        world.run("a").write("position", OLD)
    world.cluster.admin.delete_topic(RECORD_TOPIC)
    world.cluster.admin.create_topic(RECORD_TOPIC, [(1, 2, 3)], RECORD_CONFIGS)
    assert world.reader("a").read("position", Position) == OLD
    world.run("b").write("position", NEW)
    assert world.reader("a").read("position", Position) == NEW
