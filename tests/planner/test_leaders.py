"""Leaders and peers: who is made preferred, who is elected, and how evenly."""

from collections import Counter
from itertools import product
from random import Random

import pytest
from msgspec.structs import replace

import rackwise
from rackwise import Request
from rackwise.formats.plan import encode_plan
from rackwise.model.policy import Policy, Rule, Selector
from rackwise.planner.new_partitions import NewPartitions
from rackwise.planner.search import topic_leader_program
from rackwise.policy.planned import after
from tests.support.clusters import ring, snapshot
from tests.support.seeds import seeds

GOALS = ["count", "topic", "storage", "leaders", "none"]


def lists_after(cluster, proposal):
    targets = {change.id: change.replicas for change in proposal.plan.partitions}
    return [targets.get(partition.id, partition.replicas) for partition in cluster.partitions]


def squares(items):
    return sum(n * n for n in Counter(items).values())


def shaken(rng, brokers, partitions, factor=3):
    """A cluster after a crash: some replicas lag, and any in-sync one may be leading."""
    topics = {}
    for _ in range(partitions):
        replicas = rng.sample(range(1, brokers + 1), factor)
        isr = [b for b in replicas if rng.random() < 0.75] or replicas[-1:]
        topics.setdefault(rng.choice("tuv"), []).append({"replicas": replicas, "isr": isr, "leader": rng.choice(isr)})
    return snapshot("-" * brokers, topics, min_isr=1)


@pytest.mark.parametrize("goal", GOALS)
@pytest.mark.parametrize("seed", seeds(20))
def test_no_lagging_replica_is_made_preferred_and_the_right_elections_are_listed(seed, goal):
    rng = Random(seed)
    cluster, demoted = shaken(rng, 6, 40), rng.randint(1, 6)
    proposal = rackwise.plan(cluster, Request(balance=goal, demote=demoted, tolerance=0))
    awaiting = set()
    for p, (first, *rest) in zip(cluster.partitions, lists_after(cluster, proposal), strict=True):
        assert first in (p.replicas[0], *p.isr) or first not in p.replicas or not set(p.isr) & set(rest)
        if set(p.isr) - {demoted} and {first, *rest} == set(p.replicas):
            assert first != demoted and (p.leader != demoted or first in p.isr)
        unchanged = (first, *rest) == p.replicas
        if unchanged and first != p.leader and first in p.isr and (goal != "none" or p.leader == demoted):
            awaiting.add(p.id)
    assert {change.id for change in proposal.plan.partitions if change.replicas == change.origin} == awaiting
    assert proposal.elections == len(awaiting)


def test_no_election_is_listed_that_is_not_selected_is_moving_or_would_go_to_a_demoted_broker():
    off = {"replicas": [1, 2, 3], "leader": 2}
    rows = [off, {**off, "replicas": [1, 2, 3, 4], "adding": [4], "removing": [3]}, {**off, "isr": [2, 3]}]
    cluster = snapshot("abcc", {"t": rows, "u": [off]})
    proposal = rackwise.plan(cluster, Request(balance="leaders", tolerance=100, exclude="u"))
    assert not {"t-1", "u-0"} & {str(change.id) for change in proposal.plan.partitions}
    cordoned = replace(cluster, brokers=tuple(replace(b, cordoned=b.id == 3) for b in cluster.brokers))
    assert rackwise.plan(cordoned, Request(balance="leaders")).elections == 2
    assert rackwise.plan(cordoned, Request(balance="leaders", demote=1)).elections == 0


@pytest.mark.parametrize("seed", seeds(40))
def test_a_falling_factor_keeps_the_preferred_or_the_acting_leader_first(seed):
    rng = Random(seed)
    cluster = shaken(rng, 7, 30, factor=4)
    if unknown := seed % 4 == 0:
        cluster = replace(
            cluster, partitions=tuple(type(p)(p.topic, p.partition, p.replicas) for p in cluster.partitions)
        )
    proposal = rackwise.plan(cluster, Request(topics="*", replication_factor=rng.randint(1, 3)))
    assert proposal.moves == 0
    for p, replicas in zip(cluster.partitions, lists_after(cluster, proposal), strict=True):
        assert replicas[0] == (p.replicas[0] if unknown or p.replicas[0] in replicas else p.leader)


