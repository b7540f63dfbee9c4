"""Asking several clusters at once, so that one that is down does not hide the others."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from rackwise.cli.main import status_of
from rackwise.cli.source import Source
from rackwise.model.errors import RackwiseError
from rackwise.report.documents.failure import Failure
from rackwise.report.documents.several import Clusters
from rackwise.report.terminal import show, show_json, wrap


class Answer(NamedTuple):
    """One cluster's answer."""

    status: int  # the exit status
    lines: list[str]
    document: Any  # the command's type in `report.documents`, or a Failure


def ask_all(
    sources: Sequence[Source], ask: Callable[[Source], Answer], stop: Callable[[], None] = lambda: None
) -> list[Answer]:
    """Ask the sources side by side. An error becomes that source's answer, unless it is the only source.

    Only this thread hears a signal. `stop` is to end the waits of the others.
    """
    if len(sources) == 1:
        return [ask(sources[0])]
    from concurrent.futures import ThreadPoolExecutor

    def attempt(source: Source) -> Answer:
        try:
            return ask(source)
        except RackwiseError as error:
            return Answer(status_of(error), wrap(f"No answer. {error}"), Failure(error=str(error)))

    with ThreadPoolExecutor(8) as pool:
        try:
            return list(pool.map(attempt, sources))
        finally:
            stop()


def tell_all(sources: Sequence[Source], answers: Sequence[Answer], as_json: bool) -> int:
    """Print the answers, and return the highest exit status among them."""
    named = {source.name or "": answer for source, answer in zip(sources, answers, strict=True)}
    if len(sources) == 1 and as_json:
        show_json(answers[0].document)
    elif len(sources) == 1:
        show(answers[0].lines)
    elif as_json:
        show_json(Clusters(clusters={name: answer.document for name, answer in named.items()}))
    else:
        show([line for name, answer in named.items() for line in ("", f"== {name}", *answer.lines)][1:])
    return max(answer.status for answer in answers)
