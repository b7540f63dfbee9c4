"""Releases and feature levels: what each node tells, and what the controller lets be raised."""

from collections.abc import Mapping
from typing import Any

from msgspec.structs import replace

from rackwise.cluster.simulated.configs import ConfigStore
from rackwise.cluster.simulated.state import Node, State
from rackwise.model.admin import Cause, Rejection
from rackwise.model.release import ELR_VERSION, METADATA_VERSION, Finalized
from rackwise.model.snapshot import Snapshot

_ELR_NEEDS = 23  # the metadata.version


def with_features(state: State, snapshot: Snapshot) -> Snapshot:
    """Only a node that answers tells what it runs."""

    def told(node: Node) -> dict[str, Any]:
        answers = node.phase == "up" and (node.listed if node.broker else not state.controllers_hidden)
        return {"release": node.software.release, "features": node.software.features} if answers else {}

    if state.zookeeper:
        return snapshot
    quorum = snapshot.quorum
    if quorum:
        voters = (v if state.nodes[v.id].broker else replace(v, **told(state.nodes[v.id])) for v in quorum.voters)
        quorum = replace(quorum, voters=tuple(voters))
    return replace(
        snapshot,
        brokers=tuple(replace(broker, **told(state.nodes[broker.id])) for broker in snapshot.brokers),
        quorum=quorum,
        finalized=tuple(Finalized(*each) for each in sorted(state.finalized.items())),
    )


def update_features(
    state: State, configs: ConfigStore, levels: Mapping[str, int], validate_only: bool
) -> dict[str, Rejection]:
    """All or none, as from Kafka 4."""
    for name, level in levels.items():
        if fault := _fault(state, name, level, {**state.finalized, **levels}):
            message = f"Invalid update version {level} for feature {name}. {fault}"
            return dict.fromkeys(levels, Rejection(Cause.INVALID, message))
    if not validate_only:
        state.finalized |= {name: level for name, level in levels.items() if level}
        if levels.get(ELR_VERSION) and not state.has_elr:
            configs.turn_on_eligible_leaders()
        state.touch()
    return {}


def _fault(state: State, name: str, level: int, after: Mapping[str, int]) -> str | None:
    """A node counts for as long as it is registered, whether it runs or not."""
    if state.zookeeper:
        return "A cluster on ZooKeeper has no such feature"
    for node in state.nodes.values():
        if node.registered and not node.software.supports(name, level):
            return f"{'Broker' if node.broker else 'Controller'} {node.id} does not support this level"
    if level < state.finalized.get(name, 0):
        return "This would be a downgrade"
    if name == ELR_VERSION and level and after.get(METADATA_VERSION, 0) < _ELR_NEEDS:
        return f"It depends on {METADATA_VERSION} level {_ELR_NEEDS}"
    return None
