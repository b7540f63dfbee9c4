"""`rackwise status`."""

from collections.abc import Callable
from threading import Event

import click

from rackwise.cli.main import status_of
from rackwise.cli.measuring import Measuring, measured_on, measured_snapshot, measuring_flags
from rackwise.cli.options import PERCENT, json_flag, option, tolerance_flag, verbose_flag
from rackwise.cli.several import Answer, ask_all, tell_all
from rackwise.cli.source import Source, with_source
from rackwise.model.admin import Scope
from rackwise.model.connection import shown
from rackwise.model.errors import BadInput, RackwiseError
from rackwise.model.snapshot import Snapshot
from rackwise.operations import status
from rackwise.report import runs
from rackwise.report.brief import WORST_FIRST, brief_line, brief_of, unanswered
from rackwise.report.documents.several import Clusters
from rackwise.report.documents.status import status_document
from rackwise.report.following import show_following
from rackwise.report.status import status_lines
from rackwise.report.terminal import show, show_json, wrap
from rackwise.survey import NAMED


@click.command("status")
@option("--brief", is_flag=True, help="One line for each cluster, the worst first. Exit 1 if anything is wrong.")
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
    brief: bool,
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
      rackwise status --context '*' --brief
    """
    if follow and (as_json or sources[0].one_of_several or sources[0].rehearsal):
        raise BadInput("--follow takes one live cluster, and no --json.")
    if brief and (follow or each_log_dir or measuring):
        raise BadInput(
            "--brief is one line for each cluster. Leave out --follow, --log-dirs, --sample and --look-back."
        )
    ended, scope = Event(), Scope(metadata_logs=each_log_dir, versions=True)

    def look(source: Source) -> tuple[status.Status, Snapshot]:
        policy, named = source.policy(), None if verbose else NAMED
        if source.rehearsal:
            snapshot = measured_snapshot(source, measuring)
            return status.of_snapshot(snapshot, policy, tolerance, max_disk, named), snapshot
        with source.session() as session:
            snapshot = measured_on(session.cluster, source, measuring, scope, stopped=ended.is_set)
            return status.status(session, snapshot, tolerance, max_disk, named), snapshot

    def ask(source: Source) -> Answer:
        looked, _ = look(source)
        throttled = list(runs.throttle_sentences(looked, source.flags, verbose))
        lines = list(status_lines(looked.survey, throttled, verbose, looked.traffic, each_log_dir, looked.amid_a_run))
        lines += [line for sentence in runs.run_sentences(looked, source.flags) for line in wrap(sentence, hang="  ")]
        return Answer(0, lines, status_document(looked, throttled))

    try:
        if brief:
            return _tell_briefly(sources, look, as_json)
        answer = tell_all(sources, ask_all(sources, ask), as_json)
    finally:
        ended.set()  # only this thread hears a signal, and others may still be sampling
    if follow:
        with sources[0].session() as session:
            show_following(status.follow(session))
    return answer


def _tell_briefly(
    sources: list[Source], look: Callable[[Source], tuple[status.Status, Snapshot]], as_json: bool
) -> int:
    """The line and the document have one shape, for one cluster or many, and whether or not it answers."""
    width = max(len(_name(source)) for source in sources)

    def ask(source: Source) -> Answer:
        try:
            brief = brief_of(*look(source))
            unseen = 2 if source.rehearsal else 3  # a file that says too little is bad input
            exit_status = 1 if brief.problems else unseen if brief.unknown else 0
        except RackwiseError as error:
            if isinstance(error, BadInput) and not source.one_of_several:
                raise
            brief = unanswered(error)
            exit_status = 1 if brief.problems else status_of(error)
        return Answer(exit_status, [brief_line(_name(source), width, brief)], brief)

    answers = ask_all(sources, ask)
    if as_json:
        show_json(Clusters(clusters={_name(s): each.document for s, each in zip(sources, answers, strict=True)}))
    else:
        for group in answers.in_groups():
            ranked = sorted((each for _, each in group), key=lambda each: WORST_FIRST.index(each.document.state))
            show(line for each in ranked for line in each.lines)
    return max(each.status for each in answers)


def _name(source: Source) -> str:
    return source.name or (shown(source.connection.bootstrap[0], "cluster") if source.connection else source.files[0])
