"""`--sample` and `--look-back`."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import closing
from functools import wraps
from typing import TYPE_CHECKING, Any

from rackwise.cli.options import DURATION, option
from rackwise.cluster.interface import EVERYTHING, Cluster
from rackwise.model import words
from rackwise.model.admin import Scope
from rackwise.model.measured import Measuring, measuring_for
from rackwise.report.terminal import note_progress, warn

if TYPE_CHECKING:
    from rackwise.model.snapshot import Snapshot
    from rackwise.operations.source import Source

__all__ = ["Measuring", "measured_on", "measured_snapshot", "measuring_flags"]


def measuring_flags(command: Callable[..., Any]) -> Callable[..., Any]:
    """The command receives `measuring`, which is false if neither flag is given."""

    @wraps(command)
    def call(sample: float | None, look_back: float | None, **given: Any) -> Any:
        return command(measuring=measuring_for(sample, look_back, ("--sample", "--look-back")), **given)

    sample = option("--sample", type=DURATION, help="Measure writes and reads, by watching for this long.")
    look_back = option("--look-back", type=DURATION, help="Measure writes over this much of the past, with no wait.")
    return sample(look_back(call))


def measured_snapshot(
    source: Source, measuring: Measuring, scope: Scope = EVERYTHING, tell_account: bool = True
) -> Snapshot:
    """The source's snapshot, with its traffic if that is asked for."""
    if not measuring:
        return source.snapshot(scope)
    source.require_live("--sample and --look-back")
    with closing(source.cluster()) as cluster:
        return source.marked(cluster, measured_on(cluster, source, measuring, scope, tell_account=tell_account))


def measured_on(
    cluster: Cluster,
    source: Source,
    measuring: Measuring,
    scope: Scope = EVERYTHING,
    stopped: Callable[[], bool] = lambda: False,
    tell_account: bool = True,
) -> Snapshot:
    """On a connection that is open. The wait is announced on standard error, and so is the account of what it found."""
    from rackwise.operations.measuring import measure

    name = f"{source.name}: " if source.one_of_several else ""
    if measuring.sample:
        note_progress(f"{name}Measuring traffic for {words.duration(measuring.sample)}.")
    elif measuring.look_back:
        note_progress(f"{name}Reading the writes of the last {words.duration(measuring.look_back)}.")
    snapshot = measure(cluster, measuring, scope, stopped)
    if tell_account and snapshot.measured and not stopped():
        warn(*(name + sentence for sentence in snapshot.measured.sentences))
    return snapshot
