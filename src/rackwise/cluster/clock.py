"""Real time."""

import time
from collections.abc import Callable

GLANCE_SECONDS = 0.05


class WallClock:
    """Seconds since the epoch when it was made, and steady from then on, whatever is done to the system's clock."""

    def __init__(self) -> None:
        self._offset = time.time() - time.monotonic()

    def now(self) -> float:
        return time.monotonic() + self._offset

    def sleep(self, seconds: float, until: Callable[[], bool] = lambda: False) -> None:
        end = self.now() + seconds
        while not until() and (left := end - self.now()) > 0:
            time.sleep(min(left, GLANCE_SECONDS))
