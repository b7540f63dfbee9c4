"""Sentences that were written for the terminal, as HTML: their commands and flags are set as code.

A sentence does not say which of its words are a user's, and a rack or a rule may be named anything. So the names that
could be taken for a command or a flag are looked for first, and stay text wherever they stand.
"""

import re
from collections.abc import Iterator

from markupsafe import Markup, escape
from msgspec import Struct, structs

_FLAG = r"(?<![^\s(])--[a-z][a-z-]*[a-z](?: (?:\d(?:[\w=,-]*\w)?%?|[A-Z]+\b))?"
_TOOL = r"(?<![^\s(])kafka-(?:log-dirs|topics|configs|acls)(?![\w-])"
_BARE = f"{_FLAG}|{_TOOL}"
_MISLEADING = re.compile(f"`|{_BARE}")


class Prose:
    def __init__(self, *given: object) -> None:
        """`given` is whatever holds users' text: strings, and structs and tuples of them."""
        names = sorted(filter(_MISLEADING.search, set(_strings(given))), key=len, reverse=True)
        name = rf"(?<!\w)(?:{'|'.join(map(re.escape, names))})(?!\w)" if names else "(?!)"
        self._pieces = re.compile(f"{name}|`(?P<quoted>(?:{name}|[^`])++)`|(?P<bare>{_BARE})")

    def __call__(self, sentence: str) -> Markup:
        html, done = [], 0
        for found in self._pieces.finditer(sentence):
            if code := found["quoted"] or found["bare"]:
                # A browser would break a line at any hyphen, even the two that begin a flag.
                unbroken = Markup(" ").join(Markup("<span>{}</span>").format(word) for word in code.split(" "))
                html += [escape(sentence[done : found.start()]), Markup("<code>{}</code>").format(unbroken)]
                done = found.end()
        return Markup().join([*html, sentence[done:]])


def _strings(value: object) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, Struct):
        yield from _strings(structs.astuple(value))
    elif isinstance(value, tuple | list | set | frozenset):
        for each in value:
            yield from _strings(each)
