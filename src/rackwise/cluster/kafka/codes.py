"""Kafka's error codes, as the cluster interface tells them apart."""

from kafka import errors

from rackwise.cluster.acls import lacking
from rackwise.model.admin import Cause, Rejection
from rackwise.model.errors import Denied, Unfinished, Unsupported

UNKNOWN_TOPIC, INVALID_TOPIC, TOPIC_DENIED, GROUP_DENIED, CLUSTER_DENIED = 3, 17, 29, 30, 31
UNSUPPORTED_VERSION, ELECTION_NOT_NEEDED = 35, 84
PASSING = frozenset({5, 6, 7, 8, 13, 41, 89})  # no leader yet, timed out, not the controller, throttled

_CAUSES = {
    Cause.MISSING: (UNKNOWN_TOPIC, 9, 100, 102),
    Cause.EXISTS: (36,),
    Cause.POLICY: (44,),
    Cause.DENIED: (TOPIC_DENIED, CLUSTER_DENIED),
    Cause.NOT_MOVING: (85,),
    Cause.UNAVAILABLE: (80, 83),
    Cause.RETRY: (-1, *PASSING),
}
_CAUSE_OF = {code: cause for cause, codes in _CAUSES.items() for code in codes}


def describe(code: int) -> str:
    return str(errors.for_code(code).message or f"error {code}")


def rejection(code: int, message: str | None, operation: str, topic: str | None = None) -> Rejection:
    """`operation` and `topic` name the ACL that the call needs."""
    cause = _CAUSE_OF.get(code, Cause.INVALID)
    if cause is Cause.DENIED:
        return Rejection(cause, lacking(operation, [topic] if topic else []))
    return Rejection(cause, " ".join((message or describe(code)).split()).rstrip("."))


def require_success(code: int, operation: str, doing: str) -> None:
    """For the code that covers a whole response."""
    if code == CLUSTER_DENIED:
        raise Denied(f"Cannot {doing}: {lacking(operation)}.")
    if code == UNSUPPORTED_VERSION:
        raise Unsupported(f"This cluster offers no way to {doing}.")
    if code:
        raise Unfinished(f"Cannot {doing}: Kafka answered {describe(code)}.")
