"""Does the window keep brokers busy, and does a step's cost follow the moves in flight and not the plan?"""

import signal
import statistics
import time
from collections import Counter

import rackwise
from benchmarks import clusters
from rackwise.cluster.simulated import SimulatedCluster
from rackwise.journal import Journal
from rackwise.journal.memory import Memory
from rackwise.journal.record import ClusterRecord
from rackwise.model.moves import Progress
from rackwise.operations import apply
from rackwise.operations.session import Session


def session_on(cluster):
    """As on a machine that has never seen this cluster."""
    return Session(cluster, Journal(Memory(), cluster.clock, ClusterRecord(cluster, "benchmark")))


def timed(session, plan, most_steps):
    """The prepared run, and the cost of each step: from the end of its look to the end of its actions."""
    costs, looked_at, observe = [], [0.0], session.observe

    def observing(*asked):
        seen = observe(*asked)
        looked_at[0] = time.perf_counter()
        return seen

    def tell(event):
        if isinstance(event, Progress):
            costs.append(time.perf_counter() - looked_at[0])
            if len(costs) == most_steps:
                session.signals += [signal.SIGINT] * 2

    session.observe = observing
    prepared = apply.prepare(session, plan, {})
    prepared.run(tell)
    return prepared, costs


def taken_up(snapshot, request):
    """The steps of a run that takes a plan up from the record, where another left it."""
    cluster, plan = SimulatedCluster(snapshot), rackwise.plan(snapshot, request).plan
    first, _ = timed(session_on(cluster), plan, most_steps=3)
    return sum(len(move.adding) for move in first.checked.work.moves), timed(session_on(cluster), None, 60)[1]


def run(snapshot, request):
    cluster = SimulatedCluster(snapshot)
    prepared, _ = timed(session_on(cluster), rackwise.plan(snapshot, request).plan, None)
    work, limits = prepared.checked.work, prepared.order.limits
    carried = Counter()
    for move in work.moves:
        carried.update({("out", move.source): move.bytes} | {("in", b): move.size for b in move.adding})
    return (
        sum(len(move.adding) for move in work.moves),
        cluster.clock.now(),
        max(carried.values()) / limits.throttle.most,
    )


def rows(_):
    yield "case", "moves", "simulated time over the busiest broker's bytes at its rate"
    cases = {
        "6 brokers to 9": (clusters.cluster(300, 6, empty=3), rackwise.Request()),
        "retire 3 of 12": (clusters.cluster(400, 12), rackwise.Request(remove=(1, 2, 3))),
        "even 12 drifted": (clusters.cluster(800, 12, clusters.drifted), rackwise.Request()),
    }
    for name, case in cases.items():
        moves, seconds, least = run(*case)
        yield name, moves, f"{seconds / least:.2f}"
    yield "case", "moves", "median cost of a step of a plan taken up from the record, over that with the smallest plan"
    base = None
    for partitions in (700, 7000, 70_500):
        moves, costs = taken_up(clusters.cluster(partitions, 30, empty=30), rackwise.Request())
        base = base or statistics.median(costs)
        yield "30 brokers to 60", f"{moves:,}", f"{statistics.median(costs) / base:.2f}"
