"""The seeds of property tests and histories. `make quick` runs only the first of each, or the first few."""

import os

import pytest

QUICK_HISTORIES = 6


def seeds(count):
    """So many cases, of which the first is quick."""
    return [pytest.param(seed, marks=[pytest.mark.slow] * bool(seed)) for seed in range(count)]


def batches(size, every=None):
    """Ranges of so many seeds, for 1,000 histories or as many as HISTORIES says. `every` leaves gaps between them."""
    later = (range(first, first + size) for first in range(0, int(os.environ.get("HISTORIES", 1000)), every or size))
    slow = [range(max(each.start, QUICK_HISTORIES), each.stop) for each in later]
    return [
        pytest.param(range(QUICK_HISTORIES), id="0"),
        *(pytest.param(each, id=str(each.start), marks=pytest.mark.slow) for each in slow),
    ]