def test_the_band_of_leaders_is_only_over_brokers_that_may_hold_them():
    cluster = snapshot("abcabc", {"t": [(1, 2, 3)] * 12, "other": ring([4, 5, 6], 30)})
    policy = Policy(rules=(Rule("three", ("t",), only=Selector(frozenset({1, 2, 3}))),))
    for flags, rules in (({"brokers": "1-3"}, None), ({}, policy)):
        proposal = rackwise.plan(cluster, Request(topics="t", **flags), policy=rules)
        assert [b.leaders.band for b in proposal.brokers] == [(4, 4)] * 3 + [None] * 3
        assert [b.leaders.after for b in proposal.brokers] == [4] * 3 + [10] * 3
        assert not any("band" in note for note in proposal.notes)


def migration(rng, racks):
    """Old brokers from 1, and new ones from 11, two to each old one's rack."""
    old = dict(enumerate(racks, 1))
    every = old | {10 * n + b: rack for n in (1, 2) for b, rack in old.items()}
    topics = {t: ring(rng.sample(list(old)[:3], 3) if racks[0] == "-" else old, rng.randint(8, 40)) for t in "tuv"}
    return snapshot({b: None if rack == "-" else rack for b, rack in every.items()}, topics), list(old)


@pytest.mark.parametrize("racks", ["abc", "abcabc", "---"])
@pytest.mark.parametrize("seed", seeds(15))
def test_a_migration_keeps_places_and_evens_leaders_and_varies_peers(seed, racks):
    cluster, old = migration(Random(seed), racks)
    cluster = after(rackwise.plan(cluster, Request(balance="none", brokers=old)).plan, cluster)
    proposal = rackwise.plan(cluster, Request(remove=old))
    rack = {b.id: b.rack for b in cluster.brokers}
    assert all(list(map(rack.get, c.replicas)) == list(map(rack.get, c.origin)) for c in proposal.plan.partitions)
    new = [b for b in proposal.brokers if b.id not in old]
    for name in set(rack.values()):
        for counts in zip(*((b.leaders.after, b.replicas.after) for b in new if b.rack == name), strict=True):
            assert max(counts) - min(counts) <= 1
    for b in new:
        possible = sum(other.id != b.id and (other.rack != b.rack or b.rack is None) for other in new)
        assert b.peers.after >= min(possible, b.replicas.after) * 3 // 4


@pytest.mark.parametrize("seed", seeds(60))
def test_no_other_choice_of_takers_leaves_the_leaders_more_even(seed):
    rng = Random(seed)
    rows = [rng.sample([rng.choice([1, 1, 4, 7]), 2, 3], 3) for _ in range(rng.randint(3, 12))] + [[1, 2, 3]]
    cluster = snapshot({1: "a", 2: "b", 3: "c", 4: "a", 7: "a", 8: "a"}, {f"t{n}": [r] for n, r in enumerate(rows)})

    def cost(lists):
        return squares(b for replicas in lists for b in replicas), squares(replicas[0] for replicas in lists)

    options = [[[new if b == 1 else b for b in r] for new in ((4, 7, 8) if 1 in r else (1,))] for r in rows]
    assert cost(lists_after(cluster, rackwise.plan(cluster, Request(remove=1)))) == min(map(cost, product(*options)))


def test_what_a_demoted_broker_led_is_shared_evenly_under_none():
    cluster = snapshot("abc", {"t": [(1, 2, 3)] * 6 + [(2, 1, 3)] * 2})
    proposal = rackwise.plan(cluster, Request(balance="none", demote=1))
    assert [b.leaders.after for b in proposal.brokers] == [0, 4, 4] and proposal.leaders_changed == 6


def leader_costs(cluster, proposal, leaders):
    """How uneven the topics are, how far the totals are outside their bands, and how many leaders change."""
    led = Counter(leaders)
    outside = (max(0, b.leaders.band[0] - led[b.id], led[b.id] - b.leaders.band[1]) for b in proposal.brokers)
    pairs = list(zip(cluster.partitions, leaders, strict=True))
    changed = sum(p.replicas[0] != b for p, b in pairs)
    return squares((p.topic, b) for p, b in pairs), sum(n * n for n in outside), changed


