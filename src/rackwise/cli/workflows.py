"""What `broker` and `elect` share: show the steps, ask, run them, and say how they ended."""

from collections.abc import Callable
from typing import Any

import click
from click.core import ParameterSource

from rackwise.cli.leftovers import opened_for_moves
from rackwise.cli.options import changing, confirm, json_flag, option, verbose_flag
from rackwise.cli.source import Source, warn_beside, with_source
from rackwise.control.apply.state import ELECTIONS_A_SECOND
from rackwise.model.errors import Refused
from rackwise.operations.broker.workflow import Workflow, prepare
from rackwise.report import broker as report
from rackwise.report import leftovers
from rackwise.report.documents.broker import workflow_document
from rackwise.report.moves import Narrator
from rackwise.report.terminal import Results

per_second_flag = option(
    "--per-second",
    type=click.IntRange(1, 10_000),
    metavar="N",
    default=ELECTIONS_A_SECOND,
    show_default=True,
    help="Change at most so many leaders a second.",
)


def workflow_flags(command: Callable[..., Any]) -> Callable[..., Any]:
    """The command receives the arguments of `run`, but for the workflow."""
    return with_source(policy=True, journal=True)(changing(json_flag(verbose_flag(command))))


def run(workflow: Workflow, source: Source, yes: bool, dry_run: bool, as_json: bool, verbose: bool) -> None:
    results, origin = Results(as_json), click.get_current_context().get_parameter_source
    source.policy()  # a mistake in it is found before anything is connected to
    with opened_for_moves(source, workflow.command, dry_run, verbose) as session:
        prepared = prepare(session, workflow, throttle_given=origin("throttle") is not ParameterSource.DEFAULT)
        results.say(*report.preview(prepared, verbose))
        warn_beside(session, source, prepared.findings, prepared.changes, verbose)
        try:
            prepared.require_possible()
        except Refused:
            results.document(workflow_document(prepared, None))
            raise
        if dry_run:
            results.say(*(() if prepared.changes else ["Nothing to do."]))
            results.document(workflow_document(prepared, None))
            return
        if prepared.changes:
            confirm("Go ahead?", yes)
        with Narrator(source.rehearsal) as narrator:
            worked = prepared.run(narrator)
        results.say(*report.ending(prepared, worked, source, verbose))
        results.document(workflow_document(prepared, worked))
        if error := worked.ran.error():
            raise error
        if prepared.changes and workflow.limits:
            results.say(*leftovers.leftovers(worked.left, source.flags, verbose))
