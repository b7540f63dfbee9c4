"""Each broker's figures, before a plan and after it."""

from itertools import combinations

import numpy as np

from rackwise.model.proposal import BrokerOutcome, Figure, Role
from rackwise.model.table import NONE, Bools, Ints, any_in_row
from rackwise.planner.disk_space import UNLIMITED
from rackwise.planner.measures import DISK, LEADERS, TRAFFIC_IN, TRAFFIC_OUT, Bands, Measure, load_of
from rackwise.planner.replica_sets import not_in, per_broker
from rackwise.planner.solution import Solution


def broker_outcomes(solution: Solution) -> tuple[BrokerOutcome, ...]:
    problem, disks, count = solution.problem, solution.disks, len(solution.problem.index)
    both = problem.origin, solution.sets
    replicas = _figures([per_broker(sets, count) for sets in both], solution.replica_bands)
    leaders = _figures([per_broker(sets[:, :1], count) for sets in both], solution.bands.get(LEADERS))
    stored = _figures([disks.logs_before, per_broker(solution.sets, count, problem.size)], solution.bands.get(DISK))
    peers = _figures([_peers(sets, count) for sets in both], None)
    rates_known = any(partition.bytes_in is not None for partition in problem.snapshot.partitions)
    written, sent = (_traffic(solution, each) if rates_known else [None] * count for each in (TRAFFIC_IN, TRAFFIC_OUT))
    sizes_known = bool((problem.table.size != NONE).any())
    roles: dict[Role, Bools] = {  # the first that applies
        "retired": problem.retired & ~problem.among(problem.request.leaving),
        "removed": problem.removed,
        "down": ~problem.table.alive,
        "cordoned": problem.cordoned,
        "unused": ~problem.available,
        "demoted": problem.demoted,
        "added": problem.among(broker.id for broker in problem.request.add_brokers),
    }

    offline = disks.offline, _still_offline(solution)

    def percent(n: int, logs: int, side: int) -> float:
        return round(100 * (logs + int(disks.other_files[n] - offline[side][n])) / int(disks.total[n]), 2)

    return tuple(
        BrokerOutcome(
            id=b,
            rack=problem.placement.rulebook.racks[b],
            role=next((role for role, members in roles.items() if members[n]), ""),
            replicas=replicas[n],
            leaders=leaders[n],
            bytes=stored[n] if sizes_known else None,
            disk_percent=(percent(n, stored[n].before, 0), percent(n, stored[n].after, 1))
            if sizes_known and disks.total[n] != NONE
            else None,
            peers=peers[n],
            traffic_in=written[n],
            traffic_out=sent[n],
        )
        for b, n in problem.index.items()
    )


def _still_offline(solution: Solution) -> Ints:
    """For each broker, the bytes that the plan leaves on its failed log dirs."""
    problem, table = solution.problem, solution.problem.table
    rows = np.flatnonzero(any_in_row(table.offline))
    lost = np.where(table.offline[rows], table.replicas[rows], NONE)
    return per_broker(np.where(not_in(lost, solution.sets[rows]), NONE, lost), len(problem.index), problem.size[rows])


def _traffic(solution: Solution, measure: Measure) -> list[Figure]:
    loads = [load_of(solution.problem, measure, sets) for sets in (solution.problem.origin, solution.sets)]
    return _figures(loads, solution.bands.get(measure))


def _figures(before_and_after: list[Ints], bands: Bands | None) -> list[Figure]:
    before, after = before_and_after
    shown: list[tuple[int, int] | None] = [None] * len(before)
    if bands:
        edges = zip(bands.low.tolist(), bands.high.tolist(), strict=True)
        # A broker without a share has an unlimited band, less whatever else is on its disk.
        shown = [None if high > UNLIMITED // 2 else (low, high) for low, high in edges]
    return list(map(Figure, before.tolist(), after.tolist(), shown))


def _peers(sets: Ints, brokers: int) -> Ints:
    """For each broker, how many others it shares a partition with."""
    shared = np.zeros((brokers + 1, brokers + 1), np.bool_)
    for one, other in combinations(sets.T, 2):
        shared[one, other] = True
    return np.asarray((shared | shared.T)[:-1, :-1].sum(axis=1))
