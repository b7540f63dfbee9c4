"""All that `watch` and `report` tell of one snapshot."""

from msgspec import Struct

from rackwise.batching.batches import rollable
from rackwise.hotspots import TrafficSurvey, traffic_survey
from rackwise.model.policy import Policy
from rackwise.model.snapshot import Snapshot
from rackwise.model.violation import Verdict
from rackwise.policy.checking import check
from rackwise.safety.stopping import blocked_nodes
from rackwise.survey import Survey, survey

LISTED = 20  # violations of each kind
_MENDED_BY_MOVING = ("only", "dedicated", "factor", "replicas", "leader", "rack")


class Outlook(Struct, frozen=True):
    snapshot: Snapshot
    policy: Policy | None
    survey: Survey
    traffic: TrafficSurvey | None
    verdict: Verdict
    stoppable: dict[int, bool]  # each node, alone
    tolerance: float = 5  # percent, of the bands in the two surveys

    @property
    def repairable(self) -> int:
        groups = self.verdict.groups
        return sum(group.count for group in groups if group.severity == "error" and group.kind in _MENDED_BY_MOVING)


def outlook(snapshot: Snapshot, policy: Policy | None, tolerance: float = 5) -> Outlook:
    blocked = blocked_nodes(snapshot)
    stoppable = {node: node not in blocked for node in sorted(rollable(snapshot))}
    surveyed, traffic = survey(snapshot, policy, tolerance), traffic_survey(snapshot, policy, tolerance)
    return Outlook(snapshot, policy, surveyed, traffic, check(snapshot, policy, listed=LISTED), stoppable, tolerance)
