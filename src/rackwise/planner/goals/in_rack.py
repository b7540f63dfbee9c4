"""Among plans that are as good, one whose new replicas can copy within their racks, as `apply --copy-in-rack` has them.

Promise: the plan makes no more moves, and copies no more bytes and no more fragile partitions. No load ends further
from its band, no disk passes its ceiling, and no topic loses its spread. Under `none` the counts stay as even, and
under `traffic` no more leaders change.

Method: each of those is an allowance, within which `search.serving` changes the plan that the goal has found.

Cost: a look at the new replicas, if all are served or none could be. Otherwise it grows with those that stray.
"""

from collections.abc import Iterator

import numpy as np

from rackwise.model.request import Goal
from rackwise.model.table import NONE, Ints, any_in_row
from rackwise.planner.copy_sources import is_served, source_racks
from rackwise.planner.goals.loads import in_plan_order
from rackwise.planner.problem import Problem
from rackwise.planner.replica_sets import columns_of, not_in, per_broker, replicas_in
from rackwise.planner.search.priced.task import Load
from rackwise.planner.search.sampling import evenly_spaced
from rackwise.planner.search.serving import allowances
from rackwise.planner.search.serving.allowances import Allowance, Chains, Entries, in_all, on_brokers, transfers
from rackwise.planner.search.serving.search import with_fewer_strays
from rackwise.planner.search.topic_mix import topic_means
from rackwise.planner.solution import Solution

_SAMPLE = 2000  # strays, among which one must have somewhere better to go


def served_in_rack(solution: Solution) -> Ints | None:
    """Other sets, with more of their copies served, if any are found."""
    problem = solution.problem
    if not problem.rack.any() or not _could_gain(problem, solution.sets):
        return None
    if (sets := with_fewer_strays(problem, solution.sets, _Guard(solution))) is None:
        return None
    return in_plan_order(solution.priced[0], sets) if solution.priced else sets


def _could_gain(problem: Problem, sets: Ints) -> bool:
    """Whether some stray could legally go home, or to a rack that serves it."""
    rows = np.flatnonzero(any_in_row(sets != problem.origin))
    origin, sets, sources = problem.origin[rows], sets[rows], source_racks(problem, rows)
    strays = not_in(sets, origin) & ~is_served(sources, np.arange(len(rows))[:, None], problem.rack[sets])
    slots = evenly_spaced(np.flatnonzero(strays), _SAMPLE)[:, None]
    n, holders = slots // sets.shape[1], sets.take(slots)
    shape, members = problem.shape[rows[n]], columns_of(sets, n)
    unlike = np.unique(problem.rules.cell * len(problem.rack) + problem.rack, return_index=True)[1]
    elsewhere = problem.rules.permit_outsider(shape, members, holders, unlike) & is_served(
        sources, n, problem.rack[unlike]
    )
    return bool(elsewhere.any() or problem.rules.permit(shape, members, holders, origin[n[:, 0]]).any())


