"""`rackwise report`."""

import click

from rackwise.cli.measuring import Measuring, measured_snapshot, measuring_flags
from rackwise.cli.options import option
from rackwise.cli.source import Source, with_source
from rackwise.control.outlook import outlook
from rackwise.formats.files import write_whole
from rackwise.formats.plan import read_plan
from rackwise.model.admin import Scope
from rackwise.report.page import page
from rackwise.report.terminal import note


@click.command("report")
@option("--out", required=True, metavar="FILE", help="Where to write it; - is standard output.")
@option("--plan", "plan_file", metavar="FILE", help="Show the cluster before and after this reassignment.")
@measuring_flags
@with_source(policy=True)
def command(source: Source, measuring: Measuring, out: str, plan_file: str | None) -> None:
    """Write one HTML page that loads nothing, to attach to a change request.

    \b
    Example:
      rackwise report -b kafka1:9092 --plan plan.json --out report.html
    """
    source.protect(out, plan_file)
    plan, policy = read_plan(plan_file) if plan_file else None, source.policy()
    snapshot = measured_snapshot(source, measuring, Scope(metadata_logs=True, versions=True))
    write_whole(out, page(outlook(snapshot, policy), plan).encode())
    if out != "-":
        note(f"Wrote {out}.")
