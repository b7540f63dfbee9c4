"""The rule `survive: LABEL`: a partition takes writes while all the brokers with any one value of the label are lost.

It does so if no value has more of its replicas than its factor less its need. That goes by where the replicas are,
whether or not they are in sync today. `rulebook` turns it into caps for the planner; this file judges it.
"""

import shlex
from collections.abc import Iterable, Sequence

import numpy as np

from rackwise.model import words
from rackwise.model.record import RECORD_TOPIC
from rackwise.model.snapshot import MOST_REPLICAS, Replicas
from rackwise.model.table import NONE, Bools, Ints, Table
from rackwise.policy.placement import Duties, Duty, Placement, shape_from_rules
from rackwise.policy.rulebook import Demand, Rulebook


def at_risk(rulebook: Rulebook, label: str, table: Table, rows: Ints) -> Bools:
    """For each of these rows: whether the loss of one value would leave its target fewer replicas than it needs."""
    value = np.full(len(table.brokers) + 1, NONE)  # the extra one is for empty slots
    for n, members in enumerate(rulebook.labels.groups(label).values()):
        value[[table.broker_index[b] for b in members]] = n
    target = table.target[rows]
    values, factor = value[target], (target != NONE).sum(axis=1)
    most = np.max([((values == column[:, None]) & (values != NONE)).sum(axis=1) for column in values.T], axis=0)
    return np.asarray(factor - most < np.minimum(table.min_isr[rows], factor))


def can_survive(placement: Placement, demand: Demand, duties: Duties, factor: int, min_isr: int) -> bool:
    """Whether some set of the brokers that are not retired would meet the rule, and the others that bind."""
    rulebook = placement.rulebook
    cap = Duty(rulebook.cap(demand, min_isr, factor), True)
    binding = [duty for duty in duties if duty.binding]
    return shape_from_rules([*binding, cap], factor, rulebook.brokers - rulebook.retired) is not None


def in_force(duties: Duties, factor: int, brokers: frozenset[int]) -> Duties:
    """The duties, less the caps of `survive` that are for another factor or cannot be met."""
    stated = [duty for duty in duties if duty.demand.for_min_isr is None]
    return tuple(duty for duty in duties if duty in stated or shape_from_rules([*stated, duty], factor, brokers))


def remedy(placement: Placement, demand: Demand, topics: Sequence[str], factor: int, min_isr: int) -> str:
    """For topics under the same rules that no move can mend."""
    if larger := _least_factor(placement, demand, placement.duties(topics[0]), factor, min_isr):
        return raise_factor(topics, larger, or_lower_min_isr=min(min_isr, factor) > 1)
    return f"Give it brokers with another {demand.rule.survive}, or change the rules."


def raise_factor(topics: Sequence[str], factor: int, or_lower_min_isr: bool) -> str:
    named = shlex.quote(",".join(topics)) if len(topics) <= 5 else "TOPICS"
    lower = ", or lower min.insync.replicas" if or_lower_min_isr else ""
    return f"Raise its factor with `rackwise plan --topics {named} --replication-factor {factor}`{lower}."


def objections(
    placement: Placement, topic: str, factor: int | None, min_isr: int | None, sets: Iterable[Replicas] = ()
) -> list[str]:
    """What binding `survive` rules have against new partitions, or against these sets for them, in whole sentences."""
    found, duties, sets = [], placement.duties(topic), list(sets)
    for duty in duties if topic != RECORD_TOPIC else ():
        rule = duty.demand.rule
        if not (duty.covered and duty.binding and rule.survive and factor):
            continue
        must = f"Under rule {rule.name!r}, {topic} must survive the loss of one {rule.survive}"
        groups = placement.rulebook.labels.groups(rule.survive).values()
        if min_isr is None:
            found.append(f"{must}, which depends on min.insync.replicas. Set it in the topic's config.")
        elif not can_survive(placement, duty.demand, duties, factor, min_isr):
            larger = _least_factor(placement, duty.demand, duties, factor, min_isr)
            advice = f"Give it {larger} replicas." if larger else f"It needs brokers with another {rule.survive}."
            found.append(f"{must}, and cannot with {words.count(factor, 'replica')} and min ISR {min_isr}. {advice}")
        elif unsafe := [each for each in sets if any(len(set(each) - group) < min_isr for group in groups)]:
            found.append(f"{must}, and would not on {words.named('broker', unsafe[0])}.")
    return found


def _least_factor(placement: Placement, demand: Demand, duties: Duties, factor: int, min_isr: int) -> int | None:
    """Beyond twice the min ISR, more replicas help only if other rules pin some."""
    larger = range(factor + 1, min(2 * max(min_isr, factor), MOST_REPLICAS) + 1)
    return next((n for n in larger if can_survive(placement, demand, duties, n, min_isr)), None)
