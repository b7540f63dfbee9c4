"""`what-if --lose`, `--each-rack` and `--each-broker`."""

from collections import Counter
from random import Random

import pytest
from msgspec.structs import replace

from rackwise import BadInput, ok_to_stop, what_if
from rackwise.cluster.simulated import SimulatedCluster
from rackwise.model.snapshot import Quorum, Voter
from tests.support.clusters import busy, ring, saved, snapshot

SAFE = {"t": ring(range(1, 7), 6)}
MIXED = snapshot("abcabc", SAFE | {"weak": [(1, 4, 2), (2, 3, 1)], "solo": [(4,), (5,)]})


def voting(*voters, behind=(), leader=True):
    stamps = (Voter(v, 0 if v in behind else 10_000) for v in voters)
    return Quorum(voters[0] if leader else None, 2000, tuple(stamps))


@pytest.fixture
def ask(rackwise, tmp_path):
    def run(cluster, flags, expect=0):
        return rackwise("what-if", "--snapshot", saved(tmp_path / "s.json", cluster), *flags.split(), expect=expect)

    return run


def named(by_topic):
    return {(topic, n) for topic, numbers in by_topic.items() for n in numbers}


@pytest.mark.parametrize("seed", range(30))
def test_it_foretells_what_the_simulated_cluster_does(seed):
    random, brokers = Random(seed), range(1, 7)
    topics = {name: [random.sample(brokers, random.randint(1, 4)) for _ in range(8)] for name in "xyz"}
    cluster = SimulatedCluster(snapshot("abcabc", topics, min_isr=random.randint(1, 3)))
    stopped, *lost = random.sample(brokers, random.randint(2, 4))
    cluster.nodes.stop(stopped)
    cluster.clock.sleep(60)
    before = cluster.snapshot()
    found = what_if(before, lost)
    for broker in lost:
        cluster.nodes.stop(broker)
    cluster.clock.sleep(60)
    after, (loss,) = cluster.snapshot(), found.losses
    led = [p for p in after.partitions if p.leader is not None]
    offline = {p.id for p in after.partitions if p.leader is None}
    assert offline == named(loss.offline) | named(found.already_offline)
    short = {p.id for p in led if len(after.live_isr(p)) < after.need(p)}
    assert short == named(loss.read_only) | named(found.already_read_only) - offline
    elected = {(topic, n): b for topic, leaders in loss.new_leaders.items() for n, b in leaders.items()}
    assert elected == {p.id: p.leader for p in led if p.leader != before.partition[p.id].leader}
    assert Counter(p.leader for p in led) == Counter({each.id: each.leaders.after for each in loss.survivors})
    assert found.ok or ok_to_stop(before, lost)


def test_a_loss_is_told_by_topic_and_exits_1(ask):
    said = ask(MIXED, "--lose 1 --lose 4", expect=1).prose
    assert "Losing brokers 1,4 would stop 2 partitions. Offline: 1 partition of 1 topic. solo-0" in said
    assert "Refusing writes at acks=all: 1 partition of 1 topic. weak-0" in said
    assert "Losing broker 3 would stop nothing." in ask(MIXED, "--lose 3").out
    assert "t-2 would be led by broker 4" in ask(MIXED, "--lose 3 --verbose").out


def test_labels_name_what_is_lost(ask, tmp_path):
    assert ask(MIXED, "--lose rack=a --json", expect=1).json["losses"][0]["nodes"] == [1, 4]
    assert what_if(MIXED, "rack=c").losses[0].nodes == [3, 6]
    (tmp_path / "p.yaml").write_text("version: 1\nbrokers: [{match: [2, 6], labels: {host: h}}]")
    assert "Losing brokers 2,6 would stop 1 partition" in ask(MIXED, "--lose host=h --policy p.yaml", expect=1).out


def test_each_rack_and_each_broker_are_lost_in_turn(ask):
    racks = ask(MIXED, "--each-rack --json", expect=1).json["losses"]
    assert [(each["rack"], each["offline"], each["read_only"], each["ok"]) for each in racks] == [
        ("a", {"solo": [0]}, {"weak": [0]}, False),
        ("b", {"solo": [1]}, {}, False),
        ("c", {}, {}, True),
    ]
    assert [each.nodes for each in what_if(MIXED, each="broker").losses if not each.ok] == [[4], [5]]
    assert "Something stops for 2 of 6 brokers." in ask(MIXED, "--each-broker", expect=1).out
    assert "No partition stops if any one rack is lost." in ask(snapshot("abcabc", SAFE), "--each-rack").out


def test_what_is_broken_already_is_not_blamed_on_the_loss(ask):
    cluster = snapshot("abcabc", {"t": [(6,), (6, 1), (2, 3, 4)]}, down=[6])
    found = ask(cluster, "--lose 2 --json").json
    assert (found["already_offline"], found["already_read_only"], found["ok"]) == ({"t": [0]}, {"t": [1]}, True)
    assert "Already offline, whatever is lost: 1 partition" in ask(cluster, "--lose 6").out
    assert what_if(cluster, 1).losses[0].offline == {"t": [1]}


def test_a_broker_that_does_not_answer_is_not_counted_on_but_can_still_be_lost():
    cluster = snapshot("abc", {"t": [(1,), (1, 2, 3)]}).with_down([1])
    assert what_if(cluster, 1).losses[0].offline == {"t": [0]}
    assert (what_if(cluster, 2).losses[0].offline, what_if(cluster, 2).losses[0].read_only) == ({}, {"t": [1]})


