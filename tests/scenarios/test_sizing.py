"""`what-if --size`: the command that it suggests is run, and its count is held against brute force."""

import json
import shlex
from collections import Counter
from itertools import combinations, count, product
from random import Random

import pytest
from msgspec.structs import replace

from rackwise import Refused, brokers_needed
from tests.support.clusters import busy, ring, saved, snapshot
from tests.support.seeds import seeds

DISK = 10_000
EVEN = snapshot("abcabc", {"t": ring(range(1, 7), 24)}, size=500, disk=DISK)  # every disk is 60% full


def with_brokers(cluster, **changes):
    """`retired={4: True}`."""
    brokers = (replace(b, **{key: of[b.id] for key, of in changes.items() if b.id in of}) for b in cluster.brokers)
    return replace(cluster, brokers=tuple(brokers))


@pytest.fixture
def size(rackwise, tmp_path):
    def ask(cluster, *flags, expect=0):
        return rackwise("what-if", "--size", "--snapshot", saved(tmp_path / "s.json", cluster), *flags, expect=expect)

    return ask


@pytest.fixture
def follow(rackwise, tmp_path):
    def placed(cluster, command):
        """Each partition, with its replicas after the command's plan."""
        changes = {}
        if command:
            rackwise(*shlex.split(command)[1:])
            listed = json.loads((tmp_path / "plan.json").read_text())["partitions"]
            changes = {(each["topic"], each["partition"]): tuple(each["replicas"]) for each in listed}
        return [(p, changes.get(p.id, p.replicas)) for p in cluster.partitions]

    return placed


def loads(placed):
    found = Counter()
    for p, replicas in placed:
        for b in replicas:
            found.update({("replicas", b): 1, ("disk", b): 100 * p.size / DISK, ("in", b): p.bytes_in or 0})
        found["out", replicas[0]] += (p.bytes_out or 0) + (p.bytes_in or 0) * (len(replicas) - 1)
    return found


def within(placed, limits, growth=0):
    grown = ((name, load * (1 + growth / 100)) for (name, _), load in loads(placed).items())
    return all(load <= limits[name] + 1e-9 for name, load in grown if name in limits)


def packs(partitions, counts, limits, growth):
    """Whether any placement under the rack rule keeps these brokers within the limits. It tries them all."""
    rack = [k for k, n in enumerate(counts) for _ in range(n)]

    def lists(factor):
        m = next(m for m in count(1) if sum(min(n, m) for n in counts) >= factor)
        for chosen in combinations(range(len(rack)), factor):
            held = Counter(rack[b] for b in chosen)
            if all(min(n, m - 1) <= held[k] <= min(n, m) for k, n in enumerate(counts)):
                yield from (chosen[n:] + chosen[:n] for n in range(factor if "out" in limits else 1))

    seen = set()

    def fill(placed):
        now = loads(placed)
        state = tuple(sorted((k, *(now[name, b] for name in limits)) for b, k in enumerate(rack)))
        if (len(placed), state) in seen or not within(placed, limits, growth):
            return False
        seen.add((len(placed), state))
        if len(placed) == len(partitions):
            return True
        p = partitions[len(placed)]
        return any(fill([*placed, (p, replicas)]) for replicas in lists(len(p.replicas)))

    whole = Counter()
    for (name, _), load in loads([(p, p.replicas) for p in partitions]).items():
        whole[name] += load * (1 + growth / 100)
    has_room = all(whole[name] <= most * len(rack) + 1e-9 for name, most in limits.items())
    return has_room and len(rack) >= max(len(p.replicas) for p in partitions) and fill([])


def least_by_brute_force(cluster, limits, growth):
    racks = len({broker.rack for broker in cluster.brokers})
    partitions = sorted(cluster.partitions, key=lambda p: -p.size)
    for total in count(racks):
        splits = (c for c in product(range(1, total + 1), repeat=racks) if sum(c) == total and list(c) == sorted(c))
        if any(packs(partitions, counts, limits, growth) for counts in splits):
            return total
    return None


