"""Chains of swaps that may serve a stray, thousands at once, by seeded draws.

One swap seldom helps alone, as it takes two brokers out of their bands. So a walk goes on until the broker that the
stray left, the hole, is filled again. Each link is like the stray in topic or in size, so that loads hardly change.

Promise: every swap of a chain that is offered is legal, and is in a row of its own.

Cost: a sort of a sample of the slots, and a few passes over the walks for each step.
"""

from collections.abc import Callable
from enum import Enum, auto
from itertools import count

import numpy as np

from rackwise.model.table import NONE, Bools, Floats, Ints, any_in_row
from rackwise.planner.replica_sets import columns_of, not_in
from rackwise.planner.search.sampling import scramble
from rackwise.planner.search.serving.strays import Strays

LONGEST = 6  # swaps in a chain
_SAMPLE = 16_384  # slots of each kind that a walk can come to
_FEW = 0.02  # of the walks: when no more are left, another step is not worth its overhead
_DETOUR = 0.1  # the chance that a step heads for any rack, served or not

Offer = Callable[[Ints, Ints], Bools]  # takes the slots and takers of chains, and says which will do


class Alike(Enum):
    TOPIC = auto()  # and then size
    SIZE = auto()
    ANY = auto()


class Walks:
    def __init__(self, strays: Strays, stretch: range, alike: Alike, turn: int, offer: Offer) -> None:
        """They keep to this stretch of the slots. `turn` seeds their draws."""
        self._strays, self._stretch, self._alike, self._offer = strays, stretch, alike, offer
        self._problem, self._rack, self._salts = strays.problem, strays.problem.rack, count(turn << 10)
        self._available = np.flatnonzero(strays.problem.available)

    def pass_on(self, starts: Ints, may_go_home: bool) -> None:
        """The copy goes to a rack that serves it, and its new broker passes on a copy of its own, or has room for it.

        A copy that goes home instead is made up for by a new one, from that home or from the hole's rack.
        """
        strays, rack = self._strays, self._rack
        stray_slots = self._sample(strays.is_stray, _SAMPLE)
        relays = self._shelf(np.append(stray_slots, self._sample(strays.is_copy, len(stray_slots) // 4 + 8)), rack)
        brokers = _Shelf(self._available, rack[self._available], self._draw(len(self._available)))
        kept = self._kept() if may_go_home else starts[:0]
        kept_on_broker, kept_in_rack = self._shelf(kept, np.arange(len(rack))), self._shelf(kept, rack)
        slots, takers = starts[:, None], np.zeros((len(starts), 0), np.int64)
        while len(slots) > _FEW * len(starts):
            slots, takers = self._unless_ended(slots, takers, strays.holders(slots[:, 0]))
            towards = self._next_rack(slots[:, -1])
            if slots.shape[1] < LONGEST // 2:
                self._unless_ended(slots, takers, brokers.any(towards, self._draw(len(slots))))
            if slots.shape[1] == LONGEST:
                return
            last, hole, offsets = slots[:, -1], strays.holders(slots[:, 0]), self._offsets(len(slots))
            like = self._likeness(slots[:, 0], strays.sizes(slots[:, 0]))
            following = relays.near(towards, like, offsets)
            taker = strays.holders(following)
            if may_go_home:
                back = np.flatnonzero(strays.is_copy[last] & (self._draw(len(last)) < 0.7))
                taker[back] = home = self._left_home(last[back])
                following[back] = np.where(
                    self._draw(len(back)) < 0.7,
                    kept_on_broker.near(home, like[back], offsets[back]),
                    kept_in_rack.near(rack[hole[back]], like[back], offsets[back]),
                )
            slots, takers = self._extended(slots, takers, taker, following)

    def replace(self, starts: Ints) -> None:
        """The copy goes home, and the hole is sent a partition of like size from its own rack.

        If the sizes differ too much, another copy on the hole is replaced too, by one that makes up the difference.
        """
        strays, rack = self._strays, self._rack
        kept = self._shelf(self._kept(), rack)
        copies = self._shelf(self._sample(strays.is_copy, len(starts)), np.arange(len(rack)))
        slots, takers = starts[:, None], np.zeros((len(starts), 0), np.int64)
        while len(slots) > _FEW * len(starts):
            owed = strays.sizes(slots[:, ::2]).sum(axis=1) - strays.sizes(slots[:, 1::2]).sum(axis=1)
            like, hole = self._likeness(slots[:, -1], np.maximum(owed, 0)), strays.holders(slots[:, 0])
            following = kept.near(rack[hole], like, self._offsets(len(slots)))
            slots, takers = self._extended(slots, takers, self._left_home(slots[:, -1]), following)
            slots, takers = self._unless_ended(slots, takers, strays.holders(slots[:, 0]))
            if slots.shape[1] == LONGEST:
                return
            hole = strays.holders(slots[:, 0])
            slots, takers = self._extended(slots, takers, hole, copies.any(hole, self._draw(len(slots))))

    def _unless_ended(self, slots: Ints, takers: Ints, last: Ints) -> tuple[Ints, Ints]:
        """Offer the chains that end with these takers, and return the walks whose chain will not do."""
        legal = np.flatnonzero(self._strays.is_legal(slots[:, -1], last))
        ended = legal[self._offer(slots[legal], np.column_stack([takers, last])[legal])]
        return np.delete(slots, ended, axis=0), np.delete(takers, ended, axis=0)

    def _extended(self, slots: Ints, takers: Ints, taker: Ints, following: Ints) -> tuple[Ints, Ints]:
        """The walks that can give their last slot to this taker, and go on to the following slot."""
        rows = self._strays.rows
        on = self._strays.is_legal(slots[:, -1], taker) & (following != NONE)
        on &= ~any_in_row(rows(slots) == rows(following)[:, None])
        return np.column_stack([slots, following])[on], np.column_stack([takers, taker])[on]

    def _next_rack(self, slots: Ints) -> Ints:
        """Mostly a rack that serves the row, and most often one in which it has no other replica."""
        rows, holders = self._strays.rows(slots), self._strays.holders(slots)
        sources = self._strays.sources[rows]
        score = self._draw(sources.size).reshape(sources.shape) - 4.0 * (sources == NONE)
        for member in columns_of(self._strays.sets, rows):
            score -= 0.7 * (
                sources == np.where((member == holders) | (member == NONE), NONE, self._rack[member])[:, None]
            )
        anywhere = self._rack[self._available[(self._draw(len(slots)) * len(self._available)).astype(np.int64)]]
        return np.where(self._draw(len(slots)) < _DETOUR, anywhere, _best(sources, score))

    def _left_home(self, slots: Ints) -> Ints:
        """A broker that has left each row, or NONE."""
        rows = self._strays.rows(slots)
        origin = self._problem.origin[rows]
        left = np.where(not_in(origin, self._strays.sets[rows]), origin, NONE)
        return _best(left, self._draw(left.size).reshape(left.shape) + (left != NONE))

    def _sample(self, marked: Bools, most: int) -> Ints:
        """The marked slots, or so many drawn from them."""
        slots = self._stretch.start + np.flatnonzero(marked[self._stretch.start : self._stretch.stop])
        return slots if len(slots) <= most else slots[(self._draw(most) * len(slots)).astype(np.int64)]

    def _kept(self) -> Ints:
        """Some of the slots whose replica stays where it is, and need not."""
        strays, stretch = self._strays, self._stretch
        if len(stretch) <= _SAMPLE:
            slots = np.arange(stretch.start, stretch.stop)
        else:
            slots = stretch.start + (self._draw(_SAMPLE) * len(stretch)).astype(np.int64)
        return slots.compress(
            ~strays.is_copy[slots] & (strays.holders(slots) != NONE) & self._problem.movable[strays.rows(slots)]
        )

    def _shelf(self, slots: Ints, group_of_broker: Ints) -> "_Shelf":
        groups = group_of_broker[self._strays.holders(slots)]
        return _Shelf(slots, groups, self._likeness(slots, self._strays.sizes(slots)))

    def _likeness(self, slots: Ints, sizes: Ints) -> Floats:
        """A number from 0 to 1 that is close for those that are alike. Equal ones come in a mixed order."""
        chance, table = self._draw(len(slots)), self._problem.table
        if self._alike is Alike.ANY:
            return chance
        fraction, exponent = np.frexp(sizes + 1 + chance)  # rises like a logarithm, and is the same on every machine
        by_size = (exponent + fraction) / 128
        if self._alike is Alike.SIZE:
            return np.asarray(by_size)
        return np.asarray((table.topic[self._strays.rows(slots)] + by_size) / len(table.topics))

    def _offsets(self, n: int) -> Ints:
        """How many places to look from the nearest: mostly one or two, and now and then a dozen."""
        draw = 2 * self._draw(n) - 1
        cube = draw * draw * draw
        return np.asarray(np.floor(draw + 12 * cube * cube * cube).astype(np.int64))

    def _draw(self, n: int) -> Floats:
        return scramble(np.arange(n) + (next(self._salts) << 32), 0)


def _best(choices: Ints, score: Floats) -> Ints:
    return np.asarray(choices[np.arange(len(choices)), score.argmax(axis=1)])


class _Shelf:
    """Items in groups, each sorted by a key from 0 to 1. An empty group answers NONE."""

    def __init__(self, items: Ints, groups: Ints, keys: Floats) -> None:
        order = np.argsort(groups + keys, kind="stable")
        self._items, self._keys = np.append(items[order], NONE), (groups + keys)[order]
        self._starts = np.searchsorted(groups[order], np.arange(NONE, groups.max(initial=0) + 3))

    def near(self, groups: Ints, keys: Floats, offsets: Ints) -> Ints:
        """An item of each of these groups, so many places from that key."""
        first, length = self._span(groups)
        place = (np.searchsorted(self._keys, groups + keys) + offsets - first) % np.maximum(length, 1)
        return self._items[np.where(length > 0, first + place, NONE)]

    def any(self, groups: Ints, draws: Floats) -> Ints:
        first, length = self._span(groups)
        return self._items[np.where(length > 0, first + (draws * length).astype(np.int64), NONE)]

    def _span(self, groups: Ints) -> tuple[Ints, Ints]:
        known = np.minimum(groups - NONE, len(self._starts) - 2)
        return self._starts[known], self._starts[known + 1] - self._starts[known]
