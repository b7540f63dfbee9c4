"""Measuring traffic: when to look at a cluster, and what to ask it. `metering` does the arithmetic.

That traffic cannot be measured is never an error here. The snapshot says what is unknown, and why.
"""

from collections.abc import Callable, Collection
from contextlib import suppress

from msgspec.structs import replace

from rackwise.cluster.interface import EVERYTHING, Cluster
from rackwise.metering import Meter
from rackwise.model.admin import Scope
from rackwise.model.errors import Unfinished, Unreachable
from rackwise.model.measured import Measuring
from rackwise.model.offsets import Reading
from rackwise.model.snapshot import PartitionId, Snapshot

STEPS = 6  # of a sample: most must be free of retention and compaction, and commits must be seen to recur
SHORTEST_STEP, LONGEST_STEP = 1.0, 30.0
REST = 1  # between looks, times as long as one took
MOMENT = 2.0  # for which a look back alone watches the logs, to learn the size of new records and catch false times
RECENT_SECONDS = 300.0
USUAL = Measuring(sample=15)  # long enough for readers that commit every 5 s


def measure(
    cluster: Cluster,
    measuring: Measuring,
    scope: Scope = EVERYTHING,
    stopped: Callable[[], bool] = lambda: False,
    meter: Meter | None = None,
) -> Snapshot:
    """The cluster at the end of the wait, with its traffic. Once `stopped` holds, the wait is cut short.

    Pass a `meter` to go on from here with `feed`.
    """
    snapshot = cluster.snapshot(scope)
    if not measuring:
        return snapshot
    clock, meter, groups = cluster.clock, meter or Meter(), bool(measuring.sample)
    seconds = measuring.sample or MOMENT
    step, end = min(max(seconds / STEPS, SHORTEST_STEP), LONGEST_STEP), None
    while True:
        began = clock.now()
        reading = _read(cluster, snapshot, groups)
        meter.add(snapshot, reading)
        end = end if end is not None else (meter.logs.at if meter.logs else began) + seconds
        due = max(began + step, clock.now() + REST * (clock.now() - began))
        last = due > end - step / 2
        clock.sleep(max(0.0, (end if last else due) - clock.now()), stopped)
        if last or stopped():
            break
        if _is_outdated(snapshot, reading):
            with suppress(Unreachable):
                leaders = cluster.snapshot(Scope(scope.topics, sizes=False, quorum=False))
                snapshot = leaders.with_down(snapshot.silent)
    snapshot = cluster.snapshot(scope)
    meter.add(snapshot, _read(cluster, snapshot, groups))
    if measuring.look_back and not stopped():
        _look_back(cluster, meter, snapshot, measuring.look_back)
    return meter.rated(snapshot, clock.now())


def feed(cluster: Cluster, meter: Meter, snapshot: Snapshot) -> Reading:
    """Give the meter one more look, at the leaders of this fresh snapshot. `meter.rated` then has the rates so far."""
    meter.add(snapshot, reading := _read(cluster, snapshot, groups=True))
    return reading


def recent_writes(cluster: Cluster, snapshot: Snapshot, topics: Collection[str]) -> dict[PartitionId, int]:
    """Bytes a second over the last few minutes, with no wait, for the partitions of these topics that can tell."""
    snapshot = replace(
        snapshot,
        topics=tuple(topic for topic in snapshot.topics if topic.name in topics),
        partitions=tuple(partition for partition in snapshot.partitions if partition.topic in topics),
    )
    meter = Meter()
    meter.add(snapshot, _read(cluster, snapshot, groups=False))
    _look_back(cluster, meter, snapshot, RECENT_SECONDS)
    return {p.id: int(p.bytes_in) for p in meter.rated(snapshot, cluster.clock.now()).partitions if p.bytes_in}


def _look_back(cluster: Cluster, meter: Meter, snapshot: Snapshot, seconds: float) -> None:
    if meter.logs:
        firsts = {}
        with suppress(Unfinished):  # then every partition is named as unanswered
            firsts = cluster.first_records(snapshot, meter.logs.at - seconds)
        meter.add_look_back(seconds, firsts)


def _read(cluster: Cluster, snapshot: Snapshot, groups: bool) -> Reading:
    try:
        logs = cluster.logs(snapshot)
    except Unfinished as error:
        return Reading(str(error), str(error) if groups else None)
    try:
        return Reading(logs, cluster.groups(snapshot) if groups else None)
    except Unfinished as error:
        return Reading(logs, str(error))


def _is_outdated(snapshot: Snapshot, reading: Reading) -> bool:
    """Whether some leader may have changed."""
    return isinstance(reading.logs, str) or len(reading.logs.states) < len(snapshot.partitions)
