"""Plans for brokers with several disks, against an independent judge and brute force, on seeded clusters."""

from fractions import Fraction
from itertools import product
from random import Random

import pytest
from msgspec.structs import replace

import rackwise
from rackwise import Refused, Request
from rackwise.formats.plan import encode_plan
from tests.support.jbod import cordoned, failed, fills, jbod, judged, logs_by_dir
from tests.support.seeds import seeds

WITH_DIRS = ["log-dirs", "count,log-dirs", "storage,log-dirs", "traffic,log-dirs", "count,storage,traffic,log-dirs"]
OTHERS = ["count", "topic", "storage", "traffic", "count,storage", "leaders", "none"]


def troubled_case(seed):
    """Any goal, with disks that may be tight, cordoned, failed or removed, and a budget."""
    rng = Random(seed)
    disks = rng.choice([(1, 1), (1, 1, 1), (1, 2, 4), (2, 1, 1, 1)])
    shape = {"unused": rng.randint(0, 1), "empty": rng.choice((0, 0, 3)), "fullest": rng.choice((0.3, 0.8, 0.95))}
    cluster = jbod(seed, rng.choice((3, 6, 6, 9)), rng.choice((5, 30, 90)), disks, **shape)

    def some_dir():
        return rng.randint(1, 3), f"/d{rng.randrange(len(disks))}"

    for trouble in (cordoned, failed):
        if rng.random() < 0.3:
            cluster = trouble(cluster, *some_dir())
    return cluster, Request(
        balance=rng.choice(WITH_DIRS + OTHERS),
        tolerance=rng.choice((2, 5, 20)),
        remove=rng.choice([(), (), (), (3,)]),
        remove_log_dirs=rng.choice([(), (some_dir(),), (some_dir(), some_dir()), ((None, "/d1"),)]),
        exclude=rng.choice([(), (), (), ("t0",)]),
        max_disk=rng.choice((90, 90, 70)),
        max_moves=rng.choice((None, None, None, 0, 4)),
        max_bytes=rng.choice((None, None, None, 10**10)),
    )


def shuffled(cluster, rng):
    def mixed(items):
        return tuple(rng.sample(items, len(items)))

    brokers = [replace(b, log_dirs=mixed(b.log_dirs)) for b in cluster.brokers]
    return replace(cluster, brokers=mixed(brokers), topics=mixed(cluster.topics), partitions=mixed(cluster.partitions))


def are_even(cluster, broker, tolerance):
    own = cluster.broker[broker]
    level = 1 - Fraction(own.free_bytes, own.total_bytes)
    return all(abs(fill - level) <= level * tolerance / 100 for fill in fills(cluster, broker).values())


@pytest.mark.parametrize("seed", seeds(120))
def test_every_plan_keeps_its_promises_whatever_the_order_of_the_input(seed):
    cluster, request = troubled_case(seed)
    try:
        proposal = rackwise.plan(cluster, request)
    except Refused:
        return
    judged(cluster, request, proposal)
    assert encode_plan(rackwise.plan(shuffled(cluster, Random(seed)), request).plan) == encode_plan(proposal.plan)


@pytest.mark.parametrize("seed", seeds(120))
def test_planning_again_copies_nothing_unless_the_first_plan_fell_short(seed):
    cluster, request = troubled_case(seed)
    request = replace(request, max_moves=None, max_bytes=None)
    try:
        first = rackwise.plan(cluster, request)
    except Refused:
        return
    figures = [f for b in first.brokers for f in b.figures.values()] + [each.bytes for each in first.log_dirs]
    may_return = any(each.failed for b in cluster.brokers for each in b.log_dirs)  # to the broker that it had to leave
    if not may_return and not first.held and not any(figure.outside for figure in figures):
        assert rackwise.plan(judged(cluster, request, first), request).plan.partitions == ()


