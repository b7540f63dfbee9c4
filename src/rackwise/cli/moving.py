"""Running moves to their end, which `apply`, `cancel` and `demo` share."""

from collections.abc import Sequence
from typing import NoReturn

from rackwise.cli.options import option, parsed
from rackwise.cluster.interface import Cluster
from rackwise.control import apply
from rackwise.control.apply.preflight import Work
from rackwise.formats.journal import Journal
from rackwise.formats.values import parse_rate
from rackwise.model.errors import Interrupted, Refused, Unfinished
from rackwise.model.moves import Ledger, Limits, Status, Throttle
from rackwise.model.snapshot import Snapshot
from rackwise.report.moves import Narrator
from rackwise.runner import Runner, catching_signals


def _throttle(text: str) -> Throttle | None:
    if text.strip().lower() in ("none", "off"):
        return None
    least, _, most = text.partition("..")
    throttle = Throttle(parse_rate(least), parse_rate(most or least))
    if not 1000 <= throttle.least <= throttle.most:
        raise ValueError("give a rate of at least 1kB, such as 50MB, a rising range such as 10MB..200MB, or none")
    return throttle


throttle_flag = option(
    "--throttle",
    type=parsed("rate", _throttle),
    default="50MB",
    show_default=True,
    help="For each broker and second: a rate, a range such as 10MB..200MB, or none.",
)


def carry_out(
    cluster: Cluster, journal: Journal, work: Work, limits: Limits, ledger: Ledger, snapshot: Snapshot, rehearsal: bool
) -> tuple[apply.Apply, list[int]]:
    """The last state, and the signals that came on the way."""
    narrator = Narrator(rehearsal)
    runner = Runner(cluster, journal.record, narrator)
    state = apply.begin(work, limits, ledger, snapshot, cluster.clock.now())
    try:
        with catching_signals(runner.signals):
            return runner.run(apply.step, state, state.look), runner.signals
    finally:
        narrator.clear()
        cluster.drop_lease()


def complete(state: apply.Apply) -> bool:
    return state.status.count(Status.DONE) + state.status.count(Status.GONE) == len(state.status)


def give_up(why: str, changed: bool, signals: Sequence[int], refused: bool) -> NoReturn:
    """`refused` is a no, as long as nothing was changed."""
    advice = "Run the same command again to carry on."
    if signals:
        raise Interrupted(f"Interrupted. {advice}", signals[0])
    if refused and not changed:
        raise Refused(f"{why} Nothing was changed.")
    raise Unfinished(f"{why} {advice}")
