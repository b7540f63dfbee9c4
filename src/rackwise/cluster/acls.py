"""Kafka's names for what a client may do, and the sentence that says which of them it lacks."""

from collections.abc import Collection

from rackwise.model.words import some

CLUSTER_OPERATIONS = frozenset(
    {"Alter", "AlterConfigs", "ClusterAction", "Create", "Describe", "DescribeConfigs", "IdempotentWrite"}
)
TOPIC_OPERATIONS = frozenset(
    {"Alter", "AlterConfigs", "Create", "Delete", "Describe", "DescribeConfigs", "Read", "Write"}
)


def lacking(operation: str, topics: Collection[str] = ()) -> str:
    """With no topics, the ACL is on the cluster."""
    where = f"topic{'s' if len(topics) > 1 else ''} {some(sorted(topics))}" if topics else "the cluster"
    return f"these credentials lack the ACL {operation} on {where}; grant it with kafka-acls"


def lacking_on_groups(groups: Collection[str]) -> str:
    where = f"group{'s' if len(groups) > 1 else ''} {some(sorted(groups))}"
    return f"these credentials lack the ACL Describe on {where}; grant it with kafka-acls"
