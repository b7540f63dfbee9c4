"""Where every search starts: each partition at a legal set.

Promise: no legal set has fewer new replicas. Among those that have as few, the repair keeps the leader, then in-sync
replicas, then those earlier in the list.

Method: take the cheapest legal set, where each broker that stays earns a large discount, and a little more the more it
is worth keeping.

Cost: a few passes over the illegal partitions alone.
"""

import numpy as np

from rackwise.model.table import NONE, Bools, Ints, any_in_row
from rackwise.planner.problem import Problem
from rackwise.planner.replica_sets import in_order_of, not_in, per_broker
from rackwise.planner.search.legal_sets import cheapest_sets
from rackwise.planner.search.sampling import rank_in_group, scramble

_TRIES = 8  # other brokers of its rack that a new replica is offered to


def repaired_sets(problem: Problem) -> Ints:
    sets, rows = problem.origin.copy(), np.flatnonzero(problem.illegal)
    if not len(rows):
        return sets
    table, origin = problem.table, problem.origin[rows]
    width = origin.shape[1]
    in_sync = np.pad(table.in_sync[rows], ((0, 0), (0, width - table.in_sync.shape[1])))
    worth = 2 * width * (origin == table.leader[rows, None]) + width * in_sync + np.arange(width)[::-1]
    for_staying = 4 * width * width  # more than the worth of a whole set
    found, _ = cheapest_sets(problem, rows, np.zeros(len(problem.index), np.int64), -worth - for_staying)
    sets[rows] = in_order_of(origin, _dealt_round_racks(problem, rows, found))
    return sets


def slots_worth_keeping(problem: Problem, sets: Ints) -> Bools | None:
    """The slots that a falling factor should not drop, or None if no factor falls.

    They are the acting leader's, or the preferred leader's if that one is unknown or must go; and in a partition with a
    lagging replica, those of the in-sync ones.
    """
    table = problem.table
    rows = np.flatnonzero(problem.illegal)
    rows = rows[(sets[rows] != NONE).sum(axis=1) < table.present[rows].sum(axis=1)]
    if not len(rows):
        return None
    lagging = any_in_row(table.present[rows] & ~table.in_sync[rows])[:, None]
    acting = table.leader[rows, None]
    leader = np.where(any_in_row((sets[rows] == acting) & (acting != NONE))[:, None], acting, table.replicas[rows, :1])
    keep = table.in_sync[rows] & lagging | (table.replicas[rows] == leader)
    pinned = np.zeros(sets.shape, np.bool_)
    pinned[rows] = ~not_in(sets[rows], np.where(keep, table.replicas[rows], NONE))
    return pinned


def _dealt_round_racks(problem: Problem, repaired: Ints, sets: Ints) -> Ints:
    """The cheapest sets put all new replicas on the same few brokers. Deal them round each rack, emptiest first.

    Each column is dealt topic by topic, which spreads the topics, and in an order of its own, which varies the peers.
    """
    shape, origin, topic = problem.shape[repaired], problem.origin[repaired], problem.table.topic[repaired]
    load = per_broker(problem.origin, len(problem.index))
    group_of = 2 * problem.rack + problem.available  # a rack's available brokers are a group of their own
    by_group, group_size = np.lexsort((load, group_of)), np.bincount(group_of)
    group_start = np.cumsum(group_size) - group_size
    for column, is_copy in enumerate(not_in(sets, origin).T):
        rows = np.flatnonzero(is_copy)
        place_of_topic = np.argsort(scramble(np.arange(len(problem.table.topics)), column), kind="stable")
        run = group_of[sets[rows, column]] * len(place_of_topic) + place_of_topic[topic[rows]]
        rows = rows[np.argsort(run + scramble(rows, column), kind="stable")]
        group = group_of[sets[rows, column]]
        turn = rank_in_group(group) + column
        for attempt in range(_TRIES):
            old, taker = sets[rows, column], by_group[group_start[group] + (turn + attempt) % group_size[group]]
            legal = problem.rules.permit(shape[rows], list(sets[rows].T), old, taker) & (old != NONE)
            sets[rows[legal], column] = taker[legal]
            try_again = ~legal & (taker != old)
            rows, group, turn = rows[try_again], group[try_again], turn[try_again]
    return sets
