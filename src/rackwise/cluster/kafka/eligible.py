"""Eligible leader replicas, which Metadata does not carry."""

from collections.abc import Collection, Iterator
from functools import partial
from typing import Any

import numpy as np
from kafka.protocol.admin import DescribeTopicPartitionsRequest
from msgspec.structs import replace

from rackwise.cluster.kafka import codes
from rackwise.cluster.kafka.brokers import Brokers
from rackwise.model.errors import Unsupported
from rackwise.model.snapshot import PartitionId, Snapshot
from rackwise.model.table import given_columns, tabulated

_PAGE = 2000  # partitions; brokers send no more than this unless they are configured to


def with_eligible_leaders(brokers: Brokers, snapshot: Snapshot) -> Snapshot:
    """Kafka keeps eligible leaders only for a partition that is under its min ISR, so only such topics are asked.

    The partitions must be in the order of a table.
    """
    table = snapshot.table
    rows = table.leaderless | (table.in_isr.sum(axis=1) < table.need)
    short = {table.topics[n] for n in np.unique(table.topic[rows]).tolist()}
    try:
        found = {
            PartitionId(topic, p.partition_index): (
                tuple(p.eligible_leader_replicas or ()),
                tuple(p.last_known_elr or ()),
            )
            for topic, p in _described(brokers, short)
            if p.eligible_leader_replicas or p.last_known_elr
        }
    except Unsupported:
        return snapshot
    if not found:
        return snapshot
    partitions = list(snapshot.partitions)
    for pid, (elr, last_known) in found.items():
        if (row := table.find(pid)) is not None:
            partitions[row] = replace(partitions[row], elr=elr, last_known_elr=last_known)
    return replace(snapshot, partitions=tabulated(partitions, given_columns(snapshot.partitions)))


def _described(brokers: Brokers, topics: Collection[str]) -> Iterator[tuple[str, Any]]:
    request, cursor = DescribeTopicPartitionsRequest, None
    names = sorted(topics)  # naming none would ask for all
    while names:
        wanted = [request.TopicRequest(name=name) for name in names]
        response = brokers.ask_any(partial(request, topics=wanted, response_partition_limit=_PAGE, cursor=cursor))
        for topic in response.topics:
            if topic.error_code != codes.UNKNOWN_TOPIC:  # deleted since Metadata listed it
                codes.require_success(topic.error_code, "Describe", f"read the eligible leaders of {topic.name}")
                yield from ((topic.name, partition) for partition in topic.partitions)
        if (ahead := response.next_cursor) is None:
            return
        cursor = request.Cursor(topic_name=ahead.topic_name, partition_index=ahead.partition_index)
        names = [name for name in names if name >= ahead.topic_name]
