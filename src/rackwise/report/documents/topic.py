"""What `rackwise topic create --json` and `rackwise topic grow --json` print."""

from msgspec import Struct

from rackwise.operations.topic import PreparedTopic


class Placed(Struct, frozen=True, kw_only=True):
    topic: str
    replicas: list[tuple[int, ...]]  # of every partition, the old ones too
    replica_assignment: str  # the same, as kafka-topics takes it
    changed: bool


def placed_document(prepared: PreparedTopic, changed: bool) -> Placed:
    replicas = [*prepared.kept, *prepared.new]
    text = ",".join(":".join(map(str, each)) for each in replicas)
    return Placed(topic=prepared.name, replicas=replicas, replica_assignment=text, changed=changed)
