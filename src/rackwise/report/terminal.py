"""Plain text that fits 80 columns and survives a pipe: results to standard output, the rest to standard error."""

import shutil
import sys
import textwrap
from collections.abc import Iterable, Sequence
from typing import TextIO

import msgspec

from rackwise.formats.files import write_stream, write_whole

WIDTH = 80
REHEARSAL = "This is a rehearsal on a simulated cluster. Nothing real is changed."
_CONTROL = {code: f"\\x{code:02x}" for code in (*range(32), *range(127, 160)) if code != ord("\n")}


def printable(text: str) -> str:
    """Escape control characters, so that text from a file or a cluster cannot drive the terminal."""
    return text.translate(_CONTROL)


def wrap(sentence: str, indent: str = "", hang: str | None = None) -> list[str]:
    """Break prose between words only, so that names and flags stay whole. A command to paste stays on one line."""
    if sentence.startswith(("  rackwise ", "  kafka-configs ")):
        return [indent + sentence]
    return textwrap.wrap(
        sentence,
        WIDTH,
        initial_indent=indent,
        subsequent_indent=indent if hang is None else hang,
        break_long_words=False,
        break_on_hyphens=False,
    )


def columns(rows: Sequence[Sequence[str]], align: str) -> list[str]:
    """Rows as aligned lines. `align` has `<` or `>` for each column."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return [
        "  ".join(f"{cell:{side}{width}}" for cell, side, width in zip(row, align, widths, strict=True)).rstrip()
        for row in rows
    ]


def bar(value: float, full: float, width: int) -> str:
    return "#" * round(width * min(value / full, 1)) if full > 0 else ""


def show(lines: Iterable[str]) -> None:
    """Print a result."""
    _write(sys.stdout, lines)


def redraw(lines: Sequence[str]) -> None:
    """Replace what is on the terminal with as much as fits there."""
    width, height = shutil.get_terminal_size()
    if len(lines) >= height:
        lines = [*lines[: max(height - 2, 0)], "The rest does not fit. --once prints it all."]
    write_stream(sys.stdout, b"\x1b[H\x1b[2J")
    show(printable(line)[:width] for line in lines)


def show_json(document: object) -> None:
    write_whole("-", msgspec.json.format(msgspec.json.encode(document), indent=2) + b"\n")


def note(*lines: str) -> None:
    """Print progress or a warning, a line for each argument."""
    _write(sys.stderr, lines)


def warn(*sentences: str) -> None:
    """Print each as wrapped lines on standard error."""
    note(*(line for sentence in sentences for line in wrap(sentence)))


def draw(text: str) -> None:
    """Write our own text to standard error, unescaped and with no line break: a question, or a progress line."""
    write_stream(sys.stderr, text.encode(sys.stderr.encoding, "backslashreplace"))


def _write(stream: TextIO, lines: Iterable[str]) -> None:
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
