"""Turning signals into requests to stop, which an operation meets in its own safe way."""

import math
import signal
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

TOGETHER_SECONDS = 0.05


@contextmanager
def catching_signals(signals: list[int]) -> Iterator[None]:
    """Collect SIGINT, SIGTERM and SIGHUP for an operation, which knows how to stop safely.

    A second signal means "leave at once". A hangup never does, as nobody chose to send it: it counts only as the first.
    """
    if threading.current_thread() is not threading.main_thread():
        yield
        return

    hung_up_at = -math.inf

    def collect(number: int, _: object) -> None:
        nonlocal hung_up_at
        if number == signal.SIGHUP:
            if not signals:
                hung_up_at = time.monotonic()
                signals[:1] = [number]  # not appended: the next signal's handler may have run since the check
        # A logout sends SIGTERM and SIGHUP together, and Python hands us the hangup first.
        elif number != signal.SIGTERM or time.monotonic() - hung_up_at > TOGETHER_SECONDS:
            signals.append(number)

    numbers = [signal.SIGINT, signal.SIGTERM]
    if signal.getsignal(signal.SIGHUP) is not signal.SIG_IGN:  # as it is under nohup
        numbers.append(signal.SIGHUP)
    earlier = {number: signal.signal(number, collect) for number in numbers}
    try:
        yield
    finally:
        for number, handler in earlier.items():
            if number != signal.SIGHUP or not signals:  # nor may a later one cut short the account of what is left
                signal.signal(number, handler)
