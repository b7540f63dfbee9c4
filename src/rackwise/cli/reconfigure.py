"""`rackwise reconfigure`."""

from contextlib import nullcontext

import click

from rackwise.cli.leftovers import changing_live, left_by_relocation, restarting
from rackwise.cli.options import changing, confirm, json_flag, option
from rackwise.cli.restart_flags import with_restarts
from rackwise.cli.roll import show_schedule
from rackwise.cli.source import Source, opened, warn_beside, with_source
from rackwise.formats.properties import read_properties
from rackwise.model.errors import BadInput
from rackwise.operations import reconfigure
from rackwise.operations.restarts import Restarts
from rackwise.report import settings as report
from rackwise.report.documents.reconfigure import reconfigured_document
from rackwise.report.roll import Narrator
from rackwise.report.terminal import Results, note


@click.command("reconfigure")
@click.argument("file", required=False)
@option("--rollback", is_flag=True, help="Return to the values from before the last change.")
@with_restarts
@with_source(policy=True, journal=True)
@changing
@json_flag
def command(
    source: Source, restarts: Restarts, file: str | None, rollback: bool, yes: bool, dry_run: bool, as_json: bool
) -> None:
    """Bring brokers to the properties in FILE: live where Kafka allows, and restarting only the brokers that need it.

    A restart must bring the new properties with it. rackwise edits no broker's own file, except in a sandbox.

    \b
    Example:
      rackwise reconfigure wanted.properties -b kafka1:9092 \\
          --restart 'ssh {host} sudo systemctl restart kafka'
    """
    if not file and not rollback:
        raise BadInput("Give a file of broker properties, or --rollback.")
    wanted, results = read_properties(file) if file else {}, Results(as_json)
    if not wanted and not rollback:
        raise BadInput(f"{file} sets nothing. Write a key=value on each line.")
    restarts.require_extras(source.rehearsal)
    with opened(source, "reconfigure", dry_run) as session:
        comparison = reconfigure.compare(session, None if rollback else wanted, restarts)
        results.say(*report.edit_sentences(comparison.edits))
        if source.rehearsal:
            note("A snapshot holds no broker settings, so the values above start from Kafka's defaults.")
        prepared = comparison.prepare()
        results.say(*prepared.warnings)
        if prepared.schedule:
            show_schedule(prepared.schedule, source, results)
        warn_beside(session, source, comparison.findings(), prepared.changes)
        if not prepared.changes:
            results.say("Nothing to do.")
        done = None
        if not dry_run:
            narrate = Narrator(source.rehearsal)
            driver = prepared.driver(narrate)
            if prepared.changes:
                confirm("Go ahead?", yes)
            with (
                restarting(session, source) if driver else nullcontext(),
                nullcontext() if rollback else changing_live(session),
                narrate,
            ):
                done = prepared.run(driver, narrate)
            if done:
                left_by_relocation(session, source, prepared.schedule, done.ran.outcome)
    if done:
        results.say(*report.ending(prepared, done))
        if done.error:
            raise done.error
    results.document(reconfigured_document(prepared, done, dry_run))
