"""Time that passes only when it is slept through."""

import heapq
from collections.abc import Callable
from itertools import count


class VirtualClock:
    def __init__(self, flow: Callable[[float], float], settle: Callable[[], None]) -> None:
        """`flow` is offered some seconds and says how many it took. `settle` follows every stretch and event."""
        self._now = 0.0
        self._flow = flow
        self._settle = settle
        self._events: list[tuple[float, int, Callable[[], object]]] = []
        self._order = count()

    def now(self) -> float:
        return self._now

    def after(self, seconds: float, event: Callable[[], object]) -> None:
        heapq.heappush(self._events, (self._now + seconds, next(self._order), event))

    def sleep(self, seconds: float, until: Callable[[], bool] = lambda: False) -> None:
        end = self._now + seconds
        while not until():
            if self._events and self._events[0][0] <= self._now:
                heapq.heappop(self._events)[2]()
            elif self._now < end:
                stop = min(end, self._events[0][0]) if self._events else end
                offered = stop - self._now
                taken = self._flow(offered)
                self._now = stop if taken >= offered else self._now + taken
            else:
                return
            self._settle()
