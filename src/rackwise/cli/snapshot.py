"""`rackwise snapshot`."""

import click

from rackwise.cli.measuring import Measuring, measured_snapshot, measuring_flags
from rackwise.cli.options import json_flag, option
from rackwise.cli.source import Source, with_source
from rackwise.formats.files import write_whole
from rackwise.formats.snapshot import encode_snapshot
from rackwise.model import words
from rackwise.model.admin import Scope
from rackwise.report.terminal import note


@click.command("snapshot")
@with_source()
@option("--out", default="-", metavar="FILE", help="Where to write it; standard output by default.")
@measuring_flags
@json_flag
def command(source: Source, measuring: Measuring, out: str, as_json: bool) -> None:
    """Save the cluster as one JSON file, which any command takes as --snapshot. It holds no secret.

    \b
    Examples:
      rackwise snapshot -b kafka1:9092 --out cluster.json
      rackwise snapshot -b kafka1:9092 --sample 1m --out cluster.json
    """
    snapshot = measured_snapshot(source, measuring, Scope(metadata_logs=True, versions=True))
    content = encode_snapshot(snapshot)
    write_whole(out, content)
    note(*snapshot.unknown)
    if snapshot.missing:
        note("This is only part of a cluster.", *snapshot.missing)
    if out != "-":
        note(f"Wrote {words.count(len(snapshot.partitions), 'partition')} to {out}.")
        if as_json:
            write_whole("-", content)
