"""What `apply` and `cancel` say: before, during and after."""

import sys
import time
from collections.abc import Callable, Iterable, Iterator, Mapping

from msgspec.structs import replace

from rackwise.control.apply.estimate import Estimate
from rackwise.control.apply.plans import staying_in_new_dirs
from rackwise.control.apply.preflight import Work
from rackwise.control.apply.state import State
from rackwise.model import words
from rackwise.model.action import Event, Notice
from rackwise.model.moves import Limits, Move, Progress, Status, rate, throttle_flag_for
from rackwise.model.run import Outcome
from rackwise.model.snapshot import PartitionId
from rackwise.operations.apply import Applied, Order, PreparedApply, Retirement
from rackwise.operations.cancel import PreparedCancel
from rackwise.operations.findings import Findings
from rackwise.operations.moves import Moved
from rackwise.operations.source import Source
from rackwise.report import draining, leftovers, runs
from rackwise.report.crossing import crossing_sentences
from rackwise.report.silence import ERASE, REDRAW_SECONDS, narrated
from rackwise.report.terminal import WIDTH, bar, draw, note_progress, wrap
from rackwise.report.time_taken import time_taken

LOG_SECONDS = 30  # between lines of progress, where there is no terminal
SHORT_REHEARSAL_SECONDS = 3.0  # of real time, in which it shows no progress
ORDINARY = "Copied the ordinary way"


def preview(prepared: PreparedApply, verbose: bool) -> Iterator[str]:
    work, limits = prepared.checked.work, prepared.order.limits
    yield from prepared.checked.snapshot.unknown
    yield from _which_plan(prepared.order)
    moves, copied = sum(len(move.adding) for move in work.moves), sum(move.bytes for move in work.moves)
    copies = words.count(moves, "move")
    if between_dirs := sum(len(move.between_dirs) for move in work.moves):
        within = f"{words.count(between_dirs, 'copy', 'copies')} between log dirs"
        copies = f"{copies} and {within}" if moves else within
    counts = {"already done": len(work.done), "already moving": len(work.flying)}
    states = ", ".join(f"{count:,} {state}" for state, count in counts.items() if count)
    to_do = f"{words.count(len(work.moves), 'partition')} to change, with {copies} ({words.size(copied)})"
    yield f"{to_do}; {states}." if states else f"{to_do}."
    yield from draining.cordon_preview(prepared.checked.cordons)
    yield from _lifted_cordons(work)
    if prepared.order.rollback and (staying := staying_in_new_dirs(prepared.order.plan, prepared.checked.wanted)):
        yield f"Nothing says which log dirs {words.some(staying)} started in, so those copies are not taken back."
    if moves or between_dirs:
        yield from pace(limits, prepared.findings)
        if prepared.order.paced:
            yield "That throttle is the one that `rackwise throttle` gave this plan. Pass --throttle for another."
        if earlier := prepared.order.earlier:
            yield f"The throttle of its last run was {earlier.throttle or 'none'}. Pass --throttle to keep that."
        yield from time_needed(prepared.estimate, limits)
        yield from across_racks(prepared.estimate, verbose)
    yield from cautions(work, prepared.checked.snapshot.down)
    yield from grouped("Held until that changes", work.held, verbose)
    for move in sorted(work.moves, key=lambda move: move.id) if verbose else ():
        dirs = "".join(f", to {path} on broker {b}" for b, path in move.named_dirs.items())
        yield f"{move.id}: {list(move.origin)} -> {list(move.target)}{dirs}{sources(move)}"


def sources(move: Move) -> str:
    hops = (hop for hop in move.hops if hop.source is not None)
    return "".join(f", {words.named('broker', hop.adding)} from {hop.source}" for hop in hops)


def across_racks(estimate: Estimate, verbose: bool) -> Iterator[str]:
    routes = estimate.routes
    yield from crossing_sentences(estimate.crossing, estimate.copy_in_rack)
    if not (estimate.copy_in_rack and estimate.crossing.total.copies):
        return
    if not routes.racks_known:
        yield "No broker's rack is known, so --copy-in-rack changes nothing."
    if routes.hops:
        served = words.count(len(routes.hops), "partition")
        yield f"For {served}, a replica in the new one's rack leads during the copy; the planned leader follows."
    yield from grouped(ORDINARY, routes.skipped, verbose)


def cautions(work: Work, down: frozenset[int]) -> Iterator[str]:
    if hurt := {b for move in work.moves if move.id in work.flying for b in (*move.origin, *move.target)} & down:
        yield f"Moves in flight involve {words.named('broker', hurt)}, now down, and may not finish until that mends."
    for topic, (configured, lowered) in sorted(work.lowered.items()):
        yield (
            f"The min ISR of {topic} is set to {lowered} while its partitions move, and to {configured} again after. "
            f"With {words.count(lowered, 'replica')} that is its effective value already; without this, writes fail."
        )
    yield from work.warnings


