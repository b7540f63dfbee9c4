"""What a roll says of --relocate and --drain-leaders, before it begins."""

import shlex
from collections.abc import Iterator, Sequence

from rackwise.control.roll.itinerary import Drains, Relocations
from rackwise.control.roll.state import RollOptions
from rackwise.model import words
from rackwise.model.moves import BURST_SECONDS, throttle_flag_for
from rackwise.report.moves import cautions, grouped

MOST_NAMED = 5  # topics in a suggested flag


def relocation_sentences(planned: Relocations) -> Iterator[str]:
    moves, limits = planned.moves, planned.options.limits
    if planned.split:
        yield "Some batches are split, because whole they would leave a partition no place to go."
    for pid, why in sorted(planned.doubts.items())[:1]:
        yield f"As things stand {pid} cannot be relocated, so the figures here leave it out. {why}"
    if not any(move.adding for move in moves):
        return
    partitions = sorted({move.id for move in moves})
    copies = words.count(sum(len(move.adding) for move in moves), "copy", "copies")
    size = "unknown size" if planned.bytes is None else words.size(planned.bytes)
    across = planned.bytes_across_racks
    crossing = "" if across is None else f", {words.size(across)} of it across racks"
    yield (
        f"Moving {words.count(len(partitions), 'partition')} ({words.some(partitions)}) "
        f"{'away and back' if len(moves) > len(partitions) else 'back'} takes {copies} of {size} in all{crossing}."
    )
    if limits.throttle is None:
        yield "The copies have no throttle."
    elif planned.needed_rate > limits.throttle.most:
        needed = throttle_flag_for(planned.needed_rate)
        yield f"At {limits.throttle} some copies may never gain on their producers. They need a --throttle of {needed}."
    elif (seconds := planned.seconds) is not None:
        time = f"about {words.duration(seconds)}" if seconds >= BURST_SECONDS else f"under {BURST_SECONDS}s"
        yield f"At {limits.throttle} for each broker, copying adds {time} to the roll."
    yield from cautions(planned.work, frozenset())


def drain_sentences(planned: Drains, options: RollOptions) -> Iterator[str]:
    if planned.leaders:
        warm = f" for {words.duration(options.warm_up)}" if options.warm_up else ""
        yield (
            f"Each batch first hands over its leaders, {planned.leaders:,} in all, spread by "
            f"{'traffic' if planned.by_traffic else 'count'} and at most {options.per_second:,} a second. It gets them "
            f"back once it has been in sync{warm}."
        )
    yield from grouped("Not handed over before the stop", planned.skipped, False)


def suggestion(topics: Sequence[str]) -> str:
    """For the topics that survive no restart."""
    globs = ",".join(topics) if len(topics) <= MOST_NAMED else "*"
    return (
        f"With --relocate {shlex.quote(globs)}, the roll moves such partitions off each batch before it stops, and "
        "puts them back afterwards."
    )
