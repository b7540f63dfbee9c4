"""`rackwise ok-to-stop`."""

from contextlib import closing

import click

from rackwise.cli.options import DURATION, IDS, json_flag, option, verbose_flag, waiver_flags
from rackwise.cli.source import Source, with_source
from rackwise.operations.ok_to_stop import Question
from rackwise.report import stopping as report
from rackwise.report.documents.ok_to_stop import ok_to_stop_document
from rackwise.report.terminal import note, note_progress, show, show_json, wrap


@click.command("ok-to-stop")
@click.argument("ids", type=IDS, nargs=-1, required=True)
@option("--wait", type=DURATION, default="0", help="Keep asking for this long, until the answer is yes.")
@waiver_flags
@with_source(policy=True)
@json_flag
@verbose_flag
def command(
    source: Source,
    ids: tuple[tuple[int, ...], ...],
    wait: float,
    force_nodes: tuple[int, ...],
    accept_unavailable: tuple[str, ...],
    as_json: bool,
    verbose: bool,
) -> int:
    """Say whether these nodes may be down together now. Exit 0 is yes, and 1 is no.

    \b
    Examples:
      rackwise ok-to-stop 1,4 -b kafka1:9092 --wait 10m
      rackwise ok-to-stop rack=eu-1a -b kafka1:9092
    """
    nodes = sorted({node for group in ids for node in group})
    question = Question(nodes, force_nodes, accept_unavailable)
    if source.rehearsal:
        obstacles = question.obstacles(snapshot := source.snapshot(), from_files=True)
    else:
        with closing(source.cluster()) as cluster:
            snapshot, obstacles = question.ask(
                cluster, wait, lambda first: note_progress(f"Waiting: {report.reason(first)}.")
            )
    unavailable = question.unavailable(snapshot)
    warnings = [*snapshot.unknown, *report.down_warnings(snapshot), *report.quorum_warnings(snapshot, nodes)]
    if as_json:
        show_json(ok_to_stop_document(nodes, obstacles, warnings, report.down_brokers(snapshot), unavailable))
    else:
        note(*warnings)
        show(line for warning in report.unavailable_warnings(unavailable) for line in wrap(warning))
        show(report.verdict_lines(snapshot, nodes, obstacles, verbose))
    return int(bool(obstacles))
