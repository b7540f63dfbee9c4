"""The metrics of runs, whoever's they are, and of what is throttled."""

from collections.abc import Iterator

from rackwise.control.watch.activity import Activity
from rackwise.model.run import Run
from rackwise.serve.traffic_metrics import Sample
from rackwise.survey import Survey

ACTIVITY_METRICS = {
    "runs_in_progress": ("gauge", "Commands that are changing the cluster, from any machine."),
    "run_progress_ratio": ("gauge", "The part of its bytes that the run has copied, or else of its steps."),
    "run_steps": ("gauge", "The partitions, nodes or other units that the run has to deal with."),
    "run_steps_done": ("gauge", "Those that it has dealt with."),
    "run_bytes": ("gauge", "What the run has to copy."),
    "run_copied_bytes": ("gauge", "What it has copied."),
    "run_remaining_seconds": ("gauge", "The run's own estimate of the time left."),
    "run_throttle_bytes_per_second": ("gauge", "The most that the run lets a broker copy in each direction."),
    "run_silent_seconds": ("gauge", "Time since the last word of a run that has not ended and is presumed killed."),
    "throttled": ("gauge", "Brokers or topics that have a replication throttle of their own."),
    "throttles_left_behind": ("gauge", "The same while nothing is moving and no run is in progress; otherwise 0."),
    "topics_min_isr_lowered": ("gauge", "Topics whose min ISR a run has lowered and not yet put back."),
}


def activity_samples(activity: Activity, survey: Survey) -> Iterator[Sample]:
    """Of several runs of one command, the newest is shown."""
    if activity.whole:
        yield "runs_in_progress", {}, len(activity.running)
    for run in {run.command: run for run in reversed(activity.running)}.values():
        yield from _of_run(run)
    for run in {run.command: run for run in reversed(activity.silent)}.values():
        yield "run_silent_seconds", {"command": run.command}, round(activity.at - run.updated)
    if (found := activity.overridden) is None:
        return
    busy = activity.running or survey.moving or survey.log_dirs.copying
    for by, resources in (("rackwise", found.throttled_by_us), ("other", found.throttled_by_others)):
        for kind in ("broker", "topic"):
            count = sum(resource.kind == kind for resource in resources)
            yield "throttled", {"kind": kind, "by": by}, count
            yield "throttles_left_behind", {"kind": kind, "by": by}, 0 if busy else count
    if activity.whole:
        yield "topics_min_isr_lowered", {}, len(found.min_isr_lowered)


def _of_run(run: Run) -> Iterator[Sample]:
    labels, tally = {"command": run.command}, run.tally
    if tally.total:
        yield "run_progress_ratio", labels, tally.copied / tally.bytes if tally.bytes else tally.done / tally.total
        yield "run_steps", labels | {"unit": tally.unit}, tally.total
        yield "run_steps_done", labels | {"unit": tally.unit}, tally.done
    if tally.bytes:
        yield "run_bytes", labels, tally.bytes
        yield "run_copied_bytes", labels, tally.copied
    if run.seconds_left is not None:
        yield "run_remaining_seconds", labels, run.seconds_left
    if tally.throttle:
        yield "run_throttle_bytes_per_second", labels, tally.throttle.most
