"""Verdicts on topics that do not exist yet: for Kubernetes, on Strimzi's KafkaTopic, and for portals."""

import re
from typing import Annotated, Any

import msgspec
from msgspec import Meta, Struct

from rackwise.control.outlook import Outlook
from rackwise.model.admin import MIN_ISR, TOPIC_NAME
from rackwise.model.errors import BadInput, Refused
from rackwise.model.record import RECORD_TOPIC
from rackwise.model.snapshot import MOST_REPLICAS, ReplicaSet
from rackwise.planner.new_partitions import MOST_PARTITIONS, NewPartitions
from rackwise.policy import survival
from rackwise.policy.placement import Duty
from rackwise.report.documents.admission import TopicVerdict, topic_document

Factor = Annotated[int, Meta(ge=1, le=MOST_REPLICAS)]


class TopicRequest(Struct, forbid_unknown_fields=True):
    """The body of /admit/topic."""

    topic: str
    partitions: Annotated[int, Meta(ge=1, le=MOST_PARTITIONS)] | None = None
    replication_factor: Factor | None = None
    config: dict[str, str | int | float | bool] = {}
    assignment: Annotated[list[ReplicaSet], Meta(min_length=1, max_length=MOST_PARTITIONS)] | None = None
    cluster: str | None = None


def portal_verdict(request: TopicRequest, outlook: Outlook) -> TopicVerdict:
    """Judge a portal's request. If the given assignment is refused, the verdict offers a legal one where it can."""
    given = request.assignment
    count, factor = (len(given), len(given[0])) if given else (request.partitions, request.replication_factor)
    if not re.fullmatch(TOPIC_NAME, request.topic):
        raise BadInput("`topic` is not a legal topic name.")
    if (
        not count
        or not factor
        or (request.partitions or count) != count
        or (request.replication_factor or factor) != factor
    ):
        raise BadInput("Give `partitions` and `replication_factor`, or an `assignment` that agrees with them.")
    if any(not factor == len(replicas) == len(set(replicas)) for replicas in given or ()):
        raise BadInput("Every partition of `assignment` needs the same number of replicas, each on another broker.")
    new = NewPartitions(outlook.snapshot, outlook.policy, request.topic)
    reasons, assignment = _objections(new, factor, request.config), None
    if request.topic in outlook.snapshot.topic:
        reasons.append(f"Topic {request.topic} exists already.")
    if not reasons:
        if given:
            min_isr = int(str(request.config.get(MIN_ISR, 1)))
            reasons = survival.objections(new.placement, new.topic, factor, min_isr, given) or new.complaints(given)
        try:
            assignment = given if given and not reasons else new.place(count, factor)
        except Refused as error:
            reasons.append(str(error))
    return topic_document(reasons, assignment)


class _Spec(Struct, rename="camel"):
    topic_name: str | None = None
    partitions: int | None = None
    replicas: int | None = None
    config: dict[str, Any] | None = None


class _Metadata(Struct, rename="camel"):
    name: str = ""
    labels: dict[str, str] | None = None
    annotations: dict[str, str] | None = None
    deletion_timestamp: str | None = None

    @property
    def reconciled(self) -> bool:
        """Whether Strimzi acts on the topic. Strimzi ignores case in the pause annotation, but not in `managed`."""
        annotations = self.annotations or {}
        paused = annotations.get("strimzi.io/pause-reconciliation", "").lower() == "true"
        return annotations.get("strimzi.io/managed") != "false" and not paused


class _Object(Struct):
    kind: str = ""
    metadata: _Metadata = msgspec.field(default_factory=_Metadata)
    spec: _Spec | None = None


class _Request(Struct, rename="camel"):
    uid: str
    object: _Object | None = None
    old_object: _Object | None = None


class Review(Struct):
    """The parts of Kubernetes' AdmissionReview request that we read."""

    request: _Request

    @property
    def cluster(self) -> str | None:
        return (self.request.object.metadata.labels or {}).get("strimzi.io/cluster") if self.request.object else None

    @property
    def exempt(self) -> bool:
        """Whether the edit changes nothing in Kafka. Such an edit is allowed, even if the topic breaks the policy.

        A topic that is paused or unmanaged may be edited freely. It is judged when an edit hands it back to Strimzi.
        """
        new, old = self.request.object, self.request.old_object
        if new is None or new.kind != "KafkaTopic" or new.metadata.deletion_timestamp or not new.metadata.reconciled:
            return True
        if old is None or not old.metadata.reconciled:
            return False
        return old.spec == new.spec and old.metadata.labels == new.metadata.labels


def review_reasons(review: Review, outlook: Outlook) -> list[str]:
    """Why a KafkaTopic is refused; nothing if it is allowed.

    Strimzi leaves placement to Kafka, so a topic that the policy places must get its partitions from us first.
    """
    resource = review.request.object or _Object()
    spec = resource.spec or _Spec()
    name, table = spec.topic_name or resource.metadata.name, outlook.snapshot.table
    if name == RECORD_TOPIC:
        return []
    existing = int((table.topic == table.topic_index.get(name, -1)).sum())
    new = NewPartitions(outlook.snapshot, outlook.policy, name)
    reasons = _objections(
        new, spec.replicas, spec.config or {}, outlook.snapshot.topic[name].min_isr if existing else None
    )
    if spec.replicas is None and not existing and any(map(_limits_factor, new.duties)):
        reasons.append(f"The policy limits the replication factor of {name}. Set spec.replicas.")
    placing = new.placing_rules()
    if placing and not reasons and (spec.partitions or 1) > existing:
        sizes = f"--partitions {spec.partitions or 'N'}"
        if not existing:
            sizes += f" --replication-factor {spec.replicas or 'N'}"
        reasons.append(
            f"Kafka's own placement could break rule {placing[0]!r}. First run `rackwise topic "
            f"{'grow' if existing else 'create'} {name} {sizes}`, then apply this again."
        )
    return reasons


def _limits_factor(duty: Duty) -> bool:
    return duty.covered and bool(duty.demand.factors or duty.demand.rule.survive)


def _objections(
    new: NewPartitions, factor: int | None, config: dict[str, Any], min_isr: int | None = None
) -> list[str]:
    if MIN_ISR in config:
        if not re.fullmatch(r"[1-9]\d{0,8}", text := str(config[MIN_ISR]).strip()):
            return [f"{MIN_ISR} must be a whole number, at least 1."]
        min_isr = int(text)
    limiting = [duty.demand.rule.name for duty in new.duties if duty.covered and duty.demand.rule.min_isr]
    unset = (
        [f"Rule {limiting[0]!r} limits {MIN_ISR}. Set it in the topic's config."] if limiting and not min_isr else []
    )
    return new.objections(factor, min_isr) + (unset or survival.objections(new.placement, new.topic, factor, min_isr))
