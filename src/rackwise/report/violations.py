"""What `check` found, for the terminal."""

from collections.abc import Iterator

from rackwise.model import words
from rackwise.model.violation import Group, Verdict
from rackwise.report.documents.check import Check
from rackwise.report.terminal import wrap

SHOWN = 5


def heading(group: Group) -> str:
    first = group.violations[0]
    noun = "partition" if first.number is not None else "topic" if first.topic else "log dir"
    return f"{group.severity}, rule {group.rule}, {words.count(group.count, noun)}: {group.reason}."


def headline(verdict: Verdict) -> str:
    if not verdict.groups:
        return "No violations."
    return f"{words.count(verdict.errors, 'violation')} and {words.count(verdict.warnings, 'warning')}."


def verdict_lines(verdict: Verdict, check: Check, verbose: bool) -> Iterator[str]:
    for group in verdict.groups:
        yield from wrap(heading(group), hang="  ")
        shown = group.violations[: None if verbose else SHOWN]
        yield from (f"    {violation}" for violation in shown)
        if group.count > len(shown):
            yield f"    and {group.count - len(shown):,} more; --verbose lists them"
        yield from wrap(group.remedy, "  ")
        yield ""
    for sentence in (*verdict.notes, headline(verdict)):
        yield from wrap(sentence)
    cluster = f" of cluster {check.cluster_id}" if check.cluster_id else ""
    plan = f", as they would be after {check.plan}" if check.plan else ""
    yield from wrap(f"Checked {words.count(len(verdict.topics), 'topic')}{cluster} at {check.time}{plan}.")
    if check.policy_sha256:
        yield f"Policy SHA-256: {check.policy_sha256}"
