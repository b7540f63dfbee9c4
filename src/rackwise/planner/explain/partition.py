"""Why one partition moves, or stays."""

import numpy as np

from rackwise.model import words
from rackwise.model.errors import BadInput
from rackwise.model.proposal import BrokerOutcome, Hold, MoveReason, Proposal
from rackwise.model.request import Goal
from rackwise.model.snapshot import PartitionId
from rackwise.planner.explain.log_dirs import explain_log_dirs
from rackwise.planner.explain.missed_bands import giants
from rackwise.planner.explain.move_reasons import moves_by_reason
from rackwise.planner.leader_rules import leader_candidates
from rackwise.planner.measures import LEADERS, REPLICAS, TRAFFIC_IN, TRAFFIC_OUT, Measure, priced_measures
from rackwise.planner.problem import Problem
from rackwise.planner.solution import Solution

_HOLDS: dict[Hold, str] = {
    "moving": "It is already moving, and counts at its target.",
    "no_source": "It is held: it has no live in-sync replica to copy from.",
    "cordoned": "It is held: Kafka refuses any target that names a cordoned broker, and it is on one.",
    "down": "It is held: it has a replica on a broker that is down but not in --remove.",
}
_FORCED: dict[MoveReason, str] = {
    "removed log dir": "it is in a log dir that is removed, and no other of that broker can take it",
    "retired broker": "it has a replica on a broker that is not to be used",
    "failed log dir": "it has a replica on a failed log dir",
    "factor": "its replication factor rises",
    "policy": "its replicas break the policy",
    "rack rule": "its replicas are not as even over racks as they can be",
}


def explain(solution: Solution, proposal: Proposal, name: str) -> list[str]:
    """Sentences about the partition with this name, such as orders-0."""
    problem, table = solution.problem, solution.problem.table
    topic, _, number = name.rpartition("-")
    row = table.find(PartitionId(topic, int(number))) if number.isdecimal() and len(number) < 10 else None
    if row is None:
        raise BadInput(f"--explain: there is no partition {name[:300]!r}. Write it as TOPIC-NUMBER, as in orders-0.")
    before, after = table.ids(problem.origin[row]), table.ids(solution.sets[row])
    lines = [
        f"{name} stays on {list(before)}." if before == after else f"{name} goes from {list(before)} to {list(after)}."
    ]
    outcome = {broker.id: broker for broker in proposal.brokers}
    if not problem.selected[row]:
        return [*lines, "It is not selected: see --topics and --exclude."]
    lines += [sentence for hold, sentence in _HOLDS.items() if problem.holds[hold][row]]
    lines += _as_asked(solution, row)
    counted = {reason: int(n[0]) for reason, n in moves_by_reason(solution, np.array([row])).items() if n[0]}
    for reason, moves in counted.items():
        if reason in _FORCED:
            lines.append(f"It needs {words.count(moves, 'move')} because {_FORCED[reason]}.")
    if Goal.TRAFFIC in problem.goals:
        lines.append(_traffic(problem, row))
        if any(giants(solution, measure)[row] for measure in (TRAFFIC_IN, TRAFFIC_OUT)):
            lines.append("That is more than a broker's whole band, which no move can mend.")
    if rules := list(dict.fromkeys(duty.demand.rule.name for duty in problem.placement.duties(topic))):
        lines.append(f"The rules that bear on it: {words.some(rules, 10)}.")
    if problem.fragile[row]:
        lines.append("Its factor is below its min ISR, which `apply` must lower to give it a replica.")
    if len(after) < len(before):
        lines.append("Its replication factor falls, which copies nothing.")
    if "balance" in counted:
        aim = _aim(solution, outcome, row, set(before) - set(after), set(after) - set(before))
        lines.append(f"It makes {words.count(counted['balance'], 'move')} {aim}; others could have served too.")
    lines += explain_log_dirs(solution, proposal.log_dirs, row)
    if solution.postponed[row]:
        lines.append("The whole plan would move it, but that does not fit the budget.")
    elif problem.movable[row] and set(before) == set(after) and not solution.between_dirs[row]:
        lines.append("Its replicas are legal, and the plan does not need to move it.")
    lines += [_before_and_after(outcome[b], _shown(problem)) for b in sorted(set(before) ^ set(after))]
    if before[0] != after[0] and before[0] in after:
        lines += _new_leader(solution, row, outcome[before[0]], outcome[after[0]])
    return lines


