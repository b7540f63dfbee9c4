"""The fewest brokers for each rack, and the plan that gets there.

Promise: the answer comes with a request whose plan was made, and keeps every broker within the limits. No rack can do
with one broker fewer, as far as the planner can find, and no rack is given up.

Method: first as if partitions could be cut up, which needs no plan. Bisect on the number of brokers, spread evenly over
the racks, then take brokers from each rack while the fair shares still fit. Then plan for those counts. Whole
partitions may not pack so well, so racks in which a broker is over a limit get more, and again give up what they can.

Cost: fair shares for some twenty sets of brokers, and usually one or two plans. Where the traffic after the loss of a
rack binds, it can be a few dozen plans.
"""

from collections.abc import Callable
from fractions import Fraction
from functools import cache
from math import floor
from typing import Literal

from msgspec import Struct

from rackwise.model import words
from rackwise.model.errors import BadInput, Refused
from rackwise.model.obstacle import UnknownObstacle
from rackwise.model.policy import Policy
from rackwise.model.proposal import Proposal
from rackwise.model.record import record_rows
from rackwise.model.request import Request
from rackwise.model.snapshot import MOST_BROKERS, Snapshot, require_whole
from rackwise.model.table import NONE
from rackwise.planner.proposal import proposal_from
from rackwise.scenarios.fleet import Counts, Fleet
from rackwise.scenarios.limits import Limits, Needs, Reading
from rackwise.scenarios.trials import Binding, Trial, Trials

MOST_ROUNDS = 12  # of adding brokers because a plan fell short


class RackSize(Struct, frozen=True):
    rack: str | None
    now: int  # brokers that can take replicas
    needed: int
    binds: Binding | Literal["rack"]  # why one fewer will not do; `rack` if it would be the rack's last


class Sizing(Struct, frozen=True, kw_only=True):
    needs: Needs
    racks: list[RackSize]
    at_fair_shares: int  # the brokers that would do if partitions could be cut up
    fullest: list[Reading]  # for each limit, the fullest first
    request: Request
    proposal: Proposal
    notes: list[str]

    @property
    def binds(self) -> str:
        """Of the limits that bind in some rack, the one that is nearest."""
        binding = [rack.binds for rack in self.racks]
        return next((reading.limit for reading in self.fullest if reading.limit in binding), min(binding))

    @property
    def changes_nothing(self) -> bool:
        return not (self.request.remove or self.request.add_brokers or self.proposal.plan.partitions)


def size(snapshot: Snapshot, needs: Needs, policy: Policy | None = None) -> Sizing:
    """Raises Refused if no number of brokers is enough."""
    require_whole(snapshot, "how many brokers are needed")
    if needs.survive_rack:
        _require_min_isr(snapshot)
    fleet = Fleet(snapshot, policy, needs.survive_rack)
    limits = Limits(snapshot, needs, fleet.usable)
    search = _Search(fleet, Trials(snapshot, policy, limits))
    ideal = search.trimmed(search.fewest_evenly(snapshot.table.replicas.shape[1]), search.by_shares)
    counts = search.trimmed(search.grown_to_fit(ideal), search.by_plan)
    if all(fleet.today) and sum(fleet.today) <= sum(counts) and search.by_plan(fleet.today).enough:
        counts = search.trimmed(fleet.today, search.by_plan)
    trial = search.by_plan(counts)
    assert trial.solution, "it is enough, so it was planned"
    proposal = proposal_from(trial.solution)
    fullest = {reading.limit: reading for reading in sorted(trial.readings, key=lambda r: (r.fill, -r.broker))}
    return Sizing(
        needs=needs,
        racks=[
            RackSize(rack, now, needed, search.by_plan(_one_fewer(counts, n)).binding if needed > 1 else "rack")
            for n, (rack, now, needed) in enumerate(zip(fleet.racks, fleet.today, counts, strict=True))
        ],
        at_fair_shares=min(sum(ideal), sum(counts)),
        fullest=sorted(fullest.values(), key=lambda reading: -reading.fill),
        request=trial.request,
        proposal=proposal,
        notes=[*limits.notes, *_notes(fleet, proposal)],
    )


