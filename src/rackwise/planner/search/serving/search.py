"""The rounds of the search for fewer strays.

Promise: sets stay legal, and the guard's limits are kept. Each change leaves fewer strays, no more bytes in them, and
no more moves. The search is not exact.

Method: a round walks chains from many strays, in one style, and makes those that gain and fit together. A style is
kept while it does well, and nearly as well as any, and passed over while another does far better. The search ends
when a turn of the styles has gained next to nothing.

Cost: a round takes a limited number of walks, and there is a limit to the rounds.
"""

from collections.abc import Callable
from functools import partial
from typing import Protocol

import numpy as np

from rackwise.model.table import Bools, Floats, Ints
from rackwise.planner.problem import Problem
from rackwise.planner.search.serving.allowances import Chains
from rackwise.planner.search.serving.strays import Strays
from rackwise.planner.search.serving.walks import Alike, Walks
from rackwise.planner.search.trades import first_to_name

_WALKS = 4096  # in a round, at most
_FEWEST_WALKS, _MOST_FROM_EACH = 1024, 64  # unless that would be more from each stray
_WELL = 0.1  # of the strays that a round starts from
_NEAR_BEST, _FAR_BEHIND = 0.6, 0.3  # of the best style's gain
_ENOUGH = 0.005  # of the copies, or of their bytes
_ROUNDS, _ALL_WALKS = 120, 200_000  # at most

Style = tuple[Callable[[Walks, Ints], None], Alike]


class Guard(Protocol):
    """What the plan must not lose."""

    substitutes: bool  # a copy may be undone, and another made

    def fitting_alone(self, chains: Chains) -> Ints:
        """The positions of the chains that could each be made."""

    def spend(self, chains: Chains) -> Chains:
        """Those that will be made together."""


def with_fewer_strays(problem: Problem, sets: Ints, guard: Guard) -> Ints | None:
    """Other sets, if any are found."""
    strays = Strays(problem, sets)
    search, styles = _Search(strays, guard), _styles(guard.substitutes)
    enough, at_first = _ENOUGH * _weight(strays, strays.is_copy), _weight(strays, strays.is_stray)
    before, left = np.full(2, np.inf), at_first
    rates = [1.0] * len(styles)  # how each did in its last round; one that is untried may do best
    while (before - left > enough).any():
        for n, style in enumerate(styles):
            if max(rates) >= _WELL and rates[n] < _FAR_BEHIND * max(rates):
                continue
            rates[n] = search.round(style)
            while rates[n] >= max(_WELL, _NEAR_BEST * max(rates)):
                rates[n] = search.round(style)
        before, left = left, _weight(strays, strays.is_stray)
    return strays.sets if left[0] < at_first[0] else None


def _styles(substitutes: bool) -> list[Style]:
    passing: list[Style] = [(partial(Walks.pass_on, may_go_home=False), alike) for alike in Alike]
    if not substitutes:
        return passing
    replacing: list[Style] = [(Walks.replace, alike) for alike in (Alike.TOPIC, Alike.SIZE)]
    return [*passing, *replacing, *((partial(Walks.pass_on, may_go_home=True), alike) for alike in Alike)]


def _weight(strays: Strays, marked: Bools) -> Floats:
    """How many slots are marked, and their bytes."""
    sizes = strays.sizes(np.flatnonzero(marked))
    return np.array([len(sizes), sizes.sum()], np.float64)


class _Search:
    def __init__(self, strays: Strays, guard: Guard) -> None:
        self._strays, self._guard = strays, guard
        self._found: list[Chains] = []
        self._rounds = self._walks = self._cursor = 0

    def round(self, style: Style) -> float:
        """Returns the part of the strays that it started from which are now served."""
        slots = np.flatnonzero(self._strays.is_stray)
        if not len(slots) or self._rounds == _ROUNDS or self._walks >= _ALL_WALKS:
            return 0
        self._rounds += 1
        (walk, alike), (starts, stretch) = style, self._next_stretch(slots)
        each = min(max(_FEWEST_WALKS // len(starts), 1), _MOST_FROM_EACH)
        self._walks += each * len(starts)
        walk(Walks(self._strays, stretch, alike, self._rounds, self._offer), np.tile(starts, each))
        return self._make() / len(starts)

    def _next_stretch(self, slots: Ints) -> tuple[Ints, range]:
        """Many strays are taken in order, a stretch of the slots at a time, so that those of one topic still meet."""
        first = min(int(np.searchsorted(slots, self._cursor)), max(len(slots) - _WALKS, 0))
        starts, rest = slots[first : first + _WALKS], slots[first + _WALKS :]
        self._cursor = int(rest[0]) if len(rest) else 0
        return starts, range(starts[0] if first else 0, self._cursor or len(self._strays.is_stray))

    def _offer(self, slots: Ints, takers: Ints) -> Bools:
        chains, will_do = self._strays.chains(slots, takers), np.zeros(len(slots), np.bool_)
        gains = (chains.served.sum(axis=1) > 0) & ((chains.served * self._strays.sizes(slots)).sum(axis=1) >= 0)
        if len(good := np.flatnonzero(gains & (chains.moves.sum(axis=1) <= 0))):
            good = good[self._guard.fitting_alone(chains.only(good))]
        if len(good):
            self._found.append(chains.only(good))
        will_do[good] = True
        return will_do

    def _make(self) -> int:
        """Chains that fill their hole go first, as they need no room, and of those the ones that serve most bytes."""
        if not self._found:
            return 0
        chains, self._found = Chains.joined(self._found), []
        swaps = chains.givers != chains.takers
        fills_hole = (swaps & (chains.takers == chains.givers[:, :1])).any(axis=1)
        worth = (chains.served * (self._strays.sizes(chains.slots) + 1)).sum(axis=1) / swaps.sum(axis=1)
        chains = chains.only(np.lexsort((-worth, ~fills_hole)))
        made = self._guard.spend(chains.only(_apart(chains.rows)))
        self._strays.make(made)
        return int(made.served.sum())


def _apart(rows: Ints) -> Ints:
    """The positions of some chains that have no row in common, favouring the earlier."""
    chosen, waiting = np.zeros(len(rows), np.bool_), np.arange(len(rows))
    for _ in range(3):
        chosen[waiting[first_to_name(rows[waiting])]] = True
        waiting = waiting[~np.isin(rows[waiting], rows[chosen]).any(axis=1)]
    return np.flatnonzero(chosen)
