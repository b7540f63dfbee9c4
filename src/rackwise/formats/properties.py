"""Java's properties files, as `java.util.Properties` reads them. A value may be a secret, so no error quotes one."""

import re

from rackwise.formats.files import LARGEST_SETTINGS, FilePath, name_of, read_text
from rackwise.model.errors import BadInput

_BLANKS = r"(?:[ \t\f]|\\$\n?)++"  # with any line continuations among them
_TRAILING_BLANKS = re.compile(rf"(?P<trailing>{_BLANKS})$|{_BLANKS}|\\.", re.MULTILINE)
_UP_TO_VALUE = re.compile(r"^[ \t\xa0]*+(?:[\w.-]++[ \t\xa0]*+=[ \t\xa0]*+)?", re.MULTILINE)


def read_properties(path: FilePath) -> dict[str, str]:
    return parse_properties(read_text(path, LARGEST_SETTINGS), name_of(path))


def parse_properties(text: str, name: str) -> dict[str, str]:
    """The last value of each key, as in Java."""
    import javaproperties

    # Text from a web page has no-break spaces. Taken as part of a key, they would turn TLS off, say, without an error.
    text = _UP_TO_VALUE.sub(lambda found: found[0].replace("\xa0", " "), text)
    properties, line = {}, 1
    try:
        for entry in javaproperties.parse(_without_trailing_blanks(text)):
            if isinstance(entry, javaproperties.KeyValue):
                f"{entry.key}={entry.value}".encode()  # fails on half of a surrogate pair, which no broker can be sent
                properties[entry.key] = entry.value
            line += entry.source.count("\n")
    except (javaproperties.InvalidUEscapeError, UnicodeEncodeError):
        raise BadInput(
            f"{name}, line {line}: \\u is not followed by the four hexadecimal digits of a character. "
            "Write a backslash as \\\\."
        ) from None
    return properties


def _without_trailing_blanks(text: str) -> str:
    """Drop the blanks that end a value, unless they are escaped: Kafka trims them too, and nobody can see them."""
    return _TRAILING_BLANKS.sub(lambda found: "\n" * found[0].count("\n") if found["trailing"] else found[0], text)
