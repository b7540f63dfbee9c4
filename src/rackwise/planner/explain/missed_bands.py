"""The bands that a plan misses, and what stands in the way."""

from collections.abc import Iterator, Sequence

import numpy as np

from rackwise.model import words
from rackwise.model.proposal import BrokerOutcome
from rackwise.model.request import Goal
from rackwise.model.table import Bools, Ints, any_in_row
from rackwise.planner.disk_space import UNLIMITED
from rackwise.planner.measures import DISK, TRAFFIC_IN, TRAFFIC_OUT, Measure
from rackwise.planner.replica_sets import not_in
from rackwise.planner.solution import Solution

_SUBJECTS = {
    DISK: "disks miss their band",
    TRAFFIC_IN: "traffic in misses its band",
    TRAFFIC_OUT: "traffic out misses its band",
}
_NAMED = 3  # partitions in a sentence
_LONGEST_LIST = 60  # characters of broker ids


def missed_bands(solution: Solution, brokers: Sequence[BrokerOutcome]) -> Iterator[str]:
    """A plan that a budget cut short is bound to miss them, and says only what no plan could mend."""
    if not solution.remainder:
        yield from _missed_counts(solution, brokers)
        for measure in _SUBJECTS:
            yield from _missed_load(solution, brokers, measure)
    yield from _beyond_any_move(solution)
    yield from _missed_leaders(solution, brokers)


def _missed_leaders(solution: Solution, brokers: Sequence[BrokerOutcome]) -> Iterator[str]:
    problem = solution.problem
    topics_first = problem.evens_leaders_by_topic and bool(problem.request.topics)
    if missed := [b.id for b in brokers if b.leaders.outside]:
        named = _brokers(missed)
        if topics_first:
            yield (
                f"Leader counts miss their band on {named}: no reordering of the topics in --topics was found that "
                "comes nearer and leaves each of them as even."
            )
        elif Goal.TRAFFIC not in problem.goals:
            yield f"No reordering brings the leaders of {named} into their band; this is nearest."
        elif not solution.remainder:
            yield f"Leader counts miss their band on {named}: no plan was found that does better."
    if solution.unevenly_led_topics:
        why = "no reordering does better" if topics_first else "no reordering was found that also suits the totals"
        yield f"Leaders stay uneven in {words.count(solution.unevenly_led_topics, 'topic')}: {why}."


def _missed_counts(solution: Solution, brokers: Sequence[BrokerOutcome]) -> Iterator[str]:
    problem = solution.problem
    why = "no plan was found that does better"
    if (solution.disks.ceiling < solution.disks.logs_before + problem.size.sum()).any():
        why += f" within --max-disk {problem.request.max_disk:g}%"
    if missed := [b for b in brokers if b.replicas.outside]:
        yield (
            f"Replica counts miss their band on {_brokers([b.id for b in missed])}, by up to "
            f"{max(b.replicas.outside for b in missed):,}: {why}."
        )
    if solution.uneven_topics:
        yield f"{words.count(solution.uneven_topics, 'topic')} will not be even: {why}."


def _missed_load(solution: Solution, brokers: Sequence[BrokerOutcome], measure: Measure) -> Iterator[str]:
    gaps = {
        n: gap for n, b in enumerate(brokers) if (figure := b.figures.get(measure.name)) and (gap := figure.outside)
    }
    if gaps:
        worst = max(gaps, key=gaps.__getitem__)
        which = f". Broker {brokers[worst].id} misses it most," if len(gaps) > 1 else ","
        yield (
            f"This is the best plan found, but {_SUBJECTS[measure]} on {_brokers([brokers[n].id for n in gaps])}"
            f"{which} by {measure.show(gaps[worst])}. {_obstacle(solution, measure, worst)}"
        ).rstrip()


def giants(solution: Solution, measure: Measure) -> Bools:
    """The rows whose traffic is more than any broker's whole band."""
    if measure is DISK or measure not in solution.bands:
        return np.zeros(len(solution.sets), np.bool_)
    problem, high = solution.problem, solution.bands[measure].high
    widest = max(high[high < UNLIMITED // 2], default=UNLIMITED)
    return np.asarray(measure.amount(problem.table, problem.final_factor) > widest)


def _beyond_any_move(solution: Solution) -> Iterator[str]:
    problem = solution.problem
    for measure in (TRAFFIC_OUT, TRAFFIC_IN):
        if (rows := giants(solution, measure)).any():
            names = _heaviest(solution, measure, measure.amount(problem.table, problem.final_factor), rows, rows)
            room = " This plan copies other partitions away to make room, so do that first, or set --max-bytes."
            yield (
                f"More {measure.name} than a broker's whole band comes from {names}. No move can mend that: add "
                "partitions to the topic, or spread its keys."
                + (room if not solution.remainder and not_in(solution.sets, problem.origin).any() else "")
            )
            return


def _brokers(ids: Sequence[int]) -> str:
    """The plan's table and its JSON have every broker, so a sentence need not."""
    named = words.named("broker", ids)
    return named if len(named) <= _LONGEST_LIST else words.count(len(ids), "broker")


def _obstacle(solution: Solution, measure: Measure, worst: int) -> str:
    problem, bands = solution.problem, solution.bands[measure]
    limit = f"--max-disk {problem.request.max_disk:g}%"
    if measure is DISK and solution.disks.ceiling[worst] < bands.low[worst]:
        return f"Its share is above {limit}."
    amount, carriers = measure.amount(problem.table, problem.final_factor), measure.carriers(solution.sets)
    here = any_in_row(carriers == worst)
    if giants(solution, measure).any():
        return ""  # they have a note of their own
    obstacles = []
    if (wide := amount > bands.high[worst] - bands.low[worst]).any():
        obstacles.append(f"The band is narrower than {_heaviest(solution, measure, amount, wide, here)}.")
    if solution.priced and any(load.is_ceiling for load in solution.priced[0].loads):
        obstacles.append(f"{limit} limits what can be copied.")
    elif not obstacles and len(solution.bands) > 2:
        obstacles.append("Coming nearer would cost another measure its band, or copy far more.")
    return " ".join([*obstacles, "A higher --tolerance widens the band."])


def _heaviest(solution: Solution, measure: Measure, amount: Ints, among: Bools, first: Bools) -> str:
    rows = np.flatnonzero(among)
    rows = rows[np.lexsort((-amount[rows], ~first[rows]))]
    names = [
        f"{solution.problem.table.row(row).id} ({measure.show(int(amount[row]))})" for row in rows[:_NAMED].tolist()
    ]
    return words.some(names, _NAMED, len(rows))
