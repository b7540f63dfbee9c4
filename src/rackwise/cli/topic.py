"""`rackwise topic`."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import click

from rackwise.cli.options import SETTING, changing, confirm, json_flag, option, parsed
from rackwise.cli.source import Source, with_source
from rackwise.formats.values import parse_assignment
from rackwise.model import words
from rackwise.model.snapshot import MOST_REPLICAS, Replicas
from rackwise.operations import topic
from rackwise.operations.marks import marks_warning
from rackwise.operations.session import Session
from rackwise.planner.new_partitions import MOST_PARTITIONS
from rackwise.report import topic as report
from rackwise.report.documents.topic import placed_document
from rackwise.report.roll import narrate
from rackwise.report.terminal import REHEARSAL, Results, note, show, warn


def _shared_flags(command: Callable[..., None]) -> Callable[..., int | None]:
    flags: list[Callable[[Any], Callable[..., int | None]]] = [
        option(
            "--replica-assignment",
            "given",
            type=parsed("1:2,2:3", parse_assignment),
            help="Check and use this placement.",
        ),
        option("--print", "only_print", is_flag=True, help="Only print the placement, for kafka-topics."),
        option("--ignore-racks", is_flag=True, help="Place as if there were no racks."),
        option("--if-needed", is_flag=True, help="Do nothing, and exit 0, if the topic is like this already."),
        with_source(policy=True, journal=True),
        changing,
        json_flag,
    ]
    decorated: Callable[..., int | None] = command
    for flag in reversed(flags):
        decorated = flag(decorated)
    return decorated


@click.group("topic")
def command() -> None:
    """Create or grow a topic, placed by policy on the least loaded brokers.

    \b
    Example:
      rackwise topic create orders --partitions 6 --replication-factor 3 \\
          -b kafka1:9092 --policy policy.yaml
    """


@command.command("create")
@click.argument("name")
@option("--partitions", type=click.IntRange(1, MOST_PARTITIONS), metavar="N", help="How many.")
@option("--replication-factor", "factor", type=click.IntRange(1, MOST_REPLICAS), metavar="N", help="Replicas of each.")
@click.option("--config", "given_configs", type=SETTING, multiple=True, help="A topic config. Repeatable.")
@_shared_flags
def create(
    source: Source,
    name: str,
    partitions: int | None,
    factor: int | None,
    given_configs: Sequence[tuple[str, str]],
    given: list[Replicas] | None,
    ignore_racks: bool,
    if_needed: bool,
    **flags: bool,
) -> None:
    """Create a topic.

    \b
    Example:
      rackwise topic create orders --partitions 6 --replication-factor 3 \\
          --config min.insync.replicas=2 -b kafka1:9092
    """
    topic.require_sensible(name, partitions, factor, dict(given_configs), given)
    with _opened(source, flags["only_print"]) as session:
        prepared = topic.create(session, name, partitions, factor, dict(given_configs), given, ignore_racks, if_needed)
        _finish(prepared, **flags)


@command.command("grow")
@click.argument("name")
@option("--partitions", type=click.IntRange(1), metavar="N", help="How many there are to be in all.")
@_shared_flags
def grow(
    source: Source,
    name: str,
    partitions: int | None,
    given: list[Replicas] | None,
    ignore_racks: bool,
    if_needed: bool,
    **flags: bool,
) -> None:
    """Add partitions to a topic. Records with a key will go to other partitions than before.

    As with kafka-topics, --replica-assignment and --print list every partition, the old ones too.

    \b
    Example:
      rackwise topic grow orders --partitions 12 -b kafka1:9092
    """
    with _opened(source, flags["only_print"]) as session:
        _finish(topic.grow(session, name, partitions, given, ignore_racks, if_needed), **flags)


@contextmanager
def _opened(source: Source, quiet: bool) -> Iterator[Session]:
    with source.session() as session:
        if source.rehearsal and not quiet:
            note(REHEARSAL)
        yield session


def _finish(prepared: topic.PreparedTopic, only_print: bool, dry_run: bool, yes: bool, as_json: bool) -> None:
    results = Results(as_json)
    document = placed_document(prepared, changed=bool(prepared.new) and not (only_print or dry_run))
    warn(*filter(None, [marks_warning(prepared.session.journal)]))
    if not only_print:
        results.lines(report.placement_lines(prepared))
    elif not as_json:
        show([document.replica_assignment])
    if dry_run and not only_print:
        prepared.validate()
    if document.changed:
        warn(*report.warnings(prepared))
        confirm(f"{'Add' if prepared.kept else 'Create'} {words.count(len(prepared.new), 'partition')}?", yes)
        prepared.run(narrate)
        results.say(report.ending(prepared))
    results.document(document)
