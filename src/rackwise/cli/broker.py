"""`rackwise broker`."""

from typing import Any

import click

from rackwise.cli.move_flags import limit_flags, timeout_flag
from rackwise.cli.options import IDS, THROTTLE, Command, option
from rackwise.cli.workflows import per_second_flag, run, workflow_flags
from rackwise.model import words
from rackwise.model.errors import BadInput
from rackwise.model.moves import Limits, Throttle
from rackwise.model.request import Request
from rackwise.operations.broker import leadership, rebuild, retire

Groups = tuple[tuple[int, ...], ...]
_ids = click.argument("ids", type=IDS, nargs=-1, required=True)
_RACK_FLAGS = {
    "--ignore-racks": "Plan as if there were no racks.",
    "--allow-fewer-racks": "Let a partition end in fewer racks than now.",
}


def _emptying_flags(command: Command) -> Command:
    for flag, help in _RACK_FLAGS.items():
        command = option(flag, is_flag=True, help=help)(command)
    help = "Then remove it from the cluster, so that its id can be used again. It must be stopped."
    return click.option("--unregister", is_flag=True, help=help)(limit_flags(command))


def _taken(flags: dict[str, Any], kind: type[Limits | Request]) -> dict[str, Any]:
    """Take the flags that are fields of `kind` out of `flags`."""
    return {name: flags.pop(name) for name in kind.__struct_fields__ if name in flags}


def _one(name: str, ids: tuple[int, ...]) -> int:
    if len(set(ids)) != 1:
        raise BadInput(f"{name} must be one broker, and is {words.named('broker', ids)}.")
    return ids[0]


@click.group("broker")
def command() -> None:
    """A broker's whole life. Run any of these again, from any machine, to resume it.

    \b
    Example:
      rackwise broker retire 4 -b kafka1:9092
    """


@command.command("retire", short_help="Empty brokers, and keep them empty.")
@_ids
@option("--keep-racks", is_flag=True, help="Put each replica in the rack that it leaves.")
@_emptying_flags
@workflow_flags
def retire_command(ids: Groups, unregister: bool, **flags: Any) -> None:
    """Mark brokers as retired, cordon them, and move everything off them. No later plan or topic uses them.

    \b
    Examples:
      rackwise broker retire 4 -b kafka1:9092
      rackwise broker retire 4 -b kafka1:9092 --unregister
    """
    limits, request = Limits(**_taken(flags, Limits)), Request(**_taken(flags, Request))
    run(retire.retire(sum(ids, ()), request, limits, unregister), **flags)


@command.command("replace", short_help="Give one broker's replicas to its successor.")
@click.argument("old", type=IDS)
@click.argument("new", type=IDS)
@_emptying_flags
@workflow_flags
def replace_command(old: tuple[int, ...], new: tuple[int, ...], unregister: bool, **flags: Any) -> None:
    """Give NEW exactly the replicas of OLD, and its places in their lists, and retire OLD. OLD may be dead.

    \b
    Example:
      rackwise broker replace 3 7 -b kafka1:9092
    """
    limits, request = Limits(**_taken(flags, Limits)), Request(**_taken(flags, Request))
    run(retire.replace_broker(_one("OLD", old), _one("NEW", new), request, limits, unregister), **flags)


@command.command("rebuild", short_help="Throttle a broker that returns with empty disks.")
@click.argument("broker", metavar="ID", type=IDS)
@option(
    "--throttle", type=THROTTLE, default="50MB", show_default=True, help="A second, for all that it copies; or none."
)
@timeout_flag
@workflow_flags
def rebuild_command(broker: tuple[int, ...], throttle: Throttle | None, patience: float, **flags: Any) -> None:
    """Throttle a broker that returns with empty disks, and keep leadership off it until it is whole.

    Best run while the broker is still down: it then says when to start it.

    \b
    Example:
      rackwise broker rebuild 3 -b kafka1:9092 --throttle 100MB
    """
    run(rebuild.rebuild(_one("ID", broker), Limits(throttle=throttle, patience=patience)), **flags)


@command.command("demote", short_help="Take leadership off brokers, and keep it off.")
@_ids
@per_second_flag
@workflow_flags
def demote_command(ids: Groups, per_second: int, **flags: Any) -> None:
    """Take leadership off brokers now, and keep it off until they are reinstated. Nothing is copied.

    \b
    Example:
      rackwise broker demote 2 -b kafka1:9092
    """
    run(leadership.demote(sum(ids, ()), per_second), **flags)


@command.command("reinstate", short_help="Undo a retirement or a demotion.")
@_ids
@per_second_flag
@workflow_flags
def reinstate_command(ids: Groups, per_second: int, **flags: Any) -> None:
    """Clear the marks of brokers, lift their cordons, and give back the leadership that a demotion took.

    \b
    Example:
      rackwise broker reinstate 2 -b kafka1:9092
    """
    run(leadership.reinstate(sum(ids, ()), per_second), **flags)