@pytest.mark.parametrize("seed", seeds(10))
@pytest.mark.parametrize(("disks", "unused"), [((1, 1, 1, 1), 0), ((1, 2, 4), 0), ((1, 1, 1), 1)])
def test_each_disk_ends_in_its_band_and_no_replica_leaves_its_broker(seed, disks, unused):
    cluster, request = jbod(seed, 3, 300, disks, unused), Request(balance="log-dirs", tolerance=2)
    proposal = rackwise.plan(cluster, request)
    after = judged(cluster, request, proposal)
    assert all(change.replicas == change.origin for change in proposal.plan.partitions)
    assert all(are_even(after, b, 2) for b in after.broker)
    assert proposal.bytes <= 1.02 * proposal.bytes_lower_bound


@pytest.mark.parametrize("seed", seeds(5))
@pytest.mark.parametrize("goal", WITH_DIRS[1:])
def test_brokers_and_their_disks_are_evened_together(seed, goal):
    cluster, request = jbod(seed, 6, 600, (1, 1, 2), empty=3), Request(balance=goal)
    proposal = rackwise.plan(cluster, request)
    after = judged(cluster, request, proposal)
    assert not any(figure.outside for b in proposal.brokers for figure in b.figures.values())
    if "storage" in goal:
        level = Fraction(sum(logs_by_dir(after.partitions).values()), sum(b.total_bytes for b in after.brokers))
        assert all(abs(fill / level - 1) <= 0.05 for b in after.broker for fill in fills(after, b).values())
    else:
        assert all(are_even(after, b, 5) for b in after.broker)


@pytest.mark.parametrize("seed", seeds(40))
def test_a_few_replicas_are_evened_with_the_fewest_bytes_and_the_bound_is_below_them(seed):
    cluster, request = jbod(seed, 3, 8, (1, 1, 2), fullest=0.1), Request(balance="log-dirs", tolerance=30)
    proposal, fewest = rackwise.plan(cluster, request), 0
    for broker in cluster.brokers:
        held = [(p.size, p.log_dir(broker.id)) for p in cluster.partitions if broker.id in p.replicas]
        level, costs = sum(size for size, _ in held) / broker.total_bytes, []
        shares = {each.path: level * each.total_bytes for each in broker.log_dirs}
        for choice in product(shares, repeat=len(held)):
            ends = list(zip(held, choice, strict=True))
            if all(abs(sum(n for (n, _), to in ends if to == d) - share) <= 0.3 * share for d, share in shares.items()):
                costs.append(sum(size for (size, home), to in ends if home != to))
        if not costs:
            assert any(each.bytes.outside for each in proposal.log_dirs if each.broker == broker.id)
            return
        fewest += min(costs)
    assert proposal.bytes_lower_bound <= fewest == proposal.bytes


@pytest.mark.parametrize("seed", seeds(20))
def test_a_drain_copies_only_what_the_dir_holds_and_spills_only_what_does_not_fit(seed):
    cluster = jbod(seed, 6, 90, (1, 1, 1), empty=3, fullest=0.3 if seed % 2 else 0.9)
    request = Request(remove_log_dirs=((1, "/d0"),), max_disk=90 if seed % 2 else 65)
    proposal = rackwise.plan(cluster, request)
    after = judged(cluster, request, proposal)
    assert proposal.bytes == proposal.bytes_lower_bound == logs_by_dir(cluster.partitions)[1, "/d0"]
    kept = after.broker[1].log_dirs[1:]
    room = max(each.free_bytes - each.total_bytes * (100 - request.max_disk) / 100 for each in kept)
    assert all(cluster.partition[c.id].size > room for c in proposal.plan.partitions if 1 not in c.replicas)


@pytest.mark.parametrize("seed", seeds(10))
def test_plans_under_a_budget_add_up_to_a_drain(seed):
    cluster, request = jbod(seed, 3, 60), Request(remove_log_dirs=((None, "/d2"),), max_bytes=25 * 2**30)
    left = sum(size for (_, path), size in logs_by_dir(cluster.partitions).items() if path == "/d2")
    while left:
        proposal = rackwise.plan(cluster, request)
        cluster, left = judged(cluster, request, proposal), left - proposal.bytes
        assert proposal.bytes and left == (proposal.remainder.bytes if proposal.remainder else 0)
