"""What a roll has to put back, in versions that went separate ways while the record was out of reach."""

from rackwise.control.roll.homes import Away, Homes
from rackwise.journal.merging import MERGES, Fork
from rackwise.journal.vetting import sound

FIRST = Away("t", 0, (1,), ((4,),), (1,))


def merged(winner, loser, base=None):
    return MERGES[Homes](Fork(winner, loser, base, blind=True, loser_off_record=False))


def test_a_run_that_took_a_stand_in_for_the_home_does_not_lose_the_way_back():
    mistaken = Away("t", 0, (4,), ((5,),), (4,))
    expected = Homes((Away("t", 0, (1,), ((4,), (5,)), (1, 4)),))
    assert merged(Homes((mistaken,)), Homes((FIRST,))) == expected


def test_the_earlier_home_holds_where_each_version_has_the_other_s_as_a_stand_in():
    (away,) = merged(Homes((Away("t", 0, (4,), ((1,),), (4,)),)), Homes((FIRST,))).partitions
    assert away.home == (1,)


def test_what_only_the_loser_has_moved_is_kept_unless_the_winner_has_put_it_back():
    assert merged(None, Homes((FIRST,))) == Homes((FIRST,))
    assert merged(None, Homes((FIRST,)), base=Homes((FIRST,))) is None


def test_entries_that_know_nothing_of_each_other_are_not_joined():
    later = Homes((Away("t", 0, (2, 3), ((3, 2),), (2,)),))
    assert merged(later, Homes((FIRST,))) == later


def test_no_entry_may_change_a_factor():
    assert sound(Homes((FIRST,)))
    assert not sound(Homes((Away("t", 0, (1,), ((1, 2, 3),)),)))