def small_case(seed):
    random = Random(seed)
    racks = random.choice(["aaa", "abab", "abc", "abcabc", "aabbc", "abcd"])
    factor, rows = random.choice([1, 2, 2, 3]), []
    for _ in range(random.randint(3, 7 - factor)):
        written = random.randint(1, 4) * 100
        replicas = random.sample(range(1, len(racks) + 1), factor)
        rows.append(
            {"replicas": replicas, "size": random.randint(4, 15) * 100, "bytes_in": written, "bytes_out": written}
        )
    offered = {"disk": random.randint(25, 50), "replicas": random.randint(2, 4), "in": 900, "out": 700 * factor}
    limits = {name: offered[name] for name in random.sample(sorted(offered), random.randint(1, 2))}
    return snapshot(racks, {"t": rows}, disk=DISK), {"disk": 90} | limits, random.choice([0, 0, 25])


@pytest.mark.parametrize("seed", seeds(40))
def test_the_count_is_the_least_and_its_command_ends_within_the_limits(size, follow, seed):
    cluster, limits, growth = small_case(seed)
    flags = [each for name, most in limits.items() for each in (f"--max-{name}", most)]
    found = size(cluster, *flags, "--growth", growth, "--json").json
    placed = follow(cluster, found["command"])
    kept = {b.id for b in cluster.brokers}.union(b["id"] for b in found["add"]).difference(found["remove"])
    assert within(placed, limits, growth) and {b for _, replicas in placed for b in replicas} <= kept
    assert found["at_fair_shares"] <= found["needed"] == len(kept) == least_by_brute_force(cluster, limits, growth)


def test_growth_adds_brokers_to_each_rack_and_names_the_limit(size, follow):
    said = size(EVEN, "--growth", "100%", "--max-disk", 85, "--max-replicas", 100)
    assert "needs 9 brokers after 100% growth, and has 6. The limit that binds is --max-disk." in said.prose
    command = next(line for line in said.out.splitlines() if "rackwise plan" in line)
    assert "--add-broker 7:a --add-broker 8:b --add-broker 9:c" in command
    assert within(follow(EVEN, command), {"disk": 85}, 100)


def test_a_cluster_of_the_right_size_needs_no_plan(size):
    assert "It is within the limits as it stands." in size(EVEN).out
    assert size(EVEN, "--json").json["command"] is None


def test_the_brokers_that_hold_least_are_removed(size):
    cluster = snapshot("abcabc", {"t": [(4, 2, 6)] * 5 + [(1, 5, 3)]}, disk=DISK)
    found = size(cluster, "--json").json
    assert (found["remove"], found["bytes"], found["binds"]) == ([1, 3, 5], 3000, "rack")


def test_a_large_disk_is_kept_where_that_saves_a_broker(size):
    cluster = snapshot("aaa", {"t": [(1,)] * 8 + [(2,)] * 8 + [(3,)]}, disk=DISK)
    cluster = with_brokers(cluster, total_bytes={3: 3 * DISK}, free_bytes={3: 3 * DISK - 1000})
    assert size(cluster, "--json").json["remove"] == [1, 2]


def test_brokers_that_a_rule_needs_are_kept_and_the_command_obeys_it(size, follow, tmp_path):
    (tmp_path / "p.yaml").write_text("version: 1\nrules: [{name: pin, topics: pinned, only: [1, 2, 3]}]")
    cluster = snapshot("abcabc", {"pinned": [(1, 2, 3)], "t": [(4, 5, 6)] * 5}, disk=DISK)
    command = size(cluster, "--policy", "p.yaml", "--json").json["command"]
    assert "--remove 4-6" in command and "--policy p.yaml" in command
    assert {b for _, replicas in follow(cluster, command) for b in replicas} == {1, 2, 3}


def test_load_that_a_rule_pins_is_refused_with_its_broker(size, tmp_path):
    (tmp_path / "p.yaml").write_text("version: 1\nrules: [{name: pin, topics: t, only: [1, 2, 3]}]")
    said = size(EVEN, "--policy", "p.yaml", "--max-replicas", 20, "--max-disk", 100, "--growth", 1, expect=1).err
    assert "No number of brokers is enough. Broker" in said


@pytest.mark.parametrize("emptied", [False, True])
def test_a_retired_broker_is_no_capacity(size, follow, emptied):
    cluster = snapshot("abcabca", {"t": ring(range(1, 7), 24)}, size=500, disk=DISK) if emptied else EVEN
    cluster = with_brokers(cluster, retired={7 if emptied else 4: True})
    found = size(cluster, "--growth", 100 if emptied else 0, "--json").json
    assert found["now"] == (6 if emptied else 5) and [b["rack"] for b in found["add"]].count("a") == 1
    assert cluster.retired.isdisjoint(b for _, replicas in follow(cluster, found["command"]) for b in replicas)


