"""`rackwise roll`."""

import click

from rackwise.cli.leftovers import left_by_relocation, restarting
from rackwise.cli.options import changing, confirm, json_flag, option, parsed
from rackwise.cli.restart_flags import with_restarts
from rackwise.cli.source import Source, opened, warn_beside, with_source
from rackwise.model.release import parse_release
from rackwise.operations import roll
from rackwise.operations.batches import Schedule
from rackwise.operations.restarts import Restarts
from rackwise.report import roll as report
from rackwise.report.documents.roll import rolled_document, schedule_document
from rackwise.report.stopping import unavailable_warnings
from rackwise.report.terminal import Results, note


@click.command("roll")
@option(
    "--to-version",
    type=parsed("X.Y", parse_release),
    help="Restart only the nodes that are behind this release, and halt if one returns on another.",
)
@with_restarts
@option("--all", "every_pod", is_flag=True, help="With --kubernetes, roll the pods that are up to date too.")
@option("--resume", is_flag=True, help="Carry on with an interrupted roll, however old, and start no new one.")
@option("--start-over", is_flag=True, help="Forget an interrupted roll, and restart its nodes again.")
@option("--abandon", is_flag=True, help="Put back what an interrupted roll has moved, and restart nothing more.")
@with_source(policy=True, journal=True)
@changing
@json_flag
def command(
    source: Source,
    restarts: Restarts,
    every_pod: bool,
    resume: bool,
    start_over: bool,
    abandon: bool,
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
    choice = roll.chosen(resume, start_over, abandon, ("--resume", "--start-over", "--abandon"))
    restarts.require_extras(source.rehearsal)
    results = Results(as_json)
    if dry_run and source.rehearsal and not abandon:
        shown = roll.offline_schedule(source.snapshot(), restarts, source.policy)
        show_schedule(shown, source, results)
        results.document(schedule_document(shown))
        return 1 if shown.found.blocked else 0
    with opened(source, "roll", dry_run) as session:
        prepared = roll.prepare(session, restarts, choice, every_pod)
        note(*report.earlier_roll(prepared))
        if not prepared.changes:
            results.say(report.nothing_to_restart(prepared))
        show_schedule(prepared.schedule, source, results)
        warn_beside(session, source, prepared.findings, prepared.changes)
        if dry_run or not prepared.changes:
            results.document(schedule_document(prepared.schedule))
            return 1 if prepared.schedule.found.blocked else 0
        narrate = report.Narrator(source.rehearsal)
        driver = prepared.driver(narrate)
        confirm("Go ahead?", yes)
        with restarting(session, source), narrate:
            rolled = prepared.run(driver, narrate)
        left_by_relocation(session, source, prepared.schedule, rolled.ran.outcome)
    results.say(report.ending(rolled))
    results.document(rolled_document(prepared.schedule, rolled, source.rehearsal))
    if rolled.error:
        raise rolled.error
    return 0


def show_schedule(shown: Schedule, source: Source, results: Results) -> None:
    if not results.as_json or not source.rehearsal:
        results.lines(report.schedule_lines(shown, source.flags))
    results.say(*unavailable_warnings(shown.unavailable))
