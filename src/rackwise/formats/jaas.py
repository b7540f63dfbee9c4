"""The one login module in `sasl.jaas.config`. Any part of it may be a secret, so no error quotes one."""

import re
from collections.abc import Mapping
from typing import NamedTuple

from rackwise.model.connection import Secret
from rackwise.model.errors import BadInput

_GAP = r"(?:\s|//.*|/\*(?s:.*?)\*/)*+"
_OPENING = re.compile(rf"{_GAP}([\w.$-]++){_GAP}(?:required|requisite|sufficient|optional)\b(?!\s*=)", re.IGNORECASE)
_OPTION = re.compile(rf"""{_GAP}([\w.$-]++)\s*=\s*(?:"((?:[^"\\]|\\.)*+)"|'((?:[^'\\]|\\.)*+)'|([^\s;"']++))""")
_CLOSING = re.compile(rf"(?:{_GAP};)*{_GAP}")
_ESCAPE = re.compile(r"\\([0-3][0-7]{2}|[0-7]{1,2}|.)")
_LETTERS = {"a": "\a", "b": "\b", "f": "\f", "n": "\n", "r": "\r", "t": "\t", "v": "\v"}


class LoginModule(NamedTuple):
    name: str  # its class; empty if none is named
    options: Mapping[str, str]
    doubtful: frozenset[str] = frozenset()  # options that may be the tail of a secret which was not quoted properly


def parse_jaas(config: str) -> LoginModule:
    """Parse it as Java does, but a value needs quotes only around blanks, and the final semicolon may be missing."""
    opening, options = _OPENING.match(config), {}
    kind, at = Secret if isinstance(config, Secret) else str, opening.end() if opening else 0
    doubtful, after_secret, loose = set(), False, False
    while option := _OPTION.match(config, at):
        key, double, single, bare = option.groups("")
        if after_secret and (loose or option.start(1) == at):
            doubtful.add(key)
        else:
            after_secret, loose = bool(re.search("(?i)password|secret", key)), bool(bare) or kind is Secret
        options[key], at = kind(bare or _ESCAPE.sub(_unescaped, double or single)), option.end()
    if not _CLOSING.fullmatch(config, at):
        raise BadInput(
            'sasl.jaas.config is not one login module, as in CLASS required key="value"; Check its quotes, and that '
            "each of its lines but the last ends in a backslash."
        )
    return LoginModule(opening[1] if opening else "", options, frozenset(doubtful))


def _unescaped(escape: re.Match[str]) -> str:
    return chr(int(escape[1], 8)) if escape[1][0] in "01234567" else _LETTERS.get(escape[1], escape[1])
