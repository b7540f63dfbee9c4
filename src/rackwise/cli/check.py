"""`rackwise check`."""

from collections.abc import Sequence
from datetime import UTC, datetime
from typing import Any

import click

from rackwise.cli.labels import resolved
from rackwise.cli.options import IDS, globs, json_flag, option, verbose_flag
from rackwise.cli.several import Answer, ask_all, tell_all
from rackwise.cli.source import Source, with_source
from rackwise.formats.broker_lists import parse_broker_log_dirs, parse_brokers
from rackwise.formats.files import write_whole
from rackwise.formats.plan import read_plan
from rackwise.model import words
from rackwise.model.by_label import ByLabel
from rackwise.model.errors import BadInput
from rackwise.policy import checking
from rackwise.policy.globs import require_matched, select
from rackwise.report import violations as report
from rackwise.report.documents.check import check_document

LISTED = 10_000  # for each reason, in JSON and JUnit; --verbose lists all


class _BrokersOrLogDirs(click.ParamType[Any]):
    name = "ids[:path]"

    def split_envvar_value(self, rv: str) -> Sequence[str]:
        """A list of ids alone may have blanks in it."""
        return rv.split() if ":" in rv else [rv]

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        try:
            return (parse_broker_log_dirs if ":" in value else parse_brokers)(value, "--empty")
        except ValueError as error:
            self.fail(str(error), param, ctx)


@click.command("check")
@option("--plan", "plan_file", metavar="FILE", help="Check the cluster as it would be after this reassignment.")
@option("--only", type=IDS, help="The topics may be only on these brokers.")
@globs("--topics", "The topics that --only is about; all by default.")
@option(
    "--empty",
    "emptied",
    type=_BrokersOrLogDirs(),
    multiple=True,
    help="These brokers, or this log dir of each (* for all), must hold nothing. Repeatable.",
)
@option("--ignore-racks", is_flag=True, help="Leave out the rack rule.")
@option("--junit", metavar="FILE", help="Also write JUnit XML here.")
@with_source(policy=True, many=True, own_labels=True)
@json_flag
@verbose_flag
def command(
    sources: list[Source],
    plan_file: str | None,
    only: tuple[Any, ...] | None,
    topics: tuple[str, ...],
    emptied: tuple[tuple[Any, ...], ...],
    ignore_racks: bool,
    junit: str | None,
    as_json: bool,
    verbose: bool,
) -> int:
    """List what breaks the policy. Exit 0 if nothing does, and 1 otherwise.

    With no policy it checks the rack rule, and that every partition can survive a restart.

    \b
    Examples:
      rackwise check -b kafka1:9092 --policy policy.yaml
      rackwise check -b kafka1:9092 --only 1,2,3 --topics 'poc_*'
      rackwise check -b kafka1:9092 --empty 2:/data/1
    """
    empty = tuple(each for given in emptied for each in given)
    if topics and not only:
        raise BadInput("--topics goes with --only. A policy names its own topics.")
    if len(sources) > 1 and (plan_file or not all(isinstance(each, ByLabel) for each in (*(only or ()), *empty))):
        raise BadInput("--plan, and ids after --only and --empty, are about one cluster. Give one --context.")
    if junit == "-":
        raise BadInput("--junit needs the name of a file.")
    plan = read_plan(plan_file) if plan_file else None
    listed = LISTED if as_json or junit else report.SHOWN

    def ask(source: Source) -> Answer:
        source.protect(junit, plan_file)
        source, (only_here, empty_here) = resolved(source, (only, empty))
        policy, snapshot = source.policy(), source.snapshot(checking.scope_for(empty_here))
        if only_here:
            require_matched(select(snapshot.table.topics, topics).unmatched, snapshot.table.topics)
            if unknown := set(only_here) - snapshot.table.broker_index.keys():
                raise BadInput(f"--only: the cluster has no {words.named('broker', unknown)}. Check the ids.")
            policy = checking.only_rule(only_here, topics, policy)
        verdict = checking.check(
            snapshot, policy, plan=plan, empty=empty_here, ignore_racks=ignore_racks, listed=None if verbose else listed
        )
        document = check_document(
            verdict,
            utc_time=datetime.now(UTC),
            cluster_id=snapshot.cluster_id,
            policy_sha256=policy.sha256 if policy else None,
            plan_file=plan_file,
        )
        return Answer(0 if verdict.ok else 1, list(report.verdict_lines(verdict, document, verbose)), document)

    answers = ask_all(sources, ask)
    if junit:
        from rackwise.report.junit import junit_xml

        write_whole(junit, junit_xml({s.name or "cluster": a.document for s, a in zip(sources, answers, strict=True)}))
    return tell_all(sources, answers, as_json)
