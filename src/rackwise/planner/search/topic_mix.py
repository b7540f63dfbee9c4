"""The tie-break that gives each broker a fair mix of topics."""

import numpy as np

from rackwise.model.table import Floats, Ints
from rackwise.planner.problem import Problem
from rackwise.planner.search.assignment import Assignment
from rackwise.planner.search.sampling import rank_in_group, scramble


def topic_means(problem: Problem) -> Floats:
    """For each topic, its movable replicas for an allowed broker whose weight is 1."""
    allowed_weight = (problem.rules.allowed[:, :-1] * problem.weight).sum(axis=1)
    per_partition = np.append([shape.factor for shape in problem.shapes] / allowed_weight, 0)
    return np.asarray(np.bincount(problem.table.topic, per_partition[problem.shape]), np.float64)


class TopicMix:
    """Prefers the topics that the taker has least of, compared with their mean.

    It dislikes a swap that leaves the taker more of a topic than one above the mean, rounded up.
    """

    allows_any_return = True

    def __init__(self, assignment: Assignment, topic: Ints, mean: Floats, weight: Ints) -> None:
        """`topic` is for each row, and `mean` is each topic's replicas for a broker whose `weight` is 1."""
        self._assignment, self._topic, self._mean, self._weight = assignment, topic, mean, weight

    @classmethod
    def of(cls, problem: Problem, assignment: Assignment) -> "TopicMix":
        return cls(assignment, problem.table.topic, topic_means(problem), problem.weight)

    def choose(self, giver: int, taker: int, slots: Ints, wanted: int, strict: bool) -> Ints:
        assignment = self._assignment
        rows = assignment.rows(slots)
        topics = self._topic[rows]
        order = np.argsort(topics + scramble(rows, giver), kind="stable")
        slots, topics = slots[order], topics[order]
        takers_topics = self._topic[assignment.rows(assignment.slots[taker])]
        already = np.bincount(takers_topics, minlength=len(self._mean))[topics] + rank_in_group(topics)
        mean = self._mean[topics] * self._weight[taker]
        too_many = already >= np.ceil(mean - 1e-9) + 1
        fullness = (already + scramble(topics, giver + taker)) / mean
        order = np.argsort(fullness + too_many * 1e9, kind="stable")[:wanted]
        return slots[order[~too_many[order]] if strict else order]
