"""Asking several clusters at once, so that one that is down neither hides the others nor holds them up."""

from collections.abc import Callable, Iterator, Sequence
from queue import Empty, SimpleQueue
from threading import Thread
from time import monotonic
from typing import Any, NamedTuple

from rackwise.cli.main import status_of
from rackwise.cli.source import Source
from rackwise.model import words
from rackwise.model.errors import RackwiseError
from rackwise.report.documents.failure import Failure
from rackwise.report.documents.several import Clusters
from rackwise.report.terminal import note_progress, show, show_json, wrap

GRACE_SECONDS = 2.0  # for which an answer waits for the others, so that they are usually shown together and in order


class Answer(NamedTuple):
    """One cluster's answer."""

    status: int  # the exit status
    lines: list[str]
    document: Any  # the command's type in `report.documents`, or a Failure


class Answers:
    """Answers that may still be on their way. Iterating waits for them all, and keeps the order of the sources."""

    def __init__(self, sources: Sequence[Source]) -> None:
        self.arrivals: SimpleQueue[tuple[int, Answer | BaseException]] = SimpleQueue()  # by the source's position
        self._sources = sources
        self._arrived: dict[int, Answer] = {}

    def __iter__(self) -> Iterator[Answer]:
        while self._awaited():
            self._receive()
        return (self._arrived[n] for n in range(len(self._sources)))

    def in_groups(self) -> Iterator[list[tuple[Source, Answer]]]:
        """Each answer once, soon after it arrives. A group is in the order of the sources."""
        given: set[int] = set()
        while len(given) < len(self._sources):
            if len(self._arrived) == len(given):
                self._receive()
            deadline = monotonic() + GRACE_SECONDS
            while self._awaited() and self._receive(max(deadline - monotonic(), 0)):
                pass
            yield [(self._sources[n], self._arrived[n]) for n in sorted(self._arrived.keys() - given)]
            given.update(self._arrived)
            if awaited := self._awaited():
                note_progress(f"Still waiting for {words.some([source.name for source in awaited], 8)}.")

    def _awaited(self) -> list[Source]:
        return [source for n, source in enumerate(self._sources) if n not in self._arrived]

    def _receive(self, seconds: float | None = None) -> bool:
        try:
            n, answer = self.arrivals.get(timeout=seconds)
        except Empty:
            return False
        if isinstance(answer, BaseException):
            raise answer
        self._arrived[n] = answer
        return True


def ask_all(sources: Sequence[Source], ask: Callable[[Source], Answer]) -> Answers:
    """Ask the sources side by side. An error becomes that source's answer, unless it is not one of several.

    `ask` must change nothing: after a signal, the process ends without waiting for it.
    """
    answers = Answers(sources)
    if not sources[0].one_of_several:
        answers.arrivals.put((0, ask(sources[0])))
        return answers

    def attempt(n: int, source: Source) -> None:
        try:
            answers.arrivals.put((n, ask(source)))
        except RackwiseError as error:
            answers.arrivals.put((n, Answer(status_of(error), wrap(f"No answer. {error}"), Failure(error=str(error)))))
        except BaseException as bug:  # noqa: BLE001 - raised again on the main thread
            answers.arrivals.put((n, bug))

    for n, source in enumerate(sources):
        Thread(target=attempt, args=(n, source), name=source.name, daemon=True).start()
    return answers


def tell_all(sources: Sequence[Source], answers: Answers, as_json: bool) -> int:
    """Print the answers, and return the highest exit status among them."""
    if not sources[0].one_of_several:
        (answer,) = answers
        if as_json:
            show_json(answer.document)
        else:
            show(answer.lines)
    elif as_json:
        show_json(Clusters(clusters={s.name or "": each.document for s, each in zip(sources, answers, strict=True)}))
    else:
        gap: list[str] = []
        for group in answers.in_groups():
            for source, answer in group:
                show([*gap, f"== {source.name}", *answer.lines])
                gap = [""]
    return max(answer.status for answer in answers)
