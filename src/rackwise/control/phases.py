"""Phases that change only as a table allows."""

from collections.abc import Collection, Mapping
from enum import Enum
from typing import TypeVar

Phase = TypeVar("Phase", bound=Enum)


def entered(transitions: Mapping[Phase, Collection[Phase]], old: Phase, new: Phase) -> Phase:
    """Return `new`. A change that the table lacks is a bug, and ends the run before it acts on it."""
    if new is not old and new not in transitions[old]:
        raise AssertionError(f"{old!r} cannot be followed by {new!r}")
    return new
