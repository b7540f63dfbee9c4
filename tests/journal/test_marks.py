"""Marks and orders that went separate ways while the record was out of reach."""

from rackwise.journal.merging import MERGES, Fork
from rackwise.model.marks import Marks, Orders
from rackwise.model.plan import Change


def merged(winner, loser, base, blind=True):
    return MERGES[type(winner)](Fork(winner, loser, base, blind, loser_off_record=False))


def test_what_either_side_added_or_took_away_holds():
    base = Marks(retired=frozenset([4]), demoted=frozenset([2]), cordons={4: ""})
    here = Marks(retired=frozenset([4, 5]), demoted=frozenset([2]), cordons={4: "", 5: "/a"})
    there = Marks(demoted=frozenset([2, 3]))
    assert merged(here, there, base) == Marks(retired=frozenset([5]), demoted=frozenset([2, 3]), cordons={5: "/a"})


def test_a_machine_that_never_saw_the_record_drops_none_of_its_marks():
    here, there = Marks(demoted=frozenset([1])), Marks(retired=frozenset([4]))
    assert merged(here, there, None) == Marks(retired=frozenset([4]), demoted=frozenset([1]))


def test_the_order_from_before_the_first_demotion_is_kept():
    first, second, restored = Change("t", 0, (1, 2, 3)), Change("t", 0, (2, 3, 1)), Change("t", 1, (3, 1, 2))
    assert merged(Orders((second, restored)), Orders((first,)), Orders((restored,))) == Orders((first,))
