"""The topic goal as a linear program, with a variable for each partition and allowed broker.

Promise: an answer has the fewest moves. There is none if the program is too large, or its optimum is fractional.

Method: where quotas nest, the program is a flow, so the simplex method ends at whole numbers. Where they cross it may
not.

Cost: it grows faster than the number of variables, which is therefore limited.
"""

from typing import NamedTuple

import numpy as np

from rackwise.model.table import NONE, Bools, Ints
from rackwise.planner.replica_sets import in_order_of
from rackwise.planner.topic_bands import TopicBands

MOST_VARIABLES = 60_000
_MOST_IF_CROSSING = 15_000  # such a program takes far longer, and a large one is seldom whole


class Optimum(NamedTuple):
    sets: Ints
    moves: int


def solve_topic_program(bands: TopicBands, avoided: Bools | None = None) -> Optimum | None:
    """Among the plans with the fewest moves, this has the fewest in the rows that are `avoided`."""
    problem, rules = bands.problem, bands.problem.rules
    rows = np.flatnonzero(problem.movable)
    variables = rules.allowed.sum(axis=1)[problem.shape]
    if variables[rows].sum() > MOST_VARIABLES or variables[problem.crossing].sum() > _MOST_IF_CROSSING:
        return None
    import highspy  # here, since few plans need it and it is slow to load

    which, broker = np.nonzero(rules.allowed[problem.shape[rows]])
    row, brokers = rows[which], len(problem.index)
    shape, factors = problem.shape[row], np.array([shape.factor for shape in problem.shapes])
    topic, fixed = bands.topic[row], problem.fixed_replicas[broker]
    # Each variable is in one constraint of each family: its partition's factor, its topic's band on the broker, the
    # broker's total, and a quota of each layer. A family gives, for each variable, that constraint's key and limits.
    families = [
        (row, factors[shape], factors[shape]),
        (topic * brokers + broker, bands.low[topic, broker], bands.high[topic, broker]),
        (broker, bands.totals.low[broker] - fixed, bands.totals.high[broker] - fixed),
    ]
    for layer in rules.layers:
        quota = layer[shape, broker]
        families.append((row * len(rules.least) + quota, rules.least[quota], np.minimum(rules.most[quota], brokers)))
    entries, lower, upper = [], np.zeros(0), np.zeros(0)
    for key, least, most in families:
        _, first, number = np.unique(key, return_index=True, return_inverse=True)
        entries.append(number + len(lower))
        lower, upper = np.append(lower, least[first]), np.append(upper, most[first])

    program = highspy.HighsLp()
    program.num_col_, program.num_row_ = len(row), len(lower)
    is_copy = (problem.origin[row] != broker[:, None]).all(axis=1)
    # The extra costs of all avoided copies add up to less than one move.
    extra = np.zeros(len(row)) if avoided is None else avoided[row] / (int(avoided.sum()) * problem.origin.shape[1] + 1)
    program.col_cost_ = is_copy * (1 + extra)
    program.col_lower_, program.col_upper_ = np.zeros(len(row)), np.ones(len(row))
    program.row_lower_, program.row_upper_ = lower, upper
    program.a_matrix_.start_ = np.arange(len(row) + 1) * len(families)
    program.a_matrix_.index_ = np.column_stack(entries).ravel()
    program.a_matrix_.value_ = np.ones(len(row) * len(families))
    solver = highspy.Highs()  # type: ignore[no-untyped-call]
    for option, value in (("output_flag", False), ("threads", 1), ("solver", "simplex"), ("presolve", "off")):
        solver.setOptionValue(option, value)
    solver.passModel(program)
    solver.run()
    values = np.array(solver.getSolution().col_value)
    if solver.getModelStatus() != highspy.HighsModelStatus.kOptimal or np.abs(values - values.round()).max() > 1e-6:
        return None
    sets, chosen = problem.origin.copy(), np.full((len(rows), problem.origin.shape[1]), NONE, np.int32)
    chosen[np.arange(chosen.shape[1]) < factors[problem.shape[rows]][:, None]] = broker[values > 0.5]
    sets[rows] = in_order_of(problem.origin[rows], chosen)
    return Optimum(sets, int(is_copy[values > 0.5].sum()))
