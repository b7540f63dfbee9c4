"""`rackwise watch`."""

import re
import threading
from collections.abc import Sequence
from contextlib import ExitStack, closing
from datetime import UTC, datetime
from typing import Any

import click

from rackwise.cli.options import DURATION, PERCENT, confirm, option, parsed, throttle_flag, tolerance_flag
from rackwise.cli.planning import GOALS
from rackwise.cli.source import Source, with_source
from rackwise.cluster.interface import Cluster
from rackwise.control.watch.deciding import WatchOptions
from rackwise.model import words
from rackwise.model.errors import BadInput, Interrupted
from rackwise.model.moves import Limits, Throttle
from rackwise.model.request import Goal, goals_in
from rackwise.operations.signals import catching_signals
from rackwise.operations.watch import watch
from rackwise.report.terminal import REHEARSAL, note
from rackwise.serve.board import Board

SHORTEST_INTERVAL = 0.1


def _address(text: str) -> tuple[str, int]:
    match = re.fullmatch(r"(?:\[?([\w.:-]*?)\]?:)?([0-9]{1,5})", text.strip())
    if not match or int(match[2]) > 65_535:
        raise ValueError("write HOST:PORT, as in 127.0.0.1:9750")
    return match[1] or "127.0.0.1", int(match[2])


@click.command("watch")
@option("--interval", type=DURATION, default="30s", show_default=True, help="Between looks at the cluster.")
@option(
    "--average",
    type=DURATION,
    default="15m",
    show_default=True,
    help="Average traffic over this long; 0 measures none.",
)
@option(
    "--listen", type=parsed("HOST:PORT", _address), default="127.0.0.1:9750", show_default=True, help="Where to serve."
)
@option("--tls-cert", metavar="FILE", help="Serve over TLS, with this PEM certificate.")
@option("--tls-key", metavar="FILE", help="Its key.")
@option("--remediate", is_flag=True, help="Repair violations.")
@option("--dry-run", is_flag=True, help="Log what --remediate would do and why, and change nothing.")
@option("--rebalance", is_flag=True, help="With --remediate or --dry-run, also keep the cluster even.")
@option(
    "--balance",
    type=GOALS,
    metavar="GOAL",
    default="count",
    help="The goal of --rebalance, as for plan, but not log-dirs. The default, count, acts only when brokers join.",
)
@tolerance_flag
@option(
    "--grace", type=DURATION, default="5m", show_default=True, help="How long a violation or an imbalance must last."
)
@option(
    "--moves-per-hour", "budget", type=click.IntRange(1), metavar="N", default=100, help="The budget; 100 by default."
)
@throttle_flag
@option("--max-disk", type=PERCENT, default="90", show_default=True, help="Fill no disk beyond this.")
@option("-y", "--yes", is_flag=True, help="Do not ask before turning repairs on.")
@with_source(policy=True, journal=True, many=True)
def command(
    sources: list[Source],
    listen: tuple[str, int],
    tls_cert: str | None,
    tls_key: str | None,
    throttle: Throttle | None,
    max_disk: float,
    yes: bool,
    **flags: Any,
) -> None:
    """Serve metrics, a page and admission verdicts for clusters, and with --remediate keep them to the policy.

    \b
    Example:
      rackwise watch -b kafka1:9092 --policy policy.yaml --remediate --yes
    """
    from rackwise.serve.server import serving

    flags["remediate"] |= flags["dry_run"]
    options = WatchOptions(limits=Limits(throttle=throttle, max_disk=max_disk), **flags)
    if Goal.LOG_DIRS in goals_in(options.balance):
        raise BadInput("watch does not even log dirs. Use `rackwise plan --balance log-dirs`, and apply the plan.")
    if options.rebalance and not options.remediate:
        raise BadInput("--rebalance goes with --remediate or --dry-run.")
    if options.balance != "count" and not options.rebalance:
        raise BadInput("--balance goes with --remediate --rebalance.")
    if Goal.TRAFFIC in goals_in(options.balance) and not options.average:
        raise BadInput("--balance traffic needs traffic to be measured. Leave out --average 0.")
    if options.interval < SHORTEST_INTERVAL:
        raise BadInput(f"--interval is at least {SHORTEST_INTERVAL} s.")
    if bool(tls_cert) != bool(tls_key):
        raise BadInput("--tls-cert and --tls-key go together.")
    boards = [Board(source.name or "default", options.interval, source.policy, _log) for source in sources]
    if options.remediate and not options.dry_run:
        confirm(f"Move up to {options.budget:,} replicas an hour, without asking again?", yes)
    signals: list[int] = []
    with ExitStack() as stack:
        clusters = [stack.enter_context(closing(source.cluster())) for source in sources]
        if sources[0].rehearsal:
            note(REHEARSAL)
        port = stack.enter_context(serving(boards, *listen, (tls_cert, tls_key) if tls_cert and tls_key else None))
        stack.enter_context(catching_signals(signals))
        _log(f"Serving on {'https' if tls_cert else 'http'}://{words.address(listen[0], port)}")
        if options.dry_run:
            _log("This is a dry run, so nothing will be changed.")
        _watch_all(list(zip(sources, clusters, boards, strict=True)), options, signals)
    raise Interrupted("Stopped watching.", signals[0])


def _log(line: str) -> None:
    note(f"{datetime.now(UTC):%Y-%m-%dT%H:%M:%SZ} {line}")


def _watch_all(watched: Sequence[tuple[Source, Cluster, Board]], options: WatchOptions, signals: list[int]) -> None:
    """A thread for each cluster. A bug in one ends them all, so that it is not mistaken for calm."""
    bugs: list[BaseException] = []

    def run(source: Source, cluster: Cluster, board: Board) -> None:
        try:
            watch(source, cluster, options, board.reload, board.tell, signals)
        except Exception as error:  # noqa: BLE001 - raised again on the main thread
            bugs.append(error)
            signals.append(0)

    threads = [threading.Thread(target=run, args=each, name=each[2].name) for each in watched]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    if bugs:
        raise bugs[0]
