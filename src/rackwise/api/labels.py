"""Labels such as `rack=a`, where a program gives ids."""

from typing import TYPE_CHECKING, TypeVar, cast

from rackwise.formats import arguments
from rackwise.model.by_label import labels_in, with_ids
from rackwise.model.policy import Policy
from rackwise.model.snapshot import Snapshot
from rackwise.policy.naming import FOR_LABELS, Naming

if TYPE_CHECKING:  # the offline functions should not wait for it
    from rackwise.api.sessions import Sessions

Value = TypeVar("Value")


def ids_in(snapshot: Snapshot, policy: Policy | None, name: str, value: object) -> tuple[int, ...]:
    """The ids that an argument of an offline function names."""
    return cast(tuple[int, ...], resolved_in(snapshot, policy, arguments.brokers(name, value)))


def ids_on(sessions: "Sessions", name: str, value: object) -> tuple[int, ...]:
    """The ids that an argument of a `Cluster` method names. It looks at the cluster only if there is a label."""
    return cast(tuple[int, ...], resolved_on(sessions, arguments.brokers(name, value)))


def resolved_in(snapshot: Snapshot, policy: Policy | None, value: Value) -> Value:
    """Tuples from `arguments.brokers`, or a record of them, with ids in the place of labels."""
    return with_ids(value, Naming(snapshot, policy).ids)


def resolved_on(sessions: "Sessions", value: Value) -> Value:
    """As `resolved_in`, on the cluster as it is now."""
    if not any(labels_in(value)):
        return value
    sessions.require_open()
    if (snapshot := sessions.untouched) is None:
        with sessions.open() as session:
            snapshot = session.cluster.snapshot(FOR_LABELS)
    return resolved_in(snapshot, sessions.policy, value)
