"""The columns of a large simulated cluster, kept from one look to the next."""

from collections.abc import Sequence
from itertools import chain, compress, count
from operator import is_not
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rackwise.model.snapshot import Partition, Snapshot
from rackwise.model.table import NONE, Columns, given_columns, tabulated

_KEYS = {"topics", "topic", "number"}


class KeptColumns:
    def __init__(self) -> None:
        self._by_topic: Sequence[tuple[Partition, ...]] = ()
        self._whole: tuple[Partition, ...] = ()

    def tabulated(self, by_topic: Sequence[tuple[Partition, ...]]) -> tuple[Partition, ...]:
        """They are sorted. Only the rows that are not the very objects of the last look are worked out anew."""
        columns, changed = given_columns(self._whole), _changed(self._by_topic, by_topic)
        if columns is None or changed is None:
            partitions = list(chain.from_iterable(by_topic))
            self._whole = tabulated(partitions, _columns(partitions))
        elif changed:
            columns = _patched(columns, list(changed), _columns(list(changed.values())))
            self._whole = tabulated(chain.from_iterable(by_topic), columns)
        self._by_topic = by_topic
        return self._whole


def _changed(
    before: Sequence[tuple[Partition, ...]], after: Sequence[tuple[Partition, ...]]
) -> dict[int, Partition] | None:
    """By row. None if the rows are not of the same partitions."""
    if list(map(len, before)) != list(map(len, after)):
        return None
    found, first = {}, 0
    for old, new in zip(before, after, strict=True):
        for n in () if old is new else compress(count(), map(is_not, old, new)):
            if old[n].partition != new[n].partition or old[n].topic != new[n].topic:
                return None
            found[first + n] = new[n]
        first += len(new)
    return found


def _columns(partitions: list[Partition]) -> Columns:
    table = Snapshot(partitions=tuple(partitions)).table
    return Columns(*(getattr(table, name) for name in Columns._fields))


def _patched(whole: Columns, rows: list[int], part: Columns) -> Columns:
    """The columns that have slots end up as wide as the longest list of replicas, as a table's are."""
    unchanged = whole.replica_ids != NONE
    unchanged[rows] = False
    width = max(sum(bool(slot.any()) for slot in unchanged.T), part.replica_ids.shape[1])
    changed: dict[str, Any] = {}
    for name in set(Columns._fields) - _KEYS:
        changed[name] = _copy(getattr(whole, name), width)
        changed[name][rows] = _copy(getattr(part, name), width)
    return whole._replace(**changed)


def _copy(column: NDArray[Any], width: int) -> NDArray[Any]:
    if column.ndim == 1 or column.shape[1] == width:
        return column.copy()
    empty = False if column.dtype == np.bool_ else NONE
    return np.pad(column[:, :width], ((0, 0), (0, max(0, width - column.shape[1]))), constant_values=empty)
