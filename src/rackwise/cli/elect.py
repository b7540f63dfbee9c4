"""`rackwise elect`."""

from typing import Any

import click

from rackwise.cli.options import IDS, globs, option
from rackwise.cli.workflows import per_second_flag, run, workflow_flags
from rackwise.operations.broker import leadership


@click.command("elect")
@option("--brokers", type=IDS, default=(), help="Only what these brokers are preferred to lead.")
@globs("--topics", "Only the partitions of these topics.")
@per_second_flag
@workflow_flags
def command(brokers: tuple[int, ...], topics: tuple[str, ...], per_second: int, **rest: Any) -> None:
    """Hand partitions back to their preferred leaders, where those are in sync and not demoted. Nothing is copied.

    \b
    Examples:
      rackwise elect -b kafka1:9092
      rackwise elect -b kafka1:9092 --brokers 3 --topics 'orders*'
    """
    run(leadership.elect(brokers, topics, per_second), **rest)
