"""A word on standard error whenever a command has said nothing for a few seconds.

It is done once, for every command, so nothing below has to report its progress. A thread sleeps until the silence has
lasted long enough, and then names the work by the module that the command is in. A quick command pays for one thread
that never wakes. On a terminal the line is redrawn, and is erased before anything else is written. Elsewhere it is a
plain line, and a rare one. A question, or a line of progress that another is drawing, is never written over.
"""

import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext, redirect_stderr, redirect_stdout
from typing import Any, TextIO, cast

PATIENCE_SECONDS = 5.0  # of silence, before it is broken
REDRAW_SECONDS = 1.0
REPEAT_SECONDS = 30.0  # where there is no terminal
ERASE = "\r\x1b[K"
WORK = {  # by module; the outermost that a command is in tells what it is doing
    "rackwise.formats": "Working through a file",
    "rackwise.operations.measuring": "Measuring traffic",
    "rackwise.cluster.kafka": "Waiting for the cluster",
    "rackwise.cluster.simulated": "Simulating the cluster",
    "rackwise.scenarios": "Trying scenarios",
    "rackwise.planner": "Planning",
    "rackwise.batching": "Choosing batches",
    "rackwise.control": "Checking the next steps",
    "rackwise.policy": "Checking the rules",
    "rackwise.report.page": "Drawing the page",
}


class Silence:
    """How long nothing has been written, and what is on the terminal's last line."""

    current: "Silence | None" = None

    def __init__(self, until_output: bool, now: Callable[[], float] = time.monotonic) -> None:
        self._until_output, self._now, self._thread = until_output, now, threading.get_ident()
        self._lock = threading.RLock()
        self._began = now()
        self._due = self._began + PATIENCE_SECONDS
        self._drawn = False  # our line is on the terminal
        self._mid_line = False  # another's is
        self._speaking = False
        self.over = threading.Event()

    @contextmanager
    def writing(self, content: str | bytes) -> Iterator[None]:
        """Around each write to standard output or standard error."""
        with self._lock:
            if self._speaking or not content:
                yield
                return
            self.erase()
            yield
            end = content[-4:] if isinstance(content, str) else content[-4:].decode("latin_1")
            self._mid_line = not end.endswith(("\n", ERASE))
            self.allow(PATIENCE_SECONDS)
            if self._until_output:
                self.over.set()

    def allow(self, seconds: float) -> None:
        self._due = max(self._due, self._now() + seconds)

    def tick(self) -> float:
        """Speak if that is due, and return the seconds until it may be again."""
        with self._lock:
            if self._now() >= self._due and not (self._mid_line or self.over.is_set()):
                self._speak()
            return max(self._due - self._now(), REDRAW_SECONDS)

    def erase(self) -> None:
        with self._lock:
            if self._drawn:
                self._drawn = False
                self._say(ERASE, drawn=True)

    def _speak(self) -> None:
        from rackwise.model import words

        line = f"{_work_of(self._thread)}; {words.duration(self._now() - self._began)} so far."
        self._drawn = sys.stderr.isatty()
        self._say(ERASE + line if self._drawn else line, self._drawn)
        self.allow(REDRAW_SECONDS if self._drawn else REPEAT_SECONDS)

    def _say(self, text: str, drawn: bool) -> None:
        from rackwise.report.terminal import draw, note_progress  # late, for the sake of `--help`

        self._speaking = True
        try:
            (draw if drawn else note_progress)(text)
        finally:
            self._speaking = False


class _Watched:
    """A text stream, or the buffer under it, whose writes a Silence knows of."""

    def __init__(self, stream: Any, silence: Silence) -> None:
        self._stream, self._silence = stream, silence

    def __getattr__(self, name: str) -> Any:
        found = getattr(self._stream, name)
        return _Watched(found, self._silence) if name == "buffer" else found

    def write(self, content: str | bytes) -> int:
        with nullcontext() if self._silence.over.is_set() else self._silence.writing(content):
            return int(self._stream.write(content))


@contextmanager
def watched(silence: Silence) -> Iterator[None]:
    """Let it know of all that is written meanwhile."""
    out, err = (cast(TextIO, _Watched(stream, silence)) for stream in (sys.stdout, sys.stderr))
    with redirect_stdout(out), redirect_stderr(err):
        Silence.current = silence
        try:
            yield
        finally:
            Silence.current = None
            silence.over.set()
            silence.erase()


@contextmanager
def breaking_silence(until_output: bool = False) -> Iterator[None]:
    """For the length of a command. One that may rightly go quiet once it has begun gives `until_output`."""
    silence = Silence(until_output)

    def keep_watch() -> None:
        wait = PATIENCE_SECONDS
        while not silence.over.wait(wait):
            wait = silence.tick()

    with watched(silence):
        threading.Thread(target=keep_watch, name="silence", daemon=True).start()
        yield


def narrated(interval: float) -> None:
    """A run has just told of its own progress, as it does at about this interval."""
    if Silence.current:
        Silence.current.allow(2 * interval)


def _work_of(thread: int) -> str:
    frame, work = sys._current_frames().get(thread), "Working"
    while frame:
        module = frame.f_globals.get("__name__", "")
        work = next((name for prefix, name in WORK.items() if module.startswith(prefix)), work)
        frame = frame.f_back
    return work