def _lifted_cordons(work: Work) -> Iterator[str]:
    if work.lifted_cordons:
        yield (
            "Kafka stops no copy out of a cordoned log dir, so the cordon on "
            f"{words.named('broker', work.lifted_cordons)} is lifted for a moment, and then put back."
        )


def _which_plan(order: Order) -> Iterator[str]:
    if order.from_journal and (topics := sorted({change.topic for change in order.plan.partitions})):
        cancelled = " Its moves were stopped with `rackwise cancel`." if order.cancelled else ""
        yield f"This {'rolls back' if order.rollback else 'is'} the last plan, for {words.some(topics)}.{cancelled}"


def pace(limits: Limits, found: Findings) -> Iterator[str]:
    default_rate = min(found.default_rates.values(), default=None)
    speed = "with no throttle" if default_rate is None else "with no throttle of ours"
    if limits.throttle:
        speed = f"throttled to {limits.throttle} for each broker"
    order = ", one topic at a time" if limits.by_topic else ""
    yield f"At most {limits.per_broker} at a time on a broker and {limits.at_once} in all{order}, {speed}."
    if default_rate is not None:
        overridden = "is overridden on brokers while they copy"
        effect = overridden if limits.throttle else "still holds for whatever it throttles"
        yield f"The cluster's default throttle, {rate(default_rate)}, {effect}."


def time_needed(estimate: Estimate, limits: Limits) -> Iterator[str]:
    if limits.throttle is None:
        return
    expected = estimate.forecast
    if expected.written:
        written = words.rate(expected.written)
        yield f"Producers have lately written {written} to these partitions, which spends the throttle too."
    if expected.needed > limits.throttle.most:
        outcome = "may never finish" if expected.seconds is None else "will barely gain on the writes"
        yield (
            f"If that goes on, some moves {outcome}, such as that of {expected.busiest}. They need a --throttle of "
            f"about {throttle_flag_for(expected.needed)}."
        )
    if expected.seconds is not None and estimate.crossing.total.bytes is not None:
        taken = time_taken(expected.seconds, limits.throttle)
        yield f"Copying takes {taken}."
        other, way = (estimate.ordinary, "Without") if estimate.copy_in_rack else (estimate.in_rack, "With")
        if other.seconds is not None and (otherwise := time_taken(other.seconds, limits.throttle)) != taken:
            yield f"{way} --copy-in-rack it would take {otherwise}."


def cancel_preview(prepared: PreparedCancel, verbose: bool) -> Iterator[str]:
    names = sorted(move.id for move in prepared.work.moves)
    if names:
        yield f"To cancel: {words.some(names, len(names) if verbose else 5)}."
    elif not prepared.work.held:
        yield "There is no move to cancel."
    yield from grouped("Not cancelled", prepared.work.held, verbose)
    yield from prepared.work.warnings
    yield from _lifted_cordons(prepared.work)
    for run in prepared.displaced if prepared.changes else ():
        yield f"This ends {runs.named(run)}, if that is still going."
    if prepared.ledger.overrides and prepared.changes:
        yield "Our throttles and other overrides are put back, once their moves have stopped."
    if prepared.clearing:
        yield "These throttles, which no record explains, are cleared for good:"
        yield from map(leftovers.described, sorted(prepared.clearing, key=lambda each: each.slot))
    if restored := [each.resource for each in prepared.restoring]:
        yield f"What was set on {leftovers.places(restored, verbose)} before our run stays. Run this again to clear it."
    if spared := [each.resource for each in prepared.sparing]:
        yield f"Those on {leftovers.places(spared, verbose)} stay, for the sake of moves that go on."


def grouped(label: str, reasons: Mapping[PartitionId, object], verbose: bool) -> Iterator[str]:
    by_reason = words.by_reason(reasons)
    for why, pids in list(by_reason.items())[: None if verbose else 10]:
        yield f"{label}: {words.some(pids, len(pids) if verbose else 3)}: {why}."
    if len(by_reason) > 10 and not verbose:
        yield f"{label}: more, for {len(by_reason) - 10:,} other reasons. See them all with --verbose."


def progress_line(progress: Progress) -> str:
    line = f"{progress.done:,} of {progress.total:,} done, {progress.moving:,} moving"
    if progress.held:
        line += f", {progress.held:,} held"
    if progress.bytes:
        line += f"; {words.size(progress.copied)} of {words.size(progress.bytes)}"
    if progress.head_start < progress.copied < progress.bytes and progress.elapsed >= 5:
        speed = (progress.copied - progress.head_start) / progress.elapsed
        line += f", {words.duration((progress.bytes - progress.copied) / speed)} left"
    return line


