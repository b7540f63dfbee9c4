"""The two states that the page compares: the cluster as it is, and as a plan would leave it."""

from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

from msgspec.structs import replace

from rackwise.control.outlook import LISTED, Outlook
from rackwise.hotspots import TrafficSurvey, traffic_survey
from rackwise.model.plan import Change, Plan
from rackwise.model.request import Request
from rackwise.model.snapshot import PartitionId, Snapshot
from rackwise.model.violation import Verdict
from rackwise.planner.measures import DISK, LEADERS, Measure
from rackwise.policy.checking import check
from rackwise.policy.planned import after
from rackwise.report.documents.status import Problem
from rackwise.report.page_log_dirs import fills_after
from rackwise.survey import FullDisk, Survey, fair_shares, survey

Bands = Mapping[int, tuple[float, float]]


class OfRuns(NamedTuple):
    """What only a live cluster tells: its runs, and what they have left set. No plan changes it."""

    left_behind: Sequence[Problem] = ()
    sentences: Sequence[str] = ()
    amid_a_run: bool = False


class State(NamedTuple):
    snapshot: Snapshot
    survey: Survey
    traffic: TrafficSurvey | None
    verdict: Verdict
    full: Sequence[FullDisk]
    leader_bands: Bands  # none where traffic is known, since a count of leaders only stands in for that
    disk_bands: Bands  # for `stored`
    runs: OfRuns = OfRuns()

    @property
    def stored(self) -> dict[int, int]:
        """By broker, the bytes in use on its disks. Where those are unknown, the bytes of its logs."""
        logs = {b.id: b.bytes for b in self.survey.brokers if b.bytes is not None}
        disks = (b for b in self.snapshot.brokers if b.total_bytes and b.free_bytes is not None)
        return logs | {b.id: (b.total_bytes or 0) - (b.free_bytes or 0) for b in disks}


def present(found: Outlook) -> State:
    bands = _bands(found, found.snapshot, ())
    return State(found.snapshot, found.survey, found.traffic, found.verdict, found.survey.full_log_dirs, *bands)


def planned(found: Outlook, plan: Plan, held: Collection[PartitionId]) -> State:
    """The plan gets no credit for what `apply` would hold, nor for a partition that has nothing to copy from."""
    now = found.snapshot

    def goes(change: Change) -> bool:
        partition = now.partition[change.id]
        return change.id not in held and (partition.isr is None or bool(now.live_isr(partition)))

    plan = replace(plan, partitions=tuple(filter(goes, plan.partitions)))
    snapshot = after(plan, now)
    removed = tuple(sorted(now.broker.keys() & (plan.claims.remove if plan.claims else ())))
    surveyed = survey(snapshot, found.policy, found.tolerance, remove=removed)
    return State(
        snapshot,
        surveyed,
        traffic_survey(snapshot, found.policy, found.tolerance, remove=removed),
        check(now, found.policy, plan=plan, then=snapshot, listed=LISTED),
        _full(found.survey, surveyed),
        *_bands(found, snapshot, removed),
    )


def _bands(found: Outlook, snapshot: Snapshot, removed: tuple[int, ...]) -> tuple[Bands, Bands]:
    request = Request(tolerance=found.tolerance, remove=removed, allow_fewer_racks=True)

    def bands(measure: Measure) -> Bands:
        return {b: fair.band for b, fair in fair_shares(snapshot, found.policy, request, measure)[0].items()}

    return {} if found.traffic else bands(LEADERS), bands(DISK)


def _full(now: Survey, then: Survey) -> list[FullDisk]:
    """A disk that is full now is taken to stay so, unless the plan is known to relieve it."""
    full, after_by_broker = [each for each in then.full_log_dirs if each.path is None], then.log_dirs.by_broker
    unknown = {b.id for b in then.brokers if b.disk_percent is None}
    full += [each for each in now.full_log_dirs if each.path is None and each.broker in unknown]
    for b, dirs in now.log_dirs.by_broker.items():
        for old, fill in zip(dirs, fills_after(dirs, after_by_broker[b]), strict=True):
            percent = old.percent if fill is None else round(fill, 1)
            if percent is not None and percent > now.max_disk and not old.counted_elsewhere:
                full.append(FullDisk(b, old.path, percent))
    return full