@pytest.mark.parametrize("flags", [{"balance": "topic"}, {"balance": "leaders", "topics": "*"}])
@pytest.mark.parametrize("seed", seeds(60))
def test_brute_force_finds_no_better_leaders_by_topic(seed, flags):
    rng, topics = Random(seed), {}
    for _ in range(rng.randint(4, 9)):
        topics.setdefault(rng.choice("tu"), []).append(sorted(rng.sample(range(1, 5), rng.randint(1, 3))))
    cluster = snapshot("----", topics, min_isr=1)
    request = Request(tolerance=rng.choice([0, 60]), **flags)
    proposal = rackwise.plan(cluster, request)
    lists = lists_after(cluster, proposal)

    def cost(leaders):
        by_topic, in_total, changed = leader_costs(cluster, proposal, leaders)
        return (by_topic, in_total, changed) if request.topics else (in_total, by_topic, changed)

    assert cost([replicas[0] for replicas in lists]) == min(map(cost, product(*lists)))
    assert rackwise.plan(after(proposal.plan, cluster), request).plan.partitions == ()


@pytest.mark.parametrize("flags", [{"balance": "topic"}, {"balance": "leaders", "topics": "*"}])
@pytest.mark.parametrize("seed", seeds(25))
def test_the_search_for_large_clusters_meets_the_first_aim_exactly(seed, flags, monkeypatch):
    rng = Random(seed)
    topics = {f"t{n}": [sorted(r) for r in ring(rng.sample(range(1, 13), 12), rng.randint(1, 60))] for n in range(15)}
    cluster, request = snapshot("-" * 12, topics), Request(tolerance=rng.choice([0, 5]), **flags)

    def planned(cluster):
        proposal = rackwise.plan(cluster, request)
        return proposal, leader_costs(cluster, proposal, [replicas[0] for replicas in lists_after(cluster, proposal)])

    _, (best_by_topic, best_in_total, _) = planned(cluster)
    monkeypatch.setattr(topic_leader_program, "MOST_CANDIDATES", 0)
    proposal, (by_topic, in_total, _) = planned(cluster)
    assert by_topic == best_by_topic if request.topics else in_total == best_in_total
    assert by_topic <= best_by_topic * 1.02 and in_total <= best_in_total + 4
    mixed = replace(cluster, partitions=tuple(rng.sample(cluster.partitions, len(cluster.partitions))))
    assert encode_plan(rackwise.plan(mixed, request).plan) == encode_plan(proposal.plan)
    if not any("even" in note or "band" in note for note in proposal.notes):
        assert rackwise.plan(after(proposal.plan, cluster), request).plan.partitions == ()


@pytest.mark.parametrize("racks", ["------", "abcabc", "abcabcabc", "abcdabcd"])
@pytest.mark.parametrize("seed", seeds(10))
def test_new_partitions_are_even_and_their_leaders_fall_to_many(seed, racks):
    rng, brokers = Random(seed), range(1, len(racks) + 1)
    cluster = snapshot(racks, {"old": ring(brokers, rng.randint(1, 20))})
    lists = NewPartitions(cluster, None, "fresh").place(len(racks) * rng.choice([6, 12, 200]), 3)
    assert len(set(Counter(b for replicas in lists for b in replicas).values())) == 1
    assert len(set(Counter(replicas[0] for replicas in lists).values())) == 1
    for b in brokers:
        possible = {other for other in brokers if other != b and (racks[0] == "-" or racks[other - 1] != racks[b - 1])}
        assert {peer for replicas in lists if b in replicas for peer in replicas} - {b} == possible
        seconds = Counter(r[1] for r in [*lists, *(p.replicas for p in cluster.partitions)] if r[0] == b)
        assert len(seconds) >= 3 and max(seconds.values()) <= (seconds.total() + 1) / 2


def test_topics_of_one_partition_do_not_form_closed_groups_either():
    topics = {}
    for n in range(18):
        topics[f"t{n}"] = NewPartitions(snapshot("------", topics), None, f"t{n}").place(1, 3)
    brokers = rackwise.plan(snapshot("------", topics), Request(tolerance=0)).brokers
    assert {(b.replicas.before, b.peers.before) for b in brokers} == {(9, 5)}
