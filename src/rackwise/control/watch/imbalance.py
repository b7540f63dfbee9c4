"""When an uneven cluster is worth evening with nobody watching.

Noise must move nothing. So one broker has to stay off its share of one measure by twice the tolerance, for the whole
grace period. A moving average remembers a burst long after it has ended, so traffic must be off in a short average too.
And the plan has to help: what no move can mend would otherwise be shuffled about for ever.
"""

from collections.abc import Mapping
from typing import NamedTuple

from rackwise.model.policy import Policy
from rackwise.model.proposal import Figure, Proposal
from rackwise.model.request import Goal, Request, goals_in
from rackwise.model.snapshot import Snapshot
from rackwise.model.table import NONE
from rackwise.planner.measures import LEADERS, MEASURES, REPLICAS, Measure, bands_of, load_of
from rackwise.planner.problem import Problem
from rackwise.planner.unmeasured import MOST_UNKNOWN

RECENT_PARTS = 5  # the short average's memory is this part of the grace period, so a burst fades within that
QUIET_RATE = 10_000  # bytes a second outside a band, which is not worth any move


class Imbalance(NamedTuple):
    measure: str
    broker: int
    above: bool

    def __str__(self) -> str:
        return f"broker {self.broker} is {'above' if self.above else 'below'} its share of {self.measure}"


def imbalances(
    snapshot: Snapshot, recent: Snapshot | None, policy: Policy | None, balance: str, tolerance: float
) -> set[Imbalance]:
    """Those of twice the tolerance, with the preferred leaders leading. `recent` has the short average's rates."""
    goals = goals_in(balance)
    measures = [measure for measure in MEASURES if measure.goal in goals]
    measures += [REPLICAS, LEADERS] if Goal.TOPIC in goals else [LEADERS] if Goal.LEADERS in goals else []
    request = Request(tolerance=min(2 * tolerance, 100), allow_fewer_racks=True)
    found = _outside(Problem(snapshot, request, policy), measures)
    if found and recent is not None and Goal.TRAFFIC in goals:
        found &= _outside(Problem(recent, request, policy), measures)
    return found


def why_unmeasured(snapshot: Snapshot, balance: str) -> str | None:
    table = snapshot.table
    unknown = (table.bytes_in == NONE) | (table.bytes_out == NONE)
    if Goal.TRAFFIC not in goals_in(balance) or unknown.sum() <= MOST_UNKNOWN * len(table):
        return None
    return " ".join(["too little of the traffic is known.", *(snapshot.measured.unknown if snapshot.measured else ())])


def lasted(since: Mapping[Imbalance, float], now: float, grace: float) -> Imbalance | None:
    """The one that has lasted longest, if that is long enough. One above its share says more than one below."""
    enough = [each for each, at in since.items() if now - at >= grace]
    return min(enough, key=lambda each: (since[each], not each.above, each), default=None)


def helps(proposal: Proposal, tolerance: float) -> bool:
    """Whether it ends in every band, or takes the brokers nearer to theirs by at least one tolerance of a share."""
    figures = [figure for broker in proposal.brokers for figure in broker.figures.values()]
    before = sum(_miss(figure, figure.before) for figure in figures)
    after = sum(_miss(figure, figure.after) for figure in figures)
    return before > after and (after == 0 or before - after >= tolerance / 100)


def _outside(problem: Problem, measures: list[Measure]) -> set[Imbalance]:
    found = set()
    for measure in measures:
        bands, load = bands_of(problem, measure), load_of(problem, measure, problem.origin)
        off = bands.miss(load) > (QUIET_RATE if measure.goal is Goal.TRAFFIC else 0)
        for above in (True, False):
            found |= {Imbalance(measure.name, b, above) for b in problem.ids(off & ((load > bands.high) == above))}
    return found


def _miss(figure: Figure, load: int) -> float:
    """How far the load is outside the band, as a part of the share."""
    if figure.band is None:
        return 0
    low, high = figure.band
    return max(low - load, load - high, 0) / max((low + high) / 2, 1)
