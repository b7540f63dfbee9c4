"""What `topic create` and `topic grow` say."""

from collections.abc import Iterator

from rackwise.model import words
from rackwise.operations.topic import PreparedTopic
from rackwise.report.terminal import wrap

SHOWN = 20


def placement_lines(prepared: PreparedTopic) -> Iterator[str]:
    if not prepared.new:
        yield from wrap(ending(prepared))
    for number, replicas in enumerate(prepared.new[:SHOWN], len(prepared.kept)):
        yield f"{prepared.name}-{number}: {list(replicas)}"
    if more := prepared.new[SHOWN:]:
        yield f"and {len(more):,} more; --print lists them"


def warnings(prepared: PreparedTopic) -> list[str]:
    """Before the question. Only the history would miss a record that cannot be used, so that is not worth a word."""
    if not prepared.new:
        return []
    found = prepared.session.record_notes() if prepared.session.creates_record else []
    return [*found, "Records with a key will go to other partitions than before."] if prepared.kept else found


def ending(prepared: PreparedTopic) -> str:
    if not prepared.new:
        return f"Topic {prepared.name} has {words.count(len(prepared.kept), 'partition')} already. Nothing to do."
    return f"Topic {prepared.name} now has {words.count(len(prepared.kept) + len(prepared.new), 'partition')}."
