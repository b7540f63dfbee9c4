"""Running an operation on a thread of its own, while the program's thread attends to it.

Python raises a KeyboardInterrupt wherever the main thread happens to be, and a callback may raise anything. Inside the
loop, either would cut a step in half. Here they can only reach the attending thread, which turns each into a request
to stop, as a command does with a signal. So no signal handler is needed.
"""

import threading
from collections import deque
from collections.abc import Callable, Iterable

from rackwise.api.events import Event

GLANCE_SECONDS = 0.1  # an interrupt may swallow a wake-up, so no wait relies on one


class Attendant:
    def __init__(self, on_event: Callable[[Event], object] | None, stop: Callable[[], None]) -> None:
        self.raised: BaseException | None = None  # the first thing that was, on the attending thread
        self._on_event, self._stop = on_event, stop
        self._waiting: deque[tuple[Event, threading.Event]] = deque()
        self._news, self._over = threading.Event(), threading.Event()

    def tell(self, events: Iterable[Event]) -> None:
        """From any other thread. It waits for the callback, so that a stop from there comes before the next step."""
        for event in events if self._on_event else ():
            heard = threading.Event()
            self._waiting.append((event, heard))
            self._news.set()
            while not (self._over.is_set() or heard.wait(GLANCE_SECONDS)):
                pass

    def attend(self, work: Callable[[], None]) -> None:
        """Return only when the work has. It must raise nothing."""

        def run() -> None:
            try:
                work()
            finally:
                self._over.set()
                self._news.set()

        try:
            threading.Thread(target=run, name="rackwise run").start()
        except BaseException:  # it may have started all the same, and nobody will attend to it
            self._on_event = None
            self._stop()
            raise
        while not self._over.is_set():
            try:
                self._deliver()
            except BaseException as error:  # noqa: BLE001
                self.raised = self.raised or error
                self._stop()

    def _deliver(self) -> None:
        while not self._over.is_set():
            if not self._waiting:
                self._news.wait(GLANCE_SECONDS)
                self._news.clear()
                continue
            event, heard = self._waiting[0]
            try:
                if self._on_event:
                    self._on_event(event)
            except BaseException as error:  # noqa: BLE001
                if not isinstance(error, KeyboardInterrupt):  # a second failure would count as "leave at once"
                    self._on_event = None
                self.raised = self.raised or error
                self._stop()
            heard.set()
            self._waiting.popleft()
