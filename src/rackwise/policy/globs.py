"""Choosing topics by globs: `*`, `?` and `[a-z]`, case-sensitive, against the whole name."""

import re
from bisect import bisect_left
from collections.abc import Iterable, Sequence
from fnmatch import fnmatchcase, translate
from typing import NamedTuple

import numpy as np

from rackwise.model import words
from rackwise.model.errors import BadInput
from rackwise.model.table import Bools

_WILD = re.compile(r"[*?]|\[.*")


def matches(name: str, globs: Iterable[str]) -> bool:
    return any(fnmatchcase(name, glob) for glob in globs)


class Selection(NamedTuple):
    chosen: Bools  # for each name
    unmatched: tuple[str, ...]  # the globs that match no name, exclusions too


class Names:
    """Many names, ready for many globs. A glob is tried only on the names that hold its literal text."""

    def __init__(self, names: Sequence[str]) -> None:
        self._order = np.array(sorted(range(len(names)), key=names.__getitem__), np.int64)
        self._sorted = sorted(names)
        self._found: dict[str, Bools] = {}

    def matching(self, globs: Iterable[str]) -> Bools:
        """For each name: whether any of the globs matches it."""
        found = np.zeros(len(self._sorted), np.bool_)
        for glob in globs:
            if glob not in self._found:
                self._found[glob] = np.zeros_like(found)
                self._found[glob][self._order[self._search(glob)]] = True
            found |= self._found[glob]
        return found

    def _search(self, glob: str) -> slice | list[int]:
        literals = _WILD.split(glob)
        prefix, longest = literals[0], max(literals, key=len)
        first, end = bisect_left(self._sorted, prefix), bisect_left(self._sorted, prefix + "\U0010ffff")
        if glob == prefix + "*":
            return slice(first, end)
        match = re.compile(translate(glob)).match
        return [n for n, name in enumerate(self._sorted[first:end], first) if longest in name and match(name)]


def select(names: Sequence[str], topics: Sequence[str] = (), exclude: Sequence[str] = ()) -> Selection:
    """The names that match one of `topics` (all, if it is empty) and none of `exclude`."""
    index = Names(names)
    chosen = index.matching(topics or ["*"]) & ~index.matching(exclude)
    return Selection(chosen, tuple(glob for glob in (*topics, *exclude) if not index.matching([glob]).any()))


def require_matched(unmatched: Iterable[str], names: Sequence[str], hint: str = "") -> None:
    """For the globs of `--topics`. `hint` is said when no name is close."""
    for glob in unmatched:
        raise BadInput(f"--topics: {glob!r} matches no topic.{words.suggestion(glob, names) or hint}")
