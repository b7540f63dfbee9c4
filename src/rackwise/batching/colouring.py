"""Split nodes into the fewest batches, given which of them may be down together.

Promise: the answer is always legal, and comes with a number of batches that no answer can beat. The two are equal
unless the budget of steps ran out.

Method: this is hypergraph colouring with a cap on each colour. Nodes fall into parts such that no batch can mix two
parts (in a cluster that keeps to its racks, the racks). Each part is solved alone, and the bounds add up. A part is
coloured greedily, and bounded by its size over the cap and by a clique. Only when those differ does a backtracking
search ask for one batch fewer, again and again; it places the node with the fewest choices next, and starts with the
clique pinned to batches. A search that fails proves the last answer.

Cost: at most `STEPS` steps. Sets of nodes are the bits of an int, so a step is a few operations for each batch. Steps
are counted, not timed, so the same question always has the same answer.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from rackwise.model.table import NONE, Bools, Ints

STEPS = 400_000


class Colouring(NamedTuple):
    batches: list[list[int]]
    lower_bound: int


class Groups(NamedTuple):
    """Rows of nodes, filled up with NONE, and for each row how many of its nodes may be down at once."""

    members: Ints
    limits: Ints


NO_GROUPS = Groups(np.empty((0, 1), np.int32), np.empty(0, np.int32))


def colour(apart: Bools, groups: Groups, cap: int, *, canaries: Sequence[int] = ()) -> Colouring:
    """Batch nodes 0 to n - 1. `apart[u, v]` keeps two from one batch; every limit in `groups` is at least 1.

    With `canaries`, the first batch is one of them alone: the earliest that costs no extra batch, if one is found.
    """
    order = np.argsort(-apart.sum(axis=1), kind="stable")  # low bits win ties, so give them to the hardest nodes
    rank = np.append(np.argsort(order), NONE)
    search = _Search(apart[np.ix_(order, order)], Groups(rank[groups.members], groups.limits), cap)
    parts = sorted(search.parts((1 << len(order)) - 1), key=int.bit_count)
    solved = {part: search.fewest(part) for part in parts}
    if canaries:
        batches, bound = search.with_canary(solved, rank[list(canaries)].tolist())
    else:
        batches, bound = _joined(list(solved.values()))
    return Colouring([sorted(order[list(_bits(batch))].tolist()) for batch in batches], bound)


class _Solved(NamedTuple):
    batches: list[int]  # each a set of nodes
    lower_bound: int


class _OpenBatch(NamedTuple):
    nodes: int
    shut_out: int  # the nodes that cannot join it


def _joined(solved: Sequence[_Solved]) -> _Solved:
    return _Solved([batch for part in solved for batch in part.batches], sum(part.lower_bound for part in solved))


def _bits(nodes: int) -> Iterator[int]:
    """The nodes of a set, lowest first."""
    while nodes:
        yield _lowest(nodes)
        nodes &= nodes - 1


def _lowest(nodes: int) -> int:
    return (nodes & -nodes).bit_length() - 1


def _as_bits(flags: Bools) -> int:
    return int.from_bytes(np.packbits(flags, bitorder="little").tobytes(), "little")


class _Search:
    def __init__(self, apart: Bools, groups: Groups, cap: int) -> None:
        self.cap, self.steps_left, self.groups = cap, STEPS, groups
        self.apart = [_as_bits(row) & ~(1 << node) for node, row in enumerate(apart)]
        flat = groups.members.ravel()
        by_node = np.argsort(flat.astype(np.int16 if len(apart) < 2**15 else np.int32), kind="stable")
        starts = np.searchsorted(flat[by_node], np.arange(len(apart) + 1))
        self.groups_of = np.split(by_node // groups.members.shape[1], starts)[1:-1]

    def parts(self, nodes: int) -> Iterator[int]:
        """The connected components of "may be down together"."""
        while nodes:
            part = frontier = nodes & -nodes
            while frontier:
                found = nodes & ~self.apart[_lowest(frontier)] & ~part
                part |= found
                frontier = frontier & (frontier - 1) | found
            yield part
            nodes &= ~part

    def fewest(self, nodes: int) -> _Solved:
        clique, bound = self._bound(nodes)
        best = self._fit(nodes, nodes.bit_count(), clique, greedy=True)
        assert best is not None, "there is a batch for every node"
        while len(best) > bound:
            if (better := self._fit(nodes, len(best) - 1, clique)) is None:
                return _Solved(best, len(best) if self.steps_left > 0 else bound)
            best = better
        return _Solved(best, bound)

    def with_canary(self, solved: dict[int, _Solved], canaries: Sequence[int]) -> _Solved:
        """A canary costs no batch if its part can do without it in one batch fewer. Otherwise it costs exactly one."""
        batches, bound = _joined(list(solved.values()))
        for canary in (1 << node for node in canaries):
            if canary in batches:
                return _Solved([canary, *(batch for batch in batches if batch != canary)], bound)
        for canary in (1 << node for node in canaries):
            if self.steps_left <= 0:
                break
            part = next(part for part in solved if part & canary)
            most, rest = len(solved[part].batches) - 1, part & ~canary
            if rest.bit_count() > most * self.cap:
                continue
            clique, least = self._bound(rest, enough=most + 1)
            if least <= most and (fitted := self._fit(rest, most, clique)) is not None:
                others = solved | {part: solved[part]._replace(batches=fitted)}
                return _joined([_Solved([canary], 0), *others.values()])
        canary = 1 << canaries[0]
        if self.steps_left > 0:  # every canary was tried, which proves the extra batch
            bound += 1
        return _Solved([canary, *(batch & ~canary for batch in batches)], bound)

    def _bound(self, nodes: int, enough: int | None = None) -> tuple[list[int], int]:
        """A large clique, grown greedily from each node in turn, and the bound that it and the cap give."""
        best: list[int] = []
        for start in _bits(nodes):
            clique, common = [start], nodes & self.apart[start]
            while common:
                clique.append(_lowest(common))
                common &= self.apart[clique[-1]]
            best = max(best, clique, key=len)
            self.steps_left -= len(clique) // 4
            if enough is not None and len(best) >= enough:
                break
        bound = max(len(best), -(-nodes.bit_count() // self.cap))
        if enough is None and len(self.groups.limits):
            sizes = self._flags(nodes)[self.groups.members].sum(axis=1)
            bound = max(bound, int((-(-sizes // self.groups.limits)).max()))
        return best, bound

    def _fit(self, nodes: int, most: int, clique: Sequence[int], greedy: bool = False) -> list[int] | None:
        """At most `most` batches; None if there are none, or if the steps ran out. `greedy` never has to go back."""
        pinned = tuple(_OpenBatch(1 << node, self._shut_out(0, 0, node)) for node in clique)
        stack = [iter([(nodes & ~sum(batch.nodes for batch in pinned), pinned)])]
        while stack and (greedy or self.steps_left > 0):
            if (state := next(stack[-1], None)) is None:
                stack.pop()
                continue
            left, batches = state
            if not left:
                return [batch.nodes for batch in batches]
            stack.append(self._placements(left, batches, most))
        return None

    def _placements(
        self, left: int, batches: tuple[_OpenBatch, ...], most: int
    ) -> Iterator[tuple[int, tuple[_OpenBatch, ...]]]:
        """Each way to place the node that is shut out of the most batches: the nodes then left, and the batches."""
        self.steps_left -= len(batches) + 1
        room = sum(min(self.cap - batch.bit_count(), (left & ~shut).bit_count()) for batch, shut in batches)
        if room + (most - len(batches)) * self.cap < left.bit_count():
            return
        node = _in_most_sets(left, [batch.shut_out for batch in batches])
        for n, (batch, shut) in enumerate([*batches, (0, 0)][:most]):  # empty batches are alike, so try only one
            if not shut >> node & 1:
                grown = _OpenBatch(batch | 1 << node, self._shut_out(batch, shut, node))
                yield left & ~(1 << node), (*batches[:n], grown, *batches[n + 1 :])

    def _shut_out(self, batch: int, shut: int, node: int) -> int:
        """Who cannot join a batch once `node` has."""
        if batch.bit_count() + 1 >= self.cap:
            return (1 << len(self.apart)) - 1
        shut |= self.apart[node]
        if len(rows := self.groups_of[node]):
            self.steps_left -= 10 + len(rows) // 30
            members = self.groups.members[rows]
            full = self._flags(batch | 1 << node)[members].sum(axis=1) >= self.groups.limits[rows]
            flags = np.zeros(len(self.apart) + 1, np.bool_)
            flags[members[full]] = True
            shut |= _as_bits(flags[:-1])
        return shut

    def _flags(self, nodes: int) -> Bools:
        """A flag for each node, and a last one that is off, for NONE to index."""
        packed = np.frombuffer(nodes.to_bytes(len(self.apart) // 8 + 1, "little"), np.uint8)
        return np.unpackbits(packed, bitorder="little").view(np.bool_)


def _in_most_sets(nodes: int, sets: Sequence[int]) -> int:
    """The node that is in the most sets. All nodes are counted at once, in binary, with an int for each digit."""
    digits = [0] * len(sets).bit_length()
    for carry in sets:
        place = 0
        while carry:
            digits[place], carry = digits[place] ^ carry, digits[place] & carry
            place += 1
    for digit in reversed(digits):
        nodes = nodes & digit or nodes
    return _lowest(nodes)
