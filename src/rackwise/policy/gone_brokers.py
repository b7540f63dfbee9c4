"""`check --empty` of a broker that is gone: one that the cluster does not list, and that no partition names."""

from collections.abc import Collection

from msgspec.structs import replace

from rackwise.model import words
from rackwise.model.log_dirs import NamedLogDir
from rackwise.model.plan import Plan
from rackwise.model.policy import Policy
from rackwise.model.snapshot import Snapshot, require_whole
from rackwise.model.violation import Verdict
from rackwise.policy.checking import check


def check_accepting_gone(
    snapshot: Snapshot,
    policy: Policy | None = None,
    *,
    plan: Plan | None = None,
    empty: Collection[int | NamedLogDir] = (),
    ignore_racks: bool = False,
    listed: int | None = None,
) -> Verdict:
    """As `check`, where a broker that is gone is empty. A note says so, since its id may be a slip of the hand."""
    gone = {each for each in empty if isinstance(each, int)} - snapshot.table.broker_index.keys()
    if gone and plan:
        gone.difference_update(*(change.replicas for change in plan.partitions))
    if not gone:
        return check(snapshot, policy, plan=plan, empty=empty, ignore_racks=ignore_racks, listed=listed)
    require_whole(snapshot, "that a broker is empty")
    # Under any policy, as in any check of emptiness, the built-in rules only warn.
    rest = [each for each in empty if each not in gone]
    verdict = check(snapshot, policy or Policy(), plan=plan, empty=rest, ignore_racks=ignore_racks, listed=listed)
    note = (
        f"{words.named('Broker', gone)} {'is' if len(gone) == 1 else 'are'} not in the cluster: neither listed, nor "
        f"named by any partition. The cluster has {words.ids(snapshot.table.broker_index) or 'none'}."
    )
    return replace(
        verdict,
        topics=verdict.topics if policy else tuple(snapshot.table.topics),
        notes=(*verdict.notes, note),
        empty=(*map(str, sorted(gone)), *verdict.empty),
    )
