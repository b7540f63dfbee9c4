"""`rackwise features`."""

from functools import partial

import click

from rackwise.cli.options import changing, confirm, json_flag
from rackwise.cli.source import Source, opened, with_source
from rackwise.control.features import SCOPE
from rackwise.model.versions import versions
from rackwise.operations import features
from rackwise.report import features as report
from rackwise.report.documents.features import features_document, finalized_document
from rackwise.report.roll import narrate
from rackwise.report.terminal import Results, show, show_json, warn


@click.command("features")
# Not from the environment, as other flags are: a variable that was left set must not turn a look into this.
@click.option("--finalize", is_flag=True, help="Raise the levels to those of the release that every node runs.")
@with_source(journal=True)
@changing
@json_flag
def command(source: Source, finalize: bool, yes: bool, dry_run: bool, as_json: bool) -> None:
    """Show each node's release and the features that it supports, and the levels at which the cluster runs.

    --finalize is the last step of an upgrade, and cannot be undone. It refuses while a node is behind or down.

    \b
    Examples:
      rackwise features -b kafka1:9092
      rackwise features -b kafka1:9092 --finalize
    """
    if finalize:
        _finalize(source, yes, dry_run, Results(as_json))
    elif as_json:
        show_json(features_document(versions(source.snapshot(SCOPE))))
    else:
        show(report.features_lines(versions(source.snapshot(SCOPE))))


def _finalize(source: Source, yes: bool, dry_run: bool, results: Results) -> None:
    with opened(source, features.COMMAND, dry_run) as session:
        prepared = features.prepare(session)
        document = partial(finalized_document, prepared.decided, dry_run=dry_run, rehearsal=source.rehearsal)
        results.lines(report.preview_lines(prepared.decided))
        warn(*session.record_notes(prepared.changes))
        if dry_run or not prepared.changes:
            results.document(document(raised=False))
            prepared.require_possible()
            return
        confirm("Finalize, for good?", yes)
        error = prepared.run(narrate).error()
        results.document(document(raised=error is None))
        if error:
            raise error
        results.say(report.ending(prepared.decided))
