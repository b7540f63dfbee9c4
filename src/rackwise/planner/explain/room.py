"""How much room a refused plan lacks, and where."""

from collections import Counter

from rackwise.model import words
from rackwise.model.table import Ints
from rackwise.planner.problem import Problem

_NAMED = 6  # racks in a sentence


def lacking_by_rack(problem: Problem, lacking: Ints) -> str:
    """`2.0 GiB in rack a`, given the bytes that found no room on each broker."""
    racks, by_rack = problem.placement.rulebook.racks, Counter[str | None]()
    for b, amount in problem.by_id(lacking, lacking > 0).items():
        by_rack[None if problem.request.ignore_racks else racks[b]] += amount
    total = words.size(by_rack.total())
    if None in by_rack or not by_rack:
        return f"{total} in all"
    parts = [f"{words.size(amount)} in rack {rack}" for rack, amount in by_rack.most_common()]
    return parts[0] if len(parts) == 1 else f"{total} in all: {words.some(parts, _NAMED)}"
