"""The brokers as a request leaves them: those that it adds, and those that it leaves with no log dir to fill."""

from msgspec import structs

from rackwise.model import words
from rackwise.model.errors import BadInput
from rackwise.model.request import Request
from rackwise.model.snapshot import LogDirId, Snapshot


def with_added_brokers(snapshot: Snapshot, request: Request) -> Snapshot:
    """The cluster as it would be after --add-broker. A broker whose disk is not given gets the median one."""
    if not request.add_brokers:
        return snapshot
    ids = [broker.id for broker in request.add_brokers]
    if taken := {b for b in ids if b in snapshot.table.broker_index or ids.count(b) > 1}:
        raise BadInput(f"--add-broker: there is already a {words.named('broker', [min(taken)])}. Choose a new id.")
    disks = sorted(broker.total_bytes for broker in snapshot.brokers if broker.total_bytes)
    median = disks[len(disks) // 2] if disks else None
    # They are not marked alive: where the files list no brokers, every other broker would then count as down.
    added = (
        structs.replace(b, alive=None, total_bytes=b.total_bytes or median, free_bytes=b.total_bytes or median)
        for b in request.add_brokers
    )
    return structs.replace(snapshot, brokers=(*snapshot.brokers, *added))


def left_without_log_dirs(snapshot: Snapshot, removed: frozenset[LogDirId]) -> tuple[list[int], list[int]]:
    """The ids of the brokers that keep no working log dir, and of those that keep only cordoned ones."""
    emptied, cordoned, losing = [], [], {each.broker for each in removed}
    for broker in snapshot.brokers:
        kept = [each for each in broker.log_dirs if not each.failed and LogDirId(broker.id, each.path) not in removed]
        if broker.id in losing and not kept:
            emptied.append(broker.id)
        elif broker.cordoned or (kept and all(each.cordoned for each in kept)):
            cordoned.append(broker.id)
    return emptied, cordoned
