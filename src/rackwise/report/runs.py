"""Runs, in words: whose they are, how far they have come, and what else is going on beside a new one."""

from collections.abc import Iterator
from datetime import UTC, datetime

from rackwise.model import words
from rackwise.model.admin import MIN_ISR
from rackwise.model.moves import LEDGER, rate
from rackwise.model.run import Run
from rackwise.operations.findings import Findings
from rackwise.operations.history import History
from rackwise.operations.run_log import BEAT_SECONDS
from rackwise.operations.status import Status
from rackwise.report import draining, leftovers
from rackwise.report.homes import left_away
from rackwise.report.terminal import columns, wrap


def named(run: Run) -> str:
    return f"`rackwise {run.command}` by {run.who}"


def state(run: Run, now: float) -> str:
    """Its outcome, or `running`, or `silent` if it is presumed killed."""
    return run.outcome.value if run.outcome else "running" if run.alive(now) else "silent"


def progress(run: Run) -> str:
    tally = run.tally
    parts = [f"{tally.done:,} of {words.count(tally.total, tally.unit)} done"] if tally.total else []
    if tally.bytes:
        speed = "" if run.speed is None else f" at {rate(run.speed)}"
        parts.append(f"{words.size(tally.copied)} of {words.size(tally.bytes)}{speed}")
    if run.subject and run.outcome is None and tally.total:
        parts.append(f"throttle {tally.throttle or 'none'}")
    if run.seconds_left is not None:
        parts.append(f"{words.duration(run.seconds_left)} left")
    return ", ".join(parts) or ("starting" if run.outcome is None else "nothing to count")


def sentence(run: Run, now: float) -> str:
    whose = f"{named(run)} (process {run.pid}), for {run.summary}"
    ago = words.duration(max(now - run.updated, 0))
    if run.alive(now):
        late = f" It last reported {ago} ago." if now - run.updated > 3 * BEAT_SECONDS else ""
        return f"In progress for {words.duration(max(now - run.began, 0))}: {whose}: {progress(run)}.{late}"
    if run.outcome is None:
        done = f"{run.tally.done:,} of {run.tally.total:,} done when it last reported"
        return f"Silent for {ago}, and presumed killed: {whose}: {done}."
    return f"Ended {ago} ago, {run.outcome.value}: {whose}: {progress(run)}."


def run_sentences(looked: Status, source: str) -> Iterator[str]:
    """`source` is the flags that name the cluster."""
    runs, now = looked.history, looked.history.now
    yield from (sentence(run, now) for run in runs.open if run.alive(now) or run.claim.exclusive)
    busy = any(run.alive(now) and run.claim.exclusive for run in runs.runs)
    if looked.plan_waits and not busy:
        yield f"The last plan is not finished. `rackwise apply --resume {source}` carries on with it."
    if looked.findings.rebuilding and not busy:
        yield _unfinished_rebuild(looked.findings.rebuilding)
    if (roll := looked.roll) and not busy:
        way = "The same `rackwise reconfigure`" if roll.reconfiguring else "`rackwise roll --resume`, with its flags,"
        which = f"A roll of {words.named('node', roll.nodes)}" if roll.nodes else "An abandoned roll"
        yield f"{which} is not finished, with {len(roll.done)} done. {way} carries on with it."
    if looked.findings.displaced and not busy:
        yield left_away(looked.findings.displaced)
    if runs.local_only:
        yield f"Runs on other machines are unknown: {runs.local_only.rstrip('.')}."


def throttle_sentences(looked: Status, source: str, verbose: bool) -> Iterator[str]:
    found = looked.findings
    if looked.damage:
        yield looked.damage
    if any(LEDGER in run.claim.documents for run in found.running):  # it is that run's to put them back
        yield from leftovers.left_set(looked.left, verbose)
    else:
        yield from leftovers.leftovers(looked.left, source, verbose)
    if found.unreadable:
        yield f"Throttles are unknown. {found.unreadable}"
    yield from _unexplained_throttles(found, source, verbose, idle=not found.in_flight)
    yield from draining.stale(found.stale_cordons)
    if defaults := [f"{key} of {rate(value)}" for key, value in sorted(found.default_rates.items())]:
        yield f"A default throttle is set for all brokers: {words.some(defaults)}."


def beside(found: Findings, now: float, source: str, verbose: bool = False) -> Iterator[str]:
    """What to know before a change."""
    yield from (sentence(run, now) for run in found.exclusive_runs)
    if found.rebuilding:
        yield (
            f"{_unfinished_rebuild(found.rebuilding)} `cancel`, or any other run of moves, clears its throttles, and "
            "the rest is then copied at full speed."
        )
    if found.displaced:
        yield f"{left_away(found.displaced)} It does not put back what another command changes first."
    if found.retiring:
        brokers = words.named("broker", found.retiring)
        yield f"The retirement of {brokers} is not finished. Its mark stays, and so does any cordon."
    if found.moves:
        yield (
            f"No record explains the moves of {words.some(found.moves, len(found.moves) if verbose else 3)}. Another "
            f"tool may have started them, or a run with a local journal; if that lowered a {MIN_ISR}, only its own "
            "machine can put it back."
        )
    yield from _unexplained_throttles(found, source, verbose, idle=False)
    yield from draining.stale(found.stale_cordons)


def _unfinished_rebuild(brokers: frozenset[int]) -> str:
    return (
        f"The rebuild of {words.named('broker', brokers)} is not finished, so that stays demoted. "
        f"`rackwise broker rebuild {min(brokers)}` carries on with it."
    )


def _unexplained_throttles(found: Findings, source: str, verbose: bool, idle: bool) -> Iterator[str]:
    if found.throttles:
        where = leftovers.places([each.resource for each in found.throttles], verbose)
        though = ", though nothing is moving" if idle else ""
        marked = " Some bear the marks of `watch`, and any `watch --remediate` clears those." if found.marked else ""
        whose = "No record explains them."
        if found.local_only:
            whose = "The record was not read, so they may be those of a run on another machine."
        advice = f" If nobody needs them, `rackwise cancel --throttles {source}` clears them."
        # That command cancels every move too, so it is no advice while there are some.
        yield f"Throttles are set on {where}{though}. {whose}{marked}{'' if found.busy else advice}"


def history_lines(runs: History) -> Iterator[str]:
    rows = [
        [
            f"{datetime.fromtimestamp(run.began, UTC):%Y-%m-%d %H:%M}",
            words.duration(max(run.updated - run.began, 0)),
            run.who,
            state(run, runs.now),
            f"{run.tally.done:,}/{run.tally.total:,}" if run.tally.total else "",
            f"{run.command}: {run.summary}",
        ]
        for run in runs.runs
    ]
    if rows:
        yield from columns([["began (UTC)", "took", "who", "outcome", "done", "what"], *rows], "<><<><")
    else:
        yield "No run is known to this machine." if runs.local_only else "No run is on record."
    if runs.local_only:
        yield from wrap(f"Runs on other machines are unknown: {runs.local_only.rstrip('.')}.")
