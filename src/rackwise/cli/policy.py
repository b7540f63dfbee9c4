"""`rackwise policy`."""

from importlib import resources
from pathlib import Path

import click

from rackwise.cli.options import option
from rackwise.cli.source import Source, with_source
from rackwise.formats.files import write_whole
from rackwise.model.admin import Scope
from rackwise.model.errors import BadInput
from rackwise.report.terminal import note

_PLACEMENT_ONLY = Scope(sizes=False, quorum=False)
_out = option("--out", default="-", metavar="FILE", help="Where to write it; standard output by default.")


@click.group("policy")
def command() -> None:
    """Start a policy file, or export one for the plugin.

    \b
    Example:
      rackwise policy init -b kafka1:9092 --out policy.yaml
    """


@command.command("init")
@_out
@with_source()
def init(source: Source, out: str) -> None:
    """Write a first policy, which the cluster meets.

    \b
    Example:
      rackwise policy init -b kafka1:9092 --out policy.yaml
    """
    from rackwise.formats.policy_start import starting_policy

    if out != "-" and Path(out).is_file():
        raise BadInput(f"{out} exists already. Choose another name, or remove it first.")
    write_whole(out, starting_policy(source.snapshot(_PLACEMENT_ONLY)))


@command.command("export")
@_out
@with_source(policy=True)
def export(source: Source, out: str) -> None:
    """Write the policy, resolved to this cluster's brokers, for the CreateTopicPolicy plugin.

    \b
    Example:
      rackwise policy export -b kafka1:9092 --policy policy.yaml \\
          --out rules.properties
    """
    from rackwise.formats.plugin_rules import export_rules
    from rackwise.policy.rulebook import Rulebook

    if (policy := source.policy()) is None:
        raise BadInput("There is no policy to export. Give --policy FILE, or a context that names one.")
    source.protect(out)
    snapshot = source.snapshot(_PLACEMENT_ONLY)
    rulebook = Rulebook(snapshot, policy)
    note(*map(rulebook.explain_unmatched, rulebook.unmatched))
    write_whole(out, export_rules(rulebook, snapshot.cluster_id))


@command.command("schema")
@_out
def schema(out: str) -> None:
    """Write the JSON Schema of a policy, for an editor.

    \b
    Example:
      rackwise policy schema --out policy.schema.json
    """
    write_whole(out, resources.files("rackwise.formats").joinpath("policy.schema.json").read_bytes())
