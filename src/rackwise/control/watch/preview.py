"""What `watch --dry-run` makes of a decision, in place of acting on it."""

from rackwise.control.watch.repair import Repair
from rackwise.model import words
from rackwise.model.action import Event
from rackwise.model.snapshot import Snapshot
from rackwise.model.table import NONE

LISTED = 10  # partitions


class Preview(Event, frozen=True, kw_only=True):
    lines: tuple[str, ...]
    waiting: bool = False  # a repair is wanted, and could not start now
    partitions: int = 0
    moves: int = 0
    bytes: int | None = 0  # None where sizes are unknown


def waiting(why: str) -> Preview:
    return Preview(lines=(f"Would not repair now: {why}",), waiting=True)


def preview(due: Repair | str | None, snapshot: Snapshot) -> Preview:
    if due is None:
        return Preview(lines=("Would change nothing: there is nothing that moving replicas would mend.",))
    if isinstance(due, str):
        return waiting(due)
    moves, table = sorted(due.work.moves, key=lambda move: move.id), snapshot.table
    sized = bool((table.size != NONE).any()) or not moves
    lines = [due.proposal, *(f"  {move.id}: {list(move.origin)} -> {list(move.target)}" for move in moves[:LISTED])]
    if len(moves) > LISTED:
        lines.append(f"  and {words.count(len(moves) - LISTED, 'more partition')}")
    return Preview(
        lines=tuple(lines),
        partitions=len(moves),
        moves=sum(len(move.adding) for move in moves),
        bytes=sum(move.bytes for move in moves) if sized else None,
    )
