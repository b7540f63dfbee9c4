"""A solution as a plan, with the figures and sentences that account for it."""

import numpy as np

from rackwise.model.moves import Limits
from rackwise.model.plan import FORMAT, Change, Claims, Plan
from rackwise.model.policy import Policy
from rackwise.model.proposal import Held, Proposal
from rackwise.model.request import Request
from rackwise.model.snapshot import Snapshot
from rackwise.model.table import NONE, Ints
from rackwise.planner.explain.broker_outcomes import broker_outcomes
from rackwise.planner.explain.copying import cross_rack, forecast
from rackwise.planner.explain.leaving import retired_in_use
from rackwise.planner.explain.log_dirs import log_dir_outcomes
from rackwise.planner.explain.move_reasons import moves_by_reason
from rackwise.planner.explain.notes import notes
from rackwise.planner.explain.unmended import NAMED, unmended
from rackwise.planner.log_dirs.naming import written_dirs
from rackwise.planner.problem import Problem
from rackwise.planner.replica_sets import not_in, per_broker, replicas_in
from rackwise.planner.solution import Solution
from rackwise.planner.solve import solve


def propose(
    snapshot: Snapshot, request: Request, policy: Policy | None = None, limits: Limits | None = None
) -> Proposal:
    return proposal_from(solve(Problem(snapshot, request, policy)), limits)


def proposal_from(solution: Solution, limits: Limits | None = None) -> Proposal:
    """`limits` are those with which the plan will be applied. They change its forecast, and nothing else."""
    problem, table = solution.problem, solution.problem.table
    rows = np.flatnonzero(solution.changed | solution.elected)
    origin, sets = problem.origin[rows], solution.sets[rows]
    moves = not_in(sets, origin).sum(axis=1)
    between_dirs = solution.between_dirs[rows]
    copied = _bytes(problem, rows, moves + between_dirs)
    topics = map(table.topics.__getitem__, table.topic[rows].tolist())
    dirs = () if solution.dirs is None else written_dirs(problem, rows, solution.sets, solution.dirs)
    # A change of factor leaves columns empty in one of the two, and rows that are not full are slow to convert.
    lists = (table.tuples(each[:, : replicas_in(each).max(initial=1)]) for each in (sets, origin))
    changes = tuple(map(Change, topics, table.number[rows].tolist(), *lists, *dirs))
    claims = Claims(
        format=FORMAT,
        cluster_id=problem.snapshot.cluster_id,
        moves=int(moves.sum()),
        lower_bound=solution.lower_bound,
        bytes=copied,
        bytes_lower_bound=None if copied is None else solution.bytes_lower_bound,
        remove=tuple(sorted(problem.request.leaving.union(problem.ids(retired_in_use(problem))))),
        remove_log_dirs=problem.removed_dirs,
    )
    brokers, violations = broker_outcomes(solution), unmended(solution)
    return Proposal(
        plan=Plan(version=1, partitions=changes, claims=claims),
        goal=problem.request.goal,
        moves=claims.moves,
        lower_bound=claims.lower_bound,
        bytes=copied,
        bytes_lower_bound=claims.bytes_lower_bound,
        leaders_changed=int((sets[:, 0] != origin[:, 0]).sum()),
        causes={reason: n for reason, each in moves_by_reason(solution, rows).items() if (n := int(each.sum()))},
        brokers=brokers,
        held=tuple(_held(problem)),
        remainder=solution.remainder,
        notes=tuple(notes(solution, brokers, violations)),
        unmended=violations,
        partial=bool(problem.snapshot.missing),
        dir_copies=int(between_dirs.sum()),
        dir_bytes=_bytes(problem, rows, between_dirs),
        log_dirs=log_dir_outcomes(solution),
        elections=int(solution.elected.sum()),
        cross_rack=cross_rack(solution, rows[moves > 0]) if claims.moves else None,
        forecast=forecast(solution, rows[moves + between_dirs > 0], limits or Limits()),
    )


def _bytes(problem: Problem, rows: Ints, copies: Ints) -> int | None:
    """The size of so many copies of each of these rows, if it is known."""
    return None if (problem.table.size[rows[copies > 0]] == NONE).any() else int(copies @ problem.size[rows])


def _held(problem: Problem) -> list[Held]:
    table, held = problem.table, []
    culprits = {"cordoned": problem.cordoned, "down": ~table.alive & ~problem.removed, "no_source": ~table.alive}
    for reason, mask in problem.holds.items():
        if len(rows := np.flatnonzero(mask)):
            involved = per_broker(table.replicas[rows], len(problem.index)) > 0
            brokers = problem.ids(involved & culprits[reason]) if reason in culprits else []
            held.append(Held(reason, len(rows), tuple(table.row(n).id for n in rows[:NAMED]), tuple(brokers)))
    return held
