"""The metrics of the KRaft quorum. A cluster on ZooKeeper has none."""

from collections.abc import Iterator

from rackwise.model.snapshot import Snapshot
from rackwise.safety.quorum import caught_up, caught_up_at
from rackwise.serve.traffic_metrics import Sample

QUORUM_METRICS = {
    "quorum_voters": ("gauge", "Voters in the controller quorum."),
    "quorum_spare_voters": ("gauge", "Caught-up voters beyond a majority: how many more could be lost."),
    "quorum_leader": ("gauge", "1 if the voter is the active controller."),
    "quorum_voter_caught_up": ("gauge", "1 if the voter is up, and less than the fetch timeout behind the leader."),
    "quorum_voter_lag_seconds": ("gauge", "How long ago the voter last had the leader's whole log."),
}


def quorum_samples(snapshot: Snapshot) -> Iterator[Sample]:
    quorum = snapshot.quorum
    if quorum is None or not quorum.voters:
        return
    now, following = caught_up_at(quorum, quorum.leader), caught_up(snapshot)
    can_tell = now is not None and quorum.fetch_timeout_ms is not None
    yield "quorum_voters", {}, len(quorum.voters)
    if can_tell:
        yield "quorum_spare_voters", {}, len(following) - (len(quorum.voters) // 2 + 1)
    for voter in quorum.voters:
        labels = {"node": str(voter.id)}
        yield "quorum_leader", labels, voter.id == quorum.leader
        if can_tell:
            yield "quorum_voter_caught_up", labels, voter.id in following
        if now is not None and (then := caught_up_at(quorum, voter.id)) is not None:
            yield "quorum_voter_lag_seconds", labels, max(now - then, 0) / 1000
