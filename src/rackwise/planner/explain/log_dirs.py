"""Each log dir's figures, before a plan and after it, and what an operator should know about them."""

from collections.abc import Iterator, Sequence

import numpy as np

from rackwise.model import words
from rackwise.model.capacity import NOTABLE_SPREAD
from rackwise.model.dir_table import holds_metadata_log
from rackwise.model.proposal import DirRole, Figure, LogDirOutcome
from rackwise.model.request import Goal
from rackwise.model.table import NONE, Bools, Ints, any_in_row
from rackwise.planner.explain.unusable_brokers import why_nothing_is_copied
from rackwise.planner.log_dirs.layout import flagged, lookup
from rackwise.planner.names import some_partitions
from rackwise.planner.problem import Problem
from rackwise.planner.replica_sets import per_broker
from rackwise.planner.solution import Solution


def log_dir_outcomes(solution: Solution) -> tuple[LogDirOutcome, ...]:
    """Those of the brokers that have several."""
    problem, bands = solution.problem, solution.disk_bands
    if solution.dirs is None:
        return ()
    layout, both = problem.layout, (problem.origin_dirs, solution.dirs)
    counts = [per_broker(dirs, len(layout.dirs)).tolist() for dirs in both]
    logs = [per_broker(dirs, len(layout.dirs), problem.size) for dirs in both]
    on_disk, sizes_known = [layout.per_disk(each) for each in logs], bool((problem.table.size != NONE).any())

    def percent(disk: int, side: int) -> float:
        return round(100 * int(on_disk[side][disk] + layout.other_files[disk]) / int(layout.total[disk]), 2)

    outcomes = []
    for n in np.flatnonzero(np.isin(layout.dir_broker, layout.broker)).tolist():
        name, described, disk, band = layout.dirs[n], layout.described[n], int(layout.disk[n]), None
        if bands and disk != NONE and not layout.removed[n] and problem.available[layout.broker[disk]]:
            beside = int(on_disk[1][disk] - logs[1][n])
            band = max(int(bands.low[disk]) - beside, 0), max(int(bands.high[disk]) - beside, 0)
        roles: dict[DirRole, bool] = {
            "removed": layout.removed[n],
            "failed": described.failed,
            "cordoned": described.cordoned,
        }
        measured = sizes_known and disk != NONE and layout.total[disk] != NONE
        outcomes.append(
            LogDirOutcome(
                broker=name.broker,
                path=name.path,
                role=next((role for role, applies in roles.items() if applies), ""),
                replicas=Figure(counts[0][n], counts[1][n]),
                bytes=Figure(int(logs[0][n]), int(logs[1][n]), band) if sizes_known else None,
                disk_percent=(percent(disk, 0), percent(disk, 1)) if measured else None,
                shares_disk_with=tuple(
                    layout.dirs[m].path for m in (layout.members[disk] if disk != NONE else ()) if m != n
                ),
            )
        )
    return tuple(outcomes)


def log_dir_notes(solution: Solution) -> Iterator[str]:
    problem = solution.problem
    if solution.dirs is None:
        return
    yield from _not_emptied(solution, solution.dirs)
    yield from _no_copies(solution, solution.dirs)
    if metadata := [each for each in problem.removed_dirs if holds_metadata_log(problem.snapshot, each)]:
        yield f"The metadata log is in {words.some(metadata)}. No plan can move it: do so with the broker stopped."
    if Goal.STORAGE in problem.goals and Goal.LOG_DIRS not in problem.goals:
        yield from _far_apart(solution, solution.dirs)
    if Goal.LOG_DIRS in problem.goals:
        if not solution.remainder:
            yield from _missed_bands(solution, solution.dirs)
        yield from _nothing_to_even(problem)
        yield from _unknown_dirs(solution, solution.dirs)
    layout = problem.layout
    if (layout.total == NONE).any() and (
        Goal.LOG_DIRS in problem.goals or (solution.dirs != problem.origin_dirs).any()
    ):
        yield (
            f"The sizes of the log dirs of {_brokers(problem, layout.broker[layout.total == NONE])} are unknown, so a "
            "broker's dirs are taken to be equal and separate disks, and --max-disk was not checked for them."
        )