def test_leaders_are_elected_as_kafka_does():
    rows = [
        {"replicas": [2, 3, 1], "leader": 3},  # a leader that survives stays
        {"replicas": [1, 2, 3, 4], "isr": [4, 3, 1], "leader": 1},  # the order of the list, and not of the ISR
        {"replicas": [4, 2, 3, 1], "adding": [4], "removing": [1], "leader": 1},
        {"replicas": [4, 5, 2, 1], "adding": [4, 5], "removing": [2, 1], "isr": [1, 2, 5], "leader": 1},
        {"replicas": [1, 2, 3], "isr": [1], "elr": [3]},
        {"replicas": [1, 2, 3], "isr": [1]},
        {"replicas": [1, 2, 3], "isr": [1, 2, 3], "offline": [2]},
    ]
    (loss,) = what_if(snapshot("abcabc", {"t": rows}), 1).losses
    assert loss.new_leaders == {"t": {1: 3, 2: 2, 3: 5, 4: 3, 6: 3}}
    assert (loss.offline, loss.unclean, loss.read_only) == ({"t": [5]}, 1, {"t": [6]})


def test_survivors_take_over_the_reads_and_feed_fewer_followers(ask):
    cluster = snapshot("abc", {"t": busy([(1, 2, 3), (2, 3, 1)], [1024, 2048], readers=3)})
    two, three = what_if(cluster, 1).losses[0].survivors
    assert (two.bytes_out.before, two.bytes_out.after, two.bytes_in.after) == (5 * 2048, 4 * 3072, 3072)
    assert (three.leaders.after, three.bytes_out.after) == (0, 0)
    assert "2 1 -> 2 3.0 10.0 -> 12.0" in ask(cluster, "--lose 1").prose
    assert "12.0 KiB/s on 2" in ask(cluster, "--each-rack").out
    assert what_if(MIXED, 1).losses[0].survivors[0].bytes_out is None


@pytest.mark.parametrize(
    ("quorum", "lost", "state", "ok"),
    [
        (voting(1, 2, 3), [1], "lives", True),
        (voting(1, 2, 4), [1, 4], "lost", False),
        (voting(1, 2, 3, behind=[2]), [3], "lost", False),
        (voting(101), [101], "lost", False),
        (voting(101, 102, 103), [1, 101], "lives", True),
        (voting(101, 102, 103, leader=False), [1], "already lost", False),
        (None, [1], "unknown", True),
    ],
)
def test_the_quorum_needs_a_majority_that_is_caught_up(quorum, lost, state, ok):
    found = what_if(snapshot("abcabc", SAFE, quorum=quorum), lost)
    assert (found.losses[0].quorum.state, found.ok) == (state, ok)


def test_without_a_quorum_nobody_is_elected(ask):
    cluster = snapshot("abcabc", {"t": [(1, 2, 3), (2, 3, 1), (2, 3, 5)]}, quorum=voting(1, 2, 4))
    (loss,) = what_if(cluster, [1, 4]).losses
    assert (loss.offline, loss.read_only, loss.leaders_changed) == ({"t": [0]}, {"t": [1]}, 0)
    assert "would stop the quorum and 2 partitions" in ask(cluster, "--each-rack", expect=1).prose


def test_the_rack_of_a_dedicated_controller_is_unknown_until_it_is_given(ask):
    cluster = snapshot("abcabc", SAFE, quorum=voting(101, 102, 103))
    assert "The rack of controllers 101-103 is unknown" in ask(cluster, "--each-rack").prose

    def states(racks):
        return [each.quorum.state for each in what_if(cluster, each="rack", controller_racks=racks).losses]

    assert states(None) == ["unknown"] * 3
    assert states("101=a,102=b") == ["unknown", "unknown", "lives"]
    assert states("101=a,102=b,103=d") == ["lives"] * 4
    assert "Losing rack a (nodes 1,4,101,102)" in ask(cluster, "--each-rack --controller-racks 101-102=a,103=b", 1).out


def test_the_record_is_no_obstacle():
    cluster = snapshot("abc", {"t": [(1, 2, 3)], "_rackwise": [(1,)]})
    assert what_if(replace(cluster, topics=cluster.topics[:1]), each="broker").ok


@pytest.mark.parametrize(
    ("cluster", "flags", "said"),
    [
        (snapshot("abcabc", SAFE, min_isr=None), "--lose 1", "--min-isr N"),
        (snapshot("abc", {"t": [{"replicas": [1, 2], "isr": None, "leader": 1}]}), "--each-broker", "in-sync replicas"),
        (snapshot("abcab-", SAFE), "--each-rack", "no rack is known for broker 6"),
        (replace(MIXED, partial=("It is for one topic.",)), "--lose 3", "only part of a cluster"),
        (replace(MIXED, quorum=replace(voting(1, 2, 3), fetch_timeout_ms=None)), "--lose 3", "fetch timeout"),
        (snapshot("a", {"t": [(1,)]}, down=[1]), "--each-rack", "No broker is up"),
        (MIXED, "--lose 9", "no node 9"),
        (MIXED, "--each-rack --controller-racks 1=a", "no dedicated controller 1"),
        (MIXED, "", "Ask one question"),
        (MIXED, "--lose 1 --size", "Ask one question"),
        (MIXED, "--each-rack --growth 5", "--growth goes with --size"),
    ],
)
def test_what_is_unknown_or_wrong_is_one_line_and_exit_2(ask, cluster, flags, said):
    (line,) = ask(cluster, flags, expect=2).err.splitlines()
    assert said in line


@pytest.mark.parametrize("asked", [{}, {"lose": 1, "each": "rack"}, {"each": "zone"}, {"lose": []}, {"lose": "x"}])
def test_a_program_asks_one_question(asked):
    with pytest.raises(BadInput):
        what_if(MIXED, **asked)
