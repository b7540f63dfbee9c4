"""What does --copy-in-rack keep from crossing racks, and what does that cost in time?

Both ways run on the simulated cluster and its virtual clock, at the default limits, while Kafka's own rebalancing runs.
"""

from msgspec.structs import replace

import rackwise
from benchmarks import clusters
from benchmarks.window import session_on
from rackwise.cluster.simulated import SimulatedCluster
from rackwise.cluster.simulated.copied import copied
from rackwise.cluster.simulated.rebalancing import rebalance_leaders
from rackwise.model.moves import Limits
from rackwise.operations import apply
from rackwise.operations.broker import retire, workflow

REBALANCING_SECONDS = 300  # Kafka's default


def small(brokers, empty=0):
    """300 partitions of 1 GB on average. Larger ones would hide the seconds that changes of leader take."""
    whole = clusters.cluster(300, brokers, empty=empty)
    scale = 10**9 * len(whole.partitions) / sum(p.size for p in whole.partitions)
    return replace(whole, partitions=tuple(replace(p, size=int(p.size * scale)) for p in whole.partitions))


def growing(cluster, copy_in_rack):
    return apply.prepare(session_on(cluster), rackwise.plan(cluster.given).plan, {"copy_in_rack": copy_in_rack})


def retiring(*brokers):
    def prepare(cluster, copy_in_rack):
        asked = retire.retire(brokers, rackwise.Request(), Limits(copy_in_rack=copy_in_rack), unregister=False)
        return workflow.prepare(session_on(cluster), asked)

    return prepare


def run(snapshot, prepare, copy_in_rack):
    """The share of the bytes that crossed racks, and the time."""
    cluster = SimulatedCluster(snapshot)
    rebalance_leaders(cluster, REBALANCING_SECONDS)
    if halt := prepare(cluster, copy_in_rack).run(lambda _: None).ran.halt:
        raise RuntimeError(halt.why)
    sent = copied(cluster)
    return sent.across_racks / sent.total, cluster.clock.now()


def rows(_):
    yield "case", "bytes across racks", "with --copy-in-rack", "simulated time with it, over that without"
    cases = {
        "6 brokers to 9": (small(6, empty=3), growing),
        "6 brokers to 12": (small(6, empty=6), growing),
        "retire 1 of 6": (small(6), retiring(1)),
        "retire 3 of 6": (small(6), retiring(1, 2, 3)),
        "retire 6 of 12": (small(12), retiring(*range(1, 7))),
        "retire 3 of 9": (small(9), retiring(1, 2, 3)),
        "retire 1 of 12": (small(12), retiring(1)),
    }
    for name, case in cases.items():
        (before, ordinary), (after, in_rack) = run(*case, False), run(*case, True)
        yield name, f"{before:.1%}", f"{after:.1%}", f"{in_rack / ordinary:.2f}"
