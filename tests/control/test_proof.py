import pytest

from rackwise.control.roll import proof
from rackwise.control.roll.health import logger_of
from rackwise.control.roll.state import Attempt, Marker
from rackwise.model.admin import Origin, Setting
from rackwise.model.observation import Observation
from rackwise.model.snapshot import Quorum, Voter
from tests.support.clusters import snapshot

NOW = 10**6


@pytest.mark.parametrize(("level", "marked"), [("INFO", "WARN"), ("WARN", "ERROR")])
def test_a_marker_differs_from_the_level_that_a_restart_brings_back(level, marked):
    seen = Observation(now=0, configs={logger_of(1): {"kafka.Kafka$": Setting(level, Origin.LOGGER)}})
    assert proof.new_marker(1, seen) == Marker("kafka.Kafka$", marked, level)


@pytest.mark.parametrize(
    ("node", "stamp", "down", "stage"),
    [
        (102, NOW, (), "asked"),
        (102, NOW - 2000, (), "proved"),
        (102, None, (), "asked"),
        (1, None, (), "asked"),
        (1, None, (1,), "proved"),
        (7, NOW, (), "proved"),
    ],
)
def test_who_is_seen_to_have_left(node, stamp, down, stage):
    quorum = Quorum(101, 2000, (Voter(101, NOW), Voter(102, stamp), Voter(1, stamp)))
    seen = Observation(now=0, snapshot=snapshot("ab", {}, down=down, quorum=quorum))
    assert proof.weighed(Attempt(node, "asked", seen_there=True), seen).phase == stage
    assert proof.weighed(Attempt(node, "asked"), seen).phase == "asked"


@pytest.mark.parametrize(("fetched", "back"), [(NOW - 1, False), (NOW, False), (NOW + 1, True), (None, False)])
def test_a_voter_is_back_only_once_it_has_fetched_since_its_proof(fetched, back):
    cluster = snapshot("a", {}, quorum=Quorum(101, 2000, (Voter(101, NOW), Voter(102, fetched))))
    assert proof.voting_again(proof.stamped(Attempt(102, "proved"), cluster), cluster) == back
    assert proof.voting_again(Attempt(1, "proved"), cluster)
