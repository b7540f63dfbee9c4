"""The geometry of the page's charts. Their size is bounded by the number of brokers, not of partitions."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from math import ceil
from typing import NamedTuple

import numpy as np

from rackwise.model import words
from rackwise.model.plan import Plan
from rackwise.model.snapshot import Snapshot
from rackwise.model.table import NONE, Ints

ROWS_IN_A_CARD = 34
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


class Card(NamedTuple):
    title: str
    bars: Sequence[Bar]


class Grid(NamedTuple):
    rows: Sequence[str]
    columns: Sequence[str]
    cells: Sequence[tuple[int, int, int, str]]  # row, column, level from 1, text
    scale: Sequence[str]  # the most that each level stands for
    binned: bool  # whether several brokers share a row or a column


def cards(
    racks: Mapping[int, str | None],
    down: frozenset[int],
    before: Mapping[int, float],
    after: Mapping[int, float],
    bands: Mapping[int, tuple[float, float]],
    show: Callable[[float], str],
    full: float = 0,
) -> list[Card]:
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
    found = []
    for title, bars in by_rack.items():
        size = ceil(len(bars) / ceil(len(bars) / ROWS_IN_A_CARD))
        for start in range(0, len(bars), size):
            found.append(Card(f"{title}, continued" if start else title, bars[start : start + size]))
    return found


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
        (row, column, int(np.searchsorted(steps, values[row, column])) + 1, show(int(values[row, column])))
        for row, column in np.argwhere(values > 0).tolist()
    ]
    return Grid(rows, columns, cells, list(map(show, steps)), any(len(members) > 1 for members in bins))
