"""The metrics of `watch`'s moving average. A sum leaves out what is unknown, and is absent if all of it is."""

from collections.abc import Iterator

import numpy as np

from rackwise.model.snapshot import Snapshot
from rackwise.model.table import NONE, Floats, Ints

BUSIEST_TOPICS = 100
TRAFFIC_METRICS = {
    "traffic_measured_seconds": ("gauge", "For how long the moving average of traffic has been kept."),
    "partitions_unmeasured": ("gauge", "Partitions whose bytes in, or out, are unknown."),
    "broker_bytes_in_per_second": ("gauge", "From clients as a leader, or by replication as a follower."),
    "broker_bytes_out_per_second": ("gauge", "As a leader, to clients or by replication."),
    "topic_bytes_in_per_second": ("gauge", f"From producers, for the {BUSIEST_TOPICS} busiest topics."),
    "topic_bytes_out_per_second": ("gauge", f"To consumers, for the {BUSIEST_TOPICS} busiest topics."),
}
Sample = tuple[str, dict[str, str], float]


def traffic_samples(snapshot: Snapshot) -> Iterator[Sample]:
    if snapshot.measured is None:
        return
    table = snapshot.table
    yield "traffic_measured_seconds", {}, snapshot.measured.sample_seconds or 0
    yield "partitions_unmeasured", {"of": "in"}, int((table.bytes_in == NONE).sum())
    yield "partitions_unmeasured", {"of": "out"}, int((table.bytes_out == NONE).sum())
    yield from _of_brokers(snapshot)
    written, read = (_sums(table.topic, rates, len(table.topics)) for rates in (table.bytes_in, table.bytes_out))
    for n in np.argsort(-np.nansum([written, read], axis=0), kind="stable")[:BUSIEST_TOPICS].tolist():
        for name, sums in (("topic_bytes_in_per_second", written), ("topic_bytes_out_per_second", read)):
            if not np.isnan(sums[n]):
                yield name, {"topic": table.topics[n]}, float(sums[n])


def _of_brokers(snapshot: Snapshot) -> Iterator[Sample]:
    """By who leads now, so that each can be laid beside the broker's own counter."""
    table = snapshot.table
    rows, slots = np.nonzero(table.present & (table.replicas != table.leader[:, None]))
    running = table.alive[table.replicas[rows, slots]]
    rows, followers = rows[running], table.replicas[rows, slots][running]
    for name, of, brokers, rates in (
        ("broker_bytes_in_per_second", "clients", table.leader, table.bytes_in),
        ("broker_bytes_in_per_second", "replication", followers, table.bytes_in[rows]),
        ("broker_bytes_out_per_second", "clients", table.leader, table.bytes_out),
        ("broker_bytes_out_per_second", "replication", table.leader[rows], table.bytes_in[rows]),
    ):
        sums = _sums(brokers, rates, len(table.brokers))
        for broker in snapshot.brokers:
            if broker.id not in snapshot.down and not np.isnan(total := sums[table.broker_index[broker.id]]):
                yield name, {"broker": str(broker.id), "rack": broker.rack or "", "of": of}, float(total)


def _sums(owners: Ints, rates: Ints, count: int) -> Floats:
    """For each owner; not a number if it has rates and none is known."""
    owned = owners != NONE
    known = owned & (rates != NONE)
    sums = np.bincount(owners[known], rates[known], count).astype(np.float64)
    sums[np.setdiff1d(owners[owned], owners[known])] = np.nan
    return sums
