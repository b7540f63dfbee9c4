"""`rackwise top`."""

import sys
from collections.abc import Callable
from contextlib import closing

import click

from rackwise.cli.measuring import Measuring, measured_snapshot, measuring_flags
from rackwise.cli.options import json_flag, option, tolerance_flag, verbose_flag
from rackwise.cli.source import Source, with_source
from rackwise.hotspots import LISTED, TrafficSurvey
from rackwise.model.errors import Unfinished
from rackwise.model.snapshot import Snapshot
from rackwise.operations import top
from rackwise.operations.measuring import USUAL
from rackwise.report.documents.top import top_document
from rackwise.report.terminal import note, note_progress, redraw, show, show_json, wrap
from rackwise.report.traffic import top_lines


@click.command("top")
@tolerance_flag
@option("--once", is_flag=True, help="Print once, as it does where there is no terminal.")
@measuring_flags
@with_source(policy=True)
@json_flag
@verbose_flag
def command(source: Source, measuring: Measuring, tolerance: float, once: bool, as_json: bool, verbose: bool) -> None:
    """Show each broker's traffic against its share, and the topics and partitions that make one hot.

    On a terminal it redraws until Ctrl-C. Anywhere else it samples for 15s, and prints once.

    \b
    Examples:
      rackwise top -b kafka1:9092
      rackwise top -b kafka1:9092 --look-back 24h --sample 30s --json
    """
    policy = source.policy()

    def surveyed(snapshot: Snapshot) -> TrafficSurvey:
        return top.top(snapshot, policy, tolerance, None if verbose else LISTED)

    if sys.stdout.isatty() and not (once or as_json or source.rehearsal):
        _keep_drawing(source, measuring, surveyed, verbose)
        return
    wanted = measuring if measuring or source.rehearsal else USUAL
    snapshot = measured_snapshot(source, wanted, top.SCOPE, tell_account=False)
    note(*snapshot.unknown)
    found = surveyed(snapshot)
    if as_json:
        show_json(top_document(found))
    else:
        show(top_lines(found, verbose))


def _keep_drawing(
    source: Source, measuring: Measuring, surveyed: Callable[[Snapshot], TrafficSurvey], verbose: bool
) -> None:
    with closing(source.cluster()) as cluster:
        note_progress("Measuring traffic. Ctrl-C ends it.")
        for snapshot, failure in top.follow(cluster, measuring):
            warning = [*wrap(f"These figures are not current. {failure}"), ""] if failure else []
            try:
                redraw([*warning, *top_lines(surveyed(snapshot), verbose)])
            except Unfinished as error:
                redraw(wrap(str(error)))
