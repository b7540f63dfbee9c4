"""`rackwise what-if`."""

import re
import shlex
from collections.abc import Iterator, Mapping
from typing import Any

import click
from click.core import ParameterSource

from rackwise.cli.measuring import Measuring, measured_snapshot, measuring_flags
from rackwise.cli.options import IDS, PERCENT, RACKS, json_flag, option, parsed, verbose_flag
from rackwise.cli.source import Source, with_source
from rackwise.formats.values import parse_rate
from rackwise.model import words
from rackwise.model.errors import BadInput
from rackwise.report.terminal import show, show_json, warn

RATE = parsed("rate", parse_rate)
_GOES_WITH = {
    "controller_racks": "--each-rack",
    **dict.fromkeys(["growth", "max_disk", "max_replicas", "max_in", "max_out", "survive"], "--size"),
}


def _parse_growth(text: str) -> float:
    """Unlike other percentages, it may be above 100."""
    if not (match := re.fullmatch(r"([0-9]{1,6}(?:\.[0-9]{1,6})?) ?%?", text.strip())):
        raise ValueError("give a percentage of 0 or more, such as 50 or 200%")
    return float(match[1])


@click.command("what-if")
@option("--lose", type=IDS, multiple=True, help="What stops if these nodes are lost together?")
@option("--each-rack", is_flag=True, help="The same for each rack in turn.")
@option("--each-broker", is_flag=True, help="The same for each broker in turn.")
@option("--controller-racks", type=RACKS, help="The racks of dedicated controllers, as 101=a,102=b.")
@option("--size", is_flag=True, help="How many brokers does each rack need?")
@option("--growth", type=parsed("percent", _parse_growth), help="Size for every load to grow by this much.")
@option("--max-disk", type=PERCENT, help="Fill no disk beyond this; 90 by default.")
@option("--max-replicas", type=click.IntRange(1, 2**31), metavar="N", help="The most replicas on a broker.")
@option("--max-in", type=RATE, help="The most that a broker takes in a second, as 100MB.")
@option("--max-out", type=RATE, help="The most that a broker sends in a second.")
@option("--survive", type=click.Choice(["rack"]), help="Keep writes, and the limits, while any one rack is lost.")
@measuring_flags
@with_source(policy=True)
@json_flag
@verbose_flag
def command(source: Source, measuring: Measuring, as_json: bool, verbose: bool, **flags: Any) -> int:
    """Say what would stop if nodes were lost, or how many brokers are needed. It changes nothing.

    Exit 1 if a loss would stop anything, or if no number of brokers is enough.

    \b
    Examples:
      rackwise what-if -b kafka1:9092 --lose 1,4
      rackwise what-if -b kafka1:9092 --each-rack
      rackwise what-if -b kafka1:9092 --size --growth 50 --max-disk 70
    """
    _require_one_question(flags)
    if flags["size"]:
        return _size(source, measuring, flags, as_json)
    return _losses(source, measuring, flags, as_json, verbose)


def _require_one_question(flags: Mapping[str, Any]) -> None:
    asked = [_flag(name) for name in ("lose", "each_rack", "each_broker", "size") if flags[name]]
    if len(asked) != 1:
        raise BadInput("Ask one question: --lose IDS, --each-rack, --each-broker or --size.")
    origin = click.get_current_context().get_parameter_source
    for name, question in _GOES_WITH.items():
        if question not in asked and origin(name) is ParameterSource.COMMANDLINE:
            raise BadInput(f"{_flag(name)} goes with {question}. Leave it out.")


def _flag(name: str) -> str:
    return "--" + name.replace("_", "-")


def _losses(source: Source, measuring: Measuring, flags: Mapping[str, Any], as_json: bool, verbose: bool) -> int:
    from rackwise.operations.what_if import LossQuestion
    from rackwise.report.loss import loss_lines, loss_warnings

    nodes = {node for group in flags["lose"] for node in group}
    question = LossQuestion(
        nodes or ("each rack" if flags["each_rack"] else "each broker"), flags["controller_racks"] or {}, verbose
    )
    snapshot = measured_snapshot(source, measuring)
    found = question.answer(snapshot, from_files=source.rehearsal)
    warnings = loss_warnings(snapshot, found)
    if as_json:
        from rackwise.report.documents.what_if import what_if_document

        show_json(what_if_document(found, warnings))
    else:
        warn(*warnings)
        show(loss_lines(snapshot, found, several=not nodes, verbose=verbose))
    return int(any(loss.stops for loss in found.each))


def _size(source: Source, measuring: Measuring, flags: Mapping[str, Any], as_json: bool) -> int:
    from rackwise.report.documents.what_if import size_document
    from rackwise.report.sizing import plan_command, sizing_lines
    from rackwise.scenarios.limits import Needs
    from rackwise.scenarios.sizing import size

    limits = {name: flags[name] for name in ("max_disk", "max_replicas", "max_in", "max_out")}
    needs = Needs(growth=flags["growth"] or 0, survive_rack=bool(flags["survive"]), **limits)
    policy, snapshot = source.policy(), measured_snapshot(source, measuring)
    warn(*snapshot.unknown)
    found = size(snapshot, needs, policy)
    suggested = plan_command(found, " ".join([source.flags, *map(shlex.quote, _flags_to_repeat(source, measuring))]))
    if as_json:
        show_json(size_document(found, suggested))
    else:
        show(sizing_lines(found, suggested))
    return 0


def _flags_to_repeat(source: Source, measuring: Measuring) -> Iterator[str]:
    """Those that `plan` needs beside `source.flags`, to see the cluster as this command did."""
    if source.racks:
        yield from ("--racks", ",".join(f"{b}={rack}" for b, rack in sorted(source.racks.items())))
    if source.min_isr:
        yield from ("--min-isr", str(source.min_isr))
    if source.policy_file:
        yield from ("--policy", source.policy_file)
        if source.name and (source.rehearsal or source.name != source.context):
            yield from ("--cluster", source.name)
    elif source.context:
        yield "--no-policy"
    for flag, seconds in (("--sample", measuring.sample), ("--look-back", measuring.look_back)):
        if seconds:
            yield from (flag, words.duration(seconds))
