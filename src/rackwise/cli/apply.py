"""`rackwise apply`."""

from typing import Any

import click
from click.core import ParameterSource

from rackwise.cli.leftovers import opened_for_moves
from rackwise.cli.move_flags import limit_flags
from rackwise.cli.options import changing, confirm, json_flag, option, verbose_flag
from rackwise.cli.source import Source, warn_beside, with_source
from rackwise.formats.plan import read_plan
from rackwise.model.errors import BadInput, Refused
from rackwise.operations import apply
from rackwise.report import leftovers
from rackwise.report import moves as report
from rackwise.report.documents.apply import NotApplied, applied_document, partition_outcomes, preview_document
from rackwise.report.terminal import Results


@click.command("apply")
@click.argument("file", metavar="[PLAN]", required=False)
@limit_flags
@option("--rollback", is_flag=True, help="Return to where the plan started; with no PLAN, the last one.")
@option("--resume", is_flag=True, help="Carry on with the last plan, from any machine, with no PLAN.")
@with_source(policy=True, journal=True)
@changing
@json_flag
@verbose_flag
def command(
    source: Source,
    file: str | None,
    rollback: bool,
    resume: bool,
    yes: bool,
    dry_run: bool,
    as_json: bool,
    verbose: bool,
    **limits: Any,
) -> None:
    """Carry out any Kafka reassignment file, a few partitions at a time. Run it again, anywhere, to resume.

    \b
    Examples:
      rackwise apply plan.json -b kafka1:9092 --throttle 10MB..200MB
      rackwise apply --resume -b kafka1:9092
    """
    if file is None and resume == rollback:
        raise BadInput("Give a PLAN, or else one of --resume and --rollback.")
    origin = click.get_current_context().get_parameter_source
    given = {name: value for name, value in limits.items() if origin(name) is not ParameterSource.DEFAULT}
    plan, results = None if file is None else read_plan(file), Results(as_json)
    source.policy()  # a mistake in it is found before anything is connected to
    with opened_for_moves(source, "apply", dry_run, verbose) as session:
        prepared = apply.prepare(session, plan, given, rollback)
        nothing = plan is None and not prepared.order.plan.partitions
        results.say(*(["No plan is unfinished."] if nothing else report.preview(prepared, verbose)))
        warn_beside(session, source, prepared.findings, prepared.changes, verbose)
        try:
            prepared.require_possible()
        except Refused:
            results.document(NotApplied(partitions=partition_outcomes(prepared.checked.work, None)))
            raise
        results.say(*leftovers.left_set(prepared.checked.ledger, verbose))
        if prepared.changes and not dry_run:
            confirm("Go ahead?", yes)
        with report.Narrator(source.rehearsal) as narrator:
            applied = None if dry_run else prepared.run(narrator)
        if applied and (prepared.changes or applied.ran.halt):
            results.say(*report.apply_ending(prepared, applied, source, verbose))
            results.document(applied_document(applied, source.rehearsal))
        else:
            results.say(*(() if dry_run else report.emptied(prepared, source)))
            results.document(preview_document(prepared, dry_run))
        if applied and (error := applied.ran.error()):
            raise error
