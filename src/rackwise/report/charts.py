"""The geometry of the page's charts. Their size is bounded by the number of brokers, not of partitions."""

from bisect import bisect_left
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from math import ceil
from typing import NamedTuple

import numpy as np

from rackwise.model import words
from rackwise.model.plan import Plan
from rackwise.model.snapshot import Snapshot
from rackwise.model.table import NONE, Ints

MOST_TOPICS, MOST_COLUMNS, LEVELS = 40, 60, 4


class Bar(NamedTuple):
    """One broker's bar. Lengths are fractions of the chart's width."""

    broker: int
    down: bool
    before: float
    after: float
    band: tuple[float, float] | None
    text: str
    outside: bool


class Chart(NamedTuple):
    """One measure, with a bar for each broker."""

    title: str
    key: str
    racks: Mapping[str, Sequence[Bar]]  # by a title for each

    @property
    def bars(self) -> list[Bar]:
        return [bar for bars in self.racks.values() for bar in bars]


class Cell(NamedTuple):
    level: int  # of its shade, from 1; 0 if it is empty
    text: str


class Grid(NamedTuple):
    columns: Sequence[str]
    rows: Sequence[tuple[str, Sequence[Cell]]]
    scale: Sequence[str]  # the most that each level stands for
    binned: bool  # whether several brokers share a row or a column


def bars_by_rack(
    racks: Mapping[int, str | None],
    down: frozenset[int],
    before: Mapping[int, float],
    after: Mapping[int, float],
    bands: Mapping[int, tuple[float, float]],
    show: Callable[[float], str],
    full: float = 0,
) -> dict[str, list[Bar]]:
    full = max(full, *before.values(), *after.values(), *(high for _, high in bands.values()), 1e-9)
    by_rack: dict[str, list[Bar]] = {}
    for b in sorted(after, key=lambda b: (racks[b] or "", b)):
        low, high = bands.get(b, (0, float("inf")))
        old, new = show(before.get(b, 0)), show(after[b])
        bar = Bar(
            b,
            b in down,
            before.get(b, 0) / full,
            after[b] / full,
            (low / full, high / full) if b in bands else None,
            new if old == new else f"{old} → {new}",
            not low <= after[b] <= high,
        )
        by_rack.setdefault(f"Rack {racks[b]}" if racks[b] else "No rack", []).append(bar)
    return by_rack


def topics_by_broker(snapshot: Snapshot, racks: Mapping[int, str | None]) -> Grid:
    """Replicas by broker, for the topics with the most partitions.

    Where several brokers share a column, a cell shows the highest of their counts, so that a hot spot stays visible.
    """
    table = snapshot.table
    widest = np.sort(np.argsort(-np.bincount(table.topic), kind="stable")[:MOST_TOPICS])
    rows, slots = np.nonzero(np.isin(table.topic, widest)[:, None] & (table.target != NONE))
    counts = np.zeros((len(widest), len(table.brokers)), np.int64)
    np.add.at(counts, (np.searchsorted(widest, table.topic[rows]), table.target[rows, slots]), 1)
    bins = _bins(list(table.broker_index), racks, MOST_COLUMNS)
    values = np.array([counts[:, [table.broker_index[b] for b in members]].max(axis=1) for members in bins]).T
    return _grid([table.topics[n] for n in widest], list(map(_label, bins)), values, "{:,}".format, bins)


def flows(plan: Plan, snapshot: Snapshot, racks: Mapping[int, str | None]) -> Grid | None:
    """From the leader of each partition to its new replicas: bytes, or moves where sizes are unknown."""
    table, sent = snapshot.table, Counter[tuple[int, int]]()
    sized = bool((table.size != NONE).any())
    for change in plan.partitions:
        partition = snapshot.partition[change.id]
        source = partition.leader if isinstance(partition.leader, int) else partition.replicas[0]
        for b in set(change.replicas) - set(partition.target):
            sent[source, b] += (partition.size or 0) if sized else 1
    if not any(sent.values()):
        return None
    senders, receivers = (_bins(sorted({pair[side] for pair in sent}), racks, MOST_COLUMNS // 2) for side in (0, 1))
    values = np.array([[sum(sent[u, v] for u in row for v in column) for column in receivers] for row in senders])
    show = words.size if sized else lambda n: words.count(n, "move")
    return _grid(list(map(_label, senders)), list(map(_label, receivers)), values, show, [*senders, *receivers])


def _bins(brokers: list[int], racks: Mapping[int, str | None], most: int) -> list[list[int]]:
    ordered = sorted(brokers, key=lambda b: (racks.get(b) or "", b))
    size = max(1, ceil(len(ordered) / most))
    return [ordered[n : n + size] for n in range(0, len(ordered), size)]


def _label(brokers: Sequence[int]) -> str:
    return f"{brokers[0]} +{len(brokers) - 1}" if len(brokers) > 1 else str(brokers[0])


def _grid(rows: list[str], columns: list[str], values: Ints, show: Callable[[int], str], bins: list[list[int]]) -> Grid:
    top = int(values.max(initial=1))
    steps = sorted({ceil(top * level / LEVELS) for level in range(1, LEVELS + 1)})
    cells = [
        [Cell(bisect_left(steps, value) + 1, show(value)) if value else Cell(0, "") for value in row]
        for row in values.tolist()
    ]
    binned = any(len(members) > 1 for members in bins)
    return Grid(columns, list(zip(rows, cells, strict=True)), list(map(show, steps)), binned)
