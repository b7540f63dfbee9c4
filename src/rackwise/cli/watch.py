"""`rackwise watch`."""

import re
import threading
from collections.abc import Sequence
from contextlib import ExitStack
from datetime import UTC, datetime
from typing import Any

import click
from msgspec.structs import replace

from rackwise.cli.moving import throttle_flag
from rackwise.cli.options import DURATION, PERCENT, confirm, option, parsed
from rackwise.cli.source import Source, with_source
from rackwise.cluster.clock import WallClock
from rackwise.cluster.interface import Cluster
from rackwise.control import watch
from rackwise.formats.journal import MemoryJournal
from rackwise.model.action import Action
from rackwise.model.errors import BadInput, Interrupted
from rackwise.model.moves import Limits, Throttle
from rackwise.model.observation import Observation
from rackwise.policy.rulebook import Rulebook
from rackwise.report.terminal import note
from rackwise.runner import Runner, catching_signals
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
    "--listen", type=parsed("HOST:PORT", _address), default="127.0.0.1:9750", show_default=True, help="Where to serve."
)
@option("--tls-cert", metavar="FILE", help="Serve over TLS, with this PEM certificate.")
@option("--tls-key", metavar="FILE", help="Its key.")
@option("--remediate", is_flag=True, help="Repair violations.")
@option("--rebalance", is_flag=True, help="With --remediate, also even the cluster when brokers join.")
@option(
    "--grace", type=DURATION, default="5m", show_default=True, help="How long a violation lasts before it is repaired."
)
@option(
    "--moves-per-hour", "budget", type=click.IntRange(1), metavar="N", default=100, help="The budget; 100 by default."
)
@throttle_flag
@option("--max-disk", type=PERCENT, default="90", show_default=True, help="Fill no disk beyond this.")
@option("-y", "--yes", is_flag=True, help="Do not ask before turning repairs on.")
@with_source(policy=True, many=True)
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
    from rackwise.serve.routes import serving

    options = watch.WatchOptions(limits=Limits(throttle=throttle, max_disk=max_disk, unattended=True), **flags)
    if options.rebalance and not options.remediate:
        raise BadInput("--rebalance goes with --remediate.")
    if options.interval < SHORTEST_INTERVAL:
        raise BadInput(f"--interval is at least {SHORTEST_INTERVAL} s.")
    if bool(tls_cert) != bool(tls_key):
        raise BadInput("--tls-cert and --tls-key go together.")
    boards = [Board(source.name or "default", options.interval, source.policy, _log) for source in sources]
    if options.remediate:
        confirm(f"Move up to {options.budget:,} replicas an hour, without asking again?", yes)
    signals: list[int] = []
    with ExitStack() as stack:
        clusters = [stack.enter_context(source.cluster()) for source in sources]
        port = stack.enter_context(serving(boards, *listen, (tls_cert, tls_key) if tls_cert and tls_key else None))
        stack.enter_context(catching_signals(signals))
        _log(f"Serving on http{'s' * bool(tls_cert)}://{listen[0]}:{port}")
        _watch_all(clusters, boards, options, signals, sources[0].rehearsal)
    raise Interrupted("Stopped watching.", signals[0])


def _log(line: str) -> None:
    note(f"{datetime.now(UTC):%Y-%m-%dT%H:%M:%SZ} {line}")


def _watch_all(
    clusters: Sequence[Cluster],
    boards: Sequence[Board],
    options: watch.WatchOptions,
    signals: list[int],
    rehearsal: bool,
) -> None:
    """A thread for each cluster. A bug in one ends them all, so that it is not mistaken for calm."""
    bugs: list[BaseException] = []

    def run(cluster: Cluster, board: Board) -> None:
        try:
            watch_one(cluster, board, options, signals, rehearsal)
        except Exception as error:  # noqa: BLE001 - raised again on the main thread
            bugs.append(error)
            signals.append(0)

    threads = [
        threading.Thread(target=run, args=pair, name=pair[1].name) for pair in zip(clusters, boards, strict=True)
    ]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    if bugs:
        raise bugs[0]


def watch_one(cluster: Cluster, board: Board, options: watch.WatchOptions, signals: list[int], paced: bool) -> None:
    """`paced` holds a simulated cluster to real time. What a repair borrows is marked, so it needs no journal."""

    def step(state: watch.Watch, seen: Observation) -> tuple[watch.Watch, Sequence[Action]]:
        if paced and state.looked_at is not None:
            WallClock().sleep(options.interval if state.repair is None else 0, lambda: bool(signals))
        known = board.last.snapshot if board.last else None
        policy = board.reload(lambda policy: known and Rulebook(known, policy))
        return watch.step(replace(state, policy=policy), seen)

    state = watch.Watch(options=options)
    Runner(cluster, MemoryJournal().record, board.tell, signals=signals).run(step, state, state.look)
