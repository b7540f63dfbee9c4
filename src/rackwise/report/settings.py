"""What `reconfigure` would do, key by key."""

from collections.abc import Iterator, Sequence

from rackwise.control.settings import THREAD_POOLS, Edit
from rackwise.model import words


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
    return f"{change}, changes live" + ", for all brokers at once" * (not edit.resource.name)
