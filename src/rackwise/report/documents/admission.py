"""What the admission routes of `rackwise watch` answer."""

from collections.abc import Sequence

from msgspec import Struct


class TopicVerdict(Struct, frozen=True, kw_only=True):
    """The answer of /admit/topic."""

    allowed: bool
    reasons: list[str]
    assignment: list[tuple[int, ...]] | None  # the replicas of each partition


class Denial(Struct, frozen=True, kw_only=True):
    code: int
    message: str


class ReviewResponse(Struct, frozen=True, kw_only=True, omit_defaults=True):
    uid: str
    allowed: bool
    status: Denial | None = None


class AdmissionReview(Struct, frozen=True, kw_only=True, rename="camel"):
    """The answer of /admit/kafkatopic, in the form that Kubernetes lays down."""

    api_version: str = "admission.k8s.io/v1"
    kind: str = "AdmissionReview"
    response: ReviewResponse


def topic_document(reasons: list[str], assignment: Sequence[tuple[int, ...]] | None) -> TopicVerdict:
    return TopicVerdict(allowed=not reasons, reasons=reasons, assignment=list(assignment) if assignment else None)


def review_document(uid: str, reasons: list[str]) -> AdmissionReview:
    denial = Denial(code=403, message=" ".join(reasons)) if reasons else None
    return AdmissionReview(response=ReviewResponse(uid=uid, allowed=not reasons, status=denial))
