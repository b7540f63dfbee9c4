"""The share of a plan's copies that can stay in their racks, without the planner's preference for them and with it."""

from time import process_time
from unittest.mock import patch

from msgspec.structs import replace

import rackwise
from benchmarks import clusters
from rackwise.planner import solve

PARTITIONS, BROKERS = 5000, 36
GOALS = [{"balance": goal} for goal in ("count", "topic", "storage", "count,storage,traffic")]


def cases():
    def made(**shape):
        return clusters.with_traffic(clusters.cluster(PARTITIONS, BROKERS, **shape))

    grown = made(factor=2, empty=3)
    lopsided = replace(grown, brokers=tuple(replace(b, rack="rack0") if b.id > BROKERS else b for b in grown.brokers))
    yield "factor 2, 3 racks, each grows", grown, GOALS
    yield "factor 3, 4 racks, each grows", made(racks=4, empty=4), GOALS
    yield "factor 3, 6 racks, each grows", made(racks=6, empty=6), GOALS
    yield "factor 2, 3 racks, one grows", lopsided, GOALS
    yield "factor 3, 4 racks, drift", made(racks=4, place=clusters.drifted), GOALS
    yield "factor 3, 4 racks, each shrinks", made(racks=4), [{"remove": "1-4"}]
    yield "factor 2, 3 racks, one shrinks", made(factor=2), [{"remove": 1}, {"remove": 1, "balance": "count"}]


def measure(cluster, request):
    began = process_time()
    proposal = rackwise.plan(cluster, request)
    left = proposal.cross_rack.in_rack
    return 1 - left.copies / proposal.moves, 1 - left.bytes / proposal.bytes, process_time() - began


def rows(options):
    yield "case", "goal", "copies served", "bytes served", "times the CPU"
    for name, cluster, requests in cases():
        for fields in requests:
            request = rackwise.Request(**fields)
            copies, size, cpu = measure(cluster, request)
            with patch.object(solve, "served_in_rack", lambda solution: None):
                plain_copies, plain_size, plain_cpu = measure(cluster, request)
            shares = f"{plain_copies:.0%} > {copies:.0%}", f"{plain_size:.0%} > {size:.0%}"
            yield name, request.goal, *shares, f"{cpu / plain_cpu:.1f}"
