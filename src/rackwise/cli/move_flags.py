"""The flags that limit a run of moves. Each is received under the name of its field of `Limits`."""

import click

from rackwise.cli.options import DURATION, PERCENT, Command, option, throttle_flag, with_flags

_MOVES = click.IntRange(1, 100_000)


def timeout_flag(command: Command) -> Command:
    help = "Give up after this long without progress."
    return option("--timeout", "patience", type=DURATION, default="30m", show_default=True, help=help)(command)


_FLAGS = [
    throttle_flag,
    option(
        "--moves-per-broker",
        "per_broker",
        type=_MOVES,
        metavar="N",
        default=5,
        help="Copies sent or received at once; 5 by default.",
    ),
    option(
        "--moves-at-once",
        "at_once",
        type=_MOVES,
        metavar="N",
        default=100,
        help="In the whole cluster; 100 by default.",
    ),
    option("--by-topic", is_flag=True, help="Finish each topic before the next."),
    option(
        "--max-disk", type=PERCENT, default="90", show_default=True, help="Fill no disk beyond this, even for a while."
    ),
    option(
        "--copy-in-rack",
        is_flag=True,
        help="Let a replica in each new one's rack lead while it copies, so that the bytes stay in the rack.",
    ),
    timeout_flag,
]


def limit_flags(command: Command) -> Command:
    return with_flags(command, _FLAGS)
