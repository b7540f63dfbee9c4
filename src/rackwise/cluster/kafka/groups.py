"""Every group's commits.

A broker lists the groups that it coordinates, so it is the one to ask about them. FindCoordinator is never sent, since
it would create the offsets topic. Groups that are out of sight may read any partition, so a list that is not whole is
an error. A broker hides no group from credentials that may describe the cluster, as those that take a snapshot may.
"""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from kafka.protocol.admin import ListGroupsRequest
from kafka.protocol.consumer import OffsetFetchRequest

from rackwise.cluster.acls import lacking_on_groups
from rackwise.cluster.kafka import codes
from rackwise.cluster.kafka.brokers import Brokers
from rackwise.cluster.kafka.schemas import DescribeShareGroupOffsetsRequest
from rackwise.model.errors import Denied, RackwiseError, Unreachable, Unsupported
from rackwise.model.offsets import OFFSETS_TOPIC, Group
from rackwise.model.snapshot import PartitionId, Snapshot

_GROUPS_AT_ONCE = 100  # of each broker
_SHARE = "share"
# The protocols of groups that read. It is empty for readers that only commit; Connect's workers have another.
_READING = frozenset({"", "consumer", "streams", _SHARE})
_NO_MEMBERS = frozenset({"Empty", "Dead"})
_NO_SUCH_GROUP = 69


def read_groups(brokers: Brokers, snapshot: Snapshot) -> dict[str, Group]:
    listed = _listed(brokers, snapshot)
    idle = {g.group_id for own in listed.values() for g in own if g.group_state in _NO_MEMBERS}
    groups, denied = {}, []
    for shared, request in ((False, _offset_fetch), (True, _share_offsets)):
        asked = {b: [g.group_id for g in own if (g.protocol_type == _SHARE) == shared] for b, own in listed.items()}
        for answer in _in_batches(brokers, asked, request):
            if answer.error_code == codes.GROUP_DENIED:
                denied.append(answer.group_id)
            elif answer.error_code != _NO_SUCH_GROUP and (commits := _commits(answer)):
                groups[answer.group_id] = Group(commits, answer.group_id not in idle)
    if denied:
        raise Denied(f"Cannot read commits: {lacking_on_groups(denied)}.")
    return groups


def _listed(brokers: Brokers, snapshot: Snapshot) -> dict[int, list[Any]]:
    """By coordinator. Where the snapshot does not show the offsets topic, any broker may be one."""
    brokers.metadata(())
    coordinators = {partition.leader for partition in snapshot.partitions if partition.topic == OFFSETS_TOPIC}
    if None in coordinators or not snapshot.down.isdisjoint(coordinators):
        raise Unreachable(f"Cannot list every group: part of {OFFSETS_TOPIC} has no leader that answers.")
    listed = {}
    requests = {b: ListGroupsRequest(states_filter=[], types_filter=[]) for b in brokers.addresses}
    for b, response in brokers.ask_each({b: r for b, r in requests.items() if b not in snapshot.down}).items():
        if isinstance(response, Unreachable) and coordinators and b not in coordinators:
            continue
        if code := _answered(b, response).error_code:
            raise Unreachable(f"Cannot list the groups of broker {b}: {codes.describe(code)}.")
        listed[b] = [group for group in response.groups if group.protocol_type in _READING]
    return listed


def _in_batches(brokers: Brokers, asked: Mapping[int, Sequence[str]], request: Callable[..., Any]) -> list[Any]:
    answers = []
    for first in range(0, max(map(len, asked.values()), default=0), _GROUPS_AT_ONCE):
        requests = {b: request(batch) for b, own in asked.items() if (batch := own[first : first + _GROUPS_AT_ONCE])}
        for b, response in brokers.ask_each(requests).items():
            answers += _answered(b, response).groups
    return answers


def _offset_fetch(groups: Sequence[str]) -> Any:
    """Version 8 takes several groups, and version 10 would name topics by id."""
    rows = [OffsetFetchRequest.OffsetFetchRequestGroup(group_id=group, topics=None) for group in groups]
    return OffsetFetchRequest(groups=rows, require_stable=False, min_version=8, max_version=9)


def _share_offsets(groups: Sequence[str]) -> Any:
    return DescribeShareGroupOffsetsRequest(groups=[(group, None) for group in groups])


def _answered(broker: int, response: Any) -> Any:
    if isinstance(response, Unsupported):
        raise Unsupported(f"Cannot read commits: broker {broker} is too old, or does not offer the call.")
    if isinstance(response, Unreachable):
        raise Unreachable(f"Cannot read the groups of broker {broker}: {response}.")
    if isinstance(response, RackwiseError):
        raise response
    return response


def _commits(answer: Any) -> dict[PartitionId, int]:
    if answer.error_code:
        raise Unreachable(f"Cannot read the commits of group {answer.group_id}: {codes.describe(answer.error_code)}.")
    return {
        PartitionId(topic.name, p.partition_index): p.committed_offset
        for topic in answer.topics
        for p in topic.partitions
        if not p.error_code and p.committed_offset >= 0
    }
