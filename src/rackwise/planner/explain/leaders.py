"""What an operator should know about the brokers that lead in fact, who may not be the preferred leaders."""

from collections.abc import Iterator, Sequence

import numpy as np

from rackwise.model import words
from rackwise.model.proposal import BrokerOutcome
from rackwise.model.request import Goal
from rackwise.model.table import NONE, any_in_row
from rackwise.planner.names import some_partitions
from rackwise.planner.solution import Solution


def leader_notes(solution: Solution, brokers: Sequence[BrokerOutcome]) -> Iterator[str]:
    yield from _elections(solution)
    yield from _traffic_of_stand_ins(solution, brokers)
    yield from _still_led_by_demoted(solution)


def _elections(solution: Solution) -> Iterator[str]:
    table = solution.problem.table
    if len(rows := np.flatnonzero(solution.elected)):
        names = some_partitions(table, rows)
        acting = table.ids(np.unique(table.leader[rows]))
        verb, listed = "leads" if len(acting) == 1 else "lead", "it" if len(rows) == 1 else "them"
        yield (
            f"{words.named('Broker', acting)} now {verb} {words.count(len(rows), 'partition')} ({names}) in place of "
            f"the preferred leader. The plan lists {listed} unchanged, so that `apply` holds the election."
        )


def _traffic_of_stand_ins(solution: Solution, brokers: Sequence[BrokerOutcome]) -> Iterator[str]:
    """Traffic out is planned for the preferred leaders, and others may be leading."""
    problem, table = solution.problem, solution.problem.table
    if Goal.TRAFFIC not in problem.goals:
        return
    if down := [b.id for b in brokers if b.role == "down" and b.leaders.after < b.leaders.before]:
        yield f"This plan takes leaders from {words.named('broker', down)} for being down. Plan again after the outage."
    displaced = (table.leader != NONE) & (table.leader != problem.origin[:, 0]) & table.alive[problem.origin[:, 0]]
    if count := int(
        (displaced & ~table.moving & ~solution.elected & ~any_in_row(solution.sets != problem.origin)).sum()
    ):
        yield (
            f"Traffic out is shown for the preferred leaders, but others lead {words.count(count, 'partition')} now. "
            "`rackwise top` shows what they send until a preferred leader election."
        )


def _still_led_by_demoted(solution: Solution) -> Iterator[str]:
    """As the preferred leader, or in fact."""
    problem, table, preferred = solution.problem, solution.problem.table, solution.sets[:, 0]
    if not problem.demoted.any():
        return
    handed_over = solution.elected | any_in_row(solution.sets != problem.origin)
    leader = np.where(problem.demoted[preferred] | handed_over | (table.leader == NONE), preferred, table.leader)
    if len(stuck := leader[problem.demoted[leader]]):
        yield (
            f"{words.count(len(stuck), 'partition')} will still be led by demoted "
            f"{words.named('broker', table.ids(np.unique(stuck)))}, where no other replica can lead or none may change."
        )
