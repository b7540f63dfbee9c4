"""`rackwise history`."""

import click

from rackwise.cli.options import json_flag
from rackwise.cli.several import Answer, ask_all, tell_all
from rackwise.cli.source import Source, with_source
from rackwise.model.errors import BadInput
from rackwise.operations.history import history
from rackwise.report.documents.history import history_document
from rackwise.report.runs import history_lines


@click.command("history")
@with_source(journal=True, many=True)
@json_flag
def command(sources: list[Source], as_json: bool) -> int:
    """List the last 100 runs that changed the cluster, from any machine: who, what, when, and how each ended.

    \b
    Example:
      rackwise history -b kafka1:9092
    """

    def ask(source: Source) -> Answer:
        if source.rehearsal:
            raise BadInput("A snapshot holds no history. Name a live cluster, with -b or --context.")
        with source.session() as session:
            runs = history(session)
            return Answer(3 if session.journal.failure else 0, list(history_lines(runs)), history_document(runs))

    return tell_all(sources, ask_all(sources, ask), as_json)
