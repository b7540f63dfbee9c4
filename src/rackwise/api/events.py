"""What a run tells a program: the sentences that its command would show, each with its data."""

import math
from collections.abc import Iterable

from msgspec import Struct

from rackwise.control.roll.state import Holding, Restarted, Restarting
from rackwise.model import action
from rackwise.model.moves import Progress
from rackwise.operations.restarts import CommandOutput
from rackwise.report.moves import LOG_SECONDS, progress_line
from rackwise.report.roll import event_lines
from rackwise.report.terminal import printable


class Event(Struct, frozen=True, kw_only=True, repr_omit_defaults=True):
    """Its `str` is its text. A field that does not belong to its kind is None, or empty."""

    kind: str  # notice, progress, restarting, restarted, blocked, output or summary
    text: str
    nodes: tuple[int, ...] = ()
    done: int | None = None  # partitions, or nodes
    total: int | None = None
    moving: int | None = None
    held: int | None = None
    copied: int | None = None
    bytes: int | None = None
    throttle: int | None = None  # bytes a second

    def __str__(self) -> str:
        return printable(self.text)


def events_of(kind: str, sentences: Iterable[str]) -> list[Event]:
    return [Event(kind=kind, text=sentence) for sentence in sentences]


class Narration:
    """One run's events. An operation reports its progress at every step, and most of those are left out."""

    def __init__(self, rehearsal: bool) -> None:
        self._interval = math.inf if rehearsal else LOG_SECONDS  # a rehearsal's hours pass in a moment
        self._next = 0.0

    def event(self, told: action.Event) -> Event | None:
        text = " ".join(line.strip() for line in event_lines(told))
        match told:
            case Progress():
                return self._progress(told)
            case action.Notice(sentence):
                return Event(kind="notice", text=sentence)
            case CommandOutput(line):
                return Event(kind="output", text=line)
            case Restarting(nodes):
                return Event(kind="restarting", text=text, nodes=tuple(nodes))
            case Restarted(nodes, done, total):
                return Event(kind="restarted", text=text, nodes=tuple(nodes), done=done, total=total)
            case Holding(blocked):
                return Event(kind="blocked", text=text, nodes=tuple(each.node for each in blocked))
        return None

    def _progress(self, progress: Progress) -> Event | None:
        if not progress.moving or progress.elapsed < self._next:
            return None
        self._next = progress.elapsed + self._interval
        return Event(
            kind="progress",
            text=progress_line(progress),
            done=progress.done,
            total=progress.total,
            moving=progress.moving,
            held=progress.held,
            copied=progress.copied,
            bytes=progress.bytes,
            throttle=progress.rate,
        )
