"""YAML or JSON that people write by hand, as a tree whose every value knows its file and line.

Scalars stay text until an accessor asks for a type, so `1:2:3`, `no` and `010` mean what they say. The tree is composed
from PyYAML's events, since its own composer recurses without a limit. A value may be a secret, so no error quotes one.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass, replace
from typing import Any, TypeVar

import yaml

from rackwise.formats.files import LARGEST_SETTINGS, FilePath, name_of, read_text
from rackwise.model.errors import BadInput
from rackwise.model.snapshot import LARGEST_ID
from rackwise.model.words import some, suggestion

DEEPEST = 32
MOST_VALUES = 200_000  # an alias counts as all that it stands for

T = TypeVar("T")
Word = TypeVar("Word", bound=str)

_LOADER = getattr(yaml, "CSafeLoader", yaml.SafeLoader)
_TOO_DEEP = f"values are nested more than {DEEPEST} deep, which is the limit. Check the brackets."
_NULLS = ("", "~", "null", "Null", "NULL")
_TRUTHS = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False}
_CONTROL_CHARACTER = re.compile("[^\t\n\x20-\x7e\xa0-\ud7ff\ue000-\ufffd\U00010000-\U0010ffff]")


@dataclass(frozen=True)
class YamlNode:
    value: str | list[YamlNode] | dict[str, YamlNode] | None  # None where nothing, `~` or `null` is written
    file: str
    line: int  # of its key, if it has one
    name: str  # what a sentence calls it: "`rules`", or "an entry of `rules`"

    @property
    def where(self) -> str:
        return f"{self.file}, line {self.line}"

    def error(self, sentence: str) -> BadInput:
        return BadInput(f"{self.where}: {sentence}")

    def mapping(self) -> dict[str, YamlNode]:
        """A mapping with any keys. A missing value is an empty mapping."""
        if self.value is None:
            return {}
        if not isinstance(self.value, dict):
            raise self.error(f"{self.name} must be a mapping, written as `key: value`.")
        return self.value

    def fields(self, required: Collection[str] = (), optional: Collection[str] = ()) -> dict[str, YamlNode]:
        """A mapping with these keys and no others."""
        found, known = self.mapping(), [*required, *optional]
        for key, node in found.items():
            if key not in known:
                hint = suggestion(key, known) or f" It takes {some(known, len(known))}."
                raise node.error(f"{_shown(key)} is not a key of {self.name}.{hint}")
        for key in required:
            if key not in found:
                raise self.error(f"{self.name} lacks `{key}`. Add it.")
        return found

    def items(self) -> list[YamlNode]:
        """A list. A missing value is an empty list."""
        if self.value is None:
            return []
        if not isinstance(self.value, list):
            raise self.error(f"{self.name} must be a list, written as `[a, b]` or as lines that start with `- `.")
        return self.value

    def one_or_more(self) -> list[YamlNode]:
        """A list, where a lone value stands for a list of one."""
        return [self] if isinstance(self.value, str | dict) else self.items()

    def text(self) -> str:
        if self.value is None:
            raise self.error(f"{self.name} has no value. Give it one, or take it out.")
        if not isinstance(self.value, str):
            raise self.error(f"{self.name} must be a single value. Put it in quotes if it holds brackets or a colon.")
        return self.value

    def texts(self) -> tuple[str, ...]:
        return tuple(node.text() for node in self.one_or_more())

    def integer(self, least: int = 0, most: int = LARGEST_ID) -> int:
        whole = re.fullmatch(r"([+-]?[0-9]{1,19})(?:\.0+)?", self.text().strip())
        if not whole or not least <= int(whole[1]) <= most:
            raise self.error(f"{self.name} must be a whole number from {least:,} to {most:,}.")
        return int(whole[1])

    def boolean(self) -> bool:
        truth = _TRUTHS.get(self.text().strip().lower())
        if truth is None:
            raise self.error(f"{self.name} must be true or false.")
        return truth

    def choice(self, *choices: Word) -> Word:
        word = self.text().strip().lower()
        for choice in choices:
            if choice.lower() == word:
                return choice
        raise self.error(f"{self.name} must be one of: {', '.join(choices)}.{suggestion(word, choices)}")

    def parsed(self, parse: Callable[[str], T]) -> T:
        """Parse the text with a function such as those of `formats.values`. Its error may quote the value."""
        try:
            return parse(self.text())
        except ValueError as error:
            raise self.error(f"{error}.") from None


def read_tree(path: FilePath) -> YamlNode:
    return parse_tree(read_text(path, LARGEST_SETTINGS), name_of(path))


def parse_tree(text: str, file: str) -> YamlNode:
    """The one document in this text. An empty text gives a node whose value is None."""
    if control := _CONTROL_CHARACTER.search(text):
        line = text.count("\n", 0, control.start()) + 1
        raise BadInput(f"{file}, line {line}: there is a control character (U+{ord(control[0]):04X}). Take it out.")
    # Text copied from a web page is indented with no-break spaces, which YAML would take as part of a key.
    text = text.replace("\xa0", " ")
    if text.lstrip().startswith(("{", "[")):
        text = text.replace("\t", " ")  # JSON may be indented with tabs
    try:
        return _Composer(yaml.parse(text, _LOADER), file).document()
    except yaml.MarkedYAMLError as error:
        raise _syntax_error(error, text, file) from None


def _syntax_error(error: yaml.MarkedYAMLError, text: str, file: str) -> BadInput:
    lines = text.rstrip("\n").split("\n")
    mark = error.problem_mark
    # An open quote or bracket is noticed only later; where it opened is the place to look.
    if error.context_mark and re.search("quoted|flow|simple key", error.context or ""):
        mark = error.context_mark
    number = min(mark.line + 1 if mark else 1, len(lines))
    if "nesting" in (error.problem or ""):  # the scanner looks ahead, and may meet a limit of its own first
        return BadInput(f"{file}, line {number}: {_TOO_DEEP}")
    if re.match(r" *\t", lines[number - 1]):
        advice = "Indent with spaces, not tabs."
    elif lines[number - 1].lstrip().startswith("```"):
        advice = "Take out the lines of ``` around it."
    elif "alias" in (error.context or ""):
        advice = "Put quotes around a value that starts with *."
    else:
        advice = "Check its indentation, quotes and brackets."
    return BadInput(f"{file}, line {number}: this is not valid YAML ({error.problem}). {advice}")


def _shown(key: str) -> str:
    """A mistyped `key=secret` or `key:secret` is all one key to YAML, so only its first word is shown."""
    word = re.split(r"[=:\s]", key, maxsplit=1)[0][:60]
    return f"`{word}`" if word == key else f"`{word}...`"


class _Composer:
    def __init__(self, events: Iterator[Any], file: str) -> None:
        self.events = events
        self.file = file
        self.anchors: dict[str, tuple[YamlNode, int, int]] = {}  # with its number of values, and its height
        self.values = 0
        self.reached = 0  # the greatest depth inside the value that is being composed

    def document(self) -> YamlNode:
        root = YamlNode(None, self.file, 1, "the file")
        for event in self.events:
            if isinstance(event, yaml.NodeEvent):
                node = self._node(event, root.name, 0)
                if node.value is not None and root.value is not None:
                    raise node.error("a second document starts here. Keep one in a file.")
                root = root if node.value is None else node
        return root

    def _node(self, event: Any, name: str, depth: int) -> YamlNode:
        node = YamlNode(None, self.file, event.start_mark.line + 1, name)
        if isinstance(event, yaml.AliasEvent):
            if event.anchor not in self.anchors:
                raise node.error(
                    "this alias has no finished anchor above it. Put quotes around a value that starts with *."
                )
            anchored, values, height = self.anchors[event.anchor]
            self._count(node, values, depth + height)
            return replace(node, value=anchored.value)
        if event.tag and not re.fullmatch(r"tag:yaml.org,2002:(str|int|float|bool|seq|map)", event.tag):
            raise node.error("YAML tags are not read. Put quotes around a value that starts with !.")
        before, outer, self.reached = self.values, self.reached, depth
        self._count(node, 1, depth)
        if isinstance(event, yaml.SequenceStartEvent):
            node = replace(node, value=[self._node(e, f"an entry of {name}", depth + 1) for e in self._inside()])
        elif isinstance(event, yaml.MappingStartEvent):
            node = replace(node, value=self._mapping(depth + 1))
        elif event.style or event.tag or event.value not in _NULLS:
            node = replace(node, value=event.value)
        if event.anchor:
            self.anchors[event.anchor] = (node, self.values - before, self.reached - depth)
        self.reached = max(outer, self.reached)
        return node

    def _inside(self) -> Iterator[Any]:
        while not isinstance(event := next(self.events), yaml.CollectionEndEvent):
            yield event

    def _mapping(self, depth: int) -> dict[str, YamlNode]:
        found: dict[str, YamlNode] = {}
        for event in self._inside():
            key_node = self._node(event, "a key", depth)
            key = key_node.text()
            if key in found:
                raise key_node.error(f"{_shown(key)} is repeated from line {found[key].line}. Keep one.")
            found[key] = replace(self._node(next(self.events), _shown(key), depth), line=key_node.line)
        if "<<" in found:
            for merged in found.pop("<<").one_or_more():
                for key, node in merged.mapping().items():
                    found.setdefault(key, node)
        return found

    def _count(self, node: YamlNode, values: int, depth: int) -> None:
        self.values += values
        self.reached = max(self.reached, depth)
        if depth > DEEPEST:
            raise node.error(_TOO_DEEP)
        if self.values > MOST_VALUES:
            raise node.error(
                f"there are more than {MOST_VALUES:,} values, aliases included, which is the limit. Use fewer."
            )
