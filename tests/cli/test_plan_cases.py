"""Situations that operators have described, each with the answer that they needed."""

from collections import Counter, defaultdict
from pathlib import Path

import pytest

CASES = Path(__file__).parents[1] / "data" / "plan-cases"


@pytest.fixture
def plan(rackwise):
    def run(case, *flags, expect=0):
        return rackwise("plan", "--snapshot", next(CASES.glob(f"{case}.*")), *flags, expect=expect)

    return run


def targets(ran):
    return {f"{row['topic']}-{row['partition']}": row["replicas"] for row in ran.json["partitions"]}


def leaders(ran):
    return {broker["id"]: broker["leaders"]["after"] for broker in ran.json["summary"]["brokers"]}


def test_what_a_demoted_broker_leads_in_fact_is_listed_for_election(plan):
    flags = "demote-acting-leader", "--balance", "leaders", "--demote", 2
    assert targets(plan(*flags, "--out", "-")) == {"ledger-0": [1, 2, 3], "ledger-1": [3, 2, 1]}
    said = plan(*flags).prose
    assert "2 preferred leader elections" in said and "Broker 2 now leads 2 partitions" in said
    assert "Nothing to do" not in said


def test_partitions_off_their_preferred_leaders_are_listed_for_election(plan):
    ran = plan("leaders-not-preferred", "--balance", "leaders", "--json")
    assert set(targets(ran)) == {"ledger-1", "ledger-2", "ledger-4", "ledger-5"}
    assert all(row["replicas"] == row["from"] for row in ran.json["partitions"])
    assert [ran.json["summary"][key] for key in ("elections", "moves", "leaders_changed")] == [4, 0, 0]
    explained = plan("leaders-not-preferred", "--balance", "leaders", "--explain", "ledger-1").prose
    assert "Broker 1 leads it now. It is listed so that `apply` elects broker 2." in explained


@pytest.mark.parametrize(("removed", "led"), [("1,2", [0, 0, 2, 2, 2, 0]), ("1-3", [0, 0, 0, 2, 2, 2])])
def test_new_brokers_take_the_places_of_those_in_their_racks(plan, removed, led):
    ran = plan("migration-piles-leaders", "--remove", removed, "--json")
    assert list(leaders(ran).values()) == led
    assert all(
        new in (old, old + 3)
        for row in ran.json["partitions"]
        for old, new in zip(row["from"], row["replicas"], strict=True)
    )


@pytest.mark.parametrize(
    ("flags", "topics"),
    [(["--balance", "topic"], {"hot", "warm", "idle"}), (["--balance", "leaders", "--topics", "hot"], {"hot"})],
)
def test_each_broker_comes_to_lead_one_partition_of_a_topic(plan, flags, topics):
    ran, led = plan("per-topic-leaders", *flags, "--json"), defaultdict(list)
    for row in ran.json["partitions"]:
        led[row["topic"]].append(row["replicas"][0])
        assert row["replicas"][0] != row["from"][0]
    assert ran.json["summary"]["moves"] == 0
    assert {topic: len(set(new)) for topic, new in led.items()} == dict.fromkeys(topics, 2)


@pytest.mark.parametrize("flags", [["--remove", 4, "--keep-racks"], ["--replace", "4:7"]])
def test_partitions_that_live_in_one_rack_can_be_left_there(plan, flags):
    assert targets(plan("remove-rewrites-bystanders", *flags, "--json")) == {"local-1": [7, 5, 6]}


def test_the_successor_of_a_dead_broker_gets_all_its_replicas(plan):
    written = plan("successor-gets-half", "--replace", "3:4", "--out", "-").json
    assert len(written["partitions"]) == written["rackwise"]["moves"] == 8
    assert all(row["replicas"] == [4 if b == 3 else b for b in row["from"]] for row in written["partitions"])
    assert written["rackwise"]["remove"] == [3]


def test_a_new_topic_mixes_all_brokers(rackwise):
    sizes = "--partitions", 18, "--replication-factor", 3
    ran = rackwise("topic", "create", "fresh", *sizes, "--snapshot", CASES / "closed-broker-groups.json", "--print")
    lists = [tuple(map(int, each.split(":"))) for each in ran.out.strip().split(",")]
    assert set(Counter(b for replicas in lists for b in replicas).values()) == {9}
    assert set(Counter(replicas[0] for replicas in lists).values()) == {3}
    for b in range(1, 7):
        assert len({peer for replicas in lists if b in replicas for peer in replicas}) == 6
        assert len({replicas[1] for replicas in lists if replicas[0] == b}) == 3