def _as_asked(solution: Solution, row: int) -> list[str]:
    """Its election, and its part in a replacement."""
    problem, table, lines = solution.problem, solution.problem.table, []
    if solution.elected[row]:
        acting, preferred = table.brokers[[table.leader[row], problem.origin[row, 0]]]
        lines.append(f"Broker {acting} leads it now. It is listed so that `apply` elects broker {preferred}.")
    if problem.bystanders[row]:
        lines.append("It has no replica on a broker that is replaced, and --replace moves nothing else.")
    pairs = zip(table.ids(table.target[row]), table.ids(problem.replacements.sets[row]), strict=True)
    return lines + [f"Broker {new} is the successor of broker {old}." for old, new in pairs if old != new]


def _traffic(problem: Problem, row: int) -> str:
    if problem.unmeasured[row]:
        return "Its traffic is unknown, so it changes only where the rules demand it."
    written, sent = (each.amount(problem.table, problem.final_factor)[row] for each in (TRAFFIC_IN, TRAFFIC_OUT))
    return f"Each of its replicas takes in {words.rate(written)}, and its leader sends out {words.rate(sent)}."


def _aim(solution: Solution, outcome: dict[int, BrokerOutcome], row: int, givers: set[int], takers: set[int]) -> str:
    """Where several measures are evened: those for which a broker that it leaves was high, or one that it joins low."""
    problem, names = solution.problem, []
    for measure in _shown(problem) if problem.evens_bytes else ():
        if not measure.leader_only or solution.sets[row, 0] != problem.origin[row, 0]:
            high = (f.before > f.band[1] for b in givers if (f := outcome[b].figures[measure.name]).band)
            low = (f.before < f.band[0] for b in takers if (f := outcome[b].figures[measure.name]).band)
            if any(high) or any(low):
                names.append(measure.name)
    return f"to even {words.some(names, len(names))}" if names else "for balance"


def _new_leader(solution: Solution, row: int, old: BrokerOutcome, new: BrokerOutcome) -> list[str]:
    problem, why = solution.problem, "as broker {} may not or need not lead it"
    measures = [measure for measure in _shown(problem) if measure.leader_only] or [LEADERS]
    if problem.demoted[problem.index[old.id]]:
        why = "as broker {} is demoted"
    elif Goal.TRAFFIC in problem.goals:
        candidates = leader_candidates(problem, solution.sets, np.arange(len(solution.sets)) == row)[row]
        aims = words.some([measure.name for measure in measures])
        why = f"in place of broker {{}}, to even {aims}; that copies nothing"
        if problem.index[old.id] not in candidates:
            why = "as broker {} may not lead it"
    return [
        f"Broker {new.id} becomes its preferred leader, {why.format(old.id)}.",
        *(_before_and_after(broker, measures) for broker in (old, new)),
    ]


def _shown(problem: Problem) -> list[Measure]:
    return priced_measures(problem) if problem.evens_bytes else [REPLICAS]


def _before_and_after(broker: BrokerOutcome, measures: list[Measure]) -> str:
    parts = []
    for measure in measures:
        if figure := broker.figures.get(measure.name):
            show = measure.show
            within = f", for a band of {show(figure.band[0])} to {show(figure.band[1])}" if figure.band else ""
            parts.append(f"{measure.name} from {show(figure.before)} to {show(figure.after)}{within}")
    return f"Broker {broker.id}{f' ({broker.role})' if broker.role else ''}: {'; '.join(parts)}."
