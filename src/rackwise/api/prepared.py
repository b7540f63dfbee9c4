"""A change that has been checked and not made: the second half of every command that changes a cluster."""

import signal
import threading
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Generic, TypeVar

from rackwise.api.attending import Attendant
from rackwise.api.errors import Stopped, for_a_program
from rackwise.api.events import Event, Narration, events_of
from rackwise.api.sessions import Sessions
from rackwise.formats import arguments
from rackwise.model import action
from rackwise.model.errors import BadInput, Refused, TakenOver
from rackwise.operations.runnable import Tell
from rackwise.operations.session import Session
from rackwise.report.terminal import REHEARSAL, for_terminal, printable, wrap

Preview = TypeVar("Preview")
Result = TypeVar("Result")
OUTDATED = "There was nothing to do when this was prepared, but now there is. Nothing was changed. Prepare it again."


@dataclass(frozen=True)
class Ending(Generic[Result]):
    result: Result | None
    sentences: Sequence[str] = ()
    error: BaseException | None = None


def wrapped(sentences: Iterable[str]) -> list[str]:
    return [line for sentence in sentences for line in wrap(sentence)]


class Prepared(Generic[Preview, Result]):
    """What a method of `Cluster` would do. Nothing has been changed yet, and its `str` is what `--dry-run` shows."""

    preview: Preview  # what `--dry-run --json` prints
    changes: bool  # whether there is anything to do
    warnings: list[str]  # what the command says before it asks
    result: Result | None  # how far the run came, once it has ended

    def __init__(
        self,
        sessions: Sessions,
        command: str,
        *,
        preview: Preview,
        lines: Sequence[str],
        changes: bool,
        warnings: Sequence[str],
        carry_out: Callable[[Session, Tell], Ending[Result]],
        changes_now: Callable[[Session], bool] = lambda _: False,
        left_behind: Callable[[Session, bool], Iterable[str]] = lambda *_: (),
    ) -> None:
        """Each function gets the run's own session.

        A program may keep this for hours, so if there was nothing to do, `changes_now` checks that before the run.
        `left_behind` comes after the run, and is also told whether it broke off.
        """
        self.preview, self.changes, self.result = preview, changes, None
        self.warnings = [*sessions.warnings, *warnings]
        self._sessions, self._command, self._lines = sessions, command, lines
        self._carry_out, self._changes_now, self._left_behind = carry_out, changes_now, left_behind
        self._stops: list[int] = []
        self._unused = threading.Lock()
        self._error: BaseException | None = None
        self._left: list[str] = []

    def __str__(self) -> str:
        rehearsal = [REHEARSAL] if self._sessions.source.rehearsal else []
        return printable("\n".join(for_terminal([*rehearsal, *self._lines, *wrapped(self.warnings)])))

    def __repr__(self) -> str:
        return f"<rackwise.Prepared {self._command}, changes={self.changes}>"

    def stop(self) -> None:
        """From any thread, or from `on_event`. The first call asks for a safe stop, and the second to leave at once."""
        self._stops.append(signal.SIGINT)

    def run(self, on_event: Callable[[Event], object] | None = None) -> Result:
        """Make the change, once. If it ends short of its goal, this raises, and the error has the `result` so far.

        `on_event` is called on this thread, and the run waits for it. An exception from it, or a KeyboardInterrupt,
        counts as a `stop`, and is raised again when the run has ended.
        """
        if on_event is not None:
            arguments.function_of_one("on_event", on_event, "an event")
        sessions, thread = self._sessions, threading.get_ident()
        if thread in sessions.running:
            raise BadInput("A run waits for its on_event, so another cannot be run from there. Use another thread.")
        with sessions.open() as session:
            if not self._unused.acquire(blocking=False):
                raise BadInput(f"This {self._command} has been run. To carry on, prepare it again and run that.")
            if self._stops:
                raise Stopped("Stopped before it began. Nothing was changed.")
            session.signals, sessions.untouched = self._stops, None
            attendant = Attendant(on_event, self.stop)
            sessions.running.add(thread)
            try:
                attendant.attend(lambda: self._work(session, attendant))
            finally:
                sessions.running.discard(thread)
            return self._concluded(attendant.raised)

    def _work(self, session: Session, attendant: Attendant) -> None:
        """On the run's own thread."""
        narration = Narration(session.rehearsal)

        def tell(told: action.Event) -> None:
            attendant.tell(filter(None, [narration.event(told)]))

        try:
            session.journal.read_on()
            if not self.changes and self._changes_now(session):
                raise Refused(OUTDATED)
            ending = self._carry_out(session, tell)
        except BaseException as error:  # noqa: BLE001
            ending = Ending(None, (), error)
        self.result, self._error = ending.result, ending.error
        if not isinstance(ending.error, TakenOver):  # what is set is then the other run's to put back
            self._left = list(self._left_behind(session, ending.result is None))
        attendant.tell([*events_of("summary", ending.sentences), *events_of("notice", self._left)])

    def _concluded(self, raised: BaseException | None) -> Result:
        """The notes put what is left set into a traceback, for a program that listens to no event."""
        error = for_a_program(self._error, self.result) if self._error else None
        if raised:
            raised.add_note(f"rackwise {self._command}: {error or 'The run reached its goal.'}")
        if error := raised or error:
            for sentence in self._left:
                error.add_note(sentence)
            raise error
        assert self.result is not None, "a run that reaches its goal has a result"
        return self.result
