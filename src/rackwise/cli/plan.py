"""`rackwise plan`."""

import shlex
from typing import Any

import click
from msgspec import structs

from rackwise.cli.options import json_flag, option, verbose_flag
from rackwise.cli.planning import request_flags, request_from
from rackwise.cli.source import Source, with_source
from rackwise.formats.files import write_whole
from rackwise.formats.plan import encode_plan
from rackwise.model.admin import Scope
from rackwise.report.terminal import note, show, show_json, wrap


@click.command("plan")
@request_flags
@option("--explain", metavar="TOPIC-PARTITION", help="Say why this partition moves, or stays.")
@option("--out", metavar="FILE", help="Write the plan here; - is standard output.")
@with_source(policy=True)
@json_flag
@verbose_flag
def command(source: Source, explain: str | None, out: str | None, as_json: bool, verbose: bool, **flags: Any) -> None:
    """Find the fewest moves that reach a goal, with the bound that no plan can beat. It changes nothing.

    With --remove or --replication-factor the default goal is none: do what was asked and no more.

    \b
    Examples:
      rackwise plan -b kafka1:9092 --out plan.json
      rackwise plan -b kafka1:9092 --remove 4 --out plan.json
    """
    from rackwise.planner.explain import explain as reasons
    from rackwise.planner.problem import Problem
    from rackwise.planner.proposal import account
    from rackwise.planner.solve import solve
    from rackwise.report.plan import plan_lines

    source.protect(out)
    policy, snapshot = source.policy(), source.snapshot(Scope(quorum=False))
    solution = solve(Problem(snapshot, request_from(flags), policy))
    proposal = account(solution)
    explanation = reasons(solution, proposal, explain) if explain else []
    note(*snapshot.unknown)
    if out and not (out == "-" and as_json):
        write_whole(out, encode_plan(proposal.plan))
    if as_json:
        summary = structs.asdict(proposal)
        plan = summary.pop("plan")
        document = {"version": plan.version, "partitions": plan.partitions, "rackwise": plan.claims, "summary": summary}
        show_json(document | ({"explanation": explanation} if explain else {}))
        return
    lines = [line for sentence in explanation for line in wrap(sentence)] or list(plan_lines(proposal, verbose))
    if out == "-":
        note(*lines)
        return
    show(lines)
    if out and proposal.plan.partitions:
        note(f"Wrote {out}. Carry it out with: rackwise apply {shlex.quote(out)} {source.flags}")
    elif proposal.plan.partitions and not explain:
        note("Nothing was written. Add --out FILE to keep this plan.")