class _Search:
    def __init__(self, fleet: Fleet, trials: Trials) -> None:
        self._fleet, self._trials = fleet, trials
        self._shares_of = cache(trials.by_shares)
        self.by_plan = cache(self._by_plan)

    def by_shares(self, counts: Counts) -> Trial:
        """The first way to these counts that is enough, or else the last."""
        for request in self._fleet.requests(counts):
            if (trial := self._shares_of(request)).enough:
                break
        return trial

    def _by_plan(self, counts: Counts) -> Trial:
        planned = None
        for shares in map(self._shares_of, self._fleet.requests(counts)):
            if shares.enough and (planned := self._trials.by_plan(shares)).enough:
                break
        return planned or shares

    def fewest_evenly(self, largest_factor: int) -> Counts:
        fleet = self._fleet
        too_few, plenty = len(fleet.racks) - 1, len(fleet.racks) * max(largest_factor, *fleet.today)
        before = None
        while not (trial := self.by_shares(fleet.evenly(plenty))).enough:
            if trial.refusal or (before and trial.fullest.fill >= before.fullest.fill):
                raise Refused(f"No number of brokers is enough. {trial.reason}")
            if plenty >= MOST_BROKERS:
                raise Refused(f"More than {MOST_BROKERS:,} brokers would be needed. {trial.reason}")
            too_few, plenty, before = plenty, min(2 * plenty, MOST_BROKERS), trial
        while plenty - too_few > 1:
            middle = (too_few + plenty) // 2
            if self.by_shares(fleet.evenly(middle)).enough:
                plenty = middle
            else:
                too_few = middle
        return fleet.evenly(plenty)

    def grown_to_fit(self, counts: Counts) -> Counts:
        for _ in range(MOST_ROUNDS):
            if (trial := self.by_plan(counts)).enough:
                return counts
            tried, counts = counts, self._grown(counts, trial)
        raise Refused(f"Found no plan within the limits, with up to {sum(tried):,} brokers. {trial.reason}")

    def _grown(self, counts: Counts, trial: Trial) -> Counts:
        """Each rack in which a broker is over a limit grows by half as much as it is over, and by at least one."""
        if trial.solution is None:
            return tuple(n + 1 for n in counts)
        rack_of, more = trial.solution.problem.placement.rulebook.racks, [0] * len(counts)
        for reading in trial.exceeded:
            n = self._fleet.racks.index(rack_of[reading.broker])
            more[n] = max(more[n], 1, floor(counts[n] * min(reading.fill - 1, Fraction(1)) / 2))
        return tuple(n + extra for n, extra in zip(counts, more, strict=True))

    def trimmed(self, counts: Counts, judge: Callable[[Counts], Trial]) -> Counts:
        """Take one broker at a time while the rest are enough: from the largest rack, and a new one before an old."""
        today = self._fleet.today
        while True:
            racks = sorted(range(len(counts)), key=lambda n: (-counts[n], today[n]))
            fewer = (_one_fewer(counts, n) for n in racks if counts[n] > 1)
            if (found := next((each for each in fewer if judge(each).enough), None)) is None:
                return counts
            counts = found


def _one_fewer(counts: Counts, rack: int) -> Counts:
    return tuple(count - (n == rack) for n, count in enumerate(counts))


def _require_min_isr(snapshot: Snapshot) -> None:
    table = snapshot.table
    if (unknown := (table.min_isr == NONE) & ~record_rows(table)).any():
        fact = UnknownObstacle(kind="unknown_min_isr", nodes=(), partition=table.row(int(unknown.argmax())).id)
        raise BadInput(f"Cannot tell: {fact.reason}. {fact.remedy}")


def _notes(fleet: Fleet, proposal: Proposal) -> list[str]:
    notes = []
    if fleet.unusable:
        notes.append(f"Not counted, as retired, down, cordoned or failed: {words.named('broker', fleet.unusable)}.")
    if held := sum(each.count for each in proposal.held):
        notes.append(f"The plan cannot move {words.count(held, 'partition')}, counted in place. It says why.")
    return notes
