"""`--replace`, `--keep-racks`, the marks that a snapshot carries, and refusals for want of room."""

from collections import Counter
from random import Random

import pytest
from msgspec.structs import replace

import rackwise
from rackwise import BadInput, Refused, Request
from rackwise.formats.plan import encode_plan
from rackwise.model.policy import Policy, Range, Rule, Selector, Spread
from rackwise.model.record import RECORD_TOPIC
from rackwise.model.snapshot import Broker
from rackwise.planner.new_partitions import NewPartitions
from rackwise.policy.planned import after
from tests.support.clusters import ring, snapshot
from tests.support.seeds import seeds

GOALS = ["count", "topic", "storage", "count,storage", "leaders", "none"]
SPARE = snapshot("abcab", {"t": ring([1, 2, 3], 6)})


def with_broker(cluster, b, **fields):
    return replace(
        cluster, brokers=tuple(replace(each, **fields) if each.id == b else each for each in cluster.brokers)
    )


def without_broker(cluster, b):
    return replace(cluster, brokers=tuple(each for each in cluster.brokers if each.id != b))


def targets(proposal):
    return {str(change.id): change.replicas for change in proposal.plan.partitions}


def only(*brokers):
    return Selector(frozenset(brokers))


def careless_cluster(rng, down=()):
    """Three racks of three, placed with no regard to them."""
    topics = {t: [rng.sample(range(1, 10), rng.randint(2, 3)) for _ in range(rng.randint(1, 20))] for t in "tuv"}
    racks = {b: "abc"[(b - 1) % 3] for b in range(1, 13)}
    return snapshot(racks, topics, min_isr=1, down=down), racks


@pytest.mark.parametrize("seed", seeds(60))
def test_a_successor_takes_exactly_the_old_replicas_and_places(seed):
    rng = Random(seed)
    state, old = rng.choice(["live", "dead", "gone"]), rng.randint(1, 9)
    cluster, _ = careless_cluster(rng, () if state == "live" else (old,))
    cluster = without_broker(cluster, old) if state == "gone" else cluster
    new = 10 + (old - 1) % 3
    request = Request(replace=(old, new), allow_fewer_racks=state == "gone")
    proposal = rackwise.plan(cluster, request)
    assert targets(proposal) == {
        str(p.id): tuple(new if b == old else b for b in p.replicas) for p in cluster.partitions if old in p.replicas
    }
    assert proposal.moves == proposal.lower_bound == len(proposal.plan.partitions)
    assert (proposal.goal, proposal.plan.claims.remove) == ("none", (old,))
    assert rackwise.plan(after(proposal.plan, cluster), request).plan.partitions == ()


@pytest.mark.parametrize("goal", GOALS)
@pytest.mark.parametrize("seed", seeds(10))
def test_beside_other_requests_each_successor_still_gets_every_replica(seed, goal):
    cluster, _ = careless_cluster(Random(seed))
    proposal = rackwise.plan(cluster, Request(replace={1: 10, 2: 11}, remove=3, balance=goal))
    done = after(proposal.plan, cluster)
    for before, now in zip(cluster.partitions, done.partitions, strict=True):
        assert {b + 9 for b in before.replicas if b < 3} <= set(now.replicas) and min(now.replicas) > 3
    assert rackwise.check(done, empty="1-3").groups == rackwise.check(done).groups


def test_successors_in_one_rack_do_not_take_each_others_places():
    cluster = snapshot("-----", {"t": ring([1, 2, 3], 3)})
    planned = rackwise.plan(cluster, Request(replace={1: 5, 2: 4}))
    assert targets(planned) == {"t-0": (5, 4, 3), "t-1": (4, 3, 5), "t-2": (3, 5, 4)}


@pytest.mark.parametrize(
    ("cluster", "flags", "reason"),
    [
        (SPARE, {"replace": "1:2"}, "t-0 would have two replicas on one broker. The same goes for 5 more"),
        (SPARE, {"replace": "1:4,2:4"}, "would have two replicas on one broker"),
        (SPARE, {"replace": "1:5"}, "less spread over racks, which takes --allow-fewer-racks"),
        (SPARE, {"replace": "1:5", "allow_fewer_racks": True, "keep_racks": True}, "--keep-racks forbids"),
        (without_broker(snapshot("abcab", {"t": [(1, 2, 3)]}, down=[1]), 1), {"replace": "1:5"}, "is unknown"),
        (with_broker(SPARE, 4, alive=False), {"replace": "1:4"}, "Broker 4 is down"),
        (with_broker(SPARE, 4, retired=True), {"replace": "1:4"}, "rackwise broker reinstate 4"),
        (with_broker(SPARE, 4, cordoned=True), {"replace": "1:4"}, "Broker 4 is cordoned"),
        (with_broker(SPARE, 4, rack=None), {"replace": "1:4"}, "No rack is known for broker 4"),
        (
            with_broker(SPARE, 4, total_bytes=5000, free_bytes=5000),
            {"replace": "1:4"},
            "Room is lacking for 1.5 KiB in rack a. Choose a larger successor",
        ),
    ],
)
def test_a_successor_that_will_not_do_is_refused_with_the_reason(cluster, flags, reason):
    with pytest.raises(Refused, match=reason):
        rackwise.plan(cluster, Request(**flags))


