"""Plain text for a terminal or a log: results to standard output, the rest to standard error.

Whoever words a sentence does not know where it will go, so it stays one line until it is written. A terminal then gets
it folded to 80 columns. Any other stream gets it whole, to be searched and pasted from, and gets the time before each
line of progress.
"""

import re
import shutil
import sys
import textwrap
from collections.abc import Callable, Iterable, Sequence
from datetime import UTC, datetime
from typing import Self, TextIO

import msgspec

from rackwise.formats.files import write_stream, write_whole

WIDTH = 80
REHEARSAL = "This is a rehearsal on a simulated cluster. Nothing real is changed."
_CONTROL = {code: f"\\x{code:02x}" for code in (*range(32), *range(127, 160)) if code != ord("\n")}
_BLANKS = str.maketrans("\t\n\v\f\r", "     ")
_COMMAND = re.compile(r"`[a-z][^`]*`")  # as a sentence quotes one
_GLUE = "\0"  # stands for a blank at which no line may break; printable text has none


class Foldable(str):
    """One line, which a terminal shows as the lines that `fold` returns."""

    fold: Callable[[], list[str]]

    def __new__(cls, whole: str, fold: Callable[[], list[str]]) -> Self:
        line = super().__new__(cls, whole)
        line.fold = fold
        return line


def printable(text: str) -> str:
    """Escape control characters, so that text from a file or a cluster cannot drive the terminal."""
    return text.translate(_CONTROL)


def wrap(sentence: str, indent: str = "", hang: str | None = None) -> list[str]:
    """Prose as one line, or none if it is blank, which a terminal breaks between words. `hang` indents the rest.

    Names, flags and commands to paste stay whole.
    """
    if isinstance(sentence, Foldable) and not indent and hang is None:
        return [sentence]
    if sentence.startswith(("  rackwise ", "  kafka-configs ")):
        return [indent + sentence]
    text = sentence.translate(_BLANKS).rstrip()
    return [Foldable(indent + text, lambda: _broken(text, indent, indent if hang is None else hang))] if text else []


def _broken(text: str, indent: str, hang: str) -> list[str]:
    glued = _COMMAND.sub(lambda command: command[0].replace(" ", _GLUE), printable(text))
    lines = textwrap.wrap(
        glued, WIDTH, initial_indent=indent, subsequent_indent=hang, break_long_words=False, break_on_hyphens=False
    )
    return [line.replace(_GLUE, " ") for line in lines]


def for_terminal(lines: Iterable[str]) -> list[str]:
    """The lines as a terminal shows them."""
    return [piece for line in lines for piece in (line.fold() if isinstance(line, Foldable) else [line])]


def is_terminal(stream: TextIO) -> bool:
    return stream.isatty()


def columns(rows: Sequence[Sequence[str]], align: str) -> list[str]:
    """Rows as aligned lines. `align` has `<` or `>` for each column."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return [
        "  ".join(f"{cell:{side}{width}}" for cell, side, width in zip(row, align, widths, strict=True)).rstrip()
        for row in rows
    ]


def filled_columns(rows: Sequence[Sequence[str]], align: str) -> list[str]:
    """As `columns`, without those that have nothing under their heading."""
    used = [n for n in range(len(rows[0])) if any(row[n] for row in rows[1:])]
    return columns([[row[n] for n in used] for row in rows], align[: len(used)])


def bar(value: float, full: float, width: int) -> str:
    return "#" * round(width * min(value / full, 1)) if full > 0 else ""


def show(lines: Iterable[str]) -> None:
    """Print a result."""
    _write(sys.stdout, lines)


def redraw(lines: Sequence[str]) -> None:
    """Replace what is on the terminal with as much as fits there."""
    width, height = shutil.get_terminal_size()
    lines = for_terminal(lines)
    if len(lines) >= height:
        lines = [*lines[: max(height - 2, 0)], "The rest does not fit. --once prints it all."]
    write_stream(sys.stdout, b"\x1b[H\x1b[2J")
    show(printable(line)[:width] for line in lines)


def show_json(document: object) -> None:
    write_whole("-", msgspec.json.format(msgspec.json.encode(document), indent=2) + b"\n")


def note(*lines: str) -> None:
    """Print a remark, a warning or an error, a line for each argument. A script may match how each begins."""
    _write(sys.stderr, lines)


def note_progress(*lines: str) -> None:
    """Print what a run is doing now, a line for each argument. Off a terminal, each begins with the time."""
    if is_terminal(sys.stderr):
        note(*lines)
    else:
        now = f"{datetime.now(UTC):%Y-%m-%dT%H:%M:%SZ}"
        note(*(f"{now} {piece}" for line in lines for piece in line.split("\n")))


def warn(*sentences: str) -> None:
    """Print each as prose on standard error."""
    note(*(line for sentence in sentences for line in wrap(sentence)))


def draw(text: str) -> None:
    """Write our own text to standard error, unescaped and with no line break: a question, or a progress line."""
    write_stream(sys.stderr, text.encode(sys.stderr.encoding, "backslashreplace"))


def _write(stream: TextIO, lines: Iterable[str]) -> None:
    if is_terminal(stream):
        lines = for_terminal(lines)
    write_stream(stream, "".join(printable(line) + "\n" for line in lines).encode(stream.encoding, "backslashreplace"))


class Results:
    """A command's sentences and its JSON document. With `--json` the sentences go to standard error."""

    def __init__(self, as_json: bool) -> None:
        self.as_json = as_json

    def say(self, *sentences: str) -> None:
        self.lines([line for sentence in sentences for line in wrap(sentence)])

    def lines(self, lines: Iterable[str]) -> None:
        if self.as_json:
            note(*lines)
        else:
            show(lines)

    def document(self, document: object) -> None:
        if self.as_json:
            show_json(document)
