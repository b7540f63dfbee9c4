"""What each node supports, and the levels at which the cluster runs."""

from collections.abc import Collection, Mapping
from typing import Any

from kafka.protocol.admin import UpdateFeaturesRequest
from kafka.protocol.metadata import ApiVersionsRequest
from msgspec.structs import replace

from rackwise.cluster.kafka import codes
from rackwise.cluster.kafka.brokers import Brokers
from rackwise.cluster.kafka.controllers import ANSWER_SECONDS, Controllers
from rackwise.model.admin import Rejection
from rackwise.model.errors import RackwiseError
from rackwise.model.release import Finalized, Supported, release_name
from rackwise.model.snapshot import Broker, Snapshot, Voter

Answers = Mapping[int, Any]  # to ApiVersions, by node
_UPGRADE = 1  # and never a downgrade


def ask_controllers(controllers: Controllers) -> Answers:
    answers = controllers.ask_each({node: _request() for node in controllers.dedicated()})
    return {node: answer for node, answer in answers.items() if node in controllers.dedicated()}


def ask_brokers(brokers: Brokers, silent: Collection[int]) -> Answers:
    """The greeting that opened a connection is not used: its finalized levels are as old as the connection."""
    with brokers.wire.within(ANSWER_SECONDS):
        answers = brokers.ask_each({b: _request() for b in brokers.addresses if b not in silent})
    return {b: answer for b, answer in answers.items() if not isinstance(answer, RackwiseError)}


def with_features(snapshot: Snapshot, answers: Answers) -> Snapshot:
    """The finalized levels are those of the node that has read furthest in the metadata log."""
    good = {node: answer for node, answer in answers.items() if not answer.error_code}

    def told(node: Broker | Voter) -> dict[str, Any]:
        given = good[node.id].supported_features if node.id in good else None
        features = tuple(
            Supported(*each) for each in sorted((f.name, f.min_version, f.max_version) for f in given or ())
        )
        return {"features": features, "release": release_name(features)}

    informed = [answer for answer in good.values() if answer.finalized_features]
    latest = max(informed, key=lambda answer: int(answer.finalized_features_epoch), default=None)
    levels = sorted((each.name, each.max_version_level) for each in latest.finalized_features) if latest else []
    quorum = snapshot.quorum
    if quorum:
        voters = (voter if voter.id in snapshot.broker else replace(voter, **told(voter)) for voter in quorum.voters)
        quorum = replace(quorum, voters=tuple(voters))
    return replace(
        snapshot,
        brokers=tuple(replace(broker, **told(broker)) for broker in snapshot.brokers),
        quorum=quorum,
        finalized=tuple(Finalized(*each) for each in levels),
    )


def update_features(
    brokers: Brokers, levels: Mapping[str, int], validate_only: bool, timeout_ms: int
) -> dict[str, Rejection]:
    """In version 1: a broker of Kafka 4 hangs up on version 2 while its controller runs Kafka 3."""
    updates = [
        UpdateFeaturesRequest.FeatureUpdateKey(feature=name, max_version_level=level, upgrade_type=_UPGRADE)
        for name, level in levels.items()
    ]
    response = brokers.ask_controller(
        lambda: UpdateFeaturesRequest(
            timeout_ms=timeout_ms, feature_updates=updates, validate_only=validate_only, min_version=1, max_version=1
        ),
        again=True,
    )
    if response.error_code:  # from Kafka 4, one feature that fails takes the others with it
        return dict.fromkeys(levels, codes.rejection(response.error_code, response.error_message, "Alter"))
    return {
        result.feature: codes.rejection(result.error_code, result.error_message, "Alter")
        for result in response.results
        if result.error_code
    }


def _request() -> Any:
    return ApiVersionsRequest(client_software_name="rackwise", client_software_version="unknown")
