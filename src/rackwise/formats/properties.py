"""Java's properties files, as `java.util.Properties` reads them. A value may be a secret, so no error quotes one."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from rackwise.formats.files import LARGEST_SETTINGS, FilePath, name_of, read_text
from rackwise.model.errors import BadInput

_BLANKS = " \t\f"
_PAIR = re.compile(r"((?:[^\\=: \t\f]|\\.)*+)[ \t\f]*[=:]?[ \t\f]*(.*)")
_ESCAPE = re.compile(r"\\(u[0-9a-fA-F]{4}|.)")
_LETTERS = {"t": "\t", "n": "\n", "r": "\r", "f": "\f"}


class Property(NamedTuple):
    key: str
    value: str
    line: int  # where it starts


def read_properties(path: FilePath) -> dict[str, str]:
    """The last value of each key, as in Java.

    Blanks at the end of a value are dropped unless escaped: Kafka trims them too, and nobody can see them.
    """
    return {entry.key: entry.value for entry in read_property_lines(path)}


def read_property_lines(path: FilePath) -> list[Property]:
    """Every entry in order, repeated keys too."""
    return parse_properties(read_text(path, LARGEST_SETTINGS), name_of(path))


def parse_properties(text: str, name: str) -> list[Property]:
    entries = []
    for number, line in _logical_lines(text):
        pair = _PAIR.match(line)
        assert pair  # every part of the pattern may be empty
        try:
            entries.append(Property(_unescaped(pair[1]), _unescaped(_trimmed(pair[2])), number))
        except ValueError:
            raise BadInput(
                f"{name}, line {number}: \\u is not followed by the four hexadecimal digits of a character. "
                "Write a backslash as \\\\."
            ) from None
    return entries


def _logical_lines(text: str) -> Iterator[tuple[int, str]]:
    """Each entry with its continuations joined, and the number of its first line."""
    pieces: list[str] = []
    for number, physical in enumerate([*text.split("\n"), ""], 1):
        line = physical.lstrip(_BLANKS)
        if not pieces and line[:1] in ("", "#", "!"):
            continue
        if _ends_in_escape(line):
            pieces.append(line[:-1])
            continue
        if joined := "".join([*pieces, line]):
            yield number - len(pieces), joined
        pieces.clear()


def _ends_in_escape(text: str) -> bool:
    return (len(text) - len(text.rstrip("\\"))) % 2 == 1


def _trimmed(value: str) -> str:
    bare = value.rstrip(_BLANKS)
    return value[: len(bare) + 1] if _ends_in_escape(bare) else bare


def _unescaped(text: str) -> str:
    def character(match: re.Match[str]) -> str:
        escape = match[1]
        return chr(int(escape[1:], 16)) if escape[0] == "u" else _LETTERS.get(escape, escape)

    # Java's strings are UTF-16, so one character may be written as two escapes.
    return _ESCAPE.sub(character, text).encode("utf-16", "surrogatepass").decode("utf-16")
