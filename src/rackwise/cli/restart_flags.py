"""The flags that say how nodes are restarted, which `roll` and `reconfigure` share."""

from collections.abc import Callable
from dataclasses import fields
from functools import wraps
from typing import Any

import click

from rackwise.cli.options import DURATION, IDS, PERCENT, globs, option, parsed, throttle_flag, waiver_flags, with_flags
from rackwise.cli.workflows import per_second_flag
from rackwise.formats.values import parse_percent, share_of
from rackwise.operations.restarts import Restarts


def _batch_size(text: str) -> Callable[[int], int]:
    """From the number of brokers."""
    if text.strip().endswith("%") and (percent := parse_percent(text)):
        return lambda brokers: share_of(brokers, percent)
    if not text.strip().isdecimal() or not int(text[:12]) > 0:
        raise ValueError("give a number of nodes, at least 1, or a percentage of the brokers such as 25%")
    return lambda _: int(text[:12])


_FLAGS = [
    option("--nodes", type=IDS, help="Only these, as 1-4,7 or rack=a."),
    option("--max-batch", type=parsed("N|N%", _batch_size), help="Nodes at once; a third of the brokers by default."),
    option(
        "--condition",
        type=click.Choice(["disjoint", "min-isr"]),
        default="disjoint",
        help="disjoint stops no two replicas of a partition together; min-isr stops as many as it can spare.",
    ),
    option("--no-canary", is_flag=True, help="Do not restart one broker alone first."),
    waiver_flags,
    globs("--relocate", "Move these topics off each batch and back, where they can survive no restart."),
    throttle_flag,
    option("--max-disk", type=PERCENT, default="90", show_default=True, help="Relocate to no disk beyond this."),
    option("--drain-leaders", is_flag=True, help="Hand over a batch's leaders before it stops, and back afterwards."),
    option("--warm-up", type=DURATION, help="Be in sync for so long before leading again; 30s by default."),
    per_second_flag,
    option("--restart", metavar="CMD", help="Restarts one node; it may name {id}, {host} and {rack}."),
    option("--sandbox", is_flag=False, flag_value="", metavar="[DIR]", help="Restart the nodes of a sandbox."),
    option("--kubernetes", metavar="SELECTOR", help="Evict the pods with these labels."),
    option("--namespace", metavar="NS", help="The namespace of those pods."),
    option("--node-offset", type=int, default=0, metavar="N", help="A pod's node id is its ordinal plus this."),
    option("--node-label", metavar="LABEL", help="A pod's node id is the value of this label."),
    option("--before", metavar="CMD", help="Run for each node before it stops."),
    option("--after", metavar="CMD", help="Run for each node once it is in sync again."),
    option("--identity", metavar="CMD", help="Prints something that changes when the node restarts."),
    # These two answer one question, so they are not read from the environment, where they would linger.
    click.option("--restarted", type=IDS, default=(), help="The run that halted did restart these."),
    click.option("--not-restarted", type=IDS, default=(), help="It did not, so ask them again."),
    option("--hosts", metavar="FILE", help="Lines of `ID HOST[:PORT]`, where Kafka's will not do."),
    option("--state-url", metavar="URL", help="A node's metrics, to follow its log recovery."),
    option("--pause", type=DURATION, default="0", help="Wait this long between batches."),
    option(
        "--timeout",
        "patience",
        type=DURATION,
        default="10m",
        show_default=True,
        help="Halt after this long without progress.",
    ),
]


def with_restarts(command: Callable[..., int | None]) -> Callable[..., int | None]:
    @wraps(command)
    def call(**given: Any) -> int | None:
        restarts = Restarts(**{field.name: given.pop(field.name) for field in fields(Restarts) if field.name in given})
        return command(restarts=restarts, **given)

    return with_flags(call, _FLAGS)
