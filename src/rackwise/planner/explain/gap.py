"""Why a large plan is far over its lower bound."""

from collections.abc import Iterator

from rackwise.planner.measures import LEADERS, load_of
from rackwise.planner.solution import Solution

_FAR = 1.05  # times the bound
_FEWEST_MOVES = 500  # in a smaller plan, a few whole partitions can make such a gap


def gap_notes(solution: Solution) -> Iterator[str]:
    """A plan that a budget cut short says so elsewhere."""
    if solution.remainder or int(solution.changed.sum()) * solution.sets.shape[1] < _FEWEST_MOVES:
        return
    moves, copied = solution.costs
    in_bytes = solution.bytes_lower_bound
    if moves >= _FEWEST_MOVES and (
        moves > _FAR * solution.lower_bound if in_bytes is None else copied > _FAR * in_bytes
    ):
        yield f"This plan is more than {_FAR - 1:.0%} over its lower bound. {_reason(solution)}"


def _reason(solution: Solution) -> str:
    problem = solution.problem
    misses = (b.miss(load_of(problem, m, solution.sets)).any() for m, b in solution.bands.items() if m is not LEADERS)
    if solution.uneven_topics or any(misses):
        return "It does not reach its goal, and for such a plan the bound is weak: the best plan may be well above it."
    if solution.byte_prices:
        return "--smallest-first stops after a fixed effort, so a lighter plan may exist, or the bound may be too low."
    if solution.bytes_lower_bound is not None:
        return (
            "The bound lets a partition be split between brokers, and the search for whole partitions is not exact. "
            "A higher --tolerance usually copies less."
        )
    if solution.changed_for_disks:
        return (
            f"--max-disk {problem.request.max_disk:g}% rules out the shortest plan, and the bound does not count that."
        )
    if problem.crossing.any():
        return "The policy's labels cut across racks, so neither the search nor the bound is exact."
    return "The cluster is too large for the exact search, so a shorter plan may exist, or the bound may be too low."
