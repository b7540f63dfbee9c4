"""`watch --rebalance` for goals other than counts: what lasts is evened, and noise moves nothing."""

import pytest

from rackwise import connect
from rackwise.cluster.simulated import Physics, SimulatedCluster
from rackwise.model.snapshot import PartitionId
from tests.support.clusters import busy, ring, snapshot
from tests.support.watching import Watched

MB = 10**6
EVEN = ring([1, 2, 3], 12)
LED_BY_1 = [PartitionId("t", n) for n in range(0, 12, 3)]


@pytest.fixture
def watching(tmp_path):
    def build(rows, racks="abc"):
        watched = Watched(tmp_path, {}, SimulatedCluster(snapshot(racks, {"t": rows}, size=10**9, disk=10**14)))
        watched.rebalance = lambda seconds, balance="traffic", **more: watched.run(
            seconds, remediate=True, rebalance=True, balance=balance, **more
        )
        return watched

    return build


def write(watched, at, rate):
    watched.at(at, lambda: [watched.cluster.produce(partition, rate) for partition in LED_BY_1])


@pytest.mark.slow
def test_a_broker_that_stays_hot_is_relieved_once_and_with_no_copy(watching):
    watched = watching(busy(EVEN, [4 * MB, MB, MB] * 4))
    watched.rebalance(7200)
    [at] = watched.times("Repairing")
    assert 300 <= at <= 400 and watched.times("with 0 moves: broker 1 is above its share of traffic out.")
    assert watched.board.fresh.traffic.hot == ()


@pytest.mark.slow
def test_an_imbalance_of_less_than_twice_the_tolerance_is_left(watching):
    rates = [1_140_000, MB, MB] * 4
    left, evened = watching(busy(EVEN, rates)), watching(busy(EVEN, rates))
    left.rebalance(3600)
    assert [spot.broker for spot in left.board.fresh.traffic.hot] == [1] and not left.times("Repairing")
    evened.rebalance(3600, tolerance=4)
    assert len(evened.times("Repairing")) == 1


@pytest.mark.slow
def test_bursts_move_nothing_though_the_average_remembers_them(watching):
    watched, hot = watching(busy(EVEN, MB)), []
    for at in (1000, 2000, 3000):
        write(watched, at, 10 * MB)
        write(watched, at + 60, MB)
        watched.at(at + 600, lambda: hot.extend(spot.broker for spot in watched.board.fresh.traffic.hot))
    watched.rebalance(4000)
    assert hot == [1, 1, 1] and not watched.times("Repairing")


@pytest.mark.slow
def test_what_no_move_can_mend_is_not_shuffled_about(watching):
    watched = watching(busy(EVEN, [50 * MB] + [MB] * 11))
    for step in range(1, 20):
        rate, partition = MB + step % 3 * 10**5, PartitionId("t", 1 + step % 11)
        watched.at(600 * step, lambda rate=rate, partition=partition: watched.cluster.produce(partition, rate))
    watched.rebalance(12_000)
    repairs = watched.times("Repairing")
    assert len(repairs) <= 2 and watched.times("with 0 moves") == repairs
    assert [p.id for p in watched.cluster.truth().partitions if p.topic == "t" and p.leader == 1] == LED_BY_1[:1]
    assert max(repairs) < 3000 < max(watched.times("no plan would help much"), default=0)


def test_nothing_moves_for_traffic_while_readers_cannot_be_seen(watching):
    watched = watching(busy(EVEN, [4 * MB, MB, MB] * 4))
    watched.cluster.traffic.consume("secret", LED_BY_1[0])
    watched.cluster.traffic.hidden_groups.add("secret")
    watched.rebalance(3600)
    assert watched.times("too little of the traffic is known") and not watched.times("Repairing")


def test_the_time_that_a_broker_was_down_does_not_count_as_an_imbalance_lasting(watching):
    watched = watching(busy(EVEN, [4 * MB, MB, MB] * 4))
    watched.at(200, lambda: watched.cluster.nodes.stop(3))
    watched.at(1000, lambda: watched.cluster.nodes.start(3))
    watched.rebalance(2000)
    assert watched.times("Repairing")[0] >= 1300


@pytest.mark.slow
@pytest.mark.parametrize("balance", ["storage", "topic", "count,storage,traffic"])
def test_other_goals_fill_empty_brokers_within_the_budget(watching, balance):
    watched = watching(busy(EVEN, MB), racks="abcabc")
    watched.rebalance(3000, balance, budget=10)
    assert 0 < watched.metric("rackwise_repair_moves_total") <= 10


@pytest.mark.slow
def test_a_violation_still_gets_its_grace_beside_an_imbalance_that_cannot_be_mended(watching):
    watched = watching(busy(EVEN, [50 * MB] + [MB] * 11), racks="abca")
    watched.at(3000, lambda: watched.cluster.admin.create_topic("poc_a", [(4, 2, 3)], {}))
    watched.rebalance(3200)
    assert watched.cluster.partition(PartitionId("poc_a", 0)).replicas == (4, 2, 3)


@pytest.mark.parametrize(
    ("flags", "said"),
    [
        (["--balance", "storage"], "--balance goes with --remediate --rebalance."),
        (
            ["--remediate", "--rebalance", "--balance", "traffic,count", "--average", "0"],
            "needs traffic to be measured",
        ),
    ],
)
def test_a_goal_that_could_do_nothing_is_bad_input(rackwise, flags, said):
    assert said in rackwise("watch", "-b", "127.0.0.1:1", *flags, expect=2).prose


def test_a_repair_leaves_out_partitions_that_only_await_an_election(watching):
    awaiting = [{"replicas": (2, 3), "leader": 3}] * 4 + [{"replicas": (3, 2), "leader": 2}] * 2
    watched = watching([(1, 3)] * 6 + awaiting)
    watched.rebalance(1000, "leaders")
    assert len(watched.times("Repairing")) == len(watched.times("Repairing 2 partitions with 0 moves")) == 1


@pytest.mark.slow
@pytest.mark.parametrize("lost", [False, True])
def test_a_retired_broker_is_not_refilled_nor_a_demoted_one_made_leader(tmp_path, simulate, lost):
    cluster = simulate(snapshot("abcabc", {"t": ring(range(1, 7), 12)}), physics=Physics(version="3.7"))
    with connect("any") as connected:
        connected.retire_brokers(4).run()
        connected.demote_brokers(2).run()
    if lost:
        cluster.record.lose(10**6)
    watched = Watched(tmp_path, {}, cluster)
    watched.run(3600, remediate=True, rebalance=True)
    assert all(4 not in p.replicas and 2 not in (p.leader, p.replicas[0]) for p in cluster.truth().partitions)
    assert bool(watched.times("Not repairing: Brokers may be retired")) == lost
