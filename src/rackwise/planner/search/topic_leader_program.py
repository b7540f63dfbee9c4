"""Leaders that are even by topic and in total, as a linear program with a variable for each candidate.

Promise: the answer is exact. It has the least sum of squared distances outside one kind of band, then outside the
other, and then the fewest leaders changed.

Method: leaders flow from partitions through topics' cells to brokers, so the simplex method ends at whole numbers. A
squared distance is a run of steps with rising costs. After each aim, every variable with a reduced cost is fixed, which
leaves exactly the answers that are best for it.

Cost: three solves, each growing faster than the number of candidates, which is therefore limited.
"""

from typing import NamedTuple

import numpy as np

from rackwise.model.table import NONE, Ints, any_in_row
from rackwise.planner.measures import Bands
from rackwise.planner.search.sampling import rank_in_group
from rackwise.planner.topic_leaders import TopicLeaders, step_cost

MOST_CANDIDATES = 9_000


class _Steps(NamedTuple):
    """Runs of steps that cost the same, each a variable."""

    owner: Ints  # a cell, or a broker
    cost: Ints
    length: Ints


def solve_leader_program(
    topics: TopicLeaders, totals: Bands, candidates: Ints, home: Ints, firsts: Ints, topics_first: bool
) -> Ints | None:
    """The leader of each row, or None if the program is too large. A row with no candidate has that of `firsts`."""
    row, column = np.nonzero(candidates != NONE)
    if len(row) > MOST_CANDIDATES:
        return None
    import highspy  # here, since few plans need it and it is slow to load

    cell, broker = topics.cells[row, column], candidates[row, column]
    led = np.bincount(firsts[~any_in_row(candidates != NONE)], minlength=len(totals.low))
    by_topic, by_total = (
        _steps(cell, topics.fixed, topics.low, topics.high),
        _steps(broker, led, totals.low, totals.high),
    )
    # Each partition has one leader, and each cell and each broker has as many leaders as steps.
    partition = np.unique(row, return_inverse=True)[1]
    cells_from = int(partition.max()) + 1
    brokers_from = cells_from + len(topics.fixed)
    steps = np.concatenate([cells_from + by_topic.owner, brokers_from + by_total.owner])
    most = np.concatenate([np.ones(len(row)), by_topic.length, by_total.length]).astype(np.float64)
    program = highspy.HighsLp()
    program.num_col_, program.num_row_ = len(most), brokers_from + len(led)
    program.col_cost_, program.col_lower_, program.col_upper_ = np.zeros(len(most)), np.zeros(len(most)), most
    program.row_lower_ = program.row_upper_ = (np.arange(program.num_row_) < cells_from).astype(np.float64)
    program.a_matrix_.start_ = np.append(np.arange(len(row)) * 3, 3 * len(row) + np.arange(len(steps) + 1))
    program.a_matrix_.index_ = np.append(np.column_stack([partition, cells_from + cell, brokers_from + broker]), steps)
    program.a_matrix_.value_ = np.append(np.ones(3 * len(row)), -np.ones(len(steps)))
    solver = highspy.Highs()  # type: ignore[no-untyped-call]
    for option, value in (("output_flag", False), ("threads", 1), ("solver", "simplex")):
        solver.setOptionValue(option, value)
    solver.passModel(program)

    costs = np.concatenate([broker != home[row], by_topic.cost, by_total.cost]).astype(np.float64)
    aim_of = np.repeat([2, 0, 1] if topics_first else [2, 1, 0], [len(row), len(by_topic.cost), len(by_total.cost)])
    everything = np.arange(len(most), dtype=np.int32)
    for aim in range(3):
        solver.changeColsCost(len(most), everything, costs * (aim_of == aim))
        solver.run()
        if solver.getModelStatus() != highspy.HighsModelStatus.kOptimal:
            return None
        answer = solver.getSolution()
        values, settled = np.round(answer.col_value), everything[np.abs(answer.col_dual) > 0.5]
        solver.changeColsBounds(len(settled), settled, values[settled], values[settled])
    leaders, chosen = firsts.copy(), values[: len(row)] > 0.5
    leaders[row[chosen]] = broker[chosen]
    return leaders


def _steps(owners: Ints, load: Ints, low: Ints, high: Ints) -> _Steps:
    """A step for each candidate of each owner, starting from its fixed load."""
    owners = np.sort(owners)
    cost = step_cost(load[owners] + rank_in_group(owners), low[owners], high[owners])
    starts = np.flatnonzero((np.diff(owners, prepend=NONE) != 0) | (np.diff(cost, prepend=0) != 0))
    return _Steps(owners[starts], cost[starts], np.diff(starts, append=len(owners)))