class Narrator:
    """One line that is redrawn on a terminal; plain lines, now and then, anywhere else.

    A rehearsal's own time races ahead, so its lines go by the wall clock, and a short one has none.
    """

    def __init__(self, rehearsal: bool, wall_clock: Callable[[], float] = time.monotonic) -> None:
        self._redraw, self._rehearsal, self._wall_clock = sys.stderr.isatty(), rehearsal, wall_clock
        self._drawn, self._next = False, 0.0
        self._next_rehearsed = wall_clock() + SHORT_REHEARSAL_SECONDS

    def __enter__(self) -> "Narrator":
        return self

    def __exit__(self, *_: object) -> None:
        self.clear()

    def __call__(self, event: Event) -> None:
        if isinstance(event, Notice):
            self.clear()
            note_progress(*wrap(event.text))
        elif isinstance(event, Progress) and self._rehearsal:
            if (now := self._wall_clock()) >= self._next_rehearsed:
                self._next_rehearsed = now + (REDRAW_SECONDS if self._redraw else LOG_SECONDS)
                self._tell(replace(event, elapsed=0))  # the time left would be the simulated cluster's
        elif isinstance(event, Progress) and self._redraw:
            self._tell(event)
        elif isinstance(event, Progress) and event.moving and event.elapsed >= self._next:
            self._next = event.elapsed + LOG_SECONDS
            self._tell(event)

    def clear(self) -> None:
        if self._drawn:
            draw(ERASE)
        self._drawn = False

    def _tell(self, progress: Progress) -> None:
        if self._redraw:
            part = progress.copied / progress.bytes if progress.bytes else progress.done / max(progress.total, 1)
            draw(ERASE + f"[{bar(part, 1, 10):10}] {progress_line(progress)}"[: WIDTH - 1])
            self._drawn = True
        else:
            note_progress(progress_line(progress))
            narrated(LOG_SECONDS)


def ending(moved: Moved, verbose: bool, did: str = "Changed") -> Iterator[str]:
    state, moves = moved.state, moved.work.moves
    done = state.status.count(Status.DONE) if state else 0
    copied = f" and copied {words.size(state.copied)}" if state and state.copied else ""
    total = words.count(len(moves), "partition")
    changed = total if done == len(moves) else f"{done:,} of {total}"
    yield f"{did} {changed}{copied} in {words.duration(moved.ran.seconds)}."
    if state and moved.ran.outcome is not Outcome.TAKEN_OVER:  # what it last knew is another run's to tell
        yield from unfinished(state, verbose)


def unfinished(state: State, verbose: bool) -> Iterator[str]:
    moves = state.lanes.moves
    if gone := [move.id for n, move in enumerate(moves) if state.status[n] == Status.GONE]:
        yield f"Deleted meanwhile: {words.some(gone)}."
    for label, statuses in (("Held", (Status.HELD, Status.QUEUED)), ("Failed", (Status.FAILED,))):
        reasons = {moves[n].id: why for n, why in state.reasons.items() if state.status[n] in statuses}
        yield from grouped(label, reasons, verbose)
    if flying := sorted(flight.move.id for flight in state.flights.values() if flight.sent):
        yield f"Still in flight: {words.some(flying, len(flying) if verbose else 5)}."
    if half_way := sorted(state.detours.keys() - set(flying)):
        names = words.some(half_way, len(half_way) if verbose else 5)
        yield f"Left half way, with a replica list that is not final: {names}. Run this again, or `rackwise cancel`."
    for topic, why in sorted(state.withheld.items()):
        yield f"The min ISR of {topic} could not be changed: {why}."


def apply_ending(prepared: PreparedApply, applied: Applied, source: Source, verbose: bool) -> Iterator[str]:
    yield from ending(applied, verbose)
    if applied.restored_earlier:
        yield "What the earlier run had left set is put back."
    brokers = prepared.checked.snapshot.broker
    if fills := {b: peak / (brokers[b].total_bytes or 1) for b, peak in applied.peaks.items()}:
        b = max(fills, key=fills.__getitem__)
        yield f"The fullest disk peaks at {fills[b]:.1%} ({words.size(applied.peaks[b])}), on broker {b}."
    if applied.dir_peaks:
        fullest = max(applied.dir_peaks, key=applied.dir_peaks.__getitem__)
        yield f"Of those that are written to, {fullest} peaks highest, at {applied.dir_peaks[fullest]:.1%}."
    yield from emptied(applied, source)
    yield from draining.still_cordoned(applied.cordoned, source.kafka_flags)


def emptied(found: Applied | PreparedApply, source: Source) -> Iterator[str]:
    """What is left on the brokers and in the log dirs that the plan was to empty."""
    yield from retired(found.retirements)
    yield from draining.drained(found.drained, source.flags, source.kafka_flags)


def retired(retirements: Iterable[Retirement]) -> Iterator[str]:
    for each in retirements:
        if each.replicas:
            held = words.count(each.replicas, "replica")
            yield f"Broker {each.broker} still holds {held}. Plan again before you switch it off."
        elif each.unknown:
            yield f"Whether broker {each.broker} is empty is unknown, as {each.unknown}"
        else:
            yield f"Broker {each.broker} is empty, and can be switched off."
