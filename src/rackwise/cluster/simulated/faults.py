"""What can go wrong between a client and the simulated cluster."""

from collections.abc import Hashable
from dataclasses import dataclass
from typing import Generic, TypeVar

Key = TypeVar("Key", bound=Hashable)
Value = TypeVar("Value")


@dataclass(frozen=True)
class Faults:
    """Chances for each call, drawn from one seeded sequence."""

    seed: int = 0
    unreachable: float = 0.0  # it fails, and nothing was done
    unanswered: float = 0.0  # a change is made, but the call fails all the same
    partial: float = 0.0  # some parts of a change are answered RETRY, each of them made or not
    lag: float = 0.0  # not a chance: the most seconds for which reads go on showing what a change replaced
    timeout: float = 10.0  # seconds that a failing call takes


class Stale(Generic[Key, Value]):
    """Replaced values that reads still show, each until its own time."""

    def __init__(self) -> None:
        self._kept: dict[Key, tuple[float, Value]] = {}

    def keep(self, key: Key, value: Value, now: float, seconds: float) -> None:
        if key not in self._kept or self._kept[key][0] <= now:
            self._kept[key] = (now + seconds, value)

    def at(self, now: float) -> dict[Key, Value]:
        self._kept = {key: kept for key, kept in self._kept.items() if kept[0] > now}
        return {key: value for key, (_, value) in self._kept.items()}
