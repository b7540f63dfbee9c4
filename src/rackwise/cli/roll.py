"""`rackwise roll`."""

import click

from rackwise.cli.leftovers import restarting
from rackwise.cli.options import changing, confirm, json_flag, option
from rackwise.cli.restart_flags import with_restarts
from rackwise.cli.source import Source, opened, warn_beside, with_source
from rackwise.model.errors import BadInput
from rackwise.operations import roll
from rackwise.operations.batches import Schedule
from rackwise.operations.restarts import Restarts
from rackwise.report import roll as report
from rackwise.report.documents.roll import rolled_document, schedule_document
from rackwise.report.stopping import unavailable_warnings
from rackwise.report.terminal import Results, note


@click.command("roll")
@with_restarts
@option("--all", "every_pod", is_flag=True, help="With --kubernetes, roll the pods that are up to date too.")
@option("--resume", is_flag=True, help="Carry on with an interrupted roll, however old, and start no new one.")
@option("--start-over", is_flag=True, help="Forget an interrupted roll, and restart its nodes again.")
@with_source(policy=True, journal=True)
@changing
@json_flag
def command(
    source: Source,
    restarts: Restarts,
    every_pod: bool,
    resume: bool,
    start_over: bool,
    yes: bool,
    dry_run: bool,
    as_json: bool,
) -> int:
    """Restart nodes in the fewest batches that fail no write. Run it again, anywhere, to resume.

    \b
    Examples:
      rackwise roll -b kafka1:9092 --dry-run
      rackwise roll -b kafka1:9092 \\
          --restart 'ssh {host} sudo systemctl restart kafka'
    """
    if resume and start_over:
        raise BadInput("Give --resume or --start-over, not both.")
    restarts.require_extras(source.rehearsal)
    results = Results(as_json)
    if dry_run and source.rehearsal:
        shown = roll.offline_schedule(source.snapshot(), restarts)
        show_schedule(shown, source, results)
        results.document(schedule_document(shown))
        return 1 if shown.found.blocked else 0
    choice = roll.Earlier.RESUME if resume else roll.Earlier.START_OVER if start_over else roll.Earlier.ADOPT
    with opened(source, "roll", dry_run) as session:
        prepared = roll.prepare(session, restarts, choice, every_pod)
        note(*report.earlier_roll(prepared))
        if not prepared.pending:
            results.say(report.nothing_to_restart(prepared))
        show_schedule(prepared.schedule, source, results)
        warn_beside(session, source, prepared.findings, bool(prepared.pending))
        if dry_run or not prepared.pending:
            results.document(schedule_document(prepared.schedule))
            return 1 if prepared.schedule.found.blocked else 0
        driver = prepared.driver(report.narrate)
        confirm("Go ahead?", yes)
        with restarting(session):
            rolled = prepared.run(driver, report.narrate)
    results.say(report.summary(rolled.record, len(rolled.batches), rolled.ran.seconds))
    results.document(rolled_document(prepared.schedule, rolled, source.rehearsal))
    if rolled.error:
        raise rolled.error
    return 0


def show_schedule(shown: Schedule, source: Source, results: Results) -> None:
    if not results.as_json or not source.rehearsal:
        results.lines(report.schedule_lines(shown, source.flags))
    results.say(*unavailable_warnings(shown.unavailable))
