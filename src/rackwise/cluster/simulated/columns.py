"""The columns of a large simulated cluster, kept from one look to the next."""

from operator import is_not
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rackwise.model.snapshot import Partition, Snapshot
from rackwise.model.table import NONE, Columns, given_columns, tabulated

_KEYS = {"topics", "topic", "number"}


def retabulated(partitions: list[Partition], earlier: tuple[Partition, ...]) -> tuple[Partition, ...]:
    """Both are sorted. Only the rows that are not the very objects of the earlier look are worked out anew."""
    columns = given_columns(earlier)
    if columns is not None and len(partitions) == len(earlier):
        rows = np.flatnonzero(np.fromiter(map(is_not, partitions, earlier), np.bool_, len(earlier))).tolist()
        if not rows:
            return earlier
        if all(
            partitions[n].topic == earlier[n].topic and partitions[n].partition == earlier[n].partition for n in rows
        ):
            return tabulated(partitions, _patched(columns, rows, _columns([partitions[n] for n in rows])))
    return tabulated(partitions, _columns(partitions))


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
