"""Who can be counted on in the controller quorum."""

from rackwise.model.snapshot import Quorum, Snapshot


def voters(snapshot: Snapshot) -> frozenset[int]:
    return frozenset(voter.id for voter in snapshot.quorum.voters) if snapshot.quorum else frozenset()


def active_controller(snapshot: Snapshot) -> int | None:
    return snapshot.quorum.leader if snapshot.quorum else snapshot.zookeeper_controller


def caught_up_at(quorum: Quorum, node: int | None) -> int | None:
    """When a voter last had the whole log, on the leader's clock. For the leader that is the time of the answer."""
    stamp = next((voter.last_caught_up_ms for voter in quorum.voters if voter.id == node), None)
    return None if stamp is None or stamp < 0 else stamp


def caught_up(snapshot: Snapshot) -> frozenset[int]:
    """The voters that are up, and known to be less than the fetch timeout behind the leader."""
    quorum = snapshot.quorum
    if quorum is None or quorum.fetch_timeout_ms is None or (now := caught_up_at(quorum, quorum.leader)) is None:
        return frozenset()
    stamps = {node: caught_up_at(quorum, node) for node in voters(snapshot) - snapshot.down}
    return frozenset(n for n, stamp in stamps.items() if stamp is not None and now - stamp < quorum.fetch_timeout_ms)
