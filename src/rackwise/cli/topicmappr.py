"""`rackwise topicmappr`."""

import os
import re
from pathlib import Path

import click

from rackwise.formats.files import write_whole
from rackwise.formats.plan import encode_plan, parse_plan
from rackwise.formats.values import parse_ids
from rackwise.model.admin import TOPIC_NAME
from rackwise.model.errors import BadInput, Interrupted, RackwiseError, Refused
from rackwise.model.plan import Change, Plan
from rackwise.model.snapshot import MOST_REPLICAS
from rackwise.report.terminal import note, show
from rackwise.topicmappr.flags import Flags, parse_flags, usage
from rackwise.topicmappr.rebuild import Map, rebuilt
from rackwise.topicmappr.sources import look_up
from rackwise.topicmappr.summary import summary


class _Unparsed(click.Command):
    """Passes its arguments on as they are, since click cannot parse Go's flags."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        ctx.params["arguments"] = args
        return []


@click.command("topicmappr", cls=_Unparsed)
def command(arguments: list[str]) -> int:
    """Take topicmappr's flags, and give its output."""
    flags = parse_flags(arguments, os.environ)
    if flags is None:
        show(usage())
        return 0
    try:
        return _run(flags)
    except Interrupted:
        raise
    except RackwiseError as error:  # the original has one status for every error
        raise Refused(str(error)) from None


def _run(flags: Flags) -> int:
    listed = _checked(flags)
    given = parse_plan(flags.rebuild_map.encode(errors="replace"), "-rebuild-map") if flags.rebuild_map else None
    known = look_up(flags)
    before = dict(sorted(((c.id, c.replicas) for c in given.partitions) if given else known.assignment.items()))
    if not before or not all(re.fullmatch(TOPIC_NAME, pid.topic) for pid in before):
        raise BadInput("-rebuild-map must list partitions, of topics with legal names.")
    brokers = [b for b in listed if b not in known.down and (known.racks is None or b in known.racks)]
    missing = [b for b in listed if b not in brokers]
    after, warnings = rebuilt(before, brokers, known, flags)
    if absent := set(missing) - known.down:
        warnings.append(f"{len(absent)} provided brokers not found in {known.where}")
    if down := known.down.intersection(missing):
        warnings.append(f"{len(down)} provided brokers are down; start them, or leave them out of -brokers")
    note(*known.missing)
    show(summary(before, after, brokers, missing, sorted(warnings), known, flags))
    if warnings and not (flags.ignore_warns and brokers):
        advice = " Override with --ignore-warns." if brokers else ""
        show(["", f"  Warnings encountered, partition map not created.{advice}"])
        return 1
    _write(after, flags)
    return 0


def _checked(flags: Flags) -> tuple[int, ...]:
    """Check the flags, and return the ids in -brokers."""
    faults = {
        "Must specify either -rebuild-map or -rebuild-topics": not (flags.rebuild_map or flags.rebuild_topics),
        "-brokers cannot be empty": not flags.brokers,
        "-placement must be either 'count' or 'storage'": flags.placement not in ("count", "storage"),
        "-optimize must be either 'distribution' or 'storage'": flags.optimize not in ("distribution", "storage"),
        "-placement=storage requires -use-meta=true": flags.placement == "storage" and not flags.use_meta,
        f"-replication is at most {MOST_REPLICAS}": flags.replication > MOST_REPLICAS,
        "-out-path is not a folder": not Path(flags.out_path).is_dir(),
    }
    for fault, found in faults.items():
        if found:
            raise BadInput(f"{fault}. See -help.")
    try:
        return parse_ids(flags.brokers)
    except ValueError as error:
        raise BadInput(f"-brokers: {error}") from None


def _write(after: Map, flags: Flags) -> None:
    maps: dict[str, list[Change]] = {}
    for pid, replicas in after.items():
        maps.setdefault(pid.topic, []).append(Change(*pid, replicas))
    if flags.out_file in maps and len(maps) > 1:
        raise BadInput(f"-out-file {flags.out_file} is also the file of a topic. Choose another name.")
    combined = {flags.out_file: [change for changes in maps.values() for change in changes]} if flags.out_file else {}
    folder = flags.out_path and flags.out_path.rstrip("/") + "/"
    show(["", "New partition maps:"])
    for name, changes in (combined | maps).items():
        write_whole(f"{folder}{name}.json", encode_plan(Plan(version=1, partitions=tuple(changes))))
        label = " [combined map]" if name in combined else ""
        show([f"  {folder}{name}.json{label}"])
