"""`rackwise report`."""

import click
from msgspec.structs import replace

from rackwise.cli.measuring import Measuring, measured_snapshot, measuring_flags
from rackwise.cli.options import THROTTLE, option
from rackwise.cli.source import Source, with_source
from rackwise.control.outlook import Outlook, outlook
from rackwise.formats.files import write_whole
from rackwise.formats.plan import read_plan
from rackwise.model.admin import Scope
from rackwise.model.moves import Limits, Throttle
from rackwise.operations.history import history
from rackwise.operations.status import Status, with_runs
from rackwise.report import runs
from rackwise.report.brief import left_behind
from rackwise.report.page import page
from rackwise.report.page_states import OfRuns
from rackwise.report.terminal import note


@click.command("report")
@option("--out", required=True, metavar="FILE", help="Where to write it; - is standard output.")
@option("--plan", "plan_file", metavar="FILE", help="Show the cluster before and after this reassignment.")
@option(
    "--throttle", type=THROTTLE, default="50MB", show_default=True, help="Say how long the plan will take at this rate."
)
@measuring_flags
@with_source(policy=True)
def command(source: Source, measuring: Measuring, out: str, plan_file: str | None, throttle: Throttle | None) -> None:
    """Write one HTML page that loads nothing: what is wrong, what a plan mends, and what it costs.

    \b
    Example:
      rackwise report -b kafka1:9092 --plan plan.json --out report.html
    """
    source.protect(out, plan_file)
    plan, policy = read_plan(plan_file) if plan_file else None, source.policy()
    snapshot = measured_snapshot(source, measuring, Scope(metadata_logs=True, versions=True))
    found, of_runs = _with_runs(source, outlook(snapshot, policy))
    write_whole(out, page(found, plan, Limits(throttle=throttle), source.files, of_runs).encode())
    if out != "-":
        note(f"Wrote {out}.")


def _with_runs(source: Source, found: Outlook) -> tuple[Outlook, OfRuns]:
    if source.rehearsal:
        return found, OfRuns()
    with source.session() as session:
        looked = with_runs(session, found.snapshot, Status(found.survey, found.traffic), history(session))
    sentences = [*runs.throttle_sentences(looked, source.flags, False), *runs.run_sentences(looked, source.flags)]
    return replace(found, survey=looked.survey), OfRuns(list(left_behind(looked)), sentences, looked.amid_a_run)
