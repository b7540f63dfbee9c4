"""Asking several clusters at once, so that one that is down does not hide the others."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from rackwise.cli.main import status_of
from rackwise.cli.source import Source
from rackwise.model.errors import RackwiseError
from rackwise.report.terminal import show, show_json, wrap


class Answer(NamedTuple):
    status: int
    lines: list[str]
    document: dict[str, object]


def ask_all(sources: Sequence[Source], ask: Callable[[Source], Answer]) -> list[Answer]:
    """With one source, its error is the command's."""
    if len(sources) == 1:
        return [ask(sources[0])]
    from concurrent.futures import ThreadPoolExecutor

    def attempt(source: Source) -> Answer:
        try:
            return ask(source)
        except RackwiseError as error:
            return Answer(status_of(error), wrap(f"No answer. {error}"), {"error": str(error)})

    with ThreadPoolExecutor(8) as pool:
        return list(pool.map(attempt, sources))


def tell_all(sources: Sequence[Source], answers: Sequence[Answer], as_json: bool) -> int:
    """Return the gravest status."""
    named = {source.name: answer for source, answer in zip(sources, answers, strict=True)}
    if as_json:
        show_json(answers[0].document if len(sources) == 1 else {"clusters": {n: a.document for n, a in named.items()}})
    elif len(sources) == 1:
        show(answers[0].lines)
    else:
        show([line for name, answer in named.items() for line in ("", f"== {name}", *answer.lines)][1:])
    return max(answer.status for answer in answers)
