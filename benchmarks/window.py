"""Does the window keep brokers busy, and does a step's cost follow the moves in flight and not the plan?"""

import statistics
import time
from collections import Counter

import rackwise
from benchmarks import clusters
from rackwise.cluster.simulated import SimulatedCluster
from rackwise.control import apply
from rackwise.control.apply import preflight
from rackwise.model.action import Finish
from rackwise.model.moves import Ledger, Limits
from rackwise.runner import Runner


def run(snapshot, request, most_steps=None):
    cluster, limits, costs = SimulatedCluster(snapshot), Limits(), []
    work = preflight.prepare(rackwise.plan(snapshot, request).plan, cluster.snapshot(), limits, Ledger())

    def step(state, seen):
        began = time.perf_counter()
        state, actions = apply.step(state, seen)
        costs.append(time.perf_counter() - began)
        return state, [Finish()] if len(costs) == most_steps else actions

    state = apply.begin(work, limits, Ledger(), snapshot, 0)
    Runner(cluster, lambda *_: None, lambda _: None).run(step, state, state.look)
    carried = Counter()
    for move in work.moves:
        carried.update({("out", move.source): move.bytes} | {("in", b): move.size for b in move.adding})
    return (
        sum(len(move.adding) for move in work.moves),
        cluster.clock.now(),
        max(carried.values()) / limits.throttle.most,
        costs,
    )


def rows(_):
    yield "case", "moves", "simulated time over the busiest broker's bytes at its rate"
    cases = {
        "6 brokers to 9": (clusters.cluster(300, 6, empty=3), rackwise.Request()),
        "retire 3 of 12": (clusters.cluster(400, 12), rackwise.Request(remove=(1, 2, 3))),
        "even 12 drifted": (clusters.cluster(800, 12, clusters.drifted), rackwise.Request()),
    }
    for name, case in cases.items():
        moves, seconds, least, _ = run(*case)
        yield name, moves, f"{seconds / least:.2f}"
    yield "case", "moves", "median cost of a step, over that with the smallest plan"
    base = None
    for partitions in (700, 7000, 70_500):
        moves, _, _, costs = run(clusters.cluster(partitions, 30, empty=30), rackwise.Request(), most_steps=60)
        base = base or statistics.median(costs)
        yield "30 brokers to 60", f"{moves:,}", f"{statistics.median(costs) / base:.2f}"