class _Guard:
    def __init__(self, solution: Solution) -> None:
        problem, sets = solution.problem, solution.sets
        self._problem, self._width = problem, sets.shape[1]
        self._only_forced = not problem.evens_bytes and problem.goals.isdisjoint({Goal.COUNT, Goal.TOPIC})
        # Where log dirs are evened or drained, it matters which of them a replica leaves.
        self.substitutes = not self._only_forced and not problem.is_about_log_dirs
        self._leaders = solution.priced[0] if solution.priced and solution.priced[0].has_leaders else None
        # A falling factor has chosen which replicas to keep, and a row of unknown traffic changes only if it must.
        keeps_homes = (problem.final_factor < replicas_in(problem.origin)) | problem.unmeasured
        self._pinned = (keeps_homes[:, None] & ~not_in(sets, problem.origin)).ravel()
        self._count = per_broker(sets, len(problem.index))
        room = solution.disks.ceiling - per_broker(sets, len(problem.index), problem.size)
        self._too_full = room < 0
        self._step = on_brokers(lambda chains: np.ones_like(chains.rows), *np.ones((2, len(room)), np.int64))
        self._allowances = [
            *([self._step] if self._only_forced else []),
            *(self._within_band(load, sets) for load in _loads(solution)),
            _by_topic(solution),
            on_brokers(lambda chains: problem.size[chains.rows], np.maximum(room, 0)),
            *self._costs(),
        ]

    def fitting_alone(self, chains: Chains) -> Ints:
        barred = self._pinned[chains.slots] | (self._too_full[chains.takers] & (self._problem.size[chains.rows] > 0))
        if self._leaders:
            first = chains.slots % self._width == 0
            barred[first] |= ~self._leaders.may_lead(chains.rows[first], chains.takers[first])
        kept = np.flatnonzero(~any_in_row(barred))
        kept = kept[allowances.fitting_alone(self._allowances, chains.only(kept))]
        if not self._only_forced:
            return kept
        brokers, change = self._step.entries(chains.only(kept))
        more_squares = (change * (2 * self._count[brokers] + change) / self._problem.weight[brokers]).sum(axis=1)
        return kept.compress(more_squares <= 1e-9)

    def spend(self, chains: Chains) -> Chains:
        made = allowances.spend(self._allowances, chains)
        if self._only_forced:
            # Each chain was judged by the counts before the round, which holds while none changes by more than one.
            assert self._step.fall is not None, "it has both limits"
            self._count += 1 - self._step.rise
            self._step.rise[:] = self._step.fall[:] = 1
        return made

    def _within_band(self, load: Load, sets: Ints) -> Allowance:
        def amount(chains: Chains) -> Ints:
            return load.amount[chains.rows] * (chains.slots % self._width == 0 if load.leader_only else 1)

        now = load.on_brokers(sets)
        reached = load.bands.widened_to(now)
        return on_brokers(amount, reached.high - now, now - reached.low)

    def _costs(self) -> Iterator[Allowance]:
        problem = self._problem

        def new_leaders(chains: Chains) -> Ints:
            old, first = problem.origin[chains.rows, 0], chains.slots % self._width == 0
            return np.asarray(((chains.takers != old).astype(np.int64) - (chains.givers != old)) * first)

        if self.substitutes:
            yield in_all(lambda chains: chains.moves * problem.size[chains.rows])
            yield in_all(lambda chains: chains.moves * problem.fragile[chains.rows])
        if self._leaders:
            yield in_all(new_leaders)


def _loads(solution: Solution) -> list[Load]:
    if solution.priced:
        return [load for load in solution.priced[0].loads if not load.is_ceiling]
    counts = solution.replica_bands
    return [Load(np.ones_like(solution.problem.size), False, counts)] if counts else []


def _by_topic(solution: Solution) -> Allowance:
    """Each topic's band on each broker, where that is the goal, and otherwise its spread."""
    problem, brokers, topic = solution.problem, len(solution.problem.index), solution.problem.table.topic

    def entries(chains: Chains) -> Entries:
        first = topic[chains.rows] * brokers
        return transfers(first + chains.givers, first + chains.takers, np.ones_like(first))

    def held(sets: Ints) -> Ints:
        found = np.zeros(len(problem.table.topics) * brokers, np.int32)
        for column in sets.T:
            np.add.at(
                found, topic * brokers + np.maximum(column, 0), (problem.movable & (column != NONE)).astype(np.int32)
            )
        return found

    now = held(solution.sets)
    if bands := solution.topic_bands:
        return Allowance(entries, np.maximum(bands.high.ravel() - now, 0), np.maximum(now - bands.low.ravel(), 0))
    fair = np.ceil(np.outer(topic_means(problem), problem.weight) - 1e-9).astype(np.int32).ravel() + 1
    return Allowance(entries, np.maximum(np.maximum(fair, held(problem.origin)) - now, 0))