def _brokers(problem: Problem, brokers: Ints) -> str:
    return words.named("broker", problem.table.brokers[brokers].tolist())


def _partitions(problem: Problem, rows: Ints) -> str:
    return some_partitions(problem.table, rows)


def _unplaced(solution: Solution, dirs: Ints, brokers: Ints) -> Bools:
    """For each slot: it is on one of these brokers, in a log dir that is unknown."""
    return np.asarray((dirs == NONE) & np.isin(solution.sets, brokers))


def _not_emptied(solution: Solution, dirs: Ints) -> Iterator[str]:
    problem, layout = solution.problem, solution.problem.layout
    if not problem.removed_dirs:
        return
    if problem.snapshot.missing:
        yield (
            f"Do not pull {words.some(problem.removed_dirs)} after this plan: replicas that the snapshot does not show "
            "may still be there. Plan again from the whole cluster."
        )
    if (left := flagged(layout.removed, dirs)).any():
        rows = np.flatnonzero(any_in_row(left))
        causes = {
            "not selected by --topics and --exclude": ~problem.selected[rows],
            "held": problem.selected[rows] & ~problem.movable[rows],
            "left out by the budget": solution.postponed[rows],
        }
        why = "; ".join(f"{int(found.sum()):,} {cause}" for cause, found in causes.items() if found.any())
        yield (
            f"Do not pull {words.some([layout.dirs[n] for n in np.unique(dirs[left]).tolist()])} after this plan: "
            f"{words.count(int(left.sum()), 'replica')} will still be there ({_partitions(problem, rows)}). Of their "
            f"partitions: {why}."
        )
    if (unknown := _unplaced(solution, dirs, layout.dir_broker[layout.removed])).any():
        yield (
            f"What is removed may not be empty after this plan: the log dir of "
            f"{words.count(int(unknown.sum()), 'replica')} on {_brokers(problem, solution.sets[unknown])} is unknown "
            f"({_partitions(problem, np.flatnonzero(any_in_row(unknown)))}). Plan again from a new snapshot."
        )


def _no_copies(solution: Solution, dirs: Ints) -> Iterator[str]:
    """The brokers on which the plan would have copied between log dirs, had none of them failed."""
    problem, layout = solution.problem, solution.problem.layout
    if not layout.cannot_copy.any():
        return
    stranded = problem.stranded & ~problem.table.offline & problem.movable[:, None]
    drained = (per_broker(np.where(stranded, problem.table.target, NONE), len(problem.index)) > 0) & problem.available
    uneven = np.zeros_like(drained)
    if solution.disk_bands:
        load = layout.per_disk(per_broker(dirs, len(layout.dirs), problem.size))
        uneven[layout.broker[solution.disk_bands.miss(load) > 0]] = True
    for brokers, result in ((drained, "is drained goes to other brokers"), (uneven, "is uneven stays so")):
        if ids := problem.ids(brokers & layout.cannot_copy):
            why = why_nothing_is_copied(problem.snapshot, ids)
            yield f"On {words.named('broker', ids)}, what {result}. {why}"


def _far_apart(solution: Solution, dirs: Ints) -> Iterator[str]:
    """A broker's one figure hides that."""
    problem, layout = solution.problem, solution.problem.layout
    used = layout.per_disk(per_broker(dirs, len(layout.dirs), problem.size)) + layout.other_files
    fill, counted = 100 * used / layout.total, layout.receives & (layout.total != NONE)
    fills = {b: fill[own][counted[own]] for b, own in layout.disks_by_broker().items()}
    if uneven := [b for b, own in fills.items() if len(own) and np.ptp(own) > NOTABLE_SPREAD]:
        yield (
            f"The log dirs of {_brokers(problem, np.array(uneven))} stay unevenly full. --balance storage,log-dirs "
            "evens those too."
        )


def _unknown_dirs(solution: Solution, dirs: Ints) -> Iterator[str]:
    problem = solution.problem
    if (unknown := _unplaced(solution, dirs, problem.layout.broker)).any():
        yield (
            f"The log dir of {words.count(int(unknown.sum()), 'replica')} is unknown "
            f"({_partitions(problem, np.flatnonzero(any_in_row(unknown)))}). Such a replica stays where it is."
        )


