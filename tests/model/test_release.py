import pytest

from rackwise.model.errors import BadInput
from rackwise.model.release import METADATA_VERSION, Release, Standing, Supported, parse_release, standing
from rackwise.model.snapshot import Broker, Quorum, Snapshot, Voter


def with_level(level):
    return Snapshot(brokers=(Broker(1, features=(Supported(METADATA_VERSION, 7, level),)),), partitions=())


@pytest.mark.parametrize("text", ["4.1", "4.1.1", " 4.1 "])
def test_a_release_is_its_first_two_numbers(text):
    assert str(parse_release(text)) == "4.1"


@pytest.mark.parametrize("text", ["", "4", "v4.1", "4.1-IV1", "4.1.1.1", "4.1\n2", "4.10", "3.10", "2.8"])
def test_what_no_node_can_be_seen_to_run_is_refused_in_one_line(text):
    with pytest.raises(BadInput) as refusal:
        parse_release(text)
    assert "\n" not in str(refusal.value)


@pytest.mark.parametrize(
    ("level", "wanted", "expected"),
    [
        (21, "4.4", Standing.BEHIND),
        (33, "4.4", Standing.ON),
        (33, "3.9", Standing.AHEAD),
        (23, "4.0", Standing.BEHIND),  # 3.9 with unstable levels
        (23, "3.9", Standing.UNKNOWN),
        (23, "3.8", Standing.AHEAD),
        (34, "4.4", Standing.UNKNOWN),  # 4.5, or 4.4 with unstable levels
        (34, "4.3", Standing.AHEAD),
    ],
)
def test_a_level_places_a_node_as_far_as_it_can(level, wanted, expected):
    assert standing(with_level(level), 1, parse_release(wanted)) is expected


def test_a_level_that_ends_no_release_names_none():
    assert [with_level(level).release(1) for level in (21, 23, 34)] == [Release(3, 9), None, None]


def test_a_controller_has_a_release_and_a_silent_node_has_none():
    snapshot = Snapshot(brokers=(Broker(1),), partitions=(), quorum=Quorum(voters=(Voter(101, release="3.9.2"),)))
    found = [standing(snapshot, node, Release(4, 0)) for node in (101, 1, 7)]
    assert found == [Standing.BEHIND, Standing.UNKNOWN, Standing.UNKNOWN]
