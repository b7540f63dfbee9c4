"""`rackwise sandbox`."""

from typing import Any

import click

from rackwise.cli.options import IDS, SETTING, json_flag, option
from rackwise.model import words
from rackwise.model.release import parse_release
from rackwise.model.snapshot import Broker, Snapshot
from rackwise.report.documents.sandbox import sandbox_document
from rackwise.report.terminal import columns, note, note_progress, show, show_json
from rackwise.sandbox import Layout, Sandbox, default_folder, full_version

_folder = click.option(
    "--dir",
    "folder",
    default=lambda: str(default_folder()),
    metavar="DIR",
    help="Where the sandbox is kept; RACKWISE_SANDBOX_DIR by default, if that is set.",
)
_nodes = click.argument("ids", type=IDS, nargs=-1)


def _racks(text: str) -> tuple[str, ...]:
    return tuple("" if rack.strip() == "-" else rack.strip() for rack in text.split(","))


def _chosen(sandbox: Sandbox, ids: tuple[tuple[int, ...], ...]) -> list[int]:
    """A sandbox knows its brokers' racks, even while they are stopped."""
    from rackwise.cli.labels import told
    from rackwise.policy.naming import Naming

    brokers = tuple(Broker(b, rack or None) for b, rack in zip(sandbox.brokers, sandbox.layout.racks, strict=True))
    groups = told(ids, Naming(Snapshot(brokers=brokers, partitions=()), None).ids)
    return sorted({node for group in groups for node in group})


def _show(sandbox: Sandbox, as_json: bool = False) -> None:
    document = sandbox_document(sandbox)
    if as_json:
        show_json(document)
        return
    rows = [[str(node.id), node.role, node.rack or "", node.address, node.state] for node in document.nodes]
    head, running = ["id", "role", "rack", "address", "state"], sorted({node.version for node in document.nodes})
    if len({version for node in document.nodes for version in (node.version, node.installed)}) > 1:
        head.append("kafka")
        for row, node in zip(rows, document.nodes, strict=True):
            row.append(node.version if node.installed == node.version else f"{node.version} -> {node.installed}")
    show(columns([head, *rows], "<" * len(head)))
    show([f"Kafka {words.some(running)}. Connect with -b {sandbox.address(sandbox.brokers[0])}"])
    if sandbox.zookeeper:
        show([f"ZooKeeper is at {sandbox.zookeeper}"])


@click.group("sandbox")
def command() -> None:
    """Run a real Kafka cluster on this machine's loopback interface. It needs Java 17, and Maven or KAFKA_HOME.

    \b
    Example:
      rackwise sandbox up --racks a,b,c
    """


@command.command("up")
@click.option(
    "--racks", default="a,b,c", show_default=True, metavar="RACKS", help="A rack for each broker; - for none."
)
@click.option("--kafka", "version", metavar="VERSION", help="Such as 3.9.2; KAFKA_HOME's, or else 4.4.0, by default.")
@click.option("--controllers", type=int, default=1, metavar="N", help="1, 3 or 5.")
@click.option("--combined", is_flag=True, help="The first brokers are also the controllers.")
@click.option("--zookeeper", is_flag=True, help="Kafka 3.9 with ZooKeeper, in place of KRaft.")
@click.option("--log-dirs", type=int, default=1, metavar="N", help="For each broker.")
@click.option(
    "--port",
    type=int,
    metavar="N",
    help="Of broker 1; controllers or ZooKeeper start at N+50. Any free ones by default.",
)
@click.option("--config", "settings", type=SETTING, multiple=True, help="A setting for every node. Repeatable.")
@_folder
@json_flag
def up(folder: str, racks: str, settings: tuple[tuple[str, str], ...], as_json: bool, **rest: Any) -> None:
    """Start a new cluster. It runs until `rackwise sandbox down`.

    \b
    Example:
      rackwise sandbox up --racks a,b,c --port 9092
    """
    layout = Layout(racks=_racks(racks), settings=dict(settings), **rest)
    _show(Sandbox.up(folder, layout, outlive=True, progress=note_progress), as_json)


@command.command("add")
@click.argument("racks")
@_folder
@json_flag
def add(folder: str, racks: str, as_json: bool) -> None:
    """Start one more broker for each rack named.

    \b
    Example:
      rackwise sandbox add a,b,c
    """
    sandbox = Sandbox(folder)
    note(f"Added {words.named('broker', sandbox.add_brokers(*_racks(racks)))}.")
    _show(sandbox, as_json)


@command.command("install")
@click.argument("version")
@_nodes
@_folder
@json_flag
def install(folder: str, version: str, ids: tuple[tuple[int, ...], ...], as_json: bool) -> None:
    """Give these nodes, or all, another version of Kafka, which each runs from its next start.

    \b
    Examples:
      rackwise sandbox install 4.4.0
      rackwise sandbox install 4.4 1-3
    """
    sandbox = Sandbox(folder)
    if version.count(".") < 2:
        version = full_version(parse_release(version))
    nodes = _chosen(sandbox, ids) or sandbox.nodes
    for node in nodes:
        sandbox.installed_on(node)  # a wrong id is refused before anything is changed
    for node in nodes:
        sandbox.install(node, version, note_progress)
    _show(sandbox, as_json)


@command.command("status")
@_folder
@json_flag
def status(folder: str, as_json: bool) -> None:
    """List the nodes and their addresses.

    \b
    Example:
      rackwise sandbox status
    """
    _show(Sandbox(folder), as_json)


@command.command("stop")
@_nodes
@option("--kill", is_flag=True, help="Crash them, in place of an orderly shutdown.")
@_folder
def stop(folder: str, ids: tuple[tuple[int, ...], ...], kill: bool) -> None:
    """Stop these nodes, or all. Their data stays.

    \b
    Examples:
      rackwise sandbox stop 2
      rackwise sandbox stop rack=b
    """
    sandbox = Sandbox(folder)
    (sandbox.kill if kill else sandbox.stop)(*_chosen(sandbox, ids))
    _show(sandbox)


@command.command("start")
@_nodes
@_folder
def start(folder: str, ids: tuple[tuple[int, ...], ...]) -> None:
    """Start these nodes again, or all.

    \b
    Example:
      rackwise sandbox start 2
    """
    sandbox = Sandbox(folder)
    sandbox.start(*_chosen(sandbox, ids))
    _show(sandbox)


@command.command("restart")
@_nodes
@_folder
def restart(folder: str, ids: tuple[tuple[int, ...], ...]) -> None:
    """Stop and start these nodes, or all, together and with no check. `rackwise roll --sandbox` does it safely.

    \b
    Example:
      rackwise sandbox restart 2
    """
    sandbox = Sandbox(folder)
    sandbox.restart(*_chosen(sandbox, ids))
    _show(sandbox)


@command.command("down")
@_folder
def down(folder: str) -> None:
    """End every node, and delete the sandbox with its data.

    \b
    Example:
      rackwise sandbox down
    """
    Sandbox(folder).down()
    note("The sandbox is gone.")
