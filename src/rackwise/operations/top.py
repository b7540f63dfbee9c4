"""`top`: who is hot, and why, once or again and again."""

from collections.abc import Iterator
from contextlib import suppress

from rackwise.cluster.interface import Cluster
from rackwise.hotspots import TrafficSurvey, traffic_survey
from rackwise.metering import Meter
from rackwise.model.admin import Scope
from rackwise.model.errors import BadInput, Unfinished, Unreachable
from rackwise.model.measured import Measuring
from rackwise.model.policy import Policy
from rackwise.model.snapshot import Snapshot
from rackwise.operations.measuring import REST, feed, measure

SCOPE = Scope(quorum=False)
REDRAW_SECONDS, MEMORY_SECONDS = 2.0, 30.0


def top(snapshot: Snapshot, policy: Policy | None, tolerance: float, listed: int | None) -> TrafficSurvey:
    if found := traffic_survey(snapshot, policy, tolerance, listed):
        return found
    if snapshot.measured:
        raise Unfinished(" ".join(["No traffic could be measured.", *snapshot.measured.unknown]))
    raise BadInput(
        "The snapshot has no traffic. Make one with `rackwise snapshot --sample 30s`, or add bytes_in and bytes_out "
        "in another --snapshot."
    )


def follow(cluster: Cluster, measuring: Measuring) -> Iterator[tuple[Snapshot, str | None]]:
    """For ever, the cluster with a moving average of its traffic, and why the last look failed, if it did.

    The sample is the memory of that average.
    """
    meter, clock = Meter(memory=measuring.sample or MEMORY_SECONDS), cluster.clock
    snapshot = measure(cluster, Measuring(REDRAW_SECONDS, measuring.look_back), SCOPE, meter=meter)
    yield snapshot, meter.failure
    took = 0.0
    while True:
        clock.sleep(max(REDRAW_SECONDS, REST * took))
        began = clock.now()
        with suppress(Unreachable):  # then the meter fails too, and says so
            snapshot = cluster.snapshot(SCOPE)
        feed(cluster, meter, snapshot)
        took = clock.now() - began
        yield meter.rated(snapshot, clock.now()), meter.failure
