"""Operations in a sequence, under the real session."""

from dataclasses import dataclass, replace

import pytest

from rackwise.cluster.simulated import SimulatedCluster
from rackwise.control.apply.flight import Flight, Phase
from rackwise.control.operation import Ended, Halt, Next
from rackwise.control.sequence import Position, Sequence, Stage
from rackwise.model.action import Look, Notice
from rackwise.model.moves import Move
from rackwise.model.run import Tally
from rackwise.model.snapshot import PartitionId
from tests.support.clusters import snapshot
from tests.support.runs import Operator


@dataclass(frozen=True)
class Speak:
    text: str
    halt: Halt | None
    changed: bool = False
    look = Look(scope=None)
    tally = Tally()

    def step(self, _):
        return Ended(self, (), self.halt) if self.changed else Next(replace(self, changed=True), [Notice(self.text)], 1)


@pytest.fixture
def operator():
    return Operator(SimulatedCluster(snapshot("abc", {})), shared=True)


def run(operator, key="k", failing=None):
    stages = [Stage(name, lambda _, name=name: Speak(name, Halt("no") if name == failing else None)) for name in "abc"]
    recorded = operator.journal.read("position", Position)
    return operator.run(lambda: Sequence.of("position", key, stages, recorded, 0), documents={"position": Position})


def test_a_halt_ends_the_sequence_and_the_next_run_starts_at_that_stage(operator):
    ran = run(operator, failing="b")
    assert (operator.said, ran.halt, ran.changed) == ("a b", Halt("no"), True)
    assert run(operator).halt is None
    assert (operator.said, operator.journal.read("position", Position)) == ("a b b c", None)


def test_another_sequences_position_is_not_taken_up(operator):
    run(operator, failing="c")
    run(operator, key="other")
    assert operator.said == "a b c a b c"


def test_a_phase_changes_only_as_its_table_allows():
    moving = Flight(Move(PartitionId("t", 0), (1,), (2,)), 0).entering(Phase.MOVING, 1)
    with pytest.raises(AssertionError, match="cannot be followed"):
        moving.entering(Phase.WAITING, 2)
