"""An override, read late or out of order."""

import pytest

from rackwise.control import overrides
from rackwise.model.action import AlterConfigs
from rackwise.model.admin import Origin, Resource, Setting
from rackwise.model.moves import Override
from rackwise.model.observation import Observation, Result

BROKER, TOPIC, KEY = Resource("broker", "1"), Resource("topic", "t"), "rate"


def story(*steps, resource=BROKER):
    """Each step is the time, what is read, and what is wanted. Returns the last state, and what was written."""
    states, results, written = {}, (), []
    for now, read, wanted in steps:
        configs = {} if read == "absent" else {resource: {KEY: Setting(read, Origin.DYNAMIC_BROKER)}}
        asked = {(resource, KEY): overrides.exactly(wanted)} if wanted else {}
        states, changes, *_ = overrides.reconcile(
            states, asked, Observation(now=now, configs=configs, results=results), [resource]
        )
        results = (Result(AlterConfigs(changes)),)
        written += [values[KEY] for values in changes.values()]
    return states.get((resource, KEY)), written


def test_an_earlier_value_of_ours_is_not_taken_for_the_operators():
    state, written = story(
        (0, "9", "1"), (1, "1", "1"), (2, "1", "2"), (3, "2", "2"), (4, "2", "3"), (5, "1", "3"), (6, "3", None)
    )
    assert (state.override.original, written) == ("9", ["1", "2", "3", "9"])


def test_nor_is_one_that_shows_just_after_the_original_came_back():
    restored = (0, "9", "1"), (1, "1", None), (2, "9", None)
    assert not story(*restored)[0].outstanding
    assert story(*restored, (3, "1", "2"))[0].override.original == "9"
    assert story(*restored, (20, "9", None))[0] is None


def test_old_values_are_forgotten_once_a_later_one_has_been_read():
    state, _ = story((0, "9", "1"), (1, "1", "2"), (2, "2", "2"), (30, "2", "3"))
    assert state.override.ours == ("2", "3")


def test_a_broker_that_is_down_is_still_outstanding_and_a_deleted_topic_is_not():
    assert story((0, "9", "1"), (1, "absent", None))[0].outstanding
    assert story((0, "9", "1"), (1, "absent", None), resource=TOPIC)[0] is None


@pytest.mark.parametrize(("read", "written"), [("5", ["9"]), (None, []), ("7", [])])
def test_an_override_that_another_run_may_have_restored_is_restored_only_where_it_shows(read, written):
    states = overrides.tracked([Override(BROKER, KEY, "9", ("5",), doubtful=True)])
    seen = Observation(now=0, configs={BROKER: {KEY: Setting(read, Origin.DYNAMIC_BROKER)}})
    assert [values[KEY] for values in overrides.reconcile(states, {}, seen, [BROKER]).changes.values()] == written


@pytest.mark.parametrize(
    ("read", "written"), [("7:1,0:2", ["7:1"]), ("0:2,1:6", ["1:6"]), ("0:2", [None]), ("7:1", [])]
)
def test_of_a_list_that_another_run_has_changed_only_our_entries_are_removed(read, written):
    key = "leader.replication.throttled.replicas"
    states = overrides.tracked([Override(TOPIC, key, "7:1", ("7:1,0:2,0:3",), doubtful=True)])
    seen = Observation(now=0, configs={TOPIC: {key: Setting(read, Origin.TOPIC)}})
    assert [values[key] for values in overrides.reconcile(states, {}, seen, [TOPIC]).changes.values()] == written
