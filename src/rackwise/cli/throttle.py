"""`rackwise throttle`."""

import click

from rackwise.cli.options import THROTTLE, changing, confirm, json_flag
from rackwise.cli.source import Source, with_source
from rackwise.model.moves import Throttle
from rackwise.operations import throttle
from rackwise.report import runs
from rackwise.report.documents.history import run_document
from rackwise.report.documents.throttle import Throttled
from rackwise.report.roll import narrate
from rackwise.report.terminal import Results


@click.command("throttle")
@click.argument("rate", type=THROTTLE)
@with_source(journal=True)
@changing
@json_flag
def command(source: Source, rate: Throttle | None, yes: bool, dry_run: bool, as_json: bool) -> None:
    """Change the pace of the moves in progress, whoever runs them, and wherever.

    RATE is for each broker and second: a rate, a range such as 10MB..200MB, or none.

    \b
    Example:
      rackwise throttle 10MB -b kafka1:9092
    """
    results = Results(as_json)
    with source.session() as session:
        prepared, clock = throttle.prepare(session, rate), session.cluster.clock
        run, changed = prepared.target, prepared.changes and not dry_run
        results.say(runs.sentence(run, clock.now()))
        results.say(f"Its throttle {'becomes' if prepared.changes else 'is already'} {rate or 'none'}.")
        if changed:
            confirm("Go ahead?", yes)
            run = prepared.run(narrate)
            results.say(runs.sentence(run, clock.now()) if run.outcome else "The run has taken it up.")
        results.document(Throttled(dry_run=dry_run, changed=changed, run=run_document(run, clock.now())))
