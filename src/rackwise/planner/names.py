"""Rows of the table, as a sentence names them."""

from rackwise.model import words
from rackwise.model.table import Ints, Table


def some_partitions(table: Table, rows: Ints) -> str:
    """`a-1, a-2, a-4 and 9 more`. Only those that are shown are looked up."""
    return words.some([table.row(row).id for row in rows[:3].tolist()], total=len(rows))
