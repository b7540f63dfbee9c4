"""What a roll has yet to put back."""

from rackwise.control.roll.homes import Homes
from rackwise.model import words


def still_away(homes: Homes) -> str:
    """A clause, for homes that are not empty."""
    parts = {"on other brokers": homes.relocated, "with another preferred leader": homes.reordered}
    return ", and ".join(f"{words.some([a.id for a in each])} {how}" for how, each in parts.items() if each)


def left_away(homes: Homes, seen: bool = True) -> str:
    """Without `seen`, it is only the journal's word."""
    return (
        f"A roll {'has' if seen else 'may have'} left {still_away(homes)}. That is put back when it is run again, or "
        "by `rackwise roll --abandon`, which restarts nothing more."
    )