def _nothing_to_even(problem: Problem) -> Iterator[str]:
    layout = problem.layout
    if not layout.members:
        yield "No broker that is up has several log dirs, so there are none to even."
    if shared := [disk for disk, members in enumerate(layout.members) if len(members) > 1]:
        first, brokers = [layout.dirs[n] for n in layout.members[shared[0]]], layout.broker[shared]
        others = brokers[brokers != brokers[0]]
        yield (
            f"Log dirs {words.some([each.path for each in first])} of broker {first[0].broker} seem to share one file "
            f"system{f', as do some of {_brokers(problem, others)}' if len(others) else ''}. Such dirs count once, and "
            "nothing is copied between them."
            + (
                " New disks of one model look alike too, until they hold logs: if so, plan again afterwards."
                if (layout.logs_before[shared] == 0).any()
                else ""
            )
        )


def _missed_bands(solution: Solution, dirs: Ints) -> Iterator[str]:
    problem, bands, layout = solution.problem, solution.disk_bands, solution.problem.layout
    assert bands, "the goal includes log-dirs"
    disks = lookup(layout.disk, dirs)
    load = per_broker(disks, len(layout.members), problem.size)
    if not (missed := bands.miss(load) * ~layout.cannot_copy[layout.broker]).any():
        return
    worst, count = int(missed.argmax()), int(np.count_nonzero(missed))
    name, limit = layout.dirs[layout.members[worst][0]], f"--max-disk {problem.request.max_disk:g}%"
    which = f"{name} misses its band" if count == 1 else f"{count:,} log dirs miss their band, and {name} most,"
    own = layout.broker == layout.broker[worst]
    rows = np.flatnonzero(any_in_row(flagged(own, disks)) & (problem.size > bands.high[worst] - bands.low[worst]))
    if (own & (load < bands.low) & (layout.ceiling < bands.low)).any():
        why = f"Its broker's shares are above {limit}: take load off it with --balance storage,log-dirs."
    else:
        why = "A higher --tolerance widens the band."
        if (own & layout.receives & (layout.ceiling < bands.high)).any():
            why = f"{limit} limits what can be copied. {why}"
        if len(rows):
            why = f"The band is narrower than {_largest(problem, rows)}. {why}"
    yield f"This is the best plan found, but {which} by {words.size(int(missed[worst]))}. {why}"


def _largest(problem: Problem, rows: Ints) -> str:
    first = rows[np.argsort(-problem.size[rows], kind="stable")][:3].tolist()
    return words.some([f"{problem.table.row(n).id} ({words.size(int(problem.size[n]))})" for n in first], 3, len(rows))


def explain_log_dirs(solution: Solution, outcomes: Sequence[LogDirOutcome], row: int) -> Iterator[str]:
    """Sentences about the log dirs of one partition."""
    problem = solution.problem
    if solution.dirs is None:
        return
    layout, outcome = problem.layout, {(each.broker, each.path): each for each in outcomes}
    before = dict(zip(problem.origin[row].tolist(), problem.origin_dirs[row].tolist(), strict=True))
    for b, now in zip(solution.sets[row].tolist(), solution.dirs[row].tolist(), strict=True):
        if b not in layout.broker:
            continue
        on, was = f"On broker {problem.table.brokers[b]}", before.get(b, NONE)
        if now == NONE:
            yield f"{on} its log dir is unknown, so it stays there."
        elif now == was and layout.cannot_copy[b] and problem.is_about_log_dirs:
            yield f"{on} it stays in {layout.dirs[now].path}: nothing can be copied there while a log dir has failed."
        elif now == was:
            yield f"{on} it stays in {layout.dirs[now].path}."
        elif was == NONE:
            yield f"{on} it is placed in {layout.dirs[now].path}."
        else:
            why = "which is removed" if layout.removed[was] else "to even the log dirs"
            yield f"{on} it is copied to {layout.dirs[now].path} from {layout.dirs[was].path}, {why}."
        for name in (layout.dirs[n] for n in (was, now) if n != NONE and was != now):
            if logs := outcome[name.broker, name.path].bytes:
                band = ", for a band of {} to {}".format(*map(words.size, logs.band)) if logs.band else ""
                yield f"The logs in {name} go from {words.size(logs.before)} to {words.size(logs.after)}{band}."
