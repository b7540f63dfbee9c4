"""JSON objects, alone in a file or amid a tool's other output."""

import json
import re
from collections.abc import Iterator
from typing import Any, NamedTuple, TypeVar

import msgspec

from rackwise.model.errors import BadInput

Kind = TypeVar("Kind")
_OPENING = re.compile(r"""^[ \t]*\{(?=\s*["'}/\u201c]|\s*\Z|\s*\w+\s*:)""", re.MULTILINE)
_STRING_OR_NO_BREAK = re.compile(r'(?P<string>"(?:[^"\\\n]|\\.)*+"?)|\xa0')


class JsonObject(NamedTuple):
    value: dict[str, Any]
    before: str  # the text since the last object
    where: str


def json_objects(text: str, name: str) -> Iterator[JsonObject]:
    """Each object whose opening brace starts a line."""
    if "\xa0" in text:  # a wiki or a chat indents with no-break spaces; one within a string is part of a name
        text = _STRING_OR_NO_BREAK.sub(lambda found: found["string"] or " ", text)
    decoder, end = json.JSONDecoder(object_pairs_hook=_without_repeats, parse_constant=str), 0
    while opening := _OPENING.search(text, end):
        where = f"{name}, line {text.count(chr(10), 0, opening.start()) + 1}"
        try:
            value, after = decoder.raw_decode(text, opening.end() - 1)
        except json.JSONDecodeError as error:
            cut = error.pos >= len(text.rstrip()) or error.msg.startswith("Unterminated")
            what = "is cut short. Save it again, whole" if cut else f"is broken ({error.msg.lower()}). Mend it"
            raise BadInput(f"{name}, line {error.lineno}, column {error.colno}: the JSON {what}.") from None
        except KeyError as error:
            raise BadInput(f"{where}: the key {str(error)[:60]} is given twice in one object. Keep one.") from None
        except (RecursionError, ValueError):
            raise BadInput(f"{where}: the JSON is nested too deeply, or holds too long a number.") from None
        yield JsonObject(value, text[end : opening.start()], where)
        end = after


def converted(value: object, kind: type[Kind], where: str) -> Kind:
    """Check a JSON value against a type, and convert it. A number may be in quotes, or end in .0."""
    try:
        return msgspec.json.decode(json.dumps(value), type=kind, strict=False)
    except (msgspec.DecodeError, RecursionError) as error:
        problem, _, path = str(error).replace("`", "").partition(" - at $.")
        problem = re.sub(r"^[A-Z](?=[a-z])", lambda initial: initial[0].lower(), problem)
        place = f"{where}, at {path}" if path else where
        raise BadInput(f"{place}: {problem}. Correct it.") from None


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    found = dict(pairs)
    if len(found) < len(pairs):
        keys = [key for key, _ in pairs]
        raise KeyError(next(key for key, kept in zip(keys, [*found, None], strict=False) if key != kept))
    return found
