"""`rackwise status`."""

from threading import Event

import click

from rackwise.cli.measuring import Measuring, measured_on, measured_snapshot, measuring_flags
from rackwise.cli.options import PERCENT, json_flag, option, tolerance_flag, verbose_flag
from rackwise.cli.several import Answer, ask_all, tell_all
from rackwise.cli.source import Source, with_source
from rackwise.model.admin import Scope
from rackwise.model.errors import BadInput
from rackwise.operations import status
from rackwise.report import runs
from rackwise.report.documents.status import status_document
from rackwise.report.following import show_following
from rackwise.report.status import status_lines
from rackwise.report.terminal import wrap
from rackwise.survey import NAMED


@click.command("status")
@tolerance_flag
@option("--max-disk", type=PERCENT, default="90", show_default=True, help="Name the log dirs fuller than this.")
@option("--log-dirs", "each_log_dir", is_flag=True, help="Also show each log dir: size, fill, replicas and state.")
@option("--follow", is_flag=True, help="Then keep showing the run in progress, until it ends.")
@measuring_flags
@with_source(policy=True, journal=True, many=True)
@json_flag
@verbose_flag
def command(
    sources: list[Source],
    measuring: Measuring,
    tolerance: float,
    max_disk: float,
    each_log_dir: bool,
    follow: bool,
    as_json: bool,
    verbose: bool,
) -> int:
    """Show replicas, leaders, skew and disk by broker and rack, with unhealthy partitions, moves, runs and releases.

    \b
    Examples:
      rackwise status -b kafka1:9092
      rackwise status -b kafka1:9092 --log-dirs
      rackwise status -b kafka1:9092 --follow
    """
    if follow and (as_json or len(sources) > 1 or sources[0].rehearsal):
        raise BadInput("--follow takes one live cluster, and no --json.")
    interrupted, scope = Event(), Scope(metadata_logs=each_log_dir, versions=True)

    def ask(source: Source) -> Answer:
        policy, named = source.policy(), None if verbose else NAMED
        if source.rehearsal:
            snapshot = measured_snapshot(source, measuring)
            looked = status.of_snapshot(snapshot, policy, tolerance, max_disk, named)
        else:
            with source.session() as session:
                snapshot = measured_on(session.cluster, source, measuring, scope, stopped=interrupted.is_set)
                looked = status.status(session, snapshot, tolerance, max_disk, named)
        throttled = list(runs.throttle_sentences(looked, source.flags, verbose))
        lines = list(status_lines(looked.survey, throttled, verbose, looked.traffic, each_log_dir))
        lines += [line for sentence in runs.run_sentences(looked, source.flags) for line in wrap(sentence, hang="  ")]
        return Answer(0, lines, status_document(looked, throttled))

    answer = tell_all(sources, ask_all(sources, ask, interrupted.set), as_json)
    if follow:
        with sources[0].session() as session:
            show_following(status.follow(session))
    return answer