@pytest.mark.slow
def test_surviving_a_rack_counts_the_reads_that_fall_to_the_others(size, follow):
    cluster = snapshot("abcabc", {"t": busy(ring(range(1, 7), 60), 100, readers=8)}, size=1)
    assert size(cluster, "--max-out", "11kB/s", "--json").json["needed"] == 6
    found = size(cluster, "--max-out", "11kB/s", "--survive", "rack", "--json").json
    assert (found["binds"], found["needed"] > 6, found["limits"][0]["lost_rack"] in "abc") == ("out", True, True)
    rack = {b.id: b.rack for b in cluster.brokers} | {b["id"]: b["rack"] for b in found["add"]}
    placed = follow(cluster, found["command"])
    for lost in "abc":
        assert within([(p, [b for b in replicas if rack[b] != lost]) for p, replicas in placed], {"out": 11_000})


def test_surviving_a_rack_may_need_more_brokers_or_be_out_of_reach(size):
    four = snapshot("aaab", {"t": [(1, 2, 3, 4)]})
    racks = size(four, "--survive", "rack", "--json").json["racks"]
    assert [(each["rack"], each["needed"]) for each in racks] == [("a", 2), ("b", 2)]
    said = size(snapshot("abab", {"t": [(1, 2, 3)]}), "--survive", "rack", expect=1).err
    assert "Without rack a, t-0 would have 1 replica and needs 2." in said


def test_the_record_need_not_survive_a_rack(size):
    cluster = snapshot("abc", {"t": [(1, 2, 3)], "_rackwise": [(1,)]})
    assert size(cluster, "--survive", "rack", "--json").json["needed"] == 3


def test_a_partition_that_is_too_large_is_named():
    with pytest.raises(Refused, match="t-0 alone would bring a broker to 100%, and --max-disk is 90%"):
        brokers_needed(EVEN, growth=1900)


def test_a_program_gets_the_same_answer(size):
    found = brokers_needed(EVEN, growth="50%", max_replicas=9)
    assert (found.needed, found.binds) == (12, "replicas")
    assert size(EVEN, "--growth", 50, "--max-replicas", 9, "--json").json["command"].startswith(found.command[:-16])


def test_facts_given_as_flags_are_repeated_in_the_command(rackwise, follow, tmp_path):
    listed = [{"topic": "t", "partition": n, "replicas": each} for n, each in enumerate(ring([1, 2, 3], 6))]
    (tmp_path / "a b.json").write_text(json.dumps({"version": 1, "partitions": listed}))
    flags = "--snapshot", "a b.json", "--max-replicas", 3
    assert "--racks" in rackwise("what-if", "--size", *flags, expect=2).err
    found = rackwise("what-if", "--size", *flags, "--racks", "1=a,2=b,3=c", "--min-isr", 2, "--json").json
    assert found["needed"] == 6 and found["notes"] == ["Disks were not judged: the disk of brokers 1-3 is unknown."]
    placed = follow(snapshot("abc", {"t": ring([1, 2, 3], 6)}), found["command"])
    assert within(placed, {"replicas": 3})


@pytest.mark.parametrize(
    ("cluster", "flags", "said"),
    [
        (EVEN, "--max-in 1MB", "Measure it with --sample"),
        (EVEN, "--max-disk 0", "--max-disk must be above zero"),
        (EVEN, "--growth -5", "a percentage of 0 or more"),
        (EVEN, "--sample 5s", "need a live cluster"),
        (snapshot("abc", {"t": [(1, 2, 3)]}, size=None), "", "the size of t-0 is unknown"),
        (snapshot("abc", {"t": [(1, 2, 3)]}, min_isr=None), "--survive rack", "--min-isr N"),
        (snapshot("---", {"t": [(1, 2, 3)]}), "--survive rack", "no rack is known for brokers 1-3"),
        (replace(EVEN, partial=("It is for one topic.",)), "", "only part of a cluster"),
    ],
)
def test_what_is_missing_is_named(size, cluster, flags, said):
    assert said in size(cluster, *flags.split(), expect=2).err


def test_a_cluster_without_racks_is_one_rack(size, follow):
    cluster = snapshot("---", {"t": ring([1, 2, 3], 8)})
    found = size(cluster, "--max-replicas", 5, "--json").json
    assert found["needed"] == 5 and within(follow(cluster, found["command"]), {"replicas": 5})
