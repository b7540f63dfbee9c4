"""Which replicas a new one could copy from under `apply --copy-in-rack`, which makes such a replica the leader."""

import numpy as np

from rackwise.model.table import NONE, Bools, Ints, any_in_row
from rackwise.planner.log_dirs.layout import flagged
from rackwise.planner.problem import Problem
from rackwise.planner.replica_sets import columns_of


def copy_sources(problem: Problem, rows: Ints) -> Bools:
    """For each slot of these rows of the table: it leads now, or it is in sync and may be made to.

    It may not if its broker is demoted, or the policy has others lead. Nor may any in a list that names a cordoned
    broker, since Kafka refuses to reorder that.
    """
    table, snapshot, replicas = problem.table, problem.snapshot, problem.table.replicas[rows]
    sources = table.in_sync[rows] & ~flagged(problem.demoted, replicas)
    if cordoned := [broker.id for broker in snapshot.brokers if broker.cordoned]:
        sources &= ~any_in_row(flagged(problem.among(cordoned), replicas))[:, None]
    if problem.placement.rulebook.demands:
        # Shapes cannot answer this: they leave out the brokers that are being emptied.
        kinds = problem.placement.kinds.of_topic[table.topic[rows]]
        for first in np.unique(kinds, return_index=True)[1].tolist():
            alike = np.flatnonzero(kinds == kinds[first])
            for demand, covered in problem.placement.duties(table.row(rows[first]).topic):
                if covered and demand.leaders is not None:
                    sources[alike] &= flagged(problem.among(demand.leaders), replicas[alike])
    return np.asarray(sources | (table.live[rows] & (replicas == table.leader[rows, None])))


def source_racks(problem: Problem, rows: Ints) -> Ints:
    """The racks of those replicas, filled up with NONE. A replica whose ISR is unknown is hoped to be in sync."""
    table = problem.table
    sources = copy_sources(problem, rows)
    if not table.isr_known.all():
        sources |= table.live[rows] & ~table.isr_known[rows, None]
    return np.where(sources, problem.rack.astype(np.int32)[table.replicas[rows]], NONE)


def is_served(sources: Ints, rows: Ints, racks: Ints) -> Bools:
    """Whether a copy in that rack would have a source there, given `source_racks`. The arguments broadcast."""
    first, *rest = columns_of(sources, rows)
    found = first == racks
    for column in rest:
        found |= column == racks
    return np.asarray(found)
