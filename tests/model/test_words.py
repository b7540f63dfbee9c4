import pytest
from hypothesis import given
from hypothesis import strategies as st

from rackwise.formats.values import parse_ids
from rackwise.model import words


@pytest.mark.parametrize(("n", "text"), [(0, "0 moves"), (1, "1 move"), (12000, "12,000 moves")])
def test_a_count_agrees_with_its_noun(n, text):
    assert words.count(n, "move") == text


def test_runs_of_three_or_more_ids_become_ranges():
    assert words.ids([7, 1, 2, 3, 4, 9, 10, 3]) == "1-4,7,9,10"
    assert (words.named("broker", [3]), words.named("broker", [3, 1])) == ("broker 3", "brokers 1,3")


@given(st.sets(st.integers(0, 40), min_size=1))
def test_printed_ids_can_be_pasted_into_a_flag(ids):
    assert set(parse_ids(words.ids(ids))) == ids


@pytest.mark.parametrize(
    ("things", "total", "text"),
    [
        ("", None, ""),
        ("a", None, "a"),
        ("abc", None, "a, b and c"),
        ("abcde", None, "a, b, c and 2 more"),
        ("ab", 2000, "a, b and 1,998 more"),
    ],
)
def test_a_long_list_names_the_first_few(things, total, text):
    assert words.some(list(things), total=total) == text


@pytest.mark.parametrize(
    ("n", "text"), [(0, "0 B"), (1023, "1023 B"), (1024, "1.0 KiB"), (2**20 - 1, "1.0 MiB"), (2**60, "1024.0 PiB")]
)
def test_a_size_takes_the_largest_unit_that_fits(n, text):
    assert words.size(n) == text


@pytest.mark.parametrize(("seconds", "text"), [(0.2, "0s"), (59.6, "1m"), (61, "1m1s"), (3601, "1h"), (90000, "1d1h")])
def test_a_duration_shows_two_units_at_most(seconds, text):
    assert words.duration(seconds) == text


def test_only_a_close_word_is_suggested():
    assert words.suggestion("ordres", ["orders", "ticks"]) == " Did you mean 'orders'?"
    assert words.suggestion("payments", ["orders", "ticks"]) == ""
