"""What `check` will still find once a plan is done.

A partition that the plan leaves alone is judged as it is, and one that it places meets every binding rule. So only the
few that are left need be judged again, and the cluster is never copied.
"""

from collections.abc import Iterator

import numpy as np
from msgspec import structs

from rackwise.model.policy import Policy
from rackwise.model.proposal import Unmended
from rackwise.model.snapshot import Broker, Partition
from rackwise.model.table import Bools, Ints, any_in_row
from rackwise.planner.solution import Solution
from rackwise.policy.checking import REPAIR, Audit, Finding

NAMED = 100  # partitions that a proposal lists for each reason


def unmended(solution: Solution) -> tuple[Unmended, ...]:
    """Errors first. Without a policy, the built-in rules are looked at only when the plan changes nothing."""
    problem, policy = solution.problem, solution.problem.policy
    changed = any_in_row(solution.sets != problem.origin)
    if policy is None and changed.any():
        return ()
    now = Audit(problem.snapshot, policy, problem.request.ignore_racks)
    merged: dict[tuple[str, str], Finding] = {}
    for finding in now.of_policy() if policy else now.built_in("error"):
        rows = finding.rows if finding.whole_topic else finding.rows[~changed[finding.rows]]
        merged[finding.rule, finding.reason] = finding._replace(rows=rows)
    for finding in _findings_in_changed(solution, policy, changed) if policy else ():
        before = merged.get((finding.rule, finding.reason), finding)
        merged[finding.rule, finding.reason] = finding._replace(rows=np.union1d(before.rows, finding.rows))
    remaining = (_described(solution, finding) for finding in merged.values() if len(finding.rows))
    return tuple(sorted(remaining, key=lambda each: each.severity))


def _findings_in_changed(solution: Solution, policy: Policy, changed: Bools) -> Iterator[Finding]:
    """A changed partition can still break a rule if it was only reordered or given a successor, or a warning."""
    problem, table, kinds = solution.problem, solution.problem.table, solution.problem.placement.kinds
    has_warnings = np.array([not all(duty.binding for duty in duties) for duties in kinds.duties], np.bool_)
    rows = np.flatnonzero(
        changed & (~problem.movable | problem.substituted | has_warnings[kinds.of_topic[table.topic]])
    )
    if not len(rows):
        return
    topics = map(table.topics.__getitem__, table.topic[rows].tolist())
    afterwards = structs.replace(
        problem.snapshot,
        brokers=tuple(problem.snapshot.broker.get(b) or Broker(b) for b in problem.index),
        partitions=tuple(map(Partition, topics, table.number[rows].tolist(), table.tuples(solution.sets[rows]))),
    )
    for finding in Audit(afterwards, policy, problem.request.ignore_racks).of_policy():
        if not finding.whole_topic:
            yield finding._replace(rows=rows[finding.rows])


def _described(solution: Solution, finding: Finding) -> Unmended:
    named = [solution.problem.table.row(row) for row in finding.rows[:NAMED].tolist()]
    return Unmended(
        rule=finding.rule,
        severity=finding.severity,
        reason=finding.reason,
        remedy=_why_not_mended(solution, finding.rows) if finding.remedy == REPAIR else finding.remedy,
        count=len(finding.rows),
        topics=tuple(partition.topic for partition in named if finding.whole_topic),
        partitions=tuple(partition.id for partition in named if not finding.whole_topic),
    )


def _why_not_mended(solution: Solution, rows: Ints) -> str:
    """What to say in place of `check`'s advice to make a plan, since this plan did not help."""
    problem = solution.problem
    spared = problem.bystanders[rows] | problem.substituted[rows]
    held, free = problem.selected[rows] & ~problem.movable[rows] & ~spared, problem.movable[rows] & ~spared
    unmet = "The brokers that this plan may use cannot meet the rule."
    if problem.request.keep_racks:
        unmet = "A plan without --keep-racks may mend it."
    advice = {
        "Plan without --topics or --exclude to repair what they leave out.": ~problem.selected[rows],
        "Plan without --replace to repair it.": spared,
        "What is held can be repaired once it is free to move.": held,
        "Plan again for what the budget leaves.": solution.postponed[rows],
        unmet: free & ~solution.postponed[rows],
    }
    return " ".join(sentence for sentence, members in advice.items() if members.any())
