"""`rackwise cancel`."""

from dataclasses import replace

import click

from rackwise.cli.leftovers import opened_for_moves
from rackwise.cli.options import changing, confirm, globs, json_flag, option, verbose_flag
from rackwise.cli.source import Source, warn_beside, with_source
from rackwise.operations import cancel
from rackwise.report import draining, leftovers
from rackwise.report import moves as report
from rackwise.report.documents.apply import cancelled_document
from rackwise.report.terminal import Results


@click.command("cancel")
@globs("--topics", "Stop only the moves of these topics.")
@option("--throttles", is_flag=True, help="Besides the moves, clear the throttles that no record explains.")
@with_source(journal=True)
@changing
@json_flag
@verbose_flag
def command(
    source: Source, topics: tuple[str, ...], throttles: bool, yes: bool, dry_run: bool, as_json: bool, verbose: bool
) -> None:
    """Stop moves in flight, restore the order of their replicas where it is known, and put back our throttles.

    It works from any machine, and ends a run of `apply` that is still going elsewhere.

    \b
    Example:
      rackwise cancel -b kafka1:9092
    """
    results = Results(as_json)
    with opened_for_moves(source, "cancel", dry_run, verbose) as session:
        prepared = cancel.prepare(session, topics, throttles)
        results.say(*report.cancel_preview(prepared, verbose))
        unshown = replace(prepared.findings, throttles=()) if throttles else prepared.findings
        warn_beside(session, source, unshown, prepared.changes, verbose)
        if dry_run:
            results.document(cancelled_document(prepared, None))
            prepared.require_whole()
            return
        if prepared.changes:
            confirm("Go ahead?", yes)
        with report.Narrator(source.rehearsal) as narrator:
            moved = prepared.run(narrator)
        results.say(*report.ending(moved, verbose, "Cancelled the moves of") if moved.work.moves else ())
        results.document(cancelled_document(prepared, moved))
        if error := moved.ran.error():
            raise error
        if prepared.clearing:
            results.say("The throttles shown are cleared.")
        if prepared.ledger.overrides and not (moved.work.moves or moved.left.overrides):
            results.say("Everything that our runs had left set is put back.")
        results.say(*leftovers.leftovers(moved.left, source.flags, verbose) if prepared.changes else ())
        results.say(*draining.still_cordoned(prepared.cordoned, source.kafka_flags))
