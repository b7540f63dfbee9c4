"""The flags that say what to plan."""

from collections.abc import Mapping
from typing import Any, get_args

import click

from rackwise.cli.options import (
    IDS,
    PERCENT,
    SIZE,
    Command,
    globs,
    naming_brokers,
    option,
    parsed,
    tolerance_flag,
    with_flags,
)
from rackwise.formats.broker_lists import parse_broker_log_dirs
from rackwise.formats.values import parse_new_brokers, parse_replacements
from rackwise.model.request import Balance, Request, in_usual_order
from rackwise.model.snapshot import MOST_REPLICAS

_GOALS_IN_WORDS = "count (the default), storage, traffic, log-dirs, or several with commas; or topic, leaders or none."


class _Goals(click.Choice[str]):
    def normalize_choice(self, choice: object, ctx: click.Context | None) -> str:
        return in_usual_order(str(choice))

    def get_invalid_choice_message(self, value: Any, ctx: click.Context | None) -> str:
        return f"{value!r} is not one of the goals. Give {_GOALS_IN_WORDS}"


GOALS = _Goals(get_args(Balance))

_FLAGS = [
    option(
        "--balance",
        type=GOALS,
        metavar="GOAL",
        help=_GOALS_IN_WORDS,
    ),
    tolerance_flag,
    option("--brokers", type=IDS, help="Use only these brokers, as 1-4,7 or rack=a."),
    option("--remove", type=IDS, multiple=True, help="Empty these brokers."),
    option(
        "--replace",
        type=parsed("OLD:NEW", parse_replacements),
        multiple=True,
        help="Give NEW exactly the replicas of OLD.",
    ),
    option(
        "--remove-log-dir",
        "remove_log_dirs",
        type=naming_brokers("ID:PATH", parse_broker_log_dirs),
        multiple=True,
        help="Empty this log dir; an ID of * is every broker.",
    ),
    option("--demote", type=IDS, multiple=True, help="Take leadership off these brokers."),
    option(
        "--add-broker",
        "add_brokers",
        type=parsed("ID:RACK[:DISK]", parse_new_brokers),
        multiple=True,
        help="What if this broker joined?",
    ),
    globs("--topics", "Change only these topics."),
    globs("--exclude", "Leave these topics alone."),
    option(
        "--replication-factor", type=click.IntRange(1, MOST_REPLICAS), metavar="N", help="The new factor of --topics."
    ),
    option("--ignore-racks", is_flag=True, help="Plan as if there were no racks."),
    option("--allow-fewer-racks", is_flag=True, help="Let a partition end in fewer racks than now."),
    option("--keep-racks", is_flag=True, help="Keep each partition in the racks that it is in."),
    option("--max-disk", type=PERCENT, default="90", show_default=True, help="Fill no disk beyond this."),
    option("--smallest-first", is_flag=True, help="Copy the fewest bytes, in place of spreading topics."),
    option("--max-moves", type=click.IntRange(0, 2**60), metavar="N", help="Plan only the most useful N moves."),
    option("--max-bytes", type=SIZE, help="Plan only the most useful moves that copy this much."),
]


def request_flags(command: Command) -> Command:
    return with_flags(command, _FLAGS)


def request_from(flags: Mapping[str, Any]) -> Request:
    """A flag that is repeated gives a group of values each time, and the groups are joined."""
    keys = "remove", "replace", "remove_log_dirs", "demote", "add_brokers"
    repeated = {key: tuple(each for group in flags[key] for each in group) for key in keys}
    return Request(**{**flags, **repeated})
