"""Flags and value types that several commands share, so that one thing has one spelling."""

import sys
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any, TypeVar

import click

from rackwise.formats import values
from rackwise.formats.broker_lists import parse_brokers
from rackwise.model.errors import BadInput, Refused
from rackwise.report.terminal import draw

Command = TypeVar("Command", bound=Callable[..., Any])


def option(*names: str, **settings: Any) -> Callable[[Command], Command]:
    """A flag that can also be given as a variable: `--max-batch` as RACKWISE_MAX_BATCH."""
    flag = next(name for name in names if name.startswith("--")).split("/")[0]
    settings.setdefault("envvar", "RACKWISE_" + flag.removeprefix("--").replace("-", "_").upper())
    return click.option(*names, **settings)


def with_flags(command: Command, flags: Sequence[Callable[[Command], Command]]) -> Command:
    """`--help` lists them in this order."""
    for flag in reversed(flags):
        command = flag(command)
    return command


def parsed(name: str, parse: Callable[[str], object]) -> click.ParamType[Any]:
    """A value type from a function that raises ValueError with a sentence."""

    class Parsed(click.ParamType[Any]):
        def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
            try:
                return parse(value) if isinstance(value, str) else value
            except ValueError as error:
                self.fail(str(error), param, ctx)

    Parsed.name = name
    return Parsed()


def naming_brokers(name: str, parse: Callable[[str, str], object]) -> click.ParamType[Any]:
    """A value type that may hold labels, which `with_source` turns into ids. `parse` is also given the flag's name."""

    class Named(click.ParamType[Any]):
        def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
            flag = max(param.opts, key=len) if isinstance(param, click.Option) else ""
            return parsed(name, lambda text: parse(text, flag)).convert(value, param, ctx)

    Named.name = name
    return Named()


IDS = naming_brokers("ids", parse_brokers)
SIZE = parsed("size", values.parse_size)
DURATION = parsed("duration", values.parse_duration)
PERCENT = parsed("percent", values.parse_percent)
RACKS = parsed("racks", values.parse_racks)
THROTTLE = parsed("rate", values.parse_throttle)
SETTING = parsed("key=value", values.parse_setting)


def globs(name: str, help: str) -> Callable[[Command], Command]:
    """A flag that takes globs, repeated or with commas or blanks between them."""

    def split(_context: click.Context, _parameter: click.Parameter, given: tuple[str, ...]) -> tuple[str, ...]:
        found = tuple(glob for text in given for glob in values.parse_globs(text))
        if given and not found:
            raise click.BadParameter("it is empty; give a topic name or a glob such as 'orders*'")
        return found

    return option(name, multiple=True, metavar="GLOB", callback=split, help=help)


def json_flag(command: Command) -> Command:
    return option("--json", "as_json", is_flag=True, help="Print one JSON document and nothing else.")(command)


def verbose_flag(command: Command) -> Command:
    return option("-v", "--verbose", is_flag=True, help="List everything, not just the first few.")(command)


def tolerance_flag(command: Command) -> Command:
    help = "How far from its share a broker may be."
    return option("--tolerance", type=PERCENT, default="5", show_default=True, help=help)(command)


def throttle_flag(command: Command) -> Command:
    help = "For each broker and second: a rate, a range such as 10MB..200MB, or none."
    return option("--throttle", type=THROTTLE, default="50MB", show_default=True, help=help)(command)


def waiver_flags(command: Command) -> Command:
    command = globs("--accept-unavailable", "Let these topics fail writes, where they can survive no restart.")(command)
    return option(
        "--force-node", "force_nodes", type=IDS, default=(), help="Let these stop though they are catching up."
    )(command)


def changing(command: Command) -> Command:
    """The flags of whatever changes a cluster."""
    command = option("--dry-run", is_flag=True, help="Show what would be done, and stop.")(command)
    return option("-y", "--yes", is_flag=True, help="Do not ask before changing the cluster.")(command)


def confirm(question: str, yes: bool) -> None:
    """Return only if the operator agrees."""
    if yes:
        return
    if not sys.stdin.isatty():
        raise BadInput("There is no terminal to ask on, so nothing was changed. Pass --yes to go ahead.")
    draw(f"{question} [y/N] ")
    answer = ""
    with suppress(OSError):  # a terminal that has gone says no
        answer = sys.stdin.readline()
    if answer.strip().lower() not in ("y", "yes"):
        raise Refused("Nothing was changed.")