@pytest.mark.parametrize(
    "rule",
    [
        Rule("r", ("t",), never=only(4)),
        Rule("r", ("other",), only=only(4), dedicated=True),
        Rule("r", ("t",), leader=only(1, 2, 3)),
    ],
)
def test_a_successor_that_the_policy_bars_is_refused(rule):
    with pytest.raises(Refused, match="would break rule 'r'"):
        rackwise.plan(SPARE, Request(replace="1:4"), policy=Policy(rules=(rule,)))
    warned = rackwise.plan(SPARE, Request(replace="1:4"), policy=Policy(rules=(replace(rule, severity="warning"),)))
    assert warned.moves == 6 and [left.rule for left in warned.unmended] == ["r"]


def test_what_was_wrong_before_does_not_stop_a_replacement_and_is_named():
    cluster = snapshot("abba", {"t": [(1, 2, 3)]})
    rules = Rule("apart", ("t",), spread=Spread("rack", 1)), Rule("four", ("t",), factor=Range(4))
    proposal = rackwise.plan(cluster, Request(replace="1:4"), policy=Policy(rules=rules))
    assert targets(proposal) == {"t-0": (4, 2, 3)}
    assert {left.rule for left in proposal.unmended} == {"apart", "four"}


@pytest.mark.parametrize(
    ("flags", "reason"),
    [
        ({"replace": "1:1"}, "cannot replace itself"),
        ({"replace": "1:4,1:5"}, "two successors"),
        ({"replace": "1:4,4:5"}, "is to be emptied too"),
        ({"replace": "1:4", "remove": 4}, "is to be emptied too"),
        ({"replace": "1:9"}, "pass --add-broker 9:RACK"),
        ({"keep_racks": True, "ignore_racks": True}, "contradict"),
    ],
)
def test_a_request_that_makes_no_sense_is_bad_input(flags, reason):
    with pytest.raises(BadInput, match=reason):
        rackwise.plan(SPARE, Request(**flags))


def test_a_successor_in_another_rack_is_taken_and_noted_if_no_rack_is_lost():
    proposal = rackwise.plan(snapshot("abcd", {"t": [(2, 1, 3)]}), Request(replace="1:4"))
    assert targets(proposal) == {"t-0": (2, 4, 3)}
    assert "Broker 4 is in rack d, and broker 1, which it replaces, is in rack a." in proposal.notes


def test_a_broker_that_has_left_has_nothing_to_hand_over():
    proposal = rackwise.plan(SPARE, Request(replace="9:4"))
    assert proposal.plan.partitions == () and "has no broker 9" in proposal.notes[0]


def test_the_record_does_not_stand_in_the_way_of_a_replacement():
    cluster = snapshot("abcaa", {"t": [(1, 2, 3)], RECORD_TOPIC: [(1, 4, 2)]})
    assert targets(rackwise.plan(cluster, Request(replace="1:4"))) == {"_rackwise-0": (3, 4, 2), "t-0": (4, 2, 3)}


def test_a_replacement_replaces_a_failed_replica_only_in_its_own_partitions():
    rows = [{"replicas": [1, 2, 3], "offline": [2]}, {"replicas": [4, 2, 3], "offline": [2]}]
    proposal = rackwise.plan(snapshot("abcaba", {"t": rows}), Request(replace="1:6"))
    assert targets(proposal) == {"t-0": (6, 5, 3)}
    assert any("left in t-1. Plan without --replace" in note for note in proposal.notes)


def test_a_demoted_successor_follows():
    proposal = rackwise.plan(with_broker(SPARE, 4, demoted=True), Request(replace="1:4"))
    assert proposal.moves == 6 and [b.leaders.after for b in proposal.brokers] == [0, 3, 3, 0, 0]


@pytest.mark.parametrize("goal", GOALS)
@pytest.mark.parametrize("seed", seeds(15))
def test_keep_racks_leaves_every_partition_in_its_racks(seed, goal):
    rng = Random(seed)
    (cluster, racks), removed = careless_cluster(rng), rng.randint(1, 9)
    request = Request(remove=removed, keep_racks=True, balance=goal)
    proposal = rackwise.plan(cluster, request)
    done = after(proposal.plan, cluster)
    for before, now in zip(cluster.partitions, done.partitions, strict=True):
        assert sorted(map(racks.get, before.replicas)) == sorted(map(racks.get, now.replicas))
        assert removed not in now.replicas
    if goal in ("none", "leaders"):
        assert proposal.moves == sum(removed in p.replicas for p in cluster.partitions)
    if "storage" not in goal:
        assert proposal.moves == proposal.lower_bound
        assert rackwise.plan(done, request).plan.partitions == ()


