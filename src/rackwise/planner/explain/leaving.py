"""What an operator should know about the brokers that are to be emptied: removed, replaced or retired."""

from collections.abc import Iterator, Sequence

import numpy as np

from rackwise.model import words
from rackwise.model.proposal import BrokerOutcome
from rackwise.model.table import Bools
from rackwise.planner.explain.unusable_brokers import why_unusable
from rackwise.planner.problem import Problem
from rackwise.planner.replica_sets import per_broker


def retired_in_use(problem: Problem) -> Bools:
    """The retired brokers that hold a replica which the plan may move."""
    if not problem.retired.any():
        return problem.retired
    return np.asarray(problem.retired & (per_broker(problem.origin[problem.movable], len(problem.index)) > 0))


def leaving_notes(problem: Problem, brokers: Sequence[BrokerOutcome]) -> Iterator[str]:
    yield from _retired(problem)
    yield from _successors(problem, {broker.id: broker for broker in brokers})
    yield from _not_emptied(problem, brokers)


def _retired(problem: Problem) -> Iterator[str]:
    """One that is empty is not mentioned, unless the request names it to be used."""
    request = problem.request
    if draining := set(problem.ids(retired_in_use(problem))) - request.leaving:
        verb, them = ("is", "it") if len(draining) == 1 else ("are", "them")
        yield (
            f"{words.named('Broker', draining)} {verb} retired, so this plan moves replicas off {them}, as --remove "
            f"does. To keep {them}, run `rackwise broker reinstate {words.ids(draining)}`."
        )
    named = problem.snapshot.retired.intersection(request.brokers or ())
    yield from why_unusable(problem.snapshot, named - draining - request.leaving)


def _successors(problem: Problem, brokers: dict[int, BrokerOutcome]) -> Iterator[str]:
    for old, new in sorted(set(problem.request.replace)):
        if old not in brokers:
            yield f"The cluster has no broker {old} and no replica on it, so broker {new} has nothing to take."
            continue
        left, joined = brokers[old].rack, brokers[new].rack
        if left and joined and left != joined and brokers[old].replicas.after < brokers[old].replicas.before:
            yield f"Broker {new} is in rack {joined}, and broker {old}, which it replaces, is in rack {left}."


def _not_emptied(problem: Problem, brokers: Sequence[BrokerOutcome]) -> Iterator[str]:
    leaving = problem.request.leaving.union(problem.ids(retired_in_use(problem)))
    if problem.snapshot.missing and leaving:
        yield (
            f"Do not switch off {words.named('broker', leaving)} after this plan: replicas that the snapshot does not "
            "show may still be there. Plan again from the whole cluster."
        )
    elif kept := [b for b in brokers if b.id in leaving | problem.snapshot.retired and b.replicas.after]:
        yield (
            f"Do not switch off {words.named('broker', [b.id for b in kept])} after this plan: "
            f"{words.count(sum(b.replicas.after for b in kept), 'replica')} will still be there."
        )
