"""Is this set of brokers enough? Asked cheaply of its fair shares, and for certain of a plan."""

from fractions import Fraction
from math import floor
from typing import Literal, NamedTuple, cast

from msgspec.structs import replace

from rackwise.model import words
from rackwise.model.errors import Refused
from rackwise.model.policy import RACK, Policy
from rackwise.model.record import record_rows
from rackwise.model.request import Balance, Goal, Request, in_usual_order
from rackwise.model.snapshot import Snapshot
from rackwise.planner.problem import Problem
from rackwise.planner.solution import Solution
from rackwise.planner.solve import solve
from rackwise.scenarios.limits import MEASURE, USUAL_MAX_DISK, LimitName, Limits, Reading, most_within, shown

Binding = LimitName | Literal["placement", "survive"]  # `placement` is a factor, the policy or the rack rule
USUAL_TOLERANCE = Request().tolerance


class Trial(NamedTuple):
    request: Request
    readings: list[Reading]
    refusal: tuple[Binding, str] | None = None  # why nothing could be read, with whole sentences
    solution: Solution | None = None

    @property
    def fullest(self) -> Reading:
        return max(self.readings, key=lambda reading: reading.fill)

    @property
    def exceeded(self) -> list[Reading]:
        return [reading for reading in self.readings if reading.load > reading.most]

    @property
    def enough(self) -> bool:
        return not self.refusal and not self.exceeded

    @property
    def binding(self) -> Binding:
        return self.refusal[0] if self.refusal else self.fullest.limit

    @property
    def reason(self) -> str:
        """Why it is not enough."""
        if self.refusal:
            return self.refusal[1]
        limit, broker, load, most, lost_rack = self.fullest
        when = f" while rack {lost_rack} is lost" if lost_rack else ""
        return (
            f"Broker {broker} would be at {shown(limit, float(load))}{when}, and --max-{limit} is "
            f"{shown(limit, float(most))}. Raise the limit, or see whether a rule or a hold keeps its load there."
        )


class Trials:
    def __init__(self, snapshot: Snapshot, policy: Policy | None, limits: Limits) -> None:
        self._snapshot, self._policy, self._limits = snapshot, policy, limits

    def by_shares(self, request: Request) -> Trial:
        request = replace(request, max_disk=float(self._limits.most.get("disk", USUAL_MAX_DISK)))
        try:
            problem = Problem(self._snapshot, request, self._policy)
        except Refused as refusal:
            return Trial(request, [], ("placement", str(refusal)))
        if self._limits.needs.survive_rack and (reason := _why_a_rack_is_vital(problem)):
            return Trial(request, [], ("survive", reason))
        return Trial(request, self._limits.at_fair_shares(problem))

    def by_plan(self, shares: Trial) -> Trial:
        """Ask no more of the planner than it takes: another goal, or a narrower band, only after a plan falls short."""
        if not shares.request.add_brokers:
            trial = self._planned(replace(shares.request, balance="none"))
            if trial.enough:
                return trial
        limits: set[LimitName] = {shares.fullest.limit}
        exact = False
        while True:
            goals: set[Goal] = {MEASURE[limit].goal for limit in limits}
            balance = cast(Balance, in_usual_order(",".join(goals)))
            tolerance = 0 if exact else _tolerance([each for each in shares.readings if each.limit in limits])
            trial = self._planned(replace(shares.request, balance=balance, tolerance=tolerance))
            more = {reading.limit for reading in trial.exceeded} - limits
            # A band does not bound what falls to a broker when a rack is lost, so narrowing it wins back little.
            hopeless = any(each.lost_rack and each.fill > 1 + tolerance / 100 for each in trial.exceeded)
            if trial.enough or not (more or (tolerance and not hopeless)):
                return trial
            limits, exact = limits | more, exact or not more

    def _planned(self, request: Request) -> Trial:
        try:
            solution = solve(Problem(self._snapshot, request, self._policy))
        except Refused as refusal:
            return Trial(request, [], ("disk" if "disk" in self._limits.most else "placement", str(refusal)))
        return Trial(request, self._limits.as_placed(solution.problem, solution.sets), solution=solution)


def _tolerance(shares: list[Reading]) -> float:
    """The widest, up to the usual one, whose bands end within the limits."""
    fill = max(max(reading.fill for reading in shares), Fraction(1, 2))
    return min(USUAL_TOLERANCE, floor(1000 * (1 / fill - 1)) / 10)


def _why_a_rack_is_vital(problem: Problem) -> str | None:
    table, racks = problem.table, problem.placement.rulebook.labels.groups(RACK)
    ordinary = ~record_rows(table)
    for shape, rows in problem.rows_by_shape.items():
        if not len(rows := rows[ordinary[rows]]):
            continue
        row = int(rows[table.min_isr[rows].argmax()])
        need = min(int(table.min_isr[row]), shape.factor)
        for rack, members in racks.items():
            if (left := shape.factor - most_within(shape, members)) < need:
                return (
                    f"Without rack {rack}, {table.row(row).id} would have {words.count(left, 'replica')} and needs "
                    f"{need}. Raise its replication factor, lower its min ISR, or add a rack."
                )
    return None
