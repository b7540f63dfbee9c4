"""How long copying takes, in the words that `plan`, `apply` and the page share."""

from rackwise.model import words
from rackwise.model.moves import BURST_SECONDS, Throttle


def time_taken(seconds: float, throttle: Throttle) -> str:
    """A throttle that adapts is forecast at its highest rate, so the time is the least that it can take."""
    about = "at least" if throttle.least < throttle.most else "about"
    return f"{about} {words.duration(seconds)}" if seconds >= BURST_SECONDS else "seconds"