@pytest.mark.parametrize(("factor", "kept"), [(2, "ab"), (4, "aabb"), (5, "aaabb")])
def test_keep_racks_changes_a_factor_within_the_racks_in_use(factor, kept):
    cluster = snapshot("aaabbcc", {"t": [(1, 2, 4)]})
    proposal = rackwise.plan(cluster, Request(topics="t", replication_factor=factor, keep_racks=True))
    assert "".join(sorted(cluster.broker[b].rack for b in targets(proposal)["t-0"])) == kept


def test_keep_racks_says_what_it_lacks():
    with pytest.raises(Refused, match="1 replica in rack c, which has 0 brokers that it may use"):
        rackwise.plan(SPARE, Request(remove=3, keep_racks=True))
    gone = without_broker(snapshot("abcab", {"t": [(1, 2, 3)]}, down=[1]), 1)
    with pytest.raises(BadInput, match="needs the rack of broker 1"):
        rackwise.plan(gone, Request(remove=1, keep_racks=True))


@pytest.mark.parametrize("goal", [None, *GOALS])
@pytest.mark.parametrize("seed", seeds(10))
def test_marks_act_as_the_flags_do(seed, goal):
    rng = Random(seed)
    (cluster, _), (retired, demoted) = careless_cluster(rng), rng.sample(range(1, 10), 2)
    marked = with_broker(with_broker(cluster, retired, retired=True), demoted, demoted=True)
    proposal = rackwise.plan(marked, Request(balance=goal, brokers=rng.choice([None, "1-12"])))
    flagged = rackwise.plan(cluster, Request(balance=goal or "count", remove=retired, demote=demoted))
    assert encode_plan(proposal.plan) == encode_plan(flagged.plan)
    assert proposal.goal == (goal or "count") and proposal.brokers[retired - 1].role == "retired"
    assert any(f"`rackwise broker reinstate {retired}`" in note for note in proposal.notes)


@pytest.mark.slow
@pytest.mark.parametrize("goal", GOALS)
@pytest.mark.parametrize("left", [Broker(9, "z", True), Broker(9, None, True), Broker(9, alive=False)])
def test_an_empty_retired_broker_disturbs_nothing(goal, left):
    cluster = snapshot("aabb", {"t": ring([1, 2, 3], 8)})
    marked = replace(cluster, brokers=(*cluster.brokers, replace(left, retired=True)))
    plain, proposal = (rackwise.plan(each, Request(balance=goal)) for each in (cluster, marked))
    assert (proposal.moves, proposal.bytes, proposal.plan.claims.remove) == (plain.moves, plain.bytes, ())
    for with_it, without in zip(proposal.brokers, plain.brokers, strict=False):
        assert [f.band for f in with_it.figures.values()] == [f.band for f in without.figures.values()]
    assert proposal.notes == plain.notes or not proposal.plan.partitions  # which then tells what `check` finds


def test_new_partitions_keep_off_a_retired_broker_and_are_not_led_by_a_demoted_one():
    new = NewPartitions(with_broker(with_broker(SPARE, 4, retired=True), 2, demoted=True), None, "fresh")
    lists = new.place(12, 3)
    assert Counter(b for replicas in lists for b in replicas) == {1: 12, 2: 6, 3: 12, 5: 6}
    assert Counter(replicas[0] for replicas in lists) == {1: 4, 3: 4, 5: 4}
    assert all(2 not in replicas[:2] for replicas in lists)
    assert set(new.place(6, 1)) == {(1,), (3,), (5,)}
    assert "Broker 4 is retired" in new.complaints([(4, 5, 3)])[0]
    assert "Demoted broker 2 would lead" in new.complaints([(2, 1, 3)])[0]
    with pytest.raises(Refused, match="broker reinstate 4"):
        new.place(1, 5)


def test_a_refusal_for_want_of_room_says_how_much_each_rack_lacks():
    cluster = snapshot("abcaab", {"t": ring([1, 2, 3], 10)}, size=2**30)
    for b, gibs in ((4, 3), (5, 4), (6, 8)):
        cluster = with_broker(cluster, b, total_bytes=gibs * 2**30, free_bytes=gibs * 2**30)
    with pytest.raises(Refused, match=r"Room is lacking for 3\.0 GiB in rack a\."):
        rackwise.plan(cluster, Request(remove=1, max_disk=100))
    with pytest.raises(Refused, match=r"5\.0 GiB in all: 3\.0 GiB in rack a and 2\.0 GiB in rack b\."):
        rackwise.plan(cluster, Request(remove="1,2", max_disk=100))
