"""The lease, and whoever else may want it."""

from rackwise.cluster.simulated.clock import VirtualClock
from rackwise.model.admin import Lease

ASKING_SECONDS = 0.5


class SimulatedLease:
    def __init__(self, clock: VirtualClock) -> None:
        self._clock = clock
        self._answered_at: float | None = None
        self.rival: str | None = None  # who else holds it; setting this takes it from us, as a lost session would
        self.unavailable: str | None = None  # why nobody can have it

    def take(self) -> None:
        if self._answered_at is None:
            self._answered_at = self._clock.now() + ASKING_SECONDS

    def drop(self) -> None:
        self._answered_at = None

    def standing(self) -> Lease:
        if self._answered_at is None:
            return Lease()
        if self._clock.now() < self._answered_at:
            return Lease("pending")
        if self.unavailable:
            return Lease("unavailable", self.unavailable)
        return Lease("taken", self.rival) if self.rival else Lease("held")
