"""`rackwise plan`."""

import shlex
from typing import Any

import click

from rackwise.cli.measuring import Measuring, measured_snapshot, measuring_flags
from rackwise.cli.options import THROTTLE, json_flag, option, verbose_flag
from rackwise.cli.planning import request_flags, request_from
from rackwise.cli.source import Source, with_source
from rackwise.formats.files import write_whole
from rackwise.formats.plan import encode_plan
from rackwise.model.admin import Scope
from rackwise.model.moves import Limits, Throttle
from rackwise.report.terminal import note, show, show_json, wrap


@click.command("plan")
@request_flags
@option(
    "--throttle", type=THROTTLE, default="50MB", show_default=True, help="Say how long `apply` will take at this rate."
)
@option("--explain", metavar="TOPIC-PARTITION", help="Say why this partition moves, or stays.")
@option("--out", metavar="FILE", help="Write the plan here; - is standard output.")
@measuring_flags
@with_source(policy=True)
@json_flag
@verbose_flag
def command(
    source: Source,
    measuring: Measuring,
    throttle: Throttle | None,
    explain: str | None,
    out: str | None,
    as_json: bool,
    verbose: bool,
    **flags: Any,
) -> None:
    """Find the fewest moves that reach a goal, with the bound that no plan can beat. It changes nothing.

    With --remove, --replace, --remove-log-dir or --replication-factor the default goal is none: do what was asked and
    no more.

    \b
    Examples:
      rackwise plan -b kafka1:9092 --out plan.json
      rackwise plan -b kafka1:9092 --remove 4 --out plan.json
      rackwise plan -b kafka1:9092 --remove rack=eu-1a --out plan.json
      rackwise plan -b kafka1:9092 --replace 4:7 --out plan.json
      rackwise plan -b kafka1:9092 --balance traffic --sample 30s
      rackwise plan -b kafka1:9092 --remove-log-dir 2:/data/1 --out plan.json
    """
    from rackwise.planner.explain.partition import explain as explain_partition
    from rackwise.planner.problem import Problem
    from rackwise.planner.proposal import proposal_from
    from rackwise.planner.solve import solve
    from rackwise.report.documents.plan import plan_document
    from rackwise.report.plan import plan_lines

    source.protect(out)
    policy, request = source.policy(), request_from(flags)
    snapshot = measured_snapshot(source, measuring, Scope(quorum=False, metadata_logs=bool(request.remove_log_dirs)))
    solution = solve(Problem(snapshot, request, policy))
    proposal = proposal_from(solution, Limits(throttle=throttle))
    explanation = explain_partition(solution, proposal, explain) if explain else []
    note(*snapshot.unknown)
    if out and not (out == "-" and as_json):
        write_whole(out, encode_plan(proposal.plan))
    if as_json:
        show_json(plan_document(proposal, explanation if explain else None))
        return
    lines = [line for sentence in explanation for line in wrap(sentence)] or list(plan_lines(proposal, verbose))
    if out == "-":
        note(*lines)
        return
    show(lines)
    if out and proposal.plan.partitions:
        note(f"Wrote {out}. Carry it out with: rackwise apply {shlex.quote(out)} {source.flags}{_flag_for(throttle)}")
    elif proposal.plan.partitions and not explain:
        note("Nothing was written. Add --out FILE to keep this plan.")


def _flag_for(throttle: Throttle | None) -> str:
    """What `apply` needs to go at this pace, with a leading space: the plan's file does not hold it."""
    if throttle == Limits().throttle:
        return ""
    rates = sorted({throttle.least, throttle.most}) if throttle else []
    return " --throttle " + ("..".join(str(n) if n % 10**6 else f"{n // 10**6}MB" for n in rates) or "none")
