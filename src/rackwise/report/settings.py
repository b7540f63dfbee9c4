"""What `reconfigure` would do, key by key."""

from collections.abc import Iterator, Sequence

from rackwise.control.reconfigure import named
from rackwise.control.settings import THREAD_POOLS, Edit
from rackwise.model import words
from rackwise.operations.reconfigure import PreparedReconfigure, Reconfigured
from rackwise.report.roll import summary


def edit_sentences(edits: Sequence[Edit]) -> Iterator[str]:
    alike: dict[tuple[str, str], list[int]] = {}
    for edit in sorted(edits, key=lambda edit: edit.key):
        alike.setdefault((edit.key, _verdict(edit)), []).append(edit.node)
    for (key, verdict), nodes in alike.items():
        yield f"{key} on {words.named('broker', nodes)}: {verdict}."


def _verdict(edit: Edit) -> str:
    if edit.effect == "secret":
        return "Kafka does not show it, so it cannot be compared and is left alone"
    now, wanted = ("unset" if value is None else value or "empty" for value in (edit.now, edit.wanted))
    change = f"{now} -> {wanted}"
    match edit.effect:
        case "unchanged":
            return "unchanged"
        case "restart" if edit.key in THREAD_POOLS:
            return f"{change}, needs a restart, being more than double or less than half of the file's value"
        case "restart":
            return f"{change}, needs a restart"
        case "hidden" if edit.hidden_by:
            return f"hidden by a dynamic override of {edit.hidden_by}"
        case "hidden":
            return f"{change}, hidden by a dynamic override, which is {'replaced' if edit.writes[-1] else 'deleted'}"
    if edit.resource.name:
        return f"{change}, changes live"
    return f"{change}, changes live, for all brokers at once"


def ending(prepared: PreparedReconfigure, done: Reconfigured) -> Iterator[str]:
    rollback = prepared.comparison.wanted is None
    if rollback and done.live and done.live.unwritten:
        yield f"Not yet rolled back: {named(done.live.unwritten)}."
    if done.roll:
        yield summary(done.roll.state.record, len(done.roll.state.batches), done.ran.seconds)
    if prepared.changes and done.error is None:
        live = " Those set live are overrides, which outrank the files." if prepared.waves and not rollback else ""
        yield f"Every broker has the wanted values.{live}"
