"""The top of the page: what is wrong now, and what a plan makes of each thing."""

from collections.abc import Collection, Iterator, Sequence
from enum import StrEnum
from typing import NamedTuple

from rackwise.model import words
from rackwise.model.table import NONE
from rackwise.report.page_cost import Cost
from rackwise.report.page_findings import NOT_YET, Finding, Grade, beyond_judging, findings
from rackwise.report.page_states import State


class Outcome(StrEnum):
    MENDED = "mended"
    EASED = "eased"
    LEFT = "left"
    WORSE = "worse"
    NEW = "new"
    UNKNOWN = "unknown"


_VERBS = {
    Outcome.MENDED: "mends",
    Outcome.EASED: "eases",
    Outcome.LEFT: "leaves",
    Outcome.WORSE: "worsens",
    Outcome.UNKNOWN: "has an unknown effect on",
}


class Row(NamedTuple):
    finding: Finding  # as it is now, unless the plan brings it about
    outcome: Outcome | None = None
    rest: str = ""  # what is left of it, where that differs
    remedy: str = ""  # for what is left


class Summary(NamedTuple):
    tone: str  # the gravest grade, or "well"
    headline: str
    context: str
    of_plan: str
    afterwards: str  # what is critical once the plan is done
    rows: Sequence[Row]


def summary(now: State, then: State | None, cost: Cost | None) -> Summary:
    wrong = findings(now)
    left = findings(then) if then else wrong
    rows = _compared(wrong, left, beyond_judging(then)) if then else [Row(finding) for finding in wrong]
    unknown = list(_unknown(now))
    if gravest := next((finding for finding in wrong if finding.known), None):
        tone, headline = gravest.grade.name.lower(), gravest.title
    elif wrong or now.snapshot.missing or not now.snapshot.table.isr_known.all():
        tone, headline = "notice", "Nothing is known to be wrong"
    else:
        tone, headline = "well", "Nothing is wrong"
    context = [*_health(now, wrong), *_under_way(now)]
    if unknown:
        context.append(f"Not known, and so not judged: {words.some(unknown, len(unknown))}.")
    of_plan = " ".join(_of_plan(rows, cost)) if cost else ""
    grave = [each.title[0].lower() + each.title[1:] for each in left if then and each.grade == Grade.CRITICAL]
    afterwards = f"After the plan, {words.some(grave, len(grave))}." if grave else ""
    return Summary(tone, headline, " ".join(context), of_plan, afterwards, rows)


def _compared(before: Sequence[Finding], after: Sequence[Finding], unjudged: Collection[object]) -> list[Row]:
    remaining, rows = {finding.key: finding for finding in after}, []
    for old in before:
        if (new := remaining.pop(old.key, None)) is None:
            rows.append(Row(old, Outcome.UNKNOWN if old.key in unjudged else Outcome.MENDED))
        elif new.extent == old.extent:
            rows.append(Row(old, Outcome.LEFT, remedy=new.remedy))
        else:
            rest = new.detail if new.title == old.title else f"{new.title}."
            rows.append(Row(old, Outcome.EASED if new.extent < old.extent else Outcome.WORSE, rest, new.remedy))
    rows += [Row(new, Outcome.NEW, remedy=new.remedy) for new in remaining.values()]
    return sorted(_without_undoing(rows), key=lambda row: row.finding.grade)


def _without_undoing(rows: Sequence[Row]) -> Iterator[Row]:
    """To even only the replicas after a plan that has evened the disks would undo it, and so the other way round."""
    pair, both = ("Replicas", "Disks"), "`rackwise plan --balance count,storage` evens replicas and disks."
    gained = any(row.finding.key in pair and row.outcome == Outcome.MENDED for row in rows)
    for row in rows:
        at_odds = gained and row.finding.key in pair and row.remedy not in ("", *NOT_YET)
        yield (row._replace(remedy=both) if at_odds else row)


def _health(now: State, wrong: Sequence[Finding]) -> Iterator[str]:
    found, table = now.survey, now.snapshot.table
    yield from (f"{each.title}." for each in wrong[1:] if each.grade == Grade.CRITICAL)
    if table.isr_known.all() and len(table) and not (found.offline.count or found.short.count):
        in_sync = "" if found.under_replicated.count else ", and every replica is in sync"
        yield f"Every partition{' that is shown' if found.missing else ''} has a leader{in_sync}."
    if not wrong and now.verdict.covered:
        yield "The policy is met."


def _under_way(now: State) -> Iterator[str]:
    if moving := now.survey.moving:
        yield f"{words.count(moving, 'partition')} {'is' if moving == 1 else 'are'} being reassigned."
    if copying := now.survey.log_dirs.copying:
        yield f"{words.count(copying, 'copy', 'copies')} between log dirs {'is' if copying == 1 else 'are'} under way."


def _unknown(now: State) -> Iterator[str]:
    table, brokers = now.snapshot.table, now.survey.brokers
    lacking = {
        "in-sync replicas": (~table.isr_known).tolist(),
        "racks": [b.rack is None for b in brokers if b.alive],
        "sizes": ((table.size == NONE) & ~table.leaderless).tolist(),
        "disks": [b.disk_percent is None for b in brokers if b.alive],
        "traffic": [now.traffic is None],
    }
    for what, each in lacking.items():
        if any(each):
            yield what if all(each) else f"some {what}"


def _of_plan(rows: Sequence[Row], cost: Cost) -> Iterator[str]:
    if cost.idle:
        yield "The plan changes nothing."
        return
    counts = {outcome: sum(row.outcome == outcome for row in rows) for outcome in Outcome}
    done = [f"{verb} {counts[outcome]:,}" for outcome, verb in _VERBS.items() if counts[outcome]]
    subject, total = "As written, the plan" if cost.refusal else "The plan", len(rows) - counts[Outcome.NEW]
    if not done:
        yield f"{subject} has nothing to mend."
    elif len(done) == 1:
        which = "this" if total == 1 else "both findings" if total == 2 else f"all {total:,} findings"
        yield f"{subject} {done[0].rpartition(' ')[0]} {which}."
    else:
        yield f"{subject} {words.some([f'{done[0]} of the {total:,} findings', *done[1:]], len(done))}."
    if new := counts[Outcome.NEW]:
        yield f"It brings about {words.count(new, 'new finding')}."
    yield cost.summary
